"""The bodies of `:predict`, in row form and in column form."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array
from thawgraph.errors import FeedError
from thawgraph.ir.facts import Facts
from thawgraph.reading.json_values import json_data
from thawgraph.runtime.feeds import convert_feed
from thawgraph.serving.servable import Endpoint, type_name

Answer: TypeAlias = Callable[[Mapping[str, Array]], dict[str, Any]]  # from the outputs by key to the response
_JSON_TYPES: dict[str, set[type]] = {"float": {int, float}, "bool": {bool}, "string": {str, bytes}}


def read_predict(body: dict[str, Any], endpoint: Endpoint) -> tuple[dict[str, Array], Answer]:
    """Return the feeds by key, and the function that writes the answer in the form of the request."""
    if "instances" in body and "inputs" in body:
        raise FeedError("Not formatted correctly expecting only one of 'inputs' or 'instances' keys to exist")
    if "instances" in body:
        columns, answer = _from_rows(body["instances"], endpoint), _in_rows
    elif "inputs" in body:
        columns, answer = _from_columns(body["inputs"], endpoint), _in_columns
    else:
        raise FeedError("Missing 'inputs' or 'instances' key")
    feeds = endpoint.defaults | {key: _tensor(key, value, endpoint.declared[key]) for key, value in columns.items()}
    if missing := [key for key in endpoint.inputs if key not in feeds]:
        raise FeedError(
            f"Missing named input: {missing[0]} in {'inputs' if 'inputs' in body else 'instances'!r} object."
        )
    return feeds, answer


def _only_input(endpoint: Endpoint, form: str) -> str:
    keys = [key for key in endpoint.inputs if key not in endpoint.defaults] or list(endpoint.inputs)
    if len(keys) != 1:
        raise FeedError(f"{form} is a plain list, but expecting objects that name the inputs {', '.join(keys)}")
    return keys[0]


def _from_columns(inputs: Any, endpoint: Endpoint) -> dict[str, Any]:
    if not isinstance(inputs, dict):
        return {_only_input(endpoint, "inputs"): inputs}
    return {key: inputs[key] for key in endpoint.inputs if key in inputs}  # TensorFlow Serving ignores the rest too


def _from_rows(instances: Any, endpoint: Endpoint) -> dict[str, Any]:
    if not isinstance(instances, list):
        raise FeedError("Expecting 'instances' to be a list/array")
    if not instances:
        raise FeedError("No values in 'instances' array")
    if not isinstance(first := instances[0], dict):
        return {_only_input(endpoint, "instances"): instances}
    if unknown := [key for key in first if key not in endpoint.inputs]:
        raise FeedError(
            f"Failed to process element: 0 of 'instances' list. JSON object: does not have named input: "
            f"{unknown[0]:.100}. The inputs are {', '.join(endpoint.inputs)}"
        )
    for index, row in enumerate(instances):
        if not isinstance(row, dict) or row.keys() != first.keys():
            raise FeedError(f"Failed to process element: {index} of 'instances' list. It must have the keys {[*first]}")
    return {key: [row[key] for row in instances] for key in first}


def _tensor(key: str, value: Any, declared: Facts) -> Array:
    """Convert as strictly as TensorFlow Serving: neither true nor "1" is a number, and 1.0 is no integer."""
    if (dtype := declared.dtype) is dtypes.unknown:
        return convert_feed(key, value, declared)
    uneven = FeedError(f"input {key!r} is no tensor: its lists differ in length or depth, or nest too deeply")
    try:
        array = np.array(value, object)
    except ValueError:
        raise uneven from None
    leaves = array.ravel().tolist()
    if wrong := set(map(type, leaves)) - _JSON_TYPES.get(dtype.kind, {int}):
        if list in wrong:
            raise uneven
        leaf = reprlib.repr(next(leaf for leaf in leaves if type(leaf) in wrong))
        raise FeedError(f"input {key!r}: JSON Value: {leaf} is not of expected type: {type_name(dtype)[3:].lower()}")
    if array.ndim > 32:  # as many axes as every NumPy can handle
        raise uneven
    return convert_feed(key, array, declared) if not dtype.is_floating else _floats(key, array, declared)


def _floats(key: str, array: Array, declared: Facts) -> Array:
    try:
        return convert_feed(key, array.astype(float), declared)
    except OverflowError:
        raise FeedError(f"input {key!r} holds a number that is too large for {declared.dtype}") from None


def _columns(outputs: Mapping[str, Array]) -> dict[str, Any]:
    return {key: json_data(array, key.endswith("_bytes")) for key, array in outputs.items()}


def _in_columns(outputs: Mapping[str, Array]) -> dict[str, Any]:
    columns = _columns(outputs)
    return {"outputs": next(iter(columns.values())) if len(columns) == 1 else columns}


def _in_rows(outputs: Mapping[str, Array]) -> dict[str, Any]:
    advice = "Ask with 'inputs' in place of 'instances'"
    if scalar := next((key for key, array in outputs.items() if not array.ndim), None):
        raise FeedError(f"Tensor name: {scalar} has no shape information. {advice}")
    if len({len(array) for array in outputs.values()}) > 1:
        sizes = {key: len(array) for key, array in outputs.items()}
        raise FeedError(f"The outputs have inconsistent batch size: {sizes}. {advice}")
    columns = _columns(outputs)
    if len(columns) == 1:
        return {"predictions": next(iter(columns.values()))}
    return {"predictions": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}
