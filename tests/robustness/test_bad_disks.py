"""Whatever is wrong with the plan cache or the disk under it, the answer is right. `is_hit` checks each answer."""

import errno
import gzip
import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest

import thawgraph
from tests.model.graphs import DENSE
from tests.speed.test_plan_cache import WEIGHTS, cache, is_hit  # noqa: F401  (`cache` is a fixture)
from thawgraph.errors import ModelFileError
from thawgraph.runtime import plan_cache

pwd, resource = pytest.importorskip("pwd"), pytest.importorskip("resource")


def plans():
    return sorted(Path(os.environ["THAWGRAPH_CACHE"]).glob("plans/*.plan"))


def failing(number):
    def fail(*arguments, **options):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("name", [plan_cache.MODEL, plan_cache.WEIGHTS, "checksum"])
def test_damage_anywhere_in_a_stored_plan_is_noticed(name):
    is_hit(), is_hit()
    rng, file = random.Random(0), plans()[0] / name
    for _ in range(6):
        data = bytearray(file.read_bytes())
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        file.write_bytes(data)
        assert not is_hit()
    for spoil in (lambda: file.write_bytes(b""), lambda: os.truncate(file, file.stat().st_size // 2), file.unlink):
        spoil()
        assert not is_hit()
    assert is_hit()


def test_a_plan_in_the_place_of_another_is_not_used():
    is_hit(), is_hit(), is_hit(WEIGHTS + 1)
    first, second = plans()
    aside = first.rename(first.with_name("aside"))
    second.rename(first), aside.rename(second)
    assert not is_hit() and not is_hit(WEIGHTS + 1)


@pytest.mark.parametrize("room", [0, 100, 5000, 12000])
def test_a_disk_that_fills_while_the_engine_writes(room):
    is_hit()
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))  # past this, native code's writes fail too
    try:
        is_hit()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not plans() and not list(Path(os.environ["THAWGRAPH_CACHE"]).glob("plans/*.draft"))
    assert [is_hit(), is_hit()] == [False, True]


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize(
    ("owner", "name"), [(Path, "mkdir"), (Path, "touch"), (tempfile, "mkdtemp"), (Path, "write_bytes"), (os, "rename")]
)
def test_a_full_or_read_only_disk_at_each_step(owner, name, number, monkeypatch):
    monkeypatch.setattr(owner, name, failing(number))
    assert [is_hit() for _ in range(3)] == [False] * 3


def test_an_archive_on_a_full_disk_is_a_typed_error(monkeypatch):
    monkeypatch.setattr(tempfile, "mkdtemp", failing(errno.ENOSPC))
    with pytest.raises(ModelFileError, match=r"cannot be unpacked: .*No space"):
        thawgraph.load(gzip.compress(DENSE.encode()))


def test_an_archive_that_fills_the_disk_is_a_typed_error_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, before[1]))
    try:
        with pytest.raises(ModelFileError, match=r"cannot be unpacked: .* Set TMPDIR") as refusal:
            thawgraph.load(gzip.compress(DENSE.encode().ljust(200_000)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert refusal.value and not list(tmp_path.glob("thawgraph-*"))  # though the error still holds its frames


def test_a_user_without_a_home(tmp_path, monkeypatch):
    for name in ("THAWGRAPH_CACHE", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert [is_hit() for _ in range(3)] == [False] * 3
    assert not os.listdir(tmp_path)


def test_a_file_in_the_place_of_a_plan():
    is_hit(), is_hit()
    (folder,) = plans()
    shutil.rmtree(folder)
    folder.write_text("in the way")
    assert not is_hit()
