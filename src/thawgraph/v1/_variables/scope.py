"""`variable_scope` and `get_variable`."""

from __future__ import annotations

import bisect
import copy
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.graph import get_default_graph, graph_of, outermost_graph
from thawgraph.v1._core.scopes import get_collection, name_scope, reusable
from thawgraph.v1._variables.store import find_or_create
from thawgraph.v1._variables.variable import VariableAggregation, VariableSynchronization

_DEFAULTS = ("initializer", "regularizer", "caching_device", "partitioner", "dtype", "use_resource", "constraint")


class VariableScope:
    """A prefix for the names of variables, and the defaults for those that are made under it."""

    def __init__(
        self,
        reuse: Any,
        name: str = "",
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: bool | None = None,
        constraint: Any = None,
    ) -> None:
        self.reuse, self.name, self.original_name_scope = reuse, name, name_scope
        self.initializer, self.regularizer, self.caching_device = initializer, regularizer, caching_device
        self.partitioner, self.custom_getter, self.dtype = partitioner, custom_getter, dtype
        self.use_resource, self.constraint = use_resource, constraint

    def set_caching_device(self, caching_device: Any) -> None:
        self.caching_device = caching_device

    def set_custom_getter(self, custom_getter: Any) -> None:
        self.custom_getter = custom_getter

    def set_dtype(self, dtype: Any) -> None:
        self.dtype = dtype

    def set_initializer(self, initializer: Any) -> None:
        self.initializer = initializer

    def set_partitioner(self, partitioner: Any) -> None:
        self.partitioner = partitioner

    def set_regularizer(self, regularizer: Any) -> None:
        self.regularizer = regularizer

    def set_use_resource(self, use_resource: Any) -> None:
        self.use_resource = use_resource

    def reuse_variables(self) -> None:
        """From now on, share the variables of this scope rather than make them."""
        self.reuse = True

    def get_collection(self, name: str) -> list[Any]:
        """Return the items of a collection that lie in this scope."""
        return get_collection(name, f"{self.name}/")

    def global_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def trainable_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    @property
    def _reuse(self) -> Any:
        """Programs set this to end sharing, for which TensorFlow has no public way."""
        return self.reuse

    @_reuse.setter
    def _reuse(self, reuse: Any) -> None:
        self.reuse = reuse

    def _within(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.current = VariableScope(False)
        self.opened: list[str] = []  # the full names that a default name must avoid; sorted, so a scope's lie together

    def has_opened(self, name: str) -> bool:
        return bisect.bisect_left(self.opened, name) < bisect.bisect_right(self.opened, name)

    def forget_within(self, name: str) -> None:
        first, end = (bisect.bisect_left(self.opened, name + mark) for mark in ("/", chr(ord("/") + 1)))
        del self.opened[first:end]


def _scopes() -> _Scopes:
    extensions = outermost_graph()._extensions
    return extensions.get("variable_scopes") or extensions.setdefault("variable_scopes", _Scopes())


def get_variable_scope() -> VariableScope:
    """Return the current variable scope."""
    return _scopes().current


def unique_scope_name(name: str) -> str:
    """Return the name, numbered if a scope of that name has been opened within the current one."""
    scopes, found, number = _scopes(), name, 0
    while scopes.has_opened(scopes.current._within(found)):
        number += 1
        found = f"{name}_{number}"
    return found


@reusable
def variable_scope(
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    values: Iterable[Any] | None = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Any = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """Enter a scope within the current one, or a given `VariableScope` again. It also opens a name scope."""
    if not isinstance(default_name if name_or_scope is None else name_or_scope, str | VariableScope):
        raise TypeError("variable_scope needs a name, a VariableScope or a default_name")
    if name_or_scope is None and reuse:
        raise ValueError("reuse needs a name_or_scope: a default_name always makes a new scope")
    given = (initializer, regularizer, caching_device, partitioner, dtype, use_resource, constraint)
    with graph_of(() if values is None else values).as_default(), ExitStack() as stack:
        label = name_or_scope.name.rpartition("/")[2] if isinstance(name_or_scope, VariableScope) else name_or_scope
        label = default_name if label is None else label
        if auxiliary_name_scope and label:
            stack.enter_context(name_scope(label))
        scope = _derived(unique_scope_name(label or "") if name_or_scope is None else name_or_scope)
        scope.reuse = reuse or scope.reuse
        vars(scope).update((key, value) for key, value in zip(_DEFAULTS, given, strict=True) if value is not None)
        if custom_getter is not None:
            scope.custom_getter = _stacked(custom_getter, scope.custom_getter)
        with _current(scope, is_reentered=isinstance(name_or_scope, VariableScope)):
            yield scope


def variable_op_scope(
    values: Iterable[Any] | None,
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Any = None,
) -> AbstractContextManager[VariableScope]:
    """`variable_scope`, with its arguments in their older order."""
    return variable_scope(**locals())


def _derived(source: str | VariableScope) -> VariableScope:
    if isinstance(source, VariableScope):
        return copy.copy(source)
    scope = copy.copy(get_variable_scope())
    scope.name, scope.original_name_scope = scope._within(source), get_default_graph()._builder.scopes.prefix
    return scope


@contextmanager
def _current(scope: VariableScope, is_reentered: bool) -> Iterator[None]:
    scopes = _scopes()
    outer, opened_before = scopes.current, scopes.opened.copy() if is_reentered else None
    if not scopes.has_opened(scope.name):
        bisect.insort(scopes.opened, scope.name)
    scopes.current = scope
    try:
        yield
    finally:
        scopes.current = outer
        # Default names within a scope start afresh each time, which is what lets reuse find their variables.
        if opened_before is None:
            scopes.forget_within(scope.name)
        else:
            scopes.opened = opened_before


def _stacked(inner: Callable[..., Any], outer: Callable[..., Any] | None) -> Callable[..., Any]:
    if outer is None:
        return inner
    return lambda getter, *arguments, **named: inner(functools.partial(outer, getter), *arguments, **named)


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """Make a variable in the current scope or, where the scope reuses, return the one of that name."""
    scope = get_variable_scope()
    is_typed_value = hasattr(initializer, "dtype") and not callable(initializer)
    if is_typed_value and dtype is not None and not dtypes.as_dtype(dtype).is_compatible_with(initializer.dtype):
        raise ValueError(f"the initializer of {name!r} is {initializer.dtype}, but its dtype is to be {dtype}")
    given = (initializer, regularizer, caching_device, partitioner, dtype, use_resource, constraint)
    options: dict[str, Any] = {
        key: getattr(scope, key) if value is None else value for key, value in zip(_DEFAULTS, given, strict=True)
    }
    options["dtype"] = options["dtype"] and dtypes.as_dtype(options["dtype"])
    if trainable is None:
        trainable = synchronization != VariableSynchronization.ON_READ
    options.update(name=scope._within(name), shape=shape, reuse=scope.reuse, trainable=trainable)
    options.update(collections=collections, validate_shape=validate_shape)
    options.update(synchronization=synchronization, aggregation=aggregation)
    if (getter := custom_getter or scope.custom_getter) is None:
        return find_or_create(**options)
    with name_scope(""):
        return getter(find_or_create, **options)


def get_local_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = False,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """`get_variable`, for a variable that is neither trained nor saved."""
    options: dict[str, Any] = dict(locals())
    options.update(trainable=False, collections=[*(collections or ()), GraphKeys.LOCAL_VARIABLES])
    return get_variable(**options)


def no_regularizer(_: Any) -> None:
    """Pass this as a regularizer to switch off that of the scope."""
