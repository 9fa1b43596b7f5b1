"""Unpacks the zip, tar and gzip files in which model zoos ship models."""

from __future__ import annotations

import errno
import io
import os
import re
import weakref
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from thawgraph import limits
from thawgraph.errors import LimitError, ModelFileError
from thawgraph.formats.identify import describe_other_zip
from thawgraph.formats.territory import annex
from thawgraph.proto.wire import Buffer

_MAGIC = re.compile(
    rb"(?P<zip>PK(\x03\x04|\x05\x06))|(?P<gzip>\x1f\x8b\x08)|(?P<bz2>BZh\d1AY)|(?P<lzma>\xfd7zXZ\0)|(?P<tar>.{257}ustar)",
    re.DOTALL,
)

_ALWAYS_ALLOWED_BYTES = 256 << 20
_COST_OF_A_NAME = 4096  # each file or folder takes about this much of a disk
_MAKE_ROOM = "Set TMPDIR to a folder with room"
_MAX_HEADER_BYTES = 1 << 16  # of a tar's extended header, on which many releases of Python take quadratic time
_MAX_DEPTH = 100  # of folders: making and removing them is recursive
_CHUNK = 1 << 14  # `zipfile` inflates this much of an LZMA member at once, which can give 7,000 times as much


def archive_kind(data: Buffer) -> str | None:
    match = _MAGIC.match(data)
    return match.lastgroup if match else None


def _remove(folder: Path, owner: int) -> None:
    import shutil

    if os.getpid() == owner:  # a forked worker that exits must leave its parent's model alone
        shutil.rmtree(folder, ignore_errors=True)


class Unpacker:
    """Owns the temporary folders of one model, which last as long as this object does."""

    def __init__(self) -> None:
        self.origins: dict[Path, str] = {}  # each folder, and the archive that it came from
        self._bytes_left = _ALWAYS_ALLOWED_BYTES

    def owns(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self.origins)

    def unpack(self, source: Path | bytes, kind: str) -> Path:
        """Return a new folder with the regular files of an archive."""
        import lzma
        import shutil  # noqa: F401  (so that it is loaded when `_remove` runs at exit)
        import tarfile
        import tempfile
        import zipfile
        import zlib

        label = str(source) if isinstance(source, Path) else "the archive"
        ratio = limits.current().limits.archive_ratio  # weights hardly compress, and text graphs about thirtyfold
        if not (isinstance(source, Path) and self.owns(source)):  # an archive in an archive earns no more room
            self._bytes_left += ratio * (source.stat().st_size if isinstance(source, Path) else len(source))
        try:
            folder = Path(tempfile.mkdtemp(prefix="thawgraph-"))
        except OSError as error:
            raise ModelFileError(f"{label} cannot be unpacked: {error}. {_MAKE_ROOM}") from error
        remove = weakref.finalize(self, _remove, folder, os.getpid())
        self.origins[folder] = label
        annex(folder)
        damage = (EOFError, ValueError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
        try:
            with _Paced(io.FileIO(source) if isinstance(source, Path) else io.BytesIO(source)) as file:
                lone_name = source.stem if isinstance(source, Path) else "model"
                members = _zip_members(file, label) if kind == "zip" else self._stream_members(file, kind, lone_name)
                for name, content in members:
                    self._write(content, self._destination(folder, name, label))
        except _TooLarge:
            remove()  # now, since an error that is kept also keeps this object
            raise _ArchiveLimitError(
                f"{label} unpacks to over {ratio} times its size, which is the limit. "
                f"{limits.way_out('archive_ratio')}, or unpack it yourself"
            ) from None
        except (OSError, *damage) as error:
            remove()
            number = getattr(error, "errno", None)
            cause = "cannot be unpacked" if number else "is damaged, cut off or encrypted"
            advice = f". {_MAKE_ROOM}" if number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else ""
            raise ModelFileError(f"{label} {cause}: {error}{advice}") from error
        return folder

    def _stream_members(self, file: IO[bytes], kind: str, lone_name: str) -> Iterator[tuple[str, IO[bytes]]]:
        import importlib
        import tarfile

        stream: Any = file if kind == "tar" else importlib.import_module(kind).open(file)
        is_tar = archive_kind(stream.read(512)) == "tar"
        stream.seek(0)
        if not is_tar:
            yield lone_name, stream
            return

        class Member(tarfile.TarInfo):
            def _proc_member(self, archive: tarfile.TarFile) -> Any:  # the hook that `tarfile` has for subclasses
                if self.type in b"xgXLK" and self.size > _MAX_HEADER_BYTES:
                    raise ValueError(f"a member's header takes {self.size:,} bytes")
                return super()._proc_member(archive)  # type: ignore[misc]

        metered: Any = _Metered(stream, self)  # headers and skipped members count too, so files count twice
        with tarfile.open(fileobj=metered, mode="r|", tarinfo=Member) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)) is not None:
                    yield member.name, content
        while metered.read(1 << 20):  # the compressor checks its checksum at the very end
            pass

    def _destination(self, folder: Path, name: str, label: str) -> Path:
        path = PureWindowsPath(name)  # which knows both separators
        parts = path.parts[1:] if path.anchor else path.parts
        if ".." in parts or not parts or (os.name == "nt" and any(":" in part for part in parts)):
            raise ModelFileError(f"{label} holds a member that would lie outside its folder: {name!r}")
        if len(parts) > _MAX_DEPTH:
            raise ModelFileError(f"{label} holds a member that lies over {_MAX_DEPTH} folders deep: {name[:80]!r}")
        self.spend(_COST_OF_A_NAME * len(parts))
        return folder.joinpath(*parts)

    def _write(self, content: IO[bytes], path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb") as file:
            while chunk := content.read(_CHUNK):
                self.spend(len(chunk))
                file.write(chunk)

    def spend(self, size: int) -> None:
        limits.keep_within()
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _TooLarge


class _ArchiveLimitError(LimitError, ModelFileError):
    pass


class _TooLarge(Exception):
    pass


class _Paced(io.BufferedReader):
    """A decompressor may read for long and give nothing, as from a row of empty streams."""

    def read(self, size: int | None = -1, /) -> bytes:
        limits.keep_within()
        return super().read(size)


class _Metered:
    def __init__(self, stream: IO[bytes], unpacker: Unpacker) -> None:
        self._stream, self._unpacker = stream, unpacker

    def read(self, size: int) -> bytes:
        chunk = self._stream.read(size)
        self._unpacker.spend(len(chunk))
        return chunk


def _zip_members(file: IO[bytes], label: str) -> Iterator[tuple[str, IO[bytes]]]:
    import zipfile

    def open_bzip2(member: zipfile.ZipInfo) -> IO[bytes]:
        """`zipfile` would inflate a kilobyte to a gigabyte in one step, so take the bytes as they are stored."""
        import bz2

        member.compress_type, member.file_size = zipfile.ZIP_STORED, member.compress_size
        del member.CRC  # which is of the inflated bytes; bzip2 has a checksum of its own
        return bz2.open(archive.open(member))

    with zipfile.ZipFile(file) as archive:
        other = describe_other_zip(archive.namelist())
        if other is not None:
            raise ModelFileError(f"{label} is {other}")
        for member in archive.infolist():
            if not member.filename.endswith(("/", "\\")):
                with (open_bzip2 if member.compress_type == zipfile.ZIP_BZIP2 else archive.open)(member) as content:
                    yield member.filename, content
