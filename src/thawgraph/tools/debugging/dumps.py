"""Keep the values of chosen tensors, in memory or in files."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import UnknownNameError, did_you_mean
from thawgraph.formats.writing.renaming import write_by_rename, writing
from thawgraph.limits import reserve
from thawgraph.tools.arguments import pattern
from thawgraph.tools.debugging.results import Dump
from thawgraph.tools.watching.statistics import statistics
from thawgraph.tools.watching.taps import Listener, Tap

INDEX = "index.json"
_MAX_NAME_IN_FILE = 100


class Dumper:
    def __init__(self, wanted: Sequence[str], keys: Mapping[str, str], nodes: set[str], folder: Path | None) -> None:
        """Each of `wanted` is one of the `keys` of tensors, the name of a node or a tensor, or else a pattern."""
        self.dumps: dict[str, list[Dump]] = {}
        self._folder, self._count, self._unmatched = folder, 0, dict.fromkeys(wanted)
        self._patterns: dict[str, re.Pattern[str]] = {}
        for text in wanted:
            name = keys.get(text, text)
            node, _, index = name.rpartition(":")
            if name in nodes or (node in nodes and index.isdecimal()):
                self._patterns[text] = re.compile(rf"\A{re.escape(name)}(:\d+)?\Z")
            else:
                self._patterns[text] = regex = pattern(text, "the name or pattern")
                if not any(regex.search(node) or regex.search(f"{node}:0") for node in nodes) and ":" not in text:
                    raise UnknownNameError(f"no tensor's name matches {text!r}.{did_you_mean(text, [*keys, *nodes])}")
        if folder is not None:
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)

    def listen(self, tap: Tap) -> Listener | None:
        matches = [text for text, each in self._patterns.items() if each.search(tap.name) or each.search(tap.node_name)]

        def keep(array: Array, _: object) -> None:
            for text in matches:
                self._unmatched.pop(text, None)
            self.dumps.setdefault(tap.name, []).append(self._dump(tap.name, array))

        return keep if matches else None

    def finish(self) -> None:
        if self._unmatched:
            warnings.warn(f"the run computed no array for {', '.join(map(repr, self._unmatched))}", stacklevel=3)
        if self._folder is not None:
            index = {name: [dump.file.name for dump in dumps if dump.file] for name, dumps in self.dumps.items()}
            with write_by_rename(self._folder / INDEX) as draft:
                draft.write_text(json.dumps(index, indent=2))

    def _dump(self, name: str, array: Array) -> Dump:
        reserve(array.nbytes, f"the dump of {name!r}")  # a repeated value is kept in full
        if self._folder is None:
            return Dump(statistics(array), array.copy())
        # The number keeps apart names that differ only in case or in punctuation, and sorts files in running order.
        file = self._folder / f"{self._count:05d}-{re.sub(r'[^A-Za-z0-9_-]', '_', name)[-_MAX_NAME_IN_FILE:]}.npy"
        self._count += 1
        is_foreign = array.dtype.type.__module__ != "numpy"  # bfloat16, which NumPy alone could not read
        plain = array.astype(bytes if array.dtype == object else "f4" if is_foreign else array.dtype, copy=False)
        with write_by_rename(file) as draft, open(draft, "wb") as stream:
            np.save(stream, plain, allow_pickle=False)
        return Dump(statistics(array), file=file)
