import json
import re
import shutil

import pytest

from mini_ork.config.project import Task, load_project
from mini_ork.dispatch.lanes import load_lanes
from mini_ork.operations.init import VENDORS
from mini_ork.verify.runners.adapter import TreeFiles
from mini_ork.verify.runners.steps import split_steps
from support.projects import Project

MONOREPO = {
    ".gitignore": ".env\n.venv\n",
    ".env": "TOKEN=1\n",
    "uv.lock": "",
    "pyproject.toml": "[tool.uv.workspace]\nmembers = ['packages/*']\n",
    "compose.yaml": "services:\n  cache:\n    ports:\n      - '6380:6379'\n",
    "packages/api/pyproject.toml": "[tool.mypy]\n",
    "packages/api/tests/test_db.py": "URL = os.getenv('DATABASE_URL', 'postgresql://me@localhost:5544/db')\n",
    "packages/a: b/pyproject.toml": "",
    "packages/a: b/test_b.py": "def test_b(): pass\n",
}


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """A PATH with git alone, and no vendor's key."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(folder))
    return folder


def configuration(project):
    return {file.name: file.read_text() for file in (project.home / "config").iterdir()}


def assert_valid(project):
    done = project.cli("validate", "--strict")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_monorepo_is_described_from_a_subfolder(tmp_path):
    project = Project(tmp_path / "repo", MONOREPO)
    done = project.cli("init", cwd=project.path / "packages/api")
    assert done.returncode == 0, done.stderr
    assert_valid(project)
    found = load_project(project.home)
    assert found.test == (Task("packages/a: b", "python3 -m pytest"), Task("packages/api", "python3 -m pytest"))
    assert found.typecheck == (Task("packages/api", "mypy ."),)
    assert found.setup == (Task(".", "uv sync --frozen --all-packages"),)
    assert (found.sandbox.ports, found.copy, found.env) == ((5544,), (), ())
    assert "if the tests need .env, DATABASE_URL, port 6380" in done.stdout
    untracked = project.git("ls-files", "--others", "--exclude-standard").split()
    assert untracked == [f".mini-ork/config/{name}" for name in sorted(configuration(project))]


def test_a_generated_version_file_is_copied_and_secrets_are_not(tmp_path):
    files = {".gitignore": "_version.py\n.env\n", ".env": "", "src/a/__init__.py": "", "src/a/version.py": ""}
    project = Project(tmp_path / "repo", {**files, "src/a/_version.py": "version = '1'\n"})
    assert "src/a/_version.py" in project.cli("init").stdout
    assert load_project(project.home).copy == ("src/a/_version.py",)
    project.write(".mini-ork/config/project.yaml", configuration(project)["project.yaml"].replace('#   - ".', '  - ".'))
    assert load_project(project.home).copy == ("src/a/_version.py", ".env")


@pytest.mark.parametrize(
    ("scripts", "kept"),
    [
        ({"pretest": "node lint.js", "posttest": "aud --production"}, ["node lint.js"]),
        ({"posttest": "npx npm@'>=10.2' audit --production"}, []),
        ({"pretest": "node build.js", "posttest": "npm audit"}, ["node build.js"]),
        ({"posttest": "npm audit && node smoke.js"}, ["node smoke.js"]),
        ({"posttest": "node check-audit-log.js"}, ["node check-audit-log.js"]),
    ],
)
def test_an_audit_that_needs_the_network_is_no_part_of_the_tests(tmp_path, scripts, kept):
    manifest = json.dumps({"scripts": {"test": "tape test.js", **scripts}})
    project = Project(tmp_path / "repo", {"a.js": "", "package.json": manifest})
    project.cli("init")
    assert load_project(project.home).test == (Task(".", "npm test"),)
    steps = split_steps("npm test", TreeFiles(["package.json"], lambda _: manifest.encode())).steps()
    assert [step.line for step in steps if step.line != "tape test.js"] == kept


def test_an_environment_that_is_there_is_borrowed(tmp_path):
    project = Project(tmp_path / "repo", {**MONOREPO, ".venv/pyvenv.cfg": ""})
    project.cli("init")
    assert load_project(project.home).setup == ()


def test_two_languages_in_one_folder_keep_their_suites_apart(tmp_path):
    files = {"test_a.py": "def test_a(): pass", "a.js": "", "package.json": '{"scripts": {"test": "jest"}}'}
    project = Project(tmp_path / "repo", files)
    assert "npm test" in project.cli("init").stdout
    assert load_project(project.home).test == ()


def test_keys_and_programs_become_priced_lanes(project, programs, monkeypatch):
    (programs / "claude").write_text(f"#!/bin/sh\n: > {programs}/called\n")
    (programs / "claude").chmod(0o755)
    for vendor in VENDORS:
        monkeypatch.setenv(vendor.settings["api_key_env"], "planted-value")
    done = project.cli("init")
    assert_valid(project)
    assert "planted-value" not in done.stdout + json.dumps(configuration(project))
    lanes = load_lanes(project.home)
    assert lanes.chain("worker")[0].kind == "anthropic-native"
    assert not (programs / "called").exists()
    assert all(lanes.named(vendor.name)[0].price for vendor in VENDORS)


def test_with_nothing_found_the_comments_are_ready_to_use(project):
    assert "Add a lane" in project.cli("init").stdout
    assert_valid(project)
    for name, text in configuration(project).items():
        project.write(f".mini-ork/config/{name}", re.sub(r"(?m)^( *)# (?= *(?:\w+:|- ))", r"\1", text))
    assert_valid(project)
    assert load_project(project.home).sandbox.ports == (5432,)
    assert load_lanes(project.home).named("local")[0].model == "MODEL"


def test_nothing_is_overwritten(project):
    project.write(".mini-ork/config/providers.yaml", "providers: {mine: {kind: executable, script: x.sh}}\n")
    project.cli("init")
    before = configuration(project)
    assert "default_lane: mine\n" in before["agents.yaml"]
    done = project.cli("init", "--base-url", "http://127.0.0.1:1/v1", "--model", "qwen:7b")
    assert configuration(project) == before
    assert 'model: "qwen:7b"' in done.stdout


@pytest.mark.parametrize("words", [["--model", "m"], ["--model", "m", "--base-url", "localhost:8080"]])
def test_a_bad_server_writes_nothing(project, words):
    assert project.cli("init", *words).returncode == 2
    assert not project.home.exists()
