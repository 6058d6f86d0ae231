"""The verifiers that a recipe names must be there."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from mini_ork import resources
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.verifiers import Reference, Verifiers
from mini_ork.config.findings import Finding, FindingsError
from mini_ork.config.suggest import suggestion
from mini_ork.config.verifiers import find_shared_verifier


def check(resolved: Resolved, home: Path | None) -> Iterator[Finding]:
    missing = list(_shared_verifiers(resolved.verifiers, resolved.recipe.folder, home))
    yield from missing or _verifier_names(resolved.verifiers)


def _shared_verifiers(verifiers: Verifiers, folder: Path, home: Path | None) -> Iterator[Finding]:
    """One finding a verifier, however many places name it."""
    outside = {ref.verifier.name: ref.at for ref in reversed(verifiers.references) if not ref.in_recipe}
    for name, at in outside.items():
        try:
            if find_shared_verifier(name, home):
                continue
        except FindingsError as error:
            yield from error.findings
            continue
        message = f'no verifier "{at.text}" is in the recipe, in the home or shipped'
        yield at.error("missing-verifier", message, _nearest(name, folder, home) or "create it, or correct the name")


def _nearest(name: str, folder: Path, home: Path | None) -> str | None:
    own = (stem for place in (folder, home) if place for stem in _stems(place / "verifiers"))
    return suggestion(name, sorted({*own, *_shipped_stems()} - {name}))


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
