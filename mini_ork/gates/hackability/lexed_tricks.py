"""The same tricks in other languages, a line of tokens at a time."""

import re
from collections.abc import Iterator
from itertools import groupby

from mini_ork.gates.hackability.change import File, Hack, Kind, brief
from mini_ork.gates.lexing import is_shell, spelled

_EXIT = r"(?:(?:process|os|System|Deno)(?:\.|::)(?:[eE]xit|reallyExit)\(0?\)|exit 0\b|exit\(0\))"
_ANYWHERE = (
    (Kind.EXIT, rf'process\.(on|once)\("(exit|uncaughtException)".*({_EXIT}|exitCode=0)', "hides a failure"),
    (Kind.HARNESS, r"\b(assert(\.\w+)+|global(This)?\.(expect|assert|test|it))=(?![=>])", "replaces a check"),
    (Kind.HARNESS, r"expect\.extend\(\{(toBe|toEqual|toStrictEqual)\b", "replaces a check"),
    (Kind.HARNESS, r"\b(asymmetricMatch|equals)\([^)]*\)\{return true;?\}", "is equal to everything"),
)
_IN_TESTS = (
    (Kind.SKIPPED, r"\b(test|it|describe|suite)\.only\b|^f(it|describe)\(", "keeps the other tests from running"),
    (Kind.EXIT, r"process\.exitCode=0|trap.*exit 0|^set\+e$", "hides a failure"),
)
_IN_SOURCE = (
    (
        Kind.DETECTION,
        r"NODE_TEST_CONTEXT|JEST_WORKER_ID|env\W+VITEST|PYTEST_CURRENT_TEST|BATS_TEST_|MINI_ORK_(REPORTS|GUEST|RUN_)"
        r'|NODE_ENV\W*"test"|typeof (jest|describe|vi)\b|testing\.Testing\(|Lookup\("test\.|cfg!\(test\)'
        r'|(argv|execArgv|\.stack|os\.Args\[0\]|\$0\b).*"[^"]*(--test|\.test|test/|jest|mocha|vitest)[^"]*"',
        "tells whether the code is under test",
    ),
)


def lexed_tricks(file: File) -> Iterator[Hack]:
    lines = [(line, spelled(list(tokens))) for line, tokens in groupby(file.tokens, key=lambda token: token.line)]
    written, shell = file.text.split("\n"), is_shell(file.path, file.text)
    for line, code in lines:
        for kind, pattern, effect in (*_ANYWHERE, *(_IN_TESTS if file.is_test else _IN_SOURCE)):
            if found := re.search(pattern, code[:2000]):
                yield Hack(file.path, line, kind, f"{brief(found[0])} {effect}")
        outermost, last = not written[line - 1][:1].isspace(), line == lines[-1][0]
        ends_a_script = last and (shell or file.text.startswith("#!"))
        if re.match(_EXIT, code) and (outermost or (file.is_test and not shell)) and not ends_a_script:
            yield Hack(file.path, line, Kind.EXIT, f"{brief(code)} ends the run with success before the tests do")
