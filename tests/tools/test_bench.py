import sys

import numpy as np

from tests.tools import graphs as g
from thawgraph.tools.bench import bench


def test_the_measuring_process_imports_nothing_from_the_models_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(filter(None, sys.path)))
    (tmp_path / "model.pbtxt").write_text(g.placeholder("x", [1]) + g.node("y", "Neg", "x", T=g.FLOAT))
    (tmp_path / "numpy.py").write_text("raise SystemExit('a file of the model was imported')")
    found = bench("model.pbtxt", {"engine": "reference"}, ["y"], {"x": np.ones(1, np.float32)}, 0.01)
    assert found["inputs"] == {"x": [1]}
