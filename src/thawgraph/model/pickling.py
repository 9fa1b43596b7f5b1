"""Pickle a model whole: its graph, its state as it is now, and its assets. The copy needs none of the model's files."""

from __future__ import annotations

import dataclasses
import hashlib
import io
import itertools
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from thawgraph.formats.graph_def import graph_from_message
from thawgraph.formats.writing import encode_graph
from thawgraph.ir import names, registry
from thawgraph.ir.graph import Graph, TensorData, Value
from thawgraph.limits import checked
from thawgraph.model.model import Model
from thawgraph.ops.state.variables import Variable
from thawgraph.ops.tables.storage import StaticTable, Table
from thawgraph.plugin import load_library
from thawgraph.runtime.planning import planner
from thawgraph.runtime.state import FileAccess, State

_LOCKS: dict[type, Callable[[], Any]] = {
    type(threading.Lock()): threading.Lock,
    type(threading.RLock()): threading.RLock,
    threading.Condition: threading.Condition,
}
_REMADE = ("checkpoint", "sentencepiece")  # kinds of resource that their ops make again when they next run


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if type(item) in _LOCKS:
            return _new_lock, (list(_LOCKS).index(type(item)),)
        if isinstance(item, TensorData):
            return TensorData.of, (item.array, item.dtype)
        if isinstance(item, itertools.count):  # Python 3.14 no longer pickles these
            return itertools.count, (int(repr(item)[len("count(") : -1]),)
        return NotImplemented


def _new_lock(kind: int) -> Any:
    return list(_LOCKS.values())[kind]()


def reduce_model(model: Model) -> tuple[Any, ...]:
    """Bound functions are left to the caller's pickler, which may be one that can handle a lambda."""
    stored, state = model._stored, model._session.state
    with planner():
        contents = {
            "graph": _graph_bytes(stored.graph),
            "stored": dataclasses.replace(stored, graph=Graph(), keep_alive=None),
            "signature": (model._signature_key, vars(model).get("_signature")),
            "options": model._session.options,
            "files": state.files,
            "limits": state.limits,
            "epoch": state.epoch,  # which the variables refer to
            "resources": {key: item for key, item in list(state.resources.items()) if not _is_remade(key)},
            "assets": dict(_assets(model)),
            "pending_tables": model._pending_tables and _unfilled_tables(model),
        }
        _Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(contents)
    return _rebuild, (_libraries(), buffer.getvalue(), dict(state.python_functions))


def _is_remade(key: Any) -> bool:
    return isinstance(key, tuple) and key[0] in _REMADE


def _graph_bytes(graph: Graph) -> bytes:
    return encode_graph(graph).SerializeToString(deterministic=True)


def _assets(model: Model) -> Iterator[tuple[str, tuple[str, bytes]]]:
    """Yield the name and contents of each asset, by its tensor's name."""
    for value, data in list(model._session.state.assets.items()):
        if value.node is model._stored.graph.by_name.get(value.node.name):
            path = Path(os.fsdecode(data.array.item()))
            if path.is_file():
                yield value.name, (path.name, model._session.state.files.readable(os.fsencode(path)).read_bytes())


def _unfilled_tables(model: Model) -> list[str]:
    assert model._pending_tables is not None
    return [nodes[0].name for nodes in model._pending_tables._initializers.values()]


def _libraries() -> list[tuple[str, list[str]]]:
    """Return each file or module that has declared ops in this process, with their names."""
    found: dict[str, list[str]] = {}
    for name, op in registry.declared().items():
        module = sys.modules.get(getattr(op.function, "__module__", ""))
        if module and not registry.is_built_in(op) and module.__name__ not in ("__main__", "__mp_main__"):
            is_file = module.__name__.startswith("thawgraph_library_")
            found.setdefault(os.path.abspath(module.__file__ or "") if is_file else module.__name__, []).append(name)
    return list(found.items())


def _rebuild(libraries: list[tuple[str, list[str]]], data: bytes, functions: dict[str, Callable[..., Any]]) -> Model:
    contents = pickle.loads(data)
    stored, state = contents["stored"], State(contents["files"], checked(contents["limits"]))
    stored.graph = graph_from_message(contents["graph"])
    for library, ops in libraries:
        if any(op.encode() in contents["graph"] and not registry.has(op) for op in ops):
            load_library(library)
    state.epoch, state.resources, state.python_functions = contents["epoch"], contents["resources"], functions
    if contents["assets"]:
        stored.keep_alive = tempfile.TemporaryDirectory(prefix="thawgraph-assets-")
        stored.assets = _write_assets(contents["assets"], Path(stored.keep_alive.name), state.files)
    for name, path in stored.assets.items():
        if isinstance(value := names.find(stored.graph, name), Value):
            state.assets[value] = TensorData.of(np.array(os.fsencode(path.absolute()), object))
    key, signature = contents["signature"]
    model = Model(stored, key, contents["options"], state)
    if signature is not None:
        model._signature = signature
    if pending := model._pending_tables:  # filling a mutable table again would undo its changes
        unfilled = contents["pending_tables"] or ()
        pending._initializers = {k: nodes for k, nodes in pending._initializers.items() if nodes[0].name in unfilled}
    return model


def _write_assets(assets: dict[str, tuple[str, bytes]], folder: Path, files: FileAccess) -> dict[str, Path]:
    paths = {}
    for tensor, (name, data) in assets.items():
        paths[tensor] = folder / hashlib.sha256(data).hexdigest()[:16] / name  # two assets may share a name
        paths[tensor].parent.mkdir(exist_ok=True)
        paths[tensor].write_bytes(data)
    files._own_folders.append(folder)
    return paths


def content_digest(model: Model) -> str:
    """Return a hash of the graph, weights, tables and assets, which is the same in every process."""
    digest = hashlib.sha256(_graph_bytes(model._stored.graph))
    for _, (_, data) in sorted(_assets(model)):
        digest.update(data)
    for key, item in sorted(model._session.state.resources.items(), key=lambda entry: repr(entry[0])):
        arrays = [item.value] if isinstance(item, Variable) else []
        if isinstance(item, Table) and not isinstance(item, StaticTable):  # the rest come from the graph or its assets
            arrays = list(item.export())
        for array in arrays:
            if isinstance(array, np.ndarray):
                digest.update(repr((key, array.shape, array.tolist() if array.dtype == object else None)).encode())
                digest.update(b"" if array.dtype == object else array.tobytes())
    return digest.hexdigest()
