"""What is known of the parts of an element, and how each part travels through a dataset as one tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.composites import SparseTensor, convert_to_tensor_or_sparse_tensor
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._data.structure import flatten, map_leaves, pack


class _Spec:
    value_type: Any

    def __init__(self, shape: Any, dtype: Any) -> None:
        self.shape, self.dtype = TensorShape(shape), dtypes.as_dtype(dtype).base_dtype

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value could fit both this and the other spec, or whether the given value fits."""
        is_spec = isinstance(spec_or_value, _Spec | DatasetSpec)
        other = spec_or_value if is_spec else spec_of(as_component(spec_or_value))
        return type(other) is type(self) and other.dtype == self.dtype and self.shape.is_compatible_with(other.shape)

    def _with_shape(self, shape: TensorShape) -> Any:
        return type(self)(shape, self.dtype)

    def _batched(self, size: int | None) -> Any:
        return self._with_shape(TensorShape([size]).concatenate(self.shape))

    def _unbatched(self) -> Any:
        if self.shape.rank == 0:
            raise ValueError("a scalar cannot be sliced: each component needs a first axis")
        return self._with_shape(self.shape[1:])

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other) and type(self) is type(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype=tf.{self.dtype.name})"


class TensorSpec(_Spec):
    """The shape and type of a tensor."""

    value_type = Tensor

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        super().__init__(shape, dtype)
        self.name = name

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> TensorSpec:
        return cls(tensor.shape, tensor.dtype, name or tensor.op.name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether some tensor could fit both this and the other spec, or whether the given tensor fits."""
        return super().is_compatible_with(spec_or_tensor)

    def _carrier(self) -> TensorSpec:
        return self

    def _unpacked(self, tensor: Tensor) -> Tensor:
        tensor.set_shape(self.shape)
        return tensor

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, name={self.name!r})"


class SparseTensorSpec(_Spec):
    """The dense shape and the type of a `SparseTensor`."""

    value_type = SparseTensor

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(shape, dtype)

    def _carrier(self) -> TensorSpec:
        return TensorSpec(None, dtypes.variant)

    def _unpacked(self, tensor: Tensor) -> SparseTensor:
        indices, values, dense_shape = raw.DeserializeSparse(tensor, dtype=self.dtype)
        indices.set_shape([None, self.shape.rank])
        dense_shape.set_shape([self.shape.rank])
        made = SparseTensor(indices, values, dense_shape)
        made.set_shape(self.shape)
        return made


class DatasetSpec:
    """The elements of a dataset that is itself part of an element."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.element_spec = element_spec
        self.dtype = self.shape = self.value_type = self  # `output_types` and its kin show the spec itself

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether the other spec, or the given dataset, has such elements."""
        return self == (spec_of(spec_or_value) if is_dataset(spec_or_value) else spec_or_value)

    def _carrier(self) -> TensorSpec:
        return TensorSpec([], dtypes.variant)

    def _unpacked(self, tensor: Tensor) -> Any:
        from thawgraph.v1._data.dataset import Dataset

        return Dataset(tensor, self.element_spec)

    def _batched(self, size: int | None) -> Any:
        raise NotImplementedError("datasets cannot be batched. Use flat_map to batch the elements of each")

    def _unbatched(self) -> Any:
        raise ValueError("a dataset within an element cannot be sliced. Use flat_map")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DatasetSpec) and self.element_spec == other.element_spec

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec!r}, TensorShape([]))"


def is_dataset(value: Any) -> bool:
    return hasattr(value, "_variant_tensor")


def as_component(value: Any, name: str | None = None) -> Any:
    return value if is_dataset(value) else convert_to_tensor_or_sparse_tensor(value, name=name)


def as_element(value: Any) -> Any:
    """Return the structure with a tensor, a sparse tensor or a dataset at each leaf."""
    return pack(value, [as_component(leaf, f"component_{place}") for place, leaf in enumerate(flatten(value))])


def spec_of(element: Any) -> Any:
    def of(part: Any) -> Any:
        if is_dataset(part):
            return DatasetSpec(part.element_spec)
        return (SparseTensorSpec if isinstance(part, SparseTensor) else TensorSpec)(part.shape, part.dtype)

    return map_leaves(of, element)


def spec_from_parts(types: Any, shapes: Any = None, classes: Any = None) -> Any:
    """Return the spec for `output_types`, and for `output_shapes` and `output_classes` where they are given."""

    def of(dtype: Any, shape: Any, kind: Any) -> Any:
        if isinstance(kind, DatasetSpec):
            return kind
        return (SparseTensorSpec if kind is SparseTensor else TensorSpec)(shape, dtype)

    nothing = map_leaves(lambda _: None, types)
    return map_leaves(of, types, nothing if shapes is None else shapes, nothing if classes is None else classes)


def to_tensors(element: Any, by_row: bool = False) -> list[Tensor]:
    """Return one tensor for each part. With `by_row`, a sparse part can then be sliced as a dense one can."""

    def packed(part: Any) -> Tensor:
        if isinstance(part, SparseTensor):
            serialize = raw.SerializeManySparse if by_row else raw.SerializeSparse
            return serialize(*part._components(), out_type=dtypes.variant)
        return getattr(part, "_variant_tensor", part)

    return list(map(packed, flatten(element)))


def from_tensors(spec: Any, tensors: Sequence[Tensor]) -> Any:
    return pack(spec, [part._unpacked(tensor) for part, tensor in zip(flatten(spec), tensors, strict=True)])


def carriers(spec: Any) -> list[TensorSpec]:
    """Return the specs of the tensors that `to_tensors` gives."""
    return [part._carrier() for part in flatten(spec)]


def declared(spec: Any) -> dict[str, Any]:
    """Return the attributes by which an op declares its elements."""
    flat = carriers(spec)
    return {"output_types": [part.dtype for part in flat], "output_shapes": [part.shape for part in flat]}


def loosest(first: Any, second: Any) -> Any:
    """Return the spec that fits the elements of both. Raise `TypeError` where more than their shapes differ."""

    def of(a: Any, b: Any) -> Any:
        if type(a) is not type(b) or (isinstance(a, _Spec) and a.dtype != b.dtype):
            raise TypeError(f"the elements differ in type: {first} and {second}")
        if isinstance(a, DatasetSpec):
            return DatasetSpec(loosest(a.element_spec, b.element_spec))
        return a._with_shape(a.shape.most_specific_compatible_shape(b.shape))

    try:
        return map_leaves(of, first, second)
    except ValueError as error:
        raise TypeError(str(error)) from None


class HasElements:
    """What datasets and iterators tell of their elements."""

    _spec: Any

    @property
    def element_spec(self) -> Any:
        return self._spec

    @property
    def output_types(self) -> Any:
        return get_output_types(self)

    @property
    def output_shapes(self) -> Any:
        return get_output_shapes(self)

    @property
    def output_classes(self) -> Any:
        return get_output_classes(self)


def get_output_types(dataset_or_iterator: Any) -> Any:
    """Return the type of each part of an element."""
    return map_leaves(lambda spec: spec.dtype, dataset_or_iterator.element_spec)


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    """Return the static shape of each part of an element."""
    return map_leaves(lambda spec: spec.shape, dataset_or_iterator.element_spec)


def get_output_classes(dataset_or_iterator: Any) -> Any:
    """Return `Tensor` or `SparseTensor` for each part of an element."""
    return map_leaves(lambda spec: spec.value_type, dataset_or_iterator.element_spec)
