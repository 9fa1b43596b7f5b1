"""What programs ask before they choose a device. Everything here runs on the CPU."""

from __future__ import annotations

from typing import Any


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Return false."""
    return False


def is_built_with_cuda() -> bool:
    """Return false."""
    return False


def gpu_device_name() -> str:
    """Return the empty string, which means that there is no GPU."""
    return ""
