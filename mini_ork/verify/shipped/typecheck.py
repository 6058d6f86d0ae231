"""Passes when the project's checker, or else a syntax check, finds no error that the base lacks."""

from mini_ork.verify.job import serve
from mini_ork.verify.typecheck import check

if __name__ == "__main__":
    raise SystemExit(serve(check))
