"""Exponential moving averages of variables and tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.basics import group
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.graph import outermost_graph
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import add_to_collection, init_scope, name_scope
from thawgraph.v1._core.tensor import Operation
from thawgraph.v1._training.slots import create_slot, create_zeros_slot
from thawgraph.v1._variables.initializers import Zeros
from thawgraph.v1._variables.listing import global_variables, moving_average_variables, trainable_variables
from thawgraph.v1._variables.scope import get_variable, get_variable_scope, variable_scope
from thawgraph.v1._variables.updates import assign, assign_add, assign_sub
from thawgraph.v1._variables.variable import Variable


def assign_moving_average(
    variable: Any, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Any:
    """Move the variable towards `value` by 1 - decay. `zero_debias` corrects for a start at zero."""
    with name_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope:
        rate = convert(1.0 - decay, name="decay")
        rate = rate if rate.dtype == variable.dtype.base_dtype else raw.Cast(rate, DstT=variable.dtype)
        if not zero_debias:
            return assign_sub(variable, (variable - value) * rate, name=scope)
        with variable_scope(variable.op.name), init_scope():
            biased = get_variable(_unused("biased"), variable.shape, variable.dtype, Zeros(), trainable=False)
            steps = get_variable(_unused("local_step"), [], variable.dtype, Zeros(), trainable=False)
        moved = assign_sub(biased, (biased - value) * rate)
        return assign(variable, moved / (1 - (1 - rate) ** assign_add(steps, 1)), name=scope)


def _unused(name: str) -> str:
    scope, taken = get_variable_scope(), outermost_graph()._extensions.get("variable_store", {})
    candidates = (f"{name}_{number}" if number else name for number in range(len(taken) + 1))
    return name if scope.reuse else next(found for found in candidates if scope._within(found) not in taken)


class ExponentialMovingAverage:
    """Keeps a shadow of each variable or tensor that it is applied to."""

    def __init__(
        self, decay: Any, num_updates: Any = None, zero_debias: bool = False, name: str = "ExponentialMovingAverage"
    ) -> None:
        self.name = name
        self._decay, self._num_updates, self._zero_debias = decay, num_updates, zero_debias
        self._averages: dict[Any, Variable] = {}

    def apply(self, var_list: Iterable[Any] | None = None) -> Operation:
        """Return the operation that updates the averages, by default those of the trainable variables."""
        sources = trainable_variables() if var_list is None else list(var_list)
        for source in sources:
            if not source.dtype.is_floating:
                raise TypeError(f"cannot average {source!r}, which is not floating-point")
            if source in self._averages:
                continue
            if isinstance(source, Variable):
                self._averages[source] = create_slot(source, source.initialized_value(), self.name)
                add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, source)
            else:
                self._averages[source] = create_zeros_slot(source, self.name)
        with name_scope(self.name) as scope:
            decay = convert(self._decay, name="decay")
            if self._num_updates is not None:
                count = raw.Cast(self._num_updates, DstT=dtypes.float32)
                decay = raw.Minimum(decay, (1 + count) / (10 + count))
            updates = [
                assign_moving_average(self._averages[x], x, decay, self._zero_debias and not isinstance(x, Variable))
                for x in sources
            ]
            return group(updates, name=scope)

    def average(self, var: Any) -> Variable | None:
        """Return the variable that holds the average of `var`, if there is one."""
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """Return the name under which a checkpoint holds the average of `var`."""
        if var in self._averages:
            return self._averages[var].op.name
        return var.graph.unique_name(f"{var.op.name}/{self.name}", mark_as_used=False)

    def variables_to_restore(self, moving_avg_variables: Iterable[Variable] | None = None) -> dict[str, Variable]:
        """Return the map for a `Saver` that loads the averages into the variables themselves."""
        given = moving_avg_variables
        averaged = dict.fromkeys(trainable_variables() + moving_average_variables() if given is None else given)
        names = {self.average_name(var): var for var in averaged}
        return {var.op.name: var for var in global_variables() if var not in averaged} | names
