"""Works out who decided when: participant, time, day and slot, each counted from 0."""

from typing import NamedTuple

import numpy as np
import polars as pl

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError, place
from jitwin.data.columns import Columns
from jitwin.data.dates import read_dates
from jitwin.data.roles import Roles

MAX_DAYS = 10_000
MAX_SLOTS = 1_440
_LATE_START = 0.05
"""Where most people start later than this share of the table's days, those are calendar days."""
_FULL_DAY = 0.75


class Schedule(NamedTuple):
    columns: dict[str, Array]
    """Participant, time, day and slot, in the source's row order."""
    order: Array
    slots: int
    notes: list[str]


def read_schedule(columns: Columns, roles: Roles) -> Schedule:
    with place("data.participant"):
        participant = _participants(columns, roles.participant)
    notes: list[str] = []
    given = {}
    for role in ("time", "day", "slot"):
        if name := getattr(roles, role):
            with place(f"data.{role}"):
                given[role] = _counted(columns, role, name, participant, notes)

    # With a day column, time may also restart each day.
    keys = [given[role] for role in ("day", "time", "slot") if role in given]
    if "time" in given and "day" not in given:
        keys = keys[:1]
    order = np.lexsort([*keys[::-1], participant])
    first = np.diff(participant[order], prepend=-1) != 0
    _refuse_duplicates(columns, roles, order, first, [key[order] for key in keys])
    day, slot = _day_and_slot({role: v[order] for role, v in given.items()}, first, roles, notes)
    _refuse_duplicates(columns, roles, order, first, [day, slot])

    slots = roles.slots_per_day or _count_slots(participant[order], day, slot, roles)
    time = given["time"][order] if "time" in given else day * slots + slot
    mornings = ~first & (np.diff(day, prepend=0) != 0)
    restarts = np.sum(np.diff(time, prepend=0)[mornings] <= 0) > mornings.sum() / 2
    if restarts:
        notes.append(f"'{roles.time}' starts anew each day, so it only orders a day's decisions.")
        time = day * slots + slot
    if np.median(day[first]) > max(1, _LATE_START * day.max()):
        notes.append("Participants start on different days, so day 0 is each one's first.")
        day, time = (values - values[first][participant[order]] for values in (day, time))
        time = time if "time" in given and not restarts else day * slots + slot
    if slot.max() >= slots:
        raise JitwinError(f"data.slots_per_day is {slots}, but a day has {slot.max() + 1} slots.")
    if day.max() >= MAX_DAYS or slots > MAX_SLOTS:
        raise JitwinError(
            f"the table spans {day.max() + 1:,} days of {slots:,} slots, and the limits are "
            f"{MAX_DAYS:,} and {MAX_SLOTS:,}. Time, day and slot should count decisions and days."
        )
    unsorted = np.argsort(order)
    backwards = (np.diff(day * slots + slot, prepend=0) < 0) | (np.diff(time, prepend=0) <= 0)
    columns.refuse(
        (backwards & ~first)[unsorted],
        "time, day and slot disagree on the order of this participant's decisions. Each must "
        "rise with the next decision, or leave one of them out of [data].",
    )
    clock = {"time": time[unsorted], "day": day[unsorted], "slot": slot[unsorted]}
    return Schedule({"participant": participant, **clock}, order, slots, notes)


def _participants(columns: Columns, name: str) -> Array:
    """Numbers the participants in the order of their identifiers, whatever the order of rows."""
    text = columns.text(name)
    columns.refuse(text.is_null().to_numpy(), f"column '{name}' is empty.")
    identifiers = text.unique().to_frame("text")
    ranked = identifiers.sort(pl.col("text").cast(pl.Float64, strict=False), "text")["text"]
    if len(ranked) < 2:
        raise JitwinError(
            f"column '{name}' holds one participant. At least two are needed to tell how people "
            "differ."
        )
    return text.cast(pl.Enum(ranked)).to_physical().to_numpy().astype(int)


def _counted(columns: Columns, role: str, name: str, participant: Array, notes: list[str]) -> Array:
    if role == "day" and (days := _dates(columns, name)) is not None:
        starts = np.full(participant.max() + 1, days.max())
        np.minimum.at(starts, participant, days)
        notes.append(f"Day 0 is each participant's first date in '{name}'.")
        return days - starts[participant]
    values = columns.complete(name)
    if role == "slot":
        labels, slots = np.unique(values, return_inverse=True)
        if (labels != np.arange(len(labels))).any():
            notes.append(
                f"Slots 0 to {len(labels) - 1} are {labels[0]:g} to {labels[-1]:g} in '{name}'."
            )
        return slots
    columns.refuse(
        (values != np.round(values)) | (np.abs(values) > 2**53),
        f"column '{name}' should hold whole numbers, not {{value}}.",
        values,
    )
    if values.min() != 0:
        notes.append(f"{role.capitalize()} 0 is {values.min():g} in '{name}'.")
    return (values - values.min()).astype(int)


def _dates(columns: Columns, name: str) -> Array | None:
    """Days since 1970, if the column holds dates in one spelling."""
    text = columns.text(name)
    if not text.str.contains(r"\D.*\d{4}$|^\d{4}\D\d+\D").any():
        return None
    best, *others = read_dates(text).values()
    if best.count() == 0:
        return None
    columns.refuse(best.is_null().to_numpy(), f"column '{name}' is not a date like the others.")
    if any(not other.equals(best) for other in others):
        raise JitwinError(
            f"the dates in column '{name}', such as {text[0]}, could start with the day or with "
            "the month. Write them as YYYY-MM-DD."
        )
    return best.to_physical().to_numpy().astype(int)


def _day_and_slot(
    given: dict[str, Array], first: Array, roles: Roles, notes: list[str]
) -> tuple[Array, Array]:
    """Day and slot of sorted rows, with whichever is not given inferred from the others."""
    if "day" in given and "slot" in given:
        return given["day"], given["slot"]
    if "slot" in given:
        notes.append("With no day column, a new day starts whenever the slot does not rise.")
        nights = np.cumsum(np.diff(given["slot"], prepend=-1) <= 0)
        return nights - np.maximum.accumulate(np.where(first, nights, 0)), given["slot"]
    if "day" in given:
        index = np.arange(len(first))
        morning = first | (np.diff(given["day"], prepend=-1) != 0)
        if not morning.all():
            notes.append("With no slot column, each day's decisions are numbered in order.")
        return given["day"], index - np.maximum.accumulate(np.where(morning, index, 0))
    if roles.slots_per_day is None:
        notes.append("With no day, slot or slots_per_day, each decision counts as a day.")
    return np.divmod(given["time"], roles.slots_per_day or 1)


def _count_slots(participant: Array, day: Array, slot: Array, roles: Roles) -> int:
    """Refuses a slot column with far more values than any day has decisions."""
    starts = np.flatnonzero(
        (np.diff(participant, prepend=-1) != 0) | (np.diff(day, prepend=-1) != 0)
    )
    slots, fullest = int(slot.max()) + 1, np.diff(starts, append=len(day)).max()
    if fullest <= _FULL_DAY * slots:
        raise JitwinError(
            f"data.slot: column '{roles.slot}' has {slots:,} values, but nobody has more than "
            f"{fullest:,} decisions in a day. If it holds clock times, name it as time in place of "
            f"slot. If every day has {slots:,} decisions, set slots_per_day = {slots}."
        )
    return slots


def _refuse_duplicates(
    columns: Columns, roles: Roles, order: Array, first: Array, keys: list[Array]
) -> None:
    repeated = ~first & np.all([np.diff(key, prepend=-1) == 0 for key in keys], axis=0)
    if not repeated.any():
        return
    at = int(np.argmax(repeated))
    hint = "Remove or correct one of them."
    if columns.source.has("replicate") and roles.keep is None:
        hint = 'To use one simulated trial, set keep = "replicate == 0" in [data].'
    elif roles.time is None and roles.slot is None:
        hint = "If a day has several decisions, name a slot or a time column in [data]."
    raise JitwinError(
        f"{columns.source.where(order[at - 1])} and row {columns.source.rows[order[at]]} are "
        f"duplicates: the same decision of participant "
        f"'{columns.text(roles.participant)[int(order[at])]}' ({repeated.sum():,} repeated in "
        f"all). {hint}"
    )
