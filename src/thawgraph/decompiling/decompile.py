"""`thawgraph.decompile`."""

from __future__ import annotations

import dataclasses
import os
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from thawgraph.decompiling.program import Program
from thawgraph.decompiling.respelling import tensorflow_runs
from thawgraph.decompiling.script import OUR_IMPORT, TENSORFLOW_IMPORT, Script, write_script
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError, UnsupportedError
from thawgraph.formats import ModelSource
from thawgraph.formats.writing.folders import staging
from thawgraph.model.loading import as_model
from thawgraph.model.model import Model
from thawgraph.model.specs import TensorSpec, public_signature
from thawgraph.runtime.planning import planner
from thawgraph.runtime.session import Session
from thawgraph.runtime.state import FileAccess, State
from thawgraph.tools.arguments import as_list
from thawgraph.tools.bounds import sizes_within
from thawgraph.tools.exporting.check import Check, check
from thawgraph.tools.exporting.cut import Cut, Feeds
from thawgraph.tools.exporting.cutting import cut_model
from thawgraph.tools.exporting.freeze import with_plain_assets
from thawgraph.v1._core import settings
from thawgraph.v1._core.graph import Graph
from thawgraph.v1._data.lookup import tables_initializer
from thawgraph.v1._variables.listing import global_variables, global_variables_initializer


@dataclasses.dataclass(frozen=True)
class Decompiled:
    """What `decompile` wrote.

    Attributes:
        weights: the .npz file beside the script; None where every constant is in the source.
        inputs: by key and in order, under the tensor names of the rebuilt graph; so too `outputs`.
        constants: the values at which tensors were fixed, by name.
        missing_in_tensorflow: the ops in the script that TensorFlow itself does not run.
        check: how the script's outputs compared with the source's. Printing it gives a sentence.
    """

    path: Path
    weights: Path | None
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]
    constants: Mapping[str, Array]
    missing_in_tensorflow: tuple[str, ...]
    check: Check


def decompile(
    model: Model | ModelSource,
    out: str | os.PathLike[str],
    inputs: str | Sequence[str] | None = None,
    fetches: str | Sequence[str] | None = None,
    *,
    constants: Mapping[str, Any] | None = None,
    tensorflow: bool = False,
    sample: Mapping[str, Any] | None = None,
) -> Decompiled:
    """Write a model as Python source, with its weights beside it, and check the result against it.

    Args:
        model: a loaded model, or anything that `load` takes.
        out: a name that ends in .py. The weights get the same name, with .npz.
        inputs: the keys or tensor names at which to cut, in order. By default, the model's inputs.
        fetches: those to compute, in order. By default, the model's outputs.
        constants: values at which to fix inputs or other tensors, such as `{"is_training": False}`.
        tensorflow: have the script import TensorFlow in place of `thawgraph.v1`.
        sample: the input on which to check. What it lacks is generated.
    """
    script_path(out)
    model = as_model(model)
    cut = cut_model(model, as_list(inputs), as_list(fetches), constants)
    return decompile_cut(model, cut, out, tensorflow=tensorflow, sample=sample)


def script_path(out: str | os.PathLike[str]) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(out)))
    if path.suffix != ".py":
        raise InvalidArgumentError(f"cannot decompile to {os.fspath(out)!r}. Name a file that ends in .py")
    if folders := [file for file in (path, path.with_suffix(".npz")) if file.is_dir()]:
        raise InvalidArgumentError(f"{folders[0]} is a folder. Choose another name")
    return path


def decompile_cut(
    model: Model, cut: Cut, out: str | os.PathLike[str], *, tensorflow: bool, sample: Mapping[str, Any] | None
) -> Decompiled:
    """Nothing is left behind unless it passes the check."""
    path = script_path(out)
    listed = model._stored.collections.get("trainable_variables")
    trainable = None if listed is None else {name.partition(":")[0] for name in listed}
    with sizes_within(cut.state.limits), staging(path) as draft:
        with planner(cut.state.limits):
            program = Program(cut := with_plain_assets(cut))
        try:
            for reserves_all in (False, True):  # the second is plainer to TensorFlow, and less so to a reader
                script = write_script(program, path, trainable, reserves_all)
                _save_data(script, draft)
                if (rebuilt := _Rebuilt(script, draft, cut)).has_names(program):
                    break
            else:
                raise UnsupportedError("the script does not give the inputs and outputs their names")
        except (RecursionError, IndentationError):
            raise UnsupportedError("the model's branches and loops nest deeper than Python allows") from None
        result = check(cut, rebuilt.run, sample)
        source = script.source.replace(OUR_IMPORT, TENSORFLOW_IMPORT, 1) if tensorflow else script.source
        draft.write_text(source, encoding="ascii")
    if result.input is None:
        warnings.warn(str(result), stacklevel=3)
    signature = public_signature(cut.signature)
    inputs, outputs = (
        {key: dataclasses.replace(spec, name=tensors[key].name) for key, spec in specs.items()}
        for specs, tensors in ((signature.inputs, rebuilt.inputs), (signature.outputs, rebuilt.outputs))
    )
    missing = sorted(op for op in {node.op for node in program.graph.walk()} if not tensorflow_runs(op))
    weights = Path(out).with_suffix(".npz") if script.weights.arrays else None
    return Decompiled(Path(out), weights, inputs, outputs, cut.constants, tuple(missing), result)


def _save_data(script: Script, draft: Path) -> None:
    if script.weights.arrays:
        script.weights.write(draft.with_suffix(".npz"))
    for name, file in script.assets.items():
        shutil.copyfile(file, draft.with_name(name))


class _Rebuilt:
    """The graph that a script builds."""

    def __init__(self, script: Script, path: Path, cut: Cut) -> None:
        self._cut, self._folder = cut, path.parent
        namespace: dict[str, Any] = {"__name__": "decompiled", "__file__": str(path)}
        code, before = compile(script.source, path.name, "exec"), dataclasses.replace(settings.current)
        try:
            with Graph().as_default() as self._graph:
                exec(code, namespace)
                self.inputs, self.outputs = namespace["build"]()
                self._initializers = [global_variables_initializer().name, tables_initializer().name]
                self._variables = {variable.op.name for variable in global_variables()}
        except (AttributeError, TypeError, ValueError) as error:
            raise UnsupportedError(f"the decompiled source does not build: {error}") from error
        finally:
            vars(settings.current).update(vars(before))  # the script asks for TensorFlow 1's behaviour

    def has_names(self, program: Program) -> bool:
        pairs = [(self.inputs[key], value) for key, value in program.inputs.items()]
        pairs += [(self.outputs[key], value) for key, value in program.outputs.items()]
        if any(tensor.name != f"{program.pinned[value.node]}:{value.index}" for tensor, value in pairs):
            return False
        return self._variables <= set(program.pinned.values())

    def run(self, feeds: Feeds) -> Sequence[Any]:
        """A `tf.Session` would let the graph touch any file. It is still the model's, so it may do no more."""
        files = self._cut.state.files
        access = FileAccess([*files._own_folders, self._folder], list(files._own_files), files._allowed)
        session = Session(self._graph._ir, self._cut.options, State(access, self._cut.state.limits))
        session.run([f"^{name}" for name in self._initializers], {})
        fetches = [self.outputs[key].name for key in self._cut.outputs]
        return session.run(fetches, {self.inputs[key].name: array for key, array in feeds.items()})
