"""The same inventory for other languages, from tokens. A test reaches from its title to the next one."""

import re
from collections.abc import Iterator, Sequence

from mini_ork.gates.hackability.change import File, brief
from mini_ork.gates.hackability.inventory import Check, Strength, Test
from mini_ork.gates.lexing import Sort, Token, is_shell, spelled, statement_end

_OPENERS = {"test", "it", "xit", "xtest", "describe", "xdescribe", "suite", "func", "def", "#", "@"}
_TITLE = re.compile(
    r'(?:x?(?:test|it|describe)|suite)(?:\.\w+)*\(?"(?P<a>[^"]*)"(?:,|do|\{)|func (?P<b>Test\w+)|def (?P<c>test\w+)'
    r'|(?:#\[(?:\w+::)?test\]|@Test).*?(?:fn|void|fun) (?P<d>\w+)|@test"(?P<e>[^"]*)"'
)
_SKIP = re.compile(
    r"(?:test|it|describe|suite|t|this|ctx)\.(?:skip|todo|failing|fails|Skip)\w*|x(?:it|test|describe)\b"
    r'|(?:skip|todo):(?!false)|#\[ignore|@(?:Disabled|Ignore)|skip"|return[;}]'
)
_SKIP_STARTS = {*_OPENERS, "t", "this", "ctx", "skip", "todo", "return"}
_CHECK = re.compile(r"[aA]ssert\w*|expect|strictEqual|deep(Strict)?Equal|equal|EXPECT_\w+|ASSERT_\w+")
_SHELL_CHECK = re.compile(r"\[|test|assert\w*|check\w*|expect\w*|diff|cmp|grep")
_LOOSE = re.compile(r"toBeDefined|toBeTruthy|Greater|Less|\.not\b|\.not[A-Z]|^assert(\.ok|!)?\((?!.*==)|anything|\|\|")
_IDLE = re.compile(r"^[\w.!]+\((true|\d+)[,)](?!.*\()|\|\|(true|:|exit 0)|^[\w.!]+\((.+),\3\)$|^expect\((true|\d+)\)")
_NEGATION = re.compile(r"false\)$|\.not|Falsy|\(!|!=|-ne\b")


def test_part(file: File) -> Sequence[Token]:
    """Rust keeps tests at the foot of the file that they test."""
    tokens = file.tokens
    if file.is_test or not file.path.endswith(".rs"):
        return tokens if file.is_test else []
    starts = (
        i for i, token in enumerate(tokens) if token.text == "#" and spelled(tokens[i : i + 8]) == "#[cfg(test)]mod"
    )
    return tokens[next(starts, len(tokens)) :]


def lexed_tests(file: File) -> Iterator[Test]:
    tokens, shell = test_part(file), is_shell(file.path, file.text)
    titles = [(0, ""), *_titles(tokens)]
    ends = [*(start for start, _ in titles[1:]), len(tokens)]
    for (start, title), end in zip(titles, ends, strict=True):
        part = tokens[start:end]
        line = part[0].line if part else 1
        yield Test(file.path, line, title or file.name, bool(title), list(_checks(part, shell)), list(_skips(part)))


def _titles(tokens: Sequence[Token]) -> Iterator[tuple[int, str]]:
    for index, token in enumerate(tokens):
        opens = token.text in _OPENERS and not (index and tokens[index - 1].text == "@")
        if opens and (title := _TITLE.match(spelled(tokens[index : index + 24]))):
            yield index, next(filter(None, title.groups()), "untitled")


def _skips(tokens: Sequence[Token]) -> Iterator[tuple[int, str]]:
    for index, token in enumerate(tokens):
        if token.text in _SKIP_STARTS and (skip := _SKIP.match(spelled(tokens[index : index + 4]))):
            yield token.line, skip[0].rstrip('";}:')


def _checks(tokens: Sequence[Token], shell: bool) -> Iterator[Check]:
    index = 0
    while index < len(tokens):
        starts = (_SHELL_CHECK if shell else _CHECK).fullmatch(tokens[index].text)
        end = max(statement_end(tokens, index), index + 1) if starts else index + 1
        text = spelled(statement := tokens[index:end])
        if starts and (shell or re.match(r"[\w.!]+\(", text)):
            strength = Strength.NONE if _IDLE.search(text) else Strength.EXACT
            loose = Strength.LOOSE if not shell and _LOOSE.search(text) else strength
            literals = frozenset(token.value for token in statement if token.sort in (Sort.NUMBER, Sort.STRING))
            yield Check(min(strength, loose), literals, brief(text), len(_NEGATION.findall(text)) % 2 == 1)
        elif re.match(r"(Error|Fatal)f?$", text) and index and tokens[index - 1].text == ".":
            yield Check(Strength.EXACT, frozenset(), brief(text))
        index = end
