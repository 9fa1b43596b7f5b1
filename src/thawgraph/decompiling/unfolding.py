"""Make the graph that the source will mirror: calls inlined, control flow nested, and every op as it was written."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from thawgraph import dtypes
from thawgraph.building.annotation import annotate_imported
from thawgraph.decompiling.respelling import respelled
from thawgraph.errors import UnsupportedError
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir import registry
from thawgraph.ir.graph import Graph, Node, TensorData, Value
from thawgraph.model.dry_run import tensors
from thawgraph.passes.branches import ABSENT
from thawgraph.passes.control_flow import HANDLERS
from thawgraph.passes.dead_code import remove_dead_code
from thawgraph.passes.missing import check_complete
from thawgraph.passes.simplify import Setting, Simplifier
from thawgraph.passes.structure import structure
from thawgraph.shapes import Shape
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.resources import resource_key

# Attributes that change no result, but without which TensorFlow does not build the op.
DEMANDED = frozenset({"output_shapes", "output_types", "shape", "element_dtype", "unique", "var_name", "T"})
_PYTHON_CALLS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


def unfold(cut: Cut) -> Graph:
    """Return a private copy from the inputs, and then the assets, to the outputs.

    Bodies are closures: they use outer values directly. What they capture ends the inputs of their If, Case or
    While. The nodes of variables and tables belong to no graph's list, since they are written where first needed.
    """
    feeds = [*cut.inputs.values(), *tensors(cut.graph, cut.assets)]
    structured = structure(cut.graph, feeds, list(cut.outputs.values()), cut.graph.targets)
    top = _Copier(Setting(_no_context, HANDLERS), structured, {})
    facts = [(info.dtype, info.shape) for info in cut.signature.inputs.values()]
    facts += [(dtypes.string, Shape(()))] * len(cut.assets)
    arguments = [top.graph.add_input(value.node.name, *known) for value, known in zip(feeds, facts, strict=True)]
    top.graph.outputs = top.inline(structured, arguments)
    check_complete(remove_dead_code(top.graph))
    _close(top.graph, {})
    return top.graph


def is_resource(node: Node) -> bool:
    """Whether the node stands for a variable, a table or the like, which outlives a run."""
    op = registry.find(node.op)
    return op is not None and op.state == "handle"


def own_inputs(node: Node) -> list[Value]:
    """Return the inputs, less those that only the bodies use."""
    if node.op == "While":
        return node.inputs[: len(node.attrs["body"].inputs)]
    return node.inputs[:1] if node.op in ("If", "Case") else node.inputs


def appended(graph: Graph, name: str, op: str, inputs: Sequence[Value] = (), **attrs: Any) -> Node:
    graph.nodes.append(node := _annotated(Node(name, op, inputs, attrs), graph))
    return node


def _annotated(node: Node, graph: Graph) -> Node:
    op = registry.find(node.op)
    assert op is not None
    node.attrs = {key: node.attrs[key] for key in DEMANDED & op.ignored & node.attrs.keys()} | op.bind(
        node.attrs, node.inputs
    )
    annotate_imported([node], graph)
    return node


def _no_context(node_name: str) -> NoReturn:
    raise AssertionError("nothing is computed here")


class _Copier(Simplifier):
    """Inlines and infers as the planner does, but does not fold, merge or expand."""

    takes_internal_ops = False

    def __init__(self, setting: Setting, like: Graph, resources: dict[Hashable, Node]) -> None:
        super().__init__(setting, like, {})
        self._resources = resources

    def child(self) -> Simplifier:
        inner = _Copier(self.setting, self.graph, self._resources)
        inner.name, inner.origin = self.name, self.origin
        return inner

    def argument(self, like: Value, shape: Shape | None = None) -> Value:
        value = self.graph.add_input(like.node.name, like.dtype, like.shape if shape is None else shape)
        if shape is None:
            value.is_ref, value.resource = like.is_ref, like.resource
            value.const, value.partial = like.const, like.partial
        return value

    def read(self, value: Value) -> Value:
        return value

    def _constant(self, data: TensorData) -> Value:
        node = self.append("Const", (), {"value": data, "dtype": data.dtype})
        value = node.output()
        value.dtype, value.shape, value.const = data.dtype, Shape(data.array.shape), data.array
        return value

    def add(self, op_name: str, inputs: Sequence[Value], attrs: dict[str, Any]) -> list[Value]:
        if "Tcond" in attrs and inputs and inputs[0].shape.rank is None:  # unlike `tf.cond`, If takes any tensor
            inputs = [self.ToBool(inputs[0]), *inputs[1:]]
        if handler := self.setting.handlers.get(op_name):
            return handler(self, inputs, attrs)
        op = registry.find(op_name)
        assert op is not None
        if op.kept_functions or op_name in _PYTHON_CALLS:
            raise UnsupportedError("it keeps a function, which cannot be decompiled. Name its outputs as inputs")
        if op_name in ("Const", "HostConst"):
            return [self._constant(op.bind(attrs, inputs)["value"])]
        if (results := respelled(self, op_name, inputs, op.bind(attrs, inputs))) is not None:
            return results
        node = _annotated(self._node(op_name, inputs, attrs), self.graph)
        if not is_resource(node):
            self.graph.nodes.append(node)
            return node.outputs
        key = (op_name in VARIABLE_OPS or op_name, resource_key(node))
        return self._resources.setdefault(key, node).outputs


def _close(graph: Graph, moved: dict[Value, Value]) -> None:
    for node in graph.nodes:
        node.inputs = [moved.get(value, value) for value in node.inputs]
        if node.op == "While":
            _close_loop(node, moved)
        elif node.op in ("If", "Case"):
            for body in node.bodies():
                moved.update(zip(body.inputs, node.inputs[1:], strict=True))
                body.inputs = []
                if not node.outputs:  # a branch must return something, for others to wait on
                    body.outputs = [_truth(body, node.name)]
            if not node.outputs:
                node.output().dtype = dtypes.bool_
        for body in node.bodies():
            _close(body, moved)
    graph.outputs = [moved.get(value, value) for value in graph.outputs]
    for node in graph.nodes:
        if node.op == ABSENT:  # never used at run time, so any value will do
            node.op, node.attrs = "Const", {"value": TensorData.of(np.array(False)), "dtype": dtypes.bool_}
            node.output().dtype = dtypes.bool_


def _close_loop(node: Node, moved: dict[Value, Value]) -> None:
    cond, body = node.attrs["cond"], node.attrs["body"]
    varying = [i for i, value in enumerate(body.inputs) if body.outputs[i] is not value]
    varying.sort(key=lambda i: (body.inputs[i].dtype.kind, body.inputs[i].shape.rank) != ("int", 0))  # counters first
    steady = [i for i, value in enumerate(body.inputs) if body.outputs[i] is value]
    for i in steady:
        moved.update(dict.fromkeys((cond.inputs[i], body.inputs[i], node.outputs[i]), node.inputs[i]))
    node.inputs = [node.inputs[i] for i in varying + steady]
    for values in (cond.inputs, body.inputs, body.outputs, node.outputs):
        values[:] = [values[i] for i in varying]
    if not varying:  # it changes only state, but a loop needs a variable
        node.inputs.insert(0, _truth(Graph(), "unused"))
        cond.add_input("unused", dtypes.bool_)
        body.outputs.append(body.add_input("unused", dtypes.bool_))
        node.output().dtype = dtypes.bool_
    for index, value in enumerate(node.outputs):
        value.index = index


def _truth(graph: Graph, name: str) -> Value:
    return appended(graph, name, "Const", value=TensorData.of(np.array(True)), dtype=dtypes.bool_).output()
