"""An answer from the inbox is never lost, and says beforehand what it will do."""

import json

from support.model_server import ModelServer
from support.projects import Ran, chain, edge, node, wait_for


def reviewed_pair(project, slow="true"):
    """Two reviewed nodes side by side. `later` follows only the first."""
    nodes = [node(name, "researcher", dispatch_mode="parallel") for name in ("left", "right")]
    nodes += [node("later", "command", run=slow), node("after", "researcher"), node("last", "researcher")]
    edges = [*chain("left", "later", "after", "last"), edge("right", "last")]
    project.recipe(nodes, edges, workflow={"review_after_nodes": ["left", "right"]})
    project.script({})
    ran = project.run()
    return ran, dict(project.sql("SELECT step, id FROM inbox"))


def test_an_answer_given_while_the_run_is_driven_is_picked_up(project):
    go = project.signal("go")
    ran, items = reviewed_pair(project, f"until [ -e '{go}' ]; do sleep 0.05; done")
    with project.spawn("inbox", "approve", items["left"], "--note=Mind the cache", "--resume", "--json") as driver:
        wait_for(lambda: project.sql("SELECT 1 FROM traces WHERE kind = 'start' AND step = 'later'"))
        second = project.cli("inbox", "approve", items["right"], "--resume")
        go.touch()
        result = json.loads(driver.communicate()[0])
    assert (second.returncode, "picks the answer up" in second.stdout) == (0, True), second.stderr
    assert result["verdict"] == "PROVEN"
    assert project.sql("SELECT status FROM inbox") == [("approved",), ("approved",)]
    assert "Mind the cache" in next(ran.dir.glob("evidence/*after/1/prompt*")).read_text()


def test_a_review_outlasts_work_beside_it_but_not_a_change_to_its_own(project):
    ran, items = reviewed_pair(project)
    waiting = Ran(project.cli("inbox", "approve", items["left"], "--resume", "--json"))
    assert (waiting.inbox, waiting.attempts["after"]) == ([items["right"]], 1)
    project.cli("inbox", "approve", items["right"])
    project.script({"right": ["something else"]})
    assert project.resume(ran, "--from=right").inbox == [3]


def test_a_note_reaches_the_node_that_was_held(project):
    nodes = [node("plan", "researcher"), node("report", "researcher")]
    project.recipe(nodes, [edge("plan", "report", "human_decision_gate")])
    with ModelServer("done") as server:
        project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m"})
        project.run("--budget=none", "--daily-budget=none")
        project.cli("inbox", "approve", 1, "--note=Mind the cache", "--resume")
    assert ["Mind the cache" in json.dumps(each.body) for each in server.requests] == [False, True]


def test_each_rejection_does_what_its_item_said(project):
    nodes = [node("draft", "researcher"), node("polish", "researcher")]
    edges = [edge("draft", "polish"), edge("polish", "draft", "retries", max_rounds=1)]
    project.recipe(nodes, edges, workflow={"review_after_nodes": ["polish"]})
    project.script({"polish": ["one", "two"]})
    project.run()
    for number, promised, status in ((1, "gets another round", "blocked"), (2, "ends REFUTED", "failed")):
        assert promised in json.loads(project.cli("inbox", "show", number, "--json").stdout)["if_rejected"]
        assert Ran(project.cli("inbox", "reject", number, "--note=No", "--resume", "--json")).status == status
