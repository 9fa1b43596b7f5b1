"""What a model shows of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thawgraph.formats.stored_model import SignatureInfo, TensorInfo
from thawgraph.shapes import UNKNOWN, Shape


@dataclass(frozen=True)
class TensorSpec:
    """One input or output.

    Attributes:
        name: the tensor's name in the graph, such as "x:0".
        dtype: the NumPy type of its arrays (`object` for strings), or None where the file does not tell.
        shape: its sizes, with None for any that may vary; None where even the rank is unknown.
        default: what `predict` feeds where the caller leaves this input out; None where it is required.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None
    default: Any = field(default=None, compare=False)


@dataclass(frozen=True)
class Signature:
    """Inputs and outputs by their keys, and the method name that TensorFlow Serving goes by."""

    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]
    method: str = ""


def flatten(tensors: Mapping[str, TensorInfo]) -> dict[str, str]:
    """Map keys to tensor names. The parts of a sparse or ragged tensor get the keys "key/part"."""
    names = {}
    for key, info in tensors.items():
        names.update({f"{key}/{part}": name for part, name in info.components.items()} or {key: info.name})
    return names


def public_shape(shape: Shape) -> tuple[int | None, ...] | None:
    return None if shape.dims is None else tuple(size if isinstance(size, int) else None for size in shape)


def shape_of(spec: TensorSpec) -> Shape:
    return Shape(None if spec.shape is None else (UNKNOWN if size is None else size for size in spec.shape))


def public_signature(info: SignatureInfo) -> Signature:
    def specs(tensors: Mapping[str, TensorInfo], defaults: Mapping[str, Any]) -> dict[str, TensorSpec]:
        found = {}
        for key, name in flatten(tensors).items():
            if (whole := tensors.get(key)) is None:
                found[key] = TensorSpec(name, None, None)
                continue
            dtype = None if whole.dtype.kind == "unknown" else whole.dtype.numpy
            found[key] = TensorSpec(name, dtype, public_shape(whole.shape), defaults.get(key))
        return found

    defaults = {key: data.array.copy() for key, data in info.defaults.items()}
    return Signature(specs(info.inputs, defaults), specs(info.outputs, {}), info.method)
