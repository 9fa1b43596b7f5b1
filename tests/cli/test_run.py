import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.tools.graphs import FLOAT, dense, dropout, node, placeholder, reshape, weights
from thawgraph.cli import main

PAIR = placeholder("a", [None]) + placeholder("b", []) + node("y", "Mul", "a", "b")


def test_the_example_gives_tensorflows_answers(cli):
    cli("run", cli.examples / "digits", "--input", cli.examples / "digits.csv", "--output", "out.npz")
    expected = np.load(cli.examples / "digits_tensorflow.npy")
    np.testing.assert_allclose(np.load("out.npz")["probabilities"], expected, atol=1e-5)
    assert expected.argmax(1).tolist() == list(range(10))
    assert os.listdir() == ["out.npz"]


def test_several_images_make_a_batch_with_labels(cli):
    images = [cli.examples / name for name in ("four.png", "seven.png")]
    words = [cli.examples / "digits", "-i", *images, "--labels", cli.examples / "labels.txt", "--top-k", 2]
    rows = cli.outputs(*words)["probabilities"]
    assert [(len(row), row[0]["class"], row[0]["label"]) for row in rows] == [(2, 4, "four"), (2, 7, "seven")]
    assert "row 1: seven (" in cli("run", *words)


def test_labels_must_match_the_classes(cli):
    Path("labels.txt").write_text("a\nb\n")
    assert "has 2 lines" in cli.error("run", cli.examples / "digits", "--random", "--labels", "labels.txt")


def test_named_literals_and_fetches(cli):
    found = cli.outputs(cli.model(PAIR), "--input", "a=[1, 2]", "b:0=-3", "--fetch", "y", "a")
    assert found == {"y": [-3, -6], "a": [1, 2]}
    assert cli("run", "model.pbtxt", "-i", '{"a": [1, 2], "b": 2}') == "y: float32[2]\n  [2., 4.]\n"


def test_json_output_stays_valid_with_nan(cli):
    assert cli.outputs(cli.model(PAIR), "-i", "a=[0, 1]", "b=inf") == {"y": ["nan", "inf"]}


def test_proposed_values_are_fed_and_announced(cli):
    model = cli.model(placeholder("x", [None]), placeholder("keep"), dropout("y", "x", "keep"))
    assert cli.outputs(model, "-i", "[1, 2]") == {"y": [1, 2]}
    assert "keep=1.0" in cli.err


def test_any_name_and_strings_are_saved_without_pickle(cli):
    cli("run", cli.model(placeholder("s", [None], "STRING"), node("file", "Identity", "s")), "-i", "hi", "-o", "o.npz")
    assert np.load("o.npz")["file"].tolist() == [b"hi"]


def test_a_failed_run_leaves_the_old_output(cli):
    Path("out.npz").write_text("old")
    assert "'b'" in cli.error("run", cli.model(PAIR), "-i", "a=[1]", "-o", "out.npz")
    assert Path("out.npz").read_text() == "old"


def test_lift_batch(cli):
    model = cli.model(placeholder("x", [1, 2]), reshape("flat", "x", [1, 2]), dense("y", "flat", 2, 3))
    assert "--lift-batch" in cli.error("run", model, "-i", "[[1, 0], [0, 1]]")
    np.testing.assert_allclose(cli.outputs(model, "-i", "[[1, 0], [0, 1]]", "--lift-batch")["y"], weights(2, 3))


def test_explain_gives_the_reason_for_what_is_not_compiled(cli):
    model = cli.model(placeholder("x", [None, 2]), dense("y", "x", 2, 3), node("text", "AsString", "y", T=FLOAT))
    words = ["run", model, "-i", "[1, 2]", "--explain", "--engine", "onnxruntime"]
    plan = cli.json(*words)["plan"]
    assert [group["nodes"] for group in plan["compiled"] + plan["not_compiled"]] == [["y"], ["text"]]
    assert f"AsString 1: {plan['not_compiled'][0]['reason']}" in cli(*words)


def test_control_characters_in_names_stay_text(cli):
    model = cli.model(placeholder("x", [None]), node("y\\033[2J\\n", "Neg", "x"))
    for words in (["run", model, "-i", "[1]", "--explain"], ["inspect", model, "--explain"]):
        assert "y\\x1b[2J\\n" in cli(*words)
        assert "\x1b" not in cli.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.pb"], "there is no model at"),
        (["model.pbtxt"], "takes a, b. Give --input"),
        (["model.pbtxt", "-i", "[1]"], "say which input"),
        (["model.pbtxt", "-i", "c=[1]"], "no tensor or operation named 'c'"),
        (["model.pbtxt", "-i", "a=absent.npy"], "there is no file absent.npy"),
        (["model.pbtxt", "-i", "a=[1,"], "neither a file nor a JSON value"),
        (["model.pbtxt", "-i", "a=[[1], [2, 3]]"], "cannot feed 'a'"),
        (["model.pbtxt", "-i", "a=."], "cannot read ."),
        (["model.pbtxt", "-i", "b=1", "b=2"], "make no batch"),
        (["model.pbtxt", "--random", "-o", "absent/out.npz"], "the folder absent does not exist"),
        (["model.pbtxt", "--random", "-o", "out.txt"], "must end in .npz"),
        (["model.pbtxt", "--random", "--top-k", "3"], "a score for each class"),
        (["model.pbtxt", "--library", "ops.so"], "native library"),
        (["model.pbtxt", "--signature", "serve"], "no signature"),
    ],
)
def test_a_mistake_gets_one_line(cli, words, message):
    cli.model(PAIR)
    assert message in cli.error("run", *words)


@pytest.mark.parametrize("option", [["--top-k", "0"], ["--resize", "big"], ["--engine", "tf"]])
def test_a_wrong_option_exits_with_2(option):
    with pytest.raises(SystemExit) as caught:
        main(["run", "model.pb", *option])
    assert caught.value.code == 2


def test_a_small_run_imports_nothing_slow(cli):
    words = ["-X", "importtime", "-m", "thawgraph", "run", cli.model(PAIR), "-i", "a=[2]", "b=3"]
    finished = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True)
    assert "[6.]" in finished.stdout
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert imported.isdisjoint({"onnxruntime", "PIL", "importlib.metadata", "thawgraph.tools"})


def test_bench_measures_a_fresh_process(cli):
    Path("bytes.bin").write_bytes(b"7\0")
    model = cli.model(placeholder("s", [None], "STRING"), node("n", "StringLength", "s"))
    found = cli.json("bench", model, "-i", "bytes.bin", "bytes.bin", "--seconds", 0.05, "--engine", "reference")
    latency = found["latency_ms"]
    assert 0 < latency["min"] <= latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["max"]
    assert found["inputs"] == {"s": [2]}
    assert found["examples_per_second"] == 2 * found["calls_per_second"]
    assert found["startup_seconds"] > latency["min"] / 1e3
    assert sys.platform == "win32" or 1e7 < found["peak_memory_bytes"] < 1e9


def test_bench_reports_why_its_process_failed(cli):
    assert "NoSuchOp" in cli.error("bench", cli.model(placeholder("x", [1]), node("y", "NoSuchOp", "x")))
