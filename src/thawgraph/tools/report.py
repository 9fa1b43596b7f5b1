"""Describe a model, or a bare checkpoint, as plain data. It says what it can of one that cannot run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from thawgraph.errors import AccessDeniedError, ModelFileError, ThawgraphError, UnsupportedOpError
from thawgraph.formats import StoredModel, read_model
from thawgraph.formats.archives import Unpacker
from thawgraph.formats.checkpoint import open_checkpoint
from thawgraph.formats.files import read_file
from thawgraph.formats.locate import find_model, find_own_checkpoint, territory_of
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.formats.stored_model import SignatureInfo
from thawgraph.formats.territory import confined_to
from thawgraph.limits import Limits, checked
from thawgraph.model.dry_run import dry_run, feed_facts, tensors
from thawgraph.model.guess import guess
from thawgraph.model.loading import choose_signature
from thawgraph.model.model import Model
from thawgraph.model.restore import restored_state
from thawgraph.model.samples import sketch_inputs
from thawgraph.model.specs import TensorSpec, public_signature
from thawgraph.passes.missing import advice_for
from thawgraph.runtime.options import Options
from thawgraph.runtime.planning import planner
from thawgraph.runtime.state import State
from thawgraph.tools import calls, contents
from thawgraph.tools.effects import effects
from thawgraph.tools.explain import explain

_MAX_RUNNERS_UP = 5


def report(path: str, options: Mapping[str, Any], *, with_plan: bool = False) -> dict[str, Any]:
    """`options` are those of `load`, and "library", the libraries that the caller has loaded."""
    with planner(limits := checked(options.get("limits"))):
        return _report(path, options, limits, with_plan)


def _report(path: str, options: Mapping[str, Any], limits: Limits, with_plan: bool) -> dict[str, Any]:
    problems: list[str] = []
    allowed = [Path(folder) for folder in options.get("allow", ())]
    try:
        stored = read_model(path, tags=options.get("tags"), checkpoint=options.get("checkpoint"), allow=allowed)
    except (ModelFileError, AccessDeniedError) as error:
        salvaged = _graph_alone(path, options.get("tags")) or _checkpoint_alone(path, allowed)
        if salvaged is None:
            raise
        if isinstance(salvaged, dict):
            return salvaged
        stored, problems = salvaged, [str(error)]
    signature = choose_signature(stored, options.get("signature"))
    if signature is None and stored.signatures:
        signature = next(iter(stored.signatures))
        options = {**options, "signature": signature}
    try:
        state = restored_state(stored, allowed, limits)
    except ThawgraphError as error:
        state, problems = State(limits=limits), [*problems, str(error)]
    run_options = Options(**{name: options[name] for name in ("engine", "threads", "device") if name in options})
    model = Model(stored, signature, run_options, state)
    found: dict[str, Any] = _facts_of_file(stored) | {"signature": signature, "guess": None}
    if signature is None:
        model._signature, runners_up = guess(stored)
        found["guess"] = _signature(model._signature) | {"other_outputs": runners_up[:_MAX_RUNNERS_UP]}
    return found | _facts_of_call(model, found["ops"], path, options, problems, with_plan)


def _graph_alone(path: str, tags: str | None) -> StoredModel | None:
    """Read the graph of a model whose checkpoint is incomplete."""
    unpacker = Unpacker()
    try:
        with confined_to(territory_of([Path(path)])):
            meta = Path(f"{path}.meta")
            data = read_file(meta if meta.is_file() else find_model(Path(path), unpacker).graph_file)
        return read_model(data, tags=tags)
    except (ModelFileError, AccessDeniedError):
        return None


def _checkpoint_alone(path: str, allowed: list[Path]) -> dict[str, Any] | None:
    unpacker = Unpacker()
    try:
        prefix = find_own_checkpoint(Path(path), unpacker, allowed)
    except ModelFileError:
        return None
    entries = open_checkpoint(prefix).entries
    return {
        "format": "checkpoint",
        "checkpoint": str(prefix),
        "parameters": sum(math.prod(entry.shape) for entry in entries.values()),
        "tensors": {name: {"dtype": e.dtype.name, "shape": list(e.shape)} for name, e in sorted(entries.items())},
    }


def _facts_of_file(stored: StoredModel) -> dict[str, Any]:
    graph = stored.graph
    nodes = list(contents.all_nodes(graph))
    return {
        "format": stored.format,
        "producer": graph.producer,
        "tensorflow_version": stored.tensorflow_version or None,
        "tags": list(stored.tags),
        "tag_sets": [list(tags) for tags in stored.tag_sets],
        "checkpoint": str(stored.checkpoint) if stored.checkpoint else None,
        "nodes": len(nodes),
        "functions": len(graph.functions),
        "ops": contents.op_counts(nodes),
        "parameters": contents.parameter_counts(nodes),
        "signatures": {key: _signature(info) for key, info in stored.signatures.items()},
    }


def _signature(info: SignatureInfo) -> dict[str, Any]:
    def tensor(spec: TensorSpec) -> dict[str, Any]:
        dtype = None if spec.dtype is None else "string" if spec.dtype.kind == "O" else spec.dtype.name
        shape = None if spec.shape is None else list(spec.shape)
        return {"name": spec.name, "dtype": dtype, "shape": shape, "optional": spec.default is not None}

    public = public_signature(info)
    return {
        "inputs": {key: tensor(spec) for key, spec in public.inputs.items()},
        "outputs": {key: tensor(spec) for key, spec in public.outputs.items()},
    }


def _facts_of_call(
    model: Model, ops: Mapping[str, int], path: str, options: Mapping[str, Any], problems: list[str], with_plan: bool
) -> dict[str, Any]:
    stored, graph = model._stored, model._stored.graph
    sketch = sketch_inputs(model)
    feeds = {key: sketch.inputs.get(key) or feed_facts(spec.default) for key, spec in model.inputs.items()}
    fed = tensors(graph, (spec.name for spec in model.inputs.values()))
    outputs = tensors(graph, (spec.name for spec in model.outputs.values()))
    needed_ops: tuple[str, ...] = ()
    try:
        planned = dry_run(stored, dict(zip(fed, feeds.values(), strict=True)), outputs)
        problems += [
            f"node {node.name!r} calls a Python function that the file does not hold: give it one with Model.bind"
            for node in planned.walk()
            if "PyFunc" in node.op
        ]
        if not sketch.fits:
            problems.append("found no input shapes that the model accepts: put yours into the call")
    except ThawgraphError as error:
        needed_ops = error.ops if isinstance(error, UnsupportedOpError) else ()
        problems.append(str(error))
    needed = contents.needed_nodes(model)
    if not outputs:
        problems.append("no output could be guessed: name the tensors to compute")
    if not stored.checkpoint and not stored.init_ops and any(node.op in VARIABLE_OPS for node in needed):
        problems.append("the outputs need variables, and no checkpoint was found: give one with --checkpoint")
    found: dict[str, Any] = {
        "missing_ops": [
            {"op": op, "count": ops[op], "needed": op in needed_ops, "advice": advice_for(op)}
            for op in contents.lacking_ops(graph, ops)
        ],
        "repairs": contents.repairs(model, can_run=not problems),
        "effects": effects(model),
        "problems": problems,
        "call": None,
    }
    if outputs and all(facts.dtype.kind not in ("unknown", "handle") for facts in sketch.inputs.values()):
        found["call"] = {
            "python": "\n".join(calls.python_call(model, path, options, sketch.inputs)),
            "shell": calls.shell_call(model, path, options, sketch.inputs),
        }
    if with_plan:
        try:
            found["plan"] = explain(model, list(model.outputs), feeds)
        except ThawgraphError as error:
            problems += [] if problems else [str(error)]
    return found
