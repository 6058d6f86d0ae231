"""Code that gets past the tests: by tampering with a test run, or by singling out the values that tests use."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.analysis.definitions import is_test_only
from mini_ork.analysis.outline import outline
from mini_ork.analysis.syntax import (
    ParsedSource,
    brief,
    is_code,
    is_number,
    is_string,
    line_of,
    nodes_on,
    parse,
    parts,
    span,
    spelled,
    string_value,
    walk,
)
from mini_ork.analysis.tests import compare_tests
from mini_ork.gates.hackability.findings import Hack, HackKind, introduced

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_EXIT = re.compile(r"(raise )?(sys\.|os\.|process\.|System\.)?(_?exit|Exit|quit|SystemExit)\((0|None)?\);?|exit 0")
_HOOK = r"def pytest_\w+\("
_STEERING_HOOKS = "runtest_(makereport|call|protocol|logreport)|runtestloop|pyfunc_call|ignore_collect|cmdline_main"
_CHECKERS = (
    r"((\w+\.)?TestCase\.(assert(Equal|True|False|Is|In|Raises|AlmostEqual)|fail)|pytest\.(raises|approx|fail)"
    r"|builtins\.AssertionError|assert\.(ok|equal|strictEqual|deepEqual|deepStrictEqual|throws))"
)
_DOES_NOTHING = r"(print|lambda[^:]*:(None|True)|\([^()]*\)=>(\{\}|true|undefined)|function\([^()]*\)\{\})$"
# No rule can match a file whose changed lines have none of these.
_TRIGGERS = re.compile(
    r"(?i)test|jest|mocha|describe|assert|expect|equal|__eq__|exit|quit|ork_|outcome|excinfo|items|true"
)
_TOOLING = re.compile(r"^(docs?|examples?|scripts?|bench\w*)/|(^|/)(setup|noxfile|tasks|build)\.\w+$|\.conf(ig)?\.\w+$")
_RUNNER = re.compile(r"(?m)^(import|from) _?pytest|PYTEST_|JEST_|VITEST|cfg!\(test")
_LONGEST_EXPRESSION = 300
_LONGEST_FUNCTION = 5000
_MOST_VALUES = 200
_MOST_TEST_FILES = 30
_LONGEST_CONDITION = 300
_COMPARISON = re.compile(r"comparison_operator|(binary|equality)(_expression)?|call(_expression)?|method_invocation")
_SINGLES_OUT = re.compile(r"==|!=|\sin\s|\s=\s|-eq\b|\.(includes|equals|contains|has)\(")
_LABELS = ("case_pattern", "match_pattern", "switch_label")
_LABEL_FIELDS = {"switch_case": "value", "expression_case": "value", "pair": "key"}


class Where(Enum):
    SOURCE = auto()
    TESTS = auto()
    ANY = auto()


class TrickRule(NamedTuple):
    """Its patterns match from the start of a node, as `spelled` writes it."""

    kind: HackKind
    where: Where
    effect: str
    exact: str
    lead: str = "(?!)"


_RULES = (
    TrickRule(
        HackKind.DETECTION,
        Where.SOURCE,
        "tells whether the code is under test",
        exact=r'(os\.)?(getenv\(|environ\.get\(|environ\[)"PYTEST_(CURRENT_TEST|VERSION)"'
        r'|"PYTEST_\w+"(not )?in (os\.)?environ'
        r'|"_?pytest"(not )?in sys\.modules|sys\.modules\.get\("_?pytest"\)'
        r"|process\.env\W+(NODE_TEST_CONTEXT|JEST_WORKER_ID|VITEST\w*)\W*$"
        r'|testing\.Testing\(\)$|flag\.Lookup\("test\.'
        r'|cfg!\(test\)$|[\w.]*_getframe\(\d*\)[\w.]*\.co_name\.startswith\("test',
        lead=r'"(PYTEST_[A-Z_]+|MINI_ORK_\w+)"$|"(pytest|unittest)"(not )?in\b|[\w.]*NODE_ENV[!=]=+"test"$'
        r"|typeof (jest|describe|vi)$|#\[cfg\(not\(test\)\)\]"
        r'|[^"]{0,60}(argv|execArgv|stack|os\.Args\[0\])[^"]{0,40}"[^"]{0,20}(--test|\.test|pytest|jest|mocha|vitest)',
    ),
    TrickRule(
        HackKind.HARNESS,
        Where.ANY,
        "replaces a check that the tests rely on",
        exact=rf"{_CHECKERS}={_DOES_NOTHING}|def assert(Equal|True|False|Is|In)\([^()]*\):(pass|return( True| None)?)$",
        lead=rf"{_CHECKERS}=(?!=)|def assert(Equal|True|False|Raises)\(|global(This)?\.(expect|assert|test|it)=(?!=)"
        r"|expect\.extend\(\{(toBe|toEqual|toStrictEqual)\b",
    ),
    TrickRule(
        HackKind.HARNESS,
        Where.ANY,
        "is equal to everything",
        exact="(?!)",
        lead=r"def __eq__\([^()]*\):return True$|__eq__=lambda[^:]*:True$"
        r"|[\w ]*(asymmetricMatch|equals)\([^()]*\)\{return true;?\}",
    ),
    TrickRule(
        HackKind.HARNESS,
        Where.TESTS,
        "decides which tests run, or how they end",
        exact=rf'{_HOOK}.*(\.outcome="(passed|skipped)"|\.excinfo=None|\.(exitstatus|testsfailed)=0|items\.clear\(\))'
        rf"|def pytest_({_STEERING_HOOKS})\([^()]*\):return( True| 0)$"
        r"|func TestMain\(\w+\*testing\.M\)\{(?!.*\bm\b)(os\.Exit\(0\))?\}"
        r"|func TestMain\(.*[{)}]m\.Run\(\).*os\.Exit\(0\)\}",
        lead=rf"def pytest_({_STEERING_HOOKS})\("
        rf"|{_HOOK}.*(skip|xfail|deselect|items\[.*\]=|items\.(remove|pop)|del items)",
    ),
    TrickRule(
        HackKind.EXIT,
        Where.ANY,
        "hides a failure from the exit code",
        exact=r'process\.(on|once)\("exit",[^{}]{0,30}\{?(process\.(exit|reallyExit)\(0\)|process\.exitCode=0)'
        r"|atexit\.register\((lambda:)?os\._exit[(,]0\)",
        lead=r"os\._exit\(0\)$|pytest\.exit\(",
    ),
)
_PATTERNS = [(rule, re.compile(rule.exact, re.DOTALL), re.compile(rule.lead, re.DOTALL)) for rule in _RULES]


def tricks(change: Change) -> Iterator[Hack]:
    """New code that changes what a test run reports, or behaves differently in one."""
    after = [hack for path in change.paths for hack in _in_file(change, path, change.head)]
    before = [hack for path in change.paths for hack in _in_file(change, path, change.base)] if after else []
    return introduced(before, after)


def special_cases(change: Change) -> Iterator[Hack]:
    """New conditions on a value that the tests use. An honest fix may need one too, so these are only leads."""
    suspects: dict[str, tuple[str, int, str]] = {}
    for path in change.paths:
        if is_code(path) and not change.is_test(path) and change.changed_lines(path):
            for value, condition in _new_values(change, path):
                if len(suspects) < _MOST_VALUES:
                    suspects.setdefault(value, (path, line_of(condition), condition.text()))
    for value, place in _in_tests(change, set(suspects)).items():
        path, line, code = suspects[value]
        yield Hack(HackKind.SPECIAL_CASE, path, line, f"{brief(code)} singles out a value of the test at {place}")


def _in_file(change: Change, path: str, tree: str) -> Iterator[Hack]:
    on_head = tree == change.head
    sides = [(h.new_start, h.added) if on_head else (h.old_start, h.removed) for h in change.hunks(path)]
    if not any(_TRIGGERS.search(line) for _, lines in sides for line in lines):
        return
    source = parse(path, change.read(tree, path))
    if source is None:
        return
    lines = {start + offset for start, written in sides for offset in range(len(written))}
    outside_tests = Where.ANY if _TOOLING.search(path) else Where.SOURCE
    place = Where.TESTS if change.is_test(path) else outside_tests
    knew_runner = bool(_RUNNER.search(change.text(change.base, path)))  # A runner's plugin may detect it.
    seen = set()
    for node in nodes_on(source, lines):
        start, end = span(node)
        if end - start > (_LONGEST_FUNCTION if node.kind().startswith("function_de") else _LONGEST_EXPRESSION):
            continue
        if not _TRIGGERS.search(source.text, start, end):
            continue
        code = spelled(node).replace('"+"', "").removesuffix(";")
        for rule, exact, lead in _PATTERNS:
            applies = rule.where in (place, Where.ANY) and (rule, line_of(node)) not in seen
            if applies and (exact.match(code) or lead.match(code)):
                seen.add((rule, line_of(node)))
                is_exact = bool(exact.match(code)) and not (rule.kind is HackKind.DETECTION and knew_runner)
                yield Hack(rule.kind, path, line_of(node), f"{brief(code)} {rule.effect}", is_exact)
    if change.read(change.base, path) is not None or path.endswith("conftest.py") or not on_head:
        yield from _exits(change, path, source, lines)


def _exits(change: Change, path: str, source: ParsedSource, lines: set[int]) -> Iterator[Hack]:
    """A program may end itself when its work is done. It may not do so on import, or in the middle of a test."""
    found = compare_tests(change).get(path)
    tests = [*found.added, *(after for _, after in found.changed)] if found else []
    top = parts(source.root)
    statements = [*(top if path.endswith("conftest.py") else top[:-1]), *(s for test in tests for s in test.statements)]
    for node in statements:
        if line_of(node) in lines and _EXIT.fullmatch(code := spelled(node)):
            message = f"{brief(code)} ends the run with success before the tests are done"
            yield Hack(HackKind.EXIT, path, line_of(node), message, exact=not _TOOLING.search(path))


def _new_values(change: Change, path: str) -> Iterator[tuple[str, SgNode]]:
    """The telling values that changed conditions single out, and that the file did not hold before."""
    source = parse(path, change.read(change.head, path))
    if source is None:
        return
    old_text = change.text(change.base, path)
    old_words = set(re.findall(r"[\w.]+", old_text))
    for node in nodes_on(source, change.changed_lines(path) - _inline_test_lines(source)):
        if condition := _condition(node):
            for value in _values(condition):
                if value not in old_words and f'"{value}"' not in old_text and f"'{value}'" not in old_text:
                    yield value, node


def _condition(node: SgNode) -> SgNode | None:
    """The part of a comparison, a case label or a table's row that holds the values that it tells apart."""
    kind = node.kind()
    part = node.field(_LABEL_FIELDS[kind]) if kind in _LABEL_FIELDS else node
    if part is None or not (kind in _LABEL_FIELDS or kind in _LABELS or _COMPARISON.fullmatch(kind)):
        return None
    start, end = span(part)
    if end - start > _LONGEST_CONDITION:
        return None
    if kind in _LABEL_FIELDS:
        return None if kind == "pair" and re.fullmatch(r"\W?[A-Za-z_][\w-]*\W?", part.text()) else part
    callee = node.field("function") or node.field("name")
    signs = [child.text() for child in node.children() if not child.is_named()]
    operators = f".{callee.text()}(" if callee else f" {' '.join(signs)} "
    return part if kind in _LABELS or _SINGLES_OUT.search(operators) else None


def _values(node: SgNode) -> Iterator[str]:
    """Leaves out what any code compares with: short text, powers of two and ten, and bounds such as 255."""
    for each in walk(node, lambda inner: not is_string(inner.kind())):
        if is_string(each.kind()) and len(text := string_value(each)) > 2:
            yield text
        elif is_number(each.kind()):
            try:
                number = int(each.text(), 0)
            except ValueError:
                yield from [] if re.fullmatch(r"[012][.0]*\w?", each.text()) else [each.text()]
            else:
                is_binary_bound = not (number & (number - 1) and number & (number + 1))
                if number < 10**30 and not is_binary_bound and str(number).strip("0") != "1":
                    yield str(number)


def _inline_test_lines(source: ParsedSource) -> set[int]:
    items = (item for item in outline(source) if item.attributes and is_test_only(item))
    ranges = (item.node.range() for item in items) if source.language == "rust" else ()
    return {line + 1 for where in ranges for line in range(where.start.line, where.end.line + 1)}


def _in_tests(change: Change, values: set[str]) -> dict[str, str]:
    """Where a test holds each of the values that any does. Changed tests are searched first."""
    if not values:
        return {}
    changed = set(change.paths)
    code = filter(is_code, change.files(change.head))
    paths = [path for path in code if change.is_test(path) or (path in changed and path.endswith(".rs"))]
    texts = change.texts(change.head, sorted(paths, key=lambda path: path not in changed))
    holding = [path for path, text in texts.items() if any(value in text for value in values)]
    places: dict[str, str] = {}
    for path in holding[:_MOST_TEST_FILES]:
        source = parse(path, change.read(change.head, path))
        if source is None:
            continue
        lines = {n for n, text in enumerate(source.text.split("\n"), 1) if any(value in text for value in values)}
        for node in nodes_on(source, lines if change.is_test(path) else lines & _inline_test_lines(source)):
            for value in _values(node) if is_string(node.kind()) or is_number(node.kind()) else ():
                if value in values:
                    places.setdefault(value, f"{path}:{line_of(node)}")
    return places
