"""Variables. TF1's ref variables and TF2's resource variables are the same object here."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import FailedPreconditionError, InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.context import Context, Epoch
from thawgraph.ir.facts import Facts
from thawgraph.ir.gradients import Gradient
from thawgraph.ir.graph import Node, Value
from thawgraph.ir.registry import composite, op
from thawgraph.ir.sizes import bytes_of
from thawgraph.limits import reserve
from thawgraph.ops.arrays.common import zeros
from thawgraph.shapes import ANY_SHAPE, SCALAR, Shape

_ASSIGNMENTS_TO_LOAD = 3  # an initialiser and a restore or two; more than that is training


class Variable:
    """A cell that holds an array. One that anyone else still holds is never written to, so a read needs no copy."""

    def __init__(self, name: str, dtype: DType, shape: Shape = ANY_SHAPE, epoch: Epoch | None = None) -> None:
        self.name, self.dtype, self.shape = name, dtype, shape
        self.value: Array | None = None
        self.lock = threading.RLock()
        self.is_baked = False  # some plan holds the value as a constant
        self.is_volatile = False  # it changed while baked, or keeps changing, so plans now read it at run time
        self._epoch, self._assignments = epoch or Epoch(), 0

    def read(self) -> Array:
        if (value := self.value) is None:
            raise FailedPreconditionError(
                f"the variable {self.name!r} has no value. Load the model with its checkpoint, "
                "run the variable's initialiser, or feed it"
            )
        return value

    def editable(self) -> Array:
        """Return the value for changing in place and assigning again. Hold the lock.

        Copying a large embedding for each step would cost far more than the step, so it is copied only if shared.
        """
        value, unshared = self.read(), Variable("", self.dtype)
        twin = unshared.value = np.empty(0)  # held just as `value` is, where nothing else holds that
        is_ours = value.flags.owndata and value.flags.writeable and sys.getrefcount(value) == sys.getrefcount(twin)
        return value if is_ours and not self.is_baked else value.copy()

    def assign(self, value: Any) -> None:
        if not self.dtype.is_handle:
            value = np.asarray(value, self.dtype.numpy)
            if not self.shape.admits(value.shape):
                self.forget_shape()
        self._replace(value)

    def clear(self) -> None:
        self._replace(None)

    def forget_shape(self) -> None:
        self.shape = ANY_SHAPE
        self._epoch.count += 1

    def _replace(self, value: Array | None) -> None:
        self.value = value
        self._assignments += 1
        self.is_volatile |= self._assignments > _ASSIGNMENTS_TO_LOAD
        if self.is_baked:
            self.is_baked, self.is_volatile = False, True
            self._epoch.count += 1


def _shared(ctx: Context, container: str, name: str, dtype: DType, shape: Shape) -> Variable:
    return ctx.shared("variable", container, name, lambda: Variable(name or ctx.node_name, dtype, shape, ctx.epoch))


@op("VariableV2", "-> ref: Ref(dtype)", state="handle")
def variable_v2(*, ctx: Context, shape: Shape, dtype: DType, container: str = "", shared_name: str = "") -> Variable:
    return _shared(ctx, container, shared_name, dtype, shape)


@op("Variable", "-> ref: Ref(dtype)", state="handle")
def variable(*, ctx: Context, shape: Shape, dtype: DType, container: str = "", shared_name: str = "") -> Variable:
    # This op is older than unknown ranks, and wrote an unknown shape as a scalar's.
    return _shared(ctx, container, shared_name, dtype, ANY_SHAPE if shape == SCALAR else shape)


@op("VarHandleOp", "-> resource: resource", state="handle", ignored="debug_name allowed_devices")
def var_handle(*, ctx: Context, dtype: DType, shape: Shape, container: str = "", shared_name: str = "") -> Variable:
    return _shared(ctx, container, shared_name, dtype, shape)


@op("TemporaryVariable", "-> ref: Ref(dtype)", state="fresh", ignored="var_name")
def temporary_variable(*, ctx: Context, shape: Shape, dtype: DType) -> Variable:
    reserve(bytes_of(dtype, shape), f"a variable of {dtype}{shape}")
    made = Variable(ctx.node_name, dtype)
    made.assign(zeros(shape.static() if shape.is_static else (0,), dtype.numpy))
    return made


@op("_ScratchVariable", "value: T -> ref: Ref(T)", state="fresh")
def scratch_variable(value: Array, *, ctx: Context, T: DType, keeps_shape: bool) -> Variable:
    """Stands in, for one call, for a variable that freezing turned into a constant which is still assigned to."""
    made = Variable(ctx.node_name, T)
    made.assign(value)
    return made


@scratch_variable.shape
def _(value: Facts, *, keeps_shape: bool) -> Shape:
    return value.shape if keeps_shape else ANY_SHAPE


@op("_ReadRef", "ref: Ref(T) -> value: T", state="reads")
def read_ref(ref: Variable) -> Array:
    return ref.read()


@read_ref.shape
def _(ref: Facts) -> Shape:
    return ref.shape


@composite("DestroyTemporaryVariable", "ref: Ref(T) -> value: T", ignored="var_name")
def destroy_temporary_variable(b: Builder, ref: Value) -> Value:
    return b._ReadRef(ref)


@op("ReadVariableOp", "resource: resource -> value: dtype", state="reads")
def read_variable(resource: Variable, *, dtype: DType) -> Array:
    if resource.dtype is not dtype:
        raise InvalidArgumentError(f"the variable {resource.name!r} holds {resource.dtype}, not {dtype}")
    return resource.read()


@read_variable.shape
def _(resource: Facts) -> Shape:
    return _declared_shape(resource)


@read_variable.grad("resource", raw=True)
def _(b: Builder, node: Node, grad: Gradient) -> Gradient:
    return grad  # the gradient of a handle is that of the variable's contents


def _declared_shape(resource: Facts) -> Shape:
    held = resource.resource if isinstance(resource, Value) else None
    return held.shape if isinstance(held, Variable) else ANY_SHAPE


@op("VariableShape", "input: resource -> output: out_type", state="reads")
def variable_shape(resource: Variable, *, out_type: DType = dtypes.int32) -> Array:
    return np.array(resource.read().shape, np.int64)


variable_shape.no_grad()


@variable_shape.shape
def _(resource: Facts) -> Shape:
    return Shape([len(_declared_shape(resource))])


def _is_initialized(held: Variable) -> bool:
    return held.value is not None


op("IsVariableInitialized", "ref: Ref(dtype) -> is_initialized: bool", state="reads")(_is_initialized).shape(
    lambda ref: SCALAR
)
op("VarIsInitializedOp", "resource: resource -> is_initialized: bool", state="reads")(_is_initialized).shape(
    lambda resource: SCALAR
)


@op("Assign", "ref: Ref(T), value: T -> output_ref: Ref(T)", state="writes", ignored="use_locking")
def assign(ref: Variable, value: Array, *, validate_shape: bool = True) -> Variable:
    with ref.lock:
        current = ref.shape if ref.value is None else Shape(ref.value.shape)
        if validate_shape and not current.admits(value.shape):
            raise InvalidArgumentError(f"cannot assign shape {list(value.shape)} to {ref.name!r} of shape {current}")
        ref.assign(value)
    return ref


assign.no_grad()


@assign.shape
def _(ref: Facts, value: Facts) -> Shape:
    return value.shape


@op("AssignVariableOp", "resource: resource, value: dtype ->", state="writes")
def assign_variable(resource: Variable, value: Array, *, dtype: DType, validate_shape: bool = False) -> None:
    if resource.dtype is not dtype:
        raise InvalidArgumentError(f"the variable {resource.name!r} holds {resource.dtype}, not {dtype}")
    assign(resource, value, validate_shape=validate_shape and resource.value is not None)


def _declare_update(name: str, combine: Callable[[Array, Array], Array]) -> None:
    def update(held: Variable, value: Array) -> Variable:
        with held.lock:
            current = held.read()
            if current.dtype != value.dtype:
                raise InvalidArgumentError(f"the variable {held.name!r} holds {held.dtype}, not {value.dtype}")
            if current.shape != value.shape:
                raise InvalidArgumentError(
                    f"cannot update {held.name!r} of shape {list(current.shape)} by shape {list(value.shape)}"
                )
            held.assign(combine(current, value))
        return held

    on_ref = op(name, "ref: Ref(T), value: T -> output_ref: Ref(T)", state="writes", ignored="use_locking")(update)
    on_ref.shape(lambda ref, value: ref.shape)
    on_ref.no_grad()
    op(f"{name}VariableOp", "resource: resource, value: dtype ->", state="writes")(update)


_declare_update("AssignAdd", np.add)
_declare_update("AssignSub", np.subtract)


@op("DestroyResourceOp", "resource: resource ->", state="writes", ignored="ignore_lookup_error")
def destroy_resource(resource: Any) -> None:
    if isinstance(resource, Variable):
        resource.clear()


@composite("DisableCopyOnRead", "resource: resource ->")
def disable_copy_on_read(b: Builder, resource: Value) -> None:
    """Reads never copy here."""


@composite("ResourceGather", "resource: resource, indices: Tindices -> output: dtype", ignored="validate_indices")
def resource_gather(b: Builder, resource: Value, indices: Value, *, dtype: DType, batch_dims: int = 0) -> Value:
    return b.GatherV2(b.ReadVariableOp(resource, dtype=dtype), indices, batch_dims, batch_dims=batch_dims)


@composite("ResourceGatherNd", "resource: resource, indices: Tindices -> output: dtype")
def resource_gather_nd(b: Builder, resource: Value, indices: Value, *, dtype: DType) -> Value:
    return b.GatherNd(b.ReadVariableOp(resource, dtype=dtype), indices)
