"""`thawgraph exec` runs a program that imports TensorFlow."""

import subprocess
import sys

import pytest

PROGRAM = """
import tensorflow as tf
import tensorflow.compat.v1 as tf1
import tensorflow.contrib.slim as slim
from tensorflow.contrib import rnn
from tensorflow.contrib.layers.python.layers import utils
from tensorflow.core.framework import graph_pb2
from tensorflow.python.framework import graph_util, ops
from tensorflow.python.ops import math_ops, rnn_cell, variable_scope as vs
from tensorflow.python.platform import gfile
from tensorflow.python.training import moving_averages
from tensorflow.compat.v1.train import AdamOptimizer
from neighbour import FACTOR

tf.app.flags.DEFINE_integer("count", 1, "how many")

def main(argv):
    assert rnn.GRUCell is rnn_cell.GRUCell is tf.nn.rnn_cell.GRUCell and AdamOptimizer is tf1.train.AdamOptimizer
    assert graph_pb2.GraphDef is tf.GraphDef and gfile.GFile is tf.gfile.GFile and slim.conv2d is tf.contrib.slim.conv2d
    assert utils.collect_named_outputs and graph_util.extract_sub_graph
    with ops.name_scope("net"):
        average = vs.get_variable("average", initializer=0.0)
        moved = moving_averages.assign_moving_average(average, math_ops.square(2.0), 0.5, zero_debias=False)
    with tf1.Session() as sess:
        sess.run(average.initializer)
        print(sess.run(moved) * FACTOR * tf.app.flags.FLAGS.count, argv[1:])

if __name__ == "__main__":
    tf.app.run()
"""


@pytest.fixture
def run(tmp_path):
    def call(*arguments):
        command = [sys.executable, "-m", "thawgraph", "exec", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return call


@pytest.mark.parametrize("program", [["old.py"], ["-m", "old"]])
def test_an_unchanged_program_runs_with_its_own_arguments(run, tmp_path, program):
    (tmp_path / "old.py").write_text(PROGRAM)
    (tmp_path / "neighbour.py").write_text("FACTOR = 10")
    done = run("--engine", "reference", *program, "--count", "3", "rest")
    assert (done.stdout, done.stderr, done.returncode) == ("60.0 ['rest']\n", "", 0)


TRACING = """
import json
import tensorflow as tf
from tensorflow.python.client import device_lib, timeline
from tensorflow.python.util import deprecation, nest

deprecation._PRINT_DEPRECATION_WARNINGS = False
assert nest.is_sequence([]) and tf.version.VERSION == tf.__version__
devices = device_lib.list_local_devices() + tf.config.experimental.list_physical_devices("GPU")
x, traced = tf.placeholder(tf.float32), tf.RunMetadata()
tf.Session().run(tf.sin(x, "y"), {x: [1, 2]}, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), traced)
events = json.loads(timeline.Timeline(traced.step_stats).generate_chrome_trace_format())["traceEvents"]
print([device.name for device in devices], [event["args"] for event in events if event["ph"] == "X"])
"""


def test_a_program_lists_its_devices_and_writes_a_timeline(run, tmp_path):
    (tmp_path / "old.py").write_text(TRACING)
    done = run("--engine", "reference", "old.py")
    assert (done.stdout, done.stderr) == ("['/device:CPU:0'] [{'name': 'y', 'op': 'Sin'}]\n", "")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("from tensorflow.keras import layers", "has no tf.keras: it offers graphs and sessions"),
        ("import tensorflow as tf; tf.nn.rellu", "has no tf.nn.rellu. Did you mean 'relu'"),
        ("from tensorflow.python.eager import context", "inner modules"),
    ],
)
def test_what_is_lacking_is_named_at_the_programs_own_line(run, tmp_path, source, message):
    (tmp_path / "old.py").write_text(source)
    done = run("old.py")
    assert done.returncode == 1
    assert message in done.stderr
    assert done.stderr.splitlines()[1] == '  File "old.py", line 1, in <module>'


def test_the_exit_status_is_the_programs(run, tmp_path):
    (tmp_path / "old.py").write_text("raise SystemExit(7)")
    assert run("old.py").returncode == 7


def test_a_missing_program_is_one_line(run):
    done = run("absent.py")
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "there is no file 'absent.py'" in done.stderr
