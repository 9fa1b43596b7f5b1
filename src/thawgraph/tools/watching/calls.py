"""One call of a model or of a v1 session, in the runtime's terms."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

from thawgraph.errors import FeedError, InvalidArgumentError
from thawgraph.formats import ModelSource
from thawgraph.formats.debug_info import Stack, read_source_lines
from thawgraph.ir import names
from thawgraph.ir.graph import Node
from thawgraph.model.loading import as_model
from thawgraph.model.model import Model, _leaves
from thawgraph.model.samples import generated_inputs
from thawgraph.passes.frames import predecessors, reachable
from thawgraph.runtime.session import Session


@dataclasses.dataclass(frozen=True)
class Call:
    session: Session
    fetches: Mapping[str, str]  # the caller's names for them, to the graph's
    feeds: Mapping[str, Any]  # by the graph's names
    source_lines: Callable[[], Mapping[tuple[str, str], Stack]]  # by function ("" at the top) and node


@runtime_checkable
class V1Session(Protocol):
    def _as_call(self, fetches: Any, feed_dict: Mapping[Any, Any] | None) -> Call: ...


Subject: TypeAlias = Model | ModelSource | V1Session


def loaded(subject: Subject) -> Model | V1Session:
    return subject if isinstance(subject, V1Session) else as_model(subject)


def call_of(subject: Subject, fetches: Any, feeds: Mapping[Any, Any] | None) -> Call:
    """A model's fetches default to its outputs, and the inputs that they lack are made up."""
    model = loaded(subject)
    if isinstance(model, V1Session):
        if fetches is None:
            raise InvalidArgumentError("a session has no outputs of its own. Say what to run with fetches=")
        return model._as_call(fetches, feeds)
    keys = tuple(model._output_keys) if fetches is None else _leaves(fetches)
    return model_call(model, keys, complete_feeds(model, feeds, keys))


def model_call(model: Model, keys: Sequence[str], feeds: Mapping[str, Any]) -> Call:
    fetched, fed = model._tensor_names(keys, "outputs"), model._tensor_names(feeds, "inputs")
    if model._pending_tables:
        model._pending_tables.prepare(fetched, fed)
    by_tensor = dict(zip(fed, feeds.values(), strict=True))
    if len(by_tensor) < len(feeds):
        raise FeedError(f"two of {', '.join(map(repr, feeds))} feed the same tensor")
    named = dict(zip(keys, fetched, strict=True))
    return Call(model._session, named, by_tensor, lambda: read_source_lines(model._stored))


def unfed_call(model: Model, keys: Sequence[str], fed: Iterable[str]) -> Call:
    """Return a call that names its inputs, but cannot be run."""
    has_inputs = model._signature_key is not None or not model._stored.signatures
    inputs = model._tensor_names([*fed, *(model.inputs if has_inputs else ())], "inputs")
    named = dict(zip(keys, model._tensor_names(keys, "outputs"), strict=True))
    return Call(model._session, named, dict.fromkeys(inputs), lambda: read_source_lines(model._stored))


def complete_feeds(model: Model, feeds: Mapping[str, Any] | None, fetches: Sequence[str]) -> dict[str, Any]:
    """Add made-up values for the inputs that the fetches need and that are not given."""
    if not isinstance(feeds, Mapping | None) or not all(isinstance(name, str) for name in feeds or ()):
        raise FeedError(f"feeds must be a dict from names to values, not {type(feeds).__name__}")
    given, graph = dict(feeds or {}), model._stored.graph
    if model._signature_key is None and model._stored.signatures:
        return given
    key_of = {names.find(graph, spec.name): key for key, spec in model.inputs.items()}
    tensors = [names.find(graph, name) for name in model._tensor_names(given, "inputs")]
    given = {key_of.get(tensor, name): given[name] for name, tensor in zip(given, tensors, strict=True)}
    if given.keys() & model._example_features.keys():
        given |= {k: model._with_examples({k: v})[k] for k, v in given.items() if k in model._example_features}
    found = [names.find(graph, name) for name in model._tensor_names(fetches, "outputs")]
    roots = [item if isinstance(item, Node) else item.node for item in found if item not in tensors]
    cut = {tensor for tensor in (*tensors, *key_of) if not isinstance(tensor, Node)}
    reached = {value for node in reachable(roots, lambda node: predecessors(node, cut)) for value in node.inputs}
    needed = {key for tensor, key in key_of.items() if tensor in reached or tensor in found}
    if lacking := [key for key in model._required_inputs if key in needed and key not in given]:
        made = generated_inputs(model, given)
        given |= {key: made[key] for key in lacking}
        warnings.warn(f"made up {', '.join(f'{k!r} with shape {list(made[k].shape)}' for k in lacking)}", stacklevel=4)
    return model._with_defaults(given)
