"""What a cell of a table may say, and how its columns may be separated and named."""

from __future__ import annotations

import re

from thawgraph.dtypes import DType

DELIMITERS = "\t;,|"  # in order of preference: a file of semicolons may have commas inside its numbers
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.IGNORECASE | re.ASCII)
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
