"""Edges in images, and how alike two images are."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import constant, convert
from thawgraph.v1._core.operators import operands
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.convolution import depthwise_conv2d_native
from thawgraph.v1._ops.families import shaped
from thawgraph.v1._ops.image_colour import convert_image_dtype
from thawgraph.v1._ops.image_geometry import as_images
from thawgraph.v1._ops.pooling import avg_pool
from thawgraph.v1._ops.reductions import reduce_mean, reduce_sum
from thawgraph.v1._ops.shapes import pad, sizes_of

_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # from Wang, Simoncelli and Bovik (2003)


def _differences(images: Tensor) -> tuple[Tensor, Tensor]:
    return images[..., 1:, :, :] - images[..., :-1, :, :], images[..., 1:, :] - images[..., :-1, :]


def total_variation(images: Any, name: str | None = None) -> Tensor:
    """Return, for each image, the sum of the absolute differences between neighbouring pixels."""
    with name_scope(name, "total_variation", [images]):
        down, across = (reduce_sum(abs(steps), [-3, -2, -1]) for steps in _differences(as_images(images)))
        return down + across


def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    """Return the step from each pixel of a batch to the one below, and to the one on its right; 0 at the edge."""
    down, across = _differences(shaped(convert(image), [None] * 4))
    return pad(down, [[0, 0], [0, 1], [0, 0], [0, 0]]), pad(across, [[0, 0], [0, 0], [0, 1], [0, 0]])


def _filter_channels(images: Tensor, kernels: Any) -> Tensor:
    """Apply kernels of shape [height, width, count] to every channel of a batch."""
    filters = raw.Tile(constant(kernels[:, :, None], images.dtype), [1, 1, sizes_of(images)[-1], 1])
    return depthwise_conv2d_native(images, filters, 1, "VALID")


def sobel_edges(image: Any) -> Tensor:
    """Add a last axis to a batch that holds Sobel's vertical and horizontal slopes."""
    image, kernel = convert(image), np.outer([-1, 0, 1], [1, 2, 1])
    slopes = _filter_channels(pad(image, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT"), np.stack([kernel, kernel.T], -1))
    return raw.Reshape(slopes, [*sizes_of(image), 2])


def _as_floats(a: Any, b: Any, max_val: Any) -> list[Tensor]:
    a, b = operands(a, b)
    a.shape[-3:].assert_is_compatible_with(b.shape[-3:])
    return [convert_image_dtype(x, dtypes.float32) for x in (a, b, cast(max_val, a.dtype))]


def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """Return the peak signal-to-noise ratio of each pair of images, in decibels."""
    with name_scope(name, "PSNR", [a, b]):
        a, b, peak = _as_floats(a, b, max_val)
        error = reduce_mean(raw.SquaredDifference(a, b), [-3, -2, -1])
        return (20 * raw.Log(peak) - 10 * raw.Log(error)) / math.log(10)


def _on_batch(apply: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a function of a batch to images with any number of leading axes."""
    sizes = sizes_of(x)
    result = apply(raw.Reshape(x, [-1, *sizes[-3:]]))
    return raw.Reshape(result, sizes[:-3] + sizes_of(result)[1:])


def _similarity(
    a: Tensor, b: Tensor, peak: Tensor, size: int, sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """Return how alike each window's brightness is, and how alike its contrast and structure."""
    bell = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    kernel = np.outer(bell, bell)[:, :, None] / bell.sum() ** 2
    blurred = (_on_batch(lambda x: _filter_channels(x, kernel), x) for x in (a, b, a * b, a * a + b * b))
    mean_a, mean_b, products, squares = blurred
    shared, apart, c1, c2 = 2 * mean_a * mean_b, mean_a * mean_a + mean_b * mean_b, (k1 * peak) ** 2, (k2 * peak) ** 2
    return (shared + c1) / (apart + c1), (2 * products - shared + c2) / (squares - apart + c2)


def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """Return the structural similarity of each pair of images, or of each pair of windows."""
    with name_scope(None, "SSIM", [img1, img2]):
        a, b, peak = _as_floats(img1, img2, max_val)
        brightness, structure = _similarity(a, b, peak, filter_size, filter_sigma, k1, k2)
        return reduce_mean(brightness * structure, [-1] if return_index_map else [-3, -2, -1])


def _halved(images: Tensor) -> Tensor:
    _, height, width, _ = sizes_of(images)
    return avg_pool(pad(images, [[0, 0], [0, height % 2], [0, width % 2], [0, 0]], "SYMMETRIC"), 2, 2, "VALID")


def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = _SCALE_WEIGHTS,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """Return the structural similarity over several scales, each half the size of the one before."""
    with name_scope(None, "MS-SSIM", [img1, img2]):
        a, b, peak = _as_floats(img1, img2, max_val)
        total: Any = 1.0
        for scale, power in enumerate(power_factors, 1):
            if scale > 1:
                a, b = _on_batch(_halved, a), _on_batch(_halved, b)
            brightness, structure = _similarity(a, b, peak, filter_size, filter_sigma, k1, k2)
            alike = brightness * structure if scale == len(power_factors) else structure
            total *= raw.Relu(reduce_mean(alike, [-3, -2])) ** power
        return reduce_mean(total, -1)
