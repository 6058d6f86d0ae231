"""Which test files to run when the whole suite is more than the question needs. Paths are from the checkout's root."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from mini_ork.verify.cases import Case
from mini_ork.verify.discovery import JAVASCRIPT, PYTHON, is_test_path, source_files, text_of

_RUNNABLE = re.compile(
    r"(^|/)(test[^/]*|[^/]*_test)\.py$|([._-](test|spec)|(^|/)test(-[^/]*)?|__tests__/.*)\.[cm]?[jt]sx?$"
)
_NAMED_BY_FOLDER = ("__init__", "index")


def runnable_tests(checkout: Path) -> list[str]:
    return sorted(filter(_RUNNABLE.search, filter(is_test_path, source_files(checkout))))


def likely_tests(checkout: Path, changed: Sequence[str]) -> list[str]:
    """The test files that changed, and those whose name or text names a file that did."""
    stems, paths = {_stem(path) for path in changed}, set(changed)
    return [
        file
        for file in runnable_tests(checkout)
        if file in paths or stems & {*re.split(r"[_.-]", _stem(file)), *_words(checkout / file)}
    ]


def concerned(checkout: Path, swapped: Sequence[str]) -> list[str]:
    """The test files that swapping these can affect. Empty when any may be: a fixture or a hook is among them."""
    files = filter(is_test_path, source_files(checkout))
    words = {file: _words(checkout / file) for file in files if file.endswith(PYTHON + JAVASCRIPT)}
    found, users = set[str](), set(swapped)
    while users:
        found |= users
        stems = set(map(_stem, users))
        users = {file for file in words if file not in found and stems & words[file]}
    return sorted(found) if all(map(_RUNNABLE.search, found)) else []


def files_of(checkout: Path, cases: Iterable[Case]) -> list[str]:
    """The files that hold these tests. Empty when that is not known of every one."""
    files, found = runnable_tests(checkout), set()
    for case in cases:
        if not (holders := _holders(checkout, files, case)):
            return []
        found.update(holders)
    return sorted(found)


def _holders(checkout: Path, files: list[str], case: Case) -> list[str]:
    """Node's runner names no file, so its tests are looked for by their titles."""
    words = set(re.split(r"[./: ()]", case.name))
    title = re.sub(r" #\d+$", "", case.name.rpartition(" > ")[2])
    named = [file for file in files if _stem(file) in words and (file.endswith(".py") or Path(file).name in case.name)]
    return named or [file for file in files if not file.endswith(".py") and title in text_of(checkout / file)]


def _stem(path: str) -> str:
    stem = (file := PurePosixPath(path)).name.partition(".")[0]
    return file.parent.name or stem if stem in _NAMED_BY_FOLDER else stem or file.name


def _words(file: Path) -> set[str]:
    return set(re.findall(r"[\w-]+", text_of(file)))
