"""Lookup tables, from keys to values."""

from __future__ import annotations

import os
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.basics import group, no_op
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.composites import SparseTensor
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import add_to_collection, get_collection, init_scope, name_scope
from thawgraph.v1._core.tensor import Operation, Tensor


def tables_initializer(name: str = "init_all_tables") -> Operation:
    """Return an operation that fills all the tables of the default graph."""
    return group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


class KeyValueTensorInitializer:
    """Fills a table from a vector of keys and a vector of values."""

    def __init__(
        self, keys: Any, values: Any, key_dtype: Any = None, value_dtype: Any = None, name: str | None = None
    ) -> None:
        with init_scope():
            self._keys, self._values = convert(keys, key_dtype, "keys"), convert(values, value_dtype, "values")
        self.key_dtype, self.value_dtype = self._keys.dtype.base_dtype, self._values.dtype.base_dtype
        self._name = name or "key_value_init"

    def initialize(self, table: Any) -> Operation:
        """Return the operation that fills the table, which `tables_initializer` then runs too."""
        with name_scope(self._name, values=[table.resource_handle]):
            fill = raw.LookupTableImportV2(table.resource_handle, self._keys, self._values)
            add_to_collection(GraphKeys.TABLE_INITIALIZERS, fill)
        return fill


class TextFileIndex:
    """What a key or value may be besides a numbered column."""

    WHOLE_LINE, LINE_NUMBER = -2, -1


class TextFileInitializer:
    """Fills a table with an entry for each line of a file."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)
        if not isinstance(filename, Tensor) and not filename:
            raise ValueError("a TextFileInitializer needs the name of a file")
        for index, dtype in ((key_index, self.key_dtype), (value_index, self.value_dtype)):
            fits_line = dtype == dtypes.string or dtype.is_integer
            if index < -2 or (index == -2 and not fits_line) or (index == -1 and dtype != dtypes.int64):
                raise ValueError(f"the index {index} cannot give values of type {dtype.name}")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"vocab_size must be positive, not {vocab_size}")
        self._filename = os.fspath(filename) if isinstance(filename, os.PathLike) else filename
        self._name = name or "text_file_init"
        self._settings = {"key_index": key_index, "value_index": value_index, "vocab_size": vocab_size}
        self._format = {"delimiter": delimiter, "offset": value_index_offset}

    def initialize(self, table: Any) -> Operation:
        """Return the operation that fills the table. A constant name makes the file an asset of a SavedModel."""
        path = convert(self._filename, dtypes.string, "asset_path")
        with name_scope(self._name, values=[table.resource_handle]):
            fill = raw.InitializeTableFromTextFileV2(table.resource_handle, path, **self._settings, **self._format)
            add_to_collection(GraphKeys.TABLE_INITIALIZERS, fill)
            if path.op.type == "Const":
                add_to_collection(GraphKeys.ASSET_FILEPATHS, path)
        return fill


def checked_keys(keys: Any, dtype: dtypes.DType) -> Tensor:
    dense = keys.values if isinstance(keys, SparseTensor) else convert(keys, preferred=dtype)
    if dense.dtype.base_dtype != dtype:
        raise TypeError(f"the table's keys are {dtype.name}, but got {dense!r}")
    return dense


def _shaped_like(keys: Any, values: Tensor) -> Any:
    return keys.with_values(values) if isinstance(keys, SparseTensor) else values


class _Table:
    resource_handle: Tensor
    key_dtype: dtypes.DType
    value_dtype: dtypes.DType

    @property
    def name(self) -> str:
        return self.resource_handle.op.name.rpartition("/")[2]

    def _scope(self, name: str | None, verb: str) -> Any:
        return name_scope(name, f"{self.name}_{verb}", [self.resource_handle])

    def size(self, name: str | None = None) -> Tensor:
        """Return the number of entries."""
        with self._scope(name, "Size"):
            return raw.LookupTableSizeV2(self.resource_handle)

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """Return all keys and their values."""
        with self._scope(name, "Export"):
            keys, values = raw.LookupTableExportV2(self.resource_handle, Tkeys=self.key_dtype, Tvalues=self.value_dtype)
        return keys, values


class StaticHashTable(_Table):
    """A table that its initializer fills once."""

    def __init__(
        self, initializer: Any, default_value: Any, name: str | None = None, experimental_is_anonymous: bool = False
    ) -> None:
        self.key_dtype, self.value_dtype = initializer.key_dtype, initializer.value_dtype
        with init_scope():
            self.default_value = convert(default_value, self.value_dtype)
            self.default_value.shape.assert_has_rank(0)
            types = {"key_dtype": self.key_dtype, "value_dtype": self.value_dtype}
            # Without a shared name, TensorFlow would give each function that captures the table its own.
            self.resource_handle = raw.HashTableV2(use_node_name_sharing=True, name=name or "hash_table", **types)
            self.initializer = initializer.initialize(self)

    @property
    def init(self) -> Operation:
        """`initializer`, under its older name."""
        return self.initializer

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """Return the value of each key, or the default. Sparse keys give sparse values."""
        with self._scope(name, "Lookup"):
            dense = checked_keys(keys, self.key_dtype)
            values = raw.LookupTableFindV2(self.resource_handle, dense, self.default_value)
            values.set_shape(dense.shape)
            return _shaped_like(keys, values)

    __getitem__ = lookup


class StaticVocabularyTable:
    """Gives the id of each word. Unknown words are hashed to `num_oov_buckets` ids after those of the vocabulary."""

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError(f"num_oov_buckets must be positive, not {num_oov_buckets}")
        stored = dtypes.string if initializer is None else initializer.key_dtype
        self.key_dtype, self.value_dtype = dtypes.as_dtype(lookup_key_dtype or stored), dtypes.int64
        if initializer is not None and (
            stored not in (dtypes.string, dtypes.int64) or initializer.value_dtype != dtypes.int64
        ):
            raise TypeError("a vocabulary maps strings or int64 to int64")
        self._table = None if initializer is None else StaticHashTable(initializer, -1)
        self._buckets = num_oov_buckets
        self.name = name or (self._table.name if self._table else "hash_bucket")

    @property
    def initializer(self) -> Operation:
        return self._table.initializer if self._table else no_op("init")

    init = initializer

    @property
    def resource_handle(self) -> Tensor | None:
        return self._table.resource_handle if self._table else None

    def size(self, name: str | None = None) -> Tensor:
        """Return the number of ids."""
        with name_scope(name, f"{self.name}_Size"):
            return (self._table.size() if self._table else convert(0, dtypes.int64)) + self._buckets

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """Return the id of each key. Sparse keys give sparse ids."""
        with name_scope(name, f"{self.name}_Lookup", [keys]):
            dense = checked_keys(keys, self.key_dtype)
            dense = raw.Cast(dense, DstT=dtypes.int64) if dense.dtype.is_integer else dense
            words = raw.AsString(dense) if dense.dtype.is_integer else dense
            ids = raw.StringToHashBucketFast(words, num_buckets=self._buckets, name="hash_bucket")
            if self._table:
                known = self._table.lookup(dense)
                ids = raw.SelectV2(raw.NotEqual(known, self._table.default_value), known, ids + self._table.size())
            return _shaped_like(keys, ids)

    __getitem__ = lookup
