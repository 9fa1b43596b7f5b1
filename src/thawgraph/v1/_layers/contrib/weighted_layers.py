"""Slim's dense and convolutional layers: `tf.layers` under other variable names, with a normaliser."""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import add_to_collections, get_collection_ref
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._layers.arguments import ZEROS
from thawgraph.v1._layers.contrib.arg_scope import add_arg_scope
from thawgraph.v1._layers.contrib.regularizers import xavier_initializer
from thawgraph.v1._layers.contrib.utils import channel_dimension, collect_named_outputs, get_variable_collections
from thawgraph.v1._layers.contrib.variables import model_variable
from thawgraph.v1._layers.convolutional import Conv1D, Conv2D, Conv2DTranspose, Conv3D, Conv3DTranspose, SeparableConv2D
from thawgraph.v1._layers.core import Dense
from thawgraph.v1._layers.signatures import variant
from thawgraph.v1._ops.activations import relu as nn_relu, relu6 as nn_relu6
from thawgraph.v1._ops.convolution import depthwise_conv2d
from thawgraph.v1._ops.embeddings import embedding_lookup
from thawgraph.v1._ops.families import described
from thawgraph.v1._ops.windows import is_channels_first
from thawgraph.v1._variables.scope import VariableScope, variable_scope

_XAVIER = xavier_initializer()
_VARIABLE_OPTIONS = inspect.signature(model_variable).parameters
_NAMES = {
    "kernel": "weights",
    "bias": "biases",
    "depthwise_kernel": "depthwise_weights",
    "pointwise_kernel": "pointwise_weights",
}


def channel_order(data_format: str | None) -> str:
    """Return the `data_format` of `tf.layers` for one such as NHWC."""
    return "channels_first" if is_channels_first(data_format) else "channels_last"


def finished(outputs: Tensor, activation_fn: Any, outputs_collections: Any, scope: VariableScope) -> Tensor:
    outputs = outputs if activation_fn is None else activation_fn(outputs)
    return collect_named_outputs(outputs_collections, scope.name, outputs)


def _as_model_variable(getter: Callable[..., Any], name: str, **options: Any) -> Any:
    folder, slash, last = name.rpartition("/")
    passed = {key: value for key, value in options.items() if key in _VARIABLE_OPTIONS}
    return model_variable(folder + slash + _NAMES.get(last, last), custom_getter=getter, **passed)


def _apply(default_name: str, layer_class: Any, arguments: Mapping[str, Any], *sizes: Any, **options: Any) -> Tensor:
    """Run a layer as the `arguments` of the slim function say."""
    given = SimpleNamespace(**arguments)
    if "padding" in arguments:
        options.update(strides=given.stride, padding=given.padding, data_format=channel_order(given.data_format))
    if "depth_multiplier" not in arguments:
        options.update(kernel_initializer=given.weights_initializer, kernel_regularizer=given.weights_regularizer)
    options.update(use_bias=not given.normalizer_fn and given.biases_initializer is not None, trainable=given.trainable)
    options.update(bias_initializer=given.biases_initializer, bias_regularizer=given.biases_regularizer)
    with variable_scope(
        given.scope, default_name, [given.inputs], custom_getter=_as_model_variable, reuse=given.reuse
    ) as scope:
        layer = layer_class(*sizes, **options, name=scope.name, _scope=scope)
        outputs = layer(convert(given.inputs))
        for made in layer.weights:
            keys = get_variable_collections(given.variables_collections, "biases" if made is layer.bias else "weights")
            add_to_collections([key for key in keys or () if made not in get_collection_ref(key)], made)
        if given.normalizer_fn is not None:
            outputs = given.normalizer_fn(outputs, **given.normalizer_params or {})
        return finished(outputs, given.activation_fn, given.outputs_collections, scope)


@add_arg_scope
def fully_connected(
    inputs: Any,
    num_outputs: int,
    activation_fn: Any = nn_relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """A dense layer over the last axis. A normaliser takes the place of the biases."""
    if not isinstance(num_outputs, numbers.Integral):
        raise ValueError(f"num_outputs must be an integer, not {num_outputs!r:.60}")
    return _apply("fully_connected", Dense, locals(), num_outputs)


@add_arg_scope
def convolution(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    activation_fn: Any = nn_relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    conv_dims: int | None = None,
) -> Tensor:
    """A convolution of signals, images or volumes. A normaliser takes the place of the biases."""
    inputs = convert(inputs)
    layers, rank = {1: Conv1D, 2: Conv2D, 3: Conv3D}, (inputs.shape.rank or 0) - 2
    if rank not in layers or conv_dims not in (None, rank):
        raise ValueError(f"a convolution over {conv_dims or '1 to 3'} axes cannot take the shape {inputs.shape}")
    return _apply("Conv", layers[rank], locals(), num_outputs, kernel_size, dilation_rate=rate)


def _convolution_of_rank(rank: int) -> Callable[..., Tensor]:
    function = variant(functools.partial(convolution, conv_dims=rank), without="conv_dims", like=convolution)
    return add_arg_scope(described(function, f"convolution{rank}d", convolution.__doc__))


convolution1d, convolution2d, convolution3d = map(_convolution_of_rank, (1, 2, 3))


@add_arg_scope
def convolution2d_transpose(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    activation_fn: Any = nn_relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """The transpose of a convolution of images, which enlarges them by `stride`."""
    return _apply("Conv2d_transpose", Conv2DTranspose, locals(), num_outputs, kernel_size)


def _convolution3d_transpose(**given: Any) -> Tensor:
    """The transpose of a convolution of volumes, which enlarges them by `stride`."""
    return _apply("Conv3d_transpose", Conv3DTranspose, given, given["num_outputs"], given["kernel_size"])


convolution3d_transpose = add_arg_scope(
    described(
        variant(_convolution3d_transpose, like=convolution2d_transpose, data_format="NDHWC"), "convolution3d_transpose"
    )
)


class _Depthwise(SeparableConv2D):
    """A separable convolution without the mix of channels."""

    def _add_kernels(self, channels: int) -> None:
        self.filters = channels * self.depth_multiplier
        shape = [*self.kernel_size, channels, self.depth_multiplier]
        self.depthwise_kernel = self._add("depthwise", shape, "depthwise_weights")

    def _convolve(self, inputs: Tensor, padding: str) -> Tensor:
        layout, strides = self._layout, self._layout.arrange(1, self.strides, 1)
        outputs = depthwise_conv2d(
            inputs, self.depthwise_kernel, strides, padding, self.dilation_rate, data_format=layout.name
        )
        return self._biased(outputs, layout.channels_first)


@add_arg_scope
def separable_convolution2d(
    inputs: Any,
    num_outputs: int | None,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    rate: Any = 1,
    activation_fn: Any = nn_relu,
    normalizer_fn: Any = None,
    normalizer_params: Any = None,
    weights_initializer: Any = _XAVIER,
    pointwise_initializer: Any = None,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """A convolution of each channel on its own and then, unless `num_outputs` is None, a mix of the channels."""
    return _apply(
        "SeparableConv2d",
        _Depthwise if num_outputs is None else SeparableConv2D,
        locals(),
        1 if num_outputs is None else num_outputs,
        kernel_size,
        dilation_rate=rate,
        depth_multiplier=depth_multiplier,
        depthwise_initializer=weights_initializer,
        pointwise_initializer=pointwise_initializer or weights_initializer,
        depthwise_regularizer=weights_regularizer,
        pointwise_regularizer=weights_regularizer,
    )


linear = functools.partial(fully_connected, activation_fn=None)
relu = functools.partial(fully_connected, activation_fn=nn_relu)
relu6 = functools.partial(fully_connected, activation_fn=nn_relu6)


@add_arg_scope
def bias_add(
    inputs: Any,
    activation_fn: Any = None,
    initializer: Any = ZEROS,
    regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Tensor:
    """Add a learnt number to each channel."""
    with variable_scope(scope, "BiasAdd", [inputs], reuse=reuse) as entered:
        inputs = convert(inputs)
        biases = model_variable(
            "biases",
            [channel_dimension(inputs.shape, channel_order(data_format))],
            inputs.dtype.base_dtype,
            initializer,
            regularizer,
            trainable=trainable,
            collections=get_variable_collections(variables_collections, "biases"),
        )
        return finished(
            raw.BiasAdd(inputs, biases, data_format=data_format), activation_fn, outputs_collections, entered
        )


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Tensor:
    """Look ids up in a new table. With `reuse`, its sizes may be left out. `unique` changes no result."""
    if not (reuse or (vocab_size and embed_dim)):
        raise ValueError("embed_sequence needs a vocab_size and an embed_dim, unless it reuses a table")
    with variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        table = model_variable(
            "embeddings", [vocab_size, embed_dim], initializer=initializer, regularizer=regularizer, trainable=trainable
        )
        return embedding_lookup(table, ids)
