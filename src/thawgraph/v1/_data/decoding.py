"""Ops that read and write files, and that turn strings into tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.families import one_op

read_file = one_op("ReadFile", "filename", "Return the contents of a file as one string.")
write_file = one_op("WriteFile", "filename contents", "Write a string to a file, making its folder if need be.")
matching_files = one_op("MatchingFiles", "pattern", "Return the sorted names of the files that match any pattern.")
serialize_tensor = one_op("SerializeTensor", "tensor", "Return a tensor as a serialised `TensorProto`.")
parse_tensor = one_op("ParseTensor", "serialized | out_type", "Return the tensor in a serialised `TensorProto`.")
decode_compressed = one_op("DecodeCompressed", "bytes", "Inflate each string.", compression_type="")
decode_json_example = one_op("DecodeJSONExample", "json_examples", "Serialise each `Example` that is given as JSON.")


def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
) -> list[Tensor]:
    """Return a tensor for each column. Its default gives its type; an empty default makes it required."""
    if select_cols is not None:
        if list(select_cols) != sorted(set(select_cols)) or min(select_cols, default=0) < 0:
            raise ValueError(f"select_cols must rise from zero or more, but is {select_cols}")
        if len(select_cols) != len(record_defaults):
            raise ValueError("select_cols and record_defaults must have one length")
    settings = {"field_delim": field_delim, "use_quote_delim": use_quote_delim, "na_value": na_value}
    return raw.DecodeCSV(records, list(record_defaults), select_cols=select_cols, name=name, **settings)


def decode_raw(
    input_bytes: Any = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: str | None = None,
    bytes: Any = None,
) -> Tensor:
    """Read each string as a vector of numbers."""
    if (input_bytes is None) == (bytes is None) or out_type is None:
        raise ValueError("decode_raw needs input_bytes and out_type")
    strings = bytes if input_bytes is None else input_bytes
    return raw.DecodeRaw(strings, out_type=out_type, little_endian=little_endian, name=name)
