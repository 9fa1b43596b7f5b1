"""Free a batch size that is baked into a graph, and check that the answers stay the same."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import FeedError, ThawgraphError, UnsupportedError
from thawgraph.formats.stored_model import SignatureInfo, TensorInfo
from thawgraph.ir import names
from thawgraph.ir.graph import LEAVES, Graph, Value
from thawgraph.model.batch_rewrite import BatchRewrite, Strategy, with_open_batch, zero_states
from thawgraph.model.dry_run import dry_run, feed_facts, tensors
from thawgraph.model.independence import agree, changes_state
from thawgraph.model.model import Model
from thawgraph.model.samples import generated_inputs
from thawgraph.runtime.feeds import convert_feed
from thawgraph.runtime.options import Options

_Feeds = dict[str, Array]  # by tensor name
_BATCHES = 3  # the other size is two of the old batches and one row of a third
_agree = functools.partial(agree, of_each=0, of_largest=1e-3)


def baked_batch(model: Model) -> tuple[int, list[str]] | None:
    """Return the size that is baked in and the inputs that have it, or None where the inputs show none."""
    shapes = {key: spec.shape for key, spec in model.inputs.items() if spec.shape and spec.default is None}
    leading = [shape[0] for shape in shapes.values() if len(shape) > 1]
    if not leading or None in leading or not (size := Counter(leading).most_common(1)[0][0]):
        return None
    return size, [key for key, shape in shapes.items() if shape[0] == size]


def lift_batch(model: Model, sample: Any = None) -> Model:
    if (baked := baked_batch(model)) is None:
        shapes = {key: spec.shape for key, spec in model.inputs.items()}
        raise UnsupportedError(f"the inputs declare no fixed batch size to lift: their shapes are {shapes}")
    size, keys = baked
    graph, batched = model._stored.graph, [model.inputs[key].name for key in keys]
    batches = _batches(model, sample, size, batched)
    outputs = [spec.name for spec in model.outputs.values()]
    feeds = dict(zip(tensors(graph, batches[0]), map(feed_facts, batches[0].values()), strict=True))
    planned = dry_run(model._stored, feeds, tensors(graph, outputs))
    if node := next(filter(changes_state, planned.walk()), None):
        raise _refusal(size, node.name, node.origin, "keeps state from one call to the next")
    check = _Check(model, size, batched, batches)
    refusals, zeros = [], zero_states(model._stored, size)
    for prefers_first_axis, opened in itertools.product((True, False), (zeros, {}) if zeros else ({},)):
        rewrite = BatchRewrite(graph, tensors(graph, batched), size, planned, Strategy(prefers_first_axis, opened))
        lifted = _rewritten(model, rewrite.graph, batched)
        if (refusal := check.refusal(lifted, outputs, planned)) is None:
            return lifted
        refusals.append(refusal)
    raise refusals[0]


def _refusal(size: int, node: str, op: str, reason: str) -> UnsupportedError:
    error = UnsupportedError(
        f"cannot lift the batch size {size}: node {node!r} ({op}) {reason}. "
        f"Split or pad your input into batches of {size}"
    )
    error.node, error.op = node, op
    return error


def _batches(model: Model, sample: Any, size: int, batched: Sequence[str]) -> list[_Feeds]:
    """Return batches of the old size that differ, so that rows which leak into each other are noticed."""
    graph, specs = model._stored.graph, model.inputs
    if sample is not None and not isinstance(sample, Mapping):
        sample = model._by_position([sample], {})
    given: dict[str, Array] = {}
    for key, value in (sample or {}).items():
        if key not in specs:
            raise FeedError(f"the sample has {key!r}, but the model takes {list(specs)}")
        if specs[key].name in batched and np.ndim(value) == len(specs[key].shape or ()) and len(value):
            value = np.asarray(value)[np.arange(size) % len(value)]
        given[key] = convert_feed(key, value, names.declared(tensors(graph, [specs[key].name])[0], graph))
    defaults = {key: spec.default for key, spec in specs.items() if spec.default is not None}
    first = {specs[key].name: value for key, value in (defaults | generated_inputs(model, given) | given).items()}
    generator = np.random.default_rng(0)
    return [first] + [first | {name: _varied(first[name], generator) for name in batched} for _ in range(_BATCHES - 1)]


def _varied(batch: Array, generator: np.random.Generator) -> Array:
    if batch.dtype.kind == "f":
        return (batch * generator.uniform(0.5, 1, batch.shape)).astype(batch.dtype)
    return generator.permutation(batch.ravel()).reshape(batch.shape)  # other integers might be out of range


def _rewritten(model: Model, graph: Graph, batched: Sequence[str]) -> Model:
    def opened(info: TensorInfo) -> TensorInfo:
        return dataclasses.replace(info, shape=with_open_batch(info.shape)) if info.name in batched else info

    old = model._signature
    inputs = {name: opened(info) for name, info in old.inputs.items()}
    lifted = model._on_graph(graph)
    lifted._signature = SignatureInfo(inputs, old.outputs, old.method, old.defaults)
    if (key := model._signature_key) is not None:
        lifted._stored.signatures = {key: lifted._signature}  # the others were not checked
    return lifted


class _Check:
    def __init__(self, model: Model, size: int, batched: Sequence[str], batches: Sequence[_Feeds]) -> None:
        self.model, self.size, self.batches = _on_kernels(model), size, batches
        self.rows = size * (len(batches) - 1) + 1
        joined = {name: np.concatenate([batch[name] for batch in batches])[: self.rows] for name in batched}
        self.joined = batches[0] | joined

    def refusal(self, lifted: Model, outputs: list[str], planned: Graph) -> UnsupportedError | None:
        """Return why the lifted model is not to be trusted. Where it is, open the batch axes of its outputs."""
        expected = [self.model.run(outputs, batch) for batch in self.batches]
        copy = _on_kernels(lifted)
        try:
            same_size, other_size = copy.run(outputs, self.batches[0]), copy.run(outputs, self.joined)
        except ThawgraphError as error:
            cause = str(error).removeprefix(f"node {error.node!r} ({error.op}): ")
            return _refusal(
                self.size, error.node or outputs[0], error.op or "output", f"fails at size {self.rows}: {cause}"
            )
        for index, name in enumerate(outputs):
            parts = [results[index] for results in expected]
            if not _agree(same_size[index], parts[0]) or not self._continues(other_size[index], parts):
                node = self._first_to_differ(copy, planned) or tensors(copy._stored.graph, [name])[0]
                reason = "gives an example other values in another batch, so it mixes examples or is random"
                return _refusal(self.size, node.node.name, node.node.op, reason)
        _open_outputs(lifted, dict(zip(outputs, zip(same_size, other_size, strict=True), strict=True)))
        return None

    def _continues(self, result: Array, parts: Sequence[Array]) -> bool:
        """Whether a result for the joined batches is the results for each, joined along whichever axis grew."""
        if any(part.shape != parts[0].shape or part.ndim != result.ndim for part in parts):
            return False
        grown = [axis for axis, length in enumerate(parts[0].shape) if length != result.shape[axis]]
        if not grown:
            return all(_agree(result, part) for part in parts)
        length = parts[0].shape[grown[0]] * self.rows // self.size
        return _agree(result, np.concatenate(parts, grown[0]).take(range(length), grown[0]))

    def _first_to_differ(self, lifted: Model, planned: Graph) -> Value | None:
        graph = self.model._stored.graph
        live = [node for node in planned.nodes if node.name in graph.by_name and node.op not in LEAVES]
        values = [
            graph.by_name[node.name].output()
            for node in live
            if node.origin == graph.by_name[node.name].op and node.outputs and not node.outputs[0].dtype.is_handle
        ]
        fetches = [value.name for value in values]
        try:
            expected = zip(*(self.model.run(fetches, batch) for batch in self.batches), strict=True)
            found = zip(values, lifted.run(fetches, self.joined), expected, strict=True)
        except ThawgraphError:
            return None
        return next((value for value, result, parts in found if not self._continues(result, parts)), None)


def _on_kernels(model: Model) -> Model:
    """Return a twin that compiles nothing, and whose plans do not fill the model's cache."""
    return Model(model._stored, None, Options(engine="reference"), model._session.state)


def _open_outputs(lifted: Model, results: Mapping[str, tuple[Array, Array]]) -> None:
    def opened(info: TensorInfo) -> TensorInfo:
        if info.name not in results:
            return info
        before, after = (feed_facts(result).shape for result in results[info.name])
        return dataclasses.replace(info, shape=info.shape.union(before).union(after))

    outputs = {key: opened(info) for key, info in lifted._signature.outputs.items()}
    lifted._signature = dataclasses.replace(lifted._signature, outputs=outputs)
    lifted._stored.signatures = dict.fromkeys(lifted._stored.signatures, lifted._signature)
