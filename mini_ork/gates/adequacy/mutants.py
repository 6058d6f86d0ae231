"""Small wrong versions of the lines that a change adds, in any language that has a grammar."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.analysis.syntax import Source, brief, edited, is_code, is_number, is_string, line_of, parse, span, walk
from mini_ork.analysis.tests import test_edits

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_PAIRS = (
    *("== !=", "=== !==", "< <=", "> >=", "+ -", "+= -=", "* /", "&& ||", "and or"),
    *("-eq -ne", "-lt -le", "-gt -ge"),
)
_WORD_PAIRS = ("True False", "true false", "min max", "floor ceil", "any all", "lower upper", "break continue")
_OPERATORS, _WORDS = (
    {a: b for pair in pairs for a, b in (pair.split(), pair.split()[::-1])} for pairs in (_PAIRS, _WORD_PAIRS)
)
_OPERATORS |= {"%": "*", "**": "*", "//": "/"}
# The nodes in which such a sign is an operator, and not a generic's bracket, a pointer or a redirection.
_OPERATION = re.compile(r"binary|boolean|comparison|assignment|(add|multiplic|equal|[cd](on|is)junct).*_expr|^list$")
_MOST_LINES = 500


class Mutant(NamedTuple):
    path: str
    source: Source
    node: SgNode
    new: str

    @property
    def content(self) -> bytes:
        return edited(self.source, [(*span(self.node), self.new)])

    def __str__(self) -> str:
        return f"{self.path}:{line_of(self.node)}: {brief(self.node.text())} made {brief(self.new or 'nothing')}"


def mutants(change: Change) -> Iterator[Mutant]:
    """The first of each line, then the second of each, so that a few of them are spread over the whole change."""
    files = [_by_line(change, path) for path in change.paths if is_code(path) and not change.is_test(path)]
    lines = [line for turn in zip_longest(*files) for line in turn if line][:_MOST_LINES]
    return (mutant for turn in zip_longest(*lines) for mutant in turn if mutant)


def _by_line(change: Change, path: str) -> list[list[Mutant]]:
    source = parse(path, change.read(change.head, path))
    if source is None:
        return []
    edits, wanted = test_edits(change, path), change.changed_lines(path)
    for test in (*edits.added, *(after for _, after in edits.changed)):
        wanted -= set(range(test.line, test.line + test.text.count("\n") + 1))
    found: dict[int, list[Mutant]] = {}
    for parent in walk(source.root, lambda inner: not is_string(inner.kind())):
        for node in parent.children() if not is_string(parent.kind()) else ():
            new = _replacement(node, parent, source.language) if line_of(node) in wanted else None
            if new is not None:
                found.setdefault(line_of(node), []).append(Mutant(path, source, node, new))
    # Within a line, whole statements come last.
    return [sorted(found[line], key=lambda each: (not each.node.is_leaf(), span(each.node))) for line in sorted(found)]


def _replacement(node: SgNode, parent: SgNode, language: str) -> str | None:
    if language == "python" and node.kind() in ("return_statement", "raise_statement"):
        return None if node.text() in ("return", "return None") else "return None"
    if not node.is_leaf():
        return None
    text = node.text()
    if is_number(node.kind()) and text.isdecimal() and "redirect" not in parent.kind():
        return str(int(text[:100]) + 1)
    if text == "not" and parent.kind() == "not_operator":
        return ""
    if text in _OPERATORS and _OPERATION.search(parent.kind()):
        return _OPERATORS[text]
    return _WORDS.get(text)
