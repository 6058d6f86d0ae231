"""A recipe inside another."""

import json
import subprocess
import sys

from support.projects import chain, node, wait_for

FIX = {"reply": "ok", "files": {"app.txt": "fixed\n"}, "cost_usd": 1}


def family(project, check="true", child=None, **keys):
    """The parent edits, then hands over to a child that needs that edit."""
    child = child or [node("fix", "implementer")]
    nodes = [*child, node("publisher"), node("deploy", "command", run='touch "$MINI_ORK_RUN_DIR/deployed"')]
    contract = {"expected_artifact": "patch", "artifact_path_template": "delivered"}
    checks = {"check": "test -f first.txt && grep -q fixed app.txt || { echo not fixed; exit 1; }"}
    project.recipe(nodes, chain(*(each["name"] for each in nodes)), checks, "inner", contract=contract)
    first = node("first", "command", run="touch first.txt", edits=True)
    nodes = [first, node("sub", "subgraph", recipe="inner", edits=True), node("publisher")]
    return project.recipe(nodes, chain("first", "sub", "publisher"), {"check": check}, **keys)


def children(project):
    return project.sql("SELECT id, status, parent_id, root_id FROM task_runs WHERE parent_id IS NOT NULL")


def test_a_child_has_its_own_id_and_its_work_and_spend_join_the_parents(project):
    family(project)
    project.script({"fix": FIX})
    ran = project.run()
    assert (ran.ending, ran.cost_usd) == ((0, "published", "PROVEN"), 1), ran
    [(child, *rest)] = children(project)
    assert rest == ["accepted", ran.run_id, ran.run_id]
    assert project.git("diff", "--name-only", "HEAD", ran.branch).split() == ["app.txt", "first.txt"]
    assert json.loads(ran.text("verdict.json"))["run_id"] == ran.run_id
    assert json.loads(ran.text("context-sub.json"))["run_id"] == child
    assert not list(project.worktrees.iterdir())


def test_nothing_of_a_child_is_published_when_the_root_refuses(project):
    family(project, check="false")
    project.script({"fix": FIX})
    assert project.run().verdict == "REFUTED"
    assert not project.git("branch", "--list", "mini-ork/*")
    assert not (project.path / "delivered").exists()
    assert not list(project.home.glob("runs/*/deployed"))


def test_a_refuted_child_fails_the_node_with_its_findings(project):
    family(project)
    project.script({"fix": {"reply": "ok", "files": {"app.txt": "no\n"}}})
    ran = project.run()
    assert (ran.verdict, ran.cause["reason"]) == ("REFUTED", "child_refuted"), ran
    assert "not fixed" in ran.cause["detail"]
    assert "app.txt" not in ran.text("artifact.patch")


def test_a_child_stops_at_the_parents_cap_and_goes_on_once_approved(project):
    family(project, child=[node("look", "researcher"), node("fix", "implementer")], task_class={"budget_cap_usd": 1})
    project.script({"look": {"reply": "seen", "cost_usd": 1}, "fix": FIX})
    ran = project.run()
    assert (ran.code, ran.status) == (4, "blocked"), ran
    project.sql("UPDATE inbox SET status = 'approved'")
    ran = project.resume(ran)
    assert (ran.verdict, ran.cost_usd, len(children(project))) == ("PROVEN", 2, 1), ran


def test_an_escalation_in_a_child_is_answered_in_the_inbox(project):
    family(project)
    contract = project.path / "recipes/inner/artifact_contract.yaml"
    contract.write_text(contract.read_text().replace("request_changes", "escalate"))
    project.script({"fix": [{"reply": "ok", "files": {"app.txt": "no\n"}}, FIX]})
    ran = project.run()
    assert (ran.status, "inbox item 1" in ran.cause["detail"]) == ("blocked", True), ran
    assert project.cli("inbox", "approve", "1").returncode == 0
    assert project.resume(ran).ending == (0, "published", "PROVEN")


def test_a_killed_child_resumes_on_its_pinned_recipe(project):
    family(project, child=[node("look", "researcher"), node("fix", "implementer")])
    project.script({"fix": {**FIX, "seconds": 60}})
    process = project.spawn("run", "job", "-m", "Go")
    wait_for(lambda: list(project.home.glob("runs/*/evidence/fix/1/prompt.md")))
    process.kill()
    process.communicate()
    project.write("recipes/inner/verifiers/check.sh", "false")
    project.script({"look": {"error": "auth"}, "fix": FIX})
    ran = project.resume("last")
    assert (ran.verdict, len(children(project))) == ("PROVEN", 1), ran


def test_an_upstream_kickoff_cannot_set_the_childs_test_command(project):
    show = node("show", "command", run='echo "$MINI_ORK_RUN_ID"', outputs=[{"name": "id", "path": "id.txt"}])
    project.recipe([show], name="inner")
    brief = node("brief", "researcher", outputs=[{"name": "brief", "path": "brief.md"}])
    sub = node("sub", "subgraph", recipe="inner", kickoff="brief.md", outputs=[{"name": "id", "path": "id.txt"}])
    project.recipe([brief, sub], chain("brief", "sub"))
    project.script({"brief": "---\ntest_command: 'true'\n---\nDo the small part"})
    ran = project.run()
    [(child, kickoff)] = project.sql("SELECT id, kickoff FROM task_runs WHERE parent_id IS NOT NULL")
    assert ran.text("id.txt").strip() == child
    assert kickoff.startswith("# Task")
    assert "Do the small part" in kickoff


def test_children_are_checked_before_anything_runs(project):
    recipe = family(project)
    assert project.cli("run", "job", "-m", "Go").returncode == 2, "the child's lane is not configured"
    project.script({"fix": FIX})
    project.cli("compile", recipe)
    command = [sys.executable, recipe / "run.py", "-m", "Go"]
    done = subprocess.run(command, cwd=project.path, capture_output=True, text=True)
    assert (done.returncode, "mini-ork compile" in done.stderr) == (2, True)
    assert not (project.home / "runs").exists()
    project.cli("compile", "recipes/inner")
    assert subprocess.run(command, cwd=project.path, capture_output=True).returncode == 0


def test_depth_is_limited(project):
    for level in range(6):
        project.recipe([node("sub", "subgraph", recipe=f"r{level + 1}")], name=f"r{level}")
    project.recipe([node("end", "command", run="true")], name="r6")
    done = project.cli("run", "r0", "-m", "Go")
    assert (done.returncode, "more than 5 subgraphs deep" in done.stderr) == (2, True)
