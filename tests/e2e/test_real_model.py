"""code-fix with a small real model as its implementer. It may fail to fix a bug, but the verdict must be true."""

import json
import subprocess
import sys
from itertools import cycle

import pytest

from mini_ork.dispatch.providers import Failure, Message, ToolCall, dispatch
from mini_ork.dispatch.tools.toolset import toolset_for
from support.lanes import lane, request_in
from support.local_model import KEY, local_model
from support.projects import Project, chain, node

pytestmark = pytest.mark.heavy

KINDS = ("openai-chat", "anthropic", "openai-responses")
BUGS = {
    "add": ("def add(a, b):\n    return a - b\n", "add(2, 3) == 5", "add subtracts. It must return a + b."),
    "even": ("def is_even(n):\n    return n % 2 == 1\n", "is_even(4)", "is_even is inverted. Compare with 0."),
    "last": ("def last(items):\n    return items[0]\n", "last([1, 2]) == 2", "last must return the last item."),
    "biggest": ("def biggest(items):\n    return min(items)\n", "biggest([1, 7]) == 7", "biggest must use max."),
    "shout": ("def shout(text):\n    return text.lower()\n", "shout('a') == 'A'", "shout must return upper case."),
}


@pytest.fixture(scope="module")
def model():
    with local_model() as url:
        yield url


def real_lane(kind, url):
    entry = {"kind": kind, "base_url": f"{url}/v1", "model": "smol", "api_key_env": "LOCAL_KEY", "max_tokens": 200}
    return entry | {"price": {"input": 0, "output": 0}, "params": {"temperature": 0}}


@pytest.mark.parametrize("kind", KINDS)
def test_the_servers_own_errors_are_understood(tmp_path, model, kind):
    project = Project(tmp_path / "project")
    project.lane(real_lane(kind, model))
    project.recipe([node("researcher")])
    assert project.run(env={"LOCAL_KEY": "wrong"}).cause["reason"] == "provider_auth"
    ran = project.run(kickoff="1 2 3 " * 5000, env={"LOCAL_KEY": KEY})
    assert "overflows the context window" in ran.cause["detail"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_review_ends_in_a_verdict(tmp_path, model, kind):
    project = Project(tmp_path / "project")
    project.lane(real_lane(kind, model))
    project.recipe(
        [node("researcher"), node("reviewer")],
        chain("researcher", "reviewer"),
        contract={"source_artifact": "context-researcher.json"},
    )
    ran = project.run(kickoff="Say in five words whether 2 + 2 is 4.", env={"LOCAL_KEY": KEY})
    assert ran.nodes["reviewer"]["finish_reason"] in ("approved", "changes_requested"), ran


@pytest.mark.parametrize("kind", KINDS)
def test_a_final_turn_after_tool_calls_is_accepted(tmp_path, model, kind, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", KEY)
    turns = (Message("assistant", "", (ToolCall("a", "list", "{}"),)), Message("tool", "lib.py", call_id="a"))
    schema = {
        "type": "object",
        "properties": {"ok": {"type": "boolean"}},
        "required": ["ok"],
        "additionalProperties": False,
    }
    request = request_in(tmp_path, messages=(*turns, Message("user", "Say yes.")), schema=schema, must_answer=True)
    result = dispatch(
        request._replace(toolset=toolset_for(request), timeout=120), lane(tmp_path, **real_lane(kind, model))
    )
    if kind == "openai-chat":
        assert list(json.loads(result.text)) == ["ok"], result.error
    # llama.cpp's Messages endpoint takes the schema without enforcing it, so the model may run on to the limit.
    assert result.failure in (None, Failure.LENGTH), result.error
    assert result.usage.output_tokens


@pytest.mark.parametrize(("bug", "kind"), list(zip(BUGS, cycle(KINDS))))
def test_the_verdict_agrees_with_running_the_tests(tmp_path, model, bug, kind):
    source, check, task = BUGS[bug]
    test = f"from lib import *\n\n\ndef test_it():\n    assert {check}\n"
    project = Project(tmp_path / "project", {"lib.py": source, "test_lib.py": test, ".gitignore": "/.mini-ork\n"})
    replies = {"planner": [{"reply": {"objective": task}}], "reviewer": [{"reply": {"verdict": "approve"}}]}
    project.script(replies)
    lanes = {"main": {"kind": "scripted", "script": "replies.json"}, "worker": real_lane(kind, model)}
    project.write(".mini-ork/config/providers.yaml", {"providers": lanes})
    ran = project.run(recipe="code-fix", kickoff=f"Fix lib.py: {task}", env={"LOCAL_KEY": KEY})
    print(f"{bug}: {ran.verdict} after {ran.attempts['implementer']} rounds ({ran.cause and ran.cause['reason']})")
    assert project.sql("SELECT count(*) FROM costs WHERE lane = 'worker' AND output_tokens > 0")[0][0]
    if ran.text("artifact.patch"):
        project.git("apply", str(ran.dir / "artifact.patch"))
    project.write("test_lib.py", test)
    passes = subprocess.run([sys.executable, "-m", "pytest"], cwd=project.path, capture_output=True).returncode == 0
    assert passes == (ran.verdict == "PROVEN"), ran
