"""Ways in which the coming trial may differ from the data, as numbers that the twin reads."""

import dataclasses

import numpy as np

from jitwin.core.arrays import Array, namespace
from jitwin.core.tree import Tree


class Departures(Tree):
    """At their defaults they change nothing. Shifts are in `Regression.unit`s."""

    habituation: float = 0.0
    """The share of the effect that is lost when every recent decision was treated."""
    burden: float = 0.0
    """What that costs at every decision, treated or not, as a multiple of the effect.
    It grows with the square of the load, so that some treatment can beat both none and all."""
    harmed: float = 0.0
    """The share of people whose effect is reversed."""
    season: float = 0.0
    season_peak: float = 0.0
    dropout_per_treatment: float | None = None
    after_shift: float = 0.0
    after_lowest: bool = False
    errors: dict[str, float] = dataclasses.field(default_factory=dict)
    """In what policies are told of each variable, in its SDs."""

    def shift(self, day: Array, gone: Array) -> Array:
        angle = 2 * np.pi * (day - self.season_peak) / 365.25
        return self.season * namespace(day).cos(angle) + gone * self.after_shift
