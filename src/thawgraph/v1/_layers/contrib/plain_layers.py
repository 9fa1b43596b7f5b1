"""Slim's layers without variables, and the repetition of layers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._layers.contrib.arg_scope import add_arg_scope
from thawgraph.v1._layers.contrib.utils import collect_named_outputs, last_dimension
from thawgraph.v1._layers.contrib.weighted_layers import channel_order
from thawgraph.v1._layers.core import Dropout, Flatten
from thawgraph.v1._layers.pooling import AveragePooling2D, AveragePooling3D, MaxPooling2D, MaxPooling3D
from thawgraph.v1._ops.creation import one_hot
from thawgraph.v1._ops.families import described
from thawgraph.v1._ops.reductions import reduce_sum
from thawgraph.v1._variables.scope import variable_scope


def _pooling(name: str, default_scope: str, layer: Any, default_format: str) -> Callable[..., Tensor]:
    def pool(
        inputs: Any,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str = default_format,
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> Tensor:
        with name_scope(scope, default_scope, [inputs]) as entered:
            outputs = layer(kernel_size, stride, padding, channel_order(data_format), name).call(convert(inputs))
            return collect_named_outputs(outputs_collections, entered, outputs)

    return add_arg_scope(described(pool, name, layer.__doc__))


max_pool2d = _pooling("max_pool2d", "MaxPool2D", MaxPooling2D, "NHWC")
max_pool3d = _pooling("max_pool3d", "MaxPool3D", MaxPooling3D, "NDHWC")
avg_pool2d = _pooling("avg_pool2d", "AvgPool2D", AveragePooling2D, "NHWC")
avg_pool3d = _pooling("avg_pool3d", "AvgPool3D", AveragePooling3D, "NDHWC")


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: int | None = None,
) -> Tensor:
    """Where `is_training` holds, keep a share of the elements, scaled up, and zero the others."""
    with variable_scope(scope, "Dropout", [inputs]) as entered:
        layer = Dropout(1 - keep_prob, noise_shape, seed, entered.name, _scope=entered)
        return collect_named_outputs(outputs_collections, entered.name, layer(convert(inputs), training=is_training))


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: str | None = None) -> Tensor:
    """Make a row of each example."""
    with name_scope(scope, "Flatten", [inputs]) as entered:
        return collect_named_outputs(outputs_collections, entered, Flatten()(convert(inputs)))


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Tensor:
    """The softmax over the last axis."""
    with variable_scope(scope, "softmax", [logits]):
        # Frozen classifiers are known by the name of the second reshape, as in "Predictions/Reshape_1".
        rows = raw.Reshape(logits, [-1, last_dimension(logits.shape, min_rank=2)])
        outputs = raw.Reshape(raw.Softmax(rows), raw.Shape(logits))
        outputs.set_shape(logits.shape)
        return outputs


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: Any,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    """Turn class numbers into rows."""
    with name_scope(scope, "OneHotEncoding", [labels, num_classes]) as entered:
        return collect_named_outputs(outputs_collections, entered, one_hot(labels, num_classes, on_value, off_value))


@add_arg_scope
def unit_norm(inputs: Any, dim: int, epsilon: float = 1e-7, scope: Any = None) -> Tensor:
    """Scale the vectors along an axis to length 1."""
    with variable_scope(scope, "UnitNorm", [inputs]):
        if not 0 <= dim < (inputs.shape.rank or 0):
            raise ValueError(f"a tensor of shape {inputs.shape} has no axis {dim}")
        return raw.RealDiv(inputs, raw.Sqrt(epsilon + reduce_sum(raw.Square(inputs), dim, keepdims=True)), name="div")


def _chain(inputs: Any, layer: Any, rows: Iterable[Sequence[Any]], default_scope: str, options: dict[str, Any]) -> Any:
    scope = options.pop("scope", None)
    with variable_scope(scope, default_scope, [inputs]):
        outputs = convert(inputs)
        stem = scope or getattr(getattr(layer, "func", layer), "__name__", default_scope.lower())
        for number, arguments in enumerate(rows, start=1):
            outputs = layer(outputs, *arguments, **options, scope=f"{stem}_{number}")
        return outputs


def repeat(inputs: Any, repetitions: int, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """Apply a layer several times with the same arguments, in the scopes `scope/scope_1`, `scope/scope_2`, ..."""
    return _chain(inputs, layer, [args] * repetitions, "Repeat", kwargs)


def stack(inputs: Any, layer: Any, stack_args: Sequence[Any], **kwargs: Any) -> Any:
    """Apply a layer once for each of `stack_args`, in the scopes `scope/scope_1`, `scope/scope_2`, ..."""
    if not isinstance(stack_args, list | tuple):
        raise ValueError(f"stack_args must be a list or tuple, not {stack_args!r:.60}")
    return _chain(inputs, layer, [x if isinstance(x, list | tuple) else [x] for x in stack_args], "Stack", kwargs)
