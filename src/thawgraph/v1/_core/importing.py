"""`import_graph_def`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from thawgraph import dtypes
from thawgraph.errors import ThawgraphError
from thawgraph.formats.graph_def import graph_from_message
from thawgraph.formats.nodes import is_index
from thawgraph.ir import graph as ir, names
from thawgraph.passes.frames import ENTERS
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.graph import Graph, get_default_graph
from thawgraph.v1._core.import_checks import check_nodes
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import COLOCATED


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> Any:
    """Copy a `GraphDef` into the default graph, under the scope `name`, which is "import" unless given.

    `input_map` puts tensors in place of some of its own. The imported nodes may not touch files; see `Session`.
    """
    if not hasattr(graph_def, "node") or not hasattr(graph_def, "SerializeToString"):
        raise TypeError(f"expected a GraphDef, not {type(graph_def).__name__}. Read a file with its ParseFromString")
    if isinstance(return_elements, str) or not all(isinstance(each, str | bytes) for each in return_elements or ()):
        raise TypeError("return_elements must be a list of names")
    if not isinstance(input_map, Mapping | None) or not all(isinstance(key, str | bytes) for key in input_map or ()):
        raise TypeError("input_map must be a dict from names to tensors")
    try:
        source = graph_from_message(graph_def)
    except ThawgraphError as error:
        raise ValueError(str(error)) from None
    return import_source(source, input_map, return_elements, name)


def import_source(
    source: ir.Graph,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
) -> Any:
    """Move the nodes of a graph that was just read into the default graph."""
    check_nodes(source)
    wanted = [_find(source, element, "return_elements", bare_is_node=True) for element in return_elements or ()]
    with name_scope(name, "import", list((input_map or {}).values())):
        graph = get_default_graph()
        graph._check_not_finalized()
        _check_functions(source, graph)
        replacements = _replacements(source, input_map or {}, graph)
        with graph._lock:
            _move(source, graph, replacements)
    if return_elements is None:
        return None
    found = [replacements.get(item, item) for item in wanted]
    return [graph._tensor_of(item) if isinstance(item, ir.Value) else graph._operation_of(item) for item in found]


def _check_functions(source: ir.Graph, graph: Graph) -> None:
    """A function's name is all that its callers know of it, so two of one name must be the same."""
    for library in graph._functions.maps:
        for name in library.keys() & source.functions.keys():
            ours, theirs = (getattr(each, "function_def", None) for each in (library, source.functions))
            if ours is None or theirs is None or ours(name) != theirs(name):
                raise ValueError(f"the graph already has another function named {name!r}")


def _find(source: ir.Graph, name: str | bytes, argument: str, bare_is_node: bool) -> Any:
    name = name if isinstance(name, str) else name.decode()
    node_name, colon, index = name.removeprefix("^").partition(":")
    if (node := source.by_name.get(node_name)) is not None:
        if name.startswith("^") or (bare_is_node and not colon):
            return node
        types = names.output_dtypes(node, source)
        if is_index(index or "0") and int(index or 0) < (len(node.outputs) + 1 if types is None else len(types)):
            return node.output(int(index or 0))
    raise ValueError(f"{name!r} of {argument} is not in the GraphDef")


def _replacements(source: ir.Graph, input_map: Mapping[str, Any], graph: Graph) -> dict[Any, Any]:
    replacements: dict[Any, Any] = {}
    for key, given in input_map.items():
        old = _find(source, key, "input_map", bare_is_node=False)
        if isinstance(old, ir.Node):
            replacements[old] = graph._as_operation(given)._node
            continue
        declared = names.declared(old, source).dtype
        wants_variable = old.node.op in ("Variable", "VariableV2", "VarHandleOp")
        new = graph._own(convert(given, name="_inputs" if graph.get_name_scope() else "inputs", as_ref=wants_variable))
        if declared not in (dtypes.unknown, new._value.dtype):
            raise ValueError(f"input_map gives {new!r} for {key!r}, which is {declared}")
        replacements[old] = new._value
    return replacements


def _move(source: ir.Graph, graph: Graph, replacements: Mapping[Any, Any]) -> None:
    builder, prefix = graph._builder, graph._builder.scopes.prefix
    renamed = {}
    for node in source.nodes:
        is_taken = prefix + node.name in graph._ir.by_name
        renamed[node.name] = builder.unique_name(node.name) if is_taken else prefix + node.name
        while is_taken and renamed[node.name].removeprefix(prefix) in source.by_name:
            renamed[node.name] = builder.unique_name(node.name)
    frames: dict[bytes, bytes] = {}
    for node in source.nodes:
        node.name = renamed[node.name]
        # The current dependencies go on the nodes that all others follow, since no control edge may enter a loop.
        is_first = all(value in replacements for value in node.inputs)
        node.inputs = [replacements.get(value, value) for value in node.inputs]
        node.controls = [replacements.get(control, control) for control in node.controls]
        node.controls += builder._controls(node.inputs) if is_first else []
        if isinstance(groups := node.attrs.get("_class"), list):
            members = (group.removeprefix(COLOCATED).decode(errors="replace") for group in groups)
            node.attrs["_class"] = [COLOCATED + renamed[member].encode() for member in members if member in renamed]
        if node.op in ENTERS and isinstance(frame := node.attrs.get("frame_name"), bytes):
            # TensorFlow tells loops apart by this name, so a second copy of one needs its own.
            node.attrs["frame_name"] = frames.setdefault(frame, f"{node.name}/frame".encode())
        graph._marks.place(graph._operation_of(node))
        graph._ir.add(node)
    graph._imported.update(renamed.values())
    if source.functions:
        graph._functions.maps.append(source.functions)  # type: ignore[arg-type]
    if (flow := builder.scopes.flow) is not None:
        flow.admit_imported(builder, source.nodes)
    builder.adopt(source.nodes)
