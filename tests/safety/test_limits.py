"""Past a limit the refusal is quick, typed, and says how to raise it. Below one, nothing is refused."""

import json
import mmap
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import thawgraph
from tests.safety import crafted, greedy_tools  # noqa: F401  (they add to CASES)
from tests.safety.greedy import CASES
from tests.safety.hostile import (
    FLOAT,
    INT,
    LONG,
    STRING,
    TERA,
    const,
    endless_loop,
    graph,
    node,
    placeholder,
    python,
    run_capped,
)
from thawgraph import Limits, dtypes, limits
from thawgraph.cli import main
from thawgraph.errors import InvalidArgumentError, LimitError
from thawgraph.formats.records import read_lines
from thawgraph.ir.facts import Facts
from thawgraph.shapes import UNKNOWN, Shape
from thawgraph.streams import prefetched

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps on memory are Linux's")
_SECONDS_FOR_A_REFUSAL = 20  # generous, for a busy machine: without its guard an attempt takes minutes, or for ever


@pytest.fixture(scope="module")
def endings(request):
    chosen = [item.callspec.params["name"] for item in request.session.items if "endings" in item.fixturenames]
    code = "from tests.safety import crafted, greedy, greedy_tools\n"
    code += f"greedy.report(sys.argv[1:], {_SECONDS_FOR_A_REFUSAL})"
    lines = run_capped(code, *chosen, timeout=600).splitlines()
    return {name: ending for name, *ending in map(json.loads, lines)}


@pytest.mark.parametrize("name", CASES)
def test_a_greedy_model_is_refused(endings, name):
    assert name in endings, "it was still running, or it crashed"
    (error, message), (_, wanted, words) = endings[name], CASES[name]
    assert error == wanted, message
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize("engine", ["reference", "onnxruntime"])
def test_a_huge_constant_of_one_value_may_be_viewed(engine):
    nodes = const("big", 2.0, shape=[TERA]), placeholder("x", LONG, 2), const("axis", 0, INT)
    picked = node("y", "GatherV2", "big", "x", "axis", Tparams=FLOAT, Tindices=LONG, Taxis=INT)
    part = const("one", [1], LONG) + node("part", "Slice", "big", "one", "one", T=FLOAT, Index=LONG)
    size = node("size", "Size", "big", T=FLOAT, out_type=LONG)
    model = graph(*nodes, picked, part, size)
    code = f"import thawgraph; print(*thawgraph.load({model}, engine={engine!r}).run(sys.argv[1:], {{'x': [0, 1]}}))"
    assert run_capped(code, "y", "part", "size").strip() == f"[2. 2.] [2.] {TERA}"


def test_a_model_within_its_limits_runs_on_after_a_refusal():
    tile = node("y", "Tile", "x", "n", T=FLOAT, Tmultiples=INT)
    model = graph(placeholder("x", FLOAT, 2), placeholder("n", INT, 1), tile)
    model = thawgraph.load(model, engine="onnxruntime", limits=Limits(tensor_bytes=1 << 20, seconds=60))
    for _ in range(2):
        assert model.run("y", {"x": [1, 2], "n": [2]}).tolist() == [1, 2, 1, 2]
        with pytest.raises(LimitError):
            model.run("y", {"x": [1, 2], "n": [1 << 20]})


def test_the_engine_gets_no_node_whose_known_sizes_are_past_the_limit():
    nodes = placeholder("x", FLOAT, -1, 1_000_000), node("y", "Neg", "x", T=FLOAT)
    model = thawgraph.load(graph(*nodes), engine="onnxruntime", limits=Limits(tensor_bytes=1 << 20))
    request = model._session.request(("y",), ("x",))
    (placement,) = request.explain([Facts(dtypes.float32, Shape((UNKNOWN, 1_000_000)))]).placements
    assert placement.cluster is None and "past the limits" in placement.reason


def test_a_costly_match_gives_the_same_answer_in_its_own_process(monkeypatch):
    from thawgraph.ops.strings import costly_matches

    monkeypatch.setattr(costly_matches, "_MAX_STEPS", 0)
    replace = node("y", "StaticRegexReplace", "x", pattern='s: "(a+)b"', rewrite=r's: "<\\1>"')
    model = thawgraph.load(graph(placeholder("x", STRING, 2), replace))
    assert model.run("y", {"x": [b"aab\xff", b""]}).tolist() == [b"<aa>\xff", b""]


_INTERRUPTED = """
import thawgraph
from tests.safety import hostile
model = thawgraph.load(hostile.endless_loop(), engine=sys.argv[1])
model.run("y", {"x": float("nan")})
try:
    print(flush=True)
    model.run("y", {"x": 2})
except KeyboardInterrupt:
    print(model.run("y", {"x": float("nan")}))
"""


@pytest.mark.parametrize("engine", ["reference", "onnxruntime"])
def test_ctrl_c_stops_an_endless_loop(engine):
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + _INTERRUPTED
    with subprocess.Popen(python(code, engine), stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=_SECONDS_FOR_A_REFUSAL)[0].strip() == "nan"
        finally:
            process.kill()


def test_a_watched_run_leaves_the_wake_up_socket_as_it_was():
    import socket

    ours, other = socket.socketpair()
    ours.setblocking(False)
    with ours, other:
        before = signal.set_wakeup_fd(ours.fileno())
        thawgraph.load(endless_loop(), engine="onnxruntime").run("y", {"x": np.nan})
        assert signal.set_wakeup_fd(before) == ours.fileno()


def test_a_server_keeps_to_its_limits(tmp_path):
    from tests.serving.conftest import running

    (file := tmp_path / "loop.pbtxt").write_bytes(endless_loop())
    with running(thawgraph.serving_app({"loop": file}, limits=Limits(seconds=0.5))) as client:
        assert "time limit of 0.5 s" in client("loop:predict", {"inputs": 2}, status=504)


def test_weights_stay_out_of_the_engines_message():
    """That is how a model passes 2 GB, which no message can. `benchmarks/large_model.py` does it at full size."""
    from thawgraph.emit import Emitter
    from thawgraph.lowering.serialize import serialize

    e, weights = Emitter(), np.ones((1000, 1000), np.float32)
    e.finish([e.MatMul(e.add_input(dtypes.float32, Shape((1, 1000))), e.constant(weights, dtypes.float32))])
    message, outside = serialize(e.graph, e.initializers)
    assert len(message) < 1000
    assert [np.shares_memory(array, weights) for array in outside.values()] == [True]


def test_the_command_line_takes_limits(tmp_path, capsys):
    (file := tmp_path / "model.pbtxt").write_bytes(graph(const("y", 1.0, shape=[1000])))
    assert main(["run", str(file), "-f", "y", "--max-tensor-bytes", "1K"]) == 1
    assert "the limit is 1,024" in capsys.readouterr().err
    assert main(["run", str(file), "-f", "y", "--max-tensor-bytes", "4K", "--max-seconds", "60"]) == 0


@pytest.mark.parametrize("given", [{"seconds": 0}, {"tensor_bytes": "1G"}, {"call_depth": None}, {"seconds": np.nan}])
def test_a_limit_is_a_positive_number(given):
    with pytest.raises(InvalidArgumentError, match=next(iter(given))):
        Limits(**given)


def test_a_limit_may_be_too_high_to_matter(tmp_path):
    (file := tmp_path / "lines").write_bytes(b"a" * 200_000 + b"\nb")
    with limits.Budget(Limits(memory_bytes=1e30, seconds=1e30)):
        assert [len(line) for line in prefetched(read_lines(file), 1)] == [200_000, 1]


def test_the_default_follows_a_container(tmp_path):
    (folder := tmp_path / "sys/fs/cgroup").mkdir(parents=True)
    (folder / "memory.max").write_text(f"{100 * mmap.PAGESIZE}\n")
    assert limits.machine_memory(tmp_path) == 100 * mmap.PAGESIZE
