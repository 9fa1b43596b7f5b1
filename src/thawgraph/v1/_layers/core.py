"""Dense, dropout and flattening layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.basics import identity
from thawgraph.v1._core.dtypes import as_dtype
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._layers.arguments import ZEROS, Layout, activation_of, known_size, smart_cond
from thawgraph.v1._layers.base import InputSpec, Layer
from thawgraph.v1._layers.signatures import function_form
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.products import tensordot
from thawgraph.v1._ops.sampling import dropout as nn_dropout
from thawgraph.v1._ops.shapes import size_of


class Affine(Layer):
    """What dense and convolutional layers share: kernels, then a bias, then an activation."""

    activation: Callable[[Any], Any]
    use_bias: bool
    bias: Any

    def _configure(self, arguments: dict[str, Any]) -> None:
        """Initialise the layer from the `locals()` of its constructor, which become attributes."""
        options = {key: value for key, value in arguments.items() if key not in ("self", "__class__")}
        Layer.__init__(self, options.pop("trainable"), options.pop("name"), **options.pop("kwargs"))
        vars(self).update(options, activation=activation_of(options["activation"]))

    def _add(self, role: str, shape: Sequence[int], name: str | None = None) -> Any:
        options = {key: getattr(self, f"{role}_{key}") for key in ("initializer", "regularizer", "constraint")}
        return self.add_weight(name or role, shape, **options)

    def _add_bias(self, size: int) -> None:
        self.bias = self._add("bias", [size]) if self.use_bias else None
        self.built = True

    def _biased(self, outputs: Tensor, channels_first: bool = False) -> Tensor:
        if self.bias is None:
            return outputs
        return raw.BiasAdd(outputs, self.bias, data_format="NCHW" if channels_first else "NHWC")


class Dense(Affine):
    """`activation(inputs @ kernel + bias)`, over the last axis."""

    def __init__(
        self,
        units: Any,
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
        self.units, self.input_spec = int(units), InputSpec(min_ndim=2)

    def build(self, input_shape: Any) -> None:
        if not as_dtype(self.dtype or dtypes.float32).name.startswith(("float", "bfloat", "complex")):
            raise TypeError(f"a dense layer needs floats, not {self.dtype}. Use tf.cast")
        size = known_size(TensorShape(input_shape), -1, "a dense layer")
        self.input_spec = InputSpec(min_ndim=2, axes={-1: size})
        self.kernel = self._add("kernel", [size, self.units])
        self._add_bias(self.units)

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = cast(inputs, self.kernel.dtype.base_dtype)
        if (rank := inputs.shape.rank) in (None, 2):
            return self.activation(self._biased(raw.MatMul(inputs, self.kernel)))
        outputs = tensordot(inputs, self.kernel, [[rank - 1], [0]])
        outputs.set_shape(inputs.shape[:-1].concatenate([self.units]))
        return self.activation(self._biased(outputs))


class Dropout(Layer):
    """While training, zero a share `rate` of the elements and scale up the others."""

    def __init__(
        self, rate: Any = 0.5, noise_shape: Any = None, seed: int | None = None, name: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        if isinstance(rate, int | float) and not 0 <= rate <= 1:
            raise ValueError(f"the rate of dropout must lie between 0 and 1, not at {rate}")
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed

    def call(self, inputs: Any, training: Any = False, *args: Any, **kwargs: Any) -> Any:
        def dropped() -> Any:
            shape = self.noise_shape
            if isinstance(shape, list | tuple):
                shape = [raw.Shape(inputs)[axis] if size is None else size for axis, size in enumerate(shape)]
            return nn_dropout(inputs, noise_shape=shape, seed=self.seed, rate=self.rate)

        return smart_cond(training, dropped, lambda: identity(inputs))


class Flatten(Layer):
    """Make a row of each example. Channels that come first are moved last beforehand."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format, self.input_spec = Layout(1, data_format).data_format, InputSpec(min_ndim=1)

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if self.data_format == "channels_first" and (inputs.shape.rank or 0) > 1:
            inputs = raw.Transpose(inputs, [0, *range(2, inputs.shape.rank), 1])
        if (width := inputs.shape[1:].num_elements()) is not None:
            return raw.Reshape(inputs, [-1, width])
        return raw.Reshape(inputs, [size_of(inputs, 0), -1])


dense = function_form(Dense, "dense")


def dropout(
    inputs: Any,
    rate: Any = 0.5,
    noise_shape: Any = None,
    seed: int | None = None,
    training: Any = False,
    name: str | None = None,
) -> Tensor:
    """Where `training` holds, zero a share `rate` of the elements and scale up the others."""
    return Dropout(rate, noise_shape, seed, name)(inputs, training=training)


def flatten(inputs: Any, name: str | None = None, data_format: str = "channels_last") -> Tensor:
    """Make a row of each example."""
    return Flatten(data_format, name=name)(inputs)
