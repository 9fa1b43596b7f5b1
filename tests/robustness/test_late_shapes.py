"""Where a shape is known only in the middle of a run, compiled code refuses what the kernels refuse."""

import numpy as np
import pytest

import thawgraph.v1 as tf
from tests.decompiling.scripts import first_recordings
from tests.model.graphs import BOOL, ENGINES, INT, LONG, const, load, node, placeholder
from thawgraph import dtypes
from thawgraph.emit import guards
from thawgraph.errors import InvalidArgumentError, ThawgraphError
from thawgraph.formats import read_model
from thawgraph.ir.facts import Facts
from thawgraph.runtime.session import Options, Session
from thawgraph.shapes import ANY_SHAPE, Shape


def ints(*values):
    return f"list {{ {' '.join(f'i: {value}' for value in values)} }}"


def late(name):
    """Make a tensor of ones, whose shape is fed as values. Not even its rank is known where their number is not."""
    return placeholder(f"{name}_shape", -1, dtype=LONG) + node(name, "Fill", f"{name}_shape", "one")


def run(nodes, engine, **shapes):
    model = load(const("one", 1), const("zero", 0, np.int32), *map(late, shapes), nodes, engine=engine)
    return model.run("y:0", {f"{name}_shape": np.array(shape, np.int64) for name, shape in shapes.items()})


VALID = {"padding": 's: "VALID"', "strides": ints(1, 2, 2, 1)}
IS_POSITIVE = node("c", "Greater", "a", "one")
AS_INTS = node("ids", "Cast", "b", DstT=INT)
# For each: the nodes, shapes of `a` and `b` that suit them, and shapes that do not.
CASES = {
    "AddN": (node("y", "AddN", "a", "b", N="i: 2"), ([2, 3], [2, 3]), ([2, 3], [1, 3])),
    "ClipByValue": (node("y", "ClipByValue", "a", "b", "one"), ([2, 3], [2, 3]), ([2, 3], [1, 3])),
    "Select": (IS_POSITIVE + node("y", "Select", "c", "a", "b"), ([2, 3], [2, 3]), ([2, 3], [2, 1])),
    "Select rows": (IS_POSITIVE + node("y", "Select", "c", "b", "b"), ([2], [2, 3]), ([1], [2, 3])),
    "Pack": (node("y", "Pack", "a", "b", N="i: 2"), ([2, 3], [2, 3]), ([2, 3], [0, 3])),
    "ConcatV2": (node("y", "ConcatV2", "a", "b", "zero", N="i: 2"), ([2, 3], [0, 3]), ([2, 3], [0, 4])),
    "Einsum": (node("y", "Einsum", "a", "b", N="i: 2", equation='s: "ij,ij->"'), ([2, 3], [2, 3]), ([2, 3], [3, 2])),
    "UnsortedSegmentSum": (
        AS_INTS + const("count", 2, np.int32) + node("y", "UnsortedSegmentSum", "a", "ids", "count"),
        ([2, 3], [2, 3]),
        ([2, 3], [3, 2]),
    ),
    "BroadcastTo": (node("y", "BroadcastTo", "a", "b_shape"), ([2, 1], [2, 0]), ([2, 1], [1, 0])),
    "an empty filter": (
        node("y", "Conv2D", "a", "b", **VALID),
        ([1, 4, 4, 2], [2, 2, 2, 3]),
        ([1, 4, 4, 2], [0, 2, 2, 3]),
    ),
    "sizes that overflow": (node("y", "Reshape", "a", "b_shape"), ([0], [0, 2]), ([0], [2**32, 2**32])),
    "a size that is not the one inferred": (
        const("four", 4, np.int64)
        + node("n", "Sum", "b_shape", "zero")
        + node("target", "Pack", "four", "n", N="i: 2")
        + node("y", "Reshape", "a", "target"),
        ([8], [2]),
        ([8], [3]),
    ),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", CASES)
def test_shapes_that_do_not_suit_are_refused(kind, engine):
    nodes, good, bad = CASES[kind]
    wanted = run(nodes, "reference", a=good[0], b=good[1])
    np.testing.assert_array_equal(run(nodes, engine, a=good[0], b=good[1]), wanted)
    with pytest.raises(InvalidArgumentError, match="'y'"):
        run(nodes, engine, a=bad[0], b=bad[1])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "nodes",
    [
        node("y", "MaxPool", "a", ksize=ints(1, 3, 3, 1), **VALID),
        node("y", "AvgPool", "a", ksize=ints(1, 3, 3, 1), **VALID),
        const("w", np.ones((3, 3, 1, 1))) + node("y", "Conv2D", "a", "w", **VALID),
    ],
    ids=["MaxPool", "AvgPool", "Conv2D"],
)
def test_an_image_smaller_than_the_window_gives_no_rows(nodes, engine):
    assert run(nodes, engine, a=[1, 2, 5, 1]).shape == (1, 0, 2, 1)


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        (node("y", "TopK", "a", k="i: 2"), [0, 5]),
        (node("y", "LRN", "a"), [1, 3, 2, 0]),
        (node("n", "Cast", "a", DstT=INT) + node("y", "Max", "n", "zero"), [0, 2]),
    ],
    ids=["TopK", "LRN", "Max"],
)
def test_empty_tensors_that_older_engines_cannot_take(nodes, shape):
    wanted = run(nodes, "reference", a=shape)
    np.testing.assert_array_equal(run(nodes, "onnxruntime", a=shape), wanted, strict=True)
    known = load(placeholder("a", *shape), const("zero", 0, np.int32), nodes, engine="onnxruntime")
    np.testing.assert_array_equal(known.run("y:0", {"a": np.ones(shape, np.float32)}), wanted, strict=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_reshape_of_a_reshape_keeps_the_check_of_its_target(engine):
    first = const("flat", [8], np.int64) + node("z", "Reshape", "a", "flat")
    target = const("four", 4, np.int64) + placeholder("n", dtype=LONG) + node("target", "Pack", "four", "n", N="i: 2")
    model = load(placeholder("a", 2, 4), first, target, node("y", "Reshape", "z", "target"), engine=engine)
    assert model.run("y", {"a": np.ones((2, 4)), "n": 2}).shape == (4, 2)
    with pytest.raises(InvalidArgumentError, match="'y'"):
        model.run("y", {"a": np.ones((2, 4)), "n": 3})


@pytest.mark.parametrize("engine", ENGINES)
def test_a_loop_that_reads_a_list_holds_its_rows_to_the_declared_shape(engine):
    with tf.Graph().as_default(), tf.Session(engine=engine) as session:
        sizes = tf.placeholder(tf.int32, [2])
        rows = tf.raw_ops.TensorListFromTensor(tensor=tf.fill(sizes, 1.0), element_shape=[3])

        def step(index, total):
            row = tf.raw_ops.TensorListGetItem(
                input_handle=rows, index=index, element_shape=-1, element_dtype=tf.float32
            )
            return index + 1, total + tf.reduce_sum(row)

        total = tf.while_loop(lambda index, _: index < 2, step, [0, 0.0])[1]
        assert session.run(total, {sizes: [2, 3]}) == 6
        with pytest.raises(tf.errors.InvalidArgumentError, match="must be equal"):
            session.run(total, {sizes: [2, 4]})


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("asked", [{"num_elements": 7}, {"element_shape": [4]}, {"element_dtype": tf.int32}])
def test_a_loop_that_fills_a_list_is_held_to_what_the_stack_asks_for(asked, engine):
    with tf.Graph().as_default(), tf.Session(engine=engine) as session:
        x = tf.placeholder(tf.float32, [3])
        empty = tf.raw_ops.TensorListReserve(element_shape=-1, num_elements=2, element_dtype=tf.float32)

        def step(index, rows):
            return index + 1, tf.raw_ops.TensorListSetItem(input_handle=rows, index=index, item=tf.exp(x))

        rows = tf.while_loop(lambda index, _: index < 2, step, [0, empty])[1]
        right = {"input_handle": rows, "element_shape": [3], "element_dtype": tf.float32, "num_elements": 2}
        assert session.run(tf.raw_ops.TensorListStack(**right), {x: [0, 0, 0]}).tolist() == [[1, 1, 1]] * 2
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(tf.raw_ops.TensorListStack(**right | asked), {x: [0, 0, 0]})


@pytest.fixture
def guarded(monkeypatch):
    """The names of the nodes that get a guard."""
    names, unless = set(), guards.unless
    monkeypatch.setattr(guards, "unless", lambda e, *rest: names.add(e.source) or unless(e, *rest))
    return names


def test_only_shapes_that_the_feeds_do_not_settle_are_guarded(guarded):
    model = load(
        placeholder("a", -1) + placeholder("b", -1) + placeholder("keep", -1, dtype=BOOL),
        node("early", "AddN", "a", "b", N="i: 2"),
        node("places", "Where", "keep") + node("kept", "GatherNd", "early", "places"),
        node("y", "AddN", "kept", "early", N="i: 2"),
        engine="onnxruntime",
    )

    def feeds(a, b, keep):
        return {"a": np.ones(a, np.float32), "b": np.ones(b, np.float32), "keep": np.array(keep)}

    for size in (2, 3, 4):  # the later ones share a plan
        assert model.run("y", feeds(size, size, [True] * size)).tolist() == [4] * size
    assert guarded == {"y"}
    with pytest.raises(InvalidArgumentError, match="'early'"):
        model.run("y", feeds(3, 1, [True] * 3))
    with pytest.raises(InvalidArgumentError, match="'y'"):
        model.run("y", feeds(3, 3, [True, False, False]))


def test_feeds_that_do_not_suit_a_branch_are_refused_by_a_shared_plan():
    model = load(
        placeholder("a", -1) + placeholder("b", -1) + placeholder("k") + const("one", 1),
        node("go", "Greater", "k", "one") + node("sa", "Switch", "a", "go") + node("sb", "Switch", "b", "go"),
        node("sum", "AddN", "sa:1", "sb:1", N="i: 2") + node("y", "Merge", "sa:0", "sum", N="i: 2"),
        engine="onnxruntime",
    )

    def run_on(a, b):
        return model.run("y:0", {"a": np.ones(a, np.float32), "b": np.ones(b, np.float32), "k": np.float32(2)})

    assert [run_on(size, size).sum() for size in (2, 3)] == [4, 6]
    with pytest.raises(InvalidArgumentError, match="'sum'"):
        run_on(3, 1)


def other_sizes(shape):
    for axis, size in enumerate(shape):
        yield from ((*shape[:axis], other, *shape[axis + 1 :]) for other in {0, 1, size + 1} - {size})
    yield shape[::-1]


def other_ranks(shape):
    return {(), (1, *shape), (*shape, 1), shape[1:]}


def outcome(plan, feeds):
    try:
        return [result.shape for result in plan.run(*feeds)]
    except ThawgraphError as error:
        return type(error)


def differences(recording, change, known):
    """Yield the shapes of feeds on which the engines differ, when their plans know only so much."""
    graph, feeds = read_model(recording.graph).graph, list(recording.feeds.values())
    facts = [Facts(dtypes.from_numpy(x.dtype), known(x)) for x in feeds]
    sessions = (Session(graph, Options(engine=engine, threads=1)) for engine in ("reference", "onnxruntime"))
    kernels, compiled = (s.request(tuple(recording.fetches), tuple(recording.feeds)).explain(facts) for s in sessions)
    for place, x in enumerate(feeds if compiled.clusters else ()):
        for shape in change(x.shape):
            changed = [*feeds[:place], np.resize(x, shape), *feeds[place + 1 :]]
            if outcome(compiled, changed) != outcome(kernels, changed):
                yield recording.name, [feed.shape for feed in changed]


@pytest.mark.parametrize(
    "family",
    [
        "array_indexing",
        "array_shapes",
        "array_slices",
        "convolution",
        "images",
        "linalg",
        "normalization",
        "pooling",
        "recurrent",
    ],
)
def test_the_engines_agree_on_recorded_graphs_with_other_shapes(family):
    found = []
    for recording in first_recordings(family, 2):
        found += differences(recording, other_sizes, lambda x: Shape.of_rank(x.ndim))
        found += differences(recording, other_ranks, lambda x: ANY_SHAPE)
    assert found == []
