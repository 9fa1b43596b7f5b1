"""Check that thawgraph and TensorFlow work side by side in one process, whichever is imported first.

python -m oracle.beside_tensorflow

They share protobuf, absl, NumPy's table of types and the process's threads, so each could break the other.
"""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

DIGITS = Path(__file__).resolve().parents[1] / "examples/digits"
IMAGES = np.loadtxt(DIGITS.with_suffix(".csv"), np.float32, delimiter=",", skiprows=1).reshape(-1, 8, 8, 1)
LIBRARIES = ("tensorflow.compat.v1", "thawgraph.v1")


def use(tf):
    """Touch all that is shared. Return the numbers that both libraries must agree on, and a message of this one's."""
    tf.flags.DEFINE_integer(tf.__name__.partition(".")[0], 3, "A flag in absl's one table")
    with tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.load(session, ["serve"], str(DIGITS)).signature_def["serving_default"]
        answers = session.run(signature.outputs["probabilities"].name, {signature.inputs["image"].name: IMAGES})
    with tf.Graph().as_default() as graph, tf.Session() as session:
        weight = tf.Variable([1.0, 2.0])
        step = tf.train.AdamOptimizer(0.1).minimize(tf.reduce_sum(tf.square(weight)))
        session.run(tf.global_variables_initializer())
        for _ in range(50):
            session.run(step)
        rounded = tf.cast(tf.constant([1.2345]), tf.bfloat16, name="rounded")
        masked = tf.strings.length(tf.strings.regex_replace(["thaw 123"], r"\d+", "#"))
        return [answers, *session.run([weight, rounded, masked])], graph.as_graph_def()


def check(order):
    """The first library is at work before the second is imported."""
    found = {name: use(importlib.import_module(name)) for name in order}
    (theirs, their_graph), (ours, our_graph) = (found[name] for name in LIBRARIES)
    for want, got in zip(theirs, ours, strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got.astype(float), want.astype(float), atol=1e-5)

    import tensorflow as tf

    import thawgraph
    import thawgraph.v1 as v1

    for engine in ("reference", "onnxruntime"):  # with an eager tensor as the feed
        got = thawgraph.load(DIGITS, engine=engine).predict(tf.constant(IMAGES))
        np.testing.assert_allclose(got, theirs[0], atol=1e-5)
    assert thawgraph.load(their_graph).run("rounded", {}) == theirs[2]
    for library, graph_def in (
        (v1, their_graph),
        (tf.compat.v1, tf.compat.v1.GraphDef.FromString(our_graph.SerializeToString())),
    ):
        with library.Graph().as_default(), library.Session() as session:
            library.import_graph_def(graph_def, name="")
            assert session.run("rounded:0") == theirs[2]
    assert tf.executing_eagerly() and tf.square(3).numpy() == 9
    print(f"{order[0]}, then {order[1]}: both work")


if __name__ == "__main__":
    os.environ.update(ORT_DISABLE_TELEMETRY="1", TF_CPP_MIN_LOG_LEVEL="3")
    if sys.argv[1:]:
        check(sys.argv[1:])
    else:
        for order in (LIBRARIES, LIBRARIES[::-1]):
            subprocess.run([sys.executable, "-m", __spec__.name, *order], check=True)
