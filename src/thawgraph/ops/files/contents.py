"""Ops on whole files and their names."""

from __future__ import annotations

import os

import numpy as np

from thawgraph.dtypes import Array
from thawgraph.formats.files import matching_paths
from thawgraph.formats.writing.renaming import write_by_rename, writing
from thawgraph.ir.context import Context
from thawgraph.ir.registry import op
from thawgraph.ops.files.reading import read_whole
from thawgraph.shapes import SCALAR, Shape


@op("ReadFile", "filename: string -> contents: string", state="reads")
def read_file(name: Array, *, ctx: Context) -> bytes:
    return read_whole(ctx.readable(name.item()))


read_file.shape(lambda name: name.shape.with_rank(0))


@op("WriteFile", "filename: string, contents: string ->", state="writes")
def write_file(name: Array, contents: Array, *, ctx: Context) -> None:
    path = ctx.writable(name.item())
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with write_by_rename(path) as draft:
        draft.write_bytes(contents.item())


@op("MatchingFiles", "pattern: string -> filenames: string", state="reads")
def matching_files(patterns: Array, *, ctx: Context) -> Array:
    found: list[bytes] = []
    for pattern in patterns.flat:
        found += map(os.fsencode, matching_paths(os.fsdecode(pattern), lambda path: ctx.readable(os.fsencode(path))))
    return np.array(sorted(found), object)


matching_files.shape(lambda patterns: Shape.of_rank(1))


@op("ShardedFilename", "basename: string, shard: int32, num_shards: int32 -> filename: string")
def sharded_filename(base: Array, shard: Array, count: Array) -> bytes:
    return b"%s-%05d-of-%05d" % (base.item(), shard, count)


@op("ShardedFilespec", "basename: string, num_shards: int32 -> filename: string")
def sharded_filespec(base: Array, count: Array) -> bytes:
    return b"%s-?????-of-%05d" % (base.item(), count)


sharded_filename.shape(lambda *inputs: SCALAR)
sharded_filespec.shape(lambda *inputs: SCALAR)
