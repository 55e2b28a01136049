"""From a user's file or frame to a checked trial table."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jitwin.core.contracts import Layout
from jitwin.core.errors import JitwinError, place
from jitwin.data.columns import Columns
from jitwin.data.randomization import read_randomization, uneven_arms
from jitwin.data.roles import Roles
from jitwin.data.schedule import read_schedule
from jitwin.data.source import Source, frame_source, read_source
from jitwin.data.table import TrialTable


def read_table(roles: Roles, frame: Any = None, extra: Iterable[str] = ()) -> TrialTable:
    """Read `frame`, or else the file at `roles.path`. `extra` names further columns."""
    source, notes = _source(roles, frame), []
    if roles.keep:
        with place("data.keep"):
            columns = Columns(source, roles.derive)
            keep = columns.evaluate(roles.keep)
            columns.refuse(np.isnan(keep), f'"{roles.keep}" is missing.')
        source = source.take(keep != 0)
        notes.append(f'keep = "{roles.keep}" leaves out {np.sum(keep == 0):,} rows.')
    if len(source.rows) == 0:
        raise JitwinError(f"{source.label} has no rows{' that data.keep keeps' * bool(notes)}.")

    columns = Columns(source, roles.derive)
    schedule = read_schedule(columns, roles)
    table = columns.implied
    table |= schedule.columns
    table |= read_randomization(columns, roles)
    table = dict(table)
    for role in ("entered_on", "arrived_on"):
        if name := getattr(roles, role):
            with place(f"data.{role}"):
                table[role] = days = columns.complete(name)
                least = table["day"] if role == "arrived_on" else 0
                problem = f"column '{name}' holds {{value}}, which is too early, or no whole day."
                columns.refuse((days < least) | (days % 1 != 0), problem, days)
    for role in ("context", "outcomes"):
        for name in getattr(roles, role):
            with place(f"data.{role}"):
                table[name] = columns.numbers(name)
                missing = int(np.isnan(table[name]).sum())
                if missing == len(source.rows):
                    raise JitwinError(f"'{name}' is empty in every row.")
            if missing:
                notes.append(f"'{name}' is missing in {missing:,} rows. They stay in the table.")
    with place("analysis or target"):
        table |= {name: columns.numbers(name) for name in extra if name not in table}

    return TrialTable(
        Layout(roles.actions, roles.context, roles.outcomes, schedule.slots),
        {name: column[schedule.order] for name, column in table.items()},
        source.label,
        source.rows[schedule.order],
        (*notes, *schedule.notes, *uneven_arms(table, roles.actions)),
    )


def _source(roles: Roles, frame: Any) -> Source:
    if frame is not None:
        return frame_source(frame, roles.decimal)
    if roles.path is None:
        raise JitwinError("data.path: name the trial's file, or pass a data frame.")
    derived = roles.derive.get(roles.participant)
    landmark = derived.names[0] if derived and derived.names else roles.participant
    return read_source(roles.path, landmark, roles.decimal)
