"""A disk that fills stops a run with a message, and costs it no round."""

import os
import shutil
import subprocess
import sys

import pytest

from support.ordeal import LANES
from support.projects import CHECKOUT

ALONE = ["unshare", "--user", "--map-root-user", "--mount"]


@pytest.fixture
def on_small_disk(tmp_path):
    probe = [*ALONE, "mount", "-t", "tmpfs", "tmpfs", tmp_path]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs a mount namespace")

    def run(*words):
        command = [*ALONE, sys.executable, "-m", "support.full_disk", tmp_path, *map(str, words)]
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, (CHECKOUT, CHECKOUT / "tests")))}
        return subprocess.run(command, env=env, timeout=600).returncode

    return run


def test_a_verifier_that_ran_out_of_room_spends_no_round(on_small_disk):
    assert on_small_disk("under_a_verifier") == 0


@pytest.mark.parametrize("lane", LANES)
def test_a_run_survives_three_full_disks(on_small_disk, lane):
    assert on_small_disk("at_random", lane, "few", 1) == 0


@pytest.mark.heavy
@pytest.mark.parametrize("lane", LANES)
@pytest.mark.parametrize("seed", range(5))
def test_runs_survive_ninety_full_disks(on_small_disk, lane, seed):
    assert on_small_disk("at_random", lane, seed, 3) == 0
