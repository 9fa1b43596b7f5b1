"""The standard collections of variables, their initialisation, and the global step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.basics import group
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.conversion import constant
from thawgraph.v1._core.graph import Graph, get_default_graph
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import get_collection, name_scope
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._variables.initializers import Zeros
from thawgraph.v1._variables.scope import get_variable
from thawgraph.v1._variables.variable import Variable


def global_variables(scope: str | None = None) -> list[Any]:
    """Return the variables that a checkpoint holds."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Any]:
    """Return the variables that are not saved, such as those of metrics."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[Any]:
    """Return the variables that slim's layers made."""
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Any]:
    """Return the variables that an optimiser updates by default."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Any]:
    """Return the variables of which a moving average is kept."""
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def all_variables() -> list[Any]:
    """`global_variables`, under its older name."""
    return global_variables()


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    """Return an operation that gives these variables their initial values."""
    return group(*(variable.initializer for variable in var_list), name=name)


def global_variables_initializer() -> Operation:
    """Return an operation that initialises the global variables made so far."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """Return an operation that initialises the local variables made so far."""
    return variables_initializer(local_variables())


def is_variable_initialized(variable: Any) -> Tensor:
    """Return whether the variable has a value."""
    return variable.is_initialized() if isinstance(variable, Variable) else raw.IsVariableInitialized(variable)


def report_uninitialized_variables(
    var_list: Iterable[Variable] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """Return the names of those variables, by default all, that have no value."""
    variables = global_variables() + local_variables() if var_list is None else list(var_list)
    with name_scope(name):
        names = constant(np.array([variable.op.name for variable in variables], object), dtypes.string)
        if not variables:
            return names
        missing = raw.Where(raw.LogicalNot(raw.Pack([is_variable_initialized(v) for v in variables])))
        return raw.GatherNd(names, missing)


def assert_variables_initialized(var_list: Iterable[Variable] | None = None) -> Any:
    """Return their ranks as a tensor whose run fails where a variable has no value; None if there are none."""
    variables = global_variables() + local_variables() if var_list is None else list(var_list)
    if not variables:
        return None
    ranks = [raw.Rank(variable) for variable in variables]
    # The ranks are known without a read. An assertion takes its data, and so fails on a variable without a value.
    reads = [raw.Assert(variable.is_initialized(), [variable]) for variable in variables]
    with ranks[0].graph.control_dependencies(reads):
        return raw.Identity(raw.Pack(ranks) if len(ranks) > 1 else ranks[0])


def get_global_step(graph: Graph | None = None) -> Any:
    """Return the graph's step counter, or None."""
    graph = graph or get_default_graph()
    if steps := graph.get_collection(GraphKeys.GLOBAL_STEP):
        return steps[0] if len(steps) == 1 else None
    if (node := graph._ir.by_name.get("global_step")) is None or not node.outputs:
        return None
    step = node.output()
    return graph._tensor_of(step) if step.is_ref else graph._extensions.get("variables", {}).get(step)


def create_global_step(graph: Graph | None = None) -> Variable:
    """Make the graph's step counter."""
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError("the graph has a global_step already. Use get_or_create_global_step")
    keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
    with graph.as_default(), graph.name_scope(None):
        return get_variable(GraphKeys.GLOBAL_STEP, [], dtypes.int64, Zeros(), trainable=False, collections=keys)


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    """Return the graph's step counter, made if it is missing."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step(sess: Any, global_step_tensor: Any) -> int:
    """Return the step counter's value."""
    return int(sess.run(global_step_tensor))
