"""The numbers that a learner reads from a situation."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from jitwin.core.arrays import Array, namespace
from jitwin.core.contracts import Situation
from jitwin.core.expressions import Expression, quoted
from jitwin.core.tree import Tree, static
from jitwin.policies.base import Briefing

Scales = dict[str, tuple[float, float]]
"""A centre and a scale, by the text of each expression."""


class Features(Tree):
    expressions: tuple[Expression, ...] = static()
    centre: Array
    scale: Array

    @classmethod
    def plain(cls, expressions: Iterable[Expression], briefing: Briefing) -> Self:
        expressions = tuple(expressions)
        for expression in expressions:
            expression.require(briefing.layout.before_action)
        size = len(expressions)
        return cls(expressions=expressions, centre=np.zeros(size), scale=np.ones(size))

    @classmethod
    def standardised(cls, expressions: Iterable[Expression], briefing: Briefing) -> Self:
        """With the mean and the standard deviation of an earlier trial."""
        features = cls.plain(expressions, briefing)
        samples = [briefing.sample(expression) for expression in features.expressions]
        return features.replace(
            centre=np.array([np.nanmean(sample) for sample in samples]),
            scale=np.array([np.nanstd(sample) or 1.0 for sample in samples]),
        )

    @classmethod
    def scaled(cls, expressions: Iterable[Expression], briefing: Briefing, scales: Scales) -> Self:
        """Those that `scales` does not name stay as they are."""
        features = cls.plain(expressions, briefing)
        pairs = [scales.get(str(expression), (0.0, 1.0)) for expression in features.expressions]
        centre, scale = np.reshape(pairs, (-1, 2)).T
        return features.replace(centre=centre, scale=scale)

    def as_scales(self) -> Scales:
        pairs = zip(self.centre.tolist(), self.scale.tolist(), strict=True)
        return dict(zip(map(str, self.expressions), pairs, strict=True))

    def __call__(self, situation: Situation) -> Array:
        return self.of(situation.values())

    def of(self, values: dict[str, Array]) -> Array:
        """Along a new last axis."""
        xp, shape = namespace(*values.values()), np.shape(values["day"])
        raw = xp.array([xp.broadcast_to(each(values), shape) for each in self.expressions])
        return (raw.reshape(len(self), *shape).T - self.centre) / self.scale

    def __len__(self) -> int:
        return len(self.expressions)


def context_features(briefing: Briefing) -> tuple[Expression, ...]:
    """The context that a real person could report."""
    layout = briefing.layout
    return tuple(
        _tamed(name, briefing) for name in layout.context if name not in layout.unreportable
    )


def _tamed(name: str, briefing: Briefing) -> Expression:
    """A context variable, on the log scale where a long right tail would dominate a fit."""
    plain = Expression(quoted(name))
    values = briefing.sample(plain)
    values = values[~np.isnan(values)]
    if len(np.unique(values)) <= 2 or values.min() < 0:
        return plain
    if np.mean((values - values.mean()) ** 3) <= 2 * values.std() ** 3:
        return plain
    return Expression(f"log({plain} + {np.quantile(values[values > 0], 0.05):.2g})")
