"""Frames, windows and spectrograms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from thawgraph.v1._core import dtypes, static_values
from thawgraph.v1._core.conversion import constant, convert, get_static_value
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import linspace, ones, zeros
from thawgraph.v1._ops.families import default, described, larger, shaped
from thawgraph.v1._ops.fourier import dct, irfft, rfft
from thawgraph.v1._ops.reductions import reduce_min
from thawgraph.v1._ops.shapes import pad, rank, shape, size_of, sizes_of


def _cosine_window(title: str, level: float) -> Callable[..., Tensor]:
    def function(
        window_length: Any, periodic: bool = True, dtype: Any = dtypes.float32, name: str | None = None
    ) -> Tensor:
        with name_scope(name, title, [window_length]):
            length = convert(window_length, dtypes.int32, "window_length")
            if static_values.get_static_value(length) == 1:
                return ones([1], dtype)
            period = cast(length - length % 2 if periodic else length - 1, dtype)
            return level - (1 - level) * raw.Cos(2 * math.pi * cast(raw.Range(0, length, 1), dtype) / period)

    return described(function, title, f"Return the window {level} - {1 - level:.2} cos(phase).")


hann_window, hamming_window = _cosine_window("hann_window", 0.5), _cosine_window("hamming_window", 0.54)


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """Replace an axis by two: overlapping frames, and the samples in each."""
    with name_scope(name, "frame", [signal, frame_length, frame_step]):
        signal = convert(signal, name="signal")
        length = size_of(signal, axis)
        count = -(-length // frame_step) if pad_end else larger(0, 1 + (length - frame_length) // frame_step)
        if pad_end:
            missing = larger(0, frame_length + frame_step * (count - 1) - length)
            after = raw.OneHot(axis % rank(signal), rank(signal), missing, 0)
            amounts = raw.Pack([raw.ZerosLike(after), after], axis=1)
            static = None if signal.shape.rank is None else signal.shape.as_list()
            if static:
                static[axis] = None
            signal = shaped(pad(signal, amounts, constant_values=pad_value), static)
        places = raw.Range(0, count, 1)[:, None] * frame_step + raw.Range(0, frame_length, 1)
        return raw.GatherV2(signal, places, axis)


def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    """Add the frames in the last two axes into one signal, each `frame_step` later than the one before."""
    with name_scope(name, "overlap_and_add", [signal, frame_step]):
        signal = convert(signal, name="signal")
        *outer, count, length = sizes_of(signal)
        places = raw.Range(0, count, 1)[:, None] * frame_step + raw.Range(0, length, 1)
        batch = list(range(len(outer)))
        frames = raw.Transpose(signal, [len(outer), len(outer) + 1, *batch])
        total = raw.UnsortedSegmentSum(frames, places, (count - 1) * frame_step + length)
        return raw.Transpose(total, [*(axis + 1 for axis in batch), 0])


def _power_of_two(length: Any) -> Any:
    """Return the least power of two that is no less than `length`."""
    if (known := get_static_value(length)) is not None:
        return 1 << (int(known) - 1).bit_length()
    powers = constant([1 << bits for bits in range(31)])
    return reduce_min(raw.SelectV2(powers >= length, powers, 1 << 30))


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Callable[..., Tensor] | None = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """Return the Fourier transform of each windowed frame, by default over the next power of two."""
    with name_scope(name, "stft", [signals, frame_length, frame_step]):
        frames = frame(signals, frame_length, frame_step, pad_end)
        frames = frames if window_fn is None else frames * window_fn(frame_length, dtype=frames.dtype)
        return rfft(frames, [_power_of_two(frame_length) if fft_length is None else fft_length])


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Callable[..., Tensor] | None = hann_window,
    name: str | None = None,
) -> Tensor:
    """Return the signal from its `stft`. It is exact with the window from `inverse_stft_window_fn`."""
    with name_scope(name, "inverse_stft", [stfts]):
        frames = irfft(stfts, [_power_of_two(frame_length) if fft_length is None else fft_length])[..., :frame_length]
        *outer, length = sizes_of(frames)
        frames = pad(frames, [[0, 0]] * len(outer) + [[0, frame_length - length]])
        frames = frames if window_fn is None else frames * window_fn(frame_length, dtype=frames.dtype)
        return overlap_and_add(frames, frame_step)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Callable[..., Tensor] = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    """Return the window function with which `inverse_stft` undoes `stft`."""

    def window_fn(frame_length: Any, dtype: Any) -> Tensor:
        with name_scope(name, "inverse_stft_window_fn", [frame_length]):
            window, phases = forward_window_fn(frame_length, dtype=dtype), raw.Range(0, frame_length, 1) % frame_step
            return window / raw.GatherV2(raw.UnsortedSegmentSum(raw.Square(window), phases, frame_step), phases, 0)

    return window_fn


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Return the matrix of triangular filters that takes a spectrogram to HTK's mel scale."""
    known_rate = get_static_value(sample_rate)
    if not 0 <= lower_edge_hertz < upper_edge_hertz <= default(known_rate, math.inf) / 2:
        raise ValueError("the edges must rise, and lie between 0 and half the sample rate")

    def mel(hertz: Any) -> Tensor:
        return 1127.0 * raw.Log(1.0 + convert(hertz, dtype) / 700.0)

    with name_scope(name, "linear_to_mel_weight_matrix", [sample_rate]) as scope:
        bins = mel(linspace(zeros([], dtype), cast(sample_rate, dtype) / 2.0, num_spectrogram_bins))[1:, None]
        edges = linspace(mel(lower_edge_hertz), mel(upper_edge_hertz), num_mel_bins + 2)
        left, middle, right = edges[:-2], edges[1:-1], edges[2:]
        weights = raw.Maximum(raw.Minimum((bins - left) / (middle - left), (right - bins) / (right - middle)), 0.0)
        return pad(weights, [[1, 0], [0, 0]], name=scope)


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    """Return the mel-frequency cepstral coefficients, scaled as HTK scales them."""
    with name_scope(name, "mfccs_from_log_mel_spectrograms", [log_mel_spectrograms]):
        x = convert(log_mel_spectrograms)
        return dct(x) * raw.Rsqrt(cast(shape(x)[-1], x.dtype) * 2.0)
