"""Assertions. One that is known to fail while the graph is built raises at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from thawgraph.v1._core import dtypes, errors
from thawgraph.v1._core.composites import SparseTensor
from thawgraph.v1._core.conversion import convert, is_tensor
from thawgraph.v1._core.graph import get_default_graph
from thawgraph.v1._core.operators import operands
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import control_dependencies, name_scope
from thawgraph.v1._core.static_values import get_static_value
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._ops.families import default, described, either, one_op
from thawgraph.v1._ops.reductions import reduce_all
from thawgraph.v1._ops.shapes import rank, shape

_COMPARISONS: dict[str, Callable[..., Any]] = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
}

check_numerics = one_op("CheckNumerics", "tensor | message", "Return the tensor, and fail if it holds NaN or infinity.")


def assert_(condition: Any, data: Sequence[Any], summarize: int | None = None, name: str | None = None) -> Operation:
    """Return an operation that fails, showing `data`, unless the condition holds."""
    with name_scope(name, "Assert", [condition, *data]):
        return raw.Assert(condition, list(data), summarize=summarize, name="Assert")


def checked(x: Tensor, conditions: Iterable[Any], message: str) -> Tensor:
    """Return `x`, checked now for the conditions that are truth values, and in each run for those that are tensors."""
    conditions = list(conditions)
    if not all(condition for condition in conditions if not is_tensor(condition)):
        raise ValueError(message)
    pending = [assert_(condition, [message]) for condition in conditions if is_tensor(condition)]
    with control_dependencies(pending):
        return raw.Identity(x, name="control_dependency") if pending else x


def _compare(op_type: str, claim: str, x: Any, y: Any, data: Any, summarize: int | None, message: Any) -> Operation:
    x, y = operands(x, y)
    if data is None:
        data = [f"Condition {claim} did not hold element-wise:", f"x ({x.name}) = ", x]
        data += [f"y ({y.name}) = ", y] * claim.endswith("y")
    data = [message] * (message is not None) + list(data)
    holds = reduce_all(getattr(raw, op_type)(x, y))
    known = [get_static_value(x), get_static_value(y)]
    if all(value is not None for value in known) and not np.all(_COMPARISONS[op_type](*known)):
        shown = (str(default(get_static_value(item), item)) for item in data)
        raise errors.InvalidArgumentError(None, None, "\n".join(shown))
    return assert_(holds, data, summarize)


def _between(title: str, op_type: str, sign: str) -> Callable[..., Operation]:
    def function(
        x: Any, y: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
    ) -> Operation:
        with name_scope(name, title, [x, y]):
            return _compare(op_type, f"x {sign} y", x, y, data, summarize, message)

    return described(function, title, f"Return an operation that fails unless x {sign} y everywhere.")


def _with_zero(title: str, op_type: str, sign: str) -> Callable[..., Operation]:
    def function(
        x: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
    ) -> Operation:
        with name_scope(name, title, [x]):
            return _compare(op_type, f"x {sign} 0", convert(x, name="x"), 0, data, summarize, message)

    return described(function, title, f"Return an operation that fails unless x {sign} 0 everywhere.")


assert_equal = _between("assert_equal", "Equal", "==")
assert_none_equal = _between("assert_none_equal", "NotEqual", "!=")
assert_less = _between("assert_less", "Less", "<")
assert_less_equal = _between("assert_less_equal", "LessEqual", "<=")
assert_greater = _between("assert_greater", "Greater", ">")
assert_greater_equal = _between("assert_greater_equal", "GreaterEqual", ">=")
assert_positive = _with_zero("assert_positive", "Greater", ">")
assert_negative = _with_zero("assert_negative", "Less", "<")
assert_non_positive = _with_zero("assert_non_positive", "LessEqual", "<=")
assert_non_negative = _with_zero("assert_non_negative", "GreaterEqual", ">=")


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Operation:
    """Return an operation that fails unless |x - y| <= atol + rtol * |y|. Both default to ten of the type's epsilon."""
    with name_scope(name, "assert_near", [x, y, rtol, atol]):
        x, y = operands(x, y)
        slack = 10 * float(np.finfo(x.dtype.real_dtype.as_numpy_dtype).eps)
        is_near = abs(x - y) <= default(atol, slack) + default(rtol, slack) * abs(y)
        return assert_(reduce_all(is_near), default(data, [message or "", "x and y are not near:", x, y]), summarize)


def _rank_check(
    x: Any, ranks: Sequence[Any], op_type: str, data: Any, summarize: int | None, message: Any
) -> Operation:
    x = x if isinstance(x, SparseTensor) else convert(x)
    ranks = [convert(each, name="rank") for each in ranks]
    for each in ranks:
        assert_type(each, dtypes.int32)
        each.shape.assert_has_rank(0)
    known = list(map(get_static_value, ranks))
    wanted = " or ".join(str(default(value, "?")) for value in known) + " or more" * (op_type != "Equal")
    complaint = f"{message or ''} {x} must have rank {wanted}".strip()
    if x.shape.rank is None or any(value is None for value in known):
        holds = raw.Any(getattr(raw, op_type)(rank(x), ranks), 0)
        return assert_(holds, default(data, [complaint, shape(x)]), summarize)
    if not np.any(_COMPARISONS[op_type](x.shape.rank, known)):
        raise ValueError(complaint)
    return raw.NoOp(name="static_checks_determined_all_ok")


def assert_rank(
    x: Any, rank: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> Operation:
    """Return an operation that fails unless `x` has this rank."""
    with name_scope(name, "assert_rank", [x, rank]):
        return _rank_check(x, [rank], "Equal", data, summarize, message)


def assert_rank_at_least(
    x: Any, rank: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> Operation:
    """Return an operation that fails unless `x` has this rank or a higher one."""
    with name_scope(name, "assert_rank_at_least", [x, rank]):
        return _rank_check(x, [rank], "GreaterEqual", data, summarize, message)


def assert_rank_in(
    x: Any, ranks: Any, data: Any = None, summarize: int | None = None, message: Any = None, name: str | None = None
) -> Operation:
    """Return an operation that fails unless `x` has one of these ranks."""
    with name_scope(name, "assert_rank_in", [x]):
        return _rank_check(x, list(ranks), "Equal", data, summarize, message)


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> Operation:
    """Raise `TypeError` unless the tensor has this type."""
    with name_scope(name, "assert_type", [tensor]):
        tensor = tensor if isinstance(tensor, SparseTensor) else convert(tensor, name="tensor")
        if tensor.dtype != tf_type:
            raise TypeError(f"{message or ''} {tensor} must have the type {dtypes.as_dtype(tf_type).name}".strip())
        return raw.NoOp(name="statically_determined_correct_type")


def assert_integer(x: Any, message: Any = None, name: str | None = None) -> Operation:
    """Raise `TypeError` unless the tensor holds integers."""
    with name_scope(name, "assert_integer", [x]):
        if not (x := convert(x, name="x")).dtype.is_integer:
            raise TypeError(f"{message or ''} {x} must hold integers".strip())
        return raw.NoOp(name="statically_determined_was_integer")


def assert_scalar(tensor: Any, name: str | None = None, message: Any = None) -> Tensor:
    """Return the tensor, or raise `ValueError` unless it is known to be a scalar."""
    if (tensor := convert(tensor, name=name or "assert_scalar")).shape.rank != 0:
        raise ValueError(f"{message or ''} {tensor} must be a scalar".strip())
    return tensor


def assert_same_float_dtype(tensors: Iterable[Any] | None = None, dtype: Any = None) -> dtypes.DType:
    """Return the one float type that all have, which is float32 if none is given; or raise `ValueError`."""
    found = {x.dtype.base_dtype for x in tensors or () if x is not None} | (
        {dtypes.as_dtype(dtype)} if dtype else set()
    )
    if len(found) > 1 or not all(each.is_floating for each in found):
        raise ValueError(f"expected one float type, but got {', '.join(sorted(each.name for each in found))}")
    return found.pop() if found else dtypes.float32


def assert_proper_iterable(values: Any) -> None:
    """Raise `TypeError` unless `values` can be iterated and is no tensor, array or string."""
    if is_tensor(values) or isinstance(values, np.ndarray | str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"expected a list or the like, but got {values!r:.60}")


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether this is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype.is_numeric


def _is_ordered(op_type: str, x: Any, name: str) -> Tensor:
    with name_scope(name, values=[x]):
        flat = raw.Reshape(x, [-1])
        return reduce_all(getattr(raw, op_type)(flat[:-1], flat[1:]))


def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    """Whether no element is less than the one before it."""
    return _is_ordered("LessEqual", x, name or "is_non_decreasing")


def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    """Whether each element is greater than the one before it."""
    return _is_ordered("Less", x, name or "is_strictly_increasing")


def verify_tensor_all_finite(
    t: Any = None, msg: str | None = None, name: str | None = None, x: Any = None, message: str | None = None
) -> Tensor:
    """Return the tensor, and fail if it holds NaN or infinity."""
    t = either(t=t, x=x)
    with name_scope(name, "VerifyFinite", [t]):
        t = convert(t, name="x")
        with control_dependencies([check_numerics(t, either(msg=msg, message=message) or "")]):
            return raw.Identity(t, name="control_dependency")


def add_check_numerics_ops() -> Operation:
    """Return an operation that applies `check_numerics` to every float tensor made so far, in their order."""
    operations = get_default_graph().get_operations()
    if any(op.type in ("Switch", "RefSwitch") for op in operations):
        raise ValueError("add_check_numerics_ops cannot check a graph that has branches or loops")
    last: list[Tensor] = []
    for tensor in (tensor for op in operations for tensor in op.outputs):
        if tensor.dtype in (dtypes.float16, dtypes.float32, dtypes.float64):
            with control_dependencies(last):
                last = [check_numerics(tensor, tensor.name)]
    with control_dependencies(last):
        return raw.NoOp(name="group_deps")
