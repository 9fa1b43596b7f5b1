"""Local response normalisation, across neighbouring channels."""

from __future__ import annotations

from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.ops.calculus import options_of, size_along, vector_of
from thawgraph.shapes import Shape


def _neighbourhood_sums(x: Array, radius: int) -> Array:
    if radius < 0:
        raise InvalidArgumentError(f"depth_radius must not be negative, but is {radius}")
    total = x.copy()
    for shift in range(1, min(radius + 1, x.shape[-1])):
        total[..., shift:] += x[..., :-shift]
        total[..., :-shift] += x[..., shift:]
    return total


@op("LRN", "input: T -> output: T", widen=True)
def lrn(x: Array, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5) -> Array:
    return x * (bias + alpha * _neighbourhood_sums(x * x, depth_radius)) ** -beta


@lrn.shape
def _(x: Facts) -> Shape:
    return x.shape.with_rank(4)


@lrn.lower
def _(e: Emitter, x: Symbol, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Symbol:
    if min(bias, alpha, beta) <= 0 or depth_radius < 0:
        raise Decline("the engine's LRN needs positive parameters")
    x, size = guards.not_empty_on_old_engines(e, x), 2 * depth_radius + 1
    return e.as_layout(e.LRN(e.channels_first(x, "NHWC"), size=size, bias=bias, alpha=alpha * size, beta=beta), "NHWC")


lrn.grad("input")(lambda b, node, dy: b.LRNGrad(dy, node.inputs[0], node.output(), **options_of(node)))


@op("LRNGrad", "input_grads: T, input_image: T, output_image: T -> output: T", widen=True)
def lrn_grad(
    dy: Array, x: Array, y: Array, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Array:
    norm = bias + alpha * _neighbourhood_sums(x * x, depth_radius)
    return dy * norm**-beta - 2 * alpha * beta * x * _neighbourhood_sums(dy * y / norm, depth_radius)


@lrn_grad.shape
def _(dy: Facts, x: Facts, y: Facts) -> Shape:
    return dy.shape.with_rank(4).merge(x.shape).merge(y.shape)


@lrn_grad.grad("input_grads", "input_image", "output_image")
def _(
    b: Builder, node: Node, g: Value, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> tuple[Value, Value, Value]:
    dy, x, y = node.inputs
    channels = size_along(b, x, 3)
    radius = b.Minimum(depth_radius, channels)
    band = b.MatrixBandPart(b.Fill(vector_of(b, [channels, channels]), b.constant(1, x.dtype)), radius, radius)

    def around(tensor: Value) -> Value:
        return b.BatchMatMulV2(tensor, band)

    norm = b.AddV2(b.Mul(around(b.Square(x)), alpha), bias)
    direct, ratio = b.Mul(g, b.Pow(norm, -beta)), b.RealDiv(b.Mul(dy, y), norm)
    d_ratio = b.Mul(around(b.Mul(g, x)), -2 * alpha * beta)
    d_norm = b.RealDiv(b.AddV2(b.Mul(b.Mul(direct, dy), beta), b.Mul(d_ratio, ratio)), b.Neg(norm))
    dx = b.Mul(b.Sub(b.Mul(x, around(d_norm)), b.Mul(b.Mul(g, beta), around(ratio))), 2 * alpha)
    d_product = b.RealDiv(d_ratio, norm)
    return b.AddV2(direct, b.Mul(d_product, y)), dx, b.Mul(d_product, dy)
