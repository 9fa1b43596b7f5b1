"""Reading and writing WAV files of 16-bit samples."""

from __future__ import annotations

import io
import wave

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.errors import InvalidArgumentError
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import reserve
from thawgraph.shapes import SCALAR, UNKNOWN, Shape

_FULL_SCALE = 32768
_SAMPLE = np.dtype("<i2")


def _read(contents: bytes) -> tuple[Array, int]:
    # Recorders that stream leave the file's length wrong. TensorFlow ignores it, and `wave` would trust it.
    contents = contents[:4] + b"\xff\xff\xff\xff" + contents[8:]
    try:
        with wave.open(io.BytesIO(contents)) as file:
            channels, width, rate, frames = file.getparams()[:4]
            data = file.readframes(frames)
    except (wave.Error, EOFError, RuntimeError) as error:
        raise InvalidArgumentError(f"the bytes are not a PCM WAV file: {str(error) or 'they end early'}") from None
    if width != _SAMPLE.itemsize:
        raise InvalidArgumentError(f"the WAV file has {8 * width}-bit samples; convert it to 16 bits")
    if len(data) != frames * channels * width:
        raise InvalidArgumentError(f"the WAV file is cut off: it should hold {frames} samples for each channel")
    return np.frombuffer(data, _SAMPLE).reshape(frames, channels), rate


@op("DecodeWav", "contents: string -> audio: float32, sample_rate: int32")
def decode_wav(contents: Array, *, desired_channels: int = -1, desired_samples: int = -1) -> tuple[Array, int]:
    """Missing samples are silence, and missing channels repeat the last one."""
    samples, rate = _read(contents.item())
    frames = len(samples) if desired_samples == -1 else desired_samples
    reserve(4 * max(frames, len(samples), 2) * max(desired_channels, samples.shape[1]), "the audio")
    if desired_channels != -1:
        samples = samples.take(np.arange(desired_channels), axis=1, mode="clip")
    if desired_samples != -1:
        samples = np.pad(samples[:desired_samples], ((0, max(desired_samples - len(samples), 0)), (0, 0)))
    return samples.astype(np.float32) / _FULL_SCALE, rate


@decode_wav.shape
def _(contents: Facts, *, desired_channels: int, desired_samples: int) -> tuple[Shape, Shape]:
    contents.shape.with_rank(0)
    return Shape(UNKNOWN if size == -1 else size for size in (desired_samples, desired_channels)), SCALAR


@op("EncodeWav", "audio: float32, sample_rate: int32 -> contents: string")
def encode_wav(audio: Array, sample_rate: Array) -> bytes:
    channels, rate = audio.shape[1], int(sample_rate)
    if not 0 < channels < 2**15 or not 0 < rate * channels * _SAMPLE.itemsize < 2**32:
        raise InvalidArgumentError(f"a WAV file cannot have {channels} channels at the sample rate {rate}")
    scaled = audio.astype(np.float64) * _FULL_SCALE
    samples = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((channels, _SAMPLE.itemsize, rate, len(audio), "NONE", ""))
        file.writeframes(samples.astype(_SAMPLE).tobytes())
    return buffer.getvalue()


@encode_wav.shape
def _(audio: Facts, sample_rate: Facts) -> Shape:
    audio.shape.with_rank(2)
    return sample_rate.shape.with_rank(0)
