"""Eight bits, the GPU, and the plans that a model settles on."""

import numpy as np
import pytest

from tests.model.graphs import DENSE, const, load, node, placeholder
from tests.speed.building import normal
from thawgraph.errors import InvalidArgumentError, UnsupportedError
from thawgraph.runtime import planning, request
from thawgraph.runtime.engine import import_onnxruntime, providers

WEIGHTS, X = normal(64, 64), normal(8, 64)
WIDE = placeholder("x", -1, 64) + const("w", WEIGHTS) + node("y", "MatMul", "x", "w")


def test_int8_reports_the_error_that_it_makes():
    model = load(WIDE, precision="int8")
    with pytest.warns(UserWarning, match=r"changes y:0 by \d\.\d\d%"):
        y = model.run("y", {"x": X})
    error = np.linalg.norm(y - X @ WEIGHTS) / np.linalg.norm(X @ WEIGHTS)
    assert model.int8_errors == {"y:0": pytest.approx(error, rel=1e-3)} and 1e-4 < error < 0.03


def test_int8_says_where_it_changes_nothing():
    with pytest.warns(UserWarning, match="no large matrix product"):
        load(DENSE, precision="int8").run("y", {"x": X[:, :3]})


def test_the_reference_engine_takes_neither_option():
    with pytest.raises(InvalidArgumentError, match="engine='auto'"):
        load(WIDE, precision="int8", engine="reference")


def test_cuda_says_what_to_install(monkeypatch):
    monkeypatch.setattr(import_onnxruntime(), "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(UnsupportedError, match="onnxruntime-gpu"):
        load(WIDE, device="cuda")


def test_cuda_keeps_full_precision(monkeypatch):
    monkeypatch.setattr(import_onnxruntime(), "get_available_providers", lambda: ["CUDAExecutionProvider"])
    assert providers("cuda")[0] == ("CUDAExecutionProvider", {"use_tf32": 0})


def test_recurring_shapes_earn_plans_within_a_bound():
    model = load(WIDE, engine="onnxruntime")
    for rows in range(1, 9):
        for _ in range(3 * request.CALLS_BEFORE_SPECIALIZING):
            assert model.run("y", {"x": X[:rows]}).shape == (rows, 64)
    is_exact = [plan.graph.inputs[0].shape.is_static for plan in model._request(("y",), ("x",)).plans()]
    assert is_exact == [True] * request.MAX_EXACT_PLANS + [False]


def test_a_general_plan_leaves_an_empty_feed_to_the_kernels():
    """Older engines lose the batch of the right side here, though no result is empty."""
    inputs = placeholder("a", -1, -1, -1), placeholder("b", -1, -1, -1)
    model = load(*inputs, node("y", "BatchMatMulV2", "a", "b"), engine="onnxruntime")
    for inner in (1, 2, 0):
        product = model.predict(a=np.ones((1, 2, inner)), b=np.ones((3, inner, 4)))
        assert product.tolist() == np.full((3, 2, 4), inner).tolist()


def test_a_general_plan_is_as_strict_as_an_exact_one():
    window = {"ksize": "list { i: [1, 3, 3, 1] }", "strides": "list { i: [1, 2, 2, 1] }", "padding": 's: "VALID"'}
    nodes = placeholder("x", 1, -1, -1, 2) + node("pooled", "MaxPool", "x", **window)
    nodes += placeholder("a", -1, 2) + placeholder("b", -1, 2) + const("axis", 1, np.int32)
    model = load(nodes, node("joined", "ConcatV2", "a", "b", "axis", N="i: 2"), engine="onnxruntime")
    sizes = [model.run("pooled", {"x": normal(1, n, n, 2)}).shape[1] for n in (5, 7, 2)]
    assert sizes == [2, 3, 0]
    for rows in (2, 3):
        model.run("joined", {"a": normal(rows, 2), "b": normal(rows, 2)})
    with pytest.raises(InvalidArgumentError, match="'joined'"):
        model.run("joined", {"a": normal(0, 2), "b": normal(1, 2)})


def test_fetching_layer_after_layer_holds_a_bounded_number_of_weights(monkeypatch):
    monkeypatch.setattr(planning, "MAX_PLAN_BYTES", 0)
    model = load(WIDE, *(node(f"y{i}", "Tanh", "y") for i in range(20)), engine="onnxruntime")
    for i in [*range(20), 0]:
        np.testing.assert_allclose(model.run(f"y{i}", {"x": X}), np.tanh(X @ WEIGHTS), atol=1e-4)
        assert 1 <= sum(len(kept.plans()) for kept in model._requests.values()) <= 4
