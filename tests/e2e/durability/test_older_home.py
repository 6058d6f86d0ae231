"""A home as the first format of state.db left it: a finished run, and one that its cap stopped after one node."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from mini_ork.state.db import MIGRATIONS


def unpack(project):
    frozen = json.loads(Path(__file__).with_name("home_of_format_1.json").read_text())
    for name, text in frozen["files"].items():
        (project.home / name).parent.mkdir(parents=True, exist_ok=True)
        (project.home / name).write_text(text)
    with closing(sqlite3.connect(project.home / "state.db")) as db:
        db.executescript("\n".join(frozen["sql"]).replace("/PROJECT", str(project.path)) + "PRAGMA user_version = 1;")


def page(project, *words):
    return json.loads(project.cli("board", "page", *words).stdout)


def test_the_first_format_keeps_its_runs_and_costs_and_resumes(project):
    unpack(project)
    stopped, finished = page(project, "runs")["runs"]
    assert project.sql("PRAGMA user_version") == [(len(MIGRATIONS),)]
    assert [(run["status"], run["cost_usd"]) for run in (stopped, finished)] == [("blocked", 0.5), ("accepted", 0.75)]
    assert page(project, "run", f"run={finished['run_id']}")["problems"] == []
    assert project.cli("show", finished["run_id"], "--audit").returncode == 0

    project.script({"read": [{"error": "auth"}], "write": [{"reply": "The report.", "cost_usd": 0.25}]})
    ran = project.resume(stopped["run_id"], "--budget=5")
    assert (ran.verdict, ran.cost_usd) == ("PROVEN", 0.75)
    assert "The old notes." in ran.text("context-read.json")
    assert project.sql("SELECT name, sum(cost_usd) FROM daily_costs WHERE grouping = 'recipe'") == [("job", 1.5)]
