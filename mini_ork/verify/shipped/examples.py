"""Passes when no fenced example in a changed Markdown page is newly broken."""

from mini_ork.verify.docs.examples import check
from mini_ork.verify.job import serve

if __name__ == "__main__":
    raise SystemExit(serve(check))
