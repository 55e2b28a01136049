"""Reads a trial table the way the twin sees it: codings, and every term in every row."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError
from jitwin.data.table import TrialTable
from jitwin.models.families import POWERS, transform
from jitwin.twins.fitted.lookback import Lookback
from jitwin.twins.fitted.terms import (
    DAYS_IN,
    DELAYED,
    LOAD,
    LOAD_AFTER,
    TREATMENTS,
    Calendar,
    Changes,
    Coding,
    History,
    action_terms,
)
from jitwin.twins.fitted.variable import Variable


class Observed(NamedTuple):
    """One variable's place in the table."""

    values: Array
    """NaN where missing, and where the value only repeats that of the day or the person."""
    signals: dict[str, Array]
    history: dict[str, Array]


def calendar_of(table: TrialTable) -> Calendar:
    days = len(np.unique(table["participant"] * table.days + table["day"]))
    calendar = Calendar(
        slots=table.layout.slots,
        last_day=float(table.days - 1),
        dose_per_day=float(max(table.treated.sum(), 1) / days),
    )
    loads = delayed_terms(table, calendar, table.treated)[LOAD]
    return calendar.replace(load_reach=max(float(np.quantile(loads, 0.99)), 0.0))


def time_terms(table: TrialTable, calendar: Calendar, follows_dose: bool) -> dict[str, Array]:
    before = np.cumsum(table.treated) - table.treated
    dose = before - before[period_starts(table, "never")][table["participant"]]
    return calendar.terms(table["day"], table["slot"], dose, follows_dose)


def delayed_terms(table: TrialTable, calendar: Calendar, actions: Array) -> dict[str, Array]:
    history = _history(table, TREATMENTS, calendar, 1.0 * actions)
    return {name: history[name] for name in DELAYED} | {LOAD: calendar.load(history[DELAYED[1]])}


def all_terms(
    table: TrialTable,
    calendar: Calendar,
    observed: Sequence[tuple[Coding, Observed]],
    lookbacks: Mapping[str, tuple[str, ...]],
    arm_shares: tuple[float, ...],
) -> dict[str, Array]:
    """Every term but those of time."""
    terms = delayed_terms(table, calendar, table.treated) | action_terms(
        table["action"], arm_shares
    )
    recent = terms[DELAYED[1]]
    terms[LOAD_AFTER] = recent + calendar.recency * (table.treated - recent) - calendar.usual_load
    for coding, own in [*observed, (TREATMENTS, Observed(table.treated, {}, {}))]:
        terms |= own.signals | own.history
        if kinds := lookbacks.get(coding.name):
            terms |= _looking_back(table, coding, kinds, own.values)
    return terms


def unfitted_variable(table: TrialTable, name: str, every: Changes | None = None) -> Variable:
    """A variable's coding, and how often it changes, if the graph does not say."""
    changes: Changes = every or "decision"
    if every and _varies(table, name, every):
        raise JitwinError(f"graph.{name}: it has more than one value in someone's {every}.")
    if name not in table.layout.outcomes and not every:
        paces: tuple[Changes, ...] = ("never", "day")
        changes = next((pace for pace in paces if _is_steady(table, name, pace)), changes)
    return Variable(coding=_coding(name, table[name][~np.isnan(table[name])]), changes=changes)


def observe(table: TrialTable, variable: Variable, calendar: Calendar) -> Observed:
    """Where a value is missing, its signals are the participant's recent ones."""
    filled = over_periods(table, variable.name, variable.changes)
    values = once_a_period(table, variable.name, variable.changes)
    history = _history(table, variable.coding, calendar, values)
    signals = {
        name: np.where(np.isnan(filled), history[f"recent {name}"], signal)
        for name, signal in variable.coding.signals(filled).items()
    }
    return Observed(values, signals, history)


def over_periods(table: TrialTable, name: str, changes: Changes) -> Array:
    """The value of each period in all of its rows."""
    starts = period_starts(table, changes)
    return np.repeat(np.fmax.reduceat(table[name], starts), np.diff(starts, append=len(table)))


def once_a_period(table: TrialTable, name: str, changes: Changes) -> Array:
    """Context in each period's first row, and an outcome in its last."""
    starts, values = period_starts(table, changes), np.full(len(table), np.nan)
    rows = np.append(starts[1:], len(table)) - 1 if name in table.layout.outcomes else starts
    values[rows] = np.fmax.reduceat(table[name], starts)
    return values


def has_zero_heap(values: Array) -> bool:
    """Whether zero is common enough, among three or more values, to be treated apart."""
    zeros = np.sum(values == 0)
    signed_count = values.min() < 0 and is_whole(values)
    return bool(zeros >= max(5, 0.01 * len(values)) and not signed_count) and (
        len(np.unique(values)) > 2
    )


def is_whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def _coding(name: str, values: Array) -> Coding:
    flags_zero, binary = has_zero_heap(values), len(np.unique(values)) == 2
    amounts = values[values != 0] if flags_zero else values
    power = 1.0
    if not binary and amounts.min() >= 0 and _skewness(amounts) > 1:
        powers = [power for power in POWERS if power or amounts.min() > 0]
        power = min(powers, key=lambda power: abs(_skewness(transform(amounts, power))))
    scaled = transform(amounts, power)
    return Coding(
        name=name,
        power=power,
        flags_zero=flags_zero,
        counts_runs=flags_zero or (binary and bool((values == 0).any())),
        zero_share=float(np.mean(values == 0)),
        least=float(amounts.min()),
        most=float(amounts.max()),
        centre=float(scaled.mean()),
        whole=is_whole(values),
        scale=float((np.ptp(scaled) if binary else scaled.std()) or 1.0),
    )


def _skewness(values: Array) -> float:
    return float(np.mean(((values - values.mean()) / (values.std() or 1.0)) ** 3))


def period_starts(table: TrialTable, changes: Changes) -> Array:
    """The first row of each participant, week, day or decision."""
    new = np.diff(table["participant"], prepend=-1) != 0
    if changes in DAYS_IN:
        new |= np.diff(table["day"] // DAYS_IN[changes], prepend=-1) != 0
    return np.flatnonzero(new | (changes == "decision"))


def _is_steady(table: TrialTable, name: str, changes: Changes) -> bool:
    starts, values = period_starts(table, changes), table[name]
    repeated = len(starts) < 0.75 * np.sum(~np.isnan(values)) or changes == "never"
    return repeated and not _varies(table, name, changes)


def _varies(table: TrialTable, name: str, changes: Changes) -> bool:
    starts, values = period_starts(table, changes), table[name]
    return bool(np.any(np.fmax.reduceat(values, starts) > np.fmin.reduceat(values, starts)))


def _history(
    table: TrialTable, coding: Coding, calendar: Calendar, values: Array
) -> dict[str, Array]:
    in_part = calendar.in_part(table["slot"])
    terms: dict[str, Array] = {}
    history = History.empty(coding, calendar, np.zeros(table.participants))
    for rows, going in _in_step(table):
        _record(terms, history.terms(coding, in_part[rows]), rows, going, len(table))
        history = history.after(coding, calendar, values[rows], in_part[rows])
    return terms


def _looking_back(
    table: TrialTable, coding: Coding, kinds: tuple[str, ...], values: Array
) -> dict[str, Array]:
    lookback = Lookback.empty(coding, kinds, np.zeros(table.participants))
    terms: dict[str, Array] = {}
    for rows, going in _in_step(table):
        before = lookback.before(table["day"][rows])
        lookback = lookback.after(coding, values[rows], table["day"][rows])
        _record(terms, before | lookback.so_far(), rows, going, len(table))
    return terms


def _in_step(table: TrialTable) -> Iterator[tuple[Array, Array]]:
    """Everyone's first rows, then their second ones, and so on, with who still has any."""
    starts = period_starts(table, "never")
    lengths = np.diff(starts, append=len(table))
    for step in range(lengths.max()):
        yield np.where(step < lengths, starts + step, 0), step < lengths


def _record(
    terms: dict[str, Array], new: dict[str, Array], rows: Array, going: Array, size: int
) -> None:
    for name, values in new.items():
        if name not in terms:
            terms[name] = np.empty(size)
        terms[name][rows[going]] = values[going]
