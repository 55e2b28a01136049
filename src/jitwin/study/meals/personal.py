"""Fits the programme to one real person, who may stray from it in ways that matter for safety."""

from collections.abc import Callable

import numpy as np

from jitwin.core.arrays import Array
from jitwin.data.glucose.meals import Meals
from jitwin.evaluation.meal_forecasts import observed
from jitwin.models.glucose.behaviour import Behaviour, Habits, answered
from jitwin.models.glucose.belief import Belief
from jitwin.models.glucose.programme import Programme
from jitwin.models.glucose.response import Response
from jitwin.models.glucose.screen import risk_by_action, risk_by_amount
from jitwin.models.grid import Grid
from jitwin.study.meals import accounts
from jitwin.study.meals.answers import Answers

_WIDER = (1.0, 1.5, 2.0, 3.0, 4.0)
"""Real people scatter more than virtual ones. Their meals pick one of these factors."""
_PRIOR_MEALS = 4
"""How many meals' worth of weight a default gets against a person's own."""
_SCREEN_DRAWS = 20_000


def fitted(programme: Programme, meals: Meals, answers: Answers) -> tuple[Programme, Belief]:
    """The advice in real logs need not be on the menu, so each amount in them is a level."""
    dined = meals[~np.isnan(meals.advised_grams) | accounts.is_usual(meals, programme.hour)]
    walked = meals[(meals.advised_minutes > 0) & meals.walks_known]
    grams, minutes = dined.grams.sum(axis=1), walked.walks.sum(axis=1)
    behaviour = answers.expecting(programme.behaviour)

    # Going beyond advice is no refusal. It shifts what the person does, and so the risk.
    short = np.minimum(dined.advised_grams, answers.usual_grams) - grams
    keeping, walking = short > -2 * behaviour.grams_sd[0], minutes > 0
    skipped = np.sum(~walking) + _PRIOR_MEALS * behaviour.skipping
    behaviour = behaviour.replace(
        fewer_grams=_excess(short[keeping]),
        more_minutes=_excess((minutes - walked.advised_minutes)[walking]),
        skipping=skipped / (len(minutes) + _PRIOR_MEALS),
    )
    diet = dined.advised_grams, grams + keeping * behaviour.fewer_grams
    walks = walked.advised_minutes, walking * np.maximum(minutes - behaviour.more_minutes, 0.5)

    diet_levels = np.unique(np.append(programme.diet_levels, diet[0]))
    walk_levels = np.unique(np.append(programme.walk_levels, walks[0]))
    hardest = np.repeat([np.nanmax([*diet_levels, *diet[1]]), walk_levels.max()], 2)
    said = np.array([getattr(answers, name) for name in Habits._fields])
    prior = answered(said, programme.answer_sd, hardest)

    def of_diet(own: Behaviour) -> Grid:
        return own.diet_posterior(prior, diet_levels, own.diet_tally(diet_levels, *diet))

    def of_walks(own: Behaviour) -> Grid:
        return own.walk_posterior(prior, walk_levels, own.walk_tally(walk_levels, *walks))

    behaviour = _widened(behaviour, "grams_sd", of_diet)
    behaviour = _widened(behaviour, "minutes_sd", of_walks)
    programme = programme.replace(response=_with_own_baselines(programme.response, meals))
    body = observed(meals).posterior(programme.response)
    belief = Belief(of_diet(behaviour), of_walks(behaviour), body)
    return programme.replace(behaviour=behaviour), belief


def _widened(behaviour: Behaviour, key: str, posterior: Callable[[Behaviour], Grid]) -> Behaviour:
    """With the likeliest factor on one pair of SDs, under a prior that falls as 1 / factor."""
    options = {f: behaviour.replace(**{key: f * getattr(behaviour, key)}) for f in _WIDER}
    return options[max(options, key=lambda f: posterior(options[f]).log_evidence - np.log(f))]


def _excess(beyond: Array) -> float:
    return max(float(beyond.mean()), 0.0) if len(beyond) else 0.0


def _with_own_baselines(response: Response, meals: Meals) -> Response:
    """With the person's own scatter of baselines, and no skew beyond their own."""
    if len(meals) < 2:
        return response
    mean, between, within = response.baseline
    deviations, weight = meals.baseline - meals.baseline.mean(), len(meals) - 1 + _PRIOR_MEALS
    within = np.sqrt((np.sum(deviations**2) + _PRIOR_MEALS * within**2) / weight)
    skew = (np.sum(deviations**3) / within**3 + _PRIOR_MEALS * response.skew[1]) / weight
    skews = np.array([response.skew[0], np.clip(skew, 0, response.skew[1])])
    return response.replace(baseline=np.array([mean, between, within]), skew=skews)


def margin_for_lows(programme: Programme, belief: Belief, meals: Meals, floor: float) -> float:
    """How far the floor must be raised for the model to expect as many lows as the person had.

    One standard error is taken off their count, so that a single low moves nothing.
    """
    meals = meals[-200:]
    lows = np.sum(meals.baseline + meals.rise.min(axis=1, initial=np.inf) < floor)
    if lows < 2:
        return 0.0
    lowest = meals.baseline + observed(meals).forecast(programme.response, belief.body).min(axis=-1)
    return max(float(np.quantile(lowest, (lows - np.sqrt(lows)) / len(meals))) - floor, 0.0)


def risks(programme: Programme, belief: Belief, meals: Meals, floor: float) -> Array:
    """Each action's chance of a low, at the worst of the advised and the person's own starts."""
    starts = np.argmax(meals.walks > 0, axis=1)[meals.walks.any(axis=1)]
    own: Array = np.quantile(starts, [0.25, 0.75]).clip(max=60).round() if len(starts) else []
    usual = belief.diet.moments(belief.diet.nodes[1])
    each = []
    for walks_at in {programme.walks_at, *((float(start),) for start in own)}:
        timed = programme.replace(walks_at=walks_at)
        by_amount = risk_by_amount(timed, belief.body, floor, _SCREEN_DRAWS)
        each.append(risk_by_action(timed, by_amount, *usual))
    return np.max(each, axis=0)
