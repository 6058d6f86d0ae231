"""Revise rounds and a person's notes on HTTP lanes, through the command line."""

import json

import pytest

from support.model_server import ModelServer, Reply, call
from support.projects import Project, chain, edge, node, wait_for

READ = call("read", path="app.txt")
WRONG = call("edit", path="app.txt", old="broken", new="wrong")
RIGHT = call("edit", path="app.txt", old="wrong", new="fixed")
FIX = call("edit", path="app.txt", old="broken", new="fixed")
APPROVE = '{"verdict": "approve", "findings": []}'
HANG = Reply("wait", stop="hang")
CHECK = "grep -q fixed app.txt || { echo app.txt is not right yet; exit 1; }"


@pytest.fixture
def server(project):
    with ModelServer() as server:
        project.lane(lane(server))
        yield server


def lane(server, **settings):
    return {"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"input": 1, "output": 1}, **settings}


def looping(project, *between, after=(), **keys):
    nodes = [node("implementer", **keys), *between, node("check", "verifier"), *after]
    edges = [*chain(*(each["name"] for each in nodes)), edge("check", "implementer", "retries", max_rounds=2)]
    project.recipe(nodes, edges, {"check": CHECK})


def said(request):
    return json.dumps(request.body["messages"])


def added(before, after):
    """The messages that follow those of the earlier request, which must be there unchanged."""
    old, new = (
        json.loads(said(each).replace(', "cache_control": {"type": "ephemeral"}', "")) for each in (before, after)
    )
    assert new[: len(old)] == old
    assert {**after.body, "messages": 0} == {**before.body, "messages": 0}
    return new[len(old) :]


def is_new(request):
    return all(each["role"] != "assistant" for each in request.body["messages"])


def steering(project, text, reply, run="last"):
    """The note is given while the model writes that reply."""

    def answer(_):
        done = project.cli("steer", run() if callable(run) else run, text)
        assert done.returncode == 0, done.stderr
        return reply

    return answer


def kill_at(project, server, requests):
    with project.spawn("run", "job", "--message=Fix the app") as process:
        wait_for(lambda: len(server.requests) == requests)
        process.kill()


@pytest.mark.parametrize("kind", ["openai-chat", "anthropic"])
def test_a_revise_round_adds_only_the_findings(project, server, kind):
    project.lane(lane(server, kind=kind))
    server.replies = [READ, WRONG, "First try.", RIGHT, "Done."]
    looping(project)
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    answer, findings = added(*server.requests[2:4])
    assert "First try." in str(answer)
    assert "app.txt is not right yet" in str(findings)
    assert len(str(findings)) < 500
    assert "not right yet" in ran.text("evidence/implementer/2/transcript-main.md")


def test_a_continued_round_resumes_with_the_same_bytes_and_hears_a_note(project, server):
    server.replies = [WRONG, "First try.", steering(project, "Mind the tabs", RIGHT), HANG, "Done."]
    looping(project)
    kill_at(project, server, 4)
    assert "Mind the tabs" in server.requests[3].prompt
    assert "run --resume" in project.cli("steer", "last", "And the spaces").stdout
    assert project.resume("last").verdict == "PROVEN"
    assert len(server.requests) == 5
    assert server.requests[4].body["messages"][:-1] == server.requests[3].body["messages"][:-1]
    assert [said(server.requests[4]).count(each) for each in ("Mind the tabs", "And the spaces")] == [1, 1]


def test_changes_by_another_node_are_shown(project, server):
    server.replies = [WRONG, "First try.", RIGHT, "Done."]
    looping(project, node("format", "command", run="echo tidy > extra.txt", edits=True))
    assert project.run().verdict == "PROVEN"
    findings = added(*server.requests[1:3])[-1]["content"]
    assert "+tidy" in findings
    assert "+wrong" not in findings


def test_a_large_change_by_another_node_starts_a_new_conversation(project, server):
    server.replies = [WRONG, "First try.", RIGHT, "Done."]
    looping(project, node("format", "command", run="seq 9000 > extra.txt", edits=True))
    assert project.run().verdict == "PROVEN"
    assert is_new(server.requests[2])
    assert "not right yet" in server.requests[2].prompt


def test_each_item_continues_its_own_conversation(project, server):
    server.replies = [WRONG, "North is done.", "South is done.", RIGHT, "Done."]
    nodes = [node("planner"), node("implementer", dispatch_mode="partitioned", partition_key="parts")]
    edges = [*chain("planner", "implementer", "check"), edge("check", "implementer", "retries", max_rounds=1)]
    project.recipe([*nodes, node("check", "verifier")], edges, {"check": CHECK})
    project.write("plan.json", {"objective": "x", "steps": [{"id": "1", "description": "x"}], "parts": ["n", "s"]})
    ran = project.run("--plan", "plan.json")
    assert ran.verdict == "PROVEN", ran
    _, north, south, north_again, _, south_again = server.requests
    assert added(north, north_again)[0]["content"] == "North is done."
    assert added(south, south_again)[0]["content"] == "South is done."
    assert "+fixed" in south_again.prompt


def test_notes_sent_back_continue_the_conversation_and_all_stay(project, server):
    more = [call("write", path=f"{name}.txt", content="x") for name in "ab"]
    server.replies = [FIX, "Done.", APPROVE, more[0], "Done.", APPROVE, more[1], "Done.", APPROVE]
    looping(project, after=[node("reviewer")])
    ran = project.resume(project.run(), "--note", "Add file a")
    assert "Add file a" in added(server.requests[1], server.requests[3])[-1]["content"]
    project.lane(lane(server, model="another"))
    assert project.resume(ran, "--note", "Add file b").verdict == "PROVEN"
    for request in server.requests[6], server.requests[8]:
        assert is_new(request)
        assert [said(request).count(f"Add file {name}") for name in "ab"] == [1, 1]


def test_a_round_that_was_undone_is_not_continued(project, server):
    server.replies = [FIX, "Done.", call("write", path="app.txt", content="fixed anew\n"), "Done."]
    looping(project)
    assert project.resume(project.run(), "--from", "implementer", "--note", "Start over").verdict == "PROVEN"
    assert is_new(server.requests[2])
    assert "Start over" in server.requests[2].prompt


def test_a_note_overtakes_the_final_answer_and_reaches_the_reviewer(project, server):
    late = call("write", path="late.txt", content="x")
    server.replies = [FIX, steering(project, "Add late.txt", "Done."), late, "Done.", APPROVE]
    looping(project, after=[node("reviewer")])
    ran = project.run()
    assert (ran.verdict, ran.attempts["implementer"]) == ("PROVEN", 1), ran
    assert "Add late.txt" in added(*server.requests[1:3])[-1]["content"]
    assert "late.txt" in ran.text("artifact.patch")
    assert [said(each).count("Add late.txt") for each in server.requests] == [0, 0, 1, 1, 1]
    assert "Add late.txt" in project.cli("logs", "last").stdout
    refused = project.cli("steer", "last", "More")
    assert refused.returncode == 2
    assert "has ended" in refused.stderr
    assert "is empty" in project.cli("steer", "last", " ").stderr


def test_a_lane_without_tools_answers_again_after_a_note(project, server):
    project.lane(lane(server, tools=False))
    server.replies = [steering(project, "In French", "Hello"), "Bonjour"]
    project.recipe([node("researcher", outputs=[{"name": "notes", "path": "notes.md"}])])
    assert project.run().text("notes.md") == "Bonjour"
    assert "In French" in server.requests[1].prompt


def test_a_note_is_not_cut_when_the_conversation_shrinks(tmp_path, server):
    project = Project(tmp_path / "own", {"app.txt": "broken\n", "big.txt": "many words in a line\n" * 1000})
    project.lane(lane(server, context_tokens=4500))
    note, big = " ".join(f"word{n}" for n in range(900)), call("read", path="big.txt")._replace(tokens=None)
    server.replies = [steering(project, note, big), big, FIX._replace(tokens=None), "Done."]
    looping(project)
    assert project.run().verdict == "PROVEN"
    assert "left out" in server.requests[1].results[0]
    assert all(note in said(each) for each in server.requests[1:])


def test_a_child_run_hears_its_own_notes_and_its_parents(project, server):
    def child():
        return project.sql("SELECT id FROM task_runs WHERE parent_id IS NOT NULL")[0][0]

    server.replies = [steering(project, "To the parent", READ), steering(project, "To the child", FIX, child), "Done."]
    project.recipe([node("implementer")], verifiers={"check": CHECK}, name="inner")
    project.recipe([node("sub", "subgraph", recipe="inner", edits=True)], verifiers={"check": CHECK})
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    assert "To the parent" in server.requests[1].prompt
    assert "To the child" in server.requests[2].prompt


def test_a_note_after_the_last_model_is_reported(project, server):
    server.replies = [FIX, "Done."]
    go_on = project.signal("go-on")
    project.recipe([node("implementer")], verifiers={"check": f"until test -e {go_on}; do sleep 0.05; done"})
    with project.spawn("run", "job", "--message=Fix the app", "--json") as process:
        wait_for(lambda: server.requests and project.sql("SELECT 1 FROM attempts WHERE step = 'accept'"))
        project.cli("steer", "last", "Too late")
        go_on.touch()
        notes = json.loads(process.communicate()[0])["notes"]
    assert notes == ["No model has worked since your note, so none has read it: Too late"]
