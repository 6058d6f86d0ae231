"""The command, with real ticks and runs."""

import json
import os
import random
import shutil
import subprocess
import time

import pytest

from mini_ork.locks import is_leased
from support.projects import MINI_ORK, node, wait_for

YEAR = 366 * 86400


@pytest.fixture
def job(project):
    """Its runs last for as long as the signal `hold` is there."""
    hold = project.signal("hold")
    project.recipe(
        [node("check", "verifier")], verifiers={"check": f"while [ -e {hold} ]; do sleep 0.05; done; echo ok"}
    )
    project.script({})
    yield project
    hold.unlink(missing_ok=True)
    if (project.home / "state.db").exists():
        settle(project)


def add(project, name="nightly", recipe="job", *more):
    added = project.cli("automations", "add", name, recipe, "-m", "Look", "--cron", "0 0 1 1 *", "--json", *more)
    assert added.returncode == 0, added.stderr
    return json.loads(added.stdout)


def make_due(project):
    """As if it was added long ago, and the slots so far lay further back still."""
    project.sql("UPDATE automation_slots SET slot = -id")
    project.sql("UPDATE automations SET created_at = 0, due_at = ?", time.time() - 2 * YEAR)


def tick(project):
    return json.loads(project.cli("automations", "tick", "--json").stdout)


def actions(project):
    return [each["action"] for each in tick(project)]


def listed(project):
    return {each["name"]: each for each in json.loads(project.cli("automations", "list", "--json").stdout)}


def runs(project):
    return [run_id for (run_id,) in project.sql("SELECT id FROM task_runs ORDER BY created_at")]


def settle(project):
    wait_for(lambda: not any(is_leased(project.home, run_id) for run_id in runs(project)))


def test_add_list_remove(job, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    added = add(job)
    assert added["zone"] == "Asia/Tokyo"
    assert [time.gmtime(slot)[1:5] for slot in added["next_slots"]] == [(12, 31, 15, 0)] * 3
    assert listed(job)["nightly"]["next_slot"] == added["next_slots"][0]
    assert "01-01 00:00 JST" in job.cli("automations", "list").stdout
    assert "already named" in job.cli("automations", "add", "nightly", "job", "-m", "x", "--cron", "@daily").stderr
    assert tick(job) == []
    assert 'did you mean "nightly"' in job.cli("automations", "remove", "nighly").stderr
    assert job.cli("automations", "remove", "nightly").returncode == 0
    assert listed(job) == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["job", "-m", "x", "--cron", "61 * * * *"], "bad minute"),
        (["job", "-m", "x", "--cron", "* * * * * *"], "five fields"),
        (["job", "-m", "x", "--cron", "0 0 */30 2 1#5"], "never comes"),
        (["job", "-m", "x", "--cron", "@daily", "--zone", "berlin"], 'did you mean "Europe/Berlin"'),
        (["jbo", "-m", "x", "--cron", "@daily"], "no recipe is named"),
        (["job", "absent.md", "--cron", "@daily"], "absent.md"),
        (["job", "-m", " ", "--cron", "@daily"], "kickoff is empty"),
        (["code-fix", "-m", "x", "--cron", "@daily", "--lane", "absent"], "absent"),
    ],
)
def test_add_refuses_at_once(job, arguments, message):
    refused = job.cli("automations", "add", "nightly", *arguments)
    assert refused.returncode == 2 and message in refused.stderr
    assert not (job.home / "state.db").exists()


def test_ticks_at_once_start_one_run_which_outlives_them_and_holds_the_next(job):
    add(job)
    make_due(job)
    job.signal("hold").touch()
    ticks = [job.spawn("automations", "tick", "--json") for _ in range(4)]
    reports = [report for each in ticks for report in json.loads(each.communicate(timeout=60)[0])]
    assert {each["run_id"] for each in reports if each["action"] == "started"} == set(runs(job))
    (first,) = runs(job)
    wait_for(lambda: job.sql("SELECT 1 FROM attempts WHERE step = 'check'"))
    make_due(job)
    assert actions(job) == ["held"]
    assert listed(job)["nightly"]["held"] == f"run {first} is still running"
    job.signal("hold").unlink()
    settle(job)
    assert actions(job) == ["started"]
    assert (actions(job), len(runs(job))) == ([], 2)


def test_a_bare_environment_and_a_broken_neighbour(job, tmp_path, monkeypatch):
    tool = job.write("bin/my-tool", "#!/bin/sh\necho ok\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent), prepend=os.pathsep)
    job.recipe([node("check", "verifier")], verifiers={"check": "my-tool"})
    gone = job.recipe([node("check", "verifier")], name="gone")
    add(job, "a", "gone"), add(job, "b"), add(job, "c")
    shutil.rmtree(gone)
    job.sql("UPDATE automations SET zone = 'Lost/Zone' WHERE name = 'b'")
    make_due(job)
    command = [*MINI_ORK, "automations", "tick", "--home", job.home]
    bare = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring"}
    ticked = subprocess.run(command, cwd="/", env=bare, capture_output=True, text=True)
    assert ticked.returncode == 1 and "c: started" in ticked.stdout
    settle(job)
    a, b, c = listed(job).values()
    assert "no recipe is named" in a["refusal"] and "Lost/Zone" in b["refusal"]
    assert c["last_verdict"] == "PROVEN"
    assert "The last start of a was refused" in job.cli("automations", "list").stdout


def test_a_run_that_waits_for_a_person_holds_until_it_is_discarded(job):
    job.recipe(
        [node("check", "verifier")], task_class={"default_gates": ["human_gate"]}, verifiers={"check": "echo ok"}
    )
    add(job)
    make_due(job)
    (started,) = tick(job)
    settle(job)
    make_due(job)
    assert "waits for a person" in tick(job)[0]["detail"]
    assert job.cli("discard", started["run_id"], "--yes").returncode == 0
    assert actions(job) == ["started"]
    assert started["run_id"] not in runs(job)


def test_an_interrupted_run_holds_nothing(job):
    add(job)
    make_due(job)
    job.signal("hold").touch()
    (started,) = tick(job)
    assert job.cli("stop", started["run_id"]).returncode == 0
    settle(job)
    assert listed(job)["nightly"]["last_status"] == "interrupted"
    make_due(job)
    assert actions(job) == ["started"]


def test_a_slot_that_was_taken_and_never_started_keeps_its_run_id(job):
    add(job)
    job.sql("INSERT INTO automation_slots VALUES (1, 1, 0, '20270101-000000-abcdef', 'starting', NULL)")
    assert actions(job) == ["started"]
    assert runs(job) == ["20270101-000000-abcdef"]


@pytest.mark.parametrize("rounds", [2, pytest.param(25, marks=pytest.mark.heavy)])
def test_a_killed_tick_neither_loses_nor_doubles_a_slot(job, rounds):
    add(job)
    rng = random.Random(rounds)
    for number in range(1, rounds + 1):
        make_due(job)
        with job.spawn("automations", "tick") as victim:
            if number % 2:  # From the moment that the slot is taken.
                while victim.poll() is None and len(job.sql("SELECT 1 FROM automation_slots")) < number:
                    time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.4) ** 2 * 2)
            victim.kill()
        tick(job)
        wait_for(lambda number=number: len(runs(job)) >= number)
        settle(job)
        assert runs(job) == [run_id for (run_id,) in job.sql("SELECT run_id FROM automation_slots ORDER BY id")]
    assert job.sql("SELECT verdict, count(*) FROM task_runs GROUP BY 1") == [("PROVEN", rounds)]
