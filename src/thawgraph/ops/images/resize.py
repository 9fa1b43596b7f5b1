"""Bilinear and nearest-neighbour resizing, and their gradients."""

from __future__ import annotations

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Emitter, Symbol
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.ops.calculus import options_of, sizes_between
from thawgraph.ops.images import sampling
from thawgraph.ops.images.emitting import checked_size, take_pixels, with_pixels
from thawgraph.ops.numerics import round_half_away
from thawgraph.shapes import Shape


def _neighbours(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> tuple[Array, Array, Array]:
    """Return the input pixels before and after each output pixel, and the share of the one after."""
    places = sampling.positions(old, new, align_corners, half_pixel_centers)
    before, after = (np.clip(side, 0, old - 1).astype(np.intp) for side in (np.floor(places), np.ceil(places)))
    return before, after, places - np.floor(places)


@op("ResizeBilinear", "images: T, size: int32 -> resized_images: float32")
def bilinear(images: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Array:
    (batch, old_height, old_width, channels), (height, width) = images.shape, size.tolist()
    if (height, width) == (old_height, old_width):
        return images
    top, bottom, down = _neighbours(old_height, height, align_corners, half_pixel_centers)
    left, right, across = _neighbours(old_width, width, align_corners, half_pixel_centers)
    if old_height > 2 * height:  # most rows are never read
        images, top, bottom = images.take(np.r_[top, bottom], 1), np.arange(height), np.arange(height, 2 * height)
    flat = (batch, images.shape[1], width * channels)  # long inner loops, however few the channels
    sides = (images.take(side, 2).reshape(flat).astype(np.float32, copy=False) for side in (left, right))
    rows = sampling.blend(next(sides), next(sides), across.repeat(channels))
    return sampling.blend(rows.take(top, 1), rows.take(bottom, 1), down[:, None]).reshape(
        batch, height, width, channels
    )


bilinear.shape(sampling.resized_shape)


@bilinear.lower
def _(e: Emitter, images: Symbol, size: Symbol, *, align_corners: bool, half_pixel_centers: bool) -> Symbol:
    images = e.cast(with_pixels(e, images), dtypes.float32)
    if _whole_factors(images, size) == [1, 1]:
        return images
    mode = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    return _emit_resize(e, images, size, mode="linear", coordinate_transformation_mode=mode)


def _whole_factors(images: Symbol, size: Symbol) -> list[int] | None:
    """Return how many times the height and width grow, if both are known to be whole numbers."""
    if size.const is None or not images.shape[1:3].is_static:
        return None
    factors, rests = np.divmod(size.const, images.shape[1:3].static())
    return None if rests.any() else factors.tolist()


def _emit_resize(e: Emitter, images: Symbol, size: Symbol, **attrs: str) -> Symbol:
    x = e.channels_first(images, "NHWC")
    if factors := _whole_factors(images, size):  # the engine's blocked layout needs constant factors
        return e.as_layout(e.Resize(x, None, np.array([1, 1, *factors], np.float32), **attrs), "NHWC")
    sizes = e.vector([e.dim(x, 0), e.dim(x, 1), checked_size(e, size)])
    if e.is_export and sizes.const is None:  # ONNX's checker must be able to tell their number
        sizes = e.Reshape(sizes, [4])
    return e.as_layout(e.Resize(x, None, None, sizes, **attrs), "NHWC")


@op("ResizeBilinearGrad", "grads: float32, original_image: T -> output: T")
def bilinear_grad(
    grads: Array, original: Array, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Array:
    if grads.shape == original.shape:
        return grads
    for axis in (1, 2):
        before, after, share = _neighbours(original.shape[axis], grads.shape[axis], align_corners, half_pixel_centers)
        grads = sampling.spread(grads, axis, original.shape[axis], np.c_[before, after], np.c_[1 - share, share])
    return grads


bilinear_grad.shape(sampling.gradient_shape)
sampling.differentiate(bilinear, bilinear_grad)


def _nearest_pixels(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    places = (np.arange(new, dtype=np.float32) + 0.5 * half_pixel_centers) * sampling.step_size(old, new, align_corners)
    return np.minimum((round_half_away(places) if align_corners else places).astype(np.int64), old - 1)


def _emit_nearest_pixels(e: Emitter, old: Symbol, new: Symbol, align_corners: bool, half_pixel_centers: bool) -> Symbol:
    """`_nearest_pixels` for sizes that are int64 vectors of length one."""
    if old.const is not None and new.const is not None:
        return e.constant(_nearest_pixels(old.const.item(), new.const.item(), align_corners, half_pixel_centers))
    old, new = e.cast(old, dtypes.float32), e.cast(new, dtypes.float32)
    pixels, last = e.Range(0, e.Squeeze(new), 1), e.Sub(old, 1)
    if align_corners:
        places = e.cast(e.Mul(pixels, e.Div(last, e.Max(e.Sub(new, 1), 1))), dtypes.float64)
        places = e.Add(places, 0.5)  # exact in float64; the cast below then rounds halves up
    else:
        places = e.Mul(e.Add(pixels, 0.5) if half_pixel_centers else pixels, e.Div(old, new))
    indices = e.Min(e.cast(places, dtypes.int64), e.cast(last, dtypes.int64))
    indices.shape = Shape.of_rank(1)
    return indices


@op("ResizeNearestNeighbor", "images: T, size: int32 -> resized_images: T")
def nearest(images: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Array:
    for axis in (1, 2) if size[0] < images.shape[1] else (2, 1):
        pixels = _nearest_pixels(images.shape[axis], int(size[axis - 1]), align_corners, half_pixel_centers)
        images = images.take(pixels, axis)
    return images


nearest.shape(sampling.resized_shape)


@nearest.lower
def _(e: Emitter, images: Symbol, size: Symbol, *, align_corners: bool, half_pixel_centers: bool) -> Symbol:
    # The engine's Resize rounds positions in another way, so it serves only where each pixel is simply repeated.
    images, factors = with_pixels(e, images), _whole_factors(images, size)
    if factors and images.dtype is dtypes.float32:
        sizes = zip(images.shape[1:3].static(), factors, strict=True)
        pixels = (
            (_nearest_pixels(n, n * k, align_corners, half_pixel_centers), np.arange(n * k) // k) for n, k in sizes
        )
        if all(np.array_equal(*pair) for pair in pixels):
            return _emit_resize(e, images, size, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    size = checked_size(e, size)
    for axis in (2, 1):
        new = e.slice(size, [0], [axis - 1], [axis]) if size.const is None else e.constant(size.const[axis - 1 : axis])
        indices = _emit_nearest_pixels(e, e.vector([e.dim(images, axis)]), new, align_corners, half_pixel_centers)
        images = take_pixels(e, images, axis, indices)
    return images


@op("ResizeNearestNeighborGrad", "grads: T, size: int32 -> output: T", widen=True)
def nearest_grad(grads: Array, size: Array, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Array:
    is_integer = grads.dtype.kind in "iu"
    for axis, old in enumerate(size.tolist(), 1):
        pixels = _nearest_pixels(old, grads.shape[axis], align_corners, half_pixel_centers)[:, None]
        grads = sampling.spread(grads, axis, old, pixels, np.ones(pixels.shape, np.float32))
    return grads.astype(np.int64) if is_integer else grads  # by way of int64, so that sums wrap around


@nearest_grad.shape
def _(grads: Facts, size: Facts) -> Shape:
    batch, _, _, channels = grads.shape.with_rank(4)
    return Shape((batch, *sampling.height_and_width(size), channels))


@nearest.grad("images")
@nearest_grad.grad("grads")
def _(b: Builder, node: Node, dy: Value) -> Value:
    opposite = b.ResizeNearestNeighbor if node.op.endswith("Grad") else b.ResizeNearestNeighborGrad
    return opposite(dy, sizes_between(b, node.inputs[0], 1, 3), **options_of(node))
