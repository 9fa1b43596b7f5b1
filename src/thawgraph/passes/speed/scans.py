"""Replace the TensorArrays and TensorLists of a loop by plain tensors, so that the whole loop can compile.

A sequence that the loop only reads becomes a tensor to gather from. One that it fills in order
becomes a stacked output of a `_Scan`. The graph is edited in place, and must then be rebuilt.
"""

from __future__ import annotations

import numpy as np

from thawgraph.ir.graph import Graph, Node, Value
from thawgraph.ops.state.tensor_lists import static_element_shape
from thawgraph.passes.counting import counters, is_scalar
from thawgraph.passes.speed.editing import LOOPS, Edit, add_stack, all_of
from thawgraph.shapes import UNKNOWN, Shape

GRADIENT_LOOKUP = "TensorArrayGradWithShape"


def make_scans(edit: Edit) -> None:
    for node in edit.graph.nodes:
        if node.op == "TensorArrayV3" and (fill := _whole_fill(node.outputs[0], edit.users[node.outputs[0]])):
            edit.become(fill, "Identity", [fill.inputs[3]])  # nothing reads the array any more
    for loop in edit.loops:
        _Loop(loop, edit).convert()


class _Loop:
    def __init__(self, node: Node, outer: Edit) -> None:
        self.node, self.outer, self.inner = node, outer, outer.body(node)
        self.body: Graph = node.attrs["body"]
        self.counters = {self.body.inputs[index] for index in counters(node)}

    def convert(self) -> None:
        for index, given in enumerate(list(self.node.inputs)):
            if given.node.op == "TensorListFromTensor":
                self._read_list(index, given)
            elif given.node.op == "TensorListReserve":
                self._fill_list(index, given)
            elif given.node.op == "TensorArrayV3" and given.index == 0 and not given.node.attrs["dynamic_size"]:
                self._read_array(index, given)
                self._fill_array(index, given)

    def _inner_users(self, index: int, op: str) -> list[Node] | None:
        return all_of(self.outer.inner_users(self.node, index), op, self.body.inputs[index])

    def _read_list(self, index: int, given: Value) -> None:
        reads = self._inner_users(index, "TensorListGetItem")
        if not reads or self.body.outputs[index] is not self.body.inputs[index]:
            return
        rows, declared = given.node.inputs[0], static_element_shape(given.node.inputs[1])
        if declared.rank is not None:  # the list would have checked its rows
            rows = self.outer.insert(self.node, "EnsureShape", [rows], shape=Shape((UNKNOWN, *declared)))
        self.node.inputs[index] = rows
        for read in reads:
            self.inner.become_gather(read, read.inputs[0], read.inputs[1])

    def _read_array(self, index: int, handle: Value) -> None:
        reads = self._inner_users(index, "TensorArrayReadV3")
        if not reads or len(reads) > 1 or reads[0].inputs[1] not in self.counters:
            return
        others = [user for user in self.outer.users[handle] if user is not self.node]
        fill = _whole_fill(handle, [user for user in others if not self._only_looks_up_gradient(user, handle)])
        if fill is None or self.node.inputs.count(handle) > 1:
            return
        self.node.inputs[index] = fill.inputs[2]
        self.inner.become_gather(reads[0], reads[0].inputs[0], reads[0].inputs[1])
        if others == [fill]:  # else it stays for now: a gradient array takes its shapes from it
            self.outer.become(fill, "Identity", [fill.inputs[3]])

    def _only_looks_up_gradient(self, user: Node | None, handle: Value) -> bool:
        if user is None or user.op not in LOOPS:
            return user is not None and user.op == GRADIENT_LOOKUP
        places = [index for index, value in enumerate(user.inputs) if value is handle]
        inner = [node for index in places for node in self.outer.inner_users(user, index)]
        return bool(inner) and all(node is not None and node.op == GRADIENT_LOOKUP for node in inner)

    def _as_declared(self, write: Node, row: Value, declared: Shape) -> Value:
        """A loop that never runs has only the declared shape of a row to give its empty stack."""
        if row.shape.is_static or not declared.is_static:
            return row
        checked = self.inner.insert(write, "EnsureShape", [row], shape=declared)
        checked.dtype, checked.shape = row.dtype, declared
        return checked

    def _fill_list(self, index: int, given: Value) -> None:
        writes = self._inner_users(index, "TensorListSetItem")
        if not writes or len(writes) > 1 or self.body.outputs[index] is not writes[0].outputs[0]:
            return
        final, (_, place, row), size = self.node.outputs[index], writes[0].inputs, given.node.inputs[1]
        stacks = all_of(self.outer.users[final], "TensorListStack", final)
        keeps_last = is_scalar(place, 0) and is_scalar(size, 1)  # how Keras spells return_sequences=False
        if not stacks or self.inner.users[writes[0].outputs[0]] != [None] or row.dtype.is_handle:
            return
        if not (keeps_last or place in self.counters) or writes[0].attrs["resize_if_index_out_of_bounds"]:
            return
        if not all(_asks_for(stack, size, row) for stack in stacks):
            return
        declared = given.node.inputs[0].const
        if declared is not None and declared.ndim == 1 and (declared >= 0).all():
            row = self._as_declared(writes[0], row, Shape(declared.tolist()))
        stacked = add_stack(self.node, row)
        self.body.outputs[index] = self.body.inputs[index]
        for stack in stacks:
            rows = self.outer.insert(stack, "_LastRow", [stacked]) if keeps_last else stacked
            self.outer.become(stack, "_FitRows", [rows, size])

    def _fill_array(self, index: int, handle: Value) -> None:
        writes = self._inner_users(index, "TensorArrayWriteV3")
        if not writes or len(writes) > 1 or writes[0].inputs[1] not in self.counters:
            return
        others = [user for user in self.outer.users[handle] if user is not self.node]
        gathers = all_of(others, "TensorArrayGatherV3", handle)
        if not gathers or len(gathers) > 1 or self.node.inputs.count(handle) > 1:
            return
        (gather,), size, row = gathers, handle.node.inputs[0], writes[0].inputs[2]
        if gather.inputs[2].node is not self.node or not is_range_to(gather.inputs[1], size):
            return
        if row.dtype is handle.node.attrs["dtype"]:
            row = self._as_declared(writes[0], row, handle.node.attrs["element_shape"])
            self.outer.become(gather, "_FitRows", [add_stack(self.node, row), size])
            self.inner.become(writes[0], "Identity", [writes[0].inputs[3]])


def _asks_for(stack: Node, size: Value, row: Value) -> bool:
    """Whether a TensorListStack takes such a list. If not, it stays, so that its kernel can object."""
    count = stack.attrs["num_elements"]
    return (
        (count == -1 or is_scalar(size, count))
        and stack.attrs["element_dtype"] is row.dtype
        and static_element_shape(stack.inputs[1]).admits(row.shape)
    )


def _whole_fill(handle: Value, users: list[Node | None]) -> Node | None:
    """Where the only user writes all of a new TensorArray from the rows of a tensor, return it."""
    fills = all_of(users, "TensorArrayScatterV3", handle)
    if not fills or len(fills) > 1:
        return None
    _, indices, rows, flow = fills[0].inputs
    fits = is_range_to(indices, handle.node.inputs[0]) and rows.dtype is handle.node.attrs["dtype"]
    return fills[0] if fits and flow in handle.node.outputs[1:] else None


def is_range_to(indices: Value, size: Value) -> bool:
    """Whether the indices are 0, 1, ..., size - 1."""
    if indices.const is not None and size.const is not None:
        return size.shape.size == 1 and np.array_equal(indices.const, np.arange(int(size.const.item())))
    made = indices.node
    return (
        made.op == "Range" and made.inputs[1] is size and is_scalar(made.inputs[0], 0) and is_scalar(made.inputs[2], 1)
    )
