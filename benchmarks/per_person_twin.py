"""The field's usual twin: a ridge regression for each earlier participant.

A simulated participant is one of those people, drawn with replacement. Their context and
availability are replayed, and their residuals resampled. A leaver's rows are replayed in a loop.
"""

from typing import Self

import jax.numpy as jnp
import numpy as np

from jitwin.core.arrays import Array, namespace
from jitwin.core.contracts import Layout, Situation, Step, Twin
from jitwin.core.noise import Stream
from jitwin.core.tree import static
from jitwin.data.table import TrialTable

_PENALTY = 1.0
"""On every coefficient but the intercept. The context is standardised."""


def _terms(x: Array, slot: Array, time: Array, action: Array, slots: int) -> Array:
    later_slots = [1.0 * (slot == later) for later in range(1, slots)]
    terms = [1 + 0 * x, x, *later_slots, 2 * time - 1, 1.0 * action, action * x]
    return namespace(x).stack(terms, axis=-1)


class PerPerson(Twin):
    """For a table with the context `x` and the outcome `y`. Arrays start with the person's axis."""

    slots: int = static()
    days: int
    x_mean: float
    x_sd: float
    coefficients: Array
    rows: Array
    """How many each person has."""
    x: Array
    available: Array
    residuals: Array

    person_noise = (Stream("who", "uniform"),)
    decision_noise = (Stream("residual", "uniform"),)

    @classmethod
    def fit(cls, table: TrialTable) -> Self:
        x, y, slots, days = table["x"], table["y"], table.layout.slots, table.days
        standard = (x - x.mean()) / x.std()
        design = _terms(standard, table["slot"], table["day"] / days, table["action"], slots)
        penalty = np.diag(_PENALTY * (np.arange(design.shape[1]) > 0))
        people = [table["participant"] == person for person in range(table.participants)]
        coefficients = np.array(
            [
                np.linalg.solve(design[own].T @ design[own] + penalty, y[own] @ design[own])
                for own in people
            ]
        )

        def looped(column: Array) -> Array:
            return np.array([np.resize(column[own], days * slots) for own in people])

        return cls(
            slots=slots,
            days=days,
            x_mean=x.mean(),
            x_sd=x.std(),
            coefficients=coefficients,
            rows=np.sum(people, axis=1),
            x=looped(x),
            available=looped(table["available"] == 1),
            residuals=looped(y - np.sum(design * coefficients[table["participant"]], axis=1)),
        )

    @property
    def layout(self) -> Layout:
        return Layout(2, ("x",), ("y",), self.slots)

    def person(self, noise):
        return jnp.int32(noise["who"] * len(self.rows))

    def show(self, who, clock, noise):
        row = who, clock.time
        return who, Situation(clock, {"x": self.x[row]}, self.available[row])

    def step(self, who, situation, action, noise):
        x, clock = (situation.context["x"] - self.x_mean) / self.x_sd, situation.clock
        terms = _terms(x, clock.slot, clock.day / self.days, action, self.slots)
        residual = self.residuals[who, jnp.int32(noise["residual"] * self.rows[who])]
        return who, Step({"y": terms @ self.coefficients[who] + residual}, action, None)
