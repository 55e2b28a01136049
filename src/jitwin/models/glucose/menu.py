"""The advice on offer: eat at most so many grams, then walk at least so many minutes."""

from dataclasses import dataclass

import numpy as np

from jitwin.core.arrays import Array


@dataclass(frozen=True)
class Menu:
    """Action 0 is no advice. The others go by grams, and then by minutes, both rising."""

    grams: tuple[float, ...]
    minutes: tuple[float, ...]

    @property
    def actions(self) -> int:
        return 1 + len(self.grams) * len(self.minutes)

    def action(self, grams_place: Array, minutes_place: Array) -> Array:
        return 1 + grams_place * len(self.minutes) + minutes_place

    @property
    def advice(self) -> Array:
        """Two rows: each action's grams, and its minutes. No advice has NaN."""
        pairs = np.reshape(np.meshgrid(self.grams, self.minutes, indexing="ij"), (2, -1))
        return np.c_[[np.nan, np.nan], pairs]

    @property
    def names(self) -> tuple[str, ...]:
        pairs = (f"eat_{grams:g}_walk_{minutes:g}" for grams, minutes in self.advice.T[1:])
        return ("no_advice", *pairs)

    @property
    def effort(self) -> Array:
        """Each action's rank, from no advice at 0 to the fewest grams and longest walk at 1."""
        ranks = np.arange(1, self.actions).reshape(len(self.grams), -1)[::-1]
        return np.append(0, ranks) / (self.actions - 1)
