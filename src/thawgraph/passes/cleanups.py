"""Rewrites that remove work without changing a single bit of any result. Every engine gets them."""

from __future__ import annotations

from thawgraph.ir.graph import Node, Value
from thawgraph.passes.simplify import Rewrites, Simplifier
from thawgraph.passes.variables import note_reshaping_assignment
from thawgraph.shapes import SCALAR


def _same_type(s: Simplifier, node: Node) -> Value | None:
    return node.inputs[0] if node.inputs[0].dtype is node.outputs[0].dtype else None


def _same_static_shape(s: Simplifier, node: Node) -> Value | None:
    x, y = node.inputs[0], node.outputs[0]
    settings_are_known = all(value.const is not None for value in node.inputs[1:])
    return x if x.shape.is_static and x.shape == y.shape and settings_are_known else None


def _shape_already_sure(s: Simplifier, node: Node) -> Value | None:
    return node.inputs[0] if node.inputs[0].shape == node.outputs[0].shape else None


def _no_axes(s: Simplifier, node: Node) -> Value | None:
    return node.inputs[0] if node.inputs[1].shape.size == 0 else None


def _assertion_holds(s: Simplifier, node: Node) -> list[Value] | None:
    condition = node.inputs[0]
    return [] if condition.const is not None and condition.shape == SCALAR and condition.const else None


def _fixed_array_size(s: Simplifier, node: Node) -> Value | None:
    made = node.inputs[0].node
    return made.inputs[0] if made.op == "TensorArrayV3" and not made.attrs["dynamic_size"] else None


def _same_sparse_shape(s: Simplifier, node: Node) -> list[Value] | None:
    indices, old, new = node.inputs
    if old.const is None or new.const is None or not old.const.shape == new.const.shape == (old.const.size,):
        return None
    differing = new.const[old.const != new.const].tolist()
    return [indices, old] if differing in ([], [-1]) and (old.const > 0).all() else None


def _join_transposes(s: Simplifier, node: Node) -> Value | None:
    x, perm = node.inputs
    if perm.const is None or x.shape.rank != perm.const.size:
        return None
    if perm.const.tolist() == list(range(perm.const.size)):
        return x
    if x.node.op == "Transpose" and (first := x.node.inputs[1].const) is not None:
        return s.Transpose(x.node.inputs[0], first[perm.const])
    return None


def _join_reshapes(s: Simplifier, node: Node) -> Value | None:
    x, y = node.inputs[0], node.outputs[0]
    if not y.shape.is_static or not x.shape.is_static or node.inputs[1].const is None:
        return None
    if x.node.op in ("Reshape", "Squeeze", "ExpandDims") and x.node.inputs[0].shape.is_static:
        return s.Reshape(x.node.inputs[0], s.constant(list(y.shape), node.inputs[1].dtype))
    return None


CLEANUPS: Rewrites = {
    "Assert": [_assertion_holds],
    "Assign": [note_reshaping_assignment],
    "AssignVariableOp": [note_reshaping_assignment],
    "BroadcastTo": [_same_static_shape],
    "Cast": [_same_type],
    "EnsureShape": [_shape_already_sure],
    "Reshape": [_same_static_shape, _join_reshapes],
    "Slice": [_same_static_shape],
    "SparseReshape": [_same_sparse_shape],
    "Sum": [_no_axes],
    "TensorArraySizeV3": [_fixed_array_size],
    "Tile": [_same_static_shape],
    "Transpose": [_join_transposes],
}
