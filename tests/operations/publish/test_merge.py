"""`publish` and `publish --merge`."""

import os
import shutil

import pytest

from support.delivering import CHECK, LINES, at_terminal, checkout, commit, prepare, proven
from support.projects import wait_for


def merge(project, code=0, **options):
    done = project.cli("publish", "last", "--merge", **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_recorded_tree_is_merged_once_wherever_its_branch_went(project):
    prepare(project)
    head, ran = project.git("rev-parse", "HEAD"), proven(project)
    verified = project.git("rev-parse", f"{ran.branch}^{{tree}}")
    project.git("branch", "-f", ran.branch, "HEAD~1")
    assert "has moved" in project.cli("publish", "last").stderr
    merge(project)
    assert "already" in merge(project)
    assert project.git("rev-parse", "HEAD~1", "HEAD^{tree}").split() == [head, verified]
    log = project.git("log", "-1", "--format=%an %B")
    assert log.startswith("User Fix the app\n\nChanges app.txt, new.txt.\n\nVerified by check (pass).")
    assert project.git("status", "--porcelain") == ""
    assert project.sql("SELECT delivered_at > 0 FROM task_runs") == [(1,)]


def test_uncommitted_work_in_the_same_file_stays_staged_or_unstaged(project):
    prepare(project, publisher=False)
    project.write("app.txt", f"broken\n{LINES}staged\n")
    project.git("add", "app.txt")
    project.write("app.txt", f"broken\n{LINES}staged\nunstaged\n")
    ran = proven(project)
    assert project.cli("publish", "last").returncode == 0
    assert project.git("show", f"mini-ork/{ran.run_id}:new.txt") == "new"
    project.write("intended", "later\n")
    project.git("add", "-N", "intended")
    shutil.rmtree(project.path / "recipes")
    merge(project)
    assert project.git("show", "HEAD:app.txt") == f"fixed\n{LINES}".strip()
    assert project.git("show", ":app.txt") == f"fixed\n{LINES}staged"
    assert (project.path / "app.txt").read_text() == f"fixed\n{LINES}staged\nunstaged\n"
    assert project.git("status", "--porcelain").splitlines() == ["MM app.txt", " A intended"]
    children = project.sql("SELECT verdict, tree FROM task_runs WHERE parent_id = ?", ran.run_id)
    assert children == [("PROVEN", project.git("rev-parse", "HEAD^{tree}"))]


def test_every_obstacle_leaves_the_checkout_and_the_run_as_they_were(project):
    prepare(project)
    head, ran = project.git("rev-parse", "HEAD"), proven(project)
    row = project.sql("SELECT * FROM task_runs WHERE id = ?", ran.run_id)

    def refused(code, words):
        before = checkout(project)
        assert words in merge(project, code)
        assert checkout(project) == before
        project.git("reset", "-q", "--hard", head)

    commit(project, poison="x")
    refused(1, "REFUTED")
    commit(project, **{"app.txt": f"other\n{LINES}"})
    refused(2, "conflicts with the branch main in app.txt")
    project.write("app.txt", f"other\n{LINES}")
    refused(2, "conflicts with your uncommitted work in app.txt")
    project.write(".git/info/exclude", "new.txt\n")
    ignored = project.write("new.txt", "mine\n")
    refused(2, "new.txt")
    assert ignored.read_text() == "mine\n"
    ignored.unlink()
    (ran.dir / "notes.md").write_text("edited")
    refused(2, "evidence")
    assert project.sql("SELECT * FROM task_runs WHERE id = ?", ran.run_id) == row


def test_a_refuted_run_is_not_published(project):
    prepare(project, check="false")
    assert project.run().verdict == "REFUTED"
    assert "only a finished, PROVEN run" in merge(project, 2)


def test_a_branch_that_moves_during_the_second_acceptance_is_left_alone(project):
    hold = 'touch "$MINI_ORK_RUN_DIR/waits"; until test -e "$MINI_ORK_RUN_DIR/go"; do sleep .05; done'
    prepare(project, check=f"if test -e other; then {hold}; fi; {CHECK}")
    proven(project)
    commit(project, other="1")
    process = project.spawn("publish", "last", "--merge")
    waits = wait_for(lambda: next(project.home.glob("runs/*/waits"), None))
    commit(project, other="2")
    before = checkout(project)
    live = project.cli("discard", "last", "--yes")
    waits.with_name("go").touch()
    assert "moved" in process.communicate(timeout=60)[1]
    assert "another process" in live.stderr
    assert checkout(project) == before


@pytest.mark.parametrize(
    ("step", "trouble", "code"),
    [("checkout-index", "kill -9 $PPID", -9), ("update-ref -m", "kill -9 $PPID", -9), ("update-ref -m", "true", 2)],
)
def test_a_merge_cut_short_is_finished_by_the_next(project, tmp_path, step, trouble, code):
    prepare(project)
    head = project.git("rev-parse", "HEAD")
    proven(project)
    project.write("app.txt", f"broken\n{LINES}mine\n")
    before = checkout(project)
    script = f'#!/bin/sh\ncase "$*" in *"{step}"*) {trouble}; exit 1;; esac\nexec {shutil.which("git")} "$@"\n'
    project.write(tmp_path / "bin/git", script).chmod(0o755)
    merge(project, code, env={"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"})
    assert code < 0 or checkout(project) == before
    merge(project)
    assert project.git("rev-parse", "HEAD~1") == head
    assert project.git("status", "--porcelain") == "M app.txt"
    assert (project.path / "app.txt").read_text() == f"fixed\n{LINES}mine\n"


def test_high_risk_needs_an_approval_of_the_very_tree(project):
    prepare(project, task_class={"risk_class": "high"})
    proven(project)
    assert "inbox approve 1" in merge(project, 4)
    assert "mini-ork publish" in project.cli("inbox", "approve", "1", "--resume").stdout
    head = commit(project, other="1")
    assert at_terminal(project, "n", "publish", "last", "--merge") == 4
    assert project.git("rev-parse", "HEAD") == head
    assert at_terminal(project, "y", "publish", "last", "--merge") == 0
    assert project.sql("SELECT status, note FROM inbox WHERE id = 2") == [("approved", "confirmed at a terminal")]
    assert project.git("rev-parse", "HEAD~1") == head
