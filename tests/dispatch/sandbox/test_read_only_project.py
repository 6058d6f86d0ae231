"""What commands see of the project when the recipe edits nothing, and so has no worktree."""

import shutil
import subprocess
import sys

import pytest

from mini_ork.config.project import Project as Settings
from mini_ork.dispatch.sandbox.choice import make_launcher
from mini_ork.process.command import Command, base_environment, shell
from support.projects import Project, node
from support.repos import make_repo, write_files

IGNORED = ".env*\nlocal.cfg\nprivate/\n*.db\n.venv\nnode_modules\n"


def seen_by_a_verifier(project, sandbox, script):
    project.recipe([node("check", "verifier")], verifiers={"check": f'exec > "$MINI_ORK_RUN_DIR/seen"\n{script}\ntrue'})
    return project.run("--sandbox", sandbox).text("seen").split()


@pytest.mark.parametrize("in_git", [True, False])
def test_secrets_are_hidden_and_the_toolchain_works(tmp_path, sandbox, in_git):
    project = Project(tmp_path / "p", {".gitignore": IGNORED, "src/app.txt": "source\n"})
    make_repo(project.path / "nested", {".gitignore": "token\n", "lib.txt": "nested\n"})
    secrets = [".env", "src/local.cfg", "private/deep/token", "new/local.cfg", "new/deploy.pem", "nested/token"]
    write_files(project.path, dict.fromkeys(secrets, "PLANTED\n"))
    write_files(project.path, {"new/draft.txt": "draft\n", "src/node_modules/x/ca.pem": "package\n"})
    (project.path / "link").symlink_to(".env")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.path / ".venv"], check=True)
    write_files(next(project.path.glob(".venv/lib/*/site-packages")), {"tool.py": "print('tool')"})
    if not in_git:
        shutil.rmtree(project.path / ".git")
    shown = "src/app.txt new/draft.txt nested/lib.txt src/node_modules/x/ca.pem"
    seen = seen_by_a_verifier(project, sandbox, f"cat link {' '.join(secrets)} {shown}; .venv/bin/python -m tool")
    assert seen == ["source", "draft", "nested", "package", "tool"]


def test_what_is_tracked_copied_or_granted_is_shown(tmp_path, sandbox):
    project = Project(tmp_path / "p", {".gitignore": IGNORED, "data/test.pem": "data/test.pem\n"})
    shown, hidden = [".env.test", "private/a.db", "data/local.cfg"], [".env", "private/token"]
    write_files(project.path, {name: f"{name}\n" for name in (*shown, *hidden)})
    project.write(".mini-ork/config/project.yaml", {"copy": [".env.test", "**/*.db"], "sandbox": {"read": ["data"]}})
    script = f"cat data/test.pem {' '.join([*shown, *hidden])} .mini-ork/state.db"
    assert seen_by_a_verifier(project, sandbox, script) == ["data/test.pem", *shown]


def launcher(project, sandbox):
    launch = make_launcher(sandbox, Settings(), project.home, project.path)
    return lambda line: launch(Command(shell(line), project.path, base_environment(), 60))


def test_a_secret_saved_during_the_run_never_appears(project, sandbox):
    run = launcher(project, sandbox)
    assert run("cat app.txt").stdout == "broken\n"
    write_files(project.path, {"token.txt": "PLANTED", ".env": "PLANTED"})
    assert run("cat token.txt .env app.txt").stdout == "broken\n"


def test_git_works_through_the_mirror_and_the_checkout_is_untouched(project, sandbox):
    make_repo(project.path / "nested", {"lib.txt": "nested\n"})
    write_files(project.path, {"large.bin": "x" * 300_000, ".git/key": "PLANTED", "nested/.git/key": "PLANTED"})
    project.git("add", "large.bin", "nested")
    project.git("commit", "-qm", "Add a large file")
    (project.path / "app.txt").write_text("edited\n")
    before = (project.path / "app.txt").stat().st_ctime_ns
    line = """grep -rh PLANTED .git nested; set -e; pwd; git diff --name-only; git log -1 --format=%s
        git -C nested ls-files; wc -c < large.bin; cd "$TMPDIR"; git init -q; git status --short"""
    finished = launcher(project, sandbox)(line)
    expected = [str(project.path), "app.txt", "Add a large file", "lib.txt", "300000"]
    assert (finished.code, finished.stdout.splitlines()) == (0, expected), finished.stderr
    assert (project.path / "app.txt").stat().st_ctime_ns == before


@pytest.mark.heavy
def test_twenty_thousand_files_among_thousands_of_secrets(project, sandbox):
    write_files(project.path, {f"src/{number % 200}/{number}.txt": "x\n" for number in range(20_000)})
    write_files(project.path, {f"src/{number % 200}/{number}.key": "x\n" for number in range(3_000)})
    assert launcher(project, sandbox)("find src -type f -exec cat {} + | wc -l").stdout == "20000\n"
