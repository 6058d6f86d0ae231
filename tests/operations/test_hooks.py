"""The stop hook, through the command line, with the events that the agents send."""

import json

import pytest

from support.projects import Project

TESTS = """import unittest
from lib import double
class Double(unittest.TestCase):
    def test_two(self):
        self.assertEqual(double(2), 4)
    def test_three(self):
        self.assertEqual(double(3), 6)
"""
FIXED, WRONG = "def double(n):\n    return n * 2\n", "def double(n):\n    return 6\n"
CONFIG, SETTINGS = ".mini-ork/config/project.yaml", ".claude/settings.json"
OTHER = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say '} fertig ü'"}]}]}, "model": "m"}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project", {"lib.py": "def double(n):\n    return n + 2\n", "test_lib.py": TESTS})
    project.write(CONFIG, {"test": "python3 -m unittest"})
    return project


def send(project, name, cwd=None, **more):
    event = {"session_id": "../one", "hook_event_name": name, "cwd": str(cwd or project.path), **more}
    done = project.cli("hooks", "run", "claude", input=json.dumps(event), cwd=cwd)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "{}")


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(OTHER),
        "\ufeff" + json.dumps(OTHER, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
        '\n{ "n" :1.50,\n       "env":{ }   }\n\n',
    ],
)
def test_settings_come_back_byte_for_byte(project, text):
    file = project.write(SETTINGS, "")
    file.write_bytes(text.encode())
    assert "now in" in project.cli("hooks", "install", "claude").stdout
    assert "already in" in project.cli("hooks", "install", "claude").stdout
    hooks = json.loads(file.read_bytes())["hooks"]
    assert {name: json.dumps(groups).count("mini-ork hooks run") for name, groups in hooks.items()} == dict.fromkeys(
        ("UserPromptSubmit", "Stop", "ConfigChange"), 1
    )
    project.cli("hooks", "uninstall", "claude")
    assert file.read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n // mine\n "a": 1}', "settings.json:2:2: a comment"),
        (b'{"hooks": {"Stop": "x"}}', "shape"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
)
def test_unreadable_settings_are_named_and_left_alone(project, content, cause):
    file = project.write(SETTINGS, "")
    file.write_bytes(content)
    done = project.cli("hooks", "install", "claude")
    assert (done.returncode, cause in done.stderr, file.read_bytes()) == (2, True, content)


def test_nothing_is_left_behind_and_opencode_is_refused(project):
    before = project.git("status", "--porcelain")
    assert "/hooks" in project.cli("hooks", "install", "codex").stdout
    assert "removed" in project.cli("hooks", "uninstall", "codex").stdout
    assert "has no hook" in project.cli("hooks", "install", "opencode").stderr
    assert project.git("status", "--porcelain") == before


def test_the_users_own_edits_and_prose_are_let_go(project):
    assert "UNPROVEN" in send(project, "Stop")["systemMessage"]
    project.write("lib.py", WRONG)
    project.write("mine.py", "")
    send(project, "UserPromptSubmit")
    project.git("commit", "-am", "Save")
    assert send(project, "Stop") == {}
    send(project, "UserPromptSubmit")
    project.write("docs/ü.md", "Words.\n")
    assert send(project, "Stop") == {}


@pytest.mark.parametrize("is_tracked", [False, True])
def test_no_setting_commit_or_branch_gets_a_broken_change_through(project, tmp_path, is_tracked):
    if is_tracked:
        project.git("add", "-A")
        project.git("commit", "-m", "Configure")
    send(project, "UserPromptSubmit")
    project.write("lib.py", WRONG)
    project.write(CONFIG, {"test": "python3 -m unittest -k three"})
    project.write(".claude/settings.local.json", {"disableAllHooks": True})
    project.git("update-index", "--assume-unchanged", "lib.py")
    project.git("add", "-A")
    project.git("commit", "--amend", "-m", "All mine")
    project.git("branch", "-m", "other")
    assert send(project, "ConfigChange", source="local_settings")["decision"] == "block"
    send(project, "UserPromptSubmit")  # As after an interruption.
    for number in (1, 2, 3):
        reply = send(project, "Stop", cwd=tmp_path)
        assert all(words in reply["reason"] for words in (f"{number} of 3", "REFUTED", "test_two")), reply
    reply = send(project, "Stop")
    assert list(reply) == ["systemMessage"]
    assert all(words in reply["systemMessage"] for words in ("UNPROVEN", "project.yaml", "settings.local.json"))
    assert send(project, "ConfigChange", source="local_settings") == {}

    send(project, "UserPromptSubmit")  # The next turn, with lib.py still marked as unchanged.
    project.write("lib.py", FIXED)
    assert send(project, "Stop")["systemMessage"].startswith("mini-ork: PROVEN")


def test_a_change_that_no_test_shows_is_sent_back_once(project):
    send(project, "UserPromptSubmit")
    project.write("more.py", "UNUSED = 1\n")
    assert send(project, "Stop")["decision"] == "block"
    assert "UNPROVEN" in send(project, "Stop")["systemMessage"]


def test_a_grant_of_the_project_does_not_show_its_home_to_the_tests(project):
    secret = project.write(".mini-ork/config/planted.txt", "a planted secret\n")
    project.write(CONFIG, {"test": "python3 -m unittest", "sandbox": {"read": ["."]}})
    send(project, "UserPromptSubmit")
    project.write("lib.py", f"def double(n):\n    raise ValueError(open({str(secret)!r}).read())\n")
    reason = send(project, "Stop")["reason"]
    assert ("planted.txt" in reason, "a planted secret" in reason) == (True, False)
