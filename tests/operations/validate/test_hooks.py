"""The committed hooks, installed by the real pre-commit from this repository's URL."""

import subprocess
import sys

import pytest

from support.projects import CHECKOUT, node
from support.repos import git

pytestmark = pytest.mark.heavy


def test_the_hooks_guard_commits(project, tmp_path, monkeypatch):
    def commit():
        project.git("add", "-A")
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "change"]
        done = subprocess.run(command, cwd=project.path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "cache"))
    hooks = [{"id": "mini-ork-validate"}, {"id": "mini-ork-compile"}]
    source = {"repo": CHECKOUT.as_uri(), "rev": git(CHECKOUT, "rev-parse", "HEAD").strip(), "hooks": hooks}
    project.write(".pre-commit-config.yaml", {"repos": [source]})
    subprocess.run([sys.executable, "-m", "pre_commit", "install"], cwd=project.path, check=True)
    code, said = commit()
    assert (code, said.count("Passed")) == (0, 2), said  # There is no recipe yet.

    folder = project.recipe([node("a", "researcher")])
    assert (commit()[0], (folder / "run.py").exists()) == (0, True)
    project.recipe([node("b", "researcher")])
    code, said = commit()
    assert (code, "files were modified" in said) == (1, True), said
    assert commit()[0] == 0

    (folder / "prompts/any.md").unlink()
    code, said = commit()
    assert (code, "prompts/any.md" in said) == (1, True), said
