"""The core of TensorFlow 1's `tf.contrib`. It is imported when it is first used."""

from thawgraph.v1 import signal
from thawgraph.v1._core.namespaces import explain_missing_everywhere as _explain_missing_everywhere
from thawgraph.v1.contrib import (
    crf,
    data,
    framework,
    layers,
    legacy_seq2seq,
    lookup,
    losses,
    metrics,
    rnn,
    seq2seq,
    slim,
    training,
)

__all__ = [
    "crf", "data", "framework", "layers", "legacy_seq2seq", "lookup", "losses", "metrics", "rnn", "seq2seq", "signal",
    "slim", "training",
]  # fmt: skip

_explain_missing_everywhere()
