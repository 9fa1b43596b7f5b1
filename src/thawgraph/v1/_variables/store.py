"""The variables of `get_variable`, by their full names."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable
from typing import Any

from thawgraph.errors import did_you_mean
from thawgraph.v1._core import dtypes
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.graph import outermost_graph
from thawgraph.v1._core.scopes import init_scope, name_scope
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._variables import partitions
from thawgraph.v1._variables.initializers import GlorotUniform, Zeros
from thawgraph.v1._variables.variable import Variable


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE


def find_or_create(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    constraint: Any = None,
    **options: Any,
) -> Any:
    """The getter at the bottom of every custom getter."""
    store = outermost_graph()._extensions.setdefault("variable_store", {})
    dtype, static = dtypes.as_dtype(dtype or dtypes.float32).base_dtype, TensorShape(shape)
    if shape is not None and initializer is not None and not callable(initializer):
        raise ValueError(f"the variable {name} is given both a value and a shape. Leave the shape out")
    if name in store:
        return _existing(store[name], name, static, dtype, reuse)
    if reuse is not AUTO_REUSE and reuse:
        raise ValueError(
            f"Variable {name} does not exist, or was not made by get_variable.{did_you_mean(name, store)} "
            "To make it where it is missing, use reuse=tf.AUTO_REUSE"
        )
    options.update(trainable=trainable, collections=collections, validate_shape=validate_shape)
    options.update(use_resource=use_resource, constraint=constraint)
    if partitioner is None or static.rank == 0:
        store[name] = _create(name, static, dtype, initializer, regularizer, None, options)
    else:
        store[name] = _create_in_parts(name, static, dtype, initializer, regularizer, partitioner, options)
    return store[name]


def _create_in_parts(
    name: str,
    shape: TensorShape,
    dtype: dtypes.DType,
    initializer: Any,
    regularizer: Any,
    partitioner: partitions.Partitioner,
    options: dict[str, Any],
) -> partitions.PartitionedVariable:
    value = None if initializer is None or callable(initializer) else convert(initializer)
    if value is not None:
        shape, dtype = value.shape, value.dtype.base_dtype
    shape.assert_is_fully_defined()
    axis, extents = partitions.slices(whole := shape.as_list(), partitioner(shape=shape, dtype=dtype))
    parts = []
    for index, (offsets, sizes) in enumerate(extents):
        window = tuple(slice(start, start + size) for start, size in zip(offsets, sizes, strict=True))
        initial, info = initializer if value is None else value[window], partitions.PartitionInfo(whole, offsets)
        part = _create(f"{name}/part_{index}", TensorShape(sizes), dtype, initial, regularizer, info, options)
        part._save_slice_info = Variable.SaveSliceInfo(name, whole, offsets, sizes)
        parts.append(part)
    return partitions.PartitionedVariable(name, shape, dtype, parts, axis)


def _existing(found: Any, name: str, shape: TensorShape, dtype: dtypes.DType, reuse: Any) -> Any:
    if not reuse:
        raise ValueError(f"Variable {name} already exists. To share it, use a scope with reuse=True or tf.AUTO_REUSE")
    if not shape.is_compatible_with(found.shape) or dtype != found.dtype.base_dtype:
        raise ValueError(f"cannot share {found!r} as a variable of shape {shape} and type {dtype.name}")
    return found


def _create(
    name: str,
    shape: TensorShape,
    dtype: dtypes.DType,
    initializer: Any,
    regularizer: Any,
    partition: partitions.PartitionInfo | None,
    options: dict[str, Any],
) -> Variable:
    if initializer is None:
        if dtype.is_complex or dtype.is_quantized:
            raise ValueError(f"the variable {name} of type {dtype.name} needs an initializer")
        initializer = GlorotUniform() if dtype.is_floating else Zeros()
    is_value = not callable(initializer)
    initial = initializer if is_value else _bound(name, initializer, shape, dtype, partition)
    with init_scope(), name_scope(""):  # its name comes from variable scopes alone
        variable = Variable(initial, name=name, dtype=None if is_value else dtype, **options)
        if regularizer is not None:
            with name_scope(f"{name}/Regularizer/"):
                if (loss := regularizer(variable)) is not None:
                    variable.graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _bound(name: str, initializer: Any, shape: TensorShape, dtype: Any, partition: Any) -> Callable[[], Any]:
    initializer = initializer() if isinstance(initializer, type) else initializer
    parameters = inspect.signature(initializer).parameters
    if shape.is_fully_defined():
        named = {"dtype": dtype} | ({"partition_info": partition} if "partition_info" in parameters else {})
        return lambda: initializer(shape.as_list(), **named)
    if all(parameter.default is not parameter.empty for parameter in parameters.values()):
        return initializer
    raise ValueError(f"the new variable {name} needs a fully known shape, but was given {shape}")
