"""Reads what Rust's test harness reports, for test binaries and for doc tests."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from mini_ork.verify.runners.results import Status, Test

_STATUSES = {"ok": Status.PASSED, "failed": Status.FAILED, "FAILED": Status.FAILED, "ignored": Status.SKIPPED}
_LISTED = re.compile(r"^(.+): (?:test|bench|benchmark)$", re.MULTILINE)
_LOGGED = re.compile(r"^(ok|failed|ignored)\b", re.MULTILINE)
_TOTALS = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored;")
_FAILURE = re.compile(r"^---- (.+) stdout ----$", re.MULTILINE)
_DOC_NAME = re.compile(r"(.+?) - (?:(.*) )?\(line (\d+)\)")
_DOC_RESULT = re.compile(r"test (.+ \(line \d+\))(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)\b")
_RUNNING = re.compile(r"running (\d+) tests?")


def listed(text: str) -> list[str]:
    """The names that `--list` printed."""
    return _LISTED.findall(text)


def logged(text: str) -> dict[str, Status]:
    """The results in a `--logfile`, which no test's output reaches. Each ends with its name, after any message."""
    parts = _LOGGED.split(text)[1:]
    entries = zip(parts[::2], parts[1::2], strict=True)
    return {rest.split()[-1]: _STATUSES[word] for word, rest in entries if rest.strip() and rest.endswith("\n")}


def has_totals_of(results: Mapping[str, Status], output: str) -> bool:
    counts = Counter(results.values())
    totals = tuple(str(counts[status]) for status in (Status.PASSED, Status.FAILED, Status.SKIPPED))
    return totals in _TOTALS.findall(output)


def failures(output: str) -> dict[str, str]:
    parts = _FAILURE.split(output)[1:]
    return {
        name: text.partition("\nfailures:\n")[0].strip() for name, text in zip(parts[::2], parts[1::2], strict=True)
    }


class Crate:
    """The source files of a test binary. `functions` has lines of `file:fn name`, and paths start at `workspace`."""

    def __init__(self, root: str, workspace: str, functions: str) -> None:
        self.root = root
        self._names: dict[str, set[str]] = defaultdict(set)
        self._definers: dict[str, set[str]] = defaultdict(set)
        for line in functions.splitlines():
            path, _, found = line.rpartition(":")
            file, name = posixpath.normpath(posixpath.join(workspace, path)), found.partition(" ")[2].strip()
            self._names[file].add(name)
            self._definers[name].add(file)

    def test(self, path: str, attempts: tuple[Status, ...], output: str = "") -> Test:
        parts = path.split("::")
        file = self._file_of(parts[:-1])
        # Macros for parameters make a module of the function, with a test for each case.
        name = next((part for part in (parts[-1], *parts[-2:-1]) if part in self._names.get(file, ())), "")
        definers = self._definers.get(parts[-1], set())
        if not name and len(definers) == 1:  # `#[path]` or `include!`
            [file] = definers
        return Test(f"{self.root}::{path}", file, name or parts[-1], attempts, output)

    def _file_of(self, modules: list[str]) -> str:
        """The innermost module that has a file of its own."""
        for depth in range(len(modules), 0, -1):
            stem = posixpath.join(posixpath.dirname(self.root), *(name.removeprefix("r#") for name in modules[:depth]))
            for file in (f"{stem}.rs", f"{stem}/mod.rs"):
                if file in self._names:
                    return file
        return self.root


def doc_results(output: str) -> tuple[dict[str, Status], bool]:
    """Rustdoc's results, and whether each of its runs ended with totals that agree with them."""
    results: dict[str, Status] = {}
    current: dict[str, Status] = {}
    expected = None
    for line in output.split("\n"):
        if expected is None:
            if running := _RUNNING.fullmatch(line):
                expected, current = int(running[1]), {}
        elif len(current) < expected:  # What failed tests printed comes only after the last result.
            if result := _DOC_RESULT.match(line):
                current[result[1]] = results[result[1]] = _STATUSES[result[2]]
        elif line.startswith("test result: ") and has_totals_of(current, line):
            expected = None
    return results, expected is None


def doc_tests(results: Mapping[str, Status], workspace: str, output: str) -> Iterator[Test]:
    """Rustdoc names a test by its line. Here it is numbered among the examples of its item."""
    items: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for title in results:
        if found := _DOC_NAME.fullmatch(title):
            file = posixpath.normpath(posixpath.join(workspace, found[1]))
            items[file, found[2] or ""].append((int(found[3]), title))
    outputs = failures(output)
    for (file, item), examples in items.items():
        for number, (_, title) in enumerate(sorted(examples), 1):
            name = item.rpartition("::")[2] or PurePosixPath(file).stem
            yield Test(f"{file} - {item} (example {number})", file, name, (results[title],), outputs.get(title, ""))


def filter_for(test: Test) -> str:
    """Text that the harness finds in the test's name. It has no spaces, at which rustdoc would split it."""
    if " (example " not in test.id:
        return test.id.partition(".rs::")[2]
    item = test.id.removeprefix(f"{test.file} - ").rpartition(" (example ")[0]
    return max((item or posixpath.basename(test.file)).split(), key=len)
