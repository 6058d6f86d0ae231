"""The description of a run's pull request, and opening or updating that pull request."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mini_ork.certify.trial import Finding
from mini_ork.config.kickoff import stored_kickoff
from mini_ork.errors import MiniOrkError
from mini_ork.github_text import defused, fenced, inline, quoted
from mini_ork.operations.revise import EARLIER_REQUEST
from mini_ork.runtime.result import ChallengeResult, FailedItem, RunResult
from mini_ork.state.checks import checks_of
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow
from mini_ork.vcs.github import BODY_LIMIT, Address, GhFailed
from mini_ork.vcs.remote import Remote
from mini_ork.verify.report import clip
from mini_ork.wording import counted, dollars

_LISTED = 20
_LINE_CHARACTERS = 300
_BLOCK_CHARACTERS = 1500
_RUN_BYTES = 24_000  # One run leaves room for those that follow it.
_SHORTENED = "Parts are left out for length. `mini-ork show` has them all."
_TRIED: dict[str, str] = {
    Finding.RELATION: "red without the change, green with it",
    Finding.DIFFERENTIAL: "reaches the changed code, and stayed green",
    Finding.UNRELATED: "green, but not seen to reach the changed code",
    Finding.UNGROUNDED: "red, but the task does not call for it",
}


class Description(NamedTuple):
    """One run's part of a pull request's description."""

    marker: str  # By which a later publish knows that the part is there.
    head: str
    sections: list[str]

    def within(self, room: int) -> str:
        """Whole sections only, so that no code block is left open. GitHub's characters are at most our bytes."""
        parts, shortened = [self.marker, self.head], False
        for section in self.sections:
            if len("\n\n".join([*parts, section, _SHORTENED]).encode()) <= min(room, _RUN_BYTES):
                parts.append(section)
            else:
                shortened = True
        return "\n\n".join([*parts, _SHORTENED] if shortened else parts)


def open_or_update(remote: Remote, branch: str, base: str, title: str, description: Description) -> str:
    """Open the pushed branch's pull request, or add to its description, keeping what is there. Returns its address."""
    try:
        if not (pull := remote.github.pull_request_of(branch)):
            return remote.github.open_pull_request(branch, base, title, description.within(BODY_LIMIT))
        if description.marker not in pull.body:
            earlier = f"{pull.body}\n\n---\n\n" if pull.body.strip() else ""
            body = earlier + description.within(BODY_LIMIT - len(earlier.encode()))
            if len(body) > BODY_LIMIT:
                message = f"the branch is pushed, but the description of {pull.url} is full"
                raise MiniOrkError(message, "shorten it, then publish again")
            remote.github.set_description(pull.address, body)
        return pull.url
    except GhFailed as error:
        fix = "see `gh auth status`, then publish again: the branch is not pushed twice"
        raise MiniOrkError(f"the branch is pushed, but {error.message}", fix) from error


def describe(store: Store, row: RunRow, judged: RunRow, summary: str, base: str, commit: str) -> Description:
    """`judged` is the run whose verifiers saw the commit: the run itself, or its second acceptance."""
    result, own = RunResult.parse(judged.result or "{}"), RunResult.parse(row.result or "{}")
    options, kickoff = json.loads(row.options), stored_kickoff(row.kickoff)
    again = f", checked again on this base as `{judged.id}`" if judged.id != row.id else ""
    verdict = f"**{judged.verdict}** by mini-ork at {commit}: run `{row.id}` of the recipe {inline(row.recipe)}{again}."
    head = [f"## {inline(row.title)}", f"{verdict} Cost: {dollars(own.cost_usd)}."]
    if issue := options.get("issue"):
        head.append(f"Closes {Address.parse(issue).reference}")
    reports = {check.verifier: check.report for check in checks_of(store, judged.id)}
    standing = [reports[each["name"]] for each in result.verifiers if each["name"] in reports]
    turned = list(dict.fromkeys(test for report in standing for test in _list(report, "turned_green")))
    changed = _expectations(row, judged)
    outdated = [*kickoff.outdated_tests, *options.get("outdated_tests", ()), *(each["test"] for each in changed)]
    asked = (kickoff.body.partition(EARLIER_REQUEST)[0] if "revises" in options else kickoff.body).strip()
    repeat = [_command(row, base, commit, outdated)]
    if kickoff.test_command:
        repeat += [
            "The run's tests were run by this command, which `verify` does not take:",
            quoted(kickoff.test_command),
        ]
    sections = {
        "Left out, because they failed": [_failed_items(own.failed_items)] if own.failed_items else [],
        "Asked": [quoted(asked[:_BLOCK_CHARACTERS] + " [...]" * (len(asked) > _BLOCK_CHARACTERS))] if asked else [],
        "Done, in the model's words": [quoted(summary)] if summary else [],
        "Tests that went from red to green": [_bullets(list(map(_line, turned))) or "None."],
        "Changed expectations": [_bullets(list(map(_line, dict.fromkeys(outdated)))) or "None."],
        "What the challenge tried": list(_challenge(own.challenge)),
        "Checks": [_table(result)],
        "Repeat the check": repeat,
        "Expectations before and after": [block for each in changed[:4] for block in _before_and_after(each)],
    }
    written = ["\n\n".join([f"### {title}", *parts]) for title, parts in sections.items() if parts]
    return Description(f"<!-- mini-ork {row.id} {commit} -->", "\n\n".join(head), written)


def _failed_items(items: Sequence[FailedItem]) -> str:
    """The first few with their reasons, and the rest by name."""
    names = [f"{each['node']}[{each['item']}]" for each in items]
    reasons = (each["detail"] or each["reason"] for each in items[:_LISTED])
    lines = [f"- {_line(f'{name}: {reason}')}" for name, reason in zip(names, reasons, strict=False)]
    if rest := names[_LISTED:]:
        lines.append(f"- {counted(len(rest), 'other')}: {inline(clip(', '.join(rest), _BLOCK_CHARACTERS))}")
    return "\n".join(lines)


def _list(report: dict[str, Any], key: str) -> list[str]:
    """A script's report may hold anything."""
    return list(map(str, report[key])) if isinstance(report.get(key), list) else []


def _expectations(row: RunRow, judged: RunRow) -> list[dict[str, Any]]:
    """The tests that the accepted work rewrote or removed, with a person's approval."""
    results = [RunResult.parse(each.result or "{}") for each in (row, judged)]
    found = (each for result in results for verifier in result.verifiers for each in verifier.get("expectations", ()))
    return list({each["test"]: each for each in found}.values())


def _before_and_after(expectation: dict[str, Any]) -> list[str]:
    before, after = (clip(expectation[key], _BLOCK_CHARACTERS) for key in ("before", "after"))
    return [f"Before, in {_line(expectation['test'])}:", quoted(before), *(["After:", quoted(after)] if after else [])]


def _challenge(challenge: ChallengeResult | None) -> Iterator[str]:
    if not challenge:
        yield "The work was not challenged."
        return
    yield f"Result: {_line(challenge['summary'])}"
    tried = [each for each in challenge["findings"] if each["finding"] in _TRIED]
    if tried:
        yield _bullets([f"{_line(each['test'])}: {_TRIED[each['finding']]}" for each in tried])


def _table(result: RunResult) -> str:
    rows = (
        f"| {_line(each['name'])} | {each['result']} | {_line(str(each.get('summary', '')))} |"
        for each in result.verifiers
    )
    return "\n".join(["| Verifier | Result | Summary |", "|---|---|---|", *rows])


def _command(row: RunRow, base: str, commit: str, outdated: Sequence[str]) -> str:
    words = ["mini-ork", "verify", "--base", base, "--head", commit, "--recipe", row.recipe]
    for name, value in json.loads(row.options).get("parameters", {}).items():
        words.append(f"--set={name}={value if isinstance(value, str) else json.dumps(value)}")
    words += [f"--outdated-tests={test}" for test in dict.fromkeys(outdated)]
    # A shell drops the pair of quotes, both inside single quotes and outside them.
    return fenced(defused(shlex.join(words), "''"), "sh")


def _bullets(lines: Sequence[str]) -> str:
    more = [f"and {counted(len(lines) - _LISTED, 'other')}"] if len(lines) > _LISTED else []
    return "\n".join(f"- {line}" for line in (*lines[:_LISTED], *more))


def _line(text: str) -> str:
    return inline(clip(text, _LINE_CHARACTERS))
