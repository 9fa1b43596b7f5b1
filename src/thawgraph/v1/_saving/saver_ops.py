"""The nodes of a saver, under the names that TensorFlow gives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from thawgraph.v1._core.basics import group
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.graph import get_default_graph
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._saving.saveables import Saveable, SaveSpec
from thawgraph.v1._saving.state import SaverDef


def add_saver_ops(saveables: Sequence[Saveable], saver_def: Any, filename: str, reshape: bool) -> None:
    """Add the nodes in the current name scope, as `saver_def` asks, and put their names into it."""
    with get_default_graph().name_scope("filename") as scope:
        default = raw.PlaceholderWithDefault(convert(filename, name="input"), shape=(), name=scope)
    prefix = raw.PlaceholderWithDefault(default, shape=(), name="Const")
    specs = [spec for saveable in saveables for spec in saveable.specs]
    saved = _save(prefix, specs, saver_def.version == SaverDef.V2, saver_def.sharded)
    restored = _restore(prefix, saveables, specs, reshape)
    restore_all = group(group(restored, name="restore_shard") if saver_def.sharded else restored, name="restore_all")
    saver_def.filename_tensor_name, saver_def.save_tensor_name = prefix.name, saved.name
    saver_def.restore_op_name = restore_all.name


def _entries(specs: Sequence[SaveSpec]) -> tuple[Any, Any]:
    names, slices = (
        [text.encode() for text in texts] for texts in ((s.name for s in specs), (s.slice_spec for s in specs))
    )
    return np.array(names, object), np.array(slices, object)


def _save(prefix: Tensor, specs: Sequence[SaveSpec], is_v2: bool, sharded: bool) -> Tensor:
    """There is one device, and so one shard. In V2 its files are those of a saver that is not sharded."""
    tensors, saved = [spec.tensor for spec in specs], []
    if specs and is_v2:
        saved = [raw.SaveV2(prefix, *_entries(specs), tensors)]
    elif specs:
        file = raw.ShardedFilename(prefix, 0, 1) if sharded else prefix
        saved = [raw.SaveSlices(file, *_entries(specs), tensors, name="save")]
    with prefix.graph.control_dependencies(saved):
        if sharded and not is_v2:
            return raw.ShardedFilespec(prefix, 1)
        return raw.Identity(prefix, name=None if sharded else "control_dependency")


def _restore(prefix: Tensor, saveables: Sequence[Saveable], specs: Sequence[SaveSpec], reshape: bool) -> list[Any]:
    if not specs:
        return []
    tensors = iter(raw.RestoreV2(prefix, *_entries(specs), dtypes=[spec.tensor.dtype.base_dtype for spec in specs]))
    return [
        each.restore(
            [next(tensors) for _ in each.specs], [_shape(spec.tensor) for spec in each.specs] if reshape else None
        )
        for each in saveables
    ]


def _shape(tensor: Tensor) -> Any:
    return np.array(tensor.shape.as_list(), np.int32) if tensor.shape.is_fully_defined() else raw.Shape(tensor)
