"""What programs do with the inner parts of scopes, optimisers and monitored sessions."""

import glob
import os


def raised(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Exception as error:
        return type(error).__name__
    return None


def model(tf):
    weight, step = tf.Variable([1.0, 2.0], name="weight"), tf.train.get_or_create_global_step()
    loss = tf.reduce_sum(weight * weight)
    return weight, step, loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss, step)


def scopes(tf):
    kept, named = tf.variable_scope("kept", reuse=tf.AUTO_REUSE), tf.name_scope("named")
    for turn in range(2):
        with kept, named:
            yield f"a kept scope, turn {turn}", [tf.get_variable("v", [1]).name, tf.constant(1).name]
    with tf.variable_scope("kept", reuse=True) as scope:
        scope._reuse = False
        yield "sharing is ended", [scope.reuse, tf.get_variable("new", [1]).name]
    names = []
    for outer in ("a", "a.b", "a/b", "a0", "a", "a/b", "a.b", "a0"):
        with tf.variable_scope(f"{outer}/inner"):
            pass
        for _ in range(2):
            with tf.variable_scope(outer), tf.variable_op_scope([], None, "inner") as scope:
                names.append(scope.name)
    yield "default names", names


def optimizers(tf):
    class Counting(tf.train.Optimizer):
        def _create_slots(self, var_list):
            for var in var_list:
                self._get_or_make_slot(var, tf.ones_like(var), "ones", self._name)
                ones, scalar = tf.ones_initializer(), tf.TensorShape([])
                self._get_or_make_slot_with_initializer(var, ones, scalar, tf.int32, "count", self._name)

        def _apply_dense(self, grad, var):
            return tf.assign_add(self.get_slot(var, "count"), 1).op

    weight, _, loss, _ = model(tf)
    own, adam, momentum = Counting(False, "Counting"), tf.train.AdamOptimizer(), tf.train.MomentumOptimizer(0.1, 0.5)
    steps = [each.minimize(loss, var_list={"w": weight}.values()) for each in (own, adam, momentum)]
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(steps[0])
        yield "slots of another shape", sess.run({slot.name: slot for slot in own.variables()})
        yield "scalars", sess.run([adam._lr_t, adam._beta1_t, adam._beta2_t, adam._epsilon_t])
        yield "more scalars", sess.run([momentum._learning_rate_tensor, momentum._momentum_tensor])
        yield "a scalar in Python", sess.run(tf.py_func(lambda x: type(x).__name__, [loss], tf.string))


def monitored(tf):
    _, step, loss, train = model(tf)
    saver, traces = tf.train.Saver(defer_build=True), []

    class Tracer(tf.train.SessionRunHook):
        def before_run(self, run_context):
            return tf.train.SessionRunArgs(loss, options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE))

        def after_run(self, run_context, run_values):
            traces.append([run_values.options.trace_level, len(run_values.run_metadata.step_stats.dev_stats) > 0])

    with tf.train.MonitoredTrainingSession(scaffold=tf.train.Scaffold(saver=saver), hooks=[Tracer()]) as sess:
        sess.run(train)
        yield "a hook's options", traces[:]
        plain = sess
        while type(plain).__name__ != "Session":
            plain = plain._sess
        yield "saving", [raised(saver.save, sess, "./m"), saver.save(plain, "./m"), sess._tf_sess() is plain]
        sess.run(train)
        saver.restore(sess, "./m")
        yield "restored", sess.run(step)


def events(tf, folder):
    found = [event for path in glob.glob(f"{folder}/events.*") for event in tf.train.summary_iterator(path)]
    summaries = [[event.step, value.simple_value] for event in found for value in event.summary.value]
    return summaries, [[event.step, event.session_log.status] for event in found if event.HasField("session_log")]


def logged(tf):
    _, _, loss, train = model(tf)
    tf.summary.scalar("loss", loss)
    with tf.train.MonitoredTrainingSession(checkpoint_dir="run", save_checkpoint_steps=2, save_summaries_steps=2) as s:
        for _ in range(5):
            s.run(train)
    tf.summary.FileWriterCache.clear()
    summaries, logs = events(tf, "run")
    yield "events", [[step for step, _ in summaries], logs]


def supervised(tf):
    model(tf)
    init = tf.global_variables_initializer()
    supervisor = tf.train.Supervisor(logdir="supervised", init_op=init, save_model_secs=0, save_summaries_secs=0)
    supervisor.PrepareSession("")
    yield "supervisor", [supervisor.init_op is init, supervisor.ShouldStop(), os.path.exists("supervised/graph.pbtxt")]
    supervisor.Stop()
    yield "its start", events(tf, "supervised")[1][:1]


def main(tf):
    for part in (scopes, optimizers, monitored, logged, supervised):
        with tf.Graph().as_default():
            yield from part(tf)
