"""Run numbered cases in a child process, so that a crash or a hang is a finding like any other.

python -m fuzz.campaign graphs --seconds 60      cases from 0 on, for so long
python -m fuzz.campaign graphs --case 1234       one case, in this process, with its traceback
"""

import argparse
import collections
import faulthandler
import importlib
import itertools
import multiprocessing
import os
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

_CPU_SECONDS_PER_CASE = 4
_WALL_SECONDS_PER_CASE = 60  # for a case that waits without computing


def _place(error):
    """Faults raised from one line of the package count as one."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in reversed(frames) if "thawgraph" in Path(frame.filename).parts), frames[-1])
    return f"{type(error).__name__} at {'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}"


def _work(check, first, end, pipe):
    faulthandler.enable()
    for number in itertools.count(first):
        if time.monotonic() > end:
            return
        pipe.send((number, None, None))
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_PER_CASE)  # both signals end the process, even in native code
        signal.alarm(_WALL_SECONDS_PER_CASE)
        try:
            check(number)
        except Exception as error:
            pipe.send((number, getattr(error, "kind", None) or _place(error), " ".join(str(error).split())[:170]))


def run(check, first, seconds):
    """Return how many cases ran, and the (case, message) pairs of each kind of fault."""
    faults, number = collections.defaultdict(list), first - 1
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=_work, args=(check, number + 1, end, sender))
        child.start()
        sender.close()
        try:
            while True:
                number, kind, message = receiver.recv()
                if kind:
                    faults[kind].append((number, message))
        except EOFError:
            child.join()
        if child.exitcode:
            name = signal.Signals(-child.exitcode).name if child.exitcode < 0 else f"exit {child.exitcode}"
            faults["hang" if name in ("SIGPROF", "SIGALRM") else f"crash ({name})"].append((number, ""))
    return number + 1 - first, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fuzzer", choices=["files", "graphs", "programs", "rewrites", "shapes", "tools"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--case", type=int, nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    fuzzer = importlib.import_module(f"fuzz.{arguments.fuzzer}")
    if arguments.case:
        for number in arguments.case:
            print(f"case {number}: {fuzzer.describe(number)}", flush=True)
            try:
                fuzzer.check(number)
            except Exception:
                traceback.print_exc(limit=-4)
        return 0
    fuzzer.warm_up()
    count, faults = run(fuzzer.check, arguments.first, arguments.seconds)
    for kind, cases in sorted(faults.items()):
        print(f"{len(cases):5} {kind}: cases {' '.join(str(number) for number, _ in cases[:4])}: {cases[0][1]}")
    print(f"{count:,} cases in {sum(os.times()[2:4]):.0f} CPU seconds; {sum(map(len, faults.values()))} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
