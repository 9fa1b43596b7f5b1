"""The objects behind table handles."""

from __future__ import annotations

import itertools
import math
import threading
from typing import Any

import numpy as np

from thawgraph.dtypes import Array, DType
from thawgraph.errors import FailedPreconditionError, InvalidArgumentError
from thawgraph.limits import reserve
from thawgraph.ops.arrays.common import zeros

_MISSING = -1
_MANY_KEYS = 64  # from here on, NumPy finds integers sooner than a dict does
_MAX_DIRECT_SPREAD = 8  # integer keys index an array directly where it is at most this many times their number


def blank(shape: tuple[int, ...], dtype: DType) -> Array:
    reserve(math.prod(shape) * dtype.numpy.itemsize, "the table")
    return zeros(shape, dtype.numpy)


class Table:
    """Maps each key to a row of one array of values."""

    key_shape: tuple[int, ...] = ()

    def __init__(self, key_dtype: DType, value_dtype: DType, value_shape: tuple[int, ...] = ()) -> None:
        self.key_dtype, self.value_dtype, self.value_shape = key_dtype, value_dtype, value_shape
        self._lock = threading.RLock()
        self._clear()

    def _clear(self) -> None:
        self._rows: dict[Any, int] = {}
        self._values = blank((1, *self.value_shape), self.value_dtype)  # never empty, so that _MISSING indexes it

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def exported_shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shapes of one key and one value in what `export` returns."""
        return self.key_shape, self.value_shape

    def check_types(self, key_dtype: DType, value_dtype: DType) -> None:
        if (key_dtype, value_dtype) != (self.key_dtype, self.value_dtype):
            raise InvalidArgumentError(
                f"the table maps {self.key_dtype} to {self.value_dtype}, not {key_dtype} to {value_dtype}"
            )

    def find(self, keys: Array, default: Array) -> Array:
        shape = self._values_shape(keys)
        if default.shape not in (self.value_shape, shape):
            raise InvalidArgumentError(
                f"the default must have shape {list(self.value_shape)}, but has {list(default.shape)}"
            )
        with self._lock:
            rows = self._find_rows(keys)
            values = self._values.take(rows, axis=0)
        missing = (rows == _MISSING).reshape(-1, *[1] * len(self.value_shape))
        np.copyto(values, self._defaults(default.reshape(-1, *self.value_shape)), where=missing)
        return values.reshape(shape)

    def get(self, key: Any, default: Any) -> Any:
        """Look up one key, without the cost of arrays."""
        with self._lock:
            row = self._rows.get(key)
            return default if row is None else self._values[row]

    def export(self) -> tuple[Array, Array]:
        with self._lock:
            keys = np.array(list(self._rows), self.key_dtype.numpy).reshape(-1, *self.key_shape)
            return keys, self._values[list(self._rows.values())]

    def load(self, keys: Array, values: Array) -> None:
        """Take the whole content, as an initialiser or a checkpoint gives it."""
        raise NotImplementedError

    def insert(self, keys: Array, values: Array) -> None:
        raise InvalidArgumentError("a HashTable cannot be changed; only mutable tables take inserts")

    def remove(self, keys: Array) -> None:
        raise InvalidArgumentError("a HashTable cannot be changed; only mutable tables take removals")

    def _defaults(self, given: Array) -> Array:
        """Of a default for each key, most kinds of table use only the first."""
        return given[:1]

    def _find_rows(self, keys: Array) -> Array:
        hashable = self._hashable(keys)
        return np.fromiter(map(self._rows.get, hashable, itertools.repeat(_MISSING)), np.intp, len(hashable))

    def _hashable(self, keys: Array) -> list[Any]:
        return list(map(tuple, keys.reshape(-1, *self.key_shape).tolist())) if self.key_shape else keys.ravel().tolist()

    def _values_shape(self, keys: Array) -> tuple[int, ...]:
        batch = keys.shape[: keys.ndim - len(self.key_shape)]
        if batch + self.key_shape != keys.shape:
            raise InvalidArgumentError(f"the keys' shape {list(keys.shape)} must end with {list(self.key_shape)}")
        return batch + self.value_shape

    def _as_rows(self, keys: Array, values: Array) -> Array:
        if values.shape != (wanted := self._values_shape(keys)):
            raise InvalidArgumentError(f"the values must have shape {list(wanted)}, but have {list(values.shape)}")
        return values.reshape(-1, *self.value_shape)


class StaticTable(Table):
    """Filled once, and then only read."""

    is_initialized = False
    _integer_index: _IntegerIndex | None = None

    def load(self, keys: Array, values: Array) -> None:
        values, hashable = self._as_rows(keys, values), self._hashable(keys)
        if not hashable:
            raise InvalidArgumentError("a table cannot be initialised with no keys")
        rows = dict(zip(hashable, itertools.count()))
        with self._lock:
            if self.is_initialized:
                if len(rows) != len(self):  # all that TensorFlow compares
                    raise FailedPreconditionError("the table has already been initialised with other keys")
                return
            if len(rows) < len(hashable):
                last = values[[rows[key] for key in hashable]]
                if (clashes := np.flatnonzero(last != values)).size:
                    at = clashes[0]
                    raise FailedPreconditionError(f"key {hashable[at]!r} has two values: {values[at]} and {last[at]}")
            self._rows, self._values, self.is_initialized = rows, values.copy(), True

    def export(self) -> tuple[Array, Array]:
        self._check_initialized()
        return super().export()

    def _find_rows(self, keys: Array) -> Array:
        self._check_initialized()
        if keys.dtype.kind != "i" or keys.size < _MANY_KEYS:
            return super()._find_rows(keys)
        if self._integer_index is None:
            self._integer_index = _IntegerIndex(self._rows)
        return self._integer_index.find(keys.ravel())

    def _check_initialized(self) -> None:
        if not self.is_initialized:
            raise FailedPreconditionError("the table has not been initialised; run its initialiser first")


class _IntegerIndex:
    """Finds many integer keys at once."""

    def __init__(self, rows: dict[int, int]) -> None:
        keys, places = np.fromiter(rows, np.int64), np.fromiter(rows.values(), np.intp)
        self._is_direct = keys.min() >= 0 and keys.max() < _MAX_DIRECT_SPREAD * len(keys)
        if self._is_direct:
            self._keys, self._rows = np.arange(keys.max() + 1), np.full(keys.max() + 1, _MISSING)
            self._rows[keys] = places
        else:
            order = keys.argsort()
            self._keys, self._rows = keys[order], places[order]

    def find(self, keys: Array) -> Array:
        places = keys if self._is_direct else self._keys.searchsorted(keys)
        return np.where(self._keys.take(places, mode="clip") == keys, self._rows.take(places, mode="clip"), _MISSING)


class MutableTable(Table):
    def _clear(self) -> None:
        super()._clear()
        self._free_rows = [0]

    def load(self, keys: Array, values: Array) -> None:
        self._as_rows(keys, values)
        with self._lock:
            self._clear()
            self.insert(keys, values)

    def insert(self, keys: Array, values: Array) -> None:
        values = self._as_rows(keys, values)
        latest = dict(zip(self._hashable(keys), itertools.count()))
        with self._lock:
            new = [key for key in latest if key not in self._rows]
            if (lacking := len(new) - len(self._free_rows)) > 0:
                size, extra = len(self._values), max(lacking, len(self._values))
                self._values = np.concatenate([self._values, blank((extra, *self.value_shape), self.value_dtype)])
                self._free_rows += range(size, size + extra)
            self._rows.update((key, self._free_rows.pop()) for key in new)
            self._values[[self._rows[key] for key in latest]] = values[list(latest.values())]

    def remove(self, keys: Array) -> None:
        self._values_shape(keys)
        with self._lock:
            self._free_rows += [self._rows.pop(key) for key in self._hashable(keys) if key in self._rows]

    def _defaults(self, given: Array) -> Array:
        return given


def as_table(handle: Any, key_dtype: DType | None = None, value_dtype: DType | None = None) -> Table:
    """Return the table behind a handle, after checking the types that the caller expects of it."""
    if not isinstance(handle, Table):
        raise InvalidArgumentError(f"expected the handle of a table, but got {type(handle).__name__}")
    handle.check_types(key_dtype or handle.key_dtype, value_dtype or handle.value_dtype)
    return handle
