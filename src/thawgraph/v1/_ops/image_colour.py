"""The values of pixels: their type, their colour space and adjustments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import constant, convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast, saturate_cast
from thawgraph.v1._ops.checks import checked
from thawgraph.v1._ops.families import described, one_op
from thawgraph.v1._ops.products import tensordot
from thawgraph.v1._ops.reductions import reduce_mean, reduce_prod, reduce_std
from thawgraph.v1._ops.sampling import random_uniform
from thawgraph.v1._ops.shapes import concat, shape

rgb_to_hsv = one_op("RGBToHSV", "images", "Convert floats in [0, 1] to hue, saturation and value.")
hsv_to_rgb = one_op("HSVToRGB", "images", "Undo `rgb_to_hsv`.")

_LUMA = [0.2989, 0.5870, 0.1140]
_RGB_TO_YUV = np.array(
    [[0.299, -0.14714119, 0.61497538], [0.587, -0.28886916, -0.51496512], [0.114, 0.43601035, -0.10001026]]
)
_RGB_TO_YIQ = np.array(
    [[0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617], [0.114, -0.32134392, 0.31119955]]
)


def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False, name: str | None = None) -> Tensor:
    """Convert and rescale: floats span [0, 1], and integers span 0 to their greatest."""
    image, dtype = convert(image, name="image"), dtypes.as_dtype(dtype).base_dtype
    if not (dtype.is_floating or dtype.is_integer):
        raise AttributeError(f"an image must hold floats or integers, not {dtype.name}")
    have, to_type = image.dtype.base_dtype, saturate_cast if saturate else cast
    if dtype == have:
        return raw.Identity(image, name=name)
    with name_scope(name, "convert_image", [image]) as scope:
        if have.is_integer and dtype.is_integer and have.max > dtype.max:
            return to_type(image // ((have.max + 1) // (dtype.max + 1)), dtype, scope)
        if have.is_integer:
            factor = (dtype.max + 1) // (have.max + 1) if dtype.is_integer else 1 / have.max
            return raw.Mul((to_type if dtype.is_integer else cast)(image, dtype), factor, name=scope)
        return to_type(image * (dtype.max + 0.5), dtype, scope) if dtype.is_integer else cast(image, dtype, scope)


def _as_floats(image: Any, name: str, adjust: Callable[[Tensor], Tensor], saturate: bool = True) -> Tensor:
    """Adjust an image as floats, and return it in its own type."""
    with name_scope(name, values=[image]):
        image = convert(image, name="image")
        floats = (
            image if image.dtype in (dtypes.float16, dtypes.float32) else convert_image_dtype(image, dtypes.float32)
        )
        return convert_image_dtype(adjust(floats), image.dtype, saturate)


def adjust_brightness(image: Any, delta: Any) -> Tensor:
    """Add `delta`, on the scale of floats."""
    return _as_floats(image, "adjust_brightness", lambda x: x + cast(delta, x.dtype))


def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Scale each channel's distance from its mean."""
    return _as_floats(images, "adjust_contrast", lambda x: raw.AdjustContrastv2(x, contrast_factor))


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    """Return gain * image ** gamma, on the scale of floats."""
    return _as_floats(
        image, "adjust_gamma", lambda x: gain * checked(x, [gamma >= 0], "gamma cannot be negative") ** gamma
    )


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    """Turn the hue by `delta` of a full circle."""
    return _as_floats(image, name or "adjust_hue", lambda x: raw.AdjustHue(x, delta), saturate=False)


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Multiply the saturation."""
    return _as_floats(
        image, name or "adjust_saturation", lambda x: raw.AdjustSaturation(x, saturation_factor), saturate=False
    )


def _offset(max_delta: float, limit: float, seed: int | None) -> Tensor:
    if not 0 <= max_delta <= limit:
        raise ValueError(f"max_delta must be in [0, {limit}], not {max_delta}")
    return random_uniform([], -max_delta, max_delta, seed=seed)


def _factor(lower: float, upper: float, seed: int | None) -> Tensor:
    if not 0 <= lower < upper:
        raise ValueError(f"expected 0 <= lower < upper, but got {lower} and {upper}")
    return random_uniform([], lower, upper, seed=seed)


def random_brightness(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    """`adjust_brightness` by up to `max_delta` either way."""
    return adjust_brightness(image, _offset(max_delta, math.inf, seed))


def random_hue(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    """`adjust_hue` by up to `max_delta` either way."""
    return adjust_hue(image, _offset(max_delta, 0.5, seed))


def random_contrast(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    """`adjust_contrast` by a factor from a range."""
    return adjust_contrast(image, _factor(lower, upper, seed))


def random_saturation(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    """`adjust_saturation` by a factor from a range."""
    return adjust_saturation(image, _factor(lower, upper, seed))


def per_image_standardization(image: Any) -> Tensor:
    """Give each image mean 0 and, unless it is nearly flat, variance 1, as float32."""
    with name_scope(None, "per_image_standardization", [image]) as scope:
        image, axes = cast(image, dtypes.float32), [-1, -2, -3]
        image.shape.with_rank_at_least(3)
        least = raw.Rsqrt(cast(reduce_prod(shape(image)[-3:]), dtypes.float32))
        return raw.RealDiv(
            image - reduce_mean(image, axes, True), raw.Maximum(reduce_std(image, axes, True), least), name=scope
        )


def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    """Mix three channels into one."""
    with name_scope(name, "rgb_to_grayscale", [images]) as scope:
        images = convert(images, name="images")
        grey = tensordot(convert_image_dtype(images, dtypes.float32), _LUMA, [-1, -1])
        return convert_image_dtype(raw.ExpandDims(grey, -1), images.dtype, name=scope)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """Repeat one channel three times."""
    images = convert(images, name="images")
    images.shape.with_rank_at_least(2)[-1:].assert_is_compatible_with([1])
    return concat([images] * 3, -1, name or "grayscale_to_rgb")


def _mixing(title: str, matrix: Any) -> Callable[[Any], Tensor]:
    def function(images: Any) -> Tensor:
        images = convert(images, name="images")
        return tensordot(images, constant(matrix, images.dtype), [-1, 0])

    return described(function, title, "Convert floats from {} to {}.".format(*title.upper().split("_TO_")))


rgb_to_yuv, yuv_to_rgb = _mixing("rgb_to_yuv", _RGB_TO_YUV), _mixing("yuv_to_rgb", np.linalg.inv(_RGB_TO_YUV))
rgb_to_yiq, yiq_to_rgb = _mixing("rgb_to_yiq", _RGB_TO_YIQ), _mixing("yiq_to_rgb", np.linalg.inv(_RGB_TO_YIQ))
