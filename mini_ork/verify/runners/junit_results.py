"""Parses JUnit XML, and runs any command whose reports project.yaml names."""

import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from mini_ork.verify.runners.adapter import Adapter, AdapterInput, StepResults
from mini_ork.verify.runners.results import Status, Test
from mini_ork.verify.sites import Ran

_FAULTS = ("failure", "error")
_RETRIED = ("flakyFailure", "flakyError")  # Surefire's and Gradle's mark of a test that passed on a retry.


class Case(NamedTuple):
    suites: tuple[str, ...]  # The names of the testsuite elements around it.
    classname: str
    name: str
    file: str
    attempts: tuple[Status, ...]
    output: str


def read_junit(texts: Iterable[str]) -> tuple[list[Case], str]:
    """The cases of these reports, and why some may be missing. XML of other kinds is passed over."""
    cases: list[Case] = []
    problem = ""
    for text in texts:
        try:
            root = ElementTree.fromstring(text.lstrip("\ufeff \r\n"))
        except ElementTree.ParseError as error:
            problem = f"A JUnit report is not well-formed XML: {error}."
            continue
        if root.tag in ("testsuites", "testsuite"):
            found = list(_cases(root))
            cases += found
            problem = problem or _disagreement(root, found)
    return cases, problem


def _cases(root: ElementTree.Element) -> Iterator[Case]:
    pending: list[tuple[ElementTree.Element, tuple[str, ...], str]] = [(root, (), "")]
    while pending:
        element, suites, file = pending.pop()
        file = element.get("file") or element.get("filepath") or file
        if element.tag == "testcase":
            yield _case(element, suites, file)
        elif element.tag in ("testsuites", "testsuite"):
            inside = (*suites, element.get("name", "")) if element.tag == "testsuite" else suites
            pending += [(child, inside, file) for child in reversed(element)]


def _case(element: ElementTree.Element, suites: tuple[str, ...], file: str) -> Case:
    marks = [child for child in element if child.tag in (*_FAULTS, *_RETRIED, "skipped")]
    tags = {mark.tag for mark in marks}
    attempts: tuple[Status, ...] = (Status.PASSED,)
    if tags.intersection(_FAULTS):
        attempts = (Status.FAILED,)
    elif "skipped" in tags or element.get("status") in ("notrun", "disabled", "skipped"):
        attempts = (Status.SKIPPED,)
    elif tags:
        attempts = (Status.FAILED, Status.PASSED)
    output = "\n".join(filter(None, map(_reason, marks)))
    return Case(suites, element.get("classname", ""), element.get("name", ""), file, attempts, output)


def _reason(mark: ElementTree.Element) -> str:
    message, text = mark.get("message", ""), "".join(mark.itertext()).strip()
    return text if message in text else f"{message}\n{text}".strip()


def _disagreement(root: ElementTree.Element, cases: list[Case]) -> str:
    """Some runners count fewer tests than they list, as Surefire does for nested classes. That loses nothing."""
    suites = [root] if root.tag == "testsuite" else root.findall("testsuite")
    counted = sum(_number(suite, "tests") for suite in suites)
    if counted > len(cases):
        return f"A JUnit report counts {counted} tests and lists {len(cases)}."
    faults = sum(_number(suite, "failures") + _number(suite, "errors") for suite in suites)
    if faults and not any(Status.FAILED in case.attempts for case in cases):
        return "A JUnit report counts failures and lists none."
    return ""


def _number(element: ElementTree.Element, attribute: str) -> int:
    value = element.get(attribute, "")
    return int(value) if value.isdecimal() else 0


def collecting(line: str, start: AdapterInput, pattern: str) -> str:
    """Bash that runs `line`, then copies to `start.reports` the files that it wrote and that match `pattern`.

    The pattern is from the repository's root. A file that was there before, and was left as it was, is not copied.
    """
    began, reports = (shlex.quote(str(path)) for path in (start.inputs / "began", start.reports))
    matching = shlex.quote("./" + re.sub(r"\*\*/?", "*", pattern))
    return f""": >{began}; sleep 0.02
( {line}
)
code=$? count=100000
cd {shlex.quote(str(start.site.path))} && find . -type f -path {matching} -newer {began} | LC_ALL=C sort |
  while IFS= read -r file; do cp -- "$file" {reports}/$((count += 1)).xml; done
exit $code"""


class JUnit(Adapter):
    """Such a runner can neither list nor select, so it always runs whole."""

    def __init__(self, start: AdapterInput, pattern: str) -> None:
        super().__init__(start)
        self._pattern = pattern

    def line(self) -> str:
        return collecting(self.start.line, self.start, self._pattern)

    def parse(self, ran: Ran) -> StepResults:
        cases, problem = read_junit(map(self.start.read, self.start.report_names()))
        return StepResults([as_test(case, self.start) for case in cases], problem, ran_whole=True)


def as_test(case: Case, start: AdapterInput) -> Test:
    files = [start.path(name) for name in (case.file, case.classname) if name]
    file = next((path for path in files if path in start.files.paths), "")
    owner = case.classname or " > ".join(filter(None, case.suites))
    name = re.sub(r"(?<=\w)(\(.*\))?(\[.*\])?$", "", case.name)
    return Test("::".join(filter(None, (owner, case.name))), file, name, case.attempts, case.output)


def applies_to(pattern: str, folder: str) -> bool:
    """Whether a command that runs in `folder` is one whose reports the pattern names."""
    fixed = Path(re.split(r"[*?\[]", pattern)[0] + "x").parent
    return fixed.is_relative_to(folder) or Path(folder).is_relative_to(fixed)
