"""Joins files that overlap, so that no reading, food or walk counts twice."""

from typing import NamedTuple

import numpy as np
import polars as pl

from jitwin.core.arrays import Array
from jitwin.data.glucose.clock import DAY, HOUR, MINUTE
from jitwin.data.glucose.records import Record

ANNOTATIONS = ("advised_grams", "advised_minutes", "walk_minutes")
"""What a meal log may say about a whole meal on any of its rows."""
_SAME_MEAL = 30 * MINUTE
_SLOWEST = 15 * MINUTE
_ROUNDING = 0.06
"""The most by which one reading differs between an export in mg/dL and one in mmol/L."""


class Trace(NamedTuple):
    """One reading at a time, oldest first."""

    time: Array
    glucose: Array
    censored: Array
    cadence: Array
    """The sensor's usual seconds between readings, around each one."""
    repeated: Array
    """Times that one device lived through twice, as when its clock was set back."""
    disputed: Array
    """Times for which two readings differ by more than a sensor's error."""


class Activity(NamedTuple):
    """Rows of start and end."""

    walks: Array
    exercise: Array
    covered: Array
    """The days that a walk log spans."""


def merge_readings(records: list[Record], notes: list[str]) -> Trace:
    """Where devices overlap, follows the one that reads most often, then the longest record."""
    traces = [
        _one_device(part.sort("time", "glucose"))
        for record in records
        for part in record.readings.partition_by("device")
    ]
    traces.sort(key=lambda t: (np.median(t.cadence), -len(t.time), t.time[0], t.glucose.sum()))
    origin = min(trace.time[0] for trace in traces) - HOUR
    covered = np.zeros(int(max(trace.time[-1] for trace in traces) + HOUR - origin) // MINUTE, bool)
    fresh = []
    for trace in traces:
        minute = ((trace.time - origin) // MINUTE).astype(int)
        fresh.append(~covered[minute])
        reach = np.round(0.6 * trace.cadence / MINUTE)
        for step in range(-int(reach.max()), int(reach.max()) + 1):
            covered[minute[reach >= abs(step)] + step] = True

    every, keep = Trace(*map(np.concatenate, zip(*traces, strict=True))), np.concatenate(fresh)
    order = np.flatnonzero(keep)[np.argsort(every.time[keep])]
    time, glucose = every.time[order], every.glucose[order]
    differs = _disagree(np.interp(every.time[~keep], time, glucose), every.glucose[~keep])
    if not keep.all():
        notes.append("Files or devices overlap. One reading was kept for each time.")
    return Trace(
        time,
        glucose,
        every.censored[order],
        every.cadence[order],
        np.sort(every.repeated),
        np.sort(np.concatenate([every.disputed, every.time[~keep][differs]])),
    )


def merge_foods(records: list[Record]) -> pl.DataFrame:
    """The foods without duplicates, by time. Those on which files differ are `disputed`.

    Foods that follow each other closely form a sitting, and each sitting is taken from one file.
    Another file's account is a duplicate if its total agrees or it adds no food.
    """
    rows = pl.concat(
        _without_repeats(record).with_columns(file=index, itemised=record.itemised)
        for index, record in enumerate(records)
    )
    untimed = rows.filter(pl.col("time").is_null()).with_columns(disputed=False)
    grams, account = pl.col("grams"), ("sitting", "file")
    rows = (
        rows.drop_nulls("time")
        .sort("time", maintain_order=True)
        .with_columns(sitting=(pl.col("time").diff() > _SAME_MEAL).fill_null(True).cum_sum())
        .with_columns(
            total=grams.sum().over(account),
            weighed=grams.is_not_null().any().over(account),
            partial=grams.is_null().any().over(account),
            items=pl.len().over(account),
            began=pl.col("time").min().over(account),
            portion=pl.int_range(pl.len()).over(*account, "grams"),
        )
    )
    merits = ["weighed", "itemised", "total", "items", -pl.col("began")]
    best = pl.col("file").sort_by(merits, maintain_order=True).last().over("sitting")
    rows = rows.with_columns(kept=pl.col("file") == best)

    kept = pl.col("kept")
    total = grams.filter(kept).sum().over("sitting")
    agrees = ((pl.col("total") - total).abs() <= pl.max_horizontal(0.1 * total, 2)) & (
        ~pl.col("partial") | (kept & pl.col("partial")).any().over("sitting")
    )
    listed = kept.any().over("sitting", "grams", "portion")
    rows = rows.with_columns(adds=pl.col("weighed") & ~agrees & ~listed)
    disputed = pl.col("adds").any().over("sitting")
    for name in ANNOTATIONS:
        value = pl.col(name)
        has_own = (kept & value.is_not_null()).any().over("sitting")
        is_new = value.is_not_null() & ~kept.any().over("sitting", name)
        rows = rows.with_columns(
            value.fill_null(pl.when(~has_own).then(value.max().over("sitting"))),
            adds=pl.col("adds") | (has_own & is_new),
        )
    timed = rows.with_columns(disputed=disputed).filter(kept)
    return pl.concat([timed.select(untimed.columns), untimed])


def merge_activities(records: list[Record]) -> Activity:
    """A device does not say what kind of exercise it logs. During a logged walk, it is the walk."""
    rows = pl.concat(r.activities.with_columns(typed=r.lists_walks) for r in records)
    spans = rows.select("time", end=pl.col("time") + MINUTE * pl.col("minutes")).to_numpy()
    walk, typed, lasts = (
        rows["walk"].to_numpy(),
        rows["typed"].to_numpy(),
        spans[:, 1] > spans[:, 0],
    )
    walks = _union(spans[walk & lasts])
    other = ~walk & np.where(typed, lasts, ~touches(walks, spans[:, 0], spans[:, 1]))
    days = [r.activities["time"].to_numpy() // DAY for r in records if r.lists_walks]
    covered = [(day.min() * DAY, (day.max() + 1) * DAY - 1) for day in days if len(day)]
    return Activity(walks, _union(spans[other]), _union(np.reshape(covered, (-1, 2))))


def touches(spans: Array, first: Array, last: Array) -> Array:
    """Whether any of the sorted, separate spans begins by `last` and lasts until `first`."""
    return np.searchsorted(spans[:, 0], last, "right") > np.searchsorted(spans[:, 1], first)


def _one_device(rows: pl.DataFrame) -> Trace:
    """Averages sorted readings that are closer together than the sensor can have made them."""
    time, glucose, censored = (rows[name].to_numpy() for name in ("time", "glucose", "censored"))
    apart = np.diff(time, prepend=-np.inf) > _spacing(time, quantile=0.75) / 2
    first = np.flatnonzero(apart)
    low, high = np.minimum.reduceat(glucose, first), np.maximum.reduceat(glucose, first)
    time = time[first]
    doubled = time[high - low > _ROUNDING]
    soon = np.diff(doubled) < HOUR
    return Trace(
        time,
        (low + high) / 2,
        np.logical_or.reduceat(censored, first),
        _spacing(time, quantile=0.5),
        repeated=np.union1d(doubled[1:][soon], doubled[:-1][soon]),
        disputed=time[_disagree(low, high)],
    )


def _spacing(time: Array, quantile: float) -> Array:
    """The usual seconds between the readings around each one, in whole minutes."""
    later = np.flatnonzero(np.diff(time) > MINUTE / 2) + 1
    if not len(later):
        return np.full(len(time), 5.0 * MINUTE)
    gaps = pl.Series(time[later] - time[later - 1])
    usual = gaps.rolling_quantile(quantile, "lower", 25, min_samples=1, center=True).to_numpy()
    nearest = np.searchsorted(later, np.arange(len(time))).clip(max=len(later) - 1)
    return (np.round(usual / MINUTE) * MINUTE).clip(MINUTE, _SLOWEST)[nearest]


def _disagree(one: Array, other: Array) -> Array:
    return np.abs(one - other) > np.maximum(0.8, 0.15 * np.maximum(one, other))


def _without_repeats(record: Record) -> pl.DataFrame:
    """Devices and synchronising apps write one entry twice."""
    if record.itemised:
        return record.foods
    repeat = (pl.col("time").diff().over("grams") <= MINUTE).fill_null(False)
    return record.foods.sort("time").filter(~repeat)


def _union(spans: Array) -> Array:
    """Sorted spans, with those that overlap joined."""
    spans = spans[np.argsort(spans[:, 0])]
    reached = np.maximum.accumulate(np.concatenate([[-np.inf], spans[:, 1]]))
    first = np.flatnonzero(spans[:, 0] >= reached[:-1])
    return np.stack([spans[first, 0], np.maximum.reduceat(spans[:, 1], first)], axis=1)
