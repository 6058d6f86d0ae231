"""Runs the benchmarks one after another, goes on after a miss, and sums up.

Usage: python tests/benchmarks/run_all.py [NAME ...]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from harness import MISSED, SKIPPED

OUTCOMES = {0: "ok", MISSED: "MISSED", SKIPPED: "skipped"}


class Ended(NamedTuple):
    name: str
    code: int
    seconds: float
    last_words: str

    def __str__(self):
        why = "" if self.code in (0, MISSED) else self.last_words
        return f"| {self.name} | {OUTCOMES.get(self.code, 'BROKEN')} | {self.seconds:,.0f} s | {why} |"


def run(name, script):
    print(f"\n## {name}\n", flush=True)
    began, last_words = time.monotonic(), ""
    with subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE, text=True, errors="replace") as process:
        for line in process.stderr:
            print(line, end="", file=sys.stderr, flush=True)
            last_words = line.strip() or last_words
    return Ended(name, process.returncode, time.monotonic() - began, last_words)


def main():
    scripts = {file.stem.removeprefix("bench_"): file for file in sorted(Path(__file__).parent.glob("bench_*.py"))}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(scripts)}")
    names = parser.parse_args().names or list(scripts)
    if unknown := [name for name in names if name not in scripts]:
        parser.error(f"no benchmark is named {', '.join(unknown)}; choose from {', '.join(scripts)}")
    endings = [run(name, scripts[name]) for name in names]
    print("\n## Summary\n\n| benchmark | outcome | time | why |\n|---|---|--:|---|", *endings, sep="\n")
    sys.exit(any(ended.code not in (0, SKIPPED) for ended in endings))


if __name__ == "__main__":
    main()
