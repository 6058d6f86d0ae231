"""Pruning after real runs."""

import json
import shutil
from contextlib import suppress

from mini_ork.context import RunContext
from mini_ork.locks import lease
from mini_ork.operations import discard
from mini_ork.operations.prune import DAY, find_leftovers, prune
from mini_ork.state.runs import RUN_TABLES
from support.projects import chain, node

LEARNED = ("memories", "gradients", "lessons", "lesson_sightings", "lane_trials", "benchmark_trials")


def start(project, check="true", publisher=True):
    nodes = [node("implementer"), *([node("publisher")] if publisher else [])]
    keys = {"contract": {"expected_artifact": "patch"}, "workflow": {"max_self_correction_iterations": 0}}
    project.recipe(nodes, chain(*(each["name"] for each in nodes)), {"check": check}, **keys)
    project.script({"implementer": [{"reply": "edited", "files": {"app.txt": "fixed\n"}}]})
    return project.run()


def age(project, days=31):
    project.sql("UPDATE task_runs SET updated_at = updated_at - ?", days * DAY)


def context(project):
    return RunContext.from_env({}, project.path)


def found(project):
    return {leftover.run_id: leftover.work for leftover in find_leftovers(context(project))}


def remains(project, run_id):
    tables = project.sql("SELECT m.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE c.name = 'run_id'")
    tables = [table for (table,) in tables if table not in LEARNED]
    rows = {table for table in tables if project.sql(f"SELECT 1 FROM {table} WHERE run_id = ?", run_id)}
    files = {str(path) for path in project.home.glob(f"*/{run_id}*")}
    git = project.git("for-each-ref", "--format=%(refname)") + "\n" + project.git("worktree", "list")
    return rows | files | {line for line in git.splitlines() if run_id in line}


def test_a_published_run_stays_until_it_is_merged_and_then_leaves_its_branch_and_costs(project):
    ran = start(project)
    age(project)
    before = remains(project, ran.run_id)
    assert "is not merged" in project.cli("garden", "--prune").stdout
    assert remains(project, ran.run_id) == before
    project.git("merge", ran.branch)
    assert "expired-run" in project.cli("garden").stdout
    done = project.cli("garden", "--prune", "--format", "json")
    assert (done.returncode, json.loads(done.stdout)) == (0, {"findings": []})
    assert done.stderr.startswith(f"to remove: .mini-ork/runs/{ran.run_id}: ")
    assert remains(project, ran.run_id) == {"costs", f"refs/heads/{ran.branch}"}
    assert not project.sql("SELECT 1 FROM task_runs")
    tables = project.sql("SELECT m.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE c.name = 'run_id'")
    known = {*RUN_TABLES, *LEARNED, "costs", "epics", "automation_slots", "run_texts"}
    assert {table for (table,) in tables} <= known, "decide whether a new table is the run's"
    assert project.sql("SELECT 1 FROM lane_trials WHERE run_id = ?", ran.run_id)


def test_a_delivery_settles_a_run_and_a_deleted_branch_does_not(project):
    ran = start(project)
    project.git("branch", "-D", ran.branch)
    age(project)
    assert found(project) == {ran.run_id: "its accepted change is on no branch"}
    project.cli("publish", "last", "--merge")
    age(project)
    assert found(project) == {ran.run_id: None}


def test_an_accepted_change_on_no_branch_stays_and_so_does_its_child(project):
    ran, child = start(project, publisher=False), start(project, "false")
    project.sql("UPDATE task_runs SET parent_id = ? WHERE id = ?", ran.run_id, child.run_id)
    age(project)
    assert found(project) == {ran.run_id: "its accepted change is on no branch"}
    project.cli("publish", ran.run_id, "--merge")
    age(project)
    assert "removed 2 of 2" in project.cli("garden", "--prune").stderr


def test_what_keeps_a_failed_run(project):
    ran = start(project, "false")
    assert (ran.status, found(project)) == ("failed", {})
    age(project)
    [listed] = find_leftovers(context(project))
    with lease(project.home, ran.run_id):
        assert found(project) == {}
    for status in ("running", "interrupted", "unverified", "blocked", "escalated"):
        project.sql("UPDATE task_runs SET status = ?", status)
        assert found(project) == {}
        assert not prune(listed, context(project), consent=True)
    project.sql("UPDATE task_runs SET status = 'failed', retention_days = 0")
    assert found(project) == {}
    project.sql("UPDATE task_runs SET retention_days = 30")
    edit = project.write(project.worktrees / ran.run_id / "main/mine.txt", "by hand\n")
    assert found(project)[ran.run_id].endswith("patch to app.txt; its worktree was edited by hand")
    assert not prune(listed, context(project), consent=True)
    edit.unlink()
    assert not prune(listed, context(project))
    assert prune(listed, context(project), consent=True)
    assert remains(project, ran.run_id) == {"costs"}


def test_a_prune_stopped_at_any_deletion_is_finished_by_the_next(project, monkeypatch):
    ran = start(project, "false")
    age(project)
    delete, seen = discard.files.delete, set()

    def delete_and_stop(path):
        delete(path)
        if path not in seen and path.suffix != ".lock":
            seen.add(path)
            raise KeyboardInterrupt

    monkeypatch.setattr(discard.files, "delete", delete_and_stop)
    for _ in range(20):
        with suppress(KeyboardInterrupt):
            assert prune(*find_leftovers(context(project), True), context(project), consent=True)
            break
    assert len(seen) >= 4
    assert remains(project, ran.run_id) == {"costs"}


def test_nothing_outside_the_home_goes(project, tmp_path):
    ran = start(project, "false")
    age(project)
    for folder in (project.home / "runs", project.worktrees):
        shutil.move(folder / ran.run_id, tmp_path / folder.name)
        (folder / ran.run_id).symlink_to(tmp_path / folder.name)
    assert "removed 1 of 1" in project.cli("garden", "--prune", "--yes").stderr
    assert (tmp_path / "runs/verdict.json").is_file()
    assert (tmp_path / "worktrees/main/app.txt").is_file()


def test_a_worktree_goes_alone_only_if_it_holds_no_work(project):
    delivered, forgotten = start(project, publisher=False), start(project, "false")
    project.script({"implementer": ["nothing to change"]})
    idle = project.run()
    project.cli("publish", delivered.run_id, "--merge")
    project.sql("DELETE FROM task_runs WHERE id != ?", delivered.run_id)
    project.write(project.worktrees / "notes/todo.txt", "mine\n")
    assert project.cli("garden").stdout.count("abandoned-worktree") == 2
    project.cli("garden", "--prune")
    assert {path.name for path in project.worktrees.iterdir()} == {forgotten.run_id, "notes"}
    assert idle.run_id not in project.git("worktree", "list")
    assert (delivered.dir / "verdict.json").is_file()
