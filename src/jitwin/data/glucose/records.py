"""What any one file can tell: readings, foods, activities and insulin."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError
from jitwin.data.glucose.table import Table, Unit, matching

MG_PER_MMOL = 18.016
MAX_GRAMS = 1_000
GRAMS = "g|gr|grams?"
"""The spellings of the unit."""
_PER_MMOL: dict[Unit, float] = {"mg/dL": MG_PER_MMOL, "mmol/L": 1.0}
_POSSIBLE: dict[Unit, tuple[float, float]] = {"mg/dL": (10, 800), "mmol/L": (0.5, 39)}
_LOW = r"^(lo|low|niedrig|bas|basse|bajo|basso|laag|<\s*(40|2[.,]2))$"
_HIGH = r"^(hi|high|hoch|haut|élevée?|alto|hoog|>\s*(400|22[.,]2))$"
_SENSOR_RANGE = (40 / MG_PER_MMOL, 400 / MG_PER_MMOL)
_NONE = np.empty(0)


def readings(
    time: Array = _NONE, glucose: Array = _NONE, censored: Array = False, device: Array = 0
) -> pl.DataFrame:
    """Glucose in mmol/L. A device is a number, so that no serial number leaves its reader."""
    return _frame(time=time, glucose=glucose, censored=censored, device=np.float64(device))


def foods(
    time: Array = _NONE,
    grams: Array = _NONE,
    advised_grams: Array = np.nan,
    advised_minutes: Array = np.nan,
    walk_minutes: Array = np.nan,
) -> pl.DataFrame:
    """One row for each logged food. Anything unknown is null, even the time."""
    return _frame(
        time=time,
        grams=grams,
        advised_grams=advised_grams,
        advised_minutes=advised_minutes,
        walk_minutes=walk_minutes,
    )


def activities(time: Array = _NONE, minutes: Array = _NONE, walk: Array = False) -> pl.DataFrame:
    return _frame(time=time, minutes=np.nan_to_num(minutes), walk=walk).drop_nulls("time")


@dataclass(frozen=True)
class Record:
    """Times are the local clock's, in seconds since 1970."""

    readings: pl.DataFrame = field(default_factory=readings)
    foods: pl.DataFrame = field(default_factory=foods)
    activities: pl.DataFrame = field(default_factory=activities)
    doses: Array = field(default_factory=_NONE.copy)
    """The times of insulin doses."""
    itemised: bool = False
    """Whether two equal foods at one time are two portions, as in a diary, and not a repeat."""
    lists_walks: bool = False
    """Whether a day in its span with no walk is a day on which the person took none."""


def read_glucose(
    table: Table,
    name: str,
    time: Array,
    *,
    unit: Unit | None = None,
    device: str | None = None,
    clipped: bool = True,
) -> pl.DataFrame:
    """The readings in a column. A `clipped` sensor writes its limit for values beyond it."""
    unit = unit or unit_in(name) or table.settings.unit
    if unit is None:
        raise JitwinError(
            f"{table.label} does not name the unit of glucose. Give --unit mg/dL or --unit mmol/L."
        )
    low, high = table.holds(name, _LOW), table.holds(name, _HIGH)
    text = table.text(name).set(pl.Series(low | high), None)
    values = table.parse_numbers(text.str.replace(rf"(?i)(\d)\s*{unit}$", "$1"), name)
    least, most = _POSSIBLE[unit]
    fix = "Correct the value, or the unit in the header or in --unit."
    table.refuse((values < least) | (values > most), f"this glucose is impossible in {unit}. {fix}")
    glucose = np.select([low, high], _SENSOR_RANGE, values / _PER_MMOL[unit])
    known = ~np.isnan(glucose)
    if known.any() and np.median(glucose[known]) < 2:
        raise JitwinError(f"{table.label}: most readings are impossibly low in {unit}. {fix}")
    table.refuse(known & np.isnan(time), "this reading has no time. Add it, or remove the row.")
    at_limit = (glucose < 2.23) | (np.abs(glucose - 22.23) < 0.04) | (glucose > 27.75)
    devices = table.text(device).rank("dense").fill_null(0).to_numpy() if device else 0
    return readings(time, glucose, low | high | (clipped & at_limit), devices).filter(known)


def unit_in(name: str) -> Unit | None:
    milligrams, millimoles = matching([name], ".*mg d l.*"), matching([name], ".*mmol.*")
    return None if bool(milligrams) == bool(millimoles) else "mg/dL" if milligrams else "mmol/L"


def insulin_rows(table: Table, pattern: str) -> Array:
    """Which rows hold anything but zero in a column that fits `pattern`."""
    dosed = np.zeros(len(table.rows), bool)
    for name in matching(table.names, pattern):
        dosed |= table.filled(name) & ~table.holds(name, r"^([0.,-]+|no|none|false)$")
    return dosed


def _frame(**columns: Array) -> pl.DataFrame:
    arrays = np.broadcast_arrays(*columns.values())
    return pl.DataFrame(dict(zip(columns, map(np.array, arrays), strict=True)), nan_to_null=True)
