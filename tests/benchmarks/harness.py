"""Times whole processes side by side, and prints ratios against their targets as a Markdown table."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = CHECKOUT.parent / "shared"
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "15"))
MISSED, SKIPPED = 3, 77  # Exit codes: a target is missed; a peer is lacking. A crash gives 1.


class Command(NamedTuple):
    argv: list
    codes: tuple = (0,)  # Any other exit code spoils the benchmark.
    cwd: Path = CHECKOUT


class Cost(NamedTuple):
    wall: float  # Seconds.
    cpu: float
    mib: float  # Peak resident memory.

    def __str__(self):
        return f"{self.wall * 1000:,.0f} ms (CPU {self.cpu * 1000:,.0f})"


def skip(reason):
    print(reason, file=sys.stderr)
    sys.exit(SKIPPED)


def require(*modules, extra="bench", python=sys.executable):
    for module in modules:
        if subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode:
            skip(f"{module} is not installed: pip install -e '.[{extra}]'")


def tool(name):
    """A program installed beside this Python."""
    if not (path := Path(sys.executable).with_name(name)).exists():
        skip(f"{name} is not installed: pip install -e '.[bench]'")
    return path


def measure(command, env=None):
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command.argv, cwd=command.cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        said = output.read().decode(errors="replace")
    if process.returncode not in command.codes or "Traceback (most recent" in said:
        sys.exit(f"{' '.join(map(str, command.argv))[:200]} exited {process.returncode}:\n{said[-2000:]}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10))


def median_cost(costs):
    return Cost(*map(median, zip(*costs, strict=True)))


def side_by_side(*sides, rounds=ROUNDS):
    """The median cost of each command.

    The sides take turns, so that a busy machine slows all alike. A first, uncounted round compiles everyone's bytecode,
    as an installation does.
    """
    with tempfile.TemporaryDirectory() as bytecode:
        env = {**os.environ, "PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        samples = [[measure(side, env) for side in sides] for _ in range(rounds + 1)][1:]
    return [median_cost(costs) for costs in zip(*samples, strict=True)]


class Table:
    def __init__(self, job="job", ours="measured", theirs="against"):
        self.met = True
        print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores\n")
        print(f"| {job} | {ours} | {theirs} | wall ratio | CPU ratio | target | met |\n{'|---' * 7}|")

    def ratio(self, job, ours, theirs, target):
        wall, cpu = ours.wall / theirs.wall, ours.cpu / theirs.cpu
        self._row([job, str(ours), str(theirs), f"{wall:.2f}", f"{cpu:.2f}", f"at most {target}"], wall <= target)

    def alone(self, job, cost):
        """For information: there is nothing to compare it with."""
        self._row([job, "", str(cost), "", "", "none"], True)

    def times(self, job, ours, theirs, target=None):
        """Seconds that the two sides measured themselves. Without a target, the row is for information."""
        cells = [job, *(f"{seconds * 1000:,.0f} ms" for seconds in (ours, theirs)), f"{ours / theirs:.3f}", ""]
        self._row([*cells, f"at most {target}" if target else "none"], not target or ours / theirs <= target)

    def limit(self, job, value, unit, target):
        self._row([job, f"{value:,.0f} {unit}", "", "", "", f"under {target} {unit}"], value < target)

    def finish(self):
        sys.exit(0 if self.met else MISSED)

    def _row(self, cells, met):
        self.met &= met
        print(f"| {' | '.join(cells)} | {'yes' if met else 'NO'} |", flush=True)
