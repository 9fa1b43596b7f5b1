"""Makers of the functions that build a single op, and what the other wrappers share."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from thawgraph.v1._core.conversion import get_static_value, is_tensor
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor

_F = TypeVar("_F", bound=Callable[..., Any])
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


def described(function: _F, title: str, doc: str | None = None) -> _F:
    """Give a function from a maker `title` in snake case as its name, and a docstring unless it is to keep its own."""
    function.__name__ = function.__qualname__ = _WORD_BREAK.sub("_", title).lower()
    function.__doc__ = doc or function.__doc__
    return function


def unary(op_type: str, doc: str) -> Unary:
    """Return `f(x, name=None)`, which keeps a sparse tensor sparse."""

    def function(x: Any, name: str | None = None) -> Tensor:
        if hasattr(x, "with_values"):
            return x.with_values(function(x.values, name))
        return getattr(raw, op_type)(x, name=name)

    return described(function, op_type, doc)


def binary(op_type: str, doc: str, default_name: str | None = None) -> Binary:
    """Return `f(x, y, name=None)`."""

    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        return getattr(raw, op_type)(x, y, name=name or default_name)

    return described(function, op_type, doc)


def one_op(op_type: str, required: str, doc: str, /, **optional: Any) -> Callable[..., Any]:
    """Return a function of the `required` words, then the `optional` attributes, then `name` unless it is among them.

    The required words are the op's inputs, in order; after a `|`, they are attributes.
    """
    inputs, _, attrs = (part.split() for part in required.partition("|"))
    defaults = dict.fromkeys(inputs + attrs, inspect.Parameter.empty) | optional | {"name": optional.get("name")}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(key, kind, default=value) for key, value in defaults.items()])

    def function(*arguments: Any, **named: Any) -> Any:
        given = defaults | signature.bind(*arguments, **named).arguments
        tensors = [given.pop(key) for key in inputs]
        return getattr(raw, op_type)(*tensors, **given)

    vars(function)["__signature__"] = signature
    return described(function, op_type, doc)


def either(**spellings: Any) -> Any:
    """Return the value of a parameter that has several names, or None. Only one may be given."""
    given = {key: value for key, value in spellings.items() if value is not None}
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} mean the same, so give only one")
    return next(iter(given.values()), None)


def default(value: Any, fallback: Any) -> Any:
    """Return `value` unless it is None. `or` would ask a tensor whether it is true."""
    return fallback if value is None else value


def shaped(tensor: Tensor, static_shape: Any) -> Tensor:
    """Return the tensor, having added to its static shape."""
    tensor.set_shape(static_shape)
    return tensor


def known_value(value: Any, what: str) -> Any:
    """Return the value of an argument that decides which operations are built."""
    if (known := get_static_value(value)) is None:
        raise TypeError(f"{what} must be known while the graph is built, but is {value!r:.80}")
    return known


def larger(a: Any, b: Any) -> Any:
    """Return the greater of two numbers, as a tensor only if either is one."""
    return raw.Maximum(a, b) if is_tensor(a) or is_tensor(b) else max(a, b)
