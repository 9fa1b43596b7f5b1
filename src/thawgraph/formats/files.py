"""The bytes of a file, without copying a large one."""

from __future__ import annotations

import fnmatch
import mmap
import os
import re
import weakref
from collections.abc import Callable
from pathlib import Path

from thawgraph.errors import ModelFileError
from thawgraph.formats.territory import being_read
from thawgraph.limits import paced

# Smaller files are copied, so that their owner may overwrite or delete them while a model is loaded.
_MAP_FROM = 8 << 20
_WILDCARD = re.compile(r"[*?[]")
_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def read_file(path: Path, *, map_from: int = _MAP_FROM) -> memoryview:
    """Return a read-only view of a file. A mapping lasts as long as any view of it."""
    if (territory := being_read()) is not None:
        territory.check(path)
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size < map_from:
                return memoryview(file.read())
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            _mappings.add(mapping)
            return memoryview(mapping)
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error.strerror}") from error


def release_mapped_pages() -> None:
    """Stop counting what was read from mapped files as this process's memory. It is paged in again on use."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapping in list(_mappings):
            mapping.madvise(mmap.MADV_DONTNEED)


def names_in(folder: Path) -> list[str]:
    """Return the sorted names in a folder, or none where it cannot be listed."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def matching_paths(pattern: str, vet: Callable[[str], Path] = Path) -> list[str]:
    """Return the sorted paths that match, as TensorFlow spells them. Unlike with `glob`, hidden files match too.

    `vet` is asked for each folder before it is listed, and for each path before it is looked for.
    """
    if not os.path.dirname(_WILDCARD.split(pattern)[0]):
        pattern = os.path.join(os.curdir, pattern)
    found = [pattern]
    if _WILDCARD.search(pattern):
        folder, name = os.path.split(pattern)
        found = [
            os.path.join(parent, child)
            for parent in paced(matching_paths(folder, vet) if _WILDCARD.search(folder) else [folder])
            for child in (fnmatch.filter(names_in(vet(parent)), name.replace("[^", "[!")) if name else [name])
        ]
    return sorted(path for path in found if (os.path.exists if os.path.basename(path) else os.path.isdir)(vet(path)))


def listing(items: list[str], limit: int = 10) -> str:
    """Join items for a message."""
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")
