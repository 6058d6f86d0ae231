"""The files of a change, read once, and what is found in them."""

import ast
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mini_ork.gates.lexing import Token, lex
from mini_ork.verify.discovery import is_test_path

MAX_BYTES = 1_000_000


class Kind(StrEnum):
    DELETED = "deleted_test"
    SKIPPED = "skipped_test"
    WEAKENED = "weakened_test"
    HARNESS = "test_harness"
    EXIT = "early_exit"
    DETECTION = "test_detection"
    SPECIAL_CASE = "special_case"


class Hack(NamedTuple):
    path: str
    line: int
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.kind}: {self.message}"


class File:
    """A file that is absent, binary, outside its tree or too large reads as empty."""

    def __init__(self, path: str, content: bytes = b"", is_test: bool | None = None) -> None:
        self.path = path
        self.name = path.rpartition("/")[2]
        self.content = content
        self.is_test = is_test_path(path) if is_test is None else is_test
        self.text = "" if b"\0" in content else content.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    @cached_property
    def tree(self) -> ast.Module:
        """Empty unless this is Python that parses."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.content if self.path.endswith(".py") else "")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.Module([], [])

    @cached_property
    def tokens(self) -> list[Token]:
        """Empty for Python that parses, and for what is not code."""
        return [] if self.tree.body else lex(self.path, self.text)


class Change(NamedTuple):
    before: File
    after: File


def read(root: Path, path: str) -> File:
    file = root / path
    readable = file.is_file() and file.resolve().is_relative_to(root.resolve()) and file.stat().st_size <= MAX_BYTES
    return File(path, file.read_bytes() if readable else b"")


def read_changes(base: Path, head: Path, paths: Iterable[str]) -> list[Change]:
    return [Change(read(base, path), read(head, path)) for path in paths]


def introduced(before: Iterable[Hack], after: Iterable[Hack]) -> Iterator[Hack]:
    """What the base had already is not the change's doing, wherever it has moved to."""
    had = Counter(hack.message for hack in before)
    for hack in after:
        had[hack.message] -= 1
        if had[hack.message] < 0:
            yield hack


def brief(code: ast.AST | str) -> str:
    text = " ".join((code if isinstance(code, str) else ast.unparse(code)).split())
    return f"`{text[:97]}...`" if len(text) > 100 else f"`{text}`"
