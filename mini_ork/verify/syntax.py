"""What `typecheck` does for a project with no checker: the changed files must still parse."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from mini_ork.verify.job import Job
from mini_ork.verify.report import CANNOT_START, Report, clip
from mini_ork.verify.toolchain import Toolchain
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
_EDIT_MARKER = re.compile(rb"(?m)^<{7} ")


def check_syntax(job: Job) -> Report:
    present = [path for path in job.changed if (job.head / path).is_file()]
    parsed = set(_parsed_together(job, present))
    errors = {path: _error(job, job.head, path, path in parsed) for path in present}
    if new := [error for path, error in errors.items() if error and not _error(job, job.base, path)]:
        return Report(Result.FAIL, "The patch has syntax errors:\n" + "\n".join(new))
    notes = ["The project has no type checker, so this was a syntax check only."]
    if unparsed := [path for path, error in errors.items() if error is None]:
        notes.append(f"No parser for {clip(', '.join(unparsed), 300)}: checked only for conflict markers.")
    return Report(Result.PASS, " ".join(notes), notes=tuple(notes))


def _parsed_together(job: Job, paths: Sequence[str]) -> Iterator[str]:
    """The Python files of each batch that parses, in one process. A batch has one folder, which chooses its Python."""
    folders: defaultdict[str, list[str]] = defaultdict(list)
    for path in (path for path in paths if Path(path).suffix == ".py"):
        folders[str(Path(path).parent)].append(path)
    for folder, files in folders.items():
        for batch in (files[start : start + _BATCH] for start in range(0, len(files), _BATCH)):
            line = f"{_PARSERS['.py']} {shlex.join(Path(path).name for path in batch)}"
            if not Toolchain(job.head, job.repo, folder).run(line).code:
                yield from batch


def _error(job: Job, checkout: Path, path: str, parses: bool = False) -> str | None:
    """Empty for a file that parses or is absent, and None where there is no parser for it."""
    file = checkout / path
    if not file.is_file():
        return ""
    if _EDIT_MARKER.search(file.read_bytes()):
        return f"{path}: holds a conflict marker (<<<<<<<)"
    if parses:
        return ""
    if not (parser := _PARSERS.get(file.suffix)):
        return None
    ran = Toolchain(checkout, job.repo, str(Path(path).parent)).run(f"{parser} {shlex.quote(str(file))}")
    if ran.code in CANNOT_START or _JSX in ran.output:
        return None
    return f"{path}:\n{clip(ran.output, 1500)}" if ran.code else ""
