"""From the paths that a user names to their readers."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from thawgraph.errors import InvalidArgumentError, NotFoundError
from thawgraph.jobs.binary_sources import IMAGE_SUFFIXES, Images, Npy, Parquet, Records, files_below
from thawgraph.jobs.options import JobOptions
from thawgraph.jobs.source import Source
from thawgraph.jobs.text_sources import Csv, JsonLines
from thawgraph.reading.paths import named_paths

_NAMES = {
    "csv": r"\.[ct]sv(\.gz)?",
    "jsonl": r"\.(jsonl?|ndjson)(\.gz)?",
    "parquet": r"\.(parquet|parq|pq)",
    "tfrecord": r"\.(tfrecords?|tfrec|record)(-\d+(-of-\d+)?)?(\.gz)?",
    "npy": r"\.npy",
    "images": "|".join(map(re.escape, IMAGE_SUFFIXES)),
}


def format_of(name: str) -> str | None:
    return next((kind for kind, ending in _NAMES.items() if re.search(f"({ending})$", name, re.IGNORECASE)), None)


def open_sources(
    inputs: Sequence[str], expected: Collection[str], options: JobOptions, written: Collection[Path]
) -> list[Source]:
    """`expected` are the names that columns are likely to have, and `written` the files that the job makes."""
    if options.input_format not in (None, *_NAMES):
        raise InvalidArgumentError(f"the input format is one of {', '.join(_NAMES)}, not {options.input_format!r}")
    own, sources = {path.resolve() for path in written}, list[Source]()
    named = (path for text in inputs for path in named_paths(text))
    found = (entry for path in named for entry in _entries(path, options.input_format, own))
    for kind, group in itertools.groupby(found, lambda entry: entry[0]):
        paths = [path for _, path in group]
        if kind == "images":
            sources.append(Images(paths))
        elif kind == "csv":
            sources += [Csv(path, expected, options) for path in paths]
        else:
            readers = {"jsonl": JsonLines, "parquet": Parquet, "tfrecord": Records, "npy": Npy}
            sources += map(readers[kind], paths)
    return [source for source in sources if source.columns]


def _entries(path: Path, chosen: str | None, own: set[Path]) -> Iterator[tuple[str, Path]]:
    if not path.is_dir():
        if not path.is_file():
            raise InvalidArgumentError(f"{path} is not a regular file, so it could not be read again. Save it first")
        if path.resolve() in own:
            raise InvalidArgumentError(f"{path} is both an input and an output. Write to another name")
        if (kind := chosen or format_of(path.name)) is None:
            raise InvalidArgumentError(f"the name {path} tells no format. Give --input-format: {', '.join(_NAMES)}")
        yield kind, path
    elif chosen in (None, "images") and any(name.lower().endswith(IMAGE_SUFFIXES) for name in files_below(path)):
        yield "images", path
    else:  # the parts of a table; Spark and its kin begin their own files' names with an underscore
        parts = [path / name for name in files_below(path) if not Path(name).name.startswith("_")]
        named = [(format_of(part.name), part) for part in parts if part.resolve() not in own]
        tables = [(kind, part) for kind, part in named if kind and chosen in (None, kind)]
        if not (tables := tables or [(chosen, part) for kind, part in named if chosen and not kind]):
            raise NotFoundError(f"the folder {path} holds no images or tables")
        yield from tables
