"""Measure what eight-bit arithmetic costs in accuracy, on the caller's own input."""

from __future__ import annotations

import numpy as np

from thawgraph.dtypes import Array


def relative_error(got: Array, wanted: Array) -> float:
    """Return the error's norm over the output's norm, or for discrete outputs the share that changed."""
    if got.shape != wanted.shape:
        return 1.0
    if wanted.dtype.kind != "f":
        return float(np.mean(got != wanted)) if wanted.size else 0.0
    error, size = (float(np.linalg.norm(x.astype(np.float64).ravel())) for x in (got - wanted, wanted))
    return error / size if size else error
