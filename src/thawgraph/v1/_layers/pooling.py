"""Pooling layers."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core.raw import raw
from thawgraph.v1._layers.arguments import Layout, choice, positive_sizes
from thawgraph.v1._layers.base import InputSpec, Layer
from thawgraph.v1._layers.signatures import function_form


class _Pooling(Layer):
    rank: int
    _op_type: str

    def __init__(
        self,
        pool_size: Any,
        strides: Any,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.pool_size = positive_sizes(pool_size, self.rank, "pool_size")
        self.strides = positive_sizes(strides, self.rank, "strides")
        self.padding = choice(padding, "padding", "valid", "same")
        self.data_format, self.input_spec = Layout(self.rank, data_format).data_format, InputSpec(ndim=self.rank + 2)

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        layout, column = Layout(max(self.rank, 2), self.data_format), [1] * (self.rank == 1)
        width = layout.spatial_axes[-1]  # a signal is pooled as an image of one column
        outputs = getattr(raw, self._op_type)(
            raw.ExpandDims(inputs, width) if column else inputs,
            ksize=layout.arrange(1, [*self.pool_size, *column], 1),
            strides=layout.arrange(1, [*self.strides, *column], 1),
            padding=self.padding.upper(),
            data_format=layout.name,
        )
        return raw.Squeeze(outputs, squeeze_dims=[width]) if column else outputs


class MaxPooling1D(_Pooling):
    """The largest value of each window of a signal."""

    rank, _op_type = 1, "MaxPool"


class MaxPooling2D(_Pooling):
    """The largest value of each window of an image."""

    rank, _op_type = 2, "MaxPool"


class MaxPooling3D(_Pooling):
    """The largest value of each window of a volume."""

    rank, _op_type = 3, "MaxPool3D"


class AveragePooling1D(_Pooling):
    """The mean of each window of a signal."""

    rank, _op_type = 1, "AvgPool"


class AveragePooling2D(_Pooling):
    """The mean of each window of an image."""

    rank, _op_type = 2, "AvgPool"


class AveragePooling3D(_Pooling):
    """The mean of each window of a volume."""

    rank, _op_type = 3, "AvgPool3D"


max_pooling1d = function_form(MaxPooling1D, "max_pooling1d", has_variables=False)
max_pooling2d = function_form(MaxPooling2D, "max_pooling2d", has_variables=False)
max_pooling3d = function_form(MaxPooling3D, "max_pooling3d", has_variables=False)
average_pooling1d = function_form(AveragePooling1D, "average_pooling1d", has_variables=False)
average_pooling2d = function_form(AveragePooling2D, "average_pooling2d", has_variables=False)
average_pooling3d = function_form(AveragePooling3D, "average_pooling3d", has_variables=False)
