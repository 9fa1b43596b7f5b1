"""The geometry of a window that slides over the spatial axes, shared by convolution and pooling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.limits import paced, reserve
from thawgraph.ops.layout import spatial
from thawgraph.shapes import UNKNOWN, Dim, known

Ints: TypeAlias = tuple[int, ...]
Padding: TypeAlias = Literal["SAME", "VALID"]
AnyPadding: TypeAlias = Literal["SAME", "VALID", "EXPLICIT"]
Format2D: TypeAlias = Literal["NHWC", "NCHW"]
Format3D: TypeAlias = Literal["NDHWC", "NCDHW"]


class Axis(NamedTuple):
    """How a window moves along one axis. `pads` is None for SAME padding."""

    size: Dim
    stride: int
    dilation: int
    pads: tuple[int, int] | None

    @property
    def span(self) -> Dim:
        return (self.size - 1) * self.dilation + 1

    def output_size(self, length: Dim) -> Dim:
        if self.pads is None:
            return (length + self.stride - 1) // self.stride
        room = length + sum(self.pads) - self.span + self.stride
        if room <= -self.stride:
            raise InvalidArgumentError(f"a window of {self.span} does not fit into a size of {length}")
        return 0 if room < 0 else room // self.stride

    def padding(self, length: Dim) -> tuple[int, int] | None:
        """Return the padding before and after, or None where it depends on a length that is not known."""
        if self.pads is not None:
            return self.pads
        span = known(self.span)
        if length is not UNKNOWN:
            total = max((known(self.output_size(length)) - 1) * self.stride + span - known(length), 0)
            return total // 2, total - total // 2
        # The total lies between span - stride and span - 1. Where the part before is the same throughout,
        # the largest total serves for every length: its surplus is too small to add a window.
        before = (span - 1) // 2
        return (before, span - 1 - before) if before == max(span - self.stride, 0) // 2 else None


class Window:
    """Its methods take channels-last arrays."""

    def __init__(self, sizes: Sequence[Dim], strides: Ints, dilations: Ints | None, pads: Ints | None) -> None:
        """`pads` holds a (before, after) pair for each axis, flat, or is None for SAME padding."""
        dilations = dilations or (1,) * len(strides)
        if any(number <= 0 for number in (*sizes, *strides, *dilations)):
            raise InvalidArgumentError(
                f"the window {list(sizes)}, strides {list(strides)} and dilations {list(dilations)} must be positive"
            )
        pairs = [None] * len(strides) if pads is None else list(zip(pads[::2], pads[1::2], strict=True))
        self.axes = [Axis(*fields) for fields in zip(sizes, strides, dilations, pairs, strict=True)]
        self.strides, self.dilations = strides, dilations

    @property
    def sizes(self) -> Ints:
        return tuple(known(axis.size) for axis in self.axes)

    def output_sizes(self, lengths: Sequence[Dim]) -> tuple[Dim, ...]:
        return tuple(axis.output_size(length) for axis, length in zip(self.axes, lengths, strict=True))

    def padding(self, lengths: Sequence[Dim]) -> list[tuple[int, int]] | None:
        pairs = [axis.padding(length) for axis, length in zip(self.axes, lengths, strict=True)]
        return None if None in pairs else [pair for pair in pairs if pair is not None]

    def patches(self, x: Array, fill: Any = 0) -> Array:
        """Return a view [batch, *positions, *window, channels] of `x`, padded with `fill`."""
        if not any(map(any, self.padding(x.shape[1:-1]) or ())):
            return self._view(x, x.shape, writeable=False)
        interior, patches = self.canvas(x.shape, x.dtype, fill)
        interior[...] = x
        return patches

    def canvas(self, shape: Ints, dtype: np.dtype[Any], fill: Any = 0) -> tuple[Array, Array]:
        """Return two writeable views of one padded array: its interior, of this shape, and its patches."""
        pairs = list(zip(shape[1:-1], self.padding(shape[1:-1]) or (), strict=True))
        padded_shape = (shape[0], *(length + sum(pads) for length, pads in pairs), shape[-1])
        reserve(math.prod(padded_shape) * dtype.itemsize, "the padded input")
        padded = np.full(padded_shape, fill, dtype)
        interior = padded[(slice(None), *(slice(pads[0], pads[0] + length) for length, pads in pairs))]
        return interior, self._view(padded, shape, writeable=True)

    def taps(self) -> Iterator[tuple[Ints, tuple[Any, ...]]]:
        """Yield each offset in the window, with the index that picks it from patches. A tap never overlaps itself."""
        for offset in paced(itertools.product(*map(range, self.sizes))):
            yield offset, (..., *offset, slice(None))

    def _view(self, padded: Array, shape: Ints, writeable: bool) -> Array:
        batch, *steps, channel = padded.strides
        moves = [step * stride for step, stride in zip(steps, self.strides, strict=True)]
        gaps = [step * dilation for step, dilation in zip(steps, self.dilations, strict=True)]
        sizes = (shape[0], *map(known, self.output_sizes(shape[1:-1])), *self.sizes, shape[-1])
        return np.lib.stride_tricks.as_strided(padded, sizes, (batch, *moves, *gaps, channel), writeable=writeable)


def spatial_attribute(name: str, values: Sequence[int], data_format: str) -> Ints:
    """Return the spatial entries of an attribute such as `strides`, whose other two entries must be 1."""
    if len(values) != len(data_format):
        raise InvalidArgumentError(f"{name} must have {len(data_format)} entries, but is {list(values)}")
    if values[0] != 1 or values[data_format.index("C")] != 1:
        raise InvalidArgumentError(f"{name} must be 1 for the batch and the channels, but is {list(values)}")
    return spatial(values, data_format)


def spatial_pads(padding: str, explicit_paddings: Ints, data_format: str) -> Ints | None:
    """Return TensorFlow's two padding attributes as `Window` takes them."""
    expected = 2 * len(data_format) if padding == "EXPLICIT" else 0
    if len(explicit_paddings) != expected:
        raise InvalidArgumentError(f"{padding} padding takes {expected} explicit_paddings, not {explicit_paddings}")
    if padding != "EXPLICIT":
        return None if padding == "SAME" else (0, 0) * (len(data_format) - 2)
    pairs = spatial(list(zip(explicit_paddings[::2], explicit_paddings[1::2], strict=True)), data_format)
    pads = tuple(itertools.chain(*pairs))
    if min(explicit_paddings) < 0 or sum(pads) != sum(explicit_paddings):
        raise InvalidArgumentError(f"explicit_paddings must be spatial and not negative, but is {explicit_paddings}")
    return pads


def channels_last_format(spatial_rank: int) -> str:
    return f"N{'DHW'[-spatial_rank:].rjust(spatial_rank, 'S')}C"
