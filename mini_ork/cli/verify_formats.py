"""The result of `verify` and `certify` for other programs: Markdown, GitHub Actions annotations and SARIF."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from mini_ork import __version__
from mini_ork.cli.output import printable
from mini_ork.cli.run_view import verdict_words
from mini_ork.github_text import fenced, inline
from mini_ork.runtime.result import FindingPlace

if TYPE_CHECKING:
    from mini_ork.runtime import RunResult

_LEVELS: dict[str | None, str] = {"PROVEN": "notice", "REFUTED": "error"}


def markdown(result: RunResult) -> str:
    rows = [f"| {inline(each['name'])} | {each['result']} |" for each in result.verifiers]
    parts = [f"## mini-ork: {verdict_words(result)}", inline(result.summary)]
    parts.append("\n".join(["| check | result |", "|---|---|", *rows]))
    changed = [each for verifier in result.verifiers for each in verifier.get("expectations", ())]
    for each in changed:
        parts += [f"### {inline(each['test'])}", "Before:", fenced(each["before"])]
        parts += ["After:", fenced(each["after"])] if each["after"] else ["The test is removed."]
    if result.cause and result.run_id and not (changed and result.exit_code == 4):
        parts.append(fenced(result.cause["detail"] or result.cause["reason"]))
    if changed and result.exit_code == 4:
        parts.append("If the new expectations are right, name each test with `--outdated-tests`.")
    if notes := list(_notes(result)):
        parts.append("\n".join(f"- Note: {inline(note)}" for note in notes))
    return "\n\n".join(parts)


def _notes(result: RunResult) -> Iterator[str]:
    yield from (str(note) for each in result.verifiers for note in each.get("notes", ()))
    yield from result.notes


def github(result: RunResult) -> str:
    """Workflow commands, one on each line."""
    level, title = _LEVELS.get(result.verdict, "warning"), f"mini-ork: {verdict_words(result)}"
    lines = [workflow_command(level, place["message"], title=title, **_position(place)) for place in result.places]
    lines += [workflow_command("notice", note, title="mini-ork") for note in _notes(result)]
    return "\n".join([*lines, workflow_command(level, _message(result), title=title)])


def _message(result: RunResult) -> str:
    """The summary, and the findings too where they have no places."""
    detail = result.cause["detail"] if result.cause and not result.places else ""
    return "\n\n".join(dict.fromkeys(filter(None, (result.summary, detail))))


def _position(place: FindingPlace) -> dict[str, str]:
    return {"file": place["file"], **({"line": str(place["line"])} if place["line"] else {})}


def workflow_command(name: str, message: str, **properties: str) -> str:
    escaped = (f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items())
    return f"::{name} {','.join(escaped)}::{_escaped(message)}"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def sarif(result: RunResult) -> str:
    """SARIF 2.1.0. Code scanning takes only results that have a place, so any other finding is a notification."""
    level = "error" if result.verdict == "REFUTED" else "warning"
    rule = (result.cause and result.cause["source"]) or "verify"
    results = [
        {"ruleId": rule, "level": level, "message": _text(place["message"]), "locations": [_location(place)]}
        for place in result.places
    ]
    invocation = {
        "executionSuccessful": result.verdict != "UNVERIFIED" and result.status != "interrupted",
        "exitCode": result.exit_code,
        "toolExecutionNotifications": [
            {"level": "note" if result.verdict == "PROVEN" else level, "message": _text(_message(result))}
        ],
    }
    run = {
        "tool": {"driver": {"name": "mini-ork", "version": __version__, "rules": [{"id": rule}] if results else []}},
        "invocations": [invocation],
        "results": results,
        "properties": {"verdict": result.verdict, "status": result.status, "summary": result.summary},
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2)


def _text(message: str) -> dict[str, str]:
    """In a SARIF message, square brackets make a link and braces a placeholder."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", printable(message)).replace("{", "{{").replace("}", "}}")}


def _location(place: FindingPlace) -> dict[str, Any]:
    artifact = {"uri": quote(place["file"], errors="surrogateescape"), "uriBaseId": "%SRCROOT%"}
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": place["line"] or 1}}}


FORMATS: dict[str, Callable[[RunResult], str]] = {"markdown": markdown, "github": github, "sarif": sarif}
