"""A model touches nothing but its own files, however it names others."""

import json
import os
import pickle
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import thawgraph
import thawgraph.v1 as tf
from tests.safety.hostile import (
    FLOAT,
    INT,
    LONG,
    STRING,
    call,
    const,
    function,
    graph,
    node,
    placeholder,
    saved_model,
    text,
    types,
)
from thawgraph.cli import main
from thawgraph.errors import AccessDeniedError, ModelFileError, UnsupportedError
from thawgraph.proto import parse
from thawgraph.proto.text import text_to_binary

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links and pipes")
FIXTURES = Path(__file__).parent.parent / "formats/fixtures"
PATH = placeholder("path", STRING)
_STRINGS = {"output_types": types(STRING), "output_shapes": "list { shape {} }"}
_NAMES = const("names", ["w"], STRING) + const("slices", [""], STRING) + const("w", 1.0)
_NO_COMPRESSION = text("none", "") + const("buffer", 0, LONG)
_FIRST = node("y", "DatasetToSingleElement", "data", **_STRINGS)
_TABLE = node("table", "HashTableV2", key_dtype=STRING, value_dtype=LONG)


def _reader(op):
    queue = node("queue", "FIFOQueueV2", component_types=types(STRING))
    put = node("put", "QueueEnqueueV2", "queue", "path", Tcomponents=types(STRING))
    return node("reader", op) + queue + put + node("y", "ReaderReadV2", "reader", "queue", "^put")


READS = {
    "ReadFile": node("y", "ReadFile", "path"),
    "MatchingFiles": node("y", "MatchingFiles", "path"),
    "table": _TABLE
    + node("y", "InitializeTableFromTextFileV2", "table", "path", key_index="i: -2", value_index="i: -1"),
    "RestoreV2": _NAMES + node("y", "RestoreV2", "path", "names", "slices", dtypes=types(FLOAT)),
    "Restore": text("name", "w") + node("y", "Restore", "path", "name", dt=FLOAT),
    "TextLineDataset": _NO_COMPRESSION + node("data", "TextLineDataset", "path", "none", "buffer") + _FIRST,
    "TFRecordDataset": _NO_COMPRESSION + node("data", "TFRecordDataset", "path", "none", "buffer") + _FIRST,
    **{op: _reader(op) for op in ("WholeFileReaderV2", "TextLineReaderV2", "TFRecordReaderV2")},
    "function": call("y", "read", "path", STRING),
}
WRITES = {
    "WriteFile": node("y", "WriteFile", "path", "path"),
    "SaveV2": _NAMES + node("y", "SaveV2", "path", "names", "slices", "w", dtypes=types(FLOAT)),
    "Save": _NAMES + node("y", "Save", "path", "names", "w", T=types(FLOAT)),
    "Merge": _NAMES + node("y", "MergeV2Checkpoints", "names", "path"),
}
READ = function("read", STRING, STRING, "r:contents:0", node("r", "ReadFile", "x"))


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "private").mkdir()
    (file := tmp_path / "private/secret").write_text("hush")
    return file


@pytest.fixture
def tf1(tmp_path):
    return Path(shutil.copytree(FIXTURES / "tf1", tmp_path / "tf1"))


@pytest.fixture(autouse=True)
def _new_graph():
    with tf.Graph().as_default():
        yield


def move_out(file, folder):
    folder.mkdir(exist_ok=True)
    file.symlink_to(shutil.move(file, folder / file.name))


def graph_def(model):
    return parse("GraphDef", text_to_binary("GraphDef", model))


def checkpoint(prefix, value=3.0):
    with tf.Graph().as_default(), tf.Session() as sess:
        sess.run(tf.Variable(value, name="w").initializer)
        prefix.parent.mkdir(exist_ok=True)
        tf.train.Saver().save(sess, str(prefix))


@pytest.mark.parametrize("way", ["absolute", "dots", "link", "linked folder"])
@pytest.mark.parametrize("op", [*READS, *WRITES])
def test_no_op_reaches_outside(tmp_path, secret, op, way):
    folder = saved_model(tmp_path / "model", graph(PATH, (READS | WRITES)[op], functions=[READ]))
    (folder / "link").symlink_to(secret)
    (folder / "folder").symlink_to(secret.parent)
    paths = {"absolute": secret, "dots": folder / "../private/secret", "link": folder / "link"}
    with pytest.raises(AccessDeniedError, match="allow="):
        model = thawgraph.load(folder)
        model.run("^y" if op in (*WRITES, "table") else "y", {"path": str(paths.get(way, folder / "folder/secret"))})
    assert os.listdir(secret.parent) == ["secret"] and secret.read_text() == "hush"


def test_attributes_and_init_ops_are_confined(tmp_path, secret):
    printing = text("line", "x") + node("y", "PrintV2", "line", output_stream=f's: "file://{secret}"')
    sizes = dict.fromkeys(("num_true", "num_sampled", "range_max"), "i: 1") | {"unique": "b: false"}
    sampler = node("y", "FixedUnigramCandidateSampler", "c", vocab_file=f's: "{secret}"', **sizes)
    for nodes in (printing, text("path", secret) + WRITES["WriteFile"]):
        with pytest.raises(AccessDeniedError):
            thawgraph.load(saved_model(tmp_path / "model", graph(nodes), init_op="y"))
    with pytest.raises(AccessDeniedError):
        thawgraph.load(graph(const("c", 0, LONG, [1, 1]), sampler)).run("y")
    assert secret.read_text() == "hush"


def test_own_files_and_granted_folders_may_be_read(tmp_path, secret):
    folder = saved_model(tmp_path / "model", graph(PATH, READS["ReadFile"]))
    (folder / "assets/own").write_text("own")
    (folder / "inner").symlink_to("assets/own")
    (folder / "outer").symlink_to(secret)
    model = thawgraph.load(folder, allow=secret.parent)
    found = [model.run("y", {"path": str(path)}).item() for path in (folder / "inner", folder / "outer", secret)]
    assert found == [b"own", b"hush", b"hush"]


def test_a_models_own_folder_is_not_written(tmp_path):
    folder = saved_model(tmp_path / "model", graph(PATH, WRITES["WriteFile"]))
    with pytest.raises(AccessDeniedError, match="may not write"):
        thawgraph.load(folder).run("^y", {"path": str(folder / "new")})


@pytest.mark.parametrize("way", ["../private/secret", "link"])
def test_a_granted_folder_is_not_left(tmp_path, secret, way):
    (granted := tmp_path / "granted").mkdir()
    (granted / "link").symlink_to(secret)
    with pytest.raises(AccessDeniedError):
        thawgraph.load(graph(PATH, READS["ReadFile"]), allow=granted).run("y", {"path": f"{granted}/{way}"})


def test_a_merge_moves_no_link_into_a_checkpoint(tmp_path, secret):
    checkpoint(part := tmp_path / "granted/part")
    move_out(Path(f"{part}.data-00000-of-00001"), secret.parent)
    merge = const("parts", [str(part)], STRING) + node("y", "MergeV2Checkpoints", "parts", "path")
    with pytest.raises(AccessDeniedError):
        thawgraph.load(graph(PATH, merge), allow=part.parent).run("^y", {"path": f"{part.parent}/whole"})


def test_a_pattern_lists_no_folder_outside(tmp_path, secret):
    folder = saved_model(tmp_path / "model", graph(PATH, READS["MatchingFiles"]))
    (folder / "link").symlink_to(secret.parent)
    for pattern in (f"{folder}/li*/other*", f"{folder}/link/other*", f"{secret.parent}/other*"):
        with pytest.raises(AccessDeniedError):  # though nothing matches, which would itself tell the model something
            thawgraph.load(folder).run("y", {"path": pattern})


def test_a_pattern_does_not_tell_what_exists_outside(tmp_path, secret):
    folder = saved_model(tmp_path / "model", graph(PATH, READS["MatchingFiles"]))
    model = thawgraph.load(folder)
    found = [model.run("y", {"path": f"{tmp_path}/{name}/../model/*.pbtxt"}).size for name in ("private", "absent")]
    assert found[0] == found[1]
    (folder / "assets/link").symlink_to(tmp_path / "absent")
    with pytest.raises(AccessDeniedError):  # as it would be if the link led to a file
        model.run("y", {"path": f"{folder}/assets/*"})


def test_a_lone_file_does_not_own_the_folder_that_it_was_put_in(secret):
    saved_model(secret.parent, graph(PATH, READS["ReadFile"]), name="download.pb")
    with pytest.raises(AccessDeniedError):
        thawgraph.load(secret.parent / "download.pb").run("y", {"path": str(secret)})


def test_a_prefix_does_not_reach_the_files_beside_a_folder(tmp_path):
    checkpoint(tmp_path / "model")
    folder = saved_model(tmp_path / "model", graph(PATH, READS["RestoreV2"]))
    with pytest.raises(AccessDeniedError):
        thawgraph.load(folder / "saved_model.pbtxt").run("y", {"path": str(folder)})
    (granted := tmp_path / "granted").mkdir()
    (granted / "self").symlink_to(".")
    with pytest.raises(AccessDeniedError):
        thawgraph.load(graph(PATH, WRITES["SaveV2"]), allow=granted).run("^y", {"path": f"{granted}/self"})


@pytest.mark.parametrize(
    "member", ["saved_model.pb", "variables", "variables/*.index", "variables/*.data-*", "assets/*"]
)
def test_a_link_among_the_files_leads_outside_only_if_allowed(tf1, tmp_path, member):
    move_out(next(tf1.glob(member)), tmp_path / "elsewhere")
    with pytest.raises(AccessDeniedError, match=r"is a link to .* allow="):
        thawgraph.load(tf1)
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.saved_model.load(tf.Session(), ["serve"], str(tf1))
    assert thawgraph.load(tf1, allow=tmp_path / "elsewhere").signatures


def test_a_linked_asset_is_not_copied_by_export(tmp_path, secret, capsys):
    nodes = text("asset", "") + node("y", "ReadFile", "asset")
    (saved_model(tmp_path / "model", graph(nodes), asset="words") / "assets/words").symlink_to(secret)
    with pytest.raises(AccessDeniedError):
        thawgraph.load(tmp_path / "model")
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.saved_model.load(tf.Session(), ["serve"], str(tmp_path / "model"))
    assert main(["export", str(tmp_path / "model"), str(tmp_path / "copy")]) == 1
    assert "is a link to" in capsys.readouterr().err and not (tmp_path / "copy").exists()


@pytest.mark.parametrize("claimed", ["../../private/secret", "{secret}"])
def test_an_assets_name_stays_under_assets(tmp_path, secret, claimed):
    nodes = text("asset", "") + node("y", "ReadFile", "asset")
    folder = saved_model(tmp_path / "model", graph(nodes), asset=claimed.format(secret=secret))
    (folder / "assets/secret").write_text("own")
    assert thawgraph.load(folder).run("y").item() == b"own"


def test_debug_info_is_not_read_through_a_link(tf1, secret):
    from thawgraph.formats.debug_info import IN_SAVED_MODEL, read_source_lines, write_source_lines

    (tf1 / IN_SAVED_MODEL).parent.mkdir(exist_ok=True)
    write_source_lines(tf1 / IN_SAVED_MODEL, {("", "x"): (("model.py", 1),)})
    assert read_source_lines(thawgraph.load(tf1)._stored)
    move_out(tf1 / IN_SAVED_MODEL, secret.parent)
    assert not read_source_lines(thawgraph.load(tf1)._stored)


def in_hub_cache(source, repository, within):
    (repository / "blobs").mkdir(parents=True)
    for number, file in enumerate(path for path in source.rglob("*") if path.is_file()):
        link = repository / "snapshots/0a1b" / within / file.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(shutil.copy(file, repository / f"blobs/{number:040x}"), link.parent))
    return repository / "snapshots/0a1b" / within


@pytest.mark.parametrize("within", ["", "exports/1"])
def test_a_hubs_cache_loads_also_through_a_link(tf1, tmp_path, within):
    folder = in_hub_cache(tf1, tmp_path / "hub/models--some--model", within)
    (tmp_path / "latest").symlink_to(folder)
    (tmp_path / "versions").mkdir()
    (tmp_path / "versions/7").symlink_to(folder)
    for path in (folder, folder / "saved_model.pb", tmp_path / "latest", tmp_path / "versions", tmp_path / "hub"):
        assert pickle.loads(pickle.dumps(thawgraph.load(path))).signatures.keys() == {"serving_default", "sparse"}
    assert tf.saved_model.load(tf.Session(), ["serve"], str(tmp_path / "latest")).signature_def


def test_a_checkpoint_in_a_hubs_cache_loads(tmp_path):
    checkpoint(tmp_path / "run/model")
    folder = in_hub_cache(tmp_path / "run", tmp_path / "hub", "nested")
    assert thawgraph.load(folder).run("w") == thawgraph.load(folder / "model.meta").run("w") == 3
    with tf.Session() as sess:
        tf.train.import_meta_graph(f"{folder}/model.meta").restore(sess, f"{folder}/model")
        assert sess.run("w:0") == 3


def test_blobs_may_lead_on_into_the_store_that_a_cache_shares(tf1, tmp_path):
    folder = in_hub_cache(tf1, tmp_path / "hub/models--some--model", "")
    (store := tmp_path / "hub/blobs/00").mkdir(parents=True)
    for blob in list((tmp_path / "hub/models--some--model/blobs").iterdir()):
        blob.symlink_to(os.path.relpath(shutil.move(blob, store / blob.name.zfill(64)), blob.parent))
    assert thawgraph.load(folder).signatures
    (store / "notes").write_text("hush")
    (folder / "notes").symlink_to(store / "notes")
    with pytest.raises(AccessDeniedError):
        thawgraph.load(folder)._session.state.files.readable(bytes(folder / "notes"))


def test_blobs_that_are_a_link_are_not_a_hubs(tf1, tmp_path):
    folder = in_hub_cache(tf1, tmp_path / "hub", "")
    move_out(tmp_path / "hub/blobs", tmp_path / "private")
    with pytest.raises(AccessDeniedError):
        thawgraph.load(folder)


def test_the_state_file_names_no_checkpoint_elsewhere(tmp_path):
    checkpoint(tmp_path / "private/other", 5.0)
    (folder := tmp_path / "model").mkdir()
    shutil.copy(tmp_path / "private/other.meta", folder / "model.meta")
    (folder / "checkpoint").write_text('model_checkpoint_path: "../private/other"')
    with pytest.raises(AccessDeniedError):
        thawgraph.load(folder / "model.meta")
    assert thawgraph.load(folder / "model.meta", allow=tmp_path / "private").run("w") == 5
    (folder / "model.meta").unlink()
    with pytest.raises(AccessDeniedError):
        thawgraph.weights(folder / "checkpoint")


def leaking_saver():
    """The text of a MetaGraph whose restore op puts the file with the checkpoint's prefix into the variable `w`."""
    variable = node("w", "VariableV2", dtype=STRING, shape="shape {}") + node("restore", "Assign", "w", "y", T=STRING)
    saver = 'saver_def { filename_tensor_name: "path:0" restore_op_name: "restore" }'
    return f"graph_def {{ {graph(PATH, READS['ReadFile'], variable).decode()} }} {saver}"


def test_a_checkpoints_prefix_is_not_itself_a_link_outside(tmp_path, secret):
    checkpoint(prefix := tmp_path / "model/weights")
    Path(f"{prefix}.meta").write_text(leaking_saver())
    prefix.symlink_to(secret)
    with pytest.raises(AccessDeniedError, match="is a link to"):
        thawgraph.load(f"{prefix}.meta")


def test_dots_after_a_link_in_the_state_file_lead_where_the_system_says(tmp_path, secret):
    (folder := tmp_path / "model").joinpath("a/b").mkdir(parents=True)
    (folder / "link").symlink_to("a/b")
    checkpoint(folder / "private/secret")
    (folder / "private/secret").write_text("own")
    (folder / "graph.meta").write_text(leaking_saver())
    (folder / "checkpoint").write_text('model_checkpoint_path: "link/../../private/secret"')
    assert thawgraph.load(folder / "graph.meta").run("w").item() == b"own"


def test_the_users_own_path_may_have_dots_after_a_link(tf1, tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/model").symlink_to(tf1)
    assert thawgraph.load(tmp_path / "links/model/../tf1").signatures


def test_a_saved_model_in_a_session_reads_no_other_checkpoint(tmp_path, secret):
    (folder := tmp_path / "model").mkdir()
    checkpoint(folder / "variables/variables")
    (folder / "variables/variables-00000-of-00001").symlink_to(secret.rename(f"{secret}.data-00000-of-00001"))
    shard = const("zero", 0, INT) + const("one", 1, INT) + node("shard", "ShardedFilename", "path", "zero", "one")
    meta_graph = leaking_saver().replace(READS["ReadFile"], shard + node("y", "ReadFile", "shard"))
    (folder / "saved_model.pbtxt").write_text(f"meta_graphs {{ {meta_graph} }}")
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.saved_model.load(tf.Session(), [], str(folder))


def test_a_search_follows_no_link_out_of_the_folder(tmp_path, secret):
    secret.write_bytes(graph(const("y", 1.0)))
    (folder := tmp_path / "model").mkdir()
    (folder / "frozen.pb").symlink_to(secret)
    saved_model(secret.parent / "deeper", graph(const("y", 1.0)))
    (folder / "more").symlink_to(secret.parent)
    with pytest.raises(ModelFileError, match=r"lead outside are left out: frozen\.pb, more"):
        thawgraph.load(folder)
    assert thawgraph.load(folder / "frozen.pb").run("y") == 1  # the user's own choice


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_archives_bring_no_links_and_no_way_up(tmp_path, secret, kind):
    folder = saved_model(tmp_path / "model", graph(text("asset", ""), node("y", "ReadFile", "asset")), asset="words")

    def packed(name):
        if kind == "zip":
            with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
                archive.write(folder / "saved_model.pbtxt", name)
                (link := zipfile.ZipInfo("assets/words")).external_attr = 0o120777 << 16
                archive.writestr(link, str(secret))
        else:
            with tarfile.open(tmp_path / "model.tar", "w") as archive:
                archive.add(folder / "saved_model.pbtxt", name)
                (link := tarfile.TarInfo("assets/words")).type, link.linkname = tarfile.SYMTYPE, str(secret)
                archive.addfile(link)
        return tmp_path / f"model.{kind}"

    model = thawgraph.load(packed("saved_model.pbtxt"))
    assert not any(path.is_symlink() for path in model._stored.folder.rglob("*"))
    with pytest.raises(ModelFileError, match="outside its folder"):
        thawgraph.load(packed("../saved_model.pbtxt"))


@pytest.fixture
def pipe_at():
    """Make a pipe that has no writer. Should a guard fail, the alarm ends the wait."""
    import signal

    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("it hangs"))
    signal.alarm(20)
    yield os.mkfifo
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


def test_a_pipe_in_the_folder_is_refused(tmp_path, pipe_at):
    folder = saved_model(tmp_path / "model", graph(PATH, READS["ReadFile"]))
    pipe_at(folder / "pipe")
    with pytest.raises(AccessDeniedError, match="pipe"):
        thawgraph.load(folder).run("y", {"path": str(folder / "pipe")})
    (tmp_path / "run").mkdir()
    pipe_at(tmp_path / "run/weights-00000-of-00001")
    with pytest.raises(AccessDeniedError, match="pipe"):
        thawgraph.load(graph(PATH), checkpoint=tmp_path / "run/weights")


def test_only_imported_nodes_are_confined(secret):
    assert tf.Session().run(tf.read_file(str(secret))) == b"hush"
    model = graph_def(graph(text("path", secret), READS["function"], functions=[READ]))
    (y,) = tf.import_graph_def(model, return_elements=["y:0"])
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.Session().run(y)
    assert tf.Session(allow=[secret.parent]).run(y) == b"hush"


def test_an_import_within_a_datasets_function_is_confined(secret):
    model = graph_def(graph(text("path", secret), READS["ReadFile"]))
    data = tf.data.Dataset.range(1).map(lambda _: tf.import_graph_def(model, return_elements=["y:0"])[0])
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.Session().run(tf.data.make_one_shot_iterator(data).get_next())


def test_an_imported_node_cannot_borrow_the_programs_reader(secret):
    own = tf.WholeFileReader(name="mine")
    nodes = _reader("WholeFileReaderV2").replace(
        'ReaderV2" ', 'ReaderV2" attr { key: "shared_name" value { s: "%s" } }'
    )
    model = graph_def(graph(text("path", secret), nodes % own.reader_ref.op.name))
    (y,) = tf.import_graph_def(model, return_elements=["y:1"])
    with tf.Session() as sess, pytest.raises(tf.errors.PermissionDeniedError):
        sess.run(own.num_records_produced())
        sess.run(y)


@pytest.mark.parametrize(("ending", "op"), [("_template.py", "WriteFile"), ("/x", "WriteFile"), (".index", "ReadFile")])
def test_an_imported_saver_reaches_only_a_checkpoint(tmp_path, secret, ending, op):
    prefix = tmp_path / "run/model"
    prefix.parent.mkdir()
    Path(f"{prefix}.index").symlink_to(secret)
    tf.import_graph_def(graph_def(graph(text("path", f"{prefix}{ending}"), (READS | WRITES)[op])), name="")
    with tf.Session() as sess, sess._granting([prefix]), pytest.raises(tf.errors.PermissionDeniedError):
        sess.run("y:0" if op in READS else "y")


def test_an_imported_token_calls_nothing(tmp_path):
    from thawgraph.v1._core import python_calls

    called = []
    own = tf.py_func(lambda: called.append(1), [], [])
    guess = f"pyfunc_{next(python_calls._numbers) - 1}"
    for token in (guess, "os.getcwd"):
        model = graph(node("y", "PyFunc", Tin=types(), Tout=types(), token=f's: "{token}"'))
        with pytest.raises(tf.errors.UnimplementedError):
            tf.Session().run(tf.import_graph_def(graph_def(model), return_elements=["y"]))
        with pytest.raises(UnsupportedError, match="bind"):
            thawgraph.load(model).run("^y")
    assert not called
    again = tf.import_graph_def(tf.get_default_graph().as_graph_def(), return_elements=[own.name])
    tf.Session().run(again)  # the program's own graph, copied
    assert called


def test_a_pickle_is_never_loaded(tmp_path):
    (tmp_path / "model.pb").write_bytes(b"\x80\x02cos\nmkdir\n(V" + bytes(tmp_path / "made") + b"\ntR.")
    with pytest.raises(ModelFileError):
        thawgraph.load(tmp_path / "model.pb")
    assert not (tmp_path / "made").exists()


def test_inspect_lists_effects(tmp_path, secret, capsys):
    nodes = PATH + call("y", "read", "path", STRING) + text("log", secret) + node("init", "WriteFile", "log", "log")
    nodes += node("py", "PyFunc", Tin=types(), Tout=types(), token='s: "pyfunc_0"') + node("say", "PrintV2", "log")
    folder = saved_model(tmp_path / "model", graph(nodes, functions=[READ]), init_op="init")
    assert main(["inspect", str(folder), "--json"]) == 0
    assert [list(effect.values()) for effect in json.loads(capsys.readouterr().out)["effects"]] == [
        ["write", "WriteFile", "init", None, str(secret), ["loading"]],
        ["python", "PyFunc", "py", None, "pyfunc_0", []],
        ["print", "PrintV2", "say", None, None, []],
        ["read", "ReadFile", "r", "read", None, ["outputs"]],
    ]
    assert main(["inspect", str(folder)]) == 0
    assert "reads files ReadFile needed for outputs r in read" in " ".join(capsys.readouterr().out.split())
    assert secret.read_text() == "hush"
