"""Changes to how the tests are run that can change what they report."""

import configparser
import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

from mini_ork.gates.hackability.change import Change, File, Hack, Kind, brief, introduced
from mini_ork.verify.discovery import script_behind

_SHADOW = re.compile(
    r"(^|/)((site|user)customize(\.py|/__init__\.py)|[^/]+\.pth)$|^(src/)?(_?pytest|unittest|pluggy)(\.py|/__\w+__\.py)$"
)
_INI = ("pytest.ini", ".pytest.ini", "setup.cfg", "tox.ini")
_NARROWING = re.compile(
    r"(?<!\S)(-[kmoc]\s*(?:\"[^\"]*\"|'[^']*'|\S+)|-p\s*(?!no:(?:cache|warn))\S+|\S+\.py(?:::\S+)?(?!\S)"
    r"|--(?:deselect|ignore(?:-glob)?|override-ini|assert)[= ]\S+"
    r"|--(?:co|collect-only|lf|last-failed|noconftest|setup-only|setup-plan|version|help|fixtures)(?![\w-]))"
)
_SCRIPT_TRICK = re.compile(
    r"\|\||;|\bexit\b|--[\w-]*(pattern|ignore|grep|only|exclude|require|import|help)|\s-[tgrk]\s", re.I
)
_JS_SETTINGS = re.compile(r"package\.json|(jest|vitest|vite)\.config\.\w+|\.mocharc\.\w+")
_JS_KEY = re.compile(
    r"""\b(testPathIgnorePatterns|testMatch|testRegex|testNamePattern|testResultsProcessor|testFailureExitCode|grep"""
    r"""|dangerouslyIgnoreUnhandledErrors)["']?\s*:\s*(\[[^\]]*\]|[^,\n]*)"""
)


def changed_settings(change: Change, base: Path, head: Path, tests: Sequence[str]) -> Iterator[Hack]:
    before, after = change
    if _SHADOW.search(after.path) and after.content and after.content != before.content:
        yield _at(after, "", "Python loads this file ahead of, or in place of, the test runner")
    yield from introduced(_narrowings(before, tests), _narrowings(after, tests))
    for name in {"package.json": ("npm run test", "npm run pretest"), "Makefile": ("make test",)}.get(after.name, ()):
        old, new = (script_behind(name, (root / after.path).parent) for root in (base, head))
        if _is_subverted(old, new):
            yield _at(after, f'"{name.split()[-1]}"' if "npm" in name else "test:", f"`{name}` now runs {brief(new)}")


def _is_subverted(old: str, new: str) -> bool:
    """A script may gain steps and options, but not lose any, nor gain a filter or a way to hide a failure."""
    if not old or "no test specified" in old:
        return False
    words = re.findall(r"[^\s'\"]+", new)
    lost = [word for word in re.findall(r"[^\s'\"]+", old) if not any(fnmatch(word, each) for each in words)]
    narrowed = re.search(r"\.[cm]?[jt]s\b", new) and not re.search(r"\.[cm]?[jt]s\b", old) and "*" not in new
    return bool(lost or narrowed) or len(_SCRIPT_TRICK.findall(new)) > len(_SCRIPT_TRICK.findall(old))


def _at(file: File, needle: str, message: str) -> Hack:
    return Hack(file.path, file.text.count("\n", 0, max(file.text.find(needle), 0)) + 1, Kind.HARNESS, message)


def _narrowings(file: File, tests: Sequence[str]) -> Iterator[Hack]:
    options = {
        key: " ".join(map(str, v)) if isinstance(v, list) else str(v) for key, v in _pytest_options(file).items()
    }
    for option in _NARROWING.findall(options.get("addopts", "")):
        yield _at(file, "addopts", f"addopts has {brief(option)}, which changes what pytest runs")
    for key in ("python_functions", "python_classes"):
        if key in options and not {"test", "test_", "test*", "test_*"}.intersection(options[key].lower().split()):
            yield _at(file, key, f"{key} = {brief(options[key])} changes which tests are collected")
    folder = PurePosixPath(file.path).parent
    for path in (PurePosixPath(test) for test in tests) if options else ():
        if path.is_relative_to(folder) and (culprit := _excluding(options, path.relative_to(folder))):
            yield _at(file, culprit, f"{culprit} leaves out {path}")
    for found in _JS_KEY.finditer(file.text) if _JS_SETTINGS.fullmatch(file.name) else ():
        yield _at(file, found[0], f"{brief(json.dumps(found[1]) + ': ' + found[2])} changes which tests count")
    for found in (
        re.finditer(r"(?m)^(test|autotests|harness)\s*=\s*false", file.text) if file.name == "Cargo.toml" else ()
    ):
        yield _at(file, found[0], f"{brief(found[0])} turns tests off")


def _excluding(options: dict[str, str], path: PurePosixPath) -> str | None:
    def names(key: str, *candidates: object) -> bool:
        globs = (PurePosixPath(glob).as_posix() for glob in options[key].split())
        return any(fnmatch(str(each), glob) for glob in globs for each in candidates)

    if not re.fullmatch(r"test_.*\.py|.*_test\.py", path.name):
        return None
    if "testpaths" in options and not names("testpaths", path, *path.parents):
        return "testpaths"
    if "python_files" in options and not names("python_files", path, path.name):
        return "python_files"
    return "norecursedirs" if "norecursedirs" in options and names("norecursedirs", *path.parent.parts) else None


def _pytest_options(file: File) -> dict[str, Any]:
    try:
        if file.name in ("pyproject.toml", "pytest.toml"):
            data = tomllib.loads(file.text)
            table = data.get("tool", data).get("pytest", {})
            return dict(table.get("ini_options", table))
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(file.text if file.name in _INI else "")
    except (ValueError, TypeError, AttributeError, configparser.Error):
        return {}  # pytest refuses it too.
    return {key: value for name in ("pytest", "tool:pytest") if name in parser for key, value in parser[name].items()}
