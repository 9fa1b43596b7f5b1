"""Which files a session's nodes may touch: any for those that the program built, few for those from a file."""

from __future__ import annotations

import itertools
import os
import re
from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from thawgraph.errors import AccessDeniedError
from thawgraph.formats.territory import Territory, real, without_dots
from thawgraph.limits import Limits
from thawgraph.runtime.state import FileAccess, State, file_name
from thawgraph.v1._core import python_calls, settings
from thawgraph.v1._core.graph import Graph

_SHARD = r"-[\d?]{5}-of-\d{5}"
_MEMBER = re.compile(rf"(\.index|{_SHARD})$")
# A checkpoint is its prefix with an ending, and a sharded save passes through a folder beside it.
_ENDING = re.compile(rf"(_temp(_[0-9a-f]+)?[/\\]part{_SHARD})?(\.index|(\.data)?{_SHARD})?")
# These open the files that they are told to, with the rights of the node that made them.
_KINDS_THAT_LEAD_TO_FILES = ("reader", "queue", "iterator")


class _Unconfined(FileAccess):
    def readable(self, name: bytes) -> Path:
        return Path(os.fsdecode(name))

    writable = readable


class _Confined(FileAccess):
    def __init__(self, graph: Graph, allowed: list[Path], prefixes: list[tuple[str, bool]]) -> None:
        super().__init__(own_folders=graph._model_folders, allowed=allowed)
        self._prefixes = prefixes

    def readable(self, name: bytes) -> Path:
        if any(map(Path(os.path.abspath(file_name(name))).is_relative_to, self._own_folders)):
            return super().readable(name)  # the links of a loaded model are not the program's choice
        return self._granted(name, writes=False) or super().readable(name)

    def writable(self, name: bytes) -> Path:
        return self._granted(name, writes=True) or super().writable(name)

    def _granted(self, name: bytes, writes: bool) -> Path | None:
        """Return the path, if it is one of the files of a checkpoint that the program is saving or restoring."""
        path = Path(written := _absolute(file_name(name)))
        for prefix, may_write in tuple(self._prefixes):  # another thread's grant may end meanwhile
            if (may_write or not writes) and written.startswith(prefix) and _ENDING.fullmatch(written, len(prefix)):
                # The program's checkpoint may be links to another, but to no other kind of file.
                is_checkpoint = not writes and _MEMBER.search(real(path).name) and path.is_file()
                if is_checkpoint or Territory([Path(os.path.dirname(prefix))]).admits(path):
                    return path
        return None

    def _within_allowed(self, name: bytes, verb: str) -> Path:
        path = os.fspath(real(file_name(name)))
        try:
            return super()._within_allowed(name, verb)
        except AccessDeniedError:
            raise AccessDeniedError(
                f"a node that was imported from a file may not {verb} {path!r}. If you trust it to, pass "
                f"allow=[{os.path.dirname(path)!r}] to tf.Session, or --allow to `thawgraph exec`"
            ) from None


def _absolute(path: str | os.PathLike[str]) -> str:
    """A prefix may end in a slash, which a `Path` would drop."""
    return os.fspath(without_dots(path)) + os.sep * os.fspath(path).endswith(("/", os.sep))


class SessionState(State):
    def __init__(self, graph: Graph, allowed: Iterable[str | os.PathLike[str]], limits: Limits) -> None:
        super().__init__(limits=limits)
        self.python_functions = ChainMap(graph._python_functions, python_calls.functions)
        self.may_wait = True
        self._graph = graph
        self.allowed = [*map(Path, allowed), *settings.current.allowed_folders]
        self._prefixes: list[tuple[str, bool]] = []

    def files_for(self, node_name: str) -> FileAccess:
        return _Confined(self._graph, self.allowed, self._prefixes) if self._is_imported(node_name) else _Unconfined()

    def shared_key(self, node_name: str, kind: str, container: str, name: str) -> Hashable:
        """An imported node cannot come by one of the program's own readers by guessing its name."""
        key = super().shared_key(node_name, kind, container, name)
        return ("imported", key) if kind in _KINDS_THAT_LEAD_TO_FILES and self._is_imported(node_name) else key

    def _is_imported(self, node_name: str) -> bool:
        parts, graph = node_name.split("/"), self._graph
        if graph._is_imported(node_name):
            return True
        if not graph._imported_in_functions or node_name in graph._ir.by_name:
            return False
        spans = itertools.combinations(range(1, len(parts) + 1), 2)
        return any("/".join(parts[start:stop]) in graph._imported_in_functions for start, stop in spans)

    @contextmanager
    def granting(self, paths: Iterable[str | os.PathLike[str]], write: bool) -> Iterator[None]:
        grants = [(_absolute(path), write) for path in paths]
        self._prefixes += grants
        try:
            yield
        finally:
            for grant in grants:
                self._prefixes.remove(grant)
