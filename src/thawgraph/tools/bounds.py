"""Hold a tool's own work to the limits of the model that it works on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from thawgraph.limits import Budget, Limits, exhausted


@contextmanager
def sizes_within(limits: Limits) -> Iterator[None]:
    """Apply all the limits but the deadline. That is for each call, and for each step that `planner` surrounds."""
    with Budget(limits).open_ended():
        try:
            yield
        except (MemoryError, RecursionError) as error:
            raise exhausted(error) from None
