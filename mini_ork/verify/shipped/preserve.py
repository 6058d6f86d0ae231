"""Passes when every test ends as it did on the base, and the patch's new tests pass there too."""

from mini_ork.verify.baselines import send
from mini_ork.verify.job import serve
from mini_ork.verify.preserving import check

if __name__ == "__main__":
    raise SystemExit(serve(lambda job: check(job, send)))
