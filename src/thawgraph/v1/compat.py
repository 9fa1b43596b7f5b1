"""Conversions between text and bytes, and this API again as `tf.compat.v1`."""

import thawgraph.v1 as v1
from thawgraph.v1._core.dimension import dimension_value
from thawgraph.v1._core.tensor_shape import dimension_at_index
from thawgraph.v1._platform.compat import as_bytes, as_str_any, as_text, as_text as as_str, path_to_str

__all__ = ["as_bytes", "as_str", "as_str_any", "as_text", "dimension_at_index", "dimension_value", "path_to_str", "v1"]
