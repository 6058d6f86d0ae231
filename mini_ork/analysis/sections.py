"""A file as ranges of lines that a reader would ask for: its symbols, and passages of the text between them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from mini_ork.analysis.outline import ItemRole, outline
from mini_ork.analysis.syntax import ParsedSource, field_text, line_of, parse, walk

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_PASSAGE_LINES = 40
_CALLABLE = re.compile(r"(\w+_)?(function|method)(_definition|_declaration)?")


class Section(NamedTuple):
    name: str  # With the class or suite around it. Empty for a passage.
    first: int
    last: int
    has_members: bool = False


def sections(path: str, text: str) -> list[Section]:
    source = parse(path, text.encode(errors="replace"))
    symbols = list(_symbols(source)) if source else []
    passages, line = [], 1
    end = text.removesuffix("\n").count("\n") + 2
    for first, last in [*sorted((each.first, each.last) for each in symbols if not each.has_members), (end, end)]:
        passages += [Section("", at, min(at + _PASSAGE_LINES, first) - 1) for at in range(line, first, _PASSAGE_LINES)]
        line = max(line, last + 1)
    return symbols + passages


def _symbols(source: ParsedSource) -> Iterator[Section]:
    items = outline(source)
    if not items:
        yield from _callables(source.root, "")
    parents = {item.parent for item in items if item.role is ItemRole.FUNCTION}
    for item in items:
        is_field = item.role is ItemRole.VALUE and item.parent is not None
        if item.role in (ItemRole.IMPORT, ItemRole.STATEMENT) or is_field or not item.names:
            continue
        name = ".".join([*item.scope[-1:], item.names[0]])
        is_class = "class" in (item.node.field("declaration") or item.node).kind() and not item.body
        methods = list(_callables(item.node, f"{name}.")) if is_class else []
        yield Section(name, line_of(item.nodes[0]), _last_line(item.node), bool(methods) or item in parents)
        yield from methods


def _callables(root: SgNode, prefix: str) -> Iterator[Section]:
    """For what an outline leaves out: the methods of a JavaScript class, and languages that have no reader."""
    for node in walk(root, lambda inner: not _CALLABLE.fullmatch(inner.kind())):
        if _CALLABLE.fullmatch(node.kind()):
            name = field_text(node, "name") or field_text(node, "declarator").partition("(")[0].strip("*& ")
            if name:
                yield Section(prefix + name, line_of(node), _last_line(node))


def _last_line(node: SgNode) -> int:
    return node.range().end.line + 1
