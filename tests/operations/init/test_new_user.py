"""From `init` to a PROVEN branch, with real package managers and a real database. Only the model is scripted."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.model_server import ModelServer, Reply
from support.projects import Project

pytestmark = pytest.mark.heavy

PLAN = {"objective": "Fix it.", "steps": [{"id": "fix", "description": "Fix it."}], "files": [], "risks": []}
MEMBER = """\
[project]
name = "{}"
version = "1"
dependencies = {}

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
WORKSPACE = """\
[tool.uv.workspace]
members = ["packages/*"]

[tool.uv.sources]
money = {workspace = true}

[dependency-groups]
dev = ["pytest"]
"""
CONFTEST = """\
import psycopg, pytest

@pytest.fixture
def db():
    with psycopg.connect("postgresql://postgres@127.0.0.1:{}/postgres") as connection:
        yield connection
"""
LEDGER = """\
from money import cents

def total(db, amounts):
    return cents(db.execute("select {}(a) from unnest(%s::int[]) a", [amounts]).fetchone()[0])
"""
NODE_TEST = """\
const {{ seconds }} = require("../index.js");
require("node:test")("{0}", () => require("node:assert").equal(seconds("{0}"), {1}));
"""
LEDGER_TESTS = """\
from ledger import total

def test_one(db):
    assert total(db, [2]) == 200

def test_long_broken(db):
    assert total(db, [1]) == 1
"""


@pytest.fixture
def postgres():
    if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin"))):
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def call(program, *words):
            subprocess.run([found[-1] / program, "-D", f"{folder}/data", *words], user=user, cwd=folder, check=True)

        shutil.chown(folder, user or os.geteuid())
        call("initdb", "-A", "trust", "-U", "postgres", "--no-sync")
        call("pg_ctl", "-l", f"{folder}/log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}", "start")
        yield port
        call("pg_ctl", "-m", "immediate", "stop")


def model(files):
    """Plans, writes `files` through the tool loop, and approves."""

    def answer(request):
        asked = json.dumps(request.body["messages"])
        if "Review the diff as a fix" in asked:
            return json.dumps({"verdict": "approve", "findings": []})
        if "Plan the fix for the bug" in asked:
            return json.dumps(PLAN)
        if "Fix the bug in the task" in asked and request.body["messages"][-1]["role"] != "tool":
            return Reply(calls=tuple(("write", {"path": path, "content": text}) for path, text in files.items()))
        return "Done."

    return ModelServer(answer)


def journey(project, folder, files):
    with model(files) as server:
        for words in (["init", "--base-url", server.url, "--model", "scripted"], ["doctor"]):
            done = project.cli(*words, cwd=project.path / folder)
            print(done.stdout)
            assert done.returncode == 0, done.stdout + done.stderr
        ran = project.run(recipe="code-fix", cwd=project.path / folder)
    assert ran.ending == (0, "published", "PROVEN"), ran
    assert sorted(project.git("diff", "--name-only", "main", ran.branch).split()) == sorted(files)
    assert project.git("status", "--porcelain") == "?? .mini-ork/"
    return done.stdout


def install(project, line):
    subprocess.run(line, shell=True, cwd=project.path, check=True)
    project.git("add", "-A")
    project.git("commit", "-m", "Lock")


@pytest.mark.parametrize("line", ["uv lock", "uv sync --all-packages"], ids=["fresh", "installed"])
def test_a_uv_monorepo_with_a_database_and_old_failures(tmp_path, postgres, line):
    files = {
        ".gitignore": ".venv\n__pycache__\n",
        "pyproject.toml": WORKSPACE,
        "packages/money/pyproject.toml": MEMBER.format("money", []),
        "packages/money/src/money/__init__.py": "def cents(amount):\n    return amount * 100\n",
        "packages/money/tests/test_money.py": "import money\n\ndef test_cents():\n    assert money.cents(1) == 100\n",
        "packages/ledger/pyproject.toml": MEMBER.format("ledger", ["money", "psycopg[binary]"]),
        "packages/ledger/src/ledger/__init__.py": LEDGER.format("max"),
        "packages/ledger/tests/conftest.py": CONFTEST.format(postgres),
        "packages/ledger/tests/test_ledger.py": LEDGER_TESTS,
    }
    project = Project(tmp_path / "repo", files)
    install(project, line)
    fix = {
        "packages/ledger/src/ledger/__init__.py": LEDGER.format("sum"),
        "packages/ledger/tests/test_ledger.py": LEDGER_TESTS + "\ndef test_two(db): assert total(db, [1, 2]) == 300\n",
    }
    assert "test_long_broken" in journey(project, "packages/ledger/src", fix)


@pytest.mark.parametrize("line", ["npm install --package-lock-only", "npm install"], ids=["fresh", "installed"])
def test_a_node_project(tmp_path, line):
    code = 'const ms = require("ms");\nexports.seconds = (text) => {}(ms(text) / 1000);\n'
    files = {
        ".gitignore": "node_modules\n",
        "package.json": json.dumps({"name": "app", "scripts": {"test": "node --test"}, "dependencies": {"ms": "^2"}}),
        "index.js": code.format("Math.floor"),
        "test/whole.test.js": NODE_TEST.format("2s", 2),
    }
    project = Project(tmp_path / "repo", files)
    install(project, f"{line} --no-audit --no-fund")
    journey(project, ".", {"index.js": code.format("Math.ceil"), "test/part.test.js": NODE_TEST.format("1500ms", 2)})
