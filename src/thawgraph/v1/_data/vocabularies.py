"""`contrib.lookup`'s tables between words and their places in a file or a vector."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._data.lookup import (
    KeyValueTensorInitializer,
    StaticHashTable,
    StaticVocabularyTable,
    TextFileIndex,
    TextFileInitializer,
)
from thawgraph.v1._layers.arguments import refuse
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import range_
from thawgraph.v1._ops.shapes import size


def _places(words: Tensor) -> Tensor:
    return range_(size(words, out_type=dtypes.int64), dtype=dtypes.int64)


def _stored_type(key_dtype: Any) -> dtypes.DType:
    if key_dtype != dtypes.string and not dtypes.as_dtype(key_dtype).is_integer:
        raise TypeError(f"the words of a vocabulary are strings or integers, not {key_dtype}")
    return dtypes.string if key_dtype == dtypes.string else dtypes.int64


def _id_table(initializer: Any, buckets: int, default_value: int, hasher_spec: Any, key_dtype: Any) -> Any:
    refuse("vocabulary table", hasher_spec=hasher_spec)
    if not buckets:
        return StaticHashTable(initializer, default_value)
    table = StaticVocabularyTable(initializer, buckets, key_dtype)
    assert table._table is not None
    table._table.default_value = convert(default_value, dtypes.int64)  # TensorFlow hashes the word of this id too
    return table


def index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    hasher_spec: Any = None,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
    key_column_index: int = TextFileIndex.WHOLE_LINE,
    value_column_index: int = TextFileIndex.LINE_NUMBER,
    delimiter: str = "\t",
) -> Any:
    """Return a table from each line to its number. Unknown words get the default, or are hashed to further ids."""
    with name_scope(name, "string_to_index"):
        columns = _stored_type(key_dtype), key_column_index, dtypes.int64, value_column_index
        initializer = TextFileInitializer(vocabulary_file, *columns, vocab_size, delimiter, "table_init")
        return _id_table(initializer, num_oov_buckets, default_value, hasher_spec, key_dtype)


def index_table_from_tensor(
    mapping: Any,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: Any = None,
    dtype: Any = dtypes.string,
    name: str | None = None,
) -> Any:
    """Return a table from each word to its place. Unknown words get the default, or are hashed to further ids."""
    with name_scope(name, "string_to_index"):
        words = convert(mapping)
        if _stored_type(words.dtype.base_dtype) != _stored_type(dtype):
            raise ValueError(f"the words have the type {words.dtype.name}. Pass that as dtype")
        initializer = KeyValueTensorInitializer(cast(words, _stored_type(dtype)), _places(words), name="table_init")
        return _id_table(initializer, num_oov_buckets, default_value, hasher_spec, dtype)


def index_to_string_table_from_file(
    vocabulary_file: Any,
    vocab_size: int | None = None,
    default_value: str = "UNK",
    name: str | None = None,
    key_column_index: int = TextFileIndex.LINE_NUMBER,
    value_column_index: int = TextFileIndex.WHOLE_LINE,
    delimiter: str = "\t",
) -> StaticHashTable:
    """Return a table from the number of each line to its text."""
    with name_scope(name, "index_to_string"):
        columns = dtypes.int64, key_column_index, dtypes.string, value_column_index
        initializer = TextFileInitializer(vocabulary_file, *columns, vocab_size, delimiter, "table_init")
        return StaticHashTable(initializer, default_value)


def index_to_string_table_from_tensor(
    mapping: Any, default_value: str = "UNK", name: str | None = None
) -> StaticHashTable:
    """Return a table from each place to its word."""
    with name_scope(name, "index_to_string"):
        words = convert(mapping, dtypes.string)
        return StaticHashTable(KeyValueTensorInitializer(_places(words), words, name="table_init"), default_value)
