"""The ways in which a folder comes into view, and that none of them brings a secret along."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mini_ork.config.project import Grants, Project
from mini_ork.dispatch.sandbox import policy
from mini_ork.dispatch.sandbox.choice import make_launcher
from mini_ork.dispatch.sandbox.toolchains import system
from mini_ork.process.command import Command, base_environment, shell
from support.repos import make_repo, write_files


@pytest.fixture
def output(sandbox, project, tmp_path):
    """What a line prints in a worktree of the project."""
    (worktree := tmp_path / "worktree").mkdir()

    def run(line, path=(), readable=(), **grants):
        launch = make_launcher(sandbox, Project(sandbox=Grants(**grants)), project.home, project.path)
        env = base_environment()
        env["PATH"] = os.pathsep.join([*map(str, path), env["PATH"]])
        return launch(Command(shell(line), worktree, env, 30, readable=readable, writable=(worktree,))).stdout.split()

    return run


def plant(folder, *names):
    write_files(folder, dict.fromkeys(names, "PLANTED\n"))
    return "cat " + " ".join(str(folder / name) for name in names)


def program(file):
    write_files(file.parent, {file.name: f"#!/bin/sh\necho {file.name}\n"})
    file.chmod(0o755)


def test_a_folder_on_the_path_gives_only_its_programs(output, project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(user := tmp_path / "user"))
    make_repo(other := tmp_path / "other", {".gitignore": "*.local\n"})
    programs = [project.path / "one", project.path / "bin/two", other / "bin/three", user / ".local/bin/four"]
    for file in (*programs, other / "bin/deploy.local"):
        program(file)
    reads = [plant(project.path, "notes.txt", "bin/token", "lib/.env"), f"cat {other}/bin/deploy.local"]
    reads += [plant(other, "bin/.env", "lib/keys.local"), plant(user, ".local/bin/token", ".local/lib/app/token")]
    reads += [plant(user, ".m2/settings.xml", ".cargo/credentials.toml", ".nvm/versions/node/v1/etc/npmrc")]
    path = [*(file.parent for file in programs), user / ".m2", user / ".cargo"]
    assert output("; ".join([*reads, "one; two; three; four"]), path) == ["one", "two", "three", "four"]


@pytest.mark.parametrize("hook", [False, True])
def test_an_editable_install_gives_only_what_imports_need(output, tmp_path, hook):
    code = "import pkgutil\nfrom . import _version\nprint(pkgutil.get_data('lib', 'data.txt').decode())"
    files = {".gitignore": "local.py\n_version.py\n", "lib/__init__.py": code, "lib/data.txt": "data"}
    make_repo(other := tmp_path / "other", {**files, "deploy/prod.yaml": "PLANTED"})
    (other / "lib/_version.py").touch()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "venv"], check=True)
    finder = f"""import sys, importlib.util as u
class Finder:
    def find_spec(name, *_):
        return u.spec_from_file_location(name, '{other}/lib/__init__.py') if name == 'lib' else None
sys.meta_path.append(Finder)"""
    installed = {"lib.pth": "import __editable___lib" if hook else str(other), "__editable___lib.py": finder}
    write_files(next(venv.glob("lib/*/site-packages")), installed)
    reads = plant(other, "token.txt", "lib/local.py", "lib/credentials.json", "backend/.env", ".git/key")
    assert output(f"{reads} {other}/deploy/prod.yaml; {venv}/bin/python -c 'import lib'", readable=(venv,)) == ["data"]


@pytest.mark.parametrize("way", ["grant", "system"])
def test_a_folder_above_the_checkout_does_not_show_it(output, project, tmp_path, monkeypatch, way):
    write_files(tmp_path, {"data/facts": "facts"})
    if way == "system":
        monkeypatch.setattr(policy, "system", lambda: system() | {tmp_path})
    reads = plant(project.path, ".env", ".git/key", ".mini-ork/vault")
    line = f"{reads} {project.path}/app.txt {tmp_path}/data/facts"
    assert output(line, read=("..",) if way == "grant" else ()) == ["facts"]


def test_a_grant_of_the_checkout_leaves_out_git_and_the_home(output, project):
    line = f"{plant(project.path, '.git/key', '.mini-ork/vault')} {project.path}/app.txt"
    assert output(line, read=(".",)) == ["broken"]


def test_the_system_is_listed_without_the_places_for_settings_and_projects():
    unlisted = ("/etc/environment", "/etc/pip.conf", "/etc/ssl/private/key", "/usr/src/app", "/usr/local/etc/npmrc")
    for path in map(Path, unlisted):
        assert not policy.is_within(path, system())
