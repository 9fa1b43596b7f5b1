import platform
import subprocess
import sys

import pytest

# A process of its own, because ONNX Runtime treats the first session of each in a special way.
PROGRAM = """
import numpy as np
import thawgraph.v1 as tf

x = tf.placeholder(tf.float32, [256, 256])
y = tf.matmul(x, np.full((256, 256), 1e-33, np.float32))
with tf.Session(engine="onnxruntime") as session:
    for size in (1e-10, 1):
        result = session.run(y, {x: np.full((256, 256), size)})
        print(f"{result.min():.2e} {result.max():.2e}", np.float32(1e-30) * np.float32(1e-10) > 0)
"""


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="only there is the switch known")
def test_tiny_weights_flush_subnormals_on_every_thread_of_the_engine_and_not_in_the_caller():
    printed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == ["0.00e+00 0.00e+00 True", "2.56e-31 2.56e-31 True"]
