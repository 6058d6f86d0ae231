"""Which files are documentation, how a page is parsed, and the `docs_only` verifier."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.verify.discovery import is_test_path
from mini_ork.verify.job import Job
from mini_ork.verify.levels import Level, Status
from mini_ork.verify.report import EMPTY_PATCH, Report, clip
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


def parse(file: Path) -> list[Token]:
    from markdown_it import MarkdownIt

    content = file.read_bytes() if file.is_file() else b""
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(content.decode(encoding, "replace"))


def newly(job: Job, before: Iterable[Fault], after: Sequence[Fault]) -> list[Fault]:
    """The faults that the base lacks. A page that was renamed keeps its old ones."""
    moved = job.moved()

    def identity(fault: Fault) -> tuple[str, str]:
        return "" if fault.page in moved else fault.page, fault.subject

    excess = Counter(map(identity, after)) - Counter(map(identity, before))
    return [fault for fault in after if identity(fault) in excess]


def refusal(title: str, faults: Sequence[Fault]) -> Report:
    return Report(
        Result.FAIL, clip("\n".join([title, *(f"{each.page}:{each.line}: {each.message}" for each in faults)]))
    )


def check_docs_only(job: Job) -> Report:
    if not job.changed:
        return EMPTY_PATCH
    if others := [path for path in job.changed if not _may_change(job, path)]:
        return Report(Result.FAIL, f"Only documentation may change. Undo the changes to {', '.join(others)}.")
    unneeded = Level(Status.NOT_APPLICABLE, "The patch changes no code.")
    return Report(Result.PASS, "Only documentation changed.", levels=dict.fromkeys(("target", "preserve"), unneeded))


def _may_change(job: Job, path: str) -> bool:
    """A page among the tests may be their data, unless it is their README."""
    fixture = is_test_path(f"{PurePosixPath(path).parent}/") and not path.startswith(("doc/", "docs/", "spec/"))
    named = PurePosixPath(path).stem in _NAMES
    return is_documentation(path) and (named or not fixture) and not (job.head / path).is_symlink()
