"""The steps of action.yml, run as a runner would: a shallow clone of a merge commit, an event file, an API on loopback.

The step that installs the sandbox changes the system and is never run. MINI_ORK_TEST_LINTERS names a folder with
actionlint and zizmor.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from ruamel.yaml import YAML

from support.manual import DOCS, fences
from support.model_server import ModelServer, call
from support.projects import CHECKOUT
from support.repos import git, write_files

ACTION = YAML(typ="safe").load(CHECKOUT / "action.yml")
KEY = "key-of-the-test-0123456789"
LINTERS = os.environ.get("MINI_ORK_TEST_LINTERS")


class Artifacts(BaseHTTPRequestHandler):
    """GitHub's lists of runs and artifacts. Each run has one artifact, with the run's id."""

    def do_GET(self):
        url, runs = urlsplit(self.path), self.server.runs
        query, parts = dict(parse_qsl(url.query)), url.path.split("/")[5:]
        wanted = [run for run in runs if all(run.get(name, value) == value for name, value in query.items())]
        if parts == ["runs"]:
            body = json.dumps({"workflow_runs": [{"id": run["id"]} for run in wanted]}).encode()
        elif parts[0] == "runs":
            found = [{"id": run["id"], "expired": False} for run in wanted if run["id"] == int(parts[1])]
            body = json.dumps({"artifacts": found}).encode()
        else:
            body = runs[int(parts[1])]["zip"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Runner:
    """Runs jobs for the repository `origin`, each on a wiped machine. `prepare` installs the project's dependencies."""

    def __init__(self, folder, origin, api, installs=False, prepare=lambda workspace: None):
        self.machine, self.origin, self.api, self.prepare = folder / "machine", origin, api, prepare
        self.installs, self.workspace = installs, folder / "machine" / "work"

    def pull_request(self, branch, fork=False, title="Fix it", depth=2, **inputs):
        git(self.origin, "checkout", "--detach", "main")
        git(self.origin, "merge", "--no-ff", "--no-edit", branch)
        pull = {"title": title, "body": None, "base": {"repo": {"id": 1}}, "head": {"repo": {"id": 1 + fork}}}
        return self.job("pull_request", "HEAD", {"pull_request": pull}, depth, inputs)

    def job(self, event, revision, payload=None, depth=2, inputs=()):
        sha = git(self.origin, "rev-parse", revision).strip()
        git(self.origin, "update-ref", "refs/job", sha)
        shutil.rmtree(self.machine, ignore_errors=True)
        write_files(self.machine, {"temp/event.json": json.dumps(payload), "temp/summary": ""})
        git(self.machine, "init", "work")
        git(self.workspace, "remote", "add", "origin", self.origin.as_uri())
        git(self.workspace, "fetch", f"--depth={depth}", "origin", "refs/job")
        git(self.workspace, "checkout", "--detach", sha)
        self.prepare(self.workspace)
        temp = self.machine / "temp"
        env = os.environ | {
            **{f"XDG_{name}_HOME": str(self.machine / name) for name in ("CACHE", "STATE")},
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(temp / "event.json"),
            "GITHUB_SHA": sha,
            "GITHUB_API_URL": f"http://127.0.0.1:{self.api.server_port}",
            "GITHUB_REPOSITORY": "owner/name",
            "GITHUB_STEP_SUMMARY": str(temp / "summary"),
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_ACTION_PATH": str(CHECKOUT),
            "RUNNER_TEMP": str(temp),
            "ImageVersion": "1",
        }
        known = {f"inputs.{name}": each["default"] for name, each in ACTION["inputs"].items()}
        known |= {f"inputs.{name.replace('_', '-')}": value for name, value in dict(inputs).items()}
        known |= {"inputs.token": "token-of-the-test", "github.event_name": event}
        known |= {"steps.python.outputs.python-path": sys.executable}
        known |= {"steps.install.outputs.bin": str(Path(sys.executable).parent)}
        self.log, code = "", 0
        for step in ACTION["runs"]["steps"]:
            skipped = step["id"] in ("python", "sandbox") or (step["id"] == "install" and not self.installs)
            terms = re.findall(r"(\S+) ([=!])= '(.*?)'", step.get("if", ""))
            if code or skipped or any((known.get(name, "") == value) != (sign == "=") for name, sign, value in terms):
                continue
            given = {name: known.get(str(text)[4:-3]) for name, text in step.get("env", step.get("with")).items()}
            if step["id"] == "upload":
                with zipfile.ZipFile(data := io.BytesIO(), "w") as zipped:
                    zipped.write(given["path"], Path(given["path"]).name)
                run = {"id": len(self.api.runs), "event": event, "head_sha": sha, "name": given["name"]}
                self.api.runs.append({**run, "zip": data.getvalue()})
                continue
            (temp / "output").write_text("")
            command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(command, cwd=self.workspace, env=env | given, capture_output=True, text=True)
            self.log, code = self.log + done.stdout + done.stderr, done.returncode
            outputs = (line.split("=", 1) for line in (temp / "output").read_text().splitlines())
            known |= {f"steps.{step['id']}.outputs.{name}": value for name, value in outputs}
        self.summary = (temp / "summary").read_text()
        return code, known.get("steps.judge.outputs.verdict")

    def listings(self):
        return sorted(file.name for file in self.workspace.glob(".mini-ork/cache/baselines/*"))


@pytest.fixture
def api():
    with HTTPServer(("127.0.0.1", 0), Artifacts) as server:
        server.runs = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def case(check):
    head = "import os, unittest\nfrom calc import *\n\nclass Case(unittest.TestCase):\n"
    return f"{head}    def test_it(self):\n        {check}\n"


def branch(origin, name, files, start="main"):
    git(origin, "checkout", "-B", name, start)
    write_files(origin, files)
    git(origin, "add", "--force", *files)
    git(origin, "commit", "-m", name)


@pytest.fixture
def runner(tmp_path, project, api):
    old = case("self.assertEqual(double(0), 0)")
    branch(project.path, "main", {"calc.py": "def double(n):\n    return n\n", "tests/test_old.py": old}, "HEAD")
    new = {"tests/test_new.py": case("self.assertEqual(double(2), 4)")}
    branch(project.path, "fix", {"calc.py": "def double(n):\n    return n * 2\n", **new})
    branch(project.path, "wrong", {"calc.py": "def double(n):\n    return n + 2\n", **new})
    return Runner(tmp_path, project.path, api)


def test_a_wrong_change_fails_with_a_summary_and_a_line(runner):
    assert runner.pull_request("wrong", depth=1, fail_on="refuted") == (1, "REFUTED"), runner.log
    assert "::error title=mini-ork%3A REFUTED,file=tests/test_old.py,line=6::" in runner.log
    assert runner.summary.startswith("## mini-ork: REFUTED")


def test_only_a_push_of_the_base_gives_its_cache(runner, api):
    assert runner.job("push", "main") == (0, None), runner.log
    listings = runner.listings()
    assert runner.pull_request("fix") == (0, "PROVEN"), runner.log
    assert "is restored" in runner.log and runner.listings() == listings != []
    (run,) = api.runs
    run["event"] = "pull_request"
    assert runner.pull_request("fix", fork=True, api_key=KEY) == (0, "PROVEN"), runner.log
    assert "has no cache" in runner.log and "challenge" not in runner.summary


def test_a_key_certifies_and_stays_from_the_projects_code(runner):
    title = "double(n) is twice n; $(exit 9)"
    checks = {"bug": "self.assertEqual(double(5), 10)", "neighbour": "self.assertEqual(double(0.0), 0)"}
    files = [
        {"path": f"tests/test_{kind}.py", "kind": kind, "content": case(check), "rests_on": title}
        for kind, check in checks.items()
    ]
    with ModelServer(call("run", command="env"), call("hand_in", files=files)) as server:
        lane = {"kind": "openai-chat", "base_url": server.url, "model": "m", "api_key_env": "MODEL_KEY"}
        settings = {
            ".mini-ork/config/providers.yaml": json.dumps({"providers": {"m": {**lane, "price": {"call": 0.01}}}}),
            ".mini-ork/config/agents.yaml": "default_lane: m\n",
            "tests/test_env.py": case("self.assertFalse([v for v in os.environ.values() if '-of-the-test' in v])"),
        }
        branch(runner.origin, "main", settings)
        done = runner.pull_request("fix", title=title, api_key=KEY, api_key_name="MODEL_KEY")
    assert done == (0, "PROVEN"), runner.log
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}" and title in server.requests[0].prompt
    (seen,) = server.requests[1].results
    assert "PATH=" in seen and not re.search(r"MODEL_KEY|INPUT_|\[key\]|-of-the-test", seen)
    assert "challenge" in runner.summary and KEY not in runner.log + runner.summary


def test_an_event_with_secrets_for_forks_is_refused(runner):
    assert runner.job("pull_request_target", "main") == (2, None)
    assert "does not judge on pull_request_target" in runner.log


def test_no_expression_is_pasted_into_a_script():
    assert not [step["id"] for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")]


@pytest.mark.heavy
def test_the_action_installs_itself(runner):
    runner.installs = True
    assert runner.pull_request("fix") == (0, "PROVEN"), runner.log


@pytest.mark.heavy
def test_the_linters_accept_the_action_and_the_manuals_workflows(tmp_path):
    if not LINTERS:
        pytest.skip("MINI_ORK_TEST_LINTERS is not set")
    workflows = [text for text in fences(DOCS / "guide" / "ci.md", "yaml") if text.startswith("# .github/")]
    assert len(workflows) == 2
    # As a local action, its inputs and outputs are checked too.
    files = {text.split()[1]: text.replace("OWNER/mini-ork@REF", "./") for text in workflows}
    files["zizmor.yml"] = "rules: {unpinned-uses: {config: {policies: {'actions/*': ref-pin}}}}\n"
    write_files(tmp_path, {**files, "action.yml": (CHECKOUT / "action.yml").read_text()})
    git(tmp_path, "init")
    for command in (["actionlint"], ["zizmor", "--offline", "--strict-collection", "--config", "zizmor.yml", "."]):
        done = subprocess.run([Path(LINTERS, command[0]), *command[1:]], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
