"""The `challenge` verifier: a model writes tests against the change, and the engine runs them."""

from __future__ import annotations

from collections.abc import Sequence

from mini_ork.certify import brief
from mini_ork.certify.trial import Finding
from mini_ork.dispatch.providers import ProviderSpec
from mini_ork.runtime.llm.challenger import Attempt, ask_for_tests
from mini_ork.runtime.node_call import NodeCall
from mini_ork.runtime.notes import notes_text
from mini_ork.runtime.preflight import CHALLENGER
from mini_ork.runtime.prompts import section
from mini_ork.verify.levels import Level, LevelStatus
from mini_ork.verify.report import Report
from mini_ork.verify.subject import Subject
from mini_ork.wording import counted, first_few
from mini_ork.workflow.outcome import Outcome, Result

_TITLES = {
    Finding.INCOMPLETE: ("target", "The change is incomplete. These fail with it, as they did without:"),
    Finding.REGRESSION: ("preserve", "The change breaks behaviour. These pass without it, and fail with it:"),
}
_SHOWN = 4  # Counter-examples of each kind whose output is given.


def challenge(call: NodeCall, subject: Subject) -> Report | Outcome:
    """FAIL on a counter-example, PASS if tests of both kinds hold, and VACUOUS if the work was not challenged."""
    if not subject.change.paths:
        return not_challenged("the patch is empty")
    if not (lanes := lanes_for(call)):
        return not_challenged("no lane can call tools")
    task = task_of(call)
    entry = call.entry.named("brief")
    if (prompt := entry.recorded) is None:
        sections = (section(title, text) for title, text in brief.material(subject) if text)
        prompt = call.redact("\n\n".join([f"## Task\n\n{task}", f"## Your step\n\n{brief.CHALLENGE}", *sections]))
        entry.record(prompt)
    attempt = ask_for_tests(call, lanes, subject, task, prompt)
    return attempt if isinstance(attempt, Outcome) else report_on(attempt)


def task_of(call: NodeCall) -> str:
    return "\n\n".join(filter(None, [call.kickoff.body.strip(), notes_text(call.notes.in_prompt)]))


def lanes_for(call: NodeCall) -> Sequence[ProviderSpec]:
    call.lane = call.options.lane or call.node.lane or CHALLENGER
    return call.challengers()


def not_challenged(why: str) -> Report:
    note = f"The work was not challenged: {why}."
    return Report(Result.VACUOUS, note, notes=(note,))


def report_on(attempt: Attempt) -> Report:
    return _verdict(attempt)._replace(challenge=attempt.to_json())


def _verdict(attempt: Attempt) -> Report:
    files = {file.path: file for file in attempt.files}
    parts, levels = [], {}
    for finding, (level, title) in _TITLES.items():
        if found := attempt.found(finding):
            parts.append("\n".join([title, *(f"  {each.test}" for each in found)]))
            levels[level] = Level(LevelStatus.REFUTED, " ".join(parts[-1].split()))
            quoted = dict.fromkeys(files[each.file] for each in found)
            parts += [f'{file.path} rests on "{file.rests_on}" ({file.source}).' for file in quoted]
            parts += [f"{each.test}\n{each.detail}" for each in found[:_SHOWN]]
    if parts:
        return Report(Result.FAIL, "\n\n".join(parts), levels=levels)
    relations, differential = (len(attempt.found(each)) for each in (Finding.RELATION, Finding.DIFFERENTIAL))
    turned = f"{counted(relations, 'further test')} went from red to green"
    held = f"{turned}, and {differential} that reach the changed code stayed green"
    if ungrounded := attempt.found(Finding.UNGROUNDED):
        tests = first_few([each.test for each in ungrounded], _SHOWN)
        note = f"The challenge did not settle: {tests} failed with the change, but quoted no words that call for it."
    elif relations and differential:
        return Report(Result.PASS, f"The challenge found nothing: {held}.")
    elif relations or differential:
        note = f"The work was challenged only in part: {held}."
    else:
        return not_challenged("the model handed in no test that could be used")
    return Report(Result.VACUOUS, note, notes=(note,))
