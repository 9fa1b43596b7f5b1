"""Hold kernels to the limits on memory: before they run, where their shapes tell how much they need.

A constant with one repeated value takes no memory at any size, so it may pass through the ops that only view it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes, limits
from thawgraph.dtypes import Array, DType
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import OPS_WITH_BODIES, Node, TensorData
from thawgraph.ir.op import Op
from thawgraph.shapes import Shape

_Kernel = Callable[..., list[Any]]

_VIEWS = OPS_WITH_BODIES | {
    *("Fill", "BroadcastTo", "ZerosLike", "OnesLike", "FakeParam", "Identity", "Reshape", "ExpandDims", "Squeeze"),
    *("Transpose", "Slice", "StridedSlice", "Split", "SplitV", "Unpack", "Shape", "ShapeN", "Size", "Rank"),
}
_READ_A_PART = frozenset({"Gather", "GatherV2", "GatherNd"})
_READ_IN_PLACE = frozenset({"Sum", "Mean", "Prod", "Max", "Min", "All", "Any"})
_READ_IN_PLACE_FACTOR = 8  # they need no memory, but nothing stops one kernel, and a terabyte takes it minutes
_TEXT_MODULES = ("thawgraph.ops.strings", "thawgraph.ops.parsing", "thawgraph.ops.text")


def bytes_of(dtype: DType, shape: Shape) -> int:
    """Return 0 where the size is not known. A string counts as its pointer."""
    size = shape.size
    return size * dtype.numpy.itemsize if isinstance(size, int) and size and dtype.kind != "unknown" else 0


def check_written_out(name: str, data: TensorData) -> None:
    """Refuse a constant that is too large for a use that needs every one of its values."""
    limits.current().check_size(bytes_of(data.dtype, Shape(data.shape)), f"the constant {name!r}")


def without_repeats(array: Array) -> Array:
    """Cut to one the axes that only repeat a value. Such an array may be far larger than the memory."""
    return array[(..., *(slice(None if stride else 1) for stride in array.strides))]


def text_bytes(strings: Array) -> int:
    """Count a string each time that it occurs: copies share their memory only until an op changes them."""
    if strings.size < 2:
        return len(strings.item()) if strings.size else 0
    distinct = without_repeats(strings)
    return sum(map(len, distinct.ravel().tolist())) * (strings.size // distinct.size)


def needed_bytes(op: Op, node: Node, inputs: Sequence[Facts], shapes: Iterable[Shape]) -> int:
    """Refuse a tensor past the limit, and return how much new memory the outputs of these shapes take."""
    if node.op in _VIEWS or (node.op == "Tile" and inputs[0].shape.size == 1):
        return 0
    budget, total = limits.current(), 0
    largest = budget.tensor_bytes
    for value, shape in zip(node.outputs, shapes, strict=False):
        if (size := bytes_of(value.dtype, shape)) > largest:
            budget.check_size(size, f"a tensor of {value.dtype}{shape}")
        total += size
    for facts in inputs[node.op in _READ_A_PART :]:
        size = bytes_of(facts.dtype, facts.shape)
        if size > largest * (_READ_IN_PLACE_FACTOR if node.op in _READ_IN_PLACE else 1):
            budget.check_size(size, f"its input of {facts.dtype}{facts.shape}")
    return 0 if op.state else total  # an op with state mostly hands on what is there


def within_limits(kernel: _Kernel, op: Op, node: Node) -> _Kernel:
    """Return the kernel with the checks that its planned shapes call for, which is none for small and known ones."""
    if node.op in _VIEWS:
        return kernel
    values = (*node.inputs, *node.outputs)
    if max((bytes_of(v.dtype, v.shape) for v in values), default=0) > min(
        limits.LARGE_BYTES, limits.current().tensor_bytes
    ):
        kernel = _with_room(kernel, op, node)
    if not all(value.shape.is_static or value.dtype.is_handle for value in node.outputs):
        kernel = _with_results_checked(kernel, node)
    if any(value.dtype is dtypes.string for value in node.inputs):
        if node.op in ("Add", "AddV2"):
            return _with_text_checked(kernel, node, is_joined=True)
        if getattr(op.function, "__module__", "").startswith(_TEXT_MODULES):
            return _with_text_checked(kernel, node, is_joined=node.op == "StringJoin")
    return kernel


def _with_room(kernel: _Kernel, op: Op, node: Node) -> _Kernel:
    def call(*values: Any) -> list[Any]:
        size = needed_bytes(op, node, node.inputs, (value.shape for value in node.outputs))
        limits.current().check_room(size, "its result")
        return kernel(*values)

    return call


def _with_results_checked(kernel: _Kernel, node: Node) -> _Kernel:
    """Where only the values decide a size, the result is refused before anything else can work on it."""
    largest = limits.current().tensor_bytes

    def call(*values: Any) -> list[Any]:
        results = kernel(*values)
        for result in results:
            if type(result) is np.ndarray and result.nbytes > largest and any(result.strides):
                limits.current().check_size(result.nbytes, f"a tensor of shape {list(result.shape)}")
        return results

    return call


def _with_text_checked(kernel: _Kernel, node: Node, is_joined: bool) -> _Kernel:
    places = [index for index, value in enumerate(node.inputs) if value.dtype is dtypes.string]
    separator = len(node.attrs.get("separator", b""))

    def call(*values: Any) -> list[Any]:
        texts = [values[place] for place in places]
        if is_joined and len({text.shape for text in texts}) > 1:
            texts = list(np.broadcast_arrays(*texts))
        if is_joined or separator:
            limits.reserve(sum(text_bytes(text) + separator * text.size for text in texts), "the joined strings")
        else:
            limits.current().check_size(max(map(text_bytes, texts)), "its strings")
        return kernel(*values)

    return call
