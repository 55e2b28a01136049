"""Tests the glucose response on meals that it has not seen.

Each person's first six meals train, as they would before any personal advice. The rest test.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError
from jitwin.data.glucose.meals import Meals
from jitwin.models.glucose.curve import Curve
from jitwin.models.glucose.group import fit_group
from jitwin.models.glucose.observed import Observed
from jitwin.models.glucose.priors import papers_response
from jitwin.models.glucose.programme import Scoring
from jitwin.models.glucose.response import Occasion, Response

TRAINING_MEALS = 6
_FOLDS = 4


def observed(meals: Meals) -> Observed:
    occasion = Occasion(meals.baseline, meals.slope, meals.hour)
    return Observed.of(meals.grams, meals.walks, occasion, meals.rise)


def held_out(people: Sequence[Meals], scoring: Scoring, peak_delay: float) -> list[dict[str, Any]]:
    """A row for each model. There are none where nobody has enough meals."""
    tested = {index: meals for index, meals in enumerate(people) if len(meals) > TRAINING_MEALS}
    if not tested:
        return []

    def fitted(group: Sequence[Meals]) -> Response:
        return fit_group([observed(meals) for meals in group], peak_delay).response

    folds = min(_FOLDS, len(people))
    try:
        own = fitted([meals[:TRAINING_MEALS] for meals in people])
        others = [fitted([m for i, m in enumerate(people) if i % folds != f]) for f in range(folds)]
    except JitwinError:  # What is left after holding out is too little to fit.
        return []
    priors = {
        "fitted": [own] * folds,
        "fitted_to_others": others,
        "paper": [papers_response().replace(peak_delay=peak_delay)] * folds,
    }
    rows = []
    for model, by_fold in priors.items():
        each = [_forecast(by_fold[i % folds], meals, scoring) for i, meals in tested.items()]
        rows.append({"model": model} | _summed_up(np.concatenate(each, axis=1)))
    flat = [
        _scores(meals[:TRAINING_MEALS].rise.mean(axis=0), meals[TRAINING_MEALS:], scoring)
        for meals in tested.values()
    ]
    no_intervals = dict.fromkeys(["coverage", "predicted_lows"], np.nan)
    return [
        *rows,
        {"model": "mean_curve"} | _summed_up(np.concatenate(flat, axis=1)) | no_intervals,
    ]


def _forecast(response: Response, meals: Meals, scoring: Scoring) -> Array:
    posterior = observed(meals[:TRAINING_MEALS]).posterior(response)
    scores = []
    for start in range(TRAINING_MEALS, len(meals), 50):  # In parts, to bound the memory.
        part = meals[start : start + 50]
        scores.append(_scores(observed(part).forecast(response, posterior), part, scoring))
    return np.concatenate(scores, axis=1)


def _scores(curves: Array, meals: Meals, scoring: Scoring) -> Array:
    """`curves` broadcast to the axes (draw, meal, time). The result has a column for each meal."""
    curves = curves + np.zeros((1, *meals.rise.shape))
    area, areas = (scoring(meals.baseline, Curve(rise))["iauc"] for rise in (meals.rise, curves))
    low, high = np.quantile(areas, [0.05, 0.95], axis=0)
    lows = [meals.baseline + rise.min(axis=-1) < scoring.low for rise in (meals.rise, curves)]
    error = np.mean((curves.mean(axis=0) - meals.rise) ** 2, axis=1)
    covered = (low <= area) & (area <= high)
    return np.array([error, covered, lows[0], lows[1].mean(axis=0), area, areas.mean(axis=0)])


def _summed_up(scores: Array) -> dict[str, float]:
    error, coverage, lows, predicted_lows = scores[:4].mean(axis=1)
    varies = (np.ptp(scores[4:], axis=1) > 1e-9).all()
    return {
        "meals": scores.shape[1],
        "rmse": np.sqrt(error),
        "iauc_correlation": np.corrcoef(scores[4:])[0, 1] if varies else np.nan,
        "coverage": coverage,
        "predicted_lows": predicted_lows,
        "lows": lows,
    }
