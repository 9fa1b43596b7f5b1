"""One loaded version of a model."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any, NamedTuple

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import (
    DeadlineExceededError,
    FeedError,
    InvalidArgumentError,
    LimitError,
    ModelFileError,
    OutOfRangeError,
)
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.formats.stored_model import SignatureInfo, TensorInfo
from thawgraph.ir import names
from thawgraph.ir.facts import Facts
from thawgraph.model.batch_rewrite import with_open_batch
from thawgraph.model.dry_run import tensors
from thawgraph.model.examples import example_features
from thawgraph.model.independence import keeps_state
from thawgraph.model.model import Model
from thawgraph.model.samples import generated_inputs, sketch_inputs
from thawgraph.model.specs import flatten
from thawgraph.passes.frames import PLACEHOLDERS
from thawgraph.proto import message_class
from thawgraph.serving.batching import Batcher
from thawgraph.serving.settings import Settings
from thawgraph.tools.exporting.editing import copy_graph

DEFAULT_SIGNATURE = "serving_default"


class Endpoint(NamedTuple):
    """A signature, with what reading a request needs to know. All are by the signature's keys."""

    inputs: dict[str, str]  # tensor names
    outputs: dict[str, str]
    declared: dict[str, Facts]
    defaults: dict[str, Array]
    features: dict[str, DType]  # what the graph parses from the input "inputs", where that holds tf.Example


class Servable:
    def __init__(self, model: Model, name: str, version: int, settings: Settings, on_run: Callable[[int], None]):
        self.name, self.version, self._model = name, version, model
        self._batcher_for = partial(Batcher, title=f"version {version} of {name!r}", settings=settings, on_run=on_run)
        self._batcher = self._batcher_for(model)
        self._fixed_sizes: dict[str, int] = {}  # by the name of an input, the rows that it declares
        self._signatures = dict(model._stored.signatures)
        self._has_default = model._signature_key is not None or not self._signatures
        if self._has_default:
            guessed = dataclasses.replace(model._signature, method="tensorflow/serving/predict")
            self._signatures.setdefault(DEFAULT_SIGNATURE, model._signature if model._signature.method else guessed)
        self._default = model._signature_key or DEFAULT_SIGNATURE
        self._endpoints: dict[str, Endpoint] = {}
        self.trial_error = self._try_out()

    def endpoint(self, key: str) -> Endpoint:
        key = key or self._default
        if key not in self._endpoints:
            if key not in self._signatures:
                known = ", ".join(self._signatures)
                raise FeedError(f'Serving signature name: "{key:.100}" not found in signature def. It has: {known}')
            self._endpoints[key] = self._endpoint(self._signatures[key])
        return self._endpoints[key]

    def submit(self, outputs: list[str], feeds: dict[str, Array]) -> Future[Sequence[Array]]:
        """Queue a call by tensor names."""
        fits = all(self._fixed_sizes.get(name) in (None, *feed.shape[:1]) for name, feed in feeds.items())
        return (self._batcher if fits else self._batcher_for_any_size).submit(outputs, feeds)

    @cached_property
    def _batcher_for_any_size(self) -> Batcher:
        """TensorFlow Serving holds no request to a declared size, and its own example model relies on that."""
        graph = copy_graph(self._model._stored.graph)
        for node in graph.nodes:
            if node.op in PLACEHOLDERS and "shape" in node.attrs:
                node.attrs["shape"] = with_open_batch(node.attrs["shape"])
        return self._batcher_for(self._model._on_graph(graph))

    def _endpoint(self, signature: SignatureInfo) -> Endpoint:
        graph, inputs = self._model._stored.graph, flatten(signature.inputs)
        values = dict(zip(inputs, tensors(graph, inputs.values()), strict=True))
        declared = {key: names.declared(value, graph) for key, value in values.items()}
        for key, facts in declared.items():
            if facts.shape.dims and isinstance(size := facts.shape[0], int):
                self._fixed_sizes[inputs[key]] = size
                declared[key] = Facts(facts.dtype, with_open_batch(facts.shape))
        takes_examples = "inputs" in declared and declared["inputs"].dtype is dtypes.string
        features = example_features(graph, values["inputs"]) if takes_examples else {}
        defaults = {key: data.array for key, data in signature.defaults.items()}
        return Endpoint(inputs, flatten(signature.outputs), declared, defaults, features)

    def _try_out(self) -> Exception | None:
        """Run made-up input, which also warms the model up. Raise where no input could work.

        Where the graph's shapes fit no input that was tried, that error is returned: it may be the guess's fault.
        """
        model, stored = self._model, self._model._stored
        if stored.saver and not stored.checkpoint and any(node.op in VARIABLE_OPS for node in stored.graph.nodes):
            raise ModelFileError(f"{stored.path} has variables, but their files are missing")
        if not self._has_default:
            return None
        endpoint = self.endpoint("")
        outputs = [endpoint.outputs[key] for key in model._output_keys]
        if keeps_state(model, outputs, list(endpoint.inputs.values())) or model._session.state.python_functions:
            return None  # a trial would leave traces
        try:
            sample = generated_inputs(model) | endpoint.defaults
        except FeedError:
            return None
        try:
            model.run(outputs, {name: sample[key] for key, name in endpoint.inputs.items()})
        except (InvalidArgumentError, OutOfRangeError) as error:
            return None if sketch_inputs(model).fits else error
        except (LimitError, DeadlineExceededError) as error:  # which made-up values alone may cause
            return error
        return None

    def metadata(self) -> dict[str, Any]:
        signatures = {
            key: {"inputs": _infos(each.inputs), "outputs": _infos(each.outputs), "method_name": each.method}
            for key, each in self._signatures.items()
        }
        return {
            "model_spec": {"name": self.name, "signature_name": "", "version": str(self.version)},
            "metadata": {"signature_def": {"signature_def": signatures}},
        }


def type_name(dtype: DType) -> str:
    """Return the name in TensorFlow's files, such as DT_FLOAT."""
    named = message_class("TensorInfo").DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number
    return named[dtype.number if dtype.number in named else 0].name


def _infos(infos: Mapping[str, TensorInfo]) -> dict[str, Any]:
    return {key: _info(info) for key, info in infos.items()}


def _info(info: TensorInfo) -> dict[str, Any]:
    # Protobuf's JSON form writes 64-bit integers as text.
    sizes = [{"size": str(size if isinstance(size, int) else -1), "name": ""} for size in info.shape.dims or ()]
    found = {"dtype": type_name(info.dtype), "tensor_shape": {"dim": sizes, "unknown_rank": info.shape.dims is None}}
    if "dense_shape" in info.components:
        return {**found, "coo_sparse": {f"{role}_tensor_name": name for role, name in info.components.items()}}
    if info.components:
        return {**found, "composite_tensor": {"components": [{"name": name} for name in info.components.values()]}}
    return {**found, "name": info.name}
