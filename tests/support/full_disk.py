"""Fills a disk under runs. Start it in a mount namespace of its own: full_disk.py FOLDER SCENE ARGUMENT..."""

import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from support.moments import await_moment, moments
from support.ordeal import CHECK, Ordeal, ended
from support.projects import Ran

PAGE = 4096


def fill(ballast, pages_left):
    with ballast.open("wb", buffering=0) as file:
        while (size := shutil.disk_usage(ballast).free - pages_left * PAGE) > 0:
            with suppress(OSError):  # The run took some of it first.
                os.posix_fallocate(file.fileno(), ballast.stat().st_size, size)


def starve(ordeal, ballast, moment, rng):
    process = ordeal.start()
    await_moment(ordeal, process, moment, rng)
    fill(ballast, rng.choice([0, 0, rng.randrange(8), rng.randrange(64)]))
    done = ended(process)
    ballast.unlink()
    said = done.stderr + done.stdout
    print(done.returncode, json.loads(done.stdout)["cause"] if done.stdout else done.stderr.splitlines()[-2:])
    assert done.returncode in (0, 2, 3), said
    assert not done.returncode or "free some space" in said, said
    assert not ordeal.rows("SELECT 1 FROM attempts WHERE round = 2 AND step = 'check' AND result = 'fail'"), said


def under_a_verifier(folder):
    """It runs out of room once, on good work, and deletes what it wrote before it fails."""
    once = '[ "$MINI_ORK_ROUND" = 2 ] && mkdir "$MINI_ORK_RUN_DIR/tried"'
    check = f"if {once}; then head -c 64M /dev/zero > big; rm big; exit 1; fi\n{CHECK}"
    with Ordeal(Path(folder, "project"), "executable", check) as ordeal:
        ran = Ran(ended(ordeal.start()))
        assert (ran.verdict, ran.cause["reason"], ran.cause["blame"]) == ("UNVERIFIED", "disk_full", "environment"), ran
        ordeal.finish()


def at_random(folder, lane, seed, runs):
    rng = random.Random(f"{seed} {lane}")
    for _ in range(int(runs)):
        with Ordeal(Path(folder, "project"), lane) as ordeal:
            choices = moments(rng)
            for index in sorted(rng.sample(range(len(choices)), 3)):
                starve(ordeal, Path(folder, "ballast"), choices[index], rng)
            ordeal.finish()
        shutil.rmtree(ordeal.project.path)


if __name__ == "__main__":
    _, disk, scene, *arguments = sys.argv
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
    os.environ["XDG_STATE_HOME"] = f"{disk}/state"  # Where the worktrees are.
    globals()[scene](disk, *arguments)
