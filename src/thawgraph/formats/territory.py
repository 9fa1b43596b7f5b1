"""Which files are a model's own, once every link is followed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from thawgraph.errors import AccessDeniedError

_SHARED_BLOB = re.compile(r"[0-9a-f]{64}")
_MAX_PATH_LENGTH = 4096  # Linux opens none that is longer, and resolving a path takes the square of its length


def real(path: str | os.PathLike[str]) -> Path:
    """Return where a path leads, once every link is followed."""
    if "\0" in (text := os.fspath(path)) or len(text) > _MAX_PATH_LENGTH:
        fault = "holds a zero byte" if "\0" in text else "is too long"
        raise AccessDeniedError(f"{text[:200]!r} is not a file's name: it {fault}. The model may be damaged")
    return Path(os.path.realpath(path))  # unlike `Path.resolve`, it does not raise for a loop of links


def without_dots(path: str | os.PathLike[str]) -> Path:
    """Return the absolute path of the same file. `abspath` would name another where ".." follows a link."""
    parts = Path(path).absolute().parts
    end = len(parts) - parts[::-1].index("..") if ".." in parts else 0
    return real(Path(*parts[:end])).joinpath(*parts[end:]) if end else Path(*parts)


class Territory:
    """Some folders, wherever their own paths lead, with all that really lies in them.

    In a hub's download cache every file under REPOSITORY/snapshots/REVISION is a link into REPOSITORY/blobs, so a
    folder there also owns the blobs, as does one right beside them. A blob may in turn be a link into the store that
    all repositories share.
    """

    def __init__(self, folders: Iterable[Path] = (), allowed: Iterable[Path] = ()) -> None:
        self._folders: list[Path] = []
        self._blob_stores: set[Path] = set()
        self._named_files: set[Path] = set()
        self._allowed = list(map(real, allowed))
        for folder in folders:
            self.add(folder)

    def add(self, folder: Path) -> None:
        self._folders.append(folder := real(folder))
        # The stores are not resolved, so a "blobs" that is itself a link holds nothing.
        beside = [folder, *(up for up in folder.parents if up.name == "snapshots")]
        self._blob_stores.update(up.parent / "blobs" for up in beside)

    def add_named_file(self, file: Path) -> None:
        """A file that the user has named may be anything, anywhere: a link, or a pipe."""
        self._named_files.add(real(file))

    def admits(self, path: Path) -> bool:
        return self._objection(path) is None

    def check(self, path: Path) -> None:
        if objection := self._objection(path):
            raise AccessDeniedError(objection)

    def _is_blob(self, target: Path) -> bool:
        if target.parent in self._blob_stores:
            return True
        shared = (store.parent.parent / "blobs" / target.name[:2] for store in self._blob_stores)
        return bool(_SHARED_BLOB.fullmatch(target.name)) and target.parent in shared

    def _objection(self, path: Path) -> str | None:
        target = real(path)
        if target in self._named_files or any(map(target.is_relative_to, self._allowed)):
            return None
        if not self._is_blob(target) and not any(map(target.is_relative_to, self._folders)):
            place = f"is a link to {str(target)!r}, which lies" if target != Path(os.path.abspath(path)) else "lies"
            return (
                f"{str(path)!r} {place} outside the model's folder. If you trust the model, pass "
                f"allow=[{str(target.parent)!r}] or --allow, or copy the file into its folder"
            )
        if os.path.exists(target) and not (os.path.isfile(target) or os.path.isdir(target)):
            return f"{str(path)!r} is a pipe, a socket or a device, which a model may not read. Put a file in its place"
        return None


_being_read: ContextVar[Territory | None] = ContextVar("territory", default=None)
being_read = _being_read.get


@contextmanager
def confined_to(territory: Territory) -> Iterator[Territory]:
    """Make `files.read_file` refuse whatever lies elsewhere, however the search for a model comes upon it."""
    token = _being_read.set(territory)
    try:
        yield territory
    finally:
        _being_read.reset(token)


def may_read(path: Path) -> bool:
    return (territory := being_read()) is None or territory.admits(path)


def annex(folder: Path) -> None:
    """Add a folder to the model that is being read."""
    if (territory := being_read()) is not None:
        territory.add(folder)
