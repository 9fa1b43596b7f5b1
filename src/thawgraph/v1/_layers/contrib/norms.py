"""Slim's normalisers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.basics import identity
from thawgraph.v1._core.collections import GraphKeys
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import add_to_collections, control_dependencies
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._layers.arguments import ONES, ZEROS, Layout, known_size, refuse, static_truth
from thawgraph.v1._layers.contrib.arg_scope import add_arg_scope
from thawgraph.v1._layers.contrib.utils import channel_dimension, get_variable_collections
from thawgraph.v1._layers.contrib.variables import model_variable
from thawgraph.v1._layers.contrib.weighted_layers import channel_order, finished
from thawgraph.v1._layers.normalization import Normalizer, Statistics, fused_format, move_average
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.normalization import batch_normalization, moments
from thawgraph.v1._ops.shapes import size_of
from thawgraph.v1._variables.scope import get_variable, variable_scope
from thawgraph.v1._variables.updates import assign, assign_add

_STARTS = {"beta": ZEROS, "gamma": ONES, "moving_mean": ZEROS, "moving_variance": ONES}


def _parameters(names: Iterable[str], shape: Any, dtype: Any, arguments: Mapping[str, Any]) -> list[Any]:
    """Return the named variables, made as the normaliser's `arguments` say, with None for those switched off."""

    def make(name: str) -> Any:
        if not {"beta": arguments["center"], "gamma": arguments["scale"]}.get(name, True):
            return None
        is_learnt = name in ("beta", "gamma")
        return model_variable(
            name,
            shape,
            dtype,
            (arguments.get("param_initializers") or {}).get(name, _STARTS[name]),
            regularizer=(arguments.get("param_regularizers") or {}).get(name) if is_learnt else None,
            trainable=arguments["trainable"] and is_learnt,
            collections=get_variable_collections(arguments["variables_collections"], name),
        )

    return list(map(make, names))


def _move_without_bias(average: Any, value: Tensor, decay: Any, training: Any) -> Any:
    """Keep a second average that starts at zero, and correct it for that start."""
    dtype = average.dtype.base_dtype
    with variable_scope(average.op.name):
        biased = get_variable("biased", average.shape, dtype, ZEROS, trainable=False)
        steps = get_variable("local_step", [], dtype, ZEROS, trainable=False)
    moved, count = move_average(biased, value, decay, training), assign_add(steps, cast(training, dtype))
    corrected = raw.DivNoNan(moved, 1 - raw.Pow(convert(decay, dtype), count))
    return assign(average, raw.SelectV2(cast(training, dtypes.bool_), corrected, average))


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: Any = None,
    param_regularizers: Any = None,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: Any = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
    renorm_clipping: Any = None,
    renorm_decay: float = 0.99,
    adjustment: Any = None,
) -> Tensor:
    """Batch normalisation. With `updates_collections=None`, the moving averages are updated on the way."""
    arguments = dict(locals())
    refuse("batch_norm", batch_weights=batch_weights, renorm=renorm, adjustment=adjustment)
    with variable_scope(scope, "BatchNorm", [inputs], reuse=reuse) as entered:
        inputs = convert(inputs)
        channels, rank = channel_dimension(inputs.shape, channel_order(data_format)), len(inputs.shape)
        axis = 1 if channel_order(data_format) == "channels_first" else rank - 1
        may_fuse = fused is None or fused
        is_matrix = may_fuse and rank == 2
        # Slim hands the usual case to tf.layers, which makes gamma first, fuses volumes and never updates when frozen.
        is_usual = updates_collections == GraphKeys.UPDATE_OPS and not zero_debias_moving_mean and not is_matrix
        dtype = dtypes.float64 if inputs.dtype.base_dtype == dtypes.float64 else dtypes.float32
        names = ["gamma", "beta"] if is_usual else ["beta", "gamma"]
        learnt = dict(zip(names, _parameters(names, [channels], dtype, arguments), strict=True))
        moving = Statistics(*_parameters(["moving_mean", "moving_variance"], [channels], dtype, arguments))
        normalizer = Normalizer(learnt["gamma"], learnt["beta"], moving, epsilon)
        if is_matrix:
            outputs, batch = normalizer.fused(raw.Reshape(inputs, [-1, 1, 1, channels]), "NHWC", is_training)
        elif may_fuse and (layout := fused_format(rank, axis, dtype)) and (is_usual or rank == 4):
            outputs, batch = normalizer.fused(inputs, layout, is_training)
        else:
            outputs, batch = normalizer.plain(inputs, [axis], is_training)
        if static_truth(is_training) is not False and (trainable or not is_usual):
            move_mean = _move_without_bias if zero_debias_moving_mean else move_average
            updates = [
                move_mean(moving.mean, batch.mean, decay, is_training),
                move_average(moving.variance, batch.variance, decay, is_training),
            ]
            if updates_collections is None:
                with control_dependencies(updates):
                    outputs = identity(outputs)
            else:
                for update in updates:
                    add_to_collections(updates_collections, update)
        outputs = raw.Reshape(outputs, raw.Shape(inputs)) if is_matrix else outputs
        outputs.set_shape(inputs.shape)
        return finished(outputs, activation_fn, outputs_collections, entered)


def _standardized(inputs: Tensor, axes: Sequence[int], pair: list[Any], epsilon: float, name: Any = None) -> Tensor:
    mean, variance = moments(inputs, list(axes), keep_dims=True)
    outputs = batch_normalization(inputs, mean, variance, pair[0], pair[1], epsilon, name)
    outputs.set_shape(inputs.shape)
    return outputs


def _reshaped(pair: list[Any], shape: list[int]) -> list[Any]:
    return [None if parameter is None else raw.Reshape(parameter, shape) for parameter in pair]


@add_arg_scope
def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Tensor:
    """Normalise each example over the axes from `begin_norm_axis` on."""
    with variable_scope(scope, "LayerNorm", [inputs], reuse=reuse) as entered:
        inputs = convert(inputs)
        if max(begin_norm_axis, begin_params_axis) >= (rank := len(inputs.shape)):
            raise ValueError(f"begin_norm_axis and begin_params_axis must be axes of the shape {inputs.shape}")
        dtype = inputs.dtype.base_dtype
        pair = _parameters(["beta", "gamma"], inputs.shape[begin_params_axis:], dtype, locals())
        outputs = _standardized(inputs, range(rank)[begin_norm_axis:], pair, 1e-3 if dtype == dtypes.float16 else 1e-12)
        return finished(outputs, activation_fn, outputs_collections, entered)


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Tensor:
    """Normalise each channel of each example over the spatial axes."""
    with variable_scope(scope, "InstanceNorm", [inputs], reuse=reuse) as entered:
        inputs = convert(inputs)
        layout = Layout(len(inputs.shape) - 2, channel_order(data_format))
        channels = channel_dimension(inputs.shape, channel_order(data_format))
        pair = _parameters(["beta", "gamma"], [channels], inputs.dtype.base_dtype, locals())
        pair = _reshaped(pair, [channels, *[1] * layout.rank]) if layout.channels_first else pair
        outputs = _standardized(inputs, layout.spatial_axes, pair, epsilon, "instancenorm")
        return finished(outputs, activation_fn, outputs_collections, entered)


@add_arg_scope
def group_norm(
    inputs: Any,
    groups: int = 32,
    channels_axis: int = -1,
    reduction_axes: Sequence[int] = (-3, -2),
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    mean_close_to_zero: bool = False,
) -> Tensor:
    """Normalise each group of channels over `reduction_axes`. `mean_close_to_zero` would only change the rounding."""
    with variable_scope(scope, "GroupNorm", [inputs], reuse=reuse) as entered:
        inputs = convert(inputs)
        channels, rank = known_size(inputs.shape, channels_axis, "group_norm"), len(inputs.shape)
        axis, reduced = channels_axis % rank, [each % rank for each in reduction_axes]
        if channels % groups or axis in reduced:
            raise ValueError(f"cannot reduce the axes {reduction_axes} over {groups} groups of {channels} channels")
        pair = _parameters(["beta", "gamma"], [channels], inputs.dtype.base_dtype, locals())
        sizes, split = [size_of(inputs, each) for each in range(rank)], [groups, channels // groups]
        grouped = raw.Reshape(inputs, sizes[:axis] + split + sizes[axis + 1 :])
        axes = [axis + 1, *(each + (each > axis) for each in reduced)]
        outputs = _standardized(grouped, axes, _reshaped(pair, split + [1] * (rank - axis - 1)), epsilon)
        return finished(raw.Reshape(outputs, sizes), activation_fn, outputs_collections, entered)
