"""A tensor in a few numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from thawgraph import dtypes, limits
from thawgraph.dtypes import Array
from thawgraph.ir.sizes import without_repeats

_CHUNK = 1 << 18  # elements; the float64 copies stay small however large the tensor is


def type_name(array: Array) -> str:
    return str(dtypes.from_numpy(array.dtype))


def _chunks(array: Array) -> Iterator[Array]:
    flat = without_repeats(array).reshape(-1)
    for start in limits.paced(range(0, flat.size, _CHUNK)):
        part = flat[start : start + _CHUNK]
        yield (np.abs(part) if part.dtype.kind == "c" else part).astype(float)


def statistics(array: Array, bins: int = 0) -> dict[str, Any]:
    """Describe an array in plain JSON. Range, mean and deviation are of the finite values; of magnitudes if complex."""
    found: dict[str, Any] = {"dtype": type_name(array), "shape": list(array.shape)}
    if array.dtype == object or not array.size:
        return found
    size = without_repeats(array).size
    repeats = array.size // size
    nan = infinite = zeros = 0
    low, high = math.inf, -math.inf
    with np.errstate(all="ignore"):
        for part in _chunks(array):
            nan, infinite = nan + int(np.isnan(part).sum()), infinite + int(np.isinf(part).sum())
            zeros, finite = zeros + int((part == 0).sum()), part[np.isfinite(part)]
            low, high = min(low, float(finite.min(initial=math.inf))), max(high, float(finite.max(initial=-math.inf)))
        found |= {"nan": nan * repeats, "infinite": infinite * repeats, "zeros": zeros * repeats}
        if count := size - nan - infinite:
            scale = max(abs(low), abs(high)) or 1.0  # so that no sum overflows

            def scaled() -> Iterator[Array]:
                return (part[np.isfinite(part)] / scale for part in _chunks(array))

            mean = sum(float(part.sum()) for part in scaled()) / count
            deviation = math.sqrt(sum(float(np.square(part - mean).sum()) for part in scaled()) / count)
            found |= {"min": low, "max": high, "mean": mean * scale, "std": deviation * scale}
            if bins and (width := high / scale - low / scale):
                places = (((part - low / scale) * (bins / width)).astype(int).clip(0, bins - 1) for part in scaled())
                counts = np.sum([np.bincount(each, minlength=bins) for each in places], 0)
                found["histogram"] = (counts * repeats).tolist()
    return found


def statistics_text(found: dict[str, Any]) -> str:
    parts = [f"{found['dtype']}{found['shape']}"]
    if "min" in found:
        keys = ("min", "max", "mean", "std") if found["min"] != found["max"] else ()
        parts += [f"{key} {found[key]:.4g}" for key in keys] or [f"value {found['min']:.4g}"]
    counts = {"NaN": found.get("nan"), "infinite": found.get("infinite"), "zero": found.get("zeros")}
    return ", ".join(parts + [f"{count:,} {what}" for what, count in counts.items() if count])
