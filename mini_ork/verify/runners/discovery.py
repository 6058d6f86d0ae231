"""Finds the test suites that judge a change: from the kickoff, from project.yaml, or package by package."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from mini_ork.analysis.change import Change
from mini_ork.config.project import Project, Task
from mini_ork.verify.runners import junit_results
from mini_ork.verify.runners.adapter import JAVASCRIPT, TreeFiles, adapters
from mini_ork.verify.runners.results import SuiteResult
from mini_ork.verify.runners.steps import StepRole, package_scripts
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.sites import Site

Language = tuple[str, ...]  # The suffixes of its files.
_PROSE = (".md", ".rst")


def find_suites(
    change: Change, project: Project, test_command: str | None, paths: Sequence[str] = ()
) -> tuple[list[Suite], list[Suite]]:
    """The suites of the changed packages, or all configured ones, and those of the project's other packages.

    `paths` stand in for the changed files.
    """
    paths = paths or change.paths

    def report(task: Task) -> str:
        return project.junit if project.junit and junit_results.applies_to(project.junit, task.path) else ""

    def suites(tasks: Iterable[Task]) -> list[Suite]:
        return [suite for task in tasks for suite in _suites_for(task, change, report(task))]

    base = TreeFiles.of(change, change.base)
    if test_command and Task(".", test_command) not in project.test:
        return _suites_for(Task(".", test_command), change, ""), []
    if tasks := [Task(".", test_command)] if test_command else project.test:
        return suites(tasks), []
    own = suites(find_tests(base, paths, change.is_test))
    if not own:  # The change may bring the first tests, and has no say in how they are run.
        head = TreeFiles.of(change, change.head)
        first = find_tests(head, paths, change.is_test, standard_only=True)
        own = [Suite(task, change, report(task), head) for task in first]
    used = [language for language in _languages() if any(path.endswith(language) for path in paths)]
    related = [path for path in base.sources if any(map(path.endswith, used))]
    data = [path for path in paths if not any(map(path.endswith, (*used, _PROSE)))]
    others = {task for group in (related, data) for task in find_tests(base, group, change.is_test)}
    other = suites(sorted(others - {each.task for each in own}))
    for suite in (*own, *other):
        suite.fallback = _fallback(suite, change, base.at(suite.task.path))
    return own, other


def _fallback(suite: Suite, change: Change, package: TreeFiles) -> Suite | None:
    commands = (step.adapter.fallback(package) for step in suite.steps if step.adapter)
    command = next((each for each in commands if each and each != suite.task.command), None)
    return Suite(suite.task._replace(command=command), change) if command and len(suite.steps) == 1 else None


def find_tests(
    files: TreeFiles, paths: Sequence[str], is_test: Callable[[str], bool], *, standard_only: bool = False
) -> list[Task]:
    """The test commands of the packages that hold `paths`. Given every file, those of the whole project.

    Each path takes the nearest folder above it that has a command for its language. `standard_only` passes over the
    project's own scripts.
    """

    @cache
    def nearest(folder: str, languages: tuple[Language, ...]) -> tuple[Task, ...]:
        commands = []
        if folder == "." or not is_test(f"{folder}/file"):  # A package among the tests is a fixture.
            package = files.at(folder)
            commands = [command for each in languages if (command := _command(package, each, standard_only))]
            if not commands and not standard_only and re.search(r"(?m)^test\s*:(?!=)", package.text("Makefile")):
                commands = ["make test"]
        if commands or folder == ".":
            return tuple(Task(folder, command) for command in commands)
        return nearest(posixpath.dirname(folder) or ".", languages)

    known = [(path, (language,)) for path in paths for language in _languages() if path.endswith(language)]
    any_language = [(path, _languages()) for path in paths]
    wanted = {(posixpath.dirname(path) or ".", languages) for path, languages in known or any_language}
    return sorted({task for folder, languages in wanted for task in nearest(folder, languages)})


class _EditedScripts(Suite):
    """A command whose package scripts the change edits. The base runs its own, and any other tree the head's."""

    def __init__(self, task: Task, change: Change, junit_results: str) -> None:
        super().__init__(task, change, junit_results, TreeFiles.of(change, change.head))
        self.on_base = Suite(task, change, junit_results)

    @property
    def key(self) -> str:
        return self.on_base.key  # Only the base's results are kept.

    def run(self, site: Site, *args: Any, **options: Any) -> SuiteResult:
        run = self.on_base.run if site.tree == self._change.base else super().run
        return run(site, *args, **options)


def _suites_for(task: Task, change: Change, junit_results: str) -> list[Suite]:
    """The suites for a task. A fresh clone runs the head's scripts, so those count.

    The base's count too if the change drops a step that gives only an exit code: no list of tests would show the loss.
    """
    if not any(posixpath.basename(path) == "package.json" for path in change.paths):
        return [Suite(task, change, junit_results)]
    edited = _EditedScripts(task, change, junit_results)
    old, new = ([(step.line, step.folder) for step in each.steps] for each in (edited.on_base, edited))
    if old == new:
        return [edited.on_base]
    dropped = [step for step in edited.on_base.steps if (step.line, step.folder) not in new]
    return [edited] if all(step.role is StepRole.RUNNER for step in dropped) else [edited.on_base, edited]


@cache
def _languages() -> tuple[Language, ...]:
    return tuple(dict.fromkeys([JAVASCRIPT, *(adapter.suffixes for adapter in adapters() if adapter.suffixes)]))


def _command(package: TreeFiles, language: Language, standard_only: bool) -> str | None:
    if language == JAVASCRIPT and not standard_only:
        script = package_scripts(package).get("test", "")
        if script.strip() and "no test specified" not in script:
            return "npm test"
    found = (adapter.detect(package) for adapter in adapters() if adapter.suffixes == language)
    return next(filter(None, found), None)
