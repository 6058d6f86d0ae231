"""The `challenge` verifier: a model writes tests against the change, and the engine runs them."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from mini_ork.certify import brief
from mini_ork.certify.trial import Finding, TestResult
from mini_ork.dispatch.providers import ProviderSpec
from mini_ork.runtime import counter_examples
from mini_ork.runtime.counter_examples import CounterExample
from mini_ork.runtime.llm.challenger import Attempt, ask_for_tests
from mini_ork.runtime.node_call import NodeCall
from mini_ork.runtime.notes import notes_text
from mini_ork.runtime.preflight import CHALLENGER
from mini_ork.runtime.prompts import section
from mini_ork.runtime.step_context import StepContext
from mini_ork.verify.levels import Level, LevelStatus
from mini_ork.verify.report import DETAIL_LIMIT, Report, clip
from mini_ork.verify.subject import Subject
from mini_ork.wording import counted, first_few
from mini_ork.workflow.outcome import Outcome, Result

_TITLES = {
    Finding.INCOMPLETE: ("target", "The change is incomplete. These fail with it, as they did without:"),
    Finding.REGRESSION: ("preserve", "The change breaks behaviour. These pass without it, and fail with it:"),
}
_UNFAIR = "Tests that a person has ruled unfair (do not raise their point again)"
_SHOWN = 4  # Counter-examples of each kind whose output is given.


def challenge(call: NodeCall, subject: Subject, given: Callable[[], Attempt] | None = None) -> Report | Outcome:
    """FAIL on a counter-example, PASS if tests of both kinds hold, and VACUOUS if the work was not challenged.

    Those of earlier rounds are run first, and no model is asked until they pass. A disputed one is BLOCKED.
    `given` runs tests that are already written, in place of a model.
    """
    step = call.step
    earlier = counter_examples.confirmed(step)
    dismissed = [each for each in earlier if counter_examples.is_dismissed(step, each)]
    if failing := counter_examples.still_failing(subject, [each for each in earlier if each not in dismissed]):
        return _on_earlier(step, failing)
    attempt = _dismissed_attempt(step, dismissed) or (given() if given else _new_attempt(call, subject, dismissed))
    if isinstance(attempt, Outcome):
        return attempt
    if isinstance(attempt, Report):
        return _with_history(attempt, earlier, dismissed)
    gone = {each.file.path for each in dismissed if each.file in attempt.files}
    attempt = attempt._replace(results=tuple(_unless_dismissed(each, gone) for each in attempt.results))
    found = counter_examples.found_in(attempt.files, attempt.results, subject)
    if examples := [each._replace(doubt=attempt.doubt) for each in found]:
        report = _verdict(attempt)._replace(challenge={**attempt.to_json(), "tree": subject.change.head})
        report = _sent_back(step, report, examples)
        if step.session.plan.producer or not attempt.doubt:
            return report
        asked = _on_earlier(step, examples)
        return report._replace(verdict=asked.verdict, detail=f"{asked.detail}\n\n{report.detail}", levels={})
    return _with_history(report_on(attempt), earlier, dismissed)


def _new_attempt(call: NodeCall, subject: Subject, dismissed: Sequence[CounterExample]) -> Attempt | Report | Outcome:
    if not subject.change.paths:
        return not_challenged("the patch is empty")
    if not (lanes := lanes_for(call)):
        return not_challenged("`verify` calls no model" if call.run.is_verification else "no lane can call tools")
    task = task_of(call)
    entry = call.entry.named("brief")
    if (prompt := entry.recorded) is None:
        unfair = "\n\n".join(each.file.content for each in dismissed)
        prompt = prompt_for(call, task, brief.CHALLENGE, [*brief.material(subject), (_UNFAIR, unfair)])
        entry.record(prompt)
    return ask_for_tests(call, lanes, subject, task, prompt)


def _dismissed_attempt(step: StepContext, dismissed: Sequence[CounterExample]) -> Attempt | None:
    """This same work's challenge, if a person dismissed all that it found. Another would only find that again."""
    files = {each.file for each in dismissed}
    for check in step.session.checks:
        found = {CounterExample.from_json(each).file for each in check.counter_examples}
        if found and found <= files and check.report["challenge"].get("tree") == step.workspace.tree:
            return Attempt.from_json(check.report["challenge"])
    return None


def _unless_dismissed(result: TestResult, paths: Container[str]) -> TestResult:
    if result.is_counter_example and result.file in paths:
        return result._replace(finding=Finding.DROPPED, detail="A person dismissed it.")
    return result


def _on_earlier(step: StepContext, failing: Sequence[CounterExample]) -> Report:
    """A person is asked only when nothing but disputes stands against the work."""
    reasons = {each: counter_examples.dispute_of(step, each) for each in failing}
    if undisputed := [each for each in failing if not reasons[each]]:
        return _sent_back(step, report_on(_as_attempt(undisputed)), undisputed)
    if not step.asks_people:
        return not_challenged("a dispute waits until a copy has won")
    for each, reason in reasons.items():
        counter_examples.ask_about(step, each, reason)
    detail = f"A person decides whether {first_few([each.file.path for each in failing], _SHOWN)} is fair."
    return Report(Result.BLOCKED, detail, challenge=_as_attempt(failing).to_json())


def _as_attempt(examples: Sequence[CounterExample]) -> Attempt:
    return Attempt(tuple(each.file for each in examples), tuple(x for each in examples for x in each.failures))


def _sent_back(step: StepContext, report: Report, failing: Sequence[CounterExample]) -> Report:
    report = report._replace(counter_examples=tuple(each.to_json() for each in failing))
    if not step.session.plan.producer:
        return report
    detail = f"{clip(report.detail, DETAIL_LIMIT // 2)}\n\n{counter_examples.to_the_implementer(step, failing)}"
    return report._replace(detail=detail, disputable=not all(counter_examples.ruling(step, each) for each in failing))


def _with_history(report: Report, earlier: Sequence[CounterExample], dismissed: Sequence[CounterExample]) -> Report:
    fates = {"Mended": [x for x in earlier if x not in dismissed], "Dismissed by a person": dismissed}
    told = [f"{fate}: {first_few([x.file.path for x in some], _SHOWN)}." for fate, some in fates.items() if some]
    return report._replace(detail=" ".join([report.detail, *told]))


def task_of(call: NodeCall) -> str:
    return "\n\n".join(filter(None, [call.kickoff.body.strip(), notes_text(call.notes.in_prompt)]))


def prompt_for(call: NodeCall, task: str, instructions: str, material: Sequence[tuple[str, str]]) -> str:
    """What a model that hands in tests is sent. Empty sections of the material are left out."""
    sections = (section(title, text) for title, text in material if text)
    return call.redact("\n\n".join([f"## Task\n\n{task}", f"## Your step\n\n{instructions}", *sections]))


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
