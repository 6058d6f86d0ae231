"""Where a run's code lies, and what becomes of it when the project is copied, moved or deleted."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from mini_ork import resources
from support.projects import Project, chain, node
from support.repos import git, write_files

FIXED = "grep -q fixed app.txt"


def start(project, edit="echo wrong > app.txt", check=FIXED, **options):
    nodes = [node("edit", "command", run=edit, edits=True), node("publisher")]
    project.recipe(nodes, chain("edit", "publisher"), {"check": check})
    return project.run(**options)


def at(project, path):
    other = object.__new__(Project)
    other.path, other.home = path, path / ".mini-ork"
    return other


def worktree(project):
    return Path(json.loads(project.cli("show", "last", "--json").stdout)["worktree"])


def in_format_8(file):
    """Put the rows into a database that only the first release's migrations have made."""
    older = file.with_suffix(".older")
    with closing(sqlite3.connect(older, isolation_level=None)) as db:
        for migration in sorted((resources.PACKAGE / "state/migrations").glob("*.sql"))[:8]:
            db.executescript(migration.read_text())
        db.execute("ATTACH ? AS newer", [str(file)])
        tables = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sql%'"
        for (table,) in db.execute(tables).fetchall():
            columns = ", ".join(f'"{row[1]}"' for row in db.execute(f"PRAGMA main.table_info({table})"))
            db.execute(f"INSERT OR REPLACE INTO main.{table} ({columns}) SELECT {columns} FROM newer.{table}")
        db.execute("PRAGMA main.user_version = 8")
    for stale in file.parent.glob("state.db*"):
        stale.unlink()
    older.rename(file)


def as_first_release_left_it(project, ran):
    """The worktree in the home and registered in .git, and a database of format 8."""
    folder = project.home / "worktrees" / ran.run_id
    shutil.move(project.worktrees / ran.run_id, folder)
    entry = project.path / f".git/worktrees/mini-ork-{ran.run_id}@main"
    write_files(
        entry, {"gitdir": f"{folder}/main/.git\n", "commondir": "../..\n", "HEAD": project.git("rev-parse", "HEAD")}
    )
    write_files(folder, {"main/.git": f"gitdir: {entry}\n"})
    shutil.rmtree(folder / "main.git")
    shutil.rmtree(project.worktrees.parent)
    (project.home / "location").unlink()
    in_format_8(project.home / "state.db")
    return folder / "main"


def test_refuted_code_lies_where_no_test_runner_of_the_users_finds_it(project, state_folder):
    edit = 'echo x | tee a.test.js > "$MINI_ORK_RUN_DIR/b.test.js"'
    ran = start(project, edit, f'test -e "$MINI_ORK_RUN_DIR/b.test.js" && {FIXED}')
    assert ran.verdict == "REFUTED" and not list(project.path.rglob("*.js"))
    assert Path(ran.worktree).is_relative_to(state_folder) and ran.worktree in project.cli("show").stdout
    assert not project.worktrees.parent.stat().st_mode & 0o077
    write_files(ran.worktree, {"app.txt": "fixed\n"})
    assert project.resume(ran, "--keep-edits").verdict == "PROVEN"


@pytest.mark.parametrize("older", [False, True])
def test_a_copy_leaves_the_original_alone_and_a_moved_project_keeps_its_hand_edits(project, tmp_path, older):
    ran = start(project)
    write_files(as_first_release_left_it(project, ran) if older else ran.worktree, {"app.txt": "fixed by hand\n"})
    before = project.git("for-each-ref"), project.git("worktree", "list")
    copy = at(project, shutil.copytree(project.path, tmp_path / "copy", symlinks=True))
    assert copy.cli("discard", "last", "--yes").returncode == 0
    assert (project.git("for-each-ref"), project.git("worktree", "list")) == before
    assert not copy.git("for-each-ref", "refs/mini-ork") and len(copy.git("worktree", "list").splitlines()) == 1

    moved = at(project, project.path.rename(tmp_path / "moved"))
    assert (worktree(moved) / "app.txt").read_text() == "fixed by hand\n"
    assert not (moved.home / "worktrees").exists() and len(moved.git("worktree", "list").splitlines()) == 1
    assert moved.resume(ran, "--keep-edits", "--refresh").verdict == "PROVEN"
    assert moved.cli("publish", "last", "--merge").returncode == 0
    assert (moved.path / "app.txt").read_text() == "fixed by hand\n"
    assert not project.path.exists()


def test_no_row_of_a_copy_names_the_original(project, tmp_path):
    start(project)
    assert project.cli("epics", "add", "job", "-m", "More").returncode == 0
    copy = at(project, shutil.copytree(project.path, tmp_path / "copy", symlinks=True))
    assert copy.cli("status").returncode == 0
    rows = str(copy.sql("SELECT * FROM task_runs") + copy.sql("SELECT * FROM epics"))
    assert str(project.path) not in rows and str(project.worktrees) not in rows


def test_with_a_home_outside_the_project_a_copy_gets_the_delivery(project, tmp_path):
    env = {"MINI_ORK_HOME": str(tmp_path / "home")}
    assert start(project, "echo fixed > app.txt", env=env).verdict == "PROVEN"
    copy = at(project, shutil.copytree(project.path, tmp_path / "copy", symlinks=True))
    assert copy.cli("publish", "last", "--merge", env=env).returncode == 0
    assert [(each.path / "app.txt").read_text() for each in (project, copy)] == ["broken\n", "fixed\n"]


def test_garden_prunes_the_worktrees_of_a_deleted_project_unless_they_were_edited(project, tmp_path):
    gone = Project(tmp_path / "gone")
    plain, edited = (Path(start(gone).worktree) for _ in range(2))
    write_files(edited, {"app.txt": "by hand\n"})
    shutil.rmtree(gone.path)
    assert "only copy of a patch" in project.cli("garden", "--prune").stdout and plain.is_dir()
    said = project.cli("garden", "--prune", "--yes")
    assert "undelivered-work" in said.stdout and "removed 1 of 1" in said.stderr
    assert edited.is_dir() and not plain.exists()


def test_setup_reads_logins_writes_nothing_else_and_is_reused(project, tmp_path, sandbox):
    write_files(tmp_path / "user", {".npmrc": "dummy-login"})
    write_files(project.path, {".gitignore": "node_modules/\nbuilt\n"})
    project.git("add", ".gitignore")
    setup = f"""grep -q dummy-login ~/.npmrc && mkdir -p node_modules/dep && echo 1 | tee built > node_modules/dep/i.js
        echo x >> ~/.npmrc; touch {project.path}/spoiled; echo x >> ~/count; test -e built"""
    project.write(".mini-ork/config/project.yaml", {"setup": setup})
    edit = "echo fixed > app.txt; echo 2 > built; echo 2 > node_modules/dep/i.js; true"
    logins = f"~/.npmrc {tmp_path}/user/.npmrc {project.worktrees.parent}/packages/.npmrc"
    check = f'! grep -s dummy {logins} && test "$(cat built node_modules/dep/i.js | xargs)" = "1 1"'
    project.recipe([node("edit", "command", run=edit, edits=True)], verifiers={"check": check})
    for _ in range(2):
        ran = project.run(f"--sandbox={sandbox}", env={"HOME": str(tmp_path / "user")})
        assert ran.verdict == "PROVEN", ran
    assert (project.worktrees.parent / "packages/count").read_text() == "x\n"
    assert (tmp_path / "user/.npmrc").read_text() == "dummy-login" and not (project.path / "spoiled").exists()


def test_setup_never_runs_on_the_work_that_a_subgraph_starts_from(project):
    write_files(project.path, {".gitignore": "seen\n"})
    project.git("add", ".gitignore")
    project.write(".mini-ork/config/project.yaml", {"setup": "cp app.txt seen"})
    project.recipe([node("more", "command", run="touch more", edits=True)], (), {"check": "grep broken seen"}, "child")
    nodes = [node("edit", "command", run="echo fixed > app.txt", edits=True), node("inner", "subgraph", recipe="child")]
    project.recipe(nodes, chain("edit", "inner"))
    assert project.run().verdict == "PROVEN"


FINDER = """import importlib.util, os, sys
MAPPING = {{"shop": "{code}/shop"}}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING and os.path.exists(file := MAPPING[name] + "/__init__.py"):
            return importlib.util.spec_from_file_location(name, file)
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("kind", ["path", "finder", "link"])
def test_an_editable_install_leads_commands_and_verifiers_to_the_worktree(project, tmp_path, kind):
    write_files(project.path, {"lib/shop/__init__.py": "FEE = 1\n", ".gitignore": ".venv/\n"})
    git(project.path, "add", "-A")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.path / ".venv"], check=True)
    packages, code = next(project.path.glob(".venv/lib/*/site-packages")), project.path / "lib"
    if kind == "link":
        (packages / "shop").symlink_to(code / "shop")
    elif kind == "finder":
        finder = {
            "__editable___shop_finder.py": FINDER.format(code=code),
            "shop.pth": "import __editable___shop_finder",
        }
        write_files(packages, finder)
    else:
        write_files(packages, {"shop.pth": f"{code}\n"})
    moved = at(project, project.path.rename(tmp_path / "moved"))  # What it points to is now nowhere to be seen.
    check = ".venv/bin/python -c 'import shop; assert shop.FEE == 2'"
    ran = start(moved, f"echo 'FEE = 2' > lib/shop/__init__.py && {check}", check)
    assert ran.verdict == "PROVEN", ran
