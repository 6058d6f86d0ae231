"""The first half of a merge: work out the new index and the final bytes of every file, without touching the checkout.

Every filter of a merge runs here, while the checkout still holds the user's own version of each script.
"""

import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import GitError, MiniOrkError
from mini_ork.vcs import files
from mini_ork.vcs.git import git, git_bytes, join_z, split_z
from mini_ork.vcs.objects import write_blob
from mini_ork.vcs.repository import SUBMODULE_MODE, Repository
from mini_ork.vcs.trees import PLAIN, Conflict, carry, changed_paths, differences, without_filters

FULL_INDEX = ("index.sparse=false",)
DURABLE = ("core.fsync=loose-object,reference", "core.fsyncObjectFiles=true")  # The second is for git before 2.36.
OLD_INDEX, NEW_INDEX = "index.old", "index.new"
_OVERLAP = ("your uncommitted work", "commit or stash that work, or move it aside, then publish again")
# An index entry is "TAG MODE OBJECT", with the tag of `git ls-files -v`. A tree entry has no tag. "" is no entry.
Entries = dict[str, str]


class Swap(NamedTuple):
    """One file that the merge replaces, adds or deletes, with its fingerprints before and after."""

    path: str
    old: str
    new: str


class Staged(NamedTuple):
    """Everything that a merge will do to the checkout and the index."""

    swaps: list[Swap]  # Deletions first. The file for swap N waits in the staging folder as N.new.
    cleared: dict[str, int]  # Folders that make way for a file, deepest first, with their modes.
    created: list[str]  # Folders to make, shallowest first.
    old_entries: Entries  # These two hold only the entries that change.
    new_entries: Entries
    reformatted: list[str]  # Files whose line ends become the ones that git's settings ask for.


class Overlay(NamedTuple):
    """The trees of the index and of the files, before and after a change is laid over them."""

    entries: Entries
    staged: str
    staged_after: str
    working: str
    working_after: str
    seen: dict[str, str]  # The fingerprint of each file concerned, from before git read it.


def fingerprint(root: Path, path: str) -> str:
    """A file's mode and the digest of its exact bytes. Empty for a folder, nothing, or a path through a link."""
    file = root / path
    if not is_reachable(root, path) or not os.path.lexists(file) or files.is_folder(file):
        return ""
    mode = file.lstat().st_mode
    if stat.S_ISREG(mode):
        with file.open("rb") as content:
            return f"{mode:o} {hashlib.file_digest(content, 'sha256').hexdigest()}"
    return f"{mode:o} {file.readlink() if stat.S_ISLNK(mode) else ''}"


def is_reachable(root: Path, path: str) -> bool:
    """Whether every folder on the way to `path` exists and is no link."""
    return all(files.is_folder(root / parent) for parent in files.parents(path))


def read_index(repository: Repository, index: Path) -> Entries:
    env = {"GIT_INDEX_FILE": str(index)}
    lines = split_z(git(repository.root, "ls-files", "-v", "--stage", "-z", env=env, settings=FULL_INDEX))
    return {path: entry.removesuffix(" 0") for entry, _, path in (line.partition("\t") for line in lines)}


def edit_index(repository: Repository, index: Path, entries: Entries) -> None:
    """Set these entries, with their skip-worktree and assume-unchanged flags. All others stay as they are."""
    root, env = repository.root, {"GIT_INDEX_FILE": str(index)}
    settings = (*FULL_INDEX, *without_filters(repository))
    _set_entries(repository, index, {path: entry[2:] for path, entry in entries.items()}, settings)
    for option, tags in (("--skip-worktree", ("S", "s")), ("--assume-unchanged", ("h", "s"))):
        if paths := [path for path, entry in entries.items() if entry.startswith(tags)]:
            git(root, "update-index", option, "-z", "--stdin", stdin=join_z(paths), env=env, settings=settings)


def require_no_overlap(repository: Repository, head: str, tree: str) -> None:
    """Raise Conflict if the change from `head` to `tree` overlaps the user's uncommitted work."""
    with files.explained(repository.root), tempfile.TemporaryDirectory(prefix="mini-ork-") as folder:
        overlay = _overlay(repository, Path(folder), head, tree)
        _folders(repository.root, differences(repository, overlay.working, overlay.working_after))


def stage(repository: Repository, journal: Path, staging: Path, head: str, commit: str) -> tuple[Staged, str]:
    """Write both indexes to `journal` and the new files to `staging`. Also returns a commit of the user's state."""
    root, overlay = repository.root, _overlay(repository, journal, head, commit)
    index_changes = differences(repository, overlay.staged, overlay.staged_after)
    changes = differences(repository, overlay.working, overlay.working_after)
    added = [path for path, (old, _) in index_changes.items() if not old and not overlay.seen[path]]
    outside = _outside_sparse_checkout(repository, journal, added)
    tags = {path: "S" if path in outside else overlay.entries.get(path, "H")[0] for path in overlay.seen}
    changes = {path: pair for path, pair in changes.items() if overlay.seen[path] or tags[path] not in "Ss"}
    cleared, created = _folders(root, changes)

    new_entries = {path: f"{tags[path]} {new}" if new else "" for path, (_, new) in index_changes.items()}
    edit_index(repository, Path(shutil.copy2(journal / OLD_INDEX, journal / NEW_INDEX)), new_entries)

    written = [path for path, (_, new) in changes.items() if _is_blob(new)]
    replaced = [path for path in changes if overlay.seen[path]]
    exact = _store_exactly(repository, replaced)
    before, after = staging / "before", staging / "after"
    suspect = [path for path in replaced if exact[path].split()[1] != changes[path][0].split()[1]]
    _check_out(repository, journal, overlay.working, suspect, before)
    _check_out(repository, journal, overlay.working_after, written, after, changed=changes)
    lossy = [path for path in suspect if (root / path).read_bytes() != (before / path).read_bytes()]
    reformatted = [path for path in lossy if not _keep_unstored(repository, path, changes[path][1], before, after)]

    swaps = [Swap(path, overlay.seen[path], "") for path in replaced if not _is_blob(changes[path][1])]
    for path in written:
        file = (after / path).rename(staging / f"{len(swaps)}.new")
        if not file.is_symlink():
            _keep_permissions(root, path, *changes[path], file)
        swaps.append(Swap(path, overlay.seen[path], fingerprint(staging, file.name)))
    old_entries = {path: overlay.entries.get(path, "") for path in new_entries}
    staged = Staged(swaps, cleared, created, old_entries, new_entries, reformatted)
    return staged, _snapshot(repository, journal, overlay, exact, commit)


def changed_meanwhile(what: str) -> MiniOrkError:
    return MiniOrkError(f"{what} changed while the merge was prepared", "nothing was merged; publish again")


def _overlay(repository: Repository, folder: Path, head: str, tree: str) -> Overlay:
    root, old, new = repository.root, repository.resolve(f"{head}^{{tree}}"), repository.resolve(f"{tree}^{{tree}}")
    # copy2 keeps the index's time, by which git knows the files whose recorded size and time prove nothing.
    copy = Path(shutil.copy2(repository.git_dir / "index", folder / OLD_INDEX))
    index, scratch = read_index(repository, copy), shutil.copy2(copy, folder / "index.scratch")
    env = {"GIT_INDEX_FILE": str(scratch)}
    staged = git(root, "write-tree", env=env, settings=FULL_INDEX)
    staged_after = carry(repository, old, new, staged, *_OVERLAP)
    paths = {*changed_paths(repository, old, new), *changed_paths(repository, staged, staged_after)}
    seen = {path: "" if _is_alias(root, path, paths, index) else fingerprint(root, path) for path in sorted(paths)}

    # An index without times or flags makes git read each file, be it untracked, ignored or assumed unchanged.
    git(root, "read-tree", staged, env=env, settings=PLAIN)
    expected = (path for path in seen if index.get(path, "S")[0] not in "Ss" and _is_blob(index[path][2:]))
    _set_entries(repository, Path(scratch), {path: "" for path in expected if not seen[path]}, PLAIN)
    present = join_z(path for path in seen if seen[path])
    git(root, "update-index", "--add", "--replace", "-z", "--stdin", stdin=present, env=env, settings=PLAIN)
    working = git(root, "write-tree", env=env, settings=PLAIN)
    after = staged_after if working == staged else carry(repository, old, new, working, *_OVERLAP)
    if unseen := [path for path in changed_paths(repository, working, after) if path not in seen]:
        raise Conflict(unseen, *_OVERLAP)
    return Overlay(index, staged, staged_after, working, after, seen)


def _is_alias(root: Path, path: str, paths: Collection[str], index: Entries) -> bool:
    """Where the file system ignores case, the new name of a renamed file seems to exist already."""
    if path in index or not (root / path).exists():
        return False
    twins = (root / other for other in paths if other in index and other.casefold() == path.casefold())
    return any(twin.exists() and os.path.samestat(twin.lstat(), (root / path).lstat()) for twin in twins)


def _is_blob(entry: str) -> bool:
    return bool(entry) and not entry.startswith(SUBMODULE_MODE)


def _set_entries(repository: Repository, index: Path, entries: Entries, settings: Iterable[str]) -> None:
    if entries:
        nothing = f"0 {'0' * len(repository.resolve('HEAD'))}"
        orders = join_z(f"{entries[path] or nothing}\t{path}" for path in sorted(entries, key=entries.__getitem__))
        env = {"GIT_INDEX_FILE": str(index)}
        git(repository.root, "update-index", "-z", "--index-info", stdin=orders, env=env, settings=settings)


def _tree_with(repository: Repository, journal: Path, tree: str, entries: Entries) -> str:
    scratch = journal / "index.scratch"
    env = {"GIT_INDEX_FILE": str(scratch)}
    git(repository.root, "read-tree", tree or "--empty", env=env, settings=PLAIN)
    _set_entries(repository, scratch, entries, PLAIN)
    return git(repository.root, "write-tree", env=env, settings=(*PLAIN, *DURABLE))


def _folders(root: Path, changes: Mapping[str, tuple[str, str]]) -> tuple[dict[str, int], list[str]]:
    """The folders to clear and to create. Raises Conflict if something of the user's lies in the way."""
    going = {path for path, (old, new) in changes.items() if _is_blob(old) and not _is_blob(new)}
    needed = {parent for path, (_, new) in changes.items() if new for parent in files.parents(path)}
    needed |= {path for path, (_, new) in changes.items() if new and not _is_blob(new)}
    created = sorted(path for path in needed if not (is_reachable(root, path) and files.is_folder(root / path)))
    in_the_way, cleared = [path for path in created if fingerprint(root, path)], {}
    for path, (_, new) in changes.items():
        if _is_blob(new) and is_reachable(root, path) and files.is_folder(root / path):
            for each in (root / path, *(root / path).rglob("*")):
                if files.is_folder(each):
                    cleared[each.relative_to(root).as_posix()] = stat.S_IMODE(each.stat().st_mode)
                else:
                    in_the_way.append(each.relative_to(root).as_posix())
    if blocked := sorted(set(in_the_way) - going):
        raise Conflict(blocked, *_OVERLAP)
    return dict(sorted(cleared.items(), reverse=True)), created


def _outside_sparse_checkout(repository: Repository, journal: Path, paths: list[str]) -> set[str]:
    """Git before 2.41 has no command that tells, so it checks out empty files of those names."""
    if not paths or repository.setting("--type=bool", "core.sparseCheckout") != "true":
        return set()
    empty = write_blob(repository.root, b"")
    tree = _tree_with(repository, journal, "", dict.fromkeys(paths, f"100644 {empty}"))
    trial = journal / "sparse"
    trial.mkdir()
    env = repository.variables_for(trial, journal / "index.sparse")
    git(trial, "read-tree", "-m", "-u", tree, env=env, settings=(*FULL_INDEX, *without_filters(repository)))
    return {path for path in paths if not (trial / path).exists()}


def _check_out(
    repository: Repository, journal: Path, tree: str, paths: list[str], target: Path, changed: Collection[str] = ()
) -> None:
    """Write the files as git would, under the attributes that the checkout has once the `changed` paths are in it."""
    if not paths:
        return
    root = view = repository.root
    env = {"GIT_INDEX_FILE": str(journal / "index.scratch")}
    git(root, "read-tree", tree, env=env, settings=PLAIN)
    if any(Path(path).name == ".gitattributes" for path in changed):
        # Git takes from the index whichever attribute files its work tree lacks.
        view = journal / "attributes"
        view.mkdir()
        for name in {f"{parent}/.gitattributes" for path in paths for parent in (".", *files.parents(path))}:
            if name.removeprefix("./") not in changed and (root / name).is_file():
                (view / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(root / name, view / name)
        env = repository.variables_for(view, journal / "index.scratch")
    git(view, "checkout-index", f"--prefix={target}/", "-z", "--stdin", stdin=join_z(paths), env=env, settings=PLAIN)


def _keep_unstored(repository: Repository, path: str, entry: str, before: Path, after: Path) -> bool:
    """Carry into the new file what a clean filter hides from git, such as a notebook's outputs.

    False if that cannot be done, but only line ends are at stake.
    """
    root, new = repository.root, after / path
    if _is_blob(entry) and not new.is_symlink():
        try:
            merged = git_bytes(root, "merge-file", "--stdout", str(root / path), str(before / path), str(new))
        except GitError:
            merged = None
        if merged is not None:
            draft = after.with_name("merged")
            draft.write_bytes(merged)
            if entry.endswith(git(root, "hash-object", f"--path={path}", str(draft))):
                new.write_bytes(merged)
                return True
    if (root / path).read_bytes().replace(b"\r\n", b"\n") == (before / path).read_bytes().replace(b"\r\n", b"\n"):
        return False
    fix = "copy the file elsewhere, delete it, `git checkout` it afresh, then publish again"
    raise Conflict([path], "content that your clean filter keeps out of git", fix)


def _keep_permissions(root: Path, path: str, old: str, new: str, file: Path) -> None:
    """A private file stays private. Only the executable bits follow the change."""
    if _is_blob(old) and stat.S_ISREG(mode := (root / path).lstat().st_mode):
        if old[:6] != new[:6]:
            mode = mode | (mode & 0o444) >> 2 if new.startswith("100755") else mode & ~0o111
        file.chmod(stat.S_IMODE(mode))


def _store_exactly(repository: Repository, paths: list[str]) -> Entries:
    """Tree entries for the files' bytes as they are, through no filter."""
    root, entries = repository.root, {}
    store = ("hash-object", "-w", "--no-filters")
    for path in paths:
        if (root / path).is_symlink():
            target = os.readlink(root / path)  # noqa: PTH115 (a Path would tidy the text)
            entries[path] = f"120000 {git(root, *store, '--stdin', stdin=target, settings=DURABLE)}"
    plain = [path for path in paths if path not in entries]
    quoted = "".join('"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"\n' for path in plain)
    blobs = git(root, *store, "--stdin-paths", stdin=quoted, settings=DURABLE).split()
    for path, blob in zip(plain, blobs, strict=True):
        entries[path] = f"{'100755' if (root / path).stat().st_mode & stat.S_IXUSR else '100644'} {blob}"
    return entries


def _snapshot(repository: Repository, journal: Path, overlay: Overlay, exact: Entries, commit: str) -> str:
    """Save the user's state as a chain of commits on `commit`: their index file, their staged tree, their files."""
    if changed := [path for path in exact if fingerprint(repository.root, path) != overlay.seen[path]]:
        raise changed_meanwhile(changed[0])
    blob = git(repository.root, "hash-object", "-w", "--no-filters", str(journal / OLD_INDEX), settings=DURABLE)
    modes = "".join(f"{overlay.seen[path].split()[0]} {path}\n" for path in exact)
    for tree, message in (
        (_tree_with(repository, journal, "", {"index": f"100644 {blob}"}), "The index file before a mini-ork merge"),
        (overlay.staged, "Staged changes before a mini-ork merge"),
        (_tree_with(repository, journal, overlay.staged, exact), f"Files before a mini-ork merge\n\n{modes}"),
    ):
        commit = repository.commit(tree, commit, message, settings=DURABLE)
    return commit
