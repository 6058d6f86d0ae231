"""A kickoff: free Markdown that says what to do, with optional YAML front matter."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.config.text import SourceText, normalise, read_text
from mini_ork.workflow.plan import EMPTY

_OPENING = re.compile(r"\s*^---[ \t]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$\n?", re.MULTILINE)
# Markdown may also open with a rule. Only a lower-case key, or one of ours however written, makes it front matter.
_SETTING = re.compile(r"""^[ \t]*\{?["']?([a-z][\w-]*["']? *:(?!//)|(?i:scope|test_command|relations) *[:=])""", re.M)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# For finding front matter that would not be read: lines that people put around it, and lines that it is made of.
_DELIMITER = re.compile(r"[ \ufeff\u200b\xa0]{0,3}([-+]{2,}|[\u2013\u2014][-\u2013\u2014]*) ?(ya?ml|toml)?\s*(#.*)?")
_OUR_KEY = re.compile(r"""\s*\{?["']?(scope|test_command|relations|outdated_tests|parameters)["']? *[:=]""")
_DATA_LINE = re.compile(r"""$|[\s#\[\]{}]|- |["']?[\w-]+["']? *[:=]""")
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")


class Kickoff(NamedTuple):
    text: str  # The whole file.
    body: str  # Without the front matter.
    scope: tuple[str, ...] = ()
    test_command: str | None = None
    relations: tuple[Mapping[str, Any], ...] = ()
    outdated_tests: tuple[str, ...] = ()
    parameters: Mapping[str, Any] = EMPTY
    allow_comments_only: bool = False


NO_KICKOFF = Kickoff("", "")  # For a recipe with parameters, which needs none.


def load_kickoff(file: Path) -> Kickoff:
    return parse_kickoff(read_text(file), file)


def parse_kickoff(text: str, file: Path) -> Kickoff:
    """A kickoff from a person. Settings that would be taken for prose are an error, since one may be a `scope`."""
    text = normalise(text)
    source = SourceText(text, file)
    if byte := _SURROGATE.search(text):
        raise source.error(*byte.span(), "bad-encoding", "the kickoff is not UTF-8", "give it as UTF-8")
    kickoff = stored_kickoff(text, file)
    if unread := _unread_setting(kickoff.body):
        start = len(kickoff.text) - len(kickoff.body)
        message = "this looks like front matter, but would be read as part of the task"
        fix = "put all settings first in the kickoff, as YAML between two lines of ---; put an example in a code fence"
        raise source.error(start + unread[0], start + unread[1], "misplaced-front-matter", message, fix)
    return kickoff


def _unread_setting(body: str) -> tuple[int, int] | None:
    """The offsets of a line that sets one of our keys, in a block of data that a delimiter opens or closes."""
    offset, fence = 0, ""
    in_block, opened, setting = True, False, None  # The first block needs no opening line.
    for line in body.split("\n"):
        marks = _FENCE.match(line)
        if fence:
            fence = "" if marks and marks[1].startswith(fence) else fence
        elif _DELIMITER.fullmatch(line.lstrip() if in_block and not opened else line):
            in_block = opened = True
        elif marks or not _DATA_LINE.match(line):
            in_block, setting, fence = False, None, marks[1] if marks else ""
        elif in_block and not setting and _OUR_KEY.match(line):
            setting = (offset, offset + len(line))
        if setting and opened:
            return setting
        offset += len(line) + 1
    return None


def stored_kickoff(text: str, file: Path = Path("kickoff.md")) -> Kickoff:
    """A kickoff that a run already has, or that the engine has put together. Its body may hold anything."""
    text = normalise(text)
    source = SourceText(text, file)
    if not (opening := _OPENING.match(text)):
        return Kickoff(text, text)
    start = opening.end()
    closing = _CLOSING.search(text, start)
    if closing is None and _SETTING.match(text[start:].lstrip()):
        fix = "add a line of --- after the last setting"
        raise source.error(start - 4, start - 1, "unclosed-front-matter", "the front matter is never closed", fix)
    if closing is None or not _SETTING.search(text, start, closing.start()):
        return Kickoff(text, text)
    data, raw = _front_matter(text[start : closing.start()], file, source.line(start))
    scope = data.get("scope", ())
    return Kickoff(
        text=text,
        body=text[closing.end() :],
        scope=(scope,) if isinstance(scope, str) else tuple(scope),
        test_command=data.get("test_command"),
        relations=tuple(data.get("relations", ())),
        outdated_tests=tuple(data.get("outdated_tests", ())),
        parameters=raw.get("parameters") or EMPTY,
        allow_comments_only=data.get("allow_comments_only", False),
    )


def _front_matter(text: str, file: Path, first_line: int) -> tuple[Any, Any]:
    """The settings without their nulls, and with them."""
    from mini_ork.config.document import parse_document
    from mini_ork.config.schema import require_schema

    document = require_schema(parse_document(text, file, first_line), "kickoff")
    return document.data, document.raw


def outside_scope(paths: list[str], globs: Iterable[str]) -> list[str]:
    from pathspec import GitIgnoreSpec

    allowed = GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in globs)
    return [path for path in paths if not allowed.match_file(path)]
