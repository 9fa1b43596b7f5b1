"""TensorFlow has deleted `tf.contrib`. The package tf_slim (1.1.0) stands in for it while programs are recorded."""

import importlib
import sys
from types import SimpleNamespace


def contrib(tf):
    from tensorflow.python.framework import ops
    from tensorflow.python.ops import control_flow_ops, lookup_ops, variable_scope

    # tf_slim looks for these where older releases kept them.
    ops.Tensor, ops.IndexedSlices = tf.Tensor, tf.IndexedSlices
    control_flow_ops.cond, variable_scope.variable = tf.cond, tf.Variable
    for part in ("", ".normalization"):
        sys.modules[f"tf_keras.legacy_tf_layers{part}"] = importlib.import_module(
            f"tf_keras.src.legacy_tf_layers{part}"
        )
    # contrib.lookup passed its calls on to lookup_ops.
    return SimpleNamespace(slim=importlib.import_module("tf_slim"), lookup=lookup_ops)
