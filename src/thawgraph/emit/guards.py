"""Make the engine fail on shapes that an op refuses, where ONNX would broadcast them, skip them or round them.

Each guard returns its tensor, to be used in its place. It adds nothing where the planner has checked the shapes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from thawgraph.emit.emitter import Emitter
from thawgraph.emit.symbol import Decline, Symbol
from thawgraph.ir.facts import Facts
from thawgraph.ir.inference import output_shapes
from thawgraph.ir.kernels import BAD_ARGUMENT_ERRORS
from thawgraph.ir.op import Op
from thawgraph.shapes import Shape, normalize_axis

_FIRST_SAFE_WHEN_EMPTY = (1, 32)  # the oldest ONNX Runtime that was seen to be
_RANKS = range(9)  # a tensor of a higher rank is left to the kernel
_MAX_PROBED_INPUTS = 16  # probing is quadratic, and the ops that take more compare their inputs with `alike`


def unless(e: Emitter, is_bad: Symbol, x: Symbol) -> Symbol:
    """As `Emitter.fail_if`, for a tensor of any type and size: it passes through a Reshape, which copies nothing."""
    stored = e.stored(x)[0] if x.perm else x
    guarded = e.Reshape(stored, e.fail_if(is_bad, e.shape_of(stored)), allowzero=1)
    return Symbol(guarded.name, x.dtype, x.shape, perm=x.perm)


def with_sizes(e: Emitter, x: Symbol, sizes: Mapping[int, int | Symbol]) -> Symbol:
    """Require these sizes of these axes. They are as `Emitter.dim` gives them."""
    if not e.guards_shapes:
        return x
    pairs = [(e.dim(x, axis), size) for axis, size in sizes.items()]
    if not (unproven := [pair for pair in pairs if any(isinstance(size, Symbol) for size in pair)]):
        return x
    return unless(e, e.Not(e.Equal(*map(e.vector, zip(*unproven, strict=True)))), x)


def starting_with(e: Emitter, x: Symbol, labels: Symbol) -> Symbol:
    """Require one slice of `x` for each element of `labels`."""
    return with_sizes(e, x, {axis: e.dim(labels, axis) for axis in range(len(labels.shape))})


def at_least(e: Emitter, x: Symbol, sizes: Mapping[int, int]) -> Symbol:
    """Require these sizes or more of those axes that are not known; the shape rule has seen the others."""
    unproven = {axis: size for axis, size in sizes.items() if size > 0 and not isinstance(x.shape[axis], int)}
    if not e.guards_shapes or not unproven:
        return x
    return unless(e, e.Less(e.vector([e.dim(x, axis) for axis in unproven]), list(unproven.values())), x)


def not_empty(e: Emitter, x: Symbol) -> Symbol:
    if x.shape.size == 0 and not e.is_export:
        raise Decline("its input is empty")
    if not e.guards_shapes or x.shape.is_static:
        return x
    return unless(e, e.Equal(e.shape_of(x), 0), x)


def not_empty_on_old_engines(e: Emitter, x: Symbol) -> Symbol:
    """For the ops in which ONNX Runtime 1.23 crashes on an empty tensor, or gets it wrong."""
    return not_empty(e, x) if e.engine_version < _FIRST_SAFE_WHEN_EMPTY else x


def alike(e: Emitter, tensors: Sequence[Symbol], except_axis: int | None = None) -> list[Symbol]:
    """Require one shape of all. The check hangs on one that is not constant, so the result must depend on each."""
    shapes = [x.shape for x in tensors]
    if not e.guards_shapes or len(tensors) < 2 or all(_is_known(shape, except_axis) for shape in shapes):
        return list(tensors)
    first, *others = (_sizes(e, x, except_axis) for x in tensors)
    is_bad = e.Concat(*(unequal(e, first, other) for other in others), axis=0)
    bearer = next(place for place, shape in enumerate(shapes) if not shape.is_static)
    return [unless(e, is_bad, x) if place == bearer else x for place, x in enumerate(tensors)]


def unequal(e: Emitter, a: Symbol, b: Symbol) -> Symbol:
    """Compare two int64 vectors, for `unless`. Where their lengths may differ, those are compared too."""
    if not (a.shape.is_static and a.shape == b.shape):
        a, b = (e.Concat(e.Shape(vector), vector, axis=0) for vector in (a, b))
    return e.Not(e.Equal(a, b))


def _is_known(shape: Shape, except_axis: int | None) -> bool:
    return (shape if except_axis is None or shape.rank is None else shape.replace(except_axis)).is_static


def _sizes(e: Emitter, x: Symbol, except_axis: int | None) -> Symbol:
    if except_axis is None:
        return e.shape_of(x)
    if x.shape.rank is None:
        return e.ScatterElements(e.shape_of(x), [except_axis], [0])
    return e.Mul(e.shape_of(x), [int(a != normalize_axis(except_axis, x.shape.rank)) for a in range(x.shape.rank)])


def with_valid_ranks(e: Emitter, op: Op, inputs: Sequence[Symbol], attrs: Mapping[str, Any]) -> list[Symbol]:
    """Hold each input of unknown rank to the ranks that the shape rule takes. Where that is one, it becomes known."""
    inputs = list(inputs)
    if not e.guards_shapes or len(inputs) > _MAX_PROBED_INPUTS:
        return inputs
    for place, x in enumerate(inputs):
        if x.shape.rank is not None:
            continue
        trials = ([*inputs[:place], Facts(x.dtype, Shape.of_rank(rank)), *inputs[place + 1 :]] for rank in _RANKS)
        is_bad = [_refuses(op, trial, attrs) for trial in trials]
        if all(is_bad):
            raise Decline("no ordinary rank suits its input")
        if any(is_bad):
            inputs[place] = unless(e, e.Gather(e.constant(is_bad), e.Size(e.Shape(x))), x)
            if is_bad.count(False) == 1:
                inputs[place].shape = Shape.of_rank(is_bad.index(False))
    return inputs


def _refuses(op: Op, inputs: Sequence[Facts], attrs: Mapping[str, Any]) -> bool:
    try:
        output_shapes(op, inputs, attrs)
    except BAD_ARGUMENT_ERRORS:
        return True
    return False
