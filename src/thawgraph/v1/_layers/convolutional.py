"""Plain, transposed and separable convolutions as layers."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._layers.arguments import ZEROS, Layout, choice, known_size, positive_sizes
from thawgraph.v1._layers.base import InputSpec
from thawgraph.v1._layers.core import Affine
from thawgraph.v1._layers.signatures import function_form, variant
from thawgraph.v1._ops.convolution import convolution as nn_convolution, separable_conv2d as nn_separable_conv2d
from thawgraph.v1._ops.shapes import size_of


class _Convolution(Affine):
    rank: int
    filters: int
    kernel_size: tuple[int, ...]
    strides: tuple[int, ...]
    dilation_rate: Any = 1
    padding: str
    data_format: str

    def __init__(
        self,
        filters: Any,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())

    def _configure(self, arguments: dict[str, Any]) -> None:
        super()._configure(arguments)
        for option in ("kernel_size", "strides", "dilation_rate"):
            setattr(self, option, positive_sizes(getattr(self, option), self.rank, option))
        if max(self.strides) > 1 and max(self.dilation_rate) > 1:
            raise ValueError("a convolution cannot have both strides and a dilation_rate above 1")
        self.filters = positive_sizes(self.filters, 1, "filters")[0]
        self.padding = choice(self.padding, "padding", "valid", "same", *["causal"] * (self.rank == 1))
        self._layout, self.input_spec = Layout(self.rank, self.data_format), InputSpec(ndim=self.rank + 2)

    def build(self, input_shape: Any) -> None:
        axis = self._layout.channel_axis
        channels = known_size(TensorShape(input_shape), axis, "a convolution")
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={axis: channels})
        self._add_kernels(channels)
        self._add_bias(self.filters)

    def _add_kernels(self, channels: int) -> None:
        self.kernel = self._add("kernel", [*self.kernel_size, channels, self.filters])

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if self.padding == "causal":
            reach = self.dilation_rate[0] * (self.kernel_size[0] - 1)
            inputs = raw.Pad(inputs, self._layout.arrange([0, 0], [[reach, 0]], [0, 0]))
        return self.activation(self._convolve(inputs, "SAME" if self.padding == "same" else "VALID"))

    def _convolve(self, inputs: Tensor, padding: str) -> Tensor:
        outputs = nn_convolution(
            inputs, self.kernel, padding, self.strides, self.dilation_rate, f"Conv{self.rank}D", self._layout.name
        )
        return self._biased(outputs, self._layout.channels_first)


class _Transposed(_Convolution):
    def _add_kernels(self, channels: int) -> None:
        self.kernel = self._add("kernel", [*self.kernel_size, self.filters, channels])

    def _convolve(self, inputs: Tensor, padding: str) -> Tensor:
        layout = self._layout
        spatial = [
            size_of(inputs, axis) * stride + (max(window - stride, 0) if padding == "VALID" else 0)
            for axis, window, stride in zip(layout.spatial_axes, self.kernel_size, self.strides, strict=True)
        ]
        shape = layout.arrange(size_of(inputs, 0), spatial, self.filters)
        outputs = (raw.Conv2DBackpropInput if self.rank == 2 else raw.Conv3DBackpropInputV2)(
            shape,
            self.kernel,
            inputs,
            strides=layout.arrange(1, self.strides, 1),
            padding=padding,
            data_format=layout.name,
            name=f"conv{self.rank}d_transpose",
        )
        outputs.set_shape([size if isinstance(size, int) else None for size in shape])
        return self._biased(outputs, layout.channels_first)


class _Separable(_Convolution):
    depth_multiplier: int

    def __init__(
        self,
        filters: Any,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = None,
        pointwise_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())

    def _add_kernels(self, channels: int) -> None:
        depthwise = [*self.kernel_size, channels, self.depth_multiplier]
        self.depthwise_kernel = self._add("depthwise", depthwise, "depthwise_kernel")
        pointwise = [*[1] * self.rank, channels * self.depth_multiplier, self.filters]
        self.pointwise_kernel = self._add("pointwise", pointwise, "pointwise_kernel")

    def _convolve(self, inputs: Tensor, padding: str) -> Tensor:
        layout, kernels = Layout(2, self.data_format), [self.depthwise_kernel, self.pointwise_kernel]
        strides, rates, height = self.strides, self.dilation_rate, layout.spatial_axes[0]
        if self.rank == 1:  # as images of one row
            inputs, kernels = raw.ExpandDims(inputs, height), [raw.ExpandDims(kernel, 0) for kernel in kernels]
            strides, rates = strides * 2, (1, *rates)
        outputs = nn_separable_conv2d(
            inputs, kernels[0], kernels[1], layout.arrange(1, strides, 1), padding, rates, data_format=layout.name
        )
        outputs = self._biased(outputs, layout.channels_first)
        return raw.Squeeze(outputs, squeeze_dims=[height]) if self.rank == 1 else outputs


class Conv1D(_Convolution):
    """A convolution of signals."""

    rank = 1


class Conv2D(_Convolution):
    """A convolution of images."""

    rank = 2
    __init__ = variant(_Convolution.__init__, strides=(1, 1), dilation_rate=(1, 1))


class Conv3D(_Convolution):
    """A convolution of volumes."""

    rank = 3
    __init__ = variant(_Convolution.__init__, strides=(1, 1, 1), dilation_rate=(1, 1, 1))


class Conv2DTranspose(_Transposed):
    """The transpose of a convolution of images, which enlarges them by `strides`."""

    rank = 2
    __init__ = variant(_Convolution.__init__, without="dilation_rate", strides=(1, 1))


class Conv3DTranspose(_Transposed):
    """The transpose of a convolution of volumes, which enlarges them by `strides`."""

    rank = 3
    __init__ = variant(_Convolution.__init__, without="dilation_rate", strides=(1, 1, 1))


class SeparableConv1D(_Separable):
    """A convolution of each channel of a signal on its own, and then a mix of the channels."""

    rank = 1


class SeparableConv2D(_Separable):
    """A convolution of each channel of an image on its own, and then a mix of the channels."""

    rank = 2
    __init__ = variant(_Separable.__init__, strides=(1, 1), dilation_rate=(1, 1))


conv1d = function_form(Conv1D, "conv1d")
conv2d = function_form(Conv2D, "conv2d")
conv3d = function_form(Conv3D, "conv3d")
conv2d_transpose = function_form(Conv2DTranspose, "conv2d_transpose")
conv3d_transpose = function_form(Conv3DTranspose, "conv3d_transpose")
separable_conv1d = function_form(SeparableConv1D, "separable_conv1d")
separable_conv2d = function_form(SeparableConv2D, "separable_conv2d")
