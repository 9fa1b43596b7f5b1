"""The interface through which composite ops and rewrites make nodes: `b.MatMul(x, y, transpose_b=True)`."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir import registry
from thawgraph.ir.graph import TensorData, Value
from thawgraph.ir.op import Op

_PYTHON_TYPES = {"i": dtypes.int32, "f": dtypes.float32, "c": dtypes.complex64}


class Builder(abc.ABC):
    """Takes one argument for each input port; plain numbers, lists and arrays become constants of the port's type."""

    takes_internal_ops = True  # false where an op is spelled out for its gradient, which TensorFlow must be able to run

    @abc.abstractmethod
    def add(self, op_name: str, inputs: Sequence[Value], attrs: dict[str, Any]) -> list[Value]:
        """Make one node, and return its flat outputs with their types and shapes inferred."""

    def constant(self, value: Any, dtype: DType | None = None) -> Value:
        if dtype is None:
            found = np.asarray(value).dtype
            is_python = not isinstance(value, np.ndarray | np.generic)
            dtype = (is_python and _PYTHON_TYPES.get(found.kind)) or dtypes.from_numpy(found)
        try:
            data = TensorData.of(dtypes.as_array(value, dtype), dtype)
        except OverflowError:  # a size or a rate that the graph gave
            raise InvalidArgumentError(f"{value!r:.80} does not fit {dtype}") from None
        return self.add("Const", (), {"value": data, "dtype": dtype})[0]

    def __getattr__(self, op_name: str) -> Callable[..., Any]:
        if (op := registry.find(op_name)) is None:
            raise AttributeError(op_name)
        return functools.partial(self._call, op_name, op)

    def _call(self, op_name: str, op: Op, /, *arguments: Any, **attrs: Any) -> Any:
        groups = [list(arg) if port.is_list else [arg] for port, arg in zip(op.inputs, arguments, strict=True)]
        for port, group in zip(op.inputs, groups, strict=True):
            for member in group:
                if port.type_attr and isinstance(member, Value):
                    attrs.setdefault(port.type_attr, member.dtype)
        inputs: list[Value] = []
        for port, group in zip(op.inputs, groups, strict=True):
            dtype = port.dtype or attrs.get(port.type_attr)
            values = [member if isinstance(member, Value) else self.constant(member, dtype) for member in group]
            if port.count_attr:
                attrs[port.count_attr] = len(values)
            elif port.types_attr:
                attrs[port.types_attr] = [value.dtype for value in values]
            inputs += values
        return op.group_outputs(self.add(op_name, inputs, attrs), op.decode(attrs))
