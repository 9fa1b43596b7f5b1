"""Refuse, before any work is done, an output that cannot be written or that would replace an input."""

from __future__ import annotations

import argparse
from pathlib import Path

from thawgraph.errors import FailedPreconditionError
from thawgraph.reading.paths import refuse_overwriting

_WRITTEN = ("out", "output", "trace", "bad_rows")
_READ = ("model", "other", "checkpoint", "other_checkpoint", "library", "labels", "source")
_VALUES = ("input", "sample", "constant")  # which may name files, as in NAME=FILE


def check_outputs(arguments: argparse.Namespace) -> None:
    outputs = written_paths(arguments)
    for path in outputs:
        if not path.parent.is_dir():
            raise FailedPreconditionError(f"cannot write {path}: the folder {path.parent} does not exist")
    values = _given(arguments, _VALUES)
    read = [*_given(arguments, _READ), *values, *(value.partition("=")[2] for value in values)]
    refuse_overwriting(outputs, filter(None, read))


def written_paths(arguments: argparse.Namespace) -> list[Path]:
    paths = list(map(Path, _given(arguments, (*_WRITTEN, "map") if arguments.command == "obfuscate" else _WRITTEN)))
    if arguments.command == "debug":  # whose output is a folder, which it makes or adds to
        return []
    if arguments.command == "decompile" and paths[0].suffix == ".py":
        paths.append(paths[0].with_suffix(".npz"))
    return paths


def _given(arguments: argparse.Namespace, options: tuple[str, ...]) -> list[str]:
    values = [getattr(arguments, option, None) for option in options]
    return [text for value in values for text in ([value] if isinstance(value, str) else value or ())]
