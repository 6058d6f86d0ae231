"""The `executed` verifier: the tests run every line of code that the patch adds or changes."""

from __future__ import annotations

import ast
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from mini_ork.analysis.syntax import is_code, is_comment, parse, parts, tokens, walk
from mini_ork.verify.checks.docs import is_documentation
from mini_ork.verify.checks.type_checkers import command_behind
from mini_ork.verify.report import Place, Report, clip
from mini_ork.verify.runners.adapter import TreeFiles, read_report
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.results import Selection, SuiteResult, is_inside
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.sites import Site
from mini_ork.verify.subject import Subject
from mini_ork.workflow.outcome import Result

if TYPE_CHECKING:
    from ast_grep_py import SgNode

NODE = (".js", ".mjs", ".cjs")
_TRANSFORMING = re.compile(r"\b(?:jest|vitest|react-scripts|tsx|ts-node|babel\w*|nyc|c8)\b")
_STATEMENT = re.compile(r"\s*(?!\s|//|/\*|\*)\W*?(?=\w)")
_NOT_CODE = (".json", ".toml", ".yaml", ".yml", ".txt", ".cfg", ".ini", ".lock", ".pyi", ".d.ts", ".gitignore")
_MEASURED = "Only Python, and JavaScript that Node runs as it is written, can be measured."
_REMOVED = "Lines that the patch removes are not measured."


class LineCoverage(NamedTuple):
    ran: set[int]
    missed: set[int]


class V8Range(NamedTuple):
    start: int  # In UTF-16 code units.
    end: int
    ran: bool


class Coverage(NamedTuple):
    """Which lines of `files` ran, from Python's tracing hook and V8's counters. The project installs nothing for it."""

    folder: Path
    files: Sequence[Path]

    def environment(self) -> dict[str, str]:
        return {
            "MINI_ORK_LINES": str(self.folder),
            "MINI_ORK_WATCHED": "\n".join(map(str, self.files)),
            "COVERAGE_CORE": "pytrace",  # The project's own coverage.py would otherwise take the hook from C.
            "NODE_V8_COVERAGE": str(self.folder),
        }

    def run(self, suite: Suite, site: Site, selection: Selection, limit: float | None) -> SuiteResult:
        result = suite.run(site, selection, limit, env=self.environment(), writable=[self.folder])
        return self.run(suite.fallback, site, selection, limit) if result.missing_tool and suite.fallback else result

    def python(self, file: Path) -> set[int] | None:
        """The lines that were seen to run. None where no Python could be watched."""
        logs = [log.splitlines() for log in self._reports("*.lines")]
        if not logs:
            return None
        entries = (entry.partition(" ") for log in logs for entry in log)
        return {int(line) for line, _, path in entries if path == str(file) and line.isdecimal()}

    def is_partial(self) -> bool:
        """Whether a Python lost its tracing hook, as it does when a test exhausts the recursion limit."""
        return any("displaced" in log.splitlines() for log in self._reports("*.lines"))

    def node(self, file: Path) -> list[list[V8Range]] | None:
        """One list for each time that the file was loaded. None where Node did not count."""
        reports = self._reports("coverage-*.json")
        if not reports:
            return None
        return [spans for report in reports for spans in _loads(report, file)]

    def _reports(self, pattern: str) -> list[str]:
        return [read_report(self.folder, file.name) for file in self.folder.glob(pattern)]


def check_executed(subject: Subject) -> Report:
    if subject.kickoff.allow_comments_only and _changes_no_code(subject):
        return Report(Result.PASS, "The patch changes only comments, layout or documentation, so no line had to run.")
    measured = changed_line_coverage(subject)
    if missed := {path: sorted(lines.missed) for path, lines in measured.items() if lines and lines.missed}:
        listed = [f"  {path}: {clip(', '.join(map(str, lines)), 300)}" for path, lines in missed.items()]
        ask = "Add tests that run them, in a new test file, or leave that code as it was."
        places = tuple(Place(path, lines[0], "No test runs this line.") for path, lines in missed.items())
        return Report(Result.FAIL, "\n".join(["No test runs these changed lines:", *listed, ask]), places=places)
    if unmeasured := [path for path, lines in measured.items() if lines is None]:
        return Report(Result.VACUOUS, f"Cannot tell whether tests run {clip(', '.join(unmeasured), 500)}. {_MEASURED}")
    count = sum(len(lines.ran) for lines in measured.values() if lines)
    if not count:
        return Report(Result.VACUOUS, f"The patch adds or changes no line of code. {_REMOVED}")
    data = [path for path in _product_files(subject) if path.endswith(_NOT_CODE)]
    notes = (f"Not code, so not measured: {clip(', '.join(data), 300)}",) if data else ()
    return Report(Result.PASS, f"The tests run all {count} changed lines of code. {_REMOVED}", notes=notes)


def changed_line_coverage(subject: Subject) -> dict[str, LineCoverage | None]:
    """For each source file with new lines, those that the tests ran and missed. None where that cannot be measured."""
    change = subject.change
    lines = {path: set(change.changed_lines(path)) for path in _product_files(subject) if not path.endswith(_NOT_CODE)}
    lines = {path: numbers for path, numbers in lines.items() if numbers}
    measured: dict[str, LineCoverage | None] = dict.fromkeys(lines)
    own, others = find_suites(change, subject.project, subject.kickoff.test_command)
    suites, head = [*own, *others], TreeFiles.of(change, change.head)
    commands = [command_behind(suite.task, head) for suite in suites]
    commands += [step.line for suite in suites for step in suite.steps]
    suffixes = (".py",) if any(map(_TRANSFORMING.search, commands)) else (".py", *NODE)
    if measurable := {path: numbers for path, numbers in lines.items() if path.endswith(suffixes)}:
        measured |= _measure(subject, suites, measurable)
    return measured


def python_lines(source: bytes, changed: set[int], traced: set[int] | None) -> LineCoverage | None:
    """A line has run if its statement has: versions of Python differ on which of a statement's lines they report."""
    try:
        statements = list(_statements(ast.parse(source)))
    except (SyntaxError, ValueError):  # The project's Python may know a newer grammar.
        return None
    if traced is None:
        return None
    touched = [lines for lines in statements if lines & changed]
    missed = {line for lines in touched if not lines & traced for line in lines & changed}
    return LineCoverage({line for lines in touched for line in lines & changed} - missed, missed)


def node_lines(source: bytes, changed: set[int], loads: list[list[V8Range]] | None) -> LineCoverage | None:
    """A line has run if its first word has."""
    offsets, size = {}, 0
    for number, line in enumerate((each.decode(errors="replace") for each in source.splitlines(keepends=True)), 1):
        if number in changed and (lead := _STATEMENT.match(line)):
            offsets[number] = size + _units(lead[0])
        size += _units(line)
    if loads is None or any(abs(max(span.end for span in spans) - size) > 1 for spans in loads):  # 1 for a BOM.
        return None
    ran = {number for number, offset in offsets.items() if any(_ran_at(offset, spans) for spans in loads)}
    return LineCoverage(ran, offsets.keys() - ran)


def _changes_no_code(subject: Subject) -> bool:
    change = subject.change
    for path in (each for each in change.paths if not is_documentation(each)):
        before = _program(path, change.read(change.base, path))
        if before is None or before != _program(path, change.read(change.head, path)):
            return False
    return bool(change.paths)


def _program(path: str, content: bytes | None) -> object:
    """The file's tokens and the shape of its tree, without comments and docstrings. None if it cannot be read so."""
    source = None if content is None else parse(path, content)
    if not source or source.has_errors:
        return None

    def is_prose(node: SgNode) -> bool:
        if source.language == "python" and node.kind() == "expression_statement":
            return [each.kind() for each in parts(node)] == ["string"] and not node.find(kind="interpolation")
        return is_comment(node)

    nodes = (node for node in walk(source.root, lambda node: not is_prose(node)) if not is_prose(node))
    shape = [(node.kind(), sum(not is_prose(each) for each in node.named_children())) for node in nodes]
    return shape, tokens(source.root, skip=lambda node: is_prose(node) and not is_comment(node))


def _product_files(subject: Subject) -> list[str]:
    return [path for path in subject.change.paths if not (subject.change.is_test(path) or is_documentation(path))]


def _measure(subject: Subject, suites: Sequence[Suite], changed: dict[str, set[int]]) -> dict[str, LineCoverage | None]:
    """The change's own test files run first. They usually reach every line, and the rest of the suite is spared."""
    change = subject.change
    own = [path for path in change.paths if change.is_test(path) and is_code(path) and change.read(change.head, path)]
    runs = [(suite, [path for path in own if is_inside(path, suite.task.path)]) for suite in suites]
    runs = [(suite, files) for suite, files in runs if files] + [(suite, []) for suite in suites]
    measured: dict[str, LineCoverage | None] = {}
    ran_whole = set()
    with subject.sites.at(change.head) as site, tempfile.TemporaryDirectory(prefix="mini-ork-lines-") as folder:
        coverage = Coverage(Path(folder).resolve(), [site.path / path for path in changed])
        for suite, files in runs:
            if suite in ran_whole:
                continue
            result = coverage.run(suite, site, Selection(files, lint=False), subject.timeout)
            if result.timed_out:
                return {}
            if result.ran_whole:
                ran_whole.add(suite)
            for path, lines in changed.items():
                source = change.read(change.head, path) or b""
                if path.endswith(".py"):
                    found = python_lines(source, lines, coverage.python(site.path / path))
                    # A line that was seen did run, but one that was not may have run unwatched.
                    measured[path] = None if found and found.missed and coverage.is_partial() else found
                else:
                    measured[path] = node_lines(source, lines, coverage.node(site.path / path))
            if all(lines and not lines.missed for lines in measured.values()):
                break
    return measured


def _loads(report: str, file: Path) -> Iterator[list[V8Range]]:
    try:
        scripts = json.loads(report)["result"]
    except ValueError:  # Its process was killed while writing.
        return
    for script in scripts:
        if unquote(script["url"].partition("?")[0]) == f"file://{file}":
            ranges = (each for function in script["functions"] for each in function["ranges"])
            yield [V8Range(each["startOffset"], each["endOffset"], each["count"] > 0) for each in ranges]


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _ran_at(offset: int, spans: list[V8Range]) -> bool:
    around = (span for span in spans if span.start <= offset < span.end)
    return min(around, key=lambda span: (span.end - span.start, span.ran), default=V8Range(0, 0, False)).ran


def _statements(parent: ast.AST) -> Iterator[set[int]]:
    """The lines of each simple statement, and of each header of a compound one."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            yield from _statements(ast.Module(node.orelse, []))
        elif isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case) and not _is_inert(node):
            parts = [part for part in ast.iter_child_nodes(node) if not _is_block(part)]
            inner = (each for part in parts for each in ast.walk(part))
            lines = {line for each in inner if hasattr(each, "lineno") for line in _span(each)}
            yield lines if isinstance(node, ast.match_case | ast.Try) else {node.lineno, *lines}
            yield from _statements(node)


def _span(node: ast.AST) -> range:
    return range(vars(node)["lineno"], vars(node)["end_lineno"] + 1)


def _is_block(node: ast.AST) -> bool:
    return isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case)


def _is_inert(node: ast.AST) -> bool:
    """Docstrings, declarations and the like, which compile to nothing."""
    constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    declared = isinstance(node, ast.AnnAssign) and node.value is None
    return constant or declared or isinstance(node, ast.Global | ast.Nonlocal | ast.Pass)
