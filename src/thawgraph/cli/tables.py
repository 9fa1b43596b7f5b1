"""Read CSV: rows of numbers or text, or columns under a header. What could mean two things is refused."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thawgraph import dtypes
from thawgraph.cli.text import note
from thawgraph.dtypes import Array, DType
from thawgraph.errors import FeedError
from thawgraph.formats.files import listing
from thawgraph.reading.cells import DELIMITERS, cell_value, count_upwards, folded, is_value, line_of_totals, says_total


class _Row(NamedTuple):
    line: int
    cells: list[str]


class Table:
    def __init__(self, text: str, path: Path, skip_rows: int | None, header: bool | None) -> None:
        self._path = path
        self._has_header = False if header is None and skip_rows is not None else header  # None where nobody said
        unquoted = re.sub(r'"[^"]*"', "", text).strip()
        last_line = re.split(r"[\r\n]", unquoted[-100_000:])[-1]  # the first may be a title
        delimiter = next((each for each in DELIMITERS if each in last_line), " " if path.suffix == ".txt" else ",")
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            rows = [_Row(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
        except csv.Error as error:
            raise FeedError(f"{path}, line {reader.line_num}: {error}") from None
        self._rows = [row for row in rows if row.line > (skip_rows or 0)]
        if not self._rows:
            raise FeedError(f"{path} has no rows")

    def _data(self, start: int) -> list[_Row]:
        """Return the rows from this one on, less a last row of totals."""
        if not (rows := self._rows[start:]):
            raise FeedError(f"{self._path} has a header, but no rows")
        return rows[:-1] if says_total(rows[-1].cells) and line_of_totals(self._path, rows) else rows

    def has_column(self, name: str, dtype: DType) -> bool:
        """Whether the first row names this column. A single row of numbers under names is rather one vector."""
        is_named = self._has_header is not False and name in map(str.strip, self._rows[0].cells)
        return is_named and len(self._rows) > (1 if dtype is dtypes.string else 2)

    def array(self, key: str, dtype: DType) -> Array:
        """Return the cells as a matrix. Above numbers, lines without any are titles and headers."""
        is_guessed = self._has_header is None and dtype is not dtypes.string
        start = self._first_numbers() if is_guessed else int(bool(self._has_header))
        header, rows = self._rows[start - 1].cells if start else None, self._data(start)
        if is_guessed:
            self._refuse_numbering(header, rows)
        width = self._width(rows)
        names = [cell.strip() for cell in (header or [])[:width]]
        if len(names) == width > 1 and all(names) and not count_upwards(names):
            note(f"{key!r} takes {listing(names)} in the file's order")
        values = [[self._cell(row, column, dtype) for column in range(width)] for row in rows]
        return np.array(values, object if dtype is dtypes.string else None)

    def _first_numbers(self) -> int:
        rows = self._rows
        start = next((i for i, row in enumerate(rows) if any(map(is_value, row.cells))), len(rows) - 1)
        # A second full line of words is data that is written wrongly, not another header.
        is_second = start > 1 and len(rows[start - 2].cells) == len(rows[start].cells) and all(rows[start - 2].cells)
        return start - 1 if is_second else start

    def _refuse_numbering(self, header: list[str] | None, rows: list[_Row]) -> None:
        """Refuse the column and row numbers that pandas writes by default, which would pass for data."""
        cells = [cell.strip() for cell in rows[0].cells]
        if header is None and len(rows) > 1 and len(cells) > 1 and cells == list(map(str, range(len(cells)))):
            raise FeedError(
                f"{self._path}, line {rows[0].line} may be data or a header of column numbers. "
                f"Give --header or --no-header"
            )
        if header and not header[0].strip() and rows[0].cells[0].strip():
            raise FeedError(f"{self._path}: the first column has no name, so it may be an index. Remove it or name it")

    def _width(self, rows: list[_Row]) -> int:
        """Count the columns, leaving out empty ones at the right."""
        width = max(max(i for i, cell in enumerate(row.cells, 1) if cell.strip()) for row in rows)
        if short := next((row for row in rows if len(row.cells) < width), None):
            raise FeedError(f"{self._path}, line {short.line} has {len(short.cells)} values, but others have {width}")
        return width

    def _header_index(self, types: Mapping[str, DType]) -> int:
        for spelling in (str.strip, folded):  # a header that is only spelt wrongly gets a better error
            known = set(map(spelling, types)) - {""}
            for index, row in enumerate(self._rows):
                if not known.isdisjoint(map(spelling, row.cells)):
                    return index
        raise FeedError(f"{self._path} needs a header that names the columns. Known: {listing(list(types))}")

    def records(self, types: Mapping[str, DType]) -> list[dict[str, Any]]:
        """Return a dict for each row under the header. An empty cell gives None."""
        start = self._header_index(types)
        header, rows = [cell.strip() for cell in self._rows[start].cells], self._data(start + 1)
        if self._width([self._rows[start], *rows]) > max(i for i, name in enumerate(header, 1) if name):
            raise FeedError(f"{self._path} has a row with more values than its header has names")
        if repeated := [name for name in types if header.count(name) > 1]:
            raise FeedError(f"{self._path} has several columns named {repeated[0]!r}")
        unused = [name for name in header if name and name not in types]
        near = {folded(name): name for name in types if name not in header}
        if wrong := next((name for name in unused if folded(name) in near), None):
            raise FeedError(f"{self._path} has a column {wrong!r}, which the model spells {near[folded(wrong)]!r}")
        if unused:
            note(f"{self._path}: the model has no use for the columns {listing(unused)}")
        return [
            {
                name: self._cell(row, column, types[name]) if row.cells[column].strip() else None
                for column, name in enumerate(header)
                if name in types
            }
            for row in rows
        ]

    def columns(self, types: Mapping[str, DType]) -> dict[str, list[Any]]:
        records = self.records(types)
        for number, row in enumerate(records, 1):
            if gaps := [name for name in row if row[name] is None and types[name] is not dtypes.string]:
                raise FeedError(f"{self._path}: row {number} has no value for {gaps[0]!r}")
        return {name: ["" if row[name] is None else row[name] for row in records] for name in records[0]}

    def _cell(self, row: _Row, column: int, dtype: DType) -> Any:
        if dtype is dtypes.string:
            return row.cells[column]
        try:
            return cell_value(row.cells[column], dtype)
        except ValueError as error:
            raise FeedError(f"{self._path}, line {row.line}, column {column + 1}: {error}") from None
