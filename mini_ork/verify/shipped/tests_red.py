"""Passes when the patch holds only tests and a new one fails. It locks them for `tests_green`."""

from mini_ork.verify.baselines import send
from mini_ork.verify.job import serve
from mini_ork.verify.tests_first import check_red

if __name__ == "__main__":
    raise SystemExit(serve(lambda job: check_red(job, send)))
