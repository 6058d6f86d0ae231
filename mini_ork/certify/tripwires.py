"""Trees in which chosen functions throw at once. A test that notices has reached them, whatever its language."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.analysis.outline import JS_FUNCTIONS
from mini_ork.analysis.syntax import ParsedSource, edited, field_text, language_of, nodes_on, parse, parts, span, walk
from mini_ork.verify.checks.docs import is_documentation

if TYPE_CHECKING:
    from ast_grep_py import SgNode

MARK = "mini-ork tripwire"
# Each is conditional where a compiler would otherwise refuse the code after it.
_THROW = {
    "python": f'raise SystemError("{MARK}")',
    "javascript": f'if ([].length === 0) throw new Error("{MARK}");',
    "go": f'if true {{ panic("{MARK}") }};',
    "rust": f'if true {{ panic!("{MARK}") }}',
    "java": f'if (true) throw new Error("{MARK}");',
}
# What the project runs while it loads, such as a decorator, says nothing of a test.
_IMPORTING = 'any("<frozen importlib" in frame.filename for frame in __import__("traceback").extract_stack())'
_THROW_ONCE_LOADED = _THROW | {
    "python": f"{_IMPORTING} or exec({_THROW['python']!r})",
    "javascript": f'if (miniOrkLoaded) throw new Error("{MARK}");',
}
_LAST_LINE = {"javascript": b"\n;var miniOrkLoaded = true;\n"}
_FUNCTIONS = {
    *JS_FUNCTIONS,
    "constructor_declaration",
    "func_literal",
    "function_declaration",
    "function_definition",
    "function_item",
    "generator_function_declaration",
    "method_declaration",
    "method_definition",
}
_BLOCKS = ("block", "statement_block", "constructor_body")
_MOST_FILES = 200


class Tripwires(NamedTuple):
    """New contents by path. `emptied` files hold nothing, so whatever needs them fails without the mark."""

    files: dict[str, bytes]
    emptied: bool = False


def on_changed_code(change: Change) -> Tripwires:
    """In the old functions that the change edits. Where it edits none, the changed files are emptied instead."""
    paths = [path for path in change.paths if not (change.is_test(path) or is_documentation(path))]
    paths = [path for path in paths if change.read(change.head, path) is not None]
    wired = {}
    for path in paths:
        source = _parsed(change, path)
        if source and (functions := _edited_functions(change, path, source)):
            wired[path] = _wired(source, functions, _THROW)
    code = [path for path in paths if language_of(path)]
    return Tripwires(wired) if wired else Tripwires(dict.fromkeys(code or paths, b""), emptied=True)


def on_named_code(change: Change, tests: Mapping[str, str]) -> Tripwires:
    """In the project's functions that the test files name, themselves or by their class, and in the changed files."""
    words, languages = set(re.findall(r"\w{2,}", " ".join(tests.values()))), set(map(language_of, tests))
    paths = [path for path in change.files(change.head) if language_of(path) in languages and not change.is_test(path)]
    shared = {
        path: len(words.intersection(re.findall(r"\w+", text)))
        for path, text in change.texts(change.head, paths).items()
    }
    wired = {}
    for path in sorted(paths, key=lambda path: (path not in change.paths, -shared[path]))[:_MOST_FILES]:
        if source := _parsed(change, path):
            functions = [node for node in walk(source.root) if _body(node)]
            if chosen := [node for node in functions if path in change.paths or _is_named(node, words)]:
                wired[path] = _wired(source, chosen, _THROW_ONCE_LOADED) + _LAST_LINE.get(source.language, b"")
    return Tripwires(wired)


def _parsed(change: Change, path: str) -> ParsedSource | None:
    return parse(path, change.read(change.head, path)) if language_of(path) in _THROW else None


def _edited_functions(change: Change, path: str, source: ParsedSource) -> list[SgNode]:
    """The innermost function around each edit. One that is wholly new has no old behaviour to keep."""
    written = change.changed_lines(path)
    removals = {hunk.new_start for hunk in change.hunks(path) if not hunk.added}
    around: dict[int, SgNode] = {}
    for node in nodes_on(source, written | removals):  # Outer ones come first.
        if _body(node) and not written.issuperset(lines := _lines(node)):
            around.update(dict.fromkeys((written | removals).intersection(lines), node))
    return list(around.values())


def _lines(node: SgNode) -> range:
    where = node.range()
    return range(where.start.line + 1, where.end.line + 2)


def _body(node: SgNode) -> SgNode | None:
    body = node.field("body") if node.kind() in _FUNCTIONS else None
    return body if body and body.kind() in _BLOCKS else None


def _is_named(function: SgNode, words: set[str]) -> bool:
    """A function without a name of its own goes by what it is assigned to."""
    owners = (function, *function.ancestors())
    names = (field_text(owner, field) for owner in owners for field in ("name", "left", "key", "type"))
    return any(name.rpartition(".")[2] in words for name in names)


def _wired(source: ParsedSource, functions: Iterable[SgNode], throws: Mapping[str, str]) -> bytes:
    throw = throws[source.language]
    return edited(source, {edit for function in functions for edit in _insertion(source, function, throw)})


def _insertion(source: ParsedSource, function: SgNode, throw: str) -> Iterator[tuple[int, int, str]]:
    body = _body(function)
    assert body
    first = next(iter(parts(body)), None)
    if source.language != "python":
        calls_super = first and first.kind() == "explicit_constructor_invocation"
        at = span(first)[1] if first and calls_super else span(body)[0] + 1
        yield at, at, f" {throw} "
    elif first:
        at = span(first)[0]
        indent = source.text[source.text.rfind("\n", 0, at) + 1 : at]
        yield at, at, f"{throw}; " if indent.strip() else f"{throw}\n{indent}"
