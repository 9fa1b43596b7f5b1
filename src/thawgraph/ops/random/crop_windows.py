"""Random crop windows that keep enough of an object in view. The arithmetic is float32, as TensorFlow's is."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.context import Context
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Value
from thawgraph.ir.registry import composite, op
from thawgraph.limits import paced
from thawgraph.ops.random.distributions import to_uniform
from thawgraph.ops.random.streams import Philox, Stream, reserve
from thawgraph.shapes import Shape, differ

_INPUTS = "image_size: T, bounding_boxes: float32"
_OUTPUTS = "begin: T, size: T, bboxes: float32"
_RATIOS, _AREAS = (0.75, 1.33), (0.05, 1.0)
_Range = tuple[float, ...]


def _words(stream: Stream, blocks: int) -> Iterator[int]:
    for offset in range(blocks):
        yield from stream.at(np.array([offset]))[0].tolist()


def _draw_window(words: Iterator[int], height: int, width: int, ratios: _Range, areas: _Range) -> Array | None:
    """Return top, left, bottom and right, or None where the drawn aspect ratio leaves no allowed size."""
    narrowest, widest = np.array(ratios, np.float32)
    ratio = to_uniform(np.array([next(words)], np.uint32), dtypes.float32)[0] * (widest - narrowest) + narrowest
    least, most = np.array(areas, np.float32) * np.float32(width) * np.float32(height)

    def width_for(rows: int) -> int:
        return round(float(np.float32(rows) * ratio))

    shortest, tallest = (round(float(np.sqrt(area / ratio))) for area in (least, most))
    if width_for(tallest) > width:
        tallest = int((width + 0.5 - 1e-7) / float(ratio))
        tallest -= width_for(tallest) > width
    tallest = min(tallest, height)
    rows = shortest + next(words) % (tallest - shortest + 1) if shortest < tallest else tallest
    rows += int(rows * width_for(rows) < least)
    rows -= int(rows * width_for(rows) > most)
    columns = width_for(rows)
    if not (least <= rows * columns <= most and 0 < rows <= height and 0 < columns <= width):
        return None
    top, left = (next(words) % room if room else 0 for room in (height - rows, width - columns))
    return np.array([top, left, top + rows, left + columns])


def _areas(boxes: Array) -> Array:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1).astype(np.float32)


def _shows_an_object(window: Array, objects: Array, share: Array) -> bool:
    overlaps = np.hstack([np.maximum(objects[:, :2], window[:2]), np.minimum(objects[:, 2:], window[2:])])
    shown = np.where((overlaps[:, :2] <= overlaps[:, 2:]).all(1), _areas(overlaps), np.float32(0))
    return bool(((_areas(objects) >= 1) & (shown / _areas(objects) >= share)).any())


def _sample(
    stream: Stream, size: Array, boxes: Array, share: Array, ratios: _Range, areas: _Range, attempts: int, whole: bool
) -> tuple[Array, Array, Array]:
    height, width = size[:2].tolist()
    if min(height, width) <= 0 or not share >= 0:
        raise InvalidArgumentError(f"expected a positive image size and share, but got {size.tolist()} and {share}")
    if len(ratios) != 2 or len(areas) != 2 or min(*ratios, *areas, attempts) <= 0 or max(areas) > 1:
        raise InvalidArgumentError(
            f"expected two positive aspect ratios, two areas in (0, 1] and a positive max_attempts, "
            f"but got {list(ratios)}, {list(areas)} and {attempts}"
        )
    if (outside := boxes[~((boxes >= 0) & (boxes <= 1))]).size:
        raise InvalidArgumentError(f"box coordinates must lie in [0, 1], but one is {outside[0]}")
    if not (boxes.size or whole):
        raise InvalidArgumentError("there are no boxes, and use_image_if_no_bounding_boxes is not set")
    scale, image = np.array([height, width] * 2, np.float32), np.array([0, 0, height, width])
    objects = (boxes.reshape(-1, 4) * scale).astype(np.int64) if boxes.size else image[None]
    words, tries = _words(stream, attempts), range(attempts if areas[0] <= areas[1] else 0)
    drawn = (_draw_window(words, height, width, ratios, areas) for _ in paced(tries))
    window = next((w for w in drawn if w is not None and _shows_an_object(w, objects, share)), image)
    return np.r_[window[:2], 0], np.r_[window[2:] - window[:2], -1], window.astype(np.float32)[None, None] / scale


@op("SampleDistortedBoundingBoxV2", f"{_INPUTS}, min_object_covered: float32 -> {_OUTPUTS}", state="fresh")
def sample_window(
    size: Array,
    boxes: Array,
    share: Array,
    *,
    ctx: Context,
    seed: int = 0,
    seed2: int = 0,
    aspect_ratio_range: _Range = _RATIOS,
    area_range: _Range = _AREAS,
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> tuple[Array, Array, Array]:
    settings = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _sample(reserve(ctx, seed, seed2, max_attempts), size, boxes, share, *settings)


@op("StatelessSampleDistortedBoundingBox", f"{_INPUTS}, min_object_covered: float32, seed: Tseed -> {_OUTPUTS}")
def stateless_sample_window(
    size: Array,
    boxes: Array,
    share: Array,
    seed: Array,
    *,
    aspect_ratio_range: _Range = _RATIOS,
    area_range: _Range = _AREAS,
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> tuple[Array, Array, Array]:
    settings = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _sample(Philox.from_seed_tensor(seed), size, boxes, share, *settings)


@sample_window.shape
@stateless_sample_window.shape
def _(size: Facts, boxes: Facts, share: Facts, seed: Facts | None = None) -> tuple[Shape, Shape, Shape]:
    size.shape.merge([3])
    share.shape.with_rank(0)
    if seed is not None:
        seed.shape.merge([2])
    if boxes.shape.is_static and boxes.shape.size and differ(boxes.shape.with_rank(3)[2], 4):
        raise InvalidArgumentError(f"the boxes must have shape [batch, count, 4], but have {boxes.shape}")
    return Shape([3]), Shape([3]), Shape([1, 1, 4])


sample_window.no_grad()
stateless_sample_window.no_grad()


@composite("SampleDistortedBoundingBox", f"{_INPUTS} -> {_OUTPUTS}")
def sample_window_v1(
    b: Builder,
    size: Value,
    boxes: Value,
    *,
    seed: int = 0,
    seed2: int = 0,
    min_object_covered: float = 0.1,
    aspect_ratio_range: _Range = _RATIOS,
    area_range: _Range = _AREAS,
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> tuple[Value, Value, Value]:
    attrs = {"seed": seed, "seed2": seed2, "aspect_ratio_range": aspect_ratio_range, "area_range": area_range}
    attrs |= {"max_attempts": max_attempts, "use_image_if_no_bounding_boxes": use_image_if_no_bounding_boxes}
    return b.SampleDistortedBoundingBoxV2(size, boxes, min_object_covered, **attrs)


sample_window_v1.no_grad()
