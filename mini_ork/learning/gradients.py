"""Gradients: what failed in a run, read from its trace, and the patterns of failure across runs.

A failure has a signature, which is the same wherever and whenever that failure recurs.
"""

import hashlib
import json
import re
from typing import Any, NamedTuple

from mini_ork.state.db import Store
from mini_ork.state.lessons import newest_lesson_about, repeated_failures
from mini_ork.state.traces import traces_of, trees_by_round
from mini_ork.workflow.outcome import Blame, Outcome, Result
from mini_ork.workflow.plan import ACCEPT, Node, Plan, Step

LEAST_RUNS = 2
PERSON = "a person"
SUMMARY_CHARACTERS = 160
_TELLING = re.compile(r"(?i)error|fail|assert|expected|panic|missing")
_FOLDERS = re.compile(r"(?<![\w./-])(?:/[^\s/:'\"]+)+/")
_NUMBERS = re.compile(r"\b(?:0x)?[0-9a-f]*\d[0-9a-f]*\b|\b\d+(?=m?s\b)")
_TALLY = re.compile(r"\b\d+ (?:passed|failed|skipped|errors?)\b")


class Pattern(NamedTuple):
    """One node of one recipe failing in the same way in several runs."""

    id: str
    recipe: str
    node: str
    source: str
    signature: str
    summary: str
    runs: int
    fixed_runs: int
    lanes: tuple[str, ...]  # Those whose work failed.
    lesson_id: int | None
    lesson: str | None  # The text of the newest active lesson about it.


class Work(NamedTuple):
    tree: str
    round: int  # The last that its author finished.


class WorkFailure(NamedTuple):
    node: str
    step: Step | None  # The one that failed; None where a person sent accepted work back.
    source: str
    detail: str
    work: Work
    notes: tuple[str, ...] = ()
    by_hand: bool = False


def signature_of(source: str, detail: str) -> str:
    """The same for the same failure, whatever its folders, line numbers, values and timings."""
    lines = {" ".join(_NUMBERS.sub("#", _FOLDERS.sub("", line)).split()) for line in telling_lines(detail)}
    return hashlib.sha256("\n".join([source, *sorted(lines)]).encode(errors="replace")).hexdigest()[:16]


def telling_lines(detail: str) -> list[str]:
    """The lines that name the failure; all lines, if none does."""
    lines = [line.strip() for line in detail.splitlines() if any(map(str.isalpha, line))]
    return [line for line in lines if _TELLING.search(line) and not _TALLY.search(line)] or lines


def summary_of(detail: str) -> str:
    return "".join(telling_lines(detail)[-1:])[:SUMMARY_CHARACTERS]


def shortened(text: str, limit: int) -> str:
    """Cut out the middle: a log opens with what ran and closes with why it failed."""
    text, gap = text.strip("\n"), "\n[...]\n"
    half = (limit - len(gap)) // 2
    return text if len(text) <= limit else f"{text[:half]}{gap}{text[-half:]}"


def list_patterns(store: Store, recipe: str | None = None) -> list[Pattern]:
    """The most frequent first."""
    patterns = []
    for failure in repeated_failures(store, recipe, LEAST_RUNS):
        place = (failure.recipe, failure.node, failure.signature)
        lesson_id, text = newest_lesson_about(store, *place) or (None, None)
        name = hashlib.sha256(json.dumps(place).encode()).hexdigest()[:8]
        patterns.append(Pattern(id=name, **failure._asdict(), lesson_id=lesson_id, lesson=text))
    return patterns


def makes_work(node: Node | None) -> bool:
    """Nodes that judge are taught nothing, so a lesson cannot sway a verdict."""
    return node is not None and node.calls_model and not node.commentary


class FailureHistory:
    """A run's failures, by node and signature. Of a repeated one it keeps the last, since the fix came after that."""

    def __init__(self, store: Store, run_id: str, plan: Plan) -> None:
        self.failures: dict[tuple[str, str], WorkFailure] = {}
        self._producer = plan.producer
        self._steps = {step.name: step for step in plan.steps}
        self._tree = ""
        self._accepted_tree = ""
        self._rounds: dict[str, int] = {}
        self._open: set[tuple[str, str]] = set()  # The failures since the work was last accepted.
        self._trees = trees_by_round(store, run_id)
        for row in traces_of(store, run_id):
            if row.data is not None:
                self._take(row.kind, row.step, row.round, row.data)

    def accepted(self, node: str) -> Work:
        return Work(self._accepted_tree, self._rounds.get(node, 0))

    def _take(self, kind: str, step: str, round: int, data: Any) -> None:
        if kind == "start":
            self._tree = data
        elif kind == "finish" and step in self._steps:
            self._finish(self._steps[step], round, Outcome.from_json(data))
        elif kind == "answer":
            self._hear([data["note"]], by_hand=False)
        elif kind == "rewind":
            notes = [each["detail"] for each in data["findings"] if each.get("source") == PERSON]
            self._hear(notes, by_hand=data.get("by_hand", False))

    def _finish(self, step: Step, round: int, outcome: Outcome) -> None:
        self._tree = self._trees.get((step.name, round), self._tree)
        self._rounds[step.name] = round
        if _against_the_work(step, outcome):
            source = outcome.source or step.name
            self._add(self._author(step, source), step, source, outcome.detail or outcome.reason)
        elif step.name == ACCEPT and outcome.result is Result.PASS:
            self._accepted_tree = self._tree
            self._open.clear()

    def _add(self, node: str | None, step: Step | None, source: str, detail: str) -> None:
        if node is None:
            return
        key = node, signature_of(source, detail)
        new = WorkFailure(node, step, source, detail, Work(self._tree, self._rounds.get(node, 0)))
        self.failures[key] = new._replace(notes=self.failures.get(key, new).notes)
        self._open.add(key)

    def _hear(self, notes: list[str], by_hand: bool) -> None:
        notes = [note for note in notes if note]
        if notes or by_hand:
            if not self._open:
                self._add(self._producer, None, PERSON, "\n".join(notes) or "The work was edited by hand.")
            for key in self._open:
                old = self.failures[key]
                said = tuple(dict.fromkeys((*old.notes, *notes))) if old.step else ()
                self.failures[key] = old._replace(notes=said, by_hand=old.by_hand or by_hand)

    def _author(self, step: Step, source: str) -> str | None:
        """The node that can avoid it next time: the one that failed, or that the failure sends back to work."""
        retried = (self._steps[loop.target] for loop in step.by_verifier.get(source, step.on_failure).retries)
        makers = (each.name for each in (step, *retried) if makes_work(each.node) and not each.standby)
        return next(makers, self._producer)


def _against_the_work(step: Step, outcome: Outcome) -> bool:
    sent_back = outcome.revisable or any(loop.when in outcome.matched for loop in step.on_failure.retries)
    return outcome.blame is Blame.WORK and (outcome.result is Result.FAIL or sent_back)
