"""Decide which columns feed which inputs, before any row is read."""

from __future__ import annotations

import fnmatch
import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from thawgraph import dtypes
from thawgraph.dtypes import Array, DType
from thawgraph.errors import FeedError, InvalidArgumentError, did_you_mean
from thawgraph.formats.files import listing
from thawgraph.ir import names
from thawgraph.ir.facts import Facts
from thawgraph.jobs.binary_sources import RECORD, Images
from thawgraph.jobs.options import ORIGIN_KEYS, JobOptions
from thawgraph.jobs.source import Source
from thawgraph.model.dry_run import tensors
from thawgraph.model.model import Model
from thawgraph.model.samples import encoded_file, likely_shape, random_array, sketch_inputs
from thawgraph.model.specs import shape_of
from thawgraph.reading.cells import count_upwards, folded
from thawgraph.runtime.feeds import convert_feed
from thawgraph.shapes import SCALAR, UNKNOWN, Shape

_VALUES_IN_A_BATCH = 1 << 21
_MAX_BATCH_SIZE = 1024
_UNKNOWN_BATCH_SIZE = 32  # where rows may be of any size


class Input(NamedTuple):
    tensor: str
    dtype: DType
    shape: Shape
    features: Mapping[str, DType]  # what the model parses from it, where it holds tf.Example
    takes_base64: bool  # whether the model expects a picture's file in web-safe base64
    likely_rank: int | None = None  # where the shape is open, one at which the graph's shapes agree


class Layout(NamedTuple):
    """Where one source keeps what the model needs."""

    columns: dict[str, list[str]]  # by input
    features: dict[str, dict[str, list[str]]]  # by input, then by feature
    keys: list[str]
    stored_keys: list[str]  # those that are columns of the file, not a row's origin

    @property
    def names(self) -> list[str]:
        groups = [*self.columns.values(), *(each for features in self.features.values() for each in features.values())]
        return list(dict.fromkeys(name for group in (self.stored_keys, *groups) for name in group))


class Wiring:
    """The model's side of a job: the inputs that rows feed, those that stay the same, and the outputs."""

    def __init__(self, model: Model, options: JobOptions) -> None:
        self._options, graph = options, model._stored.graph
        known = [*model.inputs, *(name for features in model._example_features.values() for name in features)]
        if unknown := [name for name in (*options.columns, *options.constants) if name not in known]:
            hint = did_you_mean(unknown[0], known) or f" It takes {listing(known)}"
            raise FeedError(f"the model has no input {unknown[0]!r}.{hint}")
        self.inputs: dict[str, Input] = {}
        self.constants: dict[str, Array] = {}  # by tensor name
        self._defaulted: list[str] = []
        self._orders: dict[str, list[list[str]]] = {}  # by input or feature, each set of columns as it first came
        unset = {key: spec for key, spec in model.inputs.items() if key not in options.constants}
        from_rows = [key for key, spec in unset.items() if spec.default is None or key in options.columns] or [*unset]
        for key, spec in model.inputs.items():
            (value,) = tensors(graph, [spec.name])
            facts = names.declared(value, graph)
            if key in options.constants:
                self.constants[spec.name] = convert_feed(key, options.constants[key], facts)
            elif key not in from_rows:
                self.constants[spec.name] = convert_feed(key, spec.default, facts)
                self._defaulted.append(key)
            else:
                shape = facts.shape if facts.shape.dims is not None else shape_of(spec)
                shape = shape if shape.dims is not None else likely_shape(value, graph)
                takes_base64 = facts.dtype is dtypes.string and (encoded_file(model, key) or "").startswith("base64")
                each = Input(spec.name, facts.dtype, shape, model._example_features.get(key, {}), takes_base64)
                self.inputs[key] = each if shape.dims is not None or each.features else _sketched(model, key, each)
        if not self.inputs:
            raise FeedError("the model has no input left for rows to feed")
        if stray := [name for name in options.constants if name not in model.inputs]:
            raise FeedError(f"{stray[0]!r} is a feature of each row, so it cannot be set for all. Give it a column")
        keys = tuple(dict.fromkeys(options.fetches or model._output_keys))
        self.outputs = dict(zip(keys, model._tensor_names(keys, "outputs"), strict=True))
        self.single_outputs = {key for key, spec in model.outputs.items() if spec.shape and spec.shape[0] == 1}
        self.expected_columns = {*known, *options.keys, *(name for each in options.columns.values() for name in each)}

    @property
    def fixed_size(self) -> int | None:
        sizes = [each.shape[0] for each in self.inputs.values() if each.shape.dims]
        return next((size for size in sizes if isinstance(size, int)), None)

    @property
    def batch_size(self) -> int:
        """The size that was asked for, or else one that keeps a batch to a few megabytes."""
        if self._options.batch_size:
            return self._options.batch_size
        values = 0
        for each in self.inputs.values():
            is_open = each.shape.dims is None or (each.dtype is dtypes.string and not each.features)
            size = UNKNOWN if is_open else each.shape[1:].size * max(len(each.features), 1)
            values += size if isinstance(size, int) else _VALUES_IN_A_BATCH // _UNKNOWN_BATCH_SIZE
        size = min(2 ** int(math.log2(max(_VALUES_IN_A_BATCH / max(values, 1), 1))), _MAX_BATCH_SIZE)
        return -(-size // (self.fixed_size or 1)) * (self.fixed_size or 1)

    def layout(self, source: Source) -> Layout:
        wanted = self._options.keys or (("file",) if isinstance(source, Images) else ())
        keys = list(dict.fromkeys(_chosen(wanted, source, ORIGIN_KEYS)))
        layout = Layout({}, {}, keys, [key for key in keys if key in source.columns])
        if clash := next((key for key in layout.keys if key in self.outputs), None):
            raise InvalidArgumentError(f"{clash!r} names both a key column and an output. Rename the column")
        for key, each in self.inputs.items():
            if key in self._options.columns:
                layout.columns[key] = self._mapped(key, source)
            elif each.features and RECORD in source.columns and not self._options.columns.keys() & each.features.keys():
                layout.columns[key] = [RECORD]
            elif each.features and (key not in source.columns or key in each.features):
                layout.features[key] = self._features(each.features, source)
            else:
                layout.columns[key] = [key] if key in source.columns else self._unnamed(key, source, layout.keys)
        counts = Counter(source.columns)
        if repeated := [name for name in layout.names if counts[name] > 1]:
            raise FeedError(f"{source.title} has several columns named {repeated[0]!r}")
        if unused := next((key for key in self._defaulted if key in counts), None):
            raise FeedError(
                f"{source.title} has a column for the optional input {unused!r}. Give --columns or --constant for it"
            )
        return layout

    def _features(self, features: Mapping[str, DType], source: Source) -> dict[str, list[str]]:
        mapped = self._options.columns
        found = {
            f: self._mapped(f, source) if f in mapped else [f] for f in features if f in mapped or f in source.columns
        }
        absent = {folded(name): name for name in features if name not in found}
        if wrong := next((name for name in source.columns if folded(name) in absent and name not in features), None):
            right = absent[folded(wrong)]
            raise FeedError(
                f"{source.title} has a column {wrong!r}, which the model spells {right!r}. Rename it, or use --columns"
            )
        if not found:
            raise FeedError(f"{source.title} has no column for any of the features {listing(list(features))}")
        if source.is_sparse:
            return {name: [name] for name in features} | found
        if absent:
            warnings.warn(
                f"the features {listing(list(absent.values()))} have no columns, so defaults apply", stacklevel=1
            )
        return found

    def _unnamed(self, key: str, source: Source, keys: Sequence[str]) -> list[str]:
        """A model's only input takes all the columns that are not keys, where they cannot be mistaken."""
        rest = ["image"] if isinstance(source, Images) else [n for n in source.columns if n not in (*keys, RECORD)]
        each, advice = self.inputs[key], f"Say which feed it, as in --columns {key}=COLUMN,COLUMN"
        row_size = each.shape[1:].size if each.shape.dims else UNKNOWN
        is_text = each.dtype is dtypes.string
        is_lone = len(rest) == 1 and not (source.is_text and is_text and self._options.header is None)
        if len(self.inputs) > 1 or not (is_lone or (len(rest) > 1 and not is_text and not source.is_sparse)):
            raise FeedError(f"{source.title} has no column {key!r}, but {listing(list(source.columns))}. {advice}")
        if "" in rest:
            raise FeedError(f"{source.title} has a column with no name, which may be an index. {advice}")
        if not is_lone and not self._options.row_by_row and row_size not in (UNKNOWN, len(rest)):
            raise FeedError(
                f"{key!r} takes {row_size} values, but {source.title} has the {len(rest)} columns {listing(rest)}. "
                f"{advice}, or name the others with --key"
            )
        return self._in_one_order(key, rest, source)

    def _mapped(self, name: str, source: Source) -> list[str]:
        found = _chosen(patterns := self._options.columns[name], source)
        return found if found == list(patterns) else self._in_one_order(name, found, source)

    def _in_one_order(self, name: str, columns: list[str], source: Source) -> list[str]:
        """Columns that nobody listed go by their place in the first file that has them, whatever later files do."""
        earlier, advice = self._orders.setdefault(name, []), f"List them, as in --columns {name}=COLUMN,COLUMN"
        if same := next((each for each in earlier if sorted(each) == sorted(columns)), None):
            return same
        places = {folded(column): index for each in earlier for index, column in enumerate(each)}
        if moved := [column for index, column in enumerate(columns) if places.get(folded(column), index) != index]:
            raise FeedError(
                f"{source.title} has other columns for {name!r} than an earlier file, and {moved[0]!r} in another "
                "place. Give all files the same columns"
            )
        if len(columns) > 1 and not count_upwards(columns):
            warnings.warn(f"{name!r} takes {listing(columns)} in the file's order. {advice}, to be sure", stacklevel=1)
        earlier.append(columns)
        return columns


def _sketched(model: Model, key: str, each: Input) -> Input:
    """Let the ops tell what they can of an input that declares no rank. One that must be a scalar has no batch axis."""
    if not (sketch := sketch_inputs(model)).fits or key not in sketch.inputs:
        return each
    rank, generator = sketch.inputs[key].shape.rank, np.random.default_rng(0)
    if rank == 0 and each.dtype is not dtypes.unknown:
        pair = random_array(Facts(each.dtype, Shape([2])), generator)
        if not sketch_inputs(model, {key: pair}).fits:
            return each._replace(shape=SCALAR)
    return each._replace(likely_rank=rank)


def _chosen(patterns: Sequence[str], source: Source, also: Sequence[str] = ()) -> list[str]:
    """Return columns in the order of the patterns, and within a pattern in the order of the file."""
    found, known = [], {*source.columns, *also}
    for pattern in patterns:
        matches = [pattern] if pattern in known else [n for n in source.columns if fnmatch.fnmatchcase(n, pattern)]
        if not matches:
            hint = did_you_mean(pattern, source.columns) or f" It has {listing(list(source.columns))}"
            raise FeedError(f"{source.title} has no column {pattern!r}.{hint}")
        found += matches
    return found
