"""Candidate samplers that follow how often each class occurs, as word2vec's negative sampling does."""

from __future__ import annotations

import threading

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.context import Context
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.files.reading import read_whole
from thawgraph.ops.random import distributions
from thawgraph.ops.random.candidates import PORTS, sample_candidates, sampler_shapes
from thawgraph.ops.random.streams import Stream


class _FixedCounts:
    """Walker's alias method: each class keeps a share of its equal slot, and gives the rest to one other."""

    def __init__(self, weights: Array) -> None:
        self.chances = weights / weights.cumsum()[-1]
        shares = ((weights * np.float32(len(weights))).astype(np.float64) / weights.sum(dtype=np.float64)).tolist()
        light = [index for index, share in enumerate(shares) if share < 1]
        heavy = [index for index, share in enumerate(shares) if share >= 1]
        self.aliases = np.arange(len(weights))
        while light and heavy:
            giver, taker = light.pop(), heavy.pop()
            self.aliases[giver] = taker
            shares[taker] -= 1 - shares[giver]
            (light if shares[taker] < 1 else heavy).append(taker)
        self.shares = np.array(shares, np.float32)

    def draw(self, stream: Stream, count: int, range_max: int) -> Array:
        words = distributions.full_integers(stream, 2 * count, dtypes.uint32)
        slots = words[1::2] % range_max
        stays = distributions.to_uniform(words, dtypes.float32)[0::2] < self.shares[slots]
        return np.where(stays, slots, self.aliases[slots])

    def chance(self, classes: Array, range_max: int) -> Array:
        return self.chances[classes].astype(np.float64)


@op("FixedUnigramCandidateSampler", PORTS, state="fresh")
def fixed_unigram(
    true_classes: Array,
    *,
    ctx: Context,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: bytes = b"",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: tuple[float, ...] = (),
    seed: int = 0,
    seed2: int = 0,
) -> tuple[Array, Array, Array]:
    def load() -> _FixedCounts:
        if bool(vocab_file) == bool(unigrams):
            raise InvalidArgumentError("exactly one of vocab_file and unigrams must be given")
        if not 0 <= shard < num_shards:
            raise InvalidArgumentError(f"shard must lie in [0, {num_shards}), but is {shard}")
        reserve(4 * num_reserved_ids, "the weights of the reserved ids")
        lines = read_whole(ctx.readable(vocab_file), "the vocabulary").splitlines() if vocab_file else ()
        counts = np.array(unigrams or [float(line.rpartition(b",")[2]) for line in lines if line], np.float32)
        reserved = np.zeros(num_reserved_ids, np.float32)[shard::num_shards]
        # TensorFlow numbers the counted words from the number of reserved ones that this shard holds.
        weights = np.r_[reserved, counts[(shard - len(reserved)) % num_shards :: num_shards] ** np.float32(distortion)]
        if len(weights) != range_max:
            raise InvalidArgumentError(f"range_max is {range_max}, but there are {len(weights)} weights")
        return _FixedCounts(weights)

    table = ctx.shared("unigrams", "", "", load)
    if unique and num_sampled > (possible := np.count_nonzero(table.chances > 0)):
        raise InvalidArgumentError(f"{possible} classes with weight cannot give {num_sampled} unique candidates")
    return sample_candidates(ctx, table.draw, table.chance, true_classes, num_sampled, unique, range_max, seed, seed2)


class _LearnedCounts:
    def __init__(self, range_max: int) -> None:
        reserve(8 * range_max, "the counts of the classes")
        self.lock = threading.Lock()
        self.counts = np.ones(range_max, np.int64)

    def draw(self, stream: Stream, count: int, range_max: int) -> Array:
        ends = self.counts.cumsum()
        words = distributions.full_integers(stream, 2 * count + 16, dtypes.uint32)
        fair = words[words >= 2**32 % int(ends[-1])]  # the lowest words would favour the first classes
        return ends.searchsorted(fair[:count] % ends[-1], "right")

    def chance(self, classes: Array, range_max: int) -> Array:
        return self.counts[classes] / self.counts.sum()


@op("LearnedUnigramCandidateSampler ThreadUnsafeUnigramCandidateSampler", PORTS, state="fresh")
def learned_unigram(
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
    """The counts are those of the true classes of all earlier runs, plus one."""
    table = ctx.shared("unigrams", "", "", lambda: _LearnedCounts(range_max))
    with table.lock:
        result = sample_candidates(
            ctx, table.draw, table.chance, true_classes, num_sampled, unique, range_max, seed, seed2
        )
        np.add.at(table.counts, true_classes, 1)
    return result


fixed_unigram.shape(sampler_shapes)
learned_unigram.shape(sampler_shapes)
