"""`thawgraph.view`."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from thawgraph.errors import InvalidArgumentError, ThawgraphError, UnknownNameError
from thawgraph.formats.writing.renaming import write_by_rename
from thawgraph.ir import names
from thawgraph.ir.graph import Node
from thawgraph.model.model import Model, _leaves
from thawgraph.runtime.planning import planner
from thawgraph.tools.bounds import sizes_within
from thawgraph.tools.profiling.profile import profile_call
from thawgraph.tools.viewing.contents import Observed, describe_nodes
from thawgraph.tools.watching.calls import Call, Subject, call_of, loaded, unfed_call
from thawgraph.tools.watching.flat_graph import abridged, nodes_between
from thawgraph.tools.watching.statistics import type_name
from thawgraph.tools.watching.taps import Listener, Tap, tapping
from thawgraph.tools.watching.trials import Trial

_FOLDER = Path(__file__).parent
_SCRIPTS = ("text", "tree", "layout", "colours", "drawing", "panel", "main")


def view(
    model: Subject,
    out: str | os.PathLike[str] | None = None,
    feeds: Mapping[Any, Any] | None = None,
    fetches: Any = None,
    *,
    color: Literal["op", "time", "engine"] = "op",
    all_nodes: bool = False,
    run: bool = True,
) -> str:
    """Return a web page that draws the model and needs no other file, and write it to `out` if that is given.

    Args:
        model: a loaded model, anything that `load` takes, or a `thawgraph.v1` session.
        out: the file to write.
        feeds: the input from which shapes and times are taken. What a model is not given is made up.
        fetches: draw what these need. By default, the model's outputs; for a session, everything.
        color: the colours that the page starts with.
        all_nodes: also draw what the fetches do not need, such as savers and optimisers.
        run: whether to run the model, as `profile` does. One that fails on made-up input is drawn without a run.
    """
    page = render(page_data(model, feeds, fetches, color, all_nodes, run))
    if out is not None:
        write_page(page, out)
    return page


def page_data(
    subject: Subject, feeds: Mapping[Any, Any] | None, fetches: Any, color: str, all_nodes: bool, run: bool
) -> dict[str, Any]:
    if color not in ("op", "time", "engine"):
        raise InvalidArgumentError(f"color must be op, time or engine, not {color!r}")
    if color != "op" and not run:
        raise InvalidArgumentError(f"colours for {color} need a run")
    model, observed, notes = loaded(subject), Observed(), []
    if isinstance(model, Model):
        keys = _outputs_of(model) if fetches is None else _leaves(fetches)
        call, stored = unfed_call(model, keys, feeds or ()), model._stored
        title, notes = (stored.folder or stored.path or Path("model")).name, [stored.format]
    else:
        call, title = model._as_call([] if fetches is None else fetches, feeds), "graph"
    if run and call.fetches:
        try:
            call = call_of(model, fetches, feeds)
            observed = _observe(call)
            notes.append("shapes and times of one run")
        except ThawgraphError as error:
            if feeds:
                raise
            warnings.warn(f"drew the model without times, and with only the file's shapes: {error}", stacklevel=3)
    graph = call.session.graph
    needed, fed = nodes_between(graph, call.fetches.values(), call.feeds)
    found = [names.find(graph, name) for name in call.fetches.values()]
    ends = {(item if isinstance(item, Node) else item.node): "output" for item in found}
    ends |= {value.node: "input" for value in fed}
    with planner(call.session.state.limits):
        flat, closed = abridged(graph, needed if call.fetches and not all_nodes else graph.nodes)
    if closed:
        notes.insert(0, f"{closed:,} calls are left closed, since they repeat or nest too often")
    if hidden := len(graph.nodes) - sum(each.caller is None for each in flat):
        notes.insert(0, f"{hidden:,} more not needed for the outputs")
    with sizes_within(call.session.state.limits):
        nodes = describe_nodes(flat, graph, call.session.state, ends, observed, call.source_lines())
    return {"title": title, "notes": notes, "color": color if observed.profile else "op", "nodes": nodes}


def _outputs_of(model: Model) -> list[str]:
    try:
        return model._output_keys
    except UnknownNameError:  # it has no default signature, or none could be guessed
        return []


def _observe(call: Call) -> Observed:
    observed = Observed()

    def listen(tap: Tap) -> Listener:
        def note(array: Any, _: object) -> None:
            if (tap.node_name, tap.source) not in observed.tensors:
                observed.tensors[tap.node_name, tap.source] = f"{type_name(array)}{list(array.shape)}"

        return note

    Trial(call, taps=True).run_reference(tapping(listen))
    observed.profile = {node.name: node for node in profile_call(call)}
    return observed


def render(data: Mapping[str, Any]) -> str:
    """The model's text is only ever JSON here, and the page's policy lets no script run but ours."""

    def read(name: str) -> str:
        return (_FOLDER / name).read_text("utf-8")

    ours = "\n".join(read(f"page/{name}.js") for name in _SCRIPTS)
    licence, library = read("vendor/dagre.LICENSE.txt"), read("vendor/dagre.min.js")
    script = f'/*\n{licence}*/\n{library}\n(() => {{\n"use strict";\n{ours}}})();'
    return read("page/page.html").format(
        title=html.escape(data["title"].encode(errors="replace").decode()),
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=read("page/style.css"),
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        script=script,
    )


def write_page(page: str, out: str | os.PathLike[str]) -> None:
    with write_by_rename(os.path.expanduser(out)) as draft:
        draft.write_bytes(page.encode())
