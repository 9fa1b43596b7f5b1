"""What holds for every command."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import thawgraph
from tests.tools.graphs import node, placeholder
from thawgraph.cli import main
from thawgraph.cli.arguments import build_parser
from thawgraph.cli.text import show_json

(PARSERS,) = (action.choices for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))
OPTIONS = {name: {o: a for a in parser._actions for o in a.option_strings} for name, parser in PARSERS.items()}
WRITERS = {
    "run m --random": "out.npz",
    "view m": "out.html",
    "export m": "out.pb",
    "weights m": "out.npz",
    "decompile m": "out.py",
    "obfuscate m": "out.pb",
    "clean m": "out.pb",
    "predict m rows.csv": "out.csv",
}


@pytest.fixture
def digits(cli):
    shutil.copytree(cli.examples / "digits", "m")
    shutil.copy(cli.examples / "digits.csv", "rows.csv")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", PARSERS)
def test_one_idea_has_one_spelling(command):
    options = OPTIONS[command]
    assert all(action.help for action in PARSERS[command]._actions)
    assert ("--json" in options) == (command not in ("serve", "exec"))
    for short, long in (("-i", "--input"), ("-o", "--output"), ("-f", "--fetch")):
        assert options.get(short) is options.get(long)
    assert len({option in options for option in ("--input", "--resize", "--scale", "--header", "--skip-rows")}) == 1
    assert "--max-seconds" in PARSERS[command].format_help()


@pytest.mark.parametrize(("command", "output"), WRITERS.items())
def test_an_output_is_replaced_and_named(cli, digits, command, output):
    assert "the folder absent does not exist" in cli.error(*command.split(), "-o", f"absent/{output}")
    Path(output).write_text("old")
    assert any(line.startswith(f"Wrote {output}") for line in cli(*command.split(), "-o", output).splitlines())
    assert Path(output).read_bytes() != b"old"


@pytest.mark.parametrize(
    "words",
    [
        "run m -i x.npz -o x.npz",
        "run m -i image=x.npz -o m/../x.npz",
        "profile m -i x.npz --trace x.npz",
        "profile m --trace m/saved_model.pb",
        "decompile m -o x.py --sample x.npz",
        "decompile m -o ops.py --library ops.py",
        "obfuscate m -o out.pb --map m/variables/variables.index",
        "predict m rows.csv -o out.csv --bad-rows m/variables/variables.data-00000-of-00001",
    ],
)
def test_no_output_replaces_an_input(cli, digits, words):
    np.savez("x.npz", image=np.zeros((1, 8, 8, 1)))
    Path("ops.py").touch()
    before = files()
    assert "is both an input and an output" in cli.error(*words.split())
    assert files() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "m", "--ouput", "x.npz"], "Did you mean '--output'"),
        (["inspect", ""], "it is empty"),
        (["export", "m"], "name one output"),
        (["export", "m", "-o", "a.pb", "-f", "x", "y"], "name one output"),
        (["predict", "m", "-o", "a.csv"], "name the files"),
    ],
)
def test_a_mistake_of_usage_gets_one_line(capsys, words, message):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("thawgraph: error: ") and message in line and f"thawgraph {words[0]} --help" in line


def test_names_may_be_parted_by_commas(cli, digits):
    assert list(cli.outputs("m", "--random", "-f", "logits,probabilities")) == ["logits", "probabilities"]
    cli("export", "m", "--simplify", "out.pb", "-f", "probabilities,logits")
    assert list(thawgraph.load("out.pb").outputs) == ["probabilities", "logits"]


@pytest.mark.parametrize("words", ["-i in.csv --columns a=p --constant b=3", "in.csv --map a=p --set b=3"])
def test_predict_takes_both_spellings(cli, words):
    model = cli.model(placeholder("a", [None]), placeholder("b", []), node("y", "Mul", "a", "b"))
    Path("in.csv").write_text("p,q\n2,5\n")
    report = cli.json("predict", model, *words.split(), "-o", "out.csv")
    assert report == {"path": "out.csv", "rows": 1, "bad_rows": 0, "resumed_rows": 0}
    assert Path("out.csv").read_text() == "y\n6\n"


def test_limits_apply_where_there_is_no_graph(cli):
    shutil.copytree(cli.examples / "digits/variables", "weights")
    assert "6 tensors" in cli("weights", "weights", "--max-seconds", 100)


@pytest.mark.parametrize(("text", "message"), [("def (:", "SyntaxError"), ("\n1 / 0", "ops.py, line 2")])
def test_a_faulty_library_is_named(cli, text, message):
    Path("ops.py").write_text(text)
    assert message in cli.error("inspect", cli.examples / "digits", "--library", "ops.py")


def test_json_is_strict(capsys):
    show_json({"a": [float("nan"), -float("inf"), 1.5], "b": b"\xff", "c": Path("x")})
    assert json.loads(capsys.readouterr().out) == {"a": ["nan", "-inf", 1.5], "b": "\\xff", "c": "x"}


@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe gives another error there")
def test_a_closed_pipe_does_not_change_the_verdict(cli):
    model = cli.model(placeholder("x", [1]), node("y", "Log", "x"))
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        command = [sys.executable, "-m", "thawgraph", "debug", model, "-i", "[-1]"]
        finished = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (finished.returncode, finished.stderr) == (3, b"")


def test_an_interrupted_job_says_how_to_go_on(cli, digits, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(thawgraph.Model, "run", interrupt)
    assert cli("predict", "m", "rows.csv", "-o", "out.csv", status=130) == ""
    assert "resumes" in cli.err
