"""Find the TensorArrays that can be written as `tf.TensorArray` objects, which carry their flow unseen."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

from thawgraph.decompiling import subscripts
from thawgraph.decompiling.syntax import Code, attribute, call
from thawgraph.ir.graph import OPS_WITH_BODIES, Node, Value

if TYPE_CHECKING:
    from thawgraph.decompiling.calls import Operands

METHOD = "_method"  # the attribute that names the method. The first input is then the flow, and stands for the object
_METHODS = {f"TensorArray{name}V3": name.lower() for name in ("Read", "Write", "Scatter", "Gather", "Size")}


def note_array(array: Node, users: Mapping[Value, Sequence[Node | None]], awaited: Container[Node]) -> None:
    """Turn the ops on an array into methods, unless its handle or a flow is used in any other way."""
    handle = array.outputs[0]
    ops = [user for user in users.get(handle, ()) if user is None or user.op not in OPS_WITH_BODIES]
    calls = [op for op in ops if op and op.op in _METHODS and op.inputs.count(handle) == 1 and op not in awaited]
    flows = _flows(array, set(calls), users)
    if len(calls) < len(ops) or flows is None or any(flow.node in awaited for flow in flows):
        return
    shape = array.attrs["element_shape"]
    for op in calls if array.attrs["identical_element_shapes"] else ():  # what a gather knows then holds for all
        if shape.admits(own := op.attrs.get("element_shape", shape)):
            shape = shape.merge(own)
    says_more = any(own.union(shape) != own for op in calls for own in [op.attrs.get("element_shape", shape)])
    if says_more or any(op.inputs[-1] not in flows for op in calls):
        return
    for op in calls:
        op.inputs, op.attrs[METHOD] = [op.inputs[-1], *op.inputs[1:-1]], _METHODS[op.op]
    for op in calls:
        limit = _limit(op.inputs[1]) if op.attrs[METHOD] in ("scatter", "gather") else None
        is_own_size = limit and limit.attrs.get(METHOD) == "size" and limit.inputs == op.inputs[:1]
        if is_own_size and op.attrs[METHOD] == "gather":
            op.inputs, op.attrs[METHOD] = op.inputs[:1], "stack"
        elif limit and op.attrs[METHOD] == "scatter" and _is_length_of(limit, op.inputs[2]):
            op.inputs, op.attrs[METHOD] = op.inputs[::2], "unstack"
    array.attrs.update({METHOD: "new", "element_shape": shape})


def _flows(array: Node, calls: set[Node], users: Mapping[Value, Sequence[Node | None]]) -> set[Value] | None:
    """Follow the flow through writes and loop variables. Return None if it goes anywhere else."""
    flows: set[Value] = set()
    returned: list[Value] = []
    pending = [array.outputs[1]]
    while pending:
        flows.add(flow := pending.pop())
        for user in filter(None, dict.fromkeys(users.get(flow, ()))):
            if user.op == "While":
                cond, body = user.attrs["cond"], user.attrs["body"]
                for index in (i for i in range(len(body.inputs)) if user.inputs[i] is flow):
                    pending += [cond.inputs[index], body.inputs[index], user.outputs[index]]
                    returned.append(body.outputs[index])
            elif user in calls and flow not in user.inputs[:-1]:
                pending += user.outputs if _METHODS[user.op] in ("write", "scatter") else []
            elif user.op not in OPS_WITH_BODIES or user.inputs[0] is flow:
                return None
    is_closed = flows.issuperset(returned) and sum(users.get(flow, ()).count(None) for flow in flows) == len(returned)
    return flows if is_closed else None


def _limit(indices: Value) -> Node | None:
    """Return the node that gives n, if the indices are range(n)."""
    node = indices.node
    if node.op != "Range" or node.inputs[0].scalar() != 0 or node.inputs[2].scalar() != 1:
        return None
    return node.inputs[1].node


def _is_length_of(node: Node, value: Value) -> bool:
    is_first = node.attrs.get(subscripts.KEY) == (0,) and node.inputs[0].node.op == "Shape"
    return is_first and node.inputs[0].node.inputs[0] is value


def method_call(node: Node, operands: Operands, name: Code | None) -> Code:
    if (method := node.attrs[METHOD]) != "new":
        array, *arguments = map(operands.tensor, node.inputs)
        result = call(f"{array.flat}.{method}", *arguments)
        return call("tf.identity", result, name=name) if name else result
    attrs, shape = node.attrs, node.attrs["element_shape"]
    return call(
        "tf.TensorArray",
        attribute(attrs["dtype"]),
        size=operands.plain(node.inputs[0]) or operands.tensor(node.inputs[0]),
        dynamic_size=Code("True") if attrs["dynamic_size"] else None,
        clear_after_read=None if attrs["clear_after_read"] else Code("False"),
        infer_shape=None if attrs["identical_element_shapes"] else Code("False"),
        element_shape=None if shape.dims is None else attribute(shape),
    )
