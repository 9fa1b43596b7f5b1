"""Write the Arrow batches that a job has gathered as one Parquet file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from thawgraph.errors import UnsupportedError

_ROW_GROUP_BYTES = 8 << 20
_MAX_BATCHES_IN_GROUP = 4096  # each costs memory, however few its rows


def write_parquet(spool: Path, path: Path) -> None:
    types: dict[str, Any] = {}
    for batch in _batches(spool):
        types = {field.name: _common(types.get(field.name, field.type), field.type) for field in batch.schema}
    schema = pa.schema(types.items())
    with pa.OSFile(str(path), "wb") as file, pq.ParquetWriter(file, schema) as writer:
        group, size = [], 0
        for batch in _batches(spool):
            try:
                group.append(pa.Table.from_batches([batch]).cast(schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise UnsupportedError(
                    f"a column's rank or type varies. Write JSON Lines, not Parquet ({error})"
                ) from None
            if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES or len(group) == _MAX_BATCHES_IN_GROUP:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _batches(spool: Path) -> Iterator[Any]:
    with open(spool, "rb") as file:
        while length := file.read(8):
            yield pa.ipc.open_stream(file.read(int.from_bytes(length, "little"))).read_next_batch()


def _common(a: Any, b: Any) -> Any:
    """Return a type that holds the values of both, which is text where they have nothing else in common."""
    if a == b or pa.null() in (a, b):
        return b if a == pa.null() else a
    if pa.types.is_list(a) and pa.types.is_list(b):
        return pa.list_(_common(a.value_type, b.value_type))
    if pa.types.is_signed_integer(a) and pa.types.is_signed_integer(b):
        return pa.int64()
    return pa.binary() if {a, b} == {pa.binary(), pa.string()} else pa.string()
