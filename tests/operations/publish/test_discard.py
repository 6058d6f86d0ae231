"""`discard`."""

import pytest

from support.delivering import at_terminal, commit, prepare, proven
from support.projects import chain, edge, node

# FTS5 keeps rows there even when it is empty.
SEARCH_INDEX = {"memory_words_data", "memory_words_config", "run_words_data", "run_words_config", "run_words_idx"}


def test_a_delivered_run_goes_with_its_child_and_leaves_only_the_ledger(project):
    prepare(project)
    ran = proven(project)
    project.sql(f"INSERT INTO costs VALUES (1, ?1, ?1, {', '.join('1' * 15)})", ran.run_id)
    commit(project, other="1")
    assert project.cli("publish", "last", "--merge").returncode == 0
    assert "with accept-" in project.cli("discard", "last").stdout
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert not [path for name in ("runs", "records", "artifacts") for path in project.home.glob(f"{name}/*")]
    assert not list(project.worktrees.iterdir())
    tables = [name for (name,) in project.sql("SELECT name FROM sqlite_master WHERE type = 'table'")]
    assert {name for name in tables if project.sql(f"SELECT 1 FROM {name}")} - SEARCH_INDEX == {
        "costs",
        "daily_costs",
        "location",
    }


def test_undelivered_work_and_hand_edits_need_a_yes(project):
    prepare(project, publisher=False)
    ran = proven(project)
    (project.worktrees / ran.run_id / "main/app.txt").write_text("by hand")
    refused = project.cli("discard", "last")
    assert "on no branch" in refused.stderr and "edited by hand" in refused.stderr
    assert at_terminal(project, "n", "discard", "last") == 2
    assert ran.dir.is_dir()
    assert at_terminal(project, "y", "discard", "last") == 0
    assert not ran.dir.exists()
    assert len(project.git("worktree", "list").splitlines()) == 1


@pytest.mark.parametrize("reason", ["checked out", "did not make"])
def test_a_branch_that_the_user_took_up_stays(project, reason):
    prepare(project)
    ran = proven(project)
    project.git("switch", "-q", ran.branch)
    if reason == "did not make":
        commit(project, mine="1")
        project.git("switch", "-q", "main")
    assert reason in project.cli("discard", "last", "--yes").stdout
    assert project.git("show", f"{ran.branch}:new.txt") == "new"


@pytest.mark.parametrize("kind", ["REFUTED patch to app.txt", "salvaged patch to app.txt", "copy of notes.md"])
def test_the_only_copy_of_any_work_needs_a_yes(project, kind):
    edits = "patch" in kind
    script = "echo new > app.txt" if edits else 'echo n > "$MINI_ORK_RUN_DIR/notes.md"'
    outputs = [] if edits else [{"name": "notes", "path": "notes.md"}]
    nodes, edges = [node("work", "command", run=script, edits=edits, outputs=outputs), node("check", "verifier")], []
    if "salvaged" in kind:
        nodes.append(node("rollback"))
        edges.append(edge("check", "rollback", "escalates_to"))
    project.recipe(nodes, chain("work", "check") + edges, {"check": "false"})
    ran = project.run()
    project.sql("UPDATE task_runs SET updated_at = 1")
    assert kind in project.cli("discard", "last").stderr
    assert kind in project.cli("garden", "--prune").stdout
    assert ran.dir.is_dir()
    assert kind in project.cli(*(("garden", "--prune") if "REFUTED" in kind else ("discard", "last")), "--yes").stderr
    assert not ran.dir.exists()
