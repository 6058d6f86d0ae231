"""Recipes and config files get committed, so they hold the names of keys and never a key."""

import re
from collections.abc import Iterable, Iterator

from mini_ork.compiler.load import YamlValue
from mini_ork.compiler.resolve import Resolved
from mini_ork.config.document import KeyPath
from mini_ork.config.findings import Finding
from mini_ork.config.secrets import conceal, holds_key

_FIX = "keep the key in the environment, and give the variable's name in {}; if it was committed, revoke it"


def check_secrets(resolved: Resolved) -> Iterator[Finding]:
    for spec in resolved.recipe.nodes:
        for at in (spec.at["run"], *spec.at["env"].entries().values()):
            if at.text and holds_key(at.text, str(at.path[-1])):
                yield _finding(at, "env of config/project.yaml")


def literal_keys(at: YamlValue) -> Iterator[tuple[KeyPath, Finding]]:
    """Every value in a config file that looks like a key."""
    if at.path and at.text and (holds_key(at.text, str(at.path[-1])) or _misplaced(str(at.path[-1]), at.text)):
        yield at.path, _finding(at, "api_key_env" if at.source.name == "providers.yaml" else "env")
    for inner in (*at.items(), *at.entries().values()):
        yield from literal_keys(inner)


def concealed(findings: Iterable[Finding]) -> list[Finding]:
    """In file order, each once, and with no key in a message that quotes a value."""
    ordered = sorted(dict.fromkeys(findings), key=lambda finding: finding.span)
    return [finding._replace(message=conceal(finding.message), fix=conceal(finding.fix)) for finding in ordered]


def _misplaced(name: str, value: str) -> bool:
    """Under these names, whatever is not a variable is taken for a key."""
    if name == "api_key_env":
        return not re.fullmatch(r"\$?\{?[A-Za-z_]\w*\}?", value)
    return name == "api_key" and not value.startswith("$")


def _finding(at: YamlValue, instead: str) -> Finding:
    holder = next((step for step in reversed(at.path) if isinstance(step, str)), at.source.name)
    return at.error("literal-key", f'"{holder}" holds what looks like a key', _FIX.format(instead))
