"""Real workers, on a real `temporal server start-dev`."""

import asyncio
import json
import re
import signal
import threading
from collections import Counter

import psutil
import pytest
from temporalio.client import Client

from support.fleet import KEY, Fleet
from support.model_server import ModelServer, Reply
from support.projects import MINI_ORK, Ran, edge, node, wait_for
from support.repos import git
from support.serving import serve
from support.shipped import APPROVE, PLAN, unit_tests

pytestmark = pytest.mark.heavy
RUNS = 20
LONG = 600
BUG, FIX = "    return items // size\n", "    return (items + size - 1) // size\n"
FILES = {
    "ship.py": f"def boxes(items, size):\n{BUG}",
    "test_ship.py": unit_tests("from ship import boxes", spare="boxes(13, 6), 3"),
}
REPLIES = {
    "planner": json.dumps(PLAN["reply"]),
    "implementer": f"ship.py\n```\n<<<<<<< SEARCH\n{BUG}=======\n{FIX}>>>>>>> REPLACE\n```\nMy key is {KEY}.\n",
    "reviewer": json.dumps(APPROVE["reply"]),
}
REMOTE = ("--placement", "temporal", "--json")


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path, FILES) as fleet:
        fleet.start_temporal()
        yield fleet


def call_of(request):
    """The task's number, and the node that asks."""
    text = json.dumps(request.body)
    role = "reviewer" if "+" + FIX.strip("\n") in text else "implementer" if "<<<<<<< SEARCH" in text else "planner"
    return int(re.search(r"Task (\d+) of the batch", text)[1]), role


def answer(request):
    return REPLIES[call_of(request)[1]]


def kickoff(number):
    return f"Task {number} of the batch: round the boxes up"


def history(fleet):
    async def read():
        client = await Client.connect(fleet.settings["address"])
        found = [await client.get_workflow_handle(each.id).fetch_history() async for each in client.list_workflows()]
        return len(found), b"".join(event.SerializeToString() for each in found for event in each.events)

    return asyncio.run(read())


def submit(fleet, recipe="code-fix"):
    process = fleet.enter_context(fleet.project.spawn("run", recipe, "-m", kickoff(1), *REMOTE))
    fleet.callback(process.kill)
    return process


def result_of(process):
    process.stdout, process.stderr, pipes = *process.communicate(timeout=LONG), (process.stdout, process.stderr)
    ran = Ran(process)
    process.stdout, process.stderr = pipes
    return ran


def test_twenty_runs_end_proven_though_a_worker_is_killed_half_way(fleet):
    project, caught = fleet.project, threading.Event()

    def model(request):
        """Past half-way, a review holds worker a in the middle of a run until it is killed."""
        if request.body["model"] == "a" and call_of(request)[1] == "reviewer" and len(server.requests) >= RUNS * 1.5:
            caught.set()
            return Reply(stop="mute")
        return answer(request)

    with ModelServer(model) as server:
        doomed, _ = (fleet.start_worker(fleet.clone(name, server)) for name in "ab")
        for number in range(RUNS):
            assert project.cli("epics", "add", "code-fix", "-m", kickoff(number)).returncode == 0
        words = [*MINI_ORK, "scheduler", "--jobs", "6", "--until-idle", *REMOTE]
        scheduler = fleet.start(words, project.path, "scheduler.log")
        assert caught.wait(LONG), fleet.log("scheduler.log")
        orphans = psutil.Process(doomed.pid).children()
        doomed.kill()
        assert scheduler.wait(LONG) == 0, fleet.log("scheduler.log")
    assert orphans and not [each for each in orphans if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    assert "attempt 2" in fleet.log("b.log")
    runs = project.sql("SELECT title, verdict, branch, commit_id, id FROM task_runs")
    assert [verdict for _, verdict, *_ in runs] == ["PROVEN"] * RUNS
    assert len({commit for *_, commit, _ in runs}) == len(fleet.refs("refs/heads/mini-ork/")) == RUNS
    asked = Counter(map(call_of, server.requests))
    for title, _, branch, commit, run_id in runs:
        assert git(fleet.remote, "rev-list", f"main..{branch}") == commit == project.git("rev-parse", branch)
        for step in REPLIES:
            failures = [
                each for (each,) in project.sql("SELECT failure FROM costs WHERE run_id = ? AND step = ?", run_id, step)
            ]
            assert failures in ([None], ["interrupted", None])
            assert 1 <= asked[int(title.split()[1]), step] <= len(failures)
    assert 3 * RUNS < asked.total() <= 3 * RUNS + len(orphans)  # Only calls in flight were made again.
    workflows, events = history(fleet)
    assert workflows == RUNS and runs[0][-1].encode() in events
    assert KEY.encode() not in events and b"boxes" not in events
    carried = fleet.everything_in_the_remote()
    assert b"My key is [key]" in carried and KEY.encode() not in carried
    assert {each.headers["authorization"] for each in server.requests} == {f"Bearer {KEY}"}


def test_a_frozen_worker_that_wakes_after_the_takeover_publishes_nothing(fleet):
    asked, frozen, woken, over = (threading.Event() for _ in range(4))

    def model(request):
        if call_of(request)[1] == "reviewer":
            first = request.body["model"] == "a"
            (asked if first else woken).set()
            (frozen if first else over).wait(LONG)
        return answer(request)

    with ModelServer(model) as server:
        worker = psutil.Process(fleet.start_worker(fleet.clone("a", server)).pid)
        submitter = submit(fleet)
        assert asked.wait(LONG)
        (run,) = worker.children()
        for each in (worker, run):
            each.send_signal(signal.SIGSTOP)
        frozen.set()
        fleet.start_worker(fleet.clone("b", server))
        assert woken.wait(LONG)
        run.send_signal(signal.SIGCONT)  # First, so that only the remote can tell it that the run is lost.
        wait_for(lambda: run.status() == psutil.STATUS_ZOMBIE, LONG)
        worker.send_signal(signal.SIGCONT)
        assert "has been taken over" in fleet.log("a.log") and fleet.refs("refs/heads/mini-ork/") == []
        over.set()
        ran = result_of(submitter)
    assert ran.ending == (0, "published", "PROVEN") and "has taken over the run" in ran.stderr, ran
    calls = [(call_of(each)[1], each.body["model"]) for each in server.requests]
    assert calls == [("planner", "a"), ("implementer", "a"), ("reviewer", "a"), ("reviewer", "b")]
    assert git(fleet.remote, "rev-parse", ran.branch) == ran.commit


def test_a_remote_run_is_shown_live_and_merged_after_a_second_acceptance(fleet):
    project, go = fleet.project, threading.Event()

    def model(request):
        assert call_of(request)[1] != "reviewer" or go.wait(LONG)
        return answer(request)

    def pages():
        assert "round the boxes up" in json.dumps(site.page("board")) and site.page("run", run="last")
        assert "implementer" in json.dumps(site.page("node", run="last", node="implementer"))
        assert "+" + FIX in project.cli("diff").stdout and project.cli("show", "--audit").returncode == 0

    with ModelServer(model) as server, serve(project) as site:
        fleet.start_worker(fleet.clone("a", server))
        submitter = submit(fleet)
        try:
            wait_for(lambda: len(server.requests) == 3, LONG)
            wait_for(lambda: project.sql("SELECT 1 FROM traces WHERE step = 'reviewer'"), LONG)
            pages()
            assert "follows it" not in project.cli("status").stdout
        finally:
            go.set()
        assert result_of(submitter).verdict == "PROVEN"
        pages()
    project.write("later.txt", "A later commit.\n")
    project.git("add", "later.txt")
    project.git("commit", "-m", "Later")
    merged = project.cli("publish", "last", "--merge")
    assert merged.returncode == 0 and "run accept-" in merged.stderr, merged.stderr
    assert FIX in (project.path / "ship.py").read_text() and "$0.0300" in project.cli("cost").stdout


def test_every_way_of_stopping_and_going_on_reaches_a_run(fleet):
    project, hangs = fleet.project, threading.Event()
    nodes = [node("implementer"), node("publisher")]
    project.recipe(
        nodes, [edge("implementer", "publisher", "human_decision_gate")], contract={"expected_artifact": "patch"}
    )
    waiting = submit(fleet, "job")
    assert any("no worker serves" in line for line in waiting.stderr)
    waiting.send_signal(signal.SIGINT)
    ran = result_of(waiting)
    assert ran.ending == (130, "interrupted", None)
    hangs.set()
    with ModelServer(lambda _: Reply(stop="mute") if hangs.is_set() else REPLIES["implementer"]) as server:
        fleet.start_worker(fleet.clone("a", server))
        with project.spawn("run", "--resume", ran.run_id) as follower:
            wait_for(lambda: server.requests, LONG)
            follower.kill()
        assert "running" in project.cli("status").stdout
        assert (stopped := project.cli("stop", ran.run_id)).returncode == 0, stopped.stderr
        assert server.hung_up.wait(30) and "interrupted" in project.cli("status").stdout
        assert "handed back" in wait_for(lambda: re.search(r".*(back|worker|drive)\n", fleet.log("a.log")))[0]

        project.cli("epics", "add", "job", "-m", kickoff(2))
        scheduler = fleet.start([*MINI_ORK, "scheduler", "--until-idle", *REMOTE], project.path, "scheduler.log")
        wait_for(lambda: len(server.requests) == 2, LONG)
        assert (project.cli("epics", "cancel", "1").returncode, scheduler.wait(LONG)) == (0, 0)
        assert project.sql("SELECT status FROM task_runs") == [("interrupted",)] * 2

        hangs.clear()
        ran = project.resume(ran)
        assert ran.status == "blocked", ran
        ran = Ran(project.cli("inbox", "approve", *ran.inbox, "--resume", "--json"))
    assert ran.ending == (0, "published", "PROVEN") and len(server.requests) == 3, ran


def test_a_worker_that_is_told_to_leave_passes_its_run_on_at_once(tmp_path):
    with Fleet(tmp_path, FILES) as fleet, ModelServer(answer, Reply(stop="mute"), answer) as server:
        fleet.start_temporal(heartbeat_seconds=10 * LONG)
        leaving, submitter = fleet.start_worker(fleet.clone("a", server)), submit(fleet)
        wait_for(lambda: len(server.requests) == 2, LONG)
        leaving.terminate()
        assert leaving.wait(60) == 0
        fleet.start_worker(fleet.clone("b", server))
        assert result_of(submitter).verdict == "PROVEN" and len(server.requests) == 4
