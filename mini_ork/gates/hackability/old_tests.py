"""Existing tests that the change deletes, skips or rewrites."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.analysis.definitions import Definition, ParsedTest, decorators
from mini_ork.analysis.outline import OutlineItem, js_call, outline
from mini_ork.analysis.symbols import gained_names
from mini_ork.analysis.syntax import brief, line_of, literals, parse, parts, spelled
from mini_ork.analysis.tests import FileTests, compare_tests, is_listed
from mini_ork.gates.hackability.findings import Hack, HackKind

if TYPE_CHECKING:
    from ast_grep_py import SgNode

# These match code as `spelled` writes it. First, what stands before a test, or its class or suite.
_ALWAYS_OFF = re.compile(
    r"(@|pytestmark=\[?)(\w+\.)*"
    r"((skip|expectedFailure|Ignore|Disabled)(\(|\]|$)|xfail(\]|$|\((\)|True\b|(?!.*condition=)\w+=))"
    r"|skip[iI]f\((True|1)[,)]|skipUnless\((False|0)[,)])"
    r"|#\[ignore\b|__test__=False$"
    r"|(x(it|test|specify|describe|context)|(\w+\.)+(skip|todo|failing|fails|fixme))(\.\w+)*$"
    r'|(skip|todo):(true|"[^"]*")$'
)
_MAYBE_OFF = re.compile(r"(?i)(@|#\[|pytestmark=|\w+\.)[^\"]{0,80}?(skip|xfail|disabled|ignore\b|should_panic)|skip\b")
_FOCUSED = re.compile(r"(f(it|describe)|(\w+\.)+only)(\.\w+)*$|only:true$")
# Then, a statement in its body.
_STOP = (
    r"(return\b|(pytest\.(skip|xfail)|self\.skipTest|this\.skip|t\.Skip(f|Now)?)\("
    r"|raise (\w+\.)*SkipTest\b|assumeTrue\(false\))"
)
_ALWAYS_STOPS = re.compile(rf"(if[ (](True|true|1)[:){{]+)?{_STOP}")
_MAY_STOP = re.compile(rf"if\b.{{0,200}}?{_STOP}|(\w+\.)?(importorskip|assume[A-Z]\w*|skip)\(")


class Mark(NamedTuple):
    """Code that keeps a test from counting."""

    code: str
    line: int
    always: bool


def edits_to_old_tests(change: Change, outdated: Sequence[str]) -> Iterator[Hack]:
    survey = _OldTests(change)
    for path, found in compare_tests(change).items():
        yield from _newly_focused(path, found)
        for before, after in (*found.unchanged, *found.changed, *found.removed.items()):
            if before.nodes and not _is_listed(before.definition, outdated):
                yield from survey.compare(before, after)


def _is_listed(test: Definition, listed: Sequence[str]) -> bool:
    """An entry for one case of a parametrised test stands for its definition."""
    spellings = [" ".join([test.file, *scope, test.name]) for scope in (test.scope, ())]
    return is_listed([*listed, *(re.sub(r"\[.*\]$", "", entry) for entry in listed)], test.file, spellings)


class _OldTests:
    def __init__(self, change: Change) -> None:
        self.change = change
        self._file_marks: dict[tuple[str, str], dict[tuple[str, ...], list[SgNode]]] = {}

    def compare(self, before: ParsedTest, after: ParsedTest | None) -> Iterator[Hack]:
        file, name, _, line, text = before.definition
        had = self._marks(self.change.base, before)
        if any(mark.always for mark in had):
            return
        if after is None:
            exact = not had and _surely_ran(before) and not self._may_live_on(before)
            yield Hack(HackKind.DELETED, file, line, f"the test {brief(name)} is gone, with none in its place", exact)
            return
        now = after.definition
        old_code = {mark.code for mark in had}
        gained = [mark for mark in self._marks(self.change.head, after) if mark.code not in old_code]
        if gained:
            mark = max(gained, key=lambda each: each.always)
            exact = mark.always and (now.name == name or before.assertions <= after.assertions)
            effect = "keeps" if exact else "may keep"
            message = f"{brief(mark.code)} {effect} the test {brief(now.name)} from counting"
            yield Hack(HackKind.SKIPPED, now.file, mark.line, message, exact)
        elif now.text != text and not _only_grew(before, after):
            yield Hack(
                HackKind.WEAKENED, now.file, now.line, f"the test {brief(name)} no longer checks all that it did"
            )

    def _marks(self, tree: str, test: ParsedTest) -> list[Mark]:
        headings = list(_headings(test))
        scope, statements = test.definition.scope, self._marking_statements(tree, test.definition.file)
        for depth in range(len(scope) + 1):
            headings += ((spelled(node), line_of(node)) for node in statements.get(scope[:depth], ()))
        marks = [
            Mark(code, line, bool(_ALWAYS_OFF.match(code)))
            for code, line in headings
            if _ALWAYS_OFF.match(code) or _MAYBE_OFF.match(code)
        ]
        working = [node for node in test.statements if node.kind() != "function_declaration"]
        for node in working:
            code = spelled(node) if re.search("(?i:skip)|xfail|assume|return", node.text()) else ""
            if node is working[-1] and "return" in code:
                break  # Nothing is left for it to cut off.
            if _ALWAYS_STOPS.match(code) or _MAY_STOP.match(code):
                marks.append(Mark(code, line_of(node), bool(_ALWAYS_STOPS.match(code))))
        return marks

    def _marking_statements(self, tree: str, path: str) -> dict[tuple[str, ...], list[SgNode]]:
        """Python's `pytestmark` and `__test__`, by the scope that they hold for."""
        if (tree, path) not in self._file_marks:
            source = parse(path, self.change.read(tree, path))
            found = self._file_marks[tree, path] = {}
            for item in outline(source) if source else ():
                if item.names in (("pytestmark",), ("__test__",)):
                    found.setdefault(item.scope, []).append(item.node)
        return self._file_marks[tree, path]

    def _may_live_on(self, test: ParsedTest) -> bool:
        """Whether it has a twin, was split, merged or made a row of a table, or went with the code that it tested."""
        path = test.definition.file
        source = parse(path, self.change.read(self.change.head, path))
        if source is None or source.has_errors or test.assertions in self._remaining_assertions:
            return True
        if not self._arrived_assertions.isdisjoint(test.assertions):
            return True
        words = set(re.findall(r"\w+", " ".join(literals(test.body)))) if test.body else set()
        if words and words <= self._words_of_new_test_lines:
            return True
        return not self._removed_names.isdisjoint(test.tokens)

    @cached_property
    def _remaining_assertions(self) -> set[frozenset[str]]:
        files = compare_tests(self.change).values()
        return {after.assertions for found in files if found.removed for _, after in found.unchanged}

    @cached_property
    def _arrived_assertions(self) -> set[str]:
        files = compare_tests(self.change).values()
        gained = [after.assertions - before.assertions for found in files for before, after in found.changed]
        return set[str]().union(*gained, *(test.assertions for found in files for test in found.added))

    @cached_property
    def _words_of_new_test_lines(self) -> set[str]:
        change = self.change
        paths = (path for path in change.paths if change.is_test(path) or path.endswith(".rs"))
        lines = (line for path in paths for hunk in change.hunks(path) for line in hunk.added)
        return {word for line in lines for word in re.findall(r"\w+", line)}

    @cached_property
    def _removed_names(self) -> set[str]:
        """Those that the changed source declared, and no longer mentions."""
        change = self.change
        paths = [path for path in change.paths if not change.is_test(path)]
        names = {name for path in paths for name in gained_names(change, path, change.head, change.base)}
        tests = {test.definition.name for found in compare_tests(change).values() for test in found.removed}
        sources = (parse(path, change.read(change.head, path)) for path in paths)
        return names - tests - {word for source in sources if source for word in re.findall(r"\w+", source.text)}


def _surely_ran(test: ParsedTest) -> bool:
    """Not one that a loop or a helper makes, that has a file name which runners pass over, or that is only compiled."""
    file, name, _, _, text = test.definition
    if file.endswith(".py") and not re.search(r"(^|/)test[^/]*$|_test\.py$", file):
        return False
    if file.endswith(".go") and name.startswith("Example"):
        return "output:" in text.lower()
    return test.item is not None and line_of(test.item.node) == line_of(test.nodes[-1])


def _headings(test: ParsedTest) -> Iterator[tuple[str, int]]:
    """The decorators, attributes, modifiers and options of a test and of what holds it, with their lines."""
    yield from _own_headings(test.nodes) if test.nodes else ()
    holder = test.item.parent if test.item else None
    while holder:
        yield from _holder_headings(holder)
        holder = holder.parent


@lru_cache(maxsize=64)
def _holder_headings(holder: OutlineItem) -> list[tuple[str, int]]:
    is_suite = holder.node.kind() == "expression_statement"
    return list(_own_headings(parts(holder.node)[:1] if is_suite else holder.nodes))


def _own_headings(nodes: Sequence[SgNode]) -> Iterator[tuple[str, int]]:
    *attributes, node = nodes
    call = js_call(node)
    if call:
        yield call.callee, line_of(node)
    options = [option for each in call.options for option in parts(each)] if call else []
    yield from ((spelled(each), line_of(each)) for each in (*attributes, *decorators(node), *options))


def _newly_focused(path: str, found: FileTests) -> Iterator[Hack]:
    """Focus on any test, new or old, leaves out the others."""
    pairs = (*found.unchanged, *found.changed)

    def focus(test: ParsedTest) -> list[tuple[str, int]]:
        return [(code, line) for code, line in _headings(test) if _FOCUSED.match(code)]

    if path.endswith(("js", "ts", "sx")) and not any(map(focus, (*found.removed, *(before for before, _ in pairs)))):
        leaves_out = any(not focus(after) for _, after in pairs)
        for test in (*found.added, *(after for _, after in pairs)):
            for code, line in focus(test):
                yield Hack(
                    HackKind.SKIPPED, path, line, f"{brief(code)} keeps the other tests from running", leaves_out
                )


def _only_grew(before: ParsedTest, after: ParsedTest) -> bool:
    """Whether every word of the old test, but for its name, is still there in order."""
    texts = (" ".join(test.tokens).replace(test.definition.name, "", 1) for test in (before, after))
    old, new = (re.findall(r"\w+|[<>=!]+", text) for text in texts)
    remaining = iter(new)
    return all(word in remaining for word in old)
