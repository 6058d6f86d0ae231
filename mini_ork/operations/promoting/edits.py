"""The two edits that are proposed unasked. Each leaves every other byte of its file as it was."""

import copy
import json
import re
from collections.abc import Iterator
from pathlib import Path

from mini_ork.config.document import Document, parse_document
from mini_ork.config.findings import FindingsError
from mini_ork.runtime.prompts import section

QUOTED_CHARACTERS = 1_500
_BOM = "\ufeff"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_OPENS_PLACEHOLDER = re.compile(r"\{(?=\{? ?[A-Za-z][\w -]{0,62}\})")


def with_advice(prompt: bytes, title: str, advice: str, quoted: str) -> bytes:
    """`quoted` comes from runs: it is fenced, and the braces of anything like a placeholder are made full-width."""
    shown = "".join(each for each in quoted[:QUOTED_CHARACTERS] if each.isprintable() or each in "\n\t")
    text = _OPENS_PLACEHOLDER.sub("\N{FULLWIDTH LEFT CURLY BRACKET}", f"\n{section(title, shown)}\n\n{advice}\n")
    text = text if prompt.endswith(b"\n") else f"\n{text}"
    return prompt + text.replace("\n", "\r\n" if b"\r\n" in prompt else "\n").encode()


def with_lane(workflow: bytes, index: int, lane: str) -> bytes | None:
    """None where no edit in place changes that node alone, as when an anchor shares its lane with others."""
    file, text = Path("workflow.yaml"), workflow.decode()
    document = parse_document(text, file)
    wanted = copy.deepcopy(document.data)
    wanted["nodes"][index]["model_lane"] = lane
    for edited in _attempts(text, document, index, lane):
        try:
            if parse_document(edited, file).data == wanted:
                return edited.encode()
        except FindingsError:
            continue
    return None


def _attempts(text: str, document: Document, index: int, lane: str) -> Iterator[str]:
    node, newline = document.data["nodes"][index], "\r\n" if "\r\n" in text else "\n"
    for written in (lane, json.dumps(lane)):
        if "model_lane" in node:
            span = document.span("nodes", index, "model_lane")
            start, end = _offset(text, span.line, span.column), _offset(text, span.end_line, span.end_column)
            quote = text[start] if text[start] in "'\"" and written == lane else ""
            yield f"{text[:start]}{quote}{written}{quote}{text[end:]}"
        for span in (document.key_span("nodes", index, key) for key in reversed(node)):
            start = _offset(text, span.line, span.column)
            yield f"{text[:start]}model_lane: {written}{newline}{' ' * (span.column - 1)}{text[start:]}"
            yield f"{text[:start]}model_lane: {written}, {text[start:]}"


def _offset(text: str, line: int, column: int) -> int:
    before = _LINE.findall(text.removeprefix(_BOM))[: line - 1]
    return text.startswith(_BOM) + sum(map(len, before)) + column - 1
