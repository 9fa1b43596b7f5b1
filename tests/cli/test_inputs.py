from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.tools.graphs import const, dims, node, placeholder, strings

ROWS = [[1.5, 2, -3], [4, 0.25, 6]]
PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10


def echo(cli, shape, *words, dtype="FLOAT"):
    model = cli.model(placeholder("x", shape, dtype), node("y", "Identity", "x"))
    return cli.outputs(model, "--input", *words)["y"]


def refusal(cli, shape, *words):
    return cli.error("run", cli.model(placeholder("x", shape), node("y", "Identity", "x")), "--input", *words)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.csv", "1.5,2,-3\n4,0.25,6"),
        ("x.CSV", "\ufeff1.5,2,-3\r\n4,0.25,6\r\n"),
        ("x.csv", 'Title\n\na,b,c\n"1.5", 2, -3\n,,\n4,2.5E-1,6\n'),
        ("x.csv", "a;b;c;\n1.5;2;-3;\n4;.25;6;\n"),
        ("x.tsv", "1.5\t2\t-3\n4\t0.25\t6\n"),
        ("x.txt", "1.5 2 -3\n4 0.25 6\n"),
        ("x.json", "\ufeff[[1.5, 2, -3], [4, 0.25, 6]]"),
        ("x.json", '{"x": [[1.5, 2, -3], [4, 0.25, 6]]}'),
        ("a=b.jsonl", "[1.5, 2, -3]\n\n[4, 0.25, 6]\n"),
    ],
)
def test_text_files(cli, name, text):
    Path(name).write_bytes(text.encode())
    assert echo(cli, [None, 3], name) == echo(cli, [None, 3], f"x={name}") == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1;2,5;3\n", "line 1, column 2: '2,5' is not a number"),
        ("a;b;c\n1,5;2,5;3,5\n4;5;6\n", "line 2, column 1: '1,5' is not a number"),
        ("1,,3\n", "line 1, column 2: '' is not a number"),
        ("1,2,3\n4,5\n", "line 2 has 2 values"),
        ("1,2\n", "1 rows of 2 values"),
        ("0,1,2\n4,5,6\n", "--header or --no-header"),
        (",a,b\n0,5,6\n", "may be an index"),
        ("", "no rows"),
    ],
)
def test_a_doubtful_csv_is_refused(cli, text, message):
    Path("x.csv").write_text(text)
    assert message in refusal(cli, [None, 3], "x.csv")


def test_skip_rows_settles_a_header_of_numbers(cli):
    Path("x.csv").write_text("0,1,2\n4,5,6\n")
    assert echo(cli, [None, 3], "x.csv", "--skip-rows", 1) == [[4, 5, 6]]
    assert echo(cli, [None, 3], "x.csv", "--skip-rows", 0) == [[0, 1, 2], [4, 5, 6]]


def test_a_csv_keeps_large_integers(cli):
    Path("x.csv").write_text(f"{2**62 + 1}\n5\n")
    assert echo(cli, [None], "x.csv", dtype="INT64") == [2**62 + 1, 5]


def test_the_columns_of_a_csv_go_to_the_inputs_that_they_name(cli):
    Path("x.csv").write_text("b,note,a\n1,first,10\n2,second,30\n")
    model = cli.model(placeholder("a", [None, 1]), placeholder("b", [None, 1]), node("y", "Sub", "a", "b"))
    assert cli.outputs(model, "-i", "x.csv") == {"y": [[9], [28]]}
    assert "no use for the columns note" in cli.err


def test_numpy_files(cli):
    np.save("x.npy", ROWS[0])
    np.savez("lone.npz", ROWS)
    np.savez("several.npz", x=ROWS, labels=[1, 2])
    assert echo(cli, [None, 3], "x.npy") == ROWS[:1]
    assert echo(cli, [None, 3], "lone.npz") == echo(cli, [None, 3], "x=several.npz") == ROWS


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_pickles_are_never_loaded(cli):
    np.save("x.npy", np.array([Trap()]))
    np.savez("x.npz", x=np.array([Trap()]))
    assert "pickled" in refusal(cli, [None], "x.npy")
    assert "pickled" in refusal(cli, [None], "x.npz")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.png"])
def test_a_cut_off_file_is_named(cli, name):
    np.save("x.npy", PIXELS)
    np.savez("x.npz", PIXELS)
    Image.fromarray(PIXELS).save("x.png")
    Path(name).write_bytes(Path(name).read_bytes()[:50])
    assert name in refusal(cli, [None, 2, 4, 3], name)


def test_string_inputs_take_text_json_and_the_bytes_of_files(cli):
    Path("sound.wav").write_bytes(b"RIFF\n")
    words = ["two words", "sound.wav", "12", '["a", "b.png"]']
    assert echo(cli, [None], *words, dtype="STRING") == ["two words", "RIFF\n", "12", "a", "b.png"]


@pytest.mark.parametrize("given", ['[{"age": 3}, {}]', '{"age": [3, null]}', "rows.csv", "records=rows.jsonl"])
def test_examples_are_built_from_features(cli, given):
    Path("rows.csv").write_text("name,age\nfirst,3\nsecond,\n")
    Path("rows.jsonl").write_text('{"age": 3}\n{}\n')
    parse = node(
        "age",
        "ParseExample",
        *("records", "names", "key", "default"),
        Nsparse="i: 0",
        Ndense="i: 1",
        sparse_types="list { }",
        Tdense="list { type: DT_FLOAT }",
        dense_shapes=f"list {{ shape {{ {dims([1])} }} }}",
    )
    key = strings("key", "age").replace(dims([1]), "")
    model = cli.model(placeholder("records", [None], "STRING"), strings("names"), key, const("default", [-1]), parse)
    assert cli.outputs(model, "-i", given) == {"age": [[3], [-1]]}


@pytest.mark.parametrize(
    ("shape", "words", "expected"),
    [
        ([None, None, None, 3], [], PIXELS[None] / 255),
        ([None, None, 3], ["--scale", "signed"], PIXELS / 127.5 - 1),
        ([1, 3, None, None], ["--scale", "raw"], PIXELS.transpose(2, 0, 1)[None]),
        ([None, 24], ["--scale", "raw"], PIXELS.reshape(1, 24)),
        (None, ["--scale", "caffe"], PIXELS[None, ..., ::-1] - [103.939, 116.779, 123.68]),
        (None, ["--scale", "imagenet"], (PIXELS[None] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
    ],
)
def test_an_image_takes_the_inputs_layout_and_the_scale(cli, shape, words, expected):
    Image.fromarray(PIXELS).save("x.png")
    np.testing.assert_allclose(echo(cli, shape, "x.png", *words), expected, atol=1e-5)


def test_an_image_is_resized(cli):
    Image.fromarray(PIXELS).save("x.png")
    assert np.shape(echo(cli, [None, 6, 5, 1], "x.png", dtype="UINT8")) == (1, 6, 5, 1)
    assert "from 4x2 to the model's 5x6" in cli.err
    assert np.shape(echo(cli, None, "x.png", "--resize", "7x3")) == (1, 3, 7, 3)


def test_sixteen_bit_and_rotated_images(cli):
    Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16)).save("deep.png")
    assert echo(cli, [None, None, None], "deep.png", dtype="UINT8") == [[[0, 100, 255]]]
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: turn a quarter clockwise
    Image.fromarray(PIXELS).save("turned.png", exif=exif)
    assert echo(cli, [None, None, 3], "turned.png", dtype="UINT8") == np.rot90(PIXELS, -1).tolist()


def test_header_settles_a_header_of_numbers_or_of_text(cli):
    Path("x.csv").write_text("0,1,2\n4,5,6\n")
    assert echo(cli, [None, 3], "x.csv", "--header") == [[4, 5, 6]]
    assert echo(cli, [None, 3], "x.csv", "--no-header") == [[0, 1, 2], [4, 5, 6]]
    Path("x.csv").write_text("review\ngood\n")
    assert echo(cli, [None], "x.csv", dtype="STRING") == ["review", "good"]
    assert echo(cli, [None], "x.csv", "--header", dtype="STRING") == ["good"]


def test_a_lone_input_takes_the_column_of_its_name(cli):
    Path("x.csv").write_text("id,x\na,1\nb,2\n")
    assert echo(cli, [None], "x.csv") == [1, 2]
    assert echo(cli, [None, 1], "x.csv") == [[1], [2]]
    assert echo(cli, [None], "x.csv", dtype="STRING") == ["1", "2"]
    Path("x.csv").write_text("x,y,z\n1,2,3\n")
    assert echo(cli, [None], "x.csv") == [1, 2, 3]
    assert "takes x, y, z in the file's order" in cli.err


def test_a_row_of_totals_is_left_out(cli):
    Path("x.csv").write_text("a,b,c\n1.5,2,-3\n4,0.25,6\nTotal,2.25,3\n")
    assert echo(cli, [None, 3], "x.csv") == ROWS
    assert "left out line 4" in cli.err


def test_json_lines_are_read_as_predict_reads_them(cli):
    model = cli.model(
        placeholder("a", [None]), placeholder("s", [None], "STRING"), node("y", "Neg", "a"), node("t", "Identity", "s")
    )
    Path("x.jsonl").write_text('{"id": 7, "a": 1, "s": "one"}\n{"s": {"b64": "dHdv"}, "a": 2}\n')
    assert cli.outputs(model, "-i", "x.jsonl") == {"y": [-1, -2], "t": ["one", "two"]}
    assert "no use for the columns id" in cli.err
    Path("x.jsonl").write_text('{"a": 1, "s": "one"}\n{"a": 2}\n')
    assert "row 2 has no value for 's'" in cli.error("run", model, "-i", "x.jsonl")


def test_a_header_in_another_case_is_explained(cli):
    Path("x.csv").write_text("A,B\n1,2\n")
    model = cli.model(placeholder("a", [None]), placeholder("b", [None]), node("y", "Sub", "a", "b"))
    assert "which the model spells 'a'" in cli.error("run", model, "-i", "x.csv")


def test_a_size_for_images_is_held_to_the_limits(cli):
    Image.fromarray(PIXELS).save("x.png")
    assert "would take" in refusal(cli, None, "x.png", "--resize", "2000x2000", "--max-tensor-bytes", "1M")
