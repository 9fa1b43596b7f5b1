"""Write a selection as a graph file or a SavedModel, under the names that an editor gives it.

The saver, the collections and the main op are made anew, and no object graph is written: so the old ones, which
are full of names, cannot leak.
"""

from __future__ import annotations

import shutil
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Protocol

from thawgraph import dtypes
from thawgraph.errors import FailedPreconditionError, UnsupportedError
from thawgraph.formats.signature_note import DEFAULT_KEY, signature_note
from thawgraph.formats.stored_model import SignatureInfo, TensorInfo
from thawgraph.formats.writing import encode_graph, encode_node, encode_shape
from thawgraph.formats.writing.checkpoints import Saved, write_checkpoint
from thawgraph.formats.writing.saved_models import (
    add_assets,
    encode_signature,
    variables_prefix,
    write_saved_model,
)
from thawgraph.ir import names
from thawgraph.ir.graph import Graph, Node
from thawgraph.proto import message_class
from thawgraph.proto.encoding import serialize
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.editing import become, free_name
from thawgraph.tools.exporting.saved_model import BLANK, add_main_op, add_saver, add_start_up
from thawgraph.tools.exporting.tables import with_embedded_tables
from thawgraph.tools.renaming.definitions import TOP
from thawgraph.tools.renaming.rewriting import Kind
from thawgraph.tools.renaming.selection import Selection


class Editor(Protocol):
    junk: int  # how many nodes it added or removed

    def edit(self, graph_def: Any, kept: Collection[str]) -> None: ...
    def rename(self, kind: Kind, name: str, scope: str = TOP) -> str: ...


def lacks_values(cut: Cut) -> bool:
    """Whether the variables are left for a fetched initialiser to fill. Without one, they must have values."""
    try:
        cut.variables()
    except FailedPreconditionError:
        if not cut.graph.targets:
            raise
        return True
    return False


def write_graph_file(selection: Selection, editor: Editor, path: Path) -> Any:
    """Return the GraphDef that was written."""
    graph = with_embedded_tables(selection.cut).graph
    graph_def = encode_graph(graph, graph.nodes)
    editor.edit(graph_def, selection.kept)
    encode_node(signature_note(selection.cut.signature), graph_def.node.add())
    path.write_bytes(serialize(graph_def, as_text=path.suffix.lower() == ".pbtxt"))
    return graph_def


def write_folder(selection: Selection, editor: Editor, path: Path, tags: Sequence[str]) -> Any:
    """Return the GraphDef that was written."""
    cut, meta_graph = selection.cut.copy(), message_class("MetaGraphDef")()
    graph, graph_def = cut.graph, meta_graph.graph_def
    variables = {} if lacks_values(cut) else cut.variables()
    start_up, assets = add_start_up(cut, variables)
    for node in assets:  # the loader feeds these; what they hold is the file's old name
        become(node, "Const", dtype=dtypes.string, value=BLANK)
    cut.graph.targets = [*graph.targets, *start_up, *assets]
    cut.prune()
    encode_graph(graph, graph.nodes, into=graph_def)
    editor.edit(graph_def, selection.kept)

    def renamed(node: Node) -> str:
        return editor.rename("node", node.name)

    variables_prefix(path).parent.mkdir(parents=True)
    helpers = _Helpers(editor, [node.name for node in graph_def.node])
    if variables:
        stubs = {Node(renamed(node), node.op): data for node, data in variables.items()}
        stubs = dict(sorted(stubs.items(), key=lambda item: item[0].name))  # the old order would tell the layers'
        add_saver(helpers, stubs, meta_graph)
        write_checkpoint(variables_prefix(path), (Saved(n.name, data.dtype, data.array) for n, data in stubs.items()))
    add_main_op(helpers, [Node(name, "") for name in sorted(map(renamed, start_up))], meta_graph)
    copies = _copy_assets(assets.values(), editor, path)
    add_assets(meta_graph, path, {f"{renamed(node)}:0": copies[file] for node, file in assets.items()})
    notes = [
        signature_note(info) for key, info in selection.signatures.items() if key == DEFAULT_KEY and _is_dense(info)
    ]
    for node in (*helpers.nodes, *notes):
        encode_node(node, graph_def.node.add())
    meta_graph.meta_info_def.tags.extend(tags)
    for key, signature in selection.signatures.items():
        meta_graph.signature_def[key].CopyFrom(_encode_signature(signature, graph))
    write_saved_model(path, [meta_graph])
    return graph_def


class _Helpers(Graph):
    """Takes the nodes that are added after the renaming, and has the editor name each as it comes."""

    def __init__(self, editor: Editor, taken: Collection[str]) -> None:
        super().__init__()
        self._editor, self._taken = editor, set(taken)

    def add(self, node: Node) -> Node:
        node.name = free_name(self, self._editor.rename("helper", node.name), self._taken)
        return super().add(node)


def _copy_assets(files: Collection[Path], editor: Editor, folder: Path) -> dict[Path, Path]:
    copies: dict[Path, Path] = {}
    for file in dict.fromkeys(files):
        copy = folder / "assets" / editor.rename("file", file.name)
        while copy.exists():
            copy = copy.with_name(f"{copy.name}_1")
        copy.parent.mkdir(exist_ok=True)
        copies[file] = shutil.copyfile(file, copy)
    return copies


def _is_dense(signature: SignatureInfo) -> bool:
    infos = (*signature.inputs.values(), *signature.outputs.values())
    return not any(info.components or info.dtype is dtypes.unknown for info in infos)


def _encode_signature(signature: SignatureInfo, graph: Graph) -> Any:
    proto = encode_signature(signature)
    for infos, protos in ((signature.inputs, proto.inputs), (signature.outputs, proto.outputs)):
        for key, info in infos.items():
            if info.components:
                _encode_parts(key, info, graph, protos[key])
            elif info.dtype is dtypes.unknown:  # a session bundle records none
                protos[key].dtype = _declared_type(info.name, graph)
    return proto


def _declared_type(name: str, graph: Graph) -> int:
    found = names.find(graph, name)
    return 0 if isinstance(found, Node) else names.declared(found, graph).dtype.number


def _encode_parts(key: str, info: TensorInfo, graph: Graph, proto: Any) -> None:
    if "indices" in info.components:
        for role, name in info.components.items():
            setattr(proto.coo_sparse, f"{role}_tensor_name", name)
        return
    if "row_splits_0" not in info.components:
        raise UnsupportedError(f"{key!r} is neither dense, sparse nor ragged. Write a .pb file, which lists its parts")
    proto.Clear()
    for name in info.components.values():
        proto.composite_tensor.components.add(
            name=name, dtype=_declared_type(name, graph), tensor_shape={"unknown_rank": True}
        )
    spec = proto.composite_tensor.type_spec
    spec.type_spec_class, spec.num_flat_components = spec.RAGGED_TENSOR_SPEC, len(info.components)
    state = spec.type_state.tuple_value.values
    encode_shape(info.shape, state.add().tensor_shape_value)
    state.add(tensor_dtype_value=info.dtype.number)
    state.add(int64_value=len(info.components) - 1)
    state.add(tensor_dtype_value=proto.composite_tensor.components[-1].dtype)
