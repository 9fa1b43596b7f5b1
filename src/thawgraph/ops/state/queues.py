"""TF1's queue ops. The first versions name a queue by a string and the second by a resource; both are one here."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.context import Context
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.ops.state.elements import every_index
from thawgraph.ops.state.queues_storage import PriorityQueue, Queue, ShuffleQueue
from thawgraph.shapes import ANY_SHAPE, SCALAR, UNKNOWN, Shape

_ENQUEUE = "handle: handle, components: *Tcomponents ->"
_DEQUEUE_BATCH = "handle: handle, n: int32 -> components: *component_types"


def _shared(ctx: Context, container: str, shared_name: str, create: Callable[[str], Queue]) -> Queue:
    def make() -> Queue:
        queue = create(shared_name or ctx.node_name)
        queue.blocking = ctx.may_wait
        return queue

    return ctx.shared("queue", container, shared_name, make)


@op("FIFOQueue FIFOQueueV2", "-> handle: handle", state="handle")
def fifo_queue(
    *,
    ctx: Context,
    component_types: tuple[DType, ...],
    shapes: tuple[Shape, ...] = (),
    capacity: int = -1,
    container: str = "",
    shared_name: str = "",
) -> Queue:
    return _shared(ctx, container, shared_name, lambda name: Queue(name, component_types, shapes, capacity))


@op("PaddingFIFOQueue PaddingFIFOQueueV2", "-> handle: handle", state="handle")
def padding_queue(
    *,
    ctx: Context,
    component_types: tuple[DType, ...],
    shapes: tuple[Shape, ...] = (),
    capacity: int = -1,
    container: str = "",
    shared_name: str = "",
) -> Queue:
    if not shapes or ANY_SHAPE in shapes:
        raise InvalidArgumentError(
            f"a padding queue needs the rank of each component, but has the shapes {list(shapes)}"
        )
    return _shared(ctx, container, shared_name, lambda name: Queue(name, component_types, shapes, capacity))


@op("RandomShuffleQueue RandomShuffleQueueV2", "-> handle: handle", state="handle")
def shuffle_queue(
    *,
    ctx: Context,
    component_types: tuple[DType, ...],
    shapes: tuple[Shape, ...] = (),
    capacity: int = -1,
    min_after_dequeue: int = 0,
    seed: int = 0,
    seed2: int = 0,
    container: str = "",
    shared_name: str = "",
) -> Queue:
    def create(name: str) -> Queue:
        return ShuffleQueue(name, component_types, shapes, capacity, min_after_dequeue, (seed, seed2))

    return _shared(ctx, container, shared_name, create)


@op("PriorityQueue PriorityQueueV2", "-> handle: handle", state="handle")
def priority_queue(
    *,
    ctx: Context,
    component_types: tuple[DType, ...] = (),
    shapes: tuple[Shape, ...],
    capacity: int = -1,
    container: str = "",
    shared_name: str = "",
) -> Queue:
    all_types, all_shapes = (dtypes.int64, *component_types), (SCALAR, *shapes) if shapes else ()
    return _shared(ctx, container, shared_name, lambda name: PriorityQueue(name, all_types, all_shapes, capacity))


@op("FakeQueue", "resource: resource -> handle: handle", state="reads")
def fake_queue(queue: Queue) -> Queue:
    return queue


def _checked(handle: object, types: Sequence[DType] | None = None) -> Queue:
    if not isinstance(handle, Queue):
        raise InvalidArgumentError(f"expected a queue, but got a {type(handle).__name__}")
    if types is not None and tuple(types) != handle.types:
        raise InvalidArgumentError(f"queue {handle.name!r} holds {list(handle.types)}, not {list(types)}")
    return handle


def _check_shapes(queue: Queue, shapes: Sequence[tuple[int, ...]]) -> None:
    if not all(map(Shape.admits, queue.shapes, shapes)):
        raise InvalidArgumentError(
            f"queue {queue.name!r} holds the shapes {list(queue.shapes)}, not {list(map(list, shapes))}"
        )


@op("QueueEnqueue QueueEnqueueV2", _ENQUEUE, state="writes", ignored="timeout_ms")
def enqueue(handle: Queue, components: list[Array], *, Tcomponents: tuple[DType, ...]) -> None:
    queue = _checked(handle, Tcomponents)
    element = tuple(map(np.array, components))  # copies, because the caller may reuse what it fed
    _check_shapes(queue, [part.shape for part in element])
    queue.enqueue([element])


@op("QueueEnqueueMany QueueEnqueueManyV2", _ENQUEUE, state="writes", ignored="timeout_ms")
def enqueue_many(handle: Queue, components: list[Array], *, Tcomponents: tuple[DType, ...]) -> None:
    queue = _checked(handle, Tcomponents)
    _check_shapes(queue, [batch.shape[1:] for batch in components])
    queue.enqueue([tuple(batch[row, ...].copy() for batch in components) for row in every_index(len(components[0]))])


@enqueue_many.shape
def _(handle: Facts, components: list[Facts]) -> None:
    batch = Shape.of_rank(1)
    for component in components:
        batch = batch.merge(component.shape.with_min_rank(1)[:1])


@op(
    "QueueDequeue QueueDequeueV2",
    "handle: handle -> components: *component_types",
    state="writes",
    ignored="timeout_ms",
)
def dequeue(handle: Queue, *, component_types: tuple[DType, ...]) -> list[Array]:
    return list(_checked(handle, component_types).dequeue(1)[0])


@dequeue.shape
def _element_shapes(handle: Facts, *, component_types: tuple[DType, ...]) -> list[Shape]:
    queue = getattr(handle, "resource", None)
    is_known = isinstance(queue, Queue) and len(queue.shapes) == len(component_types)
    return list(queue.shapes) if queue is not None and is_known else [ANY_SHAPE] * len(component_types)


def _dequeue_batch(queue: Queue, count: Array, allow_fewer: bool) -> list[Array]:
    if not queue.shapes:
        raise InvalidArgumentError(f"queue {queue.name!r} was made without shapes, so it cannot give batches")
    if count < 0:
        raise InvalidArgumentError(f"cannot dequeue {count} elements")
    return queue.stack(queue.dequeue(int(count), allow_fewer=allow_fewer))


@op("QueueDequeueMany QueueDequeueManyV2", _DEQUEUE_BATCH, state="writes", ignored="timeout_ms")
def dequeue_many(handle: Queue, count: Array, *, component_types: tuple[DType, ...]) -> list[Array]:
    return _dequeue_batch(_checked(handle, component_types), count, allow_fewer=False)


@op("QueueDequeueUpTo QueueDequeueUpToV2", _DEQUEUE_BATCH, state="writes", ignored="timeout_ms")
def dequeue_up_to(handle: Queue, count: Array, *, component_types: tuple[DType, ...]) -> list[Array]:
    return _dequeue_batch(_checked(handle, component_types), count, allow_fewer=True)


@dequeue_up_to.shape
def _batch_shapes(handle: Facts, count: Facts, *, component_types: tuple[DType, ...]) -> list[Shape]:
    count.shape.with_rank(0)
    shapes = _element_shapes(handle, component_types=component_types)
    return [shape if shape.rank is None else Shape((UNKNOWN, *shape)) for shape in shapes]


@dequeue_many.shape
def _(handle: Facts, count: Facts, *, component_types: tuple[DType, ...]) -> list[Shape]:
    shapes = _batch_shapes(handle, count, component_types=component_types)
    return [shape if shape.rank is None else shape.replace(0, count.scalar()) for shape in shapes]


@op("QueueClose QueueCloseV2", "handle: handle ->", state="writes")
def close(handle: Queue, *, cancel_pending_enqueues: bool = False) -> None:
    _checked(handle).close(cancel_pending_enqueues)


@op("QueueSize QueueSizeV2", "handle: handle -> size: int32", state="reads")
def size(handle: Queue) -> int:
    return len(_checked(handle))


@op("QueueIsClosed QueueIsClosedV2", "handle: handle -> is_closed: bool", state="reads")
def is_closed(handle: Queue) -> bool:
    return _checked(handle).is_closed


for _declared in (
    fifo_queue,
    padding_queue,
    shuffle_queue,
    priority_queue,
    fake_queue,
    enqueue,
    close,
    size,
    is_closed,
):
    _declared.shape(lambda *inputs: SCALAR)
