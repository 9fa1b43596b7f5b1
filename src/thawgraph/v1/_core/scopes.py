"""The default graph's scopes and collections, as functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ParamSpec, TypeVar

from thawgraph.v1._core.graph import get_default_graph, graph_of, outermost_graph

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")


class _Reusable:
    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._open: list[AbstractContextManager[Any]] = []

    def __enter__(self) -> Any:
        entered = (context := self._make()).__enter__()
        self._open.append(context)
        return entered

    def __exit__(self, *exception: Any) -> bool | None:
        return self._open.pop().__exit__(*exception)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self._make()(function)


def reusable(function: Callable[Arguments, Iterator[Item]]) -> Callable[Arguments, AbstractContextManager[Item]]:
    """`contextmanager`, for scopes that programs keep and enter again."""
    once = contextmanager(function)

    @functools.wraps(function)
    def make(*args: Arguments.args, **kwargs: Arguments.kwargs) -> AbstractContextManager[Item]:
        return _Reusable(lambda: once(*args, **kwargs))

    return make


@reusable
def name_scope(name: str | None, default_name: str | None = None, values: Iterable[Any] | None = None) -> Iterator[str]:
    """Enter a name scope, in the graph of `values` if they have one. Yield its name, with a final slash."""
    if not isinstance(default_name, str | None):
        raise TypeError(f"default_name must be a string, not {default_name!r:.60}. Pass the tensors as values=")
    if name is None and default_name is None and values is not None:
        raise ValueError("name_scope needs a name or a default_name")
    graph = graph_of(() if values is None else values)
    with graph.as_default(), graph.name_scope(default_name if name is None else name) as scope:
        yield scope


def op_scope(values: Iterable[Any], name: str | None, default_name: str | None = None) -> AbstractContextManager[str]:
    """`name_scope`, with its arguments in their older order."""
    return name_scope(name, default_name, values)


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """Make new operations wait for these operations or tensors. None leaves all dependencies."""
    return get_default_graph().control_dependencies(control_inputs)


@contextmanager
def init_scope() -> Iterator[None]:
    """Leave all dependencies, branches, loops and function bodies, and keep the name scope."""
    graph, prefix = outermost_graph(), get_default_graph()._builder.scopes.prefix
    with graph.as_default(), graph.name_scope(prefix), graph.control_dependencies(None):
        yield


def device(device_name_or_function: Any) -> AbstractContextManager[None]:
    """Mark new operations with a device. It is written to files, and ignored in our own runs."""
    return get_default_graph().device(device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    """Mark new operations as belonging on the device of another."""
    return get_default_graph().colocate_with(op, ignore_existing)


def container(container_name: str) -> AbstractContextManager[str]:
    """Put new variables, tables and queues into a named container."""
    return get_default_graph().container(container_name)


def add_to_collection(name: Any, value: Any) -> None:
    """Append to a collection of the default graph."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: str | Iterable[Any], value: Any) -> None:
    """Append to several collections of the default graph."""
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    """Return a copy of a collection; given `scope`, only the items whose names start with that pattern."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    """Return a collection of the default graph itself."""
    return get_default_graph().get_collection_ref(key)
