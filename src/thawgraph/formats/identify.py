"""Tells what a file is from its content."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from thawgraph.errors import ModelFileError
from thawgraph.limits import paced
from thawgraph.proto import DecodeError
from thawgraph.proto.wire import DELIMITED, VARINT, Buffer, Field, read_field

_HEAD = 1 << 16  # how much of a file may be comments before its first field
_MAX_FIELDS = 2000  # writers put fields in any order, so every signature and collection may precede the graph

_FIRST_WORD = re.compile(rb"(?:\s|#[^\n]*\n)*(\w+)\s*[:{<]")
_MESSAGE_BY_FIRST_WORD = {
    word: message
    for message, words in {
        "GraphDef": b"node library versions version",
        "MetaGraphDef": b"meta_info_def graph_def saver_def collection_def signature_def",
        "SavedModel": b"saved_model_schema_version meta_graphs",
        "CheckpointState": b"model_checkpoint_path all_model_checkpoint_paths",
    }.items()
    for word in words.split()
}
_OP_NAME = re.compile(rb"[A-Za-z_][!-~]*")


class Content(NamedTuple):
    message: str  # GraphDef, MetaGraphDef, SavedModel or CheckpointState
    is_text: bool


def identify(data: Buffer) -> Content | None:
    """Return which of TensorFlow's messages the data starts as, if any. It may still be cut off or damaged."""
    message = _binary_message(data, 0, len(data))
    if message is not None:
        return Content(message, is_text=False)
    word = _FIRST_WORD.match(as_utf8(data[:_HEAD]))
    message = _MESSAGE_BY_FIRST_WORD.get(word[1]) if word else None
    return Content(message, is_text=True) if message else None


def as_utf8(text: Buffer) -> Buffer:
    """Undo what Windows editors and shells do to text."""
    if bytes(text[:2]) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return str(text, "utf-16", "replace").encode()
    return text[3:] if text[:3] == codecs.BOM_UTF8 else text


def _first_fields(data: Buffer, position: int, end: int) -> Iterator[Field]:
    """Yield the first fields, as far as they make sense, with a cut-off one shortened to what is there."""
    try:
        for _ in paced(range(_MAX_FIELDS)):
            field = read_field(data, position, end)
            position = min(field.end, end)
            yield field._replace(end=position)
    except DecodeError:
        return


def _binary_message(data: Buffer, start: int, end: int, wrappers: int = 2) -> str | None:
    """A GraphDef has nodes in field 1. A MetaGraph has a GraphDef in field 2, and a SavedModel a MetaGraph."""
    for field in _first_fields(data, start, end):
        if field[:2] == (1, DELIMITED) and _is_node(data, field):
            return "GraphDef"
        if field[:2] == (2, DELIMITED) and wrappers:
            inner = _binary_message(data, field.start, field.end, wrappers - 1)
            if inner is not None:
                return "MetaGraphDef" if inner == "GraphDef" else "SavedModel"
    return None


def _is_node(data: Buffer, node: Field) -> bool:
    fields = {field.number: field for field in _first_fields(data, node.start, node.end) if field[1] == DELIMITED}
    return 1 in fields and 2 in fields and bool(_OP_NAME.fullmatch(data, fields[2].start, fields[2].end))


_DOWNLOAD_AGAIN = "Download the model again"
_EXPORT_KERAS = "Load it with Keras and write a SavedModel with model.export(folder)"
_NEEDS_ORIGINAL = "Use the SavedModel or frozen graph that it was made from"

# What a failed download or checkout leaves in place of any file.
_STAND_INS = [
    (rb"\Z", f"an empty file. {_DOWNLOAD_AGAIN}"),
    (rb"version https://git-lfs", "a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository"),
    (
        rb"(?is)\s*(<!--.*?-->\s*)?<(!doctype html|html|head|body)",
        "an HTML page, as a download saves when its link leads to a web page. Download the raw file",
    ),
    (rb"\s*<\?xml", f"an XML document, perhaps the error page of a server. {_DOWNLOAD_AGAIN}"),
]
_OTHER_FORMATS = [
    (rb"(?s).{4}TFL3", f"a TensorFlow Lite model, which LiteRT runs. {_NEEDS_ORIGINAL}"),
    (rb"\x89HDF\r\n", f"an HDF5 file, such as a Keras .h5 model. {_EXPORT_KERAS}"),
    (rb'(?s).{4}\0{4}\{\s*"', "a safetensors file, which holds weights but no graph"),
    (rb"\x80\x02\x8a\x0al\xfc\x9cF", "a PyTorch file, which needs PyTorch"),
    (rb"\x80[\x02-\x05]", "a Python pickle, as PyTorch and scikit-learn write"),
    (rb"\x93NUMPY", "a NumPy .npy array, which holds no graph"),
    (rb"GGUF", "a GGUF model, which llama.cpp runs"),
    (
        rb'(?s)\s*[{\[].*"(modelTopology|weightsManifest)"',
        f"a TensorFlow.js model, which TensorFlow.js runs. {_NEEDS_ORIGINAL}",
    ),
    (rb'(?s)\s*\{.*"class_name"', f"the JSON description of a Keras model, without weights. {_EXPORT_KERAS}"),
    (rb'\s*(\{\s*"|\[\s*[{"\[\d])', "a JSON document"),
    (rb"(\s|#[^\n]*\n)*item\s*:?\s*\{", "a label map, which names a model's classes but holds no graph"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", "an image"),
    (rb"7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd", "a 7z, RAR or Zstandard archive. Unpack it first"),
    (
        rb"(?s)\r\n.{1,5}\r\n.*[\0-\x08]",
        "a binary graph whose line ends were converted as if it were text, by Git or FTP. Fetch it again as binary",
    ),
    (rb"\0{64}", f"a file that starts with zeros, as an unfinished download does. {_DOWNLOAD_AGAIN}"),
]


def _first_match(patterns: list[tuple[bytes, str]], data: Buffer) -> str | None:
    head = as_utf8(data[:_HEAD])
    return next((description for pattern, description in patterns if re.match(pattern, head)), None)


def refuse_stand_in(data: Buffer, path: Path) -> None:
    """Raise where a failed download or checkout left something else in place of a file."""
    description = _first_match(_STAND_INS, data)
    if description is not None:
        raise ModelFileError(f"{path} is {description}")


def describe_other(data: Buffer) -> str | None:
    """Say what the data is, and the way out, where it is something known that is no TensorFlow model."""
    from thawgraph.formats.checkpoint.checksum import masked_crc32c

    if len(data) >= 16 and masked_crc32c(data[:8]) == int.from_bytes(data[8:12], "little"):
        if b"brain.Event" in bytes(data[:64]):
            return "a TensorBoard event file, which holds no weights. Load the checkpoint that was saved with it"
        return "a TFRecord file, which holds data, not a model"
    fields = [field[:2] for field in _first_fields(data, 0, len(data))]
    if fields[:1] == [(1, VARINT)] and (7, DELIMITED) in fields:
        return "an ONNX model, which ONNX Runtime runs directly"
    if fields and set(fields) <= {(2, DELIMITED), (4, DELIMITED)} and fields[-1] == (4, DELIMITED):
        return "a GraphDef without any nodes. The program that wrote it may have saved the wrong graph"
    return _first_match(_STAND_INS + _OTHER_FORMATS, data)


def describe_other_zip(names: list[str]) -> str | None:
    """The same for the formats that are zip archives inside, given the names of the members."""
    if "config.json" in names and any(name.startswith("model.weights.") for name in names):
        return f"a Keras 3 .keras file, which holds no TensorFlow graph. {_EXPORT_KERAS}"
    if any(name.endswith("/data.pkl") for name in names) and any(name.endswith("/version") for name in names):
        return "a PyTorch file, which needs PyTorch"
    if names and all(name.endswith(".npy") for name in names):
        return "a NumPy .npz file, which holds arrays but no graph"
    return None
