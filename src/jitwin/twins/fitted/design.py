"""Which terms explain a variable, and one regression fitted on them."""

import itertools
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError
from jitwin.models.averaging import Component, averaged
from jitwin.models.families import Family
from jitwin.models.mixed import MixedFit, Structure, fit_mixed
from jitwin.models.regression import Regression, Terms, Uncertainty, term
from jitwin.twins.fitted.terms import ACTION, DELAYED, INTERCEPT, LOAD, LOAD_AFTER, moderated

_CHOICE_ROWS = 20_000
"""Families are compared on whole participants with about this many rows in all."""
_SHRINK_FROM = 4
"""The fewest terms of a kind from which a shared prior scale can be learned."""
_HABITUATION = moderated(LOAD)
_WIDE = 4.0


class FittedPart(NamedTuple):
    regression: Regression
    fit: MixedFit


@dataclass(frozen=True)
class Design:
    participant: Array
    terms: Terms
    baseline: list[list[str]]
    """The terms of the present, other than the intercept and the action's, in groups of a kind."""
    history: list[str] = field(default_factory=list)
    effects: list[list[str]] = field(default_factory=list)
    """The terms that involve the action, in groups of a kind."""
    varying: list[list[str]] = field(default_factory=list)
    confounders: list[Array] = field(default_factory=list)
    """Columns that the fit adjusts for, and that a simulated trial does not have."""

    def with_effects(self, names: list[str], confounders: list[Array]) -> Self:
        return replace(
            self, effects=[*self.effects, names], confounders=[*self.confounders, *confounders]
        )

    def evidence(self, family: Family, values: Array) -> float:
        every = -(-int(np.sum(~np.isnan(values))) // _CHOICE_ROWS)
        some = np.where(self.participant % every == 0, values, np.nan)
        try:
            return self.fit(family, some if np.nanstd(np.append(some, 0)) else values).fit.evidence
        except JitwinError:  # A family that cannot be fitted loses to any that can.
            return -np.inf

    def fit(self, family: Family, values: Array) -> FittedPart:
        known = np.flatnonzero(~np.isnan(values))
        rows, response, extra = family.responses(values[known])
        rows = known[rows]

        groups = [
            [name for name in group if np.ptp(term(self.terms, name)[known]) > 0]
            for group in (*self.baseline, self.history, *self.effects)
        ]
        baseline = [INTERCEPT, *itertools.chain(*groups[: len(self.baseline) + 1])]
        names = [INTERCEPT, *itertools.chain(*groups)]
        varying = [kept for group in self.varying if (kept := [n for n in group if n in names])]
        # Or else whatever the load does to every decision would pass for habituation.
        lacks_load = _HABITUATION in names and not {LOAD, DELAYED[1]} & {*names}
        adjusted = [*self.confounders, *([self.terms[LOAD]] if lacks_load else [])]
        columns = np.ones((len(rows), len(names) + extra.shape[1] + len(adjusted)))
        for index, name in enumerate(names[1:], 1):
            columns[:, index] = term(self.terms, name)[rows]
        kept = len(names) + extra.shape[1]
        columns[:, len(names) : kept] = extra
        if adjusted:
            confounders = np.column_stack(adjusted)[rows]
            explained = np.c_[columns[:, : len(baseline)], extra]
            columns[:, kept:] = confounders - explained @ np.linalg.lstsq(explained, confounders)[0]

        prior_sd = np.full(columns.shape[1], 2.0)
        prior_sd[len(baseline) : len(names)] = [1 + (n == ACTION) for n in names[len(baseline) :]]
        doubtful = [name for name in (_HABITUATION, LOAD_AFTER) if name in names]
        prior_sd[[names.index(name) for name in doubtful]] = _WIDE
        structure = Structure(
            prior_sd,
            [[names.index(name) for name in group] for group in varying],
            [[names.index(n) for n in group] for group in groups if len(group) >= _SHRINK_FROM],
        )
        participants = int(self.participant.max()) + 1
        try:
            fit = fit_mixed(
                family, response, columns, self.participant[rows], participants, structure
            )
            mean, covariance, wide = (
                fit.coefficients,
                fit.covariance,
                _WIDE * family.start(response)[1],
            )
            for name in doubtful:
                effect = mean[names.index(ACTION)] if ACTION in names else 0.0
                mixture = _prior_of_load(name, effect, wide)
                mean, covariance = averaged(mean, covariance, names.index(name), wide, mixture)
            root = np.linalg.cholesky(covariance[:kept, :kept])
        except np.linalg.LinAlgError:
            raise JitwinError("its terms determine it almost exactly, or not at all.") from None
        regression = Regression(
            family=fit.family,  # type: ignore[arg-type]
            terms=tuple(names),
            varying=tuple(name for group in varying for name in group),
            coefficients=mean[:kept],
            spread=float(fit.spread),
            person_sd=fit.person_sd,
            uncertainty=Uncertainty(
                root=root,
                spread_quantiles=fit.spread_quantiles,
                person_sd_quantiles=fit.person_sd_quantiles,
            ),
        )
        return FittedPart(regression, fit)


def _prior_of_load(name: str, effect: float, wide: float) -> list[Component]:
    """The load varies little in a randomized trial, and policies take it to its extremes.

    So it may well do nothing. If it changes an effect, it most likely wears that effect down.
    """
    if name == LOAD_AFTER:
        return [Component(0.5, 0.0, 0.0), Component(0.5, 0.0, wide)]
    wearing = Component(0.45, -1.5 * effect, 1.5 * abs(effect))
    return [Component(0.5, 0.0, 0.0), wearing, Component(0.05, 0.0, wide / 4)]
