"""The hunks that difflib gives without its junk heuristic. Its own search is cubic where lines repeat."""

from collections.abc import Iterator, Sequence

Hunk = tuple[int, int, int, int]  # Start and end among the old lines, then among the new.


def hunks(before: Sequence[str], after: Sequence[str]) -> list[Hunk]:
    """Each line becomes a character, so that `str.find` does the searching."""
    codes = {line: chr(number) for number, line in enumerate({*before, *after})}
    old, new = ("".join(map(codes.__getitem__, lines)) for lines in (before, after))
    return sorted(_unmatched(old, new))


def _unmatched(old: str, new: str) -> Iterator[Hunk]:
    parts = [((0, len(old), 0, len(new)), len(old))]
    while parts:
        part, most = parts.pop()
        old_start, old_end, start, end = part
        old_at, at, size = _longest(old, new, part, most)
        if size:
            parts += [((old_start, old_at, start, at), size), ((old_at + size, old_end, at + size, end), size)]
        elif old_start < old_end or start < end:
            yield part


def _longest(old: str, new: str, part: Hunk, most: int) -> tuple[int, int, int]:
    """The first of the longest common runs: where it lies on each side, and its length, which `most` bounds."""
    old_at, old_end, start, end = part
    best, size = (0, 0, 0), 0
    while size < most and old_at + size < old_end:
        if (at := new.find(old[old_at : old_at + size + 1], start, end)) < 0:
            old_at += 1
            continue
        while old_at + size < old_end and at + size < end and old[old_at + size] == new[at + size]:
            size += 1
        best = old_at, at, size
    return best
