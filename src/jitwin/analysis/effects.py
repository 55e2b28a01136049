"""The study's [analysis] table, and the treatment effects that it asks for."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy import special

from jitwin.analysis.estimators import Design, solve
from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError, place
from jitwin.core.expressions import Expression, quoted
from jitwin.core.settings import Formula, Settings
from jitwin.data.table import TrialTable


class AnalysisSettings(Settings):
    outcome: Formula | None = None
    controls: tuple[Formula, ...] = ()
    moderators: tuple[Formula, ...] = ()
    numerator_probability: Annotated[float, Field(gt=0, lt=1)] | None = None
    method: Literal["auto", "wcls", "emee"] = "auto"
    keep: Formula | None = None

    @property
    def names(self) -> list[str]:
        """Every column that the analysis reads."""
        used = [self.outcome, self.keep, *self.controls, *self.moderators]
        return [name for expression in used if expression for name in expression.names]


@dataclass(frozen=True)
class Effect:
    term: str
    estimate: float
    se: float
    low: float
    high: float
    p: float
    se_sandwich: float


@dataclass(frozen=True)
class Analysis:
    method: Literal["wcls", "emee"]
    outcome: str
    controls: list[str]
    decisions: int
    left_out: int
    """Available decisions with a missing outcome, control or moderator."""
    df: int
    effects: list[Effect]


def analyze(table: TrialTable, settings: AnalysisSettings, late: Collection[str] = ()) -> Analysis:
    """Estimate the proximal effect of treatment at available decisions.

    `late` names columns that are known only after the decision, beside the action and outcomes.
    """
    outcome = settings.outcome or Expression(quoted(table.layout.outcomes[0]))
    with place("analysis"):
        _refuse_hindsight(settings, {"action", *table.layout.outcomes, *late})
        design, left_out = _design(table, settings, outcome)
        binary = bool(np.isin(design.outcome, (0, 1)).all())
        if settings.method == "emee" and not binary:
            raise JitwinError(f'method "emee" needs an outcome of 0 and 1, and "{outcome}" is not.')
        participants, terms = len(np.unique(design.participant)), design.centred.shape[1]
        if (df := participants - terms) < 1:
            raise JitwinError(
                f"{participants} participants are too few for {terms} coefficients. There must be "
                "more participants than controls and moderators, with an intercept for each."
            )
        _require_independent(design, settings)
        use_emee = binary and settings.method != "wcls"
        solution = solve(design, use_emee)

    reach = special.stdtrit(df, 0.975)
    effects = []
    for index, term in enumerate(["intercept", *settings.moderators], design.controls.shape[1]):
        estimate = float(solution.coefficients[index])
        se = float(np.sqrt(solution.corrected[index, index]))
        p = float(2 * special.stdtr(df, -abs(estimate) / se)) if se else 0.0
        low, high = float(estimate - reach * se), float(estimate + reach * se)
        plain = float(np.sqrt(solution.sandwich[index, index]))
        effects.append(Effect(str(term), estimate, se, low, high, p, plain))
    return Analysis(
        "emee" if use_emee else "wcls",
        str(outcome),
        [str(control) for control in settings.controls],
        len(design.outcome),
        left_out,
        df,
        effects,
    )


def _refuse_hindsight(settings: AnalysisSettings, late: Collection[str]) -> None:
    for term in (*settings.controls, *settings.moderators, *filter(None, [settings.keep])):
        if after := [name for name in term.names if name in late]:
            raise JitwinError(
                f"\"{term}\" uses '{after[0]}', which is only known after the decision. "
                "Adjusting for it or selecting on it would bias the effect."
            )


def _design(
    table: TrialTable, settings: AnalysisSettings, outcome: Expression
) -> tuple[Design, int]:
    if not table.treated.any():
        raise JitwinError("the data hold no treatment.")
    table = table.take(table["available"] == 1)
    if settings.keep:
        table = table.take(np.nan_to_num(table.evaluate(settings.keep)) != 0)
    if (certain := (table["probability"] == 0) | (table["probability"] == 1)).any():
        raise JitwinError(
            f"{table.where(int(np.argmax(certain)))}: the chance of treatment is 0 or 1 at an "
            f"available decision ({certain.sum():,} in all), so it was not randomized. To leave "
            'those out, set keep = "0 < probability < 1" in [analysis].'
        )

    def columns(terms: tuple[Expression, ...]) -> Array:
        return np.column_stack([np.ones(len(table)), *map(table.evaluate, terms)])

    values = table.evaluate(outcome)
    controls, moderators = columns(settings.controls), columns(settings.moderators)
    complete = ~np.isnan(values + controls.sum(axis=1) + moderators.sum(axis=1))
    if len(np.unique(values[complete])) < 2:
        raise JitwinError(f'"{outcome}" does not vary in the decisions that can be analysed.')
    if np.ptp(table.treated[complete]) == 0:
        arm = "untreated" if table["action"][complete][0] else "treated"
        raise JitwinError(f'no {arm} decision has values for "{outcome}" and all the other terms.')
    design = Design(
        table["participant"][complete],
        values[complete],
        table.treated[complete],
        controls[complete],
        moderators[complete],
        table["probability"][complete],
        settings.numerator_probability or table.treatment_chance,
    )
    return design, int(np.sum(~complete))


def _require_independent(design: Design, settings: AnalysisSettings) -> None:
    columns = design.centred
    new_part = np.abs(np.diag(np.linalg.qr(columns, mode="r")))
    if (redundant := new_part <= 1e-9 * np.linalg.norm(columns, axis=0)).any():
        terms = ["intercept", *settings.controls, "treatment", *settings.moderators]
        raise JitwinError(
            f'the term "{terms[np.argmax(redundant)]}" is constant, or repeats the terms before it.'
        )
