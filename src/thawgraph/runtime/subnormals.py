"""Count subnormal numbers as zero while the engine runs, as TensorFlow does.

Weight decay leaves dead weights near 1e-33. Their products are subnormal, and Intel processors take many times as
long over each. The switch belongs to a thread, and the caller's must be left as it was.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import platform
import sys
from collections.abc import Iterable, Iterator

import numpy as np

from thawgraph import dtypes
from thawgraph.ir.graph import Node

_TINY = 1e-30
_MIN_WEIGHTS, _SAMPLE = 256, 4096  # a miss costs only speed, so each tensor's start will do
_Environment = ctypes.c_uint32 * 8  # `fenv_t` on x86-64 Linux; the last word is the register MXCSR
_FLUSH_RESULTS, _FLUSH_OPERANDS = 1 << 15, 1 << 6


def are_worth_flushing(nodes: Iterable[Node]) -> bool:
    """Whether the nodes have tiny weights, on a system where we know the switch."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return False
    values = {value for node in nodes for value in node.inputs}  # an unrolled loop reads each weight many times
    constants = (value.const for value in values if value.dtype is dtypes.float32)
    samples = (abs(array.flat[:_SAMPLE]) for array in constants if array is not None and array.size >= _MIN_WEIGHTS)
    return any(np.any((sample > 0) & (sample < _TINY)) for sample in samples)


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)  # Python is linked against libm


@contextlib.contextmanager
def flushed() -> Iterator[None]:
    _c_library().fegetenv(before := _Environment())
    during = _Environment(*before)
    during[-1] |= _FLUSH_RESULTS | _FLUSH_OPERANDS
    try:
        _c_library().fesetenv(during)
        yield
    finally:
        _c_library().fesetenv(before)
