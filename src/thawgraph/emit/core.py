"""The heart of the emitter: nodes, constants, and transposes that are put off for as long as possible."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.emit.onnx_ops import EXPORTABLE, ONNX_OPS, STORABLE, WIDER
from thawgraph.emit.spellings import SPELLINGS
from thawgraph.emit.symbol import Decline, OnnxGraph, OnnxNode, Symbol
from thawgraph.shapes import ANY_SHAPE, Shape, broadcast_shapes

_SHARED_CONSTANT_BYTES = 256  # constants up to this size are shared by content, larger ones by address


def invert(perm: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def moves_nothing(x: Symbol) -> bool:
    """Whether a pending transpose only moves axes of size one, and so leaves the elements in their order."""
    moved = [axis for axis, size in zip(x.perm, x.shape, strict=True) if size != 1] if x.perm else []
    return moved == sorted(moved)


class EmitterCore:
    """`e.Add(x, 1)` emits the ONNX op of that name.

    A plain number takes the type of the op's typed input, a list of ints becomes int64, an array keeps
    its type, and None leaves an optional input out. Keywords are the ONNX attributes.
    """

    def __init__(
        self,
        parent: EmitterCore | None = None,
        is_trial: bool = False,
        engine_version: tuple[int, ...] = (),
        channel_block: Callable[[], int] = lambda: 1,
        is_export: bool = False,
    ) -> None:
        # Whether the result is a file. There no kernel can stand in for an op, so a slow spelling is better than none.
        self.is_export: bool = parent.is_export if parent else is_export
        self.storable = EXPORTABLE if self.is_export else STORABLE
        # How many channels the engine's own convolution takes at once. With one, only standard ops are emitted.
        self.channel_block: Callable[[], int] = parent.channel_block if parent else channel_block
        self.engine_version: tuple[int, ...] = parent.engine_version if parent else engine_version
        self.is_trial: bool = parent.is_trial if parent else is_trial  # the result is thrown away, so skip costly work
        self.guards_shapes = False  # whether the node at hand may meet shapes that nothing has checked; see `guards`
        self.graph = OnnxGraph()
        self.source: str = parent.source if parent else ""
        self.initializers: dict[str, Array] = parent.initializers if parent else {}
        self._initializer_names: dict[Hashable, str] = parent._initializer_names if parent else {}
        self._counter: itertools.count[int] = parent._counter if parent else itertools.count()
        self.notes: dict[str, Any] = {}  # what a rule tells later rules about the ONNX tensor of this name
        self._transposed: dict[tuple[str, tuple[int, ...]], str] = {}

    def __getattr__(self, op: str) -> Callable[..., Symbol]:
        if op not in ONNX_OPS:
            raise AttributeError(op)
        return functools.partial(self._emit_one, op)

    def fresh(self, dtype: DType, shape: Shape = ANY_SHAPE) -> Symbol:
        return Symbol(f"t{next(self._counter)}", dtype, shape)

    def add_input(self, dtype: DType, shape: Shape) -> Symbol:
        self.graph.inputs.append(self.fresh(dtype, shape))
        return self.graph.inputs[-1]

    def finish(self, outputs: Sequence[Symbol]) -> OnnxGraph:
        """Set the outputs. ONNX wants each to be a distinct result of one of the graph's own nodes."""
        names = [self.name_of(x) for x in outputs]
        unclaimed = {name for node in self.graph.nodes for name in node.outputs}
        for x, name in zip(outputs, names, strict=True):
            own = name if name in unclaimed else self.Identity(Symbol(name, x.dtype)).name
            unclaimed.discard(name)
            self.graph.outputs.append(Symbol(own, x.dtype, x.shape))
        return self.graph

    def constant(self, value: Any, dtype: DType | None = None) -> Symbol:
        array = np.asarray(value, None if dtype is None else dtype.numpy)
        return Symbol("", dtype or dtypes.from_numpy(array.dtype), Shape(array.shape), array)

    def emit(self, op: str, inputs: Sequence[Any], outputs: int | Sequence[DType] = 1, **attrs: Any) -> list[Symbol]:
        """Emit a node with any number of outputs, given as a count or by their types."""
        operands = self._operands(op, inputs)
        if widened := self._widened(op, operands):
            results = self._append(op, widened, outputs, attrs)
            return [self._narrowed(op, index, result, operands) for index, result in enumerate(results)]
        return self._append(op, operands, outputs, attrs)

    def cast(self, x: Symbol, dtype: DType) -> Symbol:
        if x.dtype is dtype:
            return x
        if dtype not in self.storable:
            raise Decline(f"the engine holds no {dtype} tensors")
        return self.Cast(x, to=dtype) if x.const is None else self.constant(x.const.astype(dtype.numpy), dtype)

    def transpose(self, x: Symbol, perm: Sequence[int]) -> Symbol:
        """Transpose at no cost for now."""
        if x.const is not None:
            return self.constant(x.const.transpose(perm), x.dtype)
        shape = x.shape.with_rank(len(perm))
        total = tuple(int(axis) if x.perm is None else x.perm[axis] for axis in perm)
        pending = None if total == tuple(range(len(total))) else total
        return Symbol(x.name, x.dtype, Shape(shape[axis] for axis in perm), perm=pending)

    def stored(self, x: Symbol) -> tuple[Symbol, tuple[int, ...]]:
        """Return the tensor as it is laid out, and `where`: axis `a` of `x` is axis `where[a]` of it.

        Work on that tensor, then `transpose(result, where)`.
        """
        where = x.perm or tuple(range(len(x.shape)))
        return (self.transpose(x, invert(where)) if x.perm else x), where

    def laid_out(self, x: Symbol) -> Symbol:
        """Return `x` with its pending transpose carried out."""
        return x if x.perm is None else Symbol(self.name_of(x), x.dtype, x.shape)

    def name_of(self, x: Symbol) -> str:
        """Return the name of an ONNX tensor that holds `x` in TensorFlow's layout."""
        if x.dtype not in self.storable:
            raise Decline(f"the engine holds no {x.dtype} tensors")
        if x.const is not None:
            return self._initializer(x.const)
        if x.perm is None:
            return x.name
        if (x.name, x.perm) not in self._transposed:
            stored = self.stored(x)[0]
            if moves_nothing(x) and x.shape.is_static:
                result = self.Reshape(stored, list(x.shape), allowzero=1)
            else:
                result = self.Transpose(stored, perm=list(x.perm))
            self._transposed[x.name, x.perm] = result.name
        return self._transposed[x.name, x.perm]

    def _initializer(self, array: Array) -> str:
        small = array.nbytes <= _SHARED_CONSTANT_BYTES
        key = (array.dtype, array.shape, array.tobytes() if small else (array.ctypes.data, array.strides))
        if key not in self._initializer_names:
            name = self._initializer_names[key] = f"c{next(self._counter)}"
            self.initializers[name] = array
        return self._initializer_names[key]

    def _emit_one(self, op: str, /, *inputs: Any, **attrs: Any) -> Symbol:
        operands = self._operands(op, inputs)
        if self.is_export and operands[0] and (spell := SPELLINGS.get((op, operands[0].dtype))):
            return spell(self, *operands, **attrs)
        if widened := self._widened(op, operands):
            return self._narrowed(op, 0, self._emit_one(op, *widened, **attrs), operands)
        if not ONNX_OPS[op].elementwise:
            return self._append(op, operands, 1, attrs)[0]
        present = [x for x in operands if x is not None]
        if op in ("Max", "Min", "Clip", "Sign") and present[0].dtype is dtypes.int64:
            return self._by_comparisons(op, operands)
        shape = broadcast_shapes(*(x.shape for x in present))
        if shape.rank and any(x.const is None and x.shape.rank == shape.rank for x in present):
            operands = [x and self._as_scalar_if_single(x) for x in operands]
        perm = _leading_layout(present, shape)
        if perm is not None:
            operands = [x and self._in_layout(x, perm) for x in operands]
        (result,) = self._append(op, operands, [attrs["to"]] if op == "Cast" else 1, attrs)
        result.shape, result.perm = shape, perm
        return result

    def _widened(self, op: str, operands: Sequence[Any]) -> list[Symbol | None] | None:
        """Return the operands in a wider type, where a file needs that for ONNX Runtime to run the op."""
        accepted, first = ONNX_OPS[op].accepts, ONNX_OPS[op].typed_input
        if not self.is_export or (dtype := operands[first].dtype) in accepted:
            return None
        wide = next((wide for wide in WIDER.get(dtype, ()) if wide in accepted), None)
        if wide is None:
            return None
        return [*operands[:first], *(self.cast(x, wide) if x and x.dtype is dtype else x for x in operands[first:])]

    def _narrowed(self, op: str, index: int, result: Symbol, operands: Sequence[Any]) -> Symbol:
        has_own_type = ONNX_OPS[op].results[: index + 1][-1]
        return result if has_own_type else self.cast(result, operands[ONNX_OPS[op].typed_input].dtype)

    def _by_comparisons(self, op: str, operands: Sequence[Any]) -> Symbol:
        """ONNX Runtime 1.23 gets these ops wrong for some int64 values past 2**31."""
        x, *others = operands
        if op == "Sign":
            return self.Sub(*(self.Cast(test(x, 0), to=dtypes.int64) for test in (self.Greater, self.Less)))
        for index, other in enumerate(others):
            if other is not None:
                is_floor = op == "Max" or (op == "Clip" and index == 0)
                x = self.Where(self.Less(x, other) if is_floor else self.Greater(x, other), other, x)
        return x

    def _as_scalar_if_single(self, x: Symbol) -> Symbol:
        """The engine broadcasts a scalar quickly, but a tensor of one element row by row."""
        return self.constant(x.const.reshape(()), x.dtype) if x.const is not None and x.const.size == 1 else x

    def _in_layout(self, x: Symbol, perm: tuple[int, ...]) -> Symbol:
        """Lay an operand out to broadcast against a tensor whose pending transpose is `perm`."""
        if x.shape.size == 1 and x.perm is None:
            return x
        if missing := len(perm) - len(x.shape):
            shape = Shape((*[1] * missing, *x.shape))
            if x.const is not None:
                x = self.constant(x.const.reshape(shape.static()), x.dtype)
            else:
                x = self.Unsqueeze(x, list(range(missing)))
                x.shape = shape
        return self.transpose(x, invert(perm))

    def _operands(self, op: str, inputs: Sequence[Any]) -> list[Symbol | None]:
        typed = inputs[ONNX_OPS[op].typed_input :]
        peer = next((x.dtype for x in typed if isinstance(x, Symbol)), None)
        operands: list[Symbol | None] = []
        for x in inputs:
            if isinstance(x, list | tuple):
                x = self.constant(x, dtypes.int64)
            elif isinstance(x, np.ndarray | np.generic):
                x = self.constant(x)
            elif isinstance(x, int | float):
                x = self.constant(x, peer)
            operands.append(x)
        return operands

    def _append(
        self, op: str, operands: Sequence[Symbol | None], outputs: int | Sequence[DType], attrs: dict[str, Any]
    ) -> list[Symbol]:
        description = ONNX_OPS[op]
        typed = operands[description.typed_input]
        assert typed is not None
        if typed.dtype not in description.accepts:
            raise Decline(f"the engine has no {op} for {typed.dtype}")
        if isinstance(outputs, int):
            kinds = description.results
            outputs = [kinds[min(i, len(kinds) - 1)] or typed.dtype for i in range(outputs)]
        names = ["" if x is None else self.name_of(x) for x in operands]
        results = [self.fresh(dtype) for dtype in outputs]
        op_type, made = description.name_in_domain or op, [result.name for result in results]
        self.graph.nodes.append(OnnxNode(op_type, description.domain, names, made, attrs, self.source))
        return results


def _leading_layout(operands: Sequence[Symbol], shape: Shape) -> tuple[int, ...] | None:
    """Choose the layout of the largest operand, so that the others are the ones to move."""
    if shape.rank is None or all(x.perm is None for x in operands):
        return None

    def weight(x: Symbol) -> tuple[int, bool]:
        return sum(size != 1 for size in x.shape), x.perm is not None

    leader = max((x for x in operands if x.const is None), key=weight)
    return leader.perm if leader.shape.rank == shape.rank else None
