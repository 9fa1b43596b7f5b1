"""TensorProto and TensorShapeProto, as arrays and shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidGraphError, UnsupportedError
from thawgraph.ir.graph import TensorData
from thawgraph.limits import reserve
from thawgraph.proto import DecodeError, wire
from thawgraph.shapes import ANY_SHAPE, UNKNOWN, Shape

# A short list of values is padded in memory. No graph file could hold more than this written out in full.
_MAX_PADDED_BYTES = 1 << 31
_MAX_RANK, _MAX_ELEMENTS = 254, 2**63 - 1  # TensorFlow's own

# For each type: the field that lists its values, and the NumPy type of an entry. The others use `int_val`.
_VALUE_FIELDS = {
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "float16": ("half_val", "int32"),
    "bfloat16": ("half_val", "int32"),
    "int64": ("int64_val", "int64"),
    "uint32": ("uint32_val", "uint32"),
    "uint64": ("uint64_val", "uint64"),
    "bool": ("bool_val", "bool"),
}


class OpaqueTensor(TensorData):
    """A constant of a type that we cannot decode. It keeps its message, so that it can be written again."""

    __slots__ = ("proto",)
    proto: Any


def value_field(dtype: DType) -> tuple[str, str]:
    return _VALUE_FIELDS.get(dtype.name, ("int_val", "int32"))


def _sizes(shape_proto: Any) -> tuple[int, ...]:
    if len(dims := shape_proto.dim) > _MAX_RANK:
        raise InvalidGraphError(f"a shape has {len(dims):,} axes, and the most is {_MAX_RANK}")
    return tuple([dim.size for dim in dims])


def decode_shape(proto: Any) -> Shape:
    return ANY_SHAPE if proto.unknown_rank else Shape([size if size >= 0 else UNKNOWN for size in _sizes(proto)])


def stored_shape(proto: Any) -> tuple[int, ...]:
    """Return the shape of a tensor whose values are in a file."""
    shape = _sizes(proto)
    if shape and min(shape) < 0:
        raise InvalidGraphError(f"a tensor has the shape {list(shape)}, but its sizes must all be known")
    if math.prod(shape) > _MAX_ELEMENTS:
        raise InvalidGraphError(f"a tensor of shape {list(shape)!s:.100} has more elements than 64 bits can count")
    return shape


def tensor_data(proto: Any, detached: Sequence[memoryview] = ()) -> TensorData:
    """Wrap a TensorProto, to be decoded on first use. `detached` is what `wire.detach_tensors` cut out."""
    dtype, shape = dtypes.from_number(proto.dtype), stored_shape(proto.tensor_shape)
    if dtype.kind in ("handle", "unknown"):
        opaque = OpaqueTensor(dtype, shape, lambda: _decode(proto, dtype, shape, detached))
        opaque.proto = type(proto).FromString(proto.SerializeToString())
        reattach(opaque.proto, detached)
        return opaque
    return TensorData(dtype, shape, lambda: _decode(proto, dtype, shape, detached))


def reattach(proto: Any, detached: Sequence[memoryview]) -> None:
    """Put back into a TensorProto the content that `wire.detach_tensors` cut out."""
    if 0 < proto.detached_content <= len(detached):
        proto.tensor_content = bytes(detached[proto.detached_content - 1])
        proto.ClearField("detached_content")


def _decode(proto: Any, dtype: DType, shape: tuple[int, ...], detached: Sequence[memoryview]) -> Array:
    if dtype.kind in ("handle", "unknown"):
        raise UnsupportedError(f"constants of type {dtype} are not supported")
    try:
        content = detached[proto.detached_content - 1] if proto.detached_content else proto.tensor_content
        if len(content) and math.prod(shape):
            array = _from_content(content, dtype, math.prod(shape)).reshape(shape)
        else:
            array = _padded(listed_values(proto, dtype), shape)
    except (DecodeError, ValueError, IndexError) as error:
        raise InvalidGraphError(f"a {dtype} constant of shape {list(shape)} is damaged: {error}") from error
    array.flags.writeable = False
    return array


def read_lengths(data: wire.Buffer, count: int) -> tuple[list[int], int]:
    """Return the varints that lead an encoded string tensor, and the position after them."""
    lengths, position = [], 0
    for _ in range(count):
        length, position = wire.read_varint(data, position, len(data))
        lengths.append(length)
    return lengths, position


def split_strings(data: wire.Buffer, lengths: list[int]) -> Array:
    if sum(lengths) != len(data):
        raise DecodeError(f"its strings take {sum(lengths):,} bytes, but it holds {len(data):,}")
    strings, start = np.empty(len(lengths), object), 0
    for index, length in enumerate(lengths):
        strings[index] = bytes(data[start : start + length])
        start += length
    return strings


def _from_content(content: wire.Buffer, dtype: DType, size: int) -> Array:
    if dtype is dtypes.string:
        lengths, position = read_lengths(content, size)
        return split_strings(content[position:], lengths)
    if len(content) != size * dtype.numpy.itemsize:
        raise DecodeError(f"it needs {size * dtype.numpy.itemsize:,} bytes, but holds {len(content):,}")
    return np.frombuffer(content, dtype.numpy)


def listed_values(proto: Any, dtype: DType) -> Array:
    """Return the values in the typed fields of a TensorProto, flat and unpadded."""
    if dtype is dtypes.string:
        return np.array(list(proto.string_val), object)
    if dtype.name.startswith("float8"):
        return np.frombuffer(proto.float8_val, dtype.numpy)
    name, entry_type = value_field(dtype)
    entries = getattr(proto, name)
    if entry_type.startswith("float") and len(entries) > 256:
        # Serialised, they lie packed side by side, which is far faster to take than one at a time.
        data, number = proto.SerializeToString(), proto.DESCRIPTOR.fields_by_name[name].number
        packed = next(field for field in wire.fields(data) if field.number == number)
        return np.frombuffer(data[packed.start : packed.end], dtype.numpy)
    values = np.fromiter(entries, entry_type, len(entries))
    if name == "half_val":  # bit patterns
        return values.astype(np.uint16).view(dtype.numpy)
    return values.view(dtype.numpy) if dtype.is_complex else values.astype(dtype.numpy, copy=False)


def _padded(values: Array, shape: tuple[int, ...]) -> Array:
    """Fill a shape from a list of values: a short list repeats its last entry, and an empty one means zeros."""
    size = math.prod(shape)
    if len(values) >= size:
        return values[:size].reshape(shape)
    if not len(values):
        values = np.array([b""], object) if values.dtype == object else np.zeros(1, values.dtype)
    if len(values) == 1:
        return np.broadcast_to(values.reshape(()), shape)
    if size * values.itemsize > _MAX_PADDED_BYTES:
        raise DecodeError(f"it lists {len(values):,} values, which would be padded to {size * values.itemsize:,} bytes")
    reserve(size * values.itemsize, f"a constant of shape {list(shape)}")
    padded = np.empty(size, values.dtype)
    padded[: len(values)], padded[len(values) :] = values, values[-1:]
    return padded.reshape(shape)
