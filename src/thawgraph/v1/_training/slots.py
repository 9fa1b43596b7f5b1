"""The variables that are kept beside another, named after it so that checkpoints restore."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core.dtypes import as_dtype
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import colocate_with, init_scope
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._variables.initializers import Zeros
from thawgraph.v1._variables.kinds import ResourceVariable
from thawgraph.v1._variables.scope import get_variable, variable_scope
from thawgraph.v1._variables.variable import Variable


def create_slot_with_initializer(primary: Any, initial: Any, shape: Any, dtype: Any, name: str) -> Variable:
    """`initial` is a tensor, or an initialiser. Where `shape` is not fully known, the primary's value settles it."""
    is_static, dtype = TensorShape(shape).is_fully_defined(), as_dtype(dtype).base_dtype
    if callable(initial) and not is_static:
        value = primary.initialized_value() if isinstance(primary, Variable) else primary
        initial = initial(raw.Shape(value), dtype=dtype)
    with init_scope(), variable_scope(None, f"{primary.op.name}/{name}") as scope, colocate_with(primary):
        scope.set_partitioner(None)
        slot = get_variable(
            "",
            shape if callable(initial) else None,
            dtype if callable(initial) else None,
            initial,
            trainable=False,
            validate_shape=is_static,
            use_resource=isinstance(primary, ResourceVariable) if isinstance(primary, Variable) else None,
        )
    if (part := getattr(primary, "_save_slice_info", None)) is not None and slot.shape == primary.shape:
        full_name = f"{part.full_name}/{slot.op.name.removeprefix(f'{primary.op.name}/')}"
        slot._save_slice_info = Variable.SaveSliceInfo(full_name, part.full_shape, part.var_offset, part.var_shape)
    return slot


def create_slot(primary: Any, val: Any, name: str) -> Variable:
    return create_slot_with_initializer(primary, val, primary.shape, primary.dtype, name)


def create_zeros_slot(primary: Any, name: str) -> Variable:
    return create_slot(primary, Zeros(), name)
