"""What can be reached in a graph of names."""

from collections.abc import Iterable, Mapping


def reachable(starts: Iterable[str], children: Mapping[str, Iterable[str]]) -> set[str]:
    seen = set(starts)
    pending = list(seen)
    while pending:
        fresh = set(children[pending.pop()]) - seen
        seen |= fresh
        pending.extend(fresh)
    return seen
