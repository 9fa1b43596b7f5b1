"""A loaded model."""

from __future__ import annotations

import dataclasses
import sys
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import FeedError, InvalidArgumentError, UnknownNameError, did_you_mean
from thawgraph.formats import StoredModel
from thawgraph.formats.stored_model import SignatureInfo
from thawgraph.ir import names
from thawgraph.ir.graph import Graph, Value
from thawgraph.limits import Budget
from thawgraph.model.restore import PendingTables
from thawgraph.model.specs import Signature, TensorSpec, flatten, public_signature
from thawgraph.runtime.garbage import note_dropped
from thawgraph.runtime.options import Options
from thawgraph.runtime.planning import planner, remember
from thawgraph.runtime.request import Request
from thawgraph.runtime.session import MAX_REQUESTS, Session
from thawgraph.runtime.state import State

if TYPE_CHECKING:
    from thawgraph.tools.thawing.thawed import ThawedModel

_MAX_GRADIENTS = 4  # each holds a copy of the graph, and plans of its own
_NO_FEEDS: Mapping[str, Any] = {}


class Model:
    """A loaded model; `load` makes it. Many threads may call one model, and its state lasts between calls."""

    def __init__(self, stored: StoredModel, signature_key: str | None, options: Options, state: State) -> None:
        self._stored, self._signature_key = stored, signature_key
        self._session = Session(stored.graph, options, state)
        self._requests: dict[Hashable, Request] = {}
        self._pending_tables = None if stored.folder and stored.init_ops else PendingTables(self._session)
        self._announced: set[str] = set()
        self._gradients: dict[Hashable, Callable[..., Sequence[Array]]] = {}

    @cached_property
    def signatures(self) -> Mapping[str, Signature]:
        """All the signatures in the file, by key."""
        return {key: public_signature(info) for key, info in self._stored.signatures.items()}

    @property
    def inputs(self) -> Mapping[str, TensorSpec]:
        """What `predict` takes: the signature's inputs, or the guessed ones where there is no signature."""
        return self._public.inputs

    @property
    def outputs(self) -> Mapping[str, TensorSpec]:
        """What `predict` returns."""
        return self._public.outputs

    @property
    def int8_errors(self) -> dict[str, float]:
        """With `precision="int8"`: the relative error of each tensor fetched so far, on its first input."""
        return {
            name: error for request in self._requests.values() for name, error in (request.int8_errors or {}).items()
        }

    @overload
    def run(self, fetches: str, feeds: Mapping[str, Any] | None = None) -> Array: ...
    @overload
    def run(self, fetches: Mapping[Any, Any], feeds: Mapping[str, Any] | None = None) -> dict[Any, Any]: ...
    @overload
    def run(self, fetches: Sequence[Any], feeds: Mapping[str, Any] | None = None) -> Sequence[Any]: ...
    def run(self, fetches: Any, feeds: Mapping[str, Any] | None = None) -> Any:
        """Compute a name, or a list or dict of names, and return arrays in the same structure.

        Names are the signature's keys or tensor names. Any tensor can be fed or fetched. An operation
        without outputs, or any written as "^name", is run and gives None.
        """
        if feeds is None:
            feeds = _NO_FEEDS
        try:  # the usual forms, kept short because a small model's whole call takes a few microseconds
            if type(fetches) is list:
                return_all, request = True, self._requests[(*fetches, None, *feeds)]
            else:
                return_all, request = False, self._requests[(fetches, None, *feeds)]
            values = feeds.values()
        except (KeyError, TypeError, AttributeError):
            pass
        else:
            return request.run(*values) if return_all else request.run(*values)[0]
        if not isinstance(feeds, Mapping) or not all(isinstance(name, str) for name in feeds):
            raise FeedError(f"feeds must be a dict from names to values, not {type(feeds).__name__}")
        with Budget(self._session.state.limits):
            results = iter(self._request(_leaves(fetches), tuple(feeds)).run(*feeds.values()))
        return _like(fetches, results)

    def predict(self, *arguments: Any, **named: Any) -> Any:
        """Run the signature. Return its one output, or a dict of them by key where it has several.

        Give the inputs in the order of `inputs`, by keyword, or as one dict. Where the model parses
        `tf.Example`, its features may be given as a list of dicts, a dict of columns, or by keyword.
        """
        keys, required = self._output_keys, self._required_inputs
        if len(arguments) == 1 and isinstance(arguments[0], Mapping) and not named:
            named = dict(arguments[0])
        elif arguments:
            named = self._by_position(arguments, named)
        if self._example_features:
            named = self._with_examples(named)
        if len(required) < len(self.inputs):
            named = self._with_defaults(named)
        results = self.run(keys, named)
        return results[0] if len(results) == 1 else dict(zip(keys, results, strict=True))

    def bind(self, name: str, function: Callable[..., Any]) -> None:
        """Give the PyFunc node with this name or token the Python function that the file could not hold."""
        graph = self._stored.graph
        graphs = [graph] if name in graph.by_name else [graph, *graph.functions.values()]
        nodes = [node for each in graphs for node in each.nodes if "PyFunc" in node.op]
        known = {node.name for node in nodes} | {node.attrs.get("token", b"").decode() for node in nodes}
        if not any(name == other or name.endswith(f"/{other}") for other in known):
            raise UnknownNameError(f"no PyFunc node has the name or token {name!r}.{did_you_mean(name, known)}")
        self._session.state.python_functions[name] = function

    def lift_batch(self, sample: Any = None) -> Model:
        """Return a model that takes any batch size, where this one has a size baked in. The two share their state.

        The new model is checked against this one at the old size and at another, on `sample` (an array, or a
        dict of them by input) or else on generated input. Where they disagree, the error names the node.
        """
        from thawgraph.model.rebatch import lift_batch

        return lift_batch(self, sample)

    def __reduce__(self) -> tuple[Any, ...]:
        from thawgraph.model.pickling import reduce_model

        return reduce_model(self)

    def gradients(
        self, of: str, with_respect_to: str | Sequence[str], feeds: Mapping[str, Any], *, weights: Any = None
    ) -> Any:
        """Return the gradient of the sum of `of * weights`: an array for one name, a list for several.

        Names are keys, tensors, constants or variables. `weights` picks what to explain: one-hot, it picks a class.
        """
        from thawgraph.tools.thawing.gradients import Gradients

        sources = (with_respect_to,) if isinstance(with_respect_to, str) else tuple(with_respect_to)
        with planner(self._session.state.limits):
            if (key := (of, sources, weights is not None)) not in self._gradients:
                remember(self._gradients, key, Gradients(self, *key), _MAX_GRADIENTS)
            compute = self._gradients[key]
        results = compute(self._with_defaults(dict(feeds)), weights)
        return results[0] if isinstance(with_respect_to, str) else results

    def thaw(self, patterns: str | Iterable[str] | None = None) -> ThawedModel:
        """Return a copy that can be fine-tuned: in all its weights, or in those whose names a pattern is found in.

        Patterns are regular expressions. An empty list thaws nothing, for training only a new head.
        """
        from thawgraph.tools.thawing.thawed import thaw

        return thaw(self, patterns)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if "_session" in vars(self) and not is_finalizing():
            held = self._session.held_bytes()
            vars(self).clear()
            note_dropped(held)

    def __repr__(self) -> str:
        return f"<thawgraph.Model: {self._stored.format}, {len(self._stored.graph.nodes)} nodes>"

    @cached_property
    def _signature(self) -> SignatureInfo:
        if self._signature_key is not None:
            return self._stored.signatures[self._signature_key]
        if self._stored.signatures:
            keys = ", ".join(map(repr, self._stored.signatures))
            raise UnknownNameError(f"the model has no default signature. Load it with signature= one of {keys}")
        from thawgraph.model.guess import guess_signature

        with planner(self._session.state.limits):
            return guess_signature(self._stored)

    @cached_property
    def _public(self) -> Signature:
        return public_signature(self._signature)

    @cached_property
    def _required_inputs(self) -> list[str]:
        return [key for key, spec in self.inputs.items() if spec.default is None]

    @cached_property
    def _output_keys(self) -> list[str]:
        if not self.outputs:
            raise UnknownNameError(
                "the model has no signature, and no output could be guessed. Name the tensors to compute with `run`. "
                "A Keras model saved with save_traces=False holds no graph to run, and must be saved again with them"
            )
        return list(self.outputs)

    @cached_property
    def _example_features(self) -> dict[str, dict[str, DType]]:
        from thawgraph.model.examples import example_features

        graph = self._stored.graph
        strings = {
            k: names.find(graph, i.name)
            for k, i in self._signature.inputs.items()
            if i.dtype is dtypes.string and i.name
        }
        found = {key: example_features(graph, value) for key, value in strings.items() if isinstance(value, Value)}
        return {key: features for key, features in found.items() if features}

    def _on_graph(self, graph: Graph) -> Model:
        """Return a model that shares this one's state, for an edited copy of its graph."""
        state = self._session.state
        assets = {graph.by_name[value.node.name].output(value.index): data for value, data in state.assets.items()}
        state.assets = state.assets | assets  # replaced, since other threads may be reading it
        return Model(dataclasses.replace(self._stored, graph=graph), self._signature_key, self._session.options, state)

    def _by_position(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        keys = [key for key in self._required_inputs if key not in named]
        keys += [key for key in self.inputs if key not in keys and key not in named]
        if len(arguments) > len(keys):
            raise FeedError(f"got {len(arguments) + len(named)} inputs, but the model takes {list(self.inputs)}")
        return {**dict(zip(keys, arguments, strict=False)), **named}

    def _with_examples(self, named: dict[str, Any]) -> dict[str, Any]:
        from thawgraph.ops.parsing.example_encoding import encode_examples

        for key, features in self._example_features.items():
            if key not in named and self.inputs[key].name not in named and len(self._example_features) == 1:
                columns = {name: value for name, value in named.items() if name not in self.inputs}
                named = {name: value for name, value in named.items() if name in self.inputs} | {key: columns}
            given = named.get(key)
            if isinstance(given, Mapping) or (
                isinstance(given, list | tuple) and given and isinstance(given[0], Mapping)
            ):
                encoded = encode_examples(given, features)
                named[key] = encoded.reshape(()) if self.inputs[key].shape == () and encoded.size == 1 else encoded
        return named

    def _with_defaults(self, named: dict[str, Any]) -> dict[str, Any]:
        given = {name.removesuffix(":0") for name in named}
        left_out = {
            key: spec for key, spec in self.inputs.items() if given.isdisjoint((key, spec.name.removesuffix(":0")))
        }
        defaults = {key: spec.default for key, spec in left_out.items() if spec.default is not None}
        if self._signature_key is None and not self._announced.issuperset(defaults):
            self._announced.update(defaults)
            values = ", ".join(f"{key}={value}" for key, value in defaults.items())
            warnings.warn(f"feeding the proposed {values}; pass your own to silence this", stacklevel=3)
        return named | defaults

    def _request(self, fetches: tuple[str, ...], feeds: tuple[str, ...]) -> Request:
        key = (*fetches, None, *feeds)
        with planner(self._session.state.limits):
            if key not in self._requests:
                fetches, feeds = self._tensor_names(fetches, "outputs"), self._tensor_names(feeds, "inputs")
                if self._pending_tables:
                    self._pending_tables.prepare(fetches, feeds)
                remember(self._requests, key, self._session.request(fetches, feeds), MAX_REQUESTS)
            request = self._requests[key]
        note_dropped(0)  # nothing is collected while planning
        return request

    def _tensor_names(self, given: Iterable[str], side: str) -> tuple[str, ...]:
        """Resolve signature keys. A key wins over a node of the same name, and one of this side over the other's."""
        keys: dict[str, str] = {}
        if self._signature_key is not None:
            signature = self._signature
            keys = flatten(signature.inputs) | flatten(signature.outputs) | flatten(getattr(signature, side))
        resolved = tuple(keys.get(name, name) for name in given)
        for name in resolved:
            names.find(self._stored.graph, name, tuple(keys))
        return resolved


def _leaves(fetches: Any) -> tuple[str, ...]:
    if isinstance(fetches, str):
        return (fetches,)
    if not isinstance(fetches, Mapping | list | tuple):
        raise InvalidArgumentError(f"fetches must be a name, or a list or dict of names, not {fetches!r:.60}")
    return tuple(
        leaf for item in (fetches.values() if isinstance(fetches, Mapping) else fetches) for leaf in _leaves(item)
    )


def _like(fetches: Any, results: Any) -> Any:
    if isinstance(fetches, str):
        return next(results)
    if isinstance(fetches, Mapping):
        return {key: _like(item, results) for key, item in fetches.items()}
    items = [_like(item, results) for item in fetches]
    return tuple(items) if isinstance(fetches, tuple) else items
