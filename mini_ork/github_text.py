"""Other people's words in Markdown and commit messages, written so that GitHub shows them and acts on none."""

import re
import textwrap

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$!#]")
_AUTOLINK = re.compile(r"(://|\bwww\.)(?=\w)")
# The first part of a mention, of a reference to an issue, and of an instruction to skip CI. A backslash stops none.
_ACTIVE = re.compile(
    r"(?<![a-z0-9])@(?=\w)|(#|\bGH-|/issues/|/pull/)(?=\d)|\[(?=(skip\s+(ci|actions)|(ci|actions)\s+skip|no\s+ci)\])",
    re.IGNORECASE | re.ASCII,
)
_UNSEEN = "\N{ZERO WIDTH SPACE}"
_COMMIT_WIDTH = 72


def defused(text: str, gap: str = " ") -> str:
    """The text with a gap inside each mention and reference, so that it notifies nobody and closes no issue."""
    return _ACTIVE.sub(lambda found: found[0] + gap, text)


def commit_paragraph(text: str) -> str:
    """The text as one wrapped paragraph of a commit's message."""
    plain = defused("".join(filter(str.isprintable, text)))
    return textwrap.fill(plain, _COMMIT_WIDTH, break_long_words=False, break_on_hyphens=False)


def inline(text: str) -> str:
    """Markdown that shows the text on one line."""
    line = _AUTOLINK.sub(rf"\1{_UNSEEN}", defused(_shown(" ".join(text.split())), _UNSEEN))
    return _MARKUP.sub(r"\\\g<0>", line)


def fenced(text: str, language: str = "text") -> str:
    """A code block that the text cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{_shown(text)}\n{fence}"


def quoted(text: str) -> str:
    """A code block for a pull request's description. A squash merge can make that a commit message, fences and all."""
    return fenced(defused(text, _UNSEEN))


def _shown(text: str) -> str:
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n"))
