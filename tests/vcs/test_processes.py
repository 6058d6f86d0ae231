import os
import random
import signal
import subprocess
import sys
import time

from support.repos import git, make_repo

RUN = """
import sys
from pathlib import Path
from mini_ork.vcs.base import take_base
from mini_ork.vcs.workspace import Workspace

repo, run = Path(sys.argv[1]), sys.argv[2]
print(flush=True)
space = Workspace(repo, repo / ".mini-ork/worktrees" / run, run, take_base(repo, repo / ".mini-ork").commit)
space.open()
(space.path / "d/0").write_text(run)
tree = space.checkpoint()
with space.lease(tree), space.lease(space.base_tree):
    space.commit(tree, "Fix")
space.remove()
"""
FILES = {f"d/{number}": "x" for number in range(20)}


def start(repo, run):
    return subprocess.Popen([sys.executable, "-c", RUN, repo, run], stdout=subprocess.PIPE, start_new_session=True)


def finish(process, repo, run):
    process.communicate()
    assert process.returncode == 0
    assert git(repo, "rev-list", "--count", f"main..mini-ork/{run}") == "1"
    assert git(repo, "diff", "--name-only", "main", f"mini-ork/{run}") == "d/0"


def test_sixteen_processes_share_a_repository(tmp_path):
    repo = make_repo(tmp_path, FILES)
    for run, process in {f"r{n}": start(repo, f"r{n}") for n in range(16)}.items():
        finish(process, repo, run)
    assert len(git(repo, "worktree", "list").splitlines()) == 1


def test_a_kill_at_any_moment_is_repaired(tmp_path):
    repo, chance = make_repo(tmp_path, FILES), random.Random(1)
    with start(repo, "timed") as process:
        process.stdout.readline()
        began = time.monotonic()
    seconds = time.monotonic() - began
    for number in range(8):
        with start(repo, f"r{number}") as process:
            process.stdout.readline()
            time.sleep(chance.uniform(0, seconds))
            (os.killpg if number % 2 else os.kill)(process.pid, signal.SIGKILL)
        finish(start(repo, f"r{number}"), repo, f"r{number}")
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    git(repo, "fsck")
