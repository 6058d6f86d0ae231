"""From a commit in state.db to its event at an HTTP client, with 100,000 runs, and what an idle stream costs."""

import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from harness import CHECKOUT, Table, require

sys.path.insert(0, str(CHECKOUT / "tests"))

from mini_ork.locks import lease
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow, create_run
from support.projects import Project
from support.serving import serve

RUNS, EVENTS, IDLE_SECONDS = 100_000, 100, 5


def fill(store):
    """Five traces a run. One run in a thousand was killed, and the first is alive."""
    with store.transaction():
        for number in range(RUNS):
            name, status = f"run-{number}", "accepted" if number % 1000 else "running"
            create_run(store, RunRow(name, "job", "job", "Fix", "Fix", "", "", "", "{}", name, number, number, status))
        for _ in range(5):
            store.execute("INSERT INTO traces (run_id, kind, at) SELECT id, 'start', created_at FROM task_runs")


def delays(store, changes):
    pauses = random.Random(0)
    for step in map(str, range(EVENTS)):
        time.sleep(pauses.uniform(0, 0.06))
        began = time.perf_counter()
        store.insert("traces", {"run_id": "run-0", "kind": "start", "step": step, "at": time.time()})
        next(change for change in changes if change["step"] == step)
        yield (time.perf_counter() - began) * 1000


def idle_cpu(server):
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    return (sum(process.cpu_times()[:2]) - before) * 1000 / IDLE_SECONDS


def main():
    require("starlette", "uvicorn", extra="web")
    table = Table()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder) / "project")
        with Store(project.home / "state.db") as store, lease(project.home, "run-0"), serve(project) as server:
            fill(store)
            for name, parameters in (("all runs", {}), ("one run", {"run": "run-0"})):
                with server.events(**parameters) as changes:
                    measured = list(delays(store, changes))
                    table.limit(f"event, {name}, median", median(measured), "ms", 250)
                    table.limit(f"event, {name}, slowest", max(measured), "ms", 250)
                    table.limit(f"idle stream, {name}", idle_cpu(server), "ms of CPU a second", 20)
    table.finish()


if __name__ == "__main__":
    main()
