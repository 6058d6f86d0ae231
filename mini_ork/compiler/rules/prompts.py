"""A prompt must be there and readable, and its placeholders ones that get filled in."""

import re
from collections.abc import Iterator
from functools import cache

from mini_ork.compiler.paths import is_file
from mini_ork.compiler.resolve import Resolved
from mini_ork.compiler.rules.hints import Hints
from mini_ork.config.findings import Finding, FindingsError, Severity
from mini_ork.config.suggest import sure_match
from mini_ork.config.text import Source, read_text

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
