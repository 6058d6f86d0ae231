"""Small wrong versions of the lines that a change adds, in any language that has a lexer."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from mini_ork.gates.hackability.change import Change, File, brief
from mini_ork.gates.hackability.lexed_inventory import test_part
from mini_ork.gates.lexing import Sort, Token, is_shell, lex

_PAIRS = ("== !=", "=== !==", "< <=", "> >=", "+ -", "* /", "&& ||", "and or", "-eq -ne", "-lt -le", "-gt -ge")
_WORD_PAIRS = ("True False", "true false", "min max", "floor ceil", "any all", "lower upper", "break continue")
_OPERATORS, _WORDS = (
    {a: b for pair in pairs for a, b in (pair.split(), pair.split()[::-1])} for pairs in (_PAIRS, _WORD_PAIRS)
)
_OPERATORS |= {"%": "*", "**": "*", "//": "/"}
_MOST_LINES = 500


class Mutant(NamedTuple):
    file: File
    line: int
    start: int
    old: str
    new: str

    @property
    def text(self) -> str:
        return self.file.text[: self.start] + self.new + self.file.text[self.start + len(self.old) :]

    def __str__(self) -> str:
        return f"{self.file.path}:{self.line}: {brief(self.old)} made {brief(self.new or 'nothing')}"


def mutants(changes: Sequence[Change]) -> Iterator[Mutant]:
    """The first of each line, then the second of each, so that a few of them are spread over the whole change."""
    files = [_by_line(change) for change in changes if not change.after.is_test]
    lines = [line for turn in zip_longest(*files) for line in turn if line][:_MOST_LINES]
    return (mutant for turn in zip_longest(*lines) for mutant in turn if mutant and _parses(mutant))


def _by_line(change: Change) -> list[list[Mutant]]:
    file, old = change.after, {line.strip() for line in change.before.text.split("\n")}
    added = {number for number, line in enumerate(file.text.split("\n"), 1) if line.strip() not in old}
    tokens = lex(file.path, file.text)
    found: dict[int, list[Mutant]] = {}
    for token in tokens[: len(tokens) - len(test_part(file))]:
        if token.line in added:
            found.setdefault(token.line, []).extend(_of_token(file, token))
    return [sorted(line, key=lambda mutant: mutant.old.startswith("return")) for line in found.values()]


def _of_token(file: File, token: Token) -> Iterator[Mutant]:
    before, after = file.text[max(token.start - 200, 0) : token.start], file.text[token.start : token.start + 400]
    if token.sort is Sort.NUMBER and token.text.isdecimal() and not before.endswith(("&", "$")):
        yield Mutant(file, token.line, token.start, token.text, str(int(token.text[:100]) + 1))
    elif token.text in _WORDS:
        yield Mutant(file, token.line, token.start, token.text, _WORDS[token.text])
    elif token.text in _OPERATORS and _is_operator(file, token, before, after):
        yield Mutant(file, token.line, token.start, token.text, _OPERATORS[token.text])
    elif token.text == "not" and file.path.endswith(".py"):
        yield Mutant(file, token.line, token.start, "not", "")
    elif file.path.endswith(".py") and (statement := re.match(r"(return|raise) (?!None\b).*", after)):
        yield Mutant(file, token.line, token.start, statement[0], "return None")


def _is_operator(file: File, token: Token, before: str, after: str) -> bool:
    """Not a generic's bracket, a pointer, an option or a redirection."""
    if is_shell(file.path, file.text) and not re.fullmatch(r"-\w+|&&|\|\||[=!]=", token.text):
        return before.count("((") > before.count("))")
    return len(token.text) > 1 or (before.endswith(" ") and after[1:2] in (" ", "="))


def _parses(mutant: Mutant) -> bool:
    return not mutant.file.tree.body or bool(File(mutant.file.path, mutant.text.encode()).tree.body)
