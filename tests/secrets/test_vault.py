import json
import os
import pty
import stat
import subprocess

import pytest

from mini_ork.secrets.redaction import Redactor
from support.model_server import ModelServer, Reply
from support.projects import MINI_ORK, chain, node

KEY = "planted/key+0f9d8c7b6a"
KEYRING = """\
    import json, pathlib, keyring.backend
    FILE = pathlib.Path(__file__).with_suffix(".json")

    class Ring(keyring.backend.KeyringBackend):
        priority = 1
        def get_password(self, service, name): return json.loads(FILE.read_text()).get(name)
        def set_password(self, service, name, value): FILE.write_text(json.dumps({name: value}))
        def delete_password(self, service, name): FILE.write_text("{}")
"""


def chat(url="http://127.0.0.1:1/v1"):
    price = {"input": 0, "output": 0}
    return {"kind": "openai-chat", "base_url": url, "model": "m", "api_key_env": "LANE_KEY", "price": price}


def listed(project, **options):
    done = project.cli("vault", "list", "--json", **options)
    assert KEY not in done.stdout + done.stderr
    return json.loads(done.stdout)["secrets"]


def holders(home):
    return [
        file.relative_to(home).as_posix()
        for file in home.rglob("*")
        if file.is_file() and KEY.encode() in file.read_bytes()
    ]


def open_to_others(path):
    if not path.stat().st_mode & 0o077:
        return []
    return [file for each in path.iterdir() for file in open_to_others(each)] if path.is_dir() else [path]


def test_a_secret_is_stored_privately_listed_and_removed(project):
    project.lane(chat())
    assert listed(project) == [{"name": "LANE_KEY", "source": None, "lanes": ["main"]}]
    assert project.cli("vault", "set", "LANE_KEY", input=f"\ufeff{KEY}\r\n").returncode == 0
    file = project.home / "secrets/vault.json"
    assert json.loads(file.read_text()) == {"LANE_KEY": KEY}
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file, file.parent)] == [0o600, 0o700]
    assert "secrets" not in project.git("status", "--porcelain", "-uall")
    assert listed(project)[0]["source"] == "file"
    assert listed(project, env={"LANE_KEY": "exported"})[0]["source"] == "environment"
    assert project.cli("vault", "remove", "LANE_KEY").returncode == 0
    assert holders(project.home) == []


def test_the_prompt_does_not_echo(project):
    ours, theirs = pty.openpty()
    command = [*MINI_ORK, "vault", "set", "LANE_KEY"]
    with subprocess.Popen(
        command, cwd=project.path, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    ):
        shown = b""
        while b"LANE_KEY" not in shown:
            shown += os.read(ours, 1000)
        os.write(ours, f"{KEY}\n".encode())
        while b"stored" not in shown:
            shown += os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert KEY.encode() not in shown
    assert holders(project.home) == ["secrets/vault.json"]


@pytest.mark.parametrize("words", [["LANE_KEY", KEY], [f"LANE_KEY={KEY}"]])
def test_a_value_on_the_command_line_is_refused_and_not_repeated(project, words):
    done = project.cli("vault", "set", *words, input="other")
    assert done.returncode == 2
    assert KEY not in done.stdout + done.stderr
    assert not project.home.exists()


def test_a_file_that_others_can_read_is_refused(project):
    project.cli("vault", "set", "LANE_KEY", input=KEY)
    (project.home / "secrets/vault.json").chmod(0o644)
    done = project.cli("vault", "list")
    assert done.returncode == 2
    assert f"chmod 600 {project.home}/secrets/vault.json" in done.stderr


def test_the_keyring_holds_a_secret_in_place_of_the_file(project, tmp_path):
    assert "no system keyring" in project.cli("vault", "set", "LANE_KEY", "--keyring", input=KEY).stderr
    project.write("../ring.py", KEYRING)
    ring = project.write("../ring.json", {})
    env = {"PYTHON_KEYRING_BACKEND": "ring.Ring", "PYTHONPATH": str(tmp_path)}
    assert project.cli("vault", "set", "LANE_KEY", "--keyring", input=KEY, env=env).returncode == 0
    assert (holders(project.home), listed(project, env=env)[0]["source"]) == ([], "keyring")
    with ModelServer("OK") as server:
        project.lane(chat(server.url))
        project.cli("doctor", env=env)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    project.cli("vault", "remove", "LANE_KEY", env=env)
    assert ring.read_text() == "{}"


def test_without_the_keyring_extra_only_a_secret_kept_there_is_refused(project, tmp_path):
    project.write("../sitecustomize.py", "import sys\nsys.modules['keyring'] = None\n")
    env = {"PYTHONPATH": str(tmp_path)}
    project.lane(chat())
    assert listed(project, env=env)[0]["source"] is None
    assert "keyring extra" in project.cli("vault", "set", "LANE_KEY", "--keyring", input=KEY, env=env).stderr
    assert project.cli("vault", "set", "LANE_KEY", input=KEY, env=env).returncode == 0
    (project.home / "secrets/vault.json").write_text('{"LANE_KEY": null}')  # As `--keyring` leaves it.
    assert "keyring extra" in project.cli("vault", "list", env=env).stderr
    assert "keyring extra" in project.cli("doctor", env=env).stdout


def test_the_redactor_strikes_overridden_and_escaped_keys_but_no_placeholder(project, monkeypatch):
    project.lane(chat())
    project.cli("vault", "set", "LANE_KEY", input=KEY)
    monkeypatch.setenv("LANE_KEY", "EMPTY")
    text = f"{KEY} planted%2Fkey%2B0f9d8c7b6a planted\\/key+0f9d8c7b6a EMPTY"
    assert Redactor(project.home).clean(text) == "[key] [key] [key] EMPTY"
    assert Redactor(project.home).clean(b"\xff" + KEY.encode()) == b"\xff[key]"


def test_a_key_that_a_lane_implies_is_known_too(project, monkeypatch):
    project.lane({"kind": "anthropic", "model": "m"})
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    assert listed(project) == [{"name": "ANTHROPIC_API_KEY", "source": "environment", "lanes": ["main"]}]
    assert Redactor(project.home).clean(KEY) == "[key]"


@pytest.mark.parametrize("last", [Reply(f"fine, {KEY}"), Reply(f"bad key {KEY}", status=401)], ids=["reply", "error"])
def test_a_key_is_kept_nowhere_but_the_vault(project, last):
    project.cli("vault", "set", "LANE_KEY", input=KEY)
    project.write(
        ".mini-ork/config/lane.sh", 'cat > "$MINI_ORK_RUN_DIR/asked"; echo "I hold $LANE_KEY" | tee /dev/stderr'
    )
    nodes = [
        node("script", "researcher", model_lane="script"),
        node("writer", "researcher", retry={"initial_interval": 0.01}),
    ]
    edges = [{**each, "edge_type": "supplies_context_to"} for each in chain("script", "writer")]
    project.recipe(nodes, edges, verifiers={"check": "env; cat leaked.txt; cat leaked.txt >&2"})
    project.write("leaked.txt", KEY)
    with ModelServer(Reply(f"overloaded for {KEY}", status=500), last) as server:
        project.lane({})
        script = {"kind": "executable", "script": "lane.sh", "api_key_env": "LANE_KEY"}
        project.write(".mini-ork/config/providers.yaml", {"providers": {"main": chat(server.url), "script": script}})
        done = project.cli("run", "job", "-", "--json", input=f"# Rotate {KEY}\n\nThe key {KEY} is refused.")
    assert done.returncode == (0 if last.status == 200 else 3), done.stderr
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "I hold [key]" in json.dumps(server.requests[0].body)
    assert KEY not in json.dumps([request.body for request in server.requests])
    assert KEY not in done.stdout + done.stderr
    assert holders(project.home) == ["secrets/vault.json"]
    assert {file.relative_to(project.home).parts[0] for file in open_to_others(project.home)} == {
        ".gitignore",
        "config",
    }
