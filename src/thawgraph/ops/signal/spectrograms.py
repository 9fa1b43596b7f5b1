"""The features of speech models: spectrograms and mel-frequency cepstral coefficients."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.shapes import Shape

_QUIETEST = 1e-12  # keeps the logarithm of a silent band finite


def _fft_length(window_size: int) -> int:
    return 1 << (window_size - 1).bit_length()


@op("AudioSpectrogram", "input: float32 -> spectrogram: float32")
def audio_spectrogram(audio: Array, *, window_size: int, stride: int, magnitude_squared: bool = False) -> Array:
    if len(audio) < window_size:
        return np.zeros((audio.shape[1], 0, _fft_length(window_size) // 2 + 1))
    frames = np.lib.stride_tricks.sliding_window_view(audio.T, window_size, axis=1)[:, ::stride]
    spectrum = np.fft.rfft(frames * np.hanning(window_size + 1)[:-1], _fft_length(window_size))
    power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
    return power if magnitude_squared else np.sqrt(power)


@audio_spectrogram.shape
def _(audio: Facts, *, window_size: int, stride: int) -> Shape:
    if window_size < 2 or stride < 1:
        raise InvalidArgumentError(f"window_size must exceed 1 and stride 0, but they are {window_size} and {stride}")
    samples, channels = audio.shape.with_rank(2)
    frames = 0 if samples < window_size else (samples - window_size) // stride + 1
    return Shape((channels, frames, _fft_length(window_size) // 2 + 1))


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


@functools.lru_cache(maxsize=8)
def _mel_filters(bins: int, sample_rate: int, low: float, high: float, channels: int) -> Array:
    """Return a matrix of triangular filters, evenly spaced in mels, with one row for each bin of the spectrum."""
    hertz_per_bin = sample_rate / 2 / (bins - 1)
    first, last = int(1.5 + low / hertz_per_bin), int(high / hertz_per_bin)
    filters = np.zeros((bins, channels))
    places = (_mel(np.arange(first, last + 1) * hertz_per_bin) - _mel(low)) / (_mel(high) - _mel(low)) * (channels + 1)
    filters[first : last + 1] = np.maximum(1 - np.abs(places[:, None] - np.arange(1, channels + 1)), 0)
    return filters


@op("Mfcc", "spectrogram: float32, sample_rate: int32 -> output: float32")
def mfcc(
    spectrogram: Array,
    sample_rate: Array,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Array:
    bins, rate, channels = spectrogram.shape[-1], int(sample_rate), filterbank_channel_count
    low, high = lower_frequency_limit, upper_frequency_limit
    if bins < 2 or rate < 1 or not 0 <= low < high:
        raise InvalidArgumentError(f"{bins} bins at the sample rate {rate} give no filters from {low} to {high} Hz")
    if channels < max(dct_coefficient_count, 1):
        raise InvalidArgumentError(f"{channels} filters cannot give {dct_coefficient_count} coefficients")
    if high / (rate / 2 / (bins - 1)) >= bins:  # TensorFlow gives zeros where the filters reach past the spectrum
        return np.zeros((*spectrogram.shape[:-1], dct_coefficient_count))
    rows = max(bins, dct_coefficient_count, spectrogram.size // bins)
    reserve(8 * rows * channels, f"a table for {channels:,} filters")
    filters = _mel_filters(bins, rate, low, high, channels)
    # Frame by frame, the products are too small to wake BLAS's threads, which would then spin against the engine's.
    energies = (np.sqrt(spectrogram, dtype=np.float64)[..., None, :] @ filters)[..., 0, :]
    cosines = np.cos(np.outer(np.arange(channels) + 0.5, np.arange(dct_coefficient_count)) * np.pi / channels)
    return np.log(np.maximum(energies, _QUIETEST)) @ cosines * np.sqrt(2 / channels)


@mfcc.shape
def _(spectrogram: Facts, sample_rate: Facts, *, dct_coefficient_count: int) -> Shape:
    sample_rate.shape.with_rank(0)
    return spectrogram.shape.with_rank(3).replace(-1, dct_coefficient_count)
