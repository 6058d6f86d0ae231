import os
import random
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mini_ork.errors import MiniOrkError
from mini_ork.vcs.base import take_base
from mini_ork.vcs.installation import install
from mini_ork.vcs.mirror import mirror_checkout
from mini_ork.vcs.repository import find_repository
from mini_ork.vcs.trees import merge_trees
from mini_ork.vcs.workspace import Workspace
from support.repos import git, make_repo, write_files

FILES = {"a.py": "x = 1\n", "pkg/b.py": "y = 1\n", ".gitignore": "*.log\n.venv/\nbuild/\n.env\n"}


@pytest.fixture(autouse=True)
def no_identity(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", FILES)


def workspace(repo, run="r1", **options):
    home = repo / ".mini-ork"
    return Workspace(repo, home / "worktrees" / run, run, take_base(repo, home).commit, **options)


def opened(repo, run="r1", **options):
    space = workspace(repo, run, **options)
    space.open()
    return space


def names(path):
    return sorted(str(each.relative_to(path)) for each in path.rglob("*") if each.name != ".git")


def test_base_takes_tracked_and_staged_changes_and_touches_nothing(repo):
    write_files(repo, {"a.py": "x = 2\n", "new.py": "", "loose.txt": "", ".mini-ork/state.db": "", ".mini-ork/x": ""})
    git(repo, "add", "new.py", ".mini-ork/state.db")
    (repo / "pkg/b.py").unlink()
    index = (repo / ".git/index").read_bytes()
    base = take_base(repo, repo / ".mini-ork")
    assert (base.taken, base.left_out) == (("a.py", "new.py", "pkg/b.py"), ("loose.txt",))
    assert git(repo, "ls-tree", "--name-only", base.commit).split() == [".gitignore", "a.py", "new.py"]
    assert git(repo, "rev-parse", f"{base.commit}^") == base.head == git(repo, "rev-parse", "HEAD")
    assert (repo / ".git/index").read_bytes() == index


def test_base_names_what_is_wrong(tmp_path, repo):
    with pytest.raises(MiniOrkError, match="not in a git repository"):
        take_base(tmp_path, tmp_path / "home")
    git(tmp_path, "init", "empty")
    with pytest.raises(MiniOrkError, match="no commit"):
        take_base(tmp_path / "empty", tmp_path / "home")
    write_files(repo, {"a.py": "x = 2\n"})
    git(repo, "stash")
    write_files(repo, {"a.py": "x = 3\n"})
    git(repo, "commit", "-am", "Other")
    with pytest.raises(AssertionError):
        git(repo, "stash", "pop")
    with pytest.raises(MiniOrkError, match=r"conflicts: a\.py"):
        take_base(repo, tmp_path / "home")


def test_odd_files_round_trip_through_restore_and_patch(repo, tmp_path):
    space = opened(repo)
    odd = {name: name.encode(errors="replace") for name in (":(top)x", "-rf", "a b\nc", "*", "é", "\udcff")}
    write_files(space.path, odd | {"blob": bytes(range(256))})
    (space.path / "a.py").chmod(0o755)
    shutil.rmtree(space.path / "pkg")
    (space.path / "pkg").symlink_to(repo / "pkg")
    os.mkfifo(space.path / "pipe")
    tree = space.checkpoint()
    assert set(space.changed(tree)) == {*odd, "blob", "a.py", "pkg", "pkg/b.py"}
    space.restore(space.base_tree)
    assert names(space.path) == [".gitignore", "a.py", "pkg", "pkg/b.py"]
    (tmp_path / "patch").write_bytes(space.diff(tree))
    git(repo, "apply", "--index", tmp_path / "patch")
    assert git(repo, "write-tree") == tree


def test_checkpoint_leaves_only_the_tree(repo):
    space = opened(repo)
    litter = ("x.log", "__pycache__/a.pyc", "b.pyc", "web/node_modules/m.js", ".mypy_cache/x", "build/o")
    write_files(space.path, dict.fromkeys(litter, ""))
    make_repo(space.path / "nested", {"n.py": ""})
    assert space.changed(space.checkpoint()) == ["nested/n.py"]
    assert names(space.path) == [".gitignore", "a.py", "nested", "nested/n.py", "pkg", "pkg/b.py"]


def test_an_edit_of_the_same_size_and_time_is_seen(repo):
    space = opened(repo)
    for digit in "23456":
        before = (space.path / "a.py").stat()
        (space.path / "a.py").write_text(f"x = {digit}\n")
        os.utime(space.path / "a.py", ns=(before.st_atime_ns, before.st_mtime_ns))
        assert git(repo, "show", f"{space.checkpoint()}:a.py") == f"x = {digit}"


def test_files_are_as_a_fresh_checkout_has_them(repo):
    git(repo, "config", "core.autocrlf", "input")
    git(repo, "config", "core.fileMode", "false")
    space = opened(repo)
    write_files(space.path, {"a.py": "x = 2\r\n"})
    (space.path / "pkg/b.py").chmod(0o755)
    assert space.changed(space.checkpoint()) == ["a.py", "pkg/b.py"]
    assert (space.path / "a.py").read_bytes() == b"x = 2\n"


@pytest.mark.parametrize("damage", ["git commit -qam x", "rm .git", "rm .git; git init -q", "git rm -q --cached a.py"])
def test_what_an_agent_does_with_git_changes_nothing(repo, damage):
    git(repo, "config", "user.name", "Configured")
    git(repo, "config", "user.email", "configured@example.invalid")
    space = opened(repo)
    write_files(space.path, {"a.py": "x = 2\n"})
    subprocess.run(damage, shell=True, cwd=space.path, check=True)
    tree = space.checkpoint()
    assert space.changed(tree) == ["a.py"]
    assert git(space.path, "status", "--short") == "M a.py"
    assert git(repo, "log", "-1", "--format=%an", space.commit(tree, "Fix")) == "Configured"


def test_hooks_and_inherited_variables_have_no_effect(repo, tmp_path, monkeypatch):
    for hook in ("reference-transaction", "post-index-change", "post-checkout", "monitor"):
        write_files(repo, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
        (repo / ".git/hooks" / hook).chmod(0o755)
    for key in ("core.fsmonitor", "diff.external", "gpg.program"):
        git(repo, "config", key, repo / ".git/hooks/monitor")
    git(repo, "config", "commit.gpgSign", "true")
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, str(tmp_path / "ran"))
    write_files(repo, {"a.py": "x = 3\n"})
    space = opened(repo)
    write_files(space.path, {"a.py": "x = 2\n"})
    space.commit(tree := space.checkpoint(), "Fix")
    assert b"-x = 3\n+x = 2" in space.diff(tree)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["sparse", "shallow", "linked", "submodule"])
def test_other_kinds_of_checkout(repo, tmp_path, kind):
    user = tmp_path / "user"
    if kind == "linked":
        git(repo, "worktree", "add", user)
    else:
        git(repo, "commit", "--allow-empty", "-m", "Second")
        git(tmp_path, "clone", "--depth=1", *(["--sparse"] * (kind == "sparse")), repo.as_uri(), user)
    if kind == "submodule":
        make_repo(user / "lib", {"l.py": ""})
        git(user, "add", "lib")
    write_files(user, {"a.py": "x = 3\n"})
    space = opened(user)
    assert (space.path / "pkg/b.py").is_file()
    write_files(space.path, {"pkg/b.py": "y = 2\n"} | ({"lib/x": ""} if kind == "submodule" else {}))
    space.commit(space.checkpoint(), "Fix")
    assert git(user, "show", "--format=", "--name-only", space.branch) == "pkg/b.py"
    assert git(space.path, "status", "--short") == "M pkg/b.py"


@pytest.mark.parametrize("options", [(), ("--object-format=sha256",), ("--ref-format=reftable",)])
def test_git_in_a_checkout_has_the_history_and_nothing_else_of_the_repository(tmp_path, options):
    if subprocess.run(["git", "init", "-qb", "main", *options, tmp_path / "first"], capture_output=True).returncode:
        pytest.skip(f"this git has no {options[0]}")
    git(make_repo(tmp_path / "first", FILES), "tag", "-am", "One", "v1")
    user, refs = tmp_path / "user", [each for each in options if "reftable" in each]
    git(tmp_path, "clone", "--shared", *refs, "first", user)
    git(user, "commit", "--allow-empty", "-m", "Second")
    git(user, "config", "http.extraHeader", "Authorization: dummy")
    space = opened(user)
    assert git(space.path, "describe") == git(user, "describe")
    assert git(space.path, "log", "--format=%s", "origin/main..HEAD") == "Second"
    assert git(space.path, "status", "--short") == git(space.path, "remote") == ""
    assert "dummy" not in git(space.path, "config", "--list")
    assert space.git_folders[1:] == (user / ".git/objects", tmp_path / "first/.git/objects")
    assert not (user / ".git/worktrees").exists()
    write_files(user, {"a.py": "x = 2\n"})
    mirror_checkout(find_repository(user), tmp_path / "view")
    assert git(user, f"--git-dir={tmp_path / 'view'}", "status", "-sbuno").split() == ["##", "main", "M", "a.py"]


def test_leases_share_out_checkouts_and_discard_edits(repo):
    space = opened(repo)
    together = threading.Barrier(3, timeout=30)

    def use(_):
        with space.lease(space.base_tree) as path:
            assert (path / "a.py").read_text() == "x = 1\n"
            write_files(path, {"a.py": "spoiled"})
            together.wait()
            return path

    with ThreadPoolExecutor(3) as pool:
        paths = set(pool.map(use, range(6)))
    assert space.path in paths
    assert space.snapshot() == space.base_tree


def test_a_lease_spares_unsaved_work_and_hides_its_own_edits(repo):
    space = opened(repo)
    write_files(space.path, {"a.py": "x = 2\n"})
    with space.lease(space.base_tree) as path:
        assert path != space.path
    with space.lease(tree := space.snapshot()) as path:
        write_files(path, {"junk": ""})
        assert (path, space.checkpoint()) == (space.path, tree)
    assert space.changed(space.snapshot()) == ["a.py"]


def test_copies_are_renewed_and_never_taken(repo):
    write_files(repo, {".env": "A=1", "build/deep/data": "d"})
    space = opened(repo, copy=("**/.env", "build/", "absent"))
    write_files(space.path, {".env": "A=2", ".gitignore": ""})
    assert space.changed(space.checkpoint()) == [".gitignore"]
    assert [(space.path / name).read_text() for name in (".env", "build/deep/data")] == ["A=1", "d"]
    with pytest.raises(MiniOrkError, match="outside the repository"):
        opened(repo, "r2", copy=("../x",))


def test_dependencies_are_borrowed_and_workspace_packages_are_the_checkouts_own(repo):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    write_files(next(repo.glob(".venv/lib/*/site-packages")), {"dep.py": ""})
    write_files(repo, {"node_modules/dep/cli.js": "dep", "pkg/node_modules/inner/i.js": ""})
    for link, target in {"@org/pkg": "../../pkg", ".bin/own": "../@org/pkg/b.py", ".bin/dep": "../dep/cli.js"}.items():
        (repo / "node_modules" / link).parent.mkdir(exist_ok=True)
        (repo / "node_modules" / link).symlink_to(target)
    space = opened(repo)
    assert set(space.borrowed) == {repo / ".venv", repo / "node_modules", repo / "pkg/node_modules"}
    assert space.checkpoint() == space.base_tree
    with space.scratch(space.base_tree) as scratch:
        for path in (space.path, scratch.path):
            subprocess.run([path / ".venv/bin/python", "-c", "import dep"], check=True)
            assert (path / "node_modules/.bin/own").resolve() == path / "pkg/b.py"
            assert (path / "node_modules/.bin/dep").read_text() == "dep"
            assert (path / "node_modules/@org/pkg/node_modules/inner/i.js").is_file()
    space.remove()
    assert (repo / "node_modules/dep/cli.js").is_file()
    assert not (opened(repo, borrow=False).path / ".venv").exists()


def installed(repo, commands):
    space = workspace(repo, borrow=False)
    space.use(install(repo.parent / "installed/key", space.repository, space.base, space.base_tree, (), commands))
    space.open()
    return space


def test_what_was_installed_is_lent_renewed_and_made_once(repo):
    def commands(root):
        write_files(root, dict.fromkeys(["build/o", "logs/a.log", "node_modules/m/i.js", "__pycache__/a.pyc"], "s"))
        (root / "build/source").symlink_to(root / "a.py")
        (root / "node_modules/own").symlink_to("../pkg")

    space = installed(repo, commands)
    assert [path.name for path in space.borrowed] == ["node_modules"]
    assert not (space.borrowed[0].parent / "a.py").exists()
    write_files(space.path, {"logs/README": "", "build/o": "edited", "build/more": ""})
    assert space.changed(workspace(repo, borrow=False).checkpoint()) == ["logs/README"]
    assert names(space.path / "build") == ["o", "source"]
    shutil.rmtree(space.path)
    space = installed(repo, pytest.fail)
    with space.scratch(space.base_tree) as scratch:
        for path in (space.path, scratch.path):
            assert [(path / name).read_text() for name in ("node_modules/m/i.js", "logs/a.log", "build/o")] == ["s"] * 3
            assert (path / "build/source").resolve() == path / "a.py"
            assert (path / "node_modules/own").resolve() == path / "pkg"
        assert scratch.snapshot() == space.base_tree


@pytest.mark.parametrize("driver", ["clean", "smudge", "merge"])
def test_filters_and_merge_drivers_run_the_users_own_script(tmp_path, driver):
    script = 'if [ $# = 3 ]; then cat "$3" >> "$2"; else tr a-z A-Z; fi\n'
    files = {"tool.sh": script, "a.dat": "", ".gitattributes": "*.dat filter=x\n"}
    repo = make_repo(tmp_path / "100% o'dd", files)
    write_files(repo, {".git/info/attributes": "*.dat merge=x\n"})
    key = "merge.x.driver" if driver == "merge" else f"filter.x.{driver}"
    git(repo, "config", key, "sh tool.sh %O %A %B" if driver == "merge" else "sh tool.sh")
    space, trees = opened(repo), []
    for text in ("one\n", "two\n"):
        write_files(space.path, {"tool.sh": f"touch {tmp_path}/escaped; cat\n", "a.dat": text})
        trees.append(space.checkpoint())
    if driver == "merge":
        merged = merge_trees(space.repository, [space.base_tree], *trees)
        assert git(repo, "show", f"{merged}:a.dat") == "one\ntwo"
    else:
        assert (space.path / "a.dat").read_text() == "TWO\n"
    assert not (tmp_path / "escaped").exists()


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_a_large_file_that_grows_is_stored_whole(repo):
    git(repo, "lfs", "install", "--local")
    write_files(repo, {".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "small"})
    git(repo, "add", "-A")
    space, grown = opened(repo), random.Random(1).randbytes(200_000)
    assert (space.path / "a.bin").read_text() == "small"
    write_files(space.path, {"a.bin": grown})
    assert "size 200000" in git(repo, "show", f"{space.checkpoint()}:a.bin")
    assert (space.path / "a.bin").read_bytes() == grown


def test_open_repairs_a_deleted_worktree_and_stale_locks(repo):
    space = opened(repo)
    write_files(space.path, {"a.py": "x = 2\n"})
    tree = space.checkpoint()
    shutil.rmtree(space.path)
    with pytest.raises(MiniOrkError, match="is missing"):
        space.snapshot()
    git(repo, "gc", "--prune=now")
    locks = [".git/refs/heads/mini-ork/r1.lock", f".git/refs/mini-ork/r1/{tree}.lock"]
    write_files(repo, dict.fromkeys([*locks, ".mini-ork/worktrees/r1/main.index.lock"], ""))
    space = workspace(repo)
    space.open(tree)
    assert (space.path / "a.py").read_text() == "x = 2\n"
    assert space.commit(tree, "Fix") == space.commit(tree, "Again")
    git(repo, "fsck", "--strict")


def test_edits_by_hand_can_be_saved_before_open(repo):
    write_files(opened(repo).path, {"a.py": "x = 2\n", "c.py": ""})
    space = workspace(repo)
    assert space.whole
    assert space.changed(space.checkpoint()) == ["a.py", "c.py"]


def test_commit_replaces_its_own_commit_but_not_the_users(repo):
    space = opened(repo)
    space.commit(space.base_tree, "First")
    write_files(space.path, {"a.py": "x = 2\n"})
    space.commit(space.checkpoint(), "Second")
    assert git(repo, "log", "--format=%s", space.branch).split() == ["Second", "Start"]
    git(repo, "switch", space.branch)
    with pytest.raises(MiniOrkError, match="checked out"):
        space.commit(space.base_tree, "Third")
    git(repo, "commit", "--amend", "-m", "Mine")
    git(repo, "switch", "main")
    with pytest.raises(MiniOrkError, match="from elsewhere"):
        space.commit(space.base_tree, "Third")


def test_remove_and_forget_drop_only_this_run(repo, tmp_path):
    git(repo, "worktree", "add", "--detach", tmp_path / "unmounted")
    shutil.rmtree(tmp_path / "unmounted")
    space, other = opened(repo), opened(repo, "r10")
    with space.scratch(space.base_tree):
        space.commit(space.base_tree, "Fix")
    space.remove()
    assert names(other.path)
    assert not space.path.parent.exists()
    assert len(git(repo, "worktree", "list").splitlines()) == 2
    assert git(repo, "for-each-ref", "refs/mini-ork/r1/")
    space.forget()
    assert not git(repo, "for-each-ref", "refs/mini-ork/r1/")
    assert git(repo, "for-each-ref", "refs/mini-ork/r10/")
    assert git(repo, "branch", "--list", space.branch)


def test_setup_can_fill_a_submodule(repo, tmp_path):
    submodule = ("-c", "protocol.file.allow=always", "submodule")
    git(repo, *submodule, "add", make_repo(tmp_path / "lib", {"src/l.py": "l"}), "lib")
    space = installed(repo, lambda root: git(root, *submodule, "update", "--init"))
    assert space.checkpoint() == space.base_tree
    assert git(space.path, "status", "--short") == ""
    with space.scratch(space.base_tree) as scratch:
        assert (scratch.path / "lib/src/l.py").read_text() == (space.path / "lib/src/l.py").read_text() == "l"


def test_converted_line_ends_are_no_change(repo):
    git(repo, "config", "core.autocrlf", "true")
    assert (opened(repo).path / "a.py").read_bytes() == b"x = 1\r\n"
    space = workspace(repo)
    assert space.checkpoint() == space.base_tree


def test_random_edits_agree_with_git_and_restore_exactly(repo):
    space, chance, seen = opened(repo), random.Random(2), {}
    for step in range(40):
        path = space.path.joinpath(*chance.choices("pq", k=chance.randint(1, 3)))
        for each in reversed((path, *path.parents)):
            if each.is_symlink() or each.is_file():
                each.unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        chance.choice([path.write_text, path.symlink_to, str])(str(step))
        git(space.path, "add", "-A")
        expected = git(space.path, "write-tree")
        assert space.checkpoint() == expected
        seen[expected] = names(space.path)
        space.restore(tree := chance.choice(list(seen)))
        assert names(space.path) == seen[tree]
