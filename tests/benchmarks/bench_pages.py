"""Times every page, and the looking commands, in a home with 100,000 runs of the last 30 days.

One real run is copied with its attempts, traces, checks and files. Each copy gets a request of its own, 120 words
drawn from the manual. Give a folder to keep the home for another time.
"""

import json
import random
import re
import shlex
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from pathlib import Path
from statistics import median

from harness import CHECKOUT, ROUNDS, Command, Table, side_by_side, tool

sys.path.insert(0, str(CHECKOUT / "tests"))

from mini_ork.ide_pages import page
from mini_ork.locks import lease
from mini_ork.state.db import Store
from mini_ork.state.runs import index_runs
from support.inspecting import fixing, patch
from support.projects import Project, edge

RUNS, LIVE = 100_000, 5
STATUS = """CASE WHEN n % 200 = 0 OR n > 99995 THEN 'running' WHEN n % 100 = 1 THEN 'blocked'
    WHEN n % 10 = 2 THEN 'rolled_back' WHEN n % 10 = 3 THEN 'unverified' ELSE 'published' END"""
RECIPE, CALLS = "'recipe-' || (n % 12)", "(VALUES (1), (2), (3), (4), (5))"
FILLING = [
    f"""INSERT INTO costs SELECT NULL, run, run, 'node-' || column1, 1, 0, 'implementer', 'lane-' || (n + column1) % 6,
        'model-' || n % 4, NULL, 9000, 700, 0, 0, 0.01, 0, 8, began FROM ids CROSS JOIN {CALLS}""",
    """INSERT INTO inbox (run_id, step, kind, subject, digest, summary, evidence, status, created_at)
        SELECT run, 'publisher', 'human', 'approval', '', 'May this be published?', '',
        iif(n % 100 = 1, 'open', 'approved'), began FROM ids WHERE n % 10 = 1""",
    f"""INSERT INTO lessons SELECT NULL, run, {RECIPE}, 'implementer', 'fix', n, 'A task', 'A summary',
        hex(zeroblob(400)), '..', iif(n % 30, 'active', 'retired'), NULL, began FROM ids WHERE n % 10 = 0""",
    "INSERT INTO lesson_sightings SELECT NULL, n / 10, run, 'implementer', 0.8, 'Shown', 'held', began FROM ids",
    f"""INSERT INTO epics (id, title, recipe, recipe_dir, project_dir, priority, created_at, status, run_id, choices,
        kickoff) SELECT n / 10, 'An epic', {RECIPE}, '', '', 0, began, 'done', run, '{{}}', hex(zeroblob(400))
        FROM ids WHERE n % 10 = 0""",
    "INSERT INTO epic_parents SELECT id, id - 1 FROM epics WHERE id > 1",
    f"""INSERT INTO automations SELECT n, 'hourly-' || n, '0 * * * *', 'UTC', {RECIPE}, 'Tidy up', '..', '{{}}', '',
        began, began FROM ids WHERE n <= 20""",
    """INSERT INTO automation_slots SELECT NULL, n / 5 % 20 + 1, began, run, 'started', NULL FROM ids
        WHERE n % 5 = 0""",
]


SEARCHES = [
    *("search=the", "search=a", "search=worktree", "search=zzzzqq", "search=orktre", "search=ticket_77777"),
    *("search='the run is not a recipe'", "search='theme rerun nodes'", "search=CAFE", "search=登录", "search=录"),
    *("""search='"budget" OR -cap* NEAR('""", "search=the status=blocked", "search=the status=vacuous"),
    *("search=the status=running", "search=zzzzqq status=published", "search=worktree verdict=refuted"),
    *("search=登录 verdict=refuted", "search=the undelivered=true", "search=the before={old}"),
    *("verdict=refuted", "undelivered=true", "status=published verdict=refuted"),
]


def requests():
    manual = " ".join(file.read_text() for file in sorted((CHECKOUT / "docs").rglob("*.md")))
    words, chance = re.findall(r"\w+", manual), random.Random(1)
    foreign = {7: "café", 8: "修复登录页面"}
    return lambda n: " ".join([f"ticket_{n}", foreign.get(n % 50, ""), *chance.choices(words, k=120)])


def copy(store, table, where, **changed):
    names = [row["name"] for row in store.execute(f"PRAGMA table_info({table})")]
    store.execute(f"CREATE TEMP TABLE model_{table} AS SELECT * FROM {table} WHERE {where}")
    values = ", ".join({"id": "NULL", "run_id": "run", **changed}.get(name, name) for name in names)
    store.execute(f"INSERT INTO {table} SELECT {values} FROM ids CROSS JOIN model_{table}")


def fill(project, runs=RUNS):
    turns = [patch("not yet"), patch("fixed", reply="A line of a long reply.\n" * 2000)]
    fixing(project, turns, edges=[edge("check", "implementer", "retries", max_rounds=2)])
    assert project.run().verdict == "PROVEN"
    with Store(project.home / "state.db") as store, store.transaction():
        store.execute("PRAGMA cache_size = -400000")
        store.execute(
            f"""CREATE TEMP TABLE ids AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT {runs})
            SELECT n, began,
                strftime('%Y%m%d-%H%M%S-', began, 'unixepoch') || printf('%06x', n * 7919 % 16777216) AS run
            FROM (SELECT n, ? - ({runs} - n) * 25.0 AS began FROM c)""",
            [time.time() - 600],
        )
        result = f"iif({STATUS} = 'running', NULL, result)"
        names = {"id": "run", "root_id": "run", "recipe": RECIPE, "kickoff": "request(n)"}
        names["verdict"] = "CASE n % 10 WHEN 2 THEN 'REFUTED' WHEN 3 THEN 'UNVERIFIED' ELSE 'PROVEN' END"
        names["delivered_at"] = "iif(n % 20 = 4, NULL, began)"
        store.connection.create_function("request", 1, requests())
        copy(store, "task_runs", "1", **names, status=STATUS, result=result, created_at="began", updated_at="began")
        store.execute("DELETE FROM run_texts")
        index_runs(store, "1")
        for table in ("attempts", "traces", "verifier_results", "files"):
            copy(store, table, "1")
        for statement in FILLING:
            store.execute(statement)


def timed(name, store, home, parameters):
    """Wall and CPU milliseconds, up to the JSON text."""
    wall, cpu = time.perf_counter(), time.process_time()
    json.dumps(page(name, store, home, **parameters))
    return (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000


def time_pages(table, store, home, old):
    pages = [
        *("board", "runs", "runs status=running", "runs status=interrupted", "runs status=vacuous"),
        *(f"runs before={old}", "run run=last", f"run run={old[-6:]}", "node run=last node=implementer"),
        *("diff run=last", "inbox", "inbox all=true", "recipes", "recipes recipe=code-fix", "costs", "costs days=365"),
        *("lessons", "lessons recipe=unknown", "queue"),
    ]
    searches = [f"runs {each.format(old=old)}" for each in SEARCHES]
    for words in pages + searches:
        name, *pairs = shlex.split(words)
        first, *rest = (timed(name, store, home, dict(each.split("=") for each in pairs)) for _ in range(ROUNDS + 1))
        wall, cpu = map(median, zip(*rest, strict=True))
        table.limit(
            f"page {words} (CPU {cpu:.0f} ms; first {first[0]:.0f} ms)", wall, "ms", 50 if words in searches else 100
        )


def time_commands(table, folder, old):
    commands = ["board", "board --json", "status", f"status {old[-6:]}", "cost", "cost --by lane", f"cost {old[-6:]}"]
    commands.append("status --search worktree")
    costs = side_by_side(*(Command([tool("mini-ork"), *words.split()], cwd=folder) for words in commands))
    for words, cost in zip(commands, costs, strict=True):
        table.limit(f"`mini-ork {words}` (CPU {cost.cpu * 1000:.0f} ms)", cost.wall * 1000, "ms", 300)


def main(folder):
    home = folder / ".mini-ork"
    if not home.exists():
        fill(Project(folder))
    with Store(home / "state.db") as store, ExitStack() as leases, chdir(folder):
        tables = ("task_runs", "attempts", "traces", "files", "costs", "inbox", "lessons", "epics")
        print(", ".join(f"{store.one(f'SELECT count(*) FROM {name}')[0]:,} {name}" for name in tables))
        running = [row[0] for row in store.execute("SELECT id FROM task_runs WHERE status = 'running' ORDER BY id")]
        for run in running[-LIVE:]:
            leases.enter_context(lease(home, run))
        table = Table()
        time_pages(table, store, home, running[0])
        time_commands(table, folder, running[0])
    table.finish()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve() / "project")
