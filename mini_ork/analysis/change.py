"""The difference between two trees: its files, its hunks, and which of the files are tests."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.analysis.syntax import is_code
from mini_ork.vcs.objects import read_blobs
from mini_ork.vcs.repository import Repository, list_tree
from mini_ork.vcs.trees import changed_paths, patch_without_context

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_TEST_NAME = re.compile(
    r"(^|/)(test[_-][^/]*|(conftest|tests?)\.\w+)$|[._-](tests?|test-d|spec)\.\w+$"
    r"|^testing/|(^|/)test(Util|Helper)s?\.\w+$|(^|/)test[_-]?(util|helper)s?/"
    r"|Tests?\.(java|kt|scala|cs|php|swift)$|Spec\.([jt]s|kt|scala)$"
)
_RUNNERS_OWN = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|\.mocharc\.\w+|(jest|vitest)[._-](config|setup)[\w.-]*"
    r"|setup[._-]?([Tt]ests?|[Jj]est|[Vv]itest)\.[cm]?[jt]sx?|(__snapshots__|__mocks__)/.*)$"
)
_TEST_FOLDERS = ("test", "tests", "__tests__", "__fixtures__", "spec", "specs", "testdata")
_RESULTS = re.compile(
    r"(^|/)(goldens?|expected|snapshots|fixtures|test[_-]data)([_-](files|outputs?|results))?/"
    r"|\.(snap|snapshot|ambr|golden|expected|approved)(\.\w+)?$"
    r"|(^|[/_-])(golden|expected)([_-][^/]*)?\.(txt|json|html|xml|csv|ya?ml|out)$"
)
_NEVER_TESTS = re.compile(r"^\.(github|circleci|mini-ork)/|(^|/)src/main/(java|kotlin|scala|resources)/")
_DATA = (".txt", ".json", ".jsonl", ".csv", ".tsv", ".html", ".xml", ".yaml", ".yml", ".out")
_MANIFESTS = ("package", "requirements", "tsconfig", "pom.")


class Hunk(NamedTuple):
    """Adjacent changed lines. A side that has none starts at the line before the change."""

    old_start: int
    new_start: int
    removed: list[str]
    added: list[str]


class Change:
    """`test_paths` are patterns as in .gitignore. A renamed file counts as one deleted and one added."""

    def __init__(self, repository: Repository, base_tree: str, head_tree: str, test_paths: Sequence[str] = ()) -> None:
        self.repository = repository
        self.base = base_tree
        self.head = head_tree
        self.test_paths = tuple(test_paths)
        self._blobs: dict[str, bytes] = {}

    @cached_property
    def paths(self) -> list[str]:
        return changed_paths(self.repository, self.base, self.head)

    def files(self, tree: str) -> list[str]:
        return list(list_tree(self.repository, tree).files)

    def read(self, tree: str, path: str) -> bytes | None:
        """None unless it is a regular file. The first changed file that is read brings the changed code with it."""
        blob = self._blob(tree, path)
        if blob is None:
            return None
        if blob not in self._blobs:
            code = filter(is_code, self.paths) if path in self.paths else ()
            self._load([blob, *(self._blob(side, each) for each in code for side in (self.base, self.head))])
        return self._blobs[blob]

    def text(self, tree: str, path: str) -> str:
        """Empty unless it is a regular file."""
        return (self.read(tree, path) or b"").decode("utf-8-sig", "replace")

    def texts(self, tree: str, paths: Sequence[str]) -> dict[str, str]:
        """Many files with one call of git."""
        self._load(self._blob(tree, path) for path in paths)
        return {path: self.text(tree, path) for path in paths}

    def _blob(self, tree: str, path: str) -> str | None:
        entry = list_tree(self.repository, tree).files.get(path, "")
        return entry.rpartition(" ")[2] if entry.startswith("100") else None

    def _load(self, blobs: Iterable[str | None]) -> None:
        wanted = list({blob for blob in blobs if blob and blob not in self._blobs})
        self._blobs.update(read_blobs(self.repository.root, wanted))

    def hunks(self, path: str) -> list[Hunk]:
        """Empty for a binary file."""
        return self._hunks.get(path, [])

    def changed_lines(self, path: str) -> set[int]:
        """The numbers of the head's lines that the change wrote."""
        return {hunk.new_start + offset for hunk in self.hunks(path) for offset in range(len(hunk.added))}

    @cached_property
    def _hunks(self) -> dict[str, list[Hunk]]:
        patch = patch_without_context(self.repository, self.base, self.head)
        sections = f"\n{patch.decode(errors='replace')}".split("\ndiff --git ")[1:]
        # A file that becomes a link has two sections under one heading.
        by_file = ("\n".join(parts) for _, parts in groupby(sections, key=lambda text: text.partition("\n")[0]))
        return {path: _parse_hunks(text) for path, text in zip(self.paths, by_file, strict=True) if "\0" not in text}

    def is_test(self, path: str) -> bool:
        """Whether it is a test, or a helper, fixture, setting or recorded result of tests."""
        if _RUNNERS_OWN.search(path):  # It can bend any test, wherever the tests are.
            return True
        if self.test_paths:
            return self._test_patterns.match_file(path)
        if _NEVER_TESTS.search(path):
            return False
        if _TEST_NAME.search(path) or (_RESULTS.search(path) and not is_code(path)):
            return True
        folders = path.split("/")[:-1]
        for depth, name in enumerate(folders):
            if name in _TEST_FOLDERS:
                # A package of the product may have such a name. Python and Go know their tests by file name.
                by_file_name = depth > 0 and name in ("test", "tests") and path.endswith((".py", ".go"))
                doubtful = by_file_name or name.startswith("spec")
                if not doubtful or "/".join(folders[: depth + 1]) in self._folders_with_tests:
                    return True
        return False

    @cached_property
    def _test_patterns(self) -> "GitIgnoreSpec":
        from pathspec import GitIgnoreSpec

        return GitIgnoreSpec.from_lines(re.sub(r"^\./", "/", pattern) for pattern in self.test_paths)

    @cached_property
    def _folders_with_tests(self) -> set[str]:
        named = (path for path in (*self.files(self.base), *self.paths) if is_code(path) and _TEST_NAME.search(path))
        return {str(folder) for path in named for folder in PurePosixPath(path).parents}

    @cached_property
    def recorded_results(self) -> list[str]:
        """Changed data files outside the test folders that only tests name, so that rewriting one rewrites a test.

        There are none when the change has no code: the data is then what it mends.
        """
        outside = [path for path in self.paths if not self.is_test(path)]
        data = [path for path in outside if _is_data(path) and self._blob(self.base, path)]
        if not data or not any(map(is_code, outside)):
            return []
        code = self.texts(self.base, [path for path in self.files(self.base) if is_code(path)])
        tests = [text for path, text in code.items() if self.is_test(path)]
        sources = [text for path, text in code.items() if not self.is_test(path)]
        return [path for path in data if _only_tests_name(PurePosixPath(path), tests, sources)]


def _parse_hunks(section: str) -> list[Hunk]:
    hunks: list[Hunk] = []
    in_header = True
    for line in section.split("\n"):
        if start := _HUNK.match(line):
            hunks.append(Hunk(int(start[1]), int(start[2]), [], []))
            in_header = False
        elif not line.startswith(("-", "+", "\\")):
            in_header = True
        elif not in_header and line[0] != "\\":
            (hunks[-1].added if line[0] == "+" else hunks[-1].removed).append(line[1:].removesuffix("\r"))
    return hunks


def _is_data(path: str) -> bool:
    return path.endswith(_DATA) and not path.rpartition("/")[2].startswith(_MANIFESTS)


def _only_tests_name(path: PurePosixPath, tests: list[str], sources: list[str]) -> bool:
    """Tests may find a file by its folder. Source may also reach it by its kind or its bare name."""
    quoted = [f"{edge}{word}" for word in (path.stem, path.parent.name) if word for edge in "\"'`/"]
    ways = (path.name, f"*{path.suffix}", *quoted)
    named = [path.name, *(f"{quote}{path.parent}{end}" for quote in "\"'`/" for end in "\"'`/" if path.parent.name)]
    return any(name in text for text in tests for name in named) and not any(
        way in text for text in sources for way in ways
    )
