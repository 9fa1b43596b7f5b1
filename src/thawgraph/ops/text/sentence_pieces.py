"""The SentencePiece ops, on the library that TensorFlow Text itself wraps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import InvalidArgumentError
from thawgraph.extras import import_extra
from thawgraph.ir.context import Context
from thawgraph.ir.facts import Facts
from thawgraph.ir.registry import op
from thawgraph.limits import paced
from thawgraph.ops.arrays.common import check_indices
from thawgraph.ops.numerics import splits_of
from thawgraph.ops.strings.common import flatten, items, lengths_of, map_strings, ragged_rows, string_vector
from thawgraph.proto import wire
from thawgraph.shapes import SCALAR, UNKNOWN, Shape

_TOKENIZE_PORTS = (
    "sp_handle: resource, input: string, nbest_size: int32, alpha: float32, add_bos: bool, add_eos: bool, "
    "reverse: bool -> output_values: out_type, output_splits: Tsplits"
)
# Field numbers in the library's results: NBestSentencePieceText, SentencePieceText, and one piece of that.
_ALTERNATIVES, _PIECES = 1, 2
_TEXT, _ID, _BEGIN, _END = 1, 2, 4, 5


class Piece(NamedTuple):
    text: bytes
    id: int
    begin: int
    end: int


@op("SentencepieceOp", "-> handle: resource", state="handle", ignored="use_node_name_sharing")
def load_model(*, ctx: Context, model: bytes = b"", container: str = "", shared_name: str = "") -> Any:
    def create() -> Any:
        library = import_extra("sentencepiece", "text")
        library.set_min_log_level(1)  # or it prints notes on some models
        processor = library.SentencePieceProcessor()
        try:
            processor.LoadFromSerializedProto(model)
        except (RuntimeError, ValueError) as error:
            raise InvalidArgumentError(f"the attribute 'model' is not a SentencePiece model: {error}") from None
        return processor

    return ctx.shared("sentencepiece", container, shared_name, create)


load_model.shape(lambda: SCALAR)


def _submessages(data: bytes, number: int) -> list[bytes]:
    return [data[field.start : field.end] for field in wire.fields(data) if field.number == number]


def _read_piece(data: bytes) -> Piece:
    fields = {field.number: field for field in wire.fields(data)}
    numbers = (wire.read_varint(data, fields[n].start, len(data))[0] if n in fields else 0 for n in (_ID, _BEGIN, _END))
    return Piece(data[fields[_TEXT].start : fields[_TEXT].end], *numbers)


def _encode(
    processor: Any, texts: Array, nbest: Array, alpha: Array, return_nbest: bool, out_type: Any
) -> Iterator[Any]:
    """Yield each text's segmentation; under `return_nbest`, several."""
    if return_nbest and (nbest.ndim or nbest < 1):
        raise InvalidArgumentError(f"return_nbest needs one nbest_size of 1 or more, but it is {nbest}")
    for text, size, smoothing in paced(zip(*map(items, np.broadcast_arrays(texts, nbest, alpha)), strict=True)):
        try:
            if return_nbest:
                found = processor.NBestEncode(text, out_type=out_type, nbest_size=size)
                yield from found if out_type is int else _submessages(found, _ALTERNATIVES)
            else:
                options = {"enable_sampling": size not in (0, 1), "nbest_size": size, "alpha": smoothing}
                yield processor.Encode(text, out_type=out_type, **options)
        except RuntimeError as error:
            raise InvalidArgumentError(f"SentencePiece cannot encode with nbest_size {size}: {error}") from None


def _marker_ids(processor: Any, add_bos: Array, add_eos: Array) -> tuple[list[int], list[int]]:
    before, after = [processor.bos_id()] if add_bos else [], [processor.eos_id()] if add_eos else []
    if min(before + after, default=0) < 0:
        raise InvalidArgumentError("add_bos or add_eos is set, but the SentencePiece model has no such piece")
    return before, after


@op(
    "SentencepieceTokenizeWithOffsetsOp",
    f"{_TOKENIZE_PORTS}, output_offset_starts: int64, output_offset_limits: int64",
    state="fresh",
)
def tokenize_with_offsets(
    processor: Any,
    texts: Array,
    nbest: Array,
    alpha: Array,
    add_bos: Array,
    add_eos: Array,
    reverse: Array,
    *,
    out_type: DType = dtypes.int32,
    Tsplits: DType = dtypes.int64,
    return_nbest: bool = False,
) -> tuple[Array, ...]:
    before, after = _marker_ids(processor, add_bos, add_eos)

    def markers(ids: list[int]) -> list[Piece]:
        return [Piece(processor.IdToPiece(marker).encode(), marker, 0, 0) for marker in ids]

    rows = [
        [*markers(before), *map(_read_piece, _submessages(found, _PIECES)), *markers(after)]
        for found in _encode(processor, texts, nbest, alpha, return_nbest, "serialized_proto")
    ]
    pieces = [piece for row in rows for piece in (row[::-1] if reverse else row)]
    values = np.array([piece.text if out_type is dtypes.string else piece.id for piece in pieces], out_type.numpy)
    begins, ends = np.array([piece.begin for piece in pieces]), np.array([piece.end for piece in pieces])
    return values, splits_of(lengths_of(rows)), begins, ends


@op("SentencepieceTokenizeOp", _TOKENIZE_PORTS, state="fresh")
def tokenize(
    processor: Any,
    texts: Array,
    nbest: Array,
    alpha: Array,
    add_bos: Array,
    add_eos: Array,
    reverse: Array,
    *,
    out_type: DType = dtypes.int32,
    Tsplits: DType = dtypes.int64,
    return_nbest: bool = False,
) -> tuple[Array, ...]:
    if out_type is dtypes.string:
        inputs = processor, texts, nbest, alpha, add_bos, add_eos, reverse
        return tokenize_with_offsets(*inputs, out_type=out_type, return_nbest=return_nbest)[:2]
    before, after = _marker_ids(processor, add_bos, add_eos)
    rows = [before + ids + after for ids in _encode(processor, texts, nbest, alpha, return_nbest, int)]
    return flatten((row[::-1] if reverse else row for row in rows), np.int32), splits_of(lengths_of(rows))


@tokenize.shape
def _token_shapes(handle: Facts, texts: Facts, *_: Facts, return_nbest: bool) -> tuple[Shape, ...]:
    count = texts.shape.with_rank(1)[0]
    return Shape([UNKNOWN]), Shape([UNKNOWN if return_nbest else count + 1])


@tokenize_with_offsets.shape
def _(*inputs: Facts, return_nbest: bool) -> tuple[Shape, ...]:
    values, splits = _token_shapes(*inputs, return_nbest=return_nbest)
    return values, splits, values, values


@op(
    "SentencepieceDetokenizeOp",
    "sp_handle: resource, input_values: T, input_splits: Tsplits, add_bos: bool, add_eos: bool, reverse: bool -> "
    "output: string",
)
def detokenize(processor: Any, values: Array, splits: Array, add_bos: Array, add_eos: Array, reverse: Array) -> Array:
    _marker_ids(processor, add_bos, add_eos)  # markers decode to nothing, but the model must have them
    if values.dtype != object:
        check_indices(values, processor.GetPieceSize(), "piece id")
    texts = (processor.Decode(row[::-1] if reverse else row) if row else b"" for row in ragged_rows(values, splits))
    return string_vector(text.encode() if isinstance(text, str) else text for text in texts)


detokenize.shape(lambda handle, values, splits, *options: Shape([splits.shape.with_rank(1)[0] - 1]))


@op("SentencepieceVocabSizeOp", "sp_handle: resource -> vocab_size: int32")
def vocab_size(processor: Any) -> int:
    return processor.GetPieceSize()


@op("SentencepieceIdToStringOp", "sp_handle: resource, input: int32 -> values: string")
def id_to_string(processor: Any, ids: Array) -> Array:
    check_indices(ids, processor.GetPieceSize(), "piece id")
    return map_strings(lambda piece_id: processor.IdToPiece(piece_id).encode(), ids)


@op("SentencepieceStringToIdOp", "sp_handle: resource, input: string -> values: int32")
def string_to_id(processor: Any, pieces: Array) -> Array:
    return map_strings(processor.PieceToId, pieces, np.int32)


vocab_size.shape(lambda handle: SCALAR)
id_to_string.shape(lambda handle, ids: ids.shape)
string_to_id.shape(lambda handle, pieces: pieces.shape)
