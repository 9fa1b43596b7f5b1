"""`thawgraph inspect`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from thawgraph.cli.opening import options_to_repeat
from thawgraph.cli.text import counted, op_list, plan_lines, shape_text, show, show_json, table
from thawgraph.formats.files import listing
from thawgraph.tools.report import report

_COMMONEST_OPS = 10
_EFFECTS = {"read": "reads files", "write": "writes files", "python": "calls Python", "print": "prints"}


def main(arguments: argparse.Namespace) -> None:
    found = report(arguments.model, options_to_repeat(arguments), with_plan=arguments.explain)
    if arguments.json:
        show_json(found)
    else:
        show(_checkpoint_lines(found) if "tensors" in found else _model_lines(found, arguments.all_ops))


def _checkpoint_lines(found: Mapping[str, Any]) -> Iterator[str]:
    tensors = found["tensors"]
    yield f"A checkpoint without a graph: {counted(len(tensors), 'tensor')}, {counted(found['parameters'], 'value')}"
    yield from table((name, entry["dtype"], shape_text(entry["shape"])) for name, entry in tensors.items())
    yield "To run it, give the graph as the model and this as --checkpoint."


def _model_lines(found: Mapping[str, Any], all_ops: bool) -> Iterator[str]:
    yield from table(_overview(found, all_ops), indent="")
    for key, signature in found["signatures"].items():
        is_chosen = key == found["signature"] and len(found["signatures"]) > 1
        yield from ("", f"Signature {key}{' (used below)' * is_chosen}", *_signature_lines(signature))
    if guess := found["guess"]:
        yield from ("", "No signature. The likeliest inputs and outputs:", *_signature_lines(guess))
        if guess["other_outputs"]:
            yield f"  less likely outputs: {listing(guess['other_outputs'])}"
    if missing := found["missing_ops"]:
        yield from ("", "Ops that thawgraph lacks")
        for is_needed, title in ((True, "needed for the outputs"), (False, "not needed for the outputs")):
            if ops := {entry["op"]: entry["count"] for entry in missing if entry["needed"] == is_needed}:
                yield f"  {title}: {op_list(ops, len(ops))}"
    if found["effects"]:
        yield from ("", "Effects that the model asks for", *_effect_lines(found["effects"]))
    if found["repairs"]:
        yield from ("", "Repairs", *(f"  {listing(r['nodes'], 3)}: {r['text']}" for r in found["repairs"]))
    if found["problems"]:
        yield from ("", "Problems", *(f"  {problem}" for problem in found["problems"]))
    if "plan" in found:
        yield from ("", *plan_lines(found["plan"]))
    if call := found["call"]:
        yield from ("", "The call, once those are solved" if found["problems"] else "A call that works")
        yield from (f"  {line}" for line in call["python"].split("\n"))
        yield from ("", f"  {call['shell']}")


def _overview(found: Mapping[str, Any], all_ops: bool) -> Iterator[tuple[str, str]]:
    yield "Format", found["format"]
    version = f"TensorFlow {found['tensorflow_version']}, " if found["tensorflow_version"] else ""
    yield "Producer", f"{version}GraphDef version {found['producer']}"
    if any(found["tag_sets"]):
        others = [",".join(tags) or "(none)" for tags in found["tag_sets"] if tags != found["tags"]]
        yield "Tags", (",".join(found["tags"]) or "(none)") + f"; also {' and '.join(others)}" * bool(others)
    if found["checkpoint"]:
        yield "Checkpoint", found["checkpoint"]
    counts = found["parameters"]
    yield "Parameters", f"{counts['variables']:,} in variables, {counts['constants']:,} in constants"
    functions = f", counting those in {counted(found['functions'], 'function')}" if found["functions"] else ""
    yield "Nodes", f"{found['nodes']:,}{functions}"
    yield "Ops", op_list(found["ops"], len(found["ops"]) if all_ops else _COMMONEST_OPS)


def _effect_lines(effects: Sequence[Mapping[str, Any]]) -> list[str]:
    """An old saver has a node for each variable, so like effects share a line."""
    groups: dict[tuple[str, str, str], list[str]] = {}
    for effect in effects:
        needed = f"needed for {' and '.join(effect['needed_for'])}" if effect["needed_for"] else "not needed"
        target = "" if effect["target"] is None else f" {effect['target']!r:.80}"
        node = effect["node"] + (f" in {effect['function']}" if effect["function"] else "")
        groups.setdefault((_EFFECTS[effect["kind"]], effect["op"] + target, needed), []).append(node)
    return table((*key, listing(nodes, 3)) for key, nodes in groups.items())


def _signature_lines(signature: Mapping[str, Any]) -> list[str]:
    return table(
        (
            side,
            key,
            f"{tensor['dtype'] or '?'}{shape_text(tensor['shape'])}",
            "optional" if tensor["optional"] else "" if tensor["name"] in (key, f"{key}:0") else tensor["name"],
        )
        for side in ("input", "output")
        for key, tensor in signature[f"{side}s"].items()
    )
