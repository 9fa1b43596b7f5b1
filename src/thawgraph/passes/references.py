"""Follow TF1's ref variables through a source graph, where an edge can carry the variable rather than its value."""

from __future__ import annotations

from collections.abc import Iterable

from thawgraph.ir import registry
from thawgraph.ir.graph import Node
from thawgraph.passes.frames import ALIASES, SWITCHES, reachable


def forwards_ref(node: Node) -> bool:
    """Whether the node's output is the very variable that it was given, as with Assign."""
    op = registry.find(node.op)
    return op is not None and op.takes_refs and op.state is not None and any(port.is_ref for port in op.outputs)


def assigned_constants(nodes: Iterable[Node]) -> dict[Node, bool]:
    """Find the variables that freezing made Const but that nodes still update, and whether each keeps its shape."""
    found: dict[Node, bool] = {}
    roots: dict[Node, Node] = {}
    for node in nodes:
        op = registry.find(node.op)
        if op is None or not op.takes_refs or op.state is None:
            continue
        for value, is_ref in zip(node.inputs, op.ref_inputs(node.attrs), strict=False):
            if is_ref and (root := _variable_behind(value.node, roots)).op == "Const":
                found[root] = found.get(root, True) and node.attrs.get("validate_shape", True)
    return found


def _variable_behind(node: Node, roots: dict[Node, Node]) -> Node:
    """`roots` keeps the answers so far, or a chain of assignments would be walked anew from each of its links."""

    def step(node: Node) -> list[Node]:
        passes_on = node.op in ALIASES or node.op in SWITCHES or forwards_ref(node)
        return [node.inputs[0].node] if passes_on and node.inputs and node not in roots else []

    chain = reachable([node], step)
    root = roots.get(chain[-1], chain[-1])
    roots.update(dict.fromkeys(chain, root))
    return root
