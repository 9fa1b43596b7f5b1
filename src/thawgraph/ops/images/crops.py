"""Ops that cut boxes out of images and resize them, and their gradients."""

from __future__ import annotations

import itertools
from typing import Literal

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Emitter, Symbol
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.calculus import (
    Extent,
    as_number,
    as_type,
    indicator,
    product_of,
    shape_of,
    size_along,
    sizes_between,
    vector_of,
)
from thawgraph.ops.images import sampling
from thawgraph.ops.images.emitting import FEW_CHANNELS, not_finite, with_pixels
from thawgraph.ops.numerics import round_half_away
from thawgraph.shapes import UNKNOWN, Dim, Shape, known, merge_dims

_CHUNK = 1 << 16  # output numbers at a time, so that the four corners stay in the cache


def _crop_positions(start: Array, end: Array, old: int, new: int) -> tuple[Array, Array]:
    """Return each box's row of positions along one axis, clipped to the image, and which of them lay outside."""
    if new > 1:
        step = (end - start) * (old - 1) / (new - 1)
        places = (start * (old - 1))[:, None] + np.arange(new, dtype=np.float32) * step[:, None]
    else:
        places = (0.5 * (start + end) * (old - 1))[:, None]
    inside = (places >= 0) & (places <= old - 1)
    return np.where(inside, places, 0), ~inside


def _box_count(boxes: Facts, box_ind: Facts) -> Dim:
    return merge_dims(boxes.shape.merge([UNKNOWN, 4])[0], box_ind.shape.with_rank(1)[0], "numbers of boxes and indices")


def _check_boxes(boxes: Array, box_ind: Array, batch: int) -> None:
    check_indices(box_ind, batch, "box_ind")
    if not np.isfinite(boxes).all():
        raise InvalidArgumentError("the boxes must be finite")


@op("CropAndResize", "image: T, boxes: float32, box_ind: int32, crop_size: int32 -> crops: float32")
def crop_and_resize(
    image: Array,
    boxes: Array,
    box_ind: Array,
    crop_size: Array,
    *,
    method: Literal["bilinear", "nearest"] = "bilinear",
    extrapolation_value: float = 0.0,
) -> Array:
    (batch, old_height, old_width, channels), (height, width) = image.shape, crop_size.tolist()
    crops = np.empty((box_ind.size, height, width, channels), np.float32)
    if box_ind.size == 0:
        return crops
    _check_boxes(boxes, box_ind, batch)
    ys, rows_outside = _crop_positions(boxes[:, 0], boxes[:, 2], old_height, height)
    xs, columns_outside = _crop_positions(boxes[:, 1], boxes[:, 3], old_width, width)
    pixels = np.ascontiguousarray(image).reshape(batch * old_height * old_width, channels)
    first_rows = box_ind.astype(np.intp)[:, None] * old_height

    def read(part: slice, y: Array, x: Array) -> Array:
        starts = (first_rows[part] + y.astype(np.intp)) * old_width
        return pixels.take(starts[:, :, None] + x.astype(np.intp)[:, None], 0).astype(np.float32, copy=False)

    step = max(1, _CHUNK // max(1, crops[0].size))
    for start in range(0, len(crops), step):
        part = slice(start, start + step)
        y, x = ys[part], xs[part]
        if method == "nearest":
            crops[part] = read(part, round_half_away(y), round_half_away(x))
            continue
        left, right, above = np.floor(x), np.ceil(x), np.floor(y)
        across = (x - left)[:, None, :, None].repeat(channels, 3)
        top, bottom = (
            sampling.blend(read(part, row, left), read(part, row, right), across) for row in (above, np.ceil(y))
        )
        crops[part] = sampling.blend(top, bottom, (y - above)[:, :, None, None])
    crops[rows_outside[:, :, None] | columns_outside[:, None]] = extrapolation_value
    return crops


@crop_and_resize.shape
def _(image: Facts, boxes: Facts, box_ind: Facts, crop_size: Facts) -> Shape:
    count = _box_count(boxes, box_ind)
    return Shape((count, *sampling.height_and_width(crop_size), sampling.nonempty_images(image)[3]))


def _emit_crop_positions(e: Emitter, start: Symbol, end: Symbol, old: Symbol, new: int) -> tuple[Symbol, Symbol]:
    """`_crop_positions`, for columns of box edges."""
    last = e.Sub(e.cast(old, dtypes.float32), 1)
    if new > 1:
        step = e.Div(e.Mul(e.Sub(end, start), last), new - 1)
        places = e.Add(e.Mul(start, last), e.Mul(step, np.arange(new, dtype=np.float32)))
    else:
        places = e.Mul(e.Mul(e.Add(start, end), 0.5), last)
    inside = e.And(e.GreaterOrEqual(places, 0), e.LessOrEqual(places, last))
    return e.Where(inside, places, 0), e.Not(inside)


@crop_and_resize.lower
def _(
    e: Emitter, image: Symbol, boxes: Symbol, box_ind: Symbol, size: Symbol, *, method: str, extrapolation_value: float
) -> Symbol:
    image, (height, width) = with_pixels(e, image), map(known, size.ints())
    batch, old_height, old_width = (e.vector([e.dim(image, axis)]) for axis in range(3))
    box_ind = e.cast(box_ind, dtypes.int64)
    bad_index = e.Or(e.Less(box_ind, 0), e.GreaterOrEqual(box_ind, batch))
    miscounted = e.Not(e.Equal(e.shape_of(box_ind), e.vector([e.dim(boxes, 0)])))
    box_ind = e.fail_if(e.Concat(bad_index, e.Or(miscounted, not_finite(e, boxes)), axis=0), box_ind)
    y1, x1, y2, x2 = e.split(boxes, [1, 1, 1, 1], 1)
    ys, rows_outside = _emit_crop_positions(e, y1, y2, old_height, height)
    xs, columns_outside = _emit_crop_positions(e, x1, x2, old_width, width)
    outside = e.Or(e.unsqueeze(rows_outside, [2]), e.unsqueeze(columns_outside, [1]))

    # Each crop pixel is a weighted sum of corners. Outside, they are an extra pixel with the extrapolation value.
    count, channels = e.Mul(e.Mul(batch, old_height), old_width), e.dim(image, 3)
    pixels = e.pad(e.reshape(e.cast(image, dtypes.float32), [count, channels]), [(0, 1), (0, 0)], extrapolation_value)
    first_rows = e.unsqueeze(e.Mul(box_ind, old_height), [1])

    def pixel_at(y: Symbol, x: Symbol) -> Symbol:
        starts = e.unsqueeze(e.Mul(e.Add(first_rows, e.cast(y, dtypes.int64)), old_width), [2])
        return e.Where(outside, count, e.Add(starts, e.unsqueeze(e.cast(x, dtypes.int64), [1])))

    if method == "nearest":
        return e.Gather(pixels, pixel_at(*(e.Add(e.cast(places, dtypes.float64), 0.5) for places in (ys, xs))))
    corners, weights = [], []
    for (y, y_share), (x, x_share) in itertools.product(_emit_sides(e, ys), _emit_sides(e, xs)):
        corners.append(pixel_at(y, x))
        weight = e.Mul(e.unsqueeze(y_share, [2]), e.unsqueeze(x_share, [1]))
        weights.append(e.Where(outside, 0.25, weight))  # zero would make NaN of an infinite extrapolation value
    if not isinstance(channels, int) or not 0 < channels <= FEW_CHANNELS:
        found = e.Gather(pixels, e.Concat(*(e.unsqueeze(corner, [3]) for corner in corners), axis=3))
        return e.Squeeze(e.MatMul(e.Concat(*(e.unsqueeze(w, [3, 4]) for w in weights), axis=4), found), [3])
    offsets = np.arange(channels, dtype=np.int64)[:, None]
    places = (e.reshape(e.Add(e.reshape(e.Mul(corner, channels), [-1]), offsets), [-1]) for corner in corners)
    planes = (e.reshape(e.GatherElements(e.reshape(pixels, [-1]), p), [channels, -1, height, width]) for p in places)
    return e.transpose(e.Sum(*map(e.Mul, planes, weights)), (1, 2, 3, 0))


def _emit_sides(e: Emitter, places: Symbol) -> list[tuple[Symbol, Symbol]]:
    """Return the pixels that the positions read along one axis, each with its share."""
    share = e.Sub(places, e.Floor(places))
    return [(e.Floor(places), e.Sub(1, share)), (e.Ceil(places), share)]


def _crop_grid(image_shape: tuple[int, ...], boxes: Array, box_ind: Array, size: tuple[int, ...]) -> tuple[Array, ...]:
    """For the gradients: each crop pixel's image, row and column, and whether it lies inside."""
    ys, rows_outside = _crop_positions(boxes[:, 0], boxes[:, 2], image_shape[1], size[0])
    xs, columns_outside = _crop_positions(boxes[:, 1], boxes[:, 3], image_shape[2], size[1])
    outside = rows_outside[:, :, None] | columns_outside[:, None]
    return box_ind[:, None, None], ys[:, :, None], xs[:, None], ~outside[..., None]


@op("CropAndResizeGradImage", "grads: float32, boxes: float32, box_ind: int32, image_size: int32 -> output: T")
def image_grad(
    grads: Array,
    boxes: Array,
    box_ind: Array,
    image_size: Array,
    *,
    method: Literal["bilinear", "nearest"] = "bilinear",
) -> Array:
    _check_boxes(boxes, box_ind, int(image_size[0]))
    total = np.zeros(image_size.tolist(), np.float32)
    images, y, x, inside = _crop_grid(total.shape, boxes, box_ind, grads.shape[1:3])
    grads = np.where(inside, grads, 0)

    def sides(places: Array) -> list[tuple[Array, Array]]:
        if method == "nearest":
            return [(round_half_away(places), np.ones_like(places))]
        return [(np.floor(places), 1 - places % 1), (np.ceil(places), places % 1)]

    for (row, row_share), (column, column_share) in itertools.product(sides(y), sides(x)):
        shares = (row_share * column_share)[..., None]
        np.add.at(total, (images, row.astype(np.intp), column.astype(np.intp)), grads * shares)
    return total


@image_grad.shape
def _(grads: Facts, boxes: Facts, box_ind: Facts, image_size: Facts) -> Shape:
    image_size.shape.merge([4])
    shape = Shape(image_size.ints())
    grads.shape.merge([_box_count(boxes, box_ind), UNKNOWN, UNKNOWN, shape[3]])
    return shape


@op("CropAndResizeGradBoxes", "grads: float32, image: T, boxes: float32, box_ind: int32 -> output: float32")
def boxes_grad(
    grads: Array, image: Array, boxes: Array, box_ind: Array, *, method: Literal["bilinear"] = "bilinear"
) -> Array:
    _check_boxes(boxes, box_ind, len(image))
    images, y, x, inside = _crop_grid(image.shape, boxes, box_ind, grads.shape[1:3])
    top_left, top_right, bottom_left, bottom_right = (
        image[images, row(y).astype(np.intp), column(x).astype(np.intp)].astype(np.float32)
        for row, column in itertools.product((np.floor, np.ceil), repeat=2)
    )
    down, across = y[..., None] % 1, x[..., None] % 1
    slopes = (
        (1 - across) * (bottom_left - top_left) + across * (bottom_right - top_right),
        (1 - down) * (top_right - top_left) + down * (bottom_right - bottom_left),
    )
    result = np.empty(boxes.shape, np.float32)
    for axis, slope in enumerate(slopes):
        pull = np.where(inside, grads * slope, 0).sum(axis=(2 - axis, 3)) * (image.shape[1 + axis] - 1)
        end_shares = np.linspace(0, 1, pull.shape[1]) if pull.shape[1] > 1 else np.array([0.5])
        result[:, axis], result[:, axis + 2] = pull @ (1 - end_shares), pull @ end_shares
    return result


@boxes_grad.shape
def _(grads: Facts, image: Facts, boxes: Facts, box_ind: Facts) -> Shape:
    count = _box_count(boxes, box_ind)
    grads.shape.merge([count, UNKNOWN, UNKNOWN, sampling.nonempty_images(image)[3]])
    return Shape((count, 4))


@crop_and_resize.grad("image")
def _(b: Builder, node: Node, dy: Value, *, method: str) -> Value:
    image, boxes, box_ind, _ = node.inputs
    return b.CropAndResizeGradImage(dy, boxes, box_ind, shape_of(b, image), T=image.dtype, method=method)


# As in TensorFlow, the boxes get the gradient of bilinear sampling, whichever the method.
crop_and_resize.grad("boxes")(lambda b, node, dy: b.CropAndResizeGradBoxes(dy, *node.inputs[:3]))
image_grad.grad("boxes")(lambda b, node, ddx: b.CropAndResizeGradBoxes(node.inputs[0], ddx, *node.inputs[1:3]))


@image_grad.grad("grads")
def _(b: Builder, node: Node, ddx: Value, *, method: str) -> Value:
    dy, boxes, box_ind, _ = node.inputs
    return b.CropAndResize(ddx, boxes, box_ind, sizes_between(b, dy, 1, 3), method=method)


class _Samples:
    """Where the boxes sample one axis of the image, spelled in ops. Each tensor is [boxes, samples]."""

    def __init__(self, b: Builder, start: Value, end: Value, old: Extent, new: Extent) -> None:
        last, count = b.Sub(as_number(b, old, start), 1), as_number(b, new, start)
        steps = b.Cast(b.Range(0, new, 1), DstT=start.dtype)
        along = b.SelectV2(b.Greater(count, 1), b.RealDiv(steps, b.Maximum(b.Sub(count, 1), 1)), 0.5)
        places = b.Mul(b.AddV2(b.ExpandDims(start, 1), b.Mul(b.ExpandDims(b.Sub(end, start), 1), along)), last)
        self.inside = b.LogicalAnd(b.GreaterEqual(places, 0), b.LessEqual(places, last))
        places = b.SelectV2(self.inside, places, 0)
        self.sides = [b.Cast(side(places), DstT=dtypes.int32) for side in (b.Floor, b.Ceil)]
        self.share = b.Sub(places, b.Floor(places))
        self.levers = b.Mul(b.Pack([b.Sub(1, along), along], axis=1), last)  # how the box's two edges move each sample


@boxes_grad.grad_via
def _(b: Builder, grads: Value, image: Value, boxes: Value, box_ind: Value) -> Value:
    edges = b.Unpack(boxes, num=4, axis=1)
    batch, height, width, channels = (size_along(b, image, axis) for axis in range(4))
    down = _Samples(b, edges[0], edges[2], height, size_along(b, grads, 1))
    across = _Samples(b, edges[1], edges[3], width, size_along(b, grads, 2))
    count = product_of(b, product_of(b, batch, height), width)
    pixels = b.Reshape(as_type(b, image, grads.dtype), vector_of(b, [count, channels]))
    inside = indicator(b, b.LogicalAnd(b.ExpandDims(down.inside, 2), b.ExpandDims(across.inside, 1)), grads)

    def pull(row: Value, column: Value) -> Value:
        starts = b.Mul(b.AddV2(b.ExpandDims(b.Mul(box_ind, height), 1), row), width)
        corner = b.GatherV2(pixels, b.AddV2(b.ExpandDims(starts, 2), b.ExpandDims(column, 1)), 0)
        return b.Mul(b.Sum(b.Mul(corner, grads), 3), inside)

    top_left, top_right, bottom_left, bottom_right = itertools.starmap(
        pull, itertools.product(down.sides, across.sides)
    )
    twist = b.Sub(b.Sub(bottom_right, top_right), b.Sub(bottom_left, top_left))
    by_row = b.Sum(b.AddV2(b.Sub(bottom_left, top_left), b.Mul(twist, b.ExpandDims(across.share, 1))), 2)
    by_column = b.Sum(b.AddV2(b.Sub(top_right, top_left), b.Mul(twist, b.ExpandDims(down.share, 2))), 1)
    return b.Reshape(b.Pack([b.MatMul(by_row, down.levers), b.MatMul(by_column, across.levers)], axis=2), [-1, 4])
