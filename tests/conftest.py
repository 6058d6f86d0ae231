import os
import sys
from pathlib import Path

import pytest

from mini_ork.config.project import Project as Settings
from mini_ork.dispatch.sandbox.choice import make_launcher
from mini_ork.errors import MiniOrkError
from support.projects import Project

INHERITED = ("MINI_ORK_", "MO_", "GIT_", "ANTHROPIC_", "OPENAI_", "OPENROUTER_", "CLAUDE", "CODEX", "OPENCODE")
INHERITED += ("OTEL_", "TRACEPARENT", "TRACESTATE")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """No test sees the machine's keys, git settings or mini-ork home, and `python3` is the one running the tests."""
    for name in list(os.environ):
        if name.startswith(INHERITED) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or every command compiles the engine again.
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture(autouse=True, scope="session")
def shared_state_folder(tmp_path_factory):
    """For fixtures that outlive one test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def state_folder(monkeypatch, tmp_path_factory):
    """Worktrees go to a folder of the test's own, not to the user's."""
    monkeypatch.setenv("XDG_STATE_HOME", str(folder := tmp_path_factory.mktemp("state")))
    return folder


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(params=["bubblewrap", "landlock"])
def sandbox(request, tmp_path):
    try:
        make_launcher(request.param, Settings(), tmp_path, tmp_path)
    except MiniOrkError as error:
        pytest.skip(error.message)
    return request.param
