"""A run's branch and refs, whether its change has reached other branches, and joining the work of several runs."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from mini_ork.errors import GitError, MiniOrkError
from mini_ork.vcs.git import git, join_lines, split_z
from mini_ork.vcs.objects import empty_tree
from mini_ork.vcs.repository import Repository
from mini_ork.vcs.trees import Conflict, changed_paths, current_branch, merge_trees, without_merge_drivers

RUN_TRAILER = "Mini-Ork-Run"
_COMMITS_TRIED = 20
_LOG = ("log", "-z", "--no-show-signature", "--topo-order")
_RUNS = f"%(trailers:key={RUN_TRAILER},valueonly)"
_PREFIX = "mini-ork"


class Refs:
    """A run's branch, and the refs that keep its base and checkpoints from git's garbage collection."""

    def __init__(self, repository: Repository, run_id: str, base: str) -> None:
        self.branch = f"{_PREFIX}/{run_id}"
        self._repository, self._base = repository, base
        self._head = f"refs/heads/{self.branch}"
        self._namespace = f"refs/{_PREFIX}/{run_id}"
        self._pinned: set[str] = set()

    def open(self) -> None:
        """Clear the locks that this run left when it was killed, and keep the base."""
        if self._repository.resolve(f"refs/heads/{_PREFIX}"):
            message = f'the branch "{_PREFIX}" leaves git no room for the branch "{self.branch}"'
            raise MiniOrkError(message, f"rename it: `git branch -m {_PREFIX} NEW_NAME`")
        self._unlock()
        self.pin(self._base)

    def pin(self, object_id: str) -> None:
        if object_id not in self._pinned:
            self._git("update-ref", f"{self._namespace}/{object_id}", object_id)
            self._pinned.add(object_id)

    def commit(self, tree: str, message: str) -> str:
        """One commit of `tree` on the base. It replaces an earlier one of this run, but nothing of the user's."""
        found = self._git("for-each-ref", "--format=%(objectname) %(tree) %(parent)", self._head)
        old, *content = found.split() or [""]
        if content == [tree, self._base]:
            return old
        return self._move(old, self._repository.commit(tree, self._base, message))

    def adopt(self, commit: str) -> None:
        """Point the branch at a commit that the run made on another machine."""
        if (old := self._repository.resolve(self._head)) != commit:
            self._move(old, commit)

    def _move(self, old: str, new: str) -> str:
        if old and not self._replaceable(old):
            fix = f"rename it: `git branch -m {self.branch} NEW_NAME`, then resume the run"
            raise MiniOrkError(f"the branch {self.branch} is checked out or holds a commit from elsewhere", fix)
        self.pin(new)
        self._git("update-ref", "--no-deref", self._head, new, old)
        return new

    def forget(self) -> None:
        """Delete the run's refs. Its branch stays."""
        self._unlock()
        if orders := self._git("for-each-ref", "--format=delete %(refname)", f"{self._namespace}/"):
            git(self._repository.root, "update-ref", "--no-deref", "--stdin", stdin=f"{orders}\n")
        self._pinned.clear()

    def _replaceable(self, commit: str) -> bool:
        ours = commit != self._base and self._repository.resolve(f"{self._namespace}/{commit}")
        return bool(ours) and not self._git("for-each-ref", "--format=%(worktreepath)", self._head)

    def _unlock(self) -> None:
        common = self._repository.common_dir
        for lock in (common / f"{self._head}.lock", *(common / self._namespace).glob("*.lock")):
            if lock.is_file():  # With reftable refs, there are no such folders.
                lock.unlink(missing_ok=True)

    def _git(self, *args: str) -> str:
        return git(self._repository.root, *args)


def commit_of_run(repository: Repository, run_id: str, *revisions: str) -> str:
    """The newest commit in that history that names the run in its trailer, or "". It may have been reverted."""
    return next(iter(_commits_of_run(repository, run_id, *revisions)), "")


def has_change(repository: Repository, tip: str, base: str, work: str, run_id: str = "") -> bool:
    """Whether the content of `tip` has the whole change from the commit `base` to `work`.

    Where the same lines were rewritten since, content cannot tell. The change then counts if a commit of the run
    brought it, and the last commit since then that can tell still had it.
    """
    paths = set(changed_paths(repository, base, work))
    if paths.isdisjoint(changed_paths(repository, work, tip)):
        return True
    brought = commit_of_run(repository, run_id, f"{base}..{tip}") if run_id else ""
    found = _by_content(repository, tip, base, work, paths, brought)
    if found is not None or not brought:
        return bool(found)
    options = ("--topo-order", "--ancestry-path", f"--max-count={_COMMITS_TRIED}", "--stdin", f"{brought}..{tip}")
    limits = "".join(f":(literal){path}\n" for path in paths if "\n" not in path)
    since = git(repository.root, "rev-list", *options, stdin=f"--\n{limits}").split()
    answers = (_by_content(repository, commit, base, work, paths, brought) for commit in since)
    return next((answer for answer in answers if answer is not None), True)


def is_on_a_branch(repository: Repository, run_id: str, base: str, work: str) -> bool:
    """Whether the change is on a branch of the user's or of a remote. A revert on the current branch settles it."""
    branch = current_branch(repository)
    if branch and not branch.startswith("mini-ork/") and repository.resolve("HEAD"):
        if has_change(repository, "HEAD", base, work, run_id):
            return True
        if commit_of_run(repository, run_id, f"{base}..HEAD"):
            return False
    places = ("--exclude=mini-ork/*", "--branches", "--remotes", f"--glob={_pushed(run_id)}*")
    if not (commits := _commits_of_run(repository, run_id, *places, f"^{base}")):
        return False
    options = ("--format=%(refname)", *(f"--contains={commit}" for commit in commits))
    refs = git(repository.root, "for-each-ref", *options, "refs/heads", "refs/remotes", _pushed(run_id)).split()
    others = (ref for ref in refs if not ref.startswith("refs/heads/mini-ork/"))
    return any(has_change(repository, ref, base, work, run_id) for ref in others)


def has_refs_of_run(root: Path, run_id: str) -> bool:
    """Whether the repository at `root` holds any of the run's refs. False if git cannot read it."""
    env = {"GIT_DIR": str(root / ".git")}
    return bool(git(root, "for-each-ref", "--count=1", f"refs/{_PREFIX}/{run_id}/", env=env, codes=(0, 128)))


def note_pushed(repository: Repository, run_id: str, commit: str) -> None:
    """Remember that a remote has the commit, unless a remote-tracking branch says so, which a fetch keeps true."""
    if not git(repository.root, "for-each-ref", f"--contains={commit}", "refs/remotes"):
        git(repository.root, "update-ref", _pushed(run_id), commit)


def was_pushed(repository: Repository, run_id: str) -> bool:
    """Whether this clone has a record that a remote got a commit of the run."""
    return bool(repository.resolve(_pushed(run_id)) or commit_of_run(repository, run_id, "--remotes"))


def runs_on(repository: Repository, tip: str) -> list[str]:
    """The runs that made the commits which `tip` has and HEAD lacks, and `tip` itself. Newest first."""
    logs = (git(repository.root, *_LOG, f"--format={_RUNS}", each, "--") for each in (f"{tip}^!", f"HEAD..{tip}"))
    return [run for log in logs for entry in split_z(log) for run in entry.split()]


def made_by_run(repository: Repository, run_id: str, commit: str) -> bool:
    """Whether the run has a ref to the commit. An amended copy has the run's trailer, but no such ref."""
    return bool(repository.resolve(f"refs/mini-ork/{run_id}/{commit}"))


def delete_branch(repository: Repository, run_id: str, branch: str) -> str | None:
    """Delete the run's branch. Returns None once it is gone, or else why it stays."""
    if not (tip := repository.resolve(f"refs/heads/{branch}")):
        return None
    if not made_by_run(repository, run_id, tip):
        return "it holds commits that the run did not make"
    try:
        git(repository.root, "branch", "-D", branch)
    except GitError:
        return "it is checked out or in use"
    return None


def join(repository: Repository, ours: str, theirs: str, message: str) -> str:
    """A commit with the work of both. Raises Conflict."""
    bases = _bases(repository, ours, theirs)
    if theirs in bases or ours in bases:
        return ours if theirs in bases else theirs
    return repository.commit(merge_trees(repository, bases, ours, theirs), ours, message, theirs)


def absorb(repository: Repository, head: str, commit: str) -> str:
    """Record `commit` as merged into `head`, which already has its work, so that no later merge brings it twice."""
    if commit in _bases(repository, head, commit):
        return head
    return repository.commit(f"{head}^{{tree}}", head, "Note the work that is already merged", commit)


def runs_lacking(repository: Repository, onto: str, commit: str) -> Iterator[str]:
    """The runs in the history of `commit` whose work is not in `onto`, newest first."""
    covered: set[str] = set()
    for entry in split_z(git(repository.root, *_LOG, f"--format=%H %P:{_RUNS}", f"{onto}..{commit}", "--")):
        (each, *parents), runs = (part.split() for part in entry.split(":", 1))
        if each in covered or (runs and _has_run(repository, onto, each, parents[0], runs[-1])):
            covered.update(parents)
        elif runs and not _adds_nothing(repository, onto, each, parents[:1]):
            yield runs[-1]


def run_refs(root: Path, run_id: str) -> dict[str, str]:
    """The last part of the name of each of the run's refs, with the object that it points at."""
    lines = git(root, "for-each-ref", "--format=%(refname:lstrip=-1) %(objectname)", f"refs/{_PREFIX}/{run_id}/")
    return dict(line.split() for line in lines.splitlines())


def pin_all(root: Path, pins: Iterable[tuple[str, str]]) -> None:
    """Keep objects from garbage collection. Each pin is a run's id and an object."""
    orders = (f"update refs/{_PREFIX}/{run_id}/{name} {name}" for run_id, name in pins)
    git(root, "update-ref", "--stdin", stdin=join_lines(orders))


def delete_ref(root: Path, ref: str) -> None:
    git(root, "update-ref", "-d", ref)


def _commits_of_run(repository: Repository, run_id: str, *revisions: str) -> list[str]:
    shape = f"--format=%H {_RUNS}"
    options = ("-z", "--no-show-signature", "--fixed-strings", f"--grep={RUN_TRAILER}: {run_id}", shape)
    commits = (entry.split() for entry in split_z(git(repository.root, "log", *options, *revisions, "--")))
    return [commit for commit, *runs in commits if run_id in runs]


def _by_content(repository: Repository, tip: str, base: str, work: str, paths: set[str], brought: str) -> bool | None:
    """Whether making the change again would add nothing, apart from files renamed since. None if it would conflict."""
    if paths.isdisjoint(changed_paths(repository, base, tip)):
        return False
    try:
        merged = merge_trees(repository, [base], tip, work, settings=without_merge_drivers(repository))
    except Conflict:
        return None
    missing = set(changed_paths(repository, tip, merged))
    if missing and brought:
        options = ("-r", "-z", "--find-renames", "--diff-filter=R", "--name-status")
        missing -= set(split_z(git(repository.root, "diff-tree", *options, brought, tip, "--"))[1::3])
    return not missing


def _pushed(run_id: str) -> str:
    return f"refs/mini-ork/{run_id}/pushed"


def _has_run(repository: Repository, onto: str, commit: str, parent: str, run_id: str) -> bool:
    if commit_of_run(repository, run_id, f"{commit}..{onto}"):
        return has_change(repository, onto, parent, commit, run_id)
    return _adds_nothing(repository, onto, commit)


def _adds_nothing(repository: Repository, onto: str, commit: str, bases: list[str] | None = None) -> bool:
    """Whether `onto` already has the commit's work, as after a squash or a cherry-pick that left no trailer."""
    try:
        tree = merge_trees(repository, bases or _bases(repository, onto, commit), onto, commit)
    except Conflict:
        return False
    return tree == repository.resolve(f"{onto}^{{tree}}")


def _bases(repository: Repository, one: str, other: str) -> list[str]:
    """Unrelated histories meet in the empty tree."""
    found = git(repository.root, "merge-base", "--all", one, other, codes=(0, 1)).split()
    return found or [empty_tree(repository.root)]
