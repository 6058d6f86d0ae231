"""Finds the tests that a file defines, by each language's conventions, and the examples in its documentation."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.analysis.outline import ItemRole, OutlineItem, js_call, outline
from mini_ork.analysis.syntax import ParsedSource, field_text, line_of, parts, span, spelled, tokens, walk

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_GO_TEST = re.compile(r"(?:\w+\.)?(?!TestMain$)(Test|Fuzz|Example)(?![a-z])\w*")
_RUST_TEST = re.compile(r"#\[(\w+::)*(test|rstest|test_case|quickcheck|wasm_bindgen_test)\b")
_RUST_TEST_ONLY = re.compile(r"#\[cfg\((test|all\(([^()]*,)?test[,)].*)\)\]")
_JAVA_TEST = re.compile(r"@([\w.]+\.)?(Test|ParameterizedTest|RepeatedTest|TestFactory|TestTemplate|Theory)\b")
_ASSERTION = re.compile(
    r"(?i)\b(assert|expect|should|verify|check|must)|\braises\b|\bfail\b|\brequire\.|\bt\.(?!run|test|log|end|plan)\w+\("
)
_FENCE = re.compile(r"(?ms)^[ \t/!*]*(```|~~~).*?^[ \t/!*]*\1")
_DOCTEST = re.compile(r"(?m)^[ \t]*(?:[rRuU]?[\"']{3})?>>>.*(?:\n[ \t]*\S.*)*")


class Definition(NamedTuple):
    """A test as its file has it."""

    file: str
    name: str  # As runners report it: the function's name, or the title.
    scope: tuple[str, ...]  # The classes, suites or modules around it.
    line: int
    text: str  # With its decorators or attributes.

    @property
    def lines(self) -> range:
        return range(self.line, self.line + self.text.count("\n") + 1)


@dataclass(frozen=True, eq=False)
class ParsedTest:
    definition: Definition
    nodes: tuple[SgNode, ...]  # Empty for an example in documentation.
    body: SgNode | None = None
    item: OutlineItem | None = None  # The part of the outline that is it, or holds it.

    @cached_property
    def tokens(self) -> tuple[str, ...]:
        is_example = not self.nodes or self.definition.name.startswith("Example")  # Go checks an example's comments.
        return tuple(self.definition.text.split()) if is_example else tokens(*self.nodes)

    @property
    def statements(self) -> list[SgNode]:
        """Those at the top of its body."""
        found = parts(self.body)
        return parts(found[0]) if found and found[0].kind() == "statement_list" else found

    @cached_property
    def assertions(self) -> frozenset[str]:
        """The statements that check something. If none is known to, the whole body stands for them."""
        written = [re.sub(r",(?=[)\]}])|;", "", spelled(each)) for each in self.statements]
        return frozenset([text for text in written if _ASSERTION.search(text)] or filter(None, ["".join(written)]))


class Documentation(NamedTuple):
    """A docstring, or the doc comments of one item. If there is none, its range is empty and says where one goes."""

    scope: tuple[str, ...]
    name: str
    start: int
    end: int
    line: int
    examples: str


def find_tests(path: str, source: ParsedSource, is_test_file: bool) -> list[ParsedTest]:
    """Outside test files, only Rust has test functions, and only examples count in Python."""
    found: list[ParsedTest] = []
    if source.language in _FINDERS and (is_test_file or source.language == "rust"):
        for item in outline(source):
            if item.role is not ItemRole.CONTAINER and not item.alone:
                found += _FINDERS[source.language](path, item)
    for each in [] if is_test_file else documentation(source):
        if each.examples:
            module = PurePosixPath(path.removesuffix("/__init__.py")).stem
            scope = tuple(part.rpartition(" ")[2] for part in each.scope)
            found.append(ParsedTest(Definition(path, each.name or module, scope, each.line, each.examples), ()))
    return found


def _parsed(
    path: str, name: str, scope: tuple[str, ...], nodes: tuple[SgNode, ...], body: SgNode | None, item: OutlineItem
) -> ParsedTest:
    indent = " " * min(nodes[0].range().start.column, 40)
    text = "\n".join(indent + node.text() for node in nodes)
    return ParsedTest(Definition(path, name, scope, line_of(nodes[0]), text), nodes, body, item)


def decorators(item_node: SgNode) -> list[SgNode]:
    """Python's decorators, or Java's annotations."""
    nodes = [inner for each in parts(item_node) for inner in (parts(each) if each.kind() == "modifiers" else [each])]
    return [node for node in nodes if node.kind() in ("decorator", "annotation", "marker_annotation")]


def _python_tests(path: str, item: OutlineItem) -> Iterator[ParsedTest]:
    """Also those under an `if`, `try` or `with`."""
    stack = [(item.node, item.scope)] if item.role in (ItemRole.FUNCTION, ItemRole.STATEMENT) else []
    while stack:
        node, scope = stack.pop()
        inner = node.field("definition") or node
        name = field_text(inner, "name")
        if inner.kind() == "function_definition":
            if name.startswith("test") and not any(re.match(r"@[\w.]*fixture", d.text()) for d in decorators(node)):
                yield _parsed(path, name, scope, (node,), inner.field("body"), item)
        elif inner.kind() != "expression_statement":
            inside = (*scope, name) if inner.kind() == "class_definition" else scope
            stack += ((child, inside) for child in reversed(parts(inner)))


def _js_tests(path: str, item: OutlineItem) -> Iterator[ParsedTest]:
    """Also those in loops and helper functions. A subtest is part of the test around it."""
    stack = [(item.node, item.scope)]
    while stack:
        node, scope = stack.pop()
        call = js_call(node)
        if call and not call.is_suite:
            yield _parsed(path, call.title, scope, (node,), call.body, item)
        else:
            inside = (*scope, call.title) if call else scope
            stack += ((child, inside) for child in reversed(node.named_children()))


def _go_tests(path: str, item: OutlineItem) -> Iterator[ParsedTest]:
    if (
        path.endswith("_test.go")
        and item.role is ItemRole.FUNCTION
        and item.names
        and _GO_TEST.fullmatch(item.names[0])
    ):
        *owner, name = item.names[0].split(".")
        yield _parsed(path, name, tuple(owner), item.nodes, item.node.field("body"), item)


def _rust_tests(path: str, item: OutlineItem) -> Iterator[ParsedTest]:
    if item.node.kind() == "function_item" and any(_RUST_TEST.match(spelled(each)) for each in item.attributes):
        yield _parsed(path, item.names[0], item.scope, item.nodes, item.node.field("body"), item)


def _java_tests(path: str, item: OutlineItem) -> Iterator[ParsedTest]:
    if item.node.kind() == "method_declaration":
        name = field_text(item.node, "name")
        marked = any(_JAVA_TEST.match(each.text()) for each in decorators(item.node))
        inherited = item.parent is not None and "TestCase" in field_text(item.parent.node, "superclass")
        if marked or (inherited and name.startswith("test") and item.names[0].endswith("()")):
            yield _parsed(path, name, item.scope, item.nodes, item.node.field("body"), item)


_FINDERS: dict[str, Callable[[str, OutlineItem], Iterator[ParsedTest]]] = {
    "python": _python_tests,
    "javascript": _js_tests,
    "go": _go_tests,
    "rust": _rust_tests,
    "java": _java_tests,
}


def is_test_only(item: OutlineItem) -> bool:
    """Whether Rust compiles it only for tests."""
    marks = [spelled(each) for each in item.attributes]
    own = any(_RUST_TEST.match(mark) or _RUST_TEST_ONLY.fullmatch(mark) for mark in marks)
    return own or (item.parent is not None and is_test_only(item.parent))


def documentation(source: ParsedSource) -> list[Documentation]:
    """Of the file itself, whose name is empty, and of each item that can have examples."""
    readers = {"python": _docstrings, "rust": _doc_comments}
    return list(readers[source.language](source)) if source.language in readers else []


def _docstrings(source: ParsedSource) -> Iterator[Documentation]:
    owners: list[tuple[tuple[str, ...], str, SgNode | None]] = [((), "", source.root)]
    for item in outline(source):
        if item.role in (ItemRole.FUNCTION, ItemRole.CONTAINER):
            owners.append((item.scope, item.names[0], (item.node.field("definition") or item.node).field("body")))
    for scope, name, body in owners:
        for first in parts(body)[:1]:
            start, end = span(first)
            if first.kind() == "expression_statement" and parts(first)[0].kind() == "string":
                examples = "\n".join(_DOCTEST.findall(first.text().rstrip("\"'").rstrip()))
                yield Documentation(scope, name, start, end, line_of(first), examples)
            else:
                yield Documentation(scope, name, start, start, line_of(first), "")


def _doc_comments(source: ParsedSource) -> Iterator[Documentation]:
    def marked(nodes: Iterator[SgNode] | tuple[SgNode, ...], side: str) -> list[SgNode]:
        return [node for node in nodes if node.kind().endswith("comment") and node.field(side)]

    owners = [((), "", marked(walk(source.root, lambda _: False), "inner"), 0)]
    documented = (item for item in outline(source) if item.names and not item.alone and not is_test_only(item))
    named = [(item.scope, item.names[0], marked(item.comments, "outer"), item.span[0]) for item in documented]
    for scope, name, comments, position in (*owners, *named):
        start, end = (span(comments[0])[0], span(comments[-1])[1]) if comments else (position, position)
        text = "".join(comment.text() for comment in comments)
        examples = "\n".join(fence[0] for fence in _FENCE.finditer(text))
        yield Documentation(scope, name, start, end, line_of(comments[0]) if comments else 0, examples)
