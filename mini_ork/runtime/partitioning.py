"""`partitioned`: a node runs once for each item of a list, and its outputs are gathered into one."""

import json
from collections.abc import Iterator
from typing import Any

from mini_ork.checkpoints.journal import Entry
from mini_ork.planning.form import lists_in
from mini_ork.planning.steps import in_order
from mini_ork.runtime.live import LiveRun
from mini_ork.runtime.outputs import is_json
from mini_ork.runtime.parts import Part, copy_output, drop_under, parts_folder, recorded_under, side_by_side, together
from mini_ork.state.checks import Check
from mini_ork.workflow.outcome import Outcome, Result, failed
from mini_ork.workflow.plan import Node, Output, StepFunction

MAX_ITEMS = 1000
MAX_NAME_BYTES = 32_000  # A name travels in a variable, whose size the system limits.


class Item(Part):
    def __init__(self, whole: LiveRun, number: int, key: str, value: Any) -> None:
        self.key = value[key] if isinstance(value, dict) and key in value else value
        self.label = self.key if isinstance(self.key, str) else json.dumps(self.key, ensure_ascii=False)
        super().__init__(whole, number, f"item {number} ({' '.join(self.label.split())[:60]})", {})
        self.value = value
        self.variables |= {
            "MINI_ORK_ITEM": self.label,
            "MINI_ORK_ITEM_FILE": str(self.session.run_dir / self.evidence_path("item.json")),
        }

    def dispatch(self, node: Node) -> Outcome:
        self.session.evidence.write(self.evidence_path("item.json"), json.dumps(self.value))
        self.session.evidence.folder.make_parents(self.place("output"))
        return super().dispatch(node)


def run_each(run: LiveRun, entry: Entry, node: Node, body: StepFunction) -> Outcome:
    key = node.partition_key or ""
    if (values := (listed := entry.named("items")).recorded) is None:
        if (values := next(_lists(run, node, key), None)) is None:
            return failed("missing_list", f'neither the inputs of {node.name} nor the plan hold a list under "{key}"')
        if len(values) > MAX_ITEMS:
            return failed("too_many_items", f'"{key}" has {len(values):,} items, and the limit is {MAX_ITEMS:,}')
        listed.record(values)
    items = [Item(run, number, key, value) for number, value in enumerate(values, 1)]
    if bad := [x for x in items if "\0" in x.label or len(x.label.encode(errors="replace")) > MAX_NAME_BYTES]:
        return failed("bad_item", f'item {bad[0].item} of "{key}" holds a NUL or more than {MAX_NAME_BYTES:,} bytes')
    _drop_surplus(run, len(items))
    outcomes = _in_turn(items, body) if node.edits or not items else _at_once(items, body)
    outcome = together(outcomes) if items else _empty(node, key)
    if outcome.result not in (Result.UNVERIFIED, Result.BLOCKED):
        for output in node.outputs:
            _gather(run, key, output, outcomes)
        if node.verifier:  # With no digest, so `accept` never takes it for a check of the whole artifact.
            run.session.add_check(Check(run.name, run.start.round, "", node.verifier.name, outcome, {}))
    return outcome


def _empty(node: Node, key: str) -> Outcome:
    checks = node.judges or node.type == "verifier" or (node.type == "command" and not node.edits)
    return Outcome(Result.VACUOUS if checks else Result.PASS, "no_items", f'the list under "{key}" is empty')


def _lists(run: LiveRun, node: Node, key: str) -> Iterator[list[Any]]:
    session = run.session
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


def _drop_surplus(run: LiveRun, count: int) -> None:
    """What an earlier round's longer list left."""
    evidence, folder = run.session.evidence, parts_folder(run)
    for path in recorded_under(evidence, folder):
        if int(path.removeprefix(f"{folder}/").partition("/")[0]) > count:
            evidence.drop(path)


def _in_turn(items: list[Item], body: StepFunction) -> dict[Item, Outcome]:
    """Each builds on the tree before it, so none starts after one that a resume must finish."""
    outcomes = {}
    for item in items:
        outcomes[item] = item.play(body)
        if outcomes[item].result in (Result.UNVERIFIED, Result.BLOCKED):
            break
    return outcomes


def _at_once(items: list[Item], body: StepFunction) -> dict[Item, Outcome]:
    with side_by_side(items, body) as playing:
        return {item: future.result() for future, item in playing.items()}


def _gather(run: LiveRun, key: str, output: Output, outcomes: dict[Item, Outcome]) -> None:
    evidence = run.session.evidence
    texts = {item: evidence.text(item.place(output.path)) for item in outcomes}
    drop_under(evidence, output.path)
    if any(text is None and recorded_under(evidence, item.place(output.path)) for item, text in texts.items()):
        for item in outcomes:
            copy_output(evidence, item.place(output.path), f"{output.path.rstrip('/')}/{item.item}", run.name)
    elif is_json(output):
        rows = [
            {"result": outcomes[x].result, "output": text and _parsed(text), key: x.key} for x, text in texts.items()
        ]
        evidence.write(output.path, json.dumps({"items": rows}, indent=2, ensure_ascii=False) + "\n", run.name)
    else:
        sections = (f"## {item.title}\n\n{(text or '').strip()}\n" for item, text in texts.items())
        evidence.write(output.path, "\n".join(sections), run.name)
