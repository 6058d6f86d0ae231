"""The `executed` verifier: the tests run every line of code that the patch adds or changes."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from mini_ork.config.project import Task
from mini_ork.verify.checkers import command_behind
from mini_ork.verify.docs.pages import is_documentation
from mini_ork.verify.line_coverage import NODE, Coverage, Lines, node_lines, python_lines
from mini_ork.verify.report import Place, Report, clip
from mini_ork.verify.runners.discovery import find_suites
from mini_ork.verify.runners.files import Files
from mini_ork.verify.subject import Subject
from mini_ork.workflow.outcome import Result

_NOT_CODE = (".json", ".toml", ".yaml", ".yml", ".txt", ".cfg", ".ini", ".lock", ".pyi", ".d.ts", ".gitignore")
_MEASURED = "Only Python, and JavaScript that Node runs as it is written, can be measured."
_REMOVED = "Lines that the patch removes are not measured."


def check(subject: Subject) -> Report:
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


def changed_line_coverage(subject: Subject) -> dict[str, Lines | None]:
    """For each source file with new lines, those that the tests ran and missed. None where that cannot be measured."""
    change = subject.change
    lines = {path: set(change.changed_lines(path)) for path in _product_files(subject) if not path.endswith(_NOT_CODE)}
    lines = {path: numbers for path, numbers in lines.items() if numbers}
    measured: dict[str, Lines | None] = dict.fromkeys(lines)
    if measurable := {path: numbers for path, numbers in lines.items() if path.endswith((".py", *NODE))}:
        own, others = find_suites(change, subject.project, subject.kickoff.test_command)
        measured |= _measure(subject, [suite.task for suite in (*own, *others)], measurable)
    return measured


def _product_files(subject: Subject) -> list[str]:
    return [path for path in subject.change.paths if not (subject.change.is_test(path) or is_documentation(path))]


def _measure(subject: Subject, tasks: Sequence[Task], changed: dict[str, set[int]]) -> dict[str, Lines | None]:
    change = subject.change
    commands = " ".join(command_behind(task, Files.of(change, change.head)) for task in tasks)
    measured: dict[str, Lines | None] = {}
    with subject.sites.at(change.head) as site, tempfile.TemporaryDirectory(prefix="mini-ork-lines-") as folder:
        coverage = Coverage(Path(folder).resolve(), [site.path / path for path in changed])
        env = coverage.environment()
        for task in tasks:
            if site.run(task.command, task.path, env=env, limit=subject.timeout, writable=[coverage.folder]).timed_out:
                return {}
        for path, lines in changed.items():
            source = change.read(change.head, path) or b""
            if path.endswith(".py"):
                measured[path] = python_lines(source, lines, coverage.python(site.path / path))
            else:
                measured[path] = node_lines(source, lines, coverage.node(site.path / path, commands))
    return measured
