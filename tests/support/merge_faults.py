"""Cuts `publish --merge` short, and checks what is left. In a project: merge_faults.py SEED TRIALS

Each trial is a fork of this process on a fresh copy of the project. An audit hook counts the writes and the starts
of git, and strikes at one of them.
"""

import errno
import os
import random
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

import mini_ork.cli.commands.delivering
import mini_ork.cli.commands.inspecting
import mini_ork.operations.publish  # noqa: F401 (loaded once, for every fork)
from mini_ork.cli.main import main
from support.delivering import disk
from support.repos import git

MOVES = ("os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")
MERGE = ("publish", "last", "--merge")
ROOT = Path.cwd()
LOG, STEPS, ORIGINAL = (ROOT.with_name(name) for name in ("log", "steps", "original"))


def command(*args, fault=None, at=0):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    os.setsid()
    for stream in (1, 2):
        os.dup2(os.open(LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    steps = []

    def strike(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if not (writes or event in MOVES or event == "subprocess.Popen"):
            return
        steps.append(event == "os.link")
        if fault == "full" and len(steps) >= at and writes and not isinstance(details[0], int):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if len(steps) == at and fault == "error":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        if len(steps) == at and fault in ("SIGKILL", "SIGINT"):
            os.killpg(0, signal.Signals[fault])

    sys.addaudithook(strike)
    try:
        code = main(list(args))
        if fault == "count":
            STEPS.write_text(f"{steps.index(True)} {len(steps)}")
        os._exit(code)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(99)


def state():
    return disk(ROOT), git(ROOT, "ls-files", "-v", "--stage"), git(ROOT, "log", "--format=%T")


def start_again():
    os.chdir(ROOT.parent)
    shutil.rmtree(ROOT)
    shutil.copytree(ORIGINAL, ROOT, symlinks=True)
    os.chdir(ROOT)
    LOG.write_text("")


def run_trials(seed, trials):
    rng, seen, before = random.Random(seed), Counter(), state()
    shutil.copytree(ROOT, ORIGINAL, symlinks=True)
    assert command(*MERGE, fault="count") == 0, LOG.read_text()
    after, (locked_at, steps) = state(), map(int, STEPS.read_text().split())
    for trial in range(trials):
        start_again()
        fault = ("SIGKILL", "error", "SIGKILL", "full", "SIGKILL", "SIGINT")[trial % 6]
        at = rng.randint(locked_at if rng.random() < 0.75 else 1, steps)  # Mostly while the checkout changes.
        code = command(*MERGE, fault=fault, at=at)
        told = f"trial {trial}: {fault} at step {at}, exit {code}"
        assert code != 99, (told, LOG.read_text())
        if fault == "SIGKILL":
            seen["left half done"] += state() not in (before, after)
            if rng.random() < 0.3:
                command("status", fault=fault, at=rng.randint(1, 40))
        else:
            assert state() in (before, after), (told, LOG.read_text())
        assert command("status") == 0, (told, LOG.read_text())
        now = state()
        assert now in (before, after), (told, LOG.read_text())
        assert not [*ROOT.glob(".git/**/*.lock"), *ROOT.glob(".git/mini-ork-merge-*")], told
        seen[f"{fault} {'merged' if now == after else 'undone'}"] += 1
        if trial % 5 == 0:
            assert (command(*MERGE), state()) == (0, after), (told, LOG.read_text())
    print(steps, "steps:", dict(sorted(seen.items())))


if __name__ == "__main__":
    run_trials(*map(int, sys.argv[1:]))
