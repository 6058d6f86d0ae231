"""Every family of rules, in one pass."""

from collections.abc import Iterator
from pathlib import Path

from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules import conditions, files, flow, names, nodes, paths, ports, rollback, unsupported
from mini_ork.config.findings import Finding


def check(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    for family in (names, nodes, flow, conditions, ports, paths, rollback, unsupported):
        yield from family.check(resolved)
    yield from files.check(resolved, home)
