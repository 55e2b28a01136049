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
from jitwin.evaluation.meal_forecasts import observed
from jitwin.models.glucose.behaviour import Behaviour, Habits, answered
from jitwin.models.glucose.belief import Belief, outcomes_of
from jitwin.models.glucose.priors import real_response
from jitwin.models.glucose.programme import Programme
from jitwin.models.glucose.response import Body
from jitwin.models.glucose.screen import (
    NOT_VALIDATED,
    OUTSIDE_THE_MODEL,
    Limits,
    risk_by_action,
    risk_by_amount,
)
from jitwin.models.glucose.store import Population
from jitwin.models.grid import Grid
from jitwin.policies.opening import nearest_allowed
from jitwin.study.meals import accounts
from jitwin.study.meals.answers import Answers

_WIDER = (1.0, 1.5, 2.0, 3.0, 4.0)
"""Real people scatter more than virtual ones. Their meals pick one of these factors."""
_FORECASTS, _SCREEN_DRAWS = 2000, 20_000
_BAND = (0.05, 0.95)


def advise(person: Person | None, answers: Answers, prior: Population | None) -> dict[str, Any]:
    """Without a person's files, or a usable meal in them, the batch is the default one."""
    if person and person.insulin_doses and not answers.limits.are_set:
        raise JitwinError(f"the files show insulin, and {OUTSIDE_THE_MODEL}")
    if prior and "peak_delay" in answers.model_fields_set:
        raise JitwinError("peak_delay cannot change a fitted prior.")
    meals = person.meals if person else Meals.none()
    response = prior.response if prior else real_response().replace(peak_delay=answers.peak_delay)
    programme, belief = _fitted(answers.programme(response), meals, answers)

    usual = belief.diet.moments(belief.diet.nodes[1])
    by_amount = risk_by_amount(programme, belief.body, answers.floor, _SCREEN_DRAWS)
    risk = risk_by_action(programme, by_amount, *usual)
    within = Limits(**answers.limits.model_dump()).allow(programme.menu.advice)
    allowed = within & (risk <= answers.low_chance)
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
        places = answers.default_places
        batch = [nearest_allowed(programme.menu.action(*pair), allowed) for pair in places.T]

    options, curves = _predictions(programme, belief, answers.floor)
    for row, *screened in zip(options[1:], within[1:], risk[1:], allowed[1:], strict=True):
        row |= dict(zip(("within_limits", "low_chance", "allowed"), screened, strict=True))
    return {
        "title": "Advice on carbohydrate and walking, for a clinician to review",
        "warnings": _warnings(person, meals, answers, prior),
        "batch": batch,
        "is_default": not len(meals),
        "no_advice_because": None if any(batch) else _why_none(within, risk, options, answers),
        "rule": choice.describe(),
        "options": options,
        "curves": [{"action": action} | curves(action) for action in dict.fromkeys([0, *batch])],
        "beliefs": _beliefs(belief, answers),
        "prior": prior.describe() if prior else None,
        "data": person and accounts.account(person),
        **_before_and_after(meals, programme),
        "settings": answers.model_dump(mode="json"),
    }


def _fitted(programme: Programme, meals: Meals, answers: Answers) -> tuple[Programme, Belief]:
    """The advice in real logs need not be on the menu, so each amount in them is a level."""
    dined = meals[~np.isnan(meals.advised_grams) | accounts.is_usual(meals, programme.hour)]
    walked = meals[(meals.advised_minutes > 0) & meals.walks_known]
    diet = dined.advised_grams, dined.grams.sum(axis=1)
    walks = walked.advised_minutes, walked.walks.sum(axis=1)
    diet_levels = np.unique(np.append(programme.diet_levels, diet[0]))
    walk_levels = np.unique(np.append(programme.walk_levels, walks[0]))
    hardest = np.repeat([np.nanmax([*diet_levels, *diet[1]]), walk_levels.max()], 2)
    said = np.array([getattr(answers, name) for name in Habits._fields])
    prior = answered(said, programme.answer_sd, hardest)

    def of_diet(own: Behaviour) -> Grid:
        return own.diet_posterior(prior, diet_levels, own.diet_tally(diet_levels, *diet))

    def of_walks(own: Behaviour) -> Grid:
        return own.walk_posterior(prior, walk_levels, own.walk_tally(walk_levels, *walks))

    behaviour = _widened(answers.expecting(programme.behaviour), "grams_sd", of_diet)
    behaviour = _widened(behaviour, "minutes_sd", of_walks)
    body = observed(meals).posterior(programme.response)
    return programme.replace(behaviour=behaviour), Belief(
        of_diet(behaviour), of_walks(behaviour), body
    )


def _widened(behaviour: Behaviour, key: str, posterior: Callable[[Behaviour], Grid]) -> Behaviour:
    """With the likeliest factor on one pair of SDs, under a prior that falls as 1 / factor."""
    options = {f: behaviour.replace(**{key: f * getattr(behaviour, key)}) for f in _WIDER}
    return options[max(options, key=lambda f: posterior(options[f]).log_evidence - np.log(f))]


def _predictions(
    programme: Programme, belief: Belief, floor: float
) -> tuple[list[dict[str, Any]], Callable[[int], dict[str, Array]]]:
    """A row for each action, and a function that gives an action's curve."""
    advice, skipping = programme.menu.advice, programme.behaviour.skipping
    habits, body, luck = belief.draw(_FORECASTS)
    skips = np.random.default_rng(0).random(2 * _FORECASTS) < skipping
    luck = luck._replace(minutes=np.where(skips, -np.inf, luck.minutes))
    meal = programme.meal(habits, body, advice[..., None], luck)
    glucose = meal.occasion.baseline[:, None] + meal.rise.values()
    outcomes = outcomes_of(programme, meal)
    lapse, rows = programme.behaviour.lapse, []
    for action, (grams, minutes) in enumerate(advice.T):
        easy = belief.diet.mean(grams >= belief.diet.nodes[0])
        walks = (1 - skipping) * belief.walks.mean(minutes <= belief.walks.nodes[0])
        row = {"action": action, "advised_grams": grams, "advised_minutes": minutes}
        row["follows_diet"] = lapse + (1 - 2 * lapse) * easy if action else np.nan
        row["follows_walk"] = walks if action else np.nan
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
        f"{answers.low_chance:.1%}. With no advice, that chance is {options[0]['low_chance']:.1%}."
    )


def _warnings(
    person: Person | None, meals: Meals, answers: Answers, prior: Population | None
) -> list[str]:
    medicated = answers.insulin_or_sulfonylurea or (person and person.insulin_doses)
    source = "group's" if prior and prior.walks else "paper's"
    warnings = {
        NOT_VALIDATED: True,
        "This person takes insulin or a sulfonylurea. The model knows nothing of either, so its "
        "chances of a low do not hold, and only the clinician's limits protect them.": medicated,
        "None of this person's meals has a recorded walk, so the walking effect is the "
        f"{source} prior.": not meals.walks.any(),
        "No group's prior was given, so the paper's is used. It is vague, and the screen then "
        "rules out most advice. `jitwin glucose fit` makes a sharper one.": not prior,
        "No meal in the files can be used, so this rests on the prior and the answers alone.": (
            person and not len(meals)
        ),
    }
    return [warning for warning, applies in warnings.items() if applies]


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
