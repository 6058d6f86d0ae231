"""Many runs at once on one new home and repository."""

import pytest

from support.ordeal import CALLS, Ordeal, ended
from support.projects import Ran


@pytest.mark.parametrize("lane", ["executable", pytest.param("http", marks=pytest.mark.heavy)])
def test_sixteen_runs_at_once_all_publish(tmp_path, lane):
    with Ordeal(tmp_path, lane) as ordeal:
        processes = [ordeal.start(fresh=True) for _ in range(16)]
        runs = [Ran(ended(process)) for process in processes]
        for life, ran in enumerate(runs, 1):
            ordeal.assert_proven(ran)
            assert "locked" not in ran.stderr and ".lock" not in ran.stderr
            assert ordeal.calls(life) == CALLS[lane]
        assert len({ran.branch for ran in runs}) == 16
        ordeal.assert_tidy()
