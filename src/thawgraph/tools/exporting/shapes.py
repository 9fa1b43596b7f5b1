"""Fix or lift the shapes of a cut's inputs."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from thawgraph.errors import InvalidArgumentError, UnknownNameError
from thawgraph.shapes import UNKNOWN, Shape
from thawgraph.tools.exporting.cut import Cut
from thawgraph.tools.exporting.cutting import cut_model
from thawgraph.tools.exporting.editing import become


def reshaped(cut: Cut, shapes: Mapping[str, Sequence[int | None]], lift_batch: bool, sample: Mapping[str, Any]) -> Cut:
    if lift_batch:
        cut = _with_open_batch(cut, {input_key(cut, name): value for name, value in sample.items()})
    return _with_shapes(cut, shapes) if shapes else cut


def _with_open_batch(cut: Cut, sample: Mapping[str, Any]) -> Cut:
    """Return a cut that takes any batch size. `Model.lift_batch` checks it, and it is the source from then on."""
    lifted = cut.model().lift_batch(sample)
    fetches = [*cut.signature.outputs, *(f"^{node.name}" for node in cut.graph.targets)]
    opened = cut_model(lifted, list(cut.signature.inputs), fetches)
    opened.state.assets |= cut.state.assets  # with those that only variables name
    return dataclasses.replace(opened, constants=cut.constants, signature_key=cut.signature_key)


def _with_shapes(cut: Cut, shapes: Mapping[str, Sequence[int | None]]) -> Cut:
    """Return a cut whose inputs declare these shapes, in which None or -1 leaves a size open."""
    cut = cut.copy()
    infos = dict(cut.signature.inputs)
    for name, sizes in shapes.items():
        key = input_key(cut, name)
        if not all(size is None or (isinstance(size, numbers.Integral) and size >= -1) for size in sizes):
            raise InvalidArgumentError(f"the shape of {name!r} must list sizes or None, but is {sizes!r}")
        shape = Shape(UNKNOWN if size is None or size < 0 else int(size) for size in sizes)
        if not infos[key].shape.admits(shape):
            raise InvalidArgumentError(
                f"{name!r} has the shape {infos[key].shape}, which does not allow {shape}. "
                "To change a batch size, lift it as well; for another size, leave that axis open"
            )
        become(cut.inputs[key].node, "Placeholder", dtype=infos[key].dtype, shape=shape)
        infos[key] = dataclasses.replace(infos[key], shape=shape)
    cut.signature = dataclasses.replace(cut.signature, inputs=infos)
    cut.prune()
    cut.infer_outputs()
    return cut


def input_key(cut: Cut, name: str) -> str:
    """Return the key of the input that has this key or tensor name."""
    keys = {info.name.removesuffix(":0"): key for key, info in cut.signature.inputs.items()}
    keys |= {key: key for key in cut.signature.inputs}
    if (key := keys.get(name, keys.get(name.removesuffix(":0")))) is None:
        raise UnknownNameError(f"{name!r} is not among the inputs, which are {list(cut.signature.inputs)}")
    return key
