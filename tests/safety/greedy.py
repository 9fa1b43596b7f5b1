"""Attempts to take too much memory or time. They run in a capped process, which reports how each ended."""

import contextlib
import gzip
import json
import os
import struct
import tempfile
import threading
import time
import zlib
from pathlib import Path

import numpy as np

import thawgraph
from tests.safety.hostile import (
    FLOAT,
    INT,
    LONG,
    STRING,
    TERA,
    call,
    const,
    endless_loop,
    func,
    function,
    graph,
    node,
    placeholder,
    types,
)
from thawgraph import Limits, streams
from thawgraph.formats.records import read_records, write_records
from thawgraph.limits import Budget

SMALL = Limits(tensor_bytes=1 << 20)
BRIEF = Limits(seconds=0.5)
MILLIONS = 10_000_000  # as float32, past SMALL but well within the process's cap
CASES = {}  # name to the attempt, the type of its error, and the words that the message must hold
_SUM = const("axis", 0, INT) + node("y", "Sum", "big", "axis", T=FLOAT, Tidx=INT)


def case(error, *words, engines=("reference", "onnxruntime")):
    def register(attempt):
        for engine in engines:
            CASES[f"{attempt.__name__}-{engine}"] = (lambda engine=engine: attempt(engine)), error, words
        return attempt

    return register


def too_large(*words, **options):
    return case("LimitError", *words, "thawgraph.Limits(", "--max-", **options)


def too_slow(*words, **options):
    return case("DeadlineExceededError", *words, **options)


ONCE = {"engines": ["auto"]}


def run(model, engine, limits=None, **feeds):
    return thawgraph.load(model, engine=engine, limits=limits).run("y", feeds)


def headroom(size):
    from thawgraph.limits import memory_in_use

    return Limits(memory_bytes=memory_in_use() + size)


@too_large("'y'", "tensor_bytes")
def fetched_constant(engine):
    run(graph(const("y", 1.0, shape=[TERA])), engine)


@too_large("'y'", "tensor_bytes")
def folded_constant(engine):
    run(graph(const("big", 1.0, shape=[TERA]), node("y", "Neg", "big", T=FLOAT)), engine)


@too_large("'y'", "tensor_bytes")
def summed_constant(engine):
    run(graph(const("big", 1.0, shape=[TERA]), _SUM), engine)


@too_large("'y'", "constant", **ONCE)
def padded_constant(engine):
    run(graph(const("y", [1.0, 2.0], shape=[MILLIONS])), engine, SMALL)


@too_large("'big'", "1,048,576")
def static_tile(engine):
    tile = node("big", "Tile", "x", "n", T=FLOAT, Tmultiples=INT)
    run(graph(placeholder("x", FLOAT, 2), const("n", [MILLIONS], INT), tile, _SUM), engine, SMALL, x=[1, 2])


@too_large("'big'", "1,048,576")
def static_broadcast(engine):
    sides = placeholder("x", FLOAT, 1000, 1) + placeholder("z", FLOAT, 1000)
    run(graph(sides, node("big", "AddV2", "x", "z", T=FLOAT), _SUM), engine, SMALL, x=[[1]] * 1000, z=[1] * 1000)


@too_large("'big'", "tensor_bytes")
def fill_of_a_fed_size(engine):
    fill = node("same", "Fill", "n", "x", T=FLOAT, index_type=LONG) + node("big", "Exp", "same", T=FLOAT)
    run(graph(placeholder("x"), placeholder("n", LONG, 1), fill, _SUM), engine, SMALL, x=2, n=[MILLIONS])


@too_large("'big'", "tensor_bytes", engines=["reference"])
def tile_of_a_fed_size(engine):
    tile = node("big", "Tile", "x", "n", T=FLOAT, Tmultiples=LONG)
    run(graph(placeholder("x", FLOAT, 2), placeholder("n", LONG, 1), tile, _SUM), engine, x=[1, 2], n=[TERA])


@too_large("'y'", "range", **ONCE)
def range_of_a_fed_size(engine):
    steps = node("y", "Range", "zero", "x", "one", Tidx=FLOAT)
    run(graph(placeholder("x"), const("zero", 0.0), const("one", 1.0), steps), engine, x=TERA)


@too_large("'found'", **ONCE)
def size_that_only_values_decide(engine):
    where = node("found", "Where", "x", T=FLOAT) + node("y", "Size", "found", T=LONG)
    run(graph(placeholder("x", FLOAT, 1, 1, 1, 100_000), where), engine, SMALL, x=np.ones((1, 1, 1, 100_000)))


@too_large("'y'", "list of", **ONCE)
def tensor_list(engine):
    made = node("list", "TensorListReserve", "shape", "n", element_dtype=FLOAT, shape_type=INT)
    stack = node("y", "TensorListStack", "list", "shape", element_dtype=FLOAT)
    run(graph(const("shape", [1], INT), placeholder("n", INT), made, stack), engine, n=2**31 - 1)


@too_large("'y'", "tensor_bytes", **ONCE)
def tensor_array(engine):
    made = node("array", "TensorArrayV3", "one", dtype=FLOAT, element_shape=f"shape {{ dim {{ size: {TERA} }} }}")
    read = node("y", "TensorArrayReadV3", "array", "zero", "array:1", dtype=FLOAT)
    run(graph(const("one", 1, INT), const("zero", 0, INT), made, read), engine)


@too_large("'y'", "an element of", **ONCE)
def element_of_a_fed_shape(engine):
    made = node("list", "TensorListReserve", "x", "one", element_dtype=FLOAT, shape_type=LONG)
    item = const("any", -1, INT) + node("y", "TensorListGetItem", "list", "zero", "any", element_dtype=FLOAT)
    run(graph(placeholder("x", LONG, 1), const("one", 1, INT), const("zero", 0, INT), made, item), engine, x=[TERA])


@too_large("'y'", "tensor_bytes", **ONCE)
def segments_up_to_a_fed_number(engine):
    total = node("y", "SegmentSum", "data", "x", T=FLOAT, Tindices=LONG)
    run(graph(const("data", [1.0] * 50), placeholder("x", LONG, 50), total), engine, x=[TERA] * 50)


@too_large("'y'", "the file", **ONCE)
def file_contents(engine):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "large")).write_bytes(bytes(2 << 20))
        model = thawgraph.load(graph(placeholder("x", STRING), node("y", "ReadFile", "x")), allow=folder, limits=SMALL)
        model.run("y", {"x": str(file)})


@too_large("'y/next'", "strings", **ONCE)
def string_that_doubles(engine):
    run(endless_loop(STRING, "AddV2", ("x", "x")), engine, SMALL, x=b"a")


@too_large("'y'", "strings", **ONCE)
def string_that_is_shared(engine):
    many = const("many", "a" * 1000, STRING, [100_000])
    run(graph(many, node("y", "StringUpper", "many")), engine, SMALL)


@too_large("'y'", "the rewritten string would", **ONCE)
def string_that_is_rewritten(engine):
    replace = node("y", "StaticRegexReplace", "x", pattern='s: "a"', rewrite=f's: "{"b" * 5000}"')
    run(graph(placeholder("x", STRING), replace), engine, SMALL, x=b"a" * 5000)


@too_large("memory_bytes")
def many_tensors_at_once(engine):
    parts = [const(f"c{i}", float(i), shape=[MILLIONS]) + node(f"t{i}", "Pow", "x", f"c{i}", T=FLOAT) for i in range(9)]
    joined = node("big", "ConcatV2", *(f"t{i}" for i in range(9)), "axis", T=FLOAT, Tidx=INT, N="i: 9")
    run(graph(placeholder("x"), *parts, joined, _SUM), engine, headroom(200 << 20), x=1)


@too_large("'big'", "would hold", **ONCE)
def one_tensor_too_many(engine):
    power = const("c", 2.0, shape=[MILLIONS]) + node("big", "Pow", "x", "c", T=FLOAT)
    run(graph(placeholder("x"), power, _SUM), "reference", headroom(30 << 20), x=1)


@too_large("memory_bytes", **ONCE)
def small_things_without_end(engine):
    import thawgraph.v1 as tf

    with tf.Graph().as_default():
        shuffled = tf.data.Dataset.range(TERA).map(lambda i: tf.range(50_000.0) * tf.cast(i, tf.float32)).shuffle(10**9)
        first = tf.data.make_one_shot_iterator(shuffled).get_next()
        _as_ours(lambda: tf.Session(limits=headroom(50 << 20)).run(first))


@too_large("'y'", "the inflated string would", **ONCE)
def compressed_string(engine):
    decode = node("y", "DecodeCompressed", "x", compression_type='s: "GZIP"')
    run(graph(placeholder("x", STRING), decode), engine, SMALL, x=gzip.compress(bytes(MILLIONS), 1))


@too_large("line of", **ONCE)
def compressed_line(engine):
    import thawgraph.v1 as tf

    with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default():
        (file := Path(folder, "lines.gz")).write_bytes(gzip.compress(bytes(MILLIONS), 1))
        line = tf.data.make_one_shot_iterator(tf.data.TextLineDataset(str(file), "GZIP")).get_next()
        _as_ours(lambda: tf.Session(limits=SMALL).run(tf.strings.length(line)))


@too_large("a record", **ONCE)
def compressed_record(engine):
    with tempfile.TemporaryDirectory() as folder, Budget(SMALL):
        write_records(file := Path(folder, "records.gz"), [bytes(2 * MILLIONS)], "GZIP")
        list(read_records(file, "GZIP"))


@too_large("'y'", "image", **ONCE)
def image(engine):
    chunks = b"IHDR" + struct.pack(">IIB4x", 9000, 9000, 8), b"IDAT" + zlib.compress(bytes(100)), b"IEND"
    file = b"\x89PNG\r\n\x1a\n" + b"".join(struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    run(graph(placeholder("x", STRING), node("y", "DecodePng", "x")), engine, SMALL, x=file)


@too_large("checkpoint", "'w'", **ONCE)
def checkpoint_entry(engine):
    from thawgraph import dtypes
    from thawgraph.formats.writing.checkpoints import Saved, write_checkpoint

    variable = node("w", "VariableV2", dtype=FLOAT, shape="shape { dim { size: 300000 } }")
    with tempfile.TemporaryDirectory() as folder:
        write_checkpoint(f"{folder}/model", [Saved("w", dtypes.float32, np.ones(300_000, np.float32), "")])
        thawgraph.load(graph(variable), checkpoint=f"{folder}/model", limits=SMALL)


@too_large("compressed block", **ONCE)
def snappy_block(engine):
    from thawgraph.formats.checkpoint.snappy import decompress
    from thawgraph.proto.wire import varint

    with Budget(SMALL):
        decompress(varint(1 + 64 * 20_000) + b"\0a" + b"\xfe\x01\0" * 20_000)


@too_large("generated input", **ONCE)
def generated_input(engine):
    from thawgraph.model.samples import generated_inputs

    generated_inputs(thawgraph.load(graph(placeholder("x", FLOAT, TERA), node("y", "Neg", "x", T=FLOAT))))


@too_large("archive_ratio", **ONCE)
def archive(engine):
    from thawgraph.formats import archives

    archives._ALWAYS_ALLOWED_BYTES = 0
    thawgraph.load(gzip.compress(graph(const("y", 1.0)) + b" " * 5000), limits=Limits(archive_ratio=2))


@case("LimitError", "'y'", "system's limit", **ONCE)
def more_than_the_system_gives(engine):
    model = graph(const("y", 1.0, shape=[10**9]))
    run(model, engine, Limits(memory_bytes=TERA))


def _calls(depth, width):
    def level(i):
        calls = [call(f"c{k}", f"f{i + 1}", f"c{k - 1}:output:0" if k else "x") for k in range(width)]
        return function(f"f{i}", FLOAT, FLOAT, f"c{width - 1}:output:0", *calls)

    last = function(f"f{depth}", FLOAT, FLOAT, "e:y:0", node("e", "Sin", "x", T=FLOAT))
    return graph(placeholder("x"), call("y", "f0", "x"), functions=[*map(level, range(depth)), last])


@too_large("'f0'", "graph_nodes", **ONCE)
def tree_of_calls(engine):
    run(_calls(40, 2), engine, x=1)


@too_large("the function", "graph_nodes", **ONCE)
def gradient_of_a_tree_of_calls(engine):
    thawgraph.load(_calls(40, 2)).gradients("y", "x", {"x": 1})


@too_large("'y'", "tensor_bytes", **ONCE)
def weights_written_out(engine):
    with tempfile.TemporaryDirectory() as folder:
        thawgraph.weights(thawgraph.load(graph(const("y", 1.0, shape=[MILLIONS])), limits=SMALL), f"{folder}/w.npz")


@too_large("'f0'", "graph_nodes", **ONCE)
def export_of_a_tree_of_calls(engine):
    with tempfile.TemporaryDirectory() as folder:
        thawgraph.export(_calls(40, 2), f"{folder}/model.pb", simplify=True)


_PRODUCT = graph(
    placeholder("x", FLOAT, 1, 10**6),
    const("w", 1.0, shape=[10**6, 10**6]),
    const("scale", 2.0, shape=[10**6]),
    node("product", "MatMul", "x", "w", T=FLOAT),
    node("y", "Mul", "product", "scale", T=FLOAT),
)


@too_large("'product'", "tensor_bytes")
def weights_that_a_rewrite_would_scale(engine):
    run(_PRODUCT, engine, x=np.ones((1, 10**6)))


@too_large("'w'", "tensor_bytes", **ONCE)
def weights_in_an_onnx_file(engine):
    with tempfile.TemporaryDirectory() as folder:
        thawgraph.export(_PRODUCT, f"{folder}/model.onnx")


@too_large("graph_nodes", **ONCE)
def many_nodes(engine):
    run(_calls(6, 2), engine, Limits(graph_nodes=50), x=1)


@too_large("call_depth", **ONCE)
def chain_of_calls(engine):
    assert run(_calls(60, 1), engine, Limits(call_depth=70), x=0) == 0
    run(_calls(60, 1), engine, x=1)


@case("LimitError", "nest too deeply", **ONCE)
def deeper_than_the_stack(engine):
    run(_calls(600, 1), engine, Limits(call_depth=1000), x=1)


@case("LimitError", "nest too deeply", **ONCE)
def datasets_deeper_than_the_stack(engine):
    kinds = {"output_types": types(LONG), "output_shapes": "list { shape {} }"}
    nodes = [
        const("one", 1, LONG),
        node("d0", "TensorDataset", "one", Toutput_types=types(LONG), output_shapes="list { shape {} }"),
    ]
    nodes += [node(f"d{i + 1}", "TakeDataset", f"d{i}", "one", **kinds) for i in range(1500)]
    run(graph(*nodes, node("y", "DatasetToSingleElement", "d1500", **kinds)), engine)


@too_slow("'y", "0.5 s", "--max-seconds")
def loop(engine):
    model = thawgraph.load(endless_loop(), engine=engine, limits=BRIEF)
    for _ in range(5):  # past the first calls, which plan
        with contextlib.suppress(thawgraph.errors.DeadlineExceededError):  # a busy machine may miss it in compiling
            model.run("y", {"x": np.array(np.nan, np.float32)})  # the one value that ends it
    try:
        model.run("y", {"x": np.array(1, np.float32)})
    finally:
        clusters = [c for request in model._requests.values() for plan in request.plans() for c in plan.clusters]
        assert [cluster.reruns for cluster in clusters] in ([[]] if engine == "reference" else [[0], [0, 0]])


@too_slow("0.5 s", **ONCE)
def loop_without_a_step(engine):
    true = function("cond", INT, INT, "x")
    loop = node("y", "While", "x", T=types(INT), cond=func("cond"), body=func("body"))
    constant = function("body", INT, INT, "next:output:0", const("next", 2, INT))
    model = graph(placeholder("x", INT), loop, functions=[true, constant])
    run(model, "reference", BRIEF, x=1)


@too_slow("0.5 s", engines=["onnxruntime"])
def loop_on_another_thread(engine):
    from concurrent.futures import ThreadPoolExecutor

    ThreadPoolExecutor().submit(run, endless_loop(), engine, BRIEF, x=2).result()


@too_slow("0.5 s", **ONCE)
def pickled_model(engine):
    import pickle

    pickle.loads(pickle.dumps(thawgraph.load(endless_loop(), limits=BRIEF))).run("y", {"x": 2})


@too_slow("0.5 s")
def profiled_loop(engine):
    thawgraph.profile(thawgraph.load(endless_loop(), engine=engine, limits=BRIEF), feeds={"x": 2})


@too_slow("0.5 s", **ONCE)
def planning(engine):
    run(_calls(40, 2), engine, Limits(seconds=0.5, graph_nodes=10**18), x=1)


@too_slow("time limit", **ONCE)
def loading(engine):
    thawgraph.load(graph(*(const(f"c{i}", 1.0) for i in range(20_000))), limits=Limits(seconds=0.01))


@too_slow("time limit", **ONCE)
def importing_nodes(engine):
    from thawgraph.formats.graph_def import import_graph
    from thawgraph.proto import message_class

    message = message_class("ShallowGraphDef")(node=[{"name": f"n{i}", "op": "NoOp"} for i in range(20_000)])
    with Budget(Limits(seconds=0.001)):
        import_graph(message)


@too_slow("'y'", **ONCE)
def deadline_names_the_step_that_it_stops(engine):
    slow = node("slow", "PyFunc", "x", Tin=types(FLOAT), Tout=types(FLOAT), token='s: "slow"')
    model = thawgraph.load(graph(placeholder("x"), slow, node("y", "Neg", "slow", T=FLOAT)), engine="reference")

    def run_out_of_time(x):
        budget.expire(Budget(BRIEF))  # as the consumer of a prefetching thread does
        time.sleep(0.05)  # until the next look is due
        return x

    model.bind("slow", run_out_of_time)
    with Budget(Limits()) as budget:
        model.run("y", {"x": 1})


@too_slow("0.5 s", **ONCE)
def parallel_map(engine):
    with Budget(BRIEF):
        list(streams.mapped(threading.Event().wait, [3], workers=2))


@too_slow("queue", **ONCE)
def wait_for_a_queue(engine):
    import thawgraph.v1 as tf

    with tf.Graph().as_default():
        _as_ours(lambda: tf.Session(limits=BRIEF).run(tf.FIFOQueue(1, tf.int32).dequeue()))


@too_slow("'y'", **ONCE)
def one_costly_match(engine):
    match = node("y", "StaticRegexFullMatch", "x", pattern=f's: "{"[ab]*a[ab]{1000}" * 50}"')
    letters = np.random.default_rng(0).integers(97, 99, 3_000_000, np.uint8).tobytes()
    run(graph(placeholder("x", STRING), match), engine, BRIEF, x=letters)


@too_slow("'y'", **ONCE)
def many_long_matches(engine):
    replace = node("y", "StaticRegexReplace", "x", pattern='s: "a.*b|a"', rewrite='s: ""')
    run(graph(placeholder("x", STRING), replace), engine, BRIEF, x=b"a" * 1_000_000)


def _as_ours(attempt):
    import thawgraph.v1 as tf

    try:
        attempt()
    except tf.errors.ResourceExhaustedError as error:
        raise thawgraph.errors.LimitError(error.message) from None
    except tf.errors.DeadlineExceededError as error:
        raise thawgraph.errors.DeadlineExceededError(error.message) from None


@too_slow("0.3 s")
def session_timeout(engine):
    import thawgraph.v1 as tf

    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [])
        y = tf.while_loop(lambda x: tf.equal(x, x), lambda x: -x, [x])
        _as_ours(lambda: tf.Session(engine=engine).run(y, {x: 2}, options=tf.RunOptions(timeout_in_ms=300)))


@too_slow("0.5 s", **ONCE)
def dataset_behind_a_thread(engine):
    import thawgraph.v1 as tf

    with tf.Graph().as_default():
        first = tf.data.make_one_shot_iterator(tf.data.Dataset.range(TERA).skip(TERA).prefetch(1)).get_next()
        try:
            _as_ours(lambda: tf.Session(limits=BRIEF).run(first))
        finally:
            for thread in [t for t in threading.enumerate() if t.name == "thawgraph-prefetch"]:
                thread.join(5)
                assert not thread.is_alive()


def report(names, seconds):
    """Print a line for each attempt. Each runs in a fork, which the system ends if it takes too long."""
    import signal

    import thawgraph.runtime.engine
    import thawgraph.v1

    thawgraph.runtime.engine.import_onnxruntime()
    for name in names:
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        signal.alarm(seconds)
        try:
            CASES[name][0]()
            ending = "no error", ""
        except BaseException as error:
            ending = type(error).__name__.lstrip("_").removeprefix("Archive"), str(error)
        print(json.dumps([name, *ending]), flush=True)
        os._exit(0)
