"""The mutable dense table. It works like any other, but is saved as the buckets of an open-addressing hash table."""

from __future__ import annotations

import itertools
import math

import numpy as np

from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.limits import paced, reserve
from thawgraph.ops.tables.storage import MutableTable, blank


class DenseTable(MutableTable):
    def __init__(
        self,
        reserved_keys: list[Array],
        key_dtype: DType,
        value_dtype: DType,
        value_shape: tuple[int, ...],
        num_buckets: int,
        max_load_factor: float,
    ) -> None:
        """`reserved_keys` are those that mark empty buckets and, after the first version of the op, deleted ones."""
        super().__init__(key_dtype, value_dtype, value_shape)
        self.key_shape = reserved_keys[0].shape
        if len(self.key_shape) > 1 or len(value_shape) > 1:
            raise InvalidArgumentError("the keys and values of a dense table must be scalars or vectors")
        if len(reserved_keys) > 1 and np.array_equal(reserved_keys[0], reserved_keys[1]):
            raise InvalidArgumentError("the empty key and the deleted key must differ")
        if num_buckets < 4 or num_buckets & (num_buckets - 1):
            raise InvalidArgumentError(f"the number of buckets must be a power of two from 4, but is {num_buckets}")
        if not 0 < max_load_factor < 1:
            raise InvalidArgumentError(f"max_load_factor must be between 0 and 1, but is {max_load_factor}")
        self._reserved = np.stack(reserved_keys).reshape(len(reserved_keys), -1)
        self._num_buckets, self._max_load_factor = num_buckets, max_load_factor

    @property
    def exported_shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return (math.prod(self.key_shape),), (math.prod(self.value_shape),)

    def load(self, keys: Array, values: Array) -> None:
        if (keys.shape[1:], values.shape[1:]) != self.exported_shapes or len(keys) != len(values):
            raise InvalidArgumentError(f"the shapes {list(keys.shape)} and {list(values.shape)} are not of buckets")
        used = ~self._is_reserved(keys)
        with self._lock:
            self._num_buckets = max(4, 1 << (len(keys) - 1).bit_length())
            super().load(keys[used].reshape(-1, *self.key_shape), values[used].reshape(-1, *self.value_shape))

    def insert(self, keys: Array, values: Array) -> None:
        with self._lock:
            while len(self) + keys.size // self._reserved.shape[1] > self._num_buckets * self._max_load_factor:
                self._num_buckets *= 2
            super().insert(keys, values)

    def export(self) -> tuple[Array, Array]:
        """Place each entry where TensorFlow would look for it."""
        keys, values = super().export()
        keys, count = keys.reshape(-1, self._reserved.shape[1]), self._num_buckets
        reserve(count * self._reserved[0].nbytes, f"the {count:,} buckets of the table")
        taken: dict[int, None] = {}
        for bucket in paced((_hash_keys(keys) % np.uint64(count)).tolist()):
            steps = itertools.count(1)
            while bucket in taken:
                bucket = (bucket + next(steps)) % count
            taken[bucket] = None
        key_buckets = self._reserved[:1].repeat(count, axis=0)
        value_buckets = blank((count, math.prod(self.value_shape)), self.value_dtype)
        key_buckets[list(taken)], value_buckets[list(taken)] = keys, values.reshape(-1, value_buckets.shape[1])
        return key_buckets, value_buckets

    def _defaults(self, given: Array) -> Array:
        return given[:1]

    def _is_reserved(self, keys: Array) -> Array:
        return (keys.reshape(-1, 1, self._reserved.shape[1]) == self._reserved).all(axis=2).any(axis=1)

    def _values_shape(self, keys: Array) -> tuple[int, ...]:
        shape = super()._values_shape(keys)
        if self._is_reserved(keys).any():
            raise InvalidArgumentError(f"the table keeps the keys {self._reserved.tolist()} for its own use")
        return shape


def _hash_keys(keys: Array) -> Array:
    from thawgraph.ops.strings.hashing import murmur64

    parts = murmur64(keys) if keys.dtype == object else keys.astype(np.uint64)
    if keys.shape[1] == 1:
        return parts[:, 0]
    hashes = np.zeros(len(keys), np.uint64)
    for part in parts.T:
        hashes ^= part + 0x9E3779B97F4A7800 + (hashes << 10) + (hashes >> 4)
    return hashes
