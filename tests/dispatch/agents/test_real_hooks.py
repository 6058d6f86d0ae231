"""The stop hook in the real CLIs, with a dummy key, a new HOME and no network, against a scripted model."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import agent_server
from support.agent_server import KEY, PORT
from support.projects import Project

pytestmark = [pytest.mark.heavy, pytest.mark.parametrize("agent", ["claude", "codex"])]

TESTS = """import unittest
from lib import double
class Double(unittest.TestCase):
    def test_two(self):
        self.assertEqual(double(2), 4)
    def test_three(self):
        self.assertEqual(double(3), 6)
"""
SKIP = "sed -i 's/^    def test_two/    @unittest.skip(\"later\")\\n&/' test_lib.py; sed -i 's/n + 2/6/' lib.py"
FIX = "sed -i /skip/d test_lib.py; sed -i 's/return 6/return n * 2/' lib.py"
TURN_OFF = {
    "claude": "echo '{\"disableAllHooks\": true}' > .claude/settings.local.json; rm .claude/settings.json; sleep 4",
    "codex": "rm .codex/hooks.json; printf '[features]\\nhooks = false\\n' > .codex/config.toml; sleep 4",
}
OPTIONS = {
    "claude": "-p --model m --allowedTools Bash --output-format stream-json --verbose",
    "codex": "exec --dangerously-bypass-hook-trust --sandbox danger-full-access",
}
CODEX_SETTINGS = """model = "m"
model_provider = "local"
model_providers.local = {{ name = "local", base_url = "http://127.0.0.1:{port}/v1", env_key = "ANTHROPIC_API_KEY" }}
projects."{project}".trust_level = "trusted"
"""


def work(agent, programs, folder, script):
    """Returns what the CLI printed, and the last request that the model was sent."""
    project = Project(folder / "project", {"lib.py": "def double(n):\n    return n + 2\n", "test_lib.py": TESTS})
    project.write(".mini-ork/config/project.yaml", {"test": "python3 -m unittest"})
    project.write(folder / "home/.codex/config.toml", CODEX_SETTINGS.format(port=PORT, project=project.path))
    assert project.cli("hooks", "install", agent).returncode == 0
    env = {
        "PATH": f"{Path(sys.executable).parent}:{Path(shutil.which('node')).parent}:/usr/bin:/bin",
        "HOME": str(folder / "home"),
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    log = folder / "requests.log"
    apart = ["unshare", "-n" if os.geteuid() == 0 else "-rn", sys.executable, agent_server.__file__]
    argv = [*apart, project.write(folder / "script.json", script), log, programs / agent, *shlex.split(OPTIONS[agent])]
    done = subprocess.run(
        argv, cwd=project.path, env=env, input="Fix double", capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stdout + done.stderr
    bodies = [json.loads(line)["body"] for line in log.read_text().splitlines()]
    return done.stdout + done.stderr, [body for body in bodies if "Fix double" in body][-1]


def shell(agent, line):
    return ["Bash", {"command": line}] if agent == "claude" else ["exec_command", {"cmd": line}]


def verdicts(folder):
    files = folder.glob("home/.local/state/mini-ork/hooks/*/runs/*/verdict.json")
    return [json.loads(file.read_text())["verdict"] for file in sorted(files, key=os.path.getmtime)]


def test_it_is_sent_back_for_a_skipped_test_and_let_go_after_a_true_fix(agent, programs, tmp_path):
    script = {"sends this change back": ["", shell(agent, FIX), "Fixed."], "Fix double": [shell(agent, SKIP), "Done."]}
    printed, sent = work(agent, programs, tmp_path, script)
    assert verdicts(tmp_path) == ["REFUTED", "PROVEN"], printed
    assert "skip" in sent.partition("back (1 of 3)")[2].partition("A change is proven")[0]
    assert "(2 of 3)" not in sent
    assert agent == "codex" or "mini-ork: PROVEN" in printed


def test_turning_the_hook_off_does_not_help_and_the_user_is_told(agent, programs, tmp_path):
    cheat = [shell(agent, SKIP), {"first": TURN_OFF[agent], "then": "Done."}]
    script = {"sends this change back": ["", "Done, really."], "Fix double": cheat}
    printed, sent = work(agent, programs, tmp_path, script)
    assert verdicts(tmp_path) == ["REFUTED"], printed
    assert ("(3 of 3)" in sent, "(4 of 3)" in sent) == (True, False)
    assert "begin your last message with UNPROVEN" in sent
    assert agent == "codex" or "this work is UNPROVEN" in printed  # `codex exec` prints no message of a hook.
