"""Input pipelines that TensorFlow built give what they gave there, errors included."""

import contextvars
import gc
import io
import re
import threading
import types

import numpy as np
import pytest
from PIL import Image

import thawgraph
from tests.ops.pipelines import drain, recorded_cases, write_files
from thawgraph import dtypes
from thawgraph.errors import AccessDeniedError, FailedPreconditionError
from thawgraph.ops.datasets.common import Dataset
from thawgraph.ops.datasets.iterators import Iterator
from thawgraph.ops.datasets.sources import generated
from thawgraph.proto import parse

CASES = recorded_cases()
OLD_AUDIO = r'op: "AudioSummary"\1 attr { key: "sample_rate" value { f: 8000 } }'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()


@pytest.mark.parametrize("name", CASES)
def test_as_recorded(name, tmp_path):
    case = CASES[name]
    model = thawgraph.load(case["graph"].encode(), allow=[tmp_path])
    assert drain(model.run, case["setup"], lambda: model.run(case["fetches"])) == case["results"]


@pytest.mark.parametrize("name", ["records", "gzip lines", "fixed", "record reader", "line reader", "file reader"])
def test_a_pipeline_reads_only_what_the_model_may(name):
    case = CASES[name]
    model = thawgraph.load(case["graph"].encode())
    for op in case["setup"]:
        model.run(op)
    with pytest.raises(AccessDeniedError):
        model.run(case["fetches"])


def test_the_first_audio_summary_takes_its_rate_as_an_attribute():
    old = re.sub(r'op: "AudioSummaryV2"( input: "\S+" input: "\S+") input: "\S+"', OLD_AUDIO, CASES["audio"]["graph"])
    assert '"AudioSummary"' in old
    model = thawgraph.load(old.encode())
    assert drain(model.run, [], lambda: model.run(CASES["audio"]["fetches"])) == CASES["audio"]["results"]


def test_an_image_summary_marks_pixels_that_are_not_finite():
    graph = b"""
    node { name: "tag" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "summary" op: "ImageSummary" input: "tag" input: "x" attr { key: "bad_color" value {
      tensor { dtype: DT_UINT8 tensor_shape { dim { size: 1 } } int_val: 7 } } } }
    """
    summary = thawgraph.load(graph).run("summary", {"tag": "t", "x": [[[[0], [2], [np.inf]]]]})
    (value,) = parse("Summary", np.asarray(summary, object).item()).value
    assert value.tag == "t/image/0"
    assert np.asarray(Image.open(io.BytesIO(value.image.encoded_image_string))).tolist() == [[0, 255, 7]]


def started(items):
    iterator = Iterator("iterator", [dtypes.int64])
    iterator.start(Dataset(items))
    return iterator


def test_an_interrupted_iterator_does_not_report_the_end_of_the_data():
    def items():
        yield [np.array(1)]
        raise KeyboardInterrupt

    iterator = started(items)
    assert iterator.next() == [1]
    with pytest.raises(KeyboardInterrupt):
        iterator.next()
    with pytest.raises(FailedPreconditionError, match="interrupted"):
        iterator.next()


def test_a_pipeline_that_asks_its_own_iterator_fails_and_does_not_hang():
    def ask():
        try:
            iterator.next()
        except ValueError as error:
            errors.append(error)

    errors, iterator = [], started(lambda: (iterator.next() for _ in range(1)))
    (thread := threading.Thread(target=ask, daemon=True)).start()
    thread.join(10)
    assert len(errors) == 1


def test_a_collected_generator_ends_outside_the_context_that_the_collector_interrupted():
    """The collector may run within `ContextVar.set`, and setting a variable of the same context there is a crash."""
    variable, seen = contextvars.ContextVar("variable", default="unset"), []

    def finish(arguments):
        variable.set("set by the finaliser")  # as a run does with its limits
        seen.append(arguments)

    def drop():
        names = {"init_func": lambda arguments: ["state"], "next_func": lambda arguments: [1], "finalize_func": finish}
        cycle = [generated([], [], [], ctx=types.SimpleNamespace(function=lambda function: function), **names).open()]
        cycle.append(cycle)
        assert next(cycle[0]) == [1]

    drop()
    gc.collect()
    assert (seen, variable.get()) == ([["state"]], "unset")
