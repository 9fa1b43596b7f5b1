"""Decoding and encoding image files. Pillow writes the inputs, except for the kinds of PNG that it cannot."""

import io
import struct
import zlib

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image

from oracle.draw import case

ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def pixels(d, channels, high=20, dtype=tf.uint8):
    return d.array([d.int(1, high), d.int(1, high), channels], dtype, 0, dtype.max)


def picture(d, mode, high=20):
    x = pixels(d, len(mode), high)
    return Image.frombytes(mode, x.shape[1::-1], x.tobytes())


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def jpeg_file(d, modes=("RGB", "RGB", "RGB", "RGB", "L", "CMYK")):
    image = picture(d, d.choice(modes), 36)
    options = {"subsampling": d.choice([0, 1, 2, 2])} if image.mode == "RGB" else {}
    return saved(image, "JPEG", quality=d.int(20, 90), progressive=d.chance(0.3), **options)


def png_file(d):
    kind, samples = d.choice([(0, 1), (2, 3), (3, 1), (4, 2), (6, 4)])
    depth, interlaced = d.choice({0: [1, 2, 4, 8, 16], 3: [1, 2, 4, 8]}.get(kind, [8, 8, 16])), d.chance(0.25)
    x = d.rng.integers(0, 2**depth, [d.int(1, 9), d.int(1, 9), samples])
    data = b""
    for top, left, down, across in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in x[top::down, left::across] if left < x.shape[1] else []:
            data += b"\0" + np.packbits(row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1).tobytes()
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", x.shape[1], x.shape[0], depth, kind, 0, 0, interlaced)]
    if depth < 16 and d.chance(0.3):
        chunks.append(d.choice([b"sRGB\0", b"gAMA" + struct.pack(">I", d.choice([45455, 100000, 60000]))]))
    if kind == 3:
        chunks.append(b"PLTE" + d.rng.bytes(3 * 2**depth))
    if kind <= 3 and d.chance(0.4):
        chunks.append(b"tRNS" + (d.rng.bytes(d.int(1, 2**depth)) if kind == 3 else x[0, 0].astype(">u2").tobytes()))
    return png_of([*chunks, b"IDAT" + zlib.compress(data), b"IEND"])


def png_of(chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


def gif_file(d):
    frames = [picture(d, "RGB").quantize(d.choice([2, 16]))]
    for _ in range(d.choice([0, 0, 1, 3])):
        frames.append(frames[-1].copy())
        frames[-1].paste(d.int(0, 1), (d.int(0, 3), d.int(0, 3), d.int(4, 9), d.int(4, 9)))
    options = {"transparency": 1, "disposal": d.int(0, 2)} if d.chance(0.4) else {}
    return saved(frames[0], "GIF", save_all=len(frames) > 1, append_images=frames[1:], interlace=d.chance(), **options)


def bmp_file(d):
    return saved(picture(d, d.choice(["L", "RGB", "RGBA"]), 9), "BMP")


def webp_file(d):
    return saved(picture(d, d.choice(["RGB", "RGBA"]), 9), "WEBP", lossless=d.chance())


def contents(d, write):
    """Mostly the format that the op is for; sometimes another, or half a file."""
    data = (write if write and d.chance(0.8) else d.choice([jpeg_file, png_file, gif_file, bmp_file]))(d)
    is_cut = d.chance(0.06) and not data.startswith(b"GIF")  # TensorFlow fills half a GIF from unset memory
    return d.feed(np.array(data[: len(data) // 2] if is_cut else data, object), tf.string)


def jpeg_options(d):
    options = d.choice(
        [{}, {}, {"dct_method": "INTEGER_ACCURATE"}, {"dct_method": "INTEGER_FAST"}, {"fancy_upscaling": False}]
    )
    return options | {"channels": d.choice([0, 1, 3, 3])}


@case("DecodeJpeg", samples=24)
def decode_jpeg(d):
    return d.op(contents=contents(d, jpeg_file), ratio=d.choice([1, 1, 1, 2, 4, 8]), **jpeg_options(d))


@case("DecodeAndCropJpeg", samples=8, regressions=(10, 31, 33))
def decode_and_crop_jpeg(d):
    data = jpeg_file(d)
    width, height = Image.open(io.BytesIO(data)).size
    top, left = d.int(0, height - 1), d.int(0, width - 1)
    window = d.operand([top, left, d.size(height - top), d.size(width - left) + d.chance(0.1)], tf.int32)
    return d.op(
        contents=d.feed(np.array(data, object), tf.string),
        crop_window=window,
        channels=d.choice([0, 1, 3]),
        fancy_upscaling=d.chance(0.8),
    )


@case("ExtractJpegShape", samples=3)
def extract_jpeg_shape(d):
    return d.op(contents=d.feed(np.array(jpeg_file(d), object), tf.string), output_type=d.choice([tf.int32, tf.int64]))


@case("DecodePng", samples=30)
def decode_png(d):
    return d.op(contents=contents(d, png_file), channels=d.choice([0, 1, 3, 4]), dtype=d.choice([tf.uint8, tf.uint16]))


@case("DecodePng_odd_chunks", samples=24)
def decode_png_with_odd_chunks(d):
    """A palette and a transparency of any length."""
    kind, samples = d.choice([(0, 1), (2, 3), (3, 1)])
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 2, 1, 8, kind, 0, 0, 0)]
    chunks += [b"PLTE" + d.rng.bytes(d.choice([6, 6, 6, 7, 771]))] if kind == 3 else []
    chunks += [
        b"tRNS" + bytes(d.choice([2, 3, 4, 6, 300])),
        b"IDAT" + zlib.compress(bytes(1 + samples) + b"\1" * samples),
    ]
    file = d.feed(np.array(png_of([*chunks, b"IEND"]), object), tf.string)
    return tf.raw_ops.DecodePng(contents=file, channels=d.choice([0, 4, 4]))


@case("DecodeGif", samples=8, regressions=(14,))
def decode_gif(d):
    return d.op(contents=contents(d, gif_file))


@case("DecodeBmp", regressions=(11,))
def decode_bmp(d):
    return d.op(contents=contents(d, bmp_file), channels=d.choice([0, 0, 1, 3, 4]))


@case("DecodeWebP", samples=4)
def decode_webp(d):
    return d.op(contents=d.feed(np.array(webp_file(d), object), tf.string), channels=d.choice([0, 0, 3, 4]))


@case("DecodeImage", samples=12, regressions=(16, 89))
def decode_image(d):
    attrs = {"channels": d.choice([0, 0, 1, 3, 3, 4]), "expand_animations": d.chance()}
    data = contents(d, webp_file if d.chance(0.15) else None)
    return d.op(contents=data, dtype=d.choice([tf.uint8, tf.uint16, tf.float32]), **attrs)


@case("EncodeJpeg")
def encode_jpeg(d):
    attrs = {"progressive": d.chance(0.3), "optimize_size": d.chance(0.3), "chroma_downsampling": d.chance()}
    attrs |= {"density_unit": d.choice(["in", "cm"]), "x_density": d.choice([300, 72, 0])}
    attrs |= {"format": d.choice(["", "", "", "rgb", "grayscale"]), "xmp_metadata": d.choice(["", "", "<x/>"])}
    return d.op(image=d.feed(pixels(d, d.choice([1, 3, 3, 3, 2]))), quality=d.int(0, 100), **attrs)


@case("EncodeJpegVariableQuality", samples=3)
def encode_jpeg_variable_quality(d):
    return d.op(images=d.feed(pixels(d, d.choice([1, 3]))), quality=d.operand(d.int(0, 104), tf.int32))


@case("EncodePng")
def encode_png(d):
    """The bytes depend on the compressor, so the pixels are compared after decoding."""
    dtype, channels = d.choice([tf.uint8, tf.uint16]), d.int(1, 4)
    x = pixels(d, channels, 9, dtype)
    batched = d.chance(0.3)
    files = d.op(image=d.feed(np.stack([x, x[::-1]]) if batched else x), compression=d.int(-1, 9))
    return tf.raw_ops.DecodePng(contents=files[1] if batched else files, dtype=dtype)
