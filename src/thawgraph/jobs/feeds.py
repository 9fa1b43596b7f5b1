"""Turn columns into the arrays that a model takes. Any bad row raises a `ValueError` for them all."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import FeedError
from thawgraph.ir.facts import Facts
from thawgraph.jobs.mapping import Input
from thawgraph.jobs.options import JobOptions
from thawgraph.jobs.source import Column
from thawgraph.ops.parsing.example_encoding import encode_examples
from thawgraph.reading.cells import cell_value
from thawgraph.reading.images import read_image
from thawgraph.reading.json_values import parse_json
from thawgraph.runtime.feeds import convert_feed
from thawgraph.shapes import UNKNOWN, Shape


def values_of(column: Column) -> list[Any]:
    return column if isinstance(column, list) else column.tolist()


def row_values(columns: Mapping[str, Column], names: Sequence[str], dtype: DType, is_text: bool) -> Array:
    """Return an array with a row for each row. Several columns are laid side by side."""
    if is_text and dtype is not dtypes.string:
        cells = pa.concat_arrays([columns[name] for name in names])
        if (numbers := _plain_numbers(cells, dtype)) is not None:
            numbers = numbers.reshape(len(names), -1).T if len(names) > 1 else numbers
            return convert_feed(", ".join(names[:3]), np.ascontiguousarray(numbers), Facts(dtype))
    arrays = [_array(name, columns[name], dtype, is_text) for name in names]
    return arrays[0] if len(arrays) == 1 else np.concatenate([array.reshape(len(array), -1) for array in arrays], 1)


def _plain_numbers(cells: Any, dtype: DType) -> Array | None:
    """Convert all the cells at once, or return None where they must be read one by one."""
    if not dtype.is_floating and pc.any(pc.match_substring(cells, "x", ignore_case=True)).as_py():
        return None  # Arrow would take it for hexadecimal
    try:
        return pc.cast(cells, pa.float64() if dtype.is_floating else pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _array(name: str, column: Column, dtype: DType, is_text: bool) -> Array:
    if isinstance(column, pa.Array):
        column = _cells(name, column, dtype) if is_text else _from_arrow(column)
    if isinstance(column, list) and any(value is None for value in column):
        raise FeedError(f"it has no value for {name!r}")
    if isinstance(column, list) and dtype.is_integer:
        column = np.array(column, object)  # or one 2.0 among them would round all large integers
    return convert_feed(name, column, Facts(dtype))


def _cells(name: str, column: Any, dtype: DType, empty_is_missing: bool = False) -> list[Any]:
    """Read text cells. Where numbers are wanted, one may hold a JSON list of them."""

    def read(cell: str) -> Any:
        if empty_is_missing and not cell.strip():
            return None
        if dtype is dtypes.string:
            return cell
        return parse_json(cell) if cell.lstrip().startswith("[") else cell_value(cell, dtype)

    try:
        return list(map(read, column.to_pylist()))
    except ValueError as error:
        raise FeedError(f"column {name!r}: {error}") from None


def _from_arrow(column: Any) -> Column:
    """Return an array where the column holds numbers in lists of one shape, and else a list."""
    shape, flat = [len(column)], column
    while hasattr(flat.type, "value_field") and len(flat) and not flat.null_count:
        lengths = pc.list_value_length(flat).to_numpy()
        if (lengths != lengths[0]).any():
            return column.to_pylist()
        shape.append(int(lengths[0]))
        flat = flat.flatten()
    if pa.types.is_temporal(flat.type):
        raise FeedError(f"a column of {flat.type} cannot feed a model. Convert it to numbers or text")
    if flat.null_count or not pa.types.is_primitive(flat.type):
        return column.to_pylist()
    return flat.to_numpy(zero_copy_only=False).reshape(shape)


def examples(columns: Mapping[str, Column], features: Mapping[str, Sequence[str]], each: Input, is_text: bool) -> Array:
    """Return a serialised tf.Example for each row. An empty cell leaves its feature out."""
    found = {}
    for feature, names in features.items():
        dtype = each.features[feature]
        parts = [_cells(name, columns[name], dtype, True) if is_text else values_of(columns[name]) for name in names]
        found[feature] = parts[0] if len(parts) == 1 else [list(row) for row in zip(*parts, strict=True)]
    try:
        return encode_examples(found, each.features)
    except FeedError as error:
        raise FeedError(str(error).replace("record 0", "it")) from None


def holds_files(column: Column) -> bool:
    """Whether a column holds bytes, which for an input of numbers can only be images."""
    if isinstance(column, pa.Array):
        return pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
    return isinstance(column, list) and all(isinstance(unlisted(value), bytes) for value in column)


def unlisted(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def images(column: Column, each: Input, options: JobOptions, has_batch_axis: bool) -> Array:
    facts, batch = Facts(each.dtype, each.shape), None
    for index, data in enumerate(values_of(column)):
        pixels = read_image(unlisted(data) or b"", "it", facts, options.resize, options.scale, lambda note: None)
        pixels = convert_feed("the image", pixels[0] if has_batch_axis else pixels, Facts(each.dtype))
        batch = np.empty((len(column), *pixels.shape), pixels.dtype) if batch is None else batch
        if pixels.shape != batch.shape[1:]:
            raise FeedError("the images differ in size")
        batch[index] = pixels
    assert batch is not None
    return batch


def reshaped_row(row: tuple[int, ...], wanted: Shape) -> tuple[int, ...] | None:
    """Return the shape in which a row fits, or None. Axes are added or joined, but never put in another order."""
    if wanted.admits(row):
        return row
    sizes, unknowns = [size if isinstance(size, int) else -1 for size in wanted], list(wanted).count(UNKNOWN)
    long_axes, long_sizes = [size for size in row if size != 1], [size for size in sizes if size != 1]
    if len(long_axes) == len(long_sizes) and all(b in (a, -1) for a, b in zip(long_axes, long_sizes, strict=True)):
        return tuple(1 if size == 1 else long_axes.pop(0) for size in sizes)
    known, total = abs(math.prod(sizes)), math.prod(row)
    if (len(long_axes) > 1 and len(long_sizes) > 1) or unknowns > 1 or not known:
        return None
    fits = total % known == 0 if unknowns else total == known
    return tuple(total // known if size < 0 else size for size in sizes) if fits else None


def as_batch(key: str, values: Array, each: Input) -> Array:
    if each.shape.dims is None:
        return values
    if (row := reshaped_row(values.shape[1:], each.shape[1:])) is None:
        advice = ". If a row is the whole input, give --row-by-row" * each.shape.admits(values.shape[1:])
        raise FeedError(f"its shape {list(values.shape[1:])} does not fit {key!r}, which takes {each.shape}{advice}")
    return values.reshape(len(values), *row)


def as_whole_inputs(key: str, values: Array, each: Input) -> Array:
    """Return the rows so that each is a whole input, whether that has a batch axis or not."""
    row, shape = values.shape[1:], each.shape
    if shape.admits(row) and each.likely_rank != len(row) + 1:
        return values
    if shape.admits((1, *row)):
        return values[:, None]
    if (whole := reshaped_row(row, shape)) is None:
        raise FeedError(f"its shape {list(row)} does not fit {key!r}, which takes {shape}")
    return values.reshape(len(values), *whole)
