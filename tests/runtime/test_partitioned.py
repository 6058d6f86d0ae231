"""A node that runs once for each item."""

import json

import pytest

from support.projects import chain, edge, node, wait_for


def each(type, name="work", **keys):
    return node(name, type, dispatch_mode="partitioned", partition_key="id", **keys)


def planned(project, work, plan, replies=None, **more):
    project.recipe([node("planner"), work], chain("planner", work["name"]), **more)
    project.script({"planner": {"reply": plan}, **(replies or {})})


def test_each_item_has_its_own_prompt_and_the_outputs_are_gathered(project):
    steps = [{"id": "a", "goal": "first"}, {"id": "b", "goal": "second"}]
    planned(project, each("researcher"), {"steps": steps}, {"work[a]": {"reply": {"n": 1}}, "work[2]": "two"})
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    rows = json.loads(ran.text("context-work.json"))["items"]
    assert [(row["id"], row["output"]) for row in rows] == [("a", {"n": 1}), ("b", "two")]
    own = ran.text("evidence/work/1.2/prompt.md").partition("## Your item")[2]
    assert "second" in own
    assert "first" not in own


def test_items_are_data_and_every_failure_is_reported(project):
    line = 'echo "saw $MINI_ORK_ITEM $(cat "$MINI_ORK_ITEM_FILE")"; test "$MINI_ORK_ITEM" = ok'
    planned(project, each("command", run=line), {"id": ["$(echo hi)", "ok", "../x"]})
    ran = project.run()
    assert ran.verdict == "REFUTED", ran
    assert 'saw $(echo hi) "$(echo hi)"' in ran.cause["detail"]
    assert "item 3 (../x)" in ran.cause["detail"]
    assert "item 2" not in ran.cause["detail"]


def test_items_overlap_within_jobs(project):
    log = '>> "$MINI_ORK_RUN_DIR/log"'
    planned(project, each("command", run=f"echo 1 {log}; sleep 0.5; echo -1 {log}"), {"id": [1, 2, 3, 4]})
    moves = list(map(int, project.run("--jobs=2").text("log").split()))
    assert max(sum(moves[:end]) for end in range(len(moves))) == 2


@pytest.mark.parametrize(
    ("plan", "reason"), [({"steps": ["x"]}, "missing_list"), ({"id": list(range(1001))}, "too_many_items")]
)
def test_a_list_that_cannot_be_used_fails(project, plan, reason):
    planned(project, each("command", run="true"), plan)
    ran = project.run()
    assert (ran.verdict, ran.cause["reason"]) == ("REFUTED", reason)


def test_an_empty_list_is_no_pass_for_a_verifier(project):
    planned(project, each("verifier", "check"), {"id": []}, verifiers={"check": "false"})
    ran = project.run()
    assert ran.verdict == "REFUTED"
    assert project.sql("SELECT result FROM verifier_results WHERE step = 'check' AND round = 1") == [("vacuous",)]


def test_editing_items_build_on_each_other_across_a_kill(project):
    nodes = [node("list", "command", run='echo \'{"id": ["a", "b"]}\''), each("implementer"), node("publisher")]
    edges = [edge("list", "work", "supplies_context_to"), edge("work", "publisher")]
    project.recipe(nodes, edges, {"check": "test -f a.txt -a -f b.txt"})
    first, second = ({"reply": "ok", "files": {f"{name}.txt": name}, "cost_usd": 1} for name in "ab")
    project.script({"work[a]": first, "work[b]": {**second, "seconds": 60}})
    process = project.spawn("run", "job", "-m", "Go")
    wait_for(lambda: list(project.home.glob("runs/*/evidence/work/1.2/prompt.md")))
    process.kill()
    process.communicate()
    project.script({"work[a]": {"error": "auth"}, "work[b]": second})
    ran = project.resume("last")
    assert ran.ending == (0, "published", "PROVEN"), ran
    assert project.sql("SELECT count(*) FROM costs WHERE failure IS NULL") == [(2,)]


def test_trouble_with_one_item_leaves_only_that_one_to_a_resume(project):
    planned(project, each("researcher"), {"id": ["a", "b"]}, {"work[a]": "one", "work[b]": {"error": "auth"}})
    assert project.run().status == "unverified"
    project.script({"work[a]": {"error": "auth"}, "work[b]": "two"})
    ran = project.resume("last")
    assert [row["output"] for row in json.loads(ran.text("context-work.json"))["items"]] == ["one", "two"]
