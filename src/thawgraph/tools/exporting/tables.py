"""Put the entries of lookup tables into the graph, so that it needs no vocabulary files."""

from __future__ import annotations

from thawgraph import dtypes
from thawgraph.ir.graph import Graph, Node, Value
from thawgraph.ops.tables.dense import DenseTable
from thawgraph.ops.tables.storage import Table
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.editing import add, add_constant


def add_table_loader(graph: Graph, node: Node, table: Table, unless: Value | None = None) -> Node:
    """Append a node that fills a table. It does not run where the tensor `unless` is true."""
    keys, values = Table.export(table)  # the entries, where a dense table would give its buckets
    entries = [
        add_constant(graph, f"{node.name}/keys", keys, table.key_dtype),
        add_constant(graph, f"{node.name}/values", values, table.value_dtype),
    ]
    if unless is not None:
        entries[0] = add(graph, f"{node.name}/if_empty", "Switch", [entries[0], unless], T=table.key_dtype).output(0)
    op = loading_op(node, table)
    return add(graph, f"{node.name}/load", op, [node.output(), *entries], Tin=table.key_dtype, Tout=table.value_dtype)


def loading_op(node: Node, table: Table) -> str:
    """A dense table imports only buckets, and TensorFlow refuses a graph in which it can see their shape."""
    return ("LookupTableInsert" if isinstance(table, DenseTable) else "LookupTableImport") + _version(node)


def _version(table: Node) -> str:
    return "V2" if table.op.endswith("V2") else ""


def with_embedded_tables(cut: Cut) -> Cut:
    """Return a cut whose tables fill themselves on the first run, so that it needs no initialiser."""
    cut = cut.copy()
    graph = cut.graph
    for node, table in cut.tables().items():
        readers = [reader for reader in graph.nodes if node.output() in reader.inputs or node in reader.controls]
        size = add(graph, f"{node.name}/size", "LookupTableSize" + _version(node), [node.output()]).output()
        zero = add_constant(graph, f"{node.name}/zero", 0, dtypes.int64)
        is_filled = add(graph, f"{node.name}/is_filled", "Greater", [size, zero], T=dtypes.int64).output()
        sides = add(graph, f"{node.name}/sides", "Switch", [is_filled, is_filled], T=dtypes.bool_)
        loaded = add(graph, f"{node.name}/loaded", "Identity", [sides.output(0)], T=dtypes.bool_)
        loaded.controls.append(add_table_loader(graph, node, table, unless=is_filled))
        ready = add(graph, f"{node.name}/ready", "Merge", [loaded.output(), sides.output(1)], T=dtypes.bool_, N=2)
        for reader in readers:
            reader.controls.append(ready)
    return cut
