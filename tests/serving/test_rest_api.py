import gzip
import json
import math
from pathlib import Path

import numpy as np
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import thawgraph
from tests.model.graphs import DENSE, LONG, X, Y, load, node, placeholder

FIXTURES = Path(__file__).resolve().parents[1] / "formats/fixtures"


def test_status(api):
    status = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert api("half") == api("half/versions/1") == {"model_version_status": [status]}


def test_metadata(api):
    found = api("half/versions/1/metadata")
    assert found["model_spec"] == {"name": "half", "signature_name": "", "version": "1"}
    tensor = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}}
    assert found["metadata"]["signature_def"]["signature_def"]["serving_default"] == {
        "inputs": {"x": {**tensor, "name": "x:0"}},
        "outputs": {"y": {**tensor, "name": "y:0"}},
        "method_name": "tensorflow/serving/predict",
    }


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"instances": [1.0, 2, 5e0]}, {"predictions": [3.5, 4.0, 5.5]}),
        ({"instances": [{"x": 0.2}], "signature_name": ""}, {"predictions": [3.1]}),
        ({"inputs": [1, 2]}, {"outputs": [3.5, 4.0]}),
        ({"inputs": {"x": [1], "unused": 0}}, {"outputs": [3.5]}),
        ({"inputs": []}, {"outputs": []}),
        ({"inputs": [1, 2], "signature_name": "total"}, {"outputs": 3.0}),
        ({"instances": [{"b64": "aGk"}, "é"], "signature_name": "echo"}, {"predictions": ["hi", "é"]}),
        ({"instances": [{"b64": "/w==\n"}], "signature_name": "echo"}, {"predictions": [{"b64": "/w=="}]}),
        (
            {"instances": [{"x": 2, "text": "hi"}], "signature_name": "both"},
            {"predictions": [{"y": 4.0, "echo": "hi", "echo_bytes": {"b64": "aGk="}}]},
        ),
        (
            {"inputs": {"x": [2, 4], "text": ["hi"]}, "signature_name": "both"},
            {"outputs": {"y": [4.0, 5.0], "echo": ["hi"], "echo_bytes": [{"b64": "aGk="}]}},
        ),
    ],
)
def test_predict(api, body, expected):
    assert api("half:predict", body) == api("half/versions/1:predict", body) == expected


def test_numbers_that_json_lacks(api):
    answer = api.raw("POST", "/v1/models/half:predict", '{"instances": [NaN, Infinity, -Infinity]}')
    assert answer == (200, '{"predictions": [NaN, Infinity, -Infinity]}')


def test_classify_and_regress(api):
    examples = {"examples": [{"x": 1.0}, {"x": [2], "other": ["a", {"b64": "aGk="}]}]}
    assert api("half:regress", {**examples, "signature_name": "regress"}) == {"results": [3.5, 4.0]}
    assert api("half:classify", {**examples, "signature_name": "scores"}) == {"results": [[["", 3.5]], [["", 4.0]]]}
    assert api("half:classify", {**examples, "signature_name": "classes"}) == {"results": [[["1", 3.5]], [["2", 4.0]]]}
    shared = {"context": {"x": 4.0}, "examples": [{}, {"other": 1}], "signature_name": "regress"}
    assert api("half:regress", shared) == {"results": [5.0, 5.0]}


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("nope:predict", {"instances": [1]}, 404, "Servable not found for request: Latest(nope)"),
        ("half/versions/7:predict", {"instances": [1]}, 404, "Servable not found for request: Specific(half, 7)"),
        ("nope", None, 404, "Could not find any versions of model nope"),
        ("half/versions/7", None, 404, "Could not find version 7 of model half"),
        ("half/labels/x:predict", {"instances": [1]}, 400, "Unrecognized servable version label: x"),
        ("half:predict", None, 400, "Malformed request: GET /v1/models/half:predict"),
        ("half:guess", {}, 400, "Malformed request: POST"),
        ("half:predict", "", 400, "JSON Parse error: The document is empty"),
        ("half:predict", '{"instances": [1,', 400, "JSON Parse error"),
        pytest.param("half:predict", '{"instances": ' + "[" * 200_000, 400, "JSON Parse error", id="deep"),
        pytest.param("half:predict", '{"inputs": ' + "[" * 99 + "]" * 99 + "}", 400, "nest too deeply", id="axes"),
        ("half:predict", [1], 400, "not a JSON object"),
        ("half:predict", {}, 400, "Missing 'inputs' or 'instances' key"),
        ("half:predict", {"instances": [1], "inputs": [1]}, 400, "only one of"),
        ("half:predict", {"instances": []}, 400, "No values in 'instances' array"),
        ("half:predict", {"instances": ["1"]}, 400, "is not of expected type: float"),
        ("half:predict", {"instances": [1, True]}, 400, "is not of expected type: float"),
        ("half:predict", {"instances": [None]}, 400, "is not of expected type: float"),
        ("half:predict", {"instances": [10**400]}, 400, "too large"),
        ("half:predict", {"instances": [1, [2]]}, 400, "differ in length or depth"),
        ("half:predict", {"instances": [[1]]}, 400, "cannot feed shape [1, 1]"),
        ("half:predict", {"instances": [{"z": 1}]}, 400, "does not have named input: z"),
        ("half:predict", {"instances": [{"": 1}]}, 400, "does not have named input"),
        ("half:predict", {"instances": [{"x": 1}, 2]}, 400, "Failed to process element: 1"),
        ("half:predict", {"instances": [1], "signature_name": 3}, 400, "must be a string"),
        ("half:predict", {"instances": [1], "signature_name": "z"}, 400, '"z" not found in signature def'),
        ("half:predict", {"instances": [1], "signature_name": "both"}, 400, "instances is a plain list"),
        ("half:predict", {"inputs": {"x": [1]}, "signature_name": "both"}, 400, "Missing named input: text"),
        ("half:predict", {"instances": [1], "signature_name": "total"}, 400, "has no shape information"),
        ("half:predict", {"instances": [{"b64": "*"}], "signature_name": "echo"}, 400, "Unable to base64 decode"),
        ("half:predict", {"instances": ["\ud800"], "signature_name": "echo"}, 400, "cannot feed"),
        ("half:classify", {"examples": [{"x": 1}]}, 400, "Expected a classification signature"),
        ("half:regress", {"signature_name": "regress"}, 400, "'examples' is expected"),
        ("half:regress", {"examples": [{"x": 1}, {"x": "a"}], "signature_name": "regress"}, 400, "example 1 has 'a'"),
        ("half:regress", {"examples": [{"x": [[1]]}], "signature_name": "regress"}, 400, "unexpected JSON type"),
        ("half:regress", {"examples": [{}], "signature_name": "regress"}, 400, "ParseExample"),
    ],
)
def test_errors(api, path, body, status, message):
    assert message in api(path, body, status)


def test_integers_are_exact(start):
    client = start(load(placeholder("x", -1, dtype=LONG), node("y", "Identity", "x", T=LONG)))
    assert client("default:predict", {"instances": [2**63 - 1]}) == {"predictions": [2**63 - 1]}
    assert "int64" in client("default:predict", {"instances": [1.5]}, 400)
    assert "int64" in client("default:predict", {"instances": [2**63]}, 400)


def test_a_saved_model_with_tables_and_defaults(start):
    client = start({"m": FIXTURES / "tf2"})
    feeds = {"words": ["a", "b"], "x": np.eye(2, 5).tolist()}
    expected = thawgraph.load(FIXTURES / "tf2").predict(feeds)
    for key, found in client("m:predict", {"inputs": feeds})["outputs"].items():
        np.testing.assert_allclose(found, expected[key], rtol=1e-5)
    scaled = thawgraph.load(FIXTURES / "tf2", "scale").predict([1, 2])
    assert client("m:predict", {"inputs": [1, 2], "signature_name": "scale"}) == {"outputs": scaled.tolist()}


def test_a_graph_without_signatures_mounted_in_another_app(start):
    client = start(load(DENSE), wrap=lambda app: Starlette(routes=[Mount("/ml", app)]))
    status, answer = client.raw("POST", "/ml/v1/models/default:predict", json.dumps({"instances": X.tolist()}))
    assert (status, json.loads(answer)) == (200, {"predictions": Y.tolist()})


def test_large_bodies_are_refused(start):
    client, path = start(load(DENSE), max_body_bytes=1000), "/v1/models/default:predict"
    small, large = (json.dumps({"instances": [[1, 2, 3]] * rows}).encode() for rows in (1, 1000))
    assert client.raw("POST", path, None, {"Content-Length": str(10**12)})[0] == 413  # before any of it is sent
    assert client.raw("POST", path, iter([large]))[0] == 413
    assert client.raw("POST", path, gzip.compress(large), {"Content-Encoding": "gzip"})[0] == 413
    assert client.raw("POST", path, gzip.compress(small), {"Content-Encoding": "gzip"})[0] == 200
    assert client.raw("POST", path, small, {"Content-Encoding": "gzip"})[0] == 400


def test_health_and_metrics(start):
    client = start(load(DENSE))
    client("default:predict", {"instances": [[1, 2, math.pi]] * 2})
    client("stranger:predict", {}, 404)
    assert client.raw("GET", "/healthz")[0] == client.raw("GET", "/readyz")[0] == 200
    assert client.raw("GET", "/other") == (404, '{"error": "Not Found"}')
    page = client.raw("GET", "/monitoring/prometheus/metrics")[1]
    assert 'thawgraph_requests_total{method="predict",model="default",status="200"} 1.0' in page
    assert 'thawgraph_batch_rows_sum{model="default"} 2.0' in page
    assert "stranger" not in page
