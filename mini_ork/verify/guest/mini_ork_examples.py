"""Checks one page's Python blocks, in the project's Python: a session is run, and of any other block its imports."""

from __future__ import annotations

import ast
import doctest
import json
import sys
import traceback
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def session_error(code: str, names: dict[str, Any]) -> str:
    test = doctest.DocTestParser().get_doctest(code, names, "example", None, 0)
    said: list[str] = []
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE | doctest.REPORT_ONLY_FIRST_FAILURE
    doctest.DocTestRunner(verbose=False, optionflags=flags).run(test, out=said.append, clear_globs=False)
    names.update(test.globs)
    return "".join(said).lstrip("*\n")


def script_error(code: str, names: dict[str, Any]) -> str:
    """The rest of a script may need a server, a file or the reader's own values."""
    tree = ast.parse(code, "example")
    tree.body = [node for node in tree.body if isinstance(node, (ast.Import, ast.ImportFrom))]
    exec(compile(tree, "example", "exec"), names)
    return ""


def main(folder: Path) -> None:
    names: dict[str, Any] = {"__name__": "example"}
    for code in json.loads((folder / "blocks.json").read_text()):
        try:
            error = (session_error if "\n>>> " in f"\n{code}" else script_error)(code, names)
        except Exception as fault:
            error = "".join(traceback.format_exception_only(type(fault), fault))
        with (folder / "answers").open("a") as answers:
            print(json.dumps(error), file=answers)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
