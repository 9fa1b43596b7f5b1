import gc
import gzip
import io
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.formats.recorded import FIXTURES, copied
from thawgraph.errors import ModelFileError
from thawgraph.formats import archives, read_model
from thawgraph.formats.checkpoint import open_checkpoint

KINDS = ["zip", "tar", "gztar", "bztar", "xztar"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where archives are unpacked."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def packed(name, kind, tmp_path):
    return Path(shutil.make_archive(tmp_path / "download", kind, FIXTURES, name))


def archive_of(kind, members):
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    else:
        with tarfile.open(fileobj=file, mode="w:gz") as archive:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                if isinstance(data, Path):
                    member.type, member.linkname, data = tarfile.SYMTYPE, str(data), b""
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("as_bytes", [False, True])
def test_the_unpacked_folder_lasts_as_long_as_the_model(kind, as_bytes, tmp_path, scratch):
    archive = packed("tf1", kind, tmp_path)
    model = read_model(archive.read_bytes() if as_bytes else archive)
    gc.collect()
    assert open_checkpoint(model.checkpoint).read("w").shape == (5, 3)
    assert [path.read_text() for path in model.assets.values()] == ["apple\npear\n"]
    del model
    gc.collect()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_every_method_of_zip_is_read_and_checked(method):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.write(FIXTURES / "frozen.pb", "frozen.pb")
    data = file.getvalue()
    assert read_model(data).format == "GraphDef"
    with pytest.raises(ModelFileError, match="is damaged"):
        read_model(data[:100] + bytes([data[100] ^ 4]) + data[101:])


def test_one_gzipped_file(tmp_path):
    data = gzip.compress((FIXTURES / "frozen.pb").read_bytes())
    (tmp_path / "frozen.pb.gz").write_bytes(data)
    assert [read_model(source).format for source in (data, tmp_path / "frozen.pb.gz", tmp_path)] == ["GraphDef"] * 3


def test_a_checkpoint_in_an_archive(tmp_path):
    model = read_model(FIXTURES / "text.meta", checkpoint=packed("training", "gztar", tmp_path))
    assert open_checkpoint(model.checkpoint).prefix.name == "model.ckpt-10"


def test_the_litter_of_macos_and_the_separators_of_windows():
    graph = (FIXTURES / "frozen.pb").read_bytes()
    members = {"m\\": b"", "m\\frozen.pb": graph, "__MACOSX/m/frozen.pb": graph, "m/._frozen.pb": graph}
    assert read_model(archive_of("zip", members)).path.parts[-2:] == ("m", "frozen.pb")


@pytest.mark.parametrize("kind", ["zip", "gztar"])
@pytest.mark.parametrize("name", ["../out.pb", "a/../../out.pb", "..\\out.pb"])
def test_members_cannot_climb_out(kind, name, tmp_path):
    with pytest.raises(ModelFileError, match="outside its folder"):
        read_model(archive_of(kind, {name: b"x"}))
    assert not list(tmp_path.rglob("*out.pb"))


def test_absolute_names_links_and_state_files_lead_nowhere_outside(tmp_path, scratch):
    outside = copied("training", tmp_path / "outside")
    members = {
        "link": outside,
        "link/new": b"x",
        str(outside / "new"): b"x",
        "model.meta": (outside / "model.ckpt-9.meta").read_bytes(),
        "checkpoint": f'model_checkpoint_path: "{outside.as_posix()}/model.ckpt-9"'.encode(),
    }
    model = read_model(archive_of("gztar", members))
    assert model.checkpoint is None and model.path.is_relative_to(scratch)
    assert not (outside / "new").exists()


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_expansion_is_bounded(kind, monkeypatch):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED_BYTES", 1 << 20)
    with pytest.raises(ModelFileError, match="unpack it yourself"):
        read_model(archive_of(kind, {"zeros": bytes(16 << 20)}))


def test_nesting_is_bounded():
    data = (FIXTURES / "frozen.pb").read_bytes()
    for _ in range(6):
        data = archive_of("zip", {"inner.zip": data})
    with pytest.raises(ModelFileError, match="too many other archives"):
        read_model(data)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_off_archive(kind, tmp_path):
    archive = packed("tf1", kind, tmp_path)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    with pytest.raises(ModelFileError, match=r"download\.\S+ is damaged, cut off"):
        read_model(archive)


def test_a_flipped_bit_is_noticed_though_the_checksum_lies_far_behind(tmp_path):
    data = bytearray(gzip.compress(packed("tf1", "tar", tmp_path).read_bytes() + bytes(100_000), compresslevel=0))
    data[data.index(b"apple\npear")] ^= 1
    with pytest.raises(ModelFileError, match="is damaged"):
        read_model(data)


def test_errors_name_the_archive_and_not_the_temporary_folder(tmp_path):
    (tmp_path / "zoo.zip").write_bytes(archive_of("zip", {"saved_model.pb": b""}))
    with pytest.raises(ModelFileError, match=r"zoo\.zip.saved_model\.pb is an empty file"):
        read_model(tmp_path / "zoo.zip")
