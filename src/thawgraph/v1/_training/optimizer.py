"""The base of all optimisers. Its methods with an underscore are those that programs override in TensorFlow."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from thawgraph.v1._control.gradients import gradients
from thawgraph.v1._core import nest
from thawgraph.v1._core.basics import group
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.composites import IndexedSlices, convert_to_tensor_or_indexed_slices
from thawgraph.v1._core.graph import graph_of
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import colocate_with, control_dependencies, init_scope, name_scope
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._training.slots import create_slot_with_initializer
from thawgraph.v1._variables.initializers import Zeros
from thawgraph.v1._variables.kinds import ResourceVariable
from thawgraph.v1._variables.updates import assign_add
from thawgraph.v1._variables.variable import Variable


class Optimizer:
    """Turns gradients into updates. Updates always run after the gradients, so `gate_gradients` changes nothing."""

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str, use_own_namescope_for_non_slot_vars: bool = False) -> None:
        if not name:
            raise ValueError("an optimizer needs a name")
        self._use_locking, self._name = use_locking, name
        self._own_scope = use_own_namescope_for_non_slot_vars
        self._slots: dict[str, dict[Tensor, Variable]] = {}
        self._non_slot_dict: dict[tuple[str, Any], Variable] = {}

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        """Return the operation that takes one step down `loss`."""
        pairs = self.compute_gradients(
            loss,
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Any]]:
        """Return (gradient, variable) for each variable, by default the trainable ones. A gradient may be None."""
        loss = loss() if callable(loss) else loss
        if not (loss.dtype.is_floating or loss.dtype.is_complex):
            raise ValueError(f"the loss must be a floating-point tensor, not {loss!r}")
        trainable = graph_of([loss]).get_collection(GraphKeys.TRAINABLE_VARIABLES)
        variables = trainable if var_list is None else nest.flatten(var_list)
        if not variables:
            raise ValueError("there are no variables to optimize")
        return list(zip(gradients(loss, variables, grad_ys=grad_loss), variables, strict=True))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Any]],
        global_step: Any = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Operation:
        """Return the operation that updates each variable by its gradient, and then adds one to `global_step`."""
        given = list(grads_and_vars)
        pairs = [(convert_to_tensor_or_indexed_slices(grad), var) for grad, var in given if grad is not None]
        if not pairs:
            raise ValueError(
                f"No gradients provided for any variable: the loss does not depend on {[var for _, var in given]}, "
                "or only through ops without a gradient, such as argmax or a cast to integers"
            )
        with graph_of(var for _, var in pairs).as_default() as graph:
            with init_scope():
                self._create_slots([var for _, var in pairs])
            with name_scope(name, self._name) as scope:
                self._prepare()
                updates = [self._update(grad, var) for grad, var in pairs]
                finished = self._finish(updates, scope if global_step is None else "update")
                if global_step is not None:
                    with control_dependencies([finished]), colocate_with(global_step):
                        finished = assign_add(global_step, 1, name=scope)
            train_op = finished if isinstance(finished, Operation) else finished.op
            if train_op not in graph.get_collection_ref(GraphKeys.TRAIN_OP):
                graph.add_to_collection(GraphKeys.TRAIN_OP, train_op)
        return train_op

    def _update(self, grad: Any, var: Any) -> Any:
        is_resource, constraint = isinstance(var, ResourceVariable), getattr(var, "constraint", None)
        with name_scope(f"update_{var.op.name}"), colocate_with(var):
            if not isinstance(grad, IndexedSlices):
                update = (self._resource_apply_dense if is_resource else self._apply_dense)(grad, var)
            elif constraint is not None:
                raise RuntimeError(f"{var!r} has a constraint, which cannot be kept with a sparse gradient")
            elif is_resource:
                update = self._resource_apply_sparse_duplicate_indices(grad.values, var, grad.indices)
            else:
                update = self._apply_sparse_duplicate_indices(grad, var)
            if constraint is None:
                return update
            with control_dependencies([update]):
                return var.assign(constraint(var.read_value()))

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        """Return a variable that the optimizer keeps beside `var`, such as its momentum."""
        return self._slots.get(name, {}).get(var._storage)

    def get_slot_names(self) -> list[str]:
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """Return the optimizer's own variables in the default graph, by name."""
        made = [*self._non_slot_dict.values(), *(slot for slots in self._slots.values() for slot in slots.values())]
        return sorted((variable for variable in made if variable.graph is graph_of([])), key=lambda v: v.name)

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        """Make the variables that the updates need."""

    def _prepare(self) -> None:
        """Make the tensors that all updates share."""

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no _apply_dense")

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no _apply_sparse")

    def _resource_apply_dense(self, grad: Tensor, handle: Variable) -> Any:
        return self._apply_dense(grad, handle)

    def _resource_apply_sparse(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        return self._apply_sparse(IndexedSlices(grad, indices), handle)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        return self._apply_sparse(IndexedSlices(*_summed_by_row(grad.values, grad.indices), grad.dense_shape), var)

    def _resource_apply_sparse_duplicate_indices(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        values, rows = _summed_by_row(grad, indices)
        return self._resource_apply_sparse(values, handle, rows)

    def _finish(self, update_ops: Sequence[Any], name_scope: str) -> Any:
        return group(*update_ops, name=name_scope)

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        return self._get_or_make_slot_with_initializer(var, val, var.shape, var.dtype, slot_name, op_name)

    def _get_or_make_slot_with_initializer(
        self, var: Variable, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        slots = self._slots.setdefault(slot_name, {})
        if var._storage not in slots:
            slots[var._storage] = create_slot_with_initializer(var, initializer, shape, dtype, op_name)
        return slots[var._storage]

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        return self._get_or_make_slot(var, Zeros(), slot_name, op_name)

    def _create_non_slot_variable(self, initial_value: Any, name: str, colocate_with: Variable) -> Variable:
        key = name, colocate_with.graph
        if key not in self._non_slot_dict:
            with colocate_with.graph.colocate_with(colocate_with):
                self._non_slot_dict[key] = Variable(
                    initial_value,
                    name=f"{self._name}/{name}" if self._own_scope else name,
                    trainable=False,
                    use_resource=isinstance(colocate_with, ResourceVariable),
                )
        return self._non_slot_dict[key]

    def _get_non_slot_variable(self, name: str, graph: Any = None) -> Any:
        return self._non_slot_dict.get((name, graph))

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param


def _summed_by_row(values: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    rows, places = raw.Unique(indices)
    return raw.UnsortedSegmentSum(values, places, raw.Size(rows)), rows
