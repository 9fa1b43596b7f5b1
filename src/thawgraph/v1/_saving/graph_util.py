"""Edits of a `GraphDef`. Each returns a new one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from thawgraph.formats.graph_def import graph_from_message
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.formats.writing import encode_graph
from thawgraph.ir.graph import TensorData
from thawgraph.v1._core.errors import FailedPreconditionError, translated
from thawgraph.v1._core.graph import Graph
from thawgraph.v1._core.session import Session
from thawgraph.v1._core.tensor import COLOCATED
from thawgraph.v1._core.tensor_shape import TensorShape


def _node_name(reference: str) -> str:
    return reference.removeprefix("^").partition(":")[0]


def _colocated(node: Any) -> list[str]:
    groups = node.attr["_class"].list.s if "_class" in node.attr else ()
    return [group.removeprefix(COLOCATED).decode() for group in groups]


def _with_nodes(graph_def: Any, nodes: Iterable[Any]) -> Any:
    result = type(graph_def)()
    result.node.extend(nodes)
    result.library.CopyFrom(graph_def.library)
    result.versions.CopyFrom(graph_def.versions)
    return result


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """Keep the nodes with these names, and all that they need."""
    if not hasattr(graph_def, "node"):
        raise TypeError(f"expected a GraphDef, not {type(graph_def).__name__}")
    if isinstance(dest_nodes, str):
        raise TypeError("dest_nodes must be a list of names")
    nodes, pending = {node.name: node for node in graph_def.node}, list(dest_nodes)
    if missing := [name for name in pending if name not in nodes]:
        raise AssertionError(f'{missing[0]} is not in graph. Name a node, such as "add", and not its tensor "add:0"')
    kept: set[str] = set()
    while pending:
        if (name := pending.pop()) not in kept and name in nodes:
            kept.add(name)
            pending += [*map(_node_name, nodes[name].input), *_colocated(nodes[name])]
    return _with_nodes(graph_def, (node for node in graph_def.node if node.name in kept))


def convert_variables_to_constants(
    sess: Session,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Collection[str] | None = None,
    variable_names_blacklist: Collection[str] | None = None,
) -> Any:
    """Keep what these nodes need, with the session's values of the variables as constants."""
    from thawgraph.tools.exporting.freeze import freeze_variables
    from thawgraph.tools.resources import resource_of

    with translated():
        graph = graph_from_message(extract_sub_graph(input_graph_def, output_node_names))
    values = {}
    for node in graph.nodes:
        is_listed = variable_names_whitelist is None or node.name in variable_names_whitelist
        if node.op in VARIABLE_OPS and is_listed and node.name not in (variable_names_blacklist or ()):
            held = resource_of(node, sess._state)
            if held is None or held.value is None:
                raise FailedPreconditionError(None, None, f"the variable {node.name!r} has no value in this session")
            values[node] = TensorData.of(held.value, held.dtype)
    resources = {node.name for node in values if node.op == "VarHandleOp"}
    # An assignment to a frozen ref variable stays, as in TensorFlow, and thawgraph can run it.
    if changed := sorted(resources.intersection(freeze_variables(graph, values))):
        raise ValueError(f"cannot freeze {changed}, which the outputs change. Name them in variable_names_blacklist")
    return encode_graph(graph, graph.nodes)


def remove_training_nodes(input_graph: Any, protected_nodes: Collection[str] | None = None) -> Any:
    """Remove `CheckNumerics` nodes, and those `Identity` nodes that no control edge or colocation involves."""
    nodes = [node for node in input_graph.node if node.name not in (protected_nodes or ())]
    bypassed = {node.name: node.input[0] for node in nodes if node.op == "CheckNumerics"}
    waits = {node.name: [x for x in node.input if x[:1] == "^" and x[1:] not in bypassed] for node in input_graph.node}
    pinned = {name[1:] for names in waits.values() for name in names}
    pinned.update(name for node in input_graph.node for name in _colocated(node))
    bypassed |= {n.name: n.input[0] for n in nodes if n.op == "Identity" and not waits[n.name] and n.name not in pinned}
    result = _with_nodes(input_graph, (node for node in input_graph.node if node.name not in bypassed))
    for node in result.node:
        inputs = [name for name in node.input if not name.startswith("^")]
        for index, name in enumerate(inputs):
            for _ in bypassed:  # a bound, since a damaged graph may have a cycle
                if _node_name(name) not in bypassed:
                    break
                name = inputs[index] = bypassed[_node_name(name)]
        node.input[:] = inputs + waits[node.name]
    return result


def tensor_shape_from_node_def_name(graph: Graph, input_name: str) -> TensorShape:
    """Return the shape of the tensor that a `NodeDef` names as an input."""
    return graph.get_tensor_by_name(input_name if ":" in input_name else f"{input_name}:0").shape
