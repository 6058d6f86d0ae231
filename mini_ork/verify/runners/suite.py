"""A project's test command: runs its steps in one sandbox, and gathers what each of them reports."""

import json
import os
import re
import shlex
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from weakref import WeakSet

from mini_ork.analysis.change import Change
from mini_ork.config.project import Task
from mini_ork.verify.runners import shell
from mini_ork.verify.runners.adapter import Adapter, AdapterInput, StepResults, TreeFiles, adapters, read_report
from mini_ork.verify.runners.junit_results import JUnit
from mini_ork.verify.runners.results import BEFORE_THE_TESTS, Kind, Selection, Status, SuiteResult, Test, is_inside
from mini_ork.verify.runners.steps import StepGroup, StepRole, SuiteStep, split_steps
from mini_ork.verify.sites import Ran, Site, Sites

_NUMBER = re.compile(r" \[no\. \d+\]$")


class Suite:
    """One test command. Its scripts are read from `files`, by default the base's."""

    def __init__(self, task: Task, change: Change, junit: str = "", files: TreeFiles | None = None) -> None:
        self.task, self._change, self._junit = task, change, junit
        self._files = (files or TreeFiles.of(change, change.base)).at(task.path)
        self._plan = split_steps(task.command, self._files)
        self.steps = list(self._plan.steps())
        self.fallback: Suite | None = None  # For a detected command whose runner turns out not to be installed.
        self._built: WeakSet[Site] = WeakSet()

    @property
    def name(self) -> str:
        return _located(self.task.command.strip(), self.task.path, ".")

    @property
    def key(self) -> str:
        return json.dumps([*self.task, self._junit, [step.line for step in self.steps]])

    @cached_property
    def scripts(self) -> set[str]:
        """The repository's files that the steps of no known kind name."""
        named = set()
        for step in (step for step in self.steps if step.role in (StepRole.OTHER, StepRole.SHELL)):
            words = [shell.unquoted(token.text) for token in shell.tokens(step.line)]
            words += ["GNUmakefile", "Makefile", "makefile"] if "make" in words else []
            named |= {os.path.normpath(f"{step.folder}/{word}") for word in words}
        return named & self._files.paths

    @cached_property
    def opaque_steps(self) -> set[str]:
        """The ids of the steps of no known kind. When one fails, nothing says what it left undone."""
        return {name for name, step in zip(self._ids, self.steps, strict=True) if step.role is StepRole.OTHER}

    def runs(self, path: str) -> bool:
        """Whether one of its runners is known to take files of that language."""
        return any(step.adapter and path.endswith(step.adapter.suffixes) for step in self.steps)

    def warm(self, sites: Sites, base_tree: str) -> None:
        """Fills an empty build cache from the base's code."""
        if any(
            step.adapter and step.adapter.cache and sites.caches.is_empty(step.adapter.cache) for step in self.steps
        ):
            with sites.at(base_tree) as site:
                self.run(site, Selection(tests=(), repeat=0), None)

    def run(
        self,
        site: Site,
        selection: Selection,
        limit: float | None,
        silence: float | None = None,
        *,
        env: Mapping[str, str] | None = None,
        writable: Sequence[Path] = (),
    ) -> SuiteResult:
        """`silence` ends the run as a time-out after so many seconds without output or results."""
        files = TreeFiles.of(self._change, site.tree)
        linters = {test.id for test in selection.tests or () if test.kind is Kind.LINT}
        only_linters = bool(linters) and len(linters) == len(selection.tests or ())
        narrowed = self._for_runners(selection, files)
        if narrowed is None:
            return SuiteResult({})
        with tempfile.TemporaryDirectory(prefix="mini-ork-reports-", ignore_cleanup_errors=True) as name:
            folder = Path(name).resolve()
            runs = [_StepRun(step, self._ids[n], folder / str(n)) for n, step in enumerate(self.steps)]
            last = max((n for n, run in enumerate(runs) if run.id in linters), default=0) if only_linters else len(runs)
            builds = runs[: self._build_steps]
            done = [run for run in builds if run.step.builds and site in self._built and not selection.is_whole]
            for run in runs[: last + 1]:
                if run not in done and _is_due(run, narrowed, linters, only_linters):
                    run.prepare(site, files.at(run.step.folder), narrowed, self._junit)
            ran = self._execute(site, runs, folder, limit, silence, env or {}, writable)
            for run in runs:
                run.read(site, ran)
        if all(run.ran and not run.code for run in builds if run.step.builds):
            self._built.add(site)
        return self._result(runs, ran, narrowed, site)

    @cached_property
    def _build_steps(self) -> int:
        """How many steps come before the first runner, if none of them does more than build or lint. Else 0."""
        before = list(takewhile(lambda step: step.role is not StepRole.RUNNER, self.steps))
        is_plain = all(step.builds or step.role is not StepRole.OTHER for step in before)
        return len(before) if is_plain and len(before) < len(self.steps) else 0

    @cached_property
    def _ids(self) -> list[str]:
        return list(_numbered(_located(step.line, step.folder, self.task.path) for step in self.steps))

    def _for_runners(self, selection: Selection, files: TreeFiles) -> Selection | None:
        """The selection as adapters get it. None if it names only files that the checkout lacks."""
        tests = selection.tests
        if tests is not None:
            if any(test.kind is Kind.STEP for test in tests):
                return Selection(seed=selection.seed)
            tests = [test._replace(id=_NUMBER.sub("", test.id)) for test in tests if test.kind is not Kind.LINT]
        present = [name for name in selection.files if _holds(files, name)]
        known = [TreeFiles.of(self._change, tree) for tree in (self._change.base, self._change.head)]
        # A file that is in no tree may be one that a step builds.
        built = any(
            not _holds(known[0], name) and not _holds(known[1], name) for name in {*selection.files} - {*present}
        )
        if built or "." in selection.files:
            return selection._replace(files=(), tests=tests)
        return selection._replace(files=present, tests=tests) if present or not selection.files else None

    def _execute(
        self,
        site: Site,
        runs: Sequence["_StepRun"],
        folder: Path,
        limit: float | None,
        silence: float | None,
        env: Mapping[str, str],
        writable: Sequence[Path],
    ) -> Ran:
        outputs = shlex.join(str(run.home / "output") for run in runs if run.line) or "/dev/null"
        script = f"{_bash(self._plan, iter(runs))}\ncode=$?\ncat {outputs} 2>/dev/null\nexit $code"
        caches = [path for run in runs for adapter in run.adapters for path in adapter.writable()]
        alive = _Activity(folder, silence).is_recent if silence else None
        return site.run(
            script, self.task.path, env=env, limit=limit, writable=[folder, *caches, *writable], alive=alive
        )

    def _result(self, runs: Sequence["_StepRun"], ran: Ran, selection: Selection, site: Site) -> SuiteResult:
        begun = [run for run in runs if run.ran]
        found = [test for run in runs for test in run.tests]
        code = next((run.code for run in begun if run.code), 0) if begun else ran.code
        problems = [problem for run in begun for problem in run.problems()]
        unreached = [run for run in runs if run.line and not run.ran]
        if unreached and not begun:
            problems.append("The command did not start.")
        elif any(run.step.role is StepRole.RUNNER for run in unreached) and not ran.timed_out:
            stopper = begun[-1]
            name = f"{stopper.id}{BEFORE_THE_TESTS}"
            found.append(Test(name, self.task.path, name, (Status.FAILED,), stopper.output, Kind.LOAD))
        elif self._junit and not found and not code and any(run.step.role is StepRole.OTHER for run in begun):
            problems.append(f"The command wrote no JUnit report with tests at {self._junit}.")
        found = [test._replace(id=site.plain(test.id), output=site.plain(test.output)) for test in found]
        found += [test for run in runs if (test := run.as_test(selection))]
        ids = _numbered(test.id for test in found)
        has_run = any(test.kind is Kind.TEST for test in found)
        return SuiteResult(
            {name: test._replace(id=name) for name, test in zip(ids, found, strict=True)},
            code,
            "\n".join(run.output for run in begun if run.output) if begun else ran.output,
            ran.seconds,
            ran.timed_out,
            problem=" ".join(dict.fromkeys(problems)),
            missing_tool="" if has_run else next(filter(None, (run.missing_tool() for run in begun)), ""),
            ran_whole=selection.is_whole or all(run.ran_whole for run in runs),
        )


class _StepRun:
    """One step in one run of the suite. Its output, exit code and reports go to the folder `home`."""

    def __init__(self, step: SuiteStep, name: str, home: Path) -> None:
        self.step, self.id, self.home = step, name, home
        self.line = ""  # Empty if the step is left out.
        self.adapters: list[Adapter] = []
        self.ran: Ran | None = None
        self.results: list[StepResults] = []
        self.ran_whole = False  # It did all that it does in a whole run.

    def prepare(self, site: Site, files: TreeFiles, selection: Selection, junit: str) -> None:
        step = self.step
        self.home.mkdir()

        def start(name: str) -> AdapterInput:
            reports, inputs = self.home / f"reports-{name}", self.home / f"inputs-{name}"
            reports.mkdir()
            inputs.mkdir()
            return AdapterInput(site, files, step.line, step.command, selection, reports, inputs)

        self.line = step.line
        if step.adapter or (junit and step.role is StepRole.OTHER):
            self.adapters = [step.adapter(start("runner")) if step.adapter else JUnit(start("junit"), junit)]
            self.line = self.adapters[0].line()
        elif step.role is StepRole.OTHER or (step.role is StepRole.SHELL and len(shell.split(step.line)[0]) > 0):
            self.adapters = [adapter(start(adapter.__name__)) for adapter in adapters() if adapter.hooks]
        elif step.role is StepRole.LINTER:
            self.adapters = [each(start(each.__name__)) for each in adapters() if each.hooks and each.cache]

    def bash(self) -> str:
        if not self.line:
            return ":"
        home = shlex.quote(str(self.home))
        variables = {name: value for adapter in self.adapters for name, value in adapter.environment().items()}
        if self.step.role is StepRole.SHELL:  # Variables before `eval` last only as long as it does.
            settings = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
            call = " ".join([*settings, "eval", shlex.quote(self.line)])
        else:
            given = self.adapters[0].start.site.environment(self.step.folder) if variables else {}
            exports = "".join(_export(name, value, given.get(name, "")) for name, value in variables.items())
            call = f"({exports}eval {shlex.quote(self.line)})"
        lines = [f"{call} >{home}/output 2>&1", f"mini_ork_code=$?; echo $mini_ork_code >{home}/code"]
        if self.step.role in (StepRole.OTHER, StepRole.SHELL):  # One that left reports is a runner, and no build.
            lines.append(f"[ $mini_ork_code = 0 ] || compgen -G {home}/'reports-*/*' >/dev/null || exit $mini_ork_code")
        return "\n".join(lines)

    def read(self, site: Site, whole: Ran) -> None:
        if not self.line or not os.path.lexists(self.home / "output"):
            return
        written = read_report(self.home, "code").strip()
        ended = bool(re.fullmatch(r"\d{1,3}", written))
        output = site.plain(read_report(self.home, "output"))
        self.ran = Ran(int(written) if ended else whole.code, output, whole.seconds, whole.timed_out and not ended)
        self.results = [adapter.parse(self.ran) for adapter in self.adapters]
        pairs = zip(self.adapters, self.results, strict=True)
        reporting = [results for adapter, results in pairs if self.step.adapter or adapter.start.report_names()]
        self.ran_whole = all(results.ran_whole for results in reporting)

    @property
    def tests(self) -> list[Test]:
        return [test for results in self.results for test in results.tests]

    @property
    def code(self) -> int:
        given = [each.code for each in self.results if each.code is not None]
        return given[0] if given else self.ran.code if self.ran else 0

    @property
    def output(self) -> str:
        given = [each.output for each in self.results if each.output is not None]
        return given[0] if given else self.ran.output if self.ran else ""

    def problems(self) -> Iterator[str]:
        yield from filter(None, (each.problem for each in self.results))
        has_own_code = self.step.command and not self.step.command.rest
        if has_own_code and not self.code and any({*test.attempts} == {Status.FAILED} for test in self.tests):
            yield f"`{self.step.line}` exited with 0 though it reported failures."

    def missing_tool(self) -> str:
        if given := next(filter(None, (each.missing_tool for each in self.results)), ""):
            return given
        if not self.code or self.step.role in (StepRole.LINTER, StepRole.THRESHOLD):
            return ""
        output = "\n".join([self.output, *(test.output for test in self.tests)])
        return ", ".join(sorted(Ran(self.code, output).lacks()))

    def as_test(self, selection: Selection) -> Test | None:
        kind = Kind.LINT if self.step.role is StepRole.LINTER else Kind.STEP
        # A failure that the runner's own retry made good explains no exit code.
        explained = any(attempt.is_red for test in self.tests for attempt in test.attempts[-selection.repeat :])
        in_part = not selection.is_whole and bool(self.tests) and not self.ran_whole
        if self.step.role is StepRole.SHELL and not self.code:
            return None
        if not self.ran or (self.code and (explained or in_part)):
            return Test(self.id, "", self.id, (Status.NOT_RUN,), kind=kind)
        if self.ran.timed_out:
            return Test(self.id, "", self.id, (Status.LOST,), self.output, kind)
        if self.code:
            return Test(self.id, "", self.id, (Status.FAILED,), self.output, kind)
        return Test(self.id, "", self.id, (Status.PASSED,), kind=kind)


class _Activity:
    """Watches the files in a folder grow."""

    def __init__(self, folder: Path, patience: float) -> None:
        self._folder, self._patience = folder, patience
        self._size, self._since = 0, time.monotonic()

    def is_recent(self) -> bool:
        size = 0
        for parent, _, names in os.walk(self._folder):
            with suppress(OSError):
                size += sum(Path(parent, name).lstat().st_size + 1 for name in names)
        if size != self._size:
            self._size, self._since = size, time.monotonic()
        return time.monotonic() - self._since < self._patience


def _is_due(run: _StepRun, selection: Selection, linters: set[str], only_linters: bool) -> bool:
    if run.step.role in (StepRole.LINTER, StepRole.THRESHOLD):
        return (selection.is_whole and selection.lint) or run.id in linters
    return not (only_linters and run.step.role is StepRole.RUNNER)


def _bash(group: StepGroup, runs: Iterator[_StepRun]) -> str:
    """A subshell that fails only where a step stops the line."""
    members = (
        f"{_bash(m, runs)}\n[ $? = 0 ] || exit 1" if isinstance(m, StepGroup) else next(runs).bash()
        for m in group.members
    )
    return "\n".join(["(", group.prelude, *members, ":", ")"])


def _export(name: str, value: str, given: str) -> str:
    """What an earlier step has exported stays. A list of options gets the adapter's after it."""
    ours = shlex.quote(value)
    otherwise = f' || export {name}="${name} "{ours}' if name.endswith(("OPTS", "OPTIONS", "FLAGS")) else ""
    untouched = f'[[ -z "${{{name}-}}" || "${name}" = {shlex.quote(given)} ]]'  # A sandbox removes some variables.
    return f"{untouched} && export {name}={ours}{otherwise}; "


def _holds(files: TreeFiles, name: str) -> bool:
    return name in files.paths or any(is_inside(path, name) for path in files.paths)


def _located(line: str, folder: str, usual: str) -> str:
    return line if folder == usual else f"{line} (in {folder})"


def _numbered(ids: Iterable[str]) -> Iterator[str]:
    """Tests that share an id are numbered, so that one cannot hide another."""
    seen: Counter[str] = Counter()
    for name in ids:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} [no. {seen[name]}]"
