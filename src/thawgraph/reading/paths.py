"""A path that a user names, which may be a pattern."""

from __future__ import annotations

import glob
import os
from pathlib import Path

from thawgraph.errors import NotFoundError


def named_paths(pattern: str) -> list[Path]:
    """Return the files and folders that match, in order. A path that exists is taken as it is spelt."""
    if "://" in pattern[:12]:
        raise NotFoundError(f"{pattern} is a URL, and thawgraph never uses the network. Download it first")
    pattern = os.path.expanduser(pattern)
    if not (found := [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))):
        raise NotFoundError(f"no file matches {pattern}")
    return list(map(Path, found))
