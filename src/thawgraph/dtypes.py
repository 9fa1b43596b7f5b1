"""TensorFlow's element types, and the NumPy types that hold them.

Strings are object arrays of `bytes`. Quantised types are held as plain integers. Values of type
`resource` and `variant` are Python objects, not arrays.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from thawgraph.errors import InvalidArgumentError, UnsupportedError

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"

_REF_OFFSET = 100  # the enum value of `float_ref` is that of `float` plus this
_by_number: dict[int, DType] = {}
_by_name: dict[str, DType] = {}


class DType:
    """One element type. There is one instance for each, so compare with `is`."""

    __slots__ = ("_numpy", "kind", "name", "number")

    def __init__(self, name: str, number: int, kind: str, numpy: str | None = None) -> None:
        self.name = name
        self.number = number  # its value in TensorFlow's DataType enum
        self.kind = kind  # float, complex, int, uint, quantized, bool, string, handle or unknown
        self._numpy = None if numpy is None else np.dtype(numpy)
        _by_number[number] = _by_name[name] = self

    @property
    def numpy(self) -> np.dtype[Any]:
        if self._numpy is None:
            import ml_dtypes  # slow to import, and few models need it

            if not hasattr(ml_dtypes, self.name):
                raise UnsupportedError(f"tensors of type {self.name} are not supported")
            self._numpy = np.dtype(getattr(ml_dtypes, self.name))
        return self._numpy

    @property
    def is_floating(self) -> bool:
        return self.kind == "float"

    @property
    def is_complex(self) -> bool:
        return self.kind == "complex"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_handle(self) -> bool:
        """Whether values of this type are Python objects rather than arrays."""
        return self.kind == "handle"

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return from_number, (self.number,)


float32 = DType("float32", 1, "float", "float32")
float64 = DType("float64", 2, "float", "float64")
int32 = DType("int32", 3, "int", "int32")
uint8 = DType("uint8", 4, "uint", "uint8")
int16 = DType("int16", 5, "int", "int16")
int8 = DType("int8", 6, "int", "int8")
string = DType("string", 7, "string", "object")
complex64 = DType("complex64", 8, "complex", "complex64")
int64 = DType("int64", 9, "int", "int64")
bool_ = DType("bool", 10, "bool", "bool")
qint8 = DType("qint8", 11, "quantized", "int8")
quint8 = DType("quint8", 12, "quantized", "uint8")
qint32 = DType("qint32", 13, "quantized", "int32")
bfloat16 = DType("bfloat16", 14, "float")
qint16 = DType("qint16", 15, "quantized", "int16")
quint16 = DType("quint16", 16, "quantized", "uint16")
uint16 = DType("uint16", 17, "uint", "uint16")
complex128 = DType("complex128", 18, "complex", "complex128")
float16 = DType("float16", 19, "float", "float16")
resource = DType("resource", 20, "handle", "object")
variant = DType("variant", 21, "handle", "object")
uint32 = DType("uint32", 22, "uint", "uint32")
uint64 = DType("uint64", 23, "uint", "uint64")
float8_e5m2 = DType("float8_e5m2", 24, "float")
float8_e4m3fn = DType("float8_e4m3fn", 25, "float")
unknown = DType("unknown", 0, "unknown")  # of a value whose type has not been inferred


def from_number(number: int) -> DType:
    """Return the type with this enum value. A ref type gives its base type: being a ref belongs to the port."""
    number = number - _REF_OFFSET if number > _REF_OFFSET else number
    return _by_number.get(number) or DType(f"type_{number}", number, "unknown")


def from_name(name: str) -> DType | None:
    return _by_name.get(name)


def from_numpy(dtype: np.dtype[Any]) -> DType:
    found = string if dtype.kind in "OSU" else _by_name.get(dtype.name)
    if found is None:
        raise InvalidArgumentError(f"NumPy's {dtype} matches no TensorFlow type")
    return found


def as_array(value: Any, dtype: DType) -> Array:
    """Arrays are cast, but a Python integer that does not fit raises `OverflowError`."""
    if not dtype.is_integer or isinstance(value, np.ndarray | np.generic):
        return np.asarray(value, dtype.numpy)
    if (given := np.asarray(value)).dtype.kind not in "iu":
        return np.asarray(value, dtype.numpy)
    if ((array := given.astype(dtype.numpy)) != given).any():  # NumPy 1 would wrap round
        raise OverflowError(f"a number does not fit {dtype}")
    return array


def as_strings(value: Any) -> Array:
    """Return text, bytes, or nested lists or arrays of them as a new string tensor."""
    array = np.array(value, dtype=object)
    if set(map(type, array.ravel().tolist())) <= {bytes}:
        return array
    for index, item in enumerate(array.flat):
        if isinstance(item, str):
            array.flat[index] = item.encode()
        elif isinstance(item, bytes | bytearray):
            array.flat[index] = bytes(item)
        else:
            raise InvalidArgumentError(f"expected text or bytes, but got {type(item).__name__} {item!r:.40}")
    return array
