"""The `typecheck` verifier: the project's checker on the head, less the errors that the base has too."""

import os
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from mini_ork.config.project import Task
from mini_ork.vcs.trees import edit_tree
from mini_ork.verify.checks.type_checkers import (
    CARGO_CHECK,
    GO_BUILD,
    NO_CHECKER,
    base_settings,
    detect_checkers,
    with_references,
    without_run_modules,
)
from mini_ork.verify.levels import Level, LevelStatus
from mini_ork.verify.report import CANNOT_START, EMPTY_PATCH, Place, Report, clip, combine
from mini_ork.verify.runners.adapter import TreeFiles
from mini_ork.verify.sites import Ran, Site
from mini_ork.verify.subject import Subject, moved_files, new_in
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
GAVE_UP = "(errors prevented further checking)"
UNBLOCK = "Mend the file that it names, or list its folder under `exclude` in mypy's settings."
_POSITION = re.compile(r"(?<=\w)(?::\d+)+\b|\(\d+,\d+\)|\bline \d+")
_LOCATED = re.compile(r"\.\w+(?::\d+|\(\d+,\d+\)|: error)")
_PLACE = re.compile(r"\s*(?:\./)?([^\s:(]+)[:(](\d+)[\d:,)]*[ -]*(.*)")
_ASIDE = re.compile(r"(?:: | - )(?:note|warning|information|help)\b")
_NO_FILES = re.compile(
    r"There are no \.py\[i\] files|Nothing to do\?!|\bin 0 source files|No source files found|matched no packages"
    r"|No [Pp]ython files (?:found|matched)|error TS1800[23]\b"
)
_CACHES = {"mypy": "MYPY_CACHE_DIR", "go": "GOCACHE", "cargo": "CARGO_TARGET_DIR"}
_COMPILED_BY = {GO_BUILD: re.compile(r"go test\b.* \./\.\.\.( .*)?"), CARGO_CHECK: re.compile(r"cargo test( --\S+)*")}
_UNTYPED = (".js", ".cjs", ".mjs", ".jsx")
_NONE_FOUND = "The project has no type checker, so this was a syntax check only."


def check_types(subject: Subject) -> Report:
    return _check(subject, optional=False)


def check_available(subject: Subject) -> Report:
    """For `mini-ork verify`: a checker that was only detected, and does not work, gives way to the syntax check."""
    return _check(subject._replace(runs_tests=True), optional=not subject.project.typecheck)


def check_base(subject: Subject, task: Task) -> Report:
    """For `mini-ork doctor`: whether the checker works on the base, so that new errors could be told from old ones."""
    with subject.sites.at(subject.change.base) as site:
        ran = _run(subject, site, task)
    if _is_clean(ran):
        return Report(Result.PASS, f"`{task.command}` finds no error")
    if trouble := _trouble(ran, ran):
        return Report(Result.UNVERIFIED, f"`{task.command}` {trouble.replace(' on the base either', '', 1)}")
    detail = f"`{task.command}` already finds errors; only new ones count"
    return Report(Result.PASS, detail, already_failing=(task.command,))


def check_syntax(subject: Subject, why: str = "This was a syntax check only.") -> Report:
    """What stands in where no checker runs: the changed files must still parse. `why` is the note that says so."""
    change = subject.change
    errors = _syntax_errors(subject, change.head, change.paths)
    old = _syntax_errors(subject, change.base, [path for path, error in errors.items() if error])
    if new := {path: error for path, error in errors.items() if error and not old.get(path)}:
        detail = "\n".join(["The patch has syntax errors:", *(f"{path}:\n{error}" for path, error in new.items())])
        return Report(Result.FAIL, detail, places=tuple(Place(path, 0, error) for path, error in new.items()))
    notes = [why]
    if unparsed := [path for path, error in errors.items() if error is None]:
        notes.append(f"No parser for {clip(', '.join(unparsed), 300)}: checked only for conflict markers.")
    return Report(Result.PASS, " ".join(notes), notes=tuple(notes))


def _syntax_errors(subject: Subject, tree: str, paths: Sequence[str]) -> dict[str, str | None]:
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


def _check(subject: Subject, optional: bool) -> Report:
    change = subject.change
    if not change.paths:
        return EMPTY_PATCH
    found = subject.project.typecheck or detect_checkers(TreeFiles.of(change, change.base), change.paths)
    tasks = [task for task in found if subject.project.typecheck or not _suite_compiles(subject, task)]
    if tasks:
        report = _with_both_settings(subject, tasks, optional)
    else:
        report = check_syntax(subject, "Compiling is left to the test suite." if found else _NONE_FOUND)
    refuted = {"executes": Level(LevelStatus.REFUTED, "The patch adds a syntax or type error.")}
    return report._replace(levels=refuted) if report.verdict is Result.FAIL else report


def _suite_compiles(subject: Subject, task: Task) -> bool:
    if not subject.runs_tests or task.command not in _COMPILED_BY:
        return False
    command = subject.kickoff.test_command
    configured = (Task(".", command),) if command else subject.project.test
    covering = (each for each in configured if each.path == task.path)
    return not configured or any(_COMPILED_BY[task.command].fullmatch(each.command) for each in covering)


def _with_both_settings(subject: Subject, tasks: Sequence[Task], optional: bool) -> Report:
    """A patch that changes the checker's settings must pass under the old ones as well as under its own."""
    change = subject.change
    report = _check_tree(subject, change.head, tasks, optional)
    restored = base_settings(change, tasks) if report.verdict is Result.PASS else {}
    if not restored:
        return report
    added = [path for path, content in restored.items() if content is None]
    written = {path: content for path, content in restored.items() if content is not None}
    tree = edit_tree(change.repository, change.head, (change.base, added), written)
    strict = _check_tree(subject, tree, tasks, optional)
    if strict.verdict is Result.PASS:
        return report
    why = f"The patch changes the checker's settings in {', '.join(restored)}. Under the base's settings:"
    return strict._replace(detail=f"{why}\n{strict.detail}")


def _check_tree(subject: Subject, tree: str, tasks: Sequence[Task], optional: bool) -> Report:
    with subject.sites.at(tree) as site:
        results = [_run_or_narrow(subject, site, task) for task in tasks]
    return combine([_compare_with_base(subject, task, ran, optional) for task, ran in results])


def _run_or_narrow(subject: Subject, site: Site, task: Task) -> tuple[Task, Ran]:
    """`mypy .` is only a guess. Where two folders hold modules of one name, those with changed sources are checked."""
    ran, change = _run(subject, site, task), subject.change
    if task.command != "mypy ." or subject.project.typecheck or "Duplicate module named" not in ran.output:
        return task, ran
    sources = (PurePosixPath(path) for path in change.paths if path.endswith(".py") and not change.is_test(path))
    tops = {path.relative_to(task.path).parts[0] for path in sources if path.is_relative_to(task.path)}
    on_base = {PurePosixPath(os.path.relpath(path, task.path)).parts[0] for path in change.files(change.base)}
    if not (folders := sorted(f"./{name}" for name in tops & on_base)):
        return task, ran
    narrowed = task._replace(command=shlex.join(["mypy", *folders]))
    return narrowed, _run(subject, site, narrowed)


def _run(subject: Subject, site: Site, task: Task) -> Ran:
    command = with_references(without_run_modules(task, site.path), TreeFiles.of(subject.change, site.tree)).command
    caches = {variable: str(site.cache(tool)) for tool, variable in _CACHES.items() if tool in command.split()}
    # Under mypy's `pretty`, where a message wraps depends on the length of its line number.
    env = {"MYPY_FORCE_TERMINAL_WIDTH": "100000", **caches}
    return site.run(command, task.path, env=env, limit=subject.limit)


def _compare_with_base(subject: Subject, task: Task, head: Ran, optional: bool) -> Report:
    name = f"`{task.command}`"
    if _is_clean(head):
        return Report(Result.PASS, "It is turned off." if task.command == "true" else f"{name} finds no error.")
    if head.timed_out:
        return Report(Result.UNVERIFIED, f"{name} did not end within {subject.limit:.0f} s.")
    with subject.sites.at(subject.change.base) as site:
        base = _run(subject, site, task)
    errors = _errors(head.output)
    if _is_clean(base):
        detail = f"{name} passed before the patch, and now says:\n{clip(head.output)}"
        return Report(Result.FAIL, detail, places=_places(task, errors))
    if head.code in CANNOT_START and optional:
        return check_syntax(subject, f"{name} is not installed, so this was a syntax check only.")
    if trouble := _trouble(head, base):
        if optional:
            return check_syntax(subject, f"{name} does not work on the base, so this was a syntax check only.")
        return Report(Result.UNVERIFIED, f"{name} {trouble}")
    new = _new_errors(moved_files(subject.change), _errors(base.output), errors)
    if new and not subject.project.typecheck and (optional or not _in_typed_source(subject, task, new)):
        note = f"{name} finds new errors, but the base fails it too and project.yaml does not name it: {new[0].strip()}"
        return Report(Result.PASS, note, notes=(note,))
    if new:
        detail = "\n".join([f"{name} finds errors that the base does not have:", *new])
        return Report(Result.FAIL, detail, places=_places(task, new))
    note = f"{name} finds no new error; {len(errors)} that the base has too do not count."
    return Report(Result.PASS, note, notes=(note,))


def _in_typed_source(subject: Subject, task: Task, errors: Sequence[str]) -> bool:
    """Settings that are kept for an editor often reach tests and plain JavaScript, which nobody holds to them."""
    files = [place.file for place in _places(task, errors)]
    return not files or any(not subject.change.is_test(file) and not file.endswith(_UNTYPED) for file in files)


def _is_clean(ran: Ran) -> bool:
    return ran.code == 0 and not _NO_FILES.search(ran.output)


def _trouble(head: Ran, base: Ran) -> str:
    """Why the errors of two failed runs cannot be compared, if they cannot."""
    if head.code in CANNOT_START:
        return f"does not work on the base either:\n{clip(head.output)}\n{NO_CHECKER}"
    if _NO_FILES.search(head.output):
        return f"checked no file:\n{clip(head.output)}\nSet `typecheck` in project.yaml to a command that does."
    if base.timed_out or not _errors(head.output) or "Traceback (most recent call last)" in head.output:
        return f"does not work on the base either:\n{clip(head.output)}"
    if GAVE_UP in base.output:
        return f"stops before it checks any type on the base:\n{clip(base.output)}\n{UNBLOCK}"
    return ""


def _errors(output: str) -> list[str]:
    return [line for line in output.splitlines() if _LOCATED.search(line) and not _ASIDE.search(line)]


def _places(task: Task, errors: Sequence[str]) -> tuple[Place, ...]:
    folder = "" if task.path == "." else f"{task.path}/"
    located = filter(None, map(_PLACE.fullmatch, errors))
    return tuple(Place(folder + each[1].removeprefix(folder), int(each[2]), each[3]) for each in located)


def _new_errors(moved: set[str], before: list[str], after: list[str]) -> list[str]:
    """Errors are counted by their words, so one keeps its identity when its line moves or its file is renamed."""

    def identity(line: str) -> str:
        file, _, words = _POSITION.sub("\0", line.strip()).partition("\0")
        return words if any(path == file or path.endswith(f"/{file}") for path in moved) else file + words

    return new_in(before, after, identity)
