"""Copy a source graph, with the batch size taken out of its placeholders and its constant shapes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.formats.stored_model import StoredModel
from thawgraph.ir import names
from thawgraph.ir.graph import Graph, Node, TensorData, Value, callees
from thawgraph.model.dry_run import dry_run
from thawgraph.model.readers import readers
from thawgraph.passes.frames import PLACEHOLDERS, reachable, skip_identities
from thawgraph.shapes import UNKNOWN, Shape

_SHAPE_AND_DATA_PORTS = {"Reshape": (1, 0), "Conv2DBackpropInput": (0, 2), "Conv3DBackpropInputV2": (0, 2)}
_ELEMENT_SHAPE_PORTS = {"TensorListReserve": 0, "TensorListFromTensor": 1, "TensorListStack": 1, "TensorListGetItem": 2}


def with_open_batch(shape: Shape) -> Shape:
    return shape.replace(0, UNKNOWN) if shape.dims else shape


class Strategy(NamedTuple):
    prefers_first_axis: bool  # [T, 1, C] may be T rows of each example, or have time first
    zero_states: Mapping[str, Array]  # by node name, the zeros that are to get a row for each example


def zero_states(stored: StoredModel, size: int) -> dict[str, Array]:
    """Find the zeros with `size` rows, with which a recurrent network starts."""

    def is_literal(node: Node) -> bool:
        return not node.controls and node.op in ("Const", "Fill", "ConcatV2", "Pack", "ExpandDims")

    def sources(node: Node) -> list[Node]:
        return [value.node for value in node.inputs] if is_literal(node) else []

    nodes = [
        n for n in stored.graph.nodes if n.op in ("Const", "Fill") and all(map(is_literal, reachable([n], sources)))
    ]
    found = zip(nodes, dry_run(stored, {}, [node.output() for node in nodes]).outputs, strict=True)
    return {
        node.name: value.value()
        for node, value in found
        if value.const is not None and value.dtype.is_floating and value.const.ndim > 1
        if len(value.const) == size and not value.const.any()
    }


class BatchRewrite:
    """A guess at the graph for any batch size, in `graph`. Only running it shows whether the guess is right."""

    def __init__(self, source: Graph, batched: Sequence[Value], size: int, planned: Graph, strategy: Strategy) -> None:
        self._size, self._strategy, self._source = size, strategy, source
        self._bodies: dict[str, Graph] = {}
        self._functions = ChainMap(self._bodies, cast("dict[str, Graph]", source.functions))  # only read
        self._known_shapes = {
            node.name: node.outputs[0].shape
            for node in planned.walk()
            if node.origin in _SHAPE_AND_DATA_PORTS and node.op != "Const" and node.outputs
        }
        self.graph = self._rewrite(source, batched)

    def _rewrite(self, source: Graph, batched: Sequence[Value]) -> Graph:
        graph, copies = _copy(source, self._functions)
        if source is self._source:
            self._open_zero_states(graph, copies[batched[0].node].output(batched[0].index))
        for node in list(graph.nodes):
            self._open_element_shape(graph, node)
        read_by = readers(graph)
        roots = [copies[value.node] for value in batched]
        dependent = reachable(roots, lambda node: [reader for value in node.outputs for reader in read_by[value]])
        is_dependent = set(dependent).__contains__
        for node in dependent:
            node.attrs.pop("_output_shapes", None)
            if node.op in (*PLACEHOLDERS, "EnsureShape") and isinstance(shape := node.attrs.get("shape"), Shape):
                node.attrs["shape"] = with_open_batch(shape) if shape.dims and shape[0] == self._size else shape
            elif (ports := _SHAPE_AND_DATA_PORTS.get(node.op)) and len(node.inputs) > max(ports):
                if is_dependent(node.inputs[ports[1]].node):
                    self._open_shape(graph, node, ports, is_computed=is_dependent(node.inputs[ports[0]].node))
            else:
                self._rewrite_callees(node, [is_dependent(value.node) for value in node.inputs])
        return graph

    def _rewrite_callees(self, node: Node, is_batched: list[bool]) -> None:
        for name in callees(node, self._source.functions):
            if name not in self._bodies:
                body = self._bodies[name] = self._source.functions[name]  # first the old one, in case it recurses
                flags = is_batched[len(is_batched) - len(body.inputs) :]  # an If's first input is its predicate
                is_loop = "While" in node.op  # whose variables all may come to depend on the batch
                arguments = [value for value, flag in zip(body.inputs, flags, strict=False) if flag or is_loop]
                self._bodies[name] = self._rewrite(body, arguments)

    def _open_zero_states(self, graph: Graph, batched: Value) -> None:
        opened = {}
        for name, zeros in self._strategy.zero_states.items():
            node, dtype = graph.by_name[name], dtypes.from_numpy(zeros.dtype)
            shape = _shape_like(graph, node, batched, zeros.shape[1:], dtypes.int32)
            opened[node] = _add(graph, node, "Fill", [shape, _constant(graph, node, 0, dtype)], T=dtype)
        for node in graph.nodes:
            if not node.op.startswith("Assign"):  # a variable's initial value
                node.inputs = [opened.get(value.node, value) for value in node.inputs]

    def _open_element_shape(self, graph: Graph, node: Node) -> None:
        """Let a TensorArray or a list, which holds a batch for each time step, take any number of rows."""
        if isinstance(shape := node.attrs.get("element_shape"), Shape) and shape.dims and shape[0] == self._size:
            node.attrs["element_shape"] = with_open_batch(shape)
        if (port := _ELEMENT_SHAPE_PORTS.get(node.op)) is not None and port < len(node.inputs):
            sizes = _constant_items(node.inputs[port])
            if sizes and sizes[0] == self._size:
                node.inputs[port] = _constant(
                    graph, node, [-1, *sizes[1:]], node.inputs[port].node.attrs["value"].dtype
                )

    def _open_shape(self, graph: Graph, node: Node, ports: tuple[int, int], is_computed: bool) -> None:
        shape, data = skip_identities(node.inputs[ports[0]]).node, node.inputs[ports[1]]
        dtype = node.attrs.get("Tshape") or shape.attrs.get("dtype") or dtypes.int32
        sizes = _constant_items(shape.output())
        if sizes and sizes[0] == -1:
            return
        known = None if is_computed or graph.inputs else self._known_shapes.get(node.name)
        if known is not None and known.is_static:
            sizes = list(known.static())
        if sizes and node.op == "Reshape" and -1 not in sizes:
            if (axis := self._batch_axis(sizes)) is not None:
                node.inputs[ports[0]] = _constant(graph, node, [*sizes[:axis], -1, *sizes[axis + 1 :]], dtype)
        elif sizes and sizes[0] == self._size:
            node.inputs[ports[0]] = _shape_like(graph, node, data, sizes[1:], dtype)
        elif shape.op == "Pack" and shape.inputs and _constant_items(shape.inputs[0]) == [self._size]:
            node.inputs[ports[0]] = _shape_like(graph, node, data, shape.inputs[1:], dtype)

    def _batch_axis(self, sizes: list[int]) -> int | None:
        equal = [axis for axis, size in enumerate(sizes) if size == self._size]
        multiples = [axis for axis, size in enumerate(sizes) if size % self._size == 0]
        first = [0] if self._strategy.prefers_first_axis and multiples[:1] == [0] else []
        return next(iter(first + equal + multiples), None)


def _shape_like(graph: Graph, owner: Node, data: Value, rest: Sequence[int | Value], dtype: dtypes.DType) -> Value:
    """Return a shape that starts with the first size of `data`, as it is at run time."""
    zero = _constant(graph, owner, 0, dtypes.int32)
    data_type = names.declared(data, graph).dtype if data.dtype is dtypes.unknown else data.dtype
    sizes = _add(
        graph, owner, "Shape", [data], out_type=dtype, **({} if data_type is dtypes.unknown else {"T": data_type})
    )
    batch = _add(
        graph, owner, "GatherV2", [sizes, zero, zero], Tparams=dtype, Tindices=dtypes.int32, Taxis=dtypes.int32
    )
    others = [_constant(graph, owner, item, dtype) if isinstance(item, int) else item for item in rest]
    return _add(graph, owner, "Pack", [batch, *others], N=1 + len(others), T=dtype)


def _copy(source: Graph, functions: Mapping[str, Graph]) -> tuple[Graph, dict[Node, Node]]:
    graph = Graph(source.name, functions, source.producer)
    copies = {value.node: graph.add_input(value.node.name, value.dtype).node for value in source.inputs}
    for node in source.nodes:
        copies[node] = graph.add(Node(node.name, node.op, (), dict(node.attrs), (), node.device))

    def copied(value: Value) -> Value:
        return copies[value.node].output(value.index)

    for node in source.nodes:
        copies[node].inputs = list(map(copied, node.inputs))
        copies[node].controls = [copies[control] for control in node.controls]
        for value in node.outputs:
            copied(value).uses = value.uses
    graph.outputs, graph.targets = list(map(copied, source.outputs)), [copies[node] for node in source.targets]
    return graph, copies


def _constant_items(value: Value) -> list[Any] | None:
    data = value.node.attrs.get("value")
    return data.array.ravel().tolist() if isinstance(data, TensorData) else None


def _add(graph: Graph, owner: Node, op: str, inputs: Sequence[Value], **attrs: Any) -> Value:
    name = f"{owner.name}/any_batch_{len(graph.nodes)}"
    return graph.add(Node(name, op, inputs, attrs)).output()


def _constant(graph: Graph, owner: Node, value: Any, dtype: dtypes.DType) -> Value:
    return _add(graph, owner, "Const", (), value=TensorData.of(np.array(value, dtype.numpy)), dtype=dtype)
