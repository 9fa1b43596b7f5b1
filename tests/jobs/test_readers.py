import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import thawgraph
from tests.model.graphs import DENSE, FLOAT, LONG, STRING, X, Y, const, load, node, placeholder
from tests.serving.models import half_plus
from thawgraph import dtypes
from thawgraph.errors import DataLossError, FeedError, ThawgraphError, UnsupportedError
from thawgraph.formats.records import write_records
from thawgraph.ops.parsing.example_encoding import encode_examples

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MODEL = load(DENSE)
ANSWERS = [{"y": y} for y in Y.tolist()]
KEYED = [{"id": key, **row} for key, row in zip(("007", "b"), ANSWERS, strict=True)]
ECHO = load(placeholder("text", -1, dtype=STRING), node("y", "Identity", "text", T=STRING))


@pytest.mark.parametrize(
    "text",
    [
        "id,a,b,c\n007,1,2,3\nb,3,2,1",
        "\ufeffid,a,b,c\r\n007,1,2,3\r\n\r\n,,,\r\nb,3,2,1\r\n",
        "id,a,b,c\r007,1,2,3\rb,3,2,1\r",
        "a;b;c;id\n1;2.0;3;007\n+3;2e0;true;b\n",
        "id\ta\tb\tc\t\n007\t1\t2\t3\t\nb\t3\t2\t1\t\n",
        'Title, of a report\n\n"id","a\n1","b","c"\n"007","1","2","3"\n"b","3","2","1"\n',
        "a, b, c, id\n1, 2, 3, 007\n3, 2, 1, b\n",
        'id,x,unused\n007,"[1, 2, 3]",5" nail\nb,"[3,2,1]","two\n""lines"""\n',
        "id,0,1,2\n007,1,2,3\nb,3,2,1\n",
    ],
)
def test_csv_as_people_save_it(job, text):
    assert job(MODEL, "in.csv", text, keys="id") == KEYED


def test_csv_without_a_header(job):
    assert job(MODEL, "in.csv", "1,2,3\n3,2,1\n") == ANSWERS
    assert job(MODEL, "in.csv", "junk,1\na,3,2,1\n", skip_rows=1, header=False, keys="0") == [{"0": "a", **ANSWERS[1]}]
    assert job(MODEL, "in.csv.gz", gzip.compress(b"1,2,3\n3,2,1\n")) == ANSWERS
    assert job(MODEL, "in.csv", "") == job(MODEL, "in.csv", "a,b,c\n") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1,2\n1,2,3\n", "may be a header or a row"),
        ("a1,1,2\nb1,2,3\n", "may be a header or a row"),
        (",a,b\n0,2,3\n", "may be an index"),
        ("id,a,b,c\n1,1,2,3\n", "takes 3 values, but in.csv has the 4 columns"),
        ("a,a,c\n1,2,3\n", "several columns named 'a'"),
        ("a;b;c\n1;2;3\n1,5;2;3\n", "in.csv, line 3: column 'a': '1,5' is not a number"),
        ('a,b,c\n1,2,3\n"1,2,3\n4,5,6\n', "line 3: a quote is not closed"),
        ('a,b,c\n"1,2,3\n"4",5,6\n', "line 2: a quote is not closed"),
        ("a,b,c\n1,2,3\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_csv_that_is_refused(job, text, message):
    with pytest.raises(FeedError, match=message):
        job(MODEL, "in.csv", text)
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize("last", ["Total,4,4,4\n", '"Grand total:",4.0,4,4\r\n,,,\r\n', "SUMME,4,,4"])
def test_a_row_of_totals_is_left_out(job, last):
    with pytest.warns(UserWarning, match="left out line 4, which holds the totals"):
        assert job(MODEL, "in.csv", f"id,x1,x2,x3\n007,1,2,3\nb,3,2,1\n{last}", keys="id") == KEYED


def test_a_row_that_is_only_named_total_is_kept(job):
    with pytest.warns(UserWarning, match="line 4 is taken as data"):
        rows = job(MODEL, "in.csv", "id,x1,x2,x3\n007,1,2,3\nb,3,2,1\nTotal,4,4,5\n", keys="id")
    assert rows == [*KEYED, {"id": "Total", "y": [0, 38]}]


def test_columns_are_mapped_in_the_order_given(job):
    text = "p_2,p_1,q,other\n2,3,1,x\n"
    assert job(MODEL, "in.csv", text, columns={"x": ["q", "p_*"]}) == ANSWERS[:1]
    with pytest.raises(FeedError, match="Did you mean 'q'"):
        job(MODEL, "in.csv", columns={"x": "Q"})
    with pytest.raises(FeedError, match="no input 'z'"):
        job(MODEL, "in.csv", columns={"z": "q"})


def test_text_is_fed_as_it_is(job):
    texts = ["a;b", "NA", "", " 01 ", "two\r\nlines", "é" * 200_000]
    text = "text\n" + "".join(f'"{each}"\n' for each in texts)
    assert job(ECHO, "in.csv", text) == [{"y": each} for each in texts]
    with pytest.raises(FeedError, match="no column 'text'"):
        job(ECHO, "in.csv", "first review\nsecond review\n")


def test_integers_are_exact(job):
    model = load(placeholder("n", -1, dtype=LONG), node("y", "Identity", "n", T=LONG))
    assert job(model, "in.csv", f"n\n{2**62 + 1}\n2.0\n") == [{"y": 2**62 + 1}, {"y": 2}]
    assert job(model, "in.jsonl", f"{2**62 + 1}\n2.0\n") == [{"y": 2**62 + 1}, {"y": 2}]
    for cell in ("2.5", "0x10"):
        with pytest.raises(FeedError, match="line 2"):
            job(model, "in.csv", f"n\n{cell}\n")


def test_json_lines(job):
    rows = [{"id": "007", "x": [1, 2, 3]}, {"x": [3, 2, 1], "id": "b", "more": 0}]
    assert job(MODEL, "in.jsonl", "\n\n".join(map(json.dumps, rows)), keys="id") == KEYED
    assert job(MODEL, "in.jsonl", "[1, 2, 3]\n[3, 2, 1]\n") == ANSWERS


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.int8(), 3), pa.large_list(pa.float32())])
def test_parquet(job, kind):
    ids = pa.array(["007", "b"]).dictionary_encode()
    pq.write_table(pa.table({"id": ids, "x": pa.array([[1, 2, 3], [3, 2, 1]], kind)}), "in.parquet", row_group_size=1)
    assert job(MODEL, "in.parquet", keys="id") == KEYED


def test_npy(job):
    np.save("a.npy", np.asfortranarray(X.astype(">f8")))
    np.save("b.npy", np.array([("007", X[0]), ("b", X[1])], [("id", "U3"), ("x", "f4", 3)]))
    assert job(MODEL, "a.npy", batch_size=1) == ANSWERS
    assert job(MODEL, "b.npy", keys="id") == KEYED
    np.save("c.npy", np.array([None]))
    with pytest.raises(FeedError, match="pickled"):
        job(MODEL, "c.npy")
    with pytest.raises(DataLossError, match="cut off"):
        job(MODEL, "c.npy", Path("a.npy").read_bytes()[:-4])


def test_tfrecords_feed_tensors_or_pass_whole(job):
    types = {"id": dtypes.string, "x": dtypes.float32}
    write_records("a.tfrecord", encode_examples({"id": ["007", "b"], "x": X}, types), "GZIP")
    assert job(MODEL, "a.tfrecord", keys="id") == KEYED
    write_records("b.tfrecord-00000-of-00001", encode_examples([{"x": 2, "id": "k"}], types))
    parser = thawgraph.load(half_plus(3).encode(), "regress")
    assert job(parser, "b.tfrecord*", keys="id") == [{"id": "k", "outputs": [4]}]


def test_columns_become_the_features_of_examples(job):
    parser = thawgraph.load(half_plus(3).encode(), "regress")
    assert job(parser, "in.csv", "x,other\n2,a\n,b\n4,c\n", bad_rows="bad") == [{"outputs": [4]}, {"outputs": [5]}]
    assert job.lines("bad")[0]["line"] == 3
    assert job(parser, "in.jsonl", '{"size": 2}', columns={"x": "size"}) == [{"outputs": [4]}]
    with pytest.raises(FeedError, match="which the model spells 'x'"):
        job(parser, "in.csv", "X\n2\n")


def test_a_folder_of_images_and_images_in_a_table(job):
    Path("in/sub").mkdir(parents=True)
    pictures = {"in/b.PNG": "seven.png", "in/sub/a.png": "four.png", "in/.hidden.png": "four.png"}
    for name, source in pictures.items():
        Path(name).write_bytes((EXAMPLES / source).read_bytes())
    Path("in/a.jpg").write_text("not a picture")
    rows = job(EXAMPLES / "digits", "in", scale="unit", bad_rows="bad")
    assert [(Path(row["file"]).as_posix(), np.argmax(row["probabilities"])) for row in rows] == [
        ("in/b.PNG", 7),
        ("in/sub/a.png", 4),
    ]
    assert [(Path(bad["file"]).name, bad["error"]) for bad in job.lines("bad")] == [("a.jpg", "it is not an image")]
    pq.write_table(pa.table({"image": [(EXAMPLES / "four.png").read_bytes()]}), "in.parquet")
    assert np.argmax(job(EXAMPLES / "digits", "in.parquet")[0]["probabilities"]) == 4


@pytest.mark.parametrize(
    "nodes",
    [
        placeholder("x", -1, -1, -1, 3) + node("y", "Max", "x", "later"),
        placeholder("x", -1, -1, 3) + node("y", "Max", "x", "first"),
        placeholder("x", dtype=STRING) + node("pixels", "DecodePng", "x") + node("y", "Max", "pixels", "first"),
    ],
    ids=["any size", "no batch axis", "decodes the file"],
)
def test_images_of_different_sizes(job, nodes):
    for size in (2, 3, 4):
        Image.new("RGB", (size, 5), (size, 0, 9)).save(f"{size}.png")
    axes = const("first", [0, 1], "int32") + const("later", [1, 2], "int32")
    rows = job(load(axes, nodes), "*.png", scale="raw", fetches="y")
    assert rows == [{"file": f"{size}.png", "y": [size, 0, 9]} for size in (2, 3, 4)]


def test_several_inputs_keep_their_order(job):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    Path("parts/1.csv").write_text("a,b,c\n3,2,1\n")
    np.save("parts/0.npy", X[:1])
    rows = job(MODEL, ["parts", "parts/0.npy"], keys=["_file", "_line"])
    found = [(Path(row["_file"]).name, row["_line"], row["y"]) for row in rows]
    assert found == [("0.npy", 1, [0, 24]), ("1.csv", 2, [4, 8]), ("0.npy", 1, [0, 24])]


def test_files_with_the_same_columns_in_another_order(job):
    Path("1.csv").write_text("a,b,c\n1,2,3\n")
    Path("2.csv").write_text("c,b,a\n1,2,3\n")
    assert job(MODEL, "*.csv") == ANSWERS


def test_bad_rows_are_set_aside_with_their_lines(job):
    table = placeholder("n", -1, dtype=LONG) + const("table", [10, 11]) + node("y", "Gather", "table", "n")
    text = b'id,n\n"two\nlines",0\n\nb,x\nc,1\nd,9\ne\n\xff,1\nf,\ng,0\n'
    assert job(load(table), "in.csv", text, keys="id", bad_rows="bad") == [
        {"id": "two\nlines", "y": 10},
        {"id": "c", "y": 11},
        {"id": "g", "y": 10},
    ]
    bad = job.lines("bad")
    assert [(row["file"], row["line"], row["text"]) for row in bad] == [
        ("in.csv", line, text) for line, text in [(5, "b,x"), (7, "d,9"), (8, "e"), (9, "\\xff,1"), (10, "f,")]
    ]
    for row, cause in zip(bad, ["not a number", "Gather", "1 values", "UTF-8", "Fill it in"], strict=True):
        assert cause in row["error"]
    assert job.summary == (3, 5, 0)


def test_bad_rows_of_other_formats(job):
    lines = ['{"x": [1, 2, 3]}', "{", '{"x": [1, 2]}', '{"x": [1, null, 3]}', "{}", '{"x": ["1", 2, 3]}', "[" * 10**5]
    assert job(MODEL, "in.jsonl", "\n".join(lines), bad_rows="bad") == ANSWERS[:1]
    assert [row["line"] for row in job.lines("bad")] == [2, 3, 4, 5, 6, 7]
    pq.write_table(pa.table({"x": [None, [1, 2, 3], [1, None, 3], [1], [3, 2, 1]]}), "in.parquet")
    assert job(MODEL, "in.parquet", bad_rows="bad") == ANSWERS
    assert [row["line"] for row in job.lines("bad")] == [1, 3, 4]
    with pytest.raises(FeedError, match="every row failed"):
        job(MODEL, "in.jsonl", "[1]\n", bad_rows="bad")
    assert job.lines("out.jsonl") == ANSWERS


def test_a_fixed_batch_size_is_padded_and_scalars_are_set(job):
    model = load(placeholder("x", 2, 1), placeholder("k"), node("y", "Mul", "x", "k", T=FLOAT))
    assert job(model, "in.csv", "x\n1\n2\n3\n", constants={"k": 10}) == [{"y": [10]}, {"y": [20]}, {"y": [30]}]


def test_a_constant_or_a_size_that_makes_no_sense(job):
    model = load(placeholder("x", -1), placeholder("k"), node("y", "Mul", "x", "k", T=FLOAT))
    with pytest.raises(FeedError, match="cannot feed 'k'"):
        job(model, "in.csv", "x\n1\n", constants={"k": [[1], [2, 3]]})
    with pytest.raises(ThawgraphError, match="a width and a height"):
        job(model, "in.csv", resize=224)
    assert job(model, "in.csv", constants={"k": np.float32(2)}, fetches=None, keys=None) == [{"y": 2}]


def test_rows_that_affect_each_other_are_refused(job):
    start = placeholder("x", -1) + const("axis", 0, "int32") + node("mean", "Mean", "x", "axis")
    model = load(start, node("y", "Sub", "x", "mean"))
    with pytest.raises(UnsupportedError, match="another answer in a batch"):
        job(model, "in.csv", "x\n1\n2\n")
    assert job(model, "in.csv", batch_size=1) == [{"y": 0}, {"y": 0}]
    with pytest.raises(UnsupportedError, match="--row-by-row"):
        job(load(start), "in.csv")
    assert job(load(start), "in.jsonl", "[1, 2]\n[3]\n", row_by_row=True) == [{"mean": 1.5}, {"mean": 3}]


def test_axes_are_never_reordered(job):
    np.save("in.npy", np.zeros((1, 3, 4, 4)))
    with pytest.raises(FeedError, match=r"in.npy, row 1: its shape \[3, 4, 4\] does not fit"):
        job(load(placeholder("x", -1, 4, 4, 3), node("y", "Neg", "x")), "in.npy")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("missing.csv", None, "no file matches"),
        ("in.xlsx", "x", "--input-format"),
        ("in.parquet", "x", "cannot be read as Parquet"),
        ("in.tfrecord", "x" * 20, "Is this a TFRecord"),
        ("out.jsonl", "[1, 2, 3]", "both an input and an output"),
    ],
)
def test_wrong_files(job, name, text, message):
    with pytest.raises(ThawgraphError, match=message):
        job(MODEL, name, text)
