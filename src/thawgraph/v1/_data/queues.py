"""Queues of tensors, which last across the runs of a session. An op waits while its queue is full or empty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.dimension import Dimension
from thawgraph.v1._core.dtypes import DType, as_dtype, int64
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._ops.sampling import seeds


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def _types(dtypes: Any) -> list[DType]:
    return [as_dtype(dtype).base_dtype for dtype in _listed(dtypes)]


def _shapes(shapes: Any, allow_open_sizes: bool = False) -> list[TensorShape] | None:
    """One shape may stand without a list around it."""
    if shapes is None:
        return None
    is_one = isinstance(shapes, TensorShape) or all(x is None or isinstance(x, int | Dimension) for x in shapes)
    listed = list(map(TensorShape, [shapes] if is_one else shapes))
    if not all(shape.is_fully_defined() or (allow_open_sizes and shape.rank is not None) for shape in listed):
        raise ValueError(
            f"a queue needs {'the ranks' if allow_open_sizes else 'all sizes'} of its shapes, not {listed}"
        )
    return listed


class QueueBase:
    """An element has one tensor for each of `dtypes`. Given `names`, it goes in and comes out as a dict."""

    def __init__(self, dtypes: Sequence[DType], shapes: Any, names: Any, queue_ref: Tensor) -> None:
        self.dtypes, self.queue_ref = list(dtypes), queue_ref
        self.shapes = list(map(TensorShape, [None] * len(dtypes) if shapes is None else shapes))
        self.names = None if names is None else _listed(names)
        if len(self.shapes) != len(dtypes) or (self.names is not None and len(self.names) != len(dtypes)):
            raise ValueError("a queue needs as many shapes and names as it has types")

    @property
    def name(self) -> str:
        return self.queue_ref.op.name

    def _op_name(self, name: str | None, verb: str) -> str:
        return name or f"{self.name.rpartition('/')[2]}_{verb}"

    def _components(self, values: Any) -> list[Tensor]:
        if isinstance(values, Mapping) != bool(self.names) or (self.names and sorted(values) != sorted(self.names)):
            raise ValueError(f"the queue takes {f'a dict of {self.names}' if self.names else 'a list of tensors'}")
        listed = [values[key] for key in self.names] if self.names else _listed(values)
        pairs = enumerate(zip(listed, self.dtypes, strict=False))  # as in TensorFlow, what is left over is dropped
        return [convert(value, dtype, f"component_{place}") for place, (value, dtype) in pairs]

    def enqueue(self, vals: Any, name: str | None = None) -> Operation:
        """Add one element."""
        with name_scope(self._op_name(name, "enqueue"), values=[self.queue_ref]) as scope:
            components = self._components(vals)
            for component, shape in zip(components, self.shapes, strict=False):
                component.shape.assert_is_compatible_with(shape)
            return raw.QueueEnqueueV2(self.queue_ref, components, name=scope)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Operation:
        """Add an element for each slice of the tensors along their first axis."""
        with name_scope(self._op_name(name, "EnqueueMany"), values=[self.queue_ref]) as scope:
            components = self._components(vals)
            for component, shape in zip(components, self.shapes, strict=False):
                component.shape.with_rank_at_least(1)[1:].assert_is_compatible_with(shape)
            return raw.QueueEnqueueManyV2(self.queue_ref, components, name=scope)

    def _take(self, verb: str, name: str | None, *count: Any) -> Any:
        build = getattr(raw, f"Queue{verb}V2")
        parts = build(self.queue_ref, *count, component_types=self.dtypes, name=self._op_name(name, verb))
        return dict(zip(self.names, parts, strict=True)) if self.names else parts[0] if len(parts) == 1 else parts

    def dequeue(self, name: str | None = None) -> Any:
        """Take one element. A queue that is closed and empty raises `OutOfRangeError`."""
        return self._take("Dequeue", name)

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        """Take `n` elements, stacked."""
        return self._take("DequeueMany", name, n)

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        """Take `n` elements, or the fewer that a closed queue has left."""
        return self._take("DequeueUpTo", name, n)

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Operation:
        """Refuse further elements."""
        name = self._op_name(name, "Close")
        return raw.QueueCloseV2(self.queue_ref, cancel_pending_enqueues=cancel_pending_enqueues, name=name)

    def is_closed(self, name: str | None = None) -> Tensor:
        return raw.QueueIsClosedV2(self.queue_ref, name=self._op_name(name, "Is_Closed"))

    def size(self, name: str | None = None) -> Tensor:
        return raw.QueueSizeV2(self.queue_ref, name=self._op_name(name, "Size"))


class FIFOQueue(QueueBase):
    """Gives its elements in the order in which they came."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str | None = "fifo_queue",
    ) -> None:
        types, shapes = _types(dtypes), _shapes(shapes)
        settings = {"capacity": capacity, "shared_name": shared_name, "name": name}
        super().__init__(types, shapes, names, raw.FIFOQueueV2(component_types=types, shapes=shapes, **settings))


class PaddingFIFOQueue(QueueBase):
    """A `FIFOQueue` whose shapes may leave sizes open. A batch is padded with zeros to its largest element."""

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "padding_fifo_queue",
    ) -> None:
        types, shapes = _types(dtypes), _shapes(shapes, allow_open_sizes=True)
        settings = {"capacity": capacity, "shared_name": shared_name, "name": name}
        super().__init__(types, shapes, names, raw.PaddingFIFOQueueV2(component_types=types, shapes=shapes, **settings))


class RandomShuffleQueue(QueueBase):
    """Gives its elements in random order, and until it is closed keeps `min_after_dequeue` of them."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        types, shapes = _types(dtypes), _shapes(shapes)
        settings = {"capacity": capacity, "min_after_dequeue": min_after_dequeue, "shared_name": shared_name}
        handle = raw.RandomShuffleQueueV2(component_types=types, shapes=shapes, name=name, **settings, **seeds(seed))
        super().__init__(types, shapes, names, handle)


class PriorityQueue(QueueBase):
    """Each element starts with an int64 priority, and the smallest comes out first."""

    def __init__(
        self,
        capacity: int,
        types: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "priority_queue",
    ) -> None:
        types, shapes = _types(types), _shapes(shapes)
        settings = {"capacity": capacity, "shared_name": shared_name, "name": name}
        handle = raw.PriorityQueueV2(component_types=types, shapes=shapes or [], **settings)
        super().__init__([int64, *types], shapes and [(), *shapes], names, handle)
