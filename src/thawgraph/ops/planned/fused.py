"""Layers that TensorFlow spells out in small ops, and that the engine runs in one pass."""

from __future__ import annotations

import math

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Emitter, Symbol
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir import registry
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.nn.window_lowering import enlarged
from thawgraph.ops.numerics import sigmoid
from thawgraph.shapes import Shape, known

_MIN_GATHERED_RUN = 16
_FIRST_STABLE_LAYER_NORM = (1, 32)  # the oldest ONNX Runtime in which it was seen to be


@op("_LayerNorm", "x: T, scale: T, offset: T -> y: T")
def layer_norm(x: Array, scale: Array, offset: Array, *, epsilon: float) -> Array:
    """Normalise along the last axis."""
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + epsilon) * scale + offset


layer_norm.shape(lambda x, scale, offset: x.shape)


@layer_norm.lower
def _(e: Emitter, x: Symbol, scale: Symbol, offset: Symbol, *, epsilon: float) -> Symbol:
    # Older engines take the variance as a difference of squares, which loses its digits unless the mean is small.
    if e.engine_version < _FIRST_STABLE_LAYER_NORM:
        x = e.Sub(x, e.reduce("ReduceMean", x, [-1], keep_dims=True))
    return e.LayerNormalization(x, scale, offset, axis=-1, epsilon=epsilon)


@op("_Gelu", "x: T -> y: T")
def gelu(x: Array, *, approximate: bool) -> Array:
    if approximate:
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    erf = registry.find("Erf")
    assert erf is not None
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


gelu.shape(lambda x: x.shape)


@gelu.lower
def _(e: Emitter, x: Symbol, *, approximate: bool) -> Symbol:
    return e.Gelu(x, approximate="tanh" if approximate else "none")


@op("_PreciseSigmoid", "x: T -> y: T")
def precise_sigmoid(x: Array) -> Array:
    """Keeps the digits of tiny results, which the engine's own Sigmoid rounds to zero."""
    return sigmoid(x)


precise_sigmoid.shape(lambda x: x.shape)
precise_sigmoid.lower(lambda e, x: e.Reciprocal(e.Add(e.Exp(e.Neg(x)), 1)))


@op("_GatherFields", "tables: T, indices: Tindices -> output: T")
def gather_fields(tables: Array, indices: Array, *, sizes: tuple[int, ...]) -> Array:
    """Look each column of `indices` up in a table of its own. `tables` holds them one after another."""
    if (bad := np.argwhere((indices < 0) | (indices >= sizes))).size:
        raise InvalidArgumentError(f"the index {indices[tuple(bad[0])]} is not in [0, {sizes[bad[0][-1]]})")
    return tables[indices + _starts(sizes)]


def _starts(sizes: tuple[int, ...]) -> Array:
    return np.cumsum((0, *sizes[:-1]))


@gather_fields.shape
def _(tables: Facts, indices: Facts) -> Shape:
    return Shape((*indices.shape, *tables.shape[1:]))


@gather_fields.lower
def _(e: Emitter, tables: Symbol, indices: Symbol, *, sizes: tuple[int, ...]) -> Symbol:
    kind = indices.dtype.numpy
    is_valid = e.And(e.GreaterOrEqual(indices, 0), e.Less(indices, np.array(sizes, kind)))
    return e.Gather(tables, e.Where(is_valid, e.Add(indices, _starts(sizes).astype(kind)), sum(sizes)))


@op("_GateChannels", "image: T, gate: T -> output: T")
def gate_channels(x: Array, gate: Array) -> Array:
    return x * gate


gate_channels.shape(lambda x, gate: x.shape)


@gate_channels.lower
def _(e: Emitter, x: Symbol, gate: Symbol) -> Symbol:
    # The engine stays in its blocked layout for a resize and a product of equal shapes, but not for a broadcast.
    spread = enlarged(e, e.channels_first(gate, "NHWC"), x.shape.static()[1:3])
    return e.as_layout(e.Mul(e.channels_first(x, "NHWC"), spread), "NHWC")


@op("_Unblock", "input: T -> output: T")
def unblock(x: Array, *, block: tuple[int, ...]) -> Array:
    """DepthToSpace for a block of any height and width."""
    (batch, height, width, depth), (rows, columns) = x.shape, block
    spread = x.reshape(batch, height, width, rows, depth // rows).swapaxes(2, 3)
    return spread.reshape(batch, height * rows, width * columns, depth // rows // columns)


@unblock.shape
def _(x: Facts, *, block: tuple[int, ...]) -> Shape:
    batch, height, width, depth = x.shape
    return Shape((batch, height * block[0], width * block[1], depth // math.prod(block)))


@unblock.lower
def _(e: Emitter, x: Symbol, *, block: tuple[int, ...]) -> Symbol:
    (batch, height, width, depth), (rows, columns) = x.shape.static(), block
    if (run := depth // rows) < _MIN_GATHERED_RUN:
        runs = e.Transpose(e.Reshape(x, [-1, width, rows, run]), perm=[0, 2, 1, 3])
    else:  # unlike Transpose, it uses all threads
        places = np.arange(batch * height * width * rows, dtype=np.int32).reshape(-1, width, rows).swapaxes(1, 2)
        runs = e.Gather(e.Reshape(x, [-1, run]), places)
    return e.reshape(runs, [batch, height * rows, width * columns, run // columns])


@op("_Subsample", "input: T -> output: T")
def subsample(x: Array, *, strides: tuple[int, ...]) -> Array:
    """Keep every n-th pixel of a channels-last image."""
    return x[(slice(None), *(slice(None, None, stride) for stride in strides))]


@subsample.shape
def _(x: Facts, *, strides: tuple[int, ...]) -> Shape:
    batch, *lengths, channels = x.shape.with_rank(len(strides) + 2)
    return Shape((batch, *((n + stride - 1) // stride for n, stride in zip(lengths, strides, strict=True)), channels))


@subsample.lower
def _(e: Emitter, x: Symbol, *, strides: tuple[int, ...]) -> Symbol:
    # As a depthwise convolution it stays in the engine's blocked layout. Pooling would too, but loses NaN.
    channels = known(x.shape[-1])
    ones = np.ones((channels, 1, 1, 1), x.dtype.numpy)
    return e.as_layout(e.Conv(e.channels_first(x, "NHWC"), ones, group=channels, strides=list(strides)), "NHWC")
