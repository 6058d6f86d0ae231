"""Passes when no link or anchor in a Markdown page is newly dead."""

from mini_ork.verify.docs.links import check
from mini_ork.verify.job import serve

if __name__ == "__main__":
    raise SystemExit(serve(check))
