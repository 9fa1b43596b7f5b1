"""Looking up rows of a table that may be stored in parts."""

from __future__ import annotations

from typing import Any

from thawgraph.v1._core import dtypes
from thawgraph.v1._core.composites import SparseTensor
from thawgraph.v1._core.conversion import convert
from thawgraph.v1._core.raw import raw
from thawgraph.v1._core.scopes import name_scope
from thawgraph.v1._core.tensor import Tensor
from thawgraph.v1._ops import sparse
from thawgraph.v1._ops.casts import cast
from thawgraph.v1._ops.creation import ones_like
from thawgraph.v1._ops.families import shaped
from thawgraph.v1._ops.indexing import gather
from thawgraph.v1._ops.norms import clip_by_norm
from thawgraph.v1._ops.shapes import concat, rank, shape, size


def _parts(params: Any) -> list[Any]:
    parts = list(params) if isinstance(params, list) or hasattr(params, "as_tensor") else [params]
    if params is None or not parts:
        raise ValueError("params must be a table, or a list of its parts")
    return [part if hasattr(part, "graph") else convert(part, name="params") for part in parts]


def _limited(rows: Tensor, ids: Tensor, max_norm: Any) -> Tensor:
    return rows if max_norm is None else clip_by_norm(rows, max_norm, raw.Range(rank(ids), rank(rows), 1))


def embedding_lookup(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Tensor:
    """Return the rows at `ids`. Among several parts, rows are dealt in turn ("mod") or in runs ("div")."""
    parts = _parts(params)
    with name_scope(name, "embedding_lookup", [*parts, ids]) as scope:
        ids = convert(ids, name="ids")
        if len(parts) == 1:
            return raw.Identity(_limited(gather(parts[0], ids, name=scope), ids, max_norm))
        flat = raw.Reshape(ids, [-1])
        owners, places = _locate(flat, parts, partition_strategy)
        owners, count = cast(owners, dtypes.int32), len(parts)
        wanted = raw.DynamicPartition(places, owners, num_partitions=count)
        origins = raw.DynamicPartition(raw.Range(0, size(flat), 1), owners, num_partitions=count)
        rows = raw.ParallelDynamicStitch(origins, list(map(gather, parts, wanted)), name=scope)
        rows = raw.Reshape(rows, concat([shape(ids), shape(parts[0])[1:]], 0))
        return _limited(shaped(rows, ids.shape + parts[0].shape[1:]), ids, max_norm)


def _locate(ids: Tensor, parts: list[Any], strategy: str) -> tuple[Tensor, Tensor]:
    """Return the part that holds each id, and its row there."""
    if strategy == "mod":
        return ids % len(parts), ids // len(parts)
    if strategy != "div":
        raise ValueError(f"partition_strategy must be 'mod' or 'div', not {strategy!r}")
    total = raw.AddN([shape(part, out_type=ids.dtype)[0] for part in parts])
    short, extra = total // len(parts), total % len(parts)  # the first `extra` parts have one more row
    owners = raw.Maximum(ids // (short + 1), (ids - extra) // raw.Maximum(short, 1))
    return owners, ids - owners * short - raw.Minimum(owners, extra)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: SparseTensor,
    sp_weights: SparseTensor | None,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: Any = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """Combine the weighted embeddings of each row of ids: by their "sum", their "mean", or "sqrtn" in between."""
    combiner = combiner or "mean"
    if combiner not in ("sum", "mean", "sqrtn"):
        raise ValueError(f"combiner must be 'sum', 'mean' or 'sqrtn', not {combiner!r}")
    if not isinstance(sp_ids, SparseTensor) or not isinstance(sp_weights, SparseTensor | None):
        raise TypeError("sp_ids must be a SparseTensor, and sp_weights one or None")
    with name_scope(name, "embedding_lookup_sparse", [sp_ids]) as scope:
        segments, (ids, places) = sp_ids.indices[:, 0], raw.Unique(sp_ids.values)
        rows = embedding_lookup(params, ids, partition_strategy, max_norm=max_norm)
        if sp_weights is None:
            op_type = {"sum": "SparseSegmentSum", "mean": "SparseSegmentMean", "sqrtn": "SparseSegmentSqrtN"}[combiner]
            return getattr(raw, op_type)(rows, places, segments, name=scope)
        weights = raw.Reshape(cast(sp_weights.values, rows.dtype), concat([[-1], ones_like(shape(rows)[1:])], 0))
        sums = raw.SegmentSum(gather(rows, places) * weights, segments, name=scope if combiner == "sum" else None)
        if combiner == "sum":
            return sums
        total = raw.SegmentSum(weights if combiner == "mean" else raw.Square(weights), segments)
        return raw.DivNoNan(sums, total if combiner == "mean" else raw.Sqrt(total), name=scope)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: SparseTensor,
    sparse_weights: SparseTensor | None = None,
    combiner: str = "mean",
    default_id: int | None = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: Any = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """`embedding_lookup_sparse` along the last axis, skipping negative ids. No ids give `default_id`, or zeros."""
    with name_scope(name, "embedding_lookup", [sparse_ids]):
        outer, is_valid = sparse_ids.dense_shape[:-1], sparse_ids.values >= 0
        if sparse_weights is not None and combiner != "sum":
            is_valid &= sparse_weights.values > 0

        def filled(x: SparseTensor, filler: int) -> tuple[SparseTensor, Tensor]:
            matrix = sparse.reshape(x, [raw.Prod(outer, 0), sparse_ids.dense_shape[-1]])
            return sparse.fill_empty_rows(sparse.retain(matrix, is_valid), filler)

        ids, is_empty = filled(sparse_ids, default_id or 0)
        weights = None if sparse_weights is None else filled(sparse_weights, 1)[0]
        rows = embedding_lookup_sparse(embedding_weights, ids, weights, partition_strategy, None, combiner, max_norm)
        if default_id is None:
            rows = raw.Select(is_empty, raw.ZerosLike(rows), rows)
        return raw.Reshape(rows, concat([cast(outer, dtypes.int32), shape(rows)[1:]], 0))
