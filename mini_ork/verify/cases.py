"""Test results, one case a test, read from what each runner writes."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple
from xml.etree import ElementTree


class Colour(StrEnum):
    GREEN = "green"
    RED = "red"
    SKIPPED = "skipped"


class Case(NamedTuple):
    name: str
    colour: Colour
    output: str = ""
    covers: str | None = None  # Set when it stands for a whole file or command: a part of its tests' names.


_COLOURS = {
    **dict.fromkeys(("passed", "pass", "ok"), Colour.GREEN),
    **dict.fromkeys(("failed", "fail", "FAILED"), Colour.RED),
}
_UNITTEST_GROUP = re.compile(r"unittest\.loader\.(?:_FailedTest|ModuleSkipped)\.(.+)|(?:setUp|tearDown)\w+ \((.+)\)")
_HOOK = re.compile(r'"(?:before|after) (?:all|each)" hook')
_SCRIPT = re.compile(r"\S+\.[cm]?[jt]sx?")


def by_name(cases: Iterable[Case]) -> dict[str, Case]:
    """Tests that share a name are numbered, so that one cannot hide another."""
    seen: Counter[str] = Counter()
    named = {}
    for case in cases:
        seen[case.name] += 1
        name = case.name if seen[case.name] == 1 else f"{case.name} #{seen[case.name]}"
        named[name] = case._replace(name=name)
    return named


def from_junit(text: str) -> list[Case]:
    try:
        return list(_junit_cases(ElementTree.fromstring(text), ()))
    except ElementTree.ParseError:  # The runner died while writing it.
        return []


def _junit_cases(parent: ElementTree.Element, suites: tuple[str, ...]) -> Iterator[Case]:
    for element in parent:
        if element.tag == "testsuite":
            yield from _junit_cases(element, (*suites, element.get("name", "")))
        elif element.tag == "testcase":
            yield _junit_case(element, suites)


def _junit_case(element: ElementTree.Element, suites: tuple[str, ...]) -> Case:
    owner, name = element.get("classname"), element.get("name", "")
    faults = [child for child in element if child.tag in ("failure", "error")]
    colour = Colour.SKIPPED if element.find("skipped") is not None else Colour.RED if faults else Colour.GREEN
    if owner != "test" and faults:  # Only node marks a failure that does not count, a todo, as skipped too.
        colour = Colour.RED
    output = "\n".join(fault.text or fault.get("message", "") for fault in faults)
    if owner == "test" and suites[:1] != ("pytest",):  # Node's runner names no file, except one that fails to load.
        return Case(" > ".join((*suites, name)), colour, output, "" if _SCRIPT.fullmatch(name) else None)
    if group := _UNITTEST_GROUP.fullmatch(name):
        return Case(name, colour, output, f"{group[1] or group[2]}.")
    if owner == "" or (owner == name and suites[:1] != ("pytest",)):  # A file that pytest or vitest could not load.
        return Case(name, colour, output, name)
    return Case(f"{owner}::{name}" if owner else name, colour, output)


def from_mocha(text: str) -> Iterator[Case]:
    """From its xunit reporter. A hook that fails stands for its suite, whose tests are then left out."""
    try:
        elements = list(ElementTree.fromstring(text).iter("testcase"))
    except ElementTree.ParseError:
        return
    for element in elements:
        suite, title, fault = element.get("classname", ""), element.get("name", ""), element.find("failure")
        name = " > ".join(filter(None, (element.get("file"), suite, title)))
        if fault is None:
            yield Case(name, Colour.GREEN if element.find("skipped") is None else Colour.SKIPPED)
        else:
            yield Case(name, Colour.RED, fault.text or "", suite if _HOOK.match(title) else None)


def from_jest(text: str) -> Iterator[Case]:
    for file in json.loads(text)["testResults"]:
        tests = file["assertionResults"]
        for test in tests:
            colour = _COLOURS.get(test["status"], Colour.SKIPPED)
            yield Case(f"{file['name']}::{test['fullName']}", colour, "\n".join(test["failureMessages"]))
        if file["status"] == "failed" and not any(test["status"] == "failed" for test in tests):
            yield Case(file["name"], Colour.RED, file["message"], file["name"])


def from_go(output: str) -> Iterator[Case]:
    printed: defaultdict[str, list[str]] = defaultdict(list)
    with_red_test = set()
    for line in re.findall(r'(?m)^\{"(?:Time|Action)":.*\}$', output):
        event = json.loads(line)
        package, test, action = event.get("Package"), event.get("Test"), event["Action"]
        name = f"{package}::{test}" if test else package
        printed[name].append(event.get("Output", ""))
        if test and action in ("pass", "fail", "skip"):
            with_red_test |= {package} if action == "fail" else set()
            yield Case(name, _COLOURS.get(action, Colour.SKIPPED), "".join(printed[name]))
        elif action == "fail" and package not in with_red_test:
            yield Case(package, Colour.RED, covers=f"{package}::")


def from_cargo(output: str) -> Iterator[Case]:
    printed = dict(re.findall(r"(?ms)^---- ([^\n]+) stdout ----\n(.*?)(?=^---- |^failures:)", output))
    for name, word in re.findall(r"(?m)^test (.+) \.\.\. (ok|FAILED|ignored)", output):
        steady = re.sub(r" \(line \d+\)", "", name)  # A doc test keeps its name when it moves.
        yield Case(steady, _COLOURS.get(word, Colour.SKIPPED), printed.get(name, ""))
