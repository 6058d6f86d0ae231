"""Run a partitioned node: find its list, run the items, and gather their outputs into one."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from mini_ork.checkpoints.journal import Entry
from mini_ork.planning.form import in_order, lists_in
from mini_ork.runtime.fanout import (
    Body,
    copy_output,
    drop_under,
    in_parallel,
    parts_folder,
    recorded_under,
)
from mini_ork.runtime.items.history import History, ItemState
from mini_ork.runtime.items.item import Item
from mini_ork.runtime.items.left_out import list_failed_items
from mini_ork.runtime.items.separate import SeparateItems
from mini_ork.runtime.outputs import is_json
from mini_ork.runtime.result import FailedItem
from mini_ork.runtime.step_context import StepContext
from mini_ork.state.checks import Check
from mini_ork.workflow.items import CANNOT_UNDO, is_trouble, missing_list, node_outcome
from mini_ork.workflow.outcome import Outcome, failed
from mini_ork.workflow.parameters import parameter_named
from mini_ork.workflow.plan import Node, Output

MAX_ITEMS = 1000
MAX_NAME_BYTES = 32_000  # A name travels in a variable, whose size the system limits.


def run_each(step: StepContext, entry: Entry, node: Node, body: Body) -> Outcome:
    """Run a partitioned node. Its list is journalled, so that a resume works on the same items."""
    key = parameter_named(node.partition_key) or node.partition_key or ""
    listed = entry.named("items")
    values = listed.recorded
    if values is None:
        values = next(_lists(step, node, key), None)
        if values is None:
            return missing_list(node)
        if len(values) > MAX_ITEMS:
            return failed("too_many_items", f'"{key}" has {len(values):,} items, and the limit is {MAX_ITEMS:,}')
        listed.record(values)
    items = [Item(step, number, key, value) for number, value in enumerate(values, 1)]
    bad = [x for x in items if "\0" in x.label or len(x.label.encode(errors="replace")) > MAX_NAME_BYTES]
    if bad:
        return failed("bad_item", f'item {bad[0].item} of "{key}" holds a NUL or more than {MAX_NAME_BYTES:,} bytes')
    _drop_surplus(step, len(items))
    history = History(step, entry, node, items)
    if node.items_stand_alone and not step.start.by_hand:
        states = SeparateItems(step, entry, node, body, history.recall()).run(values)
    else:
        states = _run_together(node, items, body, history.recall())
    outcomes = {item: states[item.item].outcome for item in items if item.item in states}
    outcome = node_outcome(node, {item.title: each for item, each in outcomes.items()})
    if is_trouble(outcome):
        return outcome
    history.keep(states, outcome)
    if node.keeps_others:
        outcomes = _leave_out_failures(step, outcomes)
    for output in node.outputs:
        _gather(step, key, output, outcomes)
    if node.verifier:  # With no digest, so `accept` never takes it for a check of the whole artifact.
        step.session.add_check(Check(step.name, step.round, "", node.verifier.name, outcome, {}))
    return outcome


def _lists(step: StepContext, node: Node, key: str) -> Iterator[list[Any]]:
    session = step.session
    if parameter_named(node.partition_key):
        if isinstance(given := session.options.parameters.get(key), list):
            yield given
        return
    names = (*(each.path for each in node.inputs), session.plan_name)
    for name in names:
        if name not in (output.path for output in node.outputs) and not (node.prompt and session.bindings.hides(name)):
            document = _parsed(session.evidence.text(name) or "")
            yield from lists_in(in_order(document) if name == session.plan_name else document, key)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _drop_surplus(step: StepContext, count: int) -> None:
    """Remove the outputs left by an earlier round that had more items."""
    evidence, folder = step.evidence, parts_folder(step)
    for path in recorded_under(evidence, folder):
        if int(path.removeprefix(f"{folder}/").partition("/")[0]) > count:
            evidence.drop(path)


def _run_together(node: Node, items: list[Item], body: Body, earlier: Mapping[str, ItemState]) -> dict[str, ItemState]:
    """Run items in the run's own workspace, once each."""
    states = {number: state for number, state in earlier.items() if state.stands}
    due = [item for item in items if item.item not in states]
    for item in due:
        if item.item in earlier:
            item.begin_round(item.round, (earlier[item.item].outcome,))
    outcomes = _in_turn(due, body) if node.edits or not due else _at_once(due, body)
    for item, outcome in outcomes.items():
        states[item.item] = ItemState(outcome._replace(source=outcome.source or node.name), {})
    return states


def _in_turn(items: list[Item], body: Body) -> dict[Item, Outcome]:
    """Run items one by one. Each builds on the tree before it, so none starts after one that a resume must finish."""
    outcomes = {}
    for item in items:
        outcomes[item] = item.run(partial(body, item))
        if is_trouble(outcomes[item]):
            break
    return outcomes


def _at_once(items: list[Item], body: Body) -> dict[Item, Outcome]:
    with in_parallel(items, body) as running:
        return {item: future.result() for future, item in running.items()}


def _leave_out_failures(step: StepContext, outcomes: dict[Item, Outcome]) -> dict[Item, Outcome]:
    """List the items that failed, and remove their outputs. Returns the others."""
    clean, listed = step.session.bindings.redactor.clean, []
    for item, outcome in outcomes.items():
        if outcome.stops and outcome.reason != CANNOT_UNDO:
            drop_under(step.evidence, item.folder)
            listed.append(
                FailedItem(
                    node=step.name,
                    item=clean(item.label),
                    source=outcome.source or step.name,
                    reason=outcome.reason,
                    detail=clean(outcome.detail),
                    evidence=outcome.evidence or None,
                )
            )
    list_failed_items(step, listed)
    return {item: outcome for item, outcome in outcomes.items() if not outcome.stops}


def _gather(step: StepContext, key: str, output: Output, outcomes: dict[Item, Outcome]) -> None:
    evidence = step.evidence
    texts = {item: evidence.text(item.place(output.path)) for item in outcomes}
    drop_under(evidence, output.path)
    if any(text is None and recorded_under(evidence, item.place(output.path)) for item, text in texts.items()):
        for item in outcomes:
            copy_output(evidence, item.place(output.path), f"{output.path.rstrip('/')}/{item.item}", step.name)
    elif is_json(output):
        rows = [
            {"result": outcomes[x].result, "output": text and _parsed(text), key: x.key} for x, text in texts.items()
        ]
        evidence.write(output.path, json.dumps({"items": rows}, indent=2, ensure_ascii=False) + "\n", step.name)
    else:
        sections = (f"## {item.title}\n\n{(text or '').strip()}\n" for item, text in texts.items())
        evidence.write(output.path, "\n".join(sections), step.name)
