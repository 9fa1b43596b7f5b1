"""Where TensorFlow 1.14 and 1.15 have the names of `tf.config`."""

from thawgraph.v1._platform.hardware import list_physical_devices

__all__ = ["list_physical_devices"]
