"""The product as it is installed, away from its checkout. Needs the package index."""

import subprocess
import sys

import pytest

from support.projects import CHECKOUT

pytestmark = pytest.mark.heavy


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_and_a_run_module_work_when_installed(tmp_path, monkeypatch, source):
    call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    tools = tmp_path / "env/bin"
    monkeypatch.setenv("PATH", f"{tools}:/usr/bin:/bin")
    target = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        call(tools / "pip", "wheel", "--no-deps", "--wheel-dir=dist", CHECKOUT, cwd=tmp_path)
        target = next((tmp_path / "dist").glob("*.whl"))
    call(tools / "pip", "install", target, cwd=tmp_path)
    assert "PROVEN" in call(tools / "mini-ork", "demo", "demo", cwd=tmp_path)
    assert "PROVEN" in call(tools / "python", "recipes/code-fix/run.py", "kickoff.md", cwd=tmp_path / "demo")
    installed = {path.name for path in tmp_path.glob("env/lib/*/site-packages/*")}
    assert not installed & {"schemas", "codegen", "recipes", "tests"}
