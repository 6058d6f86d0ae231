"""What a change does to a project's tests, and which tests it can reach."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from mini_ork.analysis.change import Change
from mini_ork.analysis.definitions import (
    Definition,
    ParsedTest,
    decorators,
    documentation,
    find_tests,
    is_test_only,
)
from mini_ork.analysis.outline import JS_FUNCTIONS, ItemRole, OutlineItem, has_outline, outline
from mini_ork.analysis.syntax import ParsedSource, edited, is_code, language_of, parse, parts, span, tokens, walk

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_T = TypeVar("_T")
_HOOK = re.compile(r"(?i:pytest.*|(set|tear)_?(up|down).*)|load_tests|collect_ignore.*|__\w+__|init|TestMain|export .*")
_FOR_EVERY_TEST = re.compile(r"(?i)(^|/)(conftest\.py$|__mocks__/|[^/]*setup[^/]*$)")
_SETTINGS = re.compile(r"(^|/)(package\.json|[^/]*\.(config\.\w+|toml|ini|cfg|opts)|\.[^/]*rc(\.\w+)?)$")
_PYTEST_SECTION = re.compile(rb"(?ms)^\[(?:tool[.:])?pytest(?:\.\w+)?\].*?(?=^\[|\Z)")
_ASSIGNS_INTO = re.compile(r"\s*(\w+)(?:\.\w+|\[[^\]]*\])+\s*=(?!=)")
_SETS_ATTRIBUTE = re.compile(r"\s*(?:setattr|Object\.(?:assign|defineProperty))\((\w+)")
_STARTS_MOCK = re.compile(r"\bpatch(?:er)?\b.*\.start\(\)")
_RUNNER_KEYS = ("jest", "mocha")  # Of package.json.
_RUNS_CODE = ("call", "call_expression", "new_expression", "await_expression", "assignment_expression")
_FOLDERS = re.compile(r"(?:[^\s:\[]*/)?\W*")  # A slash in a title or a parameter is no folder's.


class TestEdits(NamedTuple):
    """What a change does to the tests of one file. Comments and layout do not count."""

    added: tuple[Definition, ...] = ()
    unchanged: tuple[Definition, ...] = ()
    changed: tuple[tuple[Definition, Definition], ...] = ()  # Before and after.
    removed: tuple[tuple[Definition, Definition | None], ...] = ()  # With its successor, anywhere in the change.
    shared: bool = False  # Whether tests that were not edited, here or in other files, may now run differently.
    replaced: tuple[Definition, ...] = ()  # Removed, with a successor that has neither its name nor its assertions.


@dataclass
class FileTests:
    """The tests of one file, paired across a change."""

    added: list[ParsedTest] = field(default_factory=list)
    unchanged: list[tuple[ParsedTest, ParsedTest]] = field(default_factory=list)
    changed: list[tuple[ParsedTest, ParsedTest]] = field(default_factory=list)
    removed: dict[ParsedTest, ParsedTest | None] = field(default_factory=dict)


def test_edits(change: Change, path: str) -> TestEdits:
    found = compare_tests(change).get(path, FileTests())
    return TestEdits(
        added=tuple(test.definition for test in found.added),
        unchanged=tuple(after.definition for _, after in found.unchanged),
        changed=tuple((before.definition, after.definition) for before, after in found.changed),
        removed=tuple(
            (test.definition, successor.definition if successor else None) for test, successor in found.removed.items()
        ),
        shared=_is_shared(change, path, found),
        replaced=tuple(
            test.definition
            for test, successor in found.removed.items()
            if successor and not _continues(successor, test)
        ),
    )


@lru_cache(maxsize=2)
def compare_tests(change: Change) -> dict[str, FileTests]:
    """For each changed file that has tests on either side."""
    files = {}
    for path in change.paths:
        is_test = change.is_test(path)
        if is_code(path) and (is_test or language_of(path) in ("python", "rust")):
            old, new = (parse(path, change.read(tree, path)) for tree in (change.base, change.head))
            if old and new:
                files[path] = _pair(find_tests(path, old, is_test), find_tests(path, new, is_test))
    if any(found.removed for found in files.values()):
        _find_successors(change, files)
    return files


def with_tests_of(path: str, source: bytes, other: bytes) -> bytes:
    """`source` with the inline tests of `other` in place of its own: Rust's test items and doc tests, and doctests.

    The result differs from `source` exactly when the tests do. Those with no place to go are named in a comment.
    A runner's section of a shared settings file counts as a test.
    """
    if PurePosixPath(path).name == "package.json":
        return _with_runner_keys(source, other)
    if PurePosixPath(path).name in ("pyproject.toml", "setup.cfg", "tox.ini"):
        own, wanted = (b"".join(_PYTEST_SECTION.findall(side)) for side in (source, other))
        return source if own.split() == wanted.split() else _PYTEST_SECTION.sub(b"", source) + b"\n" + wanted
    marks = {"python": (b">>>",), "rust": (b"test", b"```", b"~~~")}.get(language_of(path), ())
    if not any(mark in side for mark in marks for side in (source, other)):
        return source
    ours, theirs = parse(path, source), parse(path, other)
    if not ours or not theirs:
        return source
    return edited(ours, [*_example_edits(ours, theirs), *_test_item_edits(ours, theirs)])


def _with_runner_keys(source: bytes, other: bytes) -> bytes:
    try:
        own, wanted = dict(json.loads(source)), dict(json.loads(other or b"{}"))
    except (ValueError, TypeError):
        return source
    rest = {key: value for key, value in own.items() if key not in _RUNNER_KEYS}
    spliced = rest | {key: wanted[key] for key in _RUNNER_KEYS if key in wanted}
    return source if spliced == own else json.dumps(spliced, indent=2).encode()


def likely_tests(change: Change, files: Sequence[str]) -> list[str]:
    """Those of the test `files` that name, or lie beside, a changed file."""
    changed = [PurePosixPath(path) for path in change.paths if not change.is_test(path)]
    folders = {path.parent for path in changed}
    names = {path.parent.name if path.stem in ("__init__", "index", "mod") else path.stem for path in changed} - {""}
    texts = change.texts(change.head, files)
    return [
        file
        for file in files
        if PurePosixPath(file).parent in folders
        or any(name.lower() in PurePosixPath(file).name.lower() for name in names)
        or not names.isdisjoint(re.findall(r"[\w-]+", texts[file]))
    ]


def users_of(change: Change, tree: str, paths: Sequence[str], files: Sequence[str]) -> list[str] | None:
    """Those of the test `files` that `paths` can affect, by name and transitively. None when any of them may be."""
    tests = set(files)
    present = change.files(tree)
    readers = [p for p in present if p in tests or _SETTINGS.search(p) or (is_code(p) and change.is_test(p))]
    named_by: dict[str, set[str]] = defaultdict(set)
    for reader, text in change.texts(tree, readers).items():
        for word in {*re.findall(r"\w+", text), *re.findall(r"/[\w-]+", text), *_package(reader)}:
            named_by[word].add(reader)
    reached, queue = set(paths), list(paths)
    while queue:
        path = queue.pop()
        users = {user for word in _mentions(path) for user in named_by[word]} - {path}
        if path in tests:
            users = {user for user in users if not _SETTINGS.search(user)}
        elif (
            _FOR_EVERY_TEST.search(path) or _SETTINGS.search(path) or PurePosixPath(path).stem in ("__init__", "index")
        ):
            return None
        elif not users and path in paths and path in present:
            return None  # Something may find it by a pattern.
        queue += users - reached
        reached |= users
    return [file for file in files if file in reached]


def overwrites_state(change: Change, path: str) -> bool:
    """Whether a line that the change wrote assigns into a module or a global, which may stay so for all later tests."""
    lines = [line for hunk in change.hunks(path) for line in hunk.added]
    if any(map(_STARTS_MOCK.search, lines)):  # Unlike `with patch(...)`, it is not undone by itself.
        return True
    assigned = (_ASSIGNS_INTO.match(line) or _SETS_ATTRIBUTE.match(line) for line in lines)
    owners = {found[1] for found in assigned if found}
    source = parse(path, change.read(change.head, path)) if owners else None
    imports = (item for item in outline(source) if item.role is ItemRole.IMPORT) if source else ()
    imported = {name.partition(".")[0] for item in imports for name in item.names}
    return not owners.isdisjoint({*imported, "global", "globalThis", "process"})


def is_listed(listed: Sequence[str], file: str, spellings: Sequence[str]) -> bool:
    """Whether an `outdated_tests` entry names the test, its class, file or folder, however a runner spells them.

    `file` is empty where the runner does not give it.
    """
    return any(_means(entry.rstrip("/"), file, spelling) for entry in listed for spelling in spellings)


def _continues(successor: ParsedTest, test: ParsedTest) -> bool:
    return successor.definition.name == test.definition.name or test.assertions <= successor.assertions


def _pair(before: list[ParsedTest], after: list[ParsedTest]) -> FileTests:
    """Several tests may have one name, so those with equal text are paired first."""
    found = FileTests()
    for with_text in (True, False):
        waiting: dict[Hashable, deque[ParsedTest]] = defaultdict(deque)
        for test in after:
            waiting[_identity(test, with_text)].append(test)
        unpaired = []
        for test in before:
            if candidates := waiting[_identity(test, with_text)]:
                other = candidates.popleft()
                same = with_text or test.tokens == other.tokens
                (found.unchanged if same else found.changed).append((test, other))
            else:
                unpaired.append(test)
        before = unpaired
        after = sorted((test for tests in waiting.values() for test in tests), key=lambda test: test.definition.line)
    found.added, found.removed = after, dict.fromkeys(before)
    return found


def _identity(test: ParsedTest, with_text: bool) -> Hashable:
    return test.definition.scope, test.definition.name, test.definition.text if with_text else ""


def _find_successors(change: Change, files: dict[str, FileTests]) -> None:
    added = [test for found in files.values() for test in found.added]
    by_name = {key: test for test in reversed(added) for key in _namings(test)}
    holders: dict[str, list[ParsedTest]] = defaultdict(list)
    for test in (*added, *(after for found in files.values() for _, after in found.changed)):
        for assertion in test.assertions:
            holders[assertion].append(test)
    for path, found in files.items():
        hunks = list(enumerate(change.hunks(path))) if found.removed and found.added else []
        old_hunk = {hunk.old_start + offset: index for index, hunk in hunks for offset in range(len(hunk.removed))}
        new_hunk = {hunk.new_start + offset: index for index, hunk in hunks for offset in range(len(hunk.added))}
        written = {
            new_hunk[line]: test for test in reversed(found.added) for line in test.definition.lines if line in new_hunk
        }
        for test in found.removed:
            named = (by_name[key] for key in _namings(test) if key in by_name)
            fewest = min((holders[assertion] for assertion in test.assertions), key=len, default=[])
            holding = (other for other in fewest if test.assertions <= other.assertions)
            in_place = (written[old_hunk[line]] for line in test.definition.lines if old_hunk.get(line) in written)
            found.removed[test] = next(named, None) or next(holding, None) or next(in_place, None)


def _namings(test: ParsedTest) -> list[Hashable]:
    """From the closest to the loosest."""
    file, name, scope, _, text = test.definition
    return [(name, text), (name, scope), (name, file, None), name]


def _is_shared(change: Change, path: str, found: FileTests) -> bool:
    """False only if the file, apart from its tests, did no more than gain new names."""
    before, after = change.read(change.base, path), change.read(change.head, path)
    old, new = parse(path, before), parse(path, after)
    if not old or not new or not has_outline(old) or not has_outline(new):
        for_all = _SETTINGS.search(path) or (is_code(path) and _FOR_EVERY_TEST.search(path))
        return before is not None or after is None or bool(for_all)
    if after is None and change.is_test(path):
        return True
    if _FOR_EVERY_TEST.search(path) and change.is_test(path):
        return tokens(old.root) != tokens(new.root)
    pairs = (*found.unchanged, *found.changed)
    had = deque(_support_code(old, [*found.removed, *(test for test, _ in pairs)], change.is_test(path)))
    scopes = {item.inner_scope for item in outline(old) if item.body}
    gained = []
    for item, text in _support_code(new, [*found.added, *(test for _, test in pairs)], change.is_test(path)):
        if had and (had[0][0].scope, had[0][1]) == (item.scope, text):
            had.popleft()
        elif not item.scope or item.scope in scopes:  # The members of a new class or suite concern it alone.
            gained.append(item)
    words = set(re.findall(r"\w+", old.text))
    return bool(had) or not all(_is_inert(item, new.language, words) for item in gained)


def _support_code(
    source: ParsedSource, tests: list[ParsedTest], is_test_file: bool
) -> Iterator[tuple[OutlineItem, Hashable]]:
    """The test code that is not itself a test, as tokens. A container stands for its heading."""
    kinds = {node.kind() for test in tests for node in test.nodes}
    spans = {span(node) for test in tests for node in test.nodes}

    def is_test(node: SgNode) -> bool:
        return node.kind() in kinds and span(node) in spans

    for item in outline(source):
        if is_test_file or is_test_only(item):
            if item.alone and not item.body:
                own = (*tokens(*item.comments, *item.attributes), item.alone)
            else:
                own = tokens(*item.comments, *item.nodes, skip=item.body.__eq__ if item.body else is_test)
            if set(own) - {";", "await"}:
                yield item, own


def _is_inert(item: OutlineItem, language: str, old_words: set[str]) -> bool:
    """Whether adding it leaves the code around it as it was."""
    if item.role is ItemRole.STATEMENT:
        only_text = language == "python" and [part.kind() for part in parts(item.node)] == ["string"]
        return only_text or item.node.kind() == "future_import_statement" or (not old_words and language == "rust")
    if item.role is ItemRole.CONTAINER and language == "javascript":
        return not re.search(r"\.(mock|doMock|only)\(", item.node.text())
    names = [re.sub(r"\(.*", "", name).rpartition(".")[2] for name in item.names]
    if any(name in old_words or _HOOK.fullmatch(name) for name in names):
        return False
    if item.scope and language in ("python", "java"):
        return False  # It may override what the class inherits.
    if item.role is ItemRole.VALUE:
        evaluated = walk(item.node, lambda node: node.kind() not in (*JS_FUNCTIONS, "lambda", "func_literal"))
        return not any(node.kind() in _RUNS_CODE for node in evaluated)
    return item.role is not ItemRole.FUNCTION or not (decorators(item.node) or item.attributes)


def _numbered(entries: Iterable[tuple[Hashable, _T]]) -> dict[Hashable, _T]:
    """Tells equal keys apart by their order."""
    seen: Counter[Hashable] = Counter()
    found: dict[Hashable, _T] = {}
    for key, value in entries:
        seen[key] += 1
        found[key, seen[key]] = value
    return found


def _example_edits(ours: ParsedSource, theirs: ParsedSource) -> Iterator[tuple[int, int, str]]:
    own, other = (_numbered(((doc.scope, doc.name), doc) for doc in documentation(side)) for side in (ours, theirs))
    is_python = ours.language == "python"
    for key, doc in own.items():
        wanted = other.get(key)
        if doc.examples.split() == (wanted.examples.split() if wanted else []):
            continue
        text = theirs.text[wanted.start : wanted.end] if wanted else ""
        if is_python and doc.start == doc.end:
            before = ours.text[ours.text.rfind("\n", 0, doc.start) + 1 : doc.start]
            text += "; " if before.strip() else f"\n{before}"
        yield doc.start, doc.end, (text or '""') if is_python else text
    for key, doc in other.items():
        if doc.examples and key not in own:
            yield len(ours.text), len(ours.text), f"\n{'#' if is_python else '//'} No place for: {doc.name!r}\n"


def _test_item_edits(ours: ParsedSource, theirs: ParsedSource) -> Iterator[tuple[int, int, str]]:
    own, other = _test_items(ours), _test_items(theirs)
    for key, item in own.items():
        if key not in other:
            yield *item.span, ""
        elif tokens(*item.nodes) != tokens(*other[key].nodes):
            yield *item.span, theirs.text[slice(*other[key].span)]
    # A new item goes before the next one that both have, as a macro must precede its uses.
    places = {item.inner_scope: span(item.body)[1] - 1 for item in outline(ours) if item.body} | {(): len(ours.text)}
    inserted = []
    for key, item in reversed(other.items()):
        if key in own:
            places[item.scope] = min(own[key].span[0], *(span(each)[0] for each in (*own[key].comments, own[key].node)))
        elif item.scope in places:
            inserted.append((places[item.scope], places[item.scope], f"\n{theirs.text[slice(*item.span)]}\n"))
        else:
            inserted.append((len(ours.text), len(ours.text), f"\n// No place for: {item.names!r}\n"))
    yield from reversed(inserted)


def _test_items(source: ParsedSource) -> dict[Hashable, OutlineItem]:
    outermost = (
        item for item in outline(source) if is_test_only(item) and not (item.parent and is_test_only(item.parent))
    )
    statements = {item.node: item for item in outermost} if source.language == "rust" else {}
    return _numbered(((item.scope, item.names), item) for item in statements.values())


def _package(path: str) -> list[str]:
    """The files of a Go package see each other without naming each other."""
    return [f"package {PurePosixPath(path).parent}"] if path.endswith(".go") else []


def _mentions(path: str) -> list[str]:
    """The words by which another file may refer to it."""
    file = PurePosixPath(path)
    stem = file.name.partition(".")[0]
    if language_of(path) == "javascript":
        return [f"/{stem}", *([stem] if "fixture" in path else [])]
    if path.endswith("_test.go"):
        return _package(path)
    if is_code(path):
        return [file.parent.name if stem == "mod" or path.endswith(".go") else stem, *_package(path)]
    return [*re.findall(r"\w+", stem)[:1], *(word for part in file.parent.parts for word in re.findall(r"\w+", part))]


def _means(entry: str, file: str, spelling: str) -> bool:
    name = _FOLDERS.sub("", entry, count=1)
    if entry == spelling or (name and _dotted(entry) in _dotted(spelling)):
        return True
    # A runner may leave the folders out of an id. They still tell two files of one name apart.
    folders = entry.removesuffix(name).strip("./")
    is_there = not file or not folders or _dotted(folders) in _dotted(file)
    return bool(name) and is_there and _dotted(name) in _dotted(spelling)


def _dotted(name: str) -> str:
    return "." + re.sub(r"\W+", ".", name.replace(".py", "")) + "."
