"""Ops that give the same elements another shape, or another order of axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.emit.core import invert
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.arrays.common import vector, vector_or_scalar
from thawgraph.ops.arrays.emitting import as_int64, count_into, element, with_rank
from thawgraph.ops.calculus import conjugate, reshape_like, vector_of
from thawgraph.shapes import UNKNOWN, Dim, NotKnown, Shape, differ, known, normalize_axis, product

_MAX_ELEMENTS = 2**56  # with more, the number of their bytes may overflow


@op("Reshape", "tensor: T, shape: Tshape -> output: T", partial_ports=1)
def reshape(x: Array, shape: Array) -> Array:
    target = shape.ravel().tolist()
    is_as_in_numpy = x.size and min(target, default=0) >= -1
    return x.reshape(target if is_as_in_numpy else _reshaped(Shape(x.shape), target).static())


@reshape.shape
def _(x: Facts, shape: Facts) -> Shape:
    return _reshaped(x.shape, vector_or_scalar(shape))


def _reshaped(before: Shape, target: list[Dim]) -> Shape:
    if target.count(-1) > 1 or any(size < -1 for size in target):
        raise InvalidArgumentError(f"the new shape {target} may hold one -1, and no other negative size")
    sizes = [UNKNOWN if size == -1 else size for size in target]
    if sizes.count(UNKNOWN) == 1 and before.is_static and (0 not in target or -1 in target):
        # Where the target has a zero, TensorFlow infers -1 from the sizes on both sides that are not zero.
        total = math.prod(size for size in before.static() if size or 0 not in target)
        sizes[sizes.index(UNKNOWN)] = total // product(size for size in sizes if size > 0)
    after = Shape(sizes)
    if differ(before.size, after.size):
        raise InvalidArgumentError(f"a tensor of shape {before} cannot take the shape {target}")
    return after


@reshape.lower
def _(e: Emitter, x: Symbol, shape: Symbol) -> Symbol:
    if shape.const is None and shape.partial is None:
        return _reshape_at_run_time(e, x, shape if shape.shape.rank == 1 else e.reshape(shape, [-1]))
    after = _reshaped(x.shape, shape.ints())
    target = [size if isinstance(size, int) else -1 for size in after]
    if target.count(-1) > 1:
        return _reshape_at_run_time(e, x, shape)
    if -1 in target and 0 in target:
        raise Decline("the engine cannot infer a size beside a size of zero")
    if math.prod(max(size, 1) for size in target) > _MAX_ELEMENTS:
        raise Decline("the product of the sizes overflows")
    y = x if after == x.shape else (x.perm and _reshape_as_stored(e, x, target)) or e.reshape(x, target)
    if shape.const is not None or not e.guards_shapes:
        return y
    # The one size that was not known has been inferred. The one that is asked for must be that, or -1.
    axis, y.shape = shape.ints().index(UNKNOWN), after
    asked = element(e, shape, axis)
    return guards.unless(e, e.Not(e.Or(e.Equal(asked, -1), e.Equal(asked, e.dim(y, axis)))), y)


def _reshape_at_run_time(e: Emitter, x: Symbol, shape: Symbol) -> Symbol:
    if e.guards_shapes:  # the engine lets the product of the sizes wrap around
        count = e.ReduceProd(e.Max(e.cast(shape, dtypes.float32), 1))
        shape = e.fail_if(e.Greater(count, _MAX_ELEMENTS), as_int64(e, shape))
    return e.reshape(x, shape)


def _reshape_as_stored(e: Emitter, x: Symbol, target: list[int]) -> Symbol | None:
    """Keep a transpose pending, which is possible where the axes that merge are neighbours in memory."""
    if x.shape.size == 0 or 0 in target:
        return None
    stored, where = e.stored(x)
    in_memory = [axis for axis in invert(where) if x.shape[axis] != 1]
    groups = []
    for old, new in _matching_runs(list(x.shape), [UNKNOWN if size < 0 else size for size in target]):
        places = [in_memory.index(axis) for axis in old if x.shape[axis] != 1]
        if any(b != a + 1 for a, b in itertools.pairwise(places)):
            return None
        groups.append((places[:1], list(new)))
    order = [axis for _, new in sorted(groups) for axis in new]
    return e.transpose(e.reshape(stored, [target[axis] for axis in order]), invert(order))


def _matching_runs(before: Sequence[Dim], after: Sequence[Dim]) -> list[tuple[range, range]]:
    """Cut two shapes of one tensor into the shortest runs of axes that are known to hold the same elements."""
    old, new = ({product(dims[i:]): i for i in range(len(dims) + 1)} for dims in (before, after))
    shared = sorted((old[size], new[size]) for size in old.keys() & new.keys() - {UNKNOWN})
    return [(range(a, c), range(b, d)) for (a, b), (c, d) in itertools.pairwise([(0, 0), *shared])]


@op("ExpandDims", "input: T, dim: Tdim -> output: T", partial_ports=1)
def expand_dims(x: Array, dim: Array) -> Array:
    axis = normalize_axis(dim.item(), x.ndim + 1)
    return x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))


@expand_dims.shape
def _(x: Facts, dim: Facts) -> Shape:
    if differ(dim.shape.size, 1):
        raise InvalidArgumentError(f"the axis must be a single number, but has shape {dim.shape}")
    if dim.const is None:
        return Shape.of_rank(len(x.shape) + 1)
    axis = normalize_axis(dim.const.item(), len(x.shape) + 1)
    return Shape((*x.shape[:axis], 1, *x.shape[axis:]))


@expand_dims.lower
def _(e: Emitter, x: Symbol, dim: Symbol) -> Symbol:
    return e.unsqueeze(x, [dim.value().item()])


@op("Squeeze", "input: T -> output: T", partial_ports=1)
def squeeze(x: Array, *, squeeze_dims: tuple[int, ...] = ()) -> Array:
    return x.squeeze(tuple(_squeezed_axes(Shape(x.shape), squeeze_dims)))


@squeeze.shape
def _(x: Facts, *, squeeze_dims: tuple[int, ...]) -> Shape:
    gone = _squeezed_axes(x.shape, squeeze_dims)
    return Shape(size for axis, size in enumerate(x.shape) if axis not in gone)


def _squeezed_axes(shape: Shape, squeeze_dims: Sequence[int]) -> list[int]:
    if not squeeze_dims:
        return [axis for axis, size in enumerate(shape.static()) if size == 1]
    axes = sorted({normalize_axis(axis, len(shape)) for axis in squeeze_dims})
    if any(differ(shape[axis], 1) for axis in axes):
        raise InvalidArgumentError(f"axes {list(squeeze_dims)} of shape {shape} must have size 1 to be squeezed")
    return axes


@squeeze.lower
def _(e: Emitter, x: Symbol, *, squeeze_dims: tuple[int, ...]) -> Symbol:
    try:
        return e.squeeze(x, _squeezed_axes(x.shape, squeeze_dims))
    except NotKnown:
        return e.squeeze(x, sorted(set(squeeze_dims))) if squeeze_dims else e.Squeeze(x)


@reshape.grad("tensor")
@expand_dims.grad("input")
@squeeze.grad("input")
def _(b: Builder, node: Node, dy: Value) -> Value:
    return reshape_like(b, dy, node.inputs[0])


@op("Transpose", "x: T, perm: Tperm -> y: T", partial_ports=1)
def transpose(x: Array, perm: Array) -> Array:
    return x.transpose(perm.tolist())


@transpose.shape
def _(x: Facts, perm: Facts) -> Shape:
    if perm.shape.with_rank(1)[0] is UNKNOWN:
        return Shape.of_rank(len(x.shape))
    axes = vector(perm)
    before = x.shape.with_rank(len(axes))
    given = [normalize_axis(axis, len(axes)) for axis in axes if isinstance(axis, int)]
    if len(set(given)) < len(given):
        raise InvalidArgumentError(f"{axes} is not a permutation")
    return Shape(before[axis] if isinstance(axis, int) else UNKNOWN for axis in axes)


@transpose.lower
def _(e: Emitter, x: Symbol, perm: Symbol) -> Symbol:
    axes = [known(axis) for axis in perm.ints()]
    return e.transpose(with_rank(e, x, len(axes)), [axis % len(axes) for axis in axes])


@composite("ConjugateTranspose", "x: T, perm: Tperm -> y: T")
def conjugate_transpose(b: Builder, x: Value, perm: Value) -> Value:
    return b.Transpose(conjugate(b, x), perm)


@transpose.grad("x")
@conjugate_transpose.grad("x")
def _(b: Builder, node: Node, dy: Value) -> Value:
    perm = node.inputs[1]
    if perm.const is not None:
        return getattr(b, node.op)(dy, vector_of(b, invert([axis % perm.const.size for axis in perm.const.tolist()])))
    return getattr(b, node.op)(dy, b.InvertPermutation(b.FloorMod(perm, b.Size(perm, out_type=perm.dtype))))


@op("InvertPermutation", "x: T -> y: T")
def invert_permutation(x: Array) -> Array:
    inverse = np.argsort(x)
    if (x[inverse] != np.arange(len(x))).any():
        raise InvalidArgumentError(f"{x} is not a permutation of 0 to {len(x) - 1}")
    return inverse


@invert_permutation.export
def _(e: Emitter, x: Symbol) -> Symbol:
    places, length = as_int64(e, x), e.dim(x, 0)
    is_repeated = e.Greater(count_into(e, places, e.constant(1, dtypes.int64), length), 1)
    return e.cast(count_into(e, e.fail_if(is_repeated, places), e.Range(0, e.Size(x), 1), length), x.dtype)


@invert_permutation.shape
def _(x: Facts) -> Shape:
    return x.shape.with_rank(1)
