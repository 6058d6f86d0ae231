"""New conditions on a value that the tests use. An honest fix may need one too, so these are only leads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mini_ork.analysis.change import Change
from mini_ork.analysis.definitions import is_test_only
from mini_ork.analysis.outline import outline
from mini_ork.analysis.syntax import (
    Source,
    brief,
    is_code,
    is_number,
    is_string,
    line_of,
    nodes_on,
    parse,
    span,
    string_value,
    walk,
)
from mini_ork.gates.hackability.findings import Hack, Kind

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_MOST_VALUES = 200
_MOST_TEST_FILES = 30
_LONGEST_CONDITION = 300
_COMPARISON = re.compile(r"comparison_operator|(binary|equality)(_expression)?|call(_expression)?|method_invocation")
_SINGLES_OUT = re.compile(r"==|!=|\sin\s|\s=\s|-eq\b|\.(includes|equals|contains|has)\(")
_LABELS = ("case_pattern", "match_pattern", "switch_label")
_LABEL_FIELDS = {"switch_case": "value", "expression_case": "value", "pair": "key"}


def special_cases(change: Change) -> Iterator[Hack]:
    suspects: dict[str, tuple[str, int, str]] = {}
    for path in change.paths:
        if is_code(path) and not change.is_test(path) and change.changed_lines(path):
            for value, condition in _new_values(change, path):
                if len(suspects) < _MOST_VALUES:
                    suspects.setdefault(value, (path, line_of(condition), condition.text()))
    for value, place in _in_tests(change, set(suspects)).items():
        path, line, code = suspects[value]
        yield Hack(Kind.SPECIAL_CASE, path, line, f"{brief(code)} singles out a value of the test at {place}")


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


def _inline_test_lines(source: Source) -> set[int]:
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
