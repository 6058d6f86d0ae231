"""The verifiers of documentation: `docs_only`, `links` and `examples`."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
import tempfile
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from html.parser import HTMLParser
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from mini_ork.analysis.change import Change
from mini_ork.verify.environment import GUEST
from mini_ork.verify.levels import Level, LevelStatus
from mini_ork.verify.report import CANNOT_START, EMPTY_PATCH, Place, Report, clip
from mini_ork.verify.runners.adapter import read_report
from mini_ork.verify.sites import Site
from mini_ork.verify.subject import Subject, moved_files, new_in
from mini_ork.wording import first_few
from mini_ork.workflow.outcome import Result

MARKDOWN = (".md", ".markdown")
OTHER_TEXT = (".rst", ".adoc")
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")
_NAMES = ("README", "CHANGELOG", "CONTRIBUTING", "AUTHORS", "NEWS")
_EXTERNAL = re.compile(r"[A-Za-z][\w+.-]*:|//")
_OWN_ID = re.compile(r"\s*\{:? *#([\w-]+) *\}$")
_UNDEFINED = re.compile(r"(?<![\w\]])\[[^\[\]]+\]\[([^\[\]^\d][^\[\]]*)\]")
_SECONDS = 60
_PYTHON = ("python", "python3", "py", "pycon")
_DATA: dict[str, Callable[[str], object]] = {
    "json": json.loads,
    "toml": tomllib.loads,
    **dict.fromkeys(("yaml", "yml"), lambda text: list(YAML(typ="safe", pure=True).parse(text))),
}
_PARSERS = {
    **dict.fromkeys(("sh", "bash", "shell"), "bash -n {0}"),
    **dict.fromkeys(("js", "javascript", "mjs", "cjs"), "node --check {0} || node --input-type=module --check <{0}"),
}
_PLACEHOLDER = re.compile(r"<[\w./ -]+>")


class DocsProblem(NamedTuple):
    page: str
    line: int
    message: str
    subject: str  # What makes it the same problem on the base, wherever its line has moved.


class Page(NamedTuple):
    links: list[tuple[int, str]]
    anchors: set[str]
    undefined: list[tuple[int, str]]  # Labels of references that nothing defines.


class Block(NamedTuple):
    page: str
    line: int
    language: str
    code: str


Errors = dict[Block, str | None]  # Empty for a sound block, and None for one that cannot be checked.


def check_docs_only(subject: Subject) -> Report:
    """`docs_only`: the patch changes nothing but documentation."""
    change = subject.change
    if not change.paths:
        return EMPTY_PATCH
    present = set(change.files(change.head))
    links = {path for path in change.paths if path in present and change.read(change.head, path) is None}
    if others := [path for path in change.paths if path in links or not _may_change(change, path)]:
        return Report(Result.FAIL, f"Only documentation may change. Undo the changes to {', '.join(others)}.")
    unneeded = Level(LevelStatus.NOT_APPLICABLE, "The patch changes no code.")
    return Report(Result.PASS, "Only documentation changed.", levels=dict.fromkeys(("target", "preserve"), unneeded))


def check_links(subject: Subject) -> Report:
    """`links`: no link, image or anchor in any Markdown page is newly dead."""
    change = subject.change
    head = _Tree(change, change.head)
    problems = list(head.problems())
    if problems and (new := _new_problems(change, _Tree(change, change.base).problems(), problems)):
        return _refusal("The patch breaks these links:", new)
    if not any(map(is_markdown, change.paths)):
        return Report(Result.VACUOUS, "No Markdown page changed, and links are checked only in Markdown.")
    links = (link for path in change.paths if path in head.pages for _, link in head.pages[path].links)
    other_pages = (path for path in change.paths if path.endswith(OTHER_TEXT))
    unchecked = [*dict.fromkeys(filter(_EXTERNAL.match, links)), *other_pages]
    notes = (f"Not checked: {first_few(unchecked, 5)}",) if unchecked else ()
    return Report(Result.PASS, f"No link is newly dead. Pages read: {len(head.pages)}.", notes=notes)


def check_examples(subject: Subject) -> Report:
    """`examples`: the fenced blocks of changed pages parse, and their Python sessions run as shown."""
    change = subject.change
    pages = list(filter(is_markdown, change.paths))
    old, new = ([each for page in pages for each in _blocks(change, tree, page)] for tree in (change.base, change.head))
    after = _errors(subject, change.head, new)
    before = _errors(subject, change.base, old) if any(after.values()) else {}
    if broken := _new_problems(change, _problems(before), _problems(after)):
        return _refusal("These examples do not work. Mend each, or label it `text` if it is not code:", broken)
    known = {block.code for block in old}
    written = {block: error for block, error in after.items() if block.code not in known}
    unchecked = sorted({block.language or "unlabelled" for block, error in written.items() if error is None} - {"text"})
    notes = (f"Examples that were not checked: {', '.join(unchecked)}",) if unchecked else ()
    if count := sum(error == "" for error in written.values()):
        return Report(Result.PASS, f"New or changed examples, all sound: {count}.", notes=notes)
    return Report(Result.VACUOUS, "The patch has no new example that can be checked.", notes=notes)


def is_documentation(path: str) -> bool:
    name = PurePosixPath(path).name
    return name.lower().endswith(MARKDOWN + OTHER_TEXT + _IMAGES) or name.removesuffix(".txt") in _NAMES


def is_markdown(path: str) -> bool:
    return path.lower().endswith(MARKDOWN)


def _parse(change: Change, tree: str, page: str) -> list[Token]:
    content = change.read(tree, page) or b""
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(content.decode(encoding, "replace"))


def _new_problems(change: Change, before: Iterable[DocsProblem], after: Sequence[DocsProblem]) -> list[DocsProblem]:
    """The problems that the base lacks. A page that was renamed keeps its old ones."""
    moved = moved_files(change)

    def identity(problem: DocsProblem) -> tuple[str, str]:
        return "" if problem.page in moved else problem.page, problem.subject

    return new_in(before, after, identity)


def _refusal(title: str, problems: Sequence[DocsProblem]) -> Report:
    detail = clip("\n".join([title, *(f"{each.page}:{each.line}: {each.message}" for each in problems)]))
    return Report(Result.FAIL, detail, places=tuple(Place(each.page, each.line, each.message) for each in problems))


def _may_change(change: Change, path: str) -> bool:
    """A page among the tests may be their data, unless it is their README."""
    among_tests = change.is_test(str(PurePosixPath(path).with_name("page.md")))
    fixture = among_tests and not path.startswith(("doc/", "docs/", "spec/"))
    return is_documentation(path) and (PurePosixPath(path).stem in _NAMES or not fixture)


class _Tree:
    """The pages of one side of a change, and everything that they can link to."""

    def __init__(self, change: Change, tree: str) -> None:
        self.change, self.tree = change, tree
        self.files = set(change.files(tree))
        self.folders = {str(parent) for path in self.files for parent in PurePosixPath(path).parents}
        pages = [path for path in sorted(self.files) if is_markdown(path) and "node_modules/" not in path]
        change.texts(tree, pages)  # Loads them with one call of git.
        self.pages = {path: _read(_parse(change, tree, path)) for path in pages if not self._is_link(path)}

    def problems(self) -> Iterator[DocsProblem]:
        for path, page in self.pages.items():
            for line, label in page.undefined:
                yield DocsProblem(path, line, f"nothing defines the label [{label}]", label)
            for line, link in page.links:
                if not _EXTERNAL.match(link) and (why := self._why_dead(path, link)):
                    yield DocsProblem(path, line, f"{unquote(link)}: {why}", link)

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


def _blocks(change: Change, tree: str, page: str) -> Iterator[Block]:
    for token in _parse(change, tree, page):
        if token.type == "fence" and token.map:
            language = re.split(r"[\s,{]", token.info.strip().lower())[0]
            session = not language and token.content.startswith(">>> ")
            yield Block(page, token.map[0] + 1, "pycon" if session else language, token.content)


def _problems(errors: Errors) -> list[DocsProblem]:
    return [
        DocsProblem(block.page, block.line, clip(error, 1000), block.code) for block, error in errors.items() if error
    ]


def _errors(subject: Subject, tree: str, blocks: list[Block]) -> Errors:
    if not blocks:
        return {}
    with subject.sites.at(tree) as site:
        errors = {block: _error(site, block) for block in blocks if block.language not in _PYTHON}
        for page in dict.fromkeys(block.page for block in blocks if block.language in _PYTHON):
            errors |= _python(site, [block for block in blocks if block.page == page and block.language in _PYTHON])
    return errors


def _error(site: Site, block: Block) -> str | None:
    if load := _DATA.get(block.language):
        try:
            load(block.code)
        except (ValueError, YAMLError, RecursionError) as error:
            return f"it is not {block.language}: {error}"
        return ""
    if not (parser := _PARSERS.get(block.language)):
        return None
    with tempfile.TemporaryDirectory() as folder:
        code = _PLACEHOLDER.sub("VALUE", block.code) if parser.startswith("bash") else block.code
        file = Path(folder, "example.cjs")
        file.write_text(code, encoding="utf-8")
        ran = site.run(parser.format(shlex.quote(str(file))), limit=_SECONDS, readable=[Path(folder)])
    if ran.code in CANNOT_START:
        return None
    return ran.output.replace(str(file), "example") if ran.code else ""


def _python(site: Site, blocks: list[Block]) -> Errors:
    """One page's blocks share their names, as they do for a reader. The project's own Python runs them."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "blocks.json").write_text(json.dumps([block.code for block in blocks]))
        line = shlex.join(["python3", str(GUEST / "mini_ork_examples.py"), folder])
        ran = site.run(line, limit=_SECONDS, writable=[Path(folder)])
        errors = [str(json.loads(answer)) for answer in read_report(Path(folder).resolve(), "answers").splitlines()]
    rest = None if ran.code in CANNOT_START else f"Python ended, or ran for {_SECONDS} s, before it got through this"
    return {block: errors[index] if index < len(errors) else rest for index, block in enumerate(blocks)}
