"""What a patch does to Python source: its lines, functions and literals, and the edits that it is made of."""

from __future__ import annotations

import ast
import difflib
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from mini_ork.analysis.change import Change
from mini_ork.certify.constants import Constants
from mini_ork.certify.hunks import hunks

Function = ast.FunctionDef | ast.AsyncFunctionDef
_MOST_BYTES = 1_000_000
_PROSE = (".md", ".rst")


def is_customary(number: float) -> bool:
    return number % 60 == 0 or number in (100, 255, 256, 1000, 1024)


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


def lines_of(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _outside_functions(tree: ast.Module | ast.ClassDef) -> list[Any]:
    nodes = [node for node in tree.body if not isinstance(node, Function) and not _is_docstring(node)]
    return [_outside_functions(node) if isinstance(node, ast.ClassDef) else ast.dump(node) for node in nodes]


class PythonSource:
    def __init__(self, text: str) -> None:
        self.text = text.replace("\r\n", "\n")
        self.lines = [f"{line}\n" for line in self.text.split("\n")]
        tree = parse(self.text)
        self.readable, self.tree = tree is not None, tree or ast.Module([], [])
        self.functions = dict(functions(self.tree))

    @cached_property
    def constants(self) -> Counter[Any]:
        """How often each number and text is mentioned: written out, calculated, or by a constant's name."""
        folded = Constants(self.tree)
        nodes = (node for node in ast.walk(self.tree) if isinstance(node, ast.expr))
        values = (folded.of(node) for node in nodes if not isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict))
        return Counter(each for each in values if type(each) in (int, float, str, bytes))

    @cached_property
    def conditional_effects(self) -> set[int]:
        """The lines that write to an object or a variable under an `if` or its `else`."""
        branches = (node for node in ast.walk(self.tree) if isinstance(node, ast.If))
        inside = (each for node in branches for each in (*node.body, *node.orelse))
        return {each.lineno for each in inside if isinstance(each, ast.Assign | ast.AugAssign | ast.Delete | ast.Expr)}


class PatchedFile:
    def __init__(self, change: Change, path: str) -> None:
        self.path = path
        self.base, self.head = (
            PythonSource(change.text(change.base, path)),
            PythonSource(change.text(change.head, path)),
        )
        self.hunks = hunks(self.base.lines, self.head.lines)
        self.added = {line + 1 for _, _, start, end in self.hunks for line in range(start, end)}

    @cached_property
    def changed_functions(self) -> dict[str, Function]:
        """Those on both sides, as the head has them."""
        old = self.base.functions
        return {k: new for k, new in self.head.functions.items() if k in old and _meaning(old[k]) != _meaning(new)}

    def only_retunes(self) -> bool:
        """Whether it does nothing but put numbers in place of numbers, and delete."""
        for old_start, old_end, start, end in self.hunks:
            sides = self.base.lines[old_start:old_end], self.head.lines[start:end]
            old, new = (iter(re.findall(r"\w+|\S", re.sub(r"#.*|\b\d[\d._]*", "", "".join(each)))) for each in sides)
            if not all(token in old for token in new):
                return False
        return True

    @cached_property
    def lost_exits(self) -> set[int]:
        """The base's lines that return or raise under a condition, and of which the head has no likeness."""
        kept = {line.strip() for line in self.head.lines}
        branches = (node for node in ast.walk(self.base.tree) if isinstance(node, ast.If | ast.ExceptHandler))
        exits = (each.lineno for node in branches for each in node.body if isinstance(each, ast.Return | ast.Raise))
        gone = {line: text for line in exits if (text := self.base.lines[line - 1].strip()) not in kept}
        return {line for line, text in gone.items() if not difflib.get_close_matches(text, kept, 1, 0.7)}

    @cached_property
    def affected(self) -> set[int]:
        """The head's lines in changed and new functions. After a change outside any function, all of them."""
        if _outside_functions(self.base.tree) != _outside_functions(self.head.tree):
            return set(range(1, len(self.head.lines) + 1))
        new = [node for name, node in self.head.functions.items() if name not in self.base.functions]
        return {line for node in (*new, *self.changed_functions.values()) for line in lines_of(node)}


class Patch:
    def __init__(self, change: Change) -> None:
        self.paths = [path for path in change.paths if path.endswith(".py") and not change.is_test(path)]
        self.files = [PatchedFile(change, path) for path in self.paths]
        self.old_literals = list(dict.fromkeys(each for file in self.files for each in literals(file.base.tree)))
        now = dict.fromkeys(each for file in self.files for each in literals(file.head.tree))
        self.lost_literals = [each for each in self.old_literals if each not in now]
        old = set(self.old_literals)
        self.new_literals = [each for each in now if each not in old]
        data = [path for path in change.paths if not path.endswith((".py", *_PROSE)) and not change.is_test(path)]
        self._data = [(change.text(change.base, path), change.text(change.head, path)) for path in data]

    @cached_property
    def mentions(self) -> Counter[Any]:
        """How many more times the head mentions each value than the base, in code and in data files."""
        found: Counter[Any] = Counter()
        in_code = ((file.base.constants, file.head.constants) for file in self.files)
        for before, after in (*in_code, *(map(_words, pair) for pair in self._data)):
            found.update(after)
            found.subtract(before)
        return found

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


def _words(text: str) -> Counter[Any]:
    """The numbers, words and quoted texts of a data file."""
    if len(text) > _MOST_BYTES:
        return Counter()
    words = re.findall(r"\d+\.\d+|\w+", text) + re.findall(r"(?<=[\"'])[^\"'\n]+(?=[\"'])", text)
    return Counter(float(each) if re.fullmatch(r"\d+(\.\d+)?", each) else each for each in words)
