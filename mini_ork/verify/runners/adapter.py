"""The interface that each test runner implements, what it is given and returns, and the list of the runners."""

import json
import os
import posixpath
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.verify.runners.results import Selection, Test
from mini_ork.verify.runners.shell import ShellCommand
from mini_ork.verify.sites import Ran, Site

NOT_SOURCE = {"node_modules", "venv", "site-packages", "target", "build", "dist", "__pycache__"}
# One line for each runner. Among those of one language, the first that detects a package's tests is used.
_REGISTRY = (
    "python_results:Python",
    # JavaScript and TypeScript
    "javascript_results:NodeTest",
    "javascript_results:Vitest",
    "javascript_results:Jest",
    "javascript_results:Mocha",
    "javascript_results:Tape",
    "tap_results:Tap",
    "javascript_results:JavaScript",
    # Compiled languages
    "go_results:Go",
    "cargo_results:Cargo",
    "jvm_results:Maven",
    "jvm_results:Gradle",
)
JAVASCRIPT = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".vue", ".svelte")
MOST_SELECTED = 500  # Tests or classes. Beyond it, running all is simpler than naming them.
LARGEST_REPORT = 256 * 2**20


class TreeFiles:
    """The files of a git tree, seen from one folder.

    Names are from `folder`, and may begin with `..`. `paths` and `folder` are from the repository's root.
    """

    def __init__(self, paths: Collection[str], read: Callable[[str], bytes | None], folder: str = ".") -> None:
        self.paths, self._read, self.folder = frozenset(paths), read, folder

    @classmethod
    def of(cls, change: Change, tree: str) -> "TreeFiles":
        return cls(change.files(tree), lambda path: change.read(tree, path))

    def at(self, name: str) -> "TreeFiles":
        return TreeFiles(self.paths, self._read, self.path(name))

    def above(self) -> list["TreeFiles"]:
        """The folders that hold this one, nearest first."""
        return [self.at("../" * depth) for depth in range(1, len(Path(self.folder).parts) + 1)]

    def path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))

    def has(self, *names: str) -> bool:
        return any(self.path(name) in self.paths for name in names)

    def text(self, name: str) -> str:
        """Empty if there is no such file."""
        data = self._read(self.path(name)) if self.has(name) else None
        return (data or b"").decode("utf-8-sig", "replace")

    def json(self, name: str) -> dict[str, Any]:
        """Empty unless the file holds a JSON object."""
        try:
            data = json.loads(self.text(name))
        except ValueError:
            return {}
        return data if isinstance(data, dict) else {}

    def is_package(self, *manifests: str) -> bool:
        return self.folder == "." or self.has(*manifests)

    @cached_property
    def sources(self) -> list[str]:
        """The files below the folder, without those in hidden, installed or built folders."""
        prefix = "" if self.folder == "." else f"{self.folder}/"
        names = sorted(path.removeprefix(prefix) for path in self.paths if path.startswith(prefix))
        return [name for name in names if not any(up in NOT_SOURCE or up[0] == "." for up in name.split("/")[:-1])]


class StepResults(NamedTuple):
    """What an adapter read from one step. The suite numbers equal ids, and holds the tests against the exit code."""

    tests: Sequence[Test] = ()
    problem: str = ""  # Why results may be missing: the report is cut short, or disagrees with the runner's totals.
    missing_tool: str = ""  # The suite itself notices a program or module that was not found.
    ran_whole: bool = False  # Every test was run, whatever was selected.
    code: int | None = None  # In place of the exit code, such as 0 where it only says that there was no test to run.
    output: str | None = None  # In place of the step's output, where that is a machine format.


@dataclass(frozen=True)
class AdapterInput:
    """What an adapter is given each time that its step is started."""

    site: Site
    files: TreeFiles  # The checkout's tree, seen from the folder in which the step runs.
    line: str  # The step as it was written.
    command: ShellCommand | None  # The runner's call. None in a step of another kind, which the adapter only hooks.
    selection: Selection  # Its files exist, and may be folders. Its tests are of the kinds TEST and LOAD.
    reports: Path  # An empty folder for this adapter's reports. The step can write there.
    inputs: Path  # An empty folder for what the runner is to read: a list of tests, a reporter, settings.

    @property
    def folder(self) -> str:
        return self.files.folder

    @property
    def warming(self) -> bool:
        """The step is only to fill its build cache, and need run no test."""
        return self.selection.repeat == 0

    def write(self, name: str, text: str) -> Path:
        """Makes a file for the runner to read."""
        (self.inputs / name).write_text(text, encoding="utf-8")
        return self.inputs / name

    def read(self, name: str) -> str:
        """A report, or "" if there is none."""
        return read_report(self.reports, name)

    def report_names(self) -> list[str]:
        """Sorted. Reports lie directly in the folder."""
        return sorted(file.name for file in self.reports.glob("*")) if _is_real_folder(self.reports) else []

    def path(self, reported: str) -> str:
        """From the repository's root, for a path that is absolute or from the step's folder."""
        reported = reported.removeprefix("file://")
        if Path(reported).is_relative_to(self.site.path):
            return Path(reported).relative_to(self.site.path).as_posix()
        return self.files.path(reported)

    def plain(self, text: str) -> str:
        return self.site.plain(text)


class Adapter(ABC):
    """One runner. An instance serves one start of one step, so it can keep what `parse` needs to know."""

    suffixes: ClassVar[tuple[str, ...]] = ()  # Of the source files whose change calls for `detect`.
    hooks: ClassVar[bool] = False  # `environment` reaches the runner inside any step, such as make or a script.
    cache: ClassVar[str] = ""  # The name of its build cache, which a listing of the base's tests fills.

    def __init__(self, start: AdapterInput) -> None:
        self.start = start

    @property
    def command(self) -> ShellCommand:
        """The runner's call, in a step that the adapter recognised."""
        assert self.start.command
        return self.start.command

    @classmethod
    def detect(cls, files: TreeFiles) -> str | None:
        """The standard command for the package in `files.folder`, if there is one there with this runner's tests."""
        return None

    @classmethod
    def fallback(cls, files: TreeFiles) -> str | None:
        """A command that runs the same tests where the detected one is not installed."""
        return None

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        """Whether this is a call of the runner. `files` are the base's."""
        return False

    def line(self) -> str:
        """Bash that lists or runs the selection and leaves reports. It runs in a subshell. "" leaves the step out."""
        return self.start.line

    def environment(self) -> Mapping[str, str]:
        """Variables for this step. `start.site.environment(start.folder)` has the values that they replace."""
        return {}

    def writable(self) -> Sequence[Path]:
        """Folders that the step writes besides its checkout and its reports, such as `start.site.cache(name)`."""
        return ()

    @abstractmethod
    def parse(self, ran: Ran) -> StepResults:
        """The step's tests. `ran` has this step's own exit code and output. Reports may be cut short or malformed."""


@cache
def adapters() -> list[type[Adapter]]:
    return [resolve_name(f"{__package__}.{name}") for name in _REGISTRY]


def read_report(folder: Path, name: str) -> str:
    """The code under test can write in the folder, so only a regular file is read, and through no link."""
    if not _is_real_folder(folder):
        return ""
    try:
        descriptor = os.open(folder / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return ""
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return ""
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(min(os.fstat(descriptor).st_size, LARGEST_REPORT)).decode("utf-8", "replace")
    finally:
        os.close(descriptor)


def _is_real_folder(folder: Path) -> bool:
    return folder.is_dir() and folder.resolve() == folder
