"""Picks each variable's family by fitting the plausible ones and comparing their evidence."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy import special

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError
from jitwin.models.families import POWERS, Continuous, Count, Family, Levels
from jitwin.models.quantiles import SCORES
from jitwin.twins.fitted.observed import has_zero_heap, is_whole

FamilyName = Literal["auto", "continuous", "binary", "ordinal", "count", "zero_heavy"]
Evidence = Callable[[Family, Array], float]
"""The log evidence of a family for some values, which are NaN in the rows that it should skip."""

GATE = Levels(levels=np.array([0.0, 1.0]))
_CLEAR_GAIN = 5.0
"""The log evidence by which a later candidate must beat an earlier, simpler one."""
_FEW_LEVELS = 11
_MAX_LEVELS = 30
_SMALL_COUNT = 50
_MIN_ROWS = 10
_KNOTS = np.linspace(-2, 2, 17)
"""The normal scores at which a scale of a variable's own quantiles may bend."""
_KNOT_COST, _ROWS_FOR_KNOTS = 3.0 * len(_KNOTS), 400


def split_at_zero(values: Array) -> tuple[Array, Array]:
    """The responses of the two parts of a zero-heavy variable."""
    return np.where(np.isnan(values), np.nan, values != 0), np.where(values == 0, np.nan, values)


def choose_family(values: Array, wanted: FamilyName, evidence: Evidence) -> tuple[bool, Family]:
    """Whether the variable is zero-heavy, and the family of its amount."""
    known = values[~np.isnan(values)]
    nonzero = known[known != 0]
    can_split = len(nonzero) >= _MIN_ROWS and np.ptp(nonzero) > 0 and len(nonzero) < len(known)
    if wanted == "zero_heavy" and not can_split:
        raise JitwinError(
            f"a zero-heavy model needs zeros, and {_MIN_ROWS} or more other values that differ."
        )
    whole = [] if wanted == "zero_heavy" else _candidates(known, wanted, least_count=0)
    if wanted == "auto" and can_split and has_zero_heap(known):
        if not is_whole(known) and len(np.unique(known)) > _FEW_LEVELS:
            whole = []  # No density gives a heap.
    elif whole:
        return False, whole[0] if len(whole) == 1 else _best(whole, values, evidence)[0]

    gates, amounts = split_at_zero(values)
    amount, score = _best(_candidates(nonzero, "auto", least_count=1), amounts, evidence)
    if whole:
        family, whole_score = _best(whole, values, evidence)
        if whole_score + _CLEAR_GAIN > score + evidence(GATE, gates):
            return False, family
    return True, amount


def require_possible(values: Array, wanted: FamilyName) -> None:
    """Refuse a family that the values rule out, without fitting anything."""
    if wanted != "auto":
        choose_family(values, wanted, lambda family, values: 0.0)


def _best(families: list[Family], values: Array, evidence: Evidence) -> tuple[Family, float]:
    costs = [_KNOT_COST * (getattr(family, "quantiles", None) is not None) for family in families]
    scores = np.array([evidence(family, values) for family in families]) - costs
    first_good = int(np.argmax(scores >= scores.max() - _CLEAR_GAIN))
    return families[first_good], scores[first_good]


def _candidates(known: Array, wanted: FamilyName, least_count: int) -> list[Family]:
    """Families whose likelihoods can be compared, simplest first."""
    levels = np.unique(known)
    countable = is_whole(levels) and levels[0] >= 0
    least, most = _range(known)
    count = Count(least=float(least_count), most=4.0 * levels[-1] + 20)
    ordinal = Levels(levels=levels)
    continuous: list[Family] = [
        Continuous(power=power, whole=is_whole(levels), least=least, most=most)
        for power in POWERS
        if power == 1 or levels[0] > 0 or (power > 0 and countable)
    ]
    continuous += _on_own_quantiles(known, least, most)
    if wanted == "binary" and len(levels) != 2:
        raise JitwinError(f"a binary model needs two values, and it has {len(levels):,}.")
    if wanted == "ordinal" and len(levels) > _MAX_LEVELS:
        raise JitwinError(
            f"an ordinal model takes {_MAX_LEVELS} levels, and it has {len(levels):,}."
        )
    if wanted == "count" and not countable:
        raise JitwinError("a count model needs whole numbers from 0 up.")
    if wanted != "auto":
        return {"count": [count], "continuous": continuous}.get(wanted, [ordinal])  # type: ignore[return-value]

    few = len(levels) <= _FEW_LEVELS and len(known) >= 3 * len(levels)
    if len(levels) == 2 or (few and not (countable and levels[0] == least_count)):
        return [ordinal]
    small = countable and known.mean() <= _SMALL_COUNT
    return [count, ordinal] if few else [count, *continuous] if small else continuous


def _on_own_quantiles(known: Array, least: float, most: float) -> list[Family]:
    """A family for shapes that no power straightens, if the data are enough to find its knots."""
    whole, ordered = is_whole(known), np.sort(known)
    if whole:  # Each whole number stands for the interval around it.
        first, last = (np.searchsorted(ordered, ordered, side) for side in ("left", "right"))
        ordered = ordered - 0.5 + (np.arange(len(ordered)) - first + 0.5) / (last - first)
    ceiling = min(most, ordered[-1] + 0.1 * np.ptp(ordered)) + 0.5 * whole
    knots = [least - 0.5 * whole, *np.quantile(ordered, special.ndtr(_KNOTS)), ordered[-1], ceiling]
    if len(known) < _ROWS_FOR_KNOTS or (np.diff(knots) <= 0).any():
        return []
    top = min(special.ndtri(1 - 0.5 / len(known)), 3.75)
    quantiles = np.interp(SCORES, [SCORES[0], *_KNOTS, top, SCORES[-1]], knots)
    return [Continuous(power=1.0, whole=whole, least=least, most=most, quantiles=quantiles)]


def _range(known: Array) -> tuple[float, float]:
    """Where simulated values stop: at a floor or ceiling that the data show, else well outside."""
    least, most = known.min(), known.max()
    span, heap = most - least, max(3, 0.01 * len(known))
    if np.sum(known == least) < heap:
        least = max(least - span, least / 2) if least >= 0 else least - span
    if np.sum(known == most) < heap:
        most += span
    return float(np.ceil(least) if is_whole(known) else least), float(most)
