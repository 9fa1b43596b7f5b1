"""If, Case, While and calls. `passes.control_flow` infers their shapes from their bodies, and inlines calls."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit import Decline, Emitter, Symbol
from thawgraph.emit.bodies import emit_body
from thawgraph.errors import InvalidArgumentError, UnsupportedError
from thawgraph.ir.builder import Builder
from thawgraph.ir.context import Context
from thawgraph.ir.graph import Graph, Value
from thawgraph.ir.registry import composite, op
from thawgraph.limits import keep_within
from thawgraph.ops.arrays.common import zero
from thawgraph.ops.state import elements
from thawgraph.shapes import SCALAR, Shape


@op("ToBool", "input: T -> output: bool")
def to_bool(x: Array) -> bool:
    """A scalar counts by its value, and anything else by whether it has elements."""
    return bool(x.size if x.ndim else x.item())


to_bool.shape(lambda x: SCALAR)
to_bool.no_grad()


@op("If StatelessIf", "cond: Tcond, input: *Tin -> output: *Tout", ignored="output_shapes")
def if_(cond: Array, inputs: list[Any], *, ctx: Context, then_branch: Graph, else_branch: Graph) -> list[Any]:
    return ctx.call(then_branch if to_bool(cond) else else_branch, inputs)


@if_.lower
def _(
    e: Emitter, cond: Symbol, inputs: list[Symbol], *, then_branch: Graph, else_branch: Graph, Tout: tuple[DType, ...]
) -> list[Symbol]:
    if cond.shape != SCALAR:
        raise Decline("the condition may not be a scalar")
    branches = {}
    for name, body in (("then_branch", then_branch), ("else_branch", else_branch)):
        inner = Emitter(e)
        branches[name] = inner.finish(emit_body(inner, body, inputs))
    return e.emit("If", [cond], Tout, **branches)


@op("Case StatelessCase", "branch_index: int32, input: *Tin -> output: *Tout", ignored="output_shapes")
def case(index: Array, inputs: list[Any], *, ctx: Context, branches: tuple[Graph, ...]) -> list[Any]:
    return ctx.call(branches[chosen_branch(index, len(branches))], inputs)


@case.export
def _(
    e: Emitter, index: Symbol, inputs: list[Symbol], *, branches: tuple[Graph, ...], Tout: tuple[DType, ...]
) -> list[Symbol]:
    """ONNX chooses only between two, so the later branches nest in the second."""

    def from_branch(outer: Emitter, number: int) -> list[Symbol]:
        if number == len(branches) - 1:
            return emit_body(outer, branches[number], inputs)
        chosen, rest = Emitter(outer), Emitter(outer)
        then_branch = chosen.finish(emit_body(chosen, branches[number], inputs))
        else_branch = rest.finish(from_branch(rest, number + 1))
        return outer.emit("If", [outer.Equal(index, number)], Tout, then_branch=then_branch, else_branch=else_branch)

    return from_branch(e, 0)


def chosen_branch(index: Array, count: int) -> int:
    """An index out of range chooses the last branch."""
    if index.ndim:
        raise InvalidArgumentError(f"the branch index must be a scalar, but has shape {list(index.shape)}")
    return int(index) if 0 <= index < count else count - 1


@op("While StatelessWhile", "input: *T -> output: *T", ignored="output_shapes parallel_iterations")
def while_(values: list[Any], *, ctx: Context, cond: Graph, body: Graph) -> list[Any]:
    while to_bool(ctx.call(cond, values)[0]):
        keep_within()
        values = ctx.call(body, values)
    return values


@op("_Scan", "input: *T -> output: *Tout")
def scan(values: list[Any], *, ctx: Context, cond: Graph, body: Graph) -> list[Any]:
    """A While whose body returns more than it takes. The extra values are stacked over the iterations."""
    rows = []
    while to_bool(ctx.call(cond, values)[0]):
        keep_within()
        results = ctx.call(body, values)
        values = results[: len(values)]
        rows.append(results[len(values) :])
    extras = enumerate(body.outputs[len(values) :])
    return [*values, *(elements.stack([row[i] for row in rows], like.dtype, like.shape) for i, like in extras)]


@while_.lower
@scan.lower
def _(e: Emitter, values: list[Symbol], *, cond: Graph, body: Graph) -> list[Symbol]:
    if cond.outputs[0].shape != SCALAR or cond.outputs[0].dtype is not dtypes.bool_:
        raise Decline("the condition may not be a boolean scalar")
    carried = [i for i, before in enumerate(body.inputs) if body.outputs[i] is not before]
    if not carried or any(value.shape.rank is None for value in body.outputs):
        raise Decline("the rank of a loop variable is not known")
    inner = Emitter(e)
    inner.add_input(dtypes.int64, SCALAR)
    inner.add_input(dtypes.bool_, SCALAR)
    values = [e.laid_out(x) for x in values]  # once, outside the loop
    current = [inner.add_input(x.dtype, body.inputs[i].shape) if i in carried else x for i, x in enumerate(values)]
    following = emit_body(inner, body, current)
    results = [*(following[i] for i in carried), *following[len(values) :]]
    graph = inner.finish([*emit_body(inner, cond, following[: len(values)]), *results])
    operands = [None, *emit_body(e, cond, values), *(values[i] for i in carried)]
    outputs = e.emit("Loop", operands, [x.dtype for x in results], body=graph)
    finals = dict(zip(carried, outputs, strict=False))
    # With no iteration the engine knows no row shape. Reshaping puts that right, or fails where it cannot.
    stacks = [
        _as_rows(e, x, like.shape) for x, like in zip(outputs[len(carried) :], body.outputs[len(values) :], strict=True)
    ]
    return [*(finals.get(i, x) for i, x in enumerate(values)), *stacks]


def _as_rows(e: Emitter, stack: Symbol, row: Shape) -> Symbol:
    if row.is_static and row.size:
        return e.reshape(stack, [-1, *row.static()])
    return e.Reshape(stack, e.vector([-1, e.Gather(e.Shape(stack), list(range(1, len(row) + 1)))]), allowzero=1)


@composite(
    "PartitionedCall StatefulPartitionedCall",
    "args: *Tin -> output: *Tout",
    ignored="config config_proto executor_type",
)
def call(b: Builder, arguments: list[Value], *, f: Graph) -> NoReturn:
    raise UnsupportedError("calls are inlined by the planner")


# TensorFlow Serving joins requests here to call the function once for all. Calling it for each gives the same rows.
composite(
    "BatchFunction",
    "in_tensors: *Tin, captured_tensors: *Tcaptured -> out_tensors: *Tout",
    ignored="num_batch_threads max_batch_size batch_timeout_micros max_enqueued_batches allowed_batch_sizes container"
    " shared_name batching_queue low_priority_max_batch_size low_priority_batch_timeout_micros"
    " low_priority_allowed_batch_sizes low_priority_max_enqueued_batches mixed_priority_policy batch_padding_policy"
    " enable_large_batch_splitting enable_priority_aware_batch_scheduler enable_priority_aware_batch_scheduler_resplit"
    " per_criticality_batch_timeout_micros enable_batching_task_lazy_cancellation num_warmup_batch_threads",
)(call.function)


@op("DeviceIndex", "-> index: int32")
def device_index(*, device_names: tuple[str, ...]) -> int:
    """Chooses the branch of a Case that was written for the CPU, or else the default one."""
    return (*device_names, "CPU").index("CPU")


device_index.shape(lambda: SCALAR)


@op("FakeParam", "-> output: dtype", state="fresh")
def fake_param(*, dtype: DType, shape: Shape) -> Any:
    """Fills the place of an output that only the other branch computes. Nothing reads it."""
    if dtype.is_handle:
        return None
    sizes = [size if isinstance(size, int) else 0 for size in (shape.dims if shape.dims is not None else (0,))]
    return np.broadcast_to(zero(dtype.numpy), sizes)


@fake_param.shape
def _(*, shape: Shape) -> Shape:
    return shape


@fake_param.lower
def _(e: Emitter, *, dtype: DType, shape: Shape) -> Symbol:
    return e.Expand(e.constant(0, dtype), list(fake_param(dtype=dtype, shape=shape).shape))
