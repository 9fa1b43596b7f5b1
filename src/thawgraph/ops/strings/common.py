"""What the string ops share: moving between Python lists and arrays, and ragged rows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.ir.facts import Facts
from thawgraph.limits import current, paced
from thawgraph.ops.sparse.coordinates import row_lengths
from thawgraph.shapes import Shape

_STRINGS_BETWEEN_CHECKS = 64


def items(array: Array) -> list[Any]:
    """Return the elements as a flat list."""
    return array.ravel().tolist()


def string_vector(strings: Iterable[bytes]) -> Array:
    return np.fromiter(strings, object)


def map_strings(function: Callable[[Any], Any], array: Array, dtype: Any = object) -> Array:
    texts = items(array)
    runs = (texts[start : start + _STRINGS_BETWEEN_CHECKS] for start in range(0, len(texts), _STRINGS_BETWEEN_CHECKS))
    checked = texts if len(texts) <= _STRINGS_BETWEEN_CHECKS else itertools.chain.from_iterable(paced(runs))
    return np.fromiter(map(function, checked), dtype, array.size).reshape(array.shape)


def tallied(function: Callable[..., bytes], what: str) -> Callable[..., bytes]:
    """Return the function, but refusing once its results together are too large for one tensor."""
    budget, total = current(), 0
    largest = budget.tensor_bytes

    def call(*arguments: Any) -> bytes:
        nonlocal total
        total += len(result := function(*arguments))
        if total > largest:
            budget.check_size(total, what)
        return result

    return call


def lengths_of(rows: Sequence[Sized]) -> Array:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def flatten(rows: Iterable[Iterable[Any]], dtype: Any = object) -> Array:
    return np.fromiter(itertools.chain.from_iterable(rows), dtype)


def ragged_rows(values: Array, splits: Array) -> list[list[Any]]:
    row_lengths(splits.ravel(), len(flat := items(values)))
    return [flat[start:stop] for start, stop in itertools.pairwise(items(splits))]


def quote(text: bytes) -> str:
    """Show a string in a message, cut short if it is long."""
    return repr(text[:60].decode(errors="backslashreplace")) + ("..." if len(text) > 60 else "")


def same_shape(x: Facts) -> Shape:
    return x.shape
