"""Iterators, which hand a dataset's elements to the rest of a graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.seeds import get_seed
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._data import specs, structure
from thawgraph.v1._data.functions import as_factory

if TYPE_CHECKING:
    from thawgraph.v1._data.dataset import Dataset


class Optional:
    """An element, or nothing where the iterator had reached its end."""

    def __init__(self, variant: Tensor, element_spec: Any) -> None:
        self._variant, self.element_spec = variant, element_spec

    def has_value(self, name: str | None = None) -> Tensor:
        return raw.OptionalHasValue(self._variant, name=name)

    def get_value(self, name: str | None = None) -> Any:
        parts = raw.OptionalGetValue(self._variant, name=name, **specs.declared(self.element_spec))
        return specs.from_tensors(self.element_spec, parts)


class Iterator(specs.HasElements):
    """A place in a dataset. Each run of what `get_next` returns moves it on."""

    def __init__(
        self,
        iterator_resource: Tensor,
        initializer: Operation | None,
        output_types: Any,
        output_shapes: Any,
        output_classes: Any,
    ) -> None:
        self._iterator_resource, self._initializer = iterator_resource, initializer
        self._spec = specs.spec_from_parts(output_types, output_shapes, output_classes)
        self._string_handle = raw.IteratorToStringHandle(iterator_resource)

    @staticmethod
    def from_structure(
        output_types: Any, output_shapes: Any = None, shared_name: str | None = None, output_classes: Any = None
    ) -> Iterator:
        """Return an iterator that `make_initializer` can point at any dataset of such elements."""
        declared = specs.declared(specs.spec_from_parts(output_types, output_shapes, output_classes))
        resource = raw.IteratorV2(shared_name=shared_name or "", container="", **declared)
        return Iterator(resource, None, output_types, output_shapes, output_classes)

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> Iterator:
        """Return an iterator that stands for whichever one the handle names in a run."""
        declared = specs.declared(specs.spec_from_parts(output_types, output_shapes, output_classes))
        resource = raw.IteratorFromStringHandleV2(convert(string_handle, dtypes.string), **declared)
        return Iterator(resource, None, output_types, output_shapes, output_classes)

    @property
    def initializer(self) -> Operation:
        """The operation that starts the iterator, or starts it again."""
        if self._initializer is None:
            raise ValueError("this iterator has no initializer. Use make_initializer or make_initializable_iterator")
        return self._initializer

    def make_initializer(self, dataset: Dataset, name: str | None = None) -> Operation:
        """Return an operation that points the iterator at the start of a dataset."""
        pairs = zip(structure.flatten(self._spec), structure.flatten_up_to(self._spec, dataset._spec), strict=True)
        if not all(ours.is_compatible_with(theirs) for ours, theirs in pairs):
            raise TypeError(f"the iterator gives {self._spec}, but the dataset has {dataset._spec}")
        with name_scope(name, "make_initializer", [self._iterator_resource]) as scope:
            return raw.MakeIterator(dataset._variant_tensor, self._iterator_resource, name=scope)

    def get_next(self, name: str | None = None) -> Any:
        """Return the next element. At the end, running it raises `OutOfRangeError`."""
        parts = raw.IteratorGetNext(self._iterator_resource, name=name, **specs.declared(self._spec))
        return specs.from_tensors(self._spec, parts)

    def get_next_as_optional(self) -> Optional:
        """Return the next element, if there is one."""
        return Optional(
            raw.IteratorGetNextAsOptional(self._iterator_resource, **specs.declared(self._spec)), self._spec
        )

    def string_handle(self, name: str | None = None) -> Tensor:
        """Return a string to feed to an iterator made by `from_string_handle`."""
        return self._string_handle if name is None else raw.IteratorToStringHandle(self._iterator_resource, name=name)


def _over(dataset: Dataset, resource: Tensor, initializer: Operation | None) -> Iterator:
    return Iterator(resource, initializer, dataset.output_types, dataset.output_shapes, dataset.output_classes)


def make_one_shot_iterator(dataset: Dataset) -> Iterator:
    """Return an iterator that needs no initializer. The dataset may use no placeholder, variable or table."""
    factory, holds_imported_nodes = as_factory(dataset._variant_tensor)
    graph = dataset._variant_tensor.graph
    with graph.as_default():
        get_seed(None)  # TensorFlow spends one of the graph's seeds here, which shifts those of later random ops
        resource = raw.OneShotIterator(dataset_factory=factory, **specs.declared(dataset._spec))
    if holds_imported_nodes:  # their copies stay confined
        graph._imported.add(resource.op.name)
    return _over(dataset, resource, None)


def make_initializable_iterator(dataset: Dataset, shared_name: str | None = None) -> Iterator:
    """Return an iterator that starts, with the feeds of that run, whenever its `initializer` is run."""
    with dataset._graph.as_default():
        resource = raw.IteratorV2(shared_name=shared_name or "", container="", **specs.declared(dataset._spec))
    return _over(dataset, resource, raw.MakeIterator(dataset._variant_tensor, resource))
