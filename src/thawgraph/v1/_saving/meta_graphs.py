"""`export_meta_graph` and `import_meta_graph`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from thawgraph.errors import ThawgraphError
from thawgraph.formats.debug_info import beside_meta_graph, write_source_lines
from thawgraph.formats.graph_def import graph_from_message
from thawgraph.formats.writing import encode_graph
from thawgraph.proto import message_class
from thawgraph.v1._core.errors import translated
from thawgraph.v1._core.graph import Graph, get_default_graph
from thawgraph.v1._core.importing import import_source
from thawgraph.v1._core.tensor import COLOCATED
from thawgraph.v1._saving.files import AnyPath, read_message, write_graph
from thawgraph.v1._saving.saveables import all_saveable
from thawgraph.v1._saving.saver import Saver
from thawgraph.v1._saving.scoping import scoped
from thawgraph.v1._saving.stored_collections import load_collection, store_collection

_UNBOUND = "$unbound_inputs_"  # leads the name of an input that lay outside the exported scope


def export_meta_graph(
    filename: AnyPath | None = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Iterable[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
    **kwargs: Any,
) -> Any:
    """Return a graph and its collections as a `MetaGraphDef`, and write it if given a file name."""
    graph = get_default_graph() if graph is None else graph
    meta_graph = message_class("MetaGraphDef")()
    meta_graph.meta_info_def.SetInParent()
    for field, given in (("meta_info_def", meta_info_def), ("graph_def", graph_def), ("saver_def", saver_def)):
        if given is not None:
            getattr(meta_graph, field).MergeFromString(given.SerializeToString())
    if graph_def is None:
        encode_graph(graph._ir, into=meta_graph.graph_def)
    for node in meta_graph.graph_def.node if clear_devices else ():
        node.device = ""
    for key in graph.get_all_collection_keys() if collection_list is None else collection_list:
        store_collection(key, graph.get_collection(key), meta_graph, export_scope)
    if export_scope:
        _keep_scope(meta_graph, scoped("", export_scope), kwargs.get("unbound_inputs_col_name", "unbound_inputs"))
    if filename:
        write_graph(meta_graph, *os.path.split(os.fsdecode(filename)), as_text=as_text)
        if save_debug_info:
            _save_source_lines(graph, filename, export_scope)
    return meta_graph


def _save_source_lines(graph: Graph, meta_file: AnyPath, export_scope: str | None) -> None:
    """Write the lines that made each operation beside a MetaGraph's file, with the ending ".debug"."""
    prefix = scoped("", export_scope)
    lines = {name.removeprefix(prefix): stack for name, stack in graph._source_lines.items() if name.startswith(prefix)}
    with translated():
        write_source_lines(beside_meta_graph(Path(os.fsdecode(meta_file))), lines)


def _keep_scope(meta_graph: Any, prefix: str, unbound_key: str) -> None:
    nodes, unbound = meta_graph.graph_def.node, dict[str, None]()
    for index in reversed([index for index, node in enumerate(nodes) if not node.name.startswith(prefix)]):
        del nodes[index]
    for node in nodes:
        node.name = node.name.removeprefix(prefix)
        for index, reference in enumerate(node.input):
            caret, name = "^" * reference.startswith("^"), reference.removeprefix("^")
            node.input[index] = caret + (name.removeprefix(prefix) if name.startswith(prefix) else _UNBOUND + name)
            unbound.update({} if name.startswith(prefix) else {node.input[index]: None})
        if "_class" in node.attr:
            groups, inside = node.attr["_class"].list.s, COLOCATED + prefix.encode()
            groups[:] = [COLOCATED + group.removeprefix(inside) for group in groups if group.startswith(inside)]
    if unbound and unbound_key:
        meta_graph.collection_def[unbound_key].bytes_list.value[:] = map(str.encode, unbound)


def import_meta_graph(
    meta_graph_or_file: Any, clear_devices: bool = False, import_scope: str | None = None, **kwargs: Any
) -> Saver | None:
    """Add a MetaGraph's nodes and collections to the default graph. Return its saver, or None without variables.

    It also takes `input_map`, as `import_graph_def` does. The imported nodes may touch no files but the checkpoints
    that are passed to the saver.
    """
    is_message = hasattr(meta_graph_or_file, "graph_def")
    meta_graph = meta_graph_or_file if is_message else read_message("MetaGraphDef", meta_graph_or_file)
    graph = kwargs.pop("graph", None) or get_default_graph()
    with graph.as_default():
        scope = import_nodes(meta_graph, clear_devices, import_scope, **kwargs)
        return saver_of(meta_graph, scope)


def saver_of(meta_graph: Any, scope: str) -> Saver | None:
    if meta_graph.saver_def.restore_op_name:
        return Saver(saver_def=meta_graph.saver_def, name=scope)
    return Saver() if all_saveable(get_default_graph(), scope or None) else None


def import_nodes(
    meta_graph: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    input_map: Mapping[str, Any] | None = None,
    unbound_inputs_col_name: str = "unbound_inputs",
    restore_collections_predicate: Callable[[str], bool] = lambda key: True,
) -> str:
    """Return the name scope in which the nodes now lie, without a final slash."""
    graph, graph_def = get_default_graph(), meta_graph.graph_def
    references = (name.removeprefix("^") for node in graph_def.node for name in node.input)
    unbound = sorted({name.partition(":")[0] for name in references if name.startswith(_UNBOUND)})
    if lacking := set(unbound) - {name.removeprefix("^").partition(":")[0] for name in input_map or ()}:
        raise ValueError(f"the MetaGraph was exported from a scope, and input_map must give {sorted(lacking)}")
    # Two messages that are joined read as one. These stand-ins let the edges resolve, and are then left behind.
    stand_ins = message_class("GraphDef")(node=[{"name": name, "op": "_Unbound"} for name in unbound])
    try:
        source = graph_from_message(graph_def.SerializeToString() + stand_ins.SerializeToString())
    except ThawgraphError as error:
        raise ValueError(str(error)) from None
    del source.nodes[len(source.nodes) - len(unbound) :]
    for node in source.nodes if clear_devices else ():
        node.device = ""
    with graph.name_scope(import_scope or graph._builder.scopes.prefix) as prefix:
        import_source(source, input_map, name=prefix)
    scope, variables = prefix.removesuffix("/"), dict[str, Any]()
    for key, collection in sorted(meta_graph.collection_def.items()):
        if key != unbound_inputs_col_name and restore_collections_predicate(key):
            load_collection(key, collection, graph, scope, variables)
    return scope
