"""Time a workspace in a repository of 20,000 files: `python tests/vcs/bench_workspace.py`."""

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from mini_ork.vcs.base import take_base
from mini_ork.vcs.workspace import Workspace
from support.repos import git, make_repo

ROUNDS = 5
times = defaultdict(list)


@contextmanager
def timed(name):
    start = time.perf_counter()
    yield
    times[name].append(time.perf_counter() - start)


def one_run(repo, run):
    with timed("take_base"):
        base = take_base(repo, repo / ".mini-ork")
    with timed("open"):
        space = Workspace(repo, repo / ".mini-ork/worktrees" / run, run, base.commit)
        space.open()
    with timed("checkpoint, no change"):
        space.checkpoint()
    (space.path / "d0/f0.py").write_text(run)
    with timed("checkpoint, one edit"):
        tree = space.checkpoint()
    with timed("lease of main, in and out"), space.lease(tree):
        pass
    with timed("first scratch checkout"), space.scratch(space.base_tree):
        pass
    with timed("scratch checkout again"), space.scratch(space.base_tree):
        pass
    with timed("restore, one file"):
        space.restore(space.base_tree)
    with timed("commit"):
        space.commit(tree, "Fix")
    with timed("remove, two checkouts"):
        space.remove()
    with timed("git worktree add"):
        git(repo, "worktree", "add", "--detach", repo.parent / run)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        repo = make_repo(Path(folder, "repo"), {f"d{n % 500}/f{n}.py": f"x = {n}\n" * 100 for n in range(20_000)})
        git(repo, "gc", "--quiet")
        for number in range(ROUNDS):
            one_run(repo, f"r{number}")
    for name, seconds in times.items():
        print(f"{name:28}{statistics.median(seconds) * 1000:6.0f} ms")
