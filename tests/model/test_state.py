"""Variables, tables and files: what lasts between calls, and what a model may reach."""

from pathlib import Path

import numpy as np
import pytest

import thawgraph
from tests.formats.recorded import FIXTURES
from tests.model.graphs import ENGINES, FLOAT, LONG, STRING, const, load, node, placeholder, shape
from thawgraph import errors
from thawgraph.formats.checkpoint import open_checkpoint
from thawgraph.passes import references

every_engine = pytest.mark.parametrize("engine", ENGINES)
COMMON = placeholder("x", 2) + const("first", [1, 2]) + node("y", "Mul", "read", "x")
VARIABLES = {
    "ref": [
        node("v", "VariableV2", dtype=FLOAT, shape=shape(2)),
        node("read", "Identity", "v"),
        node("init", "Assign", "v", "first"),
        node("set", "Assign", "v", "x"),
        node("add", "AssignAdd", "v", "x"),
    ],
    "resource": [
        node("v", "VarHandleOp", dtype=FLOAT, shape=shape(2), shared_name='s: "v"'),
        node("read", "ReadVariableOp", "v", dtype=FLOAT),
        node("init", "AssignVariableOp", "v", "first"),
        node("set", "AssignVariableOp", "v", "x"),
        node("add", "AssignAddVariableOp", "v", "x"),
    ],
}
TABLE = [
    node("table", "HashTableV2", key_dtype=STRING, value_dtype=LONG),
    const("keys", ["a", "b"], object) + const("values", [5, 6], np.int64) + const("default", -1, np.int64),
    node("fill", "InitializeTableV2", "table", "keys", "values"),
    node("init_all_tables", "NoOp", "^fill"),
    placeholder("words", -1, dtype=STRING),
    node("ids", "LookupTableFindV2", "table", "words", "default"),
]
FILES = placeholder("path", dtype=STRING) + const("text", "written", object)
FILES += node("read", "ReadFile", "path") + node("write", "WriteFile", "path", "text")


@pytest.fixture(params=[(kind, engine) for kind in VARIABLES for engine in ENGINES], ids="-".join)
def stateful(request):
    kind, engine = request.param
    return load(COMMON, *VARIABLES[kind], engine=engine)


def test_variable_initialisers_never_run_unasked(stateful):
    with pytest.raises(errors.FailedPreconditionError, match="'v' has no value"):
        stateful.run("y", {"x": [1, 1]})
    stateful.run("init")
    assert stateful.run("y", {"x": [1, 1]}).tolist() == [1, 2]


def test_a_variable_can_be_assigned_after_it_was_compiled_in(stateful):
    stateful.run("init")
    x = np.float32([10, 10])
    for step in range(4):
        assert stateful.run("y", {"x": x}).tolist() == [10 + 100 * step, 20 + 100 * step]
        stateful.run("add", {"x": x})


def test_a_variable_shares_memory_with_neither_feeds_nor_results(stateful):
    x = np.float32([3, 4])
    stateful.run("set", {"x": x})
    x[:] = 1
    stateful.run("read")[:] = 0
    before = stateful.run("read")
    stateful.run("add", {"x": x})
    assert (before.tolist(), stateful.run("read").tolist(), x.tolist()) == ([3, 4], [4, 5], [1, 1])


def test_a_fetch_is_read_before_an_update_that_nothing_orders(stateful):
    stateful.run("init")
    assert stateful.run(["add", "y"], {"x": [1, 1]})[1].tolist() == [1, 2]


def test_models_share_no_state():
    first, second = (load(COMMON, *VARIABLES["resource"]) for _ in range(2))
    first.run("init")
    with pytest.raises(errors.FailedPreconditionError):
        second.run("read")


@every_engine
def test_an_update_of_a_frozen_variable_holds_for_one_call(engine):
    update = node("update", "AssignSub", "mean", "x") + node("y", "Square", "update") + node("z", "Neg", "mean")
    model = load(const("mean", [5, 7]), placeholder("x", 2), update, engine=engine)
    for _ in range(2):
        assert model.run("y", {"x": [1, 2]}).tolist() == [16, 25]
        assert model.run("z").tolist() == [-5, -7]


def test_a_chain_of_updates_is_followed_once(monkeypatch):
    steps, follows = [], references.forwards_ref
    monkeypatch.setattr(references, "forwards_ref", lambda node: steps.append(node) or follows(node))
    chain = [node(f"v{index + 1}", "AssignAdd", f"v{index}", "x") for index in range(200)]
    assert load(const("v0", 5), const("x", 1), *chain).run("v200") == 205
    assert len(steps) <= 3 * len(chain)


@every_engine
@pytest.mark.parametrize("asks_first", [False, True])
def test_table_initialisers_run_unasked_and_may_run_again(engine, asks_first):
    model = load(*TABLE, engine=engine)
    if asks_first:
        model.run("init_all_tables")
    for _ in range(2):
        assert model.run("ids", {"words": ["b", "z"]}).tolist() == [6, -1]
        assert model.run("init_all_tables") is None


def test_files_are_out_of_reach_until_their_folder_is_allowed(tmp_path):
    feeds = {"path": str(tmp_path / "new/note.txt")}
    for fetch in ("write", "read"):
        with pytest.raises(errors.AccessDeniedError, match=f"may not {fetch}.*allow="):
            load(FILES).run(fetch, feeds)
    assert not list(tmp_path.iterdir())
    model = load(FILES, allow=tmp_path)
    with pytest.raises(errors.NotFoundError, match=r"note\.txt"):
        model.run("read", feeds)
    model.run("write", feeds)
    assert model.run("read", feeds).item() == b"written"


@pytest.mark.parametrize("path", ["open/../open2/note.txt", "open2/note.txt", "open/link/note.txt"])
@pytest.mark.parametrize("fetch", ["read", "write"])
def test_an_allowed_folder_gives_nothing_beside_it(tmp_path, path, fetch):
    for folder in ("open", "open2"):
        (tmp_path / folder).mkdir()
    (tmp_path / "open2/note.txt").write_text("kept")
    (tmp_path / "open/link").symlink_to(tmp_path / "open2")
    with pytest.raises(errors.AccessDeniedError):
        load(FILES, allow=[tmp_path / "open"]).run(fetch, {"path": f"{tmp_path}/{path}"})
    assert (tmp_path / "open2/note.txt").read_text() == "kept"


def test_a_saved_model_may_read_its_folder_but_not_write_there(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/note.txt").write_text("asset")
    (tmp_path / "model/saved_model.pbtxt").write_text(
        f'saved_model_schema_version: 1 meta_graphs {{ meta_info_def {{ tags: "serve" }} graph_def {{ {FILES} }} }}'
    )
    model = thawgraph.load(tmp_path / "model")
    assert model.run("read", {"path": f"{tmp_path}/model/note.txt"}).item() == b"asset"
    for fetch, path in (("write", "model/note.txt"), ("read", "model/../other.txt")):
        with pytest.raises(errors.AccessDeniedError):
            model.run(fetch, {"path": f"{tmp_path}/{path}"})


@pytest.mark.parametrize("op", ["RestoreV2", "RestoreSlice", "Restore"])
def test_restore_ops_read_allowed_checkpoints_only(op):
    prefix = str(max((FIXTURES / "training").glob("*.index")).with_suffix(""))
    wrap, attrs = (lambda x: [x], {"dtypes": f"list {{ {FLOAT} }}"}) if op == "RestoreV2" else (str, {"dt": FLOAT})
    graph = const("prefix", prefix, object) + const("name", wrap("b"), object) + const("part", wrap(""), object)
    graph += node("b", op, *["prefix", "name", "part"][: 2 if op == "Restore" else 3], **attrs)
    with pytest.raises(errors.AccessDeniedError):
        load(graph).run("b")
    expected = open_checkpoint(Path(prefix)).read("b")
    np.testing.assert_array_equal(load(graph, allow=FIXTURES / "training").run("b"), expected, strict=True)


def test_printing(capsys):
    shown = node("shown", "Print", "x", "x", U=f"list {{ {FLOAT} }}", message='s: "x is "', first_n="i: 1")
    line = node("line", "PrintV2", "text", output_stream='s: "stdout"')
    model = load(placeholder("x", 2), const("text", "hello", object), shown, line)
    for _ in range(2):
        assert model.run(["shown", "line"], {"x": [1.5, 2.5]})[0].tolist() == [1.5, 2.5]
    assert capsys.readouterr() == ("hello\nhello\n", "x is [1.5 2.5]\n")
