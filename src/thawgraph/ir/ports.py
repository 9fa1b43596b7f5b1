"""The port string of an op: "values: N*T, axis: Tidx -> output: T".

A port's type is a dtype's name (`int64`), a type attribute (`T`), a list of one type (`N*T`), a list of
mixed types (`*Tin`), or a TF1 variable (`Ref(T)`). `handle` stands for the string by which old ops name
a table, queue or TensorArray; it travels as a resource here.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from thawgraph import dtypes
from thawgraph.dtypes import DType
from thawgraph.errors import InvalidGraphError

# TensorFlow keeps these names for the types of indices, axes and sizes, and allows them only integers.
_INDEX_TYPE_NAMES = (
    "Index TI Targmax Taxis Tblock_shape Tcrops Tdim Tidx Tindex Tindices Tk Tlabels Tlen Tmultiples Tnumsegments"
    " Tpaddings Tperm Tseed Tsegmentids Tshape Tshift Tsplits index_type shape_type"
)
INDEX_TYPE_ATTRS = frozenset(_INDEX_TYPE_NAMES.split())
_MAX_LENGTH = 1 << 20  # of a list port


class Port(NamedTuple):
    name: str
    dtype: DType | None = None
    type_attr: str = ""
    count_attr: str = ""
    types_attr: str = ""
    is_ref: bool = False

    @property
    def is_list(self) -> bool:
        return bool(self.count_attr or self.types_attr)

    def length(self, attrs: Mapping[str, Any]) -> int:
        if self.count_attr:
            return attrs[self.count_attr]
        return len(attrs[self.types_attr]) if self.types_attr else 1

    def dtypes(self, attrs: Mapping[str, Any]) -> list[DType]:
        if self.types_attr:
            return list(attrs[self.types_attr])
        return [self.dtype or attrs[self.type_attr]] * self.length(attrs)


def checked_attr(name: str, role: str, value: Any) -> Any:
    """Return the value of an attribute that gives a port its type, its length or its types."""
    if role == "types_attr":
        if isinstance(value, list | tuple) and all(isinstance(item, DType) for item in value):
            return tuple(value)
        wanted = "a list of types"
    elif role == "count_attr":
        if isinstance(value, int) and not isinstance(value, bool) and 0 <= value <= _MAX_LENGTH:
            return value
        wanted = f"a count from 0 to {_MAX_LENGTH}"
    elif isinstance(value, DType):
        return value
    else:
        wanted = "a type"
    raise InvalidGraphError(f"attribute {name!r} must be {wanted}, but is {value!r}")


def parse_ports(text: str) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
    """Return the input ports and the output ports."""
    inputs, outputs = (tuple(_parse_port(p) for p in side.split(",") if p.strip()) for side in text.split("->"))
    return inputs, outputs


def _parse_port(text: str) -> Port:
    name, kind = (part.strip() for part in text.split(":"))
    is_ref = kind.startswith("Ref(")
    count, star, kind = (kind[4:-1] if is_ref else kind).rpartition("*")
    if star and not count:
        return Port(name, types_attr=kind, is_ref=is_ref)
    if kind == "handle":
        return Port(name, dtypes.resource, count_attr=count)
    dtype = dtypes.from_name(kind)
    return Port(name, dtype, "" if dtype else kind, count, is_ref=is_ref)
