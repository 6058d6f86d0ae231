"""Runs that release 0.1.0 stored in plan format 1, frozen with their project.

In the recipe `job`, a planner (0.25 USD) writes a check that app.txt says "well", `fix` (0.5 USD a round) edits the
file, and the contract wants it to say "fixed". `gated` adds a model's judgement (0.125 USD) and a person's approval to
`accept`. `outer` runs `job` as a subgraph.
"""

import base64
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from mini_ork.runtime.recipe_modules import load_plan
from support import compiling

FROZEN = json.loads(Path(__file__).with_name("runs_of_plan_format_1.json").read_text())
RUNS = FROZEN["runs"]
KEYED_LANE = {"kind": "openai-chat", "model": "unused", "base_url": "http://127.0.0.1:1", "api_key_env": "LANE_KEY"}


@pytest.fixture(autouse=True)
def unpacked(project):
    pack = base64.b64decode(FROZEN["pack"])
    subprocess.run(["git", "unpack-objects", "-q"], cwd=project.path, input=pack, check=True)
    for name, target in FROZEN["refs"].items():
        project.git("update-ref", name, target)
    project.git("reset", "--hard")
    project.git("config", "user.name", "User")
    project.git("config", "user.email", "user@example.invalid")
    for name, text in FROZEN["files"].items():
        (project.path / name).parent.mkdir(parents=True, exist_ok=True)
        (project.path / name).write_text(text)
    with closing(sqlite3.connect(project.home / "state.db")) as db:
        db.executescript("\n".join(FROZEN["sql"]) + "PRAGMA user_version = 8;")
    move = "UPDATE task_runs SET project_dir = ?2, recipe_dir = replace(recipe_dir, ?1, ?2)"
    project.sql(move, FROZEN["project"], str(project.path))
    fix_writes(project, "fixed well\n")


def fix_writes(project, text):
    """Asking the planner or the judge again stops the run."""
    fix = {"reply": "Done.", "files": {"app.txt": text}, "cost_usd": 0.5}
    project.script({"planner": [{"error": "auth"}], "judge": [{"error": "auth"}], "fix": [fix]})


def approve(project, run_id):
    [(item,)] = project.sql("SELECT id FROM inbox WHERE run_id = ?", run_id)
    assert project.cli("inbox", "approve", item).returncode == 0


@pytest.mark.parametrize(("name", "cost"), [("mid-graph", 0.75), ("revising", 1.25), ("subgraph", 0.75)])
def test_a_stopped_run_resumes_and_pays_only_for_what_was_left(project, name, cost):
    ran = project.resume(RUNS[name])
    assert (ran.ending, ran.cost_usd) == ((0, "published", "PROVEN"), cost), ran
    assert project.git("show", f"{ran.branch}:app.txt") == "fixed well"
    assert project.sql("SELECT status FROM task_runs WHERE parent_id = ?", ran.run_id) in ([], [("accepted",)])


def test_a_run_that_waits_inside_accept_keeps_its_judgement_and_its_gate(project):
    assert project.resume(RUNS["accepting"]).status == "blocked"
    approve(project, RUNS["accepting"])
    ran = project.resume(RUNS["accepting"])
    assert (ran.verdict, ran.cost_usd) == ("PROVEN", 0.875), ran


def test_the_plans_checks_are_still_made(project):
    fix_writes(project, "fixed\n")
    ran = project.resume(RUNS["mid-graph"])
    assert (ran.status, ran.cause["reason"]) == ("blocked", "plan_check_in_doubt"), ran


def test_the_secret_scan_is_still_made(project):
    """Of work that 0.1.0 had collected and verified, when this was not yet known to be a key."""
    approve(project, RUNS["accepting"])
    lanes = {"main": {"kind": "scripted", "script": "replies.json"}, "keyed": KEYED_LANE}
    project.write(".mini-ork/config/providers.yaml", {"providers": lanes})
    ran = project.resume(RUNS["accepting"], env={"LANE_KEY": "fixed well"})
    query = "SELECT finish_reason FROM attempts WHERE run_id = ? AND step = 'accept' AND round = 1"
    assert project.sql(query, ran.run_id) == [("secret_in_patch",)], ran


def test_a_refresh_onto_the_current_format_keeps_unchanged_work(project):
    project.write("recipes/job/verifiers/check.sh", "grep -qw fixed app.txt\n")
    ran = project.resume(RUNS["mid-graph"], "--refresh")
    assert (ran.verdict, ran.cost_usd, ran.attempts["planner"]) == ("PROVEN", 0.75, 1), ran


def test_a_finished_run_shows_its_graph_and_is_merged_onto_a_newer_base(project):
    page = json.loads(project.cli("board", "page", "run", f"run={RUNS['delivering']}").stdout)
    nodes = [(node["name"], node["approval"]) for node in page["graph"]["nodes"]]
    assert (nodes, page["problems"]) == (
        [("planner", False), ("fix", False), ("accept", True), ("publisher", False)],
        [],
    )
    merged = project.cli("publish", RUNS["finished"], "--merge")
    assert merged.returncode == 0 and "run accept-" in merged.stderr, merged.stderr
    assert (project.path / "app.txt").read_text() == "fixed well\n"


def test_a_deliverys_second_acceptance_goes_on_and_starts_no_node(project):
    [(child,)] = project.sql("SELECT id FROM task_runs WHERE parent_id = ?", RUNS["delivering"])
    approve(project, child)
    ran = project.resume(child)
    assert (ran.status, ran.verdict, ran.cost_usd) == ("accepted", "PROVEN", 0.125), ran
    assert project.sql("SELECT step FROM attempts WHERE run_id = ?", child) == [("accept",)]


@pytest.mark.parametrize("name", ["job", "gated", "outer"])
def test_the_migrated_plan_is_the_one_that_the_recipe_compiles_to(project, name):
    folder = project.path / "recipes" / name
    migrated, compiled = load_plan(folder / "run.py"), compiling.load_plan(folder)
    assert [step[1:] for step in migrated.steps] == [step[1:] for step in compiled.steps]
    assert migrated.planner == compiled.planner


def test_an_old_committed_module_says_to_compile_again(project):
    def run(name):
        command = [sys.executable, f"recipes/{name}/run.py", "--message=Fix the app"]
        return subprocess.run(command, cwd=project.path, capture_output=True, text=True)

    old = run("outer")
    assert old.returncode == 2 and "compile again" in old.stderr, old.stderr
    assert project.cli("compile", "recipes/outer").returncode == 0
    old_child = run("outer")
    assert old_child.returncode == 2 and "compile again" in old_child.stderr and "job" in old_child.stderr
