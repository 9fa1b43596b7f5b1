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
from thawgraph.cli.text import listed, note
from thawgraph.dtypes import Array, DType
from thawgraph.errors import FeedError
from thawgraph.reading.cells import DELIMITERS, cell_value, folded, is_value


class _Row(NamedTuple):
    line: int
    cells: list[str]


class Table:
    def __init__(self, text: str, path: Path, skip_rows: int | None) -> None:
        self._path, self._skip_rows = path, skip_rows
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

    def array(self, dtype: DType) -> Array:
        """Return the cells as a matrix. Above numbers, lines without any are titles and headers."""
        rows = self._rows
        if dtype is not dtypes.string and self._skip_rows is None:
            start = next((i for i, row in enumerate(rows) if any(map(is_value, row.cells))), len(rows) - 1)
            if start > 1 and len(rows[start - 2].cells) == len(rows[start].cells) and all(rows[start - 2].cells):
                start -= 1  # a second full line of words is data that is written wrongly, not another header
            header, rows = rows[start - 1].cells if start else None, rows[start:]
            self._refuse_numbering(header, rows)
        width = self._width(rows)
        values = [[self._cell(row, column, dtype) for column in range(width)] for row in rows]
        return np.array(values, object if dtype is dtypes.string else None)

    def _refuse_numbering(self, header: list[str] | None, rows: list[_Row]) -> None:
        """Refuse the column and row numbers that pandas writes by default, which would pass for data."""
        cells = [cell.strip() for cell in rows[0].cells]
        if header is None and len(rows) > 1 and len(cells) > 1 and cells == list(map(str, range(len(cells)))):
            raise FeedError(
                f"{self._path}, line {rows[0].line} may be data or a header of column numbers. "
                f"Give --skip-rows 0 if it is data, or --skip-rows {rows[0].line} if not"
            )
        if header and not header[0].strip() and rows[0].cells[0].strip():
            raise FeedError(f"{self._path}: the first column has no name, so it may be an index. Remove it or name it")

    def _width(self, rows: list[_Row]) -> int:
        """Count the columns, leaving out empty ones at the right."""
        width = max(max(i for i, cell in enumerate(row.cells, 1) if cell.strip()) for row in rows)
        if short := next((row for row in rows if len(row.cells) < width), None):
            raise FeedError(f"{self._path}, line {short.line} has {len(short.cells)} values, but others have {width}")
        return width

    def records(self, types: Mapping[str, DType]) -> list[dict[str, Any]]:
        """Return a dict for each row under the header. An empty cell gives None."""
        start = next((i for i, row in enumerate(self._rows) if any(c.strip() in types for c in row.cells)), None)
        if start is None or start == len(self._rows) - 1:
            raise FeedError(
                f"{self._path} needs a header that names the columns, and rows. Known: {listed(list(types))}"
            )
        header, rows = [cell.strip() for cell in self._rows[start].cells], self._rows[start + 1 :]
        if self._width(self._rows[start:]) > max(i for i, name in enumerate(header, 1) if name):
            raise FeedError(f"{self._path} has a row with more values than its header has names")
        if repeated := [name for name in types if header.count(name) > 1]:
            raise FeedError(f"{self._path} has several columns named {repeated[0]!r}")
        unused = [name for name in header if name and name not in types]
        near = {folded(name): name for name in types if name not in header}
        if wrong := next((name for name in unused if folded(name) in near), None):
            raise FeedError(f"{self._path} has a column {wrong!r}, which the model spells {near[folded(wrong)]!r}")
        if unused:
            note(f"{self._path}: the model has no use for the columns {listed(unused)}")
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
        if gap := next(((i, name) for i, row in enumerate(records, 1) for name in row if row[name] is None), None):
            raise FeedError(f"{self._path}: row {gap[0]} has no value for {gap[1]!r}")
        return {name: [record[name] for record in records] for name in records[0]}

    def _cell(self, row: _Row, column: int, dtype: DType) -> Any:
        if dtype is dtypes.string:
            return row.cells[column]
        try:
            return cell_value(row.cells[column], dtype)
        except ValueError as error:
            raise FeedError(f"{self._path}, line {row.line}, column {column + 1}: {error}") from None
