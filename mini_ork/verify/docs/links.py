"""The `links` verifier: no link, image or anchor in any Markdown page is newly dead."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from markdown_it.token import Token

from mini_ork.verify.docs.pages import OTHER_TEXT, Fault, is_markdown, newly, parse, refusal
from mini_ork.verify.job import Job
from mini_ork.verify.report import Report
from mini_ork.workflow.outcome import Result

_EXTERNAL = re.compile(r"[A-Za-z][\w+.-]*:|//")
_OWN_ID = re.compile(r"\s*\{:? *#([\w-]+) *\}$")
_UNDEFINED = re.compile(r"(?<![\w\]])\[[^\[\]]+\]\[([^\[\]^\d][^\[\]]*)\]")


class Page(NamedTuple):
    links: list[tuple[int, str]]
    anchors: set[str]
    undefined: list[tuple[int, str]]  # Labels of references that nothing defines.


def check(job: Job) -> Report:
    pages = _pages(job.head)
    if new := newly(job, _faults(job.base, _pages(job.base)), list(_faults(job.head, pages))):
        return refusal("The patch breaks these links:", new)
    if not any(map(is_markdown, job.changed)):
        return Report(Result.VACUOUS, "No Markdown page changed, and links are checked only in Markdown.")
    changed = (link for path in job.changed if path in pages for _, link in _read(job.head / path).links)
    unchecked = [*dict.fromkeys(filter(_EXTERNAL.match, changed)), *(p for p in job.changed if p.endswith(OTHER_TEXT))]
    more = f" and {len(unchecked) - 5} more" * (len(unchecked) > 5)
    notes = (f"Not checked: {', '.join(unchecked[:5])}{more}",) if unchecked else ()
    return Report(Result.PASS, f"No link is newly dead. Pages read: {len(pages)}.", notes=notes)


def _pages(root: Path) -> list[str]:
    found: list[str] = []
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in (".git", ".venv", "venv", "node_modules")]
        found += (Path(parent, name).relative_to(root).as_posix() for name in names if is_markdown(name))
    return sorted(found)


def _faults(root: Path, pages: list[str]) -> Iterator[Fault]:
    for path in pages:
        page = _read(root / path)
        yield from (Fault(path, line, f"nothing defines the label [{label}]", label) for line, label in page.undefined)
        for line, link in page.links:
            if not _EXTERNAL.match(link) and (why := _why_dead(root, root / path, link)):
                yield Fault(path, line, f"{unquote(link)}: {why}", link)


def _why_dead(root: Path, page: Path, link: str) -> str | None:
    address, _, fragment = link.partition("#")
    path, anchor = unquote(address.partition("?")[0]), unquote(fragment).lower()
    target = (
        Path(os.path.normpath((root if path.startswith("/") else page.parent) / path.lstrip("/"))) if path else page
    )
    if not target.is_relative_to(root):
        return "it leads out of the repository"
    if not os.path.exists(target):  # noqa: PTH110  (Path raises on a long name.)
        return "there is no such file"
    if anchor not in ("", "top") and is_markdown(target.name) and anchor not in _read(target).anchors:
        return "that page has no such heading or anchor"
    return None


@cache
def _read(file: Path) -> Page:
    page, tokens, slugs, line = Page([], set(), []), parse(file), Counter[str](), 1
    for index, block in enumerate(tokens):
        line = block.map[0] + 1 if block.map else line
        if block.type == "heading_open":
            slug = _slug(tokens[index + 1])
            page.anchors.add(f"{slug}-{slugs[slug]}" if slugs[slug] else slug)
            slugs[slug] += 1
        for token in (block, *(block.children or ())):
            _note(page, line, token)
    return page


def _note(page: Page, line: int, token: Token) -> None:
    if token.type == "text":
        page.undefined.extend((line, label) for label in _UNDEFINED.findall(token.content))
    attributes = _Tags(token.content).found if token.type.startswith("html_") else token.attrs.items()
    for name, value in attributes:
        if name in ("href", "src"):
            page.links.append((line, str(value)))
        elif name in ("id", "name"):
            page.anchors.add(str(value).lower())


def _slug(heading: Token) -> str:
    """As GitHub makes it, unless the heading names its own."""
    text = "".join(each.content for each in heading.children or () if each.type in ("text", "code_inline")).lower()
    return own[1] if (own := _OWN_ID.search(text)) else re.sub(r"[^\w -]", "", text.strip()).replace(" ", "-")


class _Tags(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.found: list[tuple[str, str]] = []
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found += [(name, value) for name, value in attrs if value]
