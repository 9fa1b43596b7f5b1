"""Attribute schemas, read from the keyword-only parameters of a kernel."""

from __future__ import annotations

import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from thawgraph.dtypes import DType
from thawgraph.errors import InvalidGraphError
from thawgraph.ir.graph import FunctionRef, Graph

REQUIRED: Any = object()
CONTEXT = "ctx"  # the one keyword that is not an attribute


class Attribute(NamedTuple):
    annotation: Any
    default: Any
    decode: Callable[[Any], Any]


def keywords(function: Callable[..., Any]) -> tuple[str, ...]:
    """Return the names of the keyword-only parameters, far sooner than `inspect` does."""
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


def read_schema(function: Callable[..., Any]) -> dict[str, Attribute]:
    names = [name for name in keywords(function) if name != CONTEXT]
    if not names:
        return {}
    # Only the attributes' annotations are evaluated: the others may name things that exist for type checkers alone.
    attributes = types.SimpleNamespace(__annotations__={name: function.__annotations__[name] for name in names})
    hints, defaults = typing.get_type_hints(attributes, function.__globals__), function.__kwdefaults__ or {}
    return {name: Attribute(hints[name], defaults.get(name, REQUIRED), _decoder(hints[name])) for name in names}


def _decoder(annotation: Any) -> Callable[[Any], Any]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return _decoder(arguments[0])  # `X | None`: an attribute that old files lack
    if origin is Literal:
        return lambda value: _choice(value, arguments)
    if origin in (list, tuple, Sequence):
        element = _decoder(arguments[0])
        return lambda value: tuple(map(element, _expect(value, (list, tuple), "a list")))
    if annotation is str:
        return _text
    if annotation is bytes:
        return lambda value: value.encode() if isinstance(value, str) else _expect(value, bytes, "a string")
    if annotation is float:
        return lambda value: float(_expect(value, (float, int), "a number"))
    if annotation is Graph:
        return lambda value: _expect(value, (Graph, FunctionRef), "a function")
    if annotation is Any:
        return lambda value: value
    wanted = "a type" if annotation is DType else f"of kind {annotation.__name__}"
    return lambda value: _expect(value, annotation, wanted)


def _expect(value: Any, kinds: Any, wanted: str) -> Any:
    if not isinstance(value, kinds) or (isinstance(value, bool) and kinds is not bool):  # Python's bool is an int
        raise InvalidGraphError(f"must be {wanted}, but is {value!r}")
    return value


def _text(value: Any) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else _expect(value, str, "a string")


def _choice(value: Any, choices: tuple[str, ...]) -> str:
    if (text := _text(value)) not in choices:
        raise InvalidGraphError(f"must be one of {', '.join(map(repr, choices))}, but is {text!r}")
    return text
