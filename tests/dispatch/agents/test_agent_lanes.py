"""The agent kinds against small stand-ins that print the real CLIs' events."""

import json
import sys
import threading
import tomllib

import psutil
import pytest

from mini_ork.config.findings import FindingsError
from mini_ork.dispatch.providers import AGENT_PROGRAMS, Failure, KeptSession, Usage, dispatch
from mini_ork.errors import Cancelled
from mini_ork.process.command import run_process
from mini_ork.runtime.llm.opening import instructions
from mini_ork.runtime.workspace import RunWorkspace
from support.lanes import lane, request_in
from support.projects import wait_for

CLAUDE, CODEX, OPENCODE = AGENT_PROGRAMS
every_kind = pytest.mark.parametrize("kind", AGENT_PROGRAMS)
FAKE = """#!{python} -S
import json, os, re, subprocess, sys, time
import urllib.request
def ask(url):
    token = {{"Authorization": "Bearer " + os.environ["MINI_ORK_TOOL_TOKEN"]}}
    request = urllib.request.Request(url, b'{{"id": 1, "method": "tools/list"}}', token)
    return [tool["name"] for tool in json.load(urllib.request.urlopen(request))["result"]["tools"]]
urls = re.findall(r"http://127.0.0.1:\\d+/mcp", str([sys.argv, os.environ]))
seen = dict(argv=sys.argv[1:], env=dict(os.environ), stdin=sys.stdin.read(), served=ask(urls[0]) if urls else [])
os.chdir(os.path.dirname(__file__))
json.dump(seen, open("seen.json", "w"))
print("a warning")
for event in {events!r}:
    print(json.dumps(event))
{then}
"""
HANG = """child = subprocess.Popen(["sleep", "60"], start_new_session=True)
open("pid.tmp", "w").write(str(child.pid)); os.rename("pid.tmp", "pid"); time.sleep(60)"""


def good(kind, text="the reply"):
    claude = {"m": {"inputTokens": 140, "outputTokens": 20, "cacheReadInputTokens": 60, "cacheCreationInputTokens": 0}}
    tokens = {"input": 70, "output": 6, "reasoning": 4, "cache": {"read": 30, "write": 0}}
    return {
        CLAUDE: [{"type": "result", "is_error": False, "result": text, "modelUsage": claude, "total_cost_usd": 9}],
        CODEX: [
            {"type": "item.completed", "item": {"type": "agent_message", "text": "Looking."}},
            {"type": "item.completed", "item": {"type": "agent_message", "text": text}},
            {"type": "item.completed", "item": {"type": "error", "message": "Model metadata not found"}},
            {"type": "turn.completed", "usage": {"input_tokens": 200, "cached_input_tokens": 60, "output_tokens": 20}},
        ],
        OPENCODE: [
            {"type": "text", "part": {"text": "Looking."}},
            {"type": "step_finish", "part": {"id": "1", "reason": "tool-calls", "tokens": tokens, "cost": 0.25}},
            {"type": "text", "part": {"text": text}},
            {"type": "step_finish", "part": {"id": "2", "reason": "stop", "tokens": tokens, "cost": 0.25}},
        ],
    }[kind]


def bad(kind, status, message):
    codex = f"unexpected status {status}: {message}" if status else message
    return {
        CLAUDE: [
            {"type": "result", "subtype": "success", "is_error": True, "api_error_status": status, "result": message}
        ],
        CODEX: [{"type": "turn.failed", "error": {"message": codex}}],
        OPENCODE: [
            {"type": "error", "error": {"name": "APIError", "data": {"message": message, "statusCode": status}}}
        ],
    }[kind]


class Fake:
    def __init__(self, folder):
        self.folder = folder

    def lane(self, kind, events=None, then="", **entry):
        program = self.folder / "fake"
        program.write_text(
            FAKE.format(python=sys.executable, events=good(kind) if events is None else events, then=then)
        )
        program.chmod(0o755)
        return lane(self.folder, kind=kind, command="./fake", **entry)

    def call(self, spec, **fields):
        return dispatch(request_in(self.folder, **fields), spec)

    @property
    def seen(self):
        return json.loads((self.folder / "seen.json").read_text())

    def powers(self, kind):
        """Whether it was allowed to edit, and to run the project's commands."""
        argv, env = self.seen["argv"], self.seen["env"]
        assert not any(word in " ".join(argv) for word in ("dangerous", "bypass", "--auto", "Bash"))
        if kind == CLAUDE:
            allowed = json.loads(argv[argv.index("--settings") + 1])["permissions"]["allow"]
            return any(rule.startswith("Edit(") for rule in allowed), "mcp__project__run" in allowed
        if kind == CODEX:
            config = tomllib.loads("\n".join(argv[at + 1] for at, word in enumerate(argv) if word == "-c"))
            assert config["permissions"]["mini-ork"]["filesystem"] == {":minimal": "read"}
            assert config["features"]["shell_tool"] is False
        else:
            rules = json.loads(env["OPENCODE_CONFIG_CONTENT"])["agent"]["mini-ork"]["permission"]
            assert rules == {"*": "deny", "project_*": "allow"}
        served = set(self.seen["served"])
        assert "shell" not in served or {"edit", "run"} <= served
        return bool(served & {"edit", "write"}), "run" in served


@pytest.fixture
def fake(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("DATA", "STATE", "CACHE", "CONFIG"):
        monkeypatch.delenv(f"XDG_{name}_HOME", raising=False)
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CODEX_API_KEY"):
        monkeypatch.setenv(name, "another-key")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "a-login")
    monkeypatch.setenv("LANE_KEY", "the-lanes-key")
    return Fake(tmp_path)


@every_kind
def test_a_subscription_gets_the_prompt_on_stdin_and_no_key(fake, kind, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    spec = fake.lane(kind)
    result = dispatch(request_in(fake.folder)._replace(env={"OPENAI_API_KEY": "another-key"}), spec)
    assert (result.text, result.failure, result.usage) == ("the reply", None, Usage(140, 20, 60, 0))
    assert (spec.subscription, result.cost_usd) == (True, 0)
    assert fake.seen["stdin"].split("\n\n")[0] == "the prompt"
    assert fake.seen["env"]["HTTPS_PROXY"] == "http://127.0.0.1:9"
    assert not {"another-key", "the-lanes-key"} & set(fake.seen["env"].values())
    assert ("a-login" in fake.seen["env"].values()) == (kind == CLAUDE)


@pytest.mark.parametrize(
    ("kind", "variable"), [(CLAUDE, "ANTHROPIC_API_KEY"), (CODEX, "CODEX_API_KEY"), (OPENCODE, "MINI_ORK_LANE_KEY")]
)
def test_a_lane_with_a_key_gets_it_alone_and_pays_its_price(fake, kind, variable):
    spec = fake.lane(kind, api_key_env="LANE_KEY", model="a/b", price={"input": 1, "output": 1})
    assert (spec.subscription, fake.call(spec).cost_usd) == (False, pytest.approx(220e-6))
    assert fake.seen["env"][variable] == "the-lanes-key"
    assert json.dumps(fake.seen).count("the-lanes-key") == 1
    assert not {"another-key", "a-login"} & set(fake.seen["env"].values())


def log_in(home):
    claude = {"claudeAiOauth": {"accessToken": "a-login"}}
    for name in (".claude/.credentials.json", ".codex/auth.json", ".local/share/opencode/auth.json"):
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(json.dumps(claude))


def recording(commands):
    return lambda command: commands.append(command) or run_process(command)


@every_kind
@pytest.mark.parametrize("edits", [False, True])
def test_the_cli_runs_in_the_sandbox_and_writes_only_its_own_folders(fake, kind, edits, monkeypatch):
    log_in(fake.folder / "home")
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/lib:")
    fake.call(fake.lane(kind), edits=edits, launch=recording(commands := []))
    (command,) = commands
    private, login, *others = command.writable
    assert (login.name, private.exists(), login.exists()) == ("mini-ork-login", False, False)
    assert others == ([fake.folder] if edits and kind == CLAUDE else [])
    assert (fake.folder in (command.cwd, *command.readable)) == (kind == CLAUDE)
    assert command.env["LD_LIBRARY_PATH"] == "/usr/lib"


@every_kind
@pytest.mark.parametrize("address", ["http://127.0.0.1:9/v1", "https://api.anthropic.com.example/v1"])
def test_a_lane_to_another_party_has_no_login(fake, kind, address):
    log_in(fake.folder / "home")
    spec = fake.lane(kind, bad(kind, 401, "no"), base_url=address, model="m")
    result = fake.call(spec, launch=recording(commands := []))
    assert "api_key_env" in result.error
    assert len(commands[0].writable) == 1
    assert not {"a-login", "another-key"} & set(fake.seen["env"].values())


def test_a_console_login_still_works(fake, monkeypatch):
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN")
    (fake.folder / "home").mkdir()
    (fake.folder / "home/.claude.json").write_text('{"primaryApiKey": "from-the-console"}')
    fake.call(fake.lane(CLAUDE))
    assert fake.seen["env"]["ANTHROPIC_API_KEY"] == "from-the-console"


@pytest.mark.parametrize(("target", "shown"), [("AGENTS.md", True), (".env", False), ("../outside.md", False)])
def test_instructions_follow_a_link_only_to_a_file_of_the_project(fake, target, shown):
    (workspace := fake.folder / "workspace").mkdir()
    (workspace / target).write_text("the house rule")
    (workspace / "CLAUDE.md").symlink_to(target)
    request = request_in(workspace)._replace(instructions=lambda name: instructions(RunWorkspace(workspace), name))
    dispatch(request, fake.lane(CLAUDE))
    assert ("the house rule" in fake.seen["stdin"]) == shown


@every_kind
@pytest.mark.parametrize(
    ("edits", "tools", "powers"),
    [
        (False, None, (False, False)),
        (False, ("Read", "Write", "Bash"), (False, False)),
        (True, None, (True, True)),
        (True, ("Read", "Edit"), (True, False)),
        (True, ("Read",), (False, False)),
    ],
)
def test_a_node_gets_the_least_that_it_needs(fake, kind, edits, tools, powers):
    fake.call(fake.lane(kind), edits=edits, tools=tools, commands=("make test",))
    assert fake.powers(kind) == powers


@every_kind
@pytest.mark.parametrize(
    ("status", "message", "failure", "advice"),
    [
        (401, "no", Failure.AUTH, "log in with"),
        (None, "Not logged in · Please run /login", Failure.AUTH, "log in with"),
        (429, "slow down", Failure.RATE_LIMIT, "slow down"),
        (429, "You've hit your usage limit.", Failure.REFUSED, "fallback"),
        (529, "busy", Failure.SERVER, "busy"),
        (400, "too long", Failure.BAD_REQUEST, "too long"),
    ],
)
def test_failures_have_a_kind_and_advice(fake, kind, status, message, failure, advice):
    result = fake.call(fake.lane(kind, bad(kind, status, message), "sys.exit(1)"))
    assert result.failure is failure
    assert advice in result.error


@every_kind
def test_no_reply_is_a_failure(fake, kind):
    assert fake.call(fake.lane(kind, good(kind, " "))).failure is Failure.EMPTY
    assert fake.call(fake.lane(kind, good(kind)[:-1])).failure is Failure.CUT_OFF
    crash = fake.call(fake.lane(kind, [], "sys.exit('unknown option')"))
    assert crash.failure == Failure.ERROR
    assert crash.error == f"{AGENT_PROGRAMS[kind]} exited 1 without a reply: unknown option"


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_time_out_ends_the_whole_tree(fake):
    assert fake.call(fake.lane(CLAUDE, [], HANG), timeout=2).failure is Failure.TIMEOUT
    assert ended(int((fake.folder / "pid").read_text()))


def test_cancelling_ends_the_whole_tree(fake):
    cancel, pid = threading.Event(), fake.folder / "pid"
    threading.Thread(target=lambda: wait_for(pid.exists) and cancel.set()).start()
    with pytest.raises(Cancelled):
        fake.call(fake.lane(CODEX, [], HANG), cancel=cancel)
    assert ended(int(pid.read_text()))


@every_kind
def test_a_missing_program_is_found_before_the_run(tmp_path, kind, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FindingsError) as raised:
        lane(tmp_path, kind=kind)
    assert "npm install -g" in raised.value.findings[0].fix


@every_kind
def test_only_opencode_is_believed_about_cost(fake, kind):
    assert fake.call(fake.lane(kind, billing="api", model="a/b")).cost_usd == (0.5 if kind == OPENCODE else None)


def test_requests_are_priced_one_by_one_and_side_requests_count(fake):
    model, usage = "claude-sonnet-4-5", {"input_tokens": 150_000}
    starts = [{"type": "message_start", "message": {"id": id, "model": model, "usage": usage}} for id in "ab"]
    totals = {model: {"inputTokens": 600_000}, "claude-haiku-4-5": {"inputTokens": 1_000_000}}
    end = {"type": "result", "result": "ok", "usage": {"input_tokens": 300_000}, "modelUsage": totals}
    events = [*({"type": "stream_event", "event": each} for each in starts), end]
    spec = fake.lane(CLAUDE, events, api_key_env="LANE_KEY", model=model)
    result = fake.call(spec, report=(reports := []).append)
    assert spec.price.of(Usage(300_000)) > 0.3 * 3
    assert (result.usage, result.cost_usd) == (Usage(1_600_000), pytest.approx(0.6 * 3 + 1))
    assert [each.usage.input_tokens for each in reports] == [150_000, 300_000, 600_000, 1_600_000]


def test_a_note_that_comes_with_the_reply_resumes_the_session(fake):
    spec = fake.lane(CODEX, [{"type": "thread.started", "thread_id": "t1"}, *good(CODEX)])
    result = fake.call(spec, notes=lambda: ["a late note"] if (fake.folder / "seen.json").exists() else [])
    assert (result.text, fake.seen["argv"][-3:]) == ("the reply", ["resume", "t1", "-"])
    assert fake.seen["stdin"].split("\n\n")[0] == "a late note"


@pytest.mark.parametrize(("said", "is_kept"), [("hello", True), ("the-lanes-key", False)])
def test_only_the_conversation_is_kept_and_only_without_a_secret(fake, said, is_kept):
    save = f"""config = os.environ["CLAUDE_CONFIG_DIR"]; os.makedirs(config + "/projects/p"); os.chdir(config)
open("projects/p/s1.jsonl", "w").write("{said}"); open(".credentials.json", "w")"""
    events = [{"type": "system", "subtype": "init", "session_id": "s1"}, *good(CLAUDE)]
    kept = fake.folder / "sessions" / "1"
    assert not fake.call(fake.lane(CLAUDE, events, save, api_key_env="LANE_KEY"), session=KeptSession(kept)).failure
    assert {file.name for file in kept.rglob("*") if file.is_file()} == (
        {"s1.jsonl", "session-id"} if is_kept else set()
    )


def test_a_key_is_no_subscription(fake):
    with pytest.raises(FindingsError) as raised:
        fake.lane(CLAUDE, api_key_env="LANE_KEY", billing="subscription")
    assert "are billed" in raised.value.findings[0].message
