"""The format of ONNX."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.emit.onnx_ops import OPSET
from thawgraph.errors import ThawgraphError, UnsupportedError
from thawgraph.formats.files import listing
from thawgraph.ir.graph import TensorData
from thawgraph.runtime.engine import CompileError, open_file
from thawgraph.shapes import Shape
from thawgraph.tools.exporting.check import run_on_sample
from thawgraph.tools.exporting.cut import Cut, Feeds, default_of
from thawgraph.tools.exporting.onnx_file.graph import lowered, planned
from thawgraph.tools.exporting.onnx_file.writing import write_model
from thawgraph.tools.exporting.shapes import input_key, reshaped

NAME = f"ONNX, opset {OPSET}"
FREEZES = False  # the planner makes constants of the variables, and the nodes that change one are refused with the rest
CHECKS_ANOTHER_BATCH = True


def prepared(cut: Cut, sample: Mapping[str, Any]) -> Cut:
    """ONNX wants a rank for each input and output, and a name of its own.

    An open rank becomes that of the sample, or else of the input's default.
    """
    if not cut.outputs:
        raise UnsupportedError("an ONNX file must have an output. Fetch a tensor")
    if rankless := [key for key, info in cut.signature.inputs.items() if info.shape.rank is None]:
        defaults, given = _defaults(cut), {input_key(cut, name) for name in sample}
        ranks = {key: len(data.shape) for key, data in defaults.items() if key not in given}
        if unsettled := [key for key in rankless if key not in ranks]:
            feeds, _ = _trial(cut, sample, unsettled)
            ranks |= {key: feeds[key].ndim for key in unsettled}
        cut = reshaped(cut, {key: [None] * ranks[key] for key in rankless}, False, {})
        cut.signature = dataclasses.replace(cut.signature, defaults=defaults)
    infos = cut.signature.outputs
    shapes = [info.shape for info in infos.values()]
    if any(shape.rank is None for shape in shapes):
        shapes = [value.shape for value in planned(cut).outputs[: len(infos)]]
    if rankless := [key for key, shape in zip(infos, shapes, strict=True) if shape.rank is None]:
        lowered(cut)  # ops that are in the way matter more than a missing sample
        results = _trial(cut, sample, rankless)[1]
        shapes = [Shape.of_rank(x.ndim) if s.rank is None else s for s, x in zip(shapes, results, strict=True)]
    outputs = {}
    for (key, info), shape in zip(infos.items(), shapes, strict=True):
        name = key
        while name in cut.signature.inputs or (name != key and name in infos):
            name += "_output"
        outputs[name] = dataclasses.replace(info, shape=shape)
    return dataclasses.replace(cut, signature=dataclasses.replace(cut.signature, outputs=outputs))


def _trial(cut: Cut, sample: Mapping[str, Any], rankless: Sequence[str]) -> tuple[Feeds, Sequence[Array]]:
    try:
        return run_on_sample(cut, sample)[:2]
    except ThawgraphError as error:
        if sample or isinstance(error, UnsupportedError):
            raise
        raise UnsupportedError(
            f"ONNX needs the rank of {listing([repr(key) for key in rankless])}, which the model leaves open. "
            "Give a sample of the input, or its shape"
        ) from error


def _defaults(cut: Cut) -> dict[str, TensorData]:
    own = {key: data for key, value in cut.inputs.items() if (data := default_of(value)) is not None}
    return {**own, **cut.signature.defaults}


def write(cut: Cut, path: Path) -> None:
    inputs = cut.signature.inputs
    defaults = {key: data.array for key, data in _defaults(cut).items() if inputs[key].shape.admits(data.shape)}
    write_model(lowered(cut), cut.signature, defaults, path)


def opened(cut: Cut, path: Path) -> Callable[[Feeds], Sequence[Array]]:
    try:
        session = open_file(path, cut.options.threads)
    except CompileError as error:
        raise UnsupportedError(f"ONNX Runtime does not take the export: {error}") from error

    def run(feeds: Feeds) -> Sequence[Array]:
        try:
            given = {key: _each(bytes.decode, x) for key, x in feeds.items()}
            return [_each(str.encode, x) for x in session.run(list(cut.signature.outputs), given)]
        except UnicodeError:
            raise UnsupportedError("ONNX's strings are UTF-8, and the sample holds other bytes") from None
        except Exception as error:
            reason = " ".join(str(error).split())
            raise UnsupportedError(
                f"ONNX Runtime fails on input that the source takes: {reason.rstrip('.')}. "
                "Fix the sizes that are open with --shape, or export a SavedModel"
            ) from error

    return run


def _each(convert: Callable[[Any], Any], x: Array) -> Array:
    """ONNX's strings are text, and TensorFlow's are bytes."""
    return np.array(list(map(convert, x.flat)), object).reshape(x.shape) if x.dtype == object else x
