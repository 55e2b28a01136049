"""Tests of whether a variable's fitted models show an effect of treatment."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from jitwin.core.arrays import Array
from jitwin.twins.fitted.design import FittedPart
from jitwin.twins.fitted.terms import ACTION

DELAY_SHOWS = 0.025
"""The p-value under which a variable keeps a delayed term. These are less precise than the
proximal effect, so in a model that does not need them they would drown every comparison."""


def delay_p(parts: Sequence[FittedPart], delays: Sequence[str]) -> float:
    """The p-value for "earlier treatments add nothing to the history terms"."""
    return _wald_p(parts, lambda term: term in delays)


def net_p(signals: Sequence[Array], terms: Array, controls: Array, participant: Array) -> Array:
    """For each column of `terms`, the p-value for "it moves none of the signals".

    This is least squares within people, with people as clusters. It rests on the randomization
    alone, and holds however the signals depend on their own past.
    """
    people, who, sizes = np.unique(participant, return_inverse=True, return_counts=True)

    def by_person(columns: Array) -> Array:
        return np.column_stack([np.bincount(who, column) for column in columns.T])

    data = np.column_stack([terms, controls, *signals])
    x, y = np.split(data - (by_person(data) / sizes[:, None])[who], [-len(signals)], axis=1)
    solver, df = np.linalg.pinv(x, rtol=1e-9), max(len(people) - 1, 1)
    estimates = solver @ y
    residuals, p = y - x @ estimates, np.ones(terms.shape[1])
    for index in range(len(p)):
        variance = np.sum(by_person(solver[index, :, None] * residuals) ** 2, axis=0)
        t = np.abs(estimates[index]) / np.sqrt(variance * len(people) / df + 1e-18)
        p[index] = min(2 * len(signals) * special.stdtr(df, -t.max()), 1)
    return p


def effect_p(parts: Sequence[FittedPart]) -> float:
    """The p-value for "treatment has no effect of any kind".

    It is Bonferroni's bound over three tests: of the mean effect, of all the effect's terms
    together, and of differences between people's effects.
    """
    mean = _wald_p(parts, lambda term: term == ACTION)
    whole = _wald_p(parts, lambda t: ACTION in t.replace("(", " ").split())
    gains = [
        max(fit.person_sd_gains[regression.varying.index(ACTION)], 0)
        for regression, fit in parts
        if ACTION in regression.varying
    ]
    personal = special.chdtrc(len(parts), 2 * sum(gains))
    return float(min(3 * min(mean, whole, personal), 1.0))


def _wald_p(parts: Sequence[FittedPart], is_tested: Callable[[str], bool]) -> float:
    statistic, terms = 0.0, 0
    for regression, fit in parts:
        tested = [index for index, term in enumerate(regression.terms) if is_tested(term)]
        estimates = fit.coefficients[tested]
        statistic += estimates @ np.linalg.solve(fit.covariance[np.ix_(tested, tested)], estimates)
        terms += len(tested)
    return float(special.chdtrc(max(terms, 1), statistic))
