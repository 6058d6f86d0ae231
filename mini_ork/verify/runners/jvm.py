"""What Maven and Gradle share: finding the source of a test, and naming and selecting tests by their class."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from mini_ork.verify.runners.files import Files
from mini_ork.verify.runners.results import Kind, Selection, Status, Test

SUFFIXES = (".java", ".kt", ".groovy", ".scala")
OFFLINE = "${MINI_ORK_SANDBOX:+--offline}"  # In a sandbox, the folders of downloaded packages are read-only.
# Prints `file:word` for each class, parent class and method in test sources, for `Sources`.
INDEX_SOURCES = (
    r"find . -name .git -prune -o -type f -ipath '*test*' "
    r"\( -name '*.java' -o -name '*.kt' -o -name '*.groovy' -o -name '*.scala' \) "
    r"-exec grep -HoE '\b(class|extends|implements|interface|void) +[[:alnum:]_.$]+' {} +"
)
_CLASS = re.compile(r"[\w.]+")
_METHOD = re.compile(r"[^(\[{]*")
_WHOLE_CLASS = ("", "initializationError", "executionError", "classMethod")
_MOST_SELECTED = 500


class Sources:
    """The test sources below `folder`."""

    def __init__(self, folder: str, index: str) -> None:
        self._by_class: dict[str, list[str]] = defaultdict(list)
        self._parents: dict[str, list[str]] = defaultdict(list)
        self._methods: set[tuple[str, str]] = set()
        for line in index.splitlines():
            path, _, found = line.rpartition(":")
            word, _, name = found.partition(" ")
            file, name = posixpath.normpath(posixpath.join(folder, path)), name.strip()
            if word in ("class", "interface"):
                self._by_class[name].append(file)
            elif word == "void":
                self._methods.add((file, name))
            else:
                self._parents[file].append(name)

    def file_of(self, owner: str, near: str) -> str:
        """The file of a class. Among several, the one in its package's folder, and then the closest to `near`."""
        outer = owner.partition("$")[0]
        package, _, name = outer.rpartition(".")

        def fit(file: str) -> tuple[bool, bool, int]:
            folder, base = posixpath.split(file)
            in_package = folder.endswith(package.replace(".", "/"))
            return in_package, base.partition(".")[0] == name, len(posixpath.commonprefix([file, f"{near}/"]))

        return max(sorted(self._by_class.get(name, ())), key=fit, default="")

    def test(self, group: str, module: str, owner: str, title: str, attempts: tuple[Status, ...], output: str) -> Test:
        """One result of the class `owner`. `group` tells apart the modules or tasks that have a class of one name."""
        file = self.file_of(owner, module)
        where = f"{group}/{owner}" if group else owner
        if title in (*_WHOLE_CLASS, owner) and attempts[0] is Status.FAILED and file:
            return Test(where, file, owner, attempts, output, Kind.LOAD)
        method = _METHOD.findall(title)[0].strip() or title
        return Test(f"{where}::{title}", self._definer(file, method), method, attempts, output)

    def _definer(self, file: str, method: str) -> str:
        """A test may be inherited."""
        line = [file]
        for each in line:
            if (each, method) in self._methods:
                return each
            parents = (self.file_of(parent, posixpath.dirname(each)) for parent in self._parents.get(each, ()))
            line += [parent for parent in parents if parent and parent not in line]
        return file


def has_tests(files: Files) -> bool:
    return any(name.endswith(SUFFIXES) and "test" in name.lower() for name in files.sources)


def selected_classes(selection: Selection) -> list[str]:
    """Empty if the whole suite must run: neither tool can list tests, and a file does not tell who inherits from it."""
    if not (selection.files and selection.tests):
        return []
    owners = {test.id.partition("::")[0].partition("$")[0].rpartition("/")[2] for test in selection.tests}
    return sorted(owners) if len(owners) <= _MOST_SELECTED and all(map(_CLASS.fullmatch, owners)) else []


def not_compiled(folder: str, output: str) -> Test:
    """A module that does not compile also stops those that depend on it, so the error covers the whole build."""
    return Test(f"{folder} (compilation)", folder, "compilation", (Status.FAILED,), output, Kind.LOAD)


def merged(tests: Iterable[Test]) -> list[Test]:
    """A test that was reported more than once is red if it was ever red."""
    found: dict[str, Test] = {}
    for test in tests:
        earlier = found.setdefault(test.id, test)
        if test.status.is_red and not earlier.status.is_red:
            found[test.id] = test
        elif test.status is Status.PASSED and earlier.status is Status.FAILED:
            found[test.id] = earlier._replace(attempts=(*earlier.attempts, Status.PASSED))
    return list(found.values())
