"""Tool calls and costs as they happen: on stderr, in `logs --follow` and in the web app's stream."""

import json
import os
import pty
import re
import shutil
from contextlib import suppress

import pytest

from support.model_server import ModelServer, Reply, call
from support.projects import node, wait_for
from support.serving import serve

FIX = call("edit", path="app.txt", old="broken", new="fixed")
KEY = "sk-a-key-for-this-test-0123456789"


@pytest.fixture
def server(project):
    with ModelServer() as server:
        project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"call": 0.25}})
        project.recipe([node("implementer")], (), {"check": "grep -q fixed app.txt"})
        yield server


def logged(project, kind):
    return [event for event in json.loads(project.cli("logs", "--json").stdout) if event["kind"] == kind]


def read_until(stream, words):
    line = next((line for line in stream if words in line), None)
    assert line, f"the output ended without {words!r}"
    return line


def test_a_follower_sees_calls_at_once_ends_with_the_process_and_none_is_told_twice(project, server):
    server.replies = [FIX, Reply("half", stop="hang"), "Done."]
    with project.spawn("run", "job", "-m", "Fix it") as run:
        try:
            assert read_until(run.stderr, " tool ") == " tool implementer  edit app.txt\n"
            with project.spawn("logs", "--follow") as follower:
                assert "main (m): 100 tokens in, 20 out, $0.25; run total $0.25" in read_until(follower.stdout, "model")
                read_until(follower.stdout, "edit app.txt")
                wait_for(lambda: len(server.requests) == 2)
                assert follower.poll() is None
                run.kill()
                assert "interrupted" in follower.stdout.read()
                assert follower.wait(10) == 0
        finally:
            run.kill()
    ran = project.resume("last")
    assert ran.verdict == "PROVEN", ran
    assert " tool " not in ran.stderr
    assert len(logged(project, "tool_start")) == len(logged(project, "tool_end")) == 1
    assert [each["model"]["run_cost_usd"] for each in logged(project, "model_end")] == [0.25, ran.cost_usd]
    followed = project.cli("logs", "--follow", "--json").stdout.splitlines()
    assert list(map(json.loads, followed)) == json.loads(project.cli("logs", "--json").stdout)


def test_a_models_text_is_one_clean_line_without_a_key(project, server):
    project.lane(
        {"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"call": 1}, "api_key_env": "K"}
    )
    across_the_cut = call("read", path="a" * 145 + KEY + "b" * 50)
    painting = call("run", command="printf '\x1b[2J\u202e'\n   ok accept\rPROVEN; exit 7")
    server.replies = [across_the_cut, painting, Reply(calls=(("no\x1b]0;such", "{not json"),)), FIX, "Done."]
    ran = project.run(env={"K": KEY})
    stored = json.dumps(project.sql("SELECT data FROM traces WHERE kind LIKE 'tool%'"), default=tuple)
    for text in (ran.stderr, project.cli("logs").stdout, project.cli("logs", "-f").stdout, stored):
        assert "a[key]b" in text and KEY[:8] not in text
        assert not re.search("[\x1b\r\u202e]|u001b|u202e|^ *ok accept.*PROVEN", text, re.MULTILINE)
    assert [each["tool"]["failed"] for each in logged(project, "tool_end")] == [True, True, True, False]


def test_a_child_runs_calls_reach_the_terminal_the_log_and_the_stream(project, server):
    project.recipe([node("sub", "subgraph", recipe="job", edits=True)], name="outer")
    server.replies = [FIX, "Done."]
    with serve(project) as served, served.events() as changes:
        ran = project.run(recipe="outer")
        tool = next(each for each in changes if each["kind"] == "tool_start")
        model = next(each for each in changes if each["kind"] == "model_end")
    assert " tool sub/implementer  edit app.txt\n" in ran.stderr
    assert (tool["step"], tool["round"], tool["tool"]["subject"]) == ("implementer", 1, "app.txt")
    assert model["model"]["run_cost_usd"] == ran.cost_usd == 0.5
    assert re.search(rf"tool +child {tool['run_id'][-4:]}/implementer +1 +edit app.txt", project.cli("logs").stdout)


def test_what_a_transport_reports_is_shown_and_only_its_result_is_charged(project):
    backend = """
from mini_ork.dispatch.providers import *

def agent(request, spec):
    request.report(ToolStarted("1", "Bash", {"command": "make test", "description": "Test"}))
    request.report(UsageSoFar(Usage(10, 2, 30), 0.5))
    request.report(UsageSoFar(Usage(10, 2, 30), 0.5))
    return DispatchResult("Done.", usage=Usage(20, 4), cost_usd=0.75)

register_dispatch_backend("main", agent)
"""
    project.lane({"kind": "executable", "script": shutil.which("true"), "price": {"call": 1}})
    project.recipe([node("look", "researcher")], files={"register.py": backend})
    ran = project.run()
    assert " tool look  Bash make test\n" in ran.stderr
    (usage,), (end,) = logged(project, "usage"), logged(project, "model_end")
    assert (usage["model"]["input_tokens"], usage["model"]["run_cost_usd"]) == (40, 0.5)
    assert end["model"]["run_cost_usd"] == ran.cost_usd == 0.75
    assert [each["tool"]["result"] for each in logged(project, "tool_end")] == ["ended without a result"]


def test_a_terminal_shows_the_call_in_flight_and_the_cost_and_json_stays_clean(project, server):
    server.replies = [call("run", command="sleep 0.5; echo '[red]hi'"), FIX, "Done."]
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with project.spawn("run", "job", "-m", "Fix it", "--json", stderr=theirs, env=env) as run:
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux ends a terminal with EIO.
            while more := terminal.read(4096):
                shown += more
        assert json.load(run.stdout)["verdict"] == "PROVEN"
    text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown.decode())
    assert re.search(r"implementer 0:00:\d\d run sleep 0.5; echo '\[red\]hi' +\$0.25 so far", text), text
    assert "implementer  run sleep 0.5; echo '[red]hi' -> [red]hi\r\n" in text
    assert "implementer  edit app.txt -> Edited app.txt\r\n" in text
