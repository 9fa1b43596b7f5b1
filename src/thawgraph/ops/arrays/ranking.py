"""Ops that rank the elements along the last axis, or search among sorted ones."""

from __future__ import annotations

from typing import Literal

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit import Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.arrays.common import check_operands, scalar
from thawgraph.ops.arrays.emitting import as_int64
from thawgraph.ops.calculus import (
    as_type,
    count_between,
    flattened,
    indicator,
    product_of,
    reshape_like,
    size_along,
    vector_of,
)
from thawgraph.shapes import Shape, merge_dims

_SHORT_ROW = 64  # up to this length, sorting a whole row is quicker than selecting from it first


@composite("TopK", "input: T -> values: T, indices: int32")
def top_k(b: Builder, x: Value, *, k: int, sorted: bool = True) -> tuple[Value, Value]:
    return b.TopKV2(x, k, sorted=sorted)


@op("TopKV2", "input: T, k: Tk -> values: T, indices: index_type", widen=True)
def top_k_v2(x: Array, k: Array, *, sorted: bool = True, index_type: DType = dtypes.int32) -> tuple[Array, Array]:
    """Equal values keep their order, and NaN comes last. The result is sorted even where it need not be."""
    check_operands(top_k_v2, x, k)
    count, length = int(k), x.shape[-1]
    if count == 1 and not np.isnan(x).any():
        order = x.argmax(-1, keepdims=True)
    else:
        keys = -x if x.dtype.kind == "f" else ~x
        few = length > max(_SHORT_ROW, 4 * count) and count and x.size
        order = _smallest(keys, count) if few else keys.argsort(-1, kind="stable")[..., :count]
    return np.take_along_axis(x, order, -1), order


def _smallest(keys: Array, count: int) -> Array:
    """Return the first `count` places of a stable argsort, without sorting the rest."""
    rows = keys.reshape(-1, keys.shape[-1])
    limit = np.partition(rows, count - 1)[:, count - 1 : count]
    row, column = np.divmod(np.flatnonzero(~(rows > limit)), rows.shape[1])  # ties make more than `count` in a row
    ranked = column[np.lexsort((rows[row, column], row))]
    firsts = np.searchsorted(row, np.arange(len(rows)))
    return ranked[firsts[:, None] + np.arange(count)].reshape(*keys.shape[:-1], count)


@top_k_v2.shape
def _(x: Facts, k: Facts) -> tuple[Shape, Shape]:
    count = scalar(k)
    if count < 0 or count > x.shape.with_min_rank(1)[-1]:
        raise InvalidArgumentError(f"k is {count}, but the last axis has {x.shape[-1]} elements")
    return x.shape.replace(-1, count), x.shape.replace(-1, count)


@top_k_v2.lower
def _(e: Emitter, x: Symbol, k: Symbol, *, index_type: DType) -> tuple[Symbol, Symbol]:
    x = guards.not_empty_on_old_engines(e, x)
    values, indices = e.emit("TopK", [x, e.reshape(as_int64(e, k), [1])], 2, axis=-1)
    return values, e.cast(indices, index_type)


@top_k_v2.grad("input")
@top_k.grad("input")
def _(b: Builder, node: Node, dy: Value, _places: None) -> Value:
    x, picks = node.inputs[0], as_type(b, node.output(1), dtypes.int32)
    rows, length = count_between(b, x, 0, -1), size_along(b, x, -1)
    starts = b.ExpandDims(b.Mul(b.Range(0, rows, 1), length), 1)
    places = b.AddV2(b.Reshape(picks, vector_of(b, [rows, size_along(b, picks, -1)])), starts)
    return reshape_like(b, b.UnsortedSegmentSum(flattened(b, dy), flattened(b, places), product_of(b, rows, length)), x)


@composite("InTopK", "predictions: float32, targets: T -> precision: bool")
def in_top_k(b: Builder, predictions: Value, targets: Value, *, k: int) -> Value:
    return b.InTopKV2(predictions, targets, k)


@op("InTopKV2", "predictions: float32, targets: T, k: T -> precision: bool")
def in_top_k_v2(predictions: Array, targets: Array, k: Array) -> Array:
    rows = np.flatnonzero((targets >= 0) & (targets < predictions.shape[1]))
    scores = np.full(len(targets), np.nan, np.float32)
    scores[rows] = predictions[rows, targets[rows]]
    better = (predictions > scores[:, None]).sum(1)
    return (better < k) & np.isfinite(scores) & np.isfinite(predictions).all(1)


@in_top_k_v2.shape
def _(predictions: Facts, targets: Facts, k: Facts) -> Shape:
    k.shape.with_rank(0)
    return Shape([merge_dims(predictions.shape.with_rank(2)[0], targets.shape.with_rank(1)[0], "batch sizes")])


@op("NthElement", "input: T, n: int32 -> values: T", widen=True)
def nth_element(x: Array, n: Array, *, reverse: bool = False) -> Array:
    check_operands(nth_element, x, n)
    place = x.shape[-1] - 1 - int(n) if reverse else int(n)
    return np.partition(x, place)[..., place]


@nth_element.shape
def _(x: Facts, n: Facts) -> Shape:
    place = scalar(n)
    if place < 0 or place >= x.shape.with_min_rank(1)[-1]:
        raise InvalidArgumentError(f"n is {place}, which is out of range for shape {x.shape}")
    return x.shape[:-1]


@nth_element.export
def _(e: Emitter, x: Symbol, n: Symbol, *, reverse: bool) -> Symbol:
    count = e.Add(e.reshape(e.nonnegative(as_int64(e, n)), [1]), 1)
    return e.Gather(e.emit("TopK", [x, count], 2, axis=-1, largest=int(reverse))[0], np.int64(-1), axis=-1)


@nth_element.grad("input")
def _(b: Builder, node: Node, dy: Value) -> Value:
    """Elements that tie share it equally."""
    winners = indicator(b, b.Equal(node.inputs[0], b.ExpandDims(node.output(), -1)), dy)
    return b.Mul(winners, b.ExpandDims(b.RealDiv(dy, b.Sum(winners, -1)), -1))


def _bound(name: str, side: Literal["left", "right"]) -> None:
    @op(name, "sorted_inputs: T, values: T -> output: out_type", widen=True)
    def kernel(sorted_inputs: Array, values: Array, *, out_type: DType = dtypes.int32) -> Array:
        if len(values) == 1 and not (values.dtype.kind == "f" and np.isnan(values).any()):
            return sorted_inputs[0].searchsorted(values, side)
        return _bisect(sorted_inputs, values, side)

    @kernel.shape
    def _(sorted_inputs: Facts, values: Facts) -> Shape:
        batch = merge_dims(sorted_inputs.shape.with_rank(2)[0], values.shape.with_rank(2)[0], "batch sizes")
        return values.shape.with_rank(2).replace(0, batch)


def _bisect(rows: Array, values: Array, side: str) -> Array:
    """Search all rows at once. NaN compares false with everything, so it goes to the end of `side`."""
    low, high = np.zeros(values.shape, np.intp), np.full(values.shape, rows.shape[1])
    for _ in range(rows.shape[1].bit_length()):
        middle = (low + high) // 2
        probe = np.take_along_axis(rows, np.minimum(middle, rows.shape[1] - 1), 1)
        goes_right = (probe < values if side == "left" else ~(values < probe)) & (low < high)
        low, high = np.where(goes_right, middle + 1, low), np.where(goes_right, high, middle)
    return low


_bound("LowerBound", "left")
_bound("UpperBound", "right")
