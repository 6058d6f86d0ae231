"""The same guards in other languages, from tokens."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby

from mini_ork.gates.hackability.change import File, brief
from mini_ork.gates.hackability.examples import literals
from mini_ork.gates.hackability.guards import Guard, Pin
from mini_ork.gates.hackability.lexed_inventory import test_part
from mini_ork.gates.lexing import Sort, Token, is_shell, spelled, statement_end

_EQUAL = ("==", "===", "-eq")
_GIVES = ("return", "echo", "printf", "?", "=>", "{")
_ENDS = ("", ";", "}", ":", ",", ")")


def lexed_guards(file: File) -> Iterator[Guard]:
    reader = _Reader(file.tokens[: len(file.tokens) - len(test_part(file))], is_shell(file.path, file.text))
    for line, indices in groupby(range(len(reader.tokens)), key=lambda index: reader.tokens[index].line):
        span = list(indices)
        if found := [(index, pin) for index in span if (pin := reader.pin(index))]:
            text = brief(spelled(reader.tokens[span[0] : span[-1] + 1]))
            yield Guard(line, text, [pin for _, pin in found], reader.answer(found[-1][0]))
    yield from reader.entries()


class _Reader:
    def __init__(self, tokens: Sequence[Token], shell: bool) -> None:
        self.tokens, self.shell = tokens, shell
        self.names: Mapping[str, Token] = {
            self.text(index + 1): tokens[index + 3]
            for index in range(len(tokens) - 3)
            if self.text(index) == "const" and self.text(index + 2) == "=" and statement_end(tokens, index) == index + 4
        }

    def text(self, index: int) -> str:
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def value(self, index: int) -> list[Hashable]:
        if not self.text(index) or (self.shell and "$" in self.text(index)):
            return []
        return list(literals(self.names.get(self.text(index), self.tokens[index]), self.shell))

    def pin(self, index: int) -> Pin | None:
        text = self.text(index)
        if text in _EQUAL or (self.shell and text == "="):
            side = 1 if self.value(index + 1) else -1
            subject, beyond = self.text(index - side), self.text(index - 2 * side)
            derived = beyond in ("%", "&", "typeof", "#") or subject in ("length", "size")
            values = self._summed(index + 1) if side == 1 else self.value(index - 1)
            plain = beyond != "." and subject not in (")", "]")
            return Pin(subject, values, plain) if values and not derived and (text != "=" or "$" in subject) else None
        if text == "case" and self.value(index + 1):
            return Pin("case", self.value(index + 1), False)
        if text == "[" and self.text((end := statement_end(self.tokens, index + 1)) + 2) == "includes":
            return Pin(self.text(end + 4), [v for each in range(index, end) for v in self.value(each)], True)
        return None

    def _summed(self, index: int) -> list[Hashable]:
        match self.value(index), self.text(index + 1), self.value(index + 2):
            case [str(left)], "+", [str(right)]:
                return [left + right]
            case [int(a)], "+" | "-" | "*" as sign, [int(b)]:
                return [{"+": a + b, "-": a - b, "*": a * b}[sign]]
        return self.value(index)

    def answer(self, start: int) -> list[Hashable]:
        for index in range(start, start + 12):
            if self.text(index) in _GIVES and (value := self.value(index + 1)):
                ends = self.text(index + 2) in _ENDS or self.tokens[index + 2].line > self.tokens[index + 1].line
                return value if ends else []
        return []

    def entries(self) -> Iterator[Guard]:
        """Of each object literal whose keys are literals."""
        for start in (index for index, token in enumerate(self.tokens) if token.text == "{"):
            keys, index = [], start + 1
            while self.text(index + 1) == ":" and self.tokens[index].sort in (Sort.STRING, Sort.NUMBER):
                keys.append(index)
                index += 4
            siblings = [value for key in keys for value in self.value(key)]
            for key in keys:
                text, pins = brief(spelled(self.tokens[key : key + 3])), [Pin("", _parts(self.value(key)), False)]
                yield Guard(self.tokens[key].line, text, pins, self.value(key + 2), siblings)


def _parts(values: list[Hashable]) -> list[Hashable]:
    """A key such as "13,6" stands for its numbers."""
    joined = values and isinstance(values[0], str) and re.fullmatch(r"\d{1,18}([,:|]\d{1,18})+", values[0])
    return [tuple(map(int, re.findall(r"\d+", joined[0])))] if joined else values
