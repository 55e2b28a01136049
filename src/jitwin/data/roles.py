"""The study's [data] table: which column plays which role."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from jitwin.core.settings import Formula, Settings
from jitwin.data.source import DecimalMark
from jitwin.data.table import RESERVED

MAX_VARIABLES = 40


class Roles(Settings):
    path: Path | None = None
    participant: str
    time: str | None = None
    day: str | None = None
    slot: str | None = None
    slots_per_day: Annotated[int, Field(ge=1)] | None = None
    available: str | None = None
    action: str | None = None
    actions: Annotated[int, Field(ge=2, le=20)] = 2
    probability: float | str | None = None
    probabilities: tuple[float | str, ...] = ()
    probability_of_action: str | None = None
    entered_on: str | None = None
    arrived_on: str | None = None
    context: tuple[str, ...] = ()
    outcomes: tuple[str, ...]
    derive: dict[str, Formula] = Field(default_factory=dict)
    keep: Formula | None = None
    decimal: DecimalMark | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.action is None:
            of_action = {"actions", "probability", "probabilities", "probability_of_action"}
            if given := self.model_fields_set & of_action:
                raise ValueError(f"{min(given)} needs `action`, the column of treatments.")
        elif self.probabilities:
            if self.probability is not None or self.probability_of_action:
                raise ValueError("with probabilities, leave out the other kinds of probability.")
            if len(self.probabilities) != self.actions - 1:
                raise ValueError(
                    f"probabilities needs one for each treatment. With actions = {self.actions}, "
                    f"which counts no treatment too, that is {self.actions - 1}."
                )
        elif self.actions > 2 and self.probability is None:
            raise ValueError(
                "with more than two actions, give probabilities: that of each treatment."
            )
        elif (self.probability is None) == (self.probability_of_action is None):
            raise ValueError(
                "give either probability (the chance of treatment) or probability_of_action "
                "(a column with the chance of the action taken), and not both."
            )
        if isinstance(self.probability, float) and not 0 < self.probability < 1:
            raise ValueError(f"probability must lie between 0 and 1, not {self.probability:g}.")
        if self.time is None and self.day is None:
            raise ValueError("name a time or a day column, to put each person's rows in order.")
        if not self.outcomes:
            raise ValueError("outcomes must name at least one column.")
        names = [*self.context, *self.outcomes]
        if len(names) > MAX_VARIABLES:
            raise ValueError(f"context and outcomes may name at most {MAX_VARIABLES} columns.")
        for name in names:
            if name.casefold() in RESERVED or name in (self.action, self.participant):
                raise ValueError(
                    f"'{name}' is one of the trial table's own columns, so it cannot also be "
                    "context or an outcome. Leave it out, or rename it in [data.derive]."
                )
            if [other.casefold() for other in names].count(name.casefold()) > 1:
                raise ValueError(f"'{name}' is listed twice in context and outcomes.")
        for name in self.context:
            if name in self.after_decision:
                raise ValueError(
                    f"'{name}' is derived from the action or an outcome, so it is not known before "
                    "the decision and cannot be context."
                )
        return self

    @property
    def after_decision(self) -> frozenset[str]:
        """The columns that reveal the action or an outcome, as far as `derive` shows."""
        late = {"action", self.action or "action", *self.outcomes}
        for name, expression in reversed(self.derive.items()):
            if name in late and len(expression.names) == 1:  # The same thing on another scale.
                late.add(expression.names[0])
        for name, expression in self.derive.items():
            if late & set(expression.names):
                late.add(name)
        return frozenset(late)
