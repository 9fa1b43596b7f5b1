"""The ops that take elements out of a dataset: iterators, and reductions to one element."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import Array, DType
from thawgraph.errors import FailedPreconditionError, InvalidArgumentError, OutOfRangeError
from thawgraph.ir.context import Context
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import FunctionRef
from thawgraph.ir.registry import op
from thawgraph.ops.control_flow.optionals import Optional
from thawgraph.ops.datasets.common import SOURCE, Dataset, Element, Item, Items, opened, scalar
from thawgraph.shapes import SCALAR, Shape

_NEXT = "iterator: resource -> components: *output_types"


class Iterator:
    """A place in a dataset. Any number of threads may take elements from it."""

    def __init__(self, name: str, types: Sequence[DType], factory: Callable[[], Dataset] | None = None) -> None:
        self.name, self.types, self._factory = name, tuple(types), factory
        self._items: Items | None = None
        self._lock = threading.RLock()  # a pipeline that asks its own iterator then fails, and does not wait for ever

    def start(self, dataset: Dataset) -> None:
        self._items = opened(dataset)

    def cancel(self) -> None:
        """Let go of the pipeline, which closes its files and ends its threads."""
        self._items = self._factory = None

    def next(self) -> Element | None:
        with self._lock:
            if self._items is None and self._factory is not None:
                self.start(self._factory())
            if (items := self._items) is None:
                raise FailedPreconditionError(
                    f"the iterator {self.name!r} has not been initialized. Run its initializer, or feed this node's"
                    " outputs"
                )
            try:
                item = next(items, None)
            except BaseException as error:
                # The pipeline is broken, which later calls must not take for the end of the data.
                interrupted = FailedPreconditionError(f"the iterator {self.name!r} was interrupted; initialise it anew")
                if self._items is items:
                    self._items = itertools.repeat(error if isinstance(error, Exception) else interrupted)
                raise
        return None if item is None else _raising(item)


def _raising(item: Item) -> Element:
    if isinstance(item, Exception):
        raise item
    return item


def _iterator(handle: object) -> Iterator:
    if not isinstance(handle, Iterator):
        raise InvalidArgumentError(f"expected an iterator, but got a {type(handle).__name__}")
    return handle


def _as_declared(element: Element, types: Sequence[DType], shapes: Sequence[Shape]) -> list[Any]:
    """Plans rely on the declared shapes, so an element that breaks them must not pass."""
    if len(element) != len(types):
        raise InvalidArgumentError(f"expected {len(types)} components, but the dataset gave {len(element)}")
    for place, (part, dtype, shape) in enumerate(zip(element, types, shapes, strict=True)):
        if not dtype.is_handle and not (
            isinstance(part, np.ndarray) and part.dtype == dtype.numpy and shape.admits(part.shape)
        ):
            given = f"{part.dtype}{list(part.shape)}" if isinstance(part, np.ndarray) else type(part).__name__
            raise InvalidArgumentError(f"component {place} is declared as {dtype}{shape}, but the dataset gave {given}")
    return list(element)


@op("Iterator IteratorV2", "-> handle: resource", state="handle", ignored="output_shapes")
def iterator(*, ctx: Context, shared_name: str, container: str, output_types: tuple[DType, ...]) -> Iterator:
    return ctx.shared("iterator", container, shared_name, lambda: Iterator(ctx.node_name, output_types))


@op("AnonymousIterator AnonymousIteratorV3", "-> handle: resource", state="fresh", ignored="output_shapes")
def anonymous_iterator(*, ctx: Context, output_types: tuple[DType, ...]) -> Iterator:
    return Iterator(ctx.node_name, output_types)


@op("OneShotIterator", "-> handle: resource", state="handle", ignored="output_shapes")
def one_shot_iterator(
    *,
    ctx: Context,
    dataset_factory: FunctionRef,
    output_types: tuple[DType, ...],
    container: str = "",
    shared_name: str = "",
) -> Iterator:
    def create() -> Iterator:
        return Iterator(ctx.node_name, output_types, lambda: ctx.function(dataset_factory)(())[0])

    return ctx.shared("iterator", container, shared_name, create)


@op("MakeIterator", "dataset: variant, iterator: resource ->", state="writes")
def make_iterator(dataset: Dataset, handle: Iterator) -> None:
    _iterator(handle).start(dataset)


@op("IteratorGetNext IteratorGetNextSync", _NEXT, state="writes")
def get_next(handle: Iterator, *, output_types: tuple[DType, ...], output_shapes: tuple[Shape, ...]) -> list[Any]:
    if (element := _iterator(handle).next()) is None:
        raise OutOfRangeError("End of sequence")  # programs look for these very words
    return _as_declared(element, output_types, output_shapes)


@op("IteratorGetNextAsOptional", "iterator: resource -> optional: variant", state="writes")
def get_next_as_optional(
    handle: Iterator, *, output_types: tuple[DType, ...], output_shapes: tuple[Shape, ...]
) -> Optional:
    element = _iterator(handle).next()
    return Optional(None if element is None else _as_declared(element, output_types, output_shapes))


def _by_string_handle(ctx: Context) -> dict[bytes, Iterator]:
    return ctx.shared("string handles", "", "iterators", dict)


@op("IteratorToStringHandle", "resource_handle: resource -> string_handle: string", state="writes")
def to_string_handle(handle: Iterator, *, ctx: Context) -> bytes:
    text = f"{_iterator(handle).name}@{id(handle):x}".encode()
    _by_string_handle(ctx)[text] = handle
    return text


@op(
    "IteratorFromStringHandle IteratorFromStringHandleV2",
    "string_handle: string -> resource_handle: resource",
    state="reads",
    ignored="output_shapes",
)
def from_string_handle(text: Array, *, ctx: Context, output_types: tuple[DType, ...] = ()) -> Iterator:
    if (found := _by_string_handle(ctx).get(scalar(text, "string_handle"))) is None:
        raise InvalidArgumentError(f"{text.item()!r:.80} is not the handle of an iterator of this session")
    if output_types and output_types != found.types:
        raise InvalidArgumentError(f"the iterator {found.name!r} gives {list(found.types)}, not {list(output_types)}")
    return found


@op("DatasetToSingleElement", "dataset: variant -> components: *output_types", state="writes", ignored="metadata")
def single_element(dataset: Dataset, *, output_types: tuple[DType, ...], output_shapes: tuple[Shape, ...]) -> list[Any]:
    elements = list(map(_raising, itertools.islice(opened(dataset), 2)))
    if len(elements) != 1:
        raise InvalidArgumentError(f"the dataset must have one element, but has {'more' if elements else 'none'}")
    return _as_declared(elements[0], output_types, output_shapes)


@op(
    "ReduceDataset",
    f"{SOURCE}, initial_state: *Tstate, other_arguments: *Targuments -> components: *output_types",
    state="writes",
    ignored="metadata use_inter_op_parallelism",
)
def reduce(
    dataset: Dataset,
    state: list[Any],
    captured: list[Any],
    *,
    ctx: Context,
    f: FunctionRef,
    output_types: tuple[DType, ...],
    output_shapes: tuple[Shape, ...],
) -> list[Any]:
    function = ctx.function(f)
    for item in opened(dataset):
        state = function([*state, *_raising(item), *captured])
    return _as_declared(state, output_types, output_shapes)


@get_next.shape
@single_element.shape
@reduce.shape
def _(*inputs: Facts, output_types: tuple[DType, ...], output_shapes: tuple[Shape, ...]) -> list[Shape]:
    if len(output_types) != len(output_shapes):
        raise InvalidArgumentError(f"{len(output_types)} components cannot have {len(output_shapes)} shapes")
    return list(output_shapes)


for _declared in (anonymous_iterator, get_next_as_optional, to_string_handle, from_string_handle):
    _declared.shape(lambda *inputs: SCALAR)
