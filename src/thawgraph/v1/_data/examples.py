"""Parse serialised `Example` and `SequenceExample` messages into tensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.composites import SparseTensor
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape

_Features = Mapping[str, Any]
_NO_SIZES = np.array([], np.int32)


class FixedLenFeature(NamedTuple):
    """A feature of one shape. Without a default, every example must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """A feature of any length, which is parsed into a `SparseTensor`."""

    dtype: Any


class FixedLenSequenceFeature(NamedTuple):
    """Any number of steps of one shape. In a batch the shorter are padded, with `default_value` if given."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


def _strings(items: Any) -> Any:
    is_empty = items is None or (isinstance(items, list) and not items)
    return convert(np.array([], object), dtypes.string) if is_empty else items


class _Request:
    """Features sorted into the sparse and the dense, as the ops take them."""

    def __init__(self, features: _Features | None, *dense_kinds: type) -> None:
        given = dict(sorted((features or {}).items()))
        self.sparse = {key: feature for key, feature in given.items() if isinstance(feature, VarLenFeature)}
        self.dense = {key: feature for key, feature in given.items() if key not in self.sparse}
        for key, feature in self.dense.items():
            if not isinstance(feature, dense_kinds):
                raise ValueError(f"the feature {key!r} cannot be parsed here as {feature!r}")
        self.sparse_types = [feature.dtype for feature in self.sparse.values()]

    def keys(self) -> list[Any]:
        """Return the sparse, the dense and the ragged keys."""
        return [_strings(list(self.sparse)), _strings(list(self.dense)), _strings(None)]

    def shapes_in_example(self) -> list[TensorShape]:
        shapes = []
        for key, feature in self.dense.items():
            shape, is_sequence = TensorShape(feature.shape), isinstance(feature, FixedLenSequenceFeature)
            if not shape.is_fully_defined():
                raise ValueError(f"the shape of {key!r} is {shape}. Give all sizes, or use FixedLenSequenceFeature")
            if is_sequence and not feature.allow_missing:
                raise ValueError(f"the FixedLenSequenceFeature {key!r} needs allow_missing=True in an Example")
            shapes.append(TensorShape([None]).concatenate(shape) if is_sequence else shape)
        return shapes

    def defaults(self) -> list[Tensor]:
        return list(map(_default, self.dense.values()))

    def results(self, indices: Any, values: Any, shapes: Any, dense: Sequence[Tensor]) -> dict[str, Any]:
        return dict(
            zip([*self.sparse, *self.dense], [*map(SparseTensor, indices, values, shapes), *dense], strict=True)
        )


def _default(feature: Any) -> Tensor:
    dtype, value = dtypes.as_dtype(feature.dtype), feature.default_value
    if isinstance(feature, FixedLenSequenceFeature):
        return raw.Reshape(convert(("" if dtype == dtypes.string else 0) if value is None else value, dtype), _NO_SIZES)
    if value is None:
        return convert(np.array([], dtype.as_numpy_dtype), dtype)
    return raw.Reshape(convert(value, dtype), np.array(TensorShape(feature.shape).as_list(), np.int32))


def parse_example(
    serialized: Any, features: _Features, name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    """Return a tensor for each feature, with a row for each example."""
    if not features:
        raise ValueError("parse_example needs at least one feature")
    request = _Request(features, FixedLenFeature, FixedLenSequenceFeature)
    with name_scope(name, "ParseExample", [serialized]):
        parsed = raw.ParseExampleV2(
            convert(serialized, dtypes.string),
            _strings(example_names),
            *request.keys(),
            request.defaults(),
            num_sparse=len(request.sparse),
            sparse_types=request.sparse_types,
            dense_shapes=request.shapes_in_example(),
            ragged_value_types=[],
            ragged_split_types=[],
        )
        return request.results(*parsed[:4])


def _single(serialized: Any) -> Tensor:
    tensor = convert(serialized, dtypes.string)
    if tensor.shape.rank not in (None, 0):
        raise ValueError(f"expected one serialised message, but got the shape {tensor.shape}")
    return tensor if tensor.shape.rank == 0 else raw.EnsureShape(tensor, shape=[])


def parse_single_example(
    serialized: Any, features: _Features, name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    """Return a tensor for each feature of one example."""
    with name_scope(name, "ParseSingleExample", [serialized]):
        return parse_example(_single(serialized), features, None, example_names)


def parse_sequence_example(
    serialized: Any,
    context_features: _Features | None = None,
    sequence_features: _Features | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Tensor]]:
    """Return the context features, the feature lists, and the number of steps in each dense list."""
    if not (context_features or sequence_features):
        raise ValueError("there must be at least one context or sequence feature")
    context, lists = _Request(context_features, FixedLenFeature), _Request(sequence_features, FixedLenSequenceFeature)
    if any(feature.default_value is not None for feature in lists.dense.values()):
        raise ValueError("a feature list cannot have a default_value")
    with name_scope(name, "ParseSequenceExample", [serialized]):
        parsed = raw.ParseSequenceExampleV2(
            convert(serialized, dtypes.string),
            _strings(example_names),
            *context.keys(),
            *lists.keys(),
            np.array([feature.allow_missing for feature in lists.dense.values()], bool),
            context.defaults(),
            Ncontext_sparse=len(context.sparse),
            context_sparse_types=context.sparse_types,
            context_dense_shapes=context.shapes_in_example(),
            Nfeature_list_sparse=len(lists.sparse),
            Nfeature_list_dense=len(lists.dense),
            feature_list_sparse_types=lists.sparse_types,
            feature_list_dense_types=[feature.dtype for feature in lists.dense.values()],
            feature_list_dense_shapes=[feature.shape for feature in lists.dense.values()],
        )
        lengths = dict(zip(lists.dense, parsed.feature_list_dense_lengths, strict=True))
        return context.results(*parsed[:4]), lists.results(*parsed[6:10]), lengths


def parse_single_sequence_example(
    serialized: Any,
    context_features: _Features | None = None,
    sequence_features: _Features | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the context features and the feature lists of one sequence example."""
    with name_scope(name, "ParseSingleSequenceExample", [serialized]):
        return parse_sequence_example(_single(serialized), context_features, sequence_features, example_name)[:2]
