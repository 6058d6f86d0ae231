"""A behavioural verifier's operators must be registered and know their rules, and its shell lines must parse."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mini_ork.compiler.extensions import Extensions
from mini_ork.compiler.part import Part, Source
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.hints import Hints
from mini_ork.compiler.rules.nodes import in_doubt
from mini_ork.compiler.rules.scripts import shell_finding
from mini_ork.compiler.scripts import shell_faults
from mini_ork.config.document import load_document
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.verifiers import find_shared_verifier
from mini_ork.registry import did_you_mean
from mini_ork.verify.equivalence import RULES


def check(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    hints = Hints()
    for file in dict.fromkeys(_contracts(resolved, home)):
        root = Source(file.name, file, load_document(file)).root
        checks = root["checks"].items()
        for each in checks:
            yield from _operator(each, resolved.extensions, hints)
        lines = [at for at in (root["service"]["start"], *(each["command"] for each in checks)) if at.text]
        faults = shell_faults([at.data for at in lines])
        yield from (shell_finding(at.span, faults[at.data]) for at in lines if at.data in faults)


def _contracts(resolved: Resolved, home: Path | None) -> Iterator[Path]:
    home = home if home and (home / "verifiers").is_dir() else None
    for reference in resolved.verifiers.references:
        if "checks" in reference.verifier.settings:
            yield resolved.recipe.folder / reference.sources[0]
        elif not reference.in_recipe and home:
            with suppress(FindingsError):  # Reported where the verifier is looked for.
                found = find_shared_verifier(reference.verifier.name, home)
                if found and found[1] == home and "checks" in found[0].settings:
                    yield home / "verifiers" / f"{found[0].name}.yaml"


def _operator(check: Part, extensions: Extensions, hints: Hints) -> Iterator[Finding]:
    name = check.read("equivalence", "exact")
    if name in extensions.operators:
        return
    if name not in RULES:
        message, known = f'nothing registers the operator "{name}"', {*RULES, *extensions.operators}
        finding = hints.unknown(check["equivalence"], "unknown-operator", message, known, "register it in register.py")
        yield in_doubt(finding) if extensions.partial else finding
        return
    for rule, at in check["rules"].entries().items():
        if rule not in RULES[name]:
            fix = did_you_mean(rule, RULES[name]) or 'set "equivalence", or remove it'
            yield Finding(at.key_span, "unknown-key", f'the operator "{name}" has no rule "{rule}"', fix)
