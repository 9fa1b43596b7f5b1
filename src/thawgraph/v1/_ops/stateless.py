"""Random tensors that depend on nothing but a seed of two integers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.creation import shape_vector
from thawgraph.v1._ops.families import described
from thawgraph.v1._ops.sampling import upper_bound

_ALGORITHMS = {"philox": 1, "auto_select": 3}


def _stream(seed: Any, alg: str) -> list[Any]:
    if alg not in _ALGORITHMS:
        raise ValueError(f"alg must be 'auto_select' or 'philox', not {alg!r}")
    return [*raw.StatelessRandomGetKeyCounter(seed), _ALGORITHMS[alg]]


def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: str = "auto_select",
) -> Tensor:
    """Draw uniformly from [minval, maxval). Where both are None, integers take their whole range."""
    dtype = dtypes.as_dtype(dtype).base_dtype
    with name_scope(name, "stateless_random_uniform", [shape, seed, minval, maxval]) as scope:
        inputs = [shape_vector(shape), *_stream(seed, alg)]
        if dtype.is_integer and minval is None and maxval is None:
            return raw.StatelessRandomUniformFullIntV2(*inputs, dtype=dtype, name=scope)
        low, high = convert(minval, dtype, "min"), convert(upper_bound(maxval, dtype), dtype, "max")
        if dtype.is_integer:
            return raw.StatelessRandomUniformIntV2(*inputs, low, high, name=scope)
        return raw.AddV2(raw.StatelessRandomUniformV2(*inputs, dtype=dtype) * (high - low), low, name=scope)


def _normal(op_type: str, title: str, doc: str) -> Callable[..., Tensor]:
    def function(
        shape: Any,
        seed: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
        alg: str = "auto_select",
    ) -> Tensor:
        with name_scope(name, title, [shape, seed, mean, stddev]) as scope:
            drawn = getattr(raw, op_type)(shape_vector(shape), *_stream(seed, alg), dtype=dtype)
            return raw.AddV2(drawn * stddev, mean, name=scope)

    return described(function, title, doc)


stateless_normal = _normal("StatelessRandomNormalV2", "stateless_random_normal", "Draw from a normal distribution.")
stateless_truncated_normal = _normal(
    "StatelessTruncatedNormalV2", "stateless_truncated_normal", "Draw normal values within two standard deviations."
)


def stateless_categorical(
    logits: Any, num_samples: Any, seed: Any, dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """Draw classes for each row of unnormalised log probabilities."""
    with name_scope(name, "stateless_categorical", [logits, seed]):
        return raw.StatelessMultinomial(convert(logits), num_samples, seed, output_dtype=dtype)


def stateless_multinomial(
    logits: Any, num_samples: Any, seed: Any, output_dtype: Any = dtypes.int64, name: str | None = None
) -> Tensor:
    """The older form of `stateless_categorical`."""
    return stateless_categorical(logits, num_samples, seed, output_dtype, name or "stateless_multinomial")
