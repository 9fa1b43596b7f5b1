"""What `diff` finds."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

from thawgraph.dtypes import Array
from thawgraph.tools.exporting.check import difference, rounding
from thawgraph.tools.watching.statistics import type_name

_MAX_LISTED = 10


@dataclasses.dataclass(frozen=True)
class Change:
    """Something that both models have, and how it differs.

    Attributes:
        difference: for arrays of numbers, the largest difference over the first one's largest value.
    """

    a: str
    b: str
    detail: str
    difference: float | None = None


@dataclasses.dataclass(frozen=True)
class Comparison:
    """How the nodes, the weights or the outputs of two models compare.

    Attributes:
        same: how many are the same in both.
        renamed: the second model's name for each that it names otherwise. That is no difference.
        unused: the entries of a bare checkpoint that the other model lacks, such as an optimiser's. Nor is that.
        skipped: why no comparison was made.
    """

    same: int = 0
    changed: Sequence[Change] = ()
    only_in_a: Sequence[str] = ()
    only_in_b: Sequence[str] = ()
    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)
    unused: Sequence[str] = ()
    skipped: str = ""

    @property
    def differs(self) -> bool:
        return bool(self.changed or self.only_in_a or self.only_in_b)

    def _lines(self, title: str) -> Iterator[str]:
        if self.skipped:
            yield f"{title}: not compared: {self.skipped}"
            return
        counts = {"changed": self.changed, "only in A": self.only_in_a, "only in B": self.only_in_b}
        counts |= {"renamed": list(self.renamed), "unused in the checkpoint": self.unused}
        yield f"{title}: {self.same:,} the same" + "".join(f", {len(x):,} {what}" for what, x in counts.items() if x)
        changes = [f"{c.a}{f' (in B, {c.b})' * (c.a != c.b)}: {c.detail}" for c in self.changed]
        for sign, items in (("~", changes), ("-", self.only_in_a), ("+", self.only_in_b)):
            yield from (f"  {sign} {item}" for item in items[:_MAX_LISTED])
            if len(items) > _MAX_LISTED:
                yield f"  {sign} and {len(items) - _MAX_LISTED:,} more"


@dataclasses.dataclass(frozen=True)
class Difference:
    """What `diff` found. Print it for a report."""

    structure: Comparison
    weights: Comparison
    outputs: Comparison

    @property
    def differs(self) -> bool:
        """Whether any part that was compared differs."""
        return self.structure.differs or self.weights.differs or self.outputs.differs

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> list[str]:
        parts = {"Structure": self.structure, "Weights": self.weights, "Outputs": self.outputs}
        lines = [line for title, part in parts.items() for line in part._lines(title)]
        return [*lines, "The models differ" if self.differs else "No difference was found"]


def array_change(a: str, b: str, first: Array, second: Array, tolerance: float | None = None) -> Change | None:
    """Given no tolerance, the arrays must be equal."""
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        return Change(a, b, " became ".join(f"{type_name(x)}{list(x.shape)}" for x in (first, second)))
    gap = difference(second, first)
    if gap <= (0 if tolerance is None else max(tolerance, rounding(first))):
        return None
    if math.isfinite(gap):
        return Change(a, b, f"differs by {gap:.2g} of its largest value", gap)
    unequal = int(((first != second) & ((first == first) | (second == second))).sum())
    return Change(a, b, f"{unequal:,} of {first.size:,} elements differ")
