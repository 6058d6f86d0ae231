"""The engine's own time in a code-fix run on 20,000 files. The model is scripted and the project's tests take none.

Usage: python tests/benchmarks/bench_large_repository.py
"""

import shutil
import sqlite3
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median

from harness import CHECKOUT, ROUNDS, tool

DEMO = CHECKOUT / "recipes/code-fix/demo"


def make_repository(root, files):
    shutil.copytree(DEMO / "project", root)
    shutil.copytree(DEMO / "config", root / ".mini-ork/config")
    for number in range(files):
        (folder := root / f"lib/d{number // 100}").mkdir(parents=True, exist_ok=True)
        (folder / f"m{number}.py").write_text(f"VALUE = {number}\n" * 40)
    for call in (
        ["init", "-q"],
        ["add", "-A"],
        ["-c", "user.name=b", "-c", "user.email=b@localhost", "commit", "-qm."],
    ):
        subprocess.run(["git", *call], cwd=root, check=True)


def one_run(root):
    """Seconds by part, from the run's own records."""
    began = time.time()
    subprocess.run([tool("mini-ork"), "run", "code-fix", "kickoff.md"], cwd=root, check=True, capture_output=True)
    ended = time.time()
    with closing(sqlite3.connect(root / ".mini-ork/state.db")) as db:
        rows = db.execute("SELECT step, started_at, ended_at FROM attempts WHERE started_at > ? ORDER BY 2", [began])
        steps = rows.fetchall()
    parts = defaultdict(float, {"start-up, base and worktree": steps[0][1] - began})
    for step, start, end in steps:
        parts[f"`{step}`"] += end - start
    return {**parts, "closing": ended - steps[-1][2], "**whole process**": ended - began}


def main():
    columns = []
    for files in (2000, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            make_repository(root := Path(folder, "project"), files)
            runs = [one_run(root) for _ in range(max(3, ROUNDS // 3) + 1)][1:]
        columns.append({part: median(run[part] for run in runs) for part in runs[0]})
    print("| part | 2,000 files | 20,000 files |\n|---|--:|--:|")
    for part in columns[0]:
        print(f"| {part} | {' | '.join(f'{column[part] * 1000:,.0f} ms' for column in columns)} |")


if __name__ == "__main__":
    main()
