"""Passes when the relations that the project and the kickoff declare hold."""

from mini_ork.verify.job import serve
from mini_ork.verify.relations import check

if __name__ == "__main__":
    raise SystemExit(serve(check))
