"""Sources of random bits. All hand out blocks of four 32-bit words, addressed by their offset in the stream."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.context import Context

PHILOX, _AUTOMATIC = 1, 3  # the numbers of the algorithms; ThreeFry (2) exists only under XLA
BLOCKS_PER_OUTPUT = 256  # the room that TensorFlow sets aside for each number, used or not

_MASK32, _MASK64 = 2**32 - 1, 2**64 - 1
_HALF, _LOW_HALF = np.uint64(32), np.uint64(_MASK32)
_MULTIPLIERS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
_KEY_STEPS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint64)
_ROUNDS = np.arange(10, dtype=np.uint64)[:, None, None]
_CHUNK = 8192  # blocks at a time, so that all rounds stay in the cache
_BLOCKS_AHEAD = 64  # drawn at a time for those who take word by word
_SEED_MIXING_KEY = 0x02461E29_3EC8F720


class Philox(NamedTuple):
    """Philox 4x32-10 (Salmon et al., 2011), with a 64-bit key and a 128-bit counter."""

    key: int
    counter: int

    @staticmethod
    def from_seeds(seed: int, seed2: int) -> Philox:
        """The stream of an op with the attributes `seed` and `seed2`."""
        return Philox(seed & _MASK64, (seed2 & _MASK64) << 64)

    @staticmethod
    def from_seed_tensor(seed: Array) -> Philox:
        """The stream of a stateless op. One Philox step scrambles the seeds, as they tend to be small."""
        first, second = (number & _MASK64 for number in seed.tolist())
        mixer = Philox(_SEED_MIXING_KEY, first | second << 64)
        return Philox.from_seeds(*mixer.first(1).view(np.uint64)[0].tolist())

    @staticmethod
    def from_state(algorithm: int, key: int, counter: Array) -> Philox:
        """The stream of a key and of a counter that is given as 64-bit words, low word first."""
        if algorithm not in (PHILOX, _AUTOMATIC):
            raise InvalidArgumentError(f"expected the algorithm Philox ({PHILOX}), but got number {algorithm}")
        low, high = (word & _MASK64 for word in counter[:2].tolist())
        return Philox(key & _MASK64, low | high << 64)

    def counter_words(self) -> Array:
        return np.array([self.counter & _MASK64, self.counter >> 64 & _MASK64], np.uint64)

    def first(self, count: int) -> Array:
        return self.at(np.arange(count, dtype=np.uint64))

    def at(self, offsets: Array) -> Array:
        """Return one row of four words for each offset."""
        keys = np.array([[self.key & _MASK32], [self.key >> 32]], np.uint64) + _ROUNDS * _KEY_STEPS & _LOW_HALF
        low, high = self.counter_words()
        blocks = np.empty((len(offsets), 4), np.uint32)
        for start in range(0, len(offsets), _CHUNK):
            lows = offsets[start : start + _CHUNK].astype(np.uint64, copy=False) + low
            counters = np.stack([lows, (lows < low) + high])
            even, odd = counters & _LOW_HALF, counters >> _HALF  # words 0 and 2, and words 1 and 3
            for key in keys:
                products = (even * _MULTIPLIERS)[::-1]
                even = products >> _HALF
                even ^= odd
                even ^= key
                odd = products & _LOW_HALF
            blocks[start : start + _CHUNK, 0::2], blocks[start : start + _CHUNK, 1::2] = even.T, odd.T
        return blocks


class Entropy:
    """Bits that nobody can ask for again, so they come from a quicker generator that ignores offsets."""

    def __init__(self) -> None:
        self._generator = np.random.SFC64()

    def first(self, count: int) -> Array:
        return np.asarray(self._generator.random_raw(2 * count)).view(np.uint32).reshape(count, 4)

    def at(self, offsets: Array) -> Array:
        return self.first(len(offsets))


Stream: TypeAlias = Philox | Entropy


def random_words(seed: int, seed2: int) -> Iterator[int]:
    """Yield the 32-bit words of an op's stream. With no seed they differ every time."""
    stream = Philox.from_seeds(seed, seed2) if seed or seed2 else Entropy()
    for first in itertools.count(0, _BLOCKS_AHEAD):
        yield from stream.at(np.arange(first, first + _BLOCKS_AHEAD)).ravel().tolist()


class StreamPosition:
    """How far a node's seeded stream has been used."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.blocks = 0


def reserve(ctx: Context, seed: int, seed2: int, blocks: int) -> Stream:
    """Return the node's stream, and move it on by `blocks` for the next run."""
    if seed == 0 and seed2 == 0:
        return ctx.local(Entropy)
    position = ctx.local(StreamPosition)
    with position.lock:
        used = position.blocks
        position.blocks += blocks
    key, counter = Philox.from_seeds(seed, seed2)
    return Philox(key, counter + used)
