"""Printing from inside a run."""

from __future__ import annotations

import pprint
import sys
from collections.abc import Sequence
from typing import Any

from thawgraph.v1._core import nest
from thawgraph.v1._core.conversion import is_tensor
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Operation, Tensor
from thawgraph.v1._ops.families import one_op
from thawgraph.v1._ops.strings import format_

timestamp = one_op("Timestamp", "", "Return the time of the run, in seconds since 1970.")

_SLOT = "\x01"  # stands for a tensor in the template


def print_through(
    input_: Any,
    data: Sequence[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Return `input_`, and print `data` to standard error whenever it is computed."""
    return raw.Print(input_, data, message=message, first_n=first_n, summarize=summarize, name=name)


class _Slot:
    def __repr__(self) -> str:
        return _SLOT


def print_(*inputs: Any, **kwargs: Any) -> Operation:
    """Return an operation that prints values. Takes `output_stream=`, `summarize=`, `sep=`, `end=` and `name=`."""
    if unknown := kwargs.keys() - {"output_stream", "summarize", "sep", "end", "name"}:
        raise ValueError(f"tf.print does not take {', '.join(sorted(unknown))}")
    stream = kwargs.get("output_stream", sys.stderr)
    if stream not in (sys.stdout, sys.stderr) and not (isinstance(stream, str) and stream.startswith("file://")):
        raise ValueError(f"output_stream must be sys.stdout, sys.stderr or 'file://PATH', not {stream!r:.60}")
    stream = "stdout" if stream is sys.stdout else "stderr" if stream is sys.stderr else stream
    tensors: list[Tensor] = []

    def template(item: Any) -> str:
        if isinstance(item, str):
            return item
        parts = nest.flatten(item, expand_composites=True)
        tensors.extend(filter(is_tensor, parts))
        return pprint.pformat(nest.map_structure(slots, item))

    def slots(leaf: Any) -> Any:
        if hasattr(leaf, "_components"):
            return [_Slot() for _ in leaf._components()]
        return _Slot() if is_tensor(leaf) else leaf

    text = format_(kwargs.get("sep", " ").join(map(template, inputs)), tensors, _SLOT, kwargs.get("summarize", 3))
    return raw.PrintV2(text, output_stream=stream, end=kwargs.get("end", "\n"), name=kwargs.get("name"))
