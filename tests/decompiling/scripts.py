"""Run decompiled scripts, under `thawgraph.v1` or under TensorFlow."""

import collections
import warnings
from contextlib import contextmanager

import numpy as np

import thawgraph
from tests.conformance import recordings


@contextmanager
def running(tf, script, config=None):
    """Run a script with `tf` as its import, and give a session in which all is initialised."""
    source = script.read_text().replace("import thawgraph.v1 as tf", "")
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        exec(compile(source, script, "exec"), {"__name__": "__main__", "__file__": str(script), "tf": tf})
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        yield session


def first_recordings(family, count):
    """Return the first cases of each generator that TensorFlow ran without an error."""
    by_generator = collections.defaultdict(list)
    for recording in recordings.load(family):
        if None not in recording.runs:
            by_generator[recording.name.rpartition("/")[0]].append(recording)
    return [recording for cases in by_generator.values() for recording in cases[:count]]


def replay(tf, recording, script, config=None):
    """Raise unless the decompiled graph gives the recorded outputs, run after run. Return the ops that `tf` lacks."""
    model = thawgraph.load(recording.graph, engine="reference", threads=1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fetches = list(dict.fromkeys(recording.fetches))
        report = thawgraph.decompile(model, script, list(recording.feeds), fetches, sample=recording.feeds)
    if report.missing_in_tensorflow and not tf.__name__.startswith("thawgraph"):
        return report.missing_in_tensorflow
    feeds = dict(zip((item.name for item in report.inputs.values()), recording.feeds.values(), strict=False))
    with running(tf, script, config) as session:
        for expected in recording.runs:
            for fetch, got, want in zip(
                recording.fetches, session.run(recording.fetches, feeds), expected, strict=True
            ):
                got = np.asarray(got, object if want.dtype == object else None)
                problem = recordings.difference(recording, got.view(got.dtype[0]) if got.dtype.names else got, want)
                assert not problem, f"{recording.name}: {fetch}: {problem}"
    return ()
