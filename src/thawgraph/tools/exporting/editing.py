"""Small edits of a copy of a source graph. The result is a source graph again: named, and ready to be written."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import DType
from thawgraph.ir.graph import Graph, Node, TensorData, Value, callees
from thawgraph.limits import paced
from thawgraph.passes.frames import ENTERS, EXITS, MERGES, NEXT_ITERATIONS, SWITCHES, predecessors, reachable

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
FLOW = SWITCHES | ENTERS | MERGES | EXITS | NEXT_ITERATIONS  # the skeleton of TF1's loops and branches
# Hints about other nodes or about shapes. An edit makes them stale, and then TensorFlow refuses the graph.
HANDLE_HINTS = ("_output_shapes", "_handle_dtypes", "_handle_shapes", "_read_only_resource_inputs")
_HINTS = ("_class", *HANDLE_HINTS)


def needed_nodes(graph: Graph, roots: Iterable[Node], fed: Container[Value] = ()) -> list[Node]:
    """Return these nodes and all that must run before them, in the graph's order."""
    needed = set(reachable(roots, lambda node: predecessors(node, fed)))
    return [node for node in graph.nodes if node in needed]


def copy_graph(source: Graph) -> Graph:
    """Return a copy of a graph or a function's body, without devices and hints. It shares the tensors."""
    graph = Graph(source.name, source.functions, source.producer)
    values = {value: graph.add_input(value.node.name, value.dtype) for value in source.inputs}
    copies = copy_nodes(source.nodes, graph, values)
    graph.outputs = [values.get(value) or copies[value.node].output(value.index) for value in source.outputs]
    graph.targets = [copies[node] for node in source.targets]
    return graph


def copy_nodes(nodes: Sequence[Node], graph: Graph, outer: Mapping[Value, Value], prefix: str = "") -> dict[Node, Node]:
    """Append copies of nodes. `outer` gives what takes the place of any tensor, and of all that they do not make."""
    copies = {}
    for node in paced(nodes):
        attrs = {key: value for key, value in node.attrs.items() if key not in _HINTS}
        copies[node] = graph.add(Node(free_name(graph, prefix + node.name), node.op, (), attrs))
    for node, copy in copies.items():
        copy.inputs = [outer.get(value) or copies[value.node].output(value.index) for value in node.inputs]
        copy.controls = [copies.get(control) or outer[control.output()].node for control in node.controls]
    return copies


def carried(node: Node, *keys: str) -> dict[str, Any]:
    """Return these attributes of a node, for the one that it becomes. A file may leave out types that inputs settle."""
    return {key: node.attrs[key] for key in keys if key in node.attrs}


def free_name(graph: Graph, wanted: str, taken: Container[str] = ()) -> str:
    name, number = wanted, 0
    while name in graph.by_name or name in taken:
        number += 1
        name = f"{wanted}_{number}"
    return name


def add(graph: Graph, name: str, op: str, inputs: Sequence[Value] = (), /, **attrs: Any) -> Node:
    """Append a node under this name, or a numbered one."""
    return graph.add(Node(free_name(graph, name), op, inputs, attrs))


def add_constant(graph: Graph, name: str, value: Any, dtype: DType) -> Value:
    data = TensorData.of(np.asarray(value, dtype.numpy), dtype)
    return add(graph, name, "Const", dtype=dtype, value=data).output()


def become(node: Node, op: str, inputs: Sequence[Value] = (), /, **attrs: Any) -> None:
    """Change what a node does. It keeps its name, its readers and its control inputs."""
    node.op, node.origin, node.inputs, node.attrs = op, op, list(inputs), attrs


def redirect(graph: Graph, replacements: Mapping[Value, Value]) -> None:
    for node in graph.nodes:
        node.inputs = [replacements.get(value, value) for value in node.inputs]


def keep_only(graph: Graph, nodes: Iterable[Node]) -> None:
    graph.nodes = list(nodes)
    graph.by_name = {node.name: node for node in graph.nodes}


def with_called_nodes(nodes: Iterable[Node], graph: Graph) -> list[Node]:
    """Return these nodes, and those of all the functions that they call."""
    found, seen = list(nodes), set[str]()
    for node in found:  # which grows
        for name in callees(node, graph.functions):
            if name not in seen:
                seen.add(name)
                found += graph.functions[name].nodes
    return found
