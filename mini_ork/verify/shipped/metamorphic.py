"""Passes when the relations that the project and the kickoff declare hold."""

from mini_ork.verify.relations import check
from mini_ork.verify.job import serve

if __name__ == "__main__":
    raise SystemExit(serve(check))
