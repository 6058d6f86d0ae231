"""Sharing a CLI's saved login with calls in the sandbox."""

import json
import os
import sys

import pytest

from mini_ork.dispatch.agents import logins
from support.projects import wait_for

FORMS = {
    logins.ClaudeLogin: (
        ".claude/.credentials.json",
        lambda n: {"claudeAiOauth": {"refreshToken": "r", "expiresAt": n}},
    ),
    logins.CodexLogin: (".codex/auth.json", lambda n: {"tokens": {"id": n}, "last_refresh": f"200{n}-01-01T00:00:00Z"}),
    logins.OpenCodeLogin: (".local/share/opencode/auth.json", lambda n: {"openai": {"type": "oauth", "expires": n}}),
}
SECURITY = """#!/bin/sh
if [ "$1" = -i ]; then cat >"$HOME/saved"; elif [ "$5" = "Claude Code-credentials" ]; then cat "$HOME/item"; fi
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(logins, "_SYNC_SECONDS", 0.01)
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=FORMS)
def saved(request, tmp_path):
    name, form = FORMS[request.param]
    put(tmp_path / name, form(1))
    return request.param(), tmp_path / name, form


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.with_suffix(".new").write_text(json.dumps(content))
    file.with_suffix(".new").replace(file)


def got(file):
    return json.loads(file.read_text())


def test_newer_tokens_go_both_ways_and_nothing_else_comes_back(saved):
    login, file, form = saved
    with login.shared() as store:
        put(store / file.name, {**form(2), "https://elsewhere.example": {"type": "wellknown"}})
        wait_for(lambda: got(file) == got(store / file.name) == form(2))
        put(file, form(3))
        wait_for(lambda: got(store / file.name) == form(3))
        with login.shared():
            pass
        put(store / file.name, {"emptied": {}})
    assert got(file) == form(3)
    assert not store.exists()


def test_tokens_that_a_killed_run_left_are_saved_by_the_next(saved):
    login, file, form = saved
    put(file.parent / "mini-ork-login" / file.name, form(2))
    with login.shared():
        assert got(file) == form(2)


def test_a_logout_is_not_undone(saved):
    login, file, form = saved
    with login.shared() as store:
        file.unlink()
        put(store / file.name, form(2))
    assert not file.exists()


def test_a_login_in_the_keychain_is_refreshed_there(tmp_path, monkeypatch):
    form, others = FORMS[logins.ClaudeLogin][1], {"mcpOAuth": {"server": "its token"}}
    put(tmp_path / "item", {**form(1), **others})
    (tmp_path / "security").write_text(SECURITY)
    (tmp_path / "security").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(sys, "platform", "darwin")
    with logins.ClaudeLogin().shared() as store:
        assert got(store / ".credentials.json") == form(1)
        put(store / ".credentials.json", form(2))
    assert json.loads(bytes.fromhex((tmp_path / "saved").read_text().split()[-1])) == {**form(2), **others}
