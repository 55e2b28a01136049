"""From what an app sends to the context and the outcomes that a twin's policies were tried on."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from jitwin.core.arrays import Array
from jitwin.core.contracts import Layout
from jitwin.core.errors import JitwinError, suggest
from jitwin.core.expressions import Expression
from jitwin.core.tree import Tree, static

Given = Mapping[str, Any]
"""Numbers, texts, lists of numbers, and None for unknown."""


class Intake(Tree):
    """What is not given is NaN, and so is all that depends on it."""

    page: ClassVar[str] = ""
    """The participant's page, if the twin has one."""
    needs_review: ClassVar[bool] = False
    baseline_names: ClassVar[tuple[str, ...]] = ()
    """Context that is given once, at enrolment."""
    limit_names: ClassVar[tuple[str, ...]] = ()
    """Context that comes from a person's limits, and never from a request."""

    layout: Layout = static()
    derive: tuple[tuple[str, Expression], ...] = static(default=())

    @property
    def context_keys(self) -> list[str]:
        return self._sources(name for name in self.layout.context if name not in self.limit_names)

    @property
    def outcome_keys(self) -> list[str]:
        return self._sources(self.layout.outcomes)

    def first_limits(self, baseline: Given) -> dict[str, float]:
        """Of a newcomer, until a clinician sets them. It refuses a baseline that will not do."""
        self.context(baseline, 0, 0)
        return {}

    def context(
        self, given: Given, time: int, luck: int, is_derived: bool = False
    ) -> dict[str, float]:
        """`luck` is the person's own, and stays the same. `is_derived` skips the derivations."""
        _require_known(given, self.context_keys)
        values = self._completed(given, is_derived)
        return {name: float(_number(name, values, 1)) for name in self.layout.context}

    def outcomes(
        self, given: Given, context: Given, action: int, is_derived: bool = False
    ) -> dict[str, Array]:
        """Those that are known."""
        _require_known(given, self.outcome_keys)
        values = self._completed({**context, "action": action, **given}, is_derived)
        return known({name: _number(name, values) for name in self.layout.outcomes})

    def _completed(self, given: Given, is_derived: bool) -> dict[str, Any]:
        values = dict(given)

        def match(name: str, wanted: str) -> float:
            text = str(values.get(name) or "").strip().lower()
            return float(text == wanted.strip().lower()) if text else np.nan

        for name, expression in () if is_derived else self.derive:
            if given.get(name) is None or name in (*expression.names, *expression.texts):
                inputs = {own: _number(own, values, 1) for own in expression.names}
                values[name] = value = float(expression(inputs, match))
                if np.isinf(value):
                    raise JitwinError(f"'{name}' is infinite for these values.")
        return values

    def _sources(self, wanted: Iterable[str]) -> list[str]:
        names = dict.fromkeys(wanted)
        for name, expression in reversed(self.derive):
            if name in names:
                names |= dict.fromkeys([*expression.names, *expression.texts])
        return list(names)


def known(values: Mapping[str, Array]) -> dict[str, Array]:
    """Without the missing ones, as plain numbers and lists."""
    arrays = {name: np.asarray(value, float) for name, value in values.items()}
    return {name: own.tolist() for name, own in arrays.items() if np.isfinite(own).all()}


def require_within(values: Given, ranges: Mapping[str, tuple[float, float]]) -> None:
    for name, (low, high) in ranges.items():
        value = _number(name, values)
        if np.any((value < low) | (value > high)):
            raise JitwinError(f"'{name}' must lie from {low:g} to {high:g}.")


def _require_known(given: Given, keys: list[str]) -> None:
    for name in given.keys() - keys:
        raise JitwinError(f"there is no '{name}' here. {suggest(name, keys)}")


def _number(name: str, values: Given, most: int | None = None) -> Array:
    value = values.get(name)
    if isinstance(value, str) or (most and isinstance(value, list)):
        raise JitwinError(f"'{name}' should be a number.")
    return np.array(value, float) if isinstance(value, list) else np.nan if value is None else value
