"""Each kind of damage to a graph gets a typed error that says what is wrong: on every engine, and in every command."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pytest

import thawgraph
from tests.model.graphs import BOOL, ENGINES, FLOAT, INT, LONG, const, load, node, placeholder, shape
from thawgraph import cli
from thawgraph.errors import InvalidGraphError, ThawgraphError
from thawgraph.proto import parse

X = placeholder("x", 2, 3)
FEEDS = {"x": np.ones((2, 3), np.float32)}
ZERO, TRUE = (
    const("zero", 0, np.int32),
    node("true", "Const", dtype=BOOL, value="tensor { dtype: DT_BOOL bool_val: 1 }"),
)
TABLE = node("table", "HashTableV2", key_dtype=LONG, value_dtype=LONG)
VARIABLE = node("v", "VarHandleOp", dtype=FLOAT, shape=shape())
PADDED_PAST_INT64 = const("pads", [[2**63 - 1, 1], [0, 0]], np.int64) + node("y", "Pad", "x", "pads")


def function(name, *body, takes="a", gives=None):
    gives = {"r": ("FLOAT", "a")} if gives is None else gives
    ports = [f'input_arg {{ name: "{argument}" type: DT_FLOAT }}' for argument in takes]
    ports += [f'output_arg {{ name: "{port}" type: DT_{kind} }}' for port, (kind, _) in gives.items()]
    results = [f'ret {{ key: "{port}" value: "{source}" }}' for port, (_, source) in gives.items()]
    nodes = "".join(body).replace("node {", "node_def {")
    return (
        f'library {{ function {{ signature {{ name: "{name}" {" ".join(ports)} }} {nodes} {" ".join(results)} }} }}\n'
    )


def named(name):
    return f'func {{ name: "{name}" }}'


def loop(merged=("enter", "next"), condition="true"):
    return (
        TRUE
        + node("enter", "Enter", "x", frame_name='s: "f"')
        + node("merge", "Merge", *merged)
        + node("go", "LoopCond", condition)
        + node("switch", "Switch", "merge", "go")
        + node("next", "NextIteration", "switch:1")
        + node("y", "Exit", "switch")
    )


def while_(cond, body):
    return node("y", "While", "x", cond=named("cond"), body=named("body")) + cond + body


CALL = node("y", "PartitionedCall", "x", f=named("f"))
NEVER = function("cond", TRUE.replace("bool_val: 1", ""), gives={"r": ("BOOL", "true:output:0")})
DAMAGE = {
    "a cycle": (node("y", "Add", "x", "z") + node("z", "Neg", "y"), "cycle"),
    "a cycle of control edges": (node("y", "Neg", "x", "^y"), "cycle"),
    "a loop that needs its own result": (loop(condition="y"), "needs its own result"),
    "a loop variable without inputs": (loop(merged=()), "'merge' .* lacks an input"),
    "a loop variable that is never updated": (loop(merged=("enter",)), "does not come from a loop variable"),
    "a dangling input": (node("y", "Neg", "nowhere"), "'nowhere' is not in the graph"),
    "an output past the last": (node("z", "Neg", "x") + node("y", "Neg", "z:1"), "output 1 is used"),
    "a second output of an Identity": (node("z", "Identity", "x") + node("y", "Neg", "z:1"), "output 1 is used"),
    "a third output of a Switch": (TRUE + node("z", "Switch", "x", "true") + node("y", "Neg", "z:2"), "output 2 is"),
    "a second element of a single output": (
        CALL + function("f", node("u", "Unique", "a"), gives={"r": ("FLOAT", "u:y:1")}),
        "has no element 1",
    ),
    "two nodes of one name": (node("y", "Neg", "x") * 2, "two nodes are named"),
    "two functions of one name": (CALL + function("f") + function("f", takes="ab"), "two different functions"),
    "two arguments of one name": (CALL.replace('"x"', '"x" input: "x"') + function("f", takes="aa"), "the same name"),
    "too few inputs": (node("y", "Add", "x"), "expected 2 inputs"),
    "too many inputs to an Identity": (node("y", "Identity", "x", "x"), "has 2 inputs"),
    "an assignment without inputs": (node("y", "Assign", T=FLOAT), "lacks an input"),
    "an If without inputs": (node("y", "If", then_branch=named("f"), else_branch=named("f")), "chooses the branch"),
    "a number for a type": (node("y", "Cast", "x", DstT="i: 3"), "must be a type"),
    "a number for a port's type": (node("y", "Neg", "x", T="i: 3"), "must be a type"),
    "a number for a flag": (node("y", "MatMul", "x", "x", transpose_a="f: 0.5"), "'transpose_a' must be"),
    "a boolean for an integer": (node("y", "Pack", "x", axis="b: true"), "must be of kind int"),
    "a boolean for a number": (node("y", "LeakyRelu", "x", alpha="b: true"), "must be a number"),
    "a boolean for a count": (node("y", "AddN", "x", N="b: true"), "must be a count"),
    "a type for a count": (node("y", "AddN", "x", N=FLOAT), "must be a count"),
    "a count for a list of types": (node("y", "IdentityN", "x", T="i: 1"), "must be a list of types"),
    "a count past all reason": (ZERO + node("y", "Split", "zero", "x", num_split=f"i: {2**62}"), "must be a count"),
    "numbers for branches": (ZERO + node("y", "Case", "zero", "x", branches="list { f: 1 }"), "must list functions"),
    "a real branch index": (
        const("half", 0.5) + node("y", "Case", "half", "x", branches=f"list {{ {named('f')} }}") + function("f"),
        "must be an integer",
    ),
    "a constant of another type than it says": (const("y", 1).replace(FLOAT, INT, 1), "'dtype' is int32"),
    "real numbers for axes": (const("axes", [1, 0]) + node("y", "Transpose", "x", "axes"), "must hold integers"),
    "arithmetic on strings": (const("s", ["a"], object) + node("y", "TruncateMod", "s", "s"), "cannot work on strings"),
    "a handle for a tensor": (VARIABLE + node("y", "Softmax", "v", T=FLOAT), "must be float32, but is resource"),
    "a table for a variable": (TABLE + node("y", "ReadVariableOp", "table", dtype=FLOAT), "cannot work on a"),
    "a variable for a table": (VARIABLE + node("y", "LookupTableSizeV2", "v"), "expected the handle of a table"),
    "a type that does not exist": (
        node("z", "Cast", "x", DstT="type: 0") + node("y", "AccumulateNV2", "z", N="i: 1"),
        "no valid type",
    ),
    "an op of the planner's": (node("y", "_Pick", "x"), "not for files"),
    "an internal op": (node("y", "_Resource", resource="i: 1"), "not for files"),
    "a loop whose condition gives nothing": (while_(function("cond", gives={}), function("body")), "one tensor"),
    "a loop whose body changes a type": (
        while_(NEVER, function("body", ZERO, gives={"r": ("INT32", "zero:output:0")})),
        "takes float32 and returns int32",
    ),
    "an index out of range": (const("i", [5], np.int32) + node("y", "Gather", "x", "i"), "'y'.*5"),
    "a negative index": (const("i", [-1], np.int32) + node("y", "Gather", "x", "i"), "'y'.*-1"),
    "too few paddings, where a convolution would absorb them": (
        const("shape", [1, 2, 3, 1], np.int32)
        + node("image", "Reshape", "x", "shape")
        + const("pads", [[0, 0], [1, 1], [0, 0]], np.int32)
        + node("padded", "Pad", "image", "pads")
        + const("w", [[[[1]]]])
        + node("y", "Conv2D", "padded", "w", strides="list { i: [1, 1, 1, 1] }", padding='s: "VALID"'),
        "'padded'.*expected rank 3",
    ),
    "an axis out of range": (const("i", 2, np.int32) + node("y", "Sum", "x", "i"), "axis 2 is out of range"),
    "a size past int64": (PADDED_PAST_INT64, "'y'.*which int64 cannot hold"),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", DAMAGE)
def test_a_run_is_refused(kind, engine):
    nodes, message = DAMAGE[kind]
    with pytest.raises(ThawgraphError, match=message):
        load(X, nodes, engine=engine, limits=thawgraph.Limits(seconds=20)).run("y:0", FEEDS)


@pytest.mark.parametrize("kind", DAMAGE)
def test_the_commands_show_no_traceback(kind, tmp_path, capsys):
    (path := tmp_path / "graph.pbtxt").write_text(X + DAMAGE[kind][0])
    assert cli.main(["inspect", str(path), "--explain"]) in (0, 1)
    capsys.readouterr()
    assert cli.main(["run", str(path), "--random", "--fetch", "y:0"]) == 1
    assert "error: " in capsys.readouterr().err


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("index", [-1, 2])
def test_a_fed_index_out_of_range_is_refused(index, engine):
    model = load(X, node("i", "Placeholder", dtype=INT), node("y", "Gather", "x", "i"), engine=engine)
    with pytest.raises(ThawgraphError, match=rf"'y'.*{index} is not in \[0, 2\)"):
        model.run("y", FEEDS | {"i": [index]})


@pytest.mark.filterwarnings("ignore:the outputs were NOT checked")
@pytest.mark.parametrize("tool", [thawgraph.export, thawgraph.obfuscate, thawgraph.clean])
def test_a_size_past_int64_is_not_written(tool, tmp_path):
    tool(load(X, PADDED_PAST_INT64), tmp_path / "model.pb", ["x"], ["y:0"])
    written = thawgraph.load(tmp_path / "model.pb")
    with pytest.raises(ThawgraphError, match="which int64 cannot hold"):
        written.predict(FEEDS["x"])


DECIDED = {
    "Case": ZERO + node("y", "Case", "zero", "x", branches=f"list {{ {named('f')} }}") + function("f"),
    "If": TRUE + node("y", "If", "true", "x", then_branch=named("f"), else_branch=named("f")) + function("f"),
    "Select": TRUE + node("y", "Select", "true", "x", "x"),
    "Merge": TRUE + node("s", "Switch", "x", "true") + node("n", "Neg", "s") + node("y", "Merge", "n", "s:1"),
}
REWRITERS = [functools.partial(thawgraph.export, simplify=True), thawgraph.clean]


@pytest.mark.parametrize("tool", REWRITERS)
@pytest.mark.parametrize("kind", DECIDED)
def test_a_branch_is_decided_without_its_type_attributes(kind, tool, tmp_path):
    tool(load(X, DECIDED[kind]), tmp_path / "model.pb", ["x"], ["y:0"])
    assert np.array_equal(thawgraph.load(tmp_path / "model.pb").predict(FEEDS["x"]), FEEDS["x"])


@pytest.mark.filterwarnings("ignore:the outputs were NOT checked")
@pytest.mark.parametrize("tool", REWRITERS)
@pytest.mark.parametrize("nodes", [ZERO + node("y", "Case", "zero", "x"), TRUE + node("y", "If", "true", "x")])
def test_a_branch_without_functions_is_not_decided(nodes, tool, tmp_path):
    with pytest.raises(ThawgraphError, match="'y'"):
        tool(load(X, nodes), tmp_path / "model.pb", ["x"], ["y:0"])
        thawgraph.load(tmp_path / "model.pb").predict(FEEDS["x"])


def test_a_gradient_whose_constant_overflows_is_refused():
    with pytest.raises(ThawgraphError, match=r"'y'.*does not fit int32"):
        load(X, PADDED_PAST_INT64).gradients("y:0", ["x"], FEEDS)


def test_a_gradient_rule_that_reads_a_damaged_constant_names_the_node():
    with pytest.raises(ThawgraphError, match=r"'y'.*int32\[\]"):
        load(X, ZERO, node("y", "Transpose", "x", "zero")).gradients("y:0", ["x"], FEEDS)


def test_a_function_may_be_listed_twice_if_it_is_the_same():
    assert load(X, CALL, function("f"), function("f")).run("y", FEEDS).shape == (2, 3)


def test_a_signature_whose_input_is_no_tensor_is_refused(tmp_path, capsys):
    folder = shutil.copytree(Path(__file__).parents[1] / "formats/fixtures/keras", tmp_path / "model")
    message = parse("SavedModel", (folder / "saved_model.pb").read_bytes())
    for info in message.meta_graphs[0].signature_def["serving_default"].inputs.values():
        info.name = "NoOp"
    (folder / "saved_model.pb").write_bytes(message.SerializeToString())
    assert cli.main(["inspect", str(folder)]) == 1
    assert "'NoOp', which is not a tensor" in capsys.readouterr().err


def test_a_saver_that_names_no_node_is_refused(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "formats/fixtures/tf2", tmp_path / "model")
    message = parse("SavedModel", (folder / "saved_model.pb").read_bytes())
    message.meta_graphs[0].saver_def.restore_op_name = "nowhere"
    (folder / "saved_model.pb").write_bytes(message.SerializeToString())
    with pytest.raises(InvalidGraphError, match="restore op 'nowhere'"):
        thawgraph.load(folder)
