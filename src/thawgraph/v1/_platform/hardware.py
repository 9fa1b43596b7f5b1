"""What programs ask before they choose a device. Everything here runs on the CPU."""

from __future__ import annotations

from typing import Any, NamedTuple


class Device(NamedTuple):
    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[Device]:
    """Return the one CPU, unless another type is asked for."""
    return [Device("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []


def list_local_devices(session_config: Any = None) -> list[Device]:
    """Return the one CPU, under the name that `tf.device` takes."""
    return [Device("/device:CPU:0", "CPU")]


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Return false."""
    return False


def is_built_with_cuda() -> bool:
    """Return false."""
    return False


def gpu_device_name() -> str:
    """Return the empty string, which means that there is no GPU."""
    return ""
