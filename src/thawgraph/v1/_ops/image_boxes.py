"""Boxes in images: cropping to them, drawing them and choosing among them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.families import either, one_op

extract_glimpse = one_op(
    "ExtractGlimpse",
    "input size offsets",
    "Return a window of each image.",
    centered=True,
    normalized=True,
    uniform_noise=True,
)


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_ind: Any = None,
    crop_size: Any = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
    box_indices: Any = None,
) -> Tensor:
    """Sample each box [top, left, bottom, right], given in shares of its image, on a grid of one size."""
    inputs = image, boxes, either(box_ind=box_ind, box_indices=box_indices), crop_size
    return raw.CropAndResize(*inputs, method=method, extrapolation_value=extrapolation_value, name=name)


def draw_bounding_boxes(images: Any, boxes: Any, name: str | None = None, colors: Any = None) -> Tensor:
    """Draw the outlines of boxes on a batch of images."""
    if colors is None:
        return raw.DrawBoundingBoxes(images, boxes, name=name)
    return raw.DrawBoundingBoxesV2(images, boxes, colors, name=name)


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """Choose a random crop that covers enough of some box. Return its `begin` and `size`, and it as a box."""
    with name_scope(name, "sample_distorted_bounding_box", [image_size, bounding_boxes]):
        attrs = {"seed": seed, "seed2": seed2, "aspect_ratio_range": aspect_ratio_range, "area_range": area_range}
        attrs |= {"max_attempts": max_attempts, "use_image_if_no_bounding_boxes": use_image_if_no_bounding_boxes}
        return raw.SampleDistortedBoundingBoxV2(image_size, bounding_boxes, min_object_covered, name=name, **attrs)


def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """Return the indices of the best boxes, skipping each that overlaps a better one too much."""
    with name_scope(name, "non_max_suppression", [boxes, scores]):
        return raw.NonMaxSuppressionV3(boxes, scores, max_output_size, iou_threshold, score_threshold)


def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`non_max_suppression` that also returns the scores, which overlaps lower where `soft_nms_sigma` is positive."""
    with name_scope(name, "non_max_suppression_with_scores", [boxes, scores]):
        limits = max_output_size, iou_threshold, score_threshold
        return raw.NonMaxSuppressionV5(boxes, scores, *limits, soft_nms_sigma)[:2]


def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    name: str | None = None,
) -> Tensor:
    """`non_max_suppression`, given a matrix of overlaps in place of boxes."""
    with name_scope(name, "non_max_suppression_overlaps", [overlaps, scores]):
        return raw.NonMaxSuppressionWithOverlaps(overlaps, scores, max_output_size, overlap_threshold, score_threshold)


def combined_non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Any:
    """Suppress within each class of each image. Return the boxes, scores and classes, and how many are valid."""
    with name_scope(name, "combined_non_max_suppression", [boxes, scores]):
        inputs = boxes, scores, max_output_size_per_class, max_total_size, iou_threshold, score_threshold
        return raw.CombinedNonMaxSuppression(*inputs, pad_per_class=pad_per_class, clip_boxes=clip_boxes)
