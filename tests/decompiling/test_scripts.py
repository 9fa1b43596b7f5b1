"""What a script does when it runs, and what `decompile` leaves on the disk."""

import ast
import os
import runpy
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import thawgraph
import thawgraph.v1 as tf
from tests.decompiling.scripts import running
from tests.safety import hostile
from tests.tools import graphs
from thawgraph.decompiling import functions
from thawgraph.errors import FailedPreconditionError, InvalidArgumentError, UnsupportedError
from thawgraph.model.samples import generated_inputs

FIXTURES = Path(__file__).parents[1] / "formats/fixtures"
SCRIPT = Path("model.py")


@pytest.mark.parametrize("name", ["tf1", "tf2", "keras", "hub", "training", "frozen.pb"])
def test_every_format_keeps_its_names_and_outputs(name, tmp_path):
    model = thawgraph.load(FIXTURES / name)
    feeds = generated_inputs(model)
    report = thawgraph.decompile(model, tmp_path / "model.py")
    assert (report.inputs, report.missing_in_tensorflow) == (model.inputs, ())
    with running(tf, report.path) as session:
        fetches = {key: spec.name for key, spec in model.outputs.items()}
        results = session.run(fetches, {model.inputs[key].name: x for key, x in feeds.items()})
    for key, want in model.run({key: key for key in model.outputs}, feeds).items():
        np.testing.assert_allclose(results[key], want, 1e-5, 1e-6)


def test_the_script_finds_its_weights_from_anywhere(decompiled, tmp_path, monkeypatch):
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    with tf.name_scope("layer"):
        w = tf.Variable(np.arange(6, dtype=np.float32).reshape(3, 2), name="w", use_resource=True)
    decompiled(tf.matmul(x, w, name="y"))
    assert sorted(os.listdir()) == ["model.npz", "model.py"]
    monkeypatch.chdir(tmp_path.parent)
    with tf.Graph().as_default(), tf.Session() as session:
        inputs, outputs = runpy.run_path(str(tmp_path / SCRIPT))["build"]()
        session.run(tf.global_variables_initializer())
        assert [variable.name for variable in tf.trainable_variables()] == ["layer/w:0"]
        assert session.run(outputs["y"], {inputs["x"]: [[1, 0, 1]]}).tolist() == [[4, 6]]


def test_outputs_keep_names_that_other_ops_would_take(decompiled):
    x = tf.placeholder(tf.float32, [4], name="x")
    first = tf.add(tf.add(x, 1, name="add_7") * 2, 3, name="add")
    chosen = tf.cond(x[0] > 0, lambda: x, lambda: -x)
    upper, second = tf.abs(x, name="X/"), tf.split(x, 2)[1]
    decompiled(first, chosen, upper, second, x)
    with running(tf, SCRIPT) as session:
        results = session.run(["add:0", "cond/Merge:0", "X:0", "split:1"], {"x:0": [-1, 2, 3, 4]})
    assert [result.tolist() for result in results] == [[3, 9, 11, 13], [1, -2, -3, -4], [1, 2, 3, 4], [3, 4]]


@pytest.mark.parametrize("use_resource", [False, True])
def test_state_changes_in_order_and_only_for_the_outputs_that_change_it(decompiled, use_resource):
    count = tf.Variable(1, name="count", use_resource=use_resource)
    before = tf.multiply(count, 1, name="before")
    with tf.control_dependencies([before]):
        doubled = count.assign(before * 2)
    with tf.control_dependencies([doubled]):
        bumped = count.assign_add(3)
    with tf.control_dependencies([bumped]):
        step = tf.identity(before, name="step")
    decompiled(before, step)
    with running(tf, SCRIPT) as session:
        assert [session.run(name) for name in ["before:0", "step:0", "step:0", "before:0"]] == [1, 1, 5, 13]


def test_a_variable_may_grow(decompiled):
    seen = tf.Variable([1.0], name="seen", shape=tf.TensorShape(None), validate_shape=False)
    decompiled(tf.size(tf.assign(seen, tf.concat([seen, [2.0]], 0), validate_shape=False), name="count"))
    with running(tf, SCRIPT) as session:
        assert [session.run("count:0") for _ in range(2)] == [2, 3]


def test_seeds_checks_and_switches_are_kept(decompiled):
    x, scale = tf.placeholder(tf.float32, [], name="x"), tf.placeholder_with_default(1.0, [], name="scale")
    with tf.control_dependencies([tf.Assert(x < 100, ["too large"])]):
        y = tf.identity(tf.random_uniform([3], seed=7) * x * scale, name="y")
    with tf.Session() as session:
        expected = [session.run(y, {x: 2, scale: 3}) for _ in range(2)]
    decompiled(y, inputs=["x"])
    with running(tf, SCRIPT) as session:
        np.testing.assert_equal([session.run("y:0", {"x:0": 2, "scale:0": 3}) for _ in range(2)], expected)
        with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
            session.run("y:0", {"x:0": 200})


@pytest.mark.parametrize(
    "value",
    [
        np.array([b"a\0", b"", b"\xff" * 500] * 4, object).reshape(4, 3),
        np.array([b"word %d" % i for i in range(20)], object),
        np.array([b"'\"\\\n\xe2\x82\xac", b"plain"], object),
        np.arange(9).astype(ml_dtypes.bfloat16),
        np.array([0.1, -0.0, np.nan, -np.inf], np.float32),
        np.array([0.1, 1e300]),
        np.array([2**64 - 1], np.uint64),
        np.array(complex(np.inf, -1.5), np.complex64),
        np.full((30, 30), -0.0, np.float16),
        np.zeros((2, 0), np.int64),
        np.zeros((0, 2), object),
    ],
    ids=lambda value: f"{value.dtype}{value.shape}",
)
def test_constants_come_back_bit_for_bit(decompiled, value):
    decompiled(tf.constant(value, tf.string if value.dtype == object else None, name="file"))
    with running(tf, SCRIPT) as session:
        result = np.asarray(session.run("file:0"))
    assert (result.dtype, result.shape) == (value.dtype, value.shape)
    assert result.tolist() == value.tolist() if value.dtype == object else result.tobytes() == value.tobytes()


def test_names_and_strings_stay_text(tmp_path):
    payload = 'a\\"\\"\\"\');\\nraise SystemExit #\\\\'
    names = ["class", "print", "tf", "np", "weights", "build", "None", "9", "é", f"{payload}/{payload}", "../../up"]
    nodes, last = [graphs.placeholder(payload, [20]), graphs.const(f"{payload}/k", np.arange(20))], payload
    for name in names:
        nodes.append(graphs.node(name, "Mul", last, f"{payload}/k", T=graphs.FLOAT))
        last = name
    nodes.append(graphs.node(f"out {payload}", "CheckNumerics", last, T=graphs.FLOAT, message=f's: "{payload}"'))
    (tmp_path / "odd.pbtxt").write_text("".join(nodes), encoding="utf-8")
    report = thawgraph.decompile(tmp_path / "odd.pbtxt", tmp_path / 'it\'s "odd".py')
    assert list(report.check.differences.values()) == [0]
    tree = list(ast.walk(ast.parse(report.path.read_text("ascii"))))
    assert not any(isinstance(item, ast.Raise) for item in tree)
    assigned = {item.id for item in tree if isinstance(item, ast.Name) and isinstance(item.ctx, ast.Store)}
    assert {"class_", "print_", "tf_", "np_", "weights_", "build_"} <= assigned
    assert all(key.replace("/", "_").isidentifier() for key in np.load(report.weights))


def test_a_dense_table_keeps_its_entries(decompiled):
    empty, deleted, key = (tf.constant(number, tf.int64) for number in (-1, -2, 1234))
    table = tf.raw_ops.MutableDenseHashTableV2(empty, deleted, value_dtype=tf.float32, initial_num_buckets=8)
    tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, tf.raw_ops.LookupTableInsertV2(table, [key], [0.5]))
    decompiled(tf.raw_ops.LookupTableFindV2(table, tf.placeholder(tf.int64, [2], name="x"), 0.0, name="y"))
    with running(tf, SCRIPT) as session:
        assert session.run("y:0", {"x:0": [1, 1234]}).tolist() == [0, 0.5]


def test_an_asset_is_copied_beside_the_script(decompiled):
    Path("note.txt").write_text("thaw")
    tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, path := tf.constant("note.txt"))
    x = tf.placeholder(tf.string, [], name="x")
    with tf.Session() as session:
        tf.saved_model.simple_save(session, "saved", {"x": x}, {"y": tf.add(x, tf.read_file(path), name="y")})
    assert thawgraph.decompile("saved", SCRIPT).check.differences == {"y": 0}
    shutil.rmtree("saved")
    os.remove("note.txt")
    with running(tf, SCRIPT) as session:
        assert session.run("y:0", {"x:0": "a "}) == b"a thaw"


def test_an_operation_can_be_fetched(decompiled):
    total = tf.Variable(1.0, name="total")
    decompiled(total, tf.group(total.assign_add(tf.placeholder(tf.float32, [], name="x")), name="train"))
    with running(tf, SCRIPT) as session:
        session.run("train", {"x:0": 2})
        assert session.run("total:0") == 3


def test_a_long_chain_needs_no_recursion(decompiled):
    y = tf.placeholder(tf.float32, [], name="x")
    for _ in range(1500):
        y = -y
    decompiled(y)
    with running(tf, SCRIPT) as session:
        assert session.run(y.name, {"x:0": 3}) == 3


def test_the_check_lets_the_script_touch_no_more_files_than_the_model(decompiled, tmp_path):
    with tf.control_dependencies([tf.write_file(str(tmp_path / "written"), "text")]):
        tf.constant(1, name="y")
    with pytest.warns(UserWarning, match="NOT checked.*may not write"):
        thawgraph.decompile(tf.get_default_graph().as_graph_def(), SCRIPT, fetches="y")
    assert os.listdir() == ["model.py"]


def test_a_wrong_script_is_not_written(decompiled, monkeypatch):
    SCRIPT.write_text("earlier")
    monkeypatch.setitem(functions.FUNCTIONS, "Sin", "cos 0")
    with pytest.raises(UnsupportedError, match="gives another 'Sin'"):
        decompiled(tf.sin(tf.placeholder(tf.float32, [9]) * np.arange(9)))
    assert (os.listdir(), SCRIPT.read_text()) == (["model.py"], "earlier")


def test_refusals_name_their_cause(decompiled):
    with pytest.raises(InvalidArgumentError, match=r"ends in \.py"):
        thawgraph.decompile(FIXTURES / "frozen.pb", "model.txt")
    tf.negative(tf.Variable(1.0, name="unsaved"), name="y")
    with pytest.raises(FailedPreconditionError, match=r"no value: unsaved.*--init"):
        thawgraph.decompile(tf.get_default_graph().as_graph_def(), SCRIPT, fetches="y")
    with pytest.raises(UnsupportedError, match=r"'outside'.*keeps a function"):
        decompiled(tf.py_func(abs, [1.0], tf.float32, name="outside"))
    assert os.listdir() == []


def test_the_settings_of_v1_are_left_alone(decompiled):
    tf.enable_resource_variables()
    try:
        decompiled(tf.constant(1))
        assert tf.resource_variables_enabled()
    finally:
        tf.disable_resource_variables()


@pytest.mark.parametrize("name", ["so", "py", "npz", "abi3.so"])
def test_an_asset_is_never_named_like_a_module_or_the_weights(name, tmp_path):
    nodes = hostile.text("asset", name), hostile.node("y", "ReadFile", "asset")
    source = hostile.saved_model(tmp_path / "source", hostile.graph(*nodes), asset=name)
    (source / "assets" / name).write_text("text")
    thawgraph.decompile(source, script := tmp_path / "model.py", fetches="y")
    assert sorted(os.listdir(tmp_path)) == sorted(["source", "model.py", f"model.{name}.asset"])
    with running(tf, script) as session:
        assert session.run("y:0") == b"text"
