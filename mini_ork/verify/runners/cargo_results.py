"""Runs `cargo test` and parses its results: tests inside source files, integration tests and doc tests."""

import json
import posixpath
import re
import shlex
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from functools import cached_property
from pathlib import PurePosixPath
from urllib.parse import quote

from mini_ork.verify.environment import GUEST
from mini_ork.verify.runners.adapter import MOST_SELECTED, Adapter, StepResults, TreeFiles
from mini_ork.verify.runners.results import Kind, Status, Test, not_compiled
from mini_ork.verify.runners.shell import ShellCommand, unquoted
from mini_ork.verify.sites import Ran

_STATUSES = {"ok": Status.PASSED, "failed": Status.FAILED, "FAILED": Status.FAILED, "ignored": Status.SKIPPED}
_LISTED = re.compile(r"^(.+): (?:test|bench|benchmark)$", re.MULTILINE)
_LOGGED = re.compile(r"^(ok|failed|ignored)\b", re.MULTILINE)
_TOTALS = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored;")
_FAILURE = re.compile(r"^---- (.+) stdout ----$", re.MULTILINE)
_DOC_NAME = re.compile(r"(.+?) - (?:(.*) )?\(line (\d+)\)")
_DOC_RESULT = re.compile(r"test (.+ \(line \d+\))(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)\b")
_RUNNING = re.compile(r"running (\d+) tests?")
_HAS_TESTS = re.compile(r"#\[[\w:]*test\b|```|include_str!")
_UNSUPPORTED = {"--no-run", "--list", "--logfile", "--format", "--message-format", "--target"}
_DROPPED = {"--no-fail-fast", "--fail-fast", "-q", "--quiet", "--nocapture", "--no-capture"}
_NOT_BUILT = '{"reason":"build-finished","success":false}'


class Cargo(Adapter):
    """Cargo builds once, and starts each binary through a script that lists and repeats it."""

    suffixes = (".rs",)
    cache = "cargo"

    @classmethod
    def detect(cls, files: TreeFiles) -> str | None:
        """A workspace is one suite, so that a change to one member meets the tests of all."""
        if not files.has("Cargo.toml") or _is_member(files):
            return None
        if not any(_HAS_TESTS.search(files.text(name)) for name in files.sources if name.endswith(".rs")):
            return None
        return "cargo test --workspace" if _members(files) else "cargo test"

    @classmethod
    def recognises(cls, command: ShellCommand, files: TreeFiles) -> bool:
        words = [word.partition("=")[0] for word in command.words if not word.startswith("+")]
        is_test = command.program == "cargo" and words[:1] in (["test"], ["t"])
        return is_test and not command.rest and not _UNSUPPORTED.intersection(words)

    def environment(self) -> Mapping[str, str]:
        # Two workspaces may have packages of one name, which Cargo would take for each other.
        folder = self.start.site.cache(self.cache) / f"in-{quote(self.start.folder, safe='')}"
        return {"CARGO_TARGET_DIR": str(folder), "CARGO_TERM_COLOR": "never"}

    def line(self) -> str:
        selection = self.start.selection
        cargo = " ".join([*self.command.launcher, self.command.executable])
        manifest = re.search(r"--manifest-path[ =]\S+", " ".join(self.command.arguments))
        locate = f"{cargo} locate-project --workspace --message-format plain {manifest[0] if manifest else ''}"
        workspace = shlex.quote(str(self.start.reports / "workspace"))
        lines = [
            f"{locate} >{workspace} || exit",
            # Some tests start the project's programs from their usual place.
            f'target=$(dirname "$(cat {workspace})")/target',
            'mkdir -p "$CARGO_TARGET_DIR"; [ -e "$target" ] || ln -sfn "$CARGO_TARGET_DIR" "$target"',
        ]
        if self.start.warming:
            return "\n".join([*lines, self._call("list", ["--list"], ["--no-run"])])
        if self._filters is not None and not (selection.files and self._filters):
            lines.append(f"{self._call('list', ['--list'])} || exit")
        if self._filters != []:
            lines.append(self._call("run", self._filters or []))
        return "\n".join(lines)

    def _call(self, mode: str, for_libtest: list[str], for_cargo: list[str] | None = None) -> str:
        start = self.start
        typed = [word for word in self.command.arguments if unquoted(word) not in _DROPPED]
        split = typed.index("--") if "--" in typed else len(typed)
        added = ["--format=pretty", *for_libtest]
        script = [GUEST / "cargo_test_binary.sh", start.reports, mode, start.selection.repeat, len(added)]
        runner = f'target."cfg(all())".runner={json.dumps(["bash", *map(str, script)], ensure_ascii=False)}'
        options = ["--no-fail-fast", "--message-format=json-render-diagnostics", "--config", runner, *(for_cargo or ())]
        arguments = (*typed[:split], *map(shlex.quote, options), "--", *typed[split + 1 :], *map(shlex.quote, added))
        return f"{self.command._replace(arguments=arguments).line} >{shlex.quote(str(start.reports / mode))}"

    @cached_property
    def _filters(self) -> list[str] | None:
        """Parts of the names of the tests to run, or None for all."""
        tests = self.start.selection.tests
        if tests is None or len(tests) > MOST_SELECTED or "--exact" in self.command.words:
            return None
        filters = {filter_for(test) if test.kind is Kind.TEST else "" for test in tests}
        return None if "" in filters else sorted(filters)

    def parse(self, ran: Ran) -> StepResults:
        start = self.start
        listing, running = start.read("list"), start.read("run")
        if _NOT_BUILT in listing + running:  # Then Cargo runs no test at all.
            return StepResults([not_compiled(start.folder, ran.output)], ran_whole=self._filters is None)
        workspace = posixpath.dirname(start.path(start.read("workspace").strip()))
        self._problems: list[str] = []
        tests = [
            test
            for binary, root in _test_binaries(running or listing).items()
            for test in self._tests_of(binary, start.path(root), workspace, bool(running))
        ]
        results, is_complete = doc_results(running)
        if not is_complete:
            self._problems.append("The doc tests ended early.")
        results = dict.fromkeys(listed(listing), Status.NOT_RUN) | results
        tests += doc_tests(results, workspace, running)
        if ran.code and not running and tests:
            self._problems.append("The tests could not be listed.")
        docs = "\n".join(line for line in running.splitlines() if not line.startswith('{"reason":'))
        output = start.plain(f"{ran.output}{docs}")
        return StepResults(tests, " ".join(self._problems[:3]), ran_whole=self._filters is None, output=output)

    def _tests_of(self, binary: str, root: str, workspace: str, has_run: bool) -> Iterator[Test]:
        """The tests of the binary whose crate starts in the file `root`."""
        read = self.start.read
        rounds = [f"{binary}.{number}" for number in range(self.start.selection.repeat if has_run else 0)]
        codes = [read(f"{each}.code").strip() for each in rounds]
        outputs = [read(f"{each}.out") for each in rounds]
        if (self.start.reports / f"{binary}.harness").exists():  # A program of its own, with only an exit code.
            attempts = tuple({"0": Status.PASSED, "": Status.LOST}.get(code, Status.FAILED) for code in codes)
            yield Test(root, root, PurePosixPath(root).stem, attempts or (Status.NOT_RUN,), "".join(outputs[:1]))
            return
        crate = Crate(root, workspace, read(f"{binary}.functions"))
        logs = [logged(read(f"{each}.log")) for each in rounds]
        selected = dict.fromkeys(listed(read(f"{binary}.selected")))
        reasons = {name: text for output in outputs for name, text in failures(output).items()}
        is_red = False
        for name in dict.fromkeys([*listed(read(f"{binary}.all")), *selected]):
            attempts = tuple(log.get(name, Status.LOST) for log in logs) if name in selected else ()
            is_red = is_red or any(each.is_red for each in attempts)
            reason = outputs[attempts.index(Status.LOST)][-2000:] if Status.LOST in attempts else reasons.get(name, "")
            yield crate.test(name, attempts or (Status.NOT_RUN,), reason)
        if is_red:
            return
        if set(codes) - {"0", ""}:  # It failed before its first test or after its last.
            yield Test(root, root, root, (Status.FAILED,), outputs[0], Kind.LOAD)
        elif not all(map(has_totals_of, logs, outputs)):
            self._problems.append(f"The tests of {root} did not end with totals that agree with their results.")


class Crate:
    """The source files of a test binary. `functions` has lines of `file:fn name`, and paths start at `workspace`."""

    def __init__(self, root: str, workspace: str, functions: str) -> None:
        self.root = root
        self._names: dict[str, set[str]] = defaultdict(set)
        self._definers: dict[str, set[str]] = defaultdict(set)
        for line in functions.splitlines():
            path, _, found = line.rpartition(":")
            file, name = posixpath.normpath(posixpath.join(workspace, path)), found.partition(" ")[2].strip()
            self._names[file].add(name)
            self._definers[name].add(file)

    def test(self, path: str, attempts: tuple[Status, ...], output: str = "") -> Test:
        parts = path.split("::")
        file = self._file_of(parts[:-1])
        # Macros for parameters make a module of the function, with a test for each case.
        name = next((part for part in (parts[-1], *parts[-2:-1]) if part in self._names.get(file, ())), "")
        definers = self._definers.get(parts[-1], set())
        if not name and len(definers) == 1:  # `#[path]` or `include!`
            [file] = definers
        return Test(f"{self.root}::{path}", file, name or parts[-1], attempts, output)

    def _file_of(self, modules: list[str]) -> str:
        """The innermost module that has a file of its own."""
        for depth in range(len(modules), 0, -1):
            stem = posixpath.join(posixpath.dirname(self.root), *(name.removeprefix("r#") for name in modules[:depth]))
            for file in (f"{stem}.rs", f"{stem}/mod.rs"):
                if file in self._names:
                    return file
        return self.root


def listed(text: str) -> list[str]:
    """The names that `--list` printed."""
    return _LISTED.findall(text)


def logged(text: str) -> dict[str, Status]:
    """The results in a `--logfile`, which no test's output reaches. Each ends with its name, after any message."""
    parts = _LOGGED.split(text)[1:]
    entries = zip(parts[::2], parts[1::2], strict=True)
    return {rest.split()[-1]: _STATUSES[word] for word, rest in entries if rest.strip() and rest.endswith("\n")}


def has_totals_of(results: Mapping[str, Status], output: str) -> bool:
    counts = Counter(results.values())
    totals = tuple(str(counts[status]) for status in (Status.PASSED, Status.FAILED, Status.SKIPPED))
    return totals in _TOTALS.findall(output)


def failures(output: str) -> dict[str, str]:
    parts = _FAILURE.split(output)[1:]
    return {
        name: text.partition("\nfailures:\n")[0].strip() for name, text in zip(parts[::2], parts[1::2], strict=True)
    }


def doc_results(output: str) -> tuple[dict[str, Status], bool]:
    """Rustdoc's results, and whether each of its runs ended with totals that agree with them."""
    results: dict[str, Status] = {}
    current: dict[str, Status] = {}
    expected = None
    for line in output.split("\n"):
        if expected is None:
            if running := _RUNNING.fullmatch(line):
                expected, current = int(running[1]), {}
        elif len(current) < expected:  # What failed tests printed comes only after the last result.
            if result := _DOC_RESULT.match(line):
                current[result[1]] = results[result[1]] = _STATUSES[result[2]]
        elif line.startswith("test result: ") and has_totals_of(current, line):
            expected = None
    return results, expected is None


def doc_tests(results: Mapping[str, Status], workspace: str, output: str) -> Iterator[Test]:
    """Rustdoc names a test by its line. Here it is numbered among the examples of its item."""
    items: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for title in results:
        if found := _DOC_NAME.fullmatch(title):
            file = posixpath.normpath(posixpath.join(workspace, found[1]))
            items[file, found[2] or ""].append((int(found[3]), title))
    outputs = failures(output)
    for (file, item), examples in items.items():
        for number, (_, title) in enumerate(sorted(examples), 1):
            name = item.rpartition("::")[2] or PurePosixPath(file).stem
            yield Test(f"{file} - {item} (example {number})", file, name, (results[title],), outputs.get(title, ""))


def filter_for(test: Test) -> str:
    """Text that the harness finds in the test's name. It has no spaces, at which rustdoc would split it."""
    if " (example " not in test.id:
        return test.id.partition(".rs::")[2]
    item = test.id.removeprefix(f"{test.file} - ").rpartition(" (example ")[0]
    return max((item or posixpath.basename(test.file)).split(), key=len)


def _test_binaries(messages: str) -> dict[str, str]:
    """The name of each, with the first file of its crate. Only what precedes the end of the build is Cargo's."""
    found = {}
    for line in messages.partition('{"reason":"build-finished"')[0].splitlines():
        with suppress(ValueError, KeyError, TypeError):
            message = json.loads(line)
            if message["profile"]["test"]:
                found[posixpath.basename(message["executable"])] = message["target"]["src_path"]
    return found


def _members(files: TreeFiles) -> list[str]:
    """The patterns for the members of the workspace whose root is this folder."""
    with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
        workspace = tomllib.loads(files.text("Cargo.toml"))["workspace"]
        return [files.path(name) for name in workspace["members"]]
    return []


def _is_member(files: TreeFiles) -> bool:
    depth = files.folder.count("/")
    return any(
        fnmatch(files.folder, name) and name.count("/") == depth for root in files.above() for name in _members(root)
    )
