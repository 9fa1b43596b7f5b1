"""`thawgraph.load`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from thawgraph.errors import UnknownNameError
from thawgraph.formats import ModelSource, StoredModel, read_model
from thawgraph.formats.checkpoint.paths import member_files
from thawgraph.limits import Limits, checked
from thawgraph.model.model import Model
from thawgraph.model.restore import restored_state
from thawgraph.runtime.options import Device, Engine, Options, Precision
from thawgraph.runtime.planning import planner

_DEFAULT_SIGNATURES = ("serving_default", "default", "predict", "serve")
_Path = str | os.PathLike[str]


def load(
    path: ModelSource,
    signature: str | None = None,
    tags: str | Iterable[str] | None = None,
    checkpoint: _Path | None = None,
    engine: Engine = "auto",
    threads: int | None = None,
    allow: _Path | Iterable[_Path] = (),
    *,
    device: Device = "cpu",
    precision: Precision = "float32",
    limits: Limits | None = None,
) -> Model:
    """Load a model that TensorFlow wrote.

    Args:
        path: a GraphDef, SavedModel, MetaGraph or Hub module; any of its files, an archive of it, or its bytes.
        signature: the signature that `predict` runs and whose keys `run` takes. By default, the serving one.
        tags: which of a SavedModel's graphs to load.
        checkpoint: the variables' values, where they do not lie beside the graph.
        engine: "reference" runs only NumPy, "onnxruntime" compiles all that it can, and "auto" chooses.
        threads: how many threads a compiled call may use. By default, the cores that the process may use.
        allow: folders outside the model's own in which its ops may read and write files.
        device: "cuda" runs the compiled parts through ONNX Runtime's CUDA provider.
        precision: "int8" rounds large matrix products to eight bits. The first call is the sample on which the
            error is measured; it is reported as a warning and in `Model.int8_errors`.
        limits: the memory, time and size of graph that loading and each call may take.
    """
    options = Options(engine=engine, threads=threads, device=device, precision=precision)
    if device != "cpu":
        from thawgraph.runtime.engine import providers

        providers(device)
    allowed = [Path(folder).expanduser() for folder in ([allow] if isinstance(allow, str | os.PathLike) else allow)]
    with planner(limits := checked(limits)):
        stored = read_model(path, tags=tags, checkpoint=checkpoint, allow=allowed)
        key = choose_signature(stored, signature)
        return Model(stored, key, options, restored_state(stored, allowed, limits))


def as_model(source: Model | ModelSource) -> Model:
    return source if isinstance(source, Model) else load(source)


def files_of(model: Model) -> list[Path]:
    """Return the files that a model was read from."""
    stored = model._stored
    weights = member_files(stored.checkpoint) if stored.checkpoint else []
    return [*filter(None, [stored.path]), *weights, *stored.assets.values()]


def choose_signature(stored: StoredModel, wanted: str | None) -> str | None:
    if wanted is None:
        usual = [key for key in _DEFAULT_SIGNATURES if key in stored.signatures]
        return next(iter(usual or stored.signatures)) if usual or len(stored.signatures) == 1 else None
    if wanted not in stored.signatures:
        known = f"It has {', '.join(map(repr, stored.signatures))}." if stored.signatures else "It has none."
        raise UnknownNameError(f"the model has no signature {wanted!r}. {known}")
    return wanted
