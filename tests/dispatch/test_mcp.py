"""A node's MCP servers, against a server made with the official SDK."""

import os
import socket
import subprocess
import sys

import psutil
import pytest

from support.model_server import ModelServer, Reply
from support.projects import Ran, chain, node, wait_for

SERVER = """
import os, sys, time
from pathlib import Path
from mcp.server.mcpserver import Context, MCPServer

server, folder = MCPServer("notes"), Path(__file__).parent
(folder / "pid").write_text(str(os.getpid()))

@server.tool()
def add(text: str) -> str:
    "Add a note."
    with open(folder / "calls", "a") as calls:
        print(text, file=calls)
    if text == "die":
        os._exit(1)
    time.sleep(20 * (text == "hang"))
    return f"added {text}"

@server.tool(name="who.am.i")
def who(context: Context) -> str:
    request = context.request_context.request
    key = request.headers["Authorization"] if request else os.environ["NOTES_KEY"]
    return f"{key} {key[::-1]} {os.environ.get('OTHER')}"

server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""
CLI = """#!{python} -S
import json, os, re, sys, urllib.request
url = re.search(r"http://127.0.0.1:\\d+/mcp", str(sys.argv))[0]
assert "mcp__project__notes__add" in str(sys.argv)
def add(text):
    message = dict(id=1, method="tools/call", params=dict(name="notes__add", arguments=dict(text=text)))
    token = dict(Authorization="Bearer " + os.environ["MINI_ORK_TOOL_TOKEN"])
    answer = json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(message).encode(), token)))
    return answer["result"]["content"][0]["text"]
print(json.dumps(dict(type="result", is_error=False, result=", ".join(map(add, ["one", "one", "die"])))))
"""
KEYS = {"NOTES_KEY": "test-key-0123456789", "OTHER": "not for it"}


@pytest.fixture
def notes(project, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "server.py").write_text(SERVER)
    declare(project, command=sys.executable, args=[str(folder / "server.py")], keys=["NOTES_KEY"])
    project.recipe([node("researcher", tools={"mcp": ["notes"]})])
    return folder


@pytest.fixture
def model(project):
    with ModelServer() as server:
        project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"input": 1, "output": 1}})
        yield server


def declare(project, **settings):
    project.write(".mini-ork/config/project.yaml", {"mcp": {"notes": settings, "unused": {"command": "absent"}}})


def add(*texts):
    return Reply(calls=tuple(("notes__add", {"text": text}) for text in texts))


def ask_who(request):
    who = next(name for name in request.tools if name.startswith("notes__who_am_i_"))
    return Reply(calls=((who, {}), ("notes__add", {"text": "one"}), ("notes__add", {})))


def test_only_the_node_that_names_a_server_gets_its_tools(project, notes, model):
    nodes = [node("researcher", tools={"mcp": ["notes"]}), node("other", "researcher")]
    project.recipe(nodes, chain("researcher", "other"))
    model.replies = [ask_who, "Done."]
    assert project.run(env=KEYS).verdict == "PROVEN"
    who, added, mistaken = model.requests[1].results
    assert (who, added, mistaken[:6]) == (f"[key] {KEYS['NOTES_KEY'][::-1]} None", "added one", "Error:")
    assert model.requests[2].tools == ["read", "list", "search"]
    assert not psutil.pid_exists(int((notes / "pid").read_text()))


@pytest.mark.heavy
def test_an_http_server_gets_its_key_and_is_missed_when_gone(project, notes, model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    declare(project, url=f"http://127.0.0.1:{port}/mcp", api_key_env="NOTES_KEY")
    model.replies = [ask_who, add("die"), "Done."]
    with subprocess.Popen([sys.executable, notes / "server.py", str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: any(each.status == "LISTEN" for each in psutil.Process(server.pid).net_connections()))
            ran = project.run(env=KEYS)
        finally:
            server.kill()
    assert model.requests[1].results[0].startswith(f"Bearer [key] {KEYS['NOTES_KEY'][::-1]}")
    for stopped in (ran, project.resume(ran, env=KEYS)):
        assert (stopped.verdict, stopped.cause["reason"]) == ("UNVERIFIED", "mcp_server"), stopped


@pytest.mark.parametrize("fault", ["die", pytest.param("hang", marks=pytest.mark.heavy)])
def test_a_resume_repeats_no_call(project, notes, model, fault):
    model.replies = [add("one"), add("one", fault, "two"), "Done."]
    if fault == "die":
        ran = project.run(env=KEYS)
        assert (ran.verdict, ran.cause["reason"]) == ("UNVERIFIED", "mcp_server"), ran
    else:
        with project.spawn("run", "job", "--message=Take notes", env=os.environ | KEYS) as process:
            wait_for(lambda: (notes / "calls").exists() and fault in (notes / "calls").read_text())
            process.kill()
            os.kill(int((notes / "pid").read_text()), 9)
    ran = Ran(project.cli("run", "--resume", project.sql("SELECT id FROM task_runs")[0][0], "--json", env=KEYS))
    assert ran.verdict == "PROVEN", ran
    assert (notes / "calls").read_text().split() == ["one", "one", fault, "two"]
    assert "may or may not have taken effect" in model.requests[-1].results[2]


@pytest.mark.heavy
def test_an_agent_cli_gets_the_tools_and_repeats_no_call(project, notes, tmp_path):
    (program := tmp_path / "bin/claude").parent.mkdir()
    program.write_text(CLI.format(python=os.path.realpath(sys.executable)))
    program.chmod(0o755)
    project.lane({"kind": "anthropic-native", "command": str(program)})
    ran = project.run(env=KEYS)
    assert (ran.verdict, ran.cause["reason"]) == ("UNVERIFIED", "mcp_server"), ran
    ran = project.resume(ran, env=KEYS)
    assert ran.verdict == "PROVEN", ran
    assert "added one, added one, Error: this call was interrupted" in ran.text("context-researcher.json")
    assert (notes / "calls").read_text().split() == ["one", "one", "die"]


def test_a_server_that_cannot_be_used_is_named_before_any_model_is_paid(project, notes, model):
    assert "vault set NOTES_KEY" in project.cli("run", "job", "--message=Go").stderr
    declare(project, command=sys.executable, args=["-c", "exit('no index')"])
    assert "no index" in project.run().cause["detail"]
    declare(project, command="sleep", args=[20], timeout_seconds=0.2)
    assert "no answer in 0.2 s" in project.run().cause["detail"]
    project.write(".mini-ork/config/project.yaml", {})
    assert '"notes", which is not declared' in project.cli("run", "job", "--message=Go").stderr
    assert not model.requests
