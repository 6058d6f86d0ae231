"""A merge is all or nothing, whatever the checkout is like and wherever it is cut short."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mini_ork.errors import MiniOrkError
from mini_ork.vcs import merge_and_undo
from mini_ork.vcs.base import take_base
from mini_ork.vcs.repository import find_repository
from support.delivering import LINES, commit, disk, prepare, proven
from support.projects import chain, node
from support.repos import git, make_repo, write_files

EVERY_KIND = (
    "sed s/broken/fixed/ app.txt > x; mv x app.txt; rm gone file; mkdir -p file deep/er; echo 1 > file/inner; "
    "rm -r folder; echo 2 > folder; ln -sf app.txt link; chmod +x tool; echo 3 > deep/er/new; echo 4 >> private"
)


def change(root, files):
    """A commit on HEAD that is in no checkout."""
    git(root, "worktree", "add", "-q", "--detach", other := root.with_name("other"))
    write_files(other, files)
    git(other, "add", "-A")
    git(other, "commit", "-qm", "Change")
    return git(other, "rev-parse", "HEAD")


def merge(root, target):
    merge_and_undo.merge(
        find_repository(root), "run", git(root, "branch", "--show-current"), git(root, "rev-parse", "HEAD"), target
    )


def crash(root, target, monkeypatch, at):
    """Stop dead, as a kill does, when the file `at` is about to be put in place."""
    move = merge_and_undo._move

    def die(source, destination):
        if destination.name == at:
            raise SystemExit
        return move(source, destination)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(merge_and_undo, "_move", die)
        merge(root, target)


def settle(root):
    with merge_and_undo.settled(find_repository(root)) as recoveries:
        return [each.ending.name for each in recoveries]


@pytest.fixture
def root(tmp_path):
    return make_repo(tmp_path / "repo", dict.fromkeys(("a", "b", "c", "in/kept", "out/old"), LINES))


@pytest.mark.parametrize("trials", [6, pytest.param(200, marks=pytest.mark.heavy)])
def test_kills_and_write_failures_lose_no_byte(project, trials):
    write_files(project.path, dict.fromkeys(("gone", "file", "folder/sub/old", "tool", "private", "mine"), LINES))
    (project.path / "link").symlink_to("tool")
    prepare(project)
    nodes = [node("edit", "command", run=EVERY_KIND, edits=True), node("check", "verifier")]
    project.recipe(nodes, chain("edit", "check"), contract={"expected_artifact": "patch"})
    proven(project)
    project.write("app.txt", f"broken\n{LINES}staged\n")
    project.git("add", "app.txt")
    write_files(project.path, {"app.txt": f"broken\n{LINES}staged\nmore\n", "private": b"\xff\n" + LINES.encode()})
    write_files(project.path, {"mine": "edited", "later": "intended", "deep/untracked": "mine"})
    project.git("add", "-N", "later")
    (project.path / "private").chmod(0o600)
    driver = [sys.executable, "-m", "support.merge_faults", str(trials), str(trials)]
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run(driver, cwd=project.path, env=env, check=True)
    assert project.cli("publish", "last", "--merge").returncode == 0
    found = disk(project.path)
    assert found["private"] == (0o100600, b"\xff\n" + f"{LINES}4\n".encode())
    assert (found["link"][1], found["folder"][1], found["file/inner"][1]) == (Path("app.txt"), b"2\n", b"1\n")
    assert found["tool"][0] & 0o100 and "gone" not in found
    status = project.git("status", "--porcelain").splitlines()
    assert status == ["MM app.txt", " A later", " M mine", " M private", "?? deep/untracked"]


@pytest.mark.parametrize(("edited", "ending"), [("a", "FINISHED"), ("c", "UNDONE"), ("ac", "MIXED")])
def test_edits_made_since_a_crash_stay(root, monkeypatch, edited, ending):
    crash(root, change(root, dict.fromkeys("abc", f"new\n{LINES}")), monkeypatch, at="b")
    for name in edited:
        with (root / name).open("a") as file:
            file.write("since\n")
    if ending == "MIXED":
        with pytest.raises(MiniOrkError, match="part of a merge"):
            take_base(root, root / ".mini-ork")
        assert git(root, "for-each-ref", "refs/mini-ork-saved")
    else:
        assert settle(root) == [ending]
    assert all((root / name).read_text().endswith("since\n") for name in edited)
    assert (root / "b").read_text() == "new\n" * (ending == "FINISHED") + LINES
    assert git(root, "diff", "HEAD", "--name-only").split() == list(edited)


def test_after_a_crash_a_ref_has_the_users_bytes_and_only_our_own_locks_are_cleared(root, monkeypatch):
    target = change(root, dict.fromkeys("ab", f"new\n{LINES}"))
    (root / "b").write_text(f"{LINES}mine\n")
    crash(root, target, monkeypatch, at="b")
    saved = git(root, "for-each-ref", "--format=%(refname)", "refs/mini-ork-saved")
    assert git(root, "show", f"{saved}:b").endswith("mine")
    (lock := root / ".git/index.lock").unlink()
    git(root, "add", "a")
    lock.touch()
    monkeypatch.setattr(merge_and_undo, "_LOCK_SECONDS", 0)
    with pytest.raises(MiniOrkError, match="another git process"):
        settle(root)
    lock.unlink()
    write_files(root, {".git/refs/heads/main.lock": f"{target}\n", ".git/HEAD.lock": ""})
    assert take_base(root, root / ".mini-ork").taken == ("b",)
    assert git(root, "status", "--porcelain") == "M b" and not list(root.glob(".git/**/*.lock"))


def test_a_file_saved_after_the_preparation_is_kept(root, monkeypatch):
    target, begin = change(root, dict.fromkeys("ab", f"new\n{LINES}")), merge_and_undo._Journal.begin
    monkeypatch.setattr(
        merge_and_undo._Journal, "begin", lambda *args: (begin(*args), (root / "b").write_text("saved"))
    )
    with pytest.raises(MiniOrkError, match="b changed"):
        merge(root, target)
    assert ((root / "a").read_text(), (root / "b").read_text()) == (LINES, "saved")


@pytest.mark.parametrize("attributes", [{}, {".gitattributes": "[ab] filter=strip\n"}])
def test_what_a_filter_hides_survives_and_the_new_script_never_runs(root, attributes):
    write_files(root, {"strip.sh": "sed /^local/d\n", ".gitattributes": "a filter=strip\n"})
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Filter")
    target = change(root, {"a": f"new\n{LINES}", "strip.sh": f"touch {root}/ran; cat\n", **attributes})
    for key, value in {"clean": "sh strip.sh", "smudge": "cat", "required": "true"}.items():
        git(root, "config", f"filter.strip.{key}", value)
    (root / "a").write_text(f"{LINES}local secret\n")
    merge(root, target)
    assert (root / "a").read_text() == f"new\n{LINES}local secret\n"
    assert not (root / "ran").exists()


def test_converted_line_ends_stay_in_a_ref(root):
    target = change(root, {"a": f"new\n{LINES}"})
    git(root, "config", "core.autocrlf", "input")
    (root / "a").write_bytes(mine := f"{LINES}mine\n".replace("\n", "\r\n").encode())
    merge(root, target)
    assert (root / "a").read_text() == f"new\n{LINES}mine\n"
    saved = git(root, "for-each-ref", "--format=%(refname)", "refs/mini-ork-saved")
    assert git(root, "cat-file", "-s", f"{saved}:a") == str(len(mine))


def test_hidden_edits_and_their_flags_stay_in_a_linked_worktree(root):
    target = change(root, dict.fromkeys("ab", f"new\n{LINES}"))
    git(root, "worktree", "add", "-q", linked := root.with_name("linked"))
    for name, flag in (("a", "--skip-worktree"), ("b", "--assume-unchanged")):
        git(linked, "update-index", flag, name)
        (linked / name).write_text(f"{LINES}mine\n")
    merge(linked, target)
    assert {(linked / name).read_text() for name in "ab"} == {f"new\n{LINES}mine\n"}
    assert git(linked, "ls-files", "-v", "a", "b") == "S a\nh b"
    assert git(linked, "diff", "--cached") == "" == git(root, "status", "--porcelain")


@pytest.mark.parametrize("how", ["--cone in", "--cone --sparse-index in", "--no-cone /in/"])
def test_a_sparse_checkout_stays_sparse(root, how):
    target = change(root, dict.fromkeys(("in/new", "out/new", "out/old", "far/new"), "new\n"))
    git(root, "sparse-checkout", "set", *how.split())
    merge(root, target)
    assert (root / "in/new").is_file() and not (root / "out").exists() and not (root / "far").exists()
    assert git(root, "status", "--porcelain") == ""
    assert ("out/\n" in git(root, "ls-files", "--sparse") + "\n") == ("--sparse-index" in how)


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_the_commit_is_signed_or_nothing_changes(project, tmp_path):
    prepare(project)
    proven(project)
    for name, value in {"gpg.format": "ssh", "user.signingkey": tmp_path / "key", "commit.gpgsign": "yes"}.items():
        project.git("config", name, value)
    before = disk(project.path)
    assert "signing" in project.cli("publish", "last", "--merge").stderr
    assert disk(project.path) == before
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    assert project.cli("publish", "last", "--merge").returncode == 0
    assert "gpgsig" in project.git("cat-file", "commit", "HEAD")


def test_a_change_is_delivered_only_while_its_content_is_there(project):
    def shown():
        return "delivered" in project.cli("show", "last").stdout

    prepare(project)
    proven(project)
    project.cli("publish", "last", "--merge")
    merged = project.git("rev-parse", "HEAD")
    project.git("mv", "new.txt", "renamed.txt")
    commit(project, **{"app.txt": f"fixed well\n{LINES}"})
    assert shown()
    project.git("reset", "-q", "--hard", f"{merged}^")
    assert not shown()
    project.git("reset", "-q", "--hard", merged)
    project.git("revert", "--no-edit", "HEAD")
    commit(project, **{"app.txt": f"rewritten\n{LINES}"})
    assert not shown()
    assert "would lose work" in project.cli("discard", "last").stderr
    project.git("reset", "-q", "--hard", "HEAD^")
    assert "reverted" in project.cli("publish", "last", "--merge").stderr
    assert (project.path / "new.txt").is_file()
