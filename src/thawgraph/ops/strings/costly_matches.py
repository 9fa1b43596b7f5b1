"""Run a costly regular expression in a process of its own, since nothing can stop RE2 within one match.

A match takes time in proportion to the text's length times the size of the compiled pattern, and a model sets both.
"""

from __future__ import annotations

import marshal
import sys
from collections.abc import Callable
from typing import Any

from thawgraph import limits
from thawgraph.errors import LimitError

# In bytes times instructions. At worst these take about a second and a minute; most patterns are far quicker.
_MAX_STEPS_WITH_DEADLINE = 10**8
_MAX_STEPS = 10**10
_CHILD = """
import marshal, sys
sys.path[:], module, name, settings, texts, largest = marshal.load(sys.stdin.buffer)
from importlib import import_module
from thawgraph.limits import Budget, Limits
with Budget(Limits(tensor_bytes=largest)):
    marshal.dump(list(map(getattr(import_module(module), name)(*settings), texts)), sys.stdout.buffer)
"""


def map_matching(
    make: Callable[..., Any], settings: tuple[Any, ...], pattern_size: int, texts: list[bytes]
) -> list[Any]:
    """Return what `make(*settings)` gives for each text. `make` is a function at the top of a module of ours."""
    steps = pattern_size * max(map(len, texts), default=0)
    if steps > (_MAX_STEPS if limits.current().seconds_left() is None else _MAX_STEPS_WITH_DEADLINE):
        return _map_apart(make, settings, texts)
    return list(map(make(*settings), limits.paced(texts)))


def _map_apart(make: Callable[..., Any], settings: tuple[Any, ...], texts: list[bytes]) -> list[Any]:
    """The deadline or Ctrl-C ends the process."""
    import subprocess

    budget = limits.current()
    job = marshal.dumps(
        (list(map(str, sys.path)), make.__module__, make.__name__, settings, texts, budget.tensor_bytes)
    )
    try:
        done = subprocess.run(
            [sys.executable, "-c", _CHILD], input=job, capture_output=True, timeout=budget.seconds_left(), check=False
        )
    except subprocess.TimeoutExpired:
        raise budget.too_late() from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it was ended"
        raise LimitError(f"the process that ran this costly regular expression failed: {reason}")
    results: list[Any] = marshal.loads(done.stdout)
    return results
