"""A run travels through a git remote, with real worker processes and no Temporal."""

import json
import random
import socket
import sys
import threading
from pathlib import Path

import pytest

from mini_ork.config.kickoff import parse_kickoff
from mini_ork.errors import MiniOrkError
from mini_ork.fleet import rows, submit
from mini_ork.fleet.claim import ClaimExit
from mini_ork.fleet.dispatcher import load_settings, require_temporal
from mini_ork.fleet.run_ref import DamagedRun
from mini_ork.fleet.submit import rejoin
from mini_ork.runtime import Options
from mini_ork.runtime.reopen import Again
from mini_ork.state.db import Store
from mini_ork.state.transfer import family
from support.fleet import KEY, ByHand, Fleet
from support.model_server import ModelServer, call
from support.projects import chain, edge, node
from support.repos import git

TASK = parse_kickoff("Fix the app", Path("kickoff.md"))
FIX = "app.txt\n```\n<<<<<<< SEARCH\nbroken\n=======\nfixed\n>>>>>>> REPLACE\n```\n"
APPROVE = json.dumps({"verdict": "approve", "findings": []})
EDIT = {"implementer": [{"reply": "Done.", "files": {"app.txt": "fixed\n"}}]}
CHECK = {"check": "grep -q fixed app.txt"}
PATCH = {"expected_artifact": "patch"}


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    monkeypatch.setattr(submit, "POLL_SECONDS", 0.1)
    with Fleet(tmp_path) as fleet:
        yield fleet


def fixing(fleet, *names, **more):
    names = ("implementer", *names, "publisher")
    fleet.project.recipe(list(map(node, names)), chain(*names), CHECK, contract=PATCH, **more)


def scripted(fleet, replies=EDIT):
    worker = fleet.clone("a")
    worker.script(replies)
    return worker, ByHand(fleet, lambda hand: hand.turn(worker))


class Held:
    """A reply that waits to be let go."""

    def __init__(self, text):
        self.text, self.asked, self.go = text, threading.Event(), threading.Event()

    def __call__(self, _):
        self.asked.set()
        self.go.wait(120)
        return self.text


def test_a_run_comes_back_as_if_it_had_been_driven_here(fleet):
    project, (worker, hand) = fleet.project, scripted(fleet)
    fixing(fleet)
    project.write("notes.txt", "not committed\n")
    project.git("add", "notes.txt")
    ran = hand.run(TASK)
    assert (ran.status, ran.verdict, ran.run_dir) == ("published", "PROVEN", str(project.home / "runs" / ran.run_id))
    assert git(fleet.remote, "rev-parse", ran.branch) == project.git("rev-parse", ran.branch) == ran.commit
    assert "+fixed" in Path(ran.artifact, "artifact.patch").read_text()
    assert project.cli("show", ran.run_id, "--audit").returncode == 0
    assert "+fixed" in project.cli("diff", ran.run_id).stdout
    assert (hand.turns[0].wait(), fleet.refs("refs/mini-ork/"), worker.sql("SELECT id FROM task_runs")) == (0, [], [])
    pushed = project.cli("publish", ran.run_id, "--push")
    assert pushed.returncode == 0, pushed.stderr
    assert git(fleet.remote, "diff", "--name-only", "main", ran.branch) == "app.txt"
    assert f"--delete {ran.branch}" in project.cli("discard", ran.run_id).stdout


def test_a_push_holds_the_change_and_not_the_project(tmp_path):
    with Fleet(tmp_path, {"app.txt": "broken\n", "data/large": random.Random(1).randbytes(500_000)}) as fleet:
        _, hand = scripted(fleet)
        fixing(fleet)
        for repository in (fleet.remote, fleet.project.path):
            git(repository, "config", "transfer.unpackLimit", "1")  # What arrives stays a pack of its own.
        assert hand.run(TASK).verdict == "PROVEN"
    packs = [*fleet.remote.glob("objects/pack/*.pack"), *fleet.project.path.glob(".git/objects/pack/*.pack")]
    assert 0 < max(pack.stat().st_size for pack in packs) < 100_000


def test_a_takeover_repeats_no_recorded_call_and_the_earlier_owner_cannot_publish(fleet):
    fixing(fleet, "reviewer")
    with ModelServer(f"{FIX}\nMy key is {KEY}.", held := Held(APPROVE), APPROVE) as server:
        first, second = fleet.clone("a", server), fleet.clone("b", server)

        def script(hand):
            slow = hand.turn(first)
            assert held.asked.wait(30), fleet.log("turns.log")
            assert hand.turn(second, attempt=2).wait() == ClaimExit.HANDED_BACK
            refs = git(fleet.remote, "for-each-ref")
            held.go.set()
            assert (slow.wait(), hand.turn(first, attempt=3).wait()) == (ClaimExit.NOT_OURS, ClaimExit.NOT_OURS)
            assert git(fleet.remote, "for-each-ref") == refs

        ran = ByHand(fleet, script).run(TASK)
    assert (ran.verdict, [each.body["model"] for each in server.requests]) == ("PROVEN", ["a", "a", "b"])
    calls = fleet.project.sql("SELECT step, failure FROM costs ORDER BY id")
    assert calls == [("implementer", None), ("reviewer", "interrupted"), ("reviewer", None)]
    assert ran.cost_usd == pytest.approx(fleet.project.sql("SELECT sum(cost_usd) FROM costs")[0][0])
    carried = fleet.everything_in_the_remote()
    assert b"My key is [key]" in carried and KEY.encode() not in carried


def test_an_agent_goes_on_from_its_last_turn_when_its_worker_dies(fleet):
    fixing(fleet)
    with ModelServer(call("write", path="app.txt", content="fixed\n"), held := Held("Lost."), "Done.") as server:

        def script(hand):
            doomed = hand.turn(fleet.clone("a", server, tools=True))
            assert held.asked.wait(30), fleet.log("turns.log")
            doomed.stdin.close()
            assert doomed.wait() == ClaimExit.FAILED
            held.go.set()
            hand.turn(fleet.clone("b", server, tools=True), attempt=2)

        assert ByHand(fleet, script).run(TASK).verdict == "PROVEN"
    assert [(each.body["model"], len(each.results)) for each in server.requests] == [("a", 0), ("a", 1), ("b", 1)]


def test_a_run_that_is_away_outlives_its_follower_and_is_driven_nowhere_else(fleet, monkeypatch):
    project = fleet.project
    fixing(fleet)
    with ModelServer(held := Held(FIX)) as server:
        worker = fleet.clone("a", server)

        def script(hand):
            hand.turn(worker)
            assert held.asked.wait(30), fleet.log("turns.log")
            raise SystemExit

        with pytest.raises(SystemExit):
            (hand := ByHand(fleet, script)).run(TASK)
        run_id = hand.ticket.run_id
        for looking in (["status"], ["show", run_id], ["board"]):
            shown = project.cli(*looking).stdout
            assert "running" in shown and f"`mini-ork run --resume {run_id}` follows" in shown
        assert "is with a worker" in project.cli("run", "--resume", run_id, "--placement", "local").stderr
        assert "is with a worker" in project.cli("discard", run_id, "--yes").stderr
        monkeypatch.setattr(submit, "RECALL_SECONDS", 0)
        (stop := threading.Event()).set()
        assert rejoin(run_id, Options(cwd=project.path, stop=stop), lambda *_: hand).status == "interrupted"
        held.go.set()
        assert (hand.turns[0].wait(), fleet.refs("refs/heads/mini-ork/")) == (ClaimExit.NOT_OURS, [])
    project.script(EDIT)
    assert project.resume(run_id, "--placement", "local").verdict == "PROVEN"


def test_the_submitters_cap_stops_a_run_and_an_answer_lifts_it(fleet):
    project = fleet.project
    fixing(fleet, "reviewer")
    project.write(".mini-ork/config/agents.yaml", {"budget": {"run_usd": 0.008}})
    with ModelServer(FIX, APPROVE) as server:
        worker = fleet.clone("a", server)
        ran = (hand := ByHand(fleet, lambda hand: hand.turn(worker))).run(TASK)
        assert (ran.status, Path(ran.worktree, "app.txt").read_text()) == ("blocked", "fixed\n")
        assert project.cli("inbox", "approve", *ran.inbox).returncode == 0
        hand.turns[0].wait()
        assert hand.resume(ran.run_id).verdict == "PROVEN"
    assert project.sql("SELECT count(*), sum(cost_usd) FROM costs") == [(2, pytest.approx(0.02))]


@pytest.mark.heavy
def test_the_days_cap_counts_the_submitters_other_runs(fleet):
    fixing(fleet)
    with ModelServer(FIX) as server:
        workers = [fleet.clone(name, server) for name in "ab"]
        hand = ByHand(fleet, lambda hand: hand.turn(workers.pop()))
        assert [hand.run(TASK, daily_budget=0.01).status for _ in "ab"] == ["published", "blocked"]


@pytest.mark.heavy
def test_a_child_run_and_the_projects_settings_travel_too(fleet):
    project, (_, hand) = fleet.project, scripted(fleet)
    project.write(".mini-ork/config/project.yaml", {"setup": "echo from-the-submitter"})
    project.write(".mini-ork/verifiers/house.sh", "grep -q fixed app.txt\n")
    project.recipe([node("implementer")], name="part", verifiers=CHECK, contract=PATCH)
    nodes = [node("part", "subgraph", recipe="part", edits=True), node("publisher")]
    project.recipe(nodes, [edge("part", "publisher")], {}, contract={**PATCH, "success_verifiers": ["house"]})
    ran = hand.run(TASK)
    assert ran.verdict == "PROVEN", ran
    assert "from-the-submitter" in Path(ran.run_dir, "evidence/setup.log").read_text()
    assert project.sql("SELECT verdict, project_dir FROM task_runs") == [("PROVEN", str(project.path))] * 2


@pytest.mark.heavy
def test_a_recipe_that_edits_nothing_reads_the_submitters_source(fleet):
    project, (_, hand) = fleet.project, scripted(fleet)
    project.write("app.txt", "fixed\n")
    project.recipe([node("researcher")], verifiers=CHECK)
    ran = hand.run(TASK)
    assert (ran.status, ran.verdict, ran.worktree) == ("accepted", "PROVEN", None), ran
    assert list(Path(ran.artifact).iterdir())


@pytest.mark.heavy
def test_a_published_run_that_is_sent_back_replaces_its_branch(fleet):
    rounds = [{"reply": "Done.", "files": {"app.txt": text}} for text in ("fixed\n", "fixed well\n")]
    _, hand = scripted(fleet, {"implementer": rounds})
    fixing(fleet)
    ran = hand.run(TASK)
    hand.turns[0].wait()
    again = hand.resume(ran.run_id, Again(note="Do it well"))
    assert git(fleet.remote, "show", f"{again.branch}:app.txt") == "fixed well"
    assert fleet.project.git("rev-parse", again.branch) == again.commit != ran.commit


@pytest.mark.heavy
def test_a_key_stays_on_the_worker_and_the_work_beside_it_comes_back(fleet):
    fixing(fleet)
    worker, hand = scripted(fleet)
    worker.write(".mini-ork/secrets/vault.json", {"FLEET_KEY": KEY}).chmod(0o600)
    worker.write(".mini-ork/config/agent.sh", f"#!/bin/sh\necho fixed {KEY} > app.txt\necho done\n").chmod(0o700)
    worker.lane({"kind": "executable", "script": "agent.sh", "price": {"input": 0, "output": 0}})
    ran = hand.run(TASK)
    assert ran.branch is None and "+fixed [key]" in fleet.project.cli("diff", ran.run_id).stdout
    assert KEY.encode() not in fleet.everything_in_the_remote()


@pytest.mark.heavy
def test_a_run_goes_on_from_a_checkpoint_that_held_a_key(fleet):
    project, (worker, hand) = fleet.project, scripted(fleet)
    steps = [node("implementer"), node("second", "implementer"), node("publisher")]
    edges = [edge("implementer", "second", "human_decision_gate"), edge("second", "publisher")]
    project.recipe(steps, edges, CHECK, contract=PATCH)
    worker.write(".mini-ork/secrets/vault.json", {"FLEET_KEY": KEY}).chmod(0o600)
    agent = f"#!/bin/sh\nif [ -f log ]; then rm log; else echo fixed > app.txt; echo {KEY} > log; fi\necho done\n"
    worker.write(".mini-ork/config/agent.sh", agent).chmod(0o700)
    worker.lane({"kind": "executable", "script": "agent.sh", "price": {"input": 0, "output": 0}})
    ran = hand.run(TASK)
    assert (ran.status, Path(ran.worktree, "log").read_text()) == ("blocked", "[key]\n")
    for _ in range(2):  # An approval is of one tree, and the first was of the one with the key.
        assert ran.status == "blocked" and project.cli("inbox", "approve", *ran.inbox).returncode == 0
        hand.turns[0].wait()
        ran = hand.resume(ran.run_id)
    assert (ran.verdict, project.git("diff", "--name-only", "main", ran.branch)) == ("PROVEN", "app.txt")
    assert KEY.encode() not in fleet.everything_in_the_remote()


@pytest.mark.parametrize("where", ["uncommitted", "unpushed"])
def test_a_key_in_the_submitters_source_is_not_sent(fleet, monkeypatch, where):
    project, (_, hand) = fleet.project, scripted(fleet)
    fixing(fleet)
    monkeypatch.setenv("TEMPORAL_KEY", KEY)
    project.write(".mini-ork/config/fleet.yaml", {**fleet.settings, "api_key_env": "TEMPORAL_KEY"})
    project.write("app.txt", KEY)
    if where == "unpushed":
        project.git("commit", "-m", "Add it", "app.txt")
        project.write("app.txt", "broken\n")
        project.git("commit", "-m", "Take it out", "app.txt")
    with pytest.raises(MiniOrkError, match=f"{where} .* the value of a key"):
        hand.run(TASK)
    assert KEY.encode() not in fleet.everything_in_the_remote()


@pytest.mark.heavy
def test_a_key_in_the_kickoff_is_struck_and_one_in_edits_by_hand_is_refused(fleet):
    project, (_, hand) = fleet.project, scripted(fleet)
    gate = [edge("implementer", "publisher", "human_decision_gate")]
    project.recipe([node("implementer"), node("publisher")], gate, CHECK, contract=PATCH)
    project.write(".mini-ork/secrets/vault.json", {"FLEET_KEY": KEY}).chmod(0o600)
    ran = hand.run(parse_kickoff(f"Fix the app with {KEY}", Path("kickoff.md")))
    (edited := Path(ran.worktree, "app.txt")).write_text(f"fixed {KEY}\n")
    with pytest.raises(MiniOrkError, match="worktree holds the value of a key"):
        hand.resume(ran.run_id, Again(keep_edits=True))
    assert KEY in edited.read_text() and KEY.encode() not in fleet.everything_in_the_remote()
    edited.write_text("fixed by hand\n")
    again = hand.resume(ran.run_id, Again(keep_edits=True))
    assert Path(again.worktree, "app.txt").read_text() == "fixed by hand\n"
    assert KEY.encode() not in fleet.everything_in_the_remote()


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"remote": "https://me:hunter22@127.0.0.1/shop"}, "holds a login"),
        ({"remote": "https://hunter22@127.0.0.1/shop"}, "holds a login"),
        ({"tls_key_env": "CLIENT_KEY"}, "tls_cert"),
        ({"tls_ca": "gone.pem"}, "not a file"),
    ],
)
def test_settings_that_would_leak_or_go_unheeded_are_refused(project, setting, words):
    project.write(".mini-ork/config/fleet.yaml", {"address": "unused", **setting})
    with pytest.raises(MiniOrkError, match=words) as refused:
        load_settings(project.home)
    assert "hunter22" not in refused.value.render()


def test_a_worker_without_the_lane_says_so_and_the_run_can_go_on(fleet):
    fixing(fleet)
    worker = fleet.clone("a")
    with pytest.raises(MiniOrkError, match="worker a cannot drive the run: no lane is named"):
        ByHand(fleet, lambda hand: hand.turn(worker)).run(TASK)
    project, root = fleet.project, fleet.project.sql("SELECT id FROM task_runs")[0][0]
    assert project.sql("SELECT status FROM task_runs") == [("interrupted",)]
    faults = [("files", "path", "../x"), ("files", "run_id", "other"), ("task_runs", "pin", "0" * 24)]
    faults += [("task_runs", "branch", "main"), ("task_runs", "tree", "--all"), ("files", "more", 1)]
    with Store(project.home / "state.db") as store:
        pins = {family(store, root)[0].pin}
        for table, column, value in faults:
            rows.check(store, tables := rows.dump(store, project.home, root, set()), root, pins)
            tables[table][0][column] = value
            with pytest.raises(DamagedRun):
                rows.check(store, tables, root, pins)


def test_what_is_missing_is_named_before_anything_runs(fleet, monkeypatch):
    project = fleet.project
    fixing(fleet)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.write(".mini-ork/config/fleet.yaml", {"address": f"127.0.0.1:{closed.getsockname()[1]}"})
        done = project.cli("run", "job", "-m", "Fix it", "--placement", "temporal")
    assert done.returncode == 2 and "cannot use Temporal at 127.0.0.1:" in done.stderr
    assert not (project.home / "state.db").exists()
    (project.home / "config/fleet.yaml").unlink()
    assert "fleet.yaml is missing" in project.cli("scheduler", "--placement", "temporal").stderr
    monkeypatch.setitem(sys.modules, "temporalio", None)
    with pytest.raises(MiniOrkError, match="not installed"):
        require_temporal()


def test_a_worker_gets_the_runs_parameters(fleet):
    _, hand = scripted(fleet)
    workflow = {"parameters": {"word": {"type": "string", "description": "What to look for."}}}
    verifiers = {"check": 'test "$MINI_ORK_PARAM_WORD" = fixed'}
    fleet.project.recipe([node("implementer")], (), verifiers, contract=PATCH, workflow=workflow)
    result = hand.run(TASK, parameters={"word": "fixed"})
    assert (result.verdict, result.parameters) == ("PROVEN", {"word": "fixed"})
