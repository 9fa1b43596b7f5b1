"""One run in several steps."""

import numpy as np


def raised(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Exception as error:
        return type(error).__name__
    return None


def main(tf):
    a, b = tf.placeholder(tf.float32, [], name="a"), tf.placeholder(tf.float32, [], name="b")
    first = a + 1
    second = first * b
    sess = tf.Session()
    handle = sess.partial_run_setup([first, second], [a, b])
    yield "two steps", [sess.partial_run(handle, first, {a: 1}), sess.partial_run(handle, {"y": second}, {b: 4})]
    yield "after the last", raised(sess.partial_run, handle, first, {a: 1})

    def mistake(*steps):
        handle = sess.partial_run_setup([first, second], [a, b])
        return [raised(sess.partial_run, handle, *step) for step in steps]

    yield "not fed yet", mistake((second, {a: 1}))
    yield "fed twice", mistake((first, {a: 1}), (second, {a: 1, b: 1}))
    yield "fetched twice", mistake((first, {a: 1}), (first, {b: 1}))
    yield "what is fed", mistake((b, {b: 1}))
    yield "not named", mistake((first.op.inputs[1], {b: 1}))

    count = tf.Variable(0.0)
    counted = count.assign_add(a) + 0
    noise = tf.random_normal([3])
    early, late = noise + counted, (noise + counted) * b
    sess.run(count.initializer)
    handle = sess.partial_run_setup([early, late], [a, b])
    before = sess.partial_run(handle, early, {a: 1})
    after = sess.partial_run(handle, late, {b: 2})
    yield "state moves once", [np.array_equal(2 * before, after), sess.run(count)]

    for resource in (False, True):
        state, weights = tf.placeholder(tf.float32, [1, 2]), tf.Variable([[1.0], [2.0]], use_resource=resource)
        value = tf.tanh(tf.matmul(state, weights))
        value = tf.cond(tf.reduce_sum(value) > 0, lambda value=value: value * 2, lambda value=value: -value)
        update = tf.train.GradientDescentOptimizer(0.5).minimize(tf.square(value - b), var_list=[weights])
        with tf.control_dependencies([update]):
            train = tf.identity(b)
        sess.run(weights.initializer)
        for reward in (1.0, -1.0):
            handle = sess.partial_run_setup([value, train], [state, b])
            acted = sess.partial_run(handle, value, {state: [[0.1, 0.2]]})
            sess.partial_run(handle, train, {b: reward})
            yield f"act, then learn from {reward}: {resource}", [acted, sess.run(weights)]
