"""The queues behind TF1's queue ops. Each element is a tuple of arrays, one for each component."""

from __future__ import annotations

import collections
import contextlib
import functools
import heapq
import threading
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from thawgraph import limits
from thawgraph.dtypes import Array, DType
from thawgraph.errors import CancelledError, DeadlineExceededError, InvalidArgumentError, OutOfRangeError
from thawgraph.ops.arrays.common import zero
from thawgraph.ops.random.streams import random_words
from thawgraph.ops.state.elements import padded_stack
from thawgraph.shapes import Shape

Element: TypeAlias = tuple[Array, ...]


class Queue:
    """A first-in, first-out queue that any number of threads may use.

    Nothing fills or drains the queue of a loaded model, so an op that would have to wait raises an error.
    A program whose other threads use the queue sets `blocking`.
    """

    def __init__(self, name: str, types: Sequence[DType], shapes: Sequence[Shape], capacity: int) -> None:
        if shapes and len(shapes) != len(types):
            raise InvalidArgumentError(f"a queue of {len(types)} components cannot have {len(shapes)} shapes")
        self.name, self.types, self.shapes = name, tuple(types), tuple(shapes)
        self.capacity = capacity if capacity >= 0 else float("inf")
        self.blocking = False
        self._elements: MutableSequence[Element] = collections.deque()
        self._changed = threading.Condition()
        # One op at a time on either end, so that batches stay together while their op waits.
        self._busy_ends: set[str] = set()
        self._closing = self._cancelled = self._abandoned = False
        self._pending_enqueues = 0

    def __len__(self) -> int:
        return len(self._elements)

    @property
    def is_closed(self) -> bool:
        """Whether nothing more can arrive. Enqueues that were already waiting at `close` still finish."""
        with self._changed:
            return self._cancelled or (self._closing and not self._pending_enqueues)

    def close(self, cancel_pending_enqueues: bool = False) -> None:
        with self._changed:
            self._closing = True
            self._cancelled |= cancel_pending_enqueues
            self._changed.notify_all()

    def cancel(self) -> None:
        """Fail every op that waits, now or later. It is for the end of a session."""
        with self._changed:
            self._abandoned = True
            self._changed.notify_all()

    def _wait_for(self, is_ready: Callable[[], bool]) -> None:
        self._changed.wait_for(lambda: is_ready() or self._abandoned, limits.current().seconds_left())
        if is_ready():
            return
        if self._abandoned:
            raise CancelledError(f"the session was closed while this op waited for queue {self.name!r}")
        raise DeadlineExceededError(f"the run's time ran out while it waited for queue {self.name!r}")

    @contextlib.contextmanager
    def _turn(self, end: str) -> Iterator[None]:
        with self._changed:
            self._wait_for(lambda: end not in self._busy_ends)
            self._busy_ends.add(end)
            try:
                yield
            finally:
                self._busy_ends.remove(end)
                self._changed.notify_all()

    def enqueue(self, elements: Sequence[Element]) -> None:
        with self._changed:
            if self._closing:
                raise CancelledError(f"queue {self.name!r} is closed")
            self._pending_enqueues += 1
        try:
            with self._turn("in"):
                self._put_all(elements)
        finally:
            with self._changed:
                self._pending_enqueues -= 1
                self._changed.notify_all()

    def _put_all(self, elements: Sequence[Element]) -> None:
        if not self.blocking and len(self) + len(elements) > self.capacity:
            raise OutOfRangeError(
                f"queue {self.name!r} holds {len(self)} of at most {self.capacity} elements and has no room for"
                f" {len(elements)} more; dequeue some first"
            )
        for element in elements:
            self._wait_for(lambda: self._cancelled or len(self) < self.capacity)
            if self._cancelled:
                raise CancelledError(f"queue {self.name!r} was closed during the enqueue")
            self._put(element)
            self._changed.notify_all()

    def dequeue(self, count: int, *, allow_fewer: bool = False) -> list[Element]:
        """Take `count` elements. With `allow_fewer`, a closed queue gives whatever it has left."""
        taken: list[Element] = []
        with self._turn("out"):
            if count and not (self.blocking or self.is_closed) and self._available() < count:
                raise OutOfRangeError(
                    f"queue {self.name!r} can give {max(self._available(), 0)} of the {count} elements wanted, and"
                    " nothing is filling it. Feed this node's outputs, or run the queue's enqueue op first"
                )
            while len(taken) < count:
                try:
                    self._wait_for(functools.partial(self._can_go_on, count - len(taken)))
                except (DeadlineExceededError, KeyboardInterrupt):
                    self._put_back(taken)
                    raise
                left = len(taken) + len(self)
                if self.is_closed and left < count:
                    if not (allow_fewer and left):
                        self._put_back(taken)
                        raise OutOfRangeError(
                            f"queue {self.name!r} is closed, with {left} of the {count} elements wanted"
                        )
                    count = left
                    continue
                taken.append(self._take())
                self._changed.notify_all()
        return taken

    def stack(self, elements: Sequence[Element]) -> list[Array]:
        """Join elements into one batch for each component. Sizes that the queue leaves open are padded with zeros."""
        batches = []
        for component, (dtype, shape) in enumerate(zip(self.types, self.shapes, strict=True)):
            parts = [element[component] for element in elements]
            sizes = [
                size if isinstance(size, int) else max((part.shape[axis] for part in parts), default=0)
                for axis, size in enumerate(shape)
            ]
            batches.append(padded_stack(parts, sizes, zero(dtype.numpy)))
        return batches

    def _can_go_on(self, wanted: int) -> bool:
        return self.is_closed or self._can_start(wanted)

    def _available(self) -> int:
        return len(self)

    def _can_start(self, wanted: int) -> bool:
        """A batch is taken as its elements arrive, so it may be larger than the capacity."""
        return self._available() > 0

    def _put(self, element: Element) -> None:
        self._elements.append(element)

    def _put_back(self, elements: Sequence[Element]) -> None:
        for element in reversed(elements):
            self._elements.insert(0, element)

    def _take(self) -> Element:
        element = self._elements[0]
        del self._elements[0]
        return element


class ShuffleQueue(Queue):
    """Gives its elements in random order: with a seed, in TensorFlow's. While open, it holds `reserve` of them back."""

    def __init__(
        self,
        name: str,
        types: Sequence[DType],
        shapes: Sequence[Shape],
        capacity: int,
        reserve: int,
        seeds: tuple[int, int],
    ) -> None:
        super().__init__(name, types, shapes, capacity)
        if not 0 <= reserve < self.capacity:
            raise InvalidArgumentError(f"min_after_dequeue must be in [0, {self.capacity}), but is {reserve}")
        self._elements, self._reserve, self._words = [], reserve, random_words(*seeds)

    def _available(self) -> int:
        return len(self) - self._reserve

    def _take(self) -> Element:
        elements, chosen = self._elements, next(self._words) % len(self)
        elements[chosen], elements[-1] = elements[-1], elements[chosen]
        return elements.pop()


@dataclass(order=True)
class _Ranked:
    priority: int
    element: Element = field(compare=False)


class PriorityQueue(Queue):
    """Gives the element with the smallest first component first."""

    def __init__(self, name: str, types: Sequence[DType], shapes: Sequence[Shape], capacity: int) -> None:
        super().__init__(name, types, shapes, capacity)
        self._heap: list[_Ranked] = []

    def __len__(self) -> int:
        return len(self._heap)

    def _can_start(self, wanted: int) -> bool:
        """Only a batch that is taken at once is sorted."""
        return len(self) >= wanted

    def _put(self, element: Element) -> None:
        heapq.heappush(self._heap, _Ranked(element[0].item(), element))

    def _put_back(self, elements: Sequence[Element]) -> None:
        for element in elements:
            self._put(element)

    def _take(self) -> Element:
        return heapq.heappop(self._heap).element
