"""The decisions about a partitioned node's items. They do no I/O, so live runs and recipe tests share them."""

import json
from collections.abc import Callable, Mapping, Sequence

from mini_ork.workflow.machine import Breaker
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, Result, RunStatus, failed
from mini_ork.workflow.parameters import parameter_named
from mini_ork.workflow.plan import Node, Verifier

CANNOT_UNDO = "cannot_undo"  # The finish reason of a failed item whose edits are still in the tree.
_WORST_FIRST = (Result.UNVERIFIED, Result.BLOCKED, Result.FAIL, Result.VACUOUS, Result.PASS)

# One round of an item, given how many came before it and the findings to put right.
Attempt = Callable[[int, tuple[Outcome, ...]], Outcome]


def is_trouble(outcome: Outcome) -> bool:
    """It is no answer about the work: the run stops, and a resume tries again."""
    return outcome.result in (Result.UNVERIFIED, Result.BLOCKED)


def item_label(key: str, value: object) -> str:
    """The name of an item in the list under `key`."""
    name = value[key] if isinstance(value, dict) and key in value else value
    return name if isinstance(name, str) else json.dumps(name, ensure_ascii=False)


def missing_list(node: Node) -> Outcome:
    key = parameter_named(node.partition_key) or node.partition_key
    return failed("missing_list", f'neither the inputs of {node.name} nor the plan hold a list under "{key}"')


def item_verdict(results: Sequence[tuple[Verifier, Outcome]]) -> Outcome:
    """What an item's verifiers say of it. One that measured nothing fails it, unless it has `allow_vacuous`."""
    for verifier, outcome in results:
        if outcome.stops:
            return outcome._replace(source=verifier.name)
        if outcome.result is Result.VACUOUS and not verifier.allow_vacuous:
            detail = f"{verifier.name} measured nothing.\n{outcome.detail}".strip()
            return outcome._replace(result=Result.FAIL, detail=detail, source=verifier.name, revisable=False)
    return SUCCEEDED


def run_rounds(node: Node, attempt: Attempt, findings: tuple[Outcome, ...] = ()) -> Outcome:
    """Repeat an item while it fails, has rounds left and makes progress."""
    breaker = Breaker()
    outcome = attempt(0, findings)
    for earlier in range(1, node.item_rounds + 1):
        if outcome.result is not Result.FAIL or not breaker.allows(node.name, outcome.digest, [outcome]):
            break
        breaker.note(node.name, outcome.digest, [outcome])
        outcome = attempt(earlier, (outcome,))
    return outcome


def node_outcome(node: Node, outcomes: Mapping[str, Outcome]) -> Outcome:
    """A partitioned node's outcome, from those of its items by title."""
    if not outcomes:
        result = Result.VACUOUS if node.checks else Result.PASS
        return Outcome(result, "no_items", f'the list under "{node.partition_key}" is empty')
    whole = combined(outcomes)
    if whole.result is not Result.FAIL or not node.items_stand_alone:
        return whole
    whole = Outcome(Result.FAIL, "item_failed", whole.detail, node.name, evidence=whole.evidence)
    if not node.keeps_others or any(outcome.reason == CANNOT_UNDO for outcome in outcomes.values()):
        return whole
    kept = {title: outcome for title, outcome in outcomes.items() if not outcome.stops}
    if not any(each.result is Result.PASS and each.reason != RunStatus.NOTHING_TO_DO for each in kept.values()):
        return whole._replace(reason="no_item_passed")
    return Outcome(combined(kept).result, "kept_others", f"kept {len(kept)} of {len(outcomes)} items")


def combined(outcomes: Mapping[str, Outcome]) -> Outcome:
    """The worst outcome, with the findings of all. UNVERIFIED outranks FAIL, so that a resume finishes the round."""
    worst = min(outcomes.values(), key=lambda outcome: _WORST_FIRST.index(outcome.result))
    unpassed = {title: each for title, each in outcomes.items() if each.result is not Result.PASS}
    return worst._replace(
        detail="\n\n".join(f"{title}: {each.detail or each.reason}" for title, each in unpassed.items()), digest=""
    )
