"""Gradients through imported calls, If, Case and While, against those that TensorFlow found."""

from pathlib import Path

import numpy as np
import pytest

from tests.safety import hostile
from tests.safety.hostile import FLOAT
from thawgraph.autodiff import dense, gradients
from thawgraph.autodiff.inlining import replace_by_dataflow
from thawgraph.building.builder import SourceBuilder
from thawgraph.errors import LimitError
from thawgraph.formats.graph_def import graph_from_message
from thawgraph.formats.writing import encode_graph
from thawgraph.ir import names
from thawgraph.proto.text import text_to_binary
from thawgraph.runtime.options import Options
from thawgraph.runtime.session import Session
from thawgraph.tools.exporting.simplify import inline_call

with np.load(Path(__file__).with_name("function_gradients.npz")) as file:
    RECORDED = dict(file)
EXAMPLES = [key.removesuffix("/graph") for key in RECORDED if key.endswith("/graph")]
ONE_FLOAT = hostile.types(FLOAT)


def differentiated(example):
    """Return the graph as a file gives it back, and the recorded value of each new gradient by its name."""
    graph = graph_from_message(RECORDED[f"{example}/graph"].tobytes())
    b, prefix = SourceBuilder(graph), f"{example}/gradient/"
    wanted = {key.removeprefix(prefix): value for key, value in RECORDED.items() if key.startswith(prefix)}
    found = gradients(b, [b.Sin(names.find(graph, "y:0"))], [names.find(graph, name) for name in wanted])
    by_name = {dense(b, gradient).name: value for gradient, value in zip(found, wanted.values(), strict=True)}
    return graph_from_message(encode_graph(graph)), by_name


@pytest.mark.parametrize("example", EXAMPLES)
def test_gradients_match_tensorflow_and_results_stay(example):
    graph, wanted = differentiated(example)
    original = graph_from_message(RECORDED[f"{example}/graph"].tobytes())
    sessions = [Session(original), *(Session(graph, Options(engine=name)) for name in ("reference", "onnxruntime"))]
    for session in sessions:
        session.run(["load"], {})
    for index, count in enumerate(RECORDED["counts"]):
        feeds = {"x": RECORDED["x"], "n": count}
        for session in sessions[1:]:
            y, *found = session.run(["y:0", *wanted], feeds)
            np.testing.assert_allclose(y, sessions[0].run(["y:0"], feeds)[0], rtol=1e-5, atol=1e-6)
            for gradient, recorded in zip(found, wanted.values(), strict=True):
                np.testing.assert_allclose(gradient, recorded[index], rtol=1e-4, atol=1e-6)


def read(*nodes, functions):
    return graph_from_message(text_to_binary("GraphDef", hostile.graph(*nodes, functions=functions)))


@pytest.mark.parametrize("attrs", [{}, {"_inlining_depth": "i: -1000000000"}])
def test_a_function_that_calls_itself_is_refused_whatever_its_caller_says(attrs):
    again = hostile.function("f", FLOAT, FLOAT, "again:output:0", hostile.call("again", "f", "x"))
    call = hostile.node("y", "PartitionedCall", "x", Tin=ONE_FLOAT, Tout=ONE_FLOAT, f=hostile.func("f"), **attrs)
    graph = read(hostile.const("x", 1.0), call, functions=[again])
    with pytest.raises(LimitError, match="recursive"):
        gradients(SourceBuilder(graph), [names.find(graph, "y:0")], [names.find(graph, "x:0")])


@pytest.mark.parametrize(
    "inline",
    [lambda node, graph: replace_by_dataflow(SourceBuilder(graph), node, 1), lambda *call: inline_call(*call, {})],
)
def test_each_inlined_copy_of_a_loop_has_a_frame_name_of_its_own(inline):
    enter = hostile.node("enter", "Enter", "x", T=FLOAT, frame_name='s: "loop"')
    body = hostile.function("f", FLOAT, FLOAT, "enter:output:0", enter)
    graph = read(hostile.const("x", 1.0), hostile.call("a", "f", "x"), hostile.call("b", "f", "x"), functions=[body])
    for name in "ab":
        inline(graph.by_name[name], graph)
    assert [node.attrs["frame_name"] for node in graph.nodes if node.op == "Enter"] == [b"a/loop", b"b/loop"]
