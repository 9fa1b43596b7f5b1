"""Windows and their padding in ONNX's terms. Tensors here are channels-first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph.emit import Emitter, Symbol, guards
from thawgraph.ops.nn.window import Window
from thawgraph.shapes import known


def onnx_pads(pairs: Sequence[tuple[int, int]]) -> list[int]:
    return [before for before, _ in pairs] + [after for _, after in pairs]


def fitting(e: Emitter, window: Window, x: Symbol) -> Symbol:
    """Require room for one window. Where there is none, the engine may round up to one all the same."""
    if not e.guards_shapes:
        return x
    least = [1 if axis.pads is None else known(axis.span) - sum(axis.pads) for axis in window.axes]
    return guards.at_least(e, x, dict(enumerate(least, 2)))


def padding_attribute(window: Window, x: Symbol) -> dict[str, Any] | None:
    """Return the attribute that pads as the window does, or None where `pad_same` has to."""
    if (pairs := window.padding(tuple(x.shape[2:]))) is not None:
        return {"pads": onnx_pads(pairs)}
    # ONNX Runtime refuses SAME_UPPER with dilation, and pads by a negative amount where windows leave gaps.
    if all(axis.dilation == 1 and axis.size >= axis.stride for axis in window.axes):
        return {"auto_pad": "SAME_UPPER"}
    return None


def same_padding(e: Emitter, window: Window, lengths: Symbol) -> tuple[Symbol, Symbol]:
    """Compute SAME padding at run time, as vectors of the amounts before and after."""
    strides = list(window.strides)
    last_step = e.Mod(e.Add(lengths, [stride - 1 for stride in strides]), strides)
    total = e.Max(e.Sub([known(axis.span) - 1 for axis in window.axes], last_step), 0)
    before = e.Div(total, 2)
    return before, e.Sub(total, before)


def pad_same(e: Emitter, window: Window, x: Symbol, fill: float = 0.0) -> Symbol:
    lengths = e.vector([e.dim(x, axis) for axis in range(2, len(x.shape))])
    before, after = same_padding(e, window, lengths)
    return e.Pad(x, e.Concat([0, 0], before, [0, 0], after, axis=0), fill)


def enlarged(e: Emitter, x: Symbol, tile: Sequence[int]) -> Symbol:
    """Repeat each pixel to fill a tile."""
    attrs = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return e.Resize(x, None, np.array([1, 1, *tile], np.float32), **attrs)
