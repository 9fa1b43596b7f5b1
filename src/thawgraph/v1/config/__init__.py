"""The devices that a program may choose among."""

from thawgraph.v1._platform.hardware import list_physical_devices
from thawgraph.v1.config import experimental

__all__ = ["experimental", "list_physical_devices"]
