"""Arguments in unusual forms, and constants that are fed after they have decided what is built."""

import numpy as np


def main(tf):
    x = tf.constant(np.arange(6, dtype=np.float32).reshape(2, 3))
    cell = tf.nn.rnn_cell.GRUCell(3, kernel_initializer=tf.constant_initializer(0.1))

    def with_dropout(keep):
        return tf.nn.rnn_cell.DropoutWrapper(cell, output_keep_prob=keep, seed=1)(x, x)[0]

    for label, build, first, fed in [
        ("dropout", lambda flag: tf.layers.dropout(x, training=flag, seed=1), False, True),
        ("batch norm", lambda flag: tf.layers.batch_normalization(x, training=flag), False, True),
        ("keep", with_dropout, 1.0, 0.5),
        ("computed keep", lambda rate: with_dropout(1 - rate), 0.0, 0.5),
        ("computed axis", lambda axis: tf.nn.softmax(x[None], axis + 0), 1, 0),
        ("computed length", lambda length: tf.signal.hann_window(length + 0), 1, 4),
    ]:
        constant = tf.constant(first)
        result = build(constant)
        with tf.Session() as sess:
            sess.run(tf.global_variables_initializer())
            try:
                yield label, sess.run(result, {constant: fed})
            except ValueError:
                yield label, "refused"
    huge = tf.SparseTensor([[1, 1]], [1.0], [2**31, 2**31])
    with tf.Session() as sess:
        yield "a float as a size", sess.run(tf.ones([4 / 2]))
        yield "a batch size in a list", sess.run(cell.zero_state([2], tf.float32))
        yield "an integer as a norm", sess.run(tf.clip_by_norm(x, tf.constant(1)))
        yield "a huge sparse tensor", sess.run(tf.sparse.reshape(huge, [-1, 2]))
