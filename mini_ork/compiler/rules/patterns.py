"""Regular expressions and globs that could not be used, or would match nothing."""

import re
import warnings
from collections.abc import Iterator

from mini_ork.compiler.gates import SCOPE
from mini_ork.compiler.part import Part
from mini_ork.compiler.resolve import Resolved
from mini_ork.config.findings import Finding

# The faulty part, the cause and the fix. Escaped characters are blanked out first.
_GLOB_FAULTS = (
    (r"\[(?=[^\]\[]*$)", "this [ is never closed", "add the ], or write [[] for the character"),
    (r"\\$", "the glob ends in a backslash", "separate folders with /"),
    (r"\{(?=[^{},]*,[^{}]*\})", "a glob has no {a,b} alternatives", "write one glob for each"),
    (r"(?<![^/ ,])\.\.(?![^/ ,])", "no path in the repository has .. in it", "start from the repository's root"),
)


def check(resolved: Resolved) -> Iterator[Finding]:
    task_class = resolved.recipe.files.task_class
    yield from (finding for at in task_class["matches"]["regex"].items() for finding in _regex(at))
    listed = (task_class["default_gates"], *(spec.at["gates"] for spec in resolved.recipe.nodes if spec.gates))
    scopes = (gate["condition"] for gates in listed for gate in gates.items() if gate["type"].text == SCOPE)
    yield from (finding for at in (*task_class["matches"]["path_globs"].items(), *scopes) for finding in _glob(at))


def _regex(at: Part) -> Iterator[Finding]:
    fix = "correct it, or put a backslash before a character that is meant as itself"
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(at.text or "")
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        finding = at.error("bad-regex", f"this is no regular expression: {getattr(error, 'msg', error)}", fix)
        yield finding._replace(span=at.span_at(getattr(error, "pos", None)))
    else:
        if at.text and "\b" in at.text:
            message = r"in double quotes, \b is a backspace and not a word boundary"
            yield at.error("bad-regex", message, "use 'single quotes'")


def _glob(at: Part) -> Iterator[Finding]:
    text = re.sub(r"\\.|\[[^\]\[]*\[?\]", lambda escape: "_" * len(escape[0]), at.text or "")
    for pattern, message, fix in _GLOB_FAULTS:
        if found := re.search(pattern, text):
            yield at.error("bad-glob", message, fix)._replace(span=at.span_at(found.start()))
            return
