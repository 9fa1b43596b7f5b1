"""`thawgraph.obfuscate` and `thawgraph.clean`, for graphs and for Python source."""

from __future__ import annotations

import dataclasses
import os
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thawgraph.errors import InvalidArgumentError, ThawgraphError, UnsupportedError
from thawgraph.formats import ModelSource
from thawgraph.formats.writing import write_by_rename
from thawgraph.model.loading import as_model
from thawgraph.model.model import Model
from thawgraph.tools.arguments import as_list
from thawgraph.tools.renaming.maps import read_map, writing_map

if TYPE_CHECKING:
    from thawgraph.tools.exporting.check import Check

_Path = str | os.PathLike[str]
_Names = str | Sequence[str] | None
_GRAPH, _SOURCE = "graph", "Python file"


@dataclasses.dataclass(frozen=True)
class Rewritten:
    """What `obfuscate` or `clean` wrote.

    Attributes:
        renamed: how many inner nodes, or variables, have new names.
        kept: the nodes or variables that keep their names, each with the reason.
        junk: how many nodes, or pieces of source, were added or removed.
        mended: how many repairs `clean` made to source.
        rows: the size of a data set of pairs.
        checks: for a graph, how the outputs compared with the source's, by signature. Each prints as a sentence.
    """

    path: Path
    renamed: int = 0
    kept: Mapping[str, str] = dataclasses.field(default_factory=dict)
    junk: int = 0
    mended: int = 0
    rows: int = 0
    checks: Mapping[str, Check] = dataclasses.field(default_factory=dict)


def obfuscate(
    model: Model | ModelSource,
    out: _Path,
    inputs: _Names = None,
    fetches: _Names = None,
    *,
    seed: int = 0,
    junk: bool | None = None,
    map: _Path | None = None,
    sample: Mapping[str, Any] | None = None,
    rename_public: bool = False,
    pairs: bool = False,
    variants: int = 3,
) -> Rewritten:
    """Write a model or a Python file under look-alike names. This hides meaning; it prevents no copying.

    Args:
        model: a loaded model, anything that `load` takes, or a .py file; with `pairs`, a folder of those.
        out: a .pb or .pbtxt file, or a folder for a SavedModel; a .py file; with `pairs`, .jsonl or .parquet.
        inputs: the keys or tensor names that are fed, and keep their names. By default, the model's inputs.
        fetches: likewise, the outputs and operations. What they do not need is left out.
        seed: the same seed gives the same bytes.
        junk: add code that does nothing. By default, to source and not to a graph.
        map: where to write the map with which `clean` undoes this.
        sample: the input on which a graph is checked. What it lacks is generated.
        rename_public: also rename the parameters of public functions, which breaks keyword callers in other files.
        pairs: write a data set of functions, with the columns `obfuscated_code` and `clean_code`.
        variants: how many rows each function gets there.
    """
    map_path = _map_path(map, model, out)
    if pairs:
        _refuse("a data set of pairs", inputs=inputs, fetches=fetches, sample=sample, map=map)
        if not isinstance(model, str | os.PathLike) or variants < 1:
            raise InvalidArgumentError("pairs need the path of a folder of Python files, and one variant or more")
        from thawgraph.pysource.pairs import write_pairs

        rows = write_pairs(_path(model), _path(out), seed=seed, variants=variants, junk=junk is not False)
        return Rewritten(Path(out), rows=rows)
    if path := source_file(model):
        _refuse("Python source", inputs=inputs, fetches=fetches, sample=sample)
        return _obfuscate_source(path, _path(out), map_path, seed, junk is not False, rename_public)
    _refuse("a graph", rename_public=rename_public)
    from thawgraph.tools.renaming.graphs import rewrite_model
    from thawgraph.tools.renaming.hiding import Hider

    hider = Hider(seed, bool(junk))
    written = rewrite_model(
        _loaded(model, map_path),
        out,
        hider,
        as_list(inputs),
        as_list(fetches),
        sample,
        alongside=lambda: writing_map(map_path, _GRAPH, hider.map),
    )
    return Rewritten(Path(out), written.nodes - hider.junk, _ends(written.kept), hider.junk, checks=written.checks)


def clean(
    model: Model | ModelSource,
    out: _Path,
    inputs: _Names = None,
    fetches: _Names = None,
    *,
    map: _Path | None = None,
    sample: Mapping[str, Any] | None = None,
    keep_names: bool = False,
) -> Rewritten:
    """Write a model or a Python file without its junk, and under readable names.

    Args:
        model: a loaded model, anything that `load` takes, or a .py file. It need not come from `obfuscate`.
        out: as for `obfuscate`; so too `inputs`, `fetches` and `sample`.
        map: the map that `obfuscate` wrote. With it, exactly the junk goes and exactly the old names return.
        keep_names: only remove junk from a graph.
    """
    map_path = _map_path(map, model, out)
    if path := source_file(model):
        _refuse("Python source", inputs=inputs, fetches=fetches, sample=sample, keep_names=keep_names)
        return _clean_source(path, _path(out), map_path)
    from thawgraph.tools.renaming.graphs import rewrite_model
    from thawgraph.tools.renaming.hiding import MAP_FIELDS, Restorer
    from thawgraph.tools.renaming.roles import RoleNamer

    editor: Restorer | RoleNamer = RoleNamer(keep_names=keep_names)
    if map_path:
        _refuse("cleaning with a map", keep_names=keep_names)
        editor = Restorer(read_map(map_path, _GRAPH, MAP_FIELDS), str(map_path))
    written = rewrite_model(_loaded(model), out, editor, as_list(inputs), as_list(fetches), sample, tidy=not map_path)
    renamed = 0 if keep_names else written.nodes
    return Rewritten(Path(out), renamed, _ends(written.kept), editor.junk + written.removed, checks=written.checks)


def source_file(model: Model | ModelSource) -> Path | None:
    """Return the path where it is that of Python source."""
    return _path(model) if isinstance(model, str | os.PathLike) and _is_python(Path(model)) else None


def _obfuscate_source(path: Path, out: Path, map_path: Path | None, seed: int, junk: bool, public: bool) -> Rewritten:
    from thawgraph.pysource.obfuscation import Obfuscator
    from thawgraph.pysource.text import read_source

    text, encoding = read_source(path)
    _check_source_target(path, out)
    with _about(path):
        obfuscator = Obfuscator(text, public=public)
        result = obfuscator.variant(random.Random(seed), junk=junk)
        kept = obfuscator.source.reasons()
    with writing_map(map_path, _SOURCE, result.map), write_by_rename(out) as draft:
        draft.write_bytes(result.text.encode(encoding))
    return Rewritten(out, len(result.map["names"]), kept, result.junk)


def _clean_source(path: Path, out: Path, map_path: Path | None) -> Rewritten:
    from thawgraph.pysource.cleaning import clean_text
    from thawgraph.pysource.obfuscation import MAP_FIELDS, restore
    from thawgraph.pysource.text import read_source

    text, encoding = read_source(path)
    _check_source_target(path, out)
    if map_path:
        content = read_map(map_path, _SOURCE, MAP_FIELDS)
        if (cleaned := restore(text, content)) is None:
            raise InvalidArgumentError(
                f"the map {map_path} was not made with {path}, or one of them has changed since. Clean without it"
            )
        report = Rewritten(out, len(content["names"]), junk=len(content["junk"]))
    else:
        with _about(path):
            result = clean_text(text)
        cleaned, report = result.text, Rewritten(out, result.renamed, junk=result.junk, mended=result.mended)
    with write_by_rename(out) as draft:
        draft.write_bytes(cleaned.encode(encoding))
    return report


@contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except ThawgraphError as error:
        error.args = (f"{path}: {error}",)
        raise
    except RecursionError:
        raise UnsupportedError(f"{path} is nested too deeply for LibCST. Split its longest expression") from None


def _is_python(path: Path) -> bool:
    return path.suffix.lower() in (".py", ".pyw") and not path.is_dir()


def _check_source_target(source: Path, out: Path) -> None:
    if out.exists() and out.samefile(source):
        raise InvalidArgumentError(f"{out} is the source itself. Write to another name")
    if out.suffix.lower() in (".pb", ".pbtxt", ".jsonl", ".parquet"):
        raise InvalidArgumentError(f"cannot write Python source to {out}. Name a .py file, or ask for pairs")


def _map_path(given: _Path | None, model: Model | ModelSource, out: _Path) -> Path | None:
    if given is None:
        return None
    path = _path(given)
    if path.resolve().is_relative_to(_path(out).resolve()):
        raise InvalidArgumentError(f"the map {path} must lie outside the result, which it would give away")
    if isinstance(model, str | os.PathLike) and path.resolve() == _path(model).resolve():
        raise InvalidArgumentError(f"{path} cannot be both the source and the map. Give the map another name")
    return path


def _loaded(model: Model | ModelSource, written: Path | None = None) -> Model:
    model = as_model(model)
    if written and written.exists() and model._stored.path and written.samefile(model._stored.path):
        raise InvalidArgumentError(f"{written} cannot be both the model and the map. Give the map another name")
    return model


def _refuse(subject: str, **options: object) -> None:
    if given := [name for name, value in options.items() if value]:
        raise InvalidArgumentError(f"{given[0]} does not apply to {subject}. Leave it out")


def _path(path: _Path) -> Path:
    return Path(os.path.expanduser(path))


def _ends(names: Sequence[str]) -> dict[str, str]:
    return dict.fromkeys(names, "it is an input or an output")
