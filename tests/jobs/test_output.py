import csv
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import filelock
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import thawgraph
from tests.model.graphs import DENSE, FLOAT, STRING, const, load, node, placeholder
from thawgraph.cli import main
from thawgraph.errors import FailedPreconditionError, FeedError, InvalidArgumentError, UnsupportedError

ROOT = Path(__file__).resolve().parents[2]
MODEL = load(DENSE)
TYPES = {"Tin": f"list {{ {FLOAT} }}", "Tout": f"list {{ {FLOAT} }}"}
HOOKED = placeholder("x", -1) + node("y", "PyFunc", "x", token='s: "hook"', **TYPES)


def read(path):
    if path.endswith(".parquet"):
        return pq.read_table(path).to_pylist()
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file) if path.endswith(".csv") else map(json.loads, file))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_command_gives_tensorflows_answers(job, capsys, suffix):
    examples, output = ROOT / "examples", f"out.{suffix}"
    words = [examples / "digits", examples / "digits.csv", "-o", output, "--columns", "image=pixel_*", "--batch-size=4"]
    assert main(["predict", *map(str, words), "--progress"]) == 0
    found = [
        [float(cell) for cell in row.values()] if suffix == "csv" else row["probabilities"] for row in read(output)
    ]
    np.testing.assert_allclose(found, np.load(examples / "digits_tensorflow.npy"), atol=1e-5)
    out, err = capsys.readouterr()
    assert "10/10" in err and out == f"Wrote {output}: 10 rows\n"
    assert [path.name for path in Path().iterdir()] == [output]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_numbers_are_written_without_loss(job, suffix):
    values = np.float32([[[0.1, 1e-40], [3e38, 16777215]], [[np.nan, np.inf], [-np.inf, 1 / 3]]])
    np.save("in.npy", values)
    model = load(placeholder("x", -1, 2, 2), node("y", "Identity", "x"))
    thawgraph.predict_files(model, "in.npy", f"out.{suffix}", batch_size=1)
    rows = read(f"out.{suffix}")
    if suffix == "csv":
        rows = [{"y": [[row[f"y_{i}_{j}"] for j in range(2)] for i in range(2)]} for row in rows]
    np.testing.assert_array_equal(np.float32([row["y"] for row in rows]), values)


def test_the_name_of_a_key_may_hold_a_comma(job):
    Path("in.csv").write_text('"Name, first",x\nAda,2\n')
    Path("model.pbtxt").write_text(placeholder("x", -1) + node("y", "Neg", "x") + "versions { producer: 1000 }")
    assert main(["predict", "model.pbtxt", "in.csv", "-o", "out.jsonl", "--key", "Name, first"]) == 0
    assert read("out.jsonl") == [{"Name, first": "Ada", "y": -2}]


def test_keys_are_kept_exactly(job):
    keys = {"n": pa.array([2**63 + 1], pa.uint64()), "price": [Decimal("1.10")], "none": pa.array([None], pa.int8())}
    keys |= {"zip": ["00501"], "at": pa.array([1], pa.timestamp("ns"))}
    pq.write_table(pa.table({**keys, "x": [[1, 2, 3]]}), "in.parquet")
    for suffix in ("csv", "jsonl", "parquet"):
        thawgraph.predict_files(MODEL, "in.parquet", f"out.{suffix}", keys=list(keys))
    assert pq.read_table("out.parquet").select(list(keys)) == pa.table(keys)
    at = "1970-01-01 00:00:00.000000001"
    assert list(read("out.jsonl")[0].values()) == [2**63 + 1, "1.10", None, "00501", at, [0, 24]]
    assert list(read("out.csv")[0].values()) == [str(2**63 + 1), "1.10", "", "00501", at, "0", "24"]


@pytest.mark.parametrize("batch_size", [1, 8])
def test_json_keys_of_mixed_types_become_text_in_parquet(job, batch_size):
    keys = [None, 1, "01", 10**30]
    assert [
        row["id"]
        for row in job(MODEL, "in.jsonl", "\n".join(json.dumps({"id": k, "x": [1, 2, 3]}) for k in keys), keys="id")
    ] == keys
    thawgraph.predict_files(MODEL, "in.jsonl", "out.parquet", keys="id", batch_size=batch_size)
    assert [row["id"] for row in read("out.parquet")] == [None, "1", "01", str(10**30)]


def test_text_stays_text_in_a_spreadsheet(job):
    texts = ["=1+1", "@SUM(A1)", "+a", " -2+3", "\tx", "-5", 'say "hi", ok\n', "a;=b"]
    Path("in.jsonl").write_text("\n".join(json.dumps({"=key": text}) for text in texts))
    echo = load(placeholder("text", -1, dtype=STRING), node("y", "Identity", "text", T=STRING))
    options = {"columns": {"text": "=key"}, "keys": "=key"}
    thawgraph.predict_files(echo, "in.jsonl", "out.csv", **options)
    guarded = [f"'{text}" for text in texts[:5]] + texts[5:]
    assert read("out.csv") == [{"'=key": text, "y": text} for text in guarded]
    thawgraph.predict_files(echo, "in.jsonl", "out.csv", raw_text=True, **options)
    assert read("out.csv") == [{"=key": text, "y": text} for text in texts]


def test_outputs_of_varying_shape(job):
    model = load(placeholder("x", -1, -1), node("y", "Neg", "x"))
    expected = [{"y": [-1]}, {"y": []}, {"y": [-1, -2]}]
    assert job(model, "in.jsonl", "[1]\n[]\n[1, 2]\n") == expected
    thawgraph.predict_files(model, "in.jsonl", "out.parquet")
    assert read("out.parquet") == expected
    Path("in.jsonl").write_text("[1]\n[1, 2]\n")
    with pytest.raises(UnsupportedError, match="not CSV"):
        thawgraph.predict_files(model, "in.jsonl", "out.csv")


def test_outputs_of_varying_rank_do_not_fit_parquet(job):
    model = load(node("x", "Placeholder", dtype=FLOAT), node("y", "Neg", "x"))
    Path("in.jsonl").write_text("[1]\n[[1]]\n")
    with pytest.raises(UnsupportedError, match="not Parquet"):
        thawgraph.predict_files(model, "in.jsonl", "out.parquet", row_by_row=True)


def test_bad_rows_do_not_replace_the_model(job):
    Path("model.pbtxt").write_text(DENSE)
    with pytest.raises(InvalidArgumentError, match="both an input and an output"):
        job("model.pbtxt", "in.jsonl", "[1, 2, 3]\n", bad_rows="model.pbtxt")
    assert Path("model.pbtxt").read_text() == DENSE


DYING_JOB = """
import os, sys, thawgraph
from thawgraph.jobs import journal

journal._SECONDS_BETWEEN_NOTES = 0
model = thawgraph.load(sys.argv[1].encode())

def hook(x):
    if 61 in x:
        os.kill(os.getpid(), 9)
    return -x

model.bind("hook", hook)
thawgraph.predict_files(model, "in*.csv", sys.argv[2], keys="id", batch_size=8, bad_rows="bad")
"""


def write_inputs():
    for part in range(2):
        rows = (f"{n:03},{'?' if n % 25 == 3 else n}\n" for n in range(50 * part, 50 * part + 50))
        Path(f"in{part}.csv").write_text("id,x\n" + "".join(rows))


def hooked(function):
    model = thawgraph.load(HOOKED.encode())
    model.bind("hook", function)
    return model


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_killed_job_resumes_with_no_row_lost_or_doubled(job, output):
    write_inputs()
    Path(output).write_text("an older result")
    assert subprocess.run([sys.executable, "-c", DYING_JOB, HOOKED, output]).returncode in (9, -9)
    assert Path(output).read_text() == "an older result"
    for name in ("rows", "bad_rows"):  # as if it had died in the middle of a write
        with open(f".{output}.partial/{name}", "ab") as file:
            file.write(b"058,-5")
    seen = []
    model = hooked(lambda x: seen.extend(x) or -x)
    assert thawgraph.predict_files(model, "in*.csv", output, keys="id", batch_size=8, bad_rows="bad") == (96, 4, 58)
    assert min(seen) == 58
    assert [(row["id"], float(row["y"])) for row in read(output)] == [
        (f"{n:03}", -n) for n in range(100) if n % 25 != 3
    ]
    assert [(row["file"], row["line"]) for row in read("bad")] == [(f"in{p}.csv", n) for p in (0, 1) for n in (5, 30)]
    assert not Path(f".{output}.partial").exists()


@pytest.mark.parametrize("change", ["inputs", "model", "options"])
def test_a_job_does_not_resume_after_a_change(job, change):
    with pytest.raises(FeedError, match="line 3"):
        job(MODEL, "in.jsonl", "[1, 2, 3]\n[3, 2, 1]\n[]\n", batch_size=1)
    model = load(DENSE.replace("Relu", "Neg"), const("unused", 0)) if change == "model" else MODEL
    text = "[3, 3, 3]\n[3, 2, 1]\n[1]\n" if change == "inputs" else None
    options = {"batch_size": 1, "keys": ["_line"] * (change == "options"), "bad_rows": "bad"}
    for _ in range(2):
        with pytest.raises(FailedPreconditionError, match=f"other {change}.*--restart"):
            job(model, "in.jsonl", text, **options)
    assert len(job(model, "in.jsonl", restart=True, **options)) == 2
    assert job.summary == (2, 1, 0)


def test_a_job_that_stopped_at_a_bad_row_goes_on_when_it_may_set_it_aside(job):
    with pytest.raises(FeedError, match="--bad-rows"):
        job(MODEL, "in.jsonl", "[1, 2, 3]\n[]\n[3, 2, 1]\n", batch_size=1)
    assert job(MODEL, "in.jsonl", batch_size=1, bad_rows="bad") == [{"y": [0, 24]}, {"y": [4, 8]}]
    assert job.summary == (2, 1, 1)


def test_two_jobs_do_not_write_one_output(job):
    Path(".out.jsonl.partial").mkdir()
    with filelock.FileLock(".out.jsonl.partial/lock"), pytest.raises(FailedPreconditionError, match="another job"):
        job(MODEL, "in.jsonl", "[1, 2, 3]\n")


@pytest.mark.parametrize("text", ["", "id,x\n"])
def test_an_output_without_rows_names_its_columns(job, text):
    Path("in.csv").write_text(text)
    for name in ("out.csv", "out.parquet", "out.jsonl"):
        assert thawgraph.predict_files(MODEL, "in.csv", name, keys="id").rows == 0
    assert (Path("out.csv").read_text(), Path("out.jsonl").read_text()) == ("id,y_0,y_1\n", "")
    assert pq.read_schema("out.parquet").names == ["id", "y"]
