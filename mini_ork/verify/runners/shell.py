"""Reads just enough of a shell line to split it into steps and to find the program that each one starts."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<blank>[ \t\r]+|\\\n|\#[^\n]*)
      | (?P<operator>&&|\|\||\d*[<>]+&?|&>+|\|&?|[;&()\n])
      | (?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|\$\((?:[^()]|\([^()]*\))*\)|\$\{[^}]*\}|\\.|[^\s;&|()<>'"`\\])+)
      | (?P<unreadable>.)""",
    re.VERBOSE | re.DOTALL,
)
_SEPARATORS = (";", "&", "\n")
_KEYWORDS = {"if", "for", "while", "until", "case", "select", "function", "{", "[[", "!"}
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
# Programs that start another, with the subcommands by which they do.
_LAUNCHERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("env", "cross-env", "dotenv", "time", "exec", "xvfb-run", "npx", "uvx", "nyc", "c8", "node"), ()),
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "coverage"), ("run",)),
    **dict.fromkeys(("npm", "bundle"), ("exec",)),
    **dict.fromkeys(("pnpm", "yarn"), ("exec", "run", "")),
}
_WITHOUT_VALUE = {"--", "-m", "-y", "--yes", "--no", "--no-install", "--frozen", "--locked", "--no-sync"}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class ShellCommand(NamedTuple):
    """One program's call. Every part is as it was typed, so that globs and variables still expand."""

    launcher: tuple[str, ...]  # Variables, and programs that start it: `CI=1 npx c8`, `uv run python -m`.
    executable: str
    arguments: tuple[str, ...]
    rest: str = ""  # Its redirections, and the pipeline that it feeds.

    @property
    def program(self) -> str:
        """Without folder, version or extension: `mocha` for node_modules/mocha/bin/mocha.js."""
        return _program(self.executable)

    @property
    def words(self) -> list[str]:
        """The arguments without their quotes."""
        return [unquoted(argument) for argument in self.arguments]

    @property
    def line(self) -> str:
        return " ".join([*self.launcher, self.executable, *self.arguments, self.rest]).strip()

    def adding(self, *words: str) -> "ShellCommand":
        """With these words, quoted, after its arguments."""
        return self._replace(arguments=(*self.arguments, *map(shlex.quote, words)))


def unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def tokens(line: str) -> list[Token]:
    matches = (match for match in _TOKEN.finditer(line) if match.lastgroup != "blank")
    return [Token(match.lastgroup or "", match[0], *match.span()) for match in matches]


def split(line: str) -> tuple[str, list[str]]:
    """What comes before the line's last `;`, and the parts between the `&&` after it.

    A line whose meaning the split could change is one part.
    """
    found = tokens(line.strip().rstrip(";") if not line.strip().endswith("\\;") else line.strip())
    line = line.strip()
    marks = list(_top_level_operators(found))
    firsts = {
        token.text
        for before, token in zip([None, *found], found, strict=False)
        if not before or before.kind == "operator"
    }
    if firsts & _KEYWORDS or any(token.kind == "unreadable" or token.text.startswith("<<") for token in found):
        return "", [line]
    start = max((mark.end for mark in marks if mark.text in _SEPARATORS), default=0)
    marks = [mark for mark in marks if mark.start >= start]
    if not found or start >= found[-1].end or (start and "set" in firsts) or any(mark.text == "||" for mark in marks):
        return "", [line]
    cuts = [mark for mark in marks if mark.text == "&&"]
    spans = zip([start, *(cut.end for cut in cuts)], [*(cut.start for cut in cuts), found[-1].end], strict=True)
    return line[:start], [line[begin:end].replace("\\\n", " ").strip() for begin, end in spans]


def _top_level_operators(found: Sequence[Token]) -> Iterator[Token]:
    depth, previous = 0, ""
    for token in found:
        if token.text == "\n" and previous in ("", "&&", "||", "|"):
            continue
        previous = token.text
        depth += {"(": 1, ")": -1}.get(token.text, 0)
        if token.kind == "operator" and depth == 0:
            yield token


def subshell(part: str) -> str | None:
    """The line inside, if the part is nothing but one pair of parentheses."""
    found = tokens(part)
    closing = list(_top_level_operators(found))[:1]
    return part[1:-1] if found and found[0].text == "(" and closing == found[-1:] else None


def readings(part: str) -> Iterator[ShellCommand]:
    """The calls that a simple command may be, outermost first: `npx c8 mocha` is one of npx, of c8 and of mocha.

    After a launcher's option, a word may be the program or the option's value, so the search goes on past it.
    """
    found = tokens(part)
    if any(token.kind == "unreadable" or token.text in ("&&", "||", "(", *_SEPARATORS) for token in found):
        return
    end = next((index for index, token in enumerate(found) if token.kind == "operator"), len(found))
    rest = part[found[end].start :].removeprefix("2>&1").strip() if end < len(found) else ""
    rest = f"2>&1 {rest}" if rest and found[end].text == "2>&" else rest
    words = [token.text for token in found[:end]]
    subcommands: tuple[str, ...] = ()
    for index, word in enumerate(words):
        if word.startswith("-") or ASSIGNMENT.match(word):
            continue
        if word in subcommands:
            subcommands = ()
            continue
        command = ShellCommand(tuple(words[:index]), word, tuple(words[index + 1 :]), rest)
        if not subcommands or "" in subcommands:
            yield command
            if command.program in _LAUNCHERS or command.program == "python":
                subcommands = _LAUNCHERS.get(command.program, ())
                continue
        if not may_be_value(command):
            return


def may_be_value(command: ShellCommand) -> bool:
    option = command.launcher[-1] if command.launcher else ""
    return option.startswith("-") and "=" not in option and option not in _WITHOUT_VALUE


def _program(executable: str) -> str:
    name = unquoted(executable).rpartition("/")[2].partition("@")[0]
    return "python" if re.fullmatch(r"(python|pypy)[\d.]*", name) else re.sub(r"\.(py|[cm]?js)$", "", name)
