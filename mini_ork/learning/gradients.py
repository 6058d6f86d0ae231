"""Gradients: what failed in a run, its evidence, and the change that then fixed it."""

import hashlib
import json
import re
import time
from typing import Any, NamedTuple

from mini_ork.state.db import Store
from mini_ork.workflow.outcome import Blame, Outcome, Result
from mini_ork.workflow.plan import ACCEPT, Node, Plan, Step

# Gradients: what failed in a run, its evidence, and the change that then fixed it.

SUMMARY_CHARACTERS = 160
_TELLING = re.compile(r"(?i)error|fail|assert|expected|panic|missing")
_FOLDERS = re.compile(r"(?<![\w./-])(?:/[^\s/:'\"]+)+/")
_NUMBERS = re.compile(r"\b(?:0x)?[0-9a-f]*\d[0-9a-f]*\b|\b\d+(?=m?s\b)")
_TALLY = re.compile(r"\b\d+ (?:passed|failed|skipped|errors?)\b")


class Gradient(NamedTuple):
    node: str  # Whose work failed.
    source: str  # The verifier, gate, reviewer or person that said so.
    signature: str
    summary: str
    evidence: str
    fix: str = ""  # Only from a PROVEN run.
    note: str = ""
    by_hand: bool = False
    lane: str = ""


def signature_of(source: str, detail: str) -> str:
    """The same for the same failure, whatever its folders, line numbers, values and timings."""
    lines = {" ".join(_NUMBERS.sub("#", _FOLDERS.sub("", line)).split()) for line in telling_lines(detail)}
    return hashlib.sha256("\n".join([source, *sorted(lines)]).encode(errors="replace")).hexdigest()[:16]


def telling_lines(detail: str) -> list[str]:
    """Those that name the failure, where any do."""
    lines = [line.strip() for line in detail.splitlines() if any(map(str.isalpha, line))]
    return [line for line in lines if _TELLING.search(line) and not _TALLY.search(line)] or lines


def summary_of(detail: str) -> str:
    return "".join(telling_lines(detail)[-1:])[:SUMMARY_CHARACTERS]


def shortened(text: str, limit: int) -> str:
    """Its two ends: a log opens with what ran and closes with why it failed."""
    text, gap = text.strip("\n"), "\n[...]\n"
    half = (limit - len(gap)) // 2
    return text if len(text) <= limit else f"{text[:half]}{gap}{text[-half:]}"


def replace_gradients(store: Store, run_id: str, recipe: str, gradients: list[Gradient]) -> None:
    with store.transaction():
        store.execute("DELETE FROM gradients WHERE run_id = ?", [run_id])
        for each in gradients:
            store.insert("gradients", {"run_id": run_id, "recipe": recipe, **each._asdict(), "at": time.time()})
        # Forgetting them again erases their words from the new rows too.
        store.execute("UPDATE lessons SET status = status WHERE run_id = ? AND status = 'forgotten'", [run_id])


# Patterns: one node of one recipe failing in the same way in several runs.

LEAST_RUNS = 2
_PATTERNS = """
SELECT recipe, node, source, signature, MAX(summary), COUNT(*) AS runs, SUM(fix != ''),
       json_group_array(DISTINCT lane), MAX(at) AS last
FROM gradients WHERE ?1 IS NULL OR recipe = ?1
GROUP BY recipe, node, signature HAVING runs >= ?2 ORDER BY runs DESC, last DESC
"""


class Pattern(NamedTuple):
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


def list_patterns(store: Store, recipe: str | None = None) -> list[Pattern]:
    """The most frequent first."""
    return [_pattern(store, *row[:-1]) for row in store.execute(_PATTERNS, (recipe, LEAST_RUNS))]


def _pattern(
    store: Store, recipe: str, node: str, source: str, signature: str, summary: str, runs: int, fixed: int, lanes: str
) -> Pattern:
    place = (recipe, node, signature)
    lesson = store.one(
        "SELECT id, text FROM lessons WHERE recipe = ? AND node = ? AND signature = ? AND status = 'active'"
        " ORDER BY id DESC LIMIT 1",
        place,
    )
    name = hashlib.sha256(json.dumps(place).encode()).hexdigest()[:8]
    used = tuple(sorted(filter(None, json.loads(lanes))))
    lesson_id, text = lesson or (None, None)
    return Pattern(name, recipe, node, source, signature, summary, runs, fixed, used, lesson_id, text)


# Read a run's failures from its trace, with the state of the work at each.

PERSON = "a person"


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


def makes_work(node: Node | None) -> bool:
    """Nodes that judge are taught nothing, so a lesson cannot sway a verdict."""
    return node is not None and node.calls_model and not node.commentary


class FailureHistory:
    """`failures` holds the last of each kind, by node and signature, since the fix came after that one."""

    def __init__(self, store: Store, run_id: str, plan: Plan) -> None:
        self.failures: dict[tuple[str, str], WorkFailure] = {}
        self._producer = plan.producer
        self._steps = {step.name: step for step in plan.steps}
        self._tree = ""
        self._accepted_tree = ""
        self._rounds: dict[str, int] = {}
        self._open: set[tuple[str, str]] = set()  # The failures since the work was last accepted.
        self._trees = _checkpoints(store, run_id)
        for kind, step, round, data in store.execute(
            "SELECT kind, step, round, data FROM traces WHERE run_id = ? AND data IS NOT NULL ORDER BY id", [run_id]
        ):
            self._take(kind, step, round, json.loads(data))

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
        if (notes := [note for note in notes if note]) or by_hand:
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


def _checkpoints(store: Store, run_id: str) -> dict[tuple[str, int], str]:
    """The tree that each round of a step left: that of its last call."""
    query = "SELECT step, round, tree FROM journal WHERE run_id = ? AND item = '' AND tree IS NOT NULL"
    rows = store.execute(f"{query} ORDER BY CAST(position AS INTEGER), length(position) DESC", [run_id])
    return {(step, round): tree for step, round, tree in rows}
