"""Tells from its header what kind of file a file is, and reads it as that."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from jitwin.core.errors import JitwinError
from jitwin.data.glucose import devices, logs
from jitwin.data.glucose.records import Record
from jitwin.data.glucose.table import FileSettings, Table
from jitwin.data.source import Sheet, read_sheets

MAX_BYTES = 250_000_000
_DATE_IN_CELL = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d{4}-\d\d-\d|^\d{10,13}$")


class Kind(NamedTuple):
    name: str
    fits: Callable[[list[str]], bool]
    """Whether a row of cells is this kind's header."""
    read: Callable[[Table], Record]


KINDS = (
    Kind("Dexcom Clarity", devices.is_dexcom, devices.read_dexcom),
    Kind("LibreView", devices.is_libre, devices.read_libre),
    Kind("CareLink", devices.is_carelink, devices.read_carelink),
    Kind("Nightscout entries", devices.is_entries, devices.read_entries),
    Kind("Nightscout treatments", devices.is_treatments, devices.read_treatments),
    Kind("glucose table", logs.is_readings, logs.read_readings),
    Kind("meal log", logs.is_meal_log, logs.read_meal_log),
    Kind("walk log", logs.is_walk_log, logs.read_walk_log),
)
"""The first that fits is taken, so the general ones come last."""


class File(NamedTuple):
    name: str
    kind: str
    record: Record
    notes: list[str]


def read_file(path: Path, settings: FileSettings) -> list[File]:
    """One entry, or one for each sheet of a workbook."""
    return [_read_sheet(sheet, settings) for sheet in read_sheets(path, MAX_BYTES)]


def _read_sheet(sheet: Sheet, settings: FileSettings) -> File:
    notes = []
    for skip, names in enumerate(sheet.opening, 1):  # noqa: B007
        if kind := _kind(names):
            break
    else:
        skip, names = 0, _assumed_header(sheet, settings)
        if (kind := _kind(names)) is None:
            raise JitwinError(
                f"{sheet.label} has no header, and --columns does not name a time together with "
                "glucose, carbs or minutes."
            )
        notes.append("A file has no header, so its columns were named as --columns says.")
    if kind.read is devices.read_dexcom and len(names) == 13:
        names = [*names, ""]  # Rows may end in a transmitter that the header does not list.
    source = sheet.body(skip, names)
    title = tuple(cell for row in sheet.opening[: max(skip - 1, 0)] for cell in row)
    table = Table(
        sheet.label,
        source.columns,
        source.rows,
        settings.decimal,
        source.separator,
        settings,
        title,
        notes,
    )
    return File(sheet.label, kind.name, kind.read(table), notes)


def _kind(names: list[str]) -> Kind | None:
    if sum(map(bool, names)) < 2 or _is_dated(names):
        return None
    return next((kind for kind in KINDS if kind.fits(names)), None)


def _is_dated(cells: list[str]) -> bool:
    return any(map(_DATE_IN_CELL.search, cells))


def _assumed_header(sheet: Sheet, settings: FileSettings) -> list[str]:
    rows = [row for row in sheet.opening if any(row)]
    if not all(map(_is_dated, rows[:2])):
        raise JitwinError(
            f"{sheet.label} is not a Dexcom, LibreView, CareLink or Nightscout export, and no "
            "header in its first rows names a time together with glucose, carbs or minutes. Name "
            "the columns, as in 'time,carbs', or move the file out of the person's folder."
        )
    if settings.columns is None:
        raise JitwinError(
            f"{sheet.label} has no header: its first row already holds data. Add a header, or name "
            "the columns in order with --columns, leaving a name empty to pass over a column. For "
            "example, --columns time,,carbs reads the first and the third."
        )
    width = max(map(len, rows))
    if len(settings.columns) > width:
        raise JitwinError(
            f"{sheet.label} has {width} columns, but --columns names {len(settings.columns)}."
        )
    return [*settings.columns, *[""] * (len(rows[0]) - len(settings.columns))]
