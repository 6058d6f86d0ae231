"""A finish node ends a run that has nothing to do, and hides neither a failure nor an edit."""

import json

from support.projects import chain, edge, node
from support.queueing import add, drain, prepare, run_of

EMPTY = {"pointer": "/todo", "match": {"maxItems": 0}}
FOUND = [{"name": "found", "path": "found.json", "kind": "json"}]
FIX = {"reply": "ok", "files": {"app.txt": "fixed\n"}}
PATCH = {"expected_artifact": "patch"}


def nightly(project, todo=(), nodes=(), edges=(), name="job", **scan):
    scan = {"run": f"echo '{json.dumps({'todo': list(todo)})}'", **scan}
    nodes = [node("scan", "command", outputs=FOUND, **scan), node("fix", "implementer"), node("publisher"), *nodes]
    edges = [*chain("scan", "fix", "publisher"), edge("scan", "idle", condition=EMPTY), *edges]
    project.script({"fix": FIX})
    checks = {"check": "grep -q fixed app.txt"}
    return project.recipe([*nodes, node("idle", "finish")], edges, checks, name, contract=PATCH)


def test_nothing_to_do_exits_0_with_no_verdict_and_leaves_nothing(project):
    nightly(project)
    ran = project.run()
    assert ran.ending == (0, "nothing_to_do", None), ran
    assert (ran.nodes["fix"]["status"], ran.nodes["idle"]["status"], ran.cause) == ("skipped", "succeeded", None)
    assert not project.git("branch", "--list", "mini-ork/*")
    assert not list(project.worktrees.iterdir())
    assert project.resume(ran).ending == (0, "nothing_to_do", None)
    assert project.cli("show", ran.run_id).stdout.startswith("Nothing to do")
    assert "nothing to publish" in project.cli("publish", ran.run_id).stderr
    again = project.resume(ran, "--note", "look again")
    assert (again.ending, again.nodes["scan"]["attempts"]) == ((0, "nothing_to_do", None), 2), again


def test_with_work_to_do_the_finish_is_skipped_and_a_dry_run_shows_that_work(project):
    nightly(project, ["a"])
    assert project.run().ending == (0, "published", "PROVEN")
    nodes = project.run("--dry-run").nodes
    assert (nodes["fix"]["attempts"], nodes["idle"]["attempts"]) == (1, 0)


def test_a_failure_on_another_branch_outweighs_a_finish(project):
    nightly(project, nodes=[node("audit", "command", run="sleep 0.2; false")], edges=[edge("audit", "fix")])
    ran = project.run()
    assert (ran.ending, ran.cause["step"]) == ((1, "failed", "REFUTED"), "audit"), ran


def test_giving_up_after_a_failed_round_is_a_failure(project):
    scan = """echo "{\\"todo\\": [$([ $MINI_ORK_ROUND = 1 ] && echo 1)]}" """
    edges = [edge("fix", "test"), edge("test", "scan", "retries")]
    nightly(project, nodes=[node("test", "command", run="echo broken; false")], edges=edges, run=scan)
    ran = project.run()
    assert (ran.ending, ran.cause["source"]) == ((1, "failed", "REFUTED"), "test"), ran


def test_a_finish_keeps_edits_and_says_so(project):
    nightly(project, run="""touch made.txt; echo '{"todo": []}'""", edits=True)
    ran = project.run()
    assert (ran.code, ran.cause["reason"]) == (3, "finish_with_edits"), ran
    assert "made.txt" in ran.cause["detail"]
    assert "made.txt" in ran.text("artifact.patch")


def test_a_parent_goes_on_and_can_finish_because_its_child_did(project):
    nightly(project, name="inner")
    nodes = [node("sub", "subgraph", recipe="inner", edits=True), node("idle", "finish")]
    idle = {"pointer": "/status", "match": {"const": "nothing_to_do"}}
    project.recipe(nodes, [edge("sub", "idle", condition=idle)], {"check": "true"}, contract=PATCH)
    ran = project.run()
    assert (ran.ending, ran.nodes["sub"]["finish_reason"]) == ((0, "nothing_to_do", None), "nothing_to_do"), ran


def test_an_epic_with_nothing_to_do_is_done_and_passes_on_the_work_before_it(project):
    prepare(project)
    nightly(project, name="idle")
    first = add(project, "touch first")
    idle = add(project, "anything", first, recipe="idle")
    add(project, "test -f first && touch last", idle)
    assert drain(project) == ["done"] * 3
    assert project.cli("discard", run_of(project, idle)).returncode == 0
    add(project, "test -f first && touch later", idle)
    assert drain(project) == ["done"] * 4


def test_a_scenario_can_expect_nothing_to_do(project):
    expect = {"status": "nothing_to_do", "verdict": "none", "path": ["scan", "idle"]}
    scenario = {"idle": {"nodes": {"scan": {"output": {"todo": []}}}, "expect": expect}}
    project.write(nightly(project) / "tests/scenarios.yaml", scenario)
    done = project.cli("test", "recipes/job")
    assert done.returncode == 0, done.stdout + done.stderr
