"""Measure every figure of docs/speed.md, print its tables, and draw its chart.

Run it from the repository's root, on an idle machine, in an environment with thawgraph, tensorflow-cpu,
tf-keras, tf2onnx and matplotlib. It takes about half an hour.
"""

import argparse
import compileall
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from benchmarks import start_up

os.environ.update(ORT_DISABLE_TELEMETRY="1", THAWGRAPH_CACHE="off")
ROOT = Path(__file__).resolve().parent.parent
PEERS = {"tensorflow": "TensorFlow", "tf+onednn": "with oneDNN", "tf2onnx+ort": "tf2onnx + ONNX Runtime"}


def python(*arguments, check=True, **variables):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (14 << 30, 14 << 30))

    command = [sys.executable, *map(str, arguments)]
    options = {"check": check, "preexec_fn": cap_memory, "env": os.environ | variables}
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, **options).stdout


def table(header, rows):
    print(*(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), "", sep="\n", flush=True)


def race(shared, folder, *options, **variables):
    """Return milliseconds by model and runner, for the models on which every runner gave the right answer."""
    lines = python(shared / "tools/race.py", folder, *options, check=False, **variables).splitlines()
    print(*(line for line in lines if line.startswith(" ")), sep="\n")
    rows = {line.split()[0]: dict(re.findall(r"(\S+) ([\d.e+-]+) ms", line)) for line in lines if " ms" in line}
    most = max(map(len, rows.values()))
    return {name: {runner: float(ms) for runner, ms in row.items()} for name, row in rows.items() if len(row) == most}


def lead(times, peers):
    return min(times[peer] for peer in peers if peer in times) / times["thawgraph"]


def calls(args):
    from benchmarks.arithmetic import model_flops, peak_flops

    # Some processors have oneDNN on by default, and both settings are to be timed.
    results, peak = race(args.shared, args.work / "models", TF_ENABLE_ONEDNN_OPTS="0"), peak_flops()
    over_tensorflow = {name: lead(times, ["tensorflow", "tf+onednn"]) for name, times in results.items()}
    over_best = {name: lead(times, PEERS) for name, times in results.items()}
    rows = []
    for name, times in results.items():
        share = model_flops(args.work / "models" / name) / (times["thawgraph"] / 1e3) / peak
        ratios = f"{over_tensorflow[name]:.2f}x", f"{over_best[name]:.2f}x", f"{share:.0%}"
        rows.append([name, *(f"{times[runner]:.3g}" for runner in ("thawgraph", *PEERS)), *ratios])
    means = [f"**{statistics.geometric_mean(ratios.values()):.2f}x**" for ratios in (over_tensorflow, over_best)]
    header = ["Model", "thawgraph", *PEERS.values(), "Over TensorFlow", "Over the best peer", "Share of peak"]
    table(header, [*rows, ["Geometric mean", "", "", "", "", *means, ""]])
    print(f"Peak: {peak / 1e9:.0f} GFLOP/s\n")
    chart(over_tensorflow, over_best)


def chart(over_tensorflow, over_best):
    from matplotlib.figure import Figure

    names = sorted(over_tensorflow, key=over_tensorflow.get)
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for shift, label, ratios in ((0.2, "over TensorFlow", over_tensorflow), (-0.2, "over the best peer", over_best)):
        places, lengths = [i + shift for i in range(len(names))], [ratios[name] - 1 for name in names]
        bars = axes.barh(places, lengths, 0.4, left=1, label=label)
        axes.bar_label(bars, [f"{ratios[name]:.2f}x" for name in names], padding=3, fontsize=8)
    axes.set(xscale="log", xlim=(0.8, 1.6 * max(over_tensorflow.values())), xlabel="times as fast, one call")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(names)), names)
    axes.legend(loc="lower right")
    figure.savefig(ROOT / "docs/speed.png", dpi=110)


def published(args):
    results = race(args.shared, args.shared / "cases/models", "--runners", "thawgraph,tensorflow", "--rounds", "1")
    ratios = {name: lead(times, ["tensorflow"]) for name, times in results.items()}
    rows = [
        [n, *(f"{ms:.3g}" for ms in results[n].values()), f"{ratios[n]:.2f}x"] for n in sorted(ratios, key=ratios.get)
    ]
    table(["Model", "thawgraph", "TensorFlow", "Ratio"], rows)
    print(f"{len(ratios)} models; geometric mean {statistics.geometric_mean(ratios.values()):.2f}x\n")
    print(python("-m", "benchmarks.placement", args.shared))


def start(args):
    compileall.compile_dir(ROOT / "src", quiet=1)  # as installing does
    rows = []
    for name in ("mlp", "resnet50", "bert_small"):
        medians = start_up.measure(args.shared / "tools", args.work / "models" / name)
        (seconds, memory), (their_seconds, their_memory), (cached_seconds, _) = medians
        times = (
            f"{seconds:.2f} s",
            f"{their_seconds:.2f} s",
            f"{their_seconds / seconds:.1f}x",
            f"{cached_seconds:.2f} s",
        )
        rows.append([name, *times, f"{memory:.0f} MB", f"{their_memory:.0f} MB", f"{memory / their_memory:.2f}"])
    table(
        ["Model", "thawgraph", "TensorFlow", "Sooner", "With its plan cached", "thawgraph", "TensorFlow", "Share"], rows
    )


def forms(args):
    if not (args.work / "forms").exists():
        python("-m", "benchmarks.stored_forms", args.work / "forms")
    times = json.loads(python("-m", "benchmarks.stored_forms", args.work / "forms"))
    table(
        ["Form", "ms", "Against frozen"],
        [[k, f"{1e3 * t:.3g}", f"{t / times['frozen']:.2f}"] for k, t in times.items()],
    )


def size(args):
    with tempfile.TemporaryDirectory() as scratch:
        venv.create(scratch)
        python("-m", "pip", "--python", Path(scratch, "bin/python"), "install", "--quiet", ROOT)
        total = sum(path.lstat().st_size for path in Path(scratch, "lib").rglob("*") if path.is_file())
    print(f"Installed with its dependencies: {total / 1e6:.0f} MB\n")


def scaling(args):
    print(python("-m", "benchmarks.scaling"))


def profiles(args):
    print(python("-m", "benchmarks.engine_profile", *sorted((args.work / "models").iterdir())))


def main():
    parts = {part.__name__: part for part in (calls, profiles, published, start, forms, size, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where the models are made and kept")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="the conformance suites")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    if not (args.work / "models").exists():
        python(args.shared / "tools/make_benchmarks.py", args.work / "models")
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
