"""Spell the variables that last for one call, which is what a frozen graph's assignments write to, as plain tensors."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from thawgraph.ir.graph import Graph, Node, Value
from thawgraph.tools.exporting.onnx_file.state import Handles, StateAsValues

_UPDATES = {"AssignAdd": "AddV2", "AssignSub": "Sub"}
_SCATTERS = {
    f"Scatter{kind}{verb}": f"TensorScatter{verb}"
    for kind in ("", "Nd")
    for verb in ("Update", "Add", "Sub", "Max", "Min")
}


def spell_scratch_variables(graph: Graph) -> None:
    _Variables(Handles(graph, "_ScratchVariable", {"_ReadRef", "Assign", *_UPDATES, *_SCATTERS})).rewrite(graph, {})


class _Variables(StateAsValues):
    def __init__(self, handles: Handles) -> None:
        super().__init__()
        self._handles, self._chosen = handles, set(handles.tame)

    def touched_within(self, node: Node) -> Iterable[Hashable]:
        return self._handles.among(node.inputs, self._chosen)

    def replacement(self, node: Node) -> Sequence[Value] | None:
        if node in self._chosen:
            self.held[node] = node.inputs
            return node.inputs
        if any(node.bodies()) or not (variables := self._handles.among(node.inputs[:1], self._chosen)):
            return None
        self.held[variables[0]] = [self._after(node, *self.held[variables[0]])]
        return self.held[variables[0]]

    def _after(self, node: Node, before: Value) -> Value:
        if node.op in ("_ReadRef", "Assign"):
            return node.inputs[1] if node.op == "Assign" else before
        if node.op in _UPDATES:
            return getattr(self, _UPDATES[node.op])(before, node.inputs[1])
        _, indices, updates = node.inputs
        if "Nd" not in node.op:  # these take row numbers, and may take one update for all
            rows = self.Reshape(indices, [-1])
            updates = self.BroadcastTo(updates, self.Shape(self.GatherV2(before, indices, 0)))
            indices = self.ExpandDims(rows, 1)
            updates = self.Reshape(updates, self.Shape(self.GatherV2(before, rows, 0)))
        policy = node.attrs.get("bad_indices_policy", "")
        return getattr(self, _SCATTERS[node.op])(before, indices, updates, bad_indices_policy=policy)
