"""From a group's folders to a prior, and to a study of the twin that it makes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jitwin.analysis.before_after import of_group
from jitwin.core.errors import JitwinError
from jitwin.core.workers import Progress
from jitwin.data.glucose.person import FileSettings, Person, files_in, read_person
from jitwin.evaluation.meal_forecasts import held_out, observed
from jitwin.models.glucose.group import fit_group
from jitwin.models.glucose.priors import PAPER_MEAN, PAPER_SD
from jitwin.models.glucose.response import TERMS, Body
from jitwin.models.glucose.screen import NOT_VALIDATED
from jitwin.models.glucose.settings import ProgrammeSettings
from jitwin.models.glucose.store import Population
from jitwin.study.meals.accounts import account, batches, require_live_sensor

STUDY = """\
title = "Advice on carbohydrate and walking, for people like the fitted group"

[twin]
use = "glucose"
preset = "fitted"
path = "prior.json"

[trial]
replicates = 20

[policies]
default = { use = "two_stage" }
papers_rule = { use = "two_stage", decide = "plug_in", epsilon = 0.01 }
oracle = { use = "oracle" }
"""
_FEWEST_MEALS = 12
_CODE = re.compile(r"(?i)(p|s|id|sub|subject|person|participant|patient|user)?[-_ ]?\d{1,5}")
"""A folder's name that is safe to store, such as 007 or sub-12. Any other might be a person's."""


class Fit(NamedTuple):
    population: Population
    content: dict[str, Any]
    problems: dict[str, str]


def fit(paths: Sequence[Path], settings: FileSettings, progress: Progress, out: Path | None) -> Fit:
    """`out` is no person's folder, wherever it lies."""
    folders, notes = _folders(paths)
    folders = [folder for folder in folders if not out or folder.resolve() != out.resolve()]
    people, rows, problems = [], [], {}
    for done, folder in enumerate(folders):
        progress("Reading the files", done, len(folders))
        code = folder.name if _CODE.fullmatch(folder.name) else f"folder {done + 1}"
        row: dict[str, Any] = {"person": code}
        files = files_in(folder)
        try:
            person = read_person(files, settings)
            row |= account(person)
            _require_usable(person)
            people.append(person.meals)
            rows.append(row | {"problem": None})
        except JitwinError as error:
            problems[str(folder)] = str(error)
            rows.append(row | {"meals": 0, "problem": _without_names(str(error), files)})
    if len(people) < 2:
        causes = "".join(f"\n  {folder}: {problem}" for folder, problem in problems.items())
        raise JitwinError(
            f"a group needs at least two usable people, each in a folder, and has {len(people)}."
            + causes
        )

    if (count := sum(int(meals.grams.any(axis=1).sum()) for meals in people)) < _FEWEST_MEALS:
        raise JitwinError(f"a fit needs {_FEWEST_MEALS} meals with carbohydrate, and has {count}.")

    progress("Fitting and testing the response", 0, 1)
    population = fit_group([observed(meals) for meals in people])
    response = population.response
    programme = ProgrammeSettings().programme(response)
    parameters = zip(Body._fields, response.mean, response.sd, PAPER_MEAN, PAPER_SD, strict=False)
    content = {
        "title": "A group's glucose response",
        "description": population.describe(),
        "warning": NOT_VALIDATED,
        "notes": notes,
        "people": rows,
        "parameters": [
            dict(zip(("name", "mean", "sd", "paper_mean", "paper_sd"), row, strict=True))
            for row in parameters
        ],
        "noise_sd": response.noise_scale,
        "saturation": response.saturation,
        "terms": dict(zip(TERMS, response.weights, strict=True)),
        "held_out": held_out(people, programme.scoring, response.peak_delay),
        "before_after": of_group([batches(meals, programme) for meals in people]),
    }
    return Fit(population, content, problems)


def _folders(paths: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """People's folders, from themselves or from one that holds them. With any notes."""
    for path in paths:
        if not path.is_dir():
            raise JitwinError(f"{path} is not a folder. Give a folder of files for each person.")
    if len(paths) != 1:
        return list({path.resolve(): path for path in paths}.values()), []
    loose = len(files_in(paths[0]))
    inside = [path for path in paths[0].iterdir() if path.is_dir() and path.name[0] not in "._"]
    note = f"Files outside the people's folders were not read: {loose}."
    return sorted(inside), [note] * bool(loose)


def _require_usable(person: Person) -> None:
    require_live_sensor(person.meals)
    if person.insulin_doses:
        raise JitwinError("the files show insulin, and people who take it are outside the model.")
    if not len(person.meals):
        raise JitwinError(
            f"no meal can be used. Eating occasions left out: {len(person.left_out)}."
        )


def _without_names(message: str, files: Sequence[Path]) -> str:
    for number, path in sorted(enumerate(files, 1), key=lambda pair: -len(pair[1].name)):
        message = message.replace(str(path), path.name).replace(path.name, f"file {number}")
    return message
