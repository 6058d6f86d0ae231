"""Markdown as a tree of plain values, from which a page builds its own elements. No HTML is ever passed on."""

from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_DEEPEST = 18  # The parser drops what lies deeper than 20 levels, so such a text is shown as it was typed.
_LINKED = ("http://", "https://", "mailto:")


def markdown(text: str) -> list[Any]:
    """Each entry is a text, or `{"tag", "children"}` with an `href` for a link and a `start` for a numbered list.

    HTML in the text stays text. An image becomes a link, so that reading a document loads nothing.
    """
    tokens = _PARSER.parse(text.removeprefix("\ufeff"))
    if any(each.level > _DEEPEST for token in tokens for each in (token, *(token.children or ()))):
        return [{"tag": "pre", "children": [text]}]
    return _children(SyntaxTreeNode(tokens))


def _children(node: SyntaxTreeNode) -> list[Any]:
    return [entry for child in node.children for entry in _entries(child)]


def _entries(node: SyntaxTreeNode) -> list[Any]:
    match node.type:
        case "text":
            return [node.content] if node.content else []
        case "softbreak":
            return ["\n"]
        case "fence" | "code_block":
            return [{"tag": "pre", "children": [node.content]}]
        case "code_inline":
            return [{"tag": "code", "children": [node.content]}]
        case "link" | "image":
            address = str(node.attrs.get("href") or node.attrs.get("src") or "")
            label = _children(node) or [address]
            return [{"tag": "a", "href": address, "children": label}] if address.lower().startswith(_LINKED) else label
    if node.type == "inline" or node.hidden:  # The paragraphs of a tight list are hidden.
        return _children(node)
    return [{"tag": node.tag, "children": _children(node)} | _start(node)]


def _start(node: SyntaxTreeNode) -> dict[str, object]:
    return {"start": node.attrs["start"]} if "start" in node.attrs else {}
