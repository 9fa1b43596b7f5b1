"""Nested lists, tuples, named tuples and dicts. Dicts flatten in the order of their keys."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from typing import Any


def is_nested(seq: Any) -> bool:
    """Whether the value is a container rather than a leaf."""
    return isinstance(seq, list | tuple | Mapping | MappingView | range)


is_sequence = is_nested  # its name in TensorFlow 1


def _children(structure: Any) -> Iterable[Any]:
    return [structure[key] for key in sorted(structure)] if isinstance(structure, Mapping) else structure


def rebuild(like: Any, items: Iterable[Any]) -> Any:
    """Return a list or tuple of the same class as `like`."""
    if hasattr(like, "_fields"):
        return type(like)(*items)
    return list(items) if isinstance(like, MappingView | range) else type(like)(items)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """Return the leaves in order. `expand_composites` splits sparse tensors and slices into their tensors."""
    if expand_composites and hasattr(structure, "_components"):
        return list(structure._components())
    if not is_nested(structure):
        return [structure]
    return [leaf for child in _children(structure) for leaf in flatten(child, expand_composites)]


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False) -> Any:
    """Return the leaves arranged as `structure` is."""
    if (count := len(flatten(structure, expand_composites))) != len(flat_sequence):
        raise ValueError(f"the structure has {count} leaves, but {len(flat_sequence)} were given")

    def pack(like: Any, leaves: Iterator[Any]) -> Any:
        if expand_composites and hasattr(like, "_components"):
            return like._from_components([next(leaves) for _ in like._components()])
        if isinstance(like, Mapping):
            packed = {key: pack(like[key], leaves) for key in sorted(like)}
            result = like.copy() if isinstance(like, dict) else dict(like)
            result.update(packed)
            return result
        return rebuild(like, [pack(child, leaves) for child in like]) if is_nested(like) else next(leaves)

    return pack(structure, iter(flat_sequence))


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False) -> None:
    """Raise `ValueError` where the two nest differently, and `TypeError` where their containers' classes differ."""
    if not is_nested(nest1) and not is_nested(nest2):
        return
    message = f"the structures differ: {nest1!r:.200} and {nest2!r:.200}"
    if is_nested(nest1) != is_nested(nest2):
        raise ValueError(message)
    if check_types and _kind(nest1) != _kind(nest2):
        raise TypeError(message)
    are_dicts = isinstance(nest1, Mapping) and isinstance(nest2, Mapping)
    if len(nest1) != len(nest2) or (are_dicts and nest1.keys() != nest2.keys()):
        raise ValueError(message)
    for ours, theirs in zip(_children(nest1), _children(nest2), strict=True):
        assert_same_structure(ours, theirs, check_types)


def _kind(container: Any) -> Any:
    return Mapping if isinstance(container, Mapping) else getattr(container, "_fields", isinstance(container, tuple))


def map_structure(func: Callable[..., Any], *structure: Any, **kwargs: bool) -> Any:
    """Apply `func` to the matching leaves of the structures, and arrange the results as the first is."""
    expand = kwargs.get("expand_composites", False)
    for other in structure[1:]:
        assert_same_structure(structure[0], other, kwargs.get("check_types", True))
    rows = zip(*(flatten(each, expand) for each in structure), strict=True)
    return pack_sequence_as(structure[0], [func(*row) for row in rows], expand)
