"""All that `fit` learns from a table."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from jitwin.core.tree import Tree, static
from jitwin.data.table import TrialTable
from jitwin.twins.fitted.fitting import Finding, Fitter, Recipe
from jitwin.twins.fitted.terms import TIME
from jitwin.twins.fitted.twin import FittedTwin

DECISIVE = 5.0
"""The log Bayes factor, about 150 to 1, at which the data rule a model out."""


class Fitted(Tree):
    """It holds no participant's identifier and, unless the study asks for a cast, no rows."""

    by_day: FittedTwin
    by_dose: FittedTwin | None
    dose_evidence: float
    """The log Bayes factor of an effect that follows the dose against one that follows the day."""
    findings: dict[str, Finding]
    participants: int
    data_fingerprint: str = static()
    outcome_sds: dict[str, float] = dataclasses.field(default_factory=dict)
    """In the order in which the study lists them, which a graph may not keep."""
    has_graph: bool = static(default=False)
    """Whether the study gave the parents of every outcome."""

    @property
    def first_outcome(self) -> str:
        return next(iter(self.outcome_sds), self.best.outcomes[0].name)

    @property
    def best(self) -> FittedTwin:
        return self.by_dose if self.by_dose and self.dose_evidence > DECISIVE else self.by_day


def fit_twin(table: TrialTable, recipe: Recipe, doubt: Mapping[str, float] | None = None) -> Fitted:
    """`doubt` widens the uncertainty of the nodes that a latent one touches."""
    fitter, factors = Fitter(table, recipe), doubt or {}
    by_day, by_dose = fitter.fit(), None
    if TIME in by_day.twin.moderators:
        by_dose = fitter.fit_outcomes(by_day, follows_dose=True)

    def widened(twin: FittedTwin) -> FittedTwin:
        return twin.changed(lambda n, part: part.scaled(doubt=factors.get(n.rpartition("/")[0], 1)))

    listed = [name for name in table.columns if name in table.layout.outcomes]
    return Fitted(
        by_day=widened(by_day.twin),
        by_dose=widened(by_dose.twin) if by_dose else None,
        dose_evidence=by_dose.evidence - by_day.evidence if by_dose else 0.0,
        findings=fitter.findings(by_day),
        participants=table.participants,
        data_fingerprint=table.fingerprint(),
        outcome_sds={name: float(np.nanstd(table[name])) for name in listed},
        has_graph=all(name in recipe.graph.parents for name in table.layout.outcomes),
    )
