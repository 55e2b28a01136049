"""The effective reward: a reward for each constraint met, less a penalty for each missed."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from jitwin.core.arrays import Array, namespace
from jitwin.core.expressions import Expression, Values
from jitwin.core.tree import Tree, static
from jitwin.twins.lifestyle.names import BITS, TARGETS, Constraint
from jitwin.twins.lifestyle.preset import Preset

_GAPS_WITH_BONUS = 6


class Scoring(Tree):
    names: tuple[str, ...] = static()
    """The constraints, with the `TARGETS` first."""
    conditions: tuple[Expression, ...] = static()
    rewards: Array
    penalties: Array
    calm_reward: float
    bonus: float
    gap_bonus: float
    gaps: tuple[Expression, ...] = static()

    @classmethod
    def of(cls, preset: Preset, constraints: Mapping[str, Constraint], calm_reward: float) -> Self:
        conditions, rewards, penalties = zip(*constraints.values(), strict=True)
        return cls(
            names=tuple(constraints),
            conditions=conditions,
            rewards=np.array(rewards),
            penalties=np.array(penalties),
            calm_reward=calm_reward,
            bonus=preset.bonus,
            gap_bonus=preset.gap_bonus,
            gaps=preset.gaps,
        )

    @property
    def violations(self) -> tuple[str, ...]:
        return tuple(f"violates_{name}" for name in self.names)

    def bits(self, values: Values) -> dict[str, Array]:
        return {bit: _holds(met, values) for bit, met in zip(BITS, self.conditions, strict=False)}

    def outcomes(self, values: Values) -> dict[str, Array]:
        met = [_holds(condition, values) for condition in self.conditions]
        gross = sum(self.rewards[index] * each for index, each in enumerate(met))
        gross += self.calm_reward * (1 - values["stress"] / 10) + self._bonus(values)
        penalty = sum(self.penalties[index] * (1 - each) for index, each in enumerate(met))
        return {
            "effective_reward": gross - penalty,
            "gross_reward": gross,
            "penalty": penalty,
            "violations": len(met) - sum(met),
            "compliance": sum(met[: len(TARGETS)]) / len(TARGETS),
            **{name: 1 - each for name, each in zip(self.violations, met, strict=True)},
        }

    def _bonus(self, values: Values) -> Array:
        xp, largest, widest = namespace(*values.values()), 0, 0.0
        for index, gap in enumerate(self.gaps):
            largest = xp.where(gap(values) > widest, index, largest)
            widest = xp.maximum(gap(values), widest)
        aimed = (values["action"] == largest) & (largest < _GAPS_WITH_BONUS)
        return self.bonus + self.gap_bonus * aimed


def _holds(condition: Expression, values: Values) -> Array:
    """1 or 0. A condition that is undefined stays so, and stops the trial with an error."""
    holds = condition(values)
    return abs(namespace(holds).sign(holds))
