"""Any op of the registry as a function: `raw.MatMul(a, b, transpose_a=True, name=name)`.

Inputs go by position or by port name, and anything that converts to a tensor will do. The other keywords are
attributes, where None means the default. The result is a tensor, a list for a list port, a named tuple for several
ports, or the operation where there is no output.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import typing
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes as ir
from thawgraph.ir import registry
from thawgraph.ir.op import Op
from thawgraph.ir.ports import Port
from thawgraph.shapes import Shape
from thawgraph.v1._core.allowed_types import allowed_types
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.dimension import Dimension
from thawgraph.v1._core.dtypes import DType, as_dtype, dtype_of
from thawgraph.v1._core.graph import graph_of
from thawgraph.v1._core.operand import Operand
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._core.window_checks import check_window

_SIZE_TYPES = {"int32", "int64"}
# The ports that tf.raw_ops knows under another name.
_KEYWORDS = {"reduction_indices": "axis", "dim": "axis", "split_dim": "axis", "t": "x", "e": "y", "input": "condition"}


class RawOps:
    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if not registry.has(op_type):
            raise AttributeError(f"thawgraph has no op {op_type!r}")
        return functools.partial(_build, op_type)


raw = RawOps()


def _build(op_type: str, /, *arguments: Any, name: str | None = None, **named: Any) -> Any:
    op = registry.find(op_type)
    assert op is not None
    for port in op.inputs[len(arguments) :]:
        if port.name not in named and (keyword := _KEYWORDS.get(port.name)) in named:
            named[port.name] = named.pop(keyword)
    given = [*arguments, *(named.pop(port.name) for port in op.inputs[len(arguments) :] if port.name in named)]
    if len(given) != len(op.inputs):
        raise TypeError(f"{op_type} takes the inputs {', '.join(port.name for port in op.inputs)}")
    groups = [_members(op_type, port, item) for port, item in zip(op.inputs, given, strict=True)]
    attrs = {key: _attribute(op, key, value) for key, value in named.items() if value is not None}
    for port, group in zip(op.inputs, groups, strict=True):  # tensors settle a type before plain values do
        typed = next((member for member in group if isinstance(member, Operand)), None)
        if port.type_attr and typed is not None:
            attrs.setdefault(port.type_attr, typed.dtype._ir)
    graph = graph_of(member for group in groups for member in group)
    with graph.as_default(), graph.name_scope(name or op_type) as scope:
        inputs = [
            x for port, group in zip(op.inputs, groups, strict=True) for x in _inputs(op_type, port, group, attrs)
        ]
        for key in op.port_attrs & attrs.keys():
            if (allowed := allowed_types(op_type, key)) and attrs[key].name not in allowed.types:
                raise TypeError(f"{op_type} does not take {key}={attrs[key]}, only {', '.join(sorted(allowed.types))}")
        check_window(op_type, inputs, attrs)
        with contextlib.ExitStack() as stack:
            for port, tensor in zip(op.inputs, inputs, strict=False):
                if port.is_ref:  # the op works on that variable's own buffer
                    stack.enter_context(graph.colocate_with(tensor))
            made = graph._add(op_type, inputs, attrs, scope)
    if not op.outputs:
        return made
    outputs = op.group_outputs(made.outputs, op.decode(made._node.attrs))
    return outputs if len(op.outputs) == 1 else _result_class(op_type, op)(*outputs)


@functools.cache
def _result_class(op_type: str, op: Op) -> Any:
    return collections.namedtuple(op_type.replace(">", "_"), [port.name for port in op.outputs], rename=True)


def _members(op_type: str, port: Port, given: Any) -> list[Any]:
    if port.is_list and not isinstance(given, list | tuple):
        raise TypeError(f"{op_type} takes a list as {port.name!r}, not {given!r:.60}")
    return list(given) if port.is_list else [given]


def _inputs(op_type: str, port: Port, members: Sequence[Any], attrs: dict[str, Any]) -> list[Tensor]:
    tensors = []
    for index, member in enumerate(members):
        wanted = port.dtype or attrs.get(port.type_attr)
        tensor = _input(op_type, port, member, wanted, f"{port.name}_{index}" if port.is_list else port.name)
        if wanted is not None and tensor._value.dtype is not wanted:
            raise TypeError(f"{op_type} needs {port.name!r} to be {wanted}, but got {tensor!r}. Use tf.cast")
        if port.is_ref and not tensor._value.is_ref:
            raise TypeError(f"{op_type} needs {port.name!r} to be a variable, but got {tensor!r}")
        if port.type_attr:
            attrs[port.type_attr] = tensor._value.dtype
        tensors.append(tensor)
    if port.count_attr:
        attrs[port.count_attr] = len(tensors)
    elif port.types_attr:
        attrs[port.types_attr] = [tensor._value.dtype for tensor in tensors]
    return tensors


def _input(op_type: str, port: Port, member: Any, wanted: ir.DType | None, name: str) -> Tensor:
    if isinstance(member, Operand):
        return convert(member, name=name, as_ref=port.is_ref or wanted is ir.resource)
    if wanted is not None:
        return convert(member, dtype_of(wanted), name)
    is_typed = isinstance(member, np.ndarray | np.generic)
    return convert(member, name=name, preferred=None if is_typed else _type_for_numbers(op_type, port))


def _type_for_numbers(op_type: str, port: Port) -> str | None:
    """Return the type that Python's numbers take where nothing else settles it; None leaves it to them."""
    if (allowed := allowed_types(op_type, port.type_attr)) is None:
        return None
    takes_floats = "float32" in allowed.types
    if not allowed.default and takes_floats and allowed.types & _SIZE_TYPES:
        return None
    preferred = allowed.default or ("float32" if takes_floats else "int32")
    return preferred if preferred in allowed.types else None


def _attribute(op: Op, key: str, value: Any) -> Any:
    if key in op.schema:
        try:
            return _as_declared(value, op.schema[key].annotation)
        except TypeError as error:
            raise TypeError(f"{op.names[0]} cannot take {key}={value!r:.60}: {error}") from None
    ports = op.inputs + op.outputs
    if any(key in (port.type_attr, port.types_attr) for port in ports):
        return _as_declared(value, tuple[ir.DType, ...] if isinstance(value, list | tuple) else ir.DType)
    return _as_declared(value, Any)


def _as_declared(value: Any, annotation: Any) -> Any:
    arguments = typing.get_args(annotation)
    if type(None) in arguments:
        return _as_declared(value, arguments[0])
    if typing.get_origin(annotation) in (tuple, list, Sequence):
        return [_as_declared(item, arguments[0]) for item in value]
    if annotation is ir.DType or isinstance(value, DType):
        return value if isinstance(value, ir.DType) else as_dtype(value)._ir
    if annotation is Shape or isinstance(value, TensorShape):
        return TensorShape(value)._ir
    if annotation is int or isinstance(value, Dimension):
        return operator.index(value)
    if annotation in (float, bool):
        if isinstance(value, Operand | str):
            raise TypeError("it must be a plain number or truth value")
        return annotation(value)
    if isinstance(value, list | tuple):
        return [_as_declared(item, Any) for item in value]
    return value.item() if isinstance(value, np.generic) else value
