"""Helpers for tests."""

from thawgraph.v1._control.checking import compute_gradient, compute_gradient_error
from thawgraph.v1._platform.hardware import gpu_device_name, is_built_with_cuda, is_gpu_available

__all__ = ["compute_gradient", "compute_gradient_error", "gpu_device_name", "is_built_with_cuda", "is_gpu_available"]
