"""Lookup tables, and vocabularies."""

from thawgraph.v1._data.lookup import (
    KeyValueTensorInitializer,
    StaticHashTable as HashTable,
    TextFileIndex,
    TextFileInitializer,
)
from thawgraph.v1._data.mutable_tables import MutableHashTable
from thawgraph.v1._data.vocabularies import (
    index_table_from_file,
    index_table_from_tensor,
    index_to_string_table_from_file,
    index_to_string_table_from_tensor,
)

__all__ = [
    "HashTable", "KeyValueTensorInitializer", "MutableHashTable", "TextFileIndex", "TextFileInitializer",
    "index_table_from_file", "index_table_from_tensor", "index_to_string_table_from_file",
    "index_to_string_table_from_tensor",
]  # fmt: skip
