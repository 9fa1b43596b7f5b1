"""Replay the recordings through ONNX files, which have no kernels to fall back on. A refusal is no fault."""

import itertools

import onnx
import pytest

import thawgraph
from tests.conformance import recordings
from thawgraph.errors import UnsupportedOpError
from thawgraph.formats import read_model
from thawgraph.formats.meta_graph import VARIABLE_OPS
from thawgraph.ir import registry
from thawgraph.tools.exporting import onnx_file
from thawgraph.tools.exporting.cutting import cut_model
from thawgraph.tools.exporting.shapes import reshaped

# These hold what docs/export.md says that a file fails on: NaN in Unique, and totals of integers past 2**52.
PAST_THE_LIMITS = {"Unique/5", "UniqueWithCounts/2", "Sum/6"}
WHOLLY = {
    "control_flow",
    "sequences",
    "tables",
}  # families of which every case is taken


def check_export(recording, path, known):
    """Return whether the graph was exported, knowing the "shapes" or the "ranks" of its feeds."""
    fetches = list(dict.fromkeys(recording.fetches))
    cut = cut_model(thawgraph.load(recording.graph, engine="reference", threads=1), list(recording.feeds), fetches)
    feeds = dict(zip(cut.signature.inputs, recording.feeds.values(), strict=False))
    if known == "shapes":
        cut = reshaped(cut, {key: x.shape for key, x in feeds.items()}, False, {})
    try:
        cut = onnx_file.prepared(cut, feeds)
        onnx_file.write(cut, path)
    except UnsupportedOpError:
        return False
    onnx.checker.check_model(path, full_check=True)
    results = dict(zip(fetches, onnx_file.opened(cut, path)(feeds), strict=True))
    for fetch, want in zip(recording.fetches, recording.runs[0], strict=True):
        problem = recordings.difference(recording, results[fetch], want)
        assert not problem, f"{recording.name}, knowing {known}: {fetch}: {problem}"
    return True


def is_text(array):
    return array.dtype != object or all(item.decode(errors="ignore").encode() == item for item in array.flat)


def is_usable(recording):
    """Whether a file could give what was recorded: one run that needs no earlier state, on real numbers and text."""
    (outputs, *later), nodes = recording.runs, read_model(recording.graph).graph.nodes
    if outputs is None or later or any(node.op in VARIABLE_OPS for node in nodes):
        return False
    arrays = [*recording.feeds.values(), *(node.attrs["value"].array for node in nodes if node.op == "Const")]
    return all(is_text(array) and array.dtype.kind != "c" for array in arrays)


def has_export_rule(name):
    return registry.has(name) and registry.find(name).export_rule is not None


@pytest.mark.parametrize("family", recordings.families())
def test_files_match_tensorflow(family, tmp_path):
    """Take every case of an op that has an export rule, and one of each other generator."""
    for name, group in itertools.groupby(recordings.load(family), lambda r: r.name.partition("/")[0]):
        cases = (case for case in group if is_usable(case) and case.name not in PAST_THE_LIMITS)
        chosen = itertools.islice(cases, None if has_export_rule(name) or family in WHOLLY else 1)
        exported = [check_export(case, tmp_path / "out.onnx", "shapes") for case in chosen]
        assert any(exported) or not (has_export_rule(name) and exported), f"no case of {name} was exported"
