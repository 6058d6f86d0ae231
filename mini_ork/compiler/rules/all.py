"""Every family of rules, in one pass."""

from collections.abc import Iterator
from pathlib import Path

from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules import (
    behaviour,
    children,
    conditions,
    contract,
    flow,
    gates,
    names,
    nodes,
    paths,
    patterns,
    ports,
    prompts,
    rollback,
    scripts,
    secrets,
    unsupported,
    verifiers,
)
from mini_ork.config.findings import Finding

_OF_THE_YAML = (names, nodes, gates, flow, conditions, ports, paths, patterns, rollback, secrets, unsupported)


def check(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    for family in (*_OF_THE_YAML, prompts, scripts):
        yield from family.check(resolved)
    for family in (verifiers, behaviour, children, contract):
        yield from family.check(resolved, home)
