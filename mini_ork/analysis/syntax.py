"""Source files as tree-sitter trees, and the ways to read a tree that hold for every grammar.

Trees are walked from the top with a stack, so the depth of a user's code costs no recursion.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ast_grep_py import SgNode

MAX_BYTES = 2_000_000
_LONGEST_LINE = 2000
_SUFFIXES = {
    "python": "py pyi",
    "javascript": "js mjs cjs jsx",
    "typescript": "ts mts cts",
    "tsx": "tsx",
    "go": "go",
    "rust": "rs",
    "java": "java",
    "kotlin": "kt kts",
    "scala": "scala",
    "csharp": "cs",
    "c": "c h",
    "cpp": "cc cpp cxx hpp",
    "ruby": "rb",
    "php": "php",
    "swift": "swift",
    "lua": "lua",
    "elixir": "ex exs",
    "haskell": "hs",
    "bash": "sh bash bats",
    "html": "vue svelte",
}
_GRAMMARS = {suffix: grammar for grammar, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_DIALECTS = {"typescript": "javascript", "tsx": "javascript"}
# The parser takes only valid Unicode. Each undecodable byte stands as one private character, so offsets hold.
_UNDECODABLE = {0xDC00 + byte: 0xF700 + byte for byte in range(128, 256)}
_TEXT = re.compile(r"(\w+_)?string(_literal)?|char(acter)?_literal|rune_literal|regex|heredoc_body|jsx_text")
_NUMBER = re.compile(r"number|integer|float|(\w+_)?(int|integer|float|floating_point|number|real)_literal")
_DIRECTIVE = re.compile(r"go:(build|embed)|\+build|@ts-|@(jest|vitest)-environment|(?i:^//\s*(unordered )?output:)")
_ESCAPE = re.compile(r"\\(?:u\{(\w{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_QUOTED = re.compile(r"""\w*#*("{3}|'{3}|["'`])(.*)\1#*""", re.DOTALL)


class ParsedSource(NamedTuple):
    language: str  # TypeScript counts as "javascript".
    text: str  # The offsets of nodes index it.
    root: SgNode
    has_errors: bool


def is_code(path: str) -> bool:
    """Whether it is a source file of a language that has a grammar."""
    return bool(_grammar(path))


def language_of(path: str) -> str:
    grammar = _grammar(path)
    return _DIALECTS.get(grammar, grammar)


def _grammar(path: str) -> str:
    _, dot, suffix = path.rpartition(".")
    return _GRAMMARS.get(suffix, "") if dot else ""


def parse(path: str, content: bytes | None) -> ParsedSource | None:
    """None for what is not code, is binary or is over MAX_BYTES. An absent file parses as an empty one."""
    content = content or b""
    if not is_code(path) or len(content) > MAX_BYTES or b"\0" in content:
        return None
    return _parse(_grammar(path), content)


@lru_cache(maxsize=64)
def _parse(grammar: str, content: bytes) -> ParsedSource:
    from ast_grep_py import SgRoot

    text = content.decode(errors="surrogateescape")
    root = SgRoot(text if text.isascii() else text.translate(_UNDECODABLE), grammar).root()
    return ParsedSource(_DIALECTS.get(grammar, grammar), text, root, root.find(kind="ERROR") is not None)


def edited(source: ParsedSource, edits: Iterable[tuple[int, int, str]]) -> bytes:
    """The file with each range of offsets replaced. Of two ranges that overlap, the first counts."""
    parts, position = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        if start >= position:
            parts += [source.text[position:start], text]
            position = end
    return "".join([*parts, source.text[position:]]).encode(errors="surrogateescape")


def walk(node: SgNode, enter: Callable[[SgNode], bool] | None = None) -> Iterator[SgNode]:
    """The node and the named nodes inside it, in order. `enter` says which of the inner ones to look into."""
    yield node
    stack = node.named_children()[::-1]
    while stack:
        node = stack.pop()
        yield node
        if enter is None or enter(node):
            stack += node.named_children()[::-1]


def nodes_on(source: ParsedSource, lines: Iterable[int]) -> Iterator[SgNode]:
    """The named nodes that touch any of the lines, outer ones first. Minified lines are passed over."""
    written = source.text.split("\n")
    wanted = sorted(line - 1 for line in lines if line <= len(written) and len(written[line - 1]) <= _LONGEST_LINE)
    stack = source.root.named_children()[::-1] if wanted else []
    while stack:
        node = stack.pop()
        where = node.range()
        index = bisect_left(wanted, where.start.line)
        if index < len(wanted) and wanted[index] <= where.end.line:
            yield node
            if not is_string(node.kind()) and not is_comment(node):
                stack += node.named_children()[::-1]


def parts(node: SgNode | None) -> list[SgNode]:
    """Its named children, without comments."""
    return [child for child in node.named_children() if not is_comment(child)] if node else []


def field_text(node: SgNode, name: str) -> str:
    child = node.field(name)
    return child.text() if child else ""


def line_of(node: SgNode) -> int:
    return node.range().start.line + 1


def span(node: SgNode) -> tuple[int, int]:
    where = node.range()
    return where.start.index, where.end.index


def is_comment(node: SgNode) -> bool:
    return node.kind().endswith("comment")


@cache
def is_string(kind: str) -> bool:
    return kind != "concatenated_string" and bool(_TEXT.fullmatch(kind))


@cache
def is_number(kind: str) -> bool:
    return bool(_NUMBER.fullmatch(kind))


def string_value(node: SgNode) -> str:
    """A string literal without its quotes, and with its common escapes read."""
    quoted = _QUOTED.fullmatch(node.text())
    return _ESCAPE.sub(_unescaped, quoted[2]) if quoted else node.text()


def _unescaped(escape: re.Match[str]) -> str:
    digits = escape[1] or escape[2] or escape[3] or ""
    if re.fullmatch(r"[0-9a-fA-F]+", digits):
        return chr(int(digits, 16)).encode(errors="replace").decode()
    return {"n": "\n", "t": "\t", "r": "\r", "\n": ""}.get(escape[4], escape[4] or escape[0])


def literals(node: SgNode) -> Iterator[str]:
    """The values of the strings and numbers inside it."""
    for each in walk(node, lambda inner: not is_string(inner.kind())):
        if is_string(each.kind()):
            yield string_value(each)
        elif is_number(each.kind()):
            yield each.text()


def tokens(*nodes: SgNode, skip: Callable[[SgNode], bool] | None = None) -> tuple[str, ...]:
    """The code without its layout, and without comments other than those that a compiler or a test runner obeys."""
    found = []
    stack: list[SgNode | None] = list(reversed(nodes))
    while stack:
        node = stack.pop()
        if node is None:
            found.append("")  # The end of a block, which Python shows only by layout.
            continue
        kind = node.kind()
        if skip and skip(node):
            continue
        if kind.endswith("comment"):
            if _DIRECTIVE.search(node.text()):
                found.append(node.text().strip())
        elif node.is_leaf() or is_string(kind):
            if kind != "line_continuation":
                found.append(node.text().replace("\r\n", "\n"))
        else:
            if kind == "block":
                stack.append(None)
            stack += node.children()[::-1]
    return tuple(found)


def spelled(*nodes: SgNode) -> str:
    """The code on one line, to match patterns against: double quotes, and a space only between two words."""
    text = []
    previous = " "
    for token in filter(None, tokens(*nodes)):
        if token[0] == "'" == token[-1] and len(token) > 1:
            token = f'"{token[1:-1]}"'
        text.append(f" {token}" if _is_word(previous[-1]) and _is_word(token[0]) else token)
        previous = token
    return "".join(text)


def _is_word(character: str) -> bool:
    return character.isalnum() or character == "_"


def brief(code: str) -> str:
    """Code as a message quotes it."""
    text = " ".join(code[:1000].split())
    return f"`{text[:97]}...`" if len(text) > 100 else f"`{text}`"
