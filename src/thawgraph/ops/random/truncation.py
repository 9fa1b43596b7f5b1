"""Normal numbers between any two bounds, by Robert's three samplers (1995).

All batches read one stream in turn, each starting on a new block. TensorFlow does the same on one thread;
on several, its numbers for a large tensor depend on how it splits the work.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.limits import paced
from thawgraph.ops.random.distributions import to_normal, to_uniform
from thawgraph.ops.random.streams import Stream

MAX_TRIES = 1000
_WIDE = 1.3  # with so many deviations inside the bounds, plain normal numbers are mostly accepted


def _choose_sampler(low: Array, high: Array, dtype: DType) -> tuple[int, Callable[[Array], tuple[Array, Array]]]:
    """Return the blocks that one round uses, and the function from blocks to candidates and their verdicts by round."""
    root = np.sqrt(low * low + 4)

    def plain(blocks: Array) -> tuple[Array, Array]:
        z = to_normal(blocks, dtype).astype(dtype.numpy)
        return z, (z >= low) & (z <= high)

    def flat(blocks: Array) -> tuple[Array, Array]:
        u = to_uniform(blocks, dtype).astype(dtype.numpy)
        z = u[0::2] * (high - low) + low
        return z, u[1::2] <= np.exp((np.maximum(low, 0) ** 2 - z * z) / 2)

    def tail(blocks: Array) -> tuple[Array, Array]:
        u, rate = to_uniform(blocks, dtype).astype(dtype.numpy), (low + root) / 2
        z = low - np.log(u[:, 0::2]) / rate
        return z, (u[:, 1::2] <= np.exp(-(np.where(low < rate, rate - z, low - rate) ** 2) / 2)) & (z < high)

    if (low < -_WIDE and high >= 0) or (high > _WIDE and low <= 0):
        return 1, plain
    return (2, flat) if high - low < 2 * np.exp(0.5 + low * (low - root) / 4) / (low + root) else (1, tail)


def _sample_batches(stream: Stream, offset: int, parameters: Array, batches: int, size: int) -> tuple[Array, int]:
    """Return batches that share their parameters, and the offset of the first unused block."""
    mean, deviation, low, high = parameters[:, None]
    if not (deviation > 0 and low < high and np.isfinite([low, high]).any()):
        raise InvalidArgumentError(
            "expected a positive deviation and rising bounds, one of them finite; "
            f"but mean, deviation and bounds are {parameters.tolist()}"
        )
    if low == -np.inf or high < mean:  # mirror, so that the tail is on the right
        low, high, deviation = high, low, -deviation
    dtype = dtypes.from_numpy(parameters.dtype)
    step, attempt = _choose_sampler((low - mean) / deviation, (high - mean) / deviation, dtype)
    for rounds in batches * (size + 4) * 4 ** np.arange(3):  # every sampler accepts far more than a sixteenth
        candidates, accepted = attempt(stream.at(offset + np.arange(rounds * step)))
        totals = accepted.sum(axis=1).cumsum()
        starts, last_round = [0], 0
        while len(starts) <= batches and (last_round := int(totals.searchsorted(starts[-1] + size))) < rounds:
            starts.append(totals[last_round])
        if len(starts) > batches:
            numbers = candidates[accepted][np.array(starts[:-1])[:, None] + np.arange(size)]
            return numbers * deviation + mean, offset + (last_round + 1) * step
    raise InvalidArgumentError(f"nothing can be drawn with mean, deviation and bounds {parameters.tolist()}")


def between_bounds(stream: Stream, parameters: Array, repeats: int, size: int) -> Array:
    """Return `repeats` rows of `size` numbers for each row of mean, deviation, lower bound and upper bound."""
    parts, offset = [], 0
    for row in paced(parameters):
        part, offset = _sample_batches(stream, offset, row, repeats, size)
        parts.append(part)
    return np.concatenate(parts)
