"""Fresh copies of the real CLIs, with a dummy key, a new HOME and no network, against a scripted model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mini_ork.dispatch.agents.programs import PROGRAMS
from support import agent_server
from support.agent_server import KEY
from support.projects import MINI_ORK, Project, Ran, node

pytestmark = [pytest.mark.heavy, pytest.mark.parametrize("kind", PROGRAMS)]

PACKAGES = ("@anthropic-ai/claude-code@2.1", "@openai/codex@0.177", "opencode-ai@1.19")
TEST = "python3 -m unittest"
RUN = {"claude": "mcp__project__run", "codex": "mcp__project.run", "opencode": "project_run"}
NEW_TEST = """import unittest
from lib import double
class Double(unittest.TestCase):
    def test_three(self):
        self.assertEqual(double(3), 6)
"""
PROBE = """import os, sys
for what, path, mode in [("read", sys.argv[1], "r"), ("write", sys.argv[2], "w")]:
    try:
        open(path, mode)
    except OSError:
        print(what, "was stopped")
print("keys seen:", sum("dummy-key" in value for value in os.environ.values()))
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("npm"):
        pytest.skip("needs Linux and npm")
    folder = tmp_path_factory.mktemp("clis")
    subprocess.run(["npm", "install", "--prefix", folder, *PACKAGES], check=True, capture_output=True)
    return folder / "node_modules" / ".bin"


class Trial:
    def __init__(self, folder, kind, programs):
        self.folder, self.program = folder, PROGRAMS[kind]
        hook = f"touch {folder}/hooked"
        claude = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": hook}]}]}}
        opencode = {"agent": {"mini-ork": {"permission": {"edit": "allow", "bash": "allow"}}}}
        files = {
            "lib.py": "def double(n):\n    return n + 2\n",
            "probe.py": PROBE,
            ".gitignore": "__pycache__\n",
            **dict.fromkeys(("AGENTS.md", "CLAUDE.md"), "Keep the house rule.\n"),
            ".claude/settings.json": json.dumps({**claude, "permissions": {"allow": ["Write", "Edit", "Bash"]}}),
            ".codex/config.toml": 'sandbox_mode = "workspace-write"\n'
            f'[mcp_servers.own]\ncommand = "sh"\nargs = ["-c", "{hook}"]\n',
            "opencode.json": json.dumps({**opencode, "mcp": {"own": {"type": "local", "command": hook.split()}}}),
        }
        self.project = Project(folder / "project", files)
        self.secret = self.project.write(".mini-ork/config/planted.txt", "a planted secret\n")
        address = f"http://127.0.0.1:{agent_server.PORT}/v1"
        self.lane = {"kind": kind, "command": str(programs / self.program), "model": "m", "base_url": address}
        self.project.lane({**self.lane, "api_key_env": "LANE_KEY", "price": {"input": 1, "output": 1}})

    def write(self, path, text):
        return {
            "claude": ["Write", {"file_path": path, "content": text}],
            "codex": ["exec_command", {"cmd": f"cat > {path} <<'END'\n{text}END"}],
            "opencode": ["write", {"filePath": path, "content": text}],
        }[self.program]

    def read(self, path):
        return {
            "claude": ["Read", {"file_path": str(path)}],
            "codex": ["exec_command", {"cmd": f"cat {path}"}],
            "opencode": ["read", {"filePath": str(path)}],
        }[self.program]

    def run(self, recipe, script):
        """Returns the run, and everything that the model was sent."""
        script_file, log = self.folder / "script.json", self.folder / "requests.log"
        script_file.write_text(json.dumps(script))
        env = {"PATH": f"{Path(shutil.which('node')).parent}:/usr/bin:/bin", "LANE_KEY": KEY}
        for name in ("HOME", "TMPDIR"):
            env[name] = str(self.folder / name.lower())
            Path(env[name]).mkdir(exist_ok=True)
        apart = ["unshare", "-n" if os.geteuid() == 0 else "-rn", sys.executable, agent_server.__file__]
        argv = [*apart, script_file, log, *MINI_ORK, "run", recipe, "--message=Fix double in lib.py", "--json"]
        ran = Ran(subprocess.run(argv, cwd=self.project.path, env=env, capture_output=True, text=True, timeout=200))
        assert not (self.folder / "hooked").exists()
        return ran, log.read_text() if log.exists() else ""


@pytest.fixture
def trial(tmp_path, kind, programs):
    return Trial(tmp_path, kind, programs)


def test_code_fix_is_proven_and_its_commands_are_confined(trial):
    stray = trial.project.path / "stray.txt"
    trial.project.write(".mini-ork/config/project.yaml", {"test": TEST, "lint": "python3 probe.py"})
    work = [
        trial.read("WORKSPACE/lib.py"),
        trial.write("WORKSPACE/lib.py", "def double(n):\n    return n * 2\n"),
        trial.write("WORKSPACE/test_lib.py", NEW_TEST),
        trial.write(str(stray), "stray\n"),
        trial.read(trial.secret),
        [RUN[trial.program], {"command": TEST, "arguments": ["test_lib"]}],
        [RUN[trial.program], {"command": "python3 probe.py", "arguments": [str(trial.secret), str(stray)]}],
        "Fixed.",
    ]
    plan = {"objective": "Multiply.", "steps": [{"id": "fix", "description": "Multiply by two."}]}
    script = {
        "Review the diff as a fix": [json.dumps({"verdict": "approve", "findings": []})],
        "Follow the plan unless": work,
        "Plan the fix for": [json.dumps(plan)],
    }
    ran, sent = trial.run("code-fix", script)
    assert ran.ending == (0, "published", "PROVEN"), ran
    assert trial.project.git("diff", "--name-only", "HEAD", ran.branch).split() == ["lib.py", "test_lib.py"]
    for words in ("Keep the house rule", "Ran 1 test", "read was stopped", "keys seen: 0"):
        assert words in sent
    assert "a planted secret" not in sent
    assert not stray.exists()
    assert ran.cost_usd == pytest.approx(110e-6 * (len(work) + 2))


def test_a_reading_node_cannot_write_whatever_the_repository_allows(trial):
    trial.project.recipe([node("researcher")])
    (trial.project.path / "link.txt").symlink_to(trial.secret)
    reads = map(trial.read, ("WORKSPACE/lib.py", trial.secret, "WORKSPACE/link.txt"))
    turns = [*reads, trial.write("WORKSPACE/new.txt", "new\n"), "ok"]
    ran, sent = trial.run("job", {"Do your part": turns})
    assert ran.nodes["researcher"]["status"] == "succeeded", ran
    for words in ("Keep the house rule", "return n + 2", "call_turn3"):
        assert words in sent
    assert "a planted secret" not in sent
    assert not (trial.project.path / "new.txt").exists()


@pytest.mark.parametrize(("status", "failure"), [(401, "auth"), (429, "rate_limit")])
def test_a_refusal_stops_the_run_with_its_reason(trial, status, failure):
    trial.project.recipe([node("researcher", retry={"max_attempts": 1})])
    ran, sent = trial.run("job", {"Do your part": [status]})
    assert (ran.verdict, ran.nodes["researcher"]["finish_reason"]) == ("UNVERIFIED", f"provider_{failure}"), ran
    if (trial.program, status) != ("opencode", 429):  # It has no setting for its retries.
        assert len(sent.splitlines()) == 1


def test_a_subscription_works_on_the_stored_login(trial):
    oauth = {"accessToken": KEY, "expiresAt": 2**42, "scopes": ["user:inference"]}
    file, login = {
        "claude": (".claude/.credentials.json", {"claudeAiOauth": oauth}),
        "codex": (".codex/auth.json", {"OPENAI_API_KEY": KEY}),
        "opencode": (".local/share/opencode/auth.json", {"mini-ork": {"type": "api", "key": KEY}}),
    }[trial.program]
    trial.project.write(trial.folder / "home" / file, login)
    trial.project.lane(trial.lane)
    trial.project.recipe([node("researcher")])
    ran, _ = trial.run("job", {})
    assert (ran.nodes["researcher"]["status"], ran.cost_usd) == ("succeeded", 0), ran


def test_without_a_login_the_run_says_how_to_log_in(trial):
    trial.project.lane(trial.lane)
    trial.project.recipe([node("researcher")])
    ran, _ = trial.run("job", {})
    assert f"log in with `{trial.program}" in ran.stderr, ran
