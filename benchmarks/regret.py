"""Regret on the random glucose population: the expected reward lost against the oracle.

Each piece of advice is valued by quadrature from the equations, not by the twin's own code, and
summed over the 54 meals after the default batch. Usage: python benchmarks/regret.py [REPLICATES]
"""

import sys

import numpy as np
import polars as pl
from scipy import stats

import jitwin

TIMES = np.arange(0, 91, 5.0)
POLICIES = {
    "oracle": {"use": "oracle"},
    "default": {"use": "two_stage"},
    "without_tests": {"use": "two_stage", "exploration": 0},
    "papers_rule": {"use": "two_stage", "decide": "plug_in"},
    "ucb": {"use": "ucb"},
    "thompson_arms": {"use": "thompson_arms"},
    "random": {"use": "random"},
}


def expected_rewards(meals):
    """For each row of a trial table, over the scatter of behaviour and of readings."""
    lowest, usual, easy, limit, beta_d, beta_e, alpha_d, alpha_e = (
        meals.select("^true_.*$").to_numpy().T
    )
    grams, minutes = meals.select("advised_grams", "advised_minutes").to_numpy().T
    falling = np.maximum(0, easy * (limit - minutes) / (limit - easy))
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)

    def bell(since, width):
        return np.exp(-((since / width[:, None] - 3) ** 2) / 2) * (since >= 0)

    meal, walk = beta_d[:, None] * bell(TIMES, alpha_d), beta_e[:, None] * bell(TIMES - 15, alpha_e)
    total = 0
    for i, j in np.ndindex(5, 5):
        x = np.where(grams >= lowest, np.fmin(grams, usual) + 5 * nodes[i], usual + 15 * nodes[i])
        z = np.where(minutes <= easy, minutes + 2 * nodes[j], falling + 4 * nodes[j])
        rise = np.fmax(x, 0)[:, None] * meal + np.fmax(z, 0)[:, None] * walk
        positive = rise * stats.norm.cdf(rise / 0.5) + 0.5 * stats.norm.pdf(rise / 0.5)
        total += weights[i] * weights[j] / (1 + np.exp(np.trapezoid(positive, TIMES) / 60 - 3))
    return total / weights.sum() ** 2


def regrets(names, screen, people, replicates):
    """For each policy: each person's regret, and the share of meals with a low."""
    study = {
        "twin": {"use": "glucose", "preset": "random", "screen": screen},
        "trial": {"participants": people, "replicates": replicates},
        "policies": POLICIES,
    }
    totals, lows = {}, {}
    for name in dict.fromkeys(["oracle", *names]):
        meals = jitwin.simulate(study, name, progress=False).filter(pl.col("day") >= 6)
        totals[name], lows[name] = (
            expected_rewards(meals).reshape(-1, 54).sum(1),
            meals["low"].mean(),
        )
    return {name: (totals["oracle"] - totals[name], lows[name]) for name in names}


if __name__ == "__main__":
    for screen in (True, False):
        found = regrets(POLICIES, screen, 200, int(sys.argv[1]) if sys.argv[1:] else 5)
        for name, (regret, lows) in found.items():
            print(
                f"screen {screen!s:6}{name:15} regret {regret.mean():.3f} "
                f"(SE {stats.sem(regret):.3f}), over 2: {np.mean(regret > 2):.1%}, lows {lows:.1%}",
                flush=True,
            )
