"""Passes when the declared relations hold, and a change to Python code behaves on inputs that its tests do not name."""

from mini_ork.certify.metamorphic import check
from mini_ork.verify.job import serve

if __name__ == "__main__":
    raise SystemExit(serve(check))
