"""From one person's meals and answers to their next batch of advice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitwin.analysis.before_after import of_one_person
from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError
from jitwin.core.expressions import Expression
from jitwin.data.glucose.meals import Meals
from jitwin.data.glucose.person import Person
from jitwin.models.glucose.behaviour import Habits
from jitwin.models.glucose.belief import Belief, outcomes_of
from jitwin.models.glucose.priors import real_response
from jitwin.models.glucose.programme import Programme
from jitwin.models.glucose.response import Body
from jitwin.models.glucose.screen import OUTSIDE_THE_MODEL, Limits
from jitwin.models.glucose.store import Population
from jitwin.policies.opening import nearest_allowed
from jitwin.study.meals import accounts, cautions, personal
from jitwin.study.meals.answers import Answers

_FORECASTS = 2000
_BAND = (0.05, 0.95)


def advise(person: Person | None, answers: Answers, prior: Population | None) -> dict[str, Any]:
    """Without a person's files, or a usable meal in them, the batch is the default one."""
    if person and person.insulin_doses and not answers.limits.are_set:
        raise JitwinError(f"the files show insulin, and {OUTSIDE_THE_MODEL}")
    if prior and "peak_delay" in answers.model_fields_set:
        raise JitwinError("peak_delay cannot change a fitted prior.")
    meals = person.meals if person else Meals.none()
    response = prior.response if prior else real_response().replace(peak_delay=answers.peak_delay)
    accounts.require_live_sensor(meals)
    answers = answers.within_reach()
    programme, belief = personal.fitted(answers.programme(response), meals, answers)

    margin = personal.margin_for_lows(programme, belief, meals, answers.floor)
    risk = personal.risks(programme, belief, meals, answers.floor + margin)
    within = Limits(**answers.limits.model_dump()).allow(programme.menu.advice)
    withheld = cautions.too_often_low(person, answers)
    allowed = within & (risk <= answers.low_chance) & (not withheld)
    choice = answers.choice(Expression("glucose_reward"))
    if not allowed[1:].any():
        batch = [0] * programme.batch
    elif len(meals):
        first, later = (
            1 + int(np.argmax(np.where(allowed, own, -np.inf)[1:]))
            for own in choice.scores(programme, belief, allowed)
        )
        batch = [first, *[later] * (programme.batch - 1)]
    else:
        batch = [nearest_allowed(action, allowed) for action in _defaults(programme, answers)]

    options, curves = _predictions(programme, belief, answers.floor + margin)
    for row, *screened in zip(options[1:], within[1:], risk[1:], allowed[1:], strict=True):
        row |= dict(zip(("within_limits", "low_chance", "allowed"), screened, strict=True))
    reason = None if any(batch) else withheld or _why_none(within, risk, options, answers)
    return {
        "title": "Advice on carbohydrate and walking, for a clinician to review",
        "warnings": cautions.warnings(person, meals, answers, prior, response, margin),
        "batch": batch,
        "is_default": not len(meals),
        "no_advice_because": reason,
        "rule": choice.describe(),
        "options": options,
        "curves": [{"action": action} | curves(action) for action in dict.fromkeys([0, *batch])],
        "beliefs": _beliefs(belief, answers),
        "prior": prior.describe() if prior else None,
        "data": person and accounts.account(person),
        **_before_and_after(meals, programme),
        "settings": answers.model_dump(mode="json"),
    }


def _defaults(programme: Programme, answers: Answers) -> Array:
    """Paired by the golden ratio, so that grams and minutes do not rise together."""
    grams, minutes = answers.default_places
    unlike = np.argsort((0.5 + 0.618 * np.arange(len(minutes))) % 1)
    return programme.menu.action(grams, minutes[unlike])


def _predictions(
    programme: Programme, belief: Belief, floor: float
) -> tuple[list[dict[str, Any]], Callable[[int], dict[str, Array]]]:
    """A row for each action, and a function that gives an action's curve."""
    advice, skipping = programme.menu.advice, programme.behaviour.skipping
    meal = belief.meals(programme, advice, _FORECASTS)
    glucose = meal.occasion.baseline[:, None] + meal.rise.values()
    outcomes = outcomes_of(programme, meal)
    lapse, rows = programme.behaviour.lapse, []
    for action, (grams, minutes) in enumerate(advice.T):
        easy = belief.diet.mean(grams >= belief.diet.nodes[0])
        walks = (1 - skipping) * belief.walks.mean(minutes <= belief.walks.nodes[0])
        row = {"action": action, "advised_grams": grams, "advised_minutes": minutes}
        row["follows_diet"] = lapse + (1 - 2 * lapse) * easy if action else np.nan
        row["follows_walk"] = walks if minutes > 0 else np.nan
        for name, values in outcomes.items():
            row |= {f"{name}{end}": own for end, own in _band(values[action]).items()}
        rows.append(row)
    lows = np.mean(glucose[0].min(axis=-1) < floor)
    rows[0] |= {"within_limits": True, "low_chance": lows, "allowed": True}
    return rows, lambda action: {f"glucose{k}": v for k, v in _band(glucose[action]).items()}


def _band(draws: Array) -> dict[str, Array]:
    low, high = np.quantile(draws, _BAND, axis=0)
    return {"": draws.mean(axis=0, dtype=float), "_low": low, "_high": high}


def _beliefs(belief: Belief, answers: Answers) -> list[dict[str, Any]]:
    habits = (grid.moments(nodes) for grid in (belief.diet, belief.walks) for nodes in grid.nodes)
    moments = [*habits, *zip(belief.body.mean(), belief.body.sd(), strict=True)]
    return [
        {"name": name, "mean": mean, "sd": sd, "said": getattr(answers, name, None)}
        for name, (mean, sd) in zip((*Habits._fields, *Body._fields), moments, strict=True)
    ]


def _why_none(within: Array, risk: Array, options: list[dict[str, Any]], answers: Answers) -> str:
    if not within[1:].any():
        return (
            "The clinician's limits rule out every piece of advice. The mildest is at most "
            f"{max(answers.grams):g} g, with a walk of {min(answers.minutes):g} minutes."
        )
    safest = options[1 + np.argmin(np.where(within, risk, np.inf)[1:])]
    grams, minutes = safest["advised_grams"], safest["advised_minutes"]
    return (
        f"Nothing within the limits is safe enough. The safest, at most {grams:g} g and a walk of "
        f"{minutes:g} minutes, has a {safest['low_chance']:.1%} "
        f"chance of glucose under {answers.floor:g} mmol/L, and low_chance allows "
        f"{answers.low_chance:.1%}. With no advice, that chance is {options[0]['low_chance']:.1%}. "
        "More logged meals, and meals with short walks under supervision, would sharpen these."
    )


def _before_and_after(meals: Meals, programme: Programme) -> dict[str, Any]:
    """As in the pilot. Until a second batch, the first stands against the meals before advice."""
    first, later = accounts.batches(meals, programme)
    if len(later["grams"]):
        return {
            "periods": ["First batch", "Later advice"],
            "before_after": of_one_person(first, later),
        }
    usual = accounts.measures(meals[accounts.is_usual(meals, programme.hour)], programme)
    return {"periods": ["No advice", "First batch"], "before_after": of_one_person(usual, first)}
