"""`py_func`. A node holds only a token, which stands for its function in any graph of this process."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thawgraph import errors
from thawgraph.v1._core.dtypes import as_dtype
from thawgraph.v1._core.errors import OpError
from thawgraph.v1._core.graph import get_default_graph, outermost_graph
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope

functions: weakref.WeakValueDictionary[str, Callable[..., Any]] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_TRANSLATIONS: dict[type[Exception], type[errors.ThawgraphError]] = {
    StopIteration: errors.OutOfRangeError,
    ValueError: errors.InvalidArgumentError,
    TypeError: errors.InvalidArgumentError,
    NotImplementedError: errors.UnsupportedError,
}


def _checked(result: Any, types: Sequence[Any]) -> list[Any]:
    """A list or a tuple is one value for each output. No value is cast to its declared type."""
    values = [] if result is None else list(result) if isinstance(result, list | tuple) else [result]
    for value, dtype in zip(values, map(as_dtype, types), strict=False):
        given = np.asarray(value).dtype
        if given.kind not in "OSU" if dtype.name == "string" else given != dtype.as_numpy_dtype:
            raise TypeError(f"the function returned {given} where {dtype.name} was declared")
    if types and len(values) != len(types):
        raise TypeError(f"the function returned {len(values)} values, not {len(types)}")
    return values


def py_func(
    func: Callable[..., Any], inp: Sequence[Any], Tout: Any, stateful: bool = True, name: str | None = None
) -> Any:
    """Call a function of NumPy arrays and scalars during the run. Return a tensor, or a list where `Tout` is a list."""

    def call(*arrays: Any) -> Any:
        try:
            return _checked(func(*(x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in arrays)), types)
        except OpError:
            raise
        except Exception as error:
            kind = next((ours for cls, ours in _TRANSLATIONS.items() if isinstance(error, cls)), errors.ThawgraphError)
            raise kind(f"{type(error).__name__}: {error}") from error

    token = f"pyfunc_{next(_numbers)}_{os.urandom(8).hex()}"  # a graph from a file must not be able to guess it
    functions[token] = outermost_graph()._python_functions[token] = call  # it lasts as long as the graph
    types = [] if Tout is None else list(Tout) if isinstance(Tout, list | tuple) else [Tout]
    with name_scope(name or ("PyFunc" if stateful else "PyFuncStateless"), values=inp) as scope:
        results = (raw.PyFunc if stateful else raw.PyFuncStateless)(list(inp), token=token, Tout=types, name=scope)
        if not types:
            return get_default_graph().get_operation_by_name(scope[:-1])
    return results if isinstance(Tout, list | tuple) else results[0]


def numpy_function(
    func: Any = None, inp: Any = None, Tout: Any = None, stateful: bool = True, name: str | None = None
) -> Any:
    """`py_func`, under its newer name."""
    return py_func(func, inp, Tout, stateful, name)
