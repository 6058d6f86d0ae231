"""Maven, through the JUnit reports of Surefire and Failsafe."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from mini_ork.verify.runners import jvm
from mini_ork.verify.runners.adapter import Adapter, Results
from mini_ork.verify.runners.files import Files
from mini_ork.verify.runners.junit import Case, read_junit
from mini_ork.verify.runners.results import Status, Test
from mini_ork.verify.runners.shell import Command
from mini_ork.verify.sites import Ran

_TESTING = {"test", "package", "integration-test", "verify", "install", "surefire:test"}
_OPTIONS = (
    *("--batch-mode", "--fail-at-end", "-Dmaven.test.failure.ignore=true", "-Dmaven.build.cache.enabled=false"),
    *("-Dsurefire.skipAfterFailureCount=0", "-Dfailsafe.skipAfterFailureCount=0"),
)
_FAILING_FAST = {"-ff", "--fail-fast", "-fn", "--fail-never", "-q", "--quiet"}
_TOTALS = re.compile(
    r"^(?:\[\w+\] )?Tests run: (\d+), Failures: \d+, Errors: \d+, Skipped: \d+(?:, Flakes: \d+)?$", re.MULTILINE
)
_CRASH = re.compile(
    r"^\[ERROR\] .*(?:The forked VM terminated|There was a timeout|There was an error in the forked process)",
    re.MULTILINE,
)
_CRASHED = re.compile(r"^\[ERROR\] Crashed tests:\n((?:\[ERROR\] [\w.$]+\n)+)", re.MULTILINE)
_NOT_COMPILED = re.compile(r"^\[ERROR\] Failed to execute goal \S+:(?:testCompile|test-compile|compile) ", re.MULTILINE)
_UNRESOLVED = re.compile(r"^\[ERROR\] .*(?:could not be resolved|Could not resolve|Non-resolvable).*", re.MULTILINE)
_SKIPPED_MODULE = re.compile(r"^\[INFO\] (.+?) \.* ?SKIPPED$", re.MULTILINE)


class Maven(Adapter):
    suffixes = jvm.SUFFIXES

    @classmethod
    def detect(cls, files: Files) -> str | None:
        """A build of several modules is one suite."""
        if not files.has("pom.xml") or _is_module(files) or not jvm.has_tests(files):
            return None
        return "./mvnw test" if files.has("mvnw") else "mvn test"

    @classmethod
    def recognises(cls, command: Command, files: Files) -> bool:
        skips = any(re.fullmatch(r"-D(skipTests|maven\.test\.skip)(=true)?", word) for word in command.words)
        is_maven = command.program in ("mvn", "mvnw") and not command.rest
        return is_maven and not skips and bool(_TESTING.intersection(command.words))

    def line(self) -> str:
        start = self.start
        assert start.command
        arguments = tuple(word for word in start.command.arguments if word not in _FAILING_FAST)
        command = start.command._replace(arguments=(*arguments, jvm.OFFLINE)).adding(*_OPTIONS)
        if self._classes:
            lenient = ("-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false")
            command = command.adding(f"-Dtest={','.join(self._classes)}", *lenient)
        reports, began = shlex.quote(str(start.reports)), shlex.quote(str(start.inputs / "began"))
        # Maven trusts a class that is younger than its source, and keeps those whose source is gone.
        return f"""if [ "$(cat target/mini-ork-tree 2>/dev/null)" != {start.site.tree} ]; then
  find . -name pom.xml -execdir rm -rf target/{{classes,test-classes,maven-status,generated-{{,test-}}sources}} \\;
  mkdir -p target; echo {start.site.tree} >target/mini-ork-tree
fi
: >{began}
{jvm.INDEX_SOURCES} >{reports}/sources
{command.line}
code=$? count=0
find . -type f -name 'TEST-*.xml' -newer {began} ! -path '*classes/*' | LC_ALL=C sort | tee {reports}/files |
  while IFS= read -r file; do cp -- "$file" {reports}/$((count++)).xml; done
exit $code"""

    @cached_property
    def _classes(self) -> list[str]:
        """`-Dtest` would replace the command's own choice, and hand Failsafe's tests to Surefire."""
        assert self.start.command
        words = self.start.command.words
        has_choice = any(word.startswith("-Dtest=") for word in words)
        reaches_failsafe = {"integration-test", "verify", "install"}.intersection(words)
        return [] if has_choice or reaches_failsafe else jvm.selected_classes(self.start.selection)

    def parse(self, ran: Ran) -> Results:
        start = self.start
        sources = jvm.Sources(start.folder, start.read("sources"))
        tests: list[Test] = []
        problems = []
        for number, file in enumerate(start.read("files").splitlines()):
            cases, problem = read_junit([start.read(f"{number}.xml")])
            module = posixpath.normpath(file.rpartition("/target/")[0])
            tests += [self._test(case, module, sources) for case in cases]
            problems.append(problem)
        counted = sum(map(int, _TOTALS.findall(ran.output)))
        if _CRASH.search(ran.output):
            problems.append("The JVM that ran the tests ended early.")
            tests += _crashed(ran.output, sources, start.folder)
        elif counted > len(tests):
            problems.append(f"Maven counts {counted} tests, and its reports have {len(tests)}.")
        elif _NOT_COMPILED.search(ran.output):
            errors = (line for line in ran.output.splitlines() if not line.startswith(("[INFO]", "[WARNING]")))
            tests.append(jvm.not_compiled(start.folder, "\n".join(errors)))
        elif ran.code and (skipped := _SKIPPED_MODULE.search(ran.output)):
            problems.append(f"The module {skipped[1]} was not tested.")
        unresolved = _UNRESOLVED.search(ran.output) if ran.code else None
        # Maven was told to go on after failures, so that every module is tested.
        code = ran.code or int(any(set(test.attempts) == {Status.FAILED} for test in tests))
        problem = next(filter(None, problems), "")
        return Results(tests, problem, unresolved[0] if unresolved else "", not self._classes, code)

    def _test(self, case: Case, module: str, sources: jvm.Sources) -> Test:
        folder, owner = self.start.path(module), case.classname
        if not sources.file_of(owner, folder) and case.suites and sources.file_of(case.suites[-1], folder):
            owner = f"{case.suites[-1]}${owner}"  # Surefire gave the class's display name.
        return sources.test("" if module == "." else module, folder, owner, case.name, case.attempts, case.output)


def _crashed(output: str, sources: jvm.Sources, folder: str) -> Iterator[Test]:
    """A class whose JVM died leaves no report, so not even the names of its tests are known."""
    owners = {word for lines in _CRASHED.findall(output) for word in lines.split() if word != "[ERROR]"}
    for owner in sorted(owners):
        yield sources.test("", folder, owner, "", (Status.FAILED,), "The JVM ended while this class's tests ran.")


def _is_module(files: Files) -> bool:
    for depth in range(1, len(PurePosixPath(files.folder).parts) + 1):
        parent = files.at("../" * depth)
        modules = re.findall(r"<module>\s*([^<]*?)(?:/pom\.xml)?\s*</module>", parent.text("pom.xml"))
        if files.folder in map(parent.path, modules):
            return True
    return False
