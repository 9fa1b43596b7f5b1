"""Small settings that ask the numeric ops for much memory or time. They are refused before anything is allocated."""

import tracemalloc

import numpy as np
import pytest

from tests.model.graphs import ENGINES, FLOAT, INT, const, load, node, placeholder
from tests.robustness.test_late_shapes import ints
from thawgraph import Limits
from thawgraph.errors import DeadlineExceededError, InvalidArgumentError, InvalidGraphError, LimitError

LIMIT = 1 << 20
MANY = 4_000_000  # past the limit, yet harmless where a guard is missing
IMAGE = np.ones((1, 2, 2, 1), np.float32)
WIDE = {"ksize": ints(1, 3000, 3000, 1), "strides": ints(1, 1, 1, 1), "padding": 's: "SAME"'}
ONE, INDEX = const("one", 1, np.int32), node("index", "Cast", "x", DstT=INT)
STEPS = 1500
LABELS = const("places", [[0, i] for i in range(STEPS)], np.int64) + const("labels", [0] * STEPS, np.int32)
COSTLY = {
    "a pool's padding": (node("y", "MaxPool", "x", **WIDE), IMAGE),
    "a dilated filter's padding": (
        const("w", np.ones((2, 2, 1, 1)))
        + node("y", "Conv2D", "x", "w", dilations=WIDE["ksize"], strides=WIDE["strides"], padding=WIDE["padding"]),
        IMAGE,
    ),
    "the padding of patches": (
        node(
            "y",
            "ExtractImagePatches",
            "x",
            ksizes=ints(1, 2, 2, 1),
            rates=WIDE["ksize"],
            strides=WIDE["strides"],
            padding=WIDE["padding"],
        ),
        IMAGE,
    ),
    "a stitch": (INDEX + node("y", "DynamicStitch", "index", "x", N="i: 1"), np.float32([MANY] * 20)),
    "sorted segments": (INDEX + node("y", "SegmentMax", "x", "index"), np.float32([MANY] * 20)),
    "layers": (
        ONE + const("n", MANY // 10, np.int32) + node("y", "CudnnRNNParamsSize", "n", "one", "one", T=FLOAT, S=INT),
        IMAGE,
    ),
    "mel filters": (
        const("rate", 16000, np.int32) + node("y", "Mfcc", "x", "rate", filterbank_channel_count="i: 50000"),
        np.ones((1, 1, 33), np.float32),
    ),
    "the paths of CTC": (
        LABELS + const("lengths", [STEPS], np.int32) + node("y", "CTCLoss", "x", "places", "labels", "lengths"),
        np.ones((STEPS, 1, 2), np.float32),
    ),
    "channels of audio": (
        ONE + node("wav", "EncodeWav", "x", "one") + node("y", "DecodeWav", "wav", desired_channels=f"i: {MANY}"),
        np.ones((2, 1), np.float32),
    ),
}


def peak_bytes_of_refusal(nodes, x, engine):
    def attempt():
        model = load(placeholder("x", *x.shape), nodes, engine=engine, limits=Limits(tensor_bytes=LIMIT))
        with pytest.raises(LimitError, match="'y'"):
            model.run("y:0", {"x": x})

    attempt()  # imports what it needs
    tracemalloc.start()
    try:
        attempt()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", COSTLY)
def test_a_kernel_refuses_before_it_allocates(kind):
    assert peak_bytes_of_refusal(*COSTLY[kind], "reference") < 4 * LIMIT


def test_a_lowering_builds_no_table_past_the_limit():
    nodes = INDEX + ONE + const("depth", MANY, np.int32) + node("y", "OneHot", "index", "depth", "one", "one")
    assert peak_bytes_of_refusal(nodes, np.float32([1]), "onnxruntime") < 4 * LIMIT


@pytest.mark.parametrize(
    ("nodes", "x"),
    [
        (node("y", "MaxPoolWithArgmax", "x", **WIDE), IMAGE),
        (
            const("lengths", [12], np.int32)
            + node("y", "CTCBeamSearchDecoder", "x", "lengths", beam_width="i: 200000", top_paths="i: 1"),
            np.ones((12, 1, 9), np.float32),
        ),
    ],
    ids=["a wide window", "a wide beam"],
)
def test_a_long_kernel_heeds_the_deadline(nodes, x):
    model = load(placeholder("x", *x.shape), nodes, engine="reference", limits=Limits(seconds=0.5))
    with pytest.raises(DeadlineExceededError):
        model.run("y:0", {"x": x})


def test_a_long_equation_is_refused_without_backtracking():
    equation = f's: "{"a" * 5000},{"a" * 5000}->{"a" * 5000}."'
    model = load(placeholder("x", 2), node("y", "Einsum", "x", "x", N="i: 2", equation=equation))
    with pytest.raises(InvalidArgumentError, match="not an equation"):
        model.run("y", {"x": np.ones(2, np.float32)})


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["Nothing", "ReadFile", "_Gelu", "AddN", "If"])
def test_a_chain_of_unary_ops_holds_no_others(name, engine):
    chain = node("y", "_UnaryOpsComposition", "x", op_names=f'list {{ s: "Neg" s: "{name}" }}')
    with pytest.raises(InvalidGraphError, match=f"'y'.*not '{name}'"):
        load(placeholder("x", 2), chain, engine=engine).run("y", {"x": np.ones(2, np.float32)})
