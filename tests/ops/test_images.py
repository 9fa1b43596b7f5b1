"""What recordings cannot show of the image ops: large inputs, noise, and damaged files."""

import contextlib
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from thawgraph.errors import InvalidArgumentError
from thawgraph.ir import registry
from thawgraph.ops.images import decoding, png, selection

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 40, 3), np.uint8)


def encoded(kind):
    file = io.BytesIO()
    Image.fromarray(PIXELS).save(file, kind)
    return file.getvalue()


def scalar(data):
    return np.array(data, object)


def choose_one_by_one(scores, similarity, limit, sigma):
    scores, chosen = scores.copy(), []
    while len(chosen) < limit and scores.max() > 0:
        chosen.append(int(scores.argmax()))
        overlaps = similarity(np.arange(len(scores)), np.array(chosen[-1:]))[:, 0]
        scores *= np.exp(-0.5 / sigma * overlaps * overlaps) if sigma else overlaps <= 0.3
        scores[chosen[-1]] = 0
    return chosen


@pytest.mark.parametrize(("limit", "sigma"), [(20, 0), (5000, 0), (20, 0.5), (100, 0.001)])
def test_suppression_of_many_tied_boxes_is_the_plain_greedy_choice(limit, sigma):
    rng = np.random.default_rng(1)
    corners = rng.random((5000, 2), np.float32)
    similarity = selection.intersection_over_union(np.hstack([corners, corners + 0.1]))
    scores = rng.integers(0, 300, 5000).astype(np.float32)
    arguments = scores, similarity, limit, np.float32(0.3), np.float32(0)
    chosen = selection.select_with_decay(*arguments, sigma)[0] if sigma else selection.select(*arguments)
    assert chosen.tolist() == choose_one_by_one(scores, similarity, limit, sigma)


@pytest.mark.parametrize("noise", [{}, {"uniform_noise": False, "noise": "gaussian"}])
def test_a_glimpse_has_noise_in_the_range_of_the_image_where_it_reaches_outside(noise):
    image = np.linspace(5, 6, 16, dtype=np.float32).reshape(1, 4, 4, 1)
    extract = registry.find("ExtractGlimpseV2")
    glimpse = extract(image, np.array([9, 9]), np.zeros((1, 2), np.float32), centered=False, **noise)
    assert np.array_equal(glimpse[:, :4, :4], image)
    assert 5 <= glimpse.min() <= glimpse.max() <= 6
    assert glimpse[:, 4:].std() > 0.1


def test_half_a_jpeg_is_decoded_only_on_request():
    whole = encoded("JPEG")
    half = scalar(whole[: len(whole) * 3 // 4])
    with pytest.raises(InvalidArgumentError, match="cut short"):
        decoding.decode_jpeg(half)
    recovered = decoding.decode_jpeg(half, try_recover_truncated=True)
    assert recovered.shape == PIXELS.shape
    assert np.array_equal(recovered[:8], decoding.decode_jpeg(scalar(whole))[:8])


def test_a_small_file_cannot_claim_a_huge_image():
    data = bytearray(png.write_png(PIXELS, 1))
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(InvalidArgumentError, match="100000, 100000"):
        decoding.decode_png(scalar(bytes(data)))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
def test_a_file_cut_anywhere_gives_our_error_or_the_whole_image(kind):
    whole = encoded(kind)
    expected, refused = decoding.decode_image(scalar(whole)), set(range(0, len(whole), 7))
    for length in sorted(refused):
        with contextlib.suppress(InvalidArgumentError):
            assert np.array_equal(decoding.decode_image(scalar(whole[:length])), expected)
            refused.remove(length)
    assert refused >= set(range(0, len(whole) - 20, 7))


def test_a_webp_file_cannot_claim_a_huge_canvas():
    frame = Image.fromarray(PIXELS)
    frame.save(file := io.BytesIO(), "WEBP", save_all=True, append_images=[frame.rotate(90)])
    data = bytearray(file.getvalue())
    data[24:30] = (20_000).to_bytes(3, "little") * 2
    with pytest.raises(InvalidArgumentError):
        decoding.decode_image(scalar(bytes(data)))


def test_a_jpeg_file_whose_colour_has_no_samples_is_called_damaged():
    data = bytearray(encoded("JPEG"))
    data[data.index(b"\xff\xc0") + 14] = 0
    with pytest.raises(InvalidArgumentError, match="damaged"):
        decoding.decode_jpeg(scalar(bytes(data)))
