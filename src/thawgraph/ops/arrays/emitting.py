"""What the array ops' lowerings share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.emit.emitter import END
from thawgraph.shapes import UNKNOWN, Shape, known

Size = int | Symbol  # known now, or an int64 vector of length one
REDUCTIONS: dict[np.ufunc, str] = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}


def as_int64(e: Emitter, x: Symbol) -> Symbol:
    return e.cast(x, dtypes.int64)


def element(e: Emitter, operand: Symbol, position: int) -> Size:
    """Return one element of an integer vector."""
    if isinstance(value := operand.ints()[position], int):
        return value
    return as_int64(e, e.slice(operand, [0], [position], [position + 1]))


def add(e: Emitter, a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return b if a == 0 else a if b == 0 else e.Add(a, b)


def multiply(e: Emitter, a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    return b if a == 1 else a if b == 1 else e.Mul(a, b)


def divide(e: Emitter, size: Size, divisor: int) -> Size:
    return size // divisor if isinstance(size, int) else e.Div(size, divisor)


def indices_into(e: Emitter, x: Symbol, indices: Symbol) -> Symbol:
    """Return N-d indices that make the engine fail where they are negative, or where `x` is empty."""
    if x.shape.size == 0:
        raise Decline("there are no elements to index")
    indices = e.nonnegative(as_int64(e, indices))
    return indices if x.shape.is_static else e.fail_if(e.Equal(e.Size(x), 0), indices)


def with_rank(e: Emitter, x: Symbol, rank: int) -> Symbol:
    """Return `x` with its rank known. The engine fails if the rank turns out to be another."""
    if x.shape.rank is not None:
        return x
    result = e.Transpose(x, perm=list(range(rank))) if rank else e.Reshape(x, [])
    result.shape = Shape.of_rank(rank)
    return result


def flip(e: Emitter, x: Symbol, axes: Sequence[int]) -> Symbol:
    axes = [axis for axis in axes if x.shape[axis] is UNKNOWN or x.shape[axis] > 1]
    return e.slice(x, axes, [-1] * len(axes), [-END] * len(axes), [-1] * len(axes))


def bounds(e: Emitter, items: Sequence[Size]) -> Sequence[Size] | Symbol:
    """Return starts or stops as `Emitter.slice` takes them."""
    return e.vector(items) if any(isinstance(item, Symbol) for item in items) else list(items)


def dims_from(e: Emitter, x: Symbol, first: int) -> list[Size]:
    return [e.dim(x, axis) for axis in range(first, len(x.shape))]


def scatter_rows(e: Emitter, x: Symbol, places: Symbol, rows: Symbol, tail: Sequence[Size], reduction: str) -> Symbol:
    """Combine rows of the shape `tail` into `x`, one after the other, so that places may repeat. It is slow."""
    shape = e.vector([e.Reshape(e.Size(places), [1]), *tail])
    everywhere = e.Expand(e.Reshape(places, [-1, *[1] * len(tail)]), shape)
    return e.ScatterElements(x, everywhere, e.Reshape(rows, shape, allowzero=1), reduction=reduction)


def scatter_at(e: Emitter, x: Symbol, indices: Symbol, updates: Symbol, reduction: str) -> Symbol:
    """As `scatter_rows`, with the coordinates of each update along the last axis of `indices`."""
    depth, dims, indices = known(indices.shape[-1]), dims_from(e, x, 0), as_int64(e, indices)
    is_outside = e.Or(e.Less(indices, 0), e.GreaterOrEqual(indices, e.vector(dims[:depth])))
    places, count = e.constant(0, dtypes.int64), cast("Size", 1)
    for axis in reversed(range(depth)):
        places = e.Add(places, e.Mul(e.Gather(indices, [axis], axis=-1), count))
        count = multiply(e, count, dims[axis])
    rows = e.reshape(x, [count, *dims[depth:]])
    return e.reshape(scatter_rows(e, rows, e.fail_if(is_outside, places), updates, dims[depth:], reduction), dims)


def count_into(e: Emitter, places: Symbol, weights: Symbol, count: Size) -> Symbol:
    """Return `count` totals of the weights, which are broadcast to the places."""
    blank = e.Expand(e.constant(0, weights.dtype), e.vector([count]))
    return scatter_rows(e, blank, e.nonnegative(places), e.Expand(weights, e.Shape(places)), [], "add")


def rearranged(e: Emitter, move: Callable[..., Array], batch_rank: int, *sources: Symbol) -> Symbol:
    """Lower a kernel that only moves elements, by running it on their numbers. Past the batch, sizes must be known.

    A source that is a scalar serves the whole batch.
    """
    batch, flats = dims_from(e, sources[0], 0)[:batch_rank], []
    numbers: list[Array] = []
    for x in sources:
        shape, first = x.shape[batch_rank:].static(), sum(array.size for array in numbers)
        numbers.append(np.arange(first, first + math.prod(shape), dtype=np.int64).reshape(shape))
        flat = [*batch, numbers[-1].size]
        flats.append(e.reshape(x, flat) if x.shape.rank else e.Expand(x, e.vector(flat)))
    return e.Gather(e.Concat(*flats, axis=-1), np.array(move(*numbers), np.int64), axis=-1)
