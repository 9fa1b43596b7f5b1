"""Names, structures, feeds and fetches, and the errors that they can meet."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import thawgraph
from tests.formats.recorded import ANSWERS, FIXTURES, unpacked
from tests.model.graphs import BOOL, DENSE, ENGINES, FLOAT, STRING, WEIGHTS, X, Y, const, load, node, placeholder
from thawgraph import errors
from thawgraph.model.examples import example_features
from thawgraph.proto import parse

every_engine = pytest.mark.parametrize("engine", ENGINES)
BRANCHES = [
    placeholder("x", 2),
    placeholder("flag", dtype=BOOL),
    node("switch", "Switch", "x", "flag"),
    node("negated", "Neg", "switch:0"),
    node("squared", "Square", "switch:1"),
    node("doubled", "Add", "squared", "squared"),
    node("merge", "Merge", "negated", "doubled", N="i: 2"),
]


@every_engine
def test_results_come_in_the_structure_of_the_fetches(engine):
    model = load(DENSE, engine=engine)
    for _ in range(2):  # the second call takes the cached path
        assert_array_equal(model.run("y", {"x:0": X}), Y, strict=True)
        assert [type(model.run(kind(["y:0"]), {"x": X})) for kind in (list, tuple)] == [list, tuple]
        assert model.run([], {}) == []
        nested = model.run({"a": "y", 7: ["w", {"b": "y:0"}]}, {"x": X.tolist()})
        np.testing.assert_equal(nested, {"a": Y, 7: [WEIGHTS, {"b": Y}]})


def test_predict_takes_its_input_in_every_way():
    model = load(DENSE)
    assert (list(model.inputs), list(model.outputs), dict(model.signatures)) == (["x"], ["y"], {})
    for result in (model.predict(X), model.predict(x=X), model.predict({"x": X})):
        assert_array_equal(result, Y)
    with pytest.raises(errors.FeedError, match="takes"):
        model.predict(X, X)


def test_a_key_wins_over_a_node_of_the_same_name(tmp_path):
    def entry(side, key, name):
        return f'{side} {{ key: "{key}" value {{ name: "{name}" dtype: DT_FLOAT }} }}'

    signature = f"{entry('inputs', 'w', 'x:0')} {entry('outputs', 'y', 'layer/product:0')}"
    (tmp_path / "saved_model.pbtxt").write_text(
        f'saved_model_schema_version: 1 meta_graphs {{ meta_info_def {{ tags: "serve" }} graph_def {{ {DENSE} }} '
        f'signature_def {{ key: "serving_default" value {{ {signature} }} }} }}'
    )
    np.testing.assert_equal(thawgraph.load(tmp_path).run(["y", "y:0"], {"w": X}), [X @ WEIGHTS, Y])


@every_engine
def test_any_tensor_can_be_fed(engine):
    model = load(DENSE, engine=engine)
    assert model.run("y", {"layer/product": [[-1, 2]]}).tolist() == [[0, 2]]
    assert_array_equal(model.run("y", {"x": X, "w": np.ones((3, 2))}), np.full((2, 2), 6, np.float32), strict=True)
    assert_array_equal(model.run("y", {"x": X}), Y)


@every_engine
def test_tensors_inside_a_branch(engine):
    model, x = load(*BRANCHES, engine=engine), np.float32([2, 3])
    np.testing.assert_equal(model.run(["merge", "merge:1", "squared"], {"x": x, "flag": True}), [[8, 18], 1, [4, 9]])
    np.testing.assert_equal(model.run(["merge", "merge:1"], {"x": x, "flag": False}), [[-2, -3], 0])
    assert model.run("doubled", {"squared": x}).tolist() == [4, 6]
    with pytest.raises(errors.InvalidArgumentError, match=r"'squared:0' has no value.*not taken"):
        model.run("squared", {"x": x, "flag": False})


def test_an_operation_runs_and_gives_none():
    check = node("check", "Assert", "ok", "x", T="list { type: DT_FLOAT }")
    model = load(DENSE, placeholder("ok", dtype=BOOL), check, node("all", "NoOp", "^check"))
    assert model.run(["all", "^y"], {"ok": True, "x": X}) == [None, None]
    with pytest.raises(errors.InvalidArgumentError, match=r"'check' \(Assert\).*\[1.0 2.0 3.0...\]"):
        model.run("all", {"ok": False, "x": X})


@every_engine
def test_results_share_memory_with_nothing(engine):
    views = const("flat", [-1], np.int32), node("view", "Reshape", "x", "flat"), node("same", "Identity", "x")
    twins = node("twin", "Relu", "layer/product"), node("alias", "Identity", "y")
    model = load(DENSE, *views, *twins, engine=engine)
    for fetches in (["y", "w", "x", "view", "same", "twin", "alias"], ["y"], ["view"], ["w"], ["y", "twin"]):
        x = X.copy()
        first = model.run(fetches, {"x": x})
        kept = [result.copy() for result in first]
        model.run(fetches, {"x": x + 1})
        for index, result in enumerate(first):
            assert_array_equal(result, kept[index])
            result[...] = -7
        assert_array_equal(x, X)
        np.testing.assert_equal(model.run(fetches, {"x": x}), kept)


@every_engine
def test_feeds_may_be_strided_and_read_only(engine):
    model, x = load(DENSE, engine=engine), np.asfortranarray(X)
    x.flags.writeable = False
    for feed in (X, x, np.repeat(X, 2, 1)[:, ::2], X.astype(">f4")):
        assert_array_equal(model.run("y", {"x": feed}), Y, strict=True)


def test_strings_are_objects_that_hold_bytes():
    model = load(placeholder("s", -1, dtype=STRING), node("same", "Identity", "s"))
    for feed in (["é", b"b"], np.array(["é", "b"]), np.array(["é", "b"], object)):
        result = model.run("same", {"s": feed})
        assert (result.dtype, result.tolist()) == (object, ["é".encode(), b"b"])


def test_predict_encodes_examples():
    inputs = [placeholder("examples", -1, dtype=STRING), const("names", [], object), const("key", "age", object)]
    parser = node(
        "parse",
        "ParseExample",
        *("examples", "names", "key", "default"),
        Nsparse="i: 0",
        Ndense="i: 1",
        sparse_types="list {}",
        Tdense="list { type: DT_FLOAT }",
        dense_shapes="list { shape { dim { size: 1 } } }",
    )
    model = load(*inputs, const("default", [-1]), parser, node("y", "Square", "parse"))
    assert model.predict([{"age": 3}, {}]).tolist() == [[9], [1]]
    assert model.predict({"age": [3, 4]}).tolist() == model.predict(age=[3, 4]).tolist() == [[9], [16]]


@pytest.mark.parametrize("name", ["call", "pyfunc_0"])
def test_a_python_function_is_bound_by_name_or_token(name):
    floats = f"list {{ {FLOAT} }}"
    model = load(DENSE, node("call", "PyFunc", "x", Tin=floats, Tout=floats, token='s: "pyfunc_0"'))
    with pytest.raises(errors.UnsupportedError, match=r"model.bind\('call'"):
        model.run("call", {"x": X})
    with pytest.raises(errors.UnknownNameError, match="Did you mean 'call'"):
        model.bind("cal", abs)
    model.bind(name, lambda x: np.negative(x, out=x))
    x = X.copy()
    np.testing.assert_equal([model.run("call", {"x": x}), x], [-X, X])


def test_all_missing_ops_are_listed_at_once():
    model = load(DENSE, node("a", "Frobnicate", "y"), node("b", "Relu", "a"), node("c", "Twiddle", "b"))
    with pytest.raises(errors.UnsupportedOpError, match=r"Frobnicate \(node 'a'\), Twiddle \(node 'c'\)") as caught:
        model.run("c", {"x": X})
    assert caught.value.ops == ("Frobnicate", "Twiddle")
    assert_array_equal(model.run("y", {"x": X}), Y)


def test_all_missing_feeds_are_listed_at_once():
    with pytest.raises(errors.FeedError, match=r"'x' \(float32.*'other' \(float32\[2\]\)"):
        load(DENSE, placeholder("other", 2), node("z", "Add", "y", "other")).run("z")


@pytest.mark.parametrize(
    ("fetches", "feeds", "error", "message"),
    [
        ("product", {"x": X}, errors.UnknownNameError, "Did you mean 'layer/product'"),
        ("layer/prodcut", {"x": X}, errors.UnknownNameError, "Did you mean 'layer/product'"),
        ("y", {"X": X}, errors.UnknownNameError, "Did you mean 'x'"),
        ("y:1", {"x": X}, errors.UnknownNameError, "'y"),
        (7, {"x": X}, errors.InvalidArgumentError, "fetches must be"),
        ("y", [X], errors.FeedError, "feeds must be a dict"),
        ("y", {"x": X[0]}, errors.FeedError, r"shape \[3\] to 'x'.*batch axis"),
        ("y", {"x": [["a"] * 3]}, errors.FeedError, "'x'.*text"),
        ("y", {"x": X, "x:0": X}, errors.FeedError, "the same tensor"),
    ],
)
def test_bad_requests(fetches, feeds, error, message):
    with pytest.raises(error, match=message):
        load(DENSE).run(fetches, feeds)


@every_engine
def test_an_error_names_the_node_its_op_and_the_shapes(engine):
    model = load(placeholder("a", -1, -1), placeholder("b", -1, -1), node("m", "MatMul", "a", "b"), engine=engine)
    for _ in range(2):  # first on an exact plan, then on a general one that has run well
        with pytest.raises(errors.InvalidArgumentError, match=r"'m' \(MatMul\).*\[2, 3\], float32\[2, 3\]") as caught:
            model.run("m", {"a": X, "b": X})
        assert (caught.value.node, caught.value.op) == ("m", "MatMul")
        assert_array_equal(model.run("m", {"a": X, "b": WEIGHTS}), X @ WEIGHTS)


@pytest.mark.parametrize("name", ["tf1", "tf2"])
@pytest.mark.parametrize("folder", ["snapshot", "snapshots/1"])
def test_a_saved_model_whose_files_are_links(name, folder, tmp_path):
    """A hub's download cache keeps each file under its hash, and links to it."""
    (tmp_path / "blobs").mkdir()
    for index, file in enumerate(path for path in (FIXTURES / name).rglob("*") if path.is_file()):
        link, blob = tmp_path / folder / file.relative_to(FIXTURES / name), tmp_path / "blobs" / str(index)
        link.parent.mkdir(parents=True, exist_ok=True)
        blob.write_bytes(file.read_bytes())
        link.symlink_to(blob)
    case = ANSWERS["predictions"][name]
    for path in (folder, f"{folder}/saved_model.pb"):
        outputs = thawgraph.load(tmp_path / path).predict({key: unpacked(x) for key, x in case["feeds"].items()})
        for key, expected in case["outputs"].items():
            np.testing.assert_allclose(outputs[key], unpacked(expected), rtol=1e-5, atol=1e-6)


def with_saver_changed(tmp_path, change):
    """Return the path of a MetaGraph whose nodes `change` has edited, given them and the saver's last op."""
    meta_graph = parse("MetaGraphDef", max((FIXTURES / "training").glob("*.meta")).read_bytes())
    nodes = meta_graph.graph_def.node
    change(nodes, next(each for each in nodes if each.name == meta_graph.saver_def.restore_op_name))
    (tmp_path / "changed.meta").write_bytes(meta_graph.SerializeToString())
    return tmp_path / "changed.meta"


def test_a_saver_may_also_restore_state_that_we_lack(tmp_path):
    def add_iterator(nodes, restore_all):
        source = next(each.name for each in nodes if each.op == "RestoreV2")
        nodes.add(name="iterator", op="DeserializeIterator", input=[source])
        restore_all.input.append("^iterator")

    model = thawgraph.load(with_saver_changed(tmp_path, add_iterator), checkpoint=FIXTURES / "training")
    feeds = {"x": np.ones((1, 5))}
    assert_array_equal(model.run("y", feeds), thawgraph.load(FIXTURES / "training").run("y", feeds))


def test_a_variable_that_cannot_be_restored_is_not_passed_over(tmp_path):
    def decrypt_first(nodes, restore_all):
        assign = next(each for each in nodes if f"^{each.name}" == restore_all.input[0])
        nodes.add(name="decrypted", op="Decrypt", input=[assign.input[1]])
        assign.input[1] = "decrypted"

    with pytest.raises(errors.UnsupportedOpError, match="Decrypt"):
        thawgraph.load(with_saver_changed(tmp_path, decrypt_first), checkpoint=FIXTURES / "training")


def test_a_function_that_calls_itself_is_searched_once_for_examples():
    calls = "".join(f'node_def {{ name: "n{i}" op: "f" input: "s" }}' for i in range(8))
    ends = 'input_arg { name: "s" type: DT_STRING } output_arg { name: "t" type: DT_STRING }'
    library = f'library {{ function {{ signature {{ name: "f" {ends} }} {calls} ret {{ key: "t" value: "s" }} }} }}'
    graph = load(placeholder("x", -1, dtype=STRING), node("y", "f", "x"), library)._stored.graph
    assert example_features(graph, graph.by_name["x"].output()) == {}
