"""Read CSV and JSON Lines. Rows are cut here, line by line, so that each knows where it began."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from thawgraph.errors import FeedError
from thawgraph.formats.records import open_data
from thawgraph.jobs.options import JobOptions
from thawgraph.jobs.source import Column, Rows, Source, in_batches
from thawgraph.reading.cells import DELIMITERS, is_value, line_of_totals, says_total
from thawgraph.reading.json_values import parse_json

MAX_ROW_CHARACTERS = 1 << 26
_SAMPLE_ROWS = 50
_TAIL_BYTES = 1 << 20  # enough for the widest row of a spreadsheet
_SAMPLE_CHARACTERS = 1 << 22
_Numbered = Generator[tuple[int, str], None, None]


class _TextSource(Source):
    unit = "line"

    def _lines(self) -> _Numbered:
        """Bytes that are not UTF-8 are kept as surrogates, so that they spoil only their own row."""
        data = open_data(self.path, "GZIP" if self.path.suffix.lower() == ".gz" else None)
        with io.TextIOWrapper(data, "utf-8-sig", "surrogateescape", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS), ""), 1):
                if len(line) == MAX_ROW_CHARACTERS:
                    raise FeedError(f"{self.title}, line {number} passes the limit of {MAX_ROW_CHARACTERS} characters")
                if number == 1 and "\0" in line:
                    raise FeedError(f"{self.title} is not UTF-8 text. Save it as UTF-8")
                yield number, line

    def _sample(self, rows: _Numbered) -> list[tuple[int, str]]:
        sample, size = [], 0
        with contextlib.closing(rows):
            for row in itertools.islice(rows, _SAMPLE_ROWS):
                sample.append(row)
                if (size := size + len(row[1])) > _SAMPLE_CHARACTERS and len(sample) > 2:
                    break
        self.row_count = round(self.path.stat().st_size * len(sample) / max(size, 1))
        return sample

    def text(self, row: Rows) -> str:
        return _encoded(row.data[0]).decode(errors="backslashreplace").rstrip("\r\n")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class JsonLines(_TextSource):
    """Each line is an object of columns, or else the value of the one column "value"."""

    is_sparse = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        names: dict[str, None] = {}
        failures = []
        for number, line in self._sample(self._rows()):
            try:
                names |= dict.fromkeys(_object(line))
            except ValueError as error:
                failures.append(f"{self.title}, line {number}: {error}. JSON Lines has one whole value on each line")
        if failures and not names:
            raise FeedError(failures[0])
        self.columns = list(names)

    def _rows(self) -> _Numbered:
        return (row for row in self._lines() if row[1].strip())

    def read(self, size: int, names: Sequence[str]) -> Iterator[Rows]:
        return in_batches(self._rows(), size)

    def decode(self, rows: Rows, names: Sequence[str]) -> dict[str, Column]:
        objects = list(map(_object, rows.data))
        return {name: [each.get(name) for each in objects] for name in names}


def _object(line: str) -> dict[str, Any]:
    try:
        line.encode()
    except UnicodeEncodeError:
        raise FeedError("it is not UTF-8 text. Save the file as UTF-8") from None
    if isinstance(value := parse_json(line), list) and value and isinstance(value[0], dict):
        raise FeedError("it is a list of objects, not one row")
    return value if isinstance(value, dict) else {"value": value}


class Csv(_TextSource):
    """Columns are named by the header, or "0", "1" and so on without one. What could mean two things is refused."""

    is_text = True

    def __init__(self, path: Path, expected: Collection[str], options: JobOptions) -> None:
        super().__init__(path)
        self._first_line, self._is_padded = options.skip_rows + 1, False
        samples = {}
        for delimiter in DELIMITERS:
            with contextlib.suppress(FeedError):  # quotes make sense only under the right delimiter
                samples[delimiter] = self._split_sample(delimiter)
        scores = {delimiter: _score(rows, expected) for delimiter, rows in samples.items()}
        best = max(scores, key=scores.__getitem__, default=",")
        self._delimiter = best if any(scores.get(best, ())) else "\t" if ".tsv" in path.suffixes else ","
        sample = samples.get(self._delimiter) or self._split_sample(self._delimiter)
        self._names = self._read_header(sample, expected, options.header) if sample else []
        self.columns = self._names[: max((i for i, name in enumerate(self._names, 1) if name), default=0)]
        self._totals_line = self._find_totals()

    def _find_totals(self) -> int | None:
        """Only a file whose last row says "Total" is read through for its sums. No spreadsheet writes gzip."""
        if self.path.suffix.lower() == ".gz":
            return None
        with open(self.path, "rb") as file:
            file.seek(max(self.path.stat().st_size - _TAIL_BYTES, 0))
            tail = file.read().decode(errors="replace").rstrip(f" \t\r\n{self._delimiter}")
        with contextlib.suppress(csv.Error, FeedError):  # the job reports such damage when it gets there
            if says_total(self._cells(tail.rpartition("\n")[2].rpartition("\r")[2])):
                return line_of_totals(self.title, ((n, self._cells(text)) for n, text in self._rows(self._delimiter)))
        return None

    def _cells(self, row: str) -> list[str]:
        return next(csv.reader([row], delimiter=self._delimiter, skipinitialspace=True))

    def _split_sample(self, delimiter: str) -> list[tuple[int, list[str]]]:
        # Long cells are cut short, since the csv module has a limit on them, and only names and counts matter here.
        long = re.compile(rf'([^"{re.escape(delimiter)}]{{1000}})[^"{re.escape(delimiter)}]+')
        rows = [(number, long.sub(r"\1", text)) for number, text in self._sample(self._rows(delimiter))]
        try:
            return [(number, next(csv.reader([text], delimiter=delimiter))) for number, text in rows]
        except csv.Error as error:
            raise FeedError(f"{self.title} cannot be read as CSV: {error}") from None

    def _read_header(
        self, rows: list[tuple[int, list[str]]], expected: Collection[str], header: bool | None
    ) -> list[str]:
        start = 0 if header is not None else _header_index(rows, expected)
        line, cells = rows[start]
        names = [cell.strip() for cell in cells]
        numbers = list(map(str, range(len(names))))
        if header is None and any(map(is_value, names)) and all(is_value(n) or n not in expected for n in names):
            if (
                not all(is_value(name) or not name for name in names)
                or (names == numbers and len(names) > 1)
                or not names[0]
            ):
                raise FeedError(f"{self.title}, line {line} may be a header or a row. Give --header or --no-header")
            header = False
        if header is False:
            self._first_line = line
            width = max(i for _, row in rows[start:] for i, cell in enumerate(row, 1) if cell.strip() or i == 1)
            return numbers[:width] + [""] * (len(numbers) - width)
        if _encoded(text := "".join(names)) != text.encode(errors="replace"):
            raise FeedError(f"{self.title}, line {line} is not UTF-8 text. Save the file as UTF-8")
        self._first_line = line + 1 + sum(cell.count("\n") for cell in cells)
        self._is_padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
        return [name.strip('"') for name in names] if self._is_padded else names

    def _rows(self, delimiter: str) -> _Numbered:
        """Join the lines of a row whose quotes hold line breaks, and leave out blank rows."""
        quoted = re.compile(rf'(?:^|(?<={re.escape(delimiter)}))"[^"]*(?:""[^"]*)*("?)')
        blank = f' \t\r\n"{delimiter}'
        with contextlib.closing(self._lines()) as lines:
            for number, line in lines:
                if number < self._first_line:
                    continue
                if '"' in line and quoted.findall(line)[-1:] == [""]:
                    line += self._rest_of_row(number, lines, quoted, delimiter)
                if line.lstrip(blank) or line.strip() == '""':  # the last is how a lone empty cell is written
                    yield number, line

    def _rest_of_row(self, start: int, lines: _Numbered, quoted: re.Pattern[str], delimiter: str) -> str:
        parts, size = [], 0
        for _, line in lines:
            parts.append(line)
            cells = list(quoted.finditer(reopened := f'"{line}'))
            after = reopened[cells[0].end() :][:1]
            if (size := size + len(line)) > MAX_ROW_CHARACTERS or after not in f"{delimiter}\r\n":
                break
            if cells[-1][1]:
                return "".join(parts)
        raise FeedError(f'{self.title}, line {start}: a quote is not closed. Inside quotes, write " as ""')

    def read(self, size: int, names: Sequence[str]) -> Iterator[Rows]:
        return in_batches((row for row in self._rows(self._delimiter) if row[0] != self._totals_line), size)

    def decode(self, rows: Rows, names: Sequence[str]) -> dict[str, Column]:
        data = _encoded("".join(rows.data)) + b"\n"
        numbers = list(map(str, range(len(self._names))))
        by_name = dict(zip(self._names, numbers, strict=True))
        wanted = {name: by_name[name] for name in names}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=numbers),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(numbers, pa.string()), include_columns=list(wanted.values())
                ),
            )
        except pa.ArrowInvalid as error:
            if counts := re.search(r"Expected (\d+) columns, got (\d+)", str(error)):
                raise FeedError(f"it has {counts[2]} values, but the file has {counts[1]} columns") from None
            raise FeedError(
                "it is not UTF-8 text. Save the file as UTF-8" if "UTF8" in str(error) else str(error)
            ) from None
        if len(table) != len(rows.lines):
            raise FeedError("its quotes cannot be read")
        columns = {name: column.chunk(0) for name, column in zip(wanted, table.columns, strict=True)}
        return {name: pc.utf8_ltrim(column, " ") for name, column in columns.items()} if self._is_padded else columns


def _score(rows: list[tuple[int, list[str]]], expected: Collection[str]) -> tuple[bool, bool, int]:
    """Judge a delimiter by whether it reveals known names, and by how many rows it cuts as it cuts the header."""
    if not rows:
        return False, False, 0
    header = rows[_header_index(rows, expected)][1]
    is_known = any(cell.strip() in expected for cell in header)
    alike = sum(len(cells) == len(header) > 1 for _, cells in rows)
    return is_known and len(header) > 1, 2 * alike > len(rows), alike


def _header_index(rows: list[tuple[int, list[str]]], expected: Collection[str]) -> int:
    """Look past titles: lines that fill fewer cells than one with a known name, or few cells of a wide table."""
    filled = [[cell.strip() for cell in cells if cell.strip()] for _, cells in rows]
    for index, cells in enumerate(filled):
        is_widest = all(len(earlier) < len(cells) for earlier in filled[:index])
        if is_widest and any(cell in expected and not is_value(cell) for cell in cells):
            return index
    is_title = [len(cells) < max(2, len(filled[-1]) / 2) and not any(map(is_value, cells)) for cells in filled]
    return is_title.index(False) if False in is_title and len(filled[-1]) > 1 else 0
