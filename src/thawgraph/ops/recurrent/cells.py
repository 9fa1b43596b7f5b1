"""One step of a fused LSTM or GRU cell, spelled in plain ops so that a loop around it can be compiled."""

from __future__ import annotations

from thawgraph.dtypes import Array
from thawgraph.emit import Emitter, Symbol, guards
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.nn.bias import per_channel
from thawgraph.shapes import Shape

LSTM_WEIGHTS = "w: T, wci: T, wcf: T, wco: T, b: T"
LSTM_STATES = "i: T, cs: T, f: T, o: T, ci: T, co: T"
_GRU_INPUTS = "x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T"


@op("_SameShape", "tensor: T, model: T -> output: T")
def same_shape(x: Array, model: Array) -> Array:
    return x


@same_shape.shape
def _(x: Facts, model: Facts) -> Shape:
    return x.shape.merge(model.shape)


@same_shape.lower
def _(e: Emitter, x: Symbol, model: Symbol) -> Symbol:
    x, model = guards.alike(e, [x, model])
    return e.Reshape(x, e.shape_of(model), allowzero=1)


def _like(b: Builder, x: Value, model: Value) -> Value:
    """Return `x`, which must have the model's shape: the arithmetic around it would broadcast."""
    is_sure = x.shape.is_static and x.shape == model.shape
    return x if is_sure or not b.takes_internal_ops else b._SameShape(x, model)


def _dense(b: Builder, x: Value, h: Value, weights: Value, bias: Value) -> Value:
    return b.BiasAdd(b.MatMul(b.ConcatV2([x, h], 1), weights), bias)


@composite("LSTMBlockCell", f"x: T, cs_prev: T, h_prev: T, {LSTM_WEIGHTS} -> {LSTM_STATES}, h: T")
def lstm_cell(
    b: Builder,
    x: Value,
    cs_prev: Value,
    h_prev: Value,
    weights: Value,
    wci: Value,
    wcf: Value,
    wco: Value,
    bias: Value,
    *,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> tuple[Value, ...]:
    def gate(logits: Value, cell: Value, peephole: Value) -> Value:
        return b.Sigmoid(
            b.AddV2(logits, b.Mul(cell, per_channel(b, cell, peephole, False))) if use_peephole else logits
        )

    i, ci, f, o = b.Split(1, _dense(b, x, h_prev, weights, bias), num_split=4)
    cs_prev = _like(b, cs_prev, i)
    i, ci, f = gate(i, cs_prev, wci), b.Tanh(ci), gate(b.AddV2(f, forget_bias), cs_prev, wcf)
    cs = b.AddV2(b.Mul(i, ci), b.Mul(f, cs_prev))
    if cell_clip > 0:
        cs = b.Maximum(b.Minimum(cs, cell_clip), -cell_clip)
    o, co = gate(o, cs, wco), b.Tanh(cs)
    return i, cs, f, o, ci, co, b.Mul(o, co)


@composite("GRUBlockCell", f"{_GRU_INPUTS} -> r: T, u: T, c: T, h: T")
def gru_cell(
    b: Builder, x: Value, h_prev: Value, w_ru: Value, w_c: Value, b_ru: Value, b_c: Value
) -> tuple[Value, ...]:
    r, u = b.Split(1, b.Sigmoid(_dense(b, x, h_prev, w_ru, b_ru)), num_split=2)
    h_prev = _like(b, h_prev, r)
    c = _like(b, b.Tanh(_dense(b, x, b.Mul(r, h_prev), w_c, b_c)), r)
    return r, u, c, b.AddV2(b.Mul(u, b.Sub(h_prev, c)), c)


@composite(
    "GRUBlockCellGrad", f"{_GRU_INPUTS}, r: T, u: T, c: T, d_h: T -> d_x: T, d_h_prev: T, d_c_bar: T, d_r_bar_u_bar: T"
)
def gru_cell_grad(
    b: Builder,
    x: Value,
    h_prev: Value,
    w_ru: Value,
    w_c: Value,
    b_ru: Value,
    b_c: Value,
    r: Value,
    u: Value,
    c: Value,
    dh: Value,
) -> tuple[Value, ...]:
    r, u, c, dh = (_like(b, tensor, h_prev) for tensor in (r, u, c, dh))
    widths = b.Pack([b.Unpack(b.Shape(tensor), num=2)[1] for tensor in (x, h_prev)])

    def through(d_logits: Value, weights: Value) -> list[Value]:
        return b.SplitV(b.MatMul(d_logits, weights, transpose_b=True), widths, 1, num_split=2)

    dc = b.TanhGrad(c, b.Mul(dh, b.Sub(1, u)))
    dx_by_c, d_reset_h = through(dc, w_c)
    d_gates = b.ConcatV2([b.SigmoidGrad(r, b.Mul(d_reset_h, h_prev)), b.SigmoidGrad(u, b.Mul(dh, b.Sub(h_prev, c)))], 1)
    dx_by_gates, dh_by_gates = through(d_gates, w_ru)
    return b.AddV2(dx_by_c, dx_by_gates), b.AddN([dh_by_gates, b.Mul(d_reset_h, r), b.Mul(dh, u)]), dc, d_gates
