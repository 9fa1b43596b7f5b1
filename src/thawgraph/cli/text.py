"""Print text that may hold a file's names, which must never reach a terminal as control codes."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, TextIO

import numpy as np

from thawgraph.formats.files import listing

_NOT_IN_JSON = {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show(lines: Iterable[str]) -> None:
    _write("".join(f"{printable(line)}\n" for line in lines), sys.stdout)


def show_json(data: Any) -> None:
    """Print strict JSON, in which NaN, infinities, complex numbers, bytes and paths are strings."""
    try:
        text = json.dumps(data, indent=2, allow_nan=False, default=_as_text)
    except ValueError:
        text = json.dumps(json.loads(json.dumps(data, default=_as_text), parse_constant=_NOT_IN_JSON.get), indent=2)
    _write(f"{text}\n", sys.stdout)


def _as_text(value: bytes | complex | PurePath) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def note(message: str) -> None:
    _write(f"thawgraph: {printable(message)}\n", sys.stderr)


def _write(text: str, stream: TextIO | None) -> None:
    """A reader that has gone, as `head` does, is no error, and the command goes on to its own exit status."""
    if stream is None:  # the shell has closed it
        return
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or it would fail again as Python exits
        if not isinstance(error, BrokenPipeError):
            raise


def table(rows: Iterable[Sequence[str]], indent: str = "  ", numeric: int = 0) -> list[str]:
    """The first `numeric` columns are set to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = list(enumerate(max(map(len, column)) for column in zip(*cells, strict=True)))
    padded = ([(row[i].rjust if i < numeric else row[i].ljust)(width) for i, width in widths] for row in cells)
    return [(indent + "  ".join(row)).rstrip() for row in padded]


def type_name(dtype: np.dtype[Any] | None) -> str:
    return "?" if dtype is None else "string" if dtype.kind == "O" else dtype.name


def shape_text(shape: Sequence[int | None] | None) -> str:
    return "[...]" if shape is None else f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def op_list(counts: Mapping[str, int], limit: int = 8) -> str:
    return listing([f"{op} {count}" for op, count in counts.items()], limit)


def plan_lines(plan: Mapping[str, Any]) -> list[str]:
    compiled, others = (sum(len(group["nodes"]) for group in plan[key]) for key in ("compiled", "not_compiled"))
    lines = [f"Compiled: {counted(compiled, 'node')} in {counted(len(plan['compiled']), 'cluster')}"]
    lines += [f"  cluster {group['cluster']}: {op_list(group['ops'])}" for group in plan["compiled"]]
    lines.append(f"On NumPy: {counted(others, 'node')}")
    for group in plan["not_compiled"]:
        lines += [f"  {op_list(group['ops'])}: {group['reason']}", f"    {listing(group['nodes'], 3)}"]
    return lines
