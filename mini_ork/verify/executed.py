"""The `executed` verifier: the tests run every line of code that the patch adds or changes."""

import tempfile
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from mini_ork.context import scoped_environ
from mini_ork.verify.delta import tasks_for
from mini_ork.verify.discovery import is_test_path
from mini_ork.verify.docs.pages import is_documentation
from mini_ork.verify.job import Job
from mini_ork.verify.line_coverage import NODE, Coverage, Lines, node_lines, python_lines
from mini_ork.verify.report import Report, clip
from mini_ork.verify.suite import Suite
from mini_ork.workflow.outcome import Result

_NOT_CODE = (".json", ".toml", ".yaml", ".yml", ".txt", ".cfg", ".ini", ".lock", ".pyi", ".d.ts", ".gitignore")
_MEASURED = "Only Python, and JavaScript that Node runs as it is written, can be measured."
_REMOVED = "Lines that the patch removes are not measured."


def check(job: Job) -> Report:
    paths = [path for path in job.changed if not (is_test_path(path) or is_documentation(path))]
    changes = {path: _new_lines(job, path) for path in paths if not path.endswith(_NOT_CODE)}
    measured = dict(_measure(job, {path: lines for path, lines in changes.items() if lines}))
    if missed := [f"  {path}: {_listed(lines.missed)}" for path, lines in measured.items() if lines and lines.missed]:
        ask = "Add tests that run them, in a new test file, or leave that code as it was."
        return Report(Result.FAIL, "\n".join(["No test runs these changed lines:", *missed, ask]))
    if unmeasured := [path for path, lines in measured.items() if lines is None]:
        return Report(Result.VACUOUS, f"Cannot tell whether tests run {clip(', '.join(unmeasured), 500)}. {_MEASURED}")
    if not (count := sum(len(lines.ran) for lines in measured.values() if lines)):
        return Report(Result.VACUOUS, f"The patch adds or changes no line of code. {_REMOVED}")
    data = [path for path in paths if path not in changes]
    notes = (f"Not code, so not measured: {clip(', '.join(data), 300)}",) if data else ()
    return Report(Result.PASS, f"The tests run all {count} changed lines of code. {_REMOVED}", notes=notes)


def _new_lines(job: Job, path: str) -> set[int]:
    before, after = (file.read_bytes() if file.is_file() else b"" for file in (job.base / path, job.head / path))
    edits = SequenceMatcher(None, before.splitlines(), after.splitlines()).get_opcodes()
    return {index + 1 for tag, _, _, start, end in edits if tag != "equal" for index in range(start, end)}


def _measure(job: Job, changes: dict[str, set[int]]) -> Iterator[tuple[str, Lines | None]]:
    """The sources are read first: a test may rewrite them."""
    sources = {path: (job.head / path).read_bytes() for path in changes if path.endswith((".py", *NODE))}
    yield from ((path, None) for path in changes if path not in sources)
    suites = [Suite(task, job.repo) for task in tasks_for(job) if sources]
    with tempfile.TemporaryDirectory(prefix="mini-ork-lines-") as folder:
        coverage = Coverage(Path(folder), [job.head / path for path in sources])
        with scoped_environ(coverage.environment()):
            for suite in suites:
                suite.run(job.head, limit=job.base_limit)
        commands = " ".join(f"{suite.task.command} {suite.script(job.head)}" for suite in suites)
        for path, source in sources.items():
            if path.endswith(".py"):
                yield path, python_lines(source, changes[path], coverage.python(job.head / path))
            else:
                yield path, node_lines(source, changes[path], coverage.node(job.head / path, commands))


def _listed(lines: set[int]) -> str:
    return clip(", ".join(map(str, sorted(lines))), 300)
