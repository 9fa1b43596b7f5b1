"""Einsum of one or two operands. A contraction becomes one batched matrix product."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit import Decline, Emitter, Symbol, guards
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import op
from thawgraph.ops.calculus import conjugate, size_along, unbroadcast, vector_of
from thawgraph.ops.linalg.matmul import emit_product, multiply
from thawgraph.shapes import ANY_SHAPE, UNKNOWN, Dim, NotKnown, Shape, broadcast_shapes, merge_dims

# One label for each axis: a letter's code, or for an axis within "...", its negative place from the end of them.
Labels: TypeAlias = tuple[int, ...]


class Contraction(NamedTuple):
    """The labels of two operands by their part in `[*batch, rows, inner] @ [*batch, inner, columns]`."""

    batch: Labels
    rows: Labels
    inner: Labels
    columns: Labels


@functools.lru_cache(maxsize=256)
def parse(equation: str, ranks: tuple[int | None, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """Return the labels of each input and of the output."""
    term = r"[^.,>-]*(?:\.\.\.[^.,>-]*)?"
    if not re.fullmatch(f"{term}(?:,{term})?->{term}", equation) or equation.count(",") + 1 != len(ranks):
        raise InvalidArgumentError(f"{equation!r} is not an equation for {len(ranks)} operands")
    *terms, result = re.split(",|->", equation)
    inputs = []
    for text, rank in zip(terms, ranks, strict=True):
        if rank is None and "..." in text:
            raise NotKnown("a rank is not known before the run")
        inputs.append(_labels(text, (rank or 0) - len(text) + len("...")))
        if rank not in (None, len(inputs[-1])):
            raise InvalidArgumentError(f"{text!r} in {equation!r} does not fit an operand of rank {rank}")
    used = {label for labels in inputs for label in labels}
    spanned = {label for label in used if label < 0}
    output = _labels(result, len(spanned))
    if not spanned <= set(output) <= used:
        raise InvalidArgumentError(f"the output of {equation!r} must keep '...' and use only its inputs' letters")
    return tuple(inputs), output


def _labels(text: str, ellipsis_rank: int) -> Labels:
    before, ellipsis, after = text.partition("...")
    return (*map(ord, before), *range(-ellipsis_rank if ellipsis else 0, 0), *map(ord, after))


def _contraction(left: Labels, right: Labels, output: Labels) -> Contraction:
    kept = dict.fromkeys(output)
    return Contraction(
        batch=tuple(label for label in kept if label in left and label in right),
        rows=tuple(label for label in kept if label not in right),
        inner=tuple(label for label in dict.fromkeys(left) if label in right and label not in kept),
        columns=tuple(label for label in kept if label not in left),
    )


def _rearrange(x: Array, labels: Labels, wanted: Labels) -> Array:
    """Take diagonals, sum out and transpose. Where nothing is summed the result is a view."""
    number = {label: i for i, label in enumerate(dict.fromkeys(labels))}
    return np.asarray(np.einsum(x, [number[label] for label in labels], [number[label] for label in wanted]))


def _contract(x: Array, y: Array, left: Labels, right: Labels, plan: Contraction) -> Array:
    x = _rearrange(x, left, plan.batch + plan.rows + plan.inner)
    y = _rearrange(y, right, plan.batch + plan.inner + plan.columns)
    start = len(plan.batch)
    rows, columns = x.shape[start:][: len(plan.rows)], y.shape[start + len(plan.inner) :]
    inner = math.prod(y.shape[start:][: len(plan.inner)])
    x = x.reshape(*x.shape[:start], math.prod(rows), inner)
    y = y.reshape(*y.shape[:start], inner, math.prod(columns))
    product = x * y if inner == 1 else multiply(x, y)
    return product.reshape(product.shape[:start] + rows + columns)


@op("Einsum", "inputs: N*T -> output: T", widen=True)
def einsum(inputs: Sequence[Array], *, equation: str) -> Array:
    terms, output = parse(equation, tuple(x.ndim for x in inputs))
    result, labels = inputs[0], terms[0]
    if len(inputs) == 2:
        plan = _contraction(terms[0], terms[1], output)
        result, labels = (
            _contract(inputs[0], inputs[1], terms[0], terms[1], plan),
            plan.batch + plan.rows + plan.columns,
        )
    distinct = tuple(dict.fromkeys(output))
    result = _rearrange(result, labels, distinct)
    if distinct == output:
        return result
    spread = np.zeros([result.shape[distinct.index(label)] for label in output], result.dtype)
    _rearrange(spread, output, distinct)[...] = result  # a label that the output repeats fills a diagonal
    return spread


@einsum.shape
def _(inputs: Sequence[Facts], *, equation: str) -> Shape:
    terms, output = parse(equation, tuple(x.shape.rank for x in inputs))
    sizes: dict[int, Dim] = {}
    for x, labels in zip(inputs, terms, strict=True):
        for label, size in zip(labels, x.shape.with_rank(len(labels)), strict=True):
            if label < 0:
                sizes[label] = broadcast_shapes(Shape([sizes.get(label, 1)]), Shape([size]))[0]
            else:
                sizes[label] = merge_dims(sizes.get(label, UNKNOWN), size, f"sizes of axis {chr(label)!r}")
    return Shape(sizes[label] for label in output)


def _operand_gradient(b: Builder, node: Node, dy: Value, equation: str, place: int) -> Value:
    """Swap the operand with the output in the equation. Letters that it alone has come back by broadcasting."""
    *terms, result = re.split(",|->", equation)
    x, term = node.inputs[place], terms.pop(place)
    others = [conjugate(b, other) for i, other in enumerate(node.inputs) if i != place]
    letters, spread = term.replace("...", ""), "..." if "..." in result else ""
    lone = "".join(dict.fromkeys(c for c in letters if c not in "".join([result, *terms])))
    may_stretch = bool(spread) and any("..." in other for other in terms)
    wanted = spread + letters if may_stretch or "..." not in term else term
    shared = "".join(dict.fromkeys(c for c in letters if c not in lone))
    dx = b.Einsum([dy, *others], equation=f"{','.join([result, *terms])}->{spread + shared if lone else wanted}")
    if lone:
        axes = [term.index(c) - (len(term) if "..." in term[: term.index(c)] else 0) for c in lone]
        ones = b.Fill(vector_of(b, [size_along(b, x, axis) for axis in axes]), b.constant(1, x.dtype))
        dx = b.Einsum([dx, ones], equation=f"{spread}{shared},{lone}->{wanted}")
    if not may_stretch:
        return dx
    stretched = (
        ANY_SHAPE if dx.shape.rank is None else Shape((*dx.shape[: len(dx.shape) - len(letters)], *[1] * len(letters)))
    )
    if "..." not in term or term == wanted:
        return unbroadcast(b, dx, x, stretched)
    dx = unbroadcast(b, dx, b.Einsum([x], equation=f"{term}->{wanted}"), stretched)
    return b.Einsum([dx], equation=f"{wanted}->{term}")


@einsum.grad("inputs")
def _(b: Builder, node: Node, dy: Value, *, equation: str) -> list[Value]:
    return [_operand_gradient(b, node, dy, equation, place) for place in range(len(node.inputs))]


@einsum.lower
def _(e: Emitter, inputs: Sequence[Symbol], *, equation: str) -> Symbol:
    terms, output = parse(equation, tuple(x.shape.rank for x in inputs))
    if any(len(set(labels)) < len(labels) for labels in (*terms, output)):
        raise Decline("the equation takes or fills a diagonal")
    if len(inputs) == 1:
        return _emit_rearrange(e, inputs[0], terms[0], output)
    batch, rows, inner, columns = _contraction(terms[0], terms[1], output)
    # MatMul would broadcast a letter, and sees only the product of the inner sizes.
    shared = [label for label in batch + inner if label >= 0 and e.guards_shapes]
    shared_sizes = {terms[0].index(label): e.dim(inputs[1], terms[1].index(label)) for label in shared}
    x = _emit_rearrange(e, guards.with_sizes(e, inputs[0], shared_sizes), terms[0], batch + rows + inner)
    y = _emit_rearrange(e, inputs[1], terms[1], batch + inner + columns)

    # Without a batch, MatMul takes the rows in as many axes as they come.
    row_groups = [1] * len(rows) if rows and not batch else [len(rows)]
    merged_x = _merge_axes(e, x, [1] * len(batch) + row_groups + [len(inner)])
    merged_y = _merge_axes(e, y, [1] * len(batch) + [len(inner), len(columns)])
    product = emit_product(e, merged_x, merged_y) if inner else e.Mul(merged_x, merged_y)
    batch_shape = broadcast_shapes(x.shape[: len(batch)], y.shape[: len(batch)])
    product.shape = Shape((*batch_shape, *merged_x.shape[len(batch) : -1], merged_y.shape[-1]))
    if len(row_groups) != len(rows) or len(columns) != 1:
        sizes = [e.dim(product, axis) for axis in range(len(batch))]
        sizes += [e.dim(x, len(batch) + i) for i in range(len(rows))]
        sizes += [e.dim(y, len(batch + inner) + i) for i in range(len(columns))]
        product = e.reshape(product, sizes)
    return _emit_rearrange(e, product, batch + rows + columns, output)


def _emit_rearrange(e: Emitter, x: Symbol, labels: Labels, wanted: Labels) -> Symbol:
    order = [labels.index(label) for label in wanted]
    summed = [axis for axis, label in enumerate(labels) if label not in wanted]
    if summed and x.dtype.is_integer:
        raise Decline("the engine rounds sums of large integers")
    return e.reduce("ReduceSum", e.transpose(x, order + summed), range(len(wanted), len(labels)), False)


def _merge_axes(e: Emitter, x: Symbol, groups: Sequence[int]) -> Symbol:
    """Make one axis of each run of so many axes."""
    if all(count == 1 for count in groups):
        return x
    sizes: list[int | Symbol] = []
    axes = iter(range(len(x.shape)))
    for count in groups:
        factors = [e.dim(x, next(axes)) for _ in range(count)]
        fixed = [size for size in factors if isinstance(size, int)]
        sizes.append(math.prod(fixed) if fixed == factors else e.reduce("ReduceProd", e.vector(factors), [0], True))
    merged = e.reshape(x, sizes)
    merged.shape = Shape(size if isinstance(size, int) else UNKNOWN for size in sizes)
    return merged
