"""The input on which an export is checked."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.extras import import_extra
from thawgraph.ir.facts import Facts
from thawgraph.model.samples import encoded_file, generated_inputs
from thawgraph.runtime.feeds import convert_feed
from thawgraph.tools.exporting.cut import Cut, default_of
from thawgraph.tools.exporting.shapes import input_key

_SOUND_RATE = 16_000
_PICTURE_SHAPE = (64, 64, 3)


def complete_sample(cut: Cut, sample: Mapping[str, Any]) -> tuple[dict[str, Array], bool]:
    """Return a feed for each input by its key, and whether any had to be made up."""
    infos = cut.signature.inputs
    likely = {key: replace(i, shape=cut.likely_shapes[key]) for key, i in infos.items() if i.shape.dims is None}
    model = replace(cut, signature=replace(cut.signature, inputs={**infos, **likely})).model()
    given = {input_key(cut, name): value for name, value in sample.items()}
    if given.keys() & model._example_features.keys():
        given |= {k: model._with_examples({k: v})[k] for k, v in given.items() if k in model._example_features}
    feeds = {key: data.array for key, data in cut.signature.defaults.items()}
    if not given and feeds.keys() == infos.keys():  # the defaults alone would prove little
        feeds = {key: array for key, array in feeds.items() if not array.ndim}
    feeds |= {key: convert_feed(key, value, Facts(infos[key].dtype, infos[key].shape)) for key, value in given.items()}
    if feeds.keys() == infos.keys():
        return feeds, False
    for key, value in cut.inputs.items():
        if key in feeds:
            continue
        if (default := default_of(value)) is not None and not default.shape:
            feeds[key] = default.array  # a setting, which may allow few values
        elif name := encoded_file(model, key):
            shape = [size if isinstance(size, int) else 1 for size in infos[key].shape.dims or ()]
            feeds[key] = np.broadcast_to(np.array(_file_like(name), object), shape)
    return feeds | generated_inputs(model, feeds), True


def _file_like(name: str) -> bytes:
    """Return a file of noise, of the kind that `encoded_file` names."""
    generator, file = np.random.default_rng(0), io.BytesIO()
    if name.endswith(".wav"):
        import wave

        with wave.open(file, "wb") as sound:
            sound.setparams((1, 2, _SOUND_RATE, 0, "NONE", ""))
            sound.writeframes(generator.integers(-8000, 8000, _SOUND_RATE, "<i2").tobytes())
        return file.getvalue()
    picture = import_extra("PIL.Image", "images")
    picture.fromarray(generator.integers(256, size=_PICTURE_SHAPE, dtype=np.uint8)).save(
        file, "PNG" if name.endswith(".png") else "JPEG"
    )
    return base64.urlsafe_b64encode(file.getvalue()) if name.startswith("base64") else file.getvalue()
