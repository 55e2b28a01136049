"""A user's file or data frame, as named columns that know where each value came from."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import charset_normalizer
import fastexcel
import numpy as np
import polars as pl

from jitwin.core.arrays import Array
from jitwin.core.errors import JitwinError, suggest
from jitwin.data.json_records import json_records

DecimalMark = Literal[".", ","]

_SEPARATORS = ",;\t|"
_QUOTED_CELL = r'"(?<![^{0}\n]")[^"]*+(?:""[^"]*+)*+"(?![^{0}\n])'
_TITLE_ROWS = 50
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "."]


@dataclass(frozen=True)
class Source:
    label: str
    columns: list[tuple[str, pl.Series]]
    rows: Array
    """Each row's number, as a spreadsheet shows it."""
    decimal: DecimalMark | None = None
    separator: str = ","

    number_words: ClassVar[dict[str, str]] = {
        **dict.fromkeys(["true", "t", "yes", "y"], "1"),
        **dict.fromkeys(["false", "f", "no", "n"], "0"),
    }
    decimal_fix: ClassVar[str] = 'Set decimal = "." or "," in [data].'

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.columns]

    def has(self, name: str) -> bool:
        return _plain(name) in map(_plain, self.names)

    def where(self, index: int) -> str:
        return f"{self.label}, row {self.rows[index]}"

    def quote(self, cell: str) -> str:
        """How an error refers to a cell."""
        return f"'{cell[:60]}'"

    def take(self, keep: Array) -> Self:
        columns = [(name, column.filter(keep)) for name, column in self.columns]
        return replace(self, columns=columns, rows=self.rows[keep])

    def column(self, name: str) -> pl.Series:
        """The column with this name, whatever its letter case."""
        found = [column for header, column in self.columns if header == name] or [
            column for header, column in self.columns if _plain(header) == _plain(name)
        ]
        if not found:
            raise JitwinError(f"{self.label} has no column '{name}'. {suggest(name, self.names)}")
        if len(found) > 1:
            raise JitwinError(f"{self.label} has {len(found)} columns called '{name}'.")
        return found[0]

    def text(self, name: str) -> pl.Series:
        """A column as trimmed text, null where missing."""
        text = self.column(name).cast(pl.String).str.strip_chars()
        return text.set(text.str.to_lowercase().is_in(_MISSING).fill_null(False), None)

    def numbers(self, name: str) -> Array:
        """A column as floats, NaN where missing. Yes and no count as 1 and 0."""
        column = self.column(name)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return column.cast(pl.Float64).to_numpy()
        return self.parse_numbers(self.text(name), name)

    def parse_numbers(self, original: pl.Series, name: str) -> Array:
        """The numbers in text that was taken from the column `name`."""
        text = original.str.to_lowercase().replace(self.number_words)
        text = text.str.replace("\N{MINUS SIGN}", "-")
        readings = [_read_numbers(text, mark) for mark in self._decimal_marks(text)]
        best = min(readings, key=pl.Series.null_count)
        if len(unread := (best.is_null() & text.is_not_null()).arg_true()):
            raise JitwinError(
                f"{self.where(unread[0])}: column '{name}' should hold numbers, but holds "
                f"{self.quote(original[unread[0]])}. Correct it, or leave it empty if it is "
                "unknown."
            )
        for other in readings:
            if other.null_count() == best.null_count() and len(odd := (other != best).arg_true()):
                raise JitwinError(
                    f"{self.where(odd[0])}: {self.quote(original[odd[0]])} in column '{name}' "
                    f"could hold a decimal mark or a thousands mark. {self.decimal_fix}"
                )
        return best.to_numpy()

    def _decimal_marks(self, text: pl.Series) -> list[DecimalMark]:
        if self.decimal:
            return [self.decimal]
        return [".", ","] if self.separator == ";" or text.str.contains(",").any() else ["."]


class Sheet(NamedTuple):
    """A file, or one sheet of a workbook, whose header is yet to be found."""

    label: str
    opening: list[list[str]]
    """The cells of the first rows."""
    body: Callable[[int, list[str]], Source]
    """The table that remains after so many rows, under the given column names."""


def read_source(
    path: Path, header_has: str, decimal: DecimalMark | None = None, fewest_columns: int = 3
) -> Source:
    """Read a table whose header is the first row with the cell `header_has`."""
    widest: list[str] = []
    for sheet in read_sheets(path):
        for row, header in enumerate(sheet.opening, 1):
            if len(header) >= fewest_columns and _plain(header_has) in map(_plain, header):
                return replace(sheet.body(row, header), decimal=decimal)
            widest = max(widest, header, key=len)
    raise JitwinError(f"{path.name} has no column '{header_has}'. {suggest(header_has, widest)}")


def read_sheets(path: Path, max_bytes: float = np.inf) -> list[Sheet]:
    """Open delimited text, JSON records, Parquet or an Excel workbook. No error quotes a cell."""
    try:
        _limit(path.stat().st_size, max_bytes, path.name)
        content = path.read_bytes()
        if content.startswith(b"PAR1"):
            sheets = [_named_sheet(pl.read_parquet(content), path.name)]
        elif content.startswith(b"PK\x03\x04"):
            sheets = list(_workbook(content, path.name, max_bytes))
        elif (decoded := charset_normalizer.from_bytes(content).best()) is None:
            raise JitwinError(f"{path} is not a text table, Parquet or .xlsx. Save it as CSV.")
        elif re.match(r'\s*(\[\s*[\[\]{]|{\s*["}])', str(decoded)):
            sheets = [_named_sheet(json_records(str(decoded), path.name), path.name)]
        else:
            sheets = [_text_sheet(str(decoded), path.name)]
    except OSError as error:
        raise JitwinError(f"cannot read {path}: {error.strerror}.") from None
    except (pl.exceptions.PolarsError, csv.Error, zipfile.BadZipFile, fastexcel.FastExcelError):
        raise JitwinError(f"cannot read {path} as a table. Save it again as CSV.") from None
    if not (sheets := [sheet for sheet in sheets if any(map(any, sheet.opening))]):
        raise JitwinError(f"{path.name} is empty.")
    return sheets


def frame_source(frame: Any, decimal: DecimalMark | None, label: str = "the data frame") -> Source:
    """Wrap a Polars or pandas frame, or a dict of columns. Rows count from 1."""
    if hasattr(frame, "to_csv"):  # Polars would need PyArrow to take a pandas frame directly.
        frame = pl.read_csv(frame.to_csv(index=False).encode(), infer_schema=False)
    frame = pl.DataFrame(frame)
    columns = [(column.name.strip(), column) for column in frame]
    return Source(label, columns, np.arange(frame.height) + 1, decimal)


def _limit(size: int, max_bytes: float, label: str) -> None:
    if size > max_bytes:
        raise JitwinError(
            f"{label} holds {size / 1e6:,.0f} MB, and the limit is {max_bytes / 1e6:,.0f} MB. "
            "Split it into shorter periods."
        )


def _named_sheet(frame: pl.DataFrame, label: str) -> Sheet:
    """A format that names its columns itself."""
    source = frame_source(frame, None, label)
    return Sheet(label, [source.names], lambda skip, names: source)


def _workbook(content: bytes, label: str, max_bytes: float) -> Iterator[Sheet]:
    unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
    _limit(unpacked, max_bytes, f"{label}, once unpacked,")
    book = fastexcel.read_excel(content)
    for index in range(count := len(book.sheet_names)):
        cells = book.load_sheet(index, header_row=None, skip_rows=0, dtypes="string").to_polars()
        yield _cell_sheet(cells, f"{label}, sheet {index + 1}" if count > 1 else label)


def _cell_sheet(cells: pl.DataFrame, label: str) -> Sheet:
    opening = [[(cell or "").strip() for cell in row] for row in cells.head(_TITLE_ROWS).rows()]
    return Sheet(label, opening, lambda skip, names: _filled(cells[skip:], names, label, skip))


def _text_sheet(text: str, label: str) -> Sheet:
    lines = io.StringIO(text, newline=None)  # Reads every kind of line ending as \n.
    opening = [lines.readline() for _ in range(_TITLE_ROWS)]
    rest = lines.read()
    marks = [max(_SEPARATORS, key=lambda mark: len(_cells(line, mark))) for line in opening]

    def body(skip: int, names: list[str]) -> Source:
        separator = marks[skip - 1] if skip else marks[np.argmax([len(line) for line in opening])]
        try:
            cells = _split("".join([*opening[skip:], rest]), separator, len(names), label, skip)
        except (pl.exceptions.PolarsError, csv.Error):
            raise JitwinError(f"cannot read {label} as a table. Save it again as CSV.") from None
        return replace(_filled(cells, names, label, skip), separator=separator)

    return Sheet(label, list(map(_cells, opening, marks)), body)


def _split(text: str, separator: str, width: int, label: str, skip: int) -> pl.DataFrame:
    """The rows under the header. Extra cells mean that a row's values have shifted."""
    if '"' in re.sub(_QUOTED_CELL.format(re.escape(separator)), "", text):
        text = _requoted(text, separator, label, skip)
    names = [str(index) for index in range(width + 1)]
    content = f"{separator.join(names)}\n{text}".encode()
    try:
        cells = pl.read_csv(content, separator=separator, infer_schema=False)
        long = (cells[names[-1]].str.strip_chars() != "").arg_true().to_list()
    except pl.exceptions.ComputeError:
        rows = csv.reader(io.StringIO(text), delimiter=separator)
        if not (long := [index for index, row in enumerate(rows) if len(row) > width + 1]):
            raise
    if long:
        raise JitwinError(
            f"{label}, row {long[0] + skip + 1} has more cells than the header's {width}. "
            f"Does a value hold an unquoted '{separator}'?"
        )
    return cells.drop(names[-1])


def _requoted(text: str, separator: str, label: str, skip: int) -> str:
    """Polars takes any quotation mark to open a cell, even the one in 6" roll."""
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    writer, written = csv.writer(out := io.StringIO(), delimiter=separator, lineterminator="\n"), 0
    try:
        for row in rows:
            writer.writerow(row)
            written += 1
    except csv.Error:
        raise JitwinError(f"{label}, row {skip + written + 1}: remove a quotation mark.") from None
    return out.getvalue()


def _filled(cells: pl.DataFrame, names: list[str], label: str, skip: int) -> Source:
    """The rows that hold anything. A name beyond the last column is dropped."""
    source = Source(label, list(zip(names, cells, strict=False)), np.arange(len(cells)) + skip + 1)
    filled = pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False)
    return source.take(cells.select(filled).to_series().to_numpy())


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _plain(name: str) -> str:
    return name.strip().casefold()


def _read_numbers(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """The numbers in `text` under one decimal mark, null where it does not fit."""
    group = r"[, \u00a0\u202f]" if decimal == "." else r"[. \u00a0\u202f]"
    grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?$")
    text = text.str.replace_all(group, "").zip_with(grouped.fill_null(False), text)
    if decimal == ",":
        text = text.str.replace_many([",", "."], [".", ","])
    return text.cast(pl.Float64, strict=False)
