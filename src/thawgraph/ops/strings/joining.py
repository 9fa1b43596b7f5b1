"""Ops that put strings together."""

from __future__ import annotations

import math

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ir.sizes import text_bytes
from thawgraph.limits import paced, reserve
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.strings.common import flatten, items, lengths_of, ragged_rows, string_vector
from thawgraph.shapes import ANY_SHAPE, SCALAR, UNKNOWN, Shape, normalize_axis


@op("StringJoin", "inputs: N*string -> output: string")
def string_join(parts: list[Array], *, separator: bytes = b"") -> Array:
    shape = max((part.shape for part in parts), key=len, default=())
    columns = [items(part) if part.ndim else [part.item()] * math.prod(shape) for part in parts] or [[b""]]
    return string_vector(map(separator.join, zip(*columns, strict=True))).reshape(shape)


@string_join.shape
def _(parts: list[Facts]) -> Shape:
    shape = ANY_SHAPE
    for part in parts:
        if part.shape.rank:  # scalars are repeated; all others must have one shape
            shape = shape.merge(part.shape)
    return SCALAR if all(part.shape.rank == 0 for part in parts) else shape


def _joined_axes(axes: Array, rank: int) -> list[int]:
    found = [normalize_axis(axis, rank) for axis in items(axes)]
    if len(set(found)) < len(found):
        raise InvalidArgumentError(f"the axes {items(axes)} name one axis twice")
    return found


@op("ReduceJoin", "inputs: string, reduction_indices: int32 -> output: string")
def reduce_join(x: Array, axes: Array, *, keep_dims: bool = False, separator: bytes = b"") -> Array:
    joined = _joined_axes(axes, x.ndim)
    kept = [axis for axis in range(x.ndim) if axis not in joined]
    shape = [x.shape[axis] for axis in kept]
    rows = x.transpose(kept + joined[::-1]).reshape(math.prod(shape), math.prod(x.shape[axis] for axis in joined))
    result = string_vector(map(separator.join, rows.tolist())).reshape(shape)
    return np.expand_dims(result, joined) if keep_dims else result


@reduce_join.shape
def _(x: Facts, axes: Facts, *, keep_dims: bool) -> Shape:
    joined = _joined_axes(axes.value(), len(x.shape))
    return Shape(1 if axis in joined else n for axis, n in enumerate(x.shape) if keep_dims or axis not in joined)


@op("UnsortedSegmentJoin", "inputs: string, segment_ids: Tindices, num_segments: Tnumsegments -> output: string")
def unsorted_segment_join(x: Array, segment_ids: Array, num_segments: Array, *, separator: bytes = b"") -> Array:
    count, inner = int(num_segments), x.shape[segment_ids.ndim :]
    check_indices(segment_ids, count, "segment id")
    width = math.prod(inner)
    places = segment_ids.astype(np.int64).reshape(-1, 1) * width + np.arange(width)
    groups: list[list[bytes]] = [[] for _ in range(count * width)]
    for place, text in zip(items(places), items(x), strict=True):
        if text or groups[place]:  # no separator follows leading empty strings
            groups[place].append(text)
    return string_vector(map(separator.join, groups)).reshape(count, *inner)


@unsorted_segment_join.shape
def _(x: Facts, segment_ids: Facts, num_segments: Facts) -> Shape:
    num_segments.shape.with_rank(0)
    x.shape[: len(segment_ids.shape)].merge(segment_ids.shape)
    return Shape([num_segments.scalar(), *x.shape[len(segment_ids.shape) :]])


@op("StringNGrams", "data: string, data_splits: Tsplits -> ngrams: string, ngrams_splits: Tsplits")
def string_ngrams(
    data: Array,
    splits: Array,
    *,
    separator: bytes,
    ngram_widths: tuple[int, ...],
    left_pad: bytes,
    right_pad: bytes,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Array, Array]:
    if min(ngram_widths, default=1) < 1:
        raise InvalidArgumentError(f"n-gram widths must be positive, but are {list(ngram_widths)}")
    if not data.size:
        return data, np.zeros_like(splits)
    rows = ragged_rows(data, splits)
    longest = max(map(len, rows))
    pad_counts = ((width, width - 1 if pad_width < 0 else min(pad_width, width - 1)) for width in ngram_widths)
    fitting = [(width, count) for width, count in pad_counts if width <= longest + 2 * count]

    # No token, and no padding, is written more often than an n-gram has places.
    gap = len(separator) + 1
    token_bytes, pad_bytes = text_bytes(data) + data.size * gap, len(rows) * (len(left_pad + right_pad) + 2 * gap)
    passes = [*fitting, (1, max(pad_width, 0))] if preserve_short_sequences else fitting
    reserve(sum(width * (token_bytes + count * pad_bytes) for width, count in passes), "the n-grams")

    def pad(row: list[bytes], count: int) -> list[bytes]:
        return [left_pad] * count + row + [right_pad] * count if count else row

    def ngrams_of(row: list[bytes]) -> list[bytes]:
        found: list[bytes] = []
        for width, count in fitting:
            if width <= len(padded := pad(row, count)):
                found += map(separator.join, zip(*(padded[start:] for start in range(width)), strict=False))
        if preserve_short_sequences and row and not found:
            if pad_width < 0:
                raise InvalidArgumentError("keeping short sequences needs n-gram widths, or a pad_width of 0 or more")
            return [separator.join(pad(row, pad_width))]
        return found

    ngrams = list(map(ngrams_of, paced(rows)))
    return flatten(ngrams), splits_of(lengths_of(ngrams))


@string_ngrams.shape
def _(data: Facts, splits: Facts) -> tuple[Shape, Shape]:
    data.shape.with_rank(1)
    return Shape([UNKNOWN]), splits.shape.with_rank(1)
