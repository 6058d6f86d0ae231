"""The engine beside LangGraph and Apache Burr, with empty nodes that each records durably in SQLite.

Usage: python tests/benchmarks/bench_runtime.py [FOLDER_OF_PEER_SCRIPTS]
PEER_PYTHON names a Python that has the peers installed, if this one has not.
"""

import json
import os
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

from harness import ROUNDS, SHARED, Command, Table, require, side_by_side, skip, tool

PEERS = Path(sys.argv[1]) if sys.argv[1:] else SHARED / "peers"
PEER_PYTHON = os.environ.get("PEER_PYTHON", sys.executable)
REGISTER = """\
import time
from mini_ork.cli.execute_handlers import register_node_handler

def work(nd):
    if seconds := nd.extra.get("x-seconds"):
        time.sleep(seconds)
    return 0, "succeeded"

register_node_handler("work", work)
"""
# As for the peers, the clock runs for the run alone: here from `execute` to its verdict, on a new database.
TIMED = """
import json, runpy, sys, tempfile, time
from pathlib import Path
from mini_ork.config.kickoff import Kickoff
from mini_ork.runtime import Options, execute
plan = runpy.run_path(sys.argv[1])["PLAN"]
with tempfile.TemporaryDirectory() as folder:
    start = time.perf_counter()
    result = execute(plan, Kickoff("go", "go"), Options(cwd=Path(folder)))
    seconds = time.perf_counter() - start
assert all((node["status"], node["attempts"]) == ("succeeded", 1) for node in result.nodes.values())
print(json.dumps({"run_s": seconds}))
"""


def chains_of(shape, size):
    uneven = [[(0.1, 0.5)[(index + offset) % 2] for index in range(size)] for offset in (0, 1)]
    return {"chain": [[0] * size], "fanout": [[0]] * size, "uneven": uneven}[shape]


def compiled(root, shape, size):
    """A recipe of that shape. It has no verifier, as the peers have none, so `accept` is its join."""
    chains = [
        {f"n{c}_{i}": seconds for i, seconds in enumerate(chain)} for c, chain in enumerate(chains_of(shape, size))
    ]
    nodes = [
        {"name": name, "type": "work", "x-seconds": seconds} for chain in chains for name, seconds in chain.items()
    ]
    edges = [{"from": source, "to": target} for chain in chains for source, target in pairwise(chain)]
    files = {
        "task_class": {"name": "bench"},
        "workflow": {"task_class": "bench", "nodes": nodes, "edges": edges},
        "artifact_contract": {"task_class": "bench", "expected_artifact": "data", "failure_policy": "escalate"},
    }
    (folder := root / f"{shape}-{size}").mkdir()
    for name, data in files.items():
        (folder / f"{name}.yaml").write_text(json.dumps(data, indent=1))
    (folder / "register.py").write_text(REGISTER)
    subprocess.run([tool("mini-ork"), "compile", folder], check=True, capture_output=True)
    return folder / "run.py"


def peer(name, shape, size, variant="default"):
    return [PEER_PYTHON, PEERS / f"bench_{name}.py", shape, str(size), variant]


def run_times(*commands):
    """The medians of the times that the commands report. They take turns, after one uncounted round."""
    with tempfile.TemporaryDirectory() as bytecode:
        env = {**os.environ, "PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        samples = [
            [subprocess.check_output(each, env=env) for each in commands] for _ in range(max(3, ROUNDS // 2) + 1)
        ][1:]
    return [median(json.loads(output)["run_s"] for output in outputs) for outputs in zip(*samples, strict=True)]


def shapes(table, root):
    def ours(shape, size):
        return [sys.executable, "-c", TIMED, compiled(root, shape, size)]

    for shape, size, job, target in (("chain", 1000, "chain of 1,000", 0.5), ("fanout", 200, "fan-out of 200", 0.3)):
        rivals = [peer("langgraph", shape, size), peer("burr", shape, size), peer("burr", shape, size, "wal")]
        longer = [ours("chain", 10_000)] if shape == "chain" else []
        mine, langgraph, burr, wal, *long = run_times(ours(shape, size), *rivals, *longer)
        table.times(f"{job}, against {'Burr' if burr < langgraph else 'LangGraph'}", mine, min(burr, langgraph), target)
        table.times(f"{job}, against Burr with WAL", mine, wal, 0.8)
        if long:
            table.times("1,000 nodes of a chain of 10,000, against the chain of 1,000", long[0] / 10, mine, 1.5)
    table.times("uneven graph, against its critical path", *run_times(ours("uneven", 4)), 1.2, 1.02)


def whole_process(table, root):
    (kickoff := root / "kickoff.md").write_text("go")
    mine, langgraph, burr = side_by_side(
        Command([sys.executable, compiled(root, "chain", 5), kickoff], codes=(3,), cwd=root),
        Command(peer("langgraph", "chain", 5)),
        Command(peer("burr", "chain", 5)),
    )
    table.ratio("five nodes, `python run.py`, against LangGraph", mine, langgraph, 0.2)
    table.ratio("five nodes, `python run.py`, against Burr", mine, burr, 1.25)
    table.limit("five nodes, peak memory", mine.mib, "MiB", 40)


def main():
    if not PEERS.is_dir():
        skip(f"the peers' scripts are not in {PEERS}")
    require("langgraph.checkpoint.sqlite", "burr", python=PEER_PYTHON)
    table = Table()
    with tempfile.TemporaryDirectory() as root:
        shapes(table, Path(root))
        whole_process(table, Path(root))
    table.finish()


if __name__ == "__main__":
    main()
