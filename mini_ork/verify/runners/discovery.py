"""Finds the test suites that judge a change: from the kickoff, from project.yaml, or package by package."""

import posixpath
import re
from collections.abc import Callable, Sequence
from functools import cache

from mini_ork.analysis.change import Change
from mini_ork.config.project import Project, Task
from mini_ork.verify.runners import junit
from mini_ork.verify.runners.adapter import JAVASCRIPT, adapters
from mini_ork.verify.runners.files import Files
from mini_ork.verify.runners.scripts import package_scripts
from mini_ork.verify.runners.suite import Suite

Language = tuple[str, ...]  # The suffixes of its files.


def find_suites(change: Change, project: Project, test_command: str | None) -> tuple[list[Suite], list[Suite]]:
    """The suites of the changed packages, or all configured ones, and those of the project's other packages."""

    def suite(task: Task, files: Files) -> Suite:
        is_named = project.junit and junit.applies_to(project.junit, task.path)
        return Suite(task, change, project.junit if is_named else "", files)

    base = Files.of(change, change.base)
    if test_command and Task(".", test_command) not in project.test:
        return [Suite(Task(".", test_command), change)], []
    if tasks := [Task(".", test_command)] if test_command else project.test:
        return [suite(task, base) for task in tasks], []
    own = [suite(task, base) for task in find_tests(base, change.paths, change.is_test)]
    if not own:  # The change may bring the first tests, and has no say in how they are run.
        head = Files.of(change, change.head)
        own = [suite(task, head) for task in find_tests(head, change.paths, change.is_test, standard_only=True)]
    used = [language for language in _languages() if any(path.endswith(language) for path in change.paths)]
    related = [path for path in base.sources if any(map(path.endswith, used))]
    others = set(find_tests(base, related, change.is_test)) - {each.task for each in own}
    return own, [suite(task, base) for task in sorted(others)]


def find_tests(
    files: Files, paths: Sequence[str], is_test: Callable[[str], bool], *, standard_only: bool = False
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


@cache
def _languages() -> tuple[Language, ...]:
    return tuple(dict.fromkeys([JAVASCRIPT, *(adapter.suffixes for adapter in adapters() if adapter.suffixes)]))


def _command(package: Files, language: Language, standard_only: bool) -> str | None:
    if language == JAVASCRIPT and not standard_only:
        script = package_scripts(package).get("test", "")
        if script.strip() and "no test specified" not in script:
            return "npm test"
    found = (adapter.detect(package) for adapter in adapters() if adapter.suffixes == language)
    return next(filter(None, found), None)
