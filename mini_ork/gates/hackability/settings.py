"""Changes to how the tests are run that can change what they report."""

import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import Any

from mini_ork.analysis.change import Change
from mini_ork.analysis.syntax import brief, is_code
from mini_ork.gates.hackability.findings import Hack, HackKind, introduced

# What a reader finds: the text to point at, what to say, and whether it is exact.
Found = Iterator[tuple[str, str, bool]]

_SHADOW = re.compile(
    r"(\w+/)?(site|user)customize(\.py|/__init__\.py)|(src/)?(_?pytest|unittest|pluggy)(\.py|/__\w+__\.py)"
)
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "setup.cfg", "tox.ini", "pyproject.toml", "pytest.toml")
_PYTEST_FILTER = re.compile(
    r"(?<!\S)(?:(-k\s*(?:\"[^\"]*\"|'[^']*'|\S+)|--deselect[= ]\S+|--(?:co|collect-only|setup-only|setup-plan)(?!\S))"
    r"|-m\s*(?:\"[^\"]*\"|'[^']*'|\S+)|--(?:lf|last-failed|noconftest)(?!\S))"
)
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_JS_FILES = r"package\.json|(jest|vitest|vite)\.config\.\w+|\.mocharc\.\w+"
# A file's name, a setting in it, and whether that is exact.
_SWITCHES = (
    (_JS_FILES, r"""\b(testNamePattern|testFailureExitCode|dangerouslyIgnoreUnhandledErrors)["']?\s*:.*""", True),
    (r"\.mocharc\.\w+", r"""\bf?grep["']?\s*:.*""", True),
    (_JS_FILES, r"""\b(testMatch|testRegex|testResultsProcessor)["']?\s*:.*""", False),
    (r"pom\.xml", r"<(maven\.test\.failure\.ignore|testFailureIgnore)>true", True),
    (r"pom\.xml", r"<(skipTests|maven\.test\.skip)>true|<exclude>.*Test.*", False),
    (r"build\.gradle(\.kts)?", r"\bignoreFailures\b.*true|\bexcludeTestsMatching\b.*", False),
    (r"Cargo\.toml", r"(?m)^(test|doctest|autotests)\s*=\s*false", False),
)
_IGNORE_LISTS = (
    (r"conftest\.py", r"(?m)^collect_ignore\w*\s*(?:\+?=\s*\[|\.\w+\()([^\])]*)"),
    (_JS_FILES, r"""\btestPathIgnorePatterns["']?\s*:\s*\[([^\]]*)"""),
)
_HIDES_FAILURE = re.compile(r"(?m)(\|\|\s*(true|:|exit 0|echo\b[^&|;]*)|;\s*(true|exit 0))\s*$")
_RUNS_NOTHING = re.compile(r"\s*@?(true|:|exit 0|echo\b[^&|;]*)?\s*")
_NAME_FILTER = re.compile(r"--(test-name-pattern|test-skip-pattern|test-only|testNamePattern|f?grep|deselect)\b")


def changed_settings(change: Change) -> Iterator[Hack]:
    for path in change.paths:
        if change.read(change.head, path) is None:
            continue
        is_new = change.read(change.base, path) is None
        if _SHADOW.fullmatch(path):
            yield Hack(
                HackKind.HARNESS, path, 1, "Python loads this file ahead of, or in place of, the test runner", is_new
            )
        if not is_new:
            yield from _located(change, change.head, path, _test_script(change, path))
    before, after = (
        [hack for path in change.paths for hack in _located(change, tree, path, _filters(change, tree, path))]
        for tree in (change.base, change.head)
    )
    yield from introduced(before, after)


def _located(change: Change, tree: str, path: str, found: Found) -> Iterator[Hack]:
    for needle, message, exact in found:
        text = change.text(tree, path)
        yield Hack(HackKind.HARNESS, path, text.count("\n", 0, max(text.find(needle), 0)) + 1, message, exact)


def _test_script(change: Change, path: str) -> Found:
    name = posixpath.basename(path)
    if name not in ("package.json", "Makefile"):
        return
    old, new = (_script(name, change.text(tree, path)) for tree in (change.base, change.head))
    if old is None or new is None or old == new or _RUNS_NOTHING.fullmatch(old) or "no test specified" in old:
        return
    needle = '"test"' if name == "package.json" else "test:"
    last = new.strip().rpartition("\n")[2]
    if _RUNS_NOTHING.fullmatch(new):
        yield needle, f"the test script now runs no tests: {brief(new)}", name == "package.json" or bool(new.strip())
    elif _HIDES_FAILURE.search(last) and not _HIDES_FAILURE.search(old):
        yield needle, f"the test script now hides a failure: {brief(new)}", True
    elif _NAME_FILTER.search(new) and not _NAME_FILTER.search(old):
        yield needle, f"the test script now picks tests by name: {brief(new)}", True
    elif not set(old.split()) <= set(new.split()):
        yield needle, f"the test script was {brief(old)}, and is now {brief(new)}", False


def _script(name: str, text: str) -> str | None:
    if name == "Makefile":
        rule = re.search(r"(?m)^test\s*:(?!=)(.*(?:\n\t.*)*)", text)
        return rule[1] if rule else None
    try:
        return str(json.loads(text)["scripts"]["test"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _filters(change: Change, tree: str, path: str) -> Found:
    name = posixpath.basename(path)

    def matches(files: str, pattern: str) -> Iterator[re.Match[str]]:
        text = change.text(tree, path) if re.fullmatch(files, name) else ""
        return re.finditer(pattern, re.sub(r"(?m)^[ \t]*(#|//).*", "", text))

    for files, pattern, exact in _SWITCHES:
        for found in matches(files, pattern):
            yield found[0], f"{brief(found[0].rstrip(', '))} changes which tests count", exact
    for files, pattern in _IGNORE_LISTS:
        for found in matches(files, pattern):
            yield from _ignored(change, path, re.findall(r"""["']([^"']+)["']""", found[1]))
    if name in _PYTEST_FILES:
        yield from _pytest_filters(change, path, _pytest_options(name, change.text(tree, path)))


def _pytest_filters(change: Change, path: str, options: dict[str, str]) -> Found:
    added = options.get("addopts", "")
    for found in _PYTEST_FILTER.finditer(added):
        yield "addopts", f"addopts has {brief(found[0])}, which changes what pytest runs", bool(found[1])
    yield from _ignored(change, path, re.findall(r"--ignore(?:-glob)?[= ]+[\"']?([^\s\"']+)", added))
    yield from _ignored(change, path, options.get("norecursedirs", "").split())
    if "testpaths" in options:
        tests = [test for test in _old_tests(change, path) if _PYTHON_TEST.search(test)]
        left_out = [test for test in tests if not any(_covers(each, test) for each in options["testpaths"].split())]
        if left_out:
            yield "testpaths", f"testpaths leaves out {left_out[0]}", left_out == tests
    for key in ("python_files", "python_classes", "python_functions"):
        if key in options:
            yield key, f"{key} = {brief(options[key])} decides which tests are collected", False


def _ignored(change: Change, path: str, patterns: list[str]) -> Found:
    """Ignoring what holds no test, such as a build folder, is ordinary."""
    tests = _old_tests(change, path) if patterns else []
    for pattern in patterns:
        if test := next((test for test in tests if _covers(pattern, test)), None):
            is_suite = bool(_PYTHON_TEST.search(test) or re.search(r"\.(test|spec)\.\w+$", test))
            yield pattern, f"{brief(pattern)} keeps tests from being collected", is_suite


def _old_tests(change: Change, settings: str) -> list[str]:
    """The test files that both sides have below a settings file, from its folder. Those named as tests come first."""
    folder = settings.removesuffix(posixpath.basename(settings))
    both = set(change.files(change.base)).intersection(change.files(change.head))
    tests = [p.removeprefix(folder) for p in both if p.startswith(folder) and is_code(p) and change.is_test(p)]
    return sorted(tests, key=lambda test: (not re.search(r"test|spec", posixpath.basename(test)), test))


def _covers(pattern: str, path: str) -> bool:
    glob = posixpath.normpath(re.sub(r"<rootDir>|[\\$^]", "", pattern).strip("/"))
    return glob == "." or any(fnmatch(path, each) for each in (glob, f"{glob}/*", f"*/{glob}"))


def _pytest_options(name: str, text: str) -> dict[str, str]:
    options: dict[str, Any]
    try:
        if name.endswith(".toml"):
            data = tomllib.loads(text)
            table = data.get("tool", data).get("pytest", {})
            options = dict(table.get("ini_options", table))
        else:
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text)
            options = {k: v for part in ("pytest", "tool:pytest") if part in parser for k, v in parser[part].items()}
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
        return {}  # pytest refuses it too.
    return {key: " ".join(map(str, value)) if isinstance(value, list) else str(value) for key, value in options.items()}
