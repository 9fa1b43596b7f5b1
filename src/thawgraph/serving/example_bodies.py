"""The bodies of `:classify` and `:regress`, whose rows reach the model as tf.Example."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import FeedError
from thawgraph.ops.parsing.example_encoding import encode_examples
from thawgraph.reading.json_values import json_data
from thawgraph.runtime.feeds import convert_feed
from thawgraph.serving.predict_bodies import Answer
from thawgraph.serving.servable import Endpoint

_MAX_CONTEXT_BYTES = 1 << 28  # in all its copies, for a small request could otherwise ask for any amount


def read_classify(body: dict[str, Any], endpoint: Endpoint) -> tuple[dict[str, Array], Answer]:
    if list(endpoint.inputs) != ["inputs"] or not endpoint.outputs.keys() & {"classes", "scores"}:
        raise _unsuited("classification", "the output 'classes' or 'scores'", endpoint)
    feeds = _examples(body, endpoint)
    return feeds, functools.partial(_classified, feeds["inputs"].size)


def read_regress(body: dict[str, Any], endpoint: Endpoint) -> tuple[dict[str, Array], Answer]:
    if list(endpoint.inputs) != ["inputs"] or "outputs" not in endpoint.outputs:
        raise _unsuited("regression", "the output 'outputs'", endpoint)
    feeds = _examples(body, endpoint)
    return feeds, functools.partial(_regressed, feeds["inputs"].size)


def _unsuited(task: str, outputs: str, endpoint: Endpoint) -> FeedError:
    return FeedError(
        f"Expected a {task} signature, with the input 'inputs' and {outputs}, but this one maps "
        f"{list(endpoint.inputs)} to {list(endpoint.outputs)}. Give another signature_name, or use :predict"
    )


def _examples(body: dict[str, Any], endpoint: Endpoint) -> dict[str, Array]:
    if (dtype := endpoint.declared["inputs"].dtype) not in (dtypes.string, dtypes.unknown):
        raise FeedError(f"this signature takes {dtype}, not serialised examples. Use :predict")
    examples = body.get("examples")
    if not isinstance(examples, list) or not examples:
        raise FeedError("key 'examples' is expected, and must be a list of one or more objects")
    records = [_record(example, f"example {index}", endpoint) for index, example in enumerate(examples)]
    if "context" in body:
        context = _record(body["context"], "the context", endpoint)
        if len(context) * len(records) > _MAX_CONTEXT_BYTES:
            raise FeedError(f"a copy of the context for each example would pass {_MAX_CONTEXT_BYTES >> 20} MiB")
        records = [context + record for record in records]  # joined messages merge, and the later feature wins
    return {"inputs": convert_feed("inputs", records, endpoint.declared["inputs"])}


def _record(features: Any, title: str, endpoint: Endpoint) -> bytes:
    if not isinstance(features, dict):
        raise FeedError(f"Example must be JSON object, but {title} is not")
    types = {}
    for name, value in features.items():
        kinds = set(map(type, value if isinstance(value, list) else [value]))
        if not kinds <= {bool, int, float, str, bytes}:
            raise FeedError(f"Feature: {name:.100} of {title} has element with unexpected JSON type")
        types[name] = endpoint.features.get(name) or _type_of(kinds)
    try:
        return encode_examples([features], types)[0]
    except FeedError as error:
        raise FeedError(str(error).replace("record 0", title)) from None


def _type_of(kinds: set[type]) -> DType:
    return dtypes.string if kinds & {str, bytes} else dtypes.float32 if float in kinds else dtypes.int64


def _classified(rows: int, outputs: Mapping[str, Array]) -> dict[str, Any]:
    classes, scores = outputs.get("classes"), outputs.get("scores")
    shapes = [array.shape for array in (classes, scores) if array is not None]
    if len(set(shapes)) > 1 or len(shapes[0]) != 2 or shapes[0][0] != rows:
        raise FeedError(f"Expected Tensor shape: [batch_size num_classes] with {rows} rows, but got {shapes}")
    if classes is not None and classes.dtype != object:
        raise FeedError(f"Expected classes Tensor of DT_STRING. Got: {classes.dtype}")
    labels = json_data(np.full(shapes[0], b"", object) if classes is None else classes)
    numbers = json_data(np.zeros(shapes[0]) if scores is None else scores)
    return {"results": [list(zip(*row, strict=True)) for row in zip(labels, numbers, strict=True)]}


def _regressed(rows: int, outputs: Mapping[str, Array]) -> dict[str, Any]:
    if (values := outputs["outputs"]).shape not in ((rows,), (rows, 1)):
        raise FeedError(
            f"Expected output Tensor shape to be either [batch_size] or [batch_size, 1] but got {list(values.shape)}"
        )
    return {"results": json_data(values.ravel())}
