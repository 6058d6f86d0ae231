"""Rules for verifiers: each one named exists, and a behavioural one has known operators and valid shell lines."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from mini_ork import resources
from mini_ork.compiler.load import RecipeFile, YamlValue
from mini_ork.compiler.resolve import Reference, Resolved, Verifiers
from mini_ork.compiler.rules.files import shell_finding
from mini_ork.compiler.rules.names import Hints
from mini_ork.compiler.rules.nodes import as_uncertain
from mini_ork.compiler.scripts import Extensions, shell_faults
from mini_ork.config.document import load_document
from mini_ork.config.findings import Finding, FindingsError, suggestion
from mini_ork.config.verifiers import find_shared_verifier
from mini_ork.registry import did_you_mean
from mini_ork.verify.equivalence import RULES


def check_verifiers(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    missing = list(_shared_verifiers(resolved.verifiers, resolved.recipe.folder, home))
    yield from missing or _verifier_names(resolved.verifiers)


def check_behaviour(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    hints = Hints()
    for file in dict.fromkeys(_contracts(resolved, home)):
        root = RecipeFile(file.name, file, load_document(file)).root
        checks = root["checks"].items()
        for each in checks:
            yield from _operator(each, resolved.extensions, hints)
        lines = [at for at in (root["service"]["start"], *(each["command"] for each in checks)) if at.text]
        faults = shell_faults([at.data for at in lines])
        yield from (shell_finding(at.span, faults[at.data]) for at in lines if at.data in faults)


def _shared_verifiers(verifiers: Verifiers, folder: Path, home: Path | None) -> Iterator[Finding]:
    """One finding a verifier, however many places name it."""
    outside = {ref.verifier.name: ref.at for ref in reversed(verifiers.references) if not ref.in_recipe}
    known = cache(lambda: _known_names(folder, home))
    for name, at in outside.items():
        try:
            if find_shared_verifier(name, home):
                continue
        except FindingsError as error:
            yield from error.findings
            continue
        message = f'no verifier "{at.text}" is in the recipe, in the home or shipped'
        nearest = suggestion(name, sorted(known() - {name}))
        yield at.error("missing-verifier", message, nearest or "create it, or correct the name")


def _known_names(folder: Path, home: Path | None) -> set[str]:
    own = (stem for place in (folder, home) if place for stem in _stems(place / "verifiers"))
    return {*own, *_shipped_stems()}


def _stems(place: Path) -> set[str]:
    return {file.stem for file in place.glob("[!_.]*")}


@cache
def _shipped_stems() -> set[str]:
    return _stems(resources.VERIFIERS)


def _verifier_names(verifiers: Verifiers) -> Iterator[Finding]:
    """Results and routes go by a verifier's name, so a name means one verifier."""
    first: dict[str, Reference] = {}
    for index, reference in enumerate(verifiers.references):
        name = reference.verifier.name
        earlier = first.setdefault(name, reference)
        if (earlier.verifier.script, earlier.in_recipe) != (reference.verifier.script, reference.in_recipe):
            message = f'"{reference.at.text}" and "{earlier.at.text}" are two verifiers with the name "{name}"'
            yield reference.at.error("duplicate-verifier", message, "rename one, or name the same one in both places")
        elif earlier is not reference and index < len(verifiers.chain):
            yield reference.at.error("duplicate-verifier", f'the contract lists "{name}" twice', "remove one")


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


def _operator(check: YamlValue, extensions: Extensions, hints: Hints) -> Iterator[Finding]:
    name = check.read("equivalence", "exact")
    if name in extensions.operators:
        return
    if name not in RULES:
        message, known = f'nothing registers the operator "{name}"', {*RULES, *extensions.operators}
        finding = hints.unknown(check["equivalence"], "unknown-operator", message, known, "register it in register.py")
        yield as_uncertain(finding) if extensions.partial else finding
        return
    for rule, at in check["rules"].entries().items():
        if rule not in RULES[name]:
            fix = did_you_mean(rule, RULES[name]) or 'set "equivalence", or remove it'
            yield Finding(at.key_span, "unknown-key", f'the operator "{name}" has no rule "{rule}"', fix)
