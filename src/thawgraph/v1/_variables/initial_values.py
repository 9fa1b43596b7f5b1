"""Make an initial value safe to compute: outside any loop, and after the variables that it reads."""

from __future__ import annotations

from typing import TYPE_CHECKING

from thawgraph.ir.graph import Node, Value
from thawgraph.passes import frames
from thawgraph.v1._core.conversion import constant
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor

if TYPE_CHECKING:
    from thawgraph.v1._variables.variable import Variable


def lifted(value: Tensor) -> Tensor:
    """Return a constant of a branch, a loop or a function's body anew, in the current scope."""
    if value.op._node not in value.graph._builder.flows and not value.graph.building_function:
        return value
    if value._value.const is None:
        raise ValueError(f"{value!r} is computed in a branch or loop. Pass a function that makes the initial value")
    return constant(value._value.const, value.dtype, name="initial_value")


def initialized_value(variable: Variable) -> Tensor:
    is_ready = variable.is_initialized()
    with name_scope("cond"):
        if variable._storage._value.is_ref:
            held = raw.Identity(raw.RefSwitch(variable._storage, is_ready)[1], name="read")
        else:
            held = raw.ReadVariableOp(raw.Switch(variable._storage, is_ready)[1], dtype=variable.dtype)
        merged = raw.Merge([raw.Switch(variable.initializer.inputs[1], is_ready)[0], held])[0]
    variable.graph._extensions.setdefault("initialized_values", set()).add(merged._value)
    return merged


def waiting_for_variables(value: Tensor) -> Tensor:
    """Return a copy of the computation that reads `initialized_value()`s, so that one run can initialise all."""
    graph = value.graph
    variables = graph._extensions.get("variables", {})
    safe = graph._extensions.get("initialized_values", ())
    copies: dict[Value, Value] = {}

    def needs(node: Node) -> list[Node]:
        return [x.node for x in node.inputs if x not in safe and x not in variables]

    nodes = frames.reachable([value.op._node], needs)
    if value._value in safe or any(node.op in frames.NEXT_ITERATIONS for node in nodes):
        return value
    for node in frames.inputs_first(nodes):
        if node.op in ("Identity", "ReadVariableOp") and node.inputs[0] in variables:
            if variables[node.inputs[0]].initializer is not None:
                copies[node.output()] = initialized_value(variables[node.inputs[0]])._value
        elif any(x in copies for x in node.inputs):
            inputs = [copies.get(x, x) for x in node.inputs]
            made = graph._builder.make(node.op, inputs, dict(node.attrs), node.name.rpartition("/")[2])
            if graph._is_imported(node.name):  # a copy may touch no more files than its original
                graph._imported.add(made.name)
            copies.update(zip(node.outputs, made.outputs, strict=True))
    return graph._tensor_of(copies.get(value._value, value._value))
