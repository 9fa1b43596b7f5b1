"""Resizing with filters wider than two pixels. Each is a table of input pixels and weights for each axis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.ops.calculus import as_type, size_along, vector_of
from thawgraph.ops.images import sampling
from thawgraph.ops.images.emitting import FEW_CHANNELS, take_pixels
from thawgraph.shapes import Shape, known

Taps: TypeAlias = tuple[Array, Array]  # input pixels and their weights, with a row for each output pixel

_CUBIC_STEPS = 1024  # TensorFlow rounds the position between two pixels to so many steps
_SMALLEST_TOTAL = 1000 * np.finfo(np.float32).tiny
_MAX_LOWERED_TAPS = 12  # each tap costs three nodes


def _cheaper_order(sizes: Sequence[int], tables: Sequence[Taps]) -> tuple[int, int]:
    """Picking columns is slower than picking rows, so it is done while there are fewer rows."""
    return (0, 1) if len(tables[0][0]) < sizes[0] else (1, 0)


def _resample(images: Array, tables: Sequence[Taps]) -> Array:
    images = images.astype(np.float32, copy=False)
    for axis in _cheaper_order(images.shape[1:3], tables):
        images = sampling.weighted_sum(images, 1 + axis, *tables[axis])
    return images


def _resample_backward(grads: Array, original: Array, tables: Sequence[Taps]) -> Array:
    return sampling.spread(sampling.spread(grads, 2, original.shape[2], *tables[1]), 1, original.shape[1], *tables[0])


def _emit_resampling(e: Emitter, images: Symbol, tables: Sequence[Taps]) -> Symbol:
    x = e.channels_first(e.cast(images, dtypes.float32), "NHWC")
    for axis in _cheaper_order(images.shape[1:3].static(), tables):
        pixels, weights = tables[axis]
        if pixels.shape[1] > _MAX_LOWERED_TAPS:
            raise Decline(f"the filter is {pixels.shape[1]} pixels wide")
        if x.perm and not x.shape[1] > FEW_CHANNELS:
            x = Symbol(e.name_of(x), x.dtype, x.shape)  # in planes, the weights broadcast along whole rows
        parts = (take_pixels(e, x, 2 + axis, e.constant(column.copy(), dtypes.int64)) for column in pixels.T)
        shares = (column.reshape(-1, *[1] * (1 - axis)).copy() for column in weights.T)
        x = e.Sum(*map(e.Mul, parts, shares))
    return e.as_layout(x, "NHWC")


def _known_sizes(images: Symbol, size: Symbol) -> list[tuple[int, int]]:
    return [(known(old), known(new)) for old, new in zip(images.shape[1:3], size.ints(), strict=True)]


def _normalized(weights: Array) -> Array:
    totals = weights.sum(axis=1, keepdims=True)
    return np.divide(weights, totals, out=np.zeros_like(weights), where=np.abs(totals) >= _SMALLEST_TOTAL)


def _keys_cubic(x: Array, a: float = -0.5) -> Array:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((x - 5) * x + 8) * x * a - 4 * a
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def _mitchell_cubic(x: Array) -> Array:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((2 - 7 / 18 * x) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def _lanczos(radius: int, x: Array) -> Array:
    return np.where(x <= radius, np.sinc(x) * np.sinc(x / radius), 0)


def _bicubic_taps(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Taps:
    places = sampling.positions(old, new, align_corners, half_pixel_centers)[:, None]
    offsets = np.arange(-1, 3)
    pixels = np.floor(places).astype(np.intp) + offsets
    distances = np.abs(np.rint((places - np.floor(places)) * _CUBIC_STEPS) / _CUBIC_STEPS - offsets)
    inside = pixels.clip(0, old - 1)
    weights = (
        _normalized(_keys_cubic(distances) * (pixels == inside))
        if half_pixel_centers
        else _keys_cubic(distances, -0.75)
    )
    return inside, weights.astype(np.float32)


@op("ResizeBicubic", "images: T, size: int32 -> resized_images: float32")
def bicubic(images: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Array:
    sizes = zip(images.shape[1:3], size.tolist(), strict=True)
    return _resample(images, [_bicubic_taps(*pair, align_corners, half_pixel_centers) for pair in sizes])


bicubic.shape(sampling.resized_shape)


@bicubic.lower
def _(e: Emitter, images: Symbol, size: Symbol, *, align_corners: bool, half_pixel_centers: bool) -> Symbol:
    tables = [_bicubic_taps(*pair, align_corners, half_pixel_centers) for pair in _known_sizes(images, size)]
    return _emit_resampling(e, images, tables)


@op("ResizeBicubicGrad", "grads: float32, original_image: T -> output: T")
def bicubic_grad(
    grads: Array, original: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    sizes = zip(original.shape[1:3], grads.shape[1:3], strict=True)
    return _resample_backward(
        grads, original, [_bicubic_taps(*pair, align_corners, half_pixel_centers) for pair in sizes]
    )


bicubic_grad.shape(sampling.gradient_shape)
sampling.differentiate(bicubic, bicubic_grad)


def _area_taps(old: int, new: int, align_corners: bool) -> Taps:
    step = sampling.step_size(old, new, align_corners)
    edges = np.arange(new + 1, dtype=np.float32)[:, None] * step
    starts, ends = edges[:-1], edges[1:]
    count = max(1, int((np.ceil(ends) - np.floor(starts)).max()))
    pixels = np.floor(starts) + np.arange(count, dtype=np.float32)
    covered = np.maximum(np.minimum(pixels + 1, ends) - np.maximum(pixels, starts), 0)
    covered[(pixels < starts) & (pixels + 1 > ends)] = step
    return np.minimum(pixels, np.ceil(ends) - 1).clip(0, old - 1).astype(np.intp), covered / step


@op("ResizeArea", "images: T, size: int32 -> resized_images: float32")
def area(images: Array, size: Array, *, align_corners: bool = False) -> Array:
    sizes = zip(images.shape[1:3], size.tolist(), strict=True)
    return _resample(images, [_area_taps(*pair, align_corners) for pair in sizes])


@area.shape
def _(images: Facts, size: Facts) -> Shape:
    return sampling.resized_shape(images, size, align_corners=False, half_pixel_centers=False)


@area.lower
def _(e: Emitter, images: Symbol, size: Symbol, *, align_corners: bool) -> Symbol:
    return _emit_resampling(e, images, [_area_taps(*pair, align_corners) for pair in _known_sizes(images, size)])


@area.grad("images")
def _(b: Builder, node: Node, dy: Value, *, align_corners: bool) -> Value:
    """Resizing an identity matrix gives the weights of one axis."""
    images = node.inputs[0]
    for axis, equation in ((1, "nhwc,hi->niwc"), (2, "nhwc,wi->nhic")):
        old, new = size_along(b, images, axis), size_along(b, node.output(), axis)
        unit = b.Reshape(b.OneHot(b.Range(0, old, 1), old, 1.0, 0.0), vector_of(b, [1, old, 1, old]))
        weights = b.Squeeze(
            b.ResizeArea(unit, vector_of(b, [new, 1]), align_corners=align_corners), squeeze_dims=[0, 2]
        )
        dy = b.Einsum([dy, weights], equation=equation)
    return as_type(b, dy, images.dtype)


# Each filter's radius, and its weight by distance.
_FILTERS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    **{f"lanczos{radius}": (radius, functools.partial(_lanczos, radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda x: np.where(x < 1.5, np.exp(-2 * x * x), 0)),
    "box": (1, lambda x: np.heaviside(0.5 - x, 0.5)),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, _keys_cubic),
    "mitchellcubic": (2, _mitchell_cubic),
}


def _filter_taps(
    sizes: Sequence[tuple[int, int]], scale: Array, translation: Array, kernel_type: str, antialias: bool
) -> list[Taps]:
    if kernel_type.lower() not in _FILTERS:
        raise InvalidArgumentError(f"kernel_type must be one of {', '.join(_FILTERS)}, but is {kernel_type!r}")
    if not (scale > 0).all():
        raise InvalidArgumentError(f"the scales must be positive, but are {scale.tolist()}")
    radius, weigh = _FILTERS[kernel_type.lower()]
    tables = []
    for (old, new), step, shift in zip(sizes, (1 / scale).reshape(2, 1), translation.reshape(2, 1), strict=True):
        stretch = np.maximum(step, 1) if antialias else np.ones_like(step)
        centres = (np.arange(new, dtype=np.float32)[:, None] + 0.5) * step - step * shift
        first = np.ceil(centres - radius * stretch - 0.5).clip(0, old - 1)
        last = np.floor(centres + radius * stretch - 0.5).clip(0, old - 1)
        count = int((last - first).max(initial=0)) + 1
        reserve(8 * new * count, f"the weights of a filter {count:,} pixels wide")
        pixels = first + np.arange(count, dtype=np.float32)
        used = (pixels <= last) & (centres >= 0) & (centres <= old)
        weights = _normalized(np.where(used, weigh(np.abs((pixels + 0.5 - centres) * (1 / stretch))), 0))
        tables.append((np.minimum(pixels, last).astype(np.intp), weights.astype(np.float32)))
    return tables


@op("ScaleAndTranslate", "images: T, size: int32, scale: float32, translation: float32 -> resized_images: float32")
def scale_and_translate(
    images: Array,
    size: Array,
    scale: Array,
    translation: Array,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Array:
    sizes = list(zip(images.shape[1:3], size.tolist(), strict=True))
    return _resample(images, _filter_taps(sizes, scale, translation, kernel_type, antialias))


@scale_and_translate.shape
def _(images: Facts, size: Facts, scale: Facts, translation: Facts) -> Shape:
    scale.shape.merge(translation.shape).merge([2])
    return sampling.resized_shape(images, size, align_corners=False, half_pixel_centers=False)


@scale_and_translate.lower
def _(
    e: Emitter, images: Symbol, size: Symbol, scale: Symbol, translation: Symbol, *, kernel_type: str, antialias: bool
) -> Symbol:
    tables = _filter_taps(_known_sizes(images, size), scale.value(), translation.value(), kernel_type, antialias)
    return _emit_resampling(e, images, tables)


@op("ScaleAndTranslateGrad", "grads: T, original_image: T, scale: float32, translation: float32 -> output: T")
def scale_and_translate_grad(
    grads: Array,
    original: Array,
    scale: Array,
    translation: Array,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Array:
    sizes = list(zip(original.shape[1:3], grads.shape[1:3], strict=True))
    return _resample_backward(grads, original, _filter_taps(sizes, scale, translation, kernel_type, antialias))


@scale_and_translate_grad.shape
def _(grads: Facts, original: Facts, scale: Facts, translation: Facts) -> Shape:
    scale.shape.merge(translation.shape).merge([2])
    return sampling.gradient_shape(grads, original, align_corners=False, half_pixel_centers=False)


sampling.differentiate(scale_and_translate, scale_and_translate_grad)
