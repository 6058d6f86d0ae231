"""Smaller patches than the given one: the head's source with one thing that the patch brings taken back. No I/O."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from mini_ork.certify.patch import Patch, PatchedFile, PythonSource, is_customary, lines_of, parse

_MOST = 60
_TOKEN = re.compile(r"""\s*(?:\d+\.\d+|\w+|[<>=!/*+-]=?|//|\S)|\s+""")


class SourceEdit(NamedTuple):
    path: str
    line: int
    source: str
    puts_back: bool = False  # An effect that the patch deletes.


def narrower(patch: Patch) -> list[SourceEdit]:
    found: dict[str, SourceEdit] = {}
    for file in patch.files:
        same = ast.dump(file.head.tree)
        for edit in chain(_undone(file), _put_back(file), _simplified(file)):
            if len(found) == _MOST:
                break
            if (tree := parse(edit.source)) and (meaning := ast.dump(tree)) != same:
                found.setdefault(meaning, edit)
    return list(found.values())


def _with_lines(file: PatchedFile, start: int, end: int, lines: Sequence[str]) -> SourceEdit:
    return SourceEdit(file.path, start + 1, "".join([*file.head.lines[:start], *lines, *file.head.lines[end:]]))


def _undone(file: PatchedFile) -> Iterator[SourceEdit]:
    """Each hunk, each line of one, and each token or run of tokens that a line has lost or had replaced."""
    for old_start, old_end, start, end in file.hunks:
        old = file.base.lines[old_start:old_end]
        yield _with_lines(file, start, end, old)
        for number in range(start, end):
            for twin in difflib.get_close_matches(line := file.head.lines[number], old, 1, 0.6):
                indent = line[: len(line) - len(line.lstrip())]
                for earlier in (indent + twin.lstrip(), *_partly_undone(twin, line)):
                    yield _with_lines(file, number, number + 1, [earlier])


def _partly_undone(before: str, after: str) -> Iterator[str]:
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    for tag, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag in ("replace", "delete"):
            yield "".join([*new[:start], *old[old_start:old_end], *new[end:]])
        if old_end - old_start == end - start and tag == "replace":
            for at, token in enumerate(old[old_start:old_end], start):
                yield "".join([*new[:at], token, *new[at + 1 :]])


def _put_back(file: PatchedFile) -> Iterator[SourceEdit]:
    """A statement that was there for its effect, after what has taken its place."""
    effects = [node for node in ast.walk(file.base.tree) if isinstance(node, ast.Expr | ast.Delete | ast.AugAssign)]
    for old_start, old_end, _, end in file.hunks:
        for lines in (lines_of(node) for node in effects if old_start < node.lineno <= old_end):
            yield _with_lines(file, end, end, file.base.lines[lines[0] - 1 : lines[-1]])._replace(puts_back=True)


def _simplified(file: PatchedFile) -> Iterator[SourceEdit]:
    for name, function in file.changed_functions.items():
        before = list(ast.walk(file.base.functions[name]))
        old, asked = set(map(ast.dump, before)), {ast.dump(each) for node in before for each in _conditions(node)}
        conditions = [each for node in ast.walk(function) for each in _conditions(node)]
        for node in ast.walk(function):
            if not isinstance(node, ast.stmt | ast.expr) or node.lineno not in file.added:
                continue
            if node in conditions and ast.dump(node) not in asked:
                yield from (_with_node(file, node, truth) for truth in ("True", "False"))
            if ast.dump(node) not in old:
                parts = () if node in conditions else _without_a_part(node, old)
                yield from (_with_node(file, *each) for each in chain(parts, _thresholds(node, file.base)))


def _conditions(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.If(test) | ast.IfExp(test) | ast.UnaryOp(ast.Not(), test):
            return [test]
        case ast.BoolOp(_, tests) | ast.comprehension(ifs=tests):
            return tests
    return []


def _with_node(file: PatchedFile, node: ast.stmt | ast.expr, source: str) -> SourceEdit:
    lines = lines_of(node)
    first, last = (file.head.lines[number - 1].encode() for number in (lines[0], lines[-1]))
    line = first[: node.col_offset].decode() + source + last[node.end_col_offset :].decode()
    return _with_lines(file, lines[0] - 1, lines[-1], [line])


def _without_a_part(node: ast.stmt | ast.expr, old: set[str]) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    """A new statement, one of several assignments, a last argument, or a call or slice around a value."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple()):
            yield from ((target, "_") for target in targets)
        case ast.Assign() | ast.AugAssign() | ast.Delete() | ast.Expr(ast.Call()):
            yield node, "pass"
        case ast.Subscript(whole, ast.Slice() as part) if ast.dump(part) not in old:
            yield node, f"({ast.unparse(whole)})"
        case ast.Call(function, [*first, ast.Constant()], []) if _is_method_of(function, old):
            yield node, ast.unparse(ast.Call(function, first, []))
        case ast.Call(function, arguments) if ast.dump(function) not in old:
            inner = [function.value] if isinstance(function, ast.Attribute) else arguments
            yield from ((node, f"({ast.unparse(each)})") for each in inner if not isinstance(each, ast.Constant))


def _is_method_of(function: ast.expr, old: set[str]) -> bool:
    return isinstance(function, ast.Attribute) and any(f"attr={function.attr!r}" in each for each in old)


def _thresholds(node: ast.AST, base: PythonSource) -> Iterator[tuple[ast.expr, str]]:
    """A new bound, moved by one. The sign of a number, the base's own limits and the usual units need no test."""
    match node:
        case ast.Compare(_, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() as sign], [ast.Constant(int(n)) as bound]):
            at_zero = n == 0 or (n == 1 and isinstance(sign, ast.Lt | ast.GtE))
            if not at_zero and not is_customary(n) and not (n > 2 and _is_a_landmark(n, base)):
                yield from ((bound, str(n + step)) for step in (1, -1))


def _is_a_landmark(number: int, base: PythonSource) -> bool:
    """The base calculates with it or names it. That it compares something else with it says nothing."""
    sides = (each for node in ast.walk(base.tree) if isinstance(node, ast.Compare) for each in node.comparators)
    return base.constants[number] > sum(isinstance(each, ast.Constant) and each.value == number for each in sides)
