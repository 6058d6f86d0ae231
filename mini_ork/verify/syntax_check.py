"""What `typecheck` does where no checker runs: the changed files must still parse."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from mini_ork.verify.report import CANNOT_START, Place, Report, clip
from mini_ork.verify.sites import Site
from mini_ork.verify.subject import Subject
from mini_ork.workflow.outcome import Result

_COMPILE = "import sys; sys.tracebacklimit = 0; [compile(open(f, 'rb').read(), f, 'exec') for f in sys.argv[1:]]"
_BATCH = 50  # Files. Their names must fit in one argument.
_PARSERS = {
    ".py": f"python3 -I -S -c {shlex.quote(_COMPILE)}",  # The project's Python knows the project's grammar.
    **dict.fromkeys((".js", ".mjs", ".cjs"), "node --check"),
    ".sh": "bash -n",
    ".rb": "ruby -c",
    ".php": "php -l",
}
_JSX = "Unexpected token '<'"  # A bundler reads it in a .js file, and node does not.
_CONFLICT_MARKER = re.compile(rb"(?m)^<{7} ")


def check_syntax(subject: Subject, why: str = "This was a syntax check only.") -> Report:
    """`why` is the note that says why no checker ran."""
    change = subject.change
    errors = _errors(subject, change.head, change.paths)
    old = _errors(subject, change.base, [path for path, error in errors.items() if error])
    if new := {path: error for path, error in errors.items() if error and not old.get(path)}:
        detail = "\n".join(["The patch has syntax errors:", *(f"{path}:\n{error}" for path, error in new.items())])
        return Report(Result.FAIL, detail, places=tuple(Place(path, 0, error) for path, error in new.items()))
    notes = [why]
    if unparsed := [path for path, error in errors.items() if error is None]:
        notes.append(f"No parser for {clip(', '.join(unparsed), 300)}: checked only for conflict markers.")
    return Report(Result.PASS, " ".join(notes), notes=tuple(notes))


def _errors(subject: Subject, tree: str, paths: Sequence[str]) -> dict[str, str | None]:
    """For each of those files in the tree: empty if it parses, and None if there is no parser for it."""
    errors: dict[str, str | None] = {}
    for path in paths:
        content = subject.change.read(tree, path)
        if content is not None:
            errors[path] = "It holds a conflict marker (<<<<<<<)." if _CONFLICT_MARKER.search(content) else None
    if parsable := [path for path, error in errors.items() if not error and path.endswith(tuple(_PARSERS))]:
        with subject.sites.at(tree) as site:
            for batch in _batches(parsable):
                sound = len(batch) > 1 and _parse(site, batch, subject.limit) == ""
                errors |= {path: "" if sound else _parse(site, [path], subject.limit) for path in batch}
    return errors


def _batches(paths: Sequence[str]) -> Iterator[Sequence[str]]:
    """Python parses many files in one process. A batch has one folder, which chooses its Python."""
    folders: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        if path.endswith(".py"):
            folders[posixpath.dirname(path)].append(path)
        else:
            yield [path]
    for files in folders.values():
        yield from (files[start : start + _BATCH] for start in range(0, len(files), _BATCH))


def _parse(site: Site, paths: Sequence[str], limit: float) -> str | None:
    parser = _PARSERS["." + paths[0].rpartition(".")[2]]
    names = shlex.join(f"./{posixpath.basename(path)}" for path in paths)
    ran = site.run(f"{parser} {names}", posixpath.dirname(paths[0]) or ".", limit=limit)
    if ran.code in CANNOT_START or _JSX in ran.output:
        return None
    return (clip(ran.output, 1500) or f"Its parser exited {ran.code}.") if ran.code else ""
