import copy
import multiprocessing
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import thawgraph
from tests.model.graphs import DENSE, FLOAT, LONG, STRING, X, Y, const, load, node, placeholder, shape
from thawgraph.model.pickling import content_digest

FIXTURES = Path(__file__).resolve().parents[1] / "formats/fixtures"
FEEDS = {"words": ["cat", "dog", "?"], "x": np.arange(15, dtype=np.float32).reshape(3, 5)}
COUNTER = node("count", "VariableV2", dtype=FLOAT, shape=shape()) + const("one", 1)
COUNTER += node("reset", "Assign", "count", "one") + node("next", "AssignAdd", "count", "one")


def again(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize(("name", "tags"), [("tf1", "serve"), ("tf2", None), ("keras", None), ("hub", None)])
def test_a_copy_needs_none_of_the_files(tmp_path, name, tags):
    model = thawgraph.load(shutil.copytree(FIXTURES / name, tmp_path / name), tags=tags)
    feeds, data, digest = {key: FEEDS[key] for key in model.inputs}, pickle.dumps(model), content_digest(model)
    expected = model.predict(feeds)
    assert content_digest(model) == digest
    shutil.rmtree(tmp_path / name)
    copied = again(pickle.loads(data))
    np.testing.assert_equal(copied.predict(feeds), expected)
    assert copied.signatures == model.signatures


def test_assets_of_one_name_stay_apart(tmp_path):
    nodes, assets = "", ""
    for name in "ab":
        (tmp_path / "assets" / name).mkdir(parents=True)
        (tmp_path / "assets" / name / "words.txt").write_text(name)
        nodes += const(f"{name}/path", "words.txt", object) + node(name, "ReadFile", f"{name}/path")
        assets += f'asset_file_def {{ tensor_info {{ name: "{name}/path:0" }} filename: "{name}/words.txt" }}'
    (tmp_path / "saved_model.pbtxt").write_text(f"meta_graphs {{ graph_def {{ {nodes} }} {assets} }}")
    assert again(thawgraph.load(tmp_path)).run(["a", "b"]) == [b"a", b"b"]


def test_options_and_the_signature_are_kept():
    model = again(thawgraph.load(FIXTURES / "tf2", "scale", engine="reference", threads=1))
    assert model.predict([1, 2]).tolist() == [3, 6]
    assert (model._session.options.engine, model._session.options.threads) == ("reference", 1)


def test_variables_are_copied_as_they_are_now():
    model = load(COUNTER)
    model.run("reset")
    before = content_digest(model)
    assert model.run("next") == 2
    assert content_digest(model) != before
    copied = copy.deepcopy(model)
    assert [copied.run("count"), copied.run("next"), copied.run("count"), model.run("count")] == [2, 3, 3, 2]


def test_a_changed_table_is_not_filled_again():
    table = node("table", "MutableHashTableV2", key_dtype=STRING, value_dtype=LONG) + const("keys", ["a"], object)
    for name, op, value in (("fill", "Import", [1]), ("change", "Insert", [2]), ("find", "Find", 0)):
        table += const(f"{name}/v", value, "int64")
        table += node(name, f"LookupTable{op}V2", "table", "keys", f"{name}/v", Tin=STRING, Tout=LONG)
    model = load(table)
    assert again(model).run("find").tolist() == [1]
    model.run("change")
    assert again(model).run("find").tolist() == [2]


def test_a_lifted_model_stays_lifted():
    lifted = load(DENSE.replace("size: -1", "size: 4")).lift_batch()
    np.testing.assert_array_equal(again(lifted).predict(X), Y)


def test_spawned_workers_get_bound_functions():
    types = {"Tin": f"list {{ {FLOAT} }}", "Tout": f"list {{ {FLOAT} }}"}
    model = load(placeholder("x", -1), node("y", "PyFunc", "x", token='s: "f"', **types))
    model.bind("f", np.negative)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert [y.tolist() for y in pool.map(model.predict, [[1], [2]])] == [[-1], [-2]]


def test_another_process_loads_the_library_of_ops(tmp_path):
    library = tmp_path / "ops.py"
    library.write_text('from thawgraph.plugin import op\n@op("Tripled", "x: T -> y: T")\ndef f(x):\n    return 3 * x\n')
    graph = const("x", 2) + node("y", "Tripled", "x", T=FLOAT)
    dump = f"t.load_library({str(library)!r}); pickle.dump(t.load({graph.encode()!r}), sys.stdout.buffer)"
    output = b""
    for code in (dump, "print(pickle.load(sys.stdin.buffer).run('y'))"):
        command = [sys.executable, "-c", f"import pickle, sys, thawgraph as t; {code}"]
        output = subprocess.run(command, input=output, stdout=subprocess.PIPE, check=True).stdout
    assert output.strip() == b"6.0"
