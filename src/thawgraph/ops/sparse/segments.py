"""Sums and means of chosen rows, as embedding look-ups compute them, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.gradients import Gradient, Slices
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.calculus import shape_of, size_along
from thawgraph.ops.numerics import splits_of, take
from thawgraph.ops.sparse.coordinates import run_starts
from thawgraph.shapes import UNKNOWN, Dim, Shape

_FEW_ELEMENTS = 2**14  # below this, one `reduceat` beats a loop over the lengths of the segments
_BLOCK_ELEMENTS = 2**16  # gathered at a time, so that they are summed while still in the cache


def sum_rows(data: Array, rows: Array, lengths: Array, weights: Array | None = None) -> Array:
    """Return the sum of `weights * data[rows]` over each of the consecutive segments that have these lengths."""
    table = data.reshape(len(data), math.prod(data.shape[1:]))
    width, starts = table.shape[1], splits_of(lengths)
    sums = np.zeros((len(lengths), width), data.dtype)
    segments = np.flatnonzero(lengths)
    if width <= 2 or len(rows) * width < _FEW_ELEMENTS:
        terms = take(table, rows)
        terms = terms if weights is None else terms * weights[:, None]
        sums[segments] = np.add.reduceat(terms, starts[segments], axis=0, dtype=data.dtype)
        return sums.reshape(len(lengths), *data.shape[1:])
    # Segments of one length form a dense block, which NumPy sums many times faster than `reduceat` would.
    segments = segments[np.argsort(lengths[segments], kind="stable")]
    for alike in np.split(segments, run_starts(lengths[segments])[1:]):
        length = int(lengths[alike[0]])
        step = max(1, _BLOCK_ELEMENTS // (length * width))
        for first in range(0, len(alike), step):
            block = alike[first : first + step]
            members = starts[block] + np.arange(length)[:, None]
            terms = take(table, rows[members])
            if weights is not None:
                terms *= weights[members][..., None]
            sums[block] = terms.sum(axis=0, dtype=data.dtype)
    return sums.reshape(len(lengths), *data.shape[1:])


def sum_unsorted_rows(data: Array, rows: Array, segments: Array, count: int, weights: Array | None = None) -> Array:
    """Like `sum_rows`, where `segments` says to which of `count` sums each term belongs."""
    order = np.argsort(segments, kind="stable")
    lengths = np.bincount(segments, minlength=count)
    return sum_rows(data, rows[order], lengths, None if weights is None else weights[order])


def _rows_shape(data: Facts, indices: Facts, segment_ids: Facts, height: Dim) -> Shape:
    indices.shape.with_rank(1).merge(segment_ids.shape)
    return data.shape.with_min_rank(1).replace(0, height)


def _declare(name: str, divisor: Callable[[Array], Array] | None) -> None:
    """Declare one reduction in its four forms. `divisor` maps the length of a segment to what divides its sum."""
    ids = "indices: Tidx, segment_ids: Tsegmentids"

    def divide(sums: Array, lengths: Array) -> Array:
        if divisor is None:
            return sums
        return sums / divisor(np.maximum(lengths, 1).astype(sums.dtype)).reshape(-1, *[1] * (sums.ndim - 1))

    @op(
        f"{name}WithNumSegments",
        f"data: T, {ids}, num_segments: Tnumsegments -> output: T",
        ignored="sparse_gradient",
        widen=True,
    )
    def counted(data: Array, indices: Array, segment_ids: Array, count: Array | int) -> Array:
        if np.count_nonzero(segment_ids[1:] < segment_ids[:-1]):
            raise InvalidArgumentError("the segment ids must be sorted")
        check_indices(segment_ids, int(count), "segment id")
        check_indices(indices, len(data), "index")
        reserve(int(count) * max(8, data[:1].nbytes))
        lengths = np.bincount(segment_ids, minlength=int(count))
        if len(indices) == len(lengths) == np.count_nonzero(lengths):  # one row each, as most feature columns have
            return take(data, indices)
        return divide(sum_rows(data, indices, lengths), lengths)

    @counted.shape
    def _(data: Facts, indices: Facts, segment_ids: Facts, count: Facts) -> Shape:
        count.shape.with_rank(0)
        return _rows_shape(data, indices, segment_ids, count.scalar())

    @op(name, f"data: T, {ids} -> output: T", ignored="sparse_gradient", widen=True)
    def reduction(data: Array, indices: Array, segment_ids: Array) -> Array:
        return counted(data, indices, segment_ids, int(segment_ids[-1]) + 1 if len(segment_ids) else 0)

    @reduction.shape
    def _(data: Facts, indices: Facts, segment_ids: Facts) -> Shape:
        return _rows_shape(data, indices, segment_ids, UNKNOWN)

    @op(f"{name}Grad", f"grad: T, {ids}, output_dim0: int32 -> output: T", widen=True)
    def gradient(grad: Array, indices: Array, segment_ids: Array, height: Array | int) -> Array:
        check_indices(segment_ids, len(grad), "segment id")
        check_indices(indices, int(height), "index")
        shares = divide(grad, np.bincount(segment_ids, minlength=len(grad)))
        return sum_unsorted_rows(shares, segment_ids, indices, int(height))

    @gradient.shape
    def _(grad: Facts, indices: Facts, segment_ids: Facts, height: Facts) -> Shape:
        height.shape.with_rank(0)
        return _rows_shape(grad, indices, segment_ids, height.scalar())

    @op(
        f"{name}GradV2",
        f"grad: T, {ids}, dense_output_dim0: int32 -> output: T, sorted_unique_indices: Tidx",
        widen=True,
    )
    def compact_gradient(grad: Array, indices: Array, segment_ids: Array, height: Array) -> tuple[Array, Array]:
        check_indices(indices, int(height), "index")
        distinct, places = np.unique(indices, return_inverse=True)
        return gradient(grad, places, segment_ids, len(distinct)), distinct

    @compact_gradient.shape
    def _(grad: Facts, indices: Facts, segment_ids: Facts, height: Facts) -> tuple[Shape, Shape]:
        height.shape.with_rank(0)
        return _rows_shape(grad, indices, segment_ids, UNKNOWN), Shape.of_rank(1)

    @counted.grad("data")
    @reduction.grad("data")
    def _(b: Builder, node: Node, dy: Value) -> Gradient:
        data, indices, segment_ids = node.inputs[:3]
        arguments = dy, indices, segment_ids, size_along(b, data, 0)
        if not node.attrs.get("sparse_gradient"):
            return getattr(b, f"{name}Grad")(*arguments)
        rows, places = getattr(b, f"{name}GradV2")(*arguments)
        return Slices(rows, places, shape_of(b, data))

    @gradient.grad("grad")
    @compact_gradient.grad("grad")
    def _(b: Builder, node: Node, ddx: Value, *is_compact: None) -> Value:
        grad, indices, segment_ids, height = node.inputs
        if is_compact:
            ddx = b.UnsortedSegmentSum(ddx, node.output(1), height)
        return getattr(b, f"{name}WithNumSegments")(ddx, indices, segment_ids, size_along(b, grad, 0))


_declare("SparseSegmentSum", None)
_declare("SparseSegmentMean", lambda lengths: lengths)
_declare("SparseSegmentSqrtN", np.sqrt)
