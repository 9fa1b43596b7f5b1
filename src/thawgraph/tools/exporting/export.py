"""`thawgraph.export`."""

from __future__ import annotations

import dataclasses
import importlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, cast

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.formats import ModelSource
from thawgraph.formats.files import names_in
from thawgraph.formats.writing.folders import staging
from thawgraph.model.loading import as_model
from thawgraph.model.model import Model
from thawgraph.model.specs import TensorSpec, public_signature
from thawgraph.runtime.planning import planner
from thawgraph.tools.arguments import as_list
from thawgraph.tools.bounds import sizes_within
from thawgraph.tools.exporting.check import TOLERANCE, Check, check
from thawgraph.tools.exporting.cut import Cut, Feeds
from thawgraph.tools.exporting.cutting import cut_model
from thawgraph.tools.exporting.freeze import frozen
from thawgraph.tools.exporting.shapes import reshaped
from thawgraph.tools.exporting.simplify import simplified

# The module of each format, by the suffix of the file. Any other name is a folder.
_FORMATS = {".pb": "graph_file", ".pbtxt": "graph_file", ".onnx": "onnx_file"}
_FOLDER_FORMAT = "saved_model"
_SAVED_MODEL_PARTS = {"saved_model.pb", "saved_model.pbtxt", "variables", "assets"}


class Format(Protocol):
    """What a format's module holds.

    It may also set its own `TOLERANCE` for the check, ask for a second one with `CHECKS_ANOTHER_BATCH`, and have
    `prepared(cut, sample)`, which returns the cut with the signature that the format can give it.
    """

    NAME: str
    FREEZES: bool  # whether `write` is handed a cut without variables

    def write(self, cut: Cut, path: Path) -> None:
        """Make `path`. It lies in an empty folder, and all that is made there moves to its place after the check."""

    def opened(self, cut: Cut, path: Path) -> Callable[[Feeds], Sequence[Any]]:
        """Read what was written. Return a function from feeds by key to the outputs in order."""


@dataclasses.dataclass(frozen=True)
class Export:
    """What `export` wrote.

    Attributes:
        inputs: by key and in order, as `load` will show them; so too `outputs`.
        constants: the values at which tensors were fixed, by name.
        check: how the outputs compared with the source's. Printing it gives a sentence.
    """

    path: Path
    format: str
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]
    constants: Mapping[str, Array]
    check: Check


def export(
    model: Model | ModelSource,
    out: str | os.PathLike[str],
    inputs: str | Sequence[str] | None = None,
    fetches: str | Sequence[str] | None = None,
    *,
    constants: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    lift_batch: bool = False,
    simplify: bool = False,
    sample: Mapping[str, Any] | None = None,
) -> Export:
    """Write a model, with its variables and tables as they are now, and check the result against it.

    Args:
        model: a loaded model, or anything that `load` takes.
        out: a name that ends in .pb or .pbtxt for a frozen graph, or in .onnx; or a folder for a SavedModel.
        inputs: the keys or tensor names at which to cut, in order. By default, the model's inputs.
        fetches: those to compute, in order. By default, the model's outputs.
        constants: values at which to fix inputs or other tensors, such as `{"is_training": False}`.
        shapes: the shapes that inputs are to declare, with None for a size that stays open.
        lift_batch: free a batch size that is baked into the model.
        simplify: inline calls, fold constants, and remove identities and branches that are never taken.
        sample: the input on which to check. What it lacks is generated.
    """
    model = as_model(model)
    format_of(out, model)
    cut = cut_model(model, as_list(inputs), as_list(fetches), constants)
    return write_cut(reshaped(cut, shapes or {}, lift_batch, sample or {}), out, simplify=simplify, sample=sample)


def write_cut(
    cut: Cut, out: str | os.PathLike[str], *, simplify: bool = False, sample: Mapping[str, Any] | None = None
) -> Export:
    """Write a cut in the format that `out` names. Nothing is left behind unless it passes the check."""
    form, path = format_of(out), Path(os.path.abspath(os.path.expanduser(out)))
    with planner(cut.state.limits):
        cut = frozen(cut) if form.FREEZES else cut
        cut = simplified(cut) if simplify else cut
    tolerance, rebatches = getattr(form, "TOLERANCE", TOLERANCE), getattr(form, "CHECKS_ANOTHER_BATCH", False)
    with sizes_within(cut.state.limits), staging(path) as draft:
        cut = form.prepared(cut, sample or {}) if hasattr(form, "prepared") else cut
        form.write(cut, draft)
        result = check(cut, form.opened(cut, draft), sample, tolerance, rebatches)
    if result.input is None:
        warnings.warn(str(result), stacklevel=3)
    signature = public_signature(cut.signature)
    return Export(Path(out), form.NAME, signature.inputs, signature.outputs, cut.constants, result)


def format_of(out: str | os.PathLike[str], source: Model | None = None) -> Format:
    """Return the format that a name stands for. Refuse a place where writing would destroy something else."""
    path = Path(os.path.expanduser(out))
    is_folder = os.fspath(out).endswith(("/", os.sep)) or path.suffix.lower() not in _FORMATS
    # A version, as in "model-1.2", is no suffix.
    if is_folder and path.suffix[1:2].isalpha() and not os.fspath(out).endswith(("/", os.sep)) and not path.is_dir():
        raise InvalidArgumentError(
            f"cannot export to a {path.suffix} file. Name a {' or '.join(_FORMATS)} file, "
            "or a folder for a SavedModel; end it with a slash if its name has a dot"
        )
    own = (source._stored.path, source._stored.folder) if source else ()
    if path.exists() and any(file and file.exists() and path.samefile(file) for file in own):
        raise InvalidArgumentError(f"{path} is the model itself. Export to another name")
    if path.exists() and path.is_dir() != is_folder:
        raise InvalidArgumentError(f"{path} exists, and is {'not ' * is_folder}a folder. Choose another name")
    held = set(names_in(path)) if is_folder else set()
    if held and not (held <= _SAVED_MODEL_PARTS and held & {"saved_model.pb", "saved_model.pbtxt"}):
        raise InvalidArgumentError(f"the folder {path} holds files that an export would destroy. Name a new one")
    module = _FOLDER_FORMAT if is_folder else _FORMATS[path.suffix.lower()]
    return cast("Format", importlib.import_module(f"{__package__}.{module}"))
