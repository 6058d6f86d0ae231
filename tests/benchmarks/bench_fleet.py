"""What one run asks of the git remote and of Temporal: a short run, and ones whose agent takes many turns."""

import os
import shutil
import sys
import tempfile
from itertools import count
from pathlib import Path

from harness import CHECKOUT, Command, measure, require, skip

require("temporalio", extra="temporal")
sys.path.insert(0, str(CHECKOUT / "tests"))

from support.fleet import Fleet  # noqa: E402
from support.model_server import ModelServer, Reply, call  # noqa: E402
from support.projects import MINI_ORK, chain, node  # noqa: E402

NOTES = {f"notes/{number}.txt": os.urandom(2000).hex("\n", 40) for number in range(300)}


def agent(turns):
    """It reads another 4 kB file at each turn but the last two, then makes its edit."""
    asked = count(1)

    def reply(_):
        if (turn := next(asked)) < turns - 1:
            return call("read", path=f"notes/{turn}.txt")
        return call("write", path="app.txt", content="fixed\n") if turn < turns else Reply("Done.")

    return reply


def one_run(folder, turns, placement):
    with Fleet(folder, {"app.txt": "broken\n", **NOTES}) as fleet, ModelServer(agent(turns)) as server:
        project, steps = fleet.project, ("implementer", "publisher")
        project.recipe(list(map(node, steps)), chain(*steps), {"check": "grep -q fixed app.txt"})
        lane = {"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"input": 0, "output": 0}}
        project.lane(lane := {**lane, "max_turns": 1000, "context_tokens": 10**7})
        tap = f'tee "$(mktemp {folder}/push-XXXXXX)" | git receive-pack'  # Keeps what each push sends.
        if placement == "temporal":
            fleet.start_temporal()
            (worker := fleet.clone("worker")).lane(lane)
            fleet.start_worker(worker)
            worker.git("config", "remote.origin.receivepack", tap)
        project.git("config", "remote.origin.receivepack", tap)
        cost = measure(Command([*MINI_ORK, "run", "job", "-m", "Fix it", "--placement", placement], cwd=project.path))
        return cost, [file.stat().st_size for file in folder.glob("push-*")]


if not (os.environ.get("TEMPORAL_CLI") or shutil.which("temporal")):
    skip("put `temporal` on PATH, or its path in TEMPORAL_CLI")
print("| model calls | pushes | kB sent | largest push, kB | local, s | on a worker, s | follower, MiB |")
print("|---" * 7 + "|")
for turns in (3, 30, 100):
    with tempfile.TemporaryDirectory() as scratch:
        (here, _), (away, pushes) = (one_run(Path(scratch, each), turns, each) for each in ("local", "temporal"))
    sizes = f"{sum(pushes) / 1000:,.0f} | {max(pushes) / 1000:,.0f}"
    print(f"| {turns} | {len(pushes)} | {sizes} | {here.wall:.1f} | {away.wall:.1f} | {away.mib:.0f} |", flush=True)
