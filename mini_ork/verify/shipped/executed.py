"""Passes when the tests run every line of code that the patch adds or changes."""

from mini_ork.verify.executed import check
from mini_ork.verify.job import serve

if __name__ == "__main__":
    raise SystemExit(serve(check))
