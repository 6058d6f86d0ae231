"""Send a run back for more work: which steps run again, with what findings, and on which tree.

Edits that a person made in the worktree are taken as the run's work or saved as a patch, and never just dropped.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mini_ork.checkpoints.trace import StepStart
from mini_ork.errors import MiniOrkError
from mini_ork.registry import did_you_mean
from mini_ork.state.evidence import Evidence
from mini_ork.wording import first_few
from mini_ork.workflow.machine import Machine, Slot, State, from_a_person
from mini_ork.workflow.outcome import Outcome
from mini_ork.workflow.plan import ACCEPT, Role

if TYPE_CHECKING:
    from mini_ork.vcs.workspace import Workspace

FILES_NAMED = 5


class Rewind(NamedTuple):
    steps: list[str]
    findings: list[Outcome]
    tree: str | None = None  # None leaves the work as it is.
    mended: str | None = None  # The step whose next round a person has done.

    def to_json(self) -> dict[str, Any]:
        return {"steps": self.steps, "findings": [each.to_json() for each in self.findings], "mended": self.mended}


def from_node(machine: Machine, starts: list[StepStart], name: str, note: str | None) -> Rewind:
    """Rewind to the start of that node's last round: with the findings that it had then, and without later edits."""
    if name not in machine.slots:
        raise MiniOrkError(f'the run has no node named "{name}"', did_you_mean(name, machine.slots))
    slot = machine.slots[name]
    if not slot.round or slot.step.standby:
        raise MiniOrkError(
            f"{name} {'runs only after a failure' if slot.round else 'has not run'}", "name another node"
        )
    since = starts[next(i for i, each in enumerate(starts) if each[:2] == (name, slot.round)) :]
    undone = edits_from(machine, since, machine.plan.downstream([name]))
    steps = [name, *(each.step for each in undone), *_unsettled(machine)]
    return Rewind(steps, [*slot.findings, *from_a_person(note)], undone[0].tree if undone else None)


def one_more_round(machine: Machine, note: str) -> Rewind:
    """Give the producing node the note, and the findings of any step that failed."""
    failures = [slot.outcome for slot in machine.stopped.values() if slot.outcome and slot.state is not State.HELD]
    producer = [machine.plan.producer] if machine.plan.producer else []
    return Rewind([*producer, *_unsettled(machine)], [*failures, *from_a_person(note)])


def after_hand_edits(machine: Machine, starts: list[StepStart], checkpoint: str | None) -> Rewind:
    """The edits count as the last editing node's, so whatever judged that node's work looks again."""
    editors = [slot for each in starts if (slot := machine.slots.get(each.step)) and _edits(slot)]
    judges = editors[-1].step.children if editors and editors[-1].state is State.SUCCEEDED else []
    steps = [*(name for name in judges if not machine.slots[name].step.standby), *_unsettled(machine)]
    return Rewind(steps, [], mended=editors[-1].name if editors and _refused(editors[-1], starts, checkpoint) else None)


def edits_from(machine: Machine, starts: list[StepStart], redone: Collection[str]) -> list[StepStart]:
    """The first editing step that is to be redone, and all that edited after it, since they built on its work."""
    edits = [each for each in starts if (slot := machine.slots.get(each.step)) and _edits(slot)]
    return edits[next((i for i, each in enumerate(edits) if each.step in redone), len(edits)) :]


def edited_tree(worktree: Workspace, tree: str | None) -> str | None:
    """The worktree's tree, if that is not the checkpoint."""
    found = worktree.checkpoint() if tree and worktree.whole else tree
    return None if found == tree else found


def set_edits_aside(worktree: Workspace, evidence: Evidence, edited: str, tree: str) -> str:
    patch = evidence.folder.path / evidence.set_aside("worktree.patch", worktree.diff(edited, tree))
    return f"changes made since the last checkpoint ({_named(worktree, edited, tree)}) are set aside in {patch}"


def unexpected_edits(worktree: Workspace, edited: str, tree: str) -> MiniOrkError:
    return MiniOrkError(
        f"the run's worktree was edited by hand: {_named(worktree, edited, tree)}",
        "add --keep-edits to make that part of the work, or --discard-edits to set it aside",
    )


def nothing_to_keep(path: Path) -> MiniOrkError:
    return MiniOrkError("the worktree has no edits to keep", f"edit the run's work in {path}, then try again")


def _refused(slot: Slot, starts: list[StepStart], checkpoint: str | None) -> bool:
    """Whether the node's model made edits, and one of its own gates failed them."""
    by_model = slot.step.node is not None and slot.step.node.calls_model
    by_gate = slot.outcome is not None and slot.outcome.reason == "gate_failed"
    return by_model and by_gate and any(each.step == slot.name and each.tree != checkpoint for each in starts)


def _unsettled(machine: Machine) -> list[str]:
    """Steps that failed get another chance, those that chose a finish choose again, and `accept` always runs again."""
    finishes = (slot for slot in machine.slots.values() if slot.step.role is Role.FINISH and slot.outcome)
    choosers = [name for slot in finishes for name, taken in slot.settled.items() if taken]
    return [*(name for name, slot in machine.stopped.items() if slot.state is not State.HELD), *choosers, ACCEPT]


def _edits(slot: Slot) -> bool:
    return slot.step.node is not None and slot.step.node.edits


def _named(worktree: Workspace, edited: str, tree: str) -> str:
    return first_few(worktree.changed(edited, tree), FILES_NAMED)
