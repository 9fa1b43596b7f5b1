"""Add dead branches and idle nodes to a GraphDef, and take exactly those out again."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import DType
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.formats.writing import encode_attr
from thawgraph.ir import registry
from thawgraph.ir.graph import FunctionRef, TensorData
from thawgraph.passes.frames import ENTERS, PLACEHOLDERS, SWITCHES, reachable
from thawgraph.tools.renaming.definitions import Scope, keep_items, scopes_of, source_of

_SHARE = 0.1  # of the nodes that can take junk
_DECOYS = ("Neg", "Square", "Tanh", "Sigmoid", "Exp", "Abs")  # all with the output port "y"
_FLOATS = {dtype.number: dtype for dtype in (dtypes.float32, dtypes.float64)}


def add_junk(graph_def: Any, chance: random.Random, new_name: Callable[[], str]) -> list[str]:
    """Return the names of the nodes and functions that were added."""
    writer = _Writer(graph_def, chance, new_name)
    for scope in scopes_of(graph_def):
        writer.fill(scope)
    return writer.added


def remove_junk(graph_def: Any, junk: Container[str]) -> int:
    """Return the number of nodes that went."""
    library = graph_def.library.function
    removed = sum(len(function.node_def) for function in library if function.signature.name in junk)
    keep_items(library, [function for function in library if function.signature.name not in junk])
    for scope in scopes_of(graph_def):
        added = {node.name: node for node in scope.nodes if node.name in junk}
        real = [node for node in scope.nodes if node.name not in junk]
        for node in real:
            wanted = [r for r in node.input if not (r.startswith("^") and r[1:] in added)]
            node.input[:] = [_tapped(reference, added) for reference in wanted]
        keep_items(scope.nodes, real)
        removed += len(added)
    return removed


def _tapped(reference: str, added: dict[str, Any]) -> str:
    """Follow the live side of a dead branch back to the tensor that enters it."""
    for _ in range(2):  # a Merge and its Switch, or one If
        if (node := added.get(source_of(reference))) and node.input:
            reference = node.input[-1 if node.op == "StatelessIf" else 0]
    return reference


class _Writer:
    def __init__(self, graph_def: Any, chance: random.Random, new_name: Callable[[], str]) -> None:
        self._library, self._chance, self._new_name = graph_def.library.function, chance, new_name
        self._branches: dict[DType, dict[str, FunctionRef]] = {}
        self.added: list[str] = []

    def fill(self, scope: Scope) -> None:
        ops = {node.name: node.op for node in scope.nodes}
        free = _outside_control_flow(scope)
        taps = [node for node in free if _can_tap(node, ops)]
        waiters = [node for node in free if node.op not in (*PLACEHOLDERS, *VARIABLE_OPS, "Const")]
        for node in self._some(taps):
            dtype = _FLOATS[node.attr["T"].type]
            node.input[0] = (self._if if scope.function else self._switch)(scope, node.input[0], dtype)
        for node in self._some(waiters or ([] if scope.function else free)):
            idle = self._add(scope, "NoOp")
            if not scope.function and not taps:  # no tensor can pass through a branch, so this waits for one
                idle.input.append("^" + self._switch(scope, self._constant(scope, np.float32(1)), dtypes.float32))
            node.input.append(f"^{idle.name}")

    def _some(self, nodes: list[Any]) -> list[Any]:
        return self._chance.sample(nodes, int(np.ceil(len(nodes) * _SHARE)))

    def _name(self) -> str:
        self.added.append(self._new_name())
        return self.added[-1]

    def _add(self, scope: Scope, op: str, *inputs: str, **attrs: Any) -> Any:
        node = scope.nodes.add(name=self._name(), op=op, input=inputs)
        for key, value in attrs.items():
            encode_attr(value, node.attr[key])
        return node

    def _output(self, scope: Scope, port: str, op: str, *inputs: str, **attrs: Any) -> str:
        name = self._add(scope, op, *inputs, **attrs).name
        return f"{name}:{port}:0" if scope.function else name

    def _constant(self, scope: Scope, value: np.generic) -> str:
        data = TensorData.of(np.asarray(value))
        return self._output(scope, "output", "Const", dtype=data.dtype, value=data)

    def _never(self, scope: Scope) -> str:
        left, right = self._chance.randint(2, 9), self._chance.randint(2, 9)
        *factors, wrong = (self._constant(scope, np.int32(number)) for number in (left, right, left * right + 1))
        product = self._output(scope, "z", "Mul", *factors, T=dtypes.int32)
        return self._output(scope, "z", self._chance.choice(["Equal", "Greater"]), product, wrong, T=dtypes.int32)

    def _decoy(self, scope: Scope, reference: str, dtype: DType) -> str:
        for op in self._chance.choices(_DECOYS, k=self._chance.randint(1, 3)):
            reference = self._output(scope, "y", op, reference, T=dtype)
        return reference

    def _switch(self, scope: Scope, reference: str, dtype: DType) -> str:
        switch = self._add(scope, "Switch", reference, self._never(scope), T=dtype).name
        return self._add(scope, "Merge", switch, self._decoy(scope, f"{switch}:1", dtype), T=dtype, N=2).name

    def _if(self, scope: Scope, reference: str, dtype: DType) -> str:
        if dtype not in self._branches:
            self._branches[dtype] = {
                "then_branch": self._branch(dtype, True),
                "else_branch": self._branch(dtype, False),
            }
        types = {"Tcond": dtypes.bool_, "Tin": [dtype], "Tout": [dtype]}
        return self._output(
            scope, "output", "StatelessIf", self._never(scope), reference, **types, **self._branches[dtype]
        )

    def _branch(self, dtype: DType, is_dead: bool) -> FunctionRef:
        function = self._library.add(signature={"name": self._name()})
        scope = Scope(function.signature.name, function.node_def, function)
        argument = function.signature.input_arg.add(name=self._new_name(), type=dtype.number).name
        result = function.signature.output_arg.add(name=self._new_name(), type=dtype.number).name
        value = self._decoy(scope, argument, dtype) if is_dead else argument
        function.ret[result] = self._output(scope, "output", "Identity", value, T=dtype)
        return FunctionRef(scope.name)


def _outside_control_flow(scope: Scope) -> list[Any]:
    """Within a TF1 loop or branch, a new node would have to be tied to its frame."""
    followers = defaultdict(list)
    for node in scope.nodes:
        for reference in node.input:
            followers[source_of(reference)].append(node.name)
    within = set(reachable((node.name for node in scope.nodes if node.op in SWITCHES | ENTERS), followers.__getitem__))
    return [node for node in scope.nodes if node.name not in within]


def _can_tap(node: Any, ops: dict[str, str]) -> bool:
    """Whether a node's first input is a plain float tensor. A Switch would read a TF1 variable too early."""
    op = registry.find(node.op)
    if op is None or op.state is not None or op.takes_refs or not op.inputs or op.inputs[0].type_attr != "T":
        return False
    if not node.input or node.input[0].startswith("^") or "T" not in node.attr or node.attr["T"].type not in _FLOATS:
        return False
    producer = registry.find(ops.get(source_of(node.input[0]), "Identity"))
    return producer is not None and not any(port.is_ref for port in producer.outputs)
