"""Ops that change a part of a variable. Each comes for ref variables and, as `Resource...`, for resource variables."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError, OutOfRangeError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.arrays.gather import BadIndicesPolicy
from thawgraph.ops.arrays.scatter import scatter_nd_into
from thawgraph.ops.arrays.strided_slice import slice_index
from thawgraph.ops.sparse.arithmetic import divide
from thawgraph.ops.sparse.coordinates import batches_without_repeats
from thawgraph.shapes import SCALAR, Shape

if TYPE_CHECKING:
    from thawgraph.ops.state.variables import Variable


@contextlib.contextmanager
def _editing(variable: Variable, updates: Array) -> Iterator[Array]:
    """Yield the value to change. Whoever read the variable earlier keeps what they read."""
    with variable.lock:
        value = variable.editable()
        if value.dtype != updates.dtype:
            raise InvalidArgumentError(f"the variable holds {value.dtype}, but the updates are {updates.dtype}")
        yield value
        variable.assign(value)


def _variable_shape(variable: Facts, *others: Facts) -> Shape:
    return variable.shape


def _declare_twins(name: str, ports: str, kernel: Callable[..., Variable], ignored: str = "") -> None:
    """Declare the op for both kinds of variable. Only the one for refs has an output: the variable."""
    on_ref = op(name, f"ref: Ref(T), {ports} -> output_ref: Ref(T)", state="writes", ignored=ignored)(kernel)
    on_ref.no_grad().shape(_variable_shape)
    op(f"Resource{name}", f"ref: resource, {ports} ->", state="writes", ignored=ignored)(kernel).shape(_variable_shape)


def _declare_scatter(name: str, combine: np.ufunc | None) -> None:
    def scatter(variable: Variable, indices: Array, updates: Array) -> Variable:
        with _editing(variable, updates) as value:
            row_shape = Shape(value.shape).with_min_rank(1)[1:].static()
            if updates.ndim and updates.shape != indices.shape + row_shape:
                raise InvalidArgumentError(f"the updates must be a scalar or have shape {[*indices.shape, *row_shape]}")
            check_indices(indices, len(value), "index")
            rows = np.broadcast_to(updates, indices.shape + row_shape).reshape(indices.size, *row_shape)
            indices = indices.ravel()
            if combine is np.divide:  # which NumPy cannot round towards zero for integers
                for batch in batches_without_repeats(indices):
                    value[indices[batch]] = divide(value[indices[batch]], rows[batch])
            elif rows.size:
                scatter_nd_into(value, indices, rows, combine)
        return variable

    ref_ports = "ref: Ref(T), indices: Tindices, updates: T -> output_ref: Ref(T)"
    resource_ports = "resource: resource, indices: Tindices, updates: dtype ->"
    op(name, ref_ports, state="writes", ignored="use_locking")(scatter).no_grad().shape(_variable_shape)
    op(f"Resource{name}", resource_ports, state="writes")(scatter).shape(_variable_shape)


_declare_scatter("ScatterUpdate", None)
_declare_scatter("ScatterAdd", np.add)
_declare_scatter("ScatterSub", np.subtract)
_declare_scatter("ScatterMul", np.multiply)
_declare_scatter("ScatterDiv", np.divide)
_declare_scatter("ScatterMin", np.minimum)
_declare_scatter("ScatterMax", np.maximum)


def _declare_scatter_nd(name: str, combine: np.ufunc | None) -> None:
    def scatter_nd(
        variable: Variable, indices: Array, updates: Array, *, bad_indices_policy: BadIndicesPolicy = ""
    ) -> Variable:
        with _editing(variable, updates) as value:
            scatter_nd_into(value, indices, updates, combine, ignore_bad=bad_indices_policy == "IGNORE")
        return variable

    _declare_twins(name, "indices: Tindices, updates: T", scatter_nd, ignored="use_locking")


_declare_scatter_nd("ScatterNdUpdate", None)
_declare_scatter_nd("ScatterNdAdd", np.add)
_declare_scatter_nd("ScatterNdSub", np.subtract)
_declare_scatter_nd("ScatterNdMin", np.minimum)
_declare_scatter_nd("ScatterNdMax", np.maximum)


def strided_slice_assign(
    variable: Variable,
    begin: Array,
    end: Array,
    strides: Array,
    updates: Array,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Variable:
    index = slice_index(begin, end, strides, begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    with _editing(variable, updates) as value:
        if (part := value[index]).size:
            part[...] = updates
    return variable


_declare_twins("StridedSliceAssign", "begin: Index, end: Index, strides: Index, value: T", strided_slice_assign)


def count_up_to(variable: Variable, *, limit: int) -> Array:
    with variable.lock:
        count = variable.read()
        Shape(count.shape).with_rank(0)
        if count >= limit:
            raise OutOfRangeError(f"the counter has reached its limit of {limit}")
        variable.assign(np.asarray(count + 1, count.dtype))
    return count


op("CountUpTo", "ref: Ref(T) -> output: T", state="writes")(count_up_to).shape(lambda variable: SCALAR)
op("ResourceCountUpTo", "resource: resource -> output: T", state="writes")(count_up_to).shape(lambda variable: SCALAR)
