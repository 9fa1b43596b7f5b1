"""Run decompiled scripts under real TensorFlow, in one process, with only their import line changed.

    python benchmarks/decompile.py SHARED --sample 300 --keep FOLDER
    python -m oracle.decompiled --shared SHARED --kept FOLDER [WORD...]
    python -m oracle.decompiled --recorded 1 [WORD...]

Each script's outputs are fetched by name, and compared with those on record. The first form takes the scripts that
the benchmark kept. The second decompiles the first graphs of each generator in tests/conformance, and runs
them as they were recorded, without graph rewriting: that folds the shape of a variable that grows, in the source too.
"""

import os

os.environ.update(ORT_DISABLE_TELEMETRY="1", TF_CPP_MIN_LOG_LEVEL="3")

import argparse
import collections
import functools
import importlib
import sys
import tempfile
import warnings
from pathlib import Path

import tensorflow.compat.v1 as tf

from oracle.differential import plain_config
from tests.conformance import recordings
from tests.decompiling.scripts import first_recordings, replay, running


def run_kept(case):
    casefile = importlib.import_module("casefile")
    spec, feeds, expected = casefile.read(case)
    with running(tf, case / spec["model"]) as session:
        results = session.run({name: name for name in expected}, feeds)
    for name, want in expected.items():
        assert not (problem := casefile.difference(spec, results[name], want)), problem


def trials(arguments, scratch):
    if arguments.kept:
        sys.path.insert(0, str(arguments.shared / "tools"))
        for file in sorted(arguments.kept.rglob("case.json")):
            yield file.parent.relative_to(arguments.kept).as_posix(), functools.partial(run_kept, file.parent)
    for family in recordings.families() if arguments.recorded else ():
        for recording in first_recordings(family, arguments.recorded):
            trial = functools.partial(replay, tf, recording, scratch / "model.py", plain_config())
            yield f"{family}/{recording.name}", trial


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="take the cases whose name holds one of these")
    parser.add_argument("--shared", type=Path, help="the folder with tools/")
    parser.add_argument("--kept", type=Path, help="the folder that benchmarks/decompile.py --keep filled")
    parser.add_argument("--recorded", type=int, metavar="N", help="take N recordings of each generator")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tf.logging.set_verbosity(tf.logging.ERROR)
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for name, trial in trials(arguments, Path(scratch)):
            if not any(word in name for word in arguments.words or [""]):
                continue
            try:
                counts["were reported to need ops that it lacks" if trial() else "passed"] += 1
            except Exception as error:
                counts["failed"] += 1
                # The message of a run starts and ends with a traceback.
                text = str(error).partition("Original stack")[0][-300:]
                print(f"FAILED {name}: {type(error).__name__}: {' '.join(text.split())}", flush=True)
    print(f"TensorFlow {tf.__version__}: of {counts.total()}, " + "; ".join(f"{n} {k}" for k, n in counts.items()))
    return int(bool(counts["failed"]))


if __name__ == "__main__":
    sys.exit(main())
