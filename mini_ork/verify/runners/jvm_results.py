"""Runs Maven and Gradle and parses their results. Both name and select tests by their class."""

import json
import posixpath
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from mini_ork.verify.environment import GUEST
from mini_ork.verify.runners.adapter import MOST_SELECTED, Adapter, StepResults, TreeFiles
from mini_ork.verify.runners.junit_results import Case, read_junit
from mini_ork.verify.runners.results import Kind, Selection, Status, Test, not_compiled
from mini_ork.verify.runners.shell import ShellCommand
from mini_ork.verify.sites import Ran

_SUFFIXES = (".java", ".kt", ".groovy", ".scala")
_OFFLINE = "${MINI_ORK_SANDBOX:+--offline}"  # In a sandbox, the folders of downloaded packages are read-only.
# Prints `file:word` for each class, parent class and method in test sources, for `Sources`.
_INDEX_SOURCES = (
    r"find . -name .git -prune -o -type f -ipath '*test*' "
    r"\( -name '*.java' -o -name '*.kt' -o -name '*.groovy' -o -name '*.scala' \) "
    r"-exec grep -HoE '\b(class|extends|implements|interface|void) +[[:alnum:]_.$]+' {} +"
)
_CLASS = re.compile(r"[\w.]+")
_METHOD = re.compile(r"[^(\[{]*")
_WHOLE_CLASS = ("", "initializationError", "executionError", "classMethod")
_MAVEN_TESTING = {"test", "package", "integration-test", "verify", "install", "surefire:test"}
_MAVEN_OPTIONS = (
    *("--batch-mode", "--fail-at-end", "-Dmaven.test.failure.ignore=true", "-Dmaven.build.cache.enabled=false"),
    *("-Dsurefire.skipAfterFailureCount=0", "-Dfailsafe.skipAfterFailureCount=0"),
)
_MAVEN_DROPPED = {"-ff", "--fail-fast", "-fn", "--fail-never", "-q", "--quiet"}
_MAVEN_TOTALS = re.compile(
    r"^(?:\[\w+\] )?Tests run: (\d+), Failures: \d+, Errors: \d+, Skipped: \d+(?:, Flakes: \d+)?$", re.MULTILINE
)
_MAVEN_CRASH = re.compile(
    r"^\[ERROR\] .*(?:The forked VM terminated|There was a timeout|There was an error in the forked process)",
    re.MULTILINE,
)
_MAVEN_CRASHED = re.compile(r"^\[ERROR\] Crashed tests:\n((?:\[ERROR\] [\w.$]+\n)+)", re.MULTILINE)
_MAVEN_NOT_COMPILED = re.compile(
    r"^\[ERROR\] Failed to execute goal \S+:(?:testCompile|test-compile|compile) ", re.MULTILINE
)
_MAVEN_UNRESOLVED = re.compile(
    r"^\[ERROR\] .*(?:could not be resolved|Could not resolve|Non-resolvable).*", re.MULTILINE
)
_MAVEN_SKIPPED_MODULE = re.compile(r"^\[INFO\] (.+?) \.* ?SKIPPED$", re.MULTILINE)
_GRADLE_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_GRADLE_BUILDS = ("build.gradle", "build.gradle.kts")
_GRADLE_TESTING = re.compile(r"(?:[\w.-]*:)*(?:check|build|\w*[tT]ests?)")
_GRADLE_OPTIONS = ("--no-daemon", "--continue", "--console=plain", "-Dorg.gradle.configuration-cache=false")
_GRADLE_DROPPED = {"--daemon", "--fail-fast", "--configuration-cache"}
_GRADLE_STATUSES = {"SUCCESS": Status.PASSED, "FAILURE": Status.FAILED, "SKIPPED": Status.SKIPPED}
_GRADLE_CRASH = re.compile(
    r"^> .*(?:Process 'Gradle Test Executor|Test process encountered|Could not complete)", re.MULTILINE
)
_GRADLE_NOT_COMPILED = re.compile(r"^Execution failed for task '\S*:compile\w+'", re.MULTILINE)
_GRADLE_UNRESOLVED = re.compile(r"No cached version .*|Plugin \[id: .* was not found|java\.net\.UnknownHostException.*")
# Gradle writes to its home folder, so it gets one of its own, and only reads what the user's has downloaded.
_GRADLE_HOME = """if [ -n "$MINI_ORK_SANDBOX" ]; then
  downloads=${GRADLE_USER_HOME:-$HOME/.gradle}
  export GRADLE_USER_HOME=$MINI_ORK_GRADLE_HOME
  [ -d "$downloads/caches/modules-2" ] && export GRADLE_RO_DEP_CACHE=$downloads/caches
  name=$(sed -n 's|^distributionUrl=.*/\\(.*\\)\\.zip.*|\\1|p' gradle/wrapper/gradle-wrapper.properties 2>/dev/null)
  copy=$GRADLE_USER_HOME/wrapper/dists/$name
  [ -z "$name" ] || [ -d "$copy" ] || { mkdir -p "${copy%/*}"; cp -RL "$downloads/wrapper/dists/$name" "$copy"; }
fi"""


class Sources:
    """The test sources below `folder`."""

    def __init__(self, folder: str, index: str) -> None:
        self._by_class: dict[str, list[str]] = defaultdict(list)
        self._parents: dict[str, list[str]] = defaultdict(list)
        self._methods: set[tuple[str, str]] = set()
        for line in index.splitlines():
            path, _, found = line.rpartition(":")
            word, _, name = found.partition(" ")
            file, name = posixpath.normpath(posixpath.join(folder, path)), name.strip()
            if word in ("class", "interface"):
                self._by_class[name].append(file)
            elif word == "void":
                self._methods.add((file, name))
            else:
                self._parents[file].append(name)

    def file_of(self, owner: str, near: str) -> str:
        """The file of a class. Among several, the one in its package's folder, and then the closest to `near`."""
        outer = owner.partition("$")[0]
        package, _, name = outer.rpartition(".")

        def fit(file: str) -> tuple[bool, bool, int]:
            folder, base = posixpath.split(file)
            in_package = folder.endswith(package.replace(".", "/"))
            return in_package, base.partition(".")[0] == name, len(posixpath.commonprefix([file, f"{near}/"]))

        return max(sorted(self._by_class.get(name, ())), key=fit, default="")

    def test(self, group: str, module: str, owner: str, title: str, attempts: tuple[Status, ...], output: str) -> Test:
        """One result of the class `owner`. `group` tells apart the modules or tasks that have a class of one name."""
        file = self.file_of(owner, module)
        where = f"{group}/{owner}" if group else owner
        if title in (*_WHOLE_CLASS, owner) and attempts[0] is Status.FAILED and file:
            return Test(where, file, owner, attempts, output, Kind.LOAD)
        method = _METHOD.findall(title)[0].strip() or title
        return Test(f"{where}::{title}", self._definer(file, method), method, attempts, output)

    def _definer(self, file: str, method: str) -> str:
        """A test may be inherited."""
        line = [file]
        for each in line:
            if (each, method) in self._methods:
                return each
            parents = (self.file_of(parent, posixpath.dirname(each)) for parent in self._parents.get(each, ()))
            line += [parent for parent in parents if parent and parent not in line]
        return file


class Maven(Adapter):
    """Reads the JUnit reports of Surefire and Failsafe."""

    suffixes = _SUFFIXES

    @classmethod
    def detect(cls, files: TreeFiles) -> str | None:
        """A build of several modules is one suite."""
        if not files.has("pom.xml") or _is_module(files) or not _has_tests(files):
            return None
        return "./mvnw test" if files.has("mvnw") else "mvn test"

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        skips = any(re.fullmatch(r"-D(skipTests|maven\.test\.skip)(=true)?", word) for word in command.words)
        is_maven = command.program in ("mvn", "mvnw") and not command.rest
        return is_maven and not skips and bool(_MAVEN_TESTING.intersection(command.words))

    def line(self) -> str:
        start = self.start
        arguments = tuple(word for word in self.command.arguments if word not in _MAVEN_DROPPED)
        command = self.command._replace(arguments=(*arguments, _OFFLINE)).adding(*_MAVEN_OPTIONS)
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
{_INDEX_SOURCES} >{reports}/sources
{command.line}
code=$? count=0
find . -type f -name 'TEST-*.xml' -newer {began} ! -path '*classes/*' | LC_ALL=C sort | tee {reports}/files |
  while IFS= read -r file; do cp -- "$file" {reports}/$((count++)).xml; done
exit $code"""

    @cached_property
    def _classes(self) -> list[str]:
        """`-Dtest` would replace the command's own choice, and hand Failsafe's tests to Surefire."""
        words = self.command.words
        has_choice = any(word.startswith("-Dtest=") for word in words)
        reaches_failsafe = {"integration-test", "verify", "install"}.intersection(words)
        return [] if has_choice or reaches_failsafe else selected_classes(self.start.selection)

    def parse(self, ran: Ran) -> StepResults:
        start = self.start
        sources = Sources(start.folder, start.read("sources"))
        tests: list[Test] = []
        problems = []
        for number, file in enumerate(start.read("files").splitlines()):
            cases, problem = read_junit([start.read(f"{number}.xml")])
            module = posixpath.normpath(file.rpartition("/target/")[0])
            tests += [self._test(case, module, sources) for case in cases]
            problems.append(problem)
        counted = sum(map(int, _MAVEN_TOTALS.findall(ran.output)))
        if _MAVEN_CRASH.search(ran.output):
            problems.append("The JVM that ran the tests ended early.")
            tests += _crashed(ran.output, sources, start.folder)
        elif counted > len(tests):
            problems.append(f"Maven counts {counted} tests, and its reports have {len(tests)}.")
        elif _MAVEN_NOT_COMPILED.search(ran.output):
            errors = (line for line in ran.output.splitlines() if not line.startswith(("[INFO]", "[WARNING]")))
            tests.append(not_compiled(start.folder, "\n".join(errors)))
        elif ran.code and (skipped := _MAVEN_SKIPPED_MODULE.search(ran.output)):
            problems.append(f"The module {skipped[1]} was not tested.")
        unresolved = _MAVEN_UNRESOLVED.search(ran.output) if ran.code else None
        # Maven was told to go on after failures, so that every module is tested.
        code = ran.code or int(any(set(test.attempts) == {Status.FAILED} for test in tests))
        problem = next(filter(None, problems), "")
        missing_tool = unresolved[0] if unresolved else ""
        return StepResults(tests, problem, missing_tool, ran_whole=not self._classes, code=code)

    def _test(self, case: Case, module: str, sources: Sources) -> Test:
        folder, owner = self.start.path(module), case.classname
        if not sources.file_of(owner, folder) and case.suites and sources.file_of(case.suites[-1], folder):
            owner = f"{case.suites[-1]}${owner}"  # Surefire gave the class's display name.
        return sources.test("" if module == "." else module, folder, owner, case.name, case.attempts, case.output)


class Gradle(Adapter):
    """Reads the events that guest/results.gradle records."""

    suffixes = _SUFFIXES
    cache = "gradle"

    @classmethod
    def detect(cls, files: TreeFiles) -> str | None:
        """A build of several projects is one suite."""
        is_root = files.has(*_GRADLE_SETTINGS) or (
            files.has(*_GRADLE_BUILDS) and not any(each.has(*_GRADLE_SETTINGS) for each in files.above())
        )
        if not is_root or not _has_tests(files):
            return None
        return "./gradlew test" if files.has("gradlew") else "gradle test"

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        words = command.words
        tasks = (word for before, word in zip(["", *words], words, strict=False) if before != "-x")
        return (
            command.program in ("gradle", "gradlew") and not command.rest and any(map(_GRADLE_TESTING.fullmatch, tasks))
        )

    def environment(self) -> Mapping[str, str]:
        return {
            "MINI_ORK_GRADLE_HOME": str(self.start.site.cache(self.cache)),
            "MINI_ORK_GRADLE_EVENTS": str(self.start.reports / "events"),
            "MINI_ORK_GRADLE_CLASSES": ",".join(self._classes),
        }

    def line(self) -> str:
        start = self.start
        arguments = tuple(word for word in self.command.arguments if word not in _GRADLE_DROPPED)
        command = self.command._replace(arguments=(*arguments, _OFFLINE))
        command = command.adding(*_GRADLE_OPTIONS, "--init-script", str(GUEST / "results.gradle"))
        if start.warming:
            command = command.adding("--dry-run")
        return f"{_GRADLE_HOME}\n{_INDEX_SOURCES} >{shlex.quote(str(start.reports / 'sources'))}\n{command.line}"

    @cached_property
    def _classes(self) -> list[str]:
        return selected_classes(self.start.selection)

    def parse(self, ran: Ran) -> StepResults:
        start = self.start
        sources = Sources(start.folder, start.read("sources"))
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
        tests = merged([*tests, *running.values()])
        if _GRADLE_NOT_COMPILED.search(ran.output):
            tests.append(not_compiled(start.folder, ran.output))
        problem = ""
        if running or _GRADLE_CRASH.search(ran.output):
            problem = "The JVM that ran the tests ended early."
        elif +totals != ended:
            problem = f"Gradle counts {totals.total()} tests, and reported {ended.total()}."
        unresolved = _GRADLE_UNRESOLVED.search(ran.output) if ran.code else None
        return StepResults(tests, problem, unresolved[0] if unresolved else "", ran_whole=not self._classes)

    def _test(self, event: Mapping[str, str], sources: Sources) -> Test:
        task, module = event.get("task", ""), self.start.path(event.get("folder", "."))
        attempts = (_GRADLE_STATUSES.get(event.get("result", ""), Status.LOST),)
        group = "" if task == ":test" else task
        return sources.test(
            group, module, event.get("owner", ""), event.get("name", ""), attempts, event.get("output", "")
        )


def _has_tests(files: TreeFiles) -> bool:
    return any(name.endswith(_SUFFIXES) and "test" in name.lower() for name in files.sources)


def selected_classes(selection: Selection) -> list[str]:
    """Empty if the whole suite must run: neither tool can list tests, and a file does not tell who inherits from it."""
    if not (selection.files and selection.tests):
        return []
    owners = {test.id.partition("::")[0].partition("$")[0].rpartition("/")[2] for test in selection.tests}
    return sorted(owners) if len(owners) <= MOST_SELECTED and all(map(_CLASS.fullmatch, owners)) else []


def merged(tests: Iterable[Test]) -> list[Test]:
    """A test that was reported more than once is red if it was ever red."""
    found: dict[str, Test] = {}
    for test in tests:
        earlier = found.setdefault(test.id, test)
        if test.status.is_red and not earlier.status.is_red:
            found[test.id] = test
        elif test.status is Status.PASSED and earlier.status is Status.FAILED:
            found[test.id] = earlier._replace(attempts=(*earlier.attempts, Status.PASSED))
    return list(found.values())


def _crashed(output: str, sources: Sources, folder: str) -> Iterator[Test]:
    """A class whose JVM died leaves no report, so not even the names of its tests are known."""
    owners = {word for lines in _MAVEN_CRASHED.findall(output) for word in lines.split() if word != "[ERROR]"}
    for owner in sorted(owners):
        yield sources.test("", folder, owner, "", (Status.FAILED,), "The JVM ended while this class's tests ran.")


def _is_module(files: TreeFiles) -> bool:
    for parent in files.above():
        modules = re.findall(r"<module>\s*([^<]*?)(?:/pom\.xml)?\s*</module>", parent.text("pom.xml"))
        if files.folder in map(parent.path, modules):
            return True
    return False


def _events(text: str) -> Iterator[dict[str, str]]:
    for line in text.split("\n"):
        with suppress(ValueError, AttributeError):
            yield {key: str(value) for key, value in json.loads(line).items()}
