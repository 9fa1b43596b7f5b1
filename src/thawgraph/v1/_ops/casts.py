"""Changing the type of the elements, and taking complex numbers apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.composites import IndexedSlices, SparseTensor
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.operand import Operand
from thawgraph.v1._core.operators import operands
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.families import described, one_op

bitcast = one_op("Bitcast", "input | type", "Read the same bytes as another type.")


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """Convert the elements to another type. Sparse values stay sparse."""
    wanted = dtypes.as_dtype(dtype).base_dtype
    if isinstance(x, Operand) and x.dtype == wanted:
        return x
    with name_scope(name, "Cast", [x]) as scope:
        if isinstance(x, SparseTensor):
            return x.with_values(cast(x.values, wanted, scope))
        if isinstance(x, IndexedSlices):
            return IndexedSlices(cast(x.values, wanted, scope), x.indices, x.dense_shape)
        x = convert(x, name="x")
        return x if x.dtype == wanted else raw.Cast(x, DstT=wanted, name=scope)


def widened(x: Tensor) -> Tensor:
    """Return floats of 16 bits as float32, so that sums of them stay precise."""
    return cast(x, dtypes.float32) if x.dtype.base_dtype in (dtypes.float16, dtypes.bfloat16) else x


def _cast_to(dtype: dtypes.DType, title: str) -> Callable[..., Tensor]:
    def function(x: Any, name: str | None = title) -> Tensor:
        return cast(x, dtype, name)

    return described(function, title, f"Convert the elements to {dtype.name}.")


to_float, to_double = _cast_to(dtypes.float32, "ToFloat"), _cast_to(dtypes.float64, "ToDouble")
to_int32, to_int64 = _cast_to(dtypes.int32, "ToInt32"), _cast_to(dtypes.int64, "ToInt64")
to_complex64, to_complex128 = _cast_to(dtypes.complex64, "ToComplex64"), _cast_to(dtypes.complex128, "ToComplex128")
to_bfloat16 = _cast_to(dtypes.bfloat16, "ToBFloat16")


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """Convert to another type, having clipped to its range."""
    with name_scope(name, "saturate_cast", [value]) as scope:
        value, dtype = convert(value, name="value"), dtypes.as_dtype(dtype).base_dtype
        have = value.dtype
        low, high = map(int if dtype.is_integer else float, (dtype.min, dtype.max))
        if float(have.min) < low or float(have.max) > high:
            low, high = max(low, float(have.min)), min(high, float(have.max))
            bounds = (_representable(bound, have) for bound in (low, high))
            value = raw.ClipByValue(value, *bounds, name="clamp")
        return cast(value, dtype, scope)


def _representable(bound: float, dtype: dtypes.DType) -> Any:
    """Return the nearest number of the type that is no further from zero; float32 rounds 2**31 - 1 up, out of range."""
    if dtype.is_integer:
        return max(dtype.min, min(dtype.max, int(bound)))
    near = dtype.as_numpy_dtype(bound)
    return np.nextafter(near, dtype.as_numpy_dtype(0)) if abs(float(near)) > abs(bound) else near


def complex_(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """Return complex numbers from their two parts."""
    with name_scope(name, "Complex", [real, imag]) as scope:
        real, imag = operands(real, imag)
        wide = real.dtype.base_dtype == dtypes.float64
        return raw.Complex(real, imag, Tout=dtypes.complex128 if wide else dtypes.complex64, name=scope)


def _part(op_type: str, of_real: Callable[[Tensor], Tensor], doc: str) -> Callable[..., Tensor]:
    def function(input: Any, name: str | None = None) -> Tensor:
        with name_scope(name, op_type, [input]) as scope:
            input = convert(input, name="input")
            if input.dtype.is_complex:
                return getattr(raw, op_type)(input, Tout=input.dtype.real_dtype, name=scope)
            return of_real(input)

    return described(function, op_type, doc)


real = _part("Real", lambda x: x, "Return the real part.")
imag = _part("Imag", raw.ZerosLike, "Return the imaginary part.")
angle = _part("Angle", lambda x: cast(x < 0, x.dtype) * np.pi, "Return the argument, in radians.")


def conj(x: Any, name: str | None = None) -> Tensor:
    """Return the complex conjugate."""
    x = convert(x)
    return raw.Conj(x, name=name) if x.dtype.is_complex else x
