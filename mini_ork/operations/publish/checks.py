"""What stands between a PROVEN run and its delivery: a second acceptance on another tree, and a person's approval."""

import json
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mini_ork.checkpoints.trace import replay
from mini_ork.config.project import load_project
from mini_ork.errors import MiniOrkError
from mini_ork.operations.discard import remove_run, remove_worktree
from mini_ork.runtime.artifact import PATCH
from mini_ork.runtime.lifecycle import workspace_of
from mini_ork.runtime.options import Options
from mini_ork.runtime.reaccepting import create_recheck, recheck_id
from mini_ork.runtime.recipe_modules import load_plan
from mini_ork.runtime.recipe_snapshot import pinned_folder
from mini_ork.runtime.resume.reopen import resume
from mini_ork.runtime.resume.send_back import edited_tree, set_edits_aside
from mini_ork.state import inbox
from mini_ork.state.db import Store
from mini_ork.state.evidence import Evidence, copies_folder
from mini_ork.state.locks import lease
from mini_ork.state.runs import RunRow, find_run, run_by_id
from mini_ork.vcs.branches import RUN_TRAILER
from mini_ork.wording import first_few
from mini_ork.workflow.ending import FINAL
from mini_ork.workflow.outcome import Verdict
from mini_ork.workflow.plan import ACCEPT, MODULE, Plan

# What a PROVEN run has to deliver, as `accept` recorded it, and the words that go with it.

FILES_NAMED = 20
SUMMARY_CHARACTERS = 600
_WIDTH = 72


class Accepted(NamedTuple):
    row: RunRow
    plan: Plan
    evidence: Evidence
    tree: str
    digest: str


def accepted_work(store: Store, home: Path, row: RunRow) -> Accepted:
    if row.verdict != Verdict.PROVEN or row.status not in FINAL:
        fix = f"see why with `mini-ork show {row.id}`" if row.status in FINAL else f"`mini-ork run --resume {row.id}`"
        raise MiniOrkError(f"run {row.id} is {row.status}, and only a finished, PROVEN run is published", fix)
    evidence = Evidence(store, home, row.id)
    if changed := evidence.changed():
        copy = copies_folder(home, row.id) / evidence.records()[changed[0]].digest
        message = f"the evidence of run {row.id} has changed since it was recorded: {', '.join(changed)}"
        raise MiniOrkError(message, f"put it back; the recorded {changed[0]} is {copy}")
    plan = load_plan(pinned_folder(home, row.pin) / MODULE)
    outcome = replay(store, row.id, plan).slots[ACCEPT].outcome
    if not outcome or not (manifest := evidence.text(outcome.evidence)):
        raise MiniOrkError(f"run {row.id} has no record of what was accepted", "start a new run")
    return Accepted(row, plan, evidence, json.loads(manifest)["tree"], outcome.digest)


def commit_message(work: Accepted, judged: RunRow, paths: list[str]) -> str:
    """`judged` is the run whose verifiers saw the delivered tree: the run itself, or its second acceptance."""
    row, named = work.row, first_few(paths, FILES_NAMED)
    results = ", ".join(f"{name} ({result})" for name, result in _results(judged))
    paragraphs = filter(None, map(_wrapped, (_summary(work), f"Changes {named}.", f"Verified by {results}.")))
    return "\n\n".join([row.title, *paragraphs, f"Mini-Ork-Recipe: {row.recipe}\n{RUN_TRAILER}: {row.id}"])


def pull_request_body(work: Accepted, judged: RunRow) -> str:
    """The model's words are a code block, where they can mention nobody and close no issue."""
    row = work.row
    again = f", checked again on this base as `{judged.id}`" if judged.id != row.id else ""
    verdict = f"**{judged.verdict}** by mini-ork: run `{row.id}` of the recipe `{row.recipe}`{again}."
    table = ["| Verifier | Result |", "|---|---|", *(f"| `{name}` | {result} |" for name, result in _results(judged))]
    return "\n\n".join(filter(None, (verdict, textwrap.indent(_wrapped(_summary(work)), "    "), "\n".join(table))))


def _results(row: RunRow) -> list[tuple[str, str]]:
    return [(each["name"], each["result"]) for each in json.loads(row.result or "{}")["verifiers"]]


def _summary(work: Accepted) -> str:
    """The first paragraph of prose in the last implementer's write-up."""
    nodes = [step.node for step in work.plan.steps if step.node and step.node.type == "implementer"]
    texts = (work.evidence.text(each.path) for node in reversed(nodes) for each in node.outputs if not each.declared)
    paragraphs = next(filter(None, texts), "").partition("```")[0].partition("<<<<<<<")[0].split("\n\n")
    prose = next((each for each in paragraphs if each.strip()[:1].isalpha()), "")
    return textwrap.shorten(prose, SUMMARY_CHARACTERS, placeholder="...")


def _wrapped(text: str) -> str:
    plain = "".join(filter(str.isprintable, text))
    return textwrap.fill(plain, _WIDTH, break_long_words=False, break_on_hyphens=False)


# What stands between a PROVEN run and its delivery: a second acceptance on another tree, and a person's approval.

NEEDS_APPROVAL = ("high", "critical")
STEP = "publish"

Confirm = Callable[[inbox.Item], bool]


def accept_again(store: Store, home: Path, parent: RunRow, base: str, tree: str, options: Options) -> RunRow:
    """A pass on this base and tree stands, and one that waits goes on. A failure is tried afresh."""
    run_id = recheck_id(parent, base, tree)
    with lease(home, run_id):
        earlier = run_by_id(store, run_id)
        if earlier and earlier.status in FINAL and earlier.verdict != Verdict.PROVEN:
            _keep_hand_edits(store, home, parent, earlier)
            remove_run(store, home, earlier)
            earlier = None
        if not earlier:
            create_recheck(store, home, parent, base, tree)
    if resume(run_id, options).verdict == Verdict.PROVEN:
        remove_worktree(home, run_id)
    return find_run(store, run_id)


def _keep_hand_edits(store: Store, home: Path, parent: RunRow, child: RunRow) -> None:
    workspace = workspace_of(child, home, load_project(home))
    if child.tree and (edited := edited_tree(workspace, child.tree)):
        set_edits_aside(workspace, Evidence(store, home, parent.id), edited, child.tree)


def approval(store: Store, run: Accepted, judged: Accepted, action: str, confirm: Confirm | None) -> inbox.Item:
    """The item that asks about this action on this very artifact. Any earlier question of the run is withdrawn."""
    summary = f'{action}: "{run.row.title}" has risk_class {run.plan.risk_class}'
    patch = str(judged.evidence.folder.path / PATCH)
    question = inbox.Question(run.row.id, STEP, inbox.Kind.HUMAN, action, judged.digest, summary, patch)
    item = inbox.ask(store, question)
    inbox.supersede_all_but(store, run.row.id, [item.id])
    if item.status == inbox.Status.OPEN and confirm and confirm(item):
        inbox.answer(store, item.id, inbox.Status.APPROVED, "confirmed at a terminal")
    return inbox.ask(store, question)
