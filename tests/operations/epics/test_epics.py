import json

import pytest

from support.projects import chain, edge, node, wait_for
from support.queueing import add, drain, listed, prepare, reason_of, run_of
from support.repos import git


@pytest.fixture(autouse=True)
def prepared(project):
    prepare(project)


def merge(project, number):
    return project.cli("publish", run_of(project, number), "--merge")


def test_bad_input_is_refused_at_add(project):
    project.write("recipes/bad/workflow.yaml", "nodes: 3\n")
    cases = {
        'no recipe is named "jbo"': ("jbo", "-m", "x"),
        "recipes/bad": ("bad", "-m", "x"),
        "there is no epic 9": ("job", "-m", "x", "--after", "9" * 30),
        "the kickoff is empty": ("job", "-m", " "),
        "nowhere": ("job", "-m", "x", "--lane", "nowhere"),
    }
    for words, args in cases.items():
        done = project.cli("epics", "add", *args)
        assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr
    assert listed(project) == {}


def test_a_child_starts_from_its_parents_and_is_published_after_them(project):
    add(project, "echo 1 > a")
    add(project, "echo 2 > b", recipe="unpublished", more=["--priority=1"])
    add(project, "test -e a && test -e b", 1, 2, recipe="look")
    add(project, "cat a b > c", 3)
    assert drain(project, "--jobs=1") == ["done"] * 4
    assert project.sql("SELECT id FROM epics ORDER BY started_at") == [(2,), (1,), (3,), (4,)]
    refused = merge(project, 4)
    assert refused.returncode == 2 and run_of(project, 1) in refused.stderr and run_of(project, 2) in refused.stderr
    assert not (project.path / "c").exists()
    project.git("merge", "--squash", f"mini-ork/{run_of(project, 2)}")
    project.git("commit", "-m", "By hand, with no trailer")
    assert [merge(project, each).returncode for each in (1, 4)] == [0, 0]
    assert project.git("show", "HEAD:c") == "1\n2"
    assert project.git("show", "--name-only", "--format=") == "c"


@pytest.mark.heavy
def test_merged_and_unmerged_parents_that_share_work_join_cleanly(project):
    add(project, "echo 1 > a")
    add(project, "echo 2 > a", 1)
    assert drain(project) == ["done"] * 2
    assert merge(project, 1).returncode == 0
    project.write("mine", "3\n")
    project.git("add", "mine")
    project.git("commit", "-m", "Mine")
    add(project, "cat a mine > c", 1, 2)
    assert drain(project) == ["done"] * 3
    assert project.git("show", f"mini-ork/{run_of(project, 3)}:c") == "2\n3"
    assert project.cli("discard", run_of(project, 2), "--yes").returncode == 0
    add(project, "true", 2)
    assert drain(project)[3] == "blocked" and "discarded" in reason_of(project, 4)


@pytest.mark.heavy
def test_a_conflict_blocks_with_its_paths_until_a_person_merges(project):
    add(project, "echo 1 > same")
    add(project, "echo 2 > same")
    add(project, "cp same copy", 1, 2)
    assert drain(project) == ["done", "done", "blocked"]
    assert "other parents in same" in reason_of(project, 3)
    for number in (1, 2):
        project.git("merge", "-Xtheirs", "--no-edit", f"mini-ork/{run_of(project, number)}")
    project.cli("epics", "retry", 3)
    assert drain(project) == ["done"] * 3
    assert project.git("show", f"mini-ork/{run_of(project, 3)}:copy") == "2"


def test_a_failed_parent_blocks_until_a_person_resumes_it(project):
    project.recipe(
        [node("implementer")], verifiers={"check": "grep -q fixed app.txt || { echo no; exit 1; }"}, name="m"
    )
    project.script({"implementer": [{"reply": "x", "files": {"app.txt": "wrong\n"}}]})
    add(project, "Fix it", recipe="m")
    add(project, "grep fixed app.txt > b", 1)
    add(project, "cp b c", 2)
    assert drain(project) == ["failed", "blocked", "blocked"]
    assert reason_of(project, 3).startswith("needs epic 1 (failed): its run is REFUTED: check")
    project.script({"implementer": [{"reply": "x", "files": {"app.txt": "fixed\n"}}]})
    assert project.resume(run_of(project, 1), "--note", "Again").verdict == "PROVEN"
    assert drain(project) == ["done"] * 3


@pytest.mark.heavy
def test_an_answer_in_the_inbox_lets_the_queue_go_on(project):
    nodes = [node(name, "command", run="true") for name in "ab"]
    project.recipe(nodes, [edge("a", "b", "human_decision_gate")], name="ask")
    add(project, "Ask", recipe="ask")
    add(project, "true", 1, recipe="look")
    assert drain(project) == ["waiting", "queued"]
    project.cli("inbox", "approve", 1)
    assert drain(project) == ["done", "done"]


@pytest.mark.heavy
def test_the_daily_budget_holds_starts_and_its_run_goes_on_when_there_is_room(project):
    project.recipe([node("a", "researcher"), node("b", "researcher")], chain("a", "b"), name="paid")
    project.script({"*": [{"reply": "x", "cost_usd": 1}]})
    project.write(".mini-ork/config/agents.yaml", {"default_lane": "main", "budget": {"day_usd": 1}})
    add(project, "One", recipe="paid")
    add(project, "Two", recipe="paid")
    assert drain(project, "--jobs=1") == ["held", "queued"]
    project.sql("UPDATE costs SET at = at - 2 * 86400")
    assert drain(project, "--jobs=1") == ["done", "queued"]
    assert drain(project, "--daily-budget=2") == ["done", "held"]
    project.write(".mini-ork/config/agents.yaml", {"default_lane": "main"})
    assert drain(project) == ["done", "done"]
    assert project.sql("SELECT count(*) FROM costs") == [(4,)]


@pytest.mark.heavy
def test_a_refused_start_fails_with_its_reason_and_can_be_retried(project):
    add(project, "true", recipe="look")
    (project.path / "recipes/look").rename(project.path / "recipes/away")
    assert drain(project) == ["failed"] and "no recipe is named" in reason_of(project, 1)
    (project.path / "recipes/away").rename(project.path / "recipes/look")
    project.cli("epics", "retry", 1)
    assert drain(project) == ["done"]


def test_cancel_and_stop_interrupt_runs_and_no_scheduler_undoes_it(project):
    for after in ((), (), (1,)):
        add(project, "sleep 60", *after, recipe="look")
    scheduler, by_hand = project.spawn("scheduler", "--until-idle"), project.spawn("run", "look", "-m", "sleep 61")
    wait_for(lambda: project.sql("SELECT count(*) FROM attempts") == [(3,)])
    ((own,),) = project.sql("SELECT id FROM task_runs WHERE title = 'sleep 61'")
    for args in (("epics", "cancel", 1), ("stop", run_of(project, 2)), ("stop", own)):
        assert project.cli(*args).returncode == 0
    assert project.sql("SELECT DISTINCT status FROM task_runs") == [("interrupted",)]
    by_hand.communicate(timeout=30)
    assert scheduler.communicate(timeout=30)[0] == "1 blocked, 1 cancelled, 1 stopped\n"
    assert "is not running" in project.cli("stop", own).stderr


def test_the_queue_page_follows_a_run_with_no_scheduler(project):
    add(project, "echo 1 > a")
    add(project, "echo 2 > b", 1, recipe="look")
    project.recipe([node("work", "command", run="echo 1 > a", edits=True, gates=["human_gate"])])
    assert drain(project) == ["waiting", "queued"]
    assert project.cli("inbox", "approve", 1, "--resume").returncode == 0
    epics = json.loads(project.cli("board", "page", "queue").stdout)["epics"]
    assert [each["status"] for each in epics] == ["queued", "done"]


def test_a_cancelled_epic_asks_nothing_until_it_is_retried(project):
    project.recipe([node("work", "command", run="echo 1 > a", edits=True, gates=["human_gate"])])
    add(project, "Anything")
    assert drain(project) == ["waiting"]
    project.cli("epics", "cancel", 1)
    assert "superseded" in project.cli("inbox", "approve", 1, "--resume").stderr
    project.cli("epics", "retry", 1)
    assert drain(project) == ["waiting"]
    project.cli("inbox", "approve", 1)
    assert drain(project) == ["done"]


def test_a_child_is_pushed_once_its_parent_is_merged_on_the_remote_and_before_any_pull(project, tmp_path):
    git(tmp_path, "clone", "--bare", str(project.path), str(remote := tmp_path / "remote.git"))
    project.git("remote", "add", "origin", str(remote))
    add(project, "echo 1 > a")
    add(project, "cat a > b", 1)
    drain(project)
    parent, child = run_of(project, 1), run_of(project, 2)
    assert project.cli("publish", parent, "--push").returncode == 0
    assert f"origin/main lacks: {parent}" in project.cli("publish", child, "--push").stderr
    git(remote, "update-ref", "refs/heads/main", f"mini-ork/{parent}")
    pushed = project.cli("publish", child, "--push")
    assert pushed.returncode == 0, pushed.stderr
    assert git(remote, "log", "--format=", "--name-only", f"main..mini-ork/{child}").split() == ["b"]
