"""Tensors of strings."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.composites import SparseTensor
from thawgraph.v1._core.conversion import convert, is_tensor
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops.families import default, either, one_op
from thawgraph.v1._ops.shapes import reversed_axes

as_string = one_op(
    "AsString",
    "input",
    "Write each element as text.",
    precision=-1,
    scientific=False,
    shortest=False,
    width=-1,
    fill="",
)
join = one_op("StringJoin", "inputs", "Join the corresponding elements of a list of tensors.", separator="")
length = one_op("StringLength", "input", "Count the bytes, or the UTF8_CHARs.", name=None, unit="BYTE")
lower = one_op("StringLower", "input", "Change to lower case.", encoding="")
upper = one_op("StringUpper", "input", "Change to upper case.", encoding="")
strip = one_op("StringStrip", "input", "Remove white space from both ends.")
substr = one_op("Substr", "input pos len", "Return up to `len` units from `pos` on.", name=None, unit="BYTE")
to_hash_bucket_fast = one_op("StringToHashBucketFast", "input | num_buckets", "Hash each string to a bucket.")
to_hash_bucket_strong = one_op("StringToHashBucketStrong", "input | num_buckets key", "Hash to a bucket, with a key.")
encode_base64 = one_op("EncodeBase64", "input", "Encode as URL-safe base 64.", pad=False)
decode_base64 = one_op("DecodeBase64", "input", "Decode URL-safe base 64.")
unicode_script = one_op("UnicodeScript", "input", "Return ICU's number for the script of each code point.")
unicode_transcode = one_op(
    "UnicodeTranscode",
    "input | input_encoding output_encoding",
    "Change the encoding.",
    errors="replace",
    replacement_char=0xFFFD,
    replace_control_characters=False,
)
unsorted_segment_join = one_op(
    "UnsortedSegmentJoin", "inputs segment_ids num_segments", "Join the strings that share an id.", separator=""
)


def format_(template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None) -> Tensor:
    """Write tensors into the placeholders of a template."""
    inputs = [inputs] if is_tensor(inputs) else list(inputs)
    if template.count(placeholder) != len(inputs):
        raise ValueError(f"the template has {template.count(placeholder)} placeholders for {len(inputs)} tensors")
    return raw.StringFormat(inputs, template=template, placeholder=placeholder, summarize=summarize, name=name)


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keep_dims: bool | None = None,
    separator: str = "",
    name: str | None = None,
    reduction_indices: Any = None,
    keepdims: bool | None = None,
) -> Tensor:
    """Join the strings along the given axes, or along all."""
    inputs, axis = convert(inputs), either(axis=axis, reduction_indices=reduction_indices)
    keep = either(keep_dims=keep_dims, keepdims=keepdims)
    axis = reversed_axes(inputs) if axis is None else axis
    return raw.ReduceJoin(inputs, axis, keep_dims=keep, separator=separator, name=name)


def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Tensor:
    """Whether each whole string matches an RE2 pattern."""
    if isinstance(pattern, str | bytes):
        return raw.StaticRegexFullMatch(input, pattern=pattern, name=name)
    return raw.RegexFullMatch(input, pattern, name=name)


def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Tensor:
    """Replace every match of an RE2 pattern, or the first."""
    if isinstance(pattern, str | bytes) and isinstance(rewrite, str | bytes):
        return raw.StaticRegexReplace(input, pattern=pattern, rewrite=rewrite, replace_global=replace_global, name=name)
    return raw.RegexReplace(input, pattern, rewrite, replace_global=replace_global, name=name)


def _sparse_only(result_type: str) -> None:
    if result_type != "SparseTensor":
        raise ValueError(f"result_type must be 'SparseTensor', not {result_type!r}: there are no ragged tensors here")


def string_split(
    source: Any,
    sep: Any = None,
    skip_empty: bool = True,
    delimiter: Any = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> SparseTensor:
    """Split a vector of strings at any of the bytes in `sep`, by default a space; or, given "", into bytes."""
    _sparse_only(result_type)
    with name_scope(name, "StringSplit", [source]):
        return SparseTensor(
            *raw.StringSplit(source, default(either(sep=sep, delimiter=delimiter), " "), skip_empty=skip_empty)
        )


def split(
    input: Any = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: Any = None,
    name: str | None = None,
) -> SparseTensor:
    """Split a vector of strings as Python's `split` does. A scalar counts as a vector of one."""
    _sparse_only(result_type)
    with name_scope(name, "StringSplit", [input, source]):
        strings = convert(either(input=input, source=source), dtypes.string, "input")
        strings = raw.ExpandDims(strings, 0) if strings.shape.rank == 0 else strings
        return SparseTensor(*raw.StringSplitV2(strings, default(sep, ""), maxsplit=maxsplit))


def to_hash_bucket(
    string_tensor: Any = None, num_buckets: int | None = None, name: str | None = None, input: Any = None
) -> Tensor:
    """Hash each string to a bucket, with the older function."""
    return raw.StringToHashBucket(either(string_tensor=string_tensor, input=input), num_buckets=num_buckets, name=name)


def to_number(
    string_tensor: Any = None, out_type: Any = dtypes.float32, name: str | None = None, input: Any = None
) -> Tensor:
    """Read each string as a number."""
    return raw.StringToNumber(either(string_tensor=string_tensor, input=input), out_type=out_type, name=name)
