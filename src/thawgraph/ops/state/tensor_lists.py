"""TF2's TensorLists: immutable sequences that travel as variants."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.builder import Builder
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Value
from thawgraph.ir.registry import composite, op
from thawgraph.ops.state import elements, tensor_list_gradients as gradients
from thawgraph.shapes import ANY_SHAPE, SCALAR, UNKNOWN, NotKnown, Shape


class TensorList:
    """A persistent list. A loop makes a new version on every step, so that must not copy the elements.

    The version used last owns the one dict of elements. Each other version holds the changes that
    lead to it from its neighbour, and takes the dict back if it is ever used again.
    """

    def __init__(self, dtype: DType, shape: Shape, size: int = 0, items: Iterable[Any] = (), limit: int = -1) -> None:
        self.dtype, self.shape, self.size, self.limit = dtype, shape, size, limit
        self._items: dict[int, Any] = dict(enumerate(items))
        self._neighbour: TensorList | None = None
        self._lock = threading.RLock()

    def _take_elements(self) -> dict[int, Any]:
        path = [self]
        while path[-1]._neighbour is not None:
            path.append(path[-1]._neighbour)
        for owner, heir in zip(path[:0:-1], path[-2::-1], strict=True):
            owner._hand_over(heir, heir._items)
        return self._items

    def _hand_over(self, heir: TensorList, changes: dict[int, Any]) -> None:
        items = self._items
        self._items, self._neighbour = {index: items.get(index) for index in changes}, heir
        items.update(changes)
        heir._items, heir._neighbour = items, None

    def changed(self, changes: dict[int, Any], size: int) -> TensorList:
        """Return a new version. An element that is None was never written."""
        for item in changes.values():
            if isinstance(item, np.ndarray):
                if item.dtype != self.dtype.numpy:
                    raise InvalidArgumentError(f"the list holds {self.dtype}, not {item.dtype}")
                self.shape.merge(item.shape)
        heir = TensorList(self.dtype, self.shape, size, limit=self.limit)
        heir._lock = self._lock
        with self._lock:
            held = self._take_elements()
            dropped = range(size, self.size) if self.size - size <= len(held) else [i for i in held if i >= size]
            self._hand_over(heir, {**dict.fromkeys(dropped), **changes})
        return heir

    def stored(self, indices: Iterable[int]) -> list[Any]:
        with self._lock:
            items = self._take_elements()
            return [items.get(self._checked(index)) for index in indices]

    def all_stored(self) -> list[Any]:
        return self.stored(elements.every_index(self.size))

    def get(self, indices: Iterable[int], dtype: DType, shape: Shape) -> list[Any]:
        """Return elements, with zeros for those never written."""
        if dtype is not self.dtype:
            raise InvalidArgumentError(f"the list holds {self.dtype}, not {dtype}")
        found = self.stored(indices)
        if all(item is not None for item in found):
            return found
        shape = shape.merge(self.shape)
        for item in () if shape.is_static else self.all_stored():
            shape = shape if item is None else shape.merge(item.shape)
        blank = elements.zeros(dtype, shape, "an element was not written")
        return [blank if item is None else item for item in found]

    def __add__(self, other: TensorList) -> TensorList:
        """Gradients add lists up. An element that was never written counts as zero."""
        if self.size != other.size:
            raise InvalidArgumentError(f"cannot add lists of {self.size} and {other.size} elements")
        few, many = sorted((self, other), key=TensorList._written_at_most)  # a loop adds one element at a time
        with few._lock:
            terms = {index: item for index, item in few._take_elements().items() if item is not None}
        total = many.changed(
            dict(zip(terms, map(elements.add, many.stored(terms), terms.values()), strict=True)), self.size
        )
        total.shape = self.shape.merge(other.shape)
        return total

    def _written_at_most(self) -> int:
        with self._lock:
            return len(self._take_elements())

    def zeros_like(self) -> TensorList:
        return TensorList(self.dtype, self.shape, self.size, map(elements.zeros_like, self.all_stored()))

    def _checked(self, index: int) -> int:
        if not 0 <= index < self.size:
            raise InvalidArgumentError(f"index {index} is out of range for a list of {self.size} elements")
        return index


def _shape(encoded: Array) -> Shape:
    """Decode an element shape, in which -1 is an unknown size and a scalar is an unknown rank."""
    return Shape(UNKNOWN if size < 0 else size for size in encoded.tolist()) if encoded.ndim else ANY_SHAPE


def encoded_shape(shape: Shape) -> int | list[int]:
    return -1 if shape.rank is None else [size if isinstance(size, int) else -1 for size in shape]


def static_element_shape(encoded: Facts) -> Shape:
    try:
        return Shape(UNKNOWN if size < 0 else size for size in encoded.ints()) if encoded.shape.rank == 1 else ANY_SHAPE
    except NotKnown:
        return ANY_SHAPE


def _count(size: Array) -> int:
    if size.ndim or size < 0:
        raise InvalidArgumentError(f"the number of elements must be a scalar and not negative, but is {size.tolist()}")
    return int(size)


@op("EmptyTensorList", "element_shape: shape_type, max_num_elements: int32 -> handle: variant")
def empty(shape: Array, limit: Array, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, _shape(shape), limit=int(limit))


@op("TensorListReserve", "element_shape: shape_type, num_elements: int32 -> handle: variant")
def reserve(shape: Array, size: Array, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, _shape(shape), _count(size))


@op("TensorListFromTensor", "tensor: element_dtype, element_shape: shape_type -> output_handle: variant")
def from_tensor(x: Array, shape: Array, *, element_dtype: DType) -> TensorList:
    rows = elements.rows(x)
    _shape(shape).merge(x.shape[1:])
    return TensorList(element_dtype, _shape(shape), len(rows), rows)


@op("TensorListSplit", "tensor: element_dtype, element_shape: shape_type, lengths: int64 -> output_handle: variant")
def split(x: Array, shape: Array, lengths: Array, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, _shape(shape), len(lengths), elements.split(x, lengths))


@op(
    "TensorListScatterIntoExistingList",
    "input_handle: variant, tensor: element_dtype, indices: int32 -> output_handle: variant",
)
def scatter_into(items: TensorList, x: Array, indices: Array) -> TensorList:
    if (indices < 0).any():
        raise InvalidArgumentError(f"indices must not be negative, but one is {indices.min()}")
    return items.changed(dict(elements.paired(indices, x)), max(items.size, int(indices.max(initial=-1)) + 1))


_SCATTER = "tensor: element_dtype, indices: int32, element_shape: shape_type"


@op("TensorListScatterV2", f"{_SCATTER}, num_elements: int32 -> output_handle: variant")
def scatter(x: Array, indices: Array, shape: Array, size: Array, *, element_dtype: DType) -> TensorList:
    if size < -1 or (size >= 0 and (indices >= size).any()):
        raise InvalidArgumentError(f"cannot scatter to index {indices.max(initial=0)} of a list of {size} elements")
    return scatter_into(TensorList(element_dtype, _shape(shape), max(int(size), 0)), x, indices)


@composite("TensorListScatter", f"{_SCATTER} -> output_handle: variant")
def scatter_v1(b: Builder, x: Value, indices: Value, shape: Value) -> Value:
    return b.TensorListScatterV2(x, indices, shape, -1)


@op("TensorListSetItem", "input_handle: variant, index: int32, item: element_dtype -> output_handle: variant")
def set_item(items: TensorList, index: Array, item: Any, *, resize_if_index_out_of_bounds: bool = False) -> TensorList:
    if index < 0 or (index >= items.size and not resize_if_index_out_of_bounds):
        raise InvalidArgumentError(f"index {index} is out of range for a list of {items.size} elements")
    return items.changed({int(index): item}, max(items.size, int(index) + 1))


@op("TensorListPushBack", "input_handle: variant, tensor: element_dtype -> output_handle: variant")
def push_back(items: TensorList, item: Any) -> TensorList:
    if 0 <= items.limit <= items.size:
        raise InvalidArgumentError(f"the list is full at {items.limit} elements")
    return items.changed({items.size: item}, items.size + 1)


@op("TensorListPopBack", "input_handle: variant, element_shape: int32 -> output_handle: variant, tensor: element_dtype")
def pop_back(items: TensorList, shape: Array, *, element_dtype: DType) -> tuple[TensorList, Any]:
    (last,) = items.get([items.size - 1], element_dtype, _shape(shape))
    return items.changed({}, items.size - 1), last


@op("TensorListResize", "input_handle: variant, size: int32 -> output_handle: variant")
def resize(items: TensorList, size: Array) -> TensorList:
    return items.changed({}, _count(size))


@op("TensorListConcatLists", "input_a: variant, input_b: variant -> output: variant", ignored="element_dtype")
def concat_lists(a: TensorList, b: TensorList) -> TensorList:
    return a.changed(dict(enumerate(b.all_stored(), a.size)), a.size + b.size)


@op("TensorListLength", "input_handle: variant -> length: int32")
def length(items: TensorList) -> int:
    return items.size


for _scalar in (
    empty,
    reserve,
    from_tensor,
    split,
    scatter_into,
    scatter,
    set_item,
    push_back,
    resize,
    concat_lists,
    length,
):
    _scalar.shape(lambda *inputs: SCALAR)
pop_back.shape(lambda items, shape: (SCALAR, static_element_shape(shape)))


@op("TensorListElementShape", "input_handle: variant -> element_shape: shape_type")
def element_shape(items: TensorList) -> Any:
    return encoded_shape(items.shape)


element_shape.shape(lambda items: ANY_SHAPE)


@op("TensorListGetItem", "input_handle: variant, index: int32, element_shape: Tshape -> item: element_dtype")
def get_item(items: TensorList, index: Array, shape: Array, *, element_dtype: DType) -> Any:
    return items.get([int(index)], element_dtype, _shape(shape))[0]


get_item.shape(lambda items, index, shape: static_element_shape(shape))


@op("TensorListGather", "input_handle: variant, indices: int32, element_shape: int32 -> values: element_dtype")
def gather(items: TensorList, indices: Array, shape: Array, *, element_dtype: DType) -> Array:
    known = _shape(shape).merge(items.shape)
    stacked = elements.stack(items.get(indices.tolist(), element_dtype, known), element_dtype, known)
    known.merge(stacked.shape[1:])
    return stacked


gather.shape(lambda items, indices, shape: (*indices.shape.with_rank(1), *static_element_shape(shape)))


@op("TensorListStack", "input_handle: variant, element_shape: int32 -> tensor: element_dtype")
def stack(items: TensorList, shape: Array, *, element_dtype: DType, num_elements: int = -1) -> Array:
    if num_elements not in (-1, items.size):
        raise InvalidArgumentError(f"expected a list of {num_elements} elements, but it has {items.size}")
    return gather(items, np.arange(len(elements.every_index(items.size))), shape, element_dtype=element_dtype)


@stack.shape
def _(items: Facts, shape: Facts, *, num_elements: int) -> Shape:
    return Shape((UNKNOWN if num_elements < 0 else num_elements, *static_element_shape(shape)))


_CONCATENATED = "tensor: element_dtype, lengths: int64"


@op("TensorListConcatV2", f"input_handle: variant, element_shape: shape_type, leading_dims: int64 -> {_CONCATENATED}")
def concat(items: TensorList, shape: Array, leading: Array, *, element_dtype: DType) -> tuple[Array, Array]:
    known, stored = _shape(shape).merge(items.shape), items.all_stored()
    written = [item.shape for item in stored if item is not None]
    row = ANY_SHAPE if known.rank is None else known[1:]
    row = row.merge(written[0][1:]) if written else row
    heights = {size[0] for size in written if size}
    height = known[0] if known.dims and known[0] is not UNKNOWN else heights.pop() if len(heights) == 1 else UNKNOWN

    def unwritten(index: int) -> Array:
        rows = int(leading[index]) if height is UNKNOWN and index < leading.size else height
        return elements.zeros(
            element_dtype, Shape((rows, *row)) if row.is_static else row, "an element was not written"
        )

    parts = [unwritten(index) if item is None else item for index, item in enumerate(stored)]
    return elements.concatenate(parts, element_dtype, row)


concat.shape(lambda items, shape, leading: ((UNKNOWN, *static_element_shape(shape)[1:]), Shape.of_rank(1)))


@composite("TensorListConcat", f"input_handle: variant -> {_CONCATENATED}")
def concat_v1(
    b: Builder, items: Value, *, element_dtype: DType, element_shape: Shape = ANY_SHAPE
) -> tuple[Value, Value]:
    shape = b.constant(encoded_shape(element_shape), dtypes.int32)
    return b.TensorListConcatV2(items, shape, [], element_dtype=element_dtype)


from_tensor.grad("tensor")(gradients.from_tensor)
split.grad("tensor")(gradients.split)
scatter.grad("tensor")(gradients.scatter)
scatter_into.grad("input_handle", "tensor")(gradients.scatter_into)
set_item.grad("input_handle", "item")(gradients.set_item)
push_back.grad("input_handle", "tensor")(gradients.push_back)
pop_back.grad("input_handle")(gradients.pop_back)
resize.grad("input_handle")(gradients.resize)
get_item.grad("input_handle")(gradients.get_item)
gather.grad("input_handle")(gradients.gather)
stack.grad("input_handle")(gradients.stack)
concat.grad("input_handle")(gradients.concat)
for _constant in (empty, reserve, concat_lists, length, element_shape):
    _constant.no_grad()
