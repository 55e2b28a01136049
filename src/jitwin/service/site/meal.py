"""The day's advice on a meal, with the glucose curve that it is expected to bring."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jitwin.models.glucose.belief import Belief
from jitwin.models.glucose.curve import TIMES
from jitwin.models.glucose.programme import ANSWERS
from jitwin.service import decisions, reports
from jitwin.service.messages import Ask, Report
from jitwin.service.site.chart import Chart, chart
from jitwin.service.site.diary import Diary
from jitwin.service.trial import Trial
from jitwin.twins.glucose.intake import GlucoseIntake

_FORECASTS = 500
_OF_A_MEAL = ("grams", "minutes", "advised_grams", "advised_minutes", "baseline", "slope", "rise")


def shown(trial: Trial, diary: Diary) -> dict[str, Any]:
    entry = diary.entries.get(diary.day)
    if entry is None or not (action := entry.answer.action):
        return {}
    return {"advice": words(trial, action), "curve": curve(trial, diary, action)}


def submit(trial: Trial, diary: Diary, form: Mapping[str, float | None], by: str) -> None:
    """Before the meal it asks for advice, and after it reports. The app sends the readings."""
    identifier = diary.person.identifier
    if "busy" in form:
        decisions.decide(trial, identifier, Ask(at=diary.now, context={"busy": form["busy"]}))
    else:
        done: dict[str, Any] = {
            name: value for name in ("grams", "minutes") if (value := form.get(name)) is not None
        }
        reports.report(trial, identifier, diary.day, 0, Report(outcomes=done, corrects=True), by)


def words(trial: Trial, action: int) -> str:
    intake = trial.bundle.intake
    if not isinstance(intake, GlucoseIntake) or not action:
        return trial.bundle.layout.name_of(action).replace("_", " ")
    grams, minutes = intake.programme.menu.advice[:, action]
    return (
        f"Eat at most {grams:g} g of carbohydrate"
        + f", then walk for {minutes:g} minutes" * bool(minutes)
    )


def curve(trial: Trial, diary: Diary, action: int) -> Chart | None:
    """From the person's questionnaire and their meals before today."""
    if not isinstance(intake := trial.bundle.intake, GlucoseIntake):
        return None
    programme, sizes = intake.programme, trial.bundle.outcome_sizes
    meals = [{}, *(entry.outcomes for day, entry in diary.entries.items() if day < diary.day)]
    outcomes = {
        name: np.array([meal.get(name, np.full(sizes[name], np.nan)) for meal in meals])
        for name in _OF_A_MEAL
    }
    answers = np.array([diary.entries[diary.day].context.get(name, np.nan) for name in ANSWERS])
    if np.isnan(answers).any():
        return None
    evidence = programme.evidence(outcomes, np.ones(len(meals), bool))
    belief = Belief.of(programme, programme.habit_prior(answers), evidence)
    forecast = belief.meals(programme, programme.menu.advice[:, [action, 0]], _FORECASTS)
    advised, usual = forecast.occasion.baseline[:, None] + forecast.rise.values()
    low, high = np.quantile(advised, [0.05, 0.95], axis=0)
    return chart(TIMES, advised.mean(axis=0), low, high, other=usual.mean(axis=0))
