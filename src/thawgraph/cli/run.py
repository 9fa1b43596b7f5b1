"""`thawgraph run`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thawgraph.cli.call import prepare_call
from thawgraph.cli.inputs import read_text
from thawgraph.cli.text import counted, plan_lines, show, show_json, type_name
from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError

_DEFAULT_TOP_K = 5
_MAX_SHOWN_VALUES = 60
_MAX_SHOWN_ROWS = 20
_MAX_SHOWN_CHARACTERS = 80


def main(arguments: argparse.Namespace) -> None:
    if arguments.output and not arguments.output.lower().endswith(".npz"):
        raise InvalidArgumentError(f"{arguments.output} must end in .npz. For JSON, use --json and redirect it")
    labels = read_text(Path(arguments.labels)).rstrip().splitlines() if arguments.labels else None
    model, fetches, feeds = prepare_call(arguments, generates=arguments.random)
    results = dict(zip(fetches, model.run(fetches, feeds), strict=True))
    arrays = {name: _portable(result) for name, result in results.items() if result is not None}
    if arguments.output:
        from thawgraph.formats.writing.arrays import write_npz

        write_npz(Path(arguments.output), arrays)
    k = arguments.top_k or (_DEFAULT_TOP_K if arguments.labels else 0)
    tops = _tops(arrays, k, labels) if k else {}
    plan = None
    if arguments.explain:
        from thawgraph.model.dry_run import feed_facts
        from thawgraph.tools.explain import explain

        plan = explain(model, fetches, {name: feed_facts(feed) for name, feed in feeds.items()})
    if arguments.json:
        outputs = {name: tops.get(name) or array.tolist() for name, array in arrays.items()}
        show_json({"outputs": outputs, **({"plan": plan} if plan else {})})
        return
    for name in results:
        show(_lines(name, arrays[name], tops.get(name)) if name in arrays else [f"{name}: done"])
    if plan:
        show(["", *plan_lines(plan)])
    if arguments.output:
        show([f"Wrote {arguments.output}: {counted(len(arrays), 'tensor')}"])


def _portable(array: Array) -> Array:
    return array.astype(np.float32) if array.dtype.kind == "V" else array  # bfloat16, which NumPy alone cannot read


def _tops(arrays: Mapping[str, Array], k: int, labels: Sequence[str] | None) -> dict[str, list[list[dict[str, Any]]]]:
    scores = {name: a for name, a in arrays.items() if a.dtype.kind in "fu" and a.ndim and a.size and a.shape[-1] > 1}
    if not scores:
        raise InvalidArgumentError(f"--top-k needs an output with a score for each class, but got {_shapes(arrays)}")
    labelled = {name: a for name, a in scores.items() if labels is None or len(labels) == a.shape[-1]}
    if not labelled:
        raise InvalidArgumentError(
            f"the labels file has {counted(len(labels or ()), 'line')}, but the scores are {_shapes(scores)}. "
            "It needs a line for each class, including any background class"
        )
    return {name: [_top(row, k, labels) for row in a.reshape(-1, a.shape[-1])] for name, a in labelled.items()}


def _shapes(arrays: Mapping[str, Array]) -> str:
    return ", ".join(f"{name!r} {_type_text(array)}" for name, array in arrays.items())


def _top(row: Array, k: int, labels: Sequence[str] | None) -> list[dict[str, Any]]:
    best = np.argsort(-row.astype(float), kind="stable")[:k].tolist()
    return [{"class": i, **({"label": labels[i].strip()} if labels else {}), "score": row[i].item()} for i in best]


def _type_text(array: Array) -> str:
    return f"{type_name(array.dtype)}{list(array.shape)}"


def _lines(name: str, array: Array, top: list[list[dict[str, Any]]] | None) -> Iterator[str]:
    heading = f"{name}: {_type_text(array)}"
    if top:
        yield heading
        for index, row in enumerate(top[:_MAX_SHOWN_ROWS]):
            entries = (f"{entry.get('label', entry['class'])} ({entry['score']:.4g})" for entry in row)
            yield f"  {f'row {index}: ' * (len(top) > 1)}{', '.join(entries)}"
        if len(top) > _MAX_SHOWN_ROWS:
            yield f"  and {counted(len(top) - _MAX_SHOWN_ROWS, 'more row')}; --json prints them all"
        return
    if array.size > _MAX_SHOWN_VALUES and array.dtype.kind in "iuf":
        with np.errstate(all="ignore"):
            heading += f", min {array.min():.6g}, mean {array.mean(dtype=float):.6g}, max {array.max():.6g}"
    yield heading
    shown = array if array.ndim < 3 or array.size <= _MAX_SHOWN_VALUES else array.ravel()
    text = np.array2string(shown, 118, 6, separator=", ", threshold=_MAX_SHOWN_VALUES, formatter={"object": _string})
    yield from (f"  {line}" for line in text.split("\n") if line)


def _string(item: Any) -> str:
    text = item.decode(errors="backslashreplace")
    return repr(text[:_MAX_SHOWN_CHARACTERS]) + "..." * (len(text) > _MAX_SHOWN_CHARACTERS)
