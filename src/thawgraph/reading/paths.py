"""The paths that a user names."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from thawgraph.errors import InvalidArgumentError, NotFoundError


def named_paths(pattern: str) -> list[Path]:
    """Return the files and folders that match, in order. A path that exists is taken as it is spelt."""
    import glob

    if "://" in pattern[:12]:
        raise NotFoundError(f"{pattern} is a URL, and thawgraph never uses the network. Download it first")
    pattern = os.path.expanduser(pattern)
    if not (found := [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))):
        raise NotFoundError(f"no file matches {pattern}")
    return list(map(Path, found))


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    """Refuse an output that is one of the inputs, under whatever name."""
    existing = list(filter(os.path.exists, outputs))
    for read in filter(os.path.exists, map(os.path.expanduser, inputs) if existing else ()):
        if same := next((path for path in existing if path.samefile(read)), None):
            raise InvalidArgumentError(f"{same} is both an input and an output. Write to another name")
