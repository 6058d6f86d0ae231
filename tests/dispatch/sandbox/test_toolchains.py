"""code-fix, on a scripted lane, with real toolchains inside each sandbox."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.projects import Project

BROKEN, MENDED = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
TESTS = """\
import socket, subprocess, unittest
from calc import add
class T(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 2), 3)
    def test_old(self):
        self.assertEqual(1, 2)
"""
IGNORED = {".gitignore": ".venv\nnode_modules\n"}
PLAN = json.dumps({"summary": "Add, do not subtract.", "steps": ["Change the sign."]})


def fix(project, sandbox, files, settings=None, **options):
    project.script({"planner": [PLAN], "implementer": [{"files": files}], "reviewer": ['{"verdict": "pass"}']})
    project.write(".mini-ork/config/project.yaml", settings or {})
    return project.run("--sandbox", sandbox, recipe="code-fix", **options)


def report(ran):
    return json.loads(max(ran.dir.rglob("test.stdout")).read_text())


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def test_a_stopped_test_names_its_grant_and_passes_with_it(tmp_path, sandbox, listen):
    address = listen()
    service = f"    def test_service(self):\n        socket.create_connection({address}).close()\n"
    project = Project(tmp_path / "p", {"calc.py": BROKEN, "test_calc.py": TESTS + service, **IGNORED})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.path / ".venv"], check=True)
    ran = fix(project, sandbox, {"calc.py": MENDED})
    assert ran.verdict == "UNVERIFIED", ran
    assert f"sandbox: {{ports: [{address[1]}]}}" in report(ran)["detail"]
    assert report(ran)["already_failing"] == ["test_calc.T.test_old"]
    settings = {"sandbox": {"ports": [address[1]]}, "test": "! touch .venv/lib/x && python -m unittest"}
    assert fix(project, sandbox, {"calc.py": MENDED}, settings).verdict == "PROVEN"


@pytest.mark.heavy
def test_pyenv(tmp_path, sandbox):
    root = subprocess.check_output([need("pyenv"), "root"], text=True).strip()
    project = Project(tmp_path / "p", {"calc.py": BROKEN, "test_calc.py": TESTS})
    ran = fix(project, sandbox, {"calc.py": MENDED}, env={"PATH": f"{root}/shims:/usr/bin:/bin"})
    assert ran.verdict == "PROVEN", ran


@pytest.mark.heavy
def test_npm(tmp_path, sandbox):
    package = {"name": "p", "scripts": {"test": "node --test"}, "dependencies": {"ms": "2.1.3"}}
    test = "require('ms'); require('node:test')('adds', () => require('assert').equal(require('./calc')(1, 2), 3))"
    files = {"package.json": json.dumps(package), "calc.js": "module.exports = (a, b) => a - b\n", "calc.test.js": test}
    project = Project(tmp_path / "p", files | IGNORED)
    subprocess.run([need("npm"), "install"], cwd=project.path, check=True)
    ran = fix(project, sandbox, {"calc.js": "module.exports = (a, b) => a + b\n"})
    assert ran.verdict == "PROVEN", ran


@pytest.fixture(scope="module")
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or pytest.skip("no PostgreSQL")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        user = "postgres" if os.getuid() == 0 else None
        shutil.chown(folder, user or os.getuid())
        options = {"user": user, "cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        subprocess.run([programs / "initdb", "-N", "-A", "trust", "-U", "postgres", "data"], **options)
        control = [programs / "pg_ctl", "-D", "data"]
        subprocess.run([*control, "-o", f"-p {port} -k {folder} -h 127.0.0.1", "start"], **options)
        yield port
        subprocess.run([*control, "-m", "immediate", "stop"], **options)


@pytest.mark.heavy
@pytest.mark.parametrize("setup", [False, True])
def test_a_uv_workspace_whose_tests_need_postgresql(tmp_path, sandbox, postgres, setup):
    root = '[tool.uv.workspace]\nmembers = ["calc"]\n[dependency-groups]\ndev = ["pytest", "psycopg[binary]"]\n'
    member = '[project]\nname = "calc"\nversion = "1"\n[build-system]\nrequires = ["hatchling"]\n'
    query = f"""    def test_database(self):
        import psycopg
        psycopg.connect("postgresql://postgres@127.0.0.1:{postgres}").execute("select 1")\n"""
    files = {
        "pyproject.toml": root,
        "calc/pyproject.toml": member + 'build-backend = "hatchling.build"\n',
        "calc/src/calc/__init__.py": BROKEN,
        "calc/tests/test_calc.py": TESTS + query,
    }
    project = Project(tmp_path / "p", files | IGNORED)
    settings = {"test": {"calc": "uv run pytest"}}
    if setup:
        settings["setup"] = "uv sync --all-packages"
    else:
        subprocess.run([need("uv"), "sync", "--all-packages"], cwd=project.path, check=True)
    patch, where = {"calc/src/calc/__init__.py": MENDED}, project.path / "calc"
    ran = fix(project, sandbox, patch, settings, cwd=where)
    assert ran.verdict == "UNVERIFIED", ran
    assert f"ports: [{postgres}]" in report(ran)["detail"]
    ran = fix(project, sandbox, patch, {**settings, "sandbox": {"ports": [postgres]}}, cwd=where)
    assert ran.verdict == "PROVEN", ran
    assert [name.rpartition("::")[2] for name in report(ran)["already_failing"]] == ["test_old"]
