"""Where a run's change has got to, and whether its branch is still the run's alone."""

from pathlib import Path

from mini_ork.errors import MiniOrkError
from mini_ork.state.runs import RunRow
from mini_ork.vcs.git import GitError, git, split_z
from mini_ork.vcs.merging import Conflict, changed_paths, current_branch, merge_trees, without_merge_drivers
from mini_ork.vcs.repository import Repository, find_repository

RUN_TRAILER = "Mini-Ork-Run"
_COMMITS_TRIED = 20


def commit_of_run(repository: Repository, run_id: str, *revisions: str) -> str:
    """The newest commit in that history that names the run in its trailer, or "". It may have been reverted."""
    return next(iter(_commits_of_run(repository, run_id, *revisions)), "")


def _commits_of_run(repository: Repository, run_id: str, *revisions: str) -> list[str]:
    shape = f"--format=%H %(trailers:key={RUN_TRAILER},valueonly)"
    options = ("-z", "--no-show-signature", "--fixed-strings", f"--grep={RUN_TRAILER}: {run_id}", shape)
    commits = (entry.split() for entry in split_z(git(repository.root, "log", *options, *revisions, "--")))
    return [commit for commit, *runs in commits if run_id in runs]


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


def is_delivered(row: RunRow) -> bool:
    """Whether what `publish` delivered is still there. The record stands where the repository cannot be asked."""
    if not (row.delivered_at and row.base_commit and (work := row.commit_id or row.tree)):
        return bool(row.delivered_at)
    try:
        return is_on_a_branch(find_repository(Path(row.project_dir)), row.id, row.base_commit, work)
    except MiniOrkError:
        return True


def note_pushed(repository: Repository, run_id: str, commit: str) -> None:
    """Remember that a remote has the commit, unless a remote-tracking branch says so, which a fetch keeps true."""
    if not git(repository.root, "for-each-ref", f"--contains={commit}", "refs/remotes"):
        git(repository.root, "update-ref", _pushed(run_id), commit)


def _pushed(run_id: str) -> str:
    return f"refs/mini-ork/{run_id}/pushed"


def made_by_run(repository: Repository, run_id: str, commit: str) -> bool:
    """A run keeps a ref to each commit that it makes. An amended copy has the trailer, but no such ref."""
    return bool(repository.resolve(f"refs/mini-ork/{run_id}/{commit}"))


def delete_branch(repository: Repository, run_id: str, branch: str) -> str | None:
    """None once the branch is gone, else why it stays."""
    if not (tip := repository.resolve(f"refs/heads/{branch}")):
        return None
    if not made_by_run(repository, run_id, tip):
        return "it holds commits that the run did not make"
    try:
        git(repository.root, "branch", "-D", branch)
    except GitError:
        return "it is checked out or in use"
    return None
