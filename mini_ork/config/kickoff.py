"""A kickoff: free Markdown that says what to do, with optional YAML front matter."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.config.text import Source, normalise, read_text

_OPENING = re.compile(r"\s*^---[ \t]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$\n?", re.MULTILINE)
# Markdown may also open with a rule. Only a lower-case key, or one of ours however written, makes it front matter.
_SETTING = re.compile(r"""^[ \t]*\{?["']?([a-z][\w-]*["']? *:(?!//)|(?i:scope|test_command|relations) *[:=])""", re.M)


class Kickoff(NamedTuple):
    text: str  # The whole file.
    body: str  # Without the front matter.
    scope: tuple[str, ...] = ()
    test_command: str | None = None
    relations: tuple[Mapping[str, Any], ...] = ()
    outdated_tests: tuple[str, ...] = ()


def load_kickoff(file: Path) -> Kickoff:
    return parse_kickoff(read_text(file), file)


def parse_kickoff(text: str, file: Path) -> Kickoff:
    source = Source(text := normalise(text), file)
    if not (opening := _OPENING.match(text)):
        return Kickoff(text, text)
    start = opening.end()
    closing = _CLOSING.search(text, start)
    if closing is None and _SETTING.match(text[start:].lstrip()):
        fix = "add a line of --- after the last setting"
        raise source.error(start - 4, start - 1, "unclosed-front-matter", "the front matter is never closed", fix)
    if closing is None or not _SETTING.search(text, start, closing.start()):
        return Kickoff(text, text)
    data = _front_matter(text[start : closing.start()], file, source.line(start))
    scope = data.get("scope", ())
    globs = (scope,) if isinstance(scope, str) else tuple(scope)
    lists = (tuple(data.get(key, ())) for key in ("relations", "outdated_tests"))
    return Kickoff(text, text[closing.end() :], globs, data.get("test_command"), *lists)


def _front_matter(text: str, file: Path, first_line: int) -> Any:
    from mini_ork.config.document import parse_document
    from mini_ork.config.schema import require_schema

    return require_schema(parse_document(text, file, first_line), "kickoff").data
