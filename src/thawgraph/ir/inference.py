"""Infer a node's output types, shapes and partly known values from its inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import MAX_PARTIAL_SIZE, Facts
from thawgraph.ir.graph import Node
from thawgraph.ir.kernels import BAD_VALUE_ERRORS
from thawgraph.ir.op import Op
from thawgraph.shapes import UNKNOWN, NotKnown, Shape, as_shape

_MAX_SIZE = 2**63 - 1


def infer(op: Op, node: Node, attrs: Mapping[str, Any]) -> None:
    """Fill in `node.outputs`. Where the shape rule rejects the inputs, the types are set and its error escapes."""
    for index, (dtype, is_ref) in enumerate(op.output_types(attrs)):
        value = node.output(index)
        value.dtype, value.is_ref = dtype, is_ref
    if (shapes := output_shapes(op, node.inputs, attrs)) is not None:
        for value, shape in zip(node.outputs, shapes, strict=True):
            value.shape = shape
    if (op.fold_rule or op.partial_ports) and (results := _known_values(op, node, attrs)) is not None:
        for value, result in zip(node.outputs, results, strict=True):
            if result is not None:
                _learn(value, result)


def output_shapes(op: Op, inputs: Sequence[Facts], attrs: Mapping[str, Any]) -> list[Shape] | None:
    if op.shape_rule is None:
        return None
    try:
        shapes = [as_shape(shape) for shape in op.flatten_outputs(op.shape_rule(op.group(inputs, attrs), attrs))]
    except NotKnown:
        return None
    for shape in shapes:
        for dim in shape.dims or ():
            if dim is not UNKNOWN and not 0 <= dim <= _MAX_SIZE:
                size = f"the negative size {shape}" if dim < 0 else f"the size {shape}, which int64 cannot hold"
                raise InvalidArgumentError(f"the output would have {size}")
    return shapes


def _known_values(op: Op, node: Node, attrs: Mapping[str, Any]) -> list[Any] | None:
    try:
        if op.fold_rule is not None:
            result = op.fold_rule(op.group(node.inputs, attrs), attrs)
            return None if result is None else op.flatten_outputs(result)
        if node.outputs and node.outputs[0].dtype in (dtypes.int32, dtypes.int64):
            return _run_on_partial_values(op, node, attrs)
    except NotKnown:
        pass
    return None


def _run_on_partial_values(op: Op, node: Node, attrs: Mapping[str, Any]) -> list[Any] | None:
    """Run the kernel itself on object arrays, through which UNKNOWN spreads as it would through the graph."""
    groups = op.group(node.inputs, attrs)
    data = [facts for group in groups[: op.partial_ports] for facts in (group if isinstance(group, list) else [group])]
    if all(facts.const is not None for facts in data) or not all(output.shape.is_static for output in node.outputs):
        return None
    if any(output.shape.size > MAX_PARTIAL_SIZE for output in node.outputs):
        return None
    values = [_as_objects(facts) for facts in data] + [facts.value() for facts in node.inputs[len(data) :]]
    assert op.kernel is not None
    try:
        return op.flatten_outputs(op.kernel(op.group(values, attrs), attrs))
    except BAD_VALUE_ERRORS:
        return None  # the run reports it


def _as_objects(facts: Facts) -> Array:
    if facts.shape.size > MAX_PARTIAL_SIZE:
        raise NotKnown("too long to be a shape")
    return np.array(facts.ints(), dtype=object).reshape(facts.shape.static())


def _learn(facts: Facts, result: Any) -> None:
    array = np.asarray(result)
    unknown = [item is UNKNOWN for item in array.flat] if array.dtype == object else []
    if not any(unknown):
        facts.const = array.astype(facts.dtype.numpy, copy=False)
    elif not all(unknown):
        facts.partial = array
    facts.shape = Shape(array.shape)
