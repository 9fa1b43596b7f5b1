"""Turns plain Python data into the serialised tf.Example records that a model's parsing op expects."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import FeedError, did_you_mean
from thawgraph.ir.graph import Node, TensorData, Value
from thawgraph.ops.parsing.features import LIST_FIELDS, key_text
from thawgraph.ops.strings.common import items, string_vector
from thawgraph.proto import message_class

_WANTED = {dtypes.float32: "numbers", dtypes.int64: "whole numbers that fit in int64", dtypes.string: "text or bytes"}


def parsed_features(node: Node) -> dict[str, DType] | None:
    """Return the features that a node of a source graph parses, or None unless it parses Examples by constant keys."""
    types = _listed(node, DType, "sparse_types", "Tdense", "ragged_value_types")
    if node.op == "ParseSingleExample":
        keys = _listed(node, bytes | str, "sparse_keys", "dense_keys")
    elif node.op in ("ParseExample", "ParseExampleV2"):
        key_inputs = node.inputs[2 : 2 + (len(types) if node.op == "ParseExample" else 3)]
        keys = [key for value in key_inputs for key in _constant_strings(value)]
    else:
        return None
    if len(keys) != len(types) or not all(dtype in _WANTED for dtype in types):
        return None  # the node is damaged, and says so when it runs
    return dict(zip(map(key_text, keys), types, strict=True))


def _listed(node: Node, kind: Any, *names: str) -> list[Any]:
    """Join list attributes, without what a damaged node holds of another kind."""
    lists = [value for name in names if isinstance(value := node.attrs.get(name), list | tuple)]
    return [item for value in lists for item in value if isinstance(item, kind)]


def _constant_strings(value: Value) -> list[bytes]:
    data = value.node.attrs.get("value") if value.node.op == "Const" else None
    return items(data.array) if isinstance(data, TensorData) and data.dtype is dtypes.string else []


def encode_examples(
    rows: Sequence[Mapping[str, Any]] | Mapping[str, Any], feature_dtypes: Mapping[str, DType]
) -> Array:
    """Return a vector of serialised records.

    Args:
        rows: a dict for each record, or one dict of columns. A dict that holds a lone value is a single record.
            A feature is a value or a (nested) list of values; None leaves it out, so that its default applies.
        feature_dtypes: the type of each feature that the model parses.
    """
    records = _columns_to_rows(rows) if isinstance(rows, Mapping) else rows
    return string_vector(_encode(record, number, feature_dtypes) for number, record in enumerate(records))


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) > 0


def _columns_to_rows(columns: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    if not columns or not all(map(_is_list, columns.values())):
        return [columns]
    lengths = {key: len(column) for key, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise FeedError(f"the columns must be equally long, but are {lengths}. For one record, pass a list of one dict")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _encode(record: Any, number: int, feature_dtypes: Mapping[str, DType]) -> bytes:
    if not isinstance(record, Mapping):
        raise FeedError(f"record {number} must be a dict of features, but is {type(record).__name__}")
    example = message_class("Example")()
    features = example.features.feature
    for key, value in record.items():
        if (dtype := feature_dtypes.get(key)) is None:
            hint = did_you_mean(str(key), feature_dtypes) or f" It takes {', '.join(sorted(feature_dtypes))}."
            raise FeedError(f"record {number} has the feature {key!r}, which the model does not parse.{hint}")
        if value is None:
            continue
        try:
            getattr(features[key], LIST_FIELDS[dtype]).value.extend(_convert(leaf, dtype) for leaf in _leaves(value))
        except (TypeError, ValueError, OverflowError):
            raise FeedError(f"feature {key!r} takes {_WANTED[dtype]}, but record {number} has {value!r:.80}") from None
    return example.SerializeToString(deterministic=True)


def _leaves(value: Any) -> list[Any]:
    if _is_list(value):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value.item() if isinstance(value, np.ndarray | np.generic) else value]


def _convert(value: Any, dtype: DType) -> bytes | int | float:
    if dtype is dtypes.string:
        if isinstance(value, str | bytes):
            return value.encode() if isinstance(value, str) else value
    elif isinstance(value, numbers.Real):
        if dtype is dtypes.float32:
            return float(value)
        if (whole := math.floor(value)) == value:
            return int(whole)
    raise TypeError(type(value))
