"""NumPy helpers that the kernels of several families share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import Array


def take(table: Array, indices: Array, axis: int = 0) -> Array:
    """NumPy's `take` is quicker, but it first copies a whole table that is strided, or unaligned in its file."""
    if table.flags.c_contiguous and table.flags.aligned:
        return table.take(indices, axis)
    index: tuple[Any, ...] = (*[slice(None)] * axis, indices)
    return table[index]


def splits_of(lengths: Array | Sequence[int]) -> Array:
    """Return where consecutive rows of these lengths start, and where the last one ends."""
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=splits[1:])
    return splits


def round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return whole + np.trunc((x - whole) * x.dtype.type(2))


def divide_towards_zero(x: Array, divisor: Any) -> Array:
    """Divide integers as C does."""
    return (x - np.fmod(x, divisor)) // divisor


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))
