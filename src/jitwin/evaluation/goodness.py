"""How well a twin's one-step-ahead forecasts describe a table."""

import numpy as np

from jitwin.core.expressions import Expression
from jitwin.data.table import TrialTable
from jitwin.evaluation.held_out import DRAWS, TEST_ROWS, crps
from jitwin.twins.fitted.fitting import Fit, Fitter, Recipe
from jitwin.twins.fitted.forecast import forecast


def goodness(fit: Fit, table: TrialTable, goal: Expression, seed: int) -> dict[str, float]:
    """Of the goal. A fit with its people's own coefficients must be of this table."""
    rng, actual = np.random.default_rng(seed), table.evaluate(goal)
    known = np.flatnonzero(~np.isnan(actual))
    rows, everyone = np.sort(rng.permutation(known)[:TEST_ROWS]), np.arange(table.participants)
    outcomes = forecast(fit, table, rows, everyone if fit.parts else everyone * 0 - 1, DRAWS, rng)
    draws, real = goal({name: table[name][rows] for name in goal.names} | outcomes), actual[rows]
    # Ties are split at random, so that a right model covers 90% of a discrete goal too.
    ranks = np.sum(draws < real, axis=0) + rng.random(len(rows)) * (
        np.sum(draws == real, axis=0) + 1
    )
    errors = real - draws.mean(axis=0)
    return {
        "explained": 1 - np.mean(errors**2) / real.var(),
        "bias": -errors.mean(),
        "coverage": np.mean(np.abs(ranks / (DRAWS + 1) - 0.5) < 0.45),
        "crps": crps(draws, real).mean(),
        "crps_no_model": crps(rng.choice(actual[known], draws.shape), real).mean(),
    }


def goodness_of_fit(
    table: TrialTable, recipe: Recipe, follows_dose: bool, goal: Expression, seed: int
) -> dict[str, float]:
    fit = Fitter(table, recipe).fit(follows_dose=follows_dose, outcomes_only=True)
    return goodness(fit, table, goal, seed)
