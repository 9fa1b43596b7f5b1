"""Lists the models anywhere in a folder."""

from __future__ import annotations

import os
import re
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from thawgraph.errors import ModelFileError
from thawgraph.formats.archives import archive_kind
from thawgraph.formats.checkpoint.table import is_table
from thawgraph.formats.files import names_in, read_file
from thawgraph.formats.identify import as_utf8, identify
from thawgraph.formats.territory import may_read
from thawgraph.limits import paced

_MAX_ENTRIES = 20_000
_MAX_DEPTH = 12
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz")  # by content, every .npz and .docx would be one
_BINARY_VARIABLE = rb"\x12(\x08Variable|\x0aVariableV2|\x0bVarHandleOp)"
_TEXT_VARIABLE = rb"""op\s*:\s*["'](Variable|VariableV2|VarHandleOp)["']"""


class Form(IntEnum):
    """The forms that a model takes, the preferred one first."""

    SAVED_MODEL = 0
    FROZEN_GRAPH = 1
    FROZEN_TEXT_GRAPH = 2
    META_GRAPH = 3
    GRAPH_WITH_VARIABLES = 4
    CHECKPOINT = 5
    ARCHIVE = 6


class Found(NamedTuple):
    form: Form
    path: Path


def peek(path: Path) -> memoryview | None:
    """Map a regular file, so that only the parts looked at are read."""
    return read_file(path, map_from=1) if os.path.isfile(path) else None


def saved_model_file(folder: Path) -> Path | None:
    return next(filter(os.path.isfile, (folder / "saved_model.pb", folder / "saved_model.pbtxt")), None)


def search(root: Path) -> list[Found]:
    """Return what a folder holds at any depth. Of numbered versions, only the highest with a model counts."""
    visited: set[str] = set()
    entries = 0

    def visit(folder: Path, depth: int) -> list[Found]:
        nonlocal entries
        if depth > _MAX_DEPTH or os.path.realpath(folder) in visited:
            return []
        visited.add(os.path.realpath(folder))
        if file := saved_model_file(folder):  # through a link too: it is then confined to the folder that it lies in
            return [Found(Form.SAVED_MODEL, file)]
        if not may_read(folder):
            return []
        names = [name for name in names_in(folder) if not name.startswith(".") and name != "__MACOSX"]
        if "snapshots" in names and "blobs" in names:  # a hub's cache, which holds each file under both
            names.remove("blobs")
        entries += len(names)
        if entries > _MAX_ENTRIES:
            raise ModelFileError(f"{root} holds too many files to search. Give the path of the model itself")
        found, versions = [], []
        for path in paced(folder / name for name in names):
            if not os.path.isdir(path):
                found += [] if (form := _form_of(path)) is None else [Found(form, path)]
            elif path.name.isdecimal():
                versions.append(path)
            else:
                found += visit(path, depth + 1)
        versions.sort(key=lambda path: int(path.name), reverse=True)
        return found + next(filter(None, (visit(version, depth + 1) for version in versions)), [])

    return visit(root, 0)


def _form_of(path: Path) -> Form | None:
    data = peek(path) if os.access(path, os.R_OK) and may_read(path) else None
    if data is None:
        return None
    content = identify(data)
    if content is None:
        if is_table(data):
            return Form.CHECKPOINT
        return Form.ARCHIVE if path.suffix.lower() in _ARCHIVE_SUFFIXES and archive_kind(data) else None
    if content.message != "GraphDef":
        return {"SavedModel": Form.SAVED_MODEL, "MetaGraphDef": Form.META_GRAPH}.get(content.message)
    if re.search(_TEXT_VARIABLE, as_utf8(data)) if content.is_text else re.search(_BINARY_VARIABLE, data):
        return Form.GRAPH_WITH_VARIABLES
    return Form.FROZEN_TEXT_GRAPH if content.is_text else Form.FROZEN_GRAPH
