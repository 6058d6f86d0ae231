"""Work that builds on the commits of other runs: join them, and tell which of them a branch lacks."""

from collections.abc import Iterator

from mini_ork.vcs.branches import RUN_TRAILER, commit_of_run, has_change
from mini_ork.vcs.git import git, split_z
from mini_ork.vcs.merging import Conflict, merge_trees
from mini_ork.vcs.repository import Repository

_LOG = ("log", "-z", "--no-show-signature", "--topo-order")
_RUNS = f"%(trailers:key={RUN_TRAILER},valueonly)"


def join(repository: Repository, ours: str, theirs: str, message: str) -> str:
    """A commit with the work of both. Raises Conflict."""
    bases = _bases(repository, ours, theirs)
    if theirs in bases or ours in bases:
        return ours if theirs in bases else theirs
    return repository.commit(merge_trees(repository, bases, ours, theirs), ours, message, theirs)


def absorb(repository: Repository, head: str, commit: str) -> str:
    """`head`, which has the work of `commit` as another commit, marked so that no merge brings it twice."""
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


def _has_run(repository: Repository, onto: str, commit: str, parent: str, run_id: str) -> bool:
    if commit_of_run(repository, run_id, f"{commit}..{onto}"):
        return has_change(repository, onto, parent, commit, run_id)
    return _adds_nothing(repository, onto, commit)


def _adds_nothing(repository: Repository, onto: str, commit: str, bases: list[str] | None = None) -> bool:
    """As after a squash or a cherry-pick, which may leave no trailer."""
    try:
        tree = merge_trees(repository, bases or _bases(repository, onto, commit), onto, commit)
    except Conflict:
        return False
    return tree == repository.resolve(f"{onto}^{{tree}}")


def _bases(repository: Repository, one: str, other: str) -> list[str]:
    """Unrelated histories meet in the empty tree."""
    found = git(repository.root, "merge-base", "--all", one, other, codes=(0, 1)).split()
    return found or [git(repository.root, "mktree")]
