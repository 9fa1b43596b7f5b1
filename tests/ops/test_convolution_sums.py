import numpy as np

import thawgraph.v1 as tf


def test_a_small_convolution_keeps_the_digits_of_a_sum_that_cancels():
    with tf.Graph().as_default(), tf.Session(engine="reference") as session:
        x = tf.constant([1e8, 1, 1, 1, -1e8], tf.float32, [1, 1, 1, 5])
        y = session.run(tf.nn.conv2d(x, tf.ones([1, 1, 5, 2]), 1, "VALID"))
    assert (y.dtype, y.ravel().tolist()) == (np.float32, [3, 3])
