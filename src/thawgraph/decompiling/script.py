"""The whole script, around the statements of `build`."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Mapping
from pathlib import Path

from thawgraph.decompiling.constants import UNPACK_STRINGS, Weights
from thawgraph.decompiling.naming import Names, identifier, valid_name
from thawgraph.decompiling.program import Program
from thawgraph.decompiling.resources import Resources
from thawgraph.decompiling.statements import Writer
from thawgraph.decompiling.syntax import INDENT, Code, bracketed, call, listed, prefixed, text
from thawgraph.formats.meta_graph import VARIABLE_OPS

OUR_IMPORT, TENSORFLOW_IMPORT = "import thawgraph.v1 as tf", "import tensorflow.compat.v1 as tf"
_RESERVED_SUFFIXES = (".npz", ".py", ".pyc", ".pyd", ".pyw", ".pth", ".so")


@dataclasses.dataclass
class Script:
    source: str
    weights: Weights
    assets: Mapping[str, Path]  # the files to copy beside the script, by their new names


def write_script(program: Program, path: Path, trainable: Container[str] | None, reserves_all: bool) -> Script:
    """Return the script that is to be saved as `path`. `trainable` names the variables that are, if that is known."""
    weights = Weights()
    resources = Resources(program, weights, trainable)
    writer = Writer(program, weights, resources, reserves_all)
    symbols = writer.symbols
    if reserved := writer.exact.reserved:
        writer.lines.append(f"{INDENT}# Keep these names from other ops. With a final slash, a name is used as it is.")
        writer.write(prefixed("for reserved in ", listed(map(text, reserved))), ":")
        writer.lines += [f"{INDENT * 2}tf.get_default_graph().unique_name(reserved)", ""]
    for key, value in program.inputs.items():
        writer.assign(symbols.bind(value, _title(key)), resources.placeholder(value, writer.name_of(value.node)))
    assets, file_names = {}, Names()
    for value, file in zip(program.graph.inputs[len(program.inputs) :], program.cut.assets.values(), strict=True):
        assets[name := file_names.take(_asset_name(path, file))] = file
        writer.assign(symbols.bind(value, f"{file.stem}_path"), call("tf.constant", call("str", _beside(name))))
    writer.gap()
    for key, value in program.outputs.items():
        if value not in writer.titles and value not in symbols.codes and value.node.op not in VARIABLE_OPS:
            writer.titles[value] = symbols.names.take(identifier(_title(key)))
    writer.block(writer.members, False)
    writer.declare(program.graph.outputs)
    writer.gap()
    inputs = {key: symbols.tensor(value) for key, value in program.inputs.items()}
    outputs = {key: symbols.variable(value) or symbols.tensor(value) for key, value in program.outputs.items()}
    outputs |= {node.name: symbols.operations[node] for node in program.graph.targets}
    sides = [bracketed("{", (prefixed(f"{text(k).flat}: ", x) for k, x in s.items()), "}") for s in (inputs, outputs)]
    returned = bracketed("return (", sides, ")")
    writer.write(returned._replace(flat=f"return {sides[0].flat}, {sides[1].flat}"))
    body = "\n".join(writer.lines)
    return Script(_framed(program, body, weights, path, bool(assets)), weights, assets)


def _asset_name(script: Path, asset: Path) -> str:
    """An asset called "npz" must not take the place of the weights, nor one called "so" be imported for the script."""
    name = f"{script.stem}.{valid_name(asset.name)}"
    return f"{name}.asset" if name.lower().rstrip(".").endswith(_RESERVED_SUFFIXES) else name


def _title(key: str) -> str:
    return key.rpartition("/")[2]


def _beside(file_name: str) -> Code:
    return call("Path(__file__).with_name", text(file_name))


def _framed(program: Program, body: str, weights: Weights, path: Path, has_assets: bool) -> str:
    kinds = {node.op for node in program.resources()}
    steps = ["tf.global_variables_initializer()"] * bool(kinds & set(VARIABLE_OPS))
    steps += ["tf.tables_initializer()"] * bool(program.cut.tables())
    summary = "Add the model to the default graph. Return its inputs and its outputs, each by key."
    if steps:
        summary += f"\n\n{INDENT}Run {' and '.join(steps)} before using them.\n{INDENT}"
    load = f"{INDENT}weights = np.load({_beside(path.with_suffix('.npz').name).flat})\n" * bool(weights.arrays)
    imports = ["from pathlib import Path\n"] * bool(load or has_assets)
    imports += ["import numpy as np"] * bool(load or "np." in body)
    head = "\n".join(['"""A model, as `thawgraph decompile` wrote it."""\n', *imports, OUR_IMPORT])
    parts = [
        f"{head}\n\ntf.disable_v2_behavior()",
        *[UNPACK_STRINGS] * weights.has_packed_strings,
        f'def build():\n{INDENT}"""{summary}"""\n{load}{body}',
        f'if __name__ == "__main__":\n{INDENT}inputs, outputs = build()\n',
    ]
    return "\n\n\n".join(parts)
