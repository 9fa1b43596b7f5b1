"""Small files that would cost a careless parser much memory or time. They run as the attempts in `greedy` do."""

import gzip
import io
import random
import struct
import tarfile
import tempfile
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np

import thawgraph
from tests.safety.greedy import BRIEF, ONCE, case, run, too_slow
from tests.safety.hostile import (
    FLOAT,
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
from thawgraph import dtypes
from thawgraph.formats import archives
from thawgraph.formats.checkpoint import open_checkpoint
from thawgraph.formats.checkpoint.checksum import masked_crc32c
from thawgraph.formats.checkpoint.table import MAGIC
from thawgraph.formats.checkpoint.v2 import read_index
from thawgraph.formats.records import read_fixed_length
from thawgraph.formats.writing.bundles import _write_index
from thawgraph.formats.writing.checkpoints import Saved, write_checkpoint
from thawgraph.proto import message_class
from thawgraph.proto.wire import varint

LONG_PATH = "a/" * 2_000_000


def ends_well():
    return case("no error", **ONCE)


def damaged(*words):
    return case("ModelFileError", *words, **ONCE)


def invalid(*words):
    return case("InvalidGraphError", *words, **ONCE)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


@case("LimitError", "archive_ratio", **ONCE)
def zip_of_bzip2(engine):
    archive, archives._ALWAYS_ALLOWED_BYTES = zipped({"zeros": bytes(50 << 20)}, zipfile.ZIP_BZIP2), 0
    tracemalloc.start()
    try:
        thawgraph.load(archive)
    finally:
        assert tracemalloc.get_traced_memory()[1] < 25 << 20


@case("LimitError", "archive_ratio", **ONCE)
def archive_of_many_folders(engine):
    archives._ALWAYS_ALLOWED_BYTES = 0
    thawgraph.load(zipped({f"{number}/{'a/' * 50}empty": b"" for number in range(20)}))


@case("LimitError", "archive_ratio", **ONCE)
def tar_with_a_long_tail(engine):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("empty"))
    archives._ALWAYS_ALLOWED_BYTES = 0
    thawgraph.load(gzip.compress(file.getvalue() + bytes(10 << 20)))


@damaged("header takes")
def tar_with_a_long_header(engine):
    (header := tarfile.TarInfo("header")).type, header.size = tarfile.XHDTYPE, 1 << 20
    thawgraph.load(gzip.compress(header.tobuf() + b"1" * header.size + tarfile.TarInfo("empty").tobuf()))


@too_slow("time limit", **ONCE)
def gzip_of_empty_streams(engine):
    thawgraph.load(gzip.compress(b"") * 10_000_000, limits=BRIEF)


@damaged("folders deep")
def archive_of_deep_folders(engine):
    thawgraph.load(zipped({"a/" * 500 + "empty": b""}))


@invalid("100,000 axes")
def constant_of_many_axes(engine):
    run(graph(const("y", 1.0, shape=[2**62] * 100_000)), engine)


@invalid("more elements than")
def constant_past_counting(engine):
    run(graph(const("y", 1.0, shape=[2**62] * 250)), engine)


@invalid("100,000 axes")
def placeholder_of_many_axes(engine):
    thawgraph.load(graph(placeholder("y", FLOAT, *[2**62] * 100_000)))


@invalid("not in the graph")
def long_name_that_is_misspelt(engine):
    name = "".join(random.Random(0).choices([chr(0x100 + number) for number in range(150)], k=300_000))
    thawgraph.load(graph(placeholder(name), node("y", "Neg", name[::-1])))


@invalid("not in the graph")
def many_names_that_are_near(engine):
    nodes = [{"name": f"{'ab' * 95}{number}", "op": "NoOp"} for number in range(5_000)]
    thawgraph.load(message_class("GraphDef")(node=[*nodes, {"name": "y", "op": "Neg", "input": ["aab" * 63]}]))


@invalid("cannot have so many")
def unused_outputs_in_many_functions(engine):
    parts = node("parts", "Unpack", "x", T=FLOAT, num="i: 60000")
    bodies = [function(f"f{number}", FLOAT, FLOAT, "parts:output:59999", parts) for number in range(100)]
    functions = thawgraph.load(graph(placeholder("x"), call("y", "f0", "x"), functions=bodies))._stored.graph.functions
    list(functions.values())


@ends_well()
def function_with_many_results(engine):
    count = 60_000
    results = [{"name": f"r{number}", "type": 1} for number in range(count)]
    uses = [{"name": "c", "op": "many"}, {"name": "n", "op": "NoOp", "input": [f"c:r{count - 1}:0"] * count}]
    library = [
        {"signature": {"name": "many", "output_arg": results}},
        {"signature": {"name": "f"}, "node_def": uses},
    ]
    message = message_class("GraphDef")(node=[{"name": "y", "op": "f"}], library={"function": library})
    assert len(thawgraph.load(message)._stored.graph.functions["f"].by_name["n"].inputs) == count


@case("AccessDeniedError", "too long", **ONCE)
def asset_with_a_long_path(engine):
    with tempfile.TemporaryDirectory() as folder:
        thawgraph.load(saved_model(Path(folder), graph(text("asset", "")), asset=LONG_PATH))


@case("AccessDeniedError", "too long", **ONCE)
def file_op_with_a_long_path(engine):
    run(graph(placeholder("x", STRING), node("y", "ReadFile", "x")), engine, x=LONG_PATH)


@too_slow("time limit", **ONCE)
def text_with_a_long_list(engine):
    thawgraph.load(b"versions { bad_consumers: [" + b"1," * 50_000_000 + b"1] }", limits=BRIEF)


@too_slow("time limit", **ONCE)
def text_with_a_long_part_to_skip(engine):
    thawgraph.load(b"meta_graphs { object_graph_def {" + b"{}" * 50_000_000 + b"} }", limits=BRIEF)


@too_slow("time limit", **ONCE)
def many_empty_fields(engine):
    first = message_class("GraphDef")(node=[{"name": "y", "op": "NoOp"}]).SerializeToString()
    thawgraph.load(first + b"\x18\0" * 100_000_000, limits=BRIEF)


@too_slow("time limit", **ONCE)
def nested_empty_fields(engine):
    data = b"\x18\0" * 2000
    for count in (2000, 20):
        data = (b"\x12" + varint(len(data)) + data) * count
    thawgraph.load(data, limits=BRIEF)


def _checkpoint(folder, change, array):
    """Open a checkpoint of `array` after `change` has edited the records of its index."""
    write_checkpoint(prefix := f"{folder}/model", [array])
    records = read_index(index := Path(f"{prefix}.index"))[1]
    change(records)
    _write_index(index, 1, records)
    return open_checkpoint(prefix)


@case("NotFoundError", "only part", **ONCE)
def slice_that_is_listed_again_and_again(engine):
    def repeat(records):
        records[b"w"].slices.extend([records[b"w"].slices[0]] * 100_000)

    with tempfile.TemporaryDirectory() as folder:
        half = Saved("w", dtypes.string, np.array([bytes(1 << 20)], object), "2 0,1")
        _checkpoint(folder, repeat, half).read("w")


@damaged("cannot be an array")
def entry_of_many_axes(engine):
    def deepen(records):
        records[b"w"].shape.dim.extend([records[b"w"].shape.dim[0]] * 100)

    with tempfile.TemporaryDirectory() as folder:
        _checkpoint(folder, deepen, Saved("w", dtypes.float32, np.ones(1, np.float32))).read("w")


@damaged("keys that are too long")
def keys_that_share_a_long_prefix(engine):
    def block(entries):
        start, data = len(file), entries + bytes(4) + b"\0"
        file.extend(data + struct.pack("<I", masked_crc32c(data)))
        return varint(start) + varint(len(data) - 1)

    file, shared = bytearray(), 16_000
    later = (varint(shared) + b"\3\0" + number.to_bytes(3, "big") for number in range(200_000))
    handle = block(b"\0" + varint(shared) + b"\0" + b"k" * shared + b"".join(later))
    index = block(b"\0\1" + varint(len(handle)) + b"z" + handle)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.index").write_bytes(file + (b"\0\0" + index).ljust(40, b"\0") + MAGIC)
        open_checkpoint(f"{folder}/model")


@ends_well()
def saver_that_repeats_a_long_name(engine):
    count = 5_000
    names = (
        const("names", "n" * 1_000_000, STRING, [count]) + const("slices", "1 0,1", STRING, [count]) + const("w", 1.0)
    )
    save = node("save", "SaveV2", "names", "names", "slices", *["w"] * count, dtypes=types(FLOAT))
    with tempfile.TemporaryDirectory() as folder:
        write_checkpoint(f"{folder}/model", [Saved("w", dtypes.float32, np.ones(1, np.float32))])
        thawgraph.load(graph(names, save), checkpoint=f"{folder}/model")


@ends_well()
def short_records_before_a_long_footer(engine):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "records")).write_bytes(bytes(10_100_000))
        assert sum(1 for _ in read_fixed_length(file, None, 1, footer=10_000_000)) == 100_000
