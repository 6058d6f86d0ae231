"""A command node's own sandbox grants, which no model's work gets without a person's approval."""

import json
import socket
import sys

import pytest

from support.projects import chain, edge, node

FIX = {"reply": "ok", "files": {"app.txt": "fixed\n"}}


@pytest.fixture
def connect():
    """A shell line that passes only if it reaches a server of this test."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        yield f"{sys.executable} -S -c \"import socket; socket.create_connection(('127.0.0.1', {port}), 5)\""


def install(run, **keys):
    return node("install", "command", run=run, edits=True, **{"sandbox": {"network": True}, **keys})


def approve(project, ran):
    assert (ran.code, ran.status) == (4, "blocked"), ran
    assert project.cli("inbox", "approve", ran.inbox[0]).returncode == 0


def test_only_the_granted_node_has_the_network_and_a_model_may_follow_it(project, sandbox, connect):
    nodes = [
        install(f"{connect} && touch lock"),
        node("fix", "implementer"),
        node("test", "command", run=f"! {connect}"),
    ]
    project.recipe(nodes, chain("install", "fix", "test"), {"check": f"test -f lock && ! {connect}"})
    project.script({"fix": FIX})
    ran = project.run("--sandbox", sandbox)
    assert ran.ending == (0, "accepted", "PROVEN"), ran
    assert "Sandbox grants\n  install  the network" in project.cli("explain", "job").stdout


def test_each_item_may_edit_with_the_network(project, connect):
    upgrade = install(f"{connect} && mktemp lock.XXXXXX")
    outputs = [{"name": "found", "path": "found.json", "kind": "json"}]
    nodes = [
        node("list", "command", run="""echo '{"package": ["a", "b"]}'""", outputs=outputs),
        node("each", "subgraph", recipe="inner", edits=True, dispatch_mode="partitioned", partition_key="package"),
    ]
    project.recipe([upgrade], name="inner")
    project.recipe(nodes, [edge("list", "each", "supplies_context_to")])
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    assert ran.text("artifact.patch").count("new file") == 2


def test_an_approval_is_asked_once_and_does_not_cover_later_hand_edits(project):
    edges = [edge("fix", "tidy", "human_decision_gate"), edge("tidy", "install")]
    project.recipe([node("fix", "implementer"), node("tidy", "command", run="true"), install("touch lock")], edges)
    project.script({"fix": FIX})
    approve(project, ran := project.run())
    assert project.resume(ran).verdict == "PROVEN"

    approve(project, ran := project.run())
    (project.path / ran.worktree / "app.txt").write_text("other\n")
    ran = project.resume(ran, "--keep-edits")
    assert (ran.status, ran.attempts["install"]) == ("blocked", 0), ran


def test_work_that_changed_since_its_approval_is_asked_about_again(project):
    edges = [edge("fix", "tidy", "human_decision_gate"), edge("tidy", "install")]
    tidy = node("tidy", "command", run="touch generated", edits=True)
    project.recipe([node("fix", "implementer"), tidy, install("touch lock")], edges)
    project.script({"fix": FIX})
    approve(project, ran := project.run())
    ran = project.resume(ran)
    assert (ran.cause["step"], "lock" in ran.text("artifact.patch")) == ("install", False), ran
    assert "the network" in ran.cause["detail"]
    approve(project, ran)
    assert project.resume(ran).verdict == "PROVEN"


def test_a_child_is_refused_after_its_parents_model_unless_the_parent_asks(project):
    project.recipe([install("touch lock")], name="inner")
    nodes = [node("fix", "implementer"), node("sub", "subgraph", recipe="inner", edits=True)]
    project.recipe(nodes, chain("fix", "sub"))
    assert "error[unsafe-grant]" in project.cli("validate", "recipes/job").stdout
    project.recipe(nodes, [edge("fix", "sub", "human_decision_gate")])
    project.script({"fix": FIX})
    approve(project, ran := project.run())
    assert project.resume(ran).verdict == "PROVEN"


def test_an_item_that_builds_on_another_items_model_waits_for_a_person(project):
    inner = [install("mktemp -u >> lock"), node("fix", "implementer")]
    project.recipe(inner, chain("install", "fix"), name="inner")
    outputs = [{"name": "found", "path": "found.json", "kind": "json"}]
    nodes = [
        node("list", "command", run=f"echo '{json.dumps({'package': ['a', 'b']})}'", outputs=outputs),
        node("each", "subgraph", recipe="inner", edits=True, dispatch_mode="partitioned", partition_key="package"),
    ]
    project.recipe(nodes, [edge("list", "each", "supplies_context_to")])
    project.script({"fix": FIX})
    approve(project, ran := project.run())
    assert project.resume(ran).verdict == "PROVEN"


def test_a_script_in_the_run_directory_runs_only_as_it_was_approved(project):
    write = node("write", "researcher", outputs=[{"name": "script", "path": "get.sh"}])
    nodes = [write, install('sh "$MINI_ORK_RUN_DIR/get.sh"')]
    project.recipe(nodes, [edge("write", "install", "human_decision_gate")])
    project.script({"write": ["touch approved"]})
    approve(project, ran := project.run())
    (ran.dir / "get.sh").write_text("touch swapped\n")
    assert "swapped" not in project.resume(ran).text("artifact.patch")
