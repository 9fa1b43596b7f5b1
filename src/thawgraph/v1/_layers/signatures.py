"""One implementation under several of TensorFlow's signatures."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from thawgraph.v1._ops.families import described


def with_signature(function: Callable[..., Any], parameters: Iterable[inspect.Parameter]) -> Callable[..., Any]:
    """Return a function that takes these parameters, and hands all of them to `function` by keyword."""
    signature = inspect.Signature(list(parameters))
    rest = next((p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD), "")

    def wrapper(*arguments: Any, **named: Any) -> Any:
        bound = signature.bind(*arguments, **named)
        bound.apply_defaults()
        extra = bound.arguments.pop(rest, {})
        return function(**bound.arguments, **extra)

    functools.update_wrapper(wrapper, function)
    vars(wrapper)["__signature__"] = signature
    return wrapper


def variant(function: Callable[..., Any], without: str = "", like: Any = None, **defaults: Any) -> Callable[..., Any]:
    """Return the function with its parameters or those of `like`, less the one named `without`, and other defaults."""
    kept = [p for p in inspect.signature(like or function).parameters.values() if p.name != without]
    return with_signature(function, (p.replace(default=defaults.get(p.name, p.default)) for p in kept))


def function_form(layer: Any, name: str, has_variables: bool = True) -> Callable[..., Any]:
    """Return the function that makes a layer of this class and applies it to its first argument."""

    def apply(inputs: Any, reuse: Any = None, **options: Any) -> Any:
        return layer(**options, _reuse=reuse, _scope=options["name"] if has_variables else None)(inputs)

    first, last, _ = inspect.signature(apply).parameters.values()
    middle = [p for p in inspect.signature(layer).parameters.values() if p.kind is not p.VAR_KEYWORD]
    return described(with_signature(apply, [first, *middle, *[last] * has_variables]), name, layer.__doc__)
