"""Where a run's commits have got to, and whether its branch is still the run's alone."""

from mini_ork.vcs.git import GitError, git, split_z
from mini_ork.vcs.repository import Repository

RUN_TRAILER = "Mini-Ork-Run"


def commit_of_run(repository: Repository, run_id: str, tip: str) -> str:
    """The newest commit in the history of `tip` that names the run in its trailer, or ""."""
    shape = f"--format=%H %(trailers:key={RUN_TRAILER},valueonly)"
    options = ("-z", "--no-show-signature", "--fixed-strings", f"--grep={RUN_TRAILER}: {run_id}", shape)
    commits = (entry.split() for entry in split_z(git(repository.root, "log", *options, tip, "--")))
    return next((commit for commit, *runs in commits if run_id in runs), "")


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
