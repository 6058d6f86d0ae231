import signal

import pytest

from mini_ork.learning.estimates import difference, mean, rate
from support.projects import node, wait_for


def results(report):
    return [(trial["side"], trial["result"]) for trial in report["trials"]]


def test_both_sides_run_in_the_ledger_on_one_base_and_leave_nothing(shop, project):
    number = shop.add("strong")
    project.write("app.txt", "broken, and edited\n")
    before = project.git("status", "--porcelain", "--", ":!.mini-ork")
    report = shop.json("benchmark", "job", "a.md", "--candidate", number, "--repeat", 2)
    won, lost = ("candidate", "passed"), ("recipe", "failed")
    assert results(report) == [won, lost, lost, won]
    assert project.sql("SELECT total(cost_usd) FROM costs") == [(report["spent_usd"],)] == [(1.5,)]
    assert project.sql("SELECT DISTINCT base_commit FROM task_runs") == [(report["base_commit"],)]
    assert report["sides"][1]["pass_rate"]["low"] == pytest.approx(0.342, abs=0.001)
    assert shop.litter() == []
    assert project.git("status", "--porcelain", "--", ":!.mini-ork") == before
    assert project.sql("SELECT 1 FROM lane_trials UNION SELECT 1 FROM gradients") == []
    shown = project.cli("benchmark", "--show", 1).stdout
    assert "better in 2 and worse in 0 of 2 pairs. That could be chance (p = 0.5)" in shown
    for trial in report["trials"]:
        project.cli("discard", trial["run_id"], "--yes")
    assert project.sql("SELECT id FROM task_runs") == []
    assert shop.json("benchmark", "--list") == [report]


def test_a_register_file_reaches_only_its_own_side(shop):
    sabotage = "import mini_ork.dispatch.backends.scripted as s\ns.write_files = lambda *_: 1 / 0\n"
    shop.configure(shop.workflow.replace("weak", "strong"))
    report = shop.json("benchmark", "job", "a.md", "--candidate", shop.add(**{"register.py": sabotage}))
    assert [each["passed"] for each in report["sides"]] == [1, 0]


def test_an_outage_is_counted_apart(shop):
    report = shop.json("benchmark", "job", "a.md", "--candidate", shop.add("down"))
    side = report["sides"][1]
    assert (side["unverified"], side["failed"], side["pass_rate"]) == (1, 0, None)
    assert report["comparison"]["pass_rate"] is None
    assert shop.litter() == []


def test_one_cap_holds_for_all_trials_and_within_one(shop, project):
    shop.configure(shop.workflow.replace("iterations: 0", "iterations: 1"))
    report = shop.json("benchmark", "job", "a.md", "--repeat", 9, "--budget", 0.75, code=3)
    assert (report["status"], report["spent_usd"]) == ("capped", 0.75)
    assert results(report) == [("recipe", "failed"), ("recipe", "unfinished")]
    assert project.sql("SELECT id FROM inbox WHERE status = 'open'") == shop.litter() == []


def test_a_higher_benchmark_cap_does_not_lift_a_runs_own(shop, project):
    shop.configure(shop.workflow.replace("iterations: 0", "iterations: 2"))
    project.write(".mini-ork/config/agents.yaml", {"budget": {"run_usd": 0.25}})
    report = shop.json("benchmark", "job", "a.md", "--budget", 100)
    assert (results(report), report["spent_usd"]) == ([("recipe", "failed")], 0.25)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_finished_trials_outlive_an_interruption(shop, project, how):
    number = shop.add("strong")
    project.write(".mini-ork/config/weak.json", {"replies": {"*": [{"seconds": 60}]}})
    process = project.spawn("benchmark", "job", "a.md", "--candidate", number)
    wait_for(lambda: project.sql("SELECT 1 FROM calls_in_flight WHERE lane = 'weak'"))
    process.send_signal(how)
    process.communicate(timeout=30)
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    report = shop.json("benchmark", "--show", 1)
    assert (report["status"], results(report)[0]) == ("interrupted", ("candidate", "passed"))
    assert shop.litter() == []


def test_bad_input_spends_nothing(shop, project):
    number = shop.add("nowhere")
    for words, cause in [(("a.md", "--candidate", number), "nowhere"), (("a.md", "b.md"), "b.md does not exist")]:
        done = project.cli("benchmark", "job", *words)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert project.sql("SELECT id FROM task_runs UNION SELECT id FROM benchmarks") == []


def test_the_statistics_match_published_tables():
    assert rate(81, 263) == pytest.approx((0.3080, 0.2553, 0.3662), abs=1e-4)
    assert mean([1, 2, 3, 4, 5, 6, 7]).high == pytest.approx(4 + 2.447 * (2 / 3) ** 0.5, abs=2e-3)
    assert mean([3]) == (3, None, None)
    assert difference([(0, 1)] * 5 + [(1, 1)] * 20).could_be_chance
    assert not difference([(0, 1)] * 6).could_be_chance
    assert difference([(0, 1)] * 8 + [(1, 0)] * 2).p_value == pytest.approx(0.109, abs=1e-3)


def test_a_subgraph_is_paid_for_teaches_nothing_and_leaves_nothing(shop, project):
    shop.configure(shop.workflow.replace("weak", "strong"))
    project.recipe([node("inner", "subgraph", recipe="job", edits=True)], name="outer")
    report = shop.json("benchmark", "outer", "a.md")
    assert (results(report), report["spent_usd"]) == ([("recipe", "passed")], 0.5)
    assert project.sql("SELECT 1 FROM lane_trials") == shop.litter() == []
