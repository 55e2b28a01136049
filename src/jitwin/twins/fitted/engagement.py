"""Who leaves the trial, and whose outcomes go unrecorded."""

import dataclasses

import numpy as np

from jitwin.core.arrays import Array
from jitwin.core.tree import Tree
from jitwin.data.table import TrialTable
from jitwin.models.regression import Regression

DROPOUT = "(dropout)"
_FEWEST_LEAVERS, _FEWEST_GAPS = 4, 10
_COMPLETE = 0.8
"""Someone who lasts this share of the trial's usual length has completed it."""


def missing(name: str) -> str:
    return f"(missing {name})"


class Engagement(Tree):
    """Logistic models, by the names `DROPOUT` and `missing(outcome)`."""

    parts: dict[str, Regression] = dataclasses.field(default_factory=dict)


def last_days(table: TrialTable) -> Array:
    """Each person's last with any recorded outcome, or -1."""
    seen = ~np.all([np.isnan(table[name]) for name in table.layout.outcomes], axis=0)
    last = np.full(table.participants, -1)
    np.maximum.at(last, table["participant"][seen], table["day"][seen])
    return last


def horizon(last: Array) -> float:
    """People rarely finish on the same day, so from this one on nobody counts as leaving."""
    return _COMPLETE * float(np.quantile(last, 0.9))


def leavings(table: TrialTable) -> Array | None:
    """At each day's last row, whether the person left then. None where too few did."""
    who, day, last = table["participant"], table["day"], last_days(table)
    ends_day = np.diff(who * table.days + day, append=-1) != 0
    left = np.where(ends_day & (day <= last[who]) & (day < horizon(last)), day == last[who], np.nan)
    return left if np.nansum(left) >= _FEWEST_LEAVERS else None


def gaps(table: TrialTable, name: str) -> Array:
    """Whether the outcome is missing, up to each person's last day."""
    inside = table["day"] <= last_days(table)[table["participant"]]
    return np.where(inside, np.isnan(table[name]), np.nan)


def common_gaps(table: TrialTable, name: str) -> Array | None:
    found = gaps(table, name)
    return found if np.nansum(found) >= _FEWEST_GAPS and np.nanmean(found) >= 0.01 else None
