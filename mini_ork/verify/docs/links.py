"""The `links` verifier: no link, image or anchor in any Markdown page is newly dead."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from markdown_it.token import Token

from mini_ork.analysis.change import Change
from mini_ork.verify.docs.pages import OTHER_TEXT, Fault, is_markdown, newly, parse, refusal
from mini_ork.verify.report import Report
from mini_ork.verify.subject import Subject
from mini_ork.workflow.outcome import Result

_EXTERNAL = re.compile(r"[A-Za-z][\w+.-]*:|//")
_OWN_ID = re.compile(r"\s*\{:? *#([\w-]+) *\}$")
_UNDEFINED = re.compile(r"(?<![\w\]])\[[^\[\]]+\]\[([^\[\]^\d][^\[\]]*)\]")


class Page(NamedTuple):
    links: list[tuple[int, str]]
    anchors: set[str]
    undefined: list[tuple[int, str]]  # Labels of references that nothing defines.


def check(subject: Subject) -> Report:
    change = subject.change
    head = _Tree(change, change.head)
    faults = list(head.faults())
    if faults and (new := newly(change, _Tree(change, change.base).faults(), faults)):
        return refusal("The patch breaks these links:", new)
    if not any(map(is_markdown, change.paths)):
        return Report(Result.VACUOUS, "No Markdown page changed, and links are checked only in Markdown.")
    links = (link for path in change.paths if path in head.pages for _, link in head.pages[path].links)
    other_pages = (path for path in change.paths if path.endswith(OTHER_TEXT))
    unchecked = [*dict.fromkeys(filter(_EXTERNAL.match, links)), *other_pages]
    more = f" and {len(unchecked) - 5} more" * (len(unchecked) > 5)
    notes = (f"Not checked: {', '.join(unchecked[:5])}{more}",) if unchecked else ()
    return Report(Result.PASS, f"No link is newly dead. Pages read: {len(head.pages)}.", notes=notes)


class _Tree:
    """The pages of one side of a change, and everything that they can link to."""

    def __init__(self, change: Change, tree: str) -> None:
        self.change, self.tree = change, tree
        self.files = set(change.files(tree))
        self.folders = {str(parent) for path in self.files for parent in PurePosixPath(path).parents}
        pages = [path for path in sorted(self.files) if is_markdown(path) and "node_modules/" not in path]
        change.texts(tree, pages)  # Loads them with one call of git.
        self.pages = {path: _read(parse(change, tree, path)) for path in pages if not self._is_link(path)}

    def faults(self) -> Iterator[Fault]:
        for path, page in self.pages.items():
            for line, label in page.undefined:
                yield Fault(path, line, f"nothing defines the label [{label}]", label)
            for line, link in page.links:
                if not _EXTERNAL.match(link) and (why := self._why_dead(path, link)):
                    yield Fault(path, line, f"{unquote(link)}: {why}", link)

    def _why_dead(self, page: str, link: str) -> str | None:
        address, _, fragment = link.partition("#")
        path, anchor = unquote(address.partition("?")[0]), unquote(fragment).lower()
        folder = "" if path.startswith("/") else posixpath.dirname(page)
        target = posixpath.normpath(posixpath.join(folder, path.lstrip("/"))) if path else page
        if target.split("/")[0] == "..":
            return "it leads out of the repository"
        if target not in self.files and target not in self.folders:
            above = (str(parent) for parent in PurePosixPath(target).parents)
            return None if any(map(self._is_link, above)) else "there is no such file"
        if anchor not in ("", "top") and target in self.pages and anchor not in self.pages[target].anchors:
            return "that page has no such heading or anchor"
        return None

    def _is_link(self, path: str) -> bool:
        """A symbolic link or a submodule. What lies behind one is not checked."""
        return path in self.files and self.change.read(self.tree, path) is None


def _read(tokens: list[Token]) -> Page:
    page, slugs, line = Page([], set(), []), Counter[str](), 1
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
