"""Fourier and cosine transforms along the last axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import constant, convert, get_static_value
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast, complex_, real
from thawgraph.v1._ops.families import default, described, one_op, shaped
from thawgraph.v1._ops.reductions import all_axes
from thawgraph.v1._ops.shapes import concat, pad, rank, shape, sizes_of

fft = one_op("FFT", "input", "Return the Fourier transform along the last axis.")
fft2d = one_op("FFT2D", "input", "Return the Fourier transform along the last two axes.")
fft3d = one_op("FFT3D", "input", "Return the Fourier transform along the last three axes.")
ifft = one_op("IFFT", "input", "Undo `fft`.")
ifft2d = one_op("IFFT2D", "input", "Undo `fft2d`.")
ifft3d = one_op("IFFT3D", "input", "Undo `fft3d`.")


def _padded(x: Tensor, lengths: Tensor, count: int) -> Tensor:
    """Pad the last `count` axes with zeros to at least these lengths."""
    known = get_static_value(lengths)
    if known is not None and x.shape.rank is not None and x.shape[-count:].is_fully_defined():
        extra = np.maximum(known - x.shape[-count:].as_list(), 0).tolist()
        return pad(x, [[0, amount] for amount in [0] * (x.shape.rank - count) + extra]) if any(extra) else x
    after = concat([raw.ZerosLike(shape(x)[:-count]), raw.Maximum(lengths - shape(x)[-count:], 0)], 0)
    return shaped(
        pad(x, raw.Pack([raw.ZerosLike(after), after], axis=1)),
        None if x.shape.rank is None else [*x.shape[:-count], *[None] * count],
    )


def _real_transform(count: int, is_inverse: bool) -> Callable[..., Tensor]:
    op_type = f"{'I' * is_inverse}RFFT{f'{count}D' * (count > 1)}"

    def function(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
        with name_scope(name, op_type.lower(), [input_tensor, fft_length]) as scope:
            x = convert(input_tensor, preferred=dtypes.complex64 if is_inverse else dtypes.float32)
            sizes = list(raw.Unpack(shape(x)[-count:], num=count)) if x.shape.rank is None else sizes_of(x)[-count:]
            if fft_length is None:
                fft_length = [*sizes[:-1], 2 * (sizes[-1] - 1)] if is_inverse else sizes
            lengths = convert(fft_length, dtypes.int32, "fft_length")
            if not is_inverse:
                wide = dtypes.complex128 if x.dtype.size == 8 else dtypes.complex64
                return getattr(raw, op_type)(_padded(x, lengths, count), lengths, Tcomplex=wide, name=scope)
            known = default(get_static_value(lengths), lengths)
            needed = convert([*(known[i] for i in range(count - 1)), known[-1] // 2 + 1], dtypes.int32)
            return getattr(raw, op_type)(_padded(x, needed, count), lengths, Treal=x.dtype.real_dtype, name=scope)

    doc = "Return the real signal for" if is_inverse else "Return, of a real signal,"
    return described(function, op_type, f"{doc} the first half of the Fourier transform along the last {count} axes.")


rfft, rfft2d, rfft3d = (_real_transform(count, False) for count in (1, 2, 3))
irfft, irfft2d, irfft3d = (_real_transform(count, True) for count in (1, 2, 3))


def _shifted(x: Any, axes: Any, direction: int, name: str) -> Tensor:
    with name_scope(name, values=[x]) as scope:
        x = convert(x)
        axes = all_axes(x) if axes is None else raw.Reshape(axes, [-1]) % rank(x)
        return raw.Roll(x, direction * (raw.GatherV2(shape(x), axes, 0) // 2), axes, name=scope)


def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Move frequency 0 to the middle of the given axes, or of all."""
    return _shifted(x, axes, 1, name or "fftshift")


def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Undo `fftshift`."""
    return _shifted(x, axes, -1, name or "ifftshift")


def dct(
    input: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """Return the cosine transform of type 1 to 4 along the last axis, as SciPy defines it."""
    if axis != -1 or type not in (1, 2, 3, 4) or norm not in ((None,) if type == 1 else (None, "ortho")):
        raise ValueError(f"there is no cosine transform of type {type} with norm {norm!r} along the axis {axis}")
    with name_scope(name, "dct", [input]):
        x = convert(input)
        x = x if n is None else shaped(_padded(x[..., :n], constant([n]), 1), [*x.shape[:-1], n] if x.shape else None)
        length = default(x.shape[-1:].num_elements(), shape(x)[-1])
        count, places = cast(length, x.dtype), cast(raw.Range(0, length, 1), x.dtype)
        if type == 1:
            return shaped(real(rfft(concat([x, x[..., -2:0:-1]], -1))), x.shape)
        is_first = cast(raw.Equal(places, 0), x.dtype)
        if type == 3:
            x *= 1 + is_first * (math.sqrt(0.5) - 1 if norm else -0.5)
        # Each type is the real part of a transform of twice the length, between half-step turns of the phase.
        before, after = {2: (None, places), 3: (places, None), 4: (places, places + 0.5)}[type]

        def turned(z: Tensor, steps: Tensor | None) -> Tensor:
            return z if steps is None else z * raw.Exp(complex_(raw.ZerosLike(steps), steps * (-math.pi / 2) / count))

        z = _padded(turned(complex_(x, raw.ZerosLike(x)), before), convert([2 * length]), 1)
        y = 2 * real(turned(fft(z)[..., :length], after))
        if norm:
            y *= raw.Rsqrt(2 * count * (1 + is_first if type == 2 else 1))
        return shaped(y, x.shape)


def idct(
    input: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None, name: str | None = None
) -> Tensor:
    """Undo `dct`; unless `norm` is "ortho", only up to a factor."""
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name)
