"""The base commit that work starts from or is compared with, and the project's settings as that commit has them.

A change is judged by the base's settings and the user's untracked ones, never by its own.
"""

import hashlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mini_ork.context import getenv
from mini_ork.errors import MiniOrkError
from mini_ork.folders import private_folder
from mini_ork.vcs.files import explained, is_always_ignored, is_cache, own_files
from mini_ork.vcs.git import git, join_z, split_z
from mini_ork.vcs.merge_and_undo import settled
from mini_ork.vcs.objects import read_blob
from mini_ork.vcs.repository import EXECUTABLE_MODE, FILE_MODE, LINK_MODE, SUBMODULE_MODE, Repository, find_repository

_UNTRACKED = "??"
_CONFLICTS = frozenset({"DD", "AU", "UD", "UA", "DU", "AA", "UU"})
AUTHORED = ("config", "recipes", "verifiers")  # the parts of a home that people write; the rest is state
_MESSAGE = "Uncommitted changes at the start of a mini-ork run"
_TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_DEFAULT_BRANCH")
USUAL_NAMES = ("main", "master", "trunk")
_LOCAL, _REMOTE = "refs/heads/", "refs/remotes/"
_FETCH = "fetch its history (`git fetch --unshallow`; in GitHub Actions, `fetch-depth: 0`), or give --base"
_JUDGES_SETTINGS = ("config/project.yaml", "verifiers")


class Base(NamedTuple):
    """`commit` is `head` plus the uncommitted changes in `taken`. `left_out` are the untracked files."""

    head: str
    commit: str
    taken: tuple[str, ...]
    left_out: tuple[str, ...]


class ForkPoint(NamedTuple):
    """Where a change left the branch that it is compared with."""

    commit: str
    name: str  # Of the branch or revision that it was found from.
    note: str = ""


def take_base(repo: Path, home: Path) -> Base:
    """HEAD, plus the user's changes to tracked and staged files. Their index and checkout stay as they are."""
    repository = find_repository(repo)
    with settled(repository, strict=True):  # So that the base never holds half of a merge.
        return _base(repository, home.resolve())


def require_commit(repository: Repository) -> str:
    if not (head := repository.resolve("HEAD^{commit}")):
        raise MiniOrkError(f"{repository.root} has no commit yet", "commit the project: `git add -A && git commit`")
    return head


def working_tree(repository: Repository, home: Path) -> str:
    """The checkout as a tree, with its new files that git does not ignore. Those in the home are the user's own."""
    with settled(repository, strict=True):
        base = _base(repository, home.resolve(), with_new_files=True)
    return repository.resolve(f"{base.commit}^{{tree}}")


def is_users_own(repo: Path, head: str, base: str) -> bool:
    """Whether `base` is one that `take_base` gives, and not one that other runs' work went into."""
    return base == head or git(repo, "cat-file", "commit", base).endswith(f"\n\n{_MESSAGE}")


def commit_named(repository: Repository, name: str, option: str) -> str:
    commit = "" if name.startswith(("-", "^")) else repository.resolve(f"{name}^{{commit}}")
    if not commit:
        message = f'the {option} "{name}" is no commit of {repository.root}'
        raise MiniOrkError(message, f"give --{option} a branch, tag or commit")
    return commit


def full_name(repository: Repository, revision: str) -> str:
    """The ref that a revision names, as refs/heads/main. Empty for a plain commit, and HEAD if that is detached."""
    return git(repository.root, "rev-parse", "--symbolic-full-name", revision)


def fork_point(repository: Repository, head: str, branch: str, base: str | None = None) -> ForkPoint:
    """The merge base of the commit `head`, which is the tip of the ref `branch`, with `base` or the default branch."""
    if base is not None:
        commit = commit_named(repository, base, "base")
        if found := repository.merge_base(head, commit):
            return ForkPoint(found, base)
        return ForkPoint(commit, base, f"this clone has no history that {base} shares, so the base is {base} itself")
    refs = _default_branch(repository)
    others = [ref for ref in refs if ref != branch] or refs  # On the default branch, unpushed commits are the change.
    name = others[0].removeprefix(_LOCAL).removeprefix(_REMOTE)
    if found := repository.merge_base(head, *others):
        return ForkPoint(found, name)
    raise MiniOrkError(f"this clone does not show where the change left {name}", _FETCH)


def judge_settings(repository: Repository, home: Path, base: str) -> Path:
    """The folder to read config/project.yaml and verifiers/ from. It is `home` unless the checkout changed them."""
    return as_on_base(repository, home, base, home, _JUDGES_SETTINGS)


def as_on_base(repository: Repository, home: Path, base: str, folder: Path, parts: Sequence[str] = (".",)) -> Path:
    """`folder`, or a copy of its `parts` in the home's cache if their tracked files differ from the base's."""
    for spelling in dict.fromkeys((Path(os.path.normpath(folder.absolute())), folder.resolve())):
        if spelling.is_relative_to(repository.root):
            inside = spelling.relative_to(repository.root)
            wanted = [inside / part for part in parts]
            # Git takes a link for a file, so a path that leads through one would never seem to differ.
            links = [each for path in wanted for each in path.parents if (repository.root / each).is_symlink()]
            paths, entries = _entries(repository, base, [each.as_posix() for each in (*wanted, *links)])
            if _git_paths(repository, "diff", "--name-only", "--no-ext-diff", "--no-renames", "-z", base, "--", *paths):
                return _stored(home, {**_untracked(repository, paths), **_read(repository, entries)}) / inside
    return folder


def refuse_tracked_state(repository: Repository, home: Path) -> None:
    """Refuse a tracked database or cache: one that came with a change could hold approvals, test results or code."""
    if not home.is_relative_to(repository.root) or home == repository.root:
        return
    prefix = home.relative_to(repository.root).as_posix()
    for path in split_z(git(repository.root, "ls-files", "-z", "--", f":(icase,literal){prefix}")):
        name, in_folder, _ = path[len(prefix) + 1 :].partition("/")
        is_text = not in_folder and (name.startswith(".git") or name.endswith((".md", ".txt")))
        if name not in AUTHORED and not is_text:
            fix = f"only {', '.join(AUTHORED)} belong in git: `git rm --cached` it, or set MINI_ORK_HOME"
            raise MiniOrkError(f"git tracks {path}, where mini-ork keeps its records", fix)


def _base(repository: Repository, home: Path, with_new_files: bool = False) -> Base:
    head = require_commit(repository)
    status = _status(repository)
    prefix = f"{home.relative_to(repository.root)}/" if home.is_relative_to(repository.root) else "/"
    left_out = tuple(
        path
        for code, path in status
        if code == _UNTRACKED and not path.startswith(prefix) and not is_always_ignored(path)
    )
    new = own_files(left_out) if with_new_files else []
    if not new and all(code == _UNTRACKED for code, _ in status):
        return Base(head, head, (), left_out)
    authored = tuple(f"{prefix}{name}/" for name in AUTHORED)
    tree, taken = _take(repository, head, new, lambda path: path.startswith(prefix) and not path.startswith(authored))
    return Base(head, repository.commit(tree, head, _MESSAGE) if taken else head, taken, left_out)


def _status(repository: Repository) -> list[tuple[str, str]]:
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty")
    status = [(line[:2], line[3:]) for line in split_z(git(repository.root, "status", *options))]
    if conflicts := [path for code, path in status if code in _CONFLICTS]:
        fix = "resolve them and `git add` the files, or abort the merge or rebase"
        raise MiniOrkError(f"the checkout has unresolved conflicts: {', '.join(conflicts[:5])}", fix)
    return status


def _take(
    repository: Repository, head: str, new: list[str], is_state: Callable[[str], bool]
) -> tuple[str, tuple[str, ...]]:
    """The tree of the tracked and `new` files, made in a copy of the index, and where it differs from `head`."""
    with explained(repository.root), tempfile.TemporaryDirectory(prefix="mini-ork-") as folder:
        # copy2 keeps the index's time, by which git knows the files whose recorded size and time prove nothing.
        env = {"GIT_INDEX_FILE": str(shutil.copy2(repository.git_dir / "index", Path(folder, "index")))}
        git(repository.root, "add", "--update", env=env)
        if new:
            git(repository.root, "update-index", "--add", "--replace", "-z", "--stdin", stdin=join_z(new), env=env)
        raw = split_z(git(repository.root, "diff-index", "--cached", "-z", "--ignore-submodules=none", head, env=env))
        changes = {path: record[1:].split() for record, path in zip(raw[::2], raw[1::2], strict=True)}
        if undo := [f"{mode} {blob}\t{path}" for path, (mode, _, blob, *_) in changes.items() if is_state(path)]:
            git(repository.root, "update-index", "-z", "--index-info", stdin=join_z(undo), env=env)
        return git(repository.root, "write-tree", env=env), tuple(path for path in changes if not is_state(path))


def _default_branch(repository: Repository) -> list[str]:
    """The default branch's refs: the main remote's copy, then the local one."""
    listing = git(repository.root, "for-each-ref", "--format=%(refname) %(symref)", _LOCAL, _REMOTE)
    refs = dict(line.split(" ", 1) for line in listing.splitlines())
    remotes = sorted({ref.split("/")[2] for ref in refs if ref.startswith(_REMOTE)}, key=lambda name: name != "origin")
    prefixes = [f"{_REMOTE}{remote}/" for remote in remotes[:1]]
    names = [
        *map(getenv, _TARGET_VARIABLES),
        *(refs.get(f"{prefix}HEAD", "").removeprefix(prefix) for prefix in prefixes),
        *USUAL_NAMES,
    ]
    for name in filter(None, names):
        if found := [prefix + name for prefix in (*prefixes, _LOCAL) if prefix + name in refs]:
            return found
    configured = _LOCAL + repository.setting("init.defaultBranch")
    if configured in refs:
        return [configured]
    branches = [ref for ref in refs if not ref.startswith(f"{_LOCAL}mini-ork/")]
    if len(branches) == 1 and not remotes:
        return branches
    raise MiniOrkError("this clone does not show which branch is the default one", _FETCH)


class _File(NamedTuple):
    mode: str
    content: bytes


def _git_paths(repository: Repository, *args: str) -> list[str]:
    """The entries that a `-z` command prints. Its path arguments are taken literally."""
    return split_z(git(repository.root, *args, env={"GIT_LITERAL_PATHSPECS": "1"}))


def _entries(repository: Repository, base: str, paths: list[str]) -> tuple[list[str], dict[str, tuple[str, str]]]:
    """The paths, with those that links among them lead to, and the mode and object of the base's files there."""
    entries: dict[str, tuple[str, str]] = {}
    unread = paths
    while unread:
        lines = (line.split("\t", 1) for line in _git_paths(repository, "ls-tree", "-r", "-z", base, "--", *unread))
        found = {path: (facts.split()[0], facts.split()[2]) for facts, path in lines}
        entries |= found
        links = {path: blob for path, (mode, blob) in found.items() if mode == LINK_MODE}
        targets = {
            posixpath.normpath(posixpath.join(posixpath.dirname(path), git(repository.root, "cat-file", "blob", blob)))
            for path, blob in links.items()
        }
        unread = sorted(path for path in targets.difference(paths) if path.split("/")[0] not in ("", ".."))
        paths = [*paths, *unread]
    return paths, entries


def _read(repository: Repository, entries: dict[str, tuple[str, str]]) -> dict[str, _File]:
    return {
        path: _File(mode, read_blob(repository.root, blob))
        for path, (mode, blob) in entries.items()
        if mode != SUBMODULE_MODE
    }


def _untracked(repository: Repository, paths: list[str]) -> dict[str, _File]:
    files = {
        path: repository.root / path for path in _git_paths(repository, "ls-files", "--others", "-z", "--", *paths)
    }
    return {
        path: _File(EXECUTABLE_MODE if os.access(file, os.X_OK) else FILE_MODE, file.read_bytes())
        for path, file in files.items()
        if file.is_file() and not is_cache(path)
    }


def _stored(home: Path, files: dict[str, _File]) -> Path:
    """Write the files, all or none, to a folder of the cache that is named by their contents."""
    cache = private_folder(home, "cache")
    folder = cache / f"settings-{hashlib.sha256(ascii(sorted(files.items())).encode()).hexdigest()[:24]}"
    if folder.is_dir():
        return folder
    with tempfile.TemporaryDirectory(dir=cache) as name:
        draft = Path(name, "draft")
        draft.mkdir()
        # Links come last, so that nothing is written through one.
        for path, file in sorted(files.items(), key=lambda item: item[1].mode == LINK_MODE):
            place = draft / path
            place.parent.mkdir(parents=True, exist_ok=True)
            if file.mode != LINK_MODE:
                place.write_bytes(file.content)
                place.chmod(0o700 if file.mode == EXECUTABLE_MODE else 0o600)
            elif not place.exists():
                place.symlink_to(os.fsdecode(file.content))
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process stored the same files first.
                raise
    return folder
