from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors

import thawgraph
from tests.tools.graphs import placeholder, variable
from thawgraph import dtypes
from thawgraph.cli import main
from thawgraph.errors import InvalidArgumentError, ModelFileError, NotFoundError
from thawgraph.formats.writing.checkpoints import Saved, write_checkpoint

FIXTURES = Path(__file__).parents[1] / "formats/fixtures"


def checkpoint(folder, arrays):
    write_checkpoint(folder / "c", [Saved(name, dtypes.from_numpy(x.dtype), x) for name, x in arrays.items()])
    return folder / "c"


@pytest.mark.parametrize("name", ["tf1", "hub", "training", "training_v1"])
def test_variables_are_those_of_the_checkpoint_with_partitions_joined(name):
    stored = thawgraph.formats.read_model(FIXTURES / name)
    reader, found = thawgraph.formats.checkpoint.open_checkpoint(stored.checkpoint), thawgraph.weights(FIXTURES / name)
    np.testing.assert_equal(found, {key: reader.read(key) for key in ("w", "b")})


def test_a_frozen_graph_gives_what_were_its_variables(tmp_path):
    source = FIXTURES / "keras"
    thawgraph.export(source, tmp_path / "frozen.pb")
    np.testing.assert_equal(thawgraph.weights(tmp_path / "frozen.pb"), thawgraph.weights(source))


def test_both_files_hold_a_bare_checkpoint(tmp_path):
    half, text = np.array([1.5, -2, 3], ml_dtypes.bfloat16), np.array([b"a"], object)
    arrays = {"file": np.arange(3, dtype=np.int8), "a/b": np.ones((2, 0)), "step": np.array(7), "half": half}
    prefix = checkpoint(tmp_path, {**arrays, "text": text})
    thawgraph.weights(f"{prefix}.index", tmp_path / "w.npz")
    with np.load(tmp_path / "w.npz") as archive:
        np.testing.assert_equal(dict(archive), {**arrays, "half": half.astype(np.float32), "text": np.array([b"a"])})
    with pytest.warns(UserWarning, match="left out text"):
        thawgraph.weights(tmp_path, tmp_path / "w.safetensors")
    stored = dict(safetensors.deserialize((tmp_path / "w.safetensors").read_bytes()))
    assert {name: (item["shape"], item["data"]) for name, item in stored.items()} == {
        name: (list(array.shape), array.tobytes()) for name, array in arrays.items()
    }
    assert [stored[name]["dtype"] for name in arrays] == ["I8", "F64", "I64", "BF16"]


def test_moving_averages_take_the_place_of_their_variables(tmp_path):
    prefix = checkpoint(tmp_path, {"w": np.array(1), "w/ExponentialMovingAverage": np.array(2), "b": np.array(3)})
    assert thawgraph.weights(prefix, moving_averages=True) == {"w": 2, "b": 3}
    with pytest.raises(NotFoundError, match="no moving averages"):
        thawgraph.weights(FIXTURES / "tf1", moving_averages=True)


@pytest.mark.filterwarnings("ignore:left out")
def test_variables_without_a_checkpoint_are_an_error_but_no_weights_are_not():
    assert thawgraph.weights(placeholder("x").encode()) == {}
    with pytest.raises(NotFoundError, match="with its checkpoint"):
        thawgraph.weights(variable("w", [2]).encode())


def test_bad_paths_are_refused(tmp_path):
    with pytest.raises(InvalidArgumentError, match=r"\.npz or \.safetensors"):
        thawgraph.weights(FIXTURES / "tf1", tmp_path / "w.h5")
    with pytest.raises(ModelFileError, match="absent"):
        thawgraph.weights(tmp_path / "absent")


@pytest.mark.parametrize("command", ["weights", "inspect", "diff"])
def test_a_bare_checkpoint_is_read_under_the_options_given(command, tmp_path, capsys):
    (folder := tmp_path / "model").mkdir()
    prefix = checkpoint(folder, {"w": np.ones(1000, np.float32)})
    (shard,) = folder.glob("*.data-*")
    shard.symlink_to(shard.rename(tmp_path / shard.name))
    words = [command, *[str(prefix)] * (2 if command == "diff" else 1)]
    assert main(words) and "allow" in capsys.readouterr().err
    assert main([*words, "--allow", str(tmp_path)]) == 0
    if command != "inspect":  # which reads no values
        assert main([*words, "--allow", str(tmp_path), "--max-tensor-bytes", "1K"])
        assert "the limit is 1,024" in capsys.readouterr().err
