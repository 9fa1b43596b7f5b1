"""A seeded sample of each fuzzer in fuzz/. `python -m fuzz.campaign NAME --case N` repeats a case."""

import contextlib
import random
import shutil

import numpy as np
import pytest

import thawgraph.v1 as tf
from fuzz import files, graphs, programs, rewrites, shapes, tools
from fuzz.targets import TARGETS
from thawgraph.errors import DataLossError, ThawgraphError
from thawgraph.formats.checkpoint import open_checkpoint
from thawgraph.formats.records import read_records, write_records

pytestmark = pytest.mark.filterwarnings("ignore")


def check_cases(fuzzer, numbers):
    for number in numbers:
        try:
            fuzzer.check(number)
        except Exception as error:
            raise AssertionError(f"case {number}: {fuzzer.describe(number)}") from error


def test_damaged_files_give_typed_errors():
    check_cases(files, [*range(64), 41265])  # in the last, a path holds a zero byte


def test_mutated_graphs_give_typed_errors_on_both_engines():
    check_cases(graphs, [*range(300), 1266, 1945, 41313, 400764])  # the last four meet odd types and unknown sizes


def test_no_pass_changes_a_random_graph():
    check_cases(programs, range(50))


def test_no_rewrite_hides_the_damage_of_a_random_network():
    check_cases(rewrites, [*range(40), 235, 337])  # in the last two, a convolution follows a damaged Pad


def test_compiled_code_refuses_late_shapes_that_the_kernels_refuse():
    check_cases(shapes, range(200))


def test_the_tools_give_typed_errors_on_mutated_graphs():
    check_cases(tools, [*range(40), 1917, 307062])  # a type that no Example holds, and an If without branches


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_takes_cut_off_and_flipped_input(name):
    rng, seeds = random.Random(0), TARGETS[name].seeds()
    for _ in range(100):
        TARGETS[name].parse(files.damaged(rng, rng.choice(seeds)))


def flips(data, step):
    for position in range(0, len(data), step):
        yield data[:position] + bytes([data[position] ^ 1 << position % 8]) + data[position + 1 :]


def all_tensors(prefix):
    checkpoint = open_checkpoint(prefix)
    return {
        name: (array.shape, repr(array.tolist())) for name in checkpoint.entries for array in [checkpoint.read(name)]
    }


@pytest.mark.parametrize("name", ["v1", "v2.index", "v2.data-00000-of-00002"])
def test_no_flipped_bit_changes_what_a_checkpoint_gives(name, tmp_path):
    path = shutil.copytree(files.FIXTURES / "checkpoints", tmp_path / "copy") / name
    wanted = all_tensors(path)
    for changed in flips(path.read_bytes(), 13):
        path.write_bytes(changed)
        with contextlib.suppress(ThawgraphError):
            assert all_tensors(path) == wanted


def test_every_flipped_bit_in_a_record_is_noticed(tmp_path):
    write_records(path := tmp_path / "records", [b"one", b"", b"three"])
    for changed in flips(path.read_bytes(), 1):
        path.write_bytes(changed)
        with pytest.raises(DataLossError):
            list(read_records(path))


def test_a_compiled_loop_that_never_runs_keeps_the_declared_shape_of_its_rows():
    with tf.Graph().as_default(), tf.Session(engine="onnxruntime") as session:
        x, count = tf.placeholder(tf.float32), tf.placeholder(tf.int32, ())
        start = [0, x, tf.TensorArray(tf.float32, size=count, element_shape=(2, 3))]

        def step(index, x, rows):
            return index + 1, tf.transpose(x), rows.write(index, x)

        rows = tf.while_loop(lambda index, *_: index < count, step, start)[2].stack()
        for steps in (0, 1):
            assert session.run(rows, {x: np.ones((2, 3)), count: steps}).shape == (steps, 2, 3)
