"""Watch a run for the first infinity and the first NaN."""

from __future__ import annotations

from collections import Counter

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.ir.sizes import without_repeats
from thawgraph.tools.debugging.results import Finding
from thawgraph.tools.watching.statistics import statistics
from thawgraph.tools.watching.taps import Listener, Tap


class NonFiniteWatch:
    def __init__(self) -> None:
        self.non_finite: Finding | None = None
        self.nan: Finding | None = None
        self._executions: Counter[str] = Counter()

    def listen(self, tap: Tap) -> Listener:
        name = tap.name

        def check(array: Array, inputs: list[Array | None]) -> None:
            self._executions[name] += 1
            if self.nan or array.dtype.kind not in "fcV" or np.isfinite(distinct := without_repeats(array)).all():
                return
            has_nan = np.isnan(distinct).any()
            if has_nan or not self.non_finite:
                named = zip(tap.input_names, inputs, strict=False)
                described = [{"name": key, **statistics(value)} for key, value in named if value is not None]
                output = {"name": name, **statistics(array)}
                found = Finding(tap.node_name, tap.source.node.op, self._executions[name] - 1, output, described)
                self.non_finite, self.nan = self.non_finite or found, found if has_nan else None

        return check
