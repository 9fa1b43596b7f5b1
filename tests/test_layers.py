"""Who may import whom, counting the imports inside functions."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "src/thawgraph"

# A part imports only from its own line and the lines above it.
LAYERS = [
    "errors extras limits dtypes shapes streams",
    "proto",
    "ir",
    "emit",
    "formats",
    "ops",
    "passes",
    "building",
    "autodiff",
    "lowering",
    "runtime",
    "model tools plugin",
    "reading",
    "data",
    "jobs serving v1 pysource obfuscation",
    "decompiling",
    "__init__",
    "cli __main__",
]
LEVELS = {part: level for level, line in enumerate(LAYERS) for part in line.split()}


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    return {file.relative_to(PACKAGE).as_posix(): set(imported_names(file)) for file in PACKAGE.rglob("*.py")}


def part_of(path):
    return path.partition("/")[0].removesuffix(".py")


def test_every_part_has_a_layer(imports):
    assert set(map(part_of, imports)) <= LEVELS.keys()


def test_no_layer_imports_a_later_one(imports):
    upward = [
        f"{path} imports {name}"
        for path, names in imports.items()
        for name in names
        if name.startswith("thawgraph.") and LEVELS.get(name.split(".")[1], LEVELS["__init__"]) > LEVELS[part_of(path)]
    ]
    assert not upward


@pytest.mark.parametrize(
    ("library", "homes"),
    [("google.protobuf", ("proto/",)), ("onnxruntime", ("runtime/engine.py",)), ("tensorflow", ()), ("onnx", ())],
)
def test_a_library_is_imported_only_in_its_home(imports, library, homes):
    users = [path for path, names in imports.items() if any(f"{name}.".startswith(f"{library}.") for name in names)]
    assert [path for path in users if not path.startswith(homes)] == []


def test_the_op_index_is_fresh():
    # In a process of its own, because the script sees only the modules that are not yet imported.
    command = [sys.executable, "-c", "from index_ops import index_text; print(index_text(), end='')"]
    fresh = subprocess.run(command, cwd=ROOT / "scripts", capture_output=True, text=True, check=True).stdout
    assert fresh == (PACKAGE / "ops/index.txt").read_text(), "run scripts/index_ops.py"
