"""What `Session.run` takes: nested fetches, and feeds of anything that NumPy converts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.v1._core import nest
from thawgraph.v1._core.errors import InaccessibleTensorError
from thawgraph.v1._core.graph import Graph
from thawgraph.v1._core.operand import Operand
from thawgraph.v1._core.tensor import Operation, Tensor

Arrange: TypeAlias = Callable[[Sequence[Any]], Any]


def read_fetches(fetch: Any, graph: Graph, found: dict[Tensor | Operation, int]) -> Arrange:
    """Number the distinct elements into `found`. Return the function that arranges their results as `fetch` is."""
    if isinstance(fetch, list | tuple):
        parts = [read_fetches(item, graph, found) for item in fetch]
        return lambda results: nest.rebuild(fetch, [part(results) for part in parts])
    if isinstance(fetch, Mapping):
        named = {key: read_fetches(item, graph, found) for key, item in fetch.items()}
        return lambda results: _like_dict(fetch, {key: part(results) for key, part in named.items()})
    if hasattr(fetch, "_from_arrays"):
        components = read_fetches(fetch._components(), graph, found)
        return lambda results: fetch._from_arrays(components(results))
    try:
        element = graph.as_graph_element(fetch)
    except (KeyError, ValueError, TypeError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"cannot fetch that: {error.args[0]}"
        ) from None
    if not graph.is_fetchable(element):
        raise InaccessibleTensorError(
            f"{element!r} is marked as not fetchable. Where it lies in a branch or a loop, return it from there"
        )
    place = found.setdefault(element, len(found))
    return lambda results: _unboxed(results[place])


def _like_dict(like: Mapping[Any, Any], results: dict[Any, Any]) -> Any:
    if type(like) is dict or not isinstance(like, dict):
        return results
    copy = like.copy()
    copy.update(results)
    return copy


def _unboxed(result: Any) -> Any:
    return result if result is None or result.ndim else result[()]


def read_feeds(feed_dict: Mapping[Any, Any], graph: Graph) -> Iterator[tuple[Tensor, Array]]:
    if not hasattr(feed_dict, "items"):
        raise TypeError(f"feed_dict must be a dict, not {type(feed_dict).__name__}")
    for key, value in feed_dict.items():
        yield from _read_feed(key, value, graph)


def _read_feed(key: Any, value: Any, graph: Graph) -> Iterator[tuple[Tensor, Array]]:
    if isinstance(key, tuple) or hasattr(key, "_components"):
        keys = key if isinstance(key, tuple) else key._components()
        if len(value) < len(keys) or (isinstance(key, tuple) and len(value) > len(keys)):
            raise ValueError(f"cannot feed {len(value)} values to the {len(keys)} parts of {key!r}")
        for part, item in zip(keys, value, strict=False):
            yield from _read_feed(part, item, graph)
        return
    try:
        tensor = graph.as_graph_element(key, allow_operation=False)
    except (KeyError, ValueError, TypeError) as error:
        raise TypeError(f"a key of feed_dict is no tensor of this graph: {error.args[0]}") from None
    if not graph.is_feedable(tensor):
        raise ValueError(f"{tensor!r} may not be fed")
    yield tensor, _as_feed(tensor, value)


def _as_feed(tensor: Tensor, value: Any) -> Array:
    if isinstance(value, Operand):
        raise TypeError(f"cannot feed the tensor {value!r}. Feed numbers, strings, lists or NumPy arrays")
    wanted = tensor._value
    try:
        array = dtypes.as_strings(value) if wanted.dtype is dtypes.string else dtypes.as_array(value, wanted.dtype)
    except (ValueError, OverflowError) as error:
        raise (TypeError if isinstance(error, OverflowError | InvalidArgumentError) else ValueError)(
            f"cannot feed {tensor!r}: {error}"
        ) from None
    if not wanted.shape.admits(array.shape):
        raise ValueError(f"Cannot feed value of shape {array.shape} to {tensor!r}")
    return array
