"""Turn a run's record into gradients and lessons, without secrets or `system_only` outputs. No model is called."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from difflib import unified_diff
from typing import NamedTuple

from mini_ork.learning.gradients import FailureHistory, Work, WorkFailure, makes_work, shortened, summary_of
from mini_ork.learning.lessons import judge_sightings, replace_lessons
from mini_ork.state.costs import answers_in
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence
from mini_ork.state.lessons import Gradient, LessonDraft, LessonKind, replace_gradients
from mini_ork.state.runs import RunRow
from mini_ork.workflow.outcome import Verdict
from mini_ork.workflow.plan import Node, Plan, Step

EVIDENCE_CHARACTERS, NOTE_CHARACTERS, FIX_CHARACTERS, REFLECTION_CHARACTERS = 600, 400, 1_400, 1_500
_DIFF_NOISE = re.compile(r"^(?:index \w+\.\.\w+.*\n|diff --git .*\n|GIT binary patch\n(?:(?!diff --git ).*\n)*)", re.M)
WITHHELD = "[withheld: it may quote a system_only output]"
_WORD = re.compile(r"[\w-]+")
SHORTEST_WORD = 4


class Censor:
    """Keeps secrets and `system_only` outputs out of what a run teaches. Clean a text before shortening it."""

    def __init__(self, redact: Callable[[str], str], hidden: Iterable[str], public: str) -> None:
        """`hidden` holds the system_only outputs. Their words that `public` lacks may not be repeated."""
        self._redact = redact
        texts = list(hidden)
        self._any_hidden = bool(texts)
        words = {word for text in texts for word in _WORD.findall(text.casefold())}
        words -= set(_WORD.findall(public.casefold()))
        self._words = {word for word in words if len(word) >= SHORTEST_WORD or not word.isalpha()}

    def clean(self, text: str) -> str:
        text = self._redact(text)
        return _WORD.sub(self._unless_hidden, text) if self._words else text

    def findings(self, step: Step | None, detail: str) -> str:
        """A script can read a hidden file and print it in any form, and a child run can have hidden files."""
        node = step.node if step else None
        by_script = step is not None and not (node and node.judges)
        withheld = (self._any_hidden and by_script) or (node and node.runs_child)
        return WITHHELD if withheld else self.clean(detail)

    def _unless_hidden(self, word: re.Match[str]) -> str:
        found = word[0].casefold()
        return "[withheld]" if self._words & {found, found.lstrip("-")} else word[0]


class RunRecord(NamedTuple):
    row: RunRow  # As the run ended.
    plan: Plan
    task: str
    evidence: Evidence
    censor: Censor
    diff: Callable[[str, str], str]  # From one tree to another.
    reply: Callable[[str, int], str]  # Of a node, in a round.


def reflect(store: Store, run: RunRecord) -> None:
    """Record what the run teaches, in place of what it taught before a resume."""
    history = FailureHistory(store, run.row.id, run.plan)
    reflection = _Reflection(store, run, history)
    gradients = [reflection.gradient(signature, failure) for (_, signature), failure in history.failures.items()]
    replace_gradients(store, run.row.id, run.row.recipe, gradients)
    judge_sightings(store, run.row.id, run.row.verdict, history.failures)
    replace_lessons(store, run.row, run.task, list(reflection.drafts(gradients)))


class _Reflection:
    def __init__(self, store: Store, run: RunRecord, history: FailureHistory) -> None:
        self.store = store
        self.run = run
        self.history = history
        self.proven = run.row.verdict == Verdict.PROVEN
        self.nodes = {step.name: step.node for step in run.plan.steps if step.node}

    def gradient(self, signature: str, failure: WorkFailure) -> Gradient:
        censor = self.run.censor
        evidence = censor.findings(failure.step, failure.detail)
        fix = censor.clean(self._change(self.nodes[failure.node], failure.work)) if self.proven else ""
        return Gradient(
            node=failure.node,
            source=failure.source,
            signature=signature,
            summary=summary_of(evidence),
            evidence=shortened(evidence, EVIDENCE_CHARACTERS),
            fix=shortened(fix, FIX_CHARACTERS),
            note=shortened(censor.clean("\n".join(failure.notes)), NOTE_CHARACTERS),
            by_hand=failure.by_hand,
            lane=self._answered(failure.node, failure.work.round)[0],
        )

    def drafts(self, gradients: list[Gradient]) -> Iterator[LessonDraft]:
        """A failure that went away with no change was luck, and teaches nothing."""
        for each in gradients:
            if each.fix and makes_work(self.nodes[each.node]):
                summary = f"{each.source}: {each.summary}"
                yield LessonDraft(
                    each.node, LessonKind.FIX, each.signature, summary, _worded(each), self._model(each.node)
                )
        producer = self.run.plan.producer or ""
        if self.proven and makes_work(self.nodes.get(producer)):
            for name, text in self._reflections():
                words = f"A model's reflection on the run:\n{shortened(text, REFLECTION_CHARACTERS)}"
                yield LessonDraft(
                    producer, LessonKind.REFLECTION, f"by {name}", summary_of(text), words, self._model(name)
                )

    def _reflections(self) -> Iterator[tuple[str, str]]:
        ended = json.loads(self.run.row.result or "")["nodes"]
        for node in self.nodes.values():
            if node.reflects and ended[node.name]["status"] == "succeeded":
                texts = (self.run.evidence.text(each.path) for each in node.outputs if each.visibility != "system_only")
                if text := self.run.censor.clean("\n".join(filter(None, texts))).strip():
                    yield node.name, text

    def _change(self, node: Node, failed: Work) -> str:
        """From the work that failed to the work that was verified: in the tree, or else in the node's reply."""
        accepted = self.history.accepted(node.name)
        if failed.tree and accepted.tree and failed.tree != accepted.tree:
            return _DIFF_NOISE.sub("", self.run.diff(failed.tree, accepted.tree))
        if node.edits or any(output.visibility == "system_only" for output in node.outputs):
            return ""
        before, after = (self.run.reply(node.name, work.round).splitlines() for work in (failed, accepted))
        return "\n".join(unified_diff(before, after, "refused reply", "verified reply", n=1, lineterm=""))

    def _model(self, node: str) -> str:
        return self._answered(node, self.history.accepted(node).round)[1]

    def _answered(self, node: str, round: int) -> tuple[str, str]:
        """The lane and the model that last answered in that round."""
        calls = answers_in(self.store, self.run.row.root_id, self.run.row.id)
        answers = [each for each in calls if (each.step, each.round, each.failure) == (node, round, None)]
        return (answers[-1].lane, answers[-1].model) if answers else ("", "")


def _worded(gradient: Gradient) -> str:
    by_hand = ", with edits by a person," if gradient.by_hand else ""
    parts = {
        f"The work was refused by {gradient.source}:": gradient.evidence,
        "A person's note:": gradient.note,
        f"This change{by_hand} then passed verification:": gradient.fix,
    }
    return "\n\n".join(f"{lead}\n{text}" for lead, text in parts.items() if text)
