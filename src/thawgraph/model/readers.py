"""A graph's edges, followed forwards."""

from __future__ import annotations

from collections import defaultdict

from thawgraph.ir.graph import Graph, Node, Value


def readers(graph: Graph) -> defaultdict[Value, list[Node]]:
    """Return the nodes that take each tensor, in the graph's order."""
    found: defaultdict[Value, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for value in node.inputs:
            found[value].append(node)
    return found
