"""Compare what was written with its source, under every signature."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from thawgraph.errors import UnsupportedError
from thawgraph.ir.graph import Node
from thawgraph.model.model import Model
from thawgraph.tools.exporting.check import Check, check, is_random_op
from thawgraph.tools.exporting.cut import Feeds
from thawgraph.tools.exporting.editing import with_called_nodes
from thawgraph.tools.renaming.selection import Use
from thawgraph.tools.resources import snapshot

# The same ops run on the same kernels, so the outputs are identical but for a library that sums by alignment.
_TOLERANCE = 1e-6


def check_uses(uses: Mapping[str, Use | str], written: Model, sample: Mapping[str, Any] | None) -> dict[str, Check]:
    """`sample` is for the first use. The others get generated input."""
    samples = {next(iter(uses)): sample}
    return {
        key: Check(None, reason=use) if isinstance(use, str) else _check_use(use, written, samples.get(key))
        for key, use in uses.items()
    }


def _check_use(use: Use, written: Model, sample: Mapping[str, Any] | None) -> Check:
    cut = use.cut
    operations = [f"^{node.name}" for node in cut.graph.targets]  # an initialiser, say, which must run first

    def run(model: Model, outputs: Sequence[str], feeds: Mapping[str, Any]) -> Sequence[Any]:
        for operation in operations:
            model.run(operation, feeds)
        return model.run(list(outputs), feeds)

    def run_written(feeds: Feeds) -> Sequence[Any]:
        fresh = Model(written._stored, None, cut.options, snapshot(written._session.state))
        return run(fresh, use.outputs, {**use.constants, **{use.inputs[key]: feed for key, feed in feeds.items()}})

    if operations:
        cut = dataclasses.replace(
            cut, run_source=lambda feeds: run(use.cut.model(), list(cut.signature.outputs), feeds)
        )
    result = check(cut, run_written, sample, _TOLERANCE)
    differing = [key for key, difference in result.differences.items() if difference is None]
    if differing and not any(map(_is_unrepeatable, with_called_nodes(cut.graph.nodes, cut.graph))):
        raise UnsupportedError(f"the result gives another {differing[0]!r} than the source does, although it is seeded")
    return result


def _is_unrepeatable(node: Node) -> bool:
    return is_random_op(node) and not (node.attrs.get("seed") or node.attrs.get("seed2"))
