"""SIGKILL at seeded random moments. With `-s`, each test prints where its kills landed."""

import os
import random
import signal
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from support.moments import await_moment, moments, place
from support.ordeal import CALLS, LANES, Ordeal, ended
from support.projects import wait_for

KILLS_A_BATCH = 10


def kill(ordeal, moment, rng):
    """What the kill hit, or nothing if the run ended first."""
    recorded, process = ordeal.recorded(), ordeal.start()
    await_moment(ordeal, process, moment, rng)
    children = []
    with suppress(ProcessLookupError, psutil.Error):
        process.send_signal(signal.SIGSTOP)
        children = [child.name() for child in psutil.Process(process.pid).children()]
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL) if rng.random() < 0.5 else process.kill()  # With its git, or without.
    done = ended(process)
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    wait_for(lambda: not ordeal.survivors(), 10)
    made = ordeal.calls(ordeal.life)
    assert made == CALLS[ordeal.lane][recorded : recorded + len(made)], "a recorded call is never made again"
    assert ordeal.recorded() >= recorded + len(made) - 1, "only the call in flight is lost"
    if not done.returncode or (hit := place(ordeal)) == "exit":
        return []
    return ["kills", hit, *["(in git)"] * ("git" in children), *["(of a resume)"] * ("--resume" in process.args)]


def campaign(folder, seed, lane, kills):
    rng, spread = random.Random(f"{seed} {lane}"), Counter()
    while (left := kills - spread["kills"]) > 0:
        with Ordeal(folder / str(rng.getrandbits(40)), lane) as ordeal:
            choices = moments(rng)
            for index in sorted(rng.sample(range(len(choices)), min(left, rng.randint(1, 5)))):
                early = ordeal.life and rng.random() < 0.2  # While the resume is finding its feet.
                spread.update(kill(ordeal, choices[0 if early else index], rng))
            ordeal.finish()
            spread["runs"] += 1
    print("spread:", dict(sorted(spread.items())))


@pytest.mark.parametrize("lane", LANES)
def test_an_undisturbed_run_sets_the_standard(tmp_path, lane):
    with Ordeal(tmp_path, lane) as ordeal:
        ordeal.finish()
        assert ordeal.calls() == CALLS[lane]


@pytest.mark.parametrize("lane", LANES)
def test_a_dozen_kills_change_nothing(tmp_path, lane):
    campaign(tmp_path, "dozen", lane, 6)


@pytest.mark.heavy
@pytest.mark.parametrize("lane", LANES)
@pytest.mark.parametrize("seed", range(200 // KILLS_A_BATCH // len(LANES)))
def test_two_hundred_kills_change_nothing(tmp_path, seed, lane):
    campaign(tmp_path, seed, lane, KILLS_A_BATCH)
