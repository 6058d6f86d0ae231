"""A prompt must be there and readable, and its placeholders ones that get filled in."""

import os
import posixpath
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from mini_ork.compiler.load import is_file
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.names import Hints
from mini_ork.config.findings import Finding, FindingsError, Severity, sure_match
from mini_ork.config.text import Source, read_text

# A prompt must be there and readable, and its placeholders ones that get filled in.

_KICKOFF, _RUN_DIR = "{{KICKOFF_CONTENT}}", "${MINI_ORK_RUN_DIR}"
_BRACED = re.compile(r"(?:\{\{|\$?\{) ?([A-Za-z][\w -]{0,60}?) ?\}\}?")


def check(resolved: Resolved) -> Iterator[Finding]:
    folder, hints = resolved.recipe.folder, Hints()
    for prompt, at in resolved.prompts.items():
        if not is_file(folder / prompt):
            yield at.error("missing-prompt", f"the recipe has no {at.text}", hints.file(prompt, folder))
            continue
        try:
            yield from _placeholders(Source(read_text(folder / prompt), folder / prompt))
        except FindingsError as error:
            yield from error.findings


def _placeholders(source: Source) -> Iterator[Finding]:
    seen = set()
    for found in _BRACED.finditer(source.text):
        written, name = found[0], found[1]
        if written.startswith((_KICKOFF, _RUN_DIR)):
            continue
        if meant := _meant(name):
            span, message = source.span(*found.span()), f"nothing fills in {written}"
            yield Finding(span, "unknown-placeholder", message, f"did you mean {meant}?", replacement=meant)
        elif re.fullmatch(r"\{\{[A-Z][A-Z0-9_]+\}\}", written) and name not in seen:
            seen.add(name)
            message = f"nothing fills in {written}, so the model reads it as it stands"
            fix = f"only {_KICKOFF} and {_RUN_DIR} are filled in; other nodes' outputs arrive through edges"
            yield Finding(source.span(*found.span()), "unknown-placeholder", message, fix, Severity.WARNING)


@cache
def _meant(name: str) -> str | None:
    if name.upper().replace("_", "") == "MINIORKRUNDIR":  # No nearer than that: MINI_ORK_RUN_ID is a real variable.
        return _RUN_DIR
    return _KICKOFF if name[0] in "Kk" and sure_match(name, ["KICKOFF_CONTENT"]) else None


# Whether a prompt or a script speaks of a file, and so may be what writes it.


class Mentions:
    """The files are read only when asked, which a recipe whose nodes declare their outputs never does."""

    def __init__(self, resolved: Resolved, home: Path | None) -> None:
        self._resolved = resolved
        self._home = home

    def lack(self, path: str) -> bool:
        """False too where a node or a file cannot be read: that has its own finding, and may be the cause."""
        return self._text is not None and posixpath.basename(path) not in self._text

    @cached_property
    def _text(self) -> str | None:
        recipe = self._resolved.recipe
        if not recipe.whole or any(spec.at.faulty for spec in recipe.nodes):
            return None
        try:
            return "\n".join((*self._inline(), *map(read_text, set(self._files()))))
        except FindingsError:
            return None

    def _inline(self) -> Iterator[str]:
        for spec in self._resolved.recipe.nodes:
            yield f"{spec.node.run or ''} {list(spec.node.env.values())} {spec.node.extra}"
        yield from (reference.verifier.command or "" for reference in self._resolved.verifiers.references)

    def _files(self) -> Iterator[Path]:
        resolved, folder = self._resolved, self._resolved.recipe.folder
        yield from (folder / prompt for prompt in resolved.prompts)
        yield from (folder / ref.verifier.script for ref in resolved.verifiers.references if ref.verifier.script)
        for place in (folder, *([self._home / "verifiers"] if self._home else [])):
            yield from (file for file in _scripts_below(place) if file != folder / "run.py")


def _scripts_below(folder: Path) -> Iterator[Path]:
    """A script that the recipe names may hand the work to another."""
    for parent, inner, names in os.walk(folder):
        inner[:] = [name for name in inner if not name.startswith(".") and name != "node_modules"]
        yield from filter(is_file, (Path(parent, name) for name in names if name.endswith((".py", ".sh"))))
