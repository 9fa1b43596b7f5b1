"""Show that each promise in `guards.txt` has a test which fails without its guard.

    python -m scripts.check_guards [WORDS ...]

It works on a clone of the last commit: it switches off one guard at a time, and runs that guard's test under a cap on
memory and time. With words, it checks only the rows that hold one of them. It needs Linux.
"""

import ast
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

MAX_BYTES, MAX_SECONDS = 3_000_000_000, 120
AS_NAMED = "\nimport pathlib\nas_named = lambda name: pathlib.Path(name.decode())\n"


class Guard(NamedTuple):
    promise: str
    file: str
    switches: str
    test: str


def read_guards():
    lines = Path(__file__).with_name("guards.txt").read_text().splitlines()
    return [Guard(*line.split(" | ")) for line in lines if line and not line.startswith("#")]


def switched_off(source, switch):
    """Return the source with one switch applied, or raise `LookupError` where it no longer fits."""
    old, is_replacement, new = switch.partition(" => ")
    if is_replacement:
        if old not in source:
            raise LookupError(old)
        return source.replace(old, new)
    name, _, result = switch.partition(" -> ")
    scope = tree = ast.parse(source)
    for part in name.split("."):
        scope = {getattr(statement, "name", None): statement for statement in scope.body}[part]
    scope.body = ast.parse(f"return {result}").body
    return ast.unparse(tree)


def run_tests(clone, tests, seconds):
    """Return pytest's exit status, which is None where it hung, and what it printed."""
    files, names = zip(*(test.split(" ", 1) for test in tests), strict=True)
    command = ["prlimit", f"--data={MAX_BYTES}", sys.executable, "-m", "pytest", "-qx", "--tb=line", "-k"]
    command += [" or ".join(f"({name})" for name in names), *{f"tests/{file}.py" for file in files}]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        settings = os.environ | {"PYTHONPATH": str(clone / "src"), "TMPDIR": scratch, "OPENBLAS_NUM_THREADS": "1"}
        process = subprocess.Popen(command, cwd=clone, env=settings, stdout=log, stderr=log, start_new_session=True)
        status = None
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(seconds)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever it has started
            process.wait()
        log.seek(0)
        return status, log.read()


def check(clone, guard):
    """Return whether the test fails without the guard, and how it ends."""
    file = clone / "src/thawgraph" / guard.file
    try:
        changed = original = file.read_text()
        for switch in guard.switches.split(" && "):
            changed = switched_off(changed, switch)
    except (LookupError, FileNotFoundError) as error:
        return False, f"the row is out of date: {error}"
    file.write_text(changed + AS_NAMED)
    try:
        status, output = run_tests(clone, [guard.test], MAX_SECONDS)
    finally:
        file.write_text(original)
    if status is None:
        return True, "it hangs"
    lines = output.splitlines() or [""]
    return status == 1 and "1 failed" in lines[-1], next((x for x in lines if x.startswith("E ")), lines[-1])


def main(words):
    guards = [guard for guard in read_guards() if not words or any(word in " ".join(guard) for word in words)]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "-q", Path(__file__).parents[1], clone := Path(folder)], check=True)
        status, output = run_tests(clone, [guard.test for guard in guards], None)
        if status:
            sys.exit(f"{output}\nThe tests must pass with their guards on.")
        unproven = 0
        for guard in guards:
            is_proven, ending = check(clone, guard)
            unproven += not is_proven
            print(f"{'proven' if is_proven else 'UNPROVEN':8} {guard.promise}: {ending[:110]}", flush=True)
    print(f"{len(guards) - unproven} of {len(guards)} guards are proven.")
    sys.exit(bool(unproven))


if __name__ == "__main__":
    main(sys.argv[1:])
