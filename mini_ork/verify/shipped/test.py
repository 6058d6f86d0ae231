"""Passes when a test that is red on the base is now green, and none that was green is not."""

from mini_ork.verify.baselines import send
from mini_ork.verify.delta import check
from mini_ork.verify.job import serve

if __name__ == "__main__":
    raise SystemExit(serve(lambda job: check(job, send)))
