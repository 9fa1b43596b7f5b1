import http.client
import json
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import thawgraph
from tests.serving.models import half_plus, write
from thawgraph.cli import main
from thawgraph.errors import ModelFileError
from thawgraph.serving.settings import ModelConfig, Settings
from thawgraph.serving.versions import Versions

FIXTURES = Path(__file__).resolve().parents[1] / "formats/fixtures"


def follow(base):
    return Versions(ModelConfig("m", base), Settings(True, 64, 0, 1, 1, 1, 0, {}), lambda rows: None)


def settled(versions):
    versions.refresh()
    versions.refresh()
    return {int(s["version"]): s["state"] for s in versions.status(None, None)["model_version_status"]}


def test_a_swap_under_load_drops_and_mixes_nothing(start, tmp_path):
    write(tmp_path / "1", half_plus(0))
    client, deadline = start({"m": tmp_path}, poll_seconds=0.02), time.monotonic() + 60

    def ask(number):
        offsets = []
        while offsets[-3:] != [0.25] * 3 and time.monotonic() < deadline:
            x = 1000 * len(offsets) + 2 * number
            (y,) = client("m:predict", {"instances": [x]})["predictions"]
            offsets.append(y - x / 2)
            if number == 0 and len(offsets) == 3:
                write(tmp_path / "2", half_plus(0.25))
        return offsets

    with ThreadPoolExecutor(16) as pool:
        histories = list(pool.map(ask, range(16)))
    assert {offset for offsets in histories for offset in offsets} == {0, 0.25}
    assert all(offsets == sorted(offsets) and offsets[-1] == 0.25 for offsets in histories)
    assert [(s["version"], s["state"]) for s in client("m")["model_version_status"]] == [
        ("2", "AVAILABLE"),
        ("1", "END"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "",
        half_plus(1)[:900],
        half_plus(1).replace('"AddV2"', '"Nonesuch"'),
        half_plus(1).replace('"AddV2"', '"MatMul"'),
    ],
    ids=["empty", "cut", "unknown op", "wrong shapes"],
)
def test_a_broken_version_leaves_the_old_one_until_it_is_mended(tmp_path, text):
    write(tmp_path / "9", half_plus(0))
    versions = follow(tmp_path)
    write(tmp_path / "10", text)
    assert settled(versions) == {10: "END", 9: "AVAILABLE"}
    assert versions.status(10, None)["model_version_status"][0]["status"]["error_code"] != "OK"
    write(tmp_path / "10", half_plus(1))
    assert settled(versions) == {10: "AVAILABLE", 9: "END"}


def test_a_version_is_served_only_once_it_is_copied_in_full(tmp_path):
    shutil.copytree(FIXTURES / "tf2", tmp_path / "1")
    versions = follow(tmp_path)
    for name in ["saved_model.pb", *sorted(p.relative_to(FIXTURES / "tf2") for p in FIXTURES.glob("tf2/*/*"))]:
        data, copy = (FIXTURES / "tf2" / name).read_bytes(), tmp_path / "2" / name
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(data[: len(data) // 2])
        assert settled(versions)[1] == "AVAILABLE"
        copy.write_bytes(data)
    versions.refresh()
    assert list(versions.serving) == [1]  # it may still be growing
    assert settled(versions) == {2: "AVAILABLE", 1: "END"}


def test_removing_a_version_rolls_back_but_never_to_nothing(tmp_path):
    for number in (1, 2):
        write(tmp_path / str(number), half_plus(number))
    versions = follow(tmp_path)
    shutil.rmtree(tmp_path / "2")
    assert settled(versions) == {2: "END", 1: "AVAILABLE"}
    shutil.rmtree(tmp_path / "1")
    assert settled(versions) == {2: "END", 1: "AVAILABLE"}


def test_the_start_needs_a_version_that_works_or_an_empty_folder(start, tmp_path):
    assert start(tmp_path).raw("GET", "/readyz")[0] == 503
    write(tmp_path / "2", "nonsense")
    with pytest.raises(ModelFileError):
        thawgraph.serving_app(tmp_path)
    write(tmp_path / "1", half_plus(0))
    assert list(follow(tmp_path).serving) == [1]


def test_a_config_file_gives_policies_and_labels(start, tmp_path):
    for number in (1, 2, 3):
        write(tmp_path / "m" / f"0000{number}", half_plus(number))
    policies = {"a": "specific { versions: 1 versions: 2 }", "b": "all {}", "c": "latest { num_versions: 2 }"}
    entries = [
        f'config {{ name: "{name}" base_path: "{(tmp_path / "m").as_posix()}" model_platform: "tensorflow" '
        f'model_version_policy {{ {policy} }} version_labels {{ key: "stable" value: 1 }} }}'
        for name, policy in policies.items()
    ]
    (tmp_path / "models.config").write_text(f"model_config_list {{ {' '.join(entries)} }}")
    client = start(model_config_file=tmp_path / "models.config")
    loaded = {name: "".join(s["version"] for s in client(name)["model_version_status"]) for name in policies}
    assert loaded == {"a": "21", "b": "321", "c": "32"}
    assert client("a:predict", {"instances": [0]}) == {"predictions": [2]}
    assert client("a/labels/stable:predict", {"instances": [0]}) == {"predictions": [1]}


def test_the_command_takes_tensorflow_servings_flags(tmp_path):
    write(tmp_path / "123", half_plus(3))
    (tmp_path / "batching").write_text("max_batch_size { value: 8 } batch_timeout_micros { value: 100 }")
    flags = ["--port=8500", "--rest_api_port=0", "--model_name=half", f"--model_base_path={tmp_path}"]
    flags += ["--enable_batching=true", "--batching_parameters_file", str(tmp_path / "batching")]
    with subprocess.Popen(
        [sys.executable, "-m", "thawgraph", "serve", *flags], stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            port = next(int(found[1]) for line in child.stderr if (found := re.search(r"//127.0.0.1:(\d+)", line)))
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            connection.request("POST", "/v1/models/half/versions/123:predict", '{"instances": [1.0, 2.0, 5.0]}')
            assert json.load(connection.getresponse()) == {"predictions": [3.5, 4.0, 5.5]}
            connection.close()
        finally:
            child.terminate()
        assert "Traceback" not in child.stderr.read()


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "name a model"), (["missing"], "missing"), (["a=x", "a=y"], "share a name"), (["a:b=x"], "cannot name")],
)
def test_the_command_explains_mistakes(capsys, words, message):
    assert main(["serve", *words]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["poll_seconds", "batch_timeout"])
def test_a_time_that_no_thread_could_wait_is_refused(tmp_path, name):
    with pytest.raises(thawgraph.errors.InvalidArgumentError, match=name):
        thawgraph.serving_app(tmp_path, **{name: float("inf")})
