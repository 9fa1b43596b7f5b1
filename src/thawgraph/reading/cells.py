"""What a cell of a table may say, and how its columns may be separated and named."""

from __future__ import annotations

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence

from thawgraph.dtypes import DType

DELIMITERS = "\t;,|"  # in order of preference: a file of semicolons may have commas inside its numbers
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.IGNORECASE | re.ASCII)
_TOTAL = re.compile(r"(grand )?(total[se]?|totaal|sum(me|a)?|gesamt|somme|итого|合計|合计):?", re.IGNORECASE)
_TRUTHS = {"true": 1, "false": 0}


def is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip())) or cell.strip().lower() in _TRUTHS


def cell_value(cell: str, dtype: DType) -> int | float:
    """Read a number or a truth value, or raise a `ValueError` that says how to mend it."""
    text = cell.strip()
    if not is_value(text):
        advice = "Write numbers as in -1234.5" if text else "Fill it in"
        raise ValueError(f"{text[:80]!r} is not a number. {advice}")
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    return int(text) if not dtype.is_floating and re.fullmatch(r"[+-]?\d{1,20}", text) else float(text)


def folded(name: str) -> str:
    """Return what is left of a column's name without its case and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def count_upwards(columns: Sequence[str]) -> bool:
    """Whether names differ only in their numbers, and those rise, as in x_9, x_10. Such an order is surely meant."""
    numbers = [[int(digits) for digits in re.findall("[0-9]{1,18}", column)] for column in columns]
    return len({re.sub("[0-9]+", "", column) for column in columns}) == 1 and numbers == sorted(numbers)


def says_total(cells: Sequence[str]) -> bool:
    """Whether a row has numbers, and a word such as "Total"."""
    return any(_TOTAL.fullmatch(cell.strip()) for cell in cells) and bool(_numbers(cells))


def line_of_totals(title: object, rows: Iterable[tuple[int, Sequence[str]]]) -> int | None:
    """Return the line of a spreadsheet's last row, if it holds the sums of the others and so is no data.

    Total is also a name, so a row that only says so is kept. The user is told either way.
    """
    sums, count, line, last = defaultdict[int, float](float), 0, 0, list[str]()
    for row in rows:
        for column, number in _numbers(last).items():
            sums[column] += number
        count, line, last = count + 1, row[0], list(row[1])
    if not says_total(last):
        return None
    totals = _numbers(last)
    if count > 2 and any(totals.values()) and all(math.isclose(sums[i], totals[i], rel_tol=1e-3) for i in totals):
        warnings.warn(f"{title}: left out line {line}, which holds the totals of the rows above", stacklevel=1)
        return line
    warnings.warn(f"{title}: line {line} is taken as data. If it is a row of totals, delete it", stacklevel=1)
    return None


def _numbers(cells: Sequence[str]) -> dict[int, float]:
    return {column: float(cell.strip()) for column, cell in enumerate(cells) if _NUMBER.fullmatch(cell.strip())}
