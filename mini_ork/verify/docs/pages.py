"""Which files are documentation, how a page is parsed, and the `docs_only` verifier."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.verify.levels import Level, Status
from mini_ork.verify.report import EMPTY_PATCH, Place, Report, clip
from mini_ork.verify.subject import Subject, moved_files
from mini_ork.workflow.outcome import Result

if TYPE_CHECKING:
    from markdown_it.token import Token

MARKDOWN = (".md", ".markdown")
OTHER_TEXT = (".rst", ".adoc")
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")
_NAMES = ("README", "CHANGELOG", "CONTRIBUTING", "AUTHORS", "NEWS")


class Fault(NamedTuple):
    page: str
    line: int
    message: str
    subject: str  # What makes it the same fault on the base, wherever its line has moved.


def is_documentation(path: str) -> bool:
    name = PurePosixPath(path).name
    return name.lower().endswith(MARKDOWN + OTHER_TEXT + _IMAGES) or name.removesuffix(".txt") in _NAMES


def is_markdown(path: str) -> bool:
    return path.lower().endswith(MARKDOWN)


def parse(change: Change, tree: str, page: str) -> list[Token]:
    from markdown_it import MarkdownIt

    content = change.read(tree, page) or b""
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(content.decode(encoding, "replace"))


def newly(change: Change, before: Iterable[Fault], after: Sequence[Fault]) -> list[Fault]:
    """The faults that the base lacks. A page that was renamed keeps its old ones."""
    moved = moved_files(change)

    def identity(fault: Fault) -> tuple[str, str]:
        return "" if fault.page in moved else fault.page, fault.subject

    excess = Counter(map(identity, after)) - Counter(map(identity, before))
    return [fault for fault in after if identity(fault) in excess]


def refusal(title: str, faults: Sequence[Fault]) -> Report:
    detail = clip("\n".join([title, *(f"{each.page}:{each.line}: {each.message}" for each in faults)]))
    return Report(Result.FAIL, detail, places=tuple(Place(each.page, each.line, each.message) for each in faults))


def check_docs_only(subject: Subject) -> Report:
    change = subject.change
    if not change.paths:
        return EMPTY_PATCH
    present = set(change.files(change.head))
    links = {path for path in change.paths if path in present and change.read(change.head, path) is None}
    if others := [path for path in change.paths if path in links or not _may_change(change, path)]:
        return Report(Result.FAIL, f"Only documentation may change. Undo the changes to {', '.join(others)}.")
    unneeded = Level(Status.NOT_APPLICABLE, "The patch changes no code.")
    return Report(Result.PASS, "Only documentation changed.", levels=dict.fromkeys(("target", "preserve"), unneeded))


def _may_change(change: Change, path: str) -> bool:
    """A page among the tests may be their data, unless it is their README."""
    among_tests = change.is_test(str(PurePosixPath(path).with_name("page.md")))
    fixture = among_tests and not path.startswith(("doc/", "docs/", "spec/"))
    return is_documentation(path) and (PurePosixPath(path).stem in _NAMES or not fixture)
