"""Greedy models in the tools, which must keep to the model's limits as a call does. They add to `greedy.CASES`."""

import os
import tempfile

import thawgraph
from tests.safety.greedy import MILLIONS, ONCE, SMALL, _calls, case, too_large, too_slow
from tests.safety.hostile import FLOAT, INT, TERA, call, const, function, graph, node, placeholder
from thawgraph import Limits


def _writer(tool, name, **options):
    def write(model):
        with tempfile.TemporaryDirectory() as folder:
            return tool(model, os.path.join(folder, name), **options)

    return write


INLINERS = {
    "debug": lambda model: thawgraph.debug(model, dump="y"),
    "diff": lambda model: thawgraph.diff(model, model, only="structure"),
    "simplify": _writer(thawgraph.export, "model.pb", simplify=True),
    "onnx": _writer(thawgraph.export, "model.onnx"),
    "decompile": _writer(thawgraph.decompile, "model.py"),
    "thaw": lambda model: model.thaw(),
}
_TWICE = function("f", FLOAT, FLOAT, "b:output:0", call("a", "f", "x"), call("b", "f", "a:output:0"))
_RECURSIVE = graph(placeholder("x"), call("y", "f", "x"), functions=[_TWICE])


def _gather(size, values=1.0):
    picked = node("y", "GatherV2", "big", "x", "axis", Tparams=FLOAT, Tindices=INT, Taxis=INT)
    return graph(placeholder("x", INT), const("big", values, shape=[size]), const("axis", 0, INT), picked)


def _add(register, name, tool, make, limits=None):
    def attempt(engine):
        tool(thawgraph.load(make(), limits=limits))

    attempt.__name__ = name
    register(attempt)


_NO_END = Limits(seconds=0.5, graph_nodes=10**18)
for name, tool in INLINERS.items():
    _add(too_large("graph_nodes", **ONCE), f"{name}_of_a_tree", tool, lambda: _calls(40, 2))
    _add(too_large("graph_nodes", **ONCE), f"{name}_of_many_nodes", tool, lambda: _calls(6, 2), Limits(graph_nodes=50))
    _add(too_slow("0.5 s", **ONCE), f"{name}_past_the_deadline", tool, lambda: _calls(40, 2), _NO_END)
for name in ("simplify", "thaw"):
    _add(too_large("call_depth", **ONCE), f"{name}_of_recursion", INLINERS[name], lambda: _RECURSIVE)
for name in ("diff", "onnx", "thaw"):
    _add(too_large("'big'", **ONCE), f"{name}_of_a_large_constant", INLINERS[name], lambda: _gather(MILLIONS), SMALL)


@too_large("'big:0'", **ONCE)
def dump_of_a_vast_constant(engine):
    thawgraph.debug(_gather(TERA), dump="big")


@case("no error", **ONCE)
def view_of_a_tree(engine):
    assert "calls are left closed" in thawgraph.view(_calls(40, 2))


@case("no error", **ONCE)
def view_of_a_vast_constant(engine):
    assert f'"zeros":{TERA}' in thawgraph.view(_gather(TERA, 0.0), run=False)


@case("no error", **ONCE)
def cleaning_of_a_tree(engine):
    for limits in (None, Limits(seconds=2, graph_nodes=10**18)):
        assert _writer(thawgraph.clean, "model.pb")(thawgraph.load(_calls(40, 2), limits=limits)).renamed < 100


@case("no error", **ONCE)
def tools_within_a_raised_limit(engine):
    for tool in INLINERS.values():
        tool(thawgraph.load(_calls(60, 1), limits=Limits(call_depth=70)))
