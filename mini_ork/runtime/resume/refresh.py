"""Move a run onto its corrected recipe, keeping the work of each step that the correction did not touch."""

import re
from pathlib import Path
from typing import NamedTuple

from mini_ork.checkpoints.trace import StepStart
from mini_ork.gates.gate_registry import GATES
from mini_ork.runtime.handlers import HANDLERS
from mini_ork.runtime.resume.send_back import edits_from
from mini_ork.workflow.machine import Carried, Machine, State
from mini_ork.workflow.plan import MODULE, Plan, Role, Step

_IN_THE_PLAN = {MODULE, "task_class.yaml", "workflow.yaml", "artifact_contract.yaml"}
# Registrations that can change what any model node does.
_MODEL_SEAMS = re.compile(rb"register_(policy|provider_kind|dispatch_backend|completion_contract|implementer_submode)")
_REPLACEMENT = re.compile(rb"""register_(?:node_handler|gate_evaluator)\(\s*(?:type\s*=\s*)?["'](\w+)""")


class Refresh(NamedTuple):
    """What a run keeps and redoes when it moves to a corrected recipe."""

    carried: Carried
    redone: set[str]  # Steps that have changed or are gone, and those that follow them.
    tree: str | None


def refresh(old: Machine, old_folder: Path, plan: Plan, folder: Path, starts: list[StepStart]) -> Refresh:
    before, after = _fingerprints(old.plan, old_folder), _fingerprints(plan, folder)
    redone = plan.downstream([name for name in after if before.get(name) != after[name]]) | before.keys() - after.keys()
    undone = edits_from(old, starts, redone)
    redone |= plan.downstream([each.step for each in undone if each.step in after])
    kept = {name: slot for name, slot in old.slots.items() if name not in redone and slot.step.role is Role.NODE}
    order = dict.fromkeys(each.step for each in reversed(starts) if each.step in kept)
    carried = old.carried()._replace(
        done={
            name: done
            for name in reversed(order)
            if kept[name].state is State.SUCCEEDED and (done := kept[name].outcome)
        },
        begun=[name for name, slot in kept.items() if slot.reenter],
        findings={name: slot.findings for name, slot in kept.items() if slot.findings},
    )
    return Refresh(carried, redone, undone[0].tree if undone else None)


def _fingerprints(plan: Plan, folder: Path) -> dict[str, object]:
    """All that a step's work depends on: its digest, its own files, and any of the recipe's code that it may run."""
    files = {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    own = {step.name: _own_files(step) for step in plan.steps}
    claimed = _IN_THE_PLAN.union(*own.values(), (each.script or "" for each in plan.contract.verifiers))
    shared = {name: data for name, data in files.items() if name not in claimed and _may_be_code(name)}
    code = b"\n".join(data for name, data in shared.items() if name.endswith(".py"))
    replaced = {name.decode() for name in _REPLACEMENT.findall(code)}
    steers_models = bool(_MODEL_SEAMS.search(code))
    return {
        step.name: (
            step.digest,
            [files.get(name) for name in own[step.name]],
            shared if steers_models or _runs_recipe_code(step, replaced) else None,
        )
        for step in plan.steps
    }


def _own_files(step: Step) -> list[str]:
    node = step.node
    if node is None:
        return []
    scripts = (each.script for each in (node.verifier, *node.item_verifiers) if each)
    return list(filter(None, (node.prompt, node.kickoff, *scripts)))


def _may_be_code(name: str) -> bool:
    return name.endswith(".py") or not (name.endswith((".md", ".pyc")) or name.startswith(("tests/", "prompts/")))


def _runs_recipe_code(step: Step, replaced: set[str]) -> bool:
    """If so, any of the recipe's other files might be one that a script or register.py imports.

    Only the new register.py is loaded, so `replaced` holds the names that this version's source registers.
    """
    if not step.node or not step.node.calls_model:
        return True
    gates = [gate.type for gate in step.gates]
    built_in = HANDLERS.is_built_in(step.node.type) and all(map(GATES.is_built_in, gates))
    return not built_in or not replaced.isdisjoint([step.node.type, *gates])
