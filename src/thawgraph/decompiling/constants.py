"""Constants as literals, or as entries of the weights file."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from thawgraph import dtypes
from thawgraph.decompiling.naming import Names
from thawgraph.decompiling.syntax import Code, attribute, call, is_readable, listed, number, suffixed, text
from thawgraph.dtypes import Array
from thawgraph.errors import UnsupportedError
from thawgraph.ir.graph import TensorData
from thawgraph.ir.sizes import check_written_out, without_repeats

# The types that Python's values get where nothing says otherwise.
NATURAL_TYPES = (dtypes.float32, dtypes.int32, dtypes.bool_, dtypes.string)
_MAX_INLINE = {"float": 4, "complex": 2, "int": 16, "uint": 16, "bool": 16, "string": 8}  # elements
_MAX_INLINE_TEXT = 80  # bytes of one string
_FILLERS = {"0.0": "tf.zeros", "1.0": "tf.ones"}
_MAX_PADDING = 8  # how many times larger strings may become by being padded to one width

UNPACK_STRINGS = '''def unpack_strings(data, bounds):
    """Cut an array of bytes into strings, at a pair of positions for each."""
    pieces = [data[start:end].tobytes() for start, end in bounds.reshape(-1, 2)]
    return np.array(pieces, object).reshape(bounds.shape[:-1])'''


def literal(data: TensorData) -> Code | None:
    """Return a small constant as numbers, strings and lists."""
    array, kind = data.array, data.dtype.kind
    if array.size > _MAX_INLINE.get(kind, -1) or (not array.size and array.ndim > 1):
        return None
    if kind == "string":
        if any(len(item) > _MAX_INLINE_TEXT or b"\0" in item for item in array.flat):
            return None
        as_text = all(map(is_readable, array.flat))
        return _nested(array, lambda item: text(item.decode() if as_text else item))
    if data.dtype is dtypes.uint64 and (array >> 63).any():
        return None
    return _nested(array.astype(np.float32) if kind == "float" and array.itemsize < 4 else array, number)


def _nested(array: Any, spell: Any) -> Code:
    if isinstance(array, np.ndarray):
        return listed(_nested(row, spell) for row in array) if array.ndim else _nested(array[()], spell)
    return spell(array)


def _repeated(data: TensorData) -> Code | None:
    """Return the one value of a constant that holds nothing else."""
    array = data.array
    if not array.size or data.dtype.kind not in ("float", "int", "bool"):
        return None
    bits = without_repeats(array).view(f"u{array.itemsize}")
    return literal(TensorData.of(np.asarray(array.flat[0]), data.dtype)) if bits.min() == bits.max() else None


class Weights:
    """The arrays that go into the .npz file, which holds only what NumPy reads without pickle."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.has_packed_strings = False
        self._keys = Names()

    def plain(self, data: TensorData, name: str) -> Code | None:
        """Return a constant without `tf.constant` around it, where it can be written so."""
        if (code := literal(data)) is not None:
            return code
        return self._stored(data, name) if _is_storable(data) and _repeated(data) is None else None

    def tensor(self, data: TensorData, name: str, /, **keywords: Code | None) -> Code:
        dtype = [attribute(data.dtype)]
        if (code := literal(data)) is not None:
            is_clear = data.dtype in NATURAL_TYPES and data.array.size
            return call("tf.constant", code, *([] if is_clear else dtype), **keywords)
        if (code := _repeated(data)) is not None:
            shape = attribute(data.array.shape)
            if code.flat in _FILLERS and not any(keywords.values()):
                return call(_FILLERS[code.flat], shape, *([] if data.dtype is dtypes.float32 else dtype))
            return call("tf.constant", code, *([] if data.dtype in NATURAL_TYPES else dtype), shape=shape, **keywords)
        return call("tf.constant", self._stored(data, name), *([] if _is_storable(data) else dtype), **keywords)

    def stored(self, data: TensorData, name: str) -> Code:
        """Return a value that belongs in the file however small it is, such as a variable's."""
        code = self._stored(data, name)
        return code if _is_storable(data) else call("tf.constant", code, attribute(data.dtype))

    def _stored(self, data: TensorData, name: str) -> Code:
        if data.dtype.is_handle:
            raise UnsupportedError(f"cannot write the constant {name!r}, which is of type {data.dtype}")
        check_written_out(name, data)
        array = data.array
        if data.dtype is not dtypes.string:
            return self._entry(array.astype(np.float32) if _needs_widening(data) else array, name)
        lengths = np.array([len(item) for item in array.flat], np.int64)
        padded = lengths.max(initial=0) * lengths.size
        # NumPy's own strings lose their final zero bytes.
        if padded <= _MAX_PADDING * (lengths.sum() + lengths.size) and not any(s[-1:] == b"\0" for s in array.flat):
            return suffixed(self._entry(array.astype(bytes), name), ".astype(object)")
        self.has_packed_strings = True
        bounds = np.stack([lengths.cumsum() - lengths, lengths.cumsum()], -1).reshape(*array.shape, 2)
        joined = np.frombuffer(b"".join(array.flat), np.uint8)
        return call("unpack_strings", self._entry(joined, name), self._entry(bounds, f"{name}/bounds"))

    def _entry(self, array: Array, name: str) -> Code:
        key = self._keys.take(re.sub(r"[^A-Za-z0-9_/-]", "_", name[-200:]).strip("/") or "constant")
        self.arrays[key] = array
        return Code(f"weights[{text(key).flat}]")

    def write(self, path: Path) -> None:
        with zipfile.ZipFile(path, "w") as archive:  # np.savez would take a key such as "file" for its own argument
            for key, array in self.arrays.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def _needs_widening(data: TensorData) -> bool:
    return data.dtype.kind == "float" and data.dtype not in (dtypes.float16, dtypes.float32, dtypes.float64)


def _is_storable(data: TensorData) -> bool:
    """Whether the array from the file has the constant's own type."""
    return data.dtype.kind != "quantized" and not _needs_widening(data) and bool(data.array.size)
