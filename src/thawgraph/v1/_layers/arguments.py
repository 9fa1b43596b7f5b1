"""The arguments that many layers share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from thawgraph.errors import UnsupportedError, did_you_mean
from thawgraph.v1._control.branching import cond
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.operand import Operand
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.static_values import get_static_value
from thawgraph.v1._core.tensor_shape import TensorShape
from thawgraph.v1._variables.initializers import (
    GlorotNormal,
    GlorotUniform,
    Ones,
    Orthogonal,
    RandomNormal,
    RandomUniform,
    TruncatedNormal,
    VarianceScaling,
    Zeros,
)

ZEROS, ONES = Zeros(), Ones()

_ACTIVATION_OPS = ("Relu", "Relu6", "Elu", "Selu", "Sigmoid", "Softmax", "Softplus", "Softsign", "Tanh")
_INITIALIZERS: dict[str, Callable[[], Any]] = {
    "zeros": Zeros,
    "ones": Ones,
    "orthogonal": Orthogonal,
    "glorot_uniform": GlorotUniform,
    "glorot_normal": GlorotNormal,
    "he_uniform": lambda: VarianceScaling(2.0, "fan_in", "uniform"),
    "he_normal": lambda: VarianceScaling(2.0, "fan_in", "truncated_normal"),
    "lecun_uniform": lambda: VarianceScaling(1.0, "fan_in", "uniform"),
    "lecun_normal": lambda: VarianceScaling(1.0, "fan_in", "truncated_normal"),
    "random_uniform": lambda: RandomUniform(-0.05, 0.05),
    "random_normal": lambda: RandomNormal(stddev=0.05),
    "truncated_normal": lambda: TruncatedNormal(stddev=0.05),
}


def unchanged(value: Any) -> Any:
    return value


def activation_of(given: Any) -> Callable[[Any], Any]:
    """Return the activation that a function, a name or None stands for."""
    if given is None or given == "linear":
        return unchanged
    if isinstance(given, str):
        if given.capitalize() not in _ACTIVATION_OPS:
            raise ValueError(f"there is no activation {given!r}. Pass a function, such as tf.nn.relu")
        return getattr(raw, given.capitalize())
    if not callable(given):
        raise TypeError(f"an activation must be a function, not {given!r:.60}")
    return given


def initializer_of(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if given not in _INITIALIZERS:
        raise ValueError(f"there is no initializer {given!r}.{did_you_mean(given, _INITIALIZERS)}")
    return _INITIALIZERS[given]()


def positive_sizes(given: Any, count: int, what: str) -> tuple[int, ...]:
    """Return one positive size for each of `count` axes, from a single size or a sequence."""
    try:
        sizes = tuple(map(int, given)) if isinstance(given, Iterable) else (int(given),) * count
    except TypeError:
        sizes = ()
    if len(sizes) != count or min(sizes) < 1:
        raise ValueError(f"{what} must be a positive integer or {count} of them, not {given!r:.60}")
    return sizes


def choice(given: Any, what: str, *choices: str) -> str:
    """Return the choice in lower case."""
    if not isinstance(given, str) or given.lower() not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}, not {given!r:.60}")
    return given.lower()


def known_size(shape: TensorShape, axis: int, user: str) -> int:
    """Return a size on which the shape of a variable depends."""
    if shape.rank is None or (size := shape.as_list()[axis]) is None:
        raise ValueError(
            f"{user} must know the size of axis {axis} of its input, whose shape is {shape}. Use set_shape"
        )
    return size


def refuse(user: str, **options: Any) -> None:
    """Refuse the options that are switched on."""
    for option, value in options.items():
        if value is not None and value is not False:
            raise UnsupportedError(f"thawgraph's {user} does not support {option}. Leave it out")


def static_truth(flag: Any) -> bool | None:
    """Return a flag such as `training`, or None where it is only known in a run. A constant cannot be fed after."""
    value = get_static_value(convert(flag)) if isinstance(flag, Operand) else bool(flag)
    return None if value is None else bool(value)


def smart_cond(pred: Any, fn1: Callable[[], Any], fn2: Callable[[], Any], name: str | None = None) -> Any:
    """`tf.cond`, which builds only the taken branch where `pred` is already known."""
    if (known := static_truth(pred)) is None:
        return cond(convert(pred), fn1, fn2, name=name)
    return fn1() if known else fn2()


class Layout:
    """Where the channels and the spatial axes of a batch of signals, images or volumes lie."""

    def __init__(self, rank: int, data_format: str | None) -> None:
        self.rank = rank
        self.data_format = choice(data_format or "channels_last", "data_format", "channels_last", "channels_first")
        self.channels_first = self.data_format == "channels_first"
        self.channel_axis = 1 if self.channels_first else rank + 1
        self.spatial_axes = [axis for axis in range(1, rank + 2) if axis != self.channel_axis]
        self.name = "".join(self.arrange("N", "DHW"[-rank:], "C"))

    def arrange(self, batch: Any, spatial: Iterable[Any], channels: Any) -> list[Any]:
        return [batch, channels, *spatial] if self.channels_first else [batch, *spatial, channels]
