"""Gradle, through the events that guest/results.gradle records."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from mini_ork.verify.environment import GUEST
from mini_ork.verify.runners import jvm
from mini_ork.verify.runners.adapter import Adapter, Results
from mini_ork.verify.runners.files import Files
from mini_ork.verify.runners.results import Status, Test
from mini_ork.verify.runners.shell import Command
from mini_ork.verify.sites import Ran

_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_BUILDS = ("build.gradle", "build.gradle.kts")
_TESTING = re.compile(r"(?:[\w.-]*:)*(?:check|build|\w*[tT]ests?)")
_OPTIONS = ("--no-daemon", "--continue", "--console=plain", "-Dorg.gradle.configuration-cache=false")
_DROPPED = {"--daemon", "--fail-fast", "--configuration-cache"}
_STATUSES = {"SUCCESS": Status.PASSED, "FAILURE": Status.FAILED, "SKIPPED": Status.SKIPPED}
_CRASH = re.compile(r"^> .*(?:Process 'Gradle Test Executor|Test process encountered|Could not complete)", re.MULTILINE)
_NOT_COMPILED = re.compile(r"^Execution failed for task '\S*:compile\w+'", re.MULTILINE)
_UNRESOLVED = re.compile(r"No cached version .*|Plugin \[id: .* was not found|java\.net\.UnknownHostException.*")
# Gradle writes to its home folder, so it gets one of its own, and only reads what the user's has downloaded.
_OWN_HOME = """if [ -n "$MINI_ORK_SANDBOX" ]; then
  downloads=${GRADLE_USER_HOME:-$HOME/.gradle}
  export GRADLE_USER_HOME=$MINI_ORK_GRADLE_HOME
  [ -d "$downloads/caches/modules-2" ] && export GRADLE_RO_DEP_CACHE=$downloads/caches
  name=$(sed -n 's|^distributionUrl=.*/\\(.*\\)\\.zip.*|\\1|p' gradle/wrapper/gradle-wrapper.properties 2>/dev/null)
  copy=$GRADLE_USER_HOME/wrapper/dists/$name
  [ -z "$name" ] || [ -d "$copy" ] || { mkdir -p "${copy%/*}"; cp -RL "$downloads/wrapper/dists/$name" "$copy"; }
fi"""


class Gradle(Adapter):
    suffixes = jvm.SUFFIXES
    cache = "gradle"

    @classmethod
    def detect(cls, files: Files) -> str | None:
        """A build of several projects is one suite."""
        above = (files.at("../" * depth) for depth in range(1, len(PurePosixPath(files.folder).parts) + 1))
        is_root = files.has(*_SETTINGS) or (files.has(*_BUILDS) and not any(each.has(*_SETTINGS) for each in above))
        if not is_root or not jvm.has_tests(files):
            return None
        return "./gradlew test" if files.has("gradlew") else "gradle test"

    @classmethod
    def recognises(cls, command: Command, files: Files) -> bool:
        words = command.words
        tasks = (word for before, word in zip(["", *words], words, strict=False) if before != "-x")
        return command.program in ("gradle", "gradlew") and not command.rest and any(map(_TESTING.fullmatch, tasks))

    def environment(self) -> Mapping[str, str]:
        return {
            "MINI_ORK_GRADLE_HOME": str(self.start.site.cache(self.cache)),
            "MINI_ORK_GRADLE_EVENTS": str(self.start.reports / "events"),
            "MINI_ORK_GRADLE_CLASSES": ",".join(self._classes),
        }

    def line(self) -> str:
        start = self.start
        assert start.command
        arguments = tuple(word for word in start.command.arguments if word not in _DROPPED)
        command = start.command._replace(arguments=(*arguments, jvm.OFFLINE))
        command = command.adding(*_OPTIONS, "--init-script", str(GUEST / "results.gradle"))
        if start.warming:
            command = command.adding("--dry-run")
        return f"{_OWN_HOME}\n{jvm.INDEX_SOURCES} >{shlex.quote(str(start.reports / 'sources'))}\n{command.line}"

    @cached_property
    def _classes(self) -> list[str]:
        return jvm.selected_classes(self.start.selection)

    def parse(self, ran: Ran) -> Results:
        start = self.start
        sources = jvm.Sources(start.folder, start.read("sources"))
        tests: list[Test] = []
        running: dict[str, Test] = {}
        totals: Counter[str] = Counter()
        ended: Counter[str] = Counter()
        for event in _events(start.read("events")):
            task = event.get("task", "")
            if "total" in event:
                totals[task] += int(event["total"]) if event["total"].isdecimal() else 0
                continue
            test = self._test(event, sources)
            if event.get("result") == "STARTED":
                running[event.get("key", "")] = test
            else:
                running.pop(event.get("key", ""), None)
                tests.append(test)
                ended[task] += 1
        tests = jvm.merged([*tests, *running.values()])
        if _NOT_COMPILED.search(ran.output):
            tests.append(jvm.not_compiled(start.folder, ran.output))
        problem = ""
        if running or _CRASH.search(ran.output):
            problem = "The JVM that ran the tests ended early."
        elif +totals != ended:
            problem = f"Gradle counts {totals.total()} tests, and reported {ended.total()}."
        unresolved = _UNRESOLVED.search(ran.output) if ran.code else None
        return Results(tests, problem, unresolved[0] if unresolved else "", ran_whole=not self._classes)

    def _test(self, event: Mapping[str, str], sources: jvm.Sources) -> Test:
        task, module = event.get("task", ""), self.start.path(event.get("folder", "."))
        attempts = (_STATUSES.get(event.get("result", ""), Status.LOST),)
        group = "" if task == ":test" else task
        return sources.test(
            group, module, event.get("owner", ""), event.get("name", ""), attempts, event.get("output", "")
        )


def _events(text: str) -> Iterator[dict[str, str]]:
    for line in text.split("\n"):
        with suppress(ValueError, AttributeError):
            yield {key: str(value) for key, value in json.loads(line).items()}
