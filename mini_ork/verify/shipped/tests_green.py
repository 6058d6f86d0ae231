"""Passes when the tests that `tests_red` locked are unchanged and green, and nothing else broke."""

from mini_ork.verify.baselines import send
from mini_ork.verify.job import serve
from mini_ork.verify.tests_first import check_green

if __name__ == "__main__":
    raise SystemExit(serve(lambda job: check_green(job, send)))
