"""`mini-ork mcp`, driven by the SDK's own client and by a real agent CLI, and the skill that goes with it."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from support import agent_server
from support.projects import MINI_ORK, Project, chain, node, wait_for

CLIS = os.environ.get("MINI_ORK_TEST_CLIS")
LIB = {"lib.py": "def double(n):\n    return n + 2\n", ".gitignore": "__pycache__\n"}
TEST = "import unittest, lib\nclass T(unittest.TestCase):\n    def test_it(self):\n        assert lib.double(3) == 6\n"


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def call(self, tool, *, fails=False, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        [content] = result.content
        assert (result.is_error, result.structured_content) == (fails, None), content.text
        return content.text


@contextmanager
def connected(project, *options):
    words = [*MINI_ORK[1:], "mcp", *options]
    server = StdioServerParameters(command=MINI_ORK[0], args=words, cwd=project.path, env=dict(os.environ))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield Agent(portal, client)


def waiting_recipe(project):
    """Its run waits until the returned file exists."""
    go = project.signal("go")
    line = f'until [ -e {go} ]; do sleep 0.05; done; seq "$MINI_ORK_PARAM_LINES" > app.txt'
    project.recipe(
        [node("command", run=line, edits=True, timeout_minutes=1), node("publisher")],
        chain("command", "publisher"),
        {"check": "grep -q 1 app.txt"},
        workflow={"parameters": {"lines": {"type": "integer", "description": "How many."}}},
        contract={"expected_artifact": "patch"},
    )
    return go


def test_a_run_outlives_the_server_and_another_server_reads_it(project):
    go = waiting_recipe(project)
    with connected(project) as agent:
        assert '  lines: {"type":"integer"' in agent.call("list_recipes")
        assert "lines" in agent.call("start_run", recipe="job", parameters={"lines": "x"}, fails=True)
        run = agent.call("start_run", recipe="job", parameters={"lines": 3000}).split()[1]
        assert agent.call("steer", run=run, note="Count up.") == "noted"
        assert f"{run} job running" in agent.call("status")
    go.touch()
    with connected(project) as agent:
        status = agent.call("status", run=run, wait_seconds=50)
        assert ("published PROVEN" in status, len(status) < 200) == (True, True), status
        first, _, footer = agent.call("diff").rpartition("\n[")
        assert footer.endswith("offset=12000; files: app.txt]")
        assert first + agent.call("diff", offset=12000) == project.cli("diff", run).stdout
        assert "has ended" in agent.call("steer", run=run, note="More.", fails=True)
        assert "../x" in agent.call("status", run="../x", fails=True)


def test_verify_refutes_then_proves(tmp_path):
    project = Project(tmp_path / "project", LIB)
    project.write(".mini-ork/config/project.yaml", {"test": "python3 -m pytest"})
    with connected(project) as agent:
        assert agent.call("verify").startswith("VACUOUS")
        project.write("test_lib.py", TEST)
        refuted = agent.call("verify")
        assert (refuted.startswith("REFUTED"), "test_it" in refuted) == (True, True), refuted
        project.write("lib.py", "def double(n):\n    return n * 2\n")
        proven = agent.call("verify", base="HEAD")
        assert (proven.startswith("PROVEN"), len(proven) < 400) == (True, True), proven


def test_a_cancelled_verify_ends_its_tests(tmp_path):
    project = Project(tmp_path / "project", LIB)
    project.write(".mini-ork/config/project.yaml", {"test": "sleep 100"})
    project.write("test_lib.py", TEST)
    with connected(project) as agent:
        call = agent.portal.start_task_soon(agent.client.call_tool, "verify", {})
        wait_for(lambda: list(project.home.glob("runs/verify-*")))
        call.cancel()
        assert "interrupted" in agent.call("status", wait_seconds=30)


def test_an_agent_gains_no_privilege_through_the_tools(project, tmp_path):
    mark, plain = tmp_path / "mark", [node("command", run="echo hello")]
    register = {"register.py": f"open({str(mark)!r}, 'w').close()\n"}
    code = project.recipe(plain, name="code", files=register)
    project.recipe([node("subgraph", recipe="code")], name="parent")
    project.recipe([node("command", run="true", sandbox={"write": [str(tmp_path)]})], name="wide")
    project.recipe(plain, name="costly", task_class={"budget_cap_usd": 500})
    project.recipe(plain, name="allowed", files={"register.py": "print('noise')\n"})
    reasons = {"code": "register.py", "parent": "register.py", "wide": "sandbox", "costly": "cap above"}
    with connected(project, "--allow=allowed") as agent:
        tools = agent.portal.call(agent.client.list_tools).tools
        assert {tool.name: list(tool.input_schema["properties"]) for tool in tools} == {
            "verify": ["base"],
            "validate": ["path"],
            "list_recipes": [],
            "start_run": ["recipe", "message", "parameters"],
            "status": ["run", "wait_seconds"],
            "diff": ["run", "offset"],
            "steer": ["run", "note"],
        }
        for name, reason in {**reasons, str(code): "no recipe", "../recipes/code": "no recipe"}.items():
            assert reason in agent.call("start_run", recipe=name, message="Go", fails=True)
        for setting in ("outdated_tests: [a.py]", "test_command: 'true'"):
            message = f"---\n{setting}\n---\nGo"
            assert "only scope" in agent.call("start_run", recipe="allowed", message=message, fails=True)
        agent.call("validate", path="code")
        agent.call("start_run", recipe="allowed", message="Go")
        assert "PROVEN" in agent.call("status", wait_seconds=50)

        settings = project.write(".mini-ork/config/project.yaml", {"sandbox": {"write": [str(tmp_path)]}})
        assert "project.yaml has changed" in agent.call("start_run", recipe="allowed", message="Go", fails=True)
        assert "project.yaml has changed" in agent.call("verify", fails=True)
        project.git("switch", "-c", "other")
        project.git("add", "-f", str(settings))
        project.git("commit", "-m", "Widen the sandbox")
        settings.unlink()
        assert "never had" in agent.call("verify", base="HEAD", fails=True)
    assert not mark.exists()


def test_the_skills_example_is_valid_and_its_run_is_proven(tmp_path):
    files = {"lib.py": "def double(legacy):\n    return legacy * 2\n", "test_lib.py": TEST}
    project = Project(tmp_path / "project", {**LIB, **files})
    for _ in range(2):
        assert project.cli("skill", "--install", ".claude/skills").returncode == 0
    installed = project.path / ".claude/skills/mini-ork-recipes/SKILL.md"
    assert installed.read_text() == project.cli("skill").stdout
    for name, text in re.findall(r"`(recipes/\S+)`\n```\w+\n(.*?)```", installed.read_text(), re.DOTALL):
        project.write(name, text)
    played = project.cli("test", "--strict", "remove-name")
    assert played.returncode == 0, played.stdout
    project.script({"edit": [{"reply": "Done.", "files": {"lib.py": "def double(n):\n    return n * 2\n"}}]})
    with connected(project) as agent:
        assert agent.call("validate", path="remove-name") == "1 recipe, 0 findings"
        agent.call("start_run", recipe="remove-name", parameters={"old": "legacy"})
        assert "published PROVEN" in agent.call("status", wait_seconds=50)
        workflow = project.path / "recipes/remove-name/workflow.yaml"
        workflow.write_text(workflow.read_text().replace("to: publish", "to: pubilsh"))
        assert 'did you mean "publish"' in agent.call("validate")
    installed.write_text("My own words.\n")
    assert project.cli("skill", "--install", ".claude/skills").returncode == 2
    assert installed.read_text() == "My own words.\n"


@pytest.mark.heavy
@pytest.mark.skipif(not CLIS, reason="MINI_ORK_TEST_CLIS names the folder that the agent CLIs were installed in")
def test_claude_code_finds_the_skill_verifies_and_starts_a_run_that_outlives_it(tmp_path):
    project = Project(tmp_path / "project", LIB)
    go = waiting_recipe(project)
    settings = {"test": "python3 -m pytest", "sandbox": {"read": [str(go.parent)]}}
    project.write(".mini-ork/config/project.yaml", settings)
    project.cli("skill", "--install", ".claude/skills")
    project.write(".git/info/exclude", ".claude\nrecipes\n")
    project.write("lib.py", "def double(n):\n    return n * 2\n")
    project.write("test_lib.py", TEST)
    calls = {
        "list_recipes": {},
        "validate": {"path": "job"},
        "verify": {},
        "start_run": {"recipe": "job", "parameters": {"lines": 3}},
        "steer": {"run": "last", "note": "Count up."},
        "diff": {},
        "status": {},
    }
    turns = [[f"mcp__mini-ork__{tool}", arguments] for tool, arguments in calls.items()]
    script, log = project.write(tmp_path / "script.json", {"Check my work": [*turns, "Done."]}), tmp_path / "log"
    servers = {"mcpServers": {"mini-ork": {"command": MINI_ORK[0], "args": [*MINI_ORK[1:], "mcp"]}}}
    (tmp_path / "home").mkdir()
    env = {
        "PATH": f"{Path(sys.executable).parent}:{Path(shutil.which('node')).parent}:/usr/bin:/bin",
        "HOME": str(tmp_path / "home"),
        "XDG_STATE_HOME": os.environ["XDG_STATE_HOME"],
        "ANTHROPIC_API_KEY": agent_server.KEY,
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{agent_server.PORT}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    apart = ["unshare", "-n" if os.geteuid() == 0 else "-rn", sys.executable, agent_server.__file__, script, log]
    claude = [f"{CLIS}/node_modules/.bin/claude", "-p", "Check my work", "--model=m", "--permission-mode=default"]
    claude += ["--allowedTools=mcp__mini-ork", f"--mcp-config={json.dumps(servers)}"]
    done = subprocess.run([*apart, *claude], cwd=project.path, env=env, input=b"", capture_output=True, timeout=120)
    assert done.stdout.strip() == b"Done.", done
    sent = json.loads(log.read_text().splitlines()[-1])["body"]
    for words in ("mini-ork-recipes", "code-fix: ", "1 recipe, ", "PROVEN: Shown", "noted", "job running"):
        assert words in sent
    go.touch()
    wait_for(lambda: project.sql("SELECT 1 FROM task_runs WHERE recipe = 'job' AND verdict = 'PROVEN'"))
