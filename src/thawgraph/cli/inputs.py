"""Turn each `--input` into an array of the type and shape that the model takes."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.cli.text import note
from thawgraph.dtypes import Array
from thawgraph.errors import FeedError, NotFoundError, UnknownNameError
from thawgraph.formats.files import listing, read_file
from thawgraph.ir import names
from thawgraph.ir.facts import Facts
from thawgraph.ir.graph import Value
from thawgraph.model.model import Model
from thawgraph.model.specs import TensorSpec, shape_of
from thawgraph.reading.json_values import loads
from thawgraph.runtime.feeds import convert_feed
from thawgraph.shapes import UNKNOWN, Shape

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_LOOKS_LIKE_A_FILE = re.compile(r"\S*\.(np[yz]|jsonl?|[ct]sv|txt|png|jpe?g|gif|bmp|webp|tiff?|wav|bin|pb)", re.I)
_NUMPY_MAGIC = (b"\x93NUMPY", b"PK\x03\x04")


def read_text(path: Path) -> str:
    try:
        return bytes(read_file(path)).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FeedError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8") from None


def read_values(model: Model, texts: Sequence[str], arguments: argparse.Namespace) -> dict[str, Array]:
    return Inputs(model, arguments).read(texts) if texts else {}


class Inputs:
    def __init__(self, model: Model, arguments: argparse.Namespace) -> None:
        self._model, self._arguments = model, arguments
        self.specs: Mapping[str, TensorSpec] = {}
        with contextlib.suppress(UnknownNameError):  # no default signature, but tensors can still be named
            self.specs = model.inputs
        self._required = [key for key, spec in self.specs.items() if spec.default is None]
        self._keys = {spec.name.removesuffix(":0"): key for key, spec in self.specs.items()}

    def read(self, texts: Sequence[str]) -> dict[str, Array]:
        parts: dict[str, list[Array]] = defaultdict(list)
        for text in texts:
            for key, value in self._entries(text):
                parts[key].append(self._fitted(key, value))
        return {key: _joined(key, arrays) for key, arrays in parts.items()}

    def _entries(self, text: str) -> Iterator[tuple[str, Any]]:
        name, equals, source = text.partition("=")
        if equals and not os.path.exists(text) and not text.lstrip().startswith(("[", "{", '"')):
            key = self._key(name)
            value = self._value(os.path.expanduser(source), key)
            if isinstance(value, Mapping) and key not in self._model_features():
                value = _member(value, (name, key), source)
            yield key, value
            return
        only = next(iter(self._required or self.specs)) if len(self._required or self.specs) == 1 else None
        value = self._value(text, only)
        if isinstance(value, Mapping) and (only not in self._model_features() or only in value):
            is_lone = only is not None and len(value) == 1  # such as the "arr_0" of np.savez
            yield from ((only if only and is_lone else self._key(name), item) for name, item in value.items())
        elif only is not None:
            yield only, value
        else:
            known = (
                f"The model takes {listing(list(self.specs))}" if self.specs else "`thawgraph inspect` lists the names"
            )
            raise FeedError(f"say which input {text[:60]!r} is for, as in --input NAME=VALUE. {known}")

    def _model_features(self) -> Mapping[str, Mapping[str, dtypes.DType]]:
        return self._model._example_features if self.specs else {}

    def _key(self, name: str) -> str:
        return name if name in self.specs else self._keys.get(name.removesuffix(":0"), name)

    def _tensor(self, key: str) -> Value:
        (name,) = self._model._tensor_names([key], "inputs")
        if not isinstance(value := names.find(self._model._stored.graph, name), Value):
            raise FeedError(f"{key!r} is an operation without outputs, so it cannot be fed")
        return value

    def _facts(self, key: str) -> Facts:
        facts = names.declared(self._tensor(key), self._model._stored.graph)
        if getattr(self._arguments, "lift_batch", False) and facts.shape.dims:
            from thawgraph.model.rebatch import baked_batch

            if (baked := baked_batch(self._model)) and key in baked[1]:
                facts.shape = facts.shape.replace(0, UNKNOWN)
        return facts

    def _likely_shape(self, key: str) -> Shape:
        """Return the declared shape, else the one that the signature or the first layer suggests."""
        if (shape := self._facts(key).shape).dims is not None:
            return shape
        if key in self.specs and self.specs[key].shape is not None:
            return shape_of(self.specs[key])
        from thawgraph.model.samples import likely_shape

        return likely_shape(self._tensor(key), self._model._stored.graph)

    def _value(self, source: str, key: str | None) -> Any:
        is_string = key is not None and self._facts(key).dtype is dtypes.string
        if not os.path.exists(source):
            return self._as_columns(_literal(source, is_string), source, key)
        path, suffix = Path(source), Path(source).suffix.lower()
        if suffix in _JSON_SUFFIXES:
            return self._as_columns(_json_file(path), source, key)
        if suffix in _TABLE_SUFFIXES or (suffix == ".txt" and not is_string):
            return self._table(path, key)
        data = bytes(read_file(path))
        if suffix in (".npy", ".npz") or (data.startswith(_NUMPY_MAGIC) and not is_string):
            return _numpy_file(data, path)
        if is_string:
            return data
        if key is None:
            return None  # the caller asks for a name
        from thawgraph.reading.images import NotAnImage, read_image

        facts = Facts(self._facts(key).dtype, self._likely_shape(key))
        try:
            return read_image(data, path, facts, self._arguments.resize, self._arguments.scale, note)
        except NotAnImage as error:
            raise FeedError(f"{error}, nor a file named .npy, .npz, .json, .jsonl, .csv or .tsv") from None

    def _as_columns(self, value: Any, source: str, key: str | None) -> Any:
        """Turn a list of objects, as in JSON Lines, into an object of lists. Those for a tf.Example stay rows."""
        is_rows = isinstance(value, list) and value and all(isinstance(row, Mapping) for row in value)
        if not is_rows or key in self._model_features():
            return value
        names = list(dict.fromkeys(name for row in value for name in row))
        used = [name for name in names if self._key(name) in (*self.specs, key)] or names
        if unused := [name for name in names if name not in used]:
            note(f"{source[:60]}: the model has no use for the columns {listing(unused)}")
        for number, row in enumerate(value, 1):
            if lacking := [name for name in used if row.get(name) is None]:
                raise FeedError(f"{source[:60]}: row {number} has no value for {lacking[0]!r}")
        return {name: [row[name] for row in value] for name in used}

    def _table(self, path: Path, key: str | None) -> Any:
        from thawgraph.cli.tables import Table

        table = Table(read_text(path), path, self._arguments.skip_rows, self._arguments.header)
        if key is None:
            if not self._required:
                return None
            return table.columns({name: self._facts(name).dtype for name in self.specs})
        if features := self._model_features().get(key):
            return table.records(features)
        dtype, shape = self._facts(key).dtype, self._likely_shape(key)
        has_one_value_a_row = shape[1:].size == 1 if shape.dims else dtype is dtypes.string
        if has_one_value_a_row and table.has_column(key, dtype):
            column = table.columns({key: dtype})[key]
            return column[0] if shape.dims == () and len(column) == 1 else column
        rows = table.array(key, dtype)
        if shape.dims is None:
            return rows
        if shape.admits(rows.shape) or (len(shape) > 1 and shape[1:].admits(rows.shape) and shape[1:].size != 1):
            return rows
        if len(shape) < 2 and 1 in rows.shape:
            return rows.reshape(-1 if len(shape) or rows.size > 1 else ())
        if len(shape) > 1 and shape[1:].is_static and math.prod(shape[1:].static()) == rows.shape[1]:
            return rows.reshape(-1, *shape[1:].static())  # a row for each example
        if len(shape) > 2 and shape[-1] == 1 and shape[:-1][-2:].admits(rows.shape):
            return rows[..., None]  # one grey picture
        raise FeedError(f"{path} has {len(rows)} rows of {rows.shape[1]} values, which does not fit {key!r} {shape}")

    def _fitted(self, key: str, value: Any) -> Array:
        """Convert a value, and give it a batch axis where it lacks only that."""
        if key in self._model_features():
            value = self._model._with_examples({key: value})[key]
        facts = self._facts(key)
        array = convert_feed(key, value, Facts(facts.dtype))
        shape = self._likely_shape(key) if key in self.specs else facts.shape
        for ones in ((), (1,), (1, 1))[: 2 if array.ndim else 3]:
            if shape.admits((*ones, *array.shape)):
                return array.reshape((*ones, *array.shape))
        if shape.rank == 2 and shape[1] == 1 and array.ndim == 1:
            return array[:, None]
        if facts.shape.dims and array.ndim > 1 and facts.shape.replace(0, UNKNOWN).admits(array.shape):
            raise FeedError(f"{key!r} takes batches of exactly {facts.shape[0]}, not {len(array)}. Try --lift-batch")
        return convert_feed(key, array, facts)


def _joined(key: str, arrays: Sequence[Array]) -> Array:
    if len(arrays) == 1:
        return arrays[0]
    if len({array.shape[1:] for array in arrays}) > 1 or not all(array.ndim for array in arrays):
        shapes = listing([str(list(array.shape)) for array in arrays])
        raise FeedError(f"the values for {key!r} make no batch: their shapes are {shapes}. For images, use --resize")
    return np.concatenate(arrays)


def _member(members: Mapping[str, Any], wanted: Sequence[str], source: str) -> Any:
    found = [members[name] for name in wanted if name in members] or list(members.values())[: len(members) == 1]
    if not found:
        raise FeedError(f"{source[:60]} has no entry {wanted[0]!r}: it holds {listing(list(members)) or 'nothing'}")
    return found[0]


def _literal(text: str, is_string: bool) -> Any:
    if _LOOKS_LIKE_A_FILE.fullmatch(text):
        raise NotFoundError(f"there is no file {text}" + ". To pass it as text, quote it as JSON" * is_string)
    if is_string and not text.startswith(("[", "{", '"')):
        return os.fsencode(text)
    if text in ("True", "False"):
        return text == "True"
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    try:
        return loads(text)
    except ValueError as error:
        raise FeedError(f"{text[:60]!r} is neither a file nor a JSON value such as [[1, 2]]: {error}") from None


def _json_file(path: Path) -> Any:
    text, where = read_text(path), ""
    try:
        if path.suffix.lower() == ".json":
            return loads(text)
        rows = []
        for number, line in enumerate(text.split("\n"), 1):
            where = f" in line {number}"
            rows += [loads(line)] if line.strip() else []
    except ValueError as error:
        raise FeedError(f"{path} is not valid JSON{where}: {error}") from None
    if not rows:
        raise FeedError(f"{path} has no rows")
    return rows


def _numpy_file(data: bytes, path: Path) -> Array | dict[str, Array]:
    import io
    import tokenize
    import zipfile
    import zlib

    if not data.startswith(_NUMPY_MAGIC):
        raise FeedError(f"{path} is not a file that np.save or np.savez wrote")
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        if "pickle" in str(error):
            raise FeedError(f"{path} holds pickled objects, which could run code. Save text with dtype=str") from None
        raise FeedError(f"{path} is damaged or cut off: {error}") from None
