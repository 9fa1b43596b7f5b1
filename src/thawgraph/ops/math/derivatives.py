"""The ops in which TensorFlow writes the derivatives of activations and elementary functions."""

from __future__ import annotations

from thawgraph.ir.builder import Builder
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite
from thawgraph.ops.calculus import conjugate, options_of, zero_gradient
from thawgraph.ops.math.activations import SELU_ALPHA, SELU_SCALE

_FROM_RESULT = "y: T, dy: T -> z: T"
_FROM_FEATURES = "gradients: T, features: T -> backprops: T"
_FROM_OUTPUTS = "gradients: T, outputs: T -> backprops: T"


# Unlike the other ops that take a result, these two do not conjugate it in TensorFlow.
@composite("TanhGrad", _FROM_RESULT)
def tanh_grad(b: Builder, y: Value, dy: Value) -> Value:
    return b.Mul(dy, b.Sub(1, b.Square(y)))


@composite("SigmoidGrad", _FROM_RESULT)
def sigmoid_grad(b: Builder, y: Value, dy: Value) -> Value:
    return b.Mul(b.Mul(dy, y), b.Sub(1, y))


# In the next three a zero gradient stays zero where the slope is infinite, as at the norm of a zero vector.
@composite("SqrtGrad", _FROM_RESULT)
def sqrt_grad(b: Builder, y: Value, dy: Value) -> Value:
    return b.Xdivy(b.Mul(0.5, dy), conjugate(b, y))


@composite("RsqrtGrad", _FROM_RESULT)
def rsqrt_grad(b: Builder, y: Value, dy: Value) -> Value:
    y = conjugate(b, y)
    return b.MulNoNan(b.Mul(b.Mul(-0.5, y), b.Square(y)), dy)


@composite("ReciprocalGrad InvGrad", _FROM_RESULT)
def reciprocal_grad(b: Builder, y: Value, dy: Value) -> Value:
    return b.MulNoNan(b.Neg(b.Square(conjugate(b, y))), dy)


@composite("ReluGrad", _FROM_FEATURES)
def relu_grad(b: Builder, dy: Value, x: Value) -> Value:
    return b.Mul(dy, b.Cast(b.Greater(x, 0), DstT=x.dtype))


@composite("Relu6Grad", _FROM_FEATURES)
def relu6_grad(b: Builder, dy: Value, x: Value) -> Value:
    return b.Mul(dy, b.Cast(b.LogicalAnd(b.Greater(x, 0), b.Less(x, 6)), DstT=x.dtype))


@composite("LeakyReluGrad", _FROM_FEATURES)
def leaky_relu_grad(b: Builder, dy: Value, x: Value, *, alpha: float = 0.2) -> Value:
    return b.SelectV2(b.Greater(x, 0), dy, b.Mul(dy, alpha))


def _through_the_same_gate(b: Builder, node: Node, ddx: Value) -> Value:
    return getattr(b, node.op)(ddx, node.inputs[1], **options_of(node))


for _gate in (relu_grad, relu6_grad, leaky_relu_grad):
    _gate.grad("gradients")(_through_the_same_gate)
    zero_gradient(_gate, "features")


@composite("EluGrad", _FROM_OUTPUTS)
def elu_grad(b: Builder, dy: Value, y: Value) -> Value:
    return b.SelectV2(b.Less(y, 0), b.Mul(dy, b.AddV2(y, 1)), dy)


@composite("SeluGrad", _FROM_OUTPUTS)
def selu_grad(b: Builder, dy: Value, y: Value) -> Value:
    return b.Mul(dy, b.SelectV2(b.GreaterEqual(y, 0), SELU_SCALE, b.AddV2(y, SELU_SCALE * SELU_ALPHA)))


@composite("SoftplusGrad", _FROM_FEATURES)
def softplus_grad(b: Builder, dy: Value, x: Value) -> Value:
    return b.RealDiv(dy, b.AddV2(b.Exp(b.Neg(x)), 1))


@composite("SoftsignGrad", _FROM_FEATURES)
def softsign_grad(b: Builder, dy: Value, x: Value) -> Value:
    return b.RealDiv(dy, b.Square(b.AddV2(b.Abs(x), 1)))
