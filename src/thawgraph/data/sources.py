"""The stages that begin a pipeline. None opens a file before its first element is asked for."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from thawgraph.data.hints import as_hint
from thawgraph.data.pipe import Pipe, Stage
from thawgraph.errors import InvalidArgumentError, NotFoundError
from thawgraph.formats import records
from thawgraph.reading.paths import named_paths

_Path: TypeAlias = str | os.PathLike[str]


def from_items(items: Iterable[Any], element_type: Any = Any) -> Pipe[Any]:
    """Make a pipe of any iterable. It can be read as often as that can."""
    return Stage("from_items", as_hint(element_type), iter, items)


def read_files(*paths: _Path) -> Pipe[bytes]:
    """Yield the contents of each file. Here and below, a path may be a pattern, whose matches are read in order."""
    return Stage("read_files", bytes, _contents, paths)


def read_lines(*paths: _Path) -> Pipe[str]:
    """Yield the lines of UTF-8 files, without their endings."""
    return Stage("read_lines", str, _lines, paths)


def read_records(*paths: _Path) -> Pipe[bytes]:
    """Yield the records of TFRecord files, compressed or not."""
    return Stage("read_records", bytes, _records, paths)


def _matches(patterns: Iterable[_Path]) -> Iterator[Path]:
    for pattern in map(os.fsdecode, patterns):
        if not (files := [path for path in named_paths(pattern) if not path.is_dir()]):
            raise NotFoundError(f"no file matches {pattern}. For those in a folder, add /*")
        yield from files


def _contents(patterns: Iterable[_Path]) -> Iterator[bytes]:
    return (path.read_bytes() for path in _matches(patterns))


def _lines(patterns: Iterable[_Path]) -> Iterator[str]:
    for path in _matches(patterns):
        try:
            with open(path, encoding="utf-8-sig") as file:
                yield from (line.removesuffix("\n") for line in file)
        except UnicodeDecodeError:
            raise InvalidArgumentError(f"{path} is not UTF-8 text. Save it as UTF-8") from None


def _records(patterns: Iterable[_Path]) -> Iterator[bytes]:
    for path in _matches(patterns):
        yield from records.read_records(path, records.compression_of(path))
