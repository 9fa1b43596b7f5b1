"""What keeps a long-lived process from growing. benchmarks/endurance.py measures the outcome."""

import gc
import itertools
import weakref

import numpy as np
import pytest

import thawgraph
import thawgraph.v1 as tf
from tests.model.graphs import DENSE, WEIGHTS, X, load, node
from thawgraph.runtime import garbage, request, session


@pytest.fixture(autouse=True)
def no_collection_by_chance(monkeypatch):
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    monkeypatch.setattr(garbage, "_uncollected", 0)
    yield
    gc.set_threshold(*thresholds)


def plans_of(runtime):
    return [plan for each in runtime._requests.values() for plan in each.plans()]


def watch(runtime):
    """Return weak references to the plans and the engine's sessions."""
    plans = plans_of(runtime)
    engines = [cluster._session for plan in plans for cluster in plan.clusters]
    assert engines
    return [weakref.ref(item) for item in (*plans, *engines)]


def large_product():
    x = tf.placeholder(tf.float32, [None, 2048], "x")
    return x, tf.matmul(x, tf.Variable(tf.ones([2048, garbage.MAX_UNCOLLECTED_BYTES // 8192])))


def test_a_large_model_is_freed_as_it_is_dropped(tmp_path):
    with tf.Graph().as_default(), tf.Session() as saving:
        x, y = large_product()
        saving.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(saving, str(tmp_path / "model"), {"x": x}, {"y": y})
    model = thawgraph.load(tmp_path / "model", engine="onnxruntime")
    model.predict(np.ones((1, 2048), np.float32))
    watched = [*watch(model._session), weakref.ref(model._stored.graph), weakref.ref(model._session.state)]
    del model
    assert not any(reference() for reference in watched)


def test_a_large_session_is_freed_as_it_is_closed():
    with tf.Graph().as_default(), tf.Session(engine="onnxruntime") as closing:
        x, y = large_product()
        closing.run(tf.global_variables_initializer())
        closing.run(y, {x: np.ones((1, 2048))})
        watched = watch(closing._runtime)
    assert not any(reference() for reference in watched)


def test_small_models_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(garbage, "MAX_UNCOLLECTED_BYTES", 5 * garbage.BYTES_PER_CLUSTER)
    watched = []
    for _ in range(12):
        model = load(DENSE, engine="onnxruntime")
        model.run("y", {"x": X})
        watched.append(watch(model._session)[-1])
    assert sum(reference() is not None for reference in watched) <= 5


def test_the_collector_stays_off_for_a_program_that_turned_it_off(monkeypatch):
    monkeypatch.setattr(gc, "isenabled", lambda: False)
    monkeypatch.setattr(gc, "collect", lambda: pytest.fail("collected"))
    garbage.note_dropped(garbage.MAX_UNCOLLECTED_BYTES)


def test_the_plans_of_old_fetches_are_freed(monkeypatch):
    monkeypatch.setattr(session, "MAX_REQUESTS", 4)
    monkeypatch.setattr(garbage, "MAX_UNCOLLECTED_BYTES", 3 * garbage.BYTES_PER_CLUSTER)
    model = load(DENSE, *(node(f"y{i}", "Neg", "y") for i in range(20)), engine="onnxruntime")
    watched = []
    for i in range(20):
        model.run(f"y{i}", {"x": X})
        watched.append(watch(model._session)[-1])
    assert sum(reference() is not None for reference in watched) <= 4 + 3
    assert len(model._session._budget._held) <= 4
    np.testing.assert_array_equal(model.run("y0", {"x": X}), -np.maximum(X @ WEIGHTS, 0))


def test_a_model_remembers_only_so_many_fetches():
    model = load(DENSE, engine="reference")
    for fetches in itertools.islice(itertools.product(["x", "w", "y"], repeat=5), 2 * session.MAX_REQUESTS):
        model.run(list(fetches), {"x": X})
    assert len(model._requests) == len(model._session._requests) == session.MAX_REQUESTS


@pytest.mark.parametrize("engine", ["reference", "onnxruntime"])
def test_ever_changing_shapes_fill_only_bounded_caches(engine):
    model, counts = load(DENSE, engine=engine), []
    for start in (1, 513, 1025):
        for rows in range(start, start + 512):
            model.run("y", {"x": np.ones((rows, 3), np.float32)})
        (only,) = model._requests.values()
        counts.append(len(only._calls) + len(only._suitable) + len(only._settled))
    assert len(only.plans()) <= request.MAX_EXACT_PLANS + request.MAX_GENERAL_PLANS
    assert max(counts) <= 2 * request._MAX_COUNTED_SHAPES + request.MAX_EXACT_PLANS


def test_a_kernel_remembers_only_so_many_shapes():
    model, counts = load(DENSE, engine="reference"), []
    for start in (1, 513):
        for rows in range(start, start + 512):
            model.run("y", {"x": np.ones((rows, 3), np.float32)})
        counts.append(sum(len(item) for item in gc.get_objects() if type(item) is set))
    assert counts[1] - counts[0] < 300


@pytest.mark.parametrize("engine", ["reference", "onnxruntime"])
def test_calls_leave_nothing_for_the_collector(engine):
    model, counts = load(DENSE, engine=engine), []
    for _ in range(2):
        for _ in range(500):
            model.run("y", {"x": X})
        counts.append(len(gc.get_objects()))
    assert counts[1] - counts[0] < 100


def test_training_steps_leave_nothing_for_the_collector():
    with tf.Graph().as_default(), tf.Session(engine="onnxruntime") as training:
        x = tf.placeholder(tf.float32, [2, 3])
        step = tf.train.AdamOptimizer().minimize(tf.reduce_sum(tf.matmul(x, tf.Variable(WEIGHTS))))
        training.run(tf.global_variables_initializer())
        counts = []
        for _ in range(2):
            for _ in range(200):
                training.run(step, {x: X})
            counts.append(len(gc.get_objects()))
    assert counts[1] - counts[0] < 100
