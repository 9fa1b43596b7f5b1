"""Compare weights where one side is a bare checkpoint, which has no graph to say what each is for."""

from __future__ import annotations

import dataclasses
import hashlib
from collections import defaultdict, deque
from collections.abc import Hashable, Mapping

import numpy as np

from thawgraph import limits
from thawgraph.dtypes import Array
from thawgraph.tools.diffing.results import Change, Comparison, array_change

_AVERAGE = "/ExponentialMovingAverage"


def compare_stored(a: Mapping[str, Array], b: Mapping[str, Array], has_graph: tuple[bool, bool]) -> Comparison:
    """Pair by name, and the rest by their contents."""
    for name, array in (*a.items(), *b.items()):  # a repeated value is compared in full
        limits.current().check_size(array.nbytes, repr(name))
    changes = [change for name in a if name in b and (change := _change(name, a, b))]
    left: dict[Hashable, deque[str]] = defaultdict(deque)
    for name in (name for name in b if name not in a):
        left[_digest(b[name])].append(name)
    renamed = {name: twins.popleft() for name in a if name not in b and (twins := left.get(_digest(a[name])))}
    taken = set(renamed.values())
    only_in_a = [name for name in a if name not in b and name not in renamed]
    only_in_b = [name for name in b if name not in a and name not in taken]
    found = Comparison(len(a) - len(only_in_a) - len(changes), changes, only_in_a, only_in_b, renamed)
    if has_graph == (False, True):
        return dataclasses.replace(found, only_in_a=[], unused=only_in_a)
    return dataclasses.replace(found, only_in_b=[], unused=only_in_b) if has_graph == (True, False) else found


def _change(name: str, a: Mapping[str, Array], b: Mapping[str, Array]) -> Change | None:
    if change := array_change(name, name, a[name], b[name]):
        for one, other, text in ((a, b, "B holds A's moving average"), (b, a, "A holds B's moving average")):
            if name + _AVERAGE in one and np.array_equal(one[name + _AVERAGE], other[name]):
                return dataclasses.replace(change, detail=f"{change.detail}; {text}")
    return change


def _digest(array: Array) -> Hashable:
    data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return array.dtype.name, array.shape, hashlib.sha256(data).digest()
