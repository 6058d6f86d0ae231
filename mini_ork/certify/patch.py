"""What a patch does to Python source: its lines, functions and literals, and the edits that it is made of."""

from __future__ import annotations

import ast
import difflib
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.verify.discovery import is_test_path

Function = ast.FunctionDef | ast.AsyncFunctionDef
_TOKEN = re.compile(r"""\s*(?:\d+\.\d+|\w+|[<>=!/*+-]=?|//|\S)|\s+""")


class Edit(NamedTuple):
    """The head's file with one part of the patch undone."""

    path: str
    line: int
    source: str


def parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def functions(tree: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[tuple[str, Function]]:
    for node in tree.body:
        if isinstance(node, Function):
            yield prefix + node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from functions(node, f"{prefix}{node.name}.")


def literals(node: ast.AST) -> Iterator[Any]:
    """Numbers and strings, without docstrings and the messages of exceptions."""
    if isinstance(node, ast.Constant) and type(node.value) in (int, float, str, bytes):
        yield node.value
    elif not isinstance(node, ast.Raise) and not _is_docstring(node):
        for child in ast.iter_child_nodes(node):
            yield from literals(child)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _meaning(node: Function) -> str:
    body = [each for each in node.body if not _is_docstring(each)]
    return "".join(ast.dump(each) for each in (*node.decorator_list, *node.args.defaults, *body))


def lines_of(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _outside_functions(tree: ast.Module | ast.ClassDef) -> list[Any]:
    nodes = [node for node in tree.body if not isinstance(node, Function) and not _is_docstring(node)]
    return [_outside_functions(node) if isinstance(node, ast.ClassDef) else ast.dump(node) for node in nodes]


class Source:
    def __init__(self, file: Path) -> None:
        self.text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
        self.lines = [f"{line}\n" for line in self.text.split("\n")]
        tree = parse(self.text)
        self.readable, self.tree = tree is not None, tree or ast.Module([], [])
        self.functions = dict(functions(self.tree))


class FileChange:
    def __init__(self, path: str, base: Path, head: Path) -> None:
        self.path, self.base, self.head = path, Source(base / path), Source(head / path)
        matcher = difflib.SequenceMatcher(None, self.base.lines, self.head.lines, autojunk=False)
        self._hunks = [each[1:] for each in matcher.get_opcodes() if each[0] != "equal"]
        self.added = {line + 1 for _, _, start, end in self._hunks for line in range(start, end)}

    @cached_property
    def changed_functions(self) -> dict[str, Function]:
        """Those on both sides, as the head has them."""
        old = self.base.functions
        return {k: new for k, new in self.head.functions.items() if k in old and _meaning(old[k]) != _meaning(new)}

    def only_retunes(self) -> bool:
        """Whether it does nothing but put numbers in place of numbers, and delete."""
        for old_start, old_end, start, end in self._hunks:
            sides = self.base.lines[old_start:old_end], self.head.lines[start:end]
            old, new = (iter(re.findall(r"\w+|\S", re.sub(r"#.*|\b\d[\d._]*", "", "".join(each)))) for each in sides)
            if not all(token in old for token in new):
                return False
        return True

    @cached_property
    def lost_exits(self) -> set[int]:
        """The base's lines that return or raise under a condition, and of which the head has no likeness."""
        kept = [line.strip() for line in self.head.lines]
        branches = (node for node in ast.walk(self.base.tree) if isinstance(node, ast.If | ast.ExceptHandler))
        exits = (each.lineno for node in branches for each in node.body if isinstance(each, ast.Return | ast.Raise))
        return {
            line for line in exits if not difflib.get_close_matches(self.base.lines[line - 1].strip(), kept, 1, 0.7)
        }

    @cached_property
    def affected(self) -> set[int]:
        """The head's lines in changed and new functions. After a change outside any function, all of them."""
        if _outside_functions(self.base.tree) != _outside_functions(self.head.tree):
            return set(range(1, len(self.head.lines) + 1))
        new = [node for name, node in self.head.functions.items() if name not in self.base.functions]
        return {line for node in (*new, *self.changed_functions.values()) for line in lines_of(node)}

    def edits(self) -> Iterator[Edit]:
        """Each hunk, each line of one, and each run of tokens that a line has lost or had replaced."""
        for old_start, old_end, start, end in self._hunks:
            old = self.base.lines[old_start:old_end]
            yield self._undone(start, end, old)
            for number in range(start, end):
                for twin in difflib.get_close_matches(line := self.head.lines[number], old, 1, 0.6):
                    indent = line[: len(line) - len(line.lstrip())]
                    for earlier in (indent + twin.lstrip(), *_partly_undone(twin, line)):
                        yield self._undone(number, number + 1, [earlier])

    def _undone(self, start: int, end: int, lines: Sequence[str]) -> Edit:
        return Edit(self.path, start + 1, "".join([*self.head.lines[:start], *lines, *self.head.lines[end:]]))


def _partly_undone(before: str, after: str) -> Iterator[str]:
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    for tag, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag in ("replace", "delete"):
            yield "".join([*new[:start], *old[old_start:old_end], *new[end:]])


class Patch:
    def __init__(self, base: Path, head: Path, changed: Sequence[str]) -> None:
        self.paths = [path for path in changed if path.endswith(".py") and not is_test_path(path)]
        self.files = [FileChange(path, base, head) for path in self.paths]
        self.old_literals = list(dict.fromkeys(each for file in self.files for each in literals(file.base.tree)))
        now = dict.fromkeys(each for file in self.files for each in literals(file.head.tree))
        self.lost_literals = [each for each in self.old_literals if each not in now]
        self.new_literals = [each for each in now if each not in self.old_literals]

    @cached_property
    def near_literals(self) -> list[Any]:
        """Those of the changed functions and lines, on either side: where behaviour is likely to turn."""
        nodes: list[ast.AST] = []
        for file in self.files:
            nodes += [side.functions[name] for name in file.changed_functions for side in (file.head, file.base)]
        return list(dict.fromkeys([*self.new_literals, *(each for node in nodes for each in literals(node))]))

    @cached_property
    def private_attributes(self) -> list[str]:
        """Attributes that only one side sets cannot be compared."""
        base, head = (
            {word for file in self.files for word in re.findall(r"\w+", getattr(file, side).text)}
            for side in ("base", "head")
        )
        return sorted(base ^ head)

    def begins_to_call(self, *names: str) -> bool:
        """Whether a changed function uses one of these names, and used none on the base."""
        word = re.compile(rf"\b(?:{'|'.join(names)})\b")
        pairs = (
            (file.base.functions[name], new) for file in self.files for name, new in file.changed_functions.items()
        )
        return any(word.search(_meaning(new)) and not word.search(_meaning(old)) for old, new in pairs)

    def touches(self, lines: frozenset[tuple[str, int]]) -> bool:
        return any(path == file.path and line in file.affected for file in self.files for path, line in lines)

    def edits(self) -> list[Edit]:
        found: dict[str, Edit] = {}
        for file in self.files:
            same = ast.dump(file.head.tree)
            for edit in file.edits():
                if len(found) < 40 and (tree := parse(edit.source)) and (meaning := ast.dump(tree)) != same:
                    found.setdefault(meaning, edit)
        return list(found.values())
