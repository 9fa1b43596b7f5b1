"""Activation functions."""

from __future__ import annotations

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Emitter, Symbol
from thawgraph.ir.builder import Builder
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.ops.math.families import same_shape, unary
from thawgraph.ops.numerics import sigmoid

SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772
_PORTS = "features: T -> activations: T"


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


unary("Sigmoid", sigmoid, "Sigmoid", grad=lambda b, x, y, dy: b.SigmoidGrad(y, dy))
unary("Tanh", np.tanh, "Tanh", grad=lambda b, x, y, dy: b.TanhGrad(y, dy))
unary("Relu", lambda x: np.maximum(x, 0), "Relu", _PORTS, grad=lambda b, x, y, dy: b.ReluGrad(dy, y))
unary(
    "Relu6", lambda x: x.clip(0, 6), lambda e, x: e.Clip(x, 0, 6), _PORTS, grad=lambda b, x, y, dy: b.Relu6Grad(dy, y)
)
unary("Elu", _elu, "Elu", _PORTS, grad=lambda b, x, y, dy: b.EluGrad(dy, y))
unary("Selu", lambda x: SELU_SCALE * _elu(x, SELU_ALPHA), "Selu", _PORTS, grad=lambda b, x, y, dy: b.SeluGrad(dy, y))
unary("Softsign", lambda x: x / (1 + np.abs(x)), "Softsign", _PORTS, grad=lambda b, x, y, dy: b.SoftsignGrad(dy, x))


@unary(
    "Softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    ports=_PORTS,
    grad=lambda b, x, y, dy: b.Mul(dy, b.Sigmoid(x)),
).lower
def _(e: Emitter, x: Symbol) -> Symbol:
    """The engine's own Softplus is not vectorised, and takes three times as long."""
    small = e.Exp(e.Neg(e.Abs(x)))
    rounded = e.Add(small, 1)
    lost_in_rounding = e.Sub(small, e.Sub(rounded, 1))
    return e.Add(e.Relu(x), e.Add(e.Log(rounded), lost_in_rounding))


@op("LeakyRelu", _PORTS, widen=True)
def leaky_relu(x: Array, *, alpha: float = 0.2) -> Array:
    return np.maximum(x, x * alpha) if 0 < alpha <= 1 else np.where(x > 0, x, x * alpha)


leaky_relu.shape(same_shape)


@leaky_relu.lower
def _(e: Emitter, x: Symbol, *, alpha: float) -> Symbol:
    return e.LeakyRelu(x, alpha=alpha)


@leaky_relu.grad("features")
def _(b: Builder, node: Node, dy: Value, *, alpha: float) -> Value:
    return b.LeakyReluGrad(dy, node.inputs[0], alpha=alpha)
