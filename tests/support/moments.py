"""Moments in an ordeal's run, told by its own progress."""

import time
from contextlib import suppress


def started(ordeal, step, round):
    return ordeal.rows(f"SELECT 1 FROM attempts WHERE step = '{step}' AND round >= {round}")


def checkpointing(ordeal, round):
    """Git is given an index after the round's first call."""
    if not any(name.startswith(f"implementer-{round}") for name in ordeal.calls()):
        return False
    with suppress(FileNotFoundError):
        return any(time.time() - file.stat().st_mtime < 0.02 for file in ordeal.project.worktrees.glob("*/*.index"))
    return True


def moments(rng):
    """In the order of a run: a sign of its progress, and the most seconds to wait after it."""
    round = rng.randint(1, 3)
    return [
        (lambda _: True, 0.5),
        (lambda ordeal: ordeal.rows("SELECT 1 FROM task_runs"), 0.06),
        (lambda ordeal: started(ordeal, "implementer", round), 0.15),
        (lambda ordeal: checkpointing(ordeal, round), 0.02),
        (lambda ordeal: started(ordeal, "check", round), 0.12),
        (lambda ordeal: started(ordeal, "reviewer", 1 + (round > 2)), 0.06),
        (lambda ordeal: started(ordeal, "accept", 1), 0.005),
        (lambda ordeal: started(ordeal, "publisher", 1), 0.02),
        (lambda ordeal: ordeal.rows("SELECT 1 FROM task_runs WHERE commit_id NOT NULL"), 0.005),
    ]


def place(ordeal):
    if not (runs := ordeal.rows("SELECT status FROM task_runs")):
        return "start-up"
    if runs != [("running",)]:
        return "exit"
    for step, round, result in ordeal.rows("SELECT step, round, result FROM attempts ORDER BY started_at DESC"):
        return "closing" if result else f"{step} {round}"
    return "opening"


def await_moment(ordeal, process, moment, rng):
    sign, seconds = moment
    while process.poll() is None and not sign(ordeal):
        time.sleep(0.002)
    time.sleep(rng.uniform(0, seconds))
