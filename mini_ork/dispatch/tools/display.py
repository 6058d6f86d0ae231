"""What the tools show a model. Results are sent again on every turn, so each is small unless more is asked for."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

OUTPUT_CHARACTERS = 24_000  # The most that a call can ask for.
USUAL_CHARACTERS = 4_000
CONTEXT_LINES = 2
_ROOM = OUTPUT_CHARACTERS - 200  # Leaves space for a closing note.
_SHORT_FILE = 8_000
_PAGE_LINES = 100
_FIRST_LINES = 20
_LINE_CHARACTERS = 2000
_MATCH_CHARACTERS = 200
_MODIFIER = r"(?:export|default|pub(?:\(\w+\))?|public|protected|private|static|abstract|final|async)"
_DEFINITION = re.compile(
    rf"(?: {{0,4}}|\t)(?:{_MODIFIER} )*(?:def|class|function\*?|func|fn|interface|struct|enum|impl|trait|module)"
    r"(?: \([^)]*\))?[ <][\w$][^(={]*"
    rf"|(?:{_MODIFIER} )*(?:const|type) [\w$]+"
    rf"|(?: {{2,4}}|\t)(?:{_MODIFIER} )+[^(=;]+(?=\()"
    r"|(?: {2}| {4}|\t)(?!(?:if|for|while|switch|catch)\b)[\w$]+(?=\([^()]*\)[^()]*\{$)"
    r"| {0,2}(?:describe|test|it)\([\"'`][^\"'`]*."
)
_HEADING = re.compile(r"#{1,3} .*")


class FileMatches(NamedTuple):
    """The lines of one file that a search found."""

    name: str
    lines: Sequence[str]
    found: Sequence[int]  # Indexes into `lines`.


def clipped(text: str, room: int = OUTPUT_CHARACTERS, advice: str = "") -> str:
    """The text without its middle, so that a command's first error and its summary both stay."""
    if len(text) <= room:
        return text
    half = max(1, room // 2)
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out{advice} ...]\n{text[-half:]}"


def show_file(name: str, lines: Sequence[str], start: int | None, count: int | None) -> str:
    """The range that was asked for. Without one, a short file whole, and a long one's outline and first lines."""
    advice = f"The file has {len(lines)} lines: read on with `start` and `lines`."
    if start is None and count is None:
        return _overview(name, lines, advice)
    first = max(1, int(start or 1)) - 1
    end = first + max(1, int(count or _PAGE_LINES))
    shown = _bounded(_numbered(lines, first, end), advice, _ROOM)
    if not shown:
        return f"It has {len(lines)} lines."
    return f"{shown}\n[{advice}]" if count is None and end < len(lines) and not shown.endswith(f"{advice}]") else shown


def show_names(names: Sequence[str]) -> str:
    """The names. When they are too many, the deepest folders are given as counts."""
    shown = list(names)
    depth = max((name.count("/") for name in names), default=0)
    shallowest = min((name.count("/") for name in names), default=0) + 1
    while depth >= shallowest and _size(shown) > USUAL_CHARACTERS:
        folders = Counter("/".join(name.split("/")[:depth]) for name in names if name.count("/") >= depth)
        files = (name for name in names if name.count("/") < depth)
        shown = sorted([*files, *(f"{folder}/ ({count} files)" for folder, count in folders.items())])
        depth -= 1
    return _bounded(shown, "Give a narrower glob.", USUAL_CHARACTERS) or "No file matches."


def show_matches(files: Sequence[FileMatches], context: int | None) -> str:
    """Matches under their file's name. Unless `context` is given, the fullest form that is still small."""
    if not files:
        return "No line matches."
    if context is not None:
        return _bounded(_grouped(files, max(0, int(context)), None), "Give a narrower pattern or glob.", _ROOM)
    advice = "Narrow the pattern or glob, or give `context` to see all."
    for around, most in ((CONTEXT_LINES, None), (0, None), (0, 8), (0, 3), (0, 1)):
        if _size(shown := list(_grouped(files, around, most))) <= USUAL_CHARACTERS:
            return "\n".join([*shown, f"[{advice}]"] if most else shown)
    return _bounded(_grouped(files, 0, 0), advice, USUAL_CHARACTERS)


def show_change(lines: Sequence[str], first: int, count: int) -> str:
    """Where `count` new lines meet their neighbours. The model wrote the lines between, so they are left out."""
    end = first + count
    if count <= 3:
        return "\n".join(_numbered(lines, first - 1, end + 1, _MATCH_CHARACTERS))
    edges = (_numbered(lines, at - 1, at + 1, _MATCH_CHARACTERS) for at in (first, end))
    return "\n...\n".join("\n".join(edge) for edge in edges)


def show_nearest(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """The passage that is most like `wanted`, or nothing."""
    if (start := nearest(lines, wanted)) is None:
        return ""
    passage = _numbered(lines, start - 1, start + len(wanted) + 1)
    return f" The nearest match:\n{_bounded(passage, 'Read on from there.', USUAL_CHARACTERS)}"


def nearest(lines: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The index at which `wanted` shares most text with `lines`, whatever the indentation."""
    from difflib import get_close_matches

    have = [line.strip()[:_MATCH_CHARACTERS] for line in lines]
    offsets = {line.strip()[:_MATCH_CHARACTERS]: at for at, line in enumerate(wanted) if line.strip()}
    if not offsets:
        return None
    longest = max(offsets, key=len)
    for close in get_close_matches(longest, set(have), n=1, cutoff=0.5):
        offsets.setdefault(close, offsets[longest])
    votes: Counter[int] = Counter()
    for at, line in enumerate(have):
        if line in offsets:
            votes[max(0, at - offsets[line])] += len(line)
    return votes.most_common(1)[0][0] if votes else None


def _overview(name: str, lines: Sequence[str], advice: str) -> str:
    if _size(lines) <= _SHORT_FILE:
        return "\n".join(_numbered(lines, 0, len(lines), _SHORT_FILE)) or "It has 0 lines."
    pattern = _HEADING if name.endswith((".md", ".mdx")) else _DEFINITION
    found = ((at, pattern.match(line[:_MATCH_CHARACTERS])) for at, line in enumerate(lines, 1) if at > _FIRST_LINES)
    entries = [(at, match[0].rstrip(": ")[:80]) for at, match in found if match]
    if not entries:
        return _bounded(_numbered(lines, 0, len(lines)), advice, _SHORT_FILE)
    outline = [f"{at} {' ' * text[0].isspace()}{text.strip()}" for at, text in entries]
    if _size(outline) > _SHORT_FILE:
        outline = [f"{at} {text}" for at, text in entries if not text[0].isspace()] or outline
    first = "\n".join(_numbered(lines, 0, _FIRST_LINES, _MATCH_CHARACTERS))
    return f"{first}\n[{advice} Its outline:]\n{_bounded(outline, 'Use search.', _SHORT_FILE)}"


def _grouped(files: Sequence[FileMatches], context: int, most: int | None) -> Iterator[str]:
    """As `grep --heading` prints: `N:` before a match, `N-` before a line near one. `most` is for each file."""
    for name, lines, found in files:
        chosen, matches, done = found[:most], set(found), 0
        yield name if len(chosen) == len(found) else f"{name} ({len(found)} matches)"
        for match in chosen:
            start, end = max(done, match - context), min(len(lines), match + context + 1)
            if context and done and start > done:
                yield "--"
            for at in range(start, end):
                yield f"{at + 1}{':' if at in matches else '-'}{_shortened(lines[at], _MATCH_CHARACTERS)}"
            done = end


def _numbered(lines: Sequence[str], start: int, end: int, width: int = _LINE_CHARACTERS) -> Iterator[str]:
    return (f"{at + 1}\t{_shortened(lines[at], width)}" for at in range(max(0, start), min(end, len(lines))))


def _shortened(line: str, width: int) -> str:
    return line if len(line) <= width else f"{line[:width]} [...]"


def _size(lines: Iterable[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def _bounded(lines: Iterable[str], advice: str, room: int) -> str:
    kept: list[str] = []
    for line in lines:
        room -= len(line) + 1
        if room < 0:
            return "\n".join([*kept, f"[There is more. {advice}]"])
        kept.append(line)
    return "\n".join(kept)
