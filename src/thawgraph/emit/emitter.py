"""Array operations for lowering rules. They take TensorFlow's axes, and keep pending transposes pending."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.emit.core import EmitterCore, invert, moves_nothing
from thawgraph.emit.symbol import Symbol
from thawgraph.shapes import UNKNOWN, Dim, Shape, known, normalize_axis

END = np.iinfo(np.int64).max  # a slice's stop that means "to the end"; -END stops a backward slice at the start


class Emitter(EmitterCore):
    def channels_first(self, x: Symbol, data_format: str) -> Symbol:
        """Return `x`, whose axes are as in `data_format` ("NHWC", "NCDHW", ...), as ONNX's ops want it."""
        rank = len(data_format)
        return self.transpose(x, range(rank) if data_format[1] == "C" else (0, rank - 1, *range(1, rank - 1)))

    def as_layout(self, y: Symbol, data_format: str) -> Symbol:
        """The reverse of `channels_first`."""
        rank = len(data_format)
        return self.transpose(y, range(rank) if data_format[1] == "C" else (0, *range(2, rank), 1))

    def shape_of(self, x: Symbol) -> Symbol:
        """Return the shape as an int64 vector."""
        if x.shape.is_static:
            return self.constant(x.shape.static(), dtypes.int64)
        result = self.Shape(x) if x.perm is None else self.Gather(self.Shape(self.stored(x)[0]), x.perm)
        return _shaped(result, [UNKNOWN if x.shape.rank is None else x.shape.rank])

    def dim(self, x: Symbol, axis: int) -> int | Symbol:
        """Return one size: an int where it is known, else an int64 vector of length one."""
        if isinstance(size := x.shape[axis], int):
            return size
        stored, where = self.stored(x)
        return _shaped(self.Shape(stored, start=where[axis], end=where[axis] + 1), [1])

    def vector(self, items: Sequence[int | Symbol]) -> Symbol:
        """Join ints and int64 vectors into one int64 vector."""
        if not any(isinstance(item, Symbol) for item in items):
            return self.constant(items, dtypes.int64)
        return self.concat([x if isinstance(x, Symbol) else self.constant([x], dtypes.int64) for x in items], 0)

    def reshape(self, x: Symbol, dims: Sequence[int | Symbol] | Symbol) -> Symbol:
        """Reshape as TensorFlow does: -1 is inferred, and 0 is a size."""
        target = self.cast(dims, dtypes.int64) if isinstance(dims, Symbol) else self.vector(dims)
        if x.const is not None and target.const is not None:
            return self.constant(x.const.reshape(target.const), x.dtype)
        result = self.Reshape(self.stored(x)[0] if x.perm and moves_nothing(x) else x, target, allowzero=1)
        if target.const is not None:
            result.shape = Shape(UNKNOWN if size < 0 else size for size in target.const.tolist())
        elif isinstance(rank := target.shape.size, int):
            result.shape = Shape.of_rank(rank)
        return result

    def unsqueeze(self, x: Symbol, axes: Sequence[int]) -> Symbol:
        """Insert axes of size one; `axes` count in the result."""
        if x.const is not None:
            return self.constant(np.expand_dims(x.const, tuple(axes)), x.dtype)
        if not axes or x.shape.rank is None:
            return self.Unsqueeze(x, list(axes)) if axes else x
        rank = len(x.shape) + len(axes)
        axes = sorted(normalize_axis(axis, rank) for axis in axes)
        stored, where = self.stored(x)
        kept = [axis for axis in range(rank) if axis not in axes]
        sizes, perm = list(stored.shape), [kept[axis] for axis in where]
        for axis in axes:
            sizes.insert(axis, 1)
            perm.insert(axis, axis)
        return self.transpose(_shaped(self.Unsqueeze(stored, axes), sizes), perm)

    def squeeze(self, x: Symbol, axes: Sequence[int]) -> Symbol:
        if not axes or x.shape.rank is None:
            return self.Squeeze(x, list(axes)) if axes else x
        stored, where = self.stored(x)
        gone = sorted({where[axis] for axis in axes})
        return self._without_axes(self.Squeeze(stored, gone), stored.shape, where, gone)

    def reduce(self, op: str, x: Symbol, axes: Sequence[int], keep_dims: bool) -> Symbol:
        """Apply ONNX's ReduceSum or one of its kin. No axes means no change."""
        if not axes or x.shape.rank is None:
            return self._emit_one(op, x, list(axes), keepdims=int(keep_dims)) if axes else x
        stored, where = self.stored(x)
        gone = sorted({where[axis] for axis in axes})
        result = self._emit_one(op, stored, gone, keepdims=int(keep_dims))
        if not keep_dims:
            return self._without_axes(result, stored.shape, where, gone)
        return self.transpose(_shaped(result, [1 if a in gone else n for a, n in enumerate(stored.shape)]), where)

    def _without_axes(self, result: Symbol, before: Shape, where: Sequence[int], gone: Sequence[int]) -> Symbol:
        kept = [axis for axis in range(len(where)) if axis not in gone]
        result.shape = Shape(before[axis] for axis in kept)
        return self.transpose(result, [kept.index(axis) for axis in where if axis not in gone])

    def concat(self, parts: Sequence[Symbol], axis: int) -> Symbol:
        if len(parts) == 1:
            return parts[0]
        ranked = [part for part in parts if part.shape.rank is not None]
        if not ranked:
            return self.Concat(*parts, axis=axis)
        where = next((part.perm for part in parts if part.perm), tuple(range(len(ranked[0].shape))))
        stored = [self.transpose(part, invert(where)) for part in parts]
        total = sum(part.shape[where[axis]] for part in stored)
        result = self.Concat(*stored, axis=where[axis])
        return self.transpose(_shaped(result, stored[0].shape.replace(where[axis], total)), where)

    def split(self, x: Symbol, sizes: Sequence[int], axis: int) -> list[Symbol]:
        stored, where = self.stored(x)
        parts = self.emit("Split", [stored, list(sizes)], len(sizes), axis=where[axis])
        shapes = [stored.shape.replace(where[axis], size) for size in sizes]
        return [self.transpose(_shaped(part, shape), where) for part, shape in zip(parts, shapes, strict=True)]

    def slice(self, x: Symbol, axes: Sequence[int], starts: Any, stops: Any, steps: Sequence[int] = ()) -> Symbol:
        """Slice with ONNX's clamping. `starts` and `stops` are lists of ints, or int64 vectors."""
        if not axes:
            return x
        stored, where = self.stored(x)
        places, steps = [where[axis] for axis in axes], list(steps) or [1] * len(axes)
        sizes = list(stored.shape)
        for i, place in enumerate(places):
            is_static = sizes[place] is not UNKNOWN and not isinstance(starts, Symbol) and not isinstance(stops, Symbol)
            sizes[place] = len(range(known(sizes[place]))[starts[i] : stops[i] : steps[i]]) if is_static else UNKNOWN
        return self.transpose(_shaped(self.Slice(stored, starts, stops, places, steps), sizes), where)

    def pad(
        self, x: Symbol, pads: Sequence[Sequence[int]] | Symbol, value: Any = None, mode: str = "constant"
    ) -> Symbol:
        """Pad each axis by its (before, after) pair."""
        if isinstance(pads, Symbol) and pads.const is None:
            stored, where = self.stored(x)
            pairs = self.Gather(self.cast(pads, dtypes.int64), invert(where))
            amounts: Any = self.Reshape(self.Transpose(pairs, perm=[1, 0]), [-1])
            return self.transpose(self.Pad(stored, amounts, value, mode=mode), where)
        table = np.asarray(pads.value() if isinstance(pads, Symbol) else pads, np.int64).reshape(-1, 2)
        if not table.any():
            return x
        stored, where = self.stored(self.transpose(x, range(len(table))))
        table = table[list(invert(where))]
        sizes = [size + added for size, added in zip(stored.shape, table.sum(1).tolist(), strict=True)]
        return self.transpose(_shaped(self.Pad(stored, table.T.ravel(), value, mode=mode), sizes), where)

    def take(self, x: Symbol, indices: Symbol, axis: int) -> Symbol:
        """Gather along an axis, where negative indices count from the end."""
        if x.shape.rank is None or indices.shape.rank is None:
            return self.Gather(x, indices, axis=axis)
        stored, where = self.stored(x)
        place, count = where[normalize_axis(axis, len(where))], len(indices.shape)
        result = _shaped(self.Gather(stored, indices, axis=place), stored.shape.replace(place, *indices.shape))
        spread = [range(a, a + count) if a == place else [a if a < place else a + count - 1] for a in where]
        return self.transpose(result, [a for axes in spread for a in axes])

    def fail_if(self, is_bad: Symbol, x: Symbol) -> Symbol:
        """Return the numbers `x`, but make the engine fail first if any element of `is_bad` is set.

        ONNX clamps or wraps much that TensorFlow rejects. Where the engine fails, the cluster runs again on the
        kernels, and they give TensorFlow's answer or error. A file just fails; see `Op.export`.
        """
        faults = self.cast(self.stored(is_bad)[0] if is_bad.perm else is_bad, dtypes.int32)
        if faults.shape.rank != 0:
            faults = self.ReduceSum(faults, keepdims=0)
        return self.Add(x, _shaped(self.Gather(self.constant([0], x.dtype), faults), []))

    def nonnegative(self, indices: Symbol) -> Symbol:
        """Make the engine fail on a negative index, which it would count from the end."""
        if indices.dtype is not dtypes.int32:
            indices = self.cast(indices, dtypes.int64)
        if indices.const is not None and (indices.const >= 0).all():
            return indices
        return self.Where(self.Less(indices, 0), int(np.iinfo(indices.dtype.numpy).max), indices)


def _shaped(x: Symbol, dims: Shape | Sequence[Dim]) -> Symbol:
    x.shape = Shape(dims)
    return x
