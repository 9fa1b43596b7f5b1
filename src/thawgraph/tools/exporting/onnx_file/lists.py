"""Spell TensorLists with plain tensors. A list is a value, so its parts follow it from node to node."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from thawgraph import dtypes
from thawgraph.ir.graph import Graph, Node, Value
from thawgraph.ops.state.tensor_lists import static_element_shape
from thawgraph.passes.frames import reachable
from thawgraph.passes.speed.editing import LOOPS, add_variable
from thawgraph.shapes import ANY_SHAPE, Shape
from thawgraph.tools.exporting.onnx_file.sequences import Parts, Sequences, element_shape, narrowed, row_shape
from thawgraph.tools.exporting.onnx_file.state import typed_as

_MAKERS = {"EmptyTensorList": 0, "TensorListReserve": 0, "TensorListFromTensor": 1}  # with the element shape's place
_WRITERS = ("TensorListSetItem", "TensorListPushBack")
_READERS = ("TensorListGetItem", "TensorListGather", "TensorListStack", "TensorListLength")


def spell_lists(graph: Graph, is_hasty: bool) -> bool:
    """Return whether any was spelled. That may tell the rank of the elements of others."""
    shapes = {}
    for family, nodes in _families(graph):
        if not nodes or not all(node.op in (*_MAKERS, *_WRITERS, *_READERS) for node in nodes):
            continue
        written = [node.inputs[-1].shape for node in nodes if node.op in _WRITERS]
        written += [row_shape(node.inputs[0]) for node in nodes if node.op == "TensorListFromTensor"]
        declared = [static_element_shape(node.inputs[_MAKERS[node.op]]) for node in nodes if node.op in _MAKERS]
        shape = element_shape(written, functools.reduce(Shape.union, declared or [ANY_SHAPE]), is_hasty)
        is_flat = not any(node.attrs.get("element_dtype") is dtypes.variant for node in nodes)
        if shape.rank is not None and is_flat:
            shapes.update(dict.fromkeys(family, shape))
    _Lists(shapes).rewrite(graph, {})
    return bool(shapes)


def _links(node: Node) -> Iterator[Sequence[Value]]:
    """Yield groups of values that may be versions of one list."""
    if node.op in LOOPS:
        body = node.attrs["body"]
        yield from zip(node.inputs, body.inputs, body.outputs, node.outputs, strict=False)
    elif any(node.bodies()):
        for branch in node.bodies():
            yield from zip([*node.inputs[1:], *node.outputs], [*branch.inputs, *branch.outputs], strict=True)
    else:
        yield [*node.inputs, *node.outputs]


def _families(graph: Graph) -> Iterator[tuple[set[Value], set[Node]]]:
    """Yield the versions of each list, with the nodes that do more than hand it on."""
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    users: dict[Value, list[Node]] = defaultdict(list)
    for node in graph.walk():
        for link in _links(node):
            versions = [value for value in link if value.dtype is dtypes.variant]
            for value in versions:
                neighbours[value] += versions
                users[value] += [] if any(node.bodies()) else [node]
        if node.op in LOOPS:  # its condition is not rewritten
            for value, argument in zip(node.inputs, node.attrs["cond"].inputs, strict=True):
                users[value] += [node] if argument.uses else []
    while neighbours:
        family = set(reachable([next(iter(neighbours))], neighbours.pop))
        yield family, {node for value in family for node in users[value]}


class _Lists(Sequences):
    """A list has a third part: the element shape that it was made with, which unwritten elements take."""

    def __init__(self, shapes: Mapping[Value, Shape]) -> None:
        super().__init__()
        self._shapes = shapes
        self._parts: dict[Value, Parts] = {}

    def touched_within(self, node: Node) -> Iterable[Hashable]:
        return ()

    def replacement(self, node: Node) -> Sequence[Value] | None:
        if node.op in (*_MAKERS, *_WRITERS) and (made := node.outputs[0]) in self._shapes:
            self._parts[made] = (self._made if node.op in _MAKERS else self._changed)(node, len(self._shapes[made]))
            return [self.constant(0)]  # which means nothing any more
        return [self._read(node)] if node.op in _READERS and node.inputs[0] in self._shapes else None

    def _made(self, node: Node, rank: int) -> Parts:
        first, second = node.inputs
        hint, dtype = self._hint(node.inputs[_MAKERS[node.op]], rank), node.attrs["element_dtype"]
        if node.op != "TensorListFromTensor":
            return [*self.blank(second if node.op == "TensorListReserve" else 0, rank, dtype), hint]
        parts = self.scattered(self.blank(self.dim(first, 0), rank, dtype), rank, self.indices(first), first, False)
        return [*parts, hint]

    def _changed(self, node: Node, rank: int) -> Parts:
        *parts, hint = self._parts[node.inputs[0]]
        index = node.inputs[1] if node.op == "TensorListSetItem" else self.dim(parts[1], 0)
        grows = node.attrs.get("resize_if_index_out_of_bounds", True)
        return [*self.written(parts, rank, index, node.inputs[-1], grows), hint]

    def _read(self, node: Node) -> Value:
        (*parts, hint), shape, result = self._parts[node.inputs[0]], self._shapes[node.inputs[0]], node.outputs[0]
        if node.op == "TensorListLength":
            return self.dim(parts[1], 0)
        hints = [hint, self._hint(node.inputs[-1], len(shape))]
        if node.op == "TensorListGetItem":
            return self.read(parts, narrowed(shape, result.shape), node.inputs[1], hints)
        indices = node.inputs[1] if node.op == "TensorListGather" else self.indices(parts[1])
        return self.gathered(parts, narrowed(shape, row_shape(result)), indices, hints)

    def _hint(self, encoded: Value, rank: int) -> Value:
        """A scalar -1 stands for an unknown rank."""
        return self.BroadcastTo(self.Cast(encoded, DstT=dtypes.int32), [rank])

    def through_loop(self, node: Node) -> None:
        body, first = node.attrs["body"], len(node.inputs)
        places = [index for index, value in enumerate(node.inputs) if value in self._shapes]
        for index in places:
            given, start = self._parts[node.inputs[index]], len(node.inputs)
            self._parts[body.inputs[index]] = [typed_as(x, add_variable(node, x)) for x in given]
            self._parts[node.outputs[index]] = list(map(typed_as, given, node.outputs[start:]))
        self.rewrite(body, {})
        body.outputs[first : len(node.inputs)] = [x for index in places for x in self._parts[body.outputs[index]]]

    def through_branches(self, node: Node) -> None:
        taken = {index: self._parts[value] for index, value in enumerate(node.inputs[1:]) if value in self._shapes}
        given = [index for index, value in enumerate(node.outputs) if value in self._shapes]
        node.inputs += [x for parts in taken.values() for x in parts]
        for branch in node.bodies():
            for index, parts in taken.items():
                self._parts[branch.inputs[index]] = [branch.add_input(x.node.name, x.dtype) for x in parts]
            self.rewrite(branch, {})
            branch.outputs += [x for index in given for x in self._parts[branch.outputs[index]]]
        for index in given:
            results = self._parts[branch.outputs[index]]
            self._parts[node.outputs[index]] = [typed_as(x, node.output(len(node.outputs))) for x in results]
