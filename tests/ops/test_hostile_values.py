"""Small inputs that ask a kernel for much memory or time. It refuses before it allocates, and heeds the deadline."""

import gzip
import io
import tracemalloc
import unicodedata

import numpy as np
import pytest
from PIL import Image

from thawgraph import Limits, dtypes
from thawgraph.errors import DeadlineExceededError, InvalidArgumentError, LimitError, NotFoundError
from thawgraph.ir import registry
from thawgraph.limits import Budget
from thawgraph.ops.parsing.example_encoding import encode_examples
from thawgraph.ops.strings import costly_matches
from thawgraph.ops.tables.storage import MutableTable, StaticTable
from thawgraph.proto import message_class
from thawgraph.runtime.state import FileAccess, NodeContext, State
from thawgraph.shapes import UNKNOWN, Shape

LIMIT = 1 << 20
MANY = 4_000_000  # past the limit, yet harmless where a guard is missing
NONE = np.zeros(0, np.int64)


def call(name, *inputs, **attrs):
    """Run a kernel. Lists stand for list ports, and tuples for arrays."""

    def converted(value):
        if isinstance(value, list):
            return list(map(converted, value))
        if not isinstance(value, tuple | bytes | int | float):
            return value
        return np.array(value, object if np.array(value).dtype.kind == "S" else None)

    return registry.find(name)(*map(converted, inputs), **attrs)


def context(*allowed):
    return NodeContext(State(FileAccess(allowed=allowed)), "node")


def first(dataset):
    return call("DatasetToSingleElement", call("TakeDataset", dataset, 1), output_types=(), output_shapes=())


def repeated(value):
    return call("RepeatDataset", call("TensorDataset", [value]), -1)


def ngrams(words, widths, pad_width=0, keep_short=False):
    marks = {"separator": b" ", "left_pad": b"<", "right_pad": b">"}
    options = {"ngram_widths": widths, "pad_width": pad_width, "preserve_short_sequences": keep_short}
    return call("StringNGrams", words, (0, len(words)), **marks, **options)


def sample(name, *allowed, **attrs):
    defaults = {"num_true": 1, "num_sampled": 2, "unique": True, "range_max": 2}
    return call(name, np.zeros((0, 1), np.int64), ctx=context(*allowed), **defaults | attrs)


def cross(*dense, indices=(), values=(), shapes=(), separator=b""):
    return call("SparseCrossV2", list(indices), list(values), list(shapes), list(dense), separator)


def padded_examples():
    records = encode_examples([{"x": [0] * 2000}, *[{}] * 2000], {"x": dtypes.int64})
    return call("ParseExample", records, NONE, [], [b"x"], [0], sparse_types=(), dense_shapes=(Shape([UNKNOWN]),))


def padded_sequence_examples():
    steps = {"feature_list": {"x": message_class("FeatureList")(feature=[{"int64_list": {"value": [0] * 100}}] * 200)}}
    records = (message_class("SequenceExample")(feature_lists=steps).SerializeToString(), *[b""] * 200)
    keys = dict.fromkeys(["context_sparse_keys", "context_dense_keys", "feature_list_sparse_keys"], ())
    keys |= dict.fromkeys(["feature_list_dense_keys", "feature_list_dense_missing_assumed_empty"], (b"x",))
    kinds = {"feature_list_dense_types": (dtypes.int64,), "feature_list_dense_shapes": (Shape([100]),)}
    return call("ParseSequenceExample", records, NONE, [], **keys, **kinds)


def padded_queue():
    kinds = (dtypes.int64,)
    queue = call("PaddingFIFOQueueV2", ctx=context(), component_types=kinds, shapes=(Shape([UNKNOWN] * 2),))
    for shape in ((2000, 1), (1, 2000)):
        call("QueueEnqueueV2", queue, [np.zeros(shape, np.int64)], Tcomponents=kinds)
    return call("QueueDequeueManyV2", queue, 2, component_types=kinds)


def queue_of_empty_rows():
    queue = call("FIFOQueueV2", ctx=context(), component_types=(dtypes.float64,))
    return call("QueueEnqueueManyV2", queue, [np.zeros((MANY // 10, 0))], Tcomponents=(dtypes.float64,))


def exported_buckets(count=4, keys=()):
    kinds = {"key_dtype": dtypes.int64, "value_dtype": dtypes.int64}
    table = call("AnonymousMutableDenseHashTable", -1, -2, initial_num_buckets=count, **kinds)
    table.insert(np.array(keys, np.int64), np.array(keys, np.int64))
    return table.export()


def shrunk_progressive_jpeg():
    Image.new("L", (1000, 1000)).save(file := io.BytesIO(), "JPEG", progressive=True)
    return call("DecodeJpeg", file.getvalue(), ratio=8)


def ragged_to_dense(partitions, *kinds):
    return call("RaggedTensorToTensor", -1, (1,), 0, partitions, row_partition_types=kinds)


GREEDY = {
    "substrings": lambda: call("Substr", b"a" * 10_000, (1,) * 3000, (-1,) * 3000),
    "rewritten strings": lambda: call("StaticRegexReplace", (b"a" * 100,) * 300, pattern=b"a", rewrite=b"b" * 1000),
    "inflated strings": lambda: call("DecodeCompressed", (gzip.compress(b"a" * 10**5),) * 300, compression_type="GZIP"),
    "wide n-grams": lambda: ngrams((b"a",), (3000,), pad_width=-1),
    "padded short sequences": lambda: ngrams((b"a",), (), pad_width=MANY, keep_short=True),
    "padded examples": padded_examples,
    "padded sequence examples": padded_sequence_examples,
    "crosses": lambda: cross(*[np.ones((1, 100), np.int64)] * 3),
    "crosses that overflow": lambda: cross(*[np.ones((1, 256), np.int64)] * 8),
    "crossed strings": lambda: cross(*[np.ones((1, 100), np.int64)] * 2, separator=b"x" * 3000),
    "rows of a cross": lambda: cross(indices=[np.zeros((0, 2), np.int64)], values=[NONE], shapes=[(MANY, 1)]),
    "segments": lambda: call("SparseSegmentSum", (1.0,), (0,), (MANY,)),
    "gathered rows": lambda: call("RaggedGather", [(0, 2000)], np.ones(2000), (0,) * 2000),
    "gathered values": lambda: call("RaggedGather", [(0, 1)], np.ones((1, 2000)), (0,) * 2000),
    "ragged splits": lambda: ragged_to_dense([(0, MANY)], "ROW_SPLITS"),
    "ragged rows": lambda: ragged_to_dense([MANY, (0,)], "FIRST_DIM_SIZE", "VALUE_ROWIDS"),
    "batch": lambda: first(call("BatchDataset", repeated(np.ones(2000)), 2000)),
    "padded batch": lambda: first(call("PaddedBatchDataset", repeated((1,)), 1, [(MANY,)], [0])),
    "padded queue": padded_queue,
    "queue of empty rows": queue_of_empty_rows,
    "temporary variable": lambda: call("TemporaryVariable", ctx=context(), shape=Shape([MANY]), dtype=dtypes.int64),
    "table values": lambda: MutableTable(dtypes.int64, dtypes.int64, (MANY,)),
    "table buckets": lambda: exported_buckets(1 << 22),
    "learned classes": lambda: sample("LearnedUnigramCandidateSampler", range_max=MANY),
    "reserved ids": lambda: sample("FixedUnigramCandidateSampler", unigrams=(1.0,), num_reserved_ids=MANY),
    "rare candidate": lambda: sample("FixedUnigramCandidateSampler", unigrams=(1.0, 1e-7), seed=1),
    "wide filter": lambda: call("ScaleAndTranslate", np.ones((1, 2000, 1, 1)), (2000, 1), (1e-4, 1.0), (1000.0, 0.0)),
    "progressive jpeg": shrunk_progressive_jpeg,
}


@pytest.mark.parametrize("name", GREEDY)
def test_a_size_that_values_decide_is_refused_before_it_is_taken(name):
    with Budget(Limits(tensor_bytes=LIMIT)), pytest.raises(LimitError):
        GREEDY[name]()  # which also imports what it needs
    tracemalloc.start()
    try:
        with Budget(Limits(tensor_bytes=LIMIT)), pytest.raises(LimitError):
            GREEDY[name]()
        assert tracemalloc.get_traced_memory()[1] < 8 * LIMIT
    finally:
        tracemalloc.stop()


def word_pieces():
    vocabulary = StaticTable(dtypes.string, dtypes.int64)
    vocabulary.load(np.array([b"a"], object), np.array([0]))
    options = {"suffix_indicator": b"", "max_bytes_per_word": 9, "use_unknown_token": False, "unknown_token": b""}
    return call("WordpieceTokenizeWithOffsets", (b"aa",), vocabulary, **options)


_SEQUENCE = ((0, 0),), (1,), (1, 1)
LONG_LOOPS = {
    "empty epochs": lambda: first(call("RepeatDataset", call("TakeDataset", repeated(1), 0), 2)),
    "regex split": lambda: call("RegexSplitWithOffsets", (b"a b",), b"( )", b""),
    "word pieces": word_pieces,
    "substrings": lambda: call("Substr", b"a", 0, 1),
    "empty gzip members": lambda: call("DecodeCompressed", gzip.compress(b"") * 2, compression_type="GZIP"),
    "edit distance": lambda: call("EditDistance", *_SEQUENCE, *_SEQUENCE),
    "crop windows": lambda: call("StatelessSampleDistortedBoundingBox", (9, 9, 1), np.zeros((1, 1, 4)), 1.0, (1, 2)),
    "suppression": lambda: call("NonMaxSuppressionV5", np.ones((1, 4)), (1.0,), 1, 0.5, 0.0, 0.0),
    "soft suppression": lambda: call("NonMaxSuppressionV5", np.ones((1, 4)), (1.0,), 1, 0.5, 0.0, 0.5),
    "colliding keys": lambda: exported_buckets(keys=(0, 4)),
}


@pytest.mark.parametrize("name", LONG_LOOPS)
def test_a_loop_that_values_can_make_long_looks_at_the_deadline(name):
    with Budget(Limits(seconds=1)) as budget, pytest.raises(DeadlineExceededError):
        budget.expire(budget)
        LONG_LOOPS[name]()


def test_a_costly_pattern_splits_in_its_own_process(monkeypatch):
    monkeypatch.setattr(costly_matches, "_MAX_STEPS", 0)
    monkeypatch.setattr("thawgraph.ops.text.splitters._token_spans", None)  # so that only another process can do it
    tokens, begins, _, splits = call("RegexSplitWithOffsets", (b"a,b c", b""), b"([ ,])", b",")
    assert (tokens.tolist(), begins.tolist(), splits.tolist()) == ([b"a", b",", b"b", b"c"], [0, 1, 2, 4], [0, 4, 4])


def test_the_process_of_a_costly_pattern_keeps_to_the_limit_on_size(monkeypatch):
    monkeypatch.setattr(costly_matches, "_MAX_STEPS", 0)
    with Budget(Limits(tensor_bytes=LIMIT)), pytest.raises(LimitError, match="rewritten"):
        GREEDY["rewritten strings"]()


def test_inputs_on_which_quadratic_time_would_be_hours():
    with pytest.raises(InvalidArgumentError, match="not a valid float32"):
        call("StringToNumber", b"0x" + b"a" * 10**6 + b"z")
    members = gzip.compress(b"ab") * 200_000
    assert call("DecodeCompressed", members, compression_type="GZIP").item() == b"ab" * 200_000
    count = 50_000
    letters = call("Substr", "é".encode() * count, np.arange(count), np.ones(count, int), unit="UTF8_CHAR")
    assert letters.tolist() == ["é".encode()] * count


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_a_long_run_of_combining_marks_reaches_python_in_order(form, monkeypatch):
    text = "\u1e69\ufb01 \ud55c" + "a\u0301\u0316\u0f73\uff9e" * 9 + "e" + "\u0301\u0316" * 1100
    wanted, seen, normalize = unicodedata.normalize(form, text), [], unicodedata.normalize
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: seen.append(text) or normalize(form, text))
    assert call("NormalizeUTF8", text.encode(), normalization_form=form).item() == wanted.encode()
    assert not any("\u0301\u0316" in text for text in seen)


def test_a_negative_column_of_a_vocabulary_does_not_wrap_around(tmp_path):
    (file := tmp_path / "words").write_text("a\tb\tc\n")
    table = StaticTable(dtypes.string, dtypes.int64)
    with pytest.raises(InvalidArgumentError, match="no column -3"):
        call("InitializeTableFromTextFileV2", table, bytes(file), ctx=context(tmp_path), key_index=-3, value_index=-1)


def test_a_sampler_checks_its_settings(tmp_path):
    with pytest.raises(NotFoundError, match="absent"):
        sample("FixedUnigramCandidateSampler", tmp_path, vocab_file=bytes(tmp_path / "absent"))
    with pytest.raises(InvalidArgumentError, match="shard"):
        sample("FixedUnigramCandidateSampler", unigrams=(1.0, 1.0), shard=-1)
    with pytest.raises(InvalidArgumentError, match="range_max"):
        sample("UniformCandidateSampler", unique=False, range_max=0)


def test_state_takes_no_value_of_another_type():
    with pytest.raises(InvalidArgumentError, match="holds int64, not float64"):
        call("TensorListSetItem", call("TensorListReserve", -1, 1, element_dtype=dtypes.int64), 0, 1.5)
    variable = call("TemporaryVariable", ctx=context(), shape=Shape([]), dtype=dtypes.int64)
    with pytest.raises(InvalidArgumentError, match="holds int64, not float64"):
        call("AssignAddVariableOp", variable, 1.5)


def test_a_temporary_variable_of_strings_holds_strings():
    assert call("TemporaryVariable", ctx=context(), shape=Shape([2]), dtype=dtypes.string).read().tolist() == [b"", b""]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_range_may_span_more_than_int64(sign):
    bounds = sign * -(2**62 + 5), sign * (2**62 + 5), sign * 2**62
    splits, values = call("RaggedRange", *bounds)
    assert (splits.tolist(), values.tolist()) == ([0, 3], list(range(*bounds)))


def test_numbers_that_only_c_reads():
    numbers = call("StringToNumber", (b"0x1p2000", b"-0x1p2000", b"nan(1)", b"0x1.8"))
    np.testing.assert_array_equal(numbers, [np.inf, -np.inf, np.nan, 1.5])
