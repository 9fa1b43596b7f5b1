"""Turns one optimiser formula into its ops: on ref and on resource variables, for dense and for sparse gradients."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ir.schema import keywords
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.sparse.coordinates import batches_without_repeats
from thawgraph.shapes import Shape

if TYPE_CHECKING:
    from thawgraph.ops.state.variables import Variable

# From the variable, its slots, the gradient and the scalars, to the new values of the variable and its slots.
Formula: TypeAlias = Callable[..., tuple[Array, ...]]
Check: TypeAlias = Callable[..., None]

_GRADIENTS = ("grad", "delta")
_PORT_TYPES = {"indices": "Tindices", "global_step": "int64"}


class DenseUpdate(NamedTuple):
    """What `passes.speed.updates` needs to spell an op in arithmetic."""

    formula: Callable[..., Any]
    flags: tuple[str, ...]
    variable_count: int
    gradient_place: int  # among the inputs after the variables
    kernel: Callable[..., Any]  # takes a list of all inputs, and the flags


DENSE_UPDATES: dict[str, DenseUpdate] = {}


def optimizer(
    name: str,
    slots: str,
    *,
    dense: str,
    sparse: str = "",
    has_ref_forms: bool = True,
    check_sparse: Check | None = None,
) -> Callable[[Formula], Formula]:
    """Declare `Apply{name}`, `SparseApply{name}` and their `Resource` twins.

    `slots` names the variables kept beside `var`; `dense` and `sparse` name each form's other ports.
    `check_sparse` is handed the scalars, for optimisers whose sparse form is stricter than the dense one.
    """
    variables = ["var", *slots.split()]

    def declare(formula: Formula) -> Formula:
        for form, operands, check in (("Apply", dense, None), ("SparseApply", sparse, check_sparse)):
            if operands:
                _declare(f"Resource{form}{name}", variables, operands.split(), formula, check, is_ref=False)
            if operands and has_ref_forms:
                _declare(f"{form}{name}", variables, operands.split(), formula, check, is_ref=True)
        return formula

    return declare


def _declare(
    name: str, variables: list[str], operands: list[str], formula: Formula, check: Check | None, *, is_ref: bool
) -> None:
    gradient = next(port for port in operands if port in _GRADIENTS)
    scalars = [port for port in operands if port not in (gradient, "indices")]

    def update(inputs: Sequence[Any], **flags: bool) -> Variable | None:
        state, given = inputs[: len(variables)], dict(zip(operands, inputs[len(variables) :], strict=True))
        grad, settings = given[gradient], [given[port] for port in scalars]
        if check:
            check(*settings, **flags)
        with locked(state):
            _check_state({port: v.read() for port, v in zip(variables, state, strict=True)}, grad, given.get("indices"))
            old = [variable.editable() if "indices" in given else variable.read() for variable in state]
            if "indices" in given:
                new = _update_rows(lambda *rows: formula(*rows, *settings, **flags), old, grad, given["indices"])
            else:
                new = formula(*old, grad, *settings, **flags)
            for variable, value in zip(state, new, strict=True):
                variable.assign(np.asarray(value).astype(grad.dtype, copy=False))
        return state[0] if is_ref else None

    ports = [f"{port}: {'Ref(T)' if is_ref else 'resource'}" for port in variables]
    ports += [f"{port}: {_PORT_TYPES.get(port, 'T')}" for port in operands]
    signature = f"{', '.join(ports)} -> {'out: Ref(T)' if is_ref else ''}"
    declared = op(name, signature, state="writes", ignored="use_locking")(_kernel_with_flag(update, *keywords(formula)))

    if "indices" not in operands:
        place = operands.index(gradient)
        DENSE_UPDATES[name] = DenseUpdate(formula, keywords(formula), len(variables), place, update)

    @declared.shape
    def _(*inputs: Facts) -> Shape:
        for port, facts in zip(operands, inputs[len(variables) :], strict=True):
            if port in scalars and facts.shape.rank:
                raise InvalidArgumentError(f"{port} must be a scalar, but has shape {facts.shape}")
            if port == "indices":
                facts.shape.with_rank(1)
        return inputs[0].shape


def _kernel_with_flag(update: Callable[..., Any], flag: str = "") -> Callable[..., Any]:
    """Return `update` as a kernel whose signature declares the formula's attribute; none has more than one."""

    def plain(*inputs: Any) -> Any:
        return update(inputs)

    def nesterov(*inputs: Any, use_nesterov: bool = False) -> Any:
        return update(inputs, use_nesterov=use_nesterov)

    def adagrad(*inputs: Any, update_slots: bool = True) -> Any:
        return update(inputs, update_slots=update_slots)

    def ftrl(*inputs: Any, multiply_linear_by_lr: bool = False) -> Any:
        return update(inputs, multiply_linear_by_lr=multiply_linear_by_lr)

    return {"": plain, "use_nesterov": nesterov, "update_slots": adagrad, "multiply_linear_by_lr": ftrl}[flag]


@contextlib.contextmanager
def locked(variables: Sequence[Variable]) -> Iterator[None]:
    """Hold every variable's lock. All threads take them in one order, so none waits for another for ever."""
    with contextlib.ExitStack() as stack:
        for variable in sorted(set(variables), key=id):
            stack.enter_context(variable.lock)
        yield


def _check_state(state: dict[str, Array], grad: Array, indices: Array | None) -> None:
    shape = state["var"].shape
    for port, value in state.items():
        if value.shape != shape or value.dtype != grad.dtype:
            raise InvalidArgumentError(
                f"{port} must be {grad.dtype}{list(shape)}, but is {value.dtype}{list(value.shape)}"
            )
    if indices is not None:
        if not shape:
            raise InvalidArgumentError("a sparse update needs a variable of rank 1 or more")
        check_indices(indices, shape[0], "index")
        shape = (len(indices), *shape[1:])
    if grad.shape != shape:
        raise InvalidArgumentError(f"the gradient must have shape {list(shape)}, but has {list(grad.shape)}")


def _update_rows(step: Formula, new: Sequence[Array], grad: Array, indices: Array) -> Sequence[Array]:
    for batch in batches_without_repeats(indices):
        rows = indices[batch]
        for value, result in zip(new, step(*(value[rows] for value in new), grad[batch]), strict=True):
            value[rows] = result
    return new
