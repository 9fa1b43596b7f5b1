"""The samplers of classes behind sampled softmax and noise-contrastive losses."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from thawgraph import dtypes, limits
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.context import Context
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.random import distributions
from thawgraph.ops.random.streams import Stream, reserve
from thawgraph.shapes import UNKNOWN, Shape

PORTS = (
    "true_classes: int64 -> sampled_candidates: int64, true_expected_count: float32, sampled_expected_count: float32"
)
_BLOCKS_PER_CANDIDATE = 512
_BYTES_PER_DRAW = 32  # with the scratch space for sorting it


def sampler_shapes(true_classes: Facts, *, num_true: int, num_sampled: int) -> tuple[Shape, Shape, Shape]:
    return Shape([num_sampled]), true_classes.shape.merge([UNKNOWN, num_true]), Shape([num_sampled])


def _first_distinct(draw: Callable[[int], Array], count: int) -> tuple[Array, int]:
    """Return the first `count` distinct draws, and how many draws that took."""
    tries = 2 * count
    while len(firsts := np.unique(drawn := draw(tries), return_index=True)[1]) < count:
        tries *= 4
        limits.keep_within()
        limits.reserve(_BYTES_PER_DRAW * tries, f"the draws for {count:,} unique candidates")
    firsts = np.sort(firsts)[:count]
    return drawn[firsts], int(firsts[-1]) + 1


def sample_candidates(
    ctx: Context,
    draw: Callable[[Stream, int, int], Array],
    chance: Callable[[Array, int], Array],
    true_classes: Array,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int,
    seed2: int,
) -> tuple[Array, Array, Array]:
    if min(num_sampled, range_max) < 1:
        raise InvalidArgumentError(f"num_sampled and range_max must be positive, but are {num_sampled} and {range_max}")
    if unique and num_sampled > range_max:
        raise InvalidArgumentError(f"{range_max} classes cannot give {num_sampled} unique candidates")
    check_indices(true_classes, range_max, "true class")
    stream = reserve(ctx, seed, seed2, num_sampled * _BLOCKS_PER_CANDIDATE)
    if unique:
        candidates, tries = _first_distinct(lambda count: draw(stream, count, range_max), num_sampled)
    else:
        candidates, tries = draw(stream, num_sampled, range_max), num_sampled

    def expected_count(classes: Array) -> Array:
        p = chance(classes, range_max)
        return p * tries if tries == num_sampled else -np.expm1(tries * np.log1p(-p))

    return candidates, expected_count(true_classes), expected_count(candidates)


def _declare_sampler(
    name: str, draw: Callable[[Stream, int, int], Array], chance: Callable[[Array, int], Array]
) -> None:
    @op(name, PORTS, state="fresh")
    def sample(
        true_classes: Array,
        *,
        ctx: Context,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int = 0,
        seed2: int = 0,
    ) -> tuple[Array, Array, Array]:
        return sample_candidates(ctx, draw, chance, true_classes, num_sampled, unique, range_max, seed, seed2)

    sample.shape(sampler_shapes)


def _draw_uniform(stream: Stream, count: int, range_max: int) -> Array:
    return distributions.full_integers(stream, count, dtypes.uint64) % np.uint64(range_max)


def _draw_log_uniform(stream: Stream, count: int, range_max: int) -> Array:
    ranks = np.exp(distributions.uniform(stream, count, dtypes.float64) * math.log1p(range_max))
    return (ranks.astype(np.int64) - 1) % range_max


_declare_sampler("UniformCandidateSampler", _draw_uniform, lambda classes, size: np.full(classes.shape, 1 / size))
_declare_sampler(
    "LogUniformCandidateSampler",
    _draw_log_uniform,
    lambda classes, size: np.log1p(1 / (classes + 1)) / math.log1p(size),
)


@op("AllCandidateSampler", PORTS, ignored="unique seed seed2")
def all_candidates(true_classes: Array, *, num_true: int, num_sampled: int) -> tuple[Array, Array, Array]:
    check_indices(true_classes, num_sampled, "true class")
    return np.arange(num_sampled), np.ones(true_classes.shape), np.ones(num_sampled)


all_candidates.shape(sampler_shapes)


@op(
    "ComputeAccidentalHits",
    "true_classes: int64, sampled_candidates: int64 -> indices: int32, ids: int64, weights: float32",
    ignored="seed seed2",
)
def accidental_hits(true_classes: Array, candidates: Array, *, num_true: int) -> tuple[Array, Array, Array]:
    rows, columns = np.nonzero(np.isin(true_classes, candidates))
    order = np.argsort(candidates, kind="stable")
    last_places = order[np.searchsorted(candidates, true_classes[rows, columns], "right", order) - 1]
    return rows, last_places, np.full(len(rows), np.finfo(np.float32).min)


@accidental_hits.shape
def _(true_classes: Facts, candidates: Facts, *, num_true: int) -> tuple[Shape, ...]:
    true_classes.shape.merge([UNKNOWN, num_true])
    candidates.shape.with_rank(1)
    return (Shape.of_rank(1),) * 3
