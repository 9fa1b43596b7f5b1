"""Reading a whole file for an op, within the limit on memory."""

from __future__ import annotations

from pathlib import Path

from thawgraph.errors import NotFoundError
from thawgraph.limits import reserve


def read_whole(path: Path, what: str = "the file") -> bytes:
    """`path` comes from `Context.readable`."""
    try:
        reserve(path.stat().st_size, f"{what} {str(path)!r}")
        return path.read_bytes()
    except OSError as error:
        raise NotFoundError(f"cannot read {what} {str(path)!r}: {error.strerror}") from None
