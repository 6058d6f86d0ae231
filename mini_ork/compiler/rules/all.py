"""Every family of rules, in one pass."""

from collections.abc import Iterator
from pathlib import Path

from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules import children, contract, flow, names, nodes, paths, prompts, scripts, secrets, verifiers
from mini_ork.config.findings import Finding

_OF_THE_RECIPE = (
    *(names.check, nodes.check, nodes.check_gates, flow.check, flow.check_conditions, flow.check_ports, paths.check),
    *(paths.check_patterns, contract.check_rollback, secrets.check, nodes.check_unsupported),
    *(prompts.check, scripts.check),
)
_WITH_THE_HOME = (verifiers.check, verifiers.check_behaviour, children.check, contract.check)


def check(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    for rules in _OF_THE_RECIPE:
        yield from rules(resolved)
    for rules_with_home in _WITH_THE_HOME:
        yield from rules_with_home(resolved, home)
