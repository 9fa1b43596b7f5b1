"""What `obfuscate` and `clean` share on a graph: select, freeze, write, check."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from thawgraph.errors import InvalidArgumentError
from thawgraph.formats.signature_note import NOTE_NAME
from thawgraph.formats.writing.folders import staging
from thawgraph.ir.graph import Graph
from thawgraph.model.loading import load
from thawgraph.model.model import Model
from thawgraph.runtime.planning import planner
from thawgraph.tools.bounds import sizes_within
from thawgraph.tools.exporting import graph_file, saved_model
from thawgraph.tools.exporting.check import Check
from thawgraph.tools.exporting.editing import with_called_nodes
from thawgraph.tools.exporting.export import format_of
from thawgraph.tools.exporting.freeze import frozen, refuse_assets
from thawgraph.tools.renaming.checking import check_uses
from thawgraph.tools.renaming.definitions import scopes_of
from thawgraph.tools.renaming.selection import select
from thawgraph.tools.renaming.tidying import tidied
from thawgraph.tools.renaming.writing import (
    Editor,
    lacks_values,
    write_folder,
    write_graph_file,
)


class Written(NamedTuple):
    kept: list[str]
    nodes: int  # all the others
    removed: int  # by tidying
    checks: dict[str, Check]


def rewrite_model(
    model: Model,
    out: str | os.PathLike[str],
    editor: Editor,
    inputs: Sequence[str],
    fetches: Sequence[str],
    sample: Mapping[str, Any] | None,
    *,
    tidy: bool = False,
    alongside: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Written:
    """Leave nothing behind unless it passes the check. `alongside` is entered before the result takes its place."""
    stored, form = model._stored, format_of(out, model)
    path = Path(os.path.abspath(os.path.expanduser(out)))
    is_file = form.NAME == graph_file.NAME
    if not is_file and form.NAME != saved_model.NAME:
        raise InvalidArgumentError(f"cannot write {path}. Name a .pb or .pbtxt file, or a folder for a SavedModel")
    selection = select(model, inputs, fetches, all_signatures=not is_file)
    if selection.cut.constants:
        warnings.warn(f"fixed {', '.join(selection.cut.constants)} for inference, as no input", stacklevel=3)
    with planner(limits := model._session.state.limits):
        cut = tidied(selection.cut) if tidy else selection.cut
        if is_file:
            refuse_assets([*cut.assets.values(), *cut.asset_variables().values()])
            if not lacks_values(cut):
                cut = tidied(frozen(cut)) if tidy else frozen(cut)
    selection.cut = cut
    removed = max(0, _node_count(stored.graph) - _node_count(cut.graph)) if tidy else 0
    with sizes_within(limits), ExitStack() as later, staging(path) as draft:
        if is_file:
            graph_def = write_graph_file(selection, editor, draft)
        else:
            graph_def = write_folder(selection, editor, draft, stored.tags or ["serve"])
        nodes = sum(node.name != NOTE_NAME for scope in scopes_of(graph_def) for node in scope.nodes)
        del graph_def
        checks = check_uses(selection.uses, _loaded_like(model, draft, editor), sample)
        later.enter_context(alongside())
    for key, result in checks.items():
        if result.input is None:
            warnings.warn(f"signature {key!r}: {result}" if key else str(result), stacklevel=3)
    return Written(list(selection.kept), nodes - len(selection.kept), removed, checks)


def _node_count(graph: Graph) -> int:
    return sum(node.name != NOTE_NAME for node in with_called_nodes(graph.nodes, graph))


def _loaded_like(source: Model, path: Path, editor: Editor) -> Model:
    """Load the result with the source's Python functions, and with its right to files."""
    state = source._session.state
    written = load(path, engine="reference", allow=state.files._allowed, limits=state.limits)
    for name, function in state.python_functions.items():
        is_node = name in source._stored.graph.by_name
        written._session.state.python_functions[editor.rename("node", name) if is_node else name] = function
    return written
