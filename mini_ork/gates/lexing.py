"""Source code in any language as tokens, without comments or layout."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

SHELL = (".sh", ".bash", ".bats", ".zsh")
_CODE = re.compile(
    r"\.(py|[cm]?[jt]sx?|go|rs|java|kt|scala|cs|swift|rb|php|pl|lua|exs?|dart|c|h|cc|cpp|hpp|sh|bash|bats|zsh)$"
)
_SHEBANG = re.compile(r"#!.*\b(?:ba|z|da)?sh\b")
_PIECE = re.compile(r"\d+\.\d+|-(?:eq|ne|lt|le|gt|ge)\b|[\w$]+|[=!]==?|[<>]=|=>|->|&&|\|\||\+\+|--|<<|>>|\*\*|//|\S")
_NUMBER = re.compile(r"0[xX](_?[\da-fA-F])+|0[bB](_?[01])+|\d[\d_]*(\.\d+)?")
_QUOTED = re.compile(r"""(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`""")


class Sort(Enum):
    WORD = auto()
    NUMBER = auto()
    STRING = auto()
    SIGN = auto()


class Token(NamedTuple):
    sort: Sort
    text: str
    line: int
    start: int

    @property
    def value(self) -> str | float | None:
        if self.sort is Sort.STRING:
            return self.text[1:-1]
        if self.sort is not Sort.NUMBER:
            return None
        digits = self.text.replace("_", "")[:300]
        return int(digits, 0) if digits[1:2].lower() in ("x", "b") else float(digits) if "." in digits else int(digits)


def is_shell(path: str, text: str) -> bool:
    return path.endswith(SHELL) or bool(_SHEBANG.match(text))


def lex(path: str, text: str) -> list[Token]:
    """Pygments knows each language's comments and strings. The rest is cut the same way for all."""
    if not text or not (_CODE.search(path) or is_shell(path, text)):
        return []
    tokens, line, last = [], 1, 0
    for start, piece, quoted in _pieces(path, text):
        line, last = line + text.count("\n", last, start), start
        plain = Sort.NUMBER if _NUMBER.fullmatch(piece) else Sort.WORD if re.match(r"[\w$]", piece) else Sort.SIGN
        tokens.append(Token(Sort.STRING if quoted else plain, piece, line, start))
    return tokens


def _pieces(path: str, text: str) -> Iterator[tuple[int, str, bool]]:
    code, openings = _without_comments(path, text)
    position = 0
    while piece := _PIECE.search(code, position):
        quoted = _QUOTED.match(code, piece.start()) if piece.start() in openings else None
        yield piece.start(), (quoted or piece)[0], bool(quoted)
        position = (quoted or piece).end()


def _without_comments(path: str, text: str) -> tuple[str, set[int]]:
    """The text with comments and regular expressions blanked, and the places where a string may open."""
    from pygments.lexers import get_lexer_for_filename
    from pygments.token import Comment, String, is_token_subtype

    suffix = "sh" if is_shell(path, text) else re.sub(r"[cm]?([jt]s)x?$", r"\1", path.rpartition(".")[2])
    parts, openings, position = [], set(), 0
    for _, kind, piece in get_lexer_for_filename(f"any.{suffix}").get_tokens_unprocessed(text):
        idle = any(is_token_subtype(kind, each) for each in (Comment, String.Regex, String.Doc))
        blank = idle and kind is not Comment.Preproc
        parts.append(" " * len(piece) if blank else piece)
        if is_token_subtype(kind, String):
            openings.add(position)
        position += len(piece)
    return "".join(parts), openings


def spelled(tokens: Sequence[Token]) -> str:
    """One spelling for code that differs only in layout and quotes. Only words have spaces between them."""
    parts, wordy = [], False
    for token in tokens:
        word = token.sort in (Sort.WORD, Sort.NUMBER)
        parts.append(" " * (wordy and word) + (f'"{token.value}"' if token.sort is Sort.STRING else token.text))
        wordy = word
    return "".join(parts)


def statement_end(tokens: Sequence[Token], start: int, limit: int = 400) -> int:
    """Where what begins at `start` ends: at the line's end or a semicolon, once its brackets have closed."""
    depth, stop = 0, min(len(tokens), start + limit)
    for index in range(start, stop):
        token = tokens[index]
        broken = index > start and token.line > tokens[index - 1].line and token.text not in (".", "&&", "||")
        if depth == 0 and (broken or token.text in (";", ")", "]", "}")):
            return index
        depth += (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))
    return stop
