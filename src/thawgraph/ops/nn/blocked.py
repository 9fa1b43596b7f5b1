"""Convolutions whose filter is computed in the run, on the engine's quick kernel for channels in blocks.

The engine chooses that kernel by itself only for a constant filter, and its general one is three times slower. So
for training, the filter is laid out in blocks here. All tensors are channels-first, of static shape.
"""

from __future__ import annotations

from collections.abc import Sequence

from thawgraph import dtypes
from thawgraph.emit import Emitter, Symbol
from thawgraph.ops.nn.window_lowering import onnx_pads
from thawgraph.shapes import Shape

Pairs = Sequence[tuple[int, int]]

_MIN_CHANNELS = 3  # with fewer, or with a small batch for the filter's gradient, most of a block would be padding


def suits(e: Emitter, x: Symbol, other: Symbol, summed: object) -> bool:
    """Whether to convolve `x` by `other` in blocks. `summed` is the size of the axis that the two share."""
    is_plain = all(t.shape.rank == 4 and t.shape.is_static and t.shape.size for t in (x, other))
    is_worthwhile = isinstance(summed, int) and summed >= _MIN_CHANNELS and other.const is None
    return is_plain and is_worthwhile and x.dtype is dtypes.float32 and e.channel_block() > 1


def _in_whole_blocks(e: Emitter, x: Symbol, axes: Sequence[int]) -> Symbol:
    missing = [(0, -size % e.channel_block() * (axis in axes)) for axis, size in enumerate(x.shape.static())]
    return e.pad(x, missing)


def _blocked(e: Emitter, x: Symbol) -> Symbol:
    """Return [n, c, h, w] in the order [n, c / block, h, w, block]."""
    x = _in_whole_blocks(e, e.laid_out(x), [1])
    if (key := f"blocked {e.name_of(x)}") not in e.notes:  # a gradient goes into two convolutions
        e.notes[key] = e.ReorderInput(x)
        e.notes[key].shape = x.shape
    return e.notes[key]


def _padded(e: Emitter, blocked: Symbol, pairs: Pairs) -> Symbol:
    """The engine pads row by row, so it is quicker once the rows are a block of channels wide."""
    block, (batch, channels, height, width) = e.channel_block(), blocked.shape.static()
    rows = e.reshape(blocked, [-1, height, width * block])
    padded = e.pad(rows, [(0, 0), pairs[0], [amount * block for amount in pairs[1]]])
    return e.reshape(padded, [batch, channels, height + sum(pairs[0]), width + sum(pairs[1])])


def _convolve(e: Emitter, blocked: Symbol, weights: Symbol, shape: Shape, **attrs: object) -> Symbol:
    result = e.ReorderOutput(e.BlockedConv(blocked, weights, group=1, **attrs), channels=shape[1])
    result.shape = shape
    return result


def convolve(
    e: Emitter, x: Symbol, weights: Symbol, pads: Pairs, strides: Sequence[int], dilations: Sequence[int], shape: Shape
) -> Symbol:
    """`weights` are [out, in, height, width], and `shape` is that of the result."""
    block, weights = e.channel_block(), _in_whole_blocks(e, weights, [0, 1])
    out, channels, *kernel = weights.shape.static()
    # From TensorFlow's order, in which a filter is stored, this moves whole blocks.
    stored = e.reshape(e.transpose(weights, (2, 3, 1, 0)), [-1, channels // block, block, out // block, block])
    packed = e.reshape(e.Transpose(stored, perm=[3, 1, 0, 2, 4]), [out, channels, *kernel])
    attrs = {"pads": onnx_pads(pads), "strides": list(strides), "dilations": list(dilations)}
    return _convolve(e, _blocked(e, x), packed, shape, **attrs)


def filter_gradient(
    e: Emitter,
    x: Symbol,
    dy: Symbol,
    kernel: Sequence[int],
    pads: Pairs,
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Symbol:
    """Return [height, width, in, out]. With batch and channels swapped, it is a convolution of `x` by `dy`."""
    block, blocked_dy = e.channel_block(), _blocked(e, _in_whole_blocks(e, dy, [0]))
    batch, out, *lengths = blocked_dy.shape.static()
    by_block = e.reshape(blocked_dy, [batch // block, block, out // block, -1, block])
    packed = e.reshape(e.Transpose(by_block, perm=[2, 0, 3, 1, 4]), [out, batch, *lengths])
    # Pad or crop to just what the windows cover: the kernel is slow at edges, and here all of its outputs are at one.
    covered = [(n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(lengths, strides, kernel, dilations, strict=True)]
    exact = [(low, span - low - size) for (low, _), span, size in zip(pads, covered, x.shape.static()[2:], strict=True)]
    swapped = _padded(e, _blocked(e, e.transpose(e.laid_out(x), (1, 0, 2, 3))), exact)
    shape = Shape((x.shape[1], dy.shape[1], *kernel))
    attrs = {"pads": [0] * 4, "strides": list(dilations), "dilations": list(strides)}
    return e.transpose(_convolve(e, swapped, packed, shape, **attrs), (2, 3, 0, 1))
