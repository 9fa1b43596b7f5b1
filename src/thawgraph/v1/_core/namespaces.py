"""What a public namespace says of a name that it lacks."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType

from thawgraph.errors import did_you_mean

_CONTRIB = "thawgraph.v1.contrib"  # imported when it is first used
_OUT_OF_SCOPE = {
    "keras", "estimator", "feature_column", "function", "GradientTape", "distribute", "tpu", "lite", "eager",
}  # fmt: skip


def explain_missing(module: str) -> Callable[[str], ModuleType]:
    """Return the `__getattr__` for a namespace."""

    def missing(name: str) -> ModuleType:
        if f"{module}.{name}" == _CONTRIB:
            return importlib.import_module(_CONTRIB)
        shown = f"tf{module.removeprefix('thawgraph.v1')}.{name}"
        if name in _OUT_OF_SCOPE:
            raise AttributeError(
                f"thawgraph.v1 has no {shown}: it offers graphs and sessions, not Keras, Estimator or eager mode"
            )
        near = did_you_mean(name, (known for known in vars(sys.modules[module]) if not known.startswith("_")))
        raise AttributeError(f"thawgraph.v1 has no {shown}.{near} Most ops can be reached as tf.raw_ops.OpName")

    return missing


def explain_missing_everywhere() -> None:
    """Give every public namespace that has been imported such a `__getattr__`, unless it has its own."""
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith("thawgraph.v1.") and "._" not in name:
            vars(module).setdefault("__getattr__", explain_missing(name))
