"""What the lowerings of image ops share."""

from __future__ import annotations

import numpy as np

from thawgraph import dtypes
from thawgraph.emit import Emitter, Symbol, guards

FEW_CHANNELS = 8  # the engine's Gather and broadcasting cost far more for each row than such short rows are worth


def checked_size(e: Emitter, size: Symbol) -> Symbol:
    """Return a size input as two positive int64 numbers."""
    size.shape.static()
    size = e.cast(size, dtypes.int64)
    return size if size.const is not None else e.fail_if(e.Less(size, 1), size)


def with_pixels(e: Emitter, images: Symbol) -> Symbol:
    """Leave images without rows, columns or channels to the kernel."""
    return guards.at_least(e, images, {1: 1, 2: 1, 3: 1}) if e.guards_shapes else images


def take_pixels(e: Emitter, x: Symbol, axis: int, indices: Symbol) -> Symbol:
    """As `Emitter.take` with a vector of int64 indices, but quicker where the rows that it moves are short."""
    stored, where = e.stored(x)
    place = where[axis]
    inner = stored.shape[place + 1 :]
    indices.shape = indices.shape.with_rank(1)
    if not isinstance(run := inner.size, int) or not 0 < run <= FEW_CHANNELS:
        return e.take(x, indices, axis)
    outer = [e.dim(stored, i) for i in range(place)]
    elements = e.reshape(e.Add(e.Mul(e.unsqueeze(indices, [1]), run), np.arange(run, dtype=np.int64)), [-1])
    everywhere = e.Expand(e.cast(elements, dtypes.int32), e.vector([*outer, 1]))
    length = e.dim(stored, place)
    flat = e.reshape(stored, [*outer, length * run if isinstance(length, int) else e.Mul(length, run)])
    picked = e.GatherElements(flat, everywhere, axis=place)
    result = e.reshape(picked, [*outer, e.shape_of(indices), *inner.static()])
    result.shape = stored.shape.replace(place, indices.shape.size)
    return e.transpose(result, where)


def not_finite(e: Emitter, x: Symbol) -> Symbol:
    return e.IsNaN(e.ReduceSum(e.Mul(e.stored(x)[0], 0), keepdims=0))
