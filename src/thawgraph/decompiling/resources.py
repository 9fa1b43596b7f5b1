"""The statements that make inputs, variables and tables."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from thawgraph.decompiling.constants import Weights
from thawgraph.decompiling.program import Program
from thawgraph.decompiling.syntax import Code, attribute, call
from thawgraph.errors import UnsupportedError
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir.graph import Node, TensorData, Value
from thawgraph.ops.tables.storage import Table
from thawgraph.shapes import ANY_SHAPE
from thawgraph.tools.exporting.tables import loading_op
from thawgraph.tools.resources import resource_of, without_values

_ASSIGNMENTS = ("Assign", "AssignVariableOp")
_TRUE, _FALSE = Code("True"), Code("False")


class Resources:
    def __init__(self, program: Program, weights: Weights, trainable: Container[str] | None) -> None:
        self._program, self._weights, self._trainable = program, weights, trainable
        variables = [node for node in program.resources() if node.op in VARIABLE_OPS]
        for node in variables:  # or else `tf.shape` would give the first shape, as a constant
            updates = [user for user in program.users[node.output()] if user and user.op in _ASSIGNMENTS]
            if any(
                not each.attrs["validate_shape"] and each.inputs[1].shape != node.attrs["shape"] for each in updates
            ):
                node.attrs["shape"] = ANY_SHAPE
                for update in updates:
                    update.attrs["validate_shape"] = False
        unset = (node for node in variables if not self.has_value(node))
        # A graph may give a variable its first value itself.
        if lacking := [node.name for node in unset if not program.order.is_written(node.output())]:
            raise without_values(lacking)
        inner = (member for node in program.graph.nodes for body in node.bodies() for member in body.walk())
        if dense := [node.name for node in inner if node.op.startswith("MutableDenseHashTable")]:
            raise UnsupportedError(f"cannot decompile the dense table {dense[0]!r}, which a branch or a loop makes")

    def placeholder(self, value: Value, name: Code | None) -> Code:
        source = self._program.cut.graph.by_name[value.node.name]
        shape = Code("None") if value.shape.dims is None else attribute(value.shape)
        if source.op == "PlaceholderWithDefault":
            default = self._weights.tensor(source.inputs[0].node.attrs["value"], source.name)
            return call("tf.placeholder_with_default", default, shape, name=name)
        return call("tf.placeholder", attribute(value.dtype), *[shape] * (value.shape.dims is not None), name=name)

    def _held(self, node: Node) -> Any:
        return resource_of(node, self._program.cut.state)

    def has_value(self, node: Node) -> bool:
        return node.op in VARIABLE_OPS and getattr(self._held(node), "value", None) is not None

    def variable(self, node: Node, name: Code | None) -> Code:
        held = self._held(node)
        data = TensorData.of(held.value, held.dtype)
        is_fixed = node.attrs["shape"].is_static
        is_trainable = data.dtype.kind == "float" and (self._trainable is None or node.name in self._trainable)
        return call(
            "tf.Variable",
            self._weights.stored(data, node.name),
            trainable=None if is_trainable else _FALSE,
            use_resource=_TRUE if node.op == "VarHandleOp" else None,
            shape=None if is_fixed else call("tf.TensorShape", Code("None")),
            validate_shape=None if is_fixed else _FALSE,
            name=name,
        )

    def lookup_table(self, node: Node) -> Code | None:
        """Return a `StaticHashTable`, if all that is done with the table is to look up keys with one default."""
        table, users = self._held(node), self._program.users[node.output()]
        if not table or not node.op.startswith("HashTable"):
            return None
        defaults = []
        for user in users:
            if user is not None and user.op.startswith("LookupTableFind") and user.inputs[2].node.op == "Const":
                defaults.append(user.inputs[2].node.attrs["value"])
            elif user is None or not any(user.bodies()):
                return None
        if any(data.shape or data.array.item() != defaults[0].array.item() for data in defaults) or not defaults:
            return None
        initializer = call("tf.lookup.KeyValueTensorInitializer", *self._entries(node, table))
        return call("tf.lookup.StaticHashTable", initializer, self._weights.tensor(defaults[0], node.name))

    def filling(self, node: Node, handle: Code) -> Code | None:
        """Return the statement that has `tf.tables_initializer()` fill a table."""
        if "HashTable" not in node.op or not (table := self._held(node)):
            return None
        keys, values = self._entries(node, table)
        load = call(f"tf.raw_ops.{loading_op(node, table)}", table_handle=handle, keys=keys, values=values)
        return call("tf.add_to_collection", Code("tf.GraphKeys.TABLE_INITIALIZERS"), load)

    def _entries(self, node: Node, table: Table) -> list[Code]:
        parts = zip(("keys", "values"), Table.export(table), (table.key_dtype, table.value_dtype), strict=True)
        return [
            self._weights.tensor(TensorData.of(array, dtype), f"{node.name}/{part}") for part, array, dtype in parts
        ]
