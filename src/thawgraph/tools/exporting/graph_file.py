"""The format of a frozen GraphDef, binary or text."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from thawgraph.dtypes import Array
from thawgraph.formats.signature_note import NOTE_NAME, signature_note
from thawgraph.formats.writing import encode_graph
from thawgraph.formats.writing.attributes import is_one_value
from thawgraph.ir.graph import TensorData
from thawgraph.model.loading import load
from thawgraph.proto.encoding import MAX_MESSAGE_BYTES, serialize, too_large
from thawgraph.tools.exporting.cut import Cut, Feeds
from thawgraph.tools.exporting.freeze import refuse_assets
from thawgraph.tools.exporting.tables import with_embedded_tables

NAME = "frozen GraphDef"
FREEZES = True


def write(cut: Cut, path: Path) -> None:
    refuse_assets(cut.assets.values())
    path.write_bytes(serialize(encode_cut(with_embedded_tables(cut)), as_text=path.suffix.lower() == ".pbtxt"))


def encode_cut(cut: Cut, into: Any = None) -> Any:
    """Return the GraphDef of a cut, with a note of its inputs and outputs."""
    nodes = [node for node in cut.graph.nodes if node.name != NOTE_NAME]
    constants = (attr for node in nodes for attr in node.attrs.values() if isinstance(attr, TensorData))
    if sum(map(_stored_size, constants)) > MAX_MESSAGE_BYTES:  # known before anything is copied
        raise too_large("GraphDef")
    return encode_graph(cut.graph, [*nodes, signature_note(cut.signature)], into=into)


def _stored_size(data: TensorData) -> int:
    is_listed = data.dtype.kind in ("string", "handle", "unknown") or is_one_value(data.array)
    return 0 if is_listed else math.prod(data.shape) * data.dtype.numpy.itemsize


def opened(cut: Cut, path: Path) -> Callable[[Feeds], Sequence[Array]]:
    options, allowed = cut.options, cut.state.files._allowed
    model = load(path, engine=options.engine, threads=options.threads, allow=allowed, limits=cut.state.limits)
    state = model._session.state
    state.python_functions = cut.state.python_functions
    if not (cut.assets or cut.asset_variables()):  # a constant may name one of the source's files
        state.files = cut.state.files
    return lambda feeds: model.run(list(cut.signature.outputs), feeds)
