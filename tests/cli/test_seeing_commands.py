import json
from pathlib import Path

import numpy as np

from tests.tools import graphs as g

RECORDED = Path(__file__).resolve().parents[1] / "tools/debug_info"
LOOP = RECORDED / "saved", "--input", "steps=3", "x=[[1,2,3,4]]"


def test_profile_prints_tables_and_json(cli):
    out = cli("profile", cli.examples / "digits", "--runs", 1, "--by", "op", "--top", 0, "--trace", "trace.json")
    assert "135 k FLOPs" in out
    assert "Conv2D (2 nodes)" in out
    assert json.loads(Path("trace.json").read_text())["traceEvents"]
    found = cli.json("profile", *LOOP, "--runs", 1, "--depth", 1, "--source", RECORDED / "program.txt")
    assert [scope["name"] for scope in found["scopes"]] == ["StatefulPartitionedCall"]
    assert found["lines"]["16"]["execution_count"] == 3


def test_profile_lists_a_source_file(cli):
    source = "--runs", 1, "--source", RECORDED / "program.txt"
    rows = cli("profile", *LOOP, *source, "--min-line", 16, "--max-line", 18, "--op-filter", "Mat").splitlines()[3:]
    assert [rows[0].split()[2:6], rows[1].split()[:2], len(rows)] == [["1", "3", "16", "x"], ["17", "x"], 2]
    assert "save_debug_info" in cli.error("profile", cli.examples / "digits", *source)
    assert "/elsewhere/program.txt" in cli.error("profile", *LOOP, "--runs", 1, "--source", __file__)


def test_debug_exits_with_3_where_it_finds_something(cli):
    model = cli.model(g.placeholder("x", [2]), g.node("y", "Log", "x"))
    assert "The engines agree" in cli("debug", model, "-i", "[1, 2]", "--engines")
    assert "First NaN: y (Log)" in cli("debug", model, "-i", "[1, -2]", status=3)
    out = cli("debug", model, "-i", "[1, 0]", "--dump", "y", "-o", "dumps", "--json", status=3)
    assert "Infinity" not in out
    found = json.loads(out)
    assert (found["non_finite"]["inputs"][0]["zeros"], found["nan"]) == (1, None)
    assert np.load(found["dumps"]["y:0"][0]["file"]).tolist() == [0, -np.inf]


def test_diff_exits_with_3_where_models_differ(cli):
    Path("a.pbtxt").write_text(g.placeholder("x", [2]) + g.node("y", "Abs", "x"))
    other = cli.model(g.placeholder("x", [2]), g.node("y", "Relu", "x"))
    assert cli.json("diff", "a.pbtxt", "a.pbtxt")["differs"] is False
    assert "y: Abs became Relu" in cli("diff", "a.pbtxt", other, status=3)
    cli("diff", "a.pbtxt", other, "--only", "outputs", "-i", "[1, 2]")
    cli("diff", "a.pbtxt", other, "--only", "outputs", "-i", "[1, -2]", status=3)
    assert "absent.pb" in cli.error("diff", "a.pbtxt", "absent.pb")


def test_view_draws_even_what_cannot_run(cli):
    model = cli.model(g.placeholder("x", [None, 2]), g.node("y", "NoSuchOp", "x"), g.node("z", "Relu", "y"))
    assert cli("view", model) == "Wrote model.html: 3 nodes\n"
    assert "NoSuchOp" in cli.err
    assert cli.json("view", model, "--no-run")["nodes"][0]["outputs"] == ["float32[?, 2]"]
    assert "must end in .html" in cli.error("view", model, "-o", "page.txt")


def test_view_has_the_shapes_and_times_of_a_run(cli):
    nodes = {node["op"]: node for node in cli.json("view", *LOOP)["nodes"]}
    assert (nodes["Tanh"]["outputs"], nodes["Tanh"]["run"]["execution_count"]) == (["float32[1, 4]"], 3)
    assert nodes["Tanh"]["source"][0] == "/elsewhere/program.txt:6"
    assert nodes["VarHandleOp"]["statistics"]["zeros"] == 12
    assert "SaveV2" not in nodes
    assert "SaveV2" in {node["op"] for node in cli.json("view", *LOOP, "--all-nodes", "--no-run")["nodes"]}
    assert not Path("model.html").exists()
