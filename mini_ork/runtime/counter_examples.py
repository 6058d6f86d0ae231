"""The counter-examples that a run's challenges confirmed, and what becomes of them in later rounds.

The engine's copy of each is in the report of the check that it failed, where no node can change it. Its file joins
the patch where it can. It must pass in every later round, unless the implementer disputes it and a person agrees.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Any, NamedTuple

from mini_ork.analysis.change import Change
from mini_ork.certify.trial import Finding, TestFile, TestResult, refusal, try_tests
from mini_ork.checkpoints.journal import Entry
from mini_ork.config.kickoff import outside_scope
from mini_ork.runtime.expectations import ask_person
from mini_ork.runtime.reaccepting import checks_on_work, is_recheck
from mini_ork.runtime.step_context import StepContext, evidence_folder
from mini_ork.runtime.workspace import WorktreeWorkspace
from mini_ork.state import inbox
from mini_ork.state.evidence import digest_of
from mini_ork.vcs.trees import edit_tree
from mini_ork.verify.report import clip
from mini_ork.verify.subject import Subject

_GREEN = (Finding.RELATION, Finding.DIFFERENTIAL, Finding.UNRELATED)
_HOW_TO_DISPUTE = (
    "Make the code pass these tests. The engine runs its own copy of them in every round, so editing them changes "
    "nothing. If one asks for something that the task does not, delete its file if you have it, and put a line "
    "`DISPUTE <the file's path>: <why>` in your answer. A person will then decide."
)
_QUOTED = 3000  # Characters of a test file, in a finding.


class CounterExample(NamedTuple):
    file: TestFile
    failures: tuple[TestResult, ...]
    joins: bool  # Whether its file is to join the patch.
    doubt: str = ""  # The challenger's own. Where no implementer could dispute the test, it stands for a dispute.

    @property
    def subject(self) -> str:
        """Its name in the inbox."""
        return f"{self.file.path} {digest_of(self.file.content.encode(errors='replace'))[:16]}"

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "file": self.file._asdict(), "failures": [each._asdict() for each in self.failures]}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> CounterExample:
        failures = tuple(map(TestResult.from_json, data["failures"]))
        return cls(TestFile.from_json(data["file"]), failures, data["joins"], data["doubt"])


def found_in(files: Sequence[TestFile], results: Sequence[TestResult], subject: Subject) -> Iterator[CounterExample]:
    """A file with a dropped test does not join the patch: that test could fail the suite for no fault of the work."""
    scope = subject.kickoff.scope
    for file in files:
        own = [each for each in results if each.file == file.path]
        if failures := tuple(each for each in own if each.is_counter_example):
            sound = all(each.is_counter_example or each.finding in _GREEN for each in own)
            yield CounterExample(file, failures, sound and not (scope and outside_scope([file.path], scope)))


def confirmed(step: StepContext) -> list[CounterExample]:
    """All that the run has had, each as it first failed."""
    found: dict[str, CounterExample] = {}
    for check in checks_on_work(step.session):
        for each in map(CounterExample.from_json, check.counter_examples):
            found.setdefault(each.subject, each)
    return list(found.values())


def still_failing(subject: Subject, examples: Sequence[CounterExample]) -> list[CounterExample]:
    """Run the engine's copies on the work. A test that no longer loads, or is skipped or flaky, has not passed."""
    change, failing, waiting = subject.change, [], list(examples)
    while waiting:
        batch = {each.file.path: each for each in waiting}  # Two rounds may have used the same path.
        waiting = [each for each in waiting if each not in batch.values()]
        head = edit_tree(change.repository, change.head, copied=(change.base, batch))
        without = subject._replace(change=Change(change.repository, change.base, head, change.test_paths))
        results = try_tests(without, [each.file for each in batch.values()], None)
        for path, example in batch.items():
            now = {each.test: each for each in results if each.file == path}
            if failures := tuple(_not_passed(example, now)):
                failing.append(example._replace(failures=failures))
    return failing


def _not_passed(example: CounterExample, now: dict[str, TestResult]) -> Iterator[TestResult]:
    for failure in example.failures:
        result = now.get(failure.test) or now.get("")
        if result is None or result.finding not in _GREEN:
            yield failure._replace(detail=result.detail if result else "It no longer runs.")


def join_patch(step: StepContext, entry: Entry) -> None:
    """Add the files of the counter-examples that this round is to put right. A resume does not add them again."""
    workspace, findings = step.workspace, {each.evidence for each in step.start.findings}
    checks = (check for check in step.session.checks if check.outcome.evidence in findings)
    examples = [CounterExample.from_json(each) for check in checks for each in check.counter_examples]
    if not examples or entry.recorded is not None or not isinstance(workspace, WorktreeWorkspace):
        return
    repository = workspace.worktree.repository
    change = Change(repository, workspace.base_tree, workspace.tree, step.session.bindings.project.test_paths)
    files = [each.file for each in examples if each.joins and not refusal(change, each.file)]
    written = {file.path: file.content.encode(errors="replace") for file in files}
    step.take_tree(edit_tree(repository, workspace.tree, written=written))
    step.checkpoint()
    step.record(entry, list(written))


def to_the_implementer(step: StepContext, failing: Sequence[CounterExample]) -> str:
    parts = []
    for each in failing:
        if each.joins:
            parts.append(f"{each.file.path} is among your files now. Keep it.")
        else:
            parts.append(f"{each.file.path} is not among your files:\n{_quoted(clip(each.file.content, _QUOTED))}")
        if answer := ruling(step, each):
            parts.append(f"A person rejected the dispute of {each.file.path}, so it must pass: {answer.note}")
    return "\n\n".join(parts if all(ruling(step, each) for each in failing) else [*parts, _HOW_TO_DISPUTE])


def ruling(step: StepContext, example: CounterExample) -> inbox.InboxItem | None:
    """A person's answer to its dispute. It holds for the rest of the run, and for the work's delivery."""
    row = step.session.row
    runs = (row.id, row.parent_id) if is_recheck(row) else (row.id,)
    answers = inbox.answers_about(step.session.store, example.subject)
    return next((item for item, _ in answers if item.run_id in runs), None)


def is_dismissed(step: StepContext, example: CounterExample) -> bool:
    answer = ruling(step, example)
    return answer is not None and answer.status == inbox.InboxStatus.APPROVED


def dispute_of(step: StepContext, example: CounterExample) -> str:
    """The reason that the implementer last gave against it, in any round. Empty once a person has ruled."""
    evidence, producer = step.session.evidence, step.session.plan.producer
    if ruling(step, example):
        return ""
    if not producer:
        return example.doubt
    reply = re.compile(rf"{re.escape(evidence_folder(producer))}/(\d+)[^/]*/reply[^/]*\.md")
    replies = sorted((int(found[1]), path) for path in evidence.records() if (found := reply.fullmatch(path)))
    line = re.compile(rf"(?s)DISPUTE\W+{re.escape(example.file.path)}[`*:\s-]+(.+?)(?=\n\s*\n|DISPUTE|\Z)")
    reasons = [reason for _, path in replies for reason in line.findall(evidence.text(path) or "")]
    return clip(reasons[-1], _QUOTED) if reasons else ""


def ask_about(step: StepContext, example: CounterExample, reason: str) -> None:
    """Quoted text is indented, so that none of it can pass for the question's own words."""
    file = example.file
    who, does = ("implementer", "disputes") if step.session.plan.producer else ("challenger", "is unsure of")
    parts = {
        f"The {who}'s reason, in a model's words": reason,
        f"The test rests on these words ({file.source})": file.rests_on,
        "How it fails": "\n\n".join(f"{each.test}\n{each.detail}" for each in example.failures),
        "The test": file.content,
    }
    question = f"The {who} {does} the counter-example {file.path}. Should it be dismissed?"
    text = "\n\n".join([question, *(f"{title}:\n{_quoted(text)}" for title, text in parts.items())])
    name = f"dispute-{example.subject.split()[-1]}.txt"
    ask_person(step, inbox.InboxKind.DISPUTE, example.subject, step.session.bindings.redactor.clean(text), name)


def _quoted(text: str) -> str:
    return indent(text.strip("\n"), "    ")
