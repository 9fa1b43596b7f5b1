"""`thawgraph.weights`."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from thawgraph import limits
from thawgraph.dtypes import Array
from thawgraph.errors import (
    InvalidArgumentError,
    ModelFileError,
    NotFoundError,
    UnknownNameError,
)
from thawgraph.formats import ModelSource
from thawgraph.formats.archives import Unpacker
from thawgraph.formats.checkpoint import open_checkpoint
from thawgraph.formats.checkpoint.base import parse_slice, region_of
from thawgraph.formats.files import listing
from thawgraph.formats.locate import find_own_checkpoint
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.formats.writing.arrays import SAFETENSORS_TYPES, write_npz, write_safetensors
from thawgraph.ir.graph import Graph, Node, TensorData, callees
from thawgraph.model.dry_run import tensors
from thawgraph.model.loading import load
from thawgraph.model.model import Model
from thawgraph.runtime.planning import planner
from thawgraph.tools.bounds import sizes_within
from thawgraph.tools.exporting.editing import needed_nodes, with_called_nodes
from thawgraph.tools.resources import resource_of

_AVERAGE = "/ExponentialMovingAverage"
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"  # TensorFlow 2's description of the objects that it saved
_TAKE_RANGES = ("Dequantize", "Quantized", "FakeQuant")


def weights(
    model: Model | ModelSource, out: str | os.PathLike[str] | None = None, *, moving_averages: bool = False
) -> dict[str, Array]:
    """Return a model's variables, and the constants that are weights, as read-only arrays by name.

    Args:
        model: a loaded model, anything that `load` takes, or a checkpoint that has no graph.
        out: a .npz or .safetensors file to write them to. Those that it cannot hold are left out, with a warning.
        moving_averages: give each variable the value of its ExponentialMovingAverage, where it has one.
    """
    path = None if out is None else Path(os.path.expanduser(out))
    if path is not None and path.suffix.lower() not in (".npz", ".safetensors"):
        raise InvalidArgumentError(f"{path} must end in .npz or .safetensors")
    source = model_or_weights(model)
    with sizes_within(source._session.state.limits if isinstance(source, Model) else limits.DEFAULT):
        found = _of_model(source, moving_averages) if isinstance(source, Model) else source
        for name, array in found.items() if path is not None else ():  # a repeated value is written out in full
            limits.current().check_size(array.nbytes, repr(name))
    if moving_averages:
        found = _averaged(found)
    if path is not None and path.suffix.lower() == ".npz":
        write_npz(path, found)
    elif path is not None:
        held = {k: v for k, v in found.items() if v.dtype.name in SAFETENSORS_TYPES and k != "__metadata__"}
        if others := [name for name in found if name not in held]:
            warnings.warn(f"left out {listing(others)}, which safetensors cannot hold; .npz can", stacklevel=2)
        write_safetensors(path, found := held)
    return found


def model_or_weights(source: Model | ModelSource | dict[str, Array], **options: Any) -> Model | dict[str, Array]:
    """Load a model with the options of `load`. For a checkpoint that has no graph, return its tensors."""
    if isinstance(source, Model | dict):
        return source
    try:
        return load(source, **options)
    except ModelFileError as error:
        if not isinstance(source, str | os.PathLike) or any(map(options.get, ("checkpoint", "signature", "tags"))):
            raise
        path, allowed = Path(os.path.expanduser(source)).absolute(), map(Path, options.get("allow", ()))
        with planner(limits.checked(options.get("limits"))):
            unpacker = Unpacker()  # which holds an archive's files until they are read
            try:
                prefix = find_own_checkpoint(path, unpacker, allowed)
            except ModelFileError:
                raise error from None
            return _of_checkpoint(prefix)


def _of_model(model: Model, with_stored_averages: bool) -> dict[str, Array]:
    found = _variables(model)
    if with_stored_averages and model._stored.checkpoint:  # a graph for inference often lacks them
        found = _of_checkpoint(model._stored.checkpoint, _AVERAGE) | found
    constants = _constants(model, only_needed=bool(found))
    if not (found or constants) and any(node.op in VARIABLE_OPS for node in model._stored.graph.nodes):
        raise NotFoundError("none of the model's variables has a value. Load it with its checkpoint")
    return found | constants


def _of_checkpoint(prefix: Path, suffix: str = "") -> dict[str, Array]:
    checkpoint = open_checkpoint(prefix)
    names = [name for name, entry in checkpoint.entries.items() if not entry.dtype.is_handle and name != _OBJECT_GRAPH]
    return {name: checkpoint.read(name) for name in names if name.endswith(suffix)}


def _variables(model: Model) -> dict[str, Array]:
    """The parts of a partitioned variable are joined, as in a checkpoint."""
    found: dict[str, Array] = {}
    unset = []
    for node in (node for node in model._stored.graph.nodes if node.op in VARIABLE_OPS):
        variable, part = resource_of(node, model._session.state), model._stored.variable_slices.get(node.name)
        if variable is None or variable.value is None:
            unset.append(node.name)
        elif part is not None:
            shape, extents = parse_slice(part.shape_and_slice)
            region = region_of(extents, shape)
            if region is None or tuple(map(len, region)) != variable.value.shape:
                raise ModelFileError(f"{node.name!r} does not fit the slice {part.shape_and_slice!r} that it claims")
            if part.name not in found:
                limits.reserve(math.prod(shape) * variable.value.itemsize, repr(part.name))
                found[part.name] = np.zeros(shape, variable.value.dtype)
            found[part.name][tuple(slice(axis.start, axis.stop) for axis in region)] = variable.value
        elif not variable.dtype.is_handle:
            found[node.name] = variable.value.view()
    for array in found.values():
        array.flags.writeable = False
    if unset:
        warnings.warn(f"left out the variables that have no value: {listing(unset)}", stacklevel=4)
    return found


def _constants(model: Model, only_needed: bool) -> dict[str, Array]:
    """Beside variables, most constants are initial values, so only those that the outputs need are taken."""
    graph, nodes = model._stored.graph, model._stored.graph.nodes
    if only_needed:
        try:
            outputs = tensors(graph, (spec.name for spec in model.outputs.values()))
        except UnknownNameError:  # it has no default signature
            outputs = []
        nodes = needed_nodes(graph, (value.node for value in outputs))
    found = dict(_weights_among(nodes))
    called = (name for node in with_called_nodes(nodes, graph) for name in callees(node, graph.functions))
    for name in dict.fromkeys(called):
        body: Graph = graph.functions[name]
        found |= {f"{name}/{key}": array for key, array in _weights_among(body.nodes)}
    return found


def _weights_among(nodes: list[Node]) -> Iterator[tuple[str, Array]]:
    """Yield what freezing made of variables, the other arrays of floats or bytes, and the ranges of quantised ones."""
    were_variables = {v.node for n in nodes for v in n.inputs if n.name == f"{v.node.name}/read"}
    were_variables |= {node for node in nodes if node.name.endswith("ReadVariableOp/resource")}
    ranges = {v.node for n in nodes for v in n.inputs if n.op.startswith(_TAKE_RANGES)}
    initial = {v.node for n in nodes for v in n.inputs[1:] if n.op in ("Assign", "AssignVariableOp")}
    for node in nodes:
        data = node.attrs.get("value")
        if node.op != "Const" or not isinstance(data, TensorData) or data.dtype.kind in ("handle", "unknown"):
            continue
        is_real = data.dtype.kind in ("float", "complex", "quantized") or data.dtype.name in ("int8", "uint8")
        if node in were_variables or (is_real and (data.shape or node in ranges) and node not in initial):
            yield node.name, data.array


def _averaged(found: Mapping[str, Array]) -> dict[str, Array]:
    used = {name + _AVERAGE for name in found} & found.keys()
    if not used:
        raise NotFoundError(f"the model has no moving averages: no variable NAME has a NAME{_AVERAGE} beside it")
    return {name: found.get(name + _AVERAGE, array) for name, array in found.items() if name not in used}
