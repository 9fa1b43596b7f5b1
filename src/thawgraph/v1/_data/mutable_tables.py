"""A lookup table that operations change, and that a saver saves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import add_to_collection, init_scope
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._data.lookup import _Table, checked_keys
from thawgraph.v1._saving.saveables import SaveSpec


class MutableHashTable(_Table):
    """Its values are scalars or vectors, in the shape of `default_value`."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)
        with init_scope():
            self._default = convert(default_value, self.value_dtype)
            shaped = {"value_shape": self._default.shape} if self._default.shape.rank else {}
            make = raw.MutableHashTableOfTensorsV2 if shaped else raw.MutableHashTableV2
            types = {"key_dtype": self.key_dtype, "value_dtype": self.value_dtype}
            self.resource_handle = make(use_node_name_sharing=True, name=name, **types, **shaped)
            if checkpoint:
                add_to_collection(GraphKeys.SAVEABLE_OBJECTS, _SavedTable(self))

    def lookup(self, keys: Any, dynamic_default_values: Any = None, name: str | None = None) -> Tensor:
        """Return the value of each key, or the default."""
        default = self._default if dynamic_default_values is None else dynamic_default_values
        with self._scope(name, "lookup_table_find"):
            keys = checked_keys(keys, self.key_dtype)
            values = raw.LookupTableFindV2(self.resource_handle, keys, convert(default, self.value_dtype))
        values.set_shape(keys.shape.concatenate(self._default.shape))
        return values

    __getitem__ = lookup

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Operation:
        """Return the operation that gives these keys these values."""
        with self._scope(name, "lookup_table_insert"):
            entries = convert(keys, self.key_dtype, "keys"), convert(values, self.value_dtype, "values")
            return raw.LookupTableInsertV2(self.resource_handle, *entries)

    def remove(self, keys: Any, name: str | None = None) -> Operation:
        """Return the operation that drops those of these keys that the table has."""
        with self._scope(name, "lookup_table_remove"):
            return raw.LookupTableRemoveV2(self.resource_handle, checked_keys(keys, self.key_dtype))


class _SavedTable:
    def __init__(self, table: MutableHashTable) -> None:
        self._handle, self.name = table.resource_handle, table.resource_handle.op.name
        keys, values = table.export()
        self.specs = [SaveSpec(keys, "", f"{self.name}-keys"), SaveSpec(values, "", f"{self.name}-values")]

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Operation:
        return raw.LookupTableImportV2(self._handle, *restored_tensors)
