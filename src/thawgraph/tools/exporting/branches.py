"""Remove the branches that a constant predicate never takes."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.ir.graph import Graph, Node, TensorData, Value
from thawgraph.passes import frames
from thawgraph.tools.exporting.editing import add_constant, become, carried, needed_nodes, redirect


def resolve_branches(graph: Graph, outputs: Collection[Value]) -> None:
    """Edit a graph so that nothing alive depends on such a branch. Pruning then removes it."""
    known: dict[Value, Array] = {}  # scalars that are constant wherever they are alive
    dead: set[Value | Node] = set()
    moved: dict[Value, Value] = {}
    decided = []
    for node in frames.inputs_first(graph.nodes):
        if node.op in frames.MERGES:
            alive = [v for v in node.inputs if not _is_dead(v, dead) and v.node.op not in frames.NEXT_ITERATIONS]
            if not alive:
                dead.add(node)
            elif (
                len(alive) == 1
                and any(_is_dead(value, dead) for value in node.inputs)
                and node.output(1) not in outputs
            ):
                index = add_constant(graph, f"{node.name}/index", node.inputs.index(alive[0]), dtypes.int32)
                index.node.controls, moved[node.output(1)] = [node], index
                node.controls = [control for control in node.controls if control not in dead]
                become(node, node.op.replace("Merge", "Identity"), alive, **carried(node, "T"))
        elif any(_is_dead(value, dead) for value in node.inputs) or not dead.isdisjoint(node.controls):
            dead.add(node)
        elif node.op in frames.SWITCHES and node.inputs[1] in known:
            side = int(bool(known[node.inputs[1]]))
            dead.add(node.output(1 - side))
            decided.append((node, side))
        elif node.op in ("If", "StatelessIf") and node.inputs[0] in known:
            branch = node.attrs["then_branch" if known[node.inputs[0]] else "else_branch"]
            _keep_waiting(node, node.inputs[0])
            become(node, "StatefulPartitionedCall", node.inputs[1:], f=branch, **carried(node, "Tin", "Tout"))
        _note_constant(node, known)
    redirect(graph, moved)
    moved = {}
    # A dead tensor that is fetched, or that a Merge of three keeps, is still in use. Its Switch must then stay.
    ends = [*(value.node for value in outputs), *graph.targets]
    used = {value for node in needed_nodes(graph, ends) for value in node.inputs}
    for node, side in decided:
        if node.output(1 - side) not in used and set(outputs).isdisjoint(node.outputs):
            moved[node.output(side)] = node.output(0)
            _keep_waiting(node, node.inputs[1])
            become(node, node.op.replace("Switch", "Identity"), node.inputs[:1], **carried(node, "T"))
    redirect(graph, moved)
    for node in graph.nodes:
        if node.op in frames.IDENTITIES:  # what was a Switch or a Merge has one output now
            del node.outputs[1:]


def _is_dead(value: Value, dead: set[Value | Node]) -> bool:
    return value in dead or value.node in dead


def _keep_waiting(node: Node, predicate: Value) -> None:
    """A predicate that lies in another branch or in a loop also decides whether the node runs at all."""
    sources = frames.reachable([predicate.node], lambda each: frames.predecessors(each, ()))
    if any(each.op in frames.SWITCHES | frames.ENTERS for each in sources):
        node.controls.append(predicate.node)


def _note_constant(node: Node, known: dict[Value, Array]) -> None:
    data = node.attrs.get("value")
    if node.op == "Const" and isinstance(data, TensorData) and data.dtype is dtypes.bool_ and not data.shape:
        known[node.output()] = data.array
    elif node.inputs and node.inputs[0] in known:
        value = known[node.inputs[0]]
        if node.op in ("Identity", "Squeeze", "Switch") or (node.op == "Enter" and node.attrs.get("is_constant")):
            known.update((node.output(index), value) for index in range(2 if node.op == "Switch" else 1))
        elif node.op == "LogicalNot":
            known[node.output()] = np.logical_not(value)
