"""Passes when the patch changes nothing but documentation."""

from mini_ork.verify.docs.pages import check_docs_only
from mini_ork.verify.job import serve

if __name__ == "__main__":
    raise SystemExit(serve(check_docs_only))
