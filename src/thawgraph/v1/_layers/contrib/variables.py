"""Model variables: making, finding and restoring them."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from thawgraph.errors import did_you_mean
from thawgraph.v1._core import dtypes, nest
from thawgraph.v1._core.basics import group, placeholder
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.graph import get_default_graph
from thawgraph.v1._core.scopes import add_to_collection, get_collection
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._layers.contrib.arg_scope import add_arg_scope
from thawgraph.v1._layers.signatures import variant
from thawgraph.v1._ops.families import described
from thawgraph.v1._saving.reader import NewCheckpointReader
from thawgraph.v1._saving.saver import Saver
from thawgraph.v1._variables.scope import VariableScope, get_variable, get_variable_scope
from thawgraph.v1._variables.variable import Variable, VariableAggregation, VariableSynchronization


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    use_resource: bool | None = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """`get_variable` on a device. A `custom_getter` is called in its place."""
    options = {key: value for key, value in locals().items() if key not in ("name", "device", "custom_getter")}
    getter = functools.partial(custom_getter, reuse=get_variable_scope().reuse) if custom_getter else get_variable
    with get_default_graph().device(device or ""):
        return getter(name, **options)


def _model_variable(collections: Any, **options: Any) -> Any:
    """`variable`, which also enters the collection `MODEL_VARIABLES`."""
    return variable(
        collections=[*(collections or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES], **options
    )


model_variable = variant(_model_variable, like=variable, dtype=dtypes.float32)
model_variable = add_arg_scope(described(model_variable, "model_variable"))


def local_variable(initial_value: Any, validate_shape: bool = True, name: Any = None, use_resource: Any = None) -> Any:
    """Make a variable that is neither trained nor saved."""
    keys = [GraphKeys.LOCAL_VARIABLES]
    return Variable(initial_value, False, keys, validate_shape, name=name, use_resource=use_resource)


def global_variable(initial_value: Any, validate_shape: bool = True, name: Any = None, use_resource: Any = None) -> Any:
    """Make a variable that is saved but not trained."""
    return Variable(initial_value, False, None, validate_shape, name=name, use_resource=use_resource)


def add_model_variable(var: Any) -> None:
    """Count a variable among the model's."""
    if var not in get_collection(GraphKeys.MODEL_VARIABLES):
        add_to_collection(GraphKeys.MODEL_VARIABLES, var)


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: str = GraphKeys.GLOBAL_VARIABLES
) -> list[Any]:
    """Return the variables whose names start with the pattern `scope` and end with the pattern `suffix`."""
    scope = scope.name if isinstance(scope, VariableScope) else scope
    if suffix is not None:
        scope = f"{scope or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return get_collection(collection, scope)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    """`get_variables`, among the model's."""
    return get_variables(scope, suffix, GraphKeys.MODEL_VARIABLES)


def get_local_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    """`get_variables`, among the local ones."""
    return get_variables(scope, suffix, GraphKeys.LOCAL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    """`get_variables`, among the trainable ones."""
    return get_variables(scope, suffix, GraphKeys.TRAINABLE_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[Any]:
    """Return the variables whose names end so."""
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[Any]:
    """Return the variables that have this name within their scope."""
    return [v for v in get_variables(scope) if re.search(f"(^|/){given_name}:", v.name)]


def get_unique_variable(var_op_name: str) -> Any:
    """Return the variable of this full name."""
    variables = {v.op.name: v for v in get_variables()}
    if var_op_name not in variables:
        raise ValueError(f"there is no variable {var_op_name}.{did_you_mean(var_op_name, variables)}")
    return variables[var_op_name]


def get_variable_full_name(var: Any) -> str:
    """Return the variable's name in a checkpoint."""
    return var._save_slice_info.full_name if var._save_slice_info else var.op.name


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[Any]:
    """Return the variables in the scopes `include`, by default all, less those in the scopes `exclude`."""
    if not all(isinstance(scopes, list | tuple | None) for scopes in (include, exclude)):
        raise TypeError("include and exclude must be lists of scopes")
    excluded = {v for scope in exclude or () for v in get_variables(scope)}
    return [v for scope in ([None] if include is None else include) for v in get_variables(scope) if v not in excluded]


def filter_variables(
    var_list: Iterable[Any], include_patterns: Any = None, exclude_patterns: Any = None, reg_search: bool = True
) -> list[Any]:
    """Return the variables whose names match an included pattern, if there are any, and no excluded one."""

    def matches(var: Any, patterns: Iterable[str]) -> bool:
        return any((re.search if reg_search else re.match)(pattern, var.name) for pattern in patterns)

    included = [v for v in var_list if include_patterns is None or matches(v, include_patterns)]
    return [v for v in included if not matches(v, exclude_patterns or ())]


def _assignments(pairs: Iterable[tuple[Any, Any]]) -> tuple[Operation, dict[Tensor, Any]]:
    feed, updates = {}, []
    for var, value in pairs:
        source = placeholder(var.dtype.base_dtype, var.shape, f"placeholder/{var.op.name}")
        feed[source] = np.reshape(value, var.shape.as_list())
        updates.append(var.assign(source))
    return group(*updates), feed


def assign_from_values(var_names_to_values: Mapping[str, Any]) -> tuple[Operation, dict[Tensor, Any]]:
    """Return an operation and a feed that set the named variables."""
    return _assignments((get_unique_variable(key.removesuffix(":0")), x) for key, x in var_names_to_values.items())


def assign_from_values_fn(var_names_to_values: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Return a function of a session that sets the named variables."""
    operation, feed = assign_from_values(var_names_to_values)
    return lambda session: session.run(operation, feed)


def _by_saved_name(var_list: Any) -> dict[str, list[Any]]:
    if isinstance(var_list, Mapping):
        return {key: nest.flatten(value) for key, value in var_list.items()}
    groups: dict[str, list[Any]] = {}
    for var in var_list:
        groups.setdefault(get_variable_full_name(var), []).append(var)
    return groups


def assign_from_checkpoint(
    model_path: str, var_list: Any, ignore_missing_vars: bool = False
) -> tuple[Operation, dict[Tensor, Any]]:
    """Return an operation and a feed that restore the variables: a list, or a dict by their saved names."""
    reader, pairs = NewCheckpointReader(model_path), []
    for key, parts in _by_saved_name(var_list).items():
        if not reader.has_tensor(key):
            if ignore_missing_vars:
                continue
            raise ValueError(f"the checkpoint {model_path} lacks {key}. To skip it, pass ignore_missing_vars=True")
        whole = np.asarray(reader.get_tensor(key))
        for var in parts:
            part = var._save_slice_info
            extents = zip(part.var_offset, part.var_shape, strict=True) if part else ()
            value = whole[tuple(slice(start, start + size) for start, size in extents)]
            if var.shape != np.shape(value):
                raise ValueError(f"{key} has the shape {np.shape(value)} in {model_path}, but {var.shape} here")
            pairs.append((var, value))
    return _assignments(pairs)


def assign_from_checkpoint_fn(
    model_path: str, var_list: Any, ignore_missing_vars: bool = False, reshape_variables: bool = False
) -> Callable[[Any], None] | None:
    """Return a function of a session that restores the variables, or None where the checkpoint has none of them."""
    if not var_list:
        raise ValueError("var_list is empty, so there is nothing to restore")
    if ignore_missing_vars:
        reader = NewCheckpointReader(model_path)
        groups = {key: parts for key, parts in _by_saved_name(var_list).items() if reader.has_tensor(key)}
        if not (var_list := {key: parts if parts[0]._save_slice_info else parts[0] for key, parts in groups.items()}):
            return None
    saver = Saver(var_list, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)
