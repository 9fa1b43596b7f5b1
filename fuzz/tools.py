"""Put a mutated graph through the tools. Each must raise a `ThawgraphError` or finish."""

import contextlib
import dataclasses
import tempfile
from pathlib import Path

import thawgraph
from fuzz import graphs
from thawgraph.errors import ThawgraphError

_TOOLS_PER_CASE = 3
# Each tool may run an endless loop more than once, and all of it must fit the time of one case.
_LIMITS = dataclasses.replace(graphs.LIMITS, seconds=0.4)


def _writer(tool, name, **options):
    return lambda model, feeds, fetches, folder: tool(model, folder / name, list(feeds), fetches, **options)


_TOOLS = {
    "view": lambda model, feeds, fetches, _: thawgraph.view(model, None, None, fetches, all_nodes=True),
    "debug": lambda model, feeds, fetches, _: thawgraph.debug(model, feeds, fetches, dump=".", engines=True),
    "diff": lambda model, feeds, fetches, _: thawgraph.diff(model, model, None, fetches),
    "profile": lambda model, feeds, fetches, _: thawgraph.profile(model, feeds, fetches, runs=1),
    "weights": lambda model, feeds, fetches, folder: thawgraph.weights(model, folder / "weights.npz"),
    "thaw": lambda model, feeds, fetches, _: model.thaw().weights,
    "gradients": lambda model, feeds, fetches, _: model.gradients(fetches[0], list(feeds), feeds),
    "simplify": _writer(thawgraph.export, "model.pb", simplify=True),
    "saved_model": _writer(thawgraph.export, "model"),
    "onnx": _writer(thawgraph.export, "model.onnx"),
    "decompile": _writer(thawgraph.decompile, "model.py"),
    "obfuscate": _writer(thawgraph.obfuscate, "model.pb", junk=True),
    "clean": _writer(thawgraph.clean, "model.pb"),
}


def _tools_of(number):
    return [list(_TOOLS)[(number * _TOOLS_PER_CASE + step) % len(_TOOLS)] for step in range(_TOOLS_PER_CASE)]


def describe(number):
    return f"{graphs.describe(number)}, through {', '.join(_tools_of(number))}"


def check(number):
    recording, graph, feeds, _ = graphs.case_of(number)
    for name in _tools_of(number):
        with contextlib.suppress(ThawgraphError), tempfile.TemporaryDirectory() as folder:
            model = thawgraph.load(graph.SerializeToString(), threads=1, limits=_LIMITS)
            _TOOLS[name](model, feeds, list(dict.fromkeys(recording.fetches)), Path(folder))


def warm_up():
    graphs.warm_up()
    for number in range(len(_TOOLS)):
        check(number)
