"""The format of a SavedModel: a graph, and beside it a checkpoint of its variables."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.formats.signature_note import DEFAULT_KEY
from thawgraph.formats.writing.checkpoints import Saved, write_checkpoint
from thawgraph.formats.writing.saved_models import (
    MAIN_OP_COLLECTION,
    add_assets,
    encode_signature,
    variables_prefix,
    write_saved_model,
)
from thawgraph.ir.graph import Graph, Node, TensorData
from thawgraph.proto import message_class
from thawgraph.shapes import SCALAR
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.editing import add, add_constant
from thawgraph.tools.exporting.graph_file import encode_cut, opened
from thawgraph.tools.exporting.tables import add_table_loader

__all__ = ["FREEZES", "NAME", "opened", "write"]

NAME = "SavedModel"
FREEZES = False
BLANK = TensorData.of(np.array(b"", object))


def write(cut: Cut, path: Path) -> None:
    cut, meta_graph = cut.copy(), message_class("MetaGraphDef")()
    path.mkdir()
    variables_prefix(path).parent.mkdir()
    variables = cut.variables()
    start_up, assets = add_start_up(cut, variables)
    if variables:
        add_saver(cut.graph, variables, meta_graph)
        write_checkpoint(variables_prefix(path), (Saved(n.name, d.dtype, d.array) for n, d in variables.items()))
    add_main_op(cut.graph, start_up, meta_graph)
    add_assets(meta_graph, path, {node.output().name: file for node, file in assets.items()})
    meta_graph.meta_info_def.tags.append("serve")
    for key in (DEFAULT_KEY, cut.signature_key):
        meta_graph.signature_def[key].CopyFrom(encode_signature(cut.signature))
    encode_cut(cut, meta_graph.graph_def)
    write_saved_model(path, [meta_graph])


def add_start_up(cut: Cut, variables: dict[Node, TensorData]) -> tuple[list[Node], dict[Node, Path]]:
    """Append the nodes that fill tables, and that tell variables where their assets now lie.

    Return them, and the file for each node that a loader is to feed. The old paths in `variables` are blanked.
    """
    graph = cut.graph
    tables = {id(table): (node, table) for node, table in cut.tables().items()}  # several nodes may mean one
    start_up = [add_table_loader(graph, node, table) for node, table in tables.values()]
    assets = {graph.by_name[name.partition(":")[0]]: file for name, file in cut.assets.items()}
    for node, file in cut.asset_variables().items():
        asset = add_constant(graph, f"{node.name}/path", b"", dtypes.string)
        op, types = ("AssignVariableOp", "dtype") if node.op == "VarHandleOp" else ("Assign", "T")
        start_up.append(add(graph, f"{node.name}/load", op, [node.output(), asset], **{types: dtypes.string}))
        assets[asset.node], variables[node] = file, BLANK
    return start_up, assets


def add_main_op(graph: Graph, start_up: list[Node], meta_graph: Any) -> None:
    if start_up:
        main_op = add(graph, "init_all_tables", "NoOp")
        main_op.controls = start_up
        meta_graph.collection_def[MAIN_OP_COLLECTION].node_list.value.append(main_op.name)


def add_saver(graph: Graph, variables: Mapping[Node, TensorData], meta_graph: Any) -> None:
    """Append the nodes that save and restore variables under their own names, and describe both in the MetaGraph."""
    default = add_constant(graph, "save/filename", b"model", dtypes.string)
    prefix = add(graph, "save/Const", "PlaceholderWithDefault", [default], dtype=dtypes.string, shape=SCALAR).output()
    keys = add_constant(graph, "save/tensor_names", [node.name.encode() for node in variables], dtypes.string)
    where = [prefix, keys, add_constant(graph, "save/shape_and_slices", [b""] * len(variables), dtypes.string)]
    types = [data.dtype for data in variables.values()]
    restore = add(graph, "save/RestoreV2", "RestoreV2", where, dtypes=types)
    restore_all = add(graph, "save/restore_all", "NoOp")
    contents = []
    for index, (node, dtype) in enumerate(zip(variables, types, strict=True)):
        handle, is_resource = node.output(), node.op == "VarHandleOp"
        operands, name = [handle, restore.output(index)], f"save/{node.name}"
        if is_resource:
            assign = add(graph, f"{name}/Assign", "AssignVariableOp", operands, dtype=dtype)
            read = add(graph, f"{name}/read", "ReadVariableOp", [handle], dtype=dtype)
        else:
            assign = add(graph, f"{name}/Assign", "Assign", operands, T=dtype, validate_shape=False)
            read = add(graph, f"{name}/read", "Identity", [handle], T=dtype)
        restore_all.controls.append(assign)
        contents.append(read.output())
        described = message_class("VariableDef")(
            variable_name=handle.name,
            initializer_name=assign.name,
            snapshot_name=read.output().name,
            is_resource=is_resource,
        )
        meta_graph.collection_def["variables"].bytes_list.value.append(described.SerializeToString())
    saved = add(graph, "save/control_dependency", "Identity", [prefix], T=dtypes.string)
    saved.controls.append(add(graph, "save/SaveV2", "SaveV2", [*where, *contents], dtypes=types))
    saver = meta_graph.saver_def
    saver.filename_tensor_name, saver.save_tensor_name = prefix.name, saved.output().name
    saver.restore_op_name, saver.version = restore_all.name, saver.V2
