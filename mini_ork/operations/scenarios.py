"""`mini-ork test`: play a recipe's scenarios, and check what they expect.

The compiled step functions run on the real state machine, with scripted outcomes in place of models and commands.
"""

import json
import tempfile
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import zip_longest
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from mini_ork.compiler.load import RecipeFile, YamlValue
from mini_ork.compiler.lower import Lowered
from mini_ork.compiler.pipeline import analyse, emit
from mini_ork.compiler.recipe import Recipe
from mini_ork.config.findings import Finding, FindingsError, Severity, Span, either, quote, suggestion
from mini_ork.config.parameters import value_fault
from mini_ork.config.schema import load_checked
from mini_ork.operations.scenario_work import ScriptedWork
from mini_ork.planning.form import lists_in
from mini_ork.runtime.conditions import apply_conditions
from mini_ork.runtime.recipe_modules import load_plan
from mini_ork.verify.answers import conclude
from mini_ork.verify.execution import bind
from mini_ork.wording import first_few
from mini_ork.workflow.dry_run import run_to_end
from mini_ork.workflow.ending import Ending, ending
from mini_ork.workflow.items import is_trouble, item_label, item_verdict, missing_list, node_outcome, run_rounds
from mini_ork.workflow.machine import Machine, Start, TakenEdge
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, Result, RunStatus
from mini_ork.workflow.parameters import filled, parameter_named
from mini_ork.workflow.plan import (
    ACCEPT,
    MODULE,
    Condition,
    Contract,
    Flow,
    Gate,
    Node,
    Plan,
    Role,
    StepFunction,
    Verifier,
)
from mini_ork.workflow.work import as_advice, at_finish, missing_input, reusable

_SHOWN = 12  # The most names that a fix lists.


class ScenarioResult(NamedTuple):
    title: str
    findings: list[Finding]
    expected: list[str] | None = None
    path: list[str] | None = None  # None when it could not be played.
    crossed: frozenset[TakenEdge] = frozenset()


class ScenarioReport(NamedTuple):
    recipe: Path
    played: list[ScenarioResult]
    findings: list[Finding]  # Those of the scenarios too.
    edges: tuple[int, int] | None = None  # Taken and drawn. Known only when every scenario passes.


def run_scenarios(folder: Path, home: Path) -> ScenarioReport:
    analysis = analyse(folder, home)
    if (lowered := analysis.lowered) is None:
        return ScenarioReport(folder, [], analysis.findings)
    if broken := [finding for finding in analysis.findings if finding.rule == "bad-scripted-output"]:
        return ScenarioReport(folder, [], [finding._replace(severity=Severity.ERROR) for finding in broken])
    findings: list[Finding] = []
    plan = _load(emit(analysis))
    verifiers = (*plan.contract.verifiers, *(each for node in plan.nodes for each in node.item_verifiers))
    bound = {verifier.name: bind(verifier, folder, home).contract for verifier in verifiers}
    played = [_play(scenario, lowered, plan, bound) for scenario in _scenarios(folder, findings)]
    findings += [finding for each in played for finding in each.findings]
    if findings or not played:
        return ScenarioReport(folder, played, findings or [_no_scenarios(analysis.recipe.files.workflow.source.file)])
    untaken = list(_untaken_edges(analysis.recipe, lowered, {edge for each in played for edge in each.crossed}))
    drawn = len(analysis.recipe.edges)
    return ScenarioReport(folder, played, untaken, (drawn - len(untaken), drawn))


def _unknown_names(scenario: YamlValue, lowered: Lowered) -> Iterator[Finding]:
    plan, steps = lowered.plan, lowered.bodies
    of_nodes = (each for node in plan.nodes for each in (node.verifier, *node.item_verifiers) if each)
    yield from _unknown_keys(scenario["verifiers"], "verifier", {v.name for v in (*plan.contract.verifiers, *of_nodes)})
    yield from _unknown_keys(scenario["parameters"], "parameter", plan.parameters)
    for name, value in (scenario["parameters"].raw or {}).items():
        if name in plan.parameters and (fault := value_fault(value, plan.parameters[name])):
            message = f"the parameter {quote(name)} {fault}"
            yield scenario["parameters"][name].error("bad-parameter", message, "give a value that a run could have")
    for section in ("nodes", "gates", "answers"):
        yield from _unknown_keys(scenario[section], "node", steps)
    for name, gates in scenario["gates"].entries().items():
        if body := steps.get(name):
            known = {gate.type for side in (*body.gates, *body.approvals) for gate in side}
            yield from _unknown_keys(gates, "gate", known, f" of {quote(name)}")
    for step in scenario["expect"]["path"].items():
        if step.data not in steps:
            yield step.error("unknown-node", f"no node is named {quote(step.data)}", _choose(step.data, steps))


def _unknown_keys(section: YamlValue, noun: str, known: Collection[str], owner: str = "") -> Iterator[Finding]:
    for name, entry in section.entries().items():
        if name not in known and name.partition("[")[0] not in known:
            message = f"no {noun}{owner} is named {quote(name)}"
            yield Finding(entry.key_span, f"unknown-{noun}", message, _choose(name, known))


def _choose(name: str, known: Collection[str]) -> str:
    listed = f"use {either(sorted(known))}" if 0 < len(known) <= _SHOWN else "remove it, or correct the name"
    return suggestion(name, known) or listed


def _mismatches(expect: YamlValue, path: list[str], end: Ending) -> Iterator[Finding]:
    if expect["path"].present and expect["path"].data != path:
        yield _wrong_path(expect["path"], path)
    cause = f" ({end.step}: {end.cause.detail or end.cause.reason})" if end.cause else ""
    for key, actual in (("status", end.status), ("verdict", end.verdict or "none")):
        if expect[key].present and expect[key].data != actual:
            message = f"expected the {key} {expect[key].data}, but it is {actual}{' '.join(cause.splitlines())}"
            yield expect[key].error(f"wrong-{key}", message, f"correct the recipe, or expect {actual}")


def _wrong_path(expected: YamlValue, path: list[str]) -> Finding:
    pairs = enumerate(zip_longest(expected.data, path, fillvalue="the end of the run"))
    index, (wanted, found) = next((index, pair) for index, pair in pairs if pair[0] != pair[1])
    at = [*expected.items(), expected][index]
    message = f"step {index + 1} should be {wanted}, but is {found}"
    return at.error("wrong-path", message, "correct the recipe, or expect the path that it takes")


def _untaken_edges(recipe: Recipe, lowered: Lowered, crossed: set[TakenEdge]) -> Iterator[Finding]:
    conditions = {condition.name for body in lowered.bodies.values() for condition in body.conditions}
    for edge in recipe.edges:
        name = f"edges[{edge.at.path[-1]}]"
        when = name if name in conditions and edge.flow is not Flow.ESCALATE else None
        if TakenEdge(edge.source, edge.target, edge.flow, when) not in crossed:
            message = f"no scenario takes the {edge.type} edge from {quote(edge.source)} to {quote(edge.target)}"
            yield edge.at.warning("untaken-edge", message, "add a scenario that does, or remove it if no run can")


class _ScriptedOutcome(NamedTuple):
    """One outcome as written: a word, or a mapping with `result` and `output`."""

    at: YamlValue

    @property
    def word(self) -> str:
        return self.at.text or str(self.at.read("result", "pass"))

    def outcome(self, source: str = "") -> Outcome:
        revisable = self.word == "revisable"
        return Outcome(Result.VACUOUS if revisable else Result(self.word), self.word, "", source, revisable=revisable)

    @property
    def changes(self) -> bool:
        return bool(self.at.read("changes", True))

    def text(self, path: str) -> str | None:
        """The node's output, whichever of its files a condition reads. It is read raw, to keep its nulls."""
        output, document = self.at["output"], self.at.source.document
        if not (output.present and document):
            return None
        value: Any = reduce(getitem, output.path, document.raw)
        return value if isinstance(value, str) else json.dumps(value)


class _Script:
    """Hands out a scenario's outcomes. A single value holds every time, and a list is used up in order."""

    def __init__(self, scenario: YamlValue) -> None:
        self.scenario = scenario
        self._asked: dict[tuple[str | int, ...], int] = {}
        self.labels: list[str] = []  # Of the items that were played.

    def next(self, entry: YamlValue, *, repeat: bool = True) -> _ScriptedOutcome | None:
        times = self._asked.get(entry.path, 0)
        self._asked[entry.path] = times + 1
        if isinstance(entry.data, list):
            unspent = times < len(entry.data)
            return (
                _ScriptedOutcome(YamlValue(entry.source, (*entry.path, times), entry.data[times])) if unspent else None
            )
        return _ScriptedOutcome(entry) if entry.present and (repeat or not times) else None

    def unused(self) -> Iterator[Finding]:
        steps = self.scenario["gates"].entries().values()
        for section in (self.scenario["nodes"], self.scenario["verifiers"], *steps, self.scenario["answers"]):
            for name, entry in section.entries().items():
                times = self._asked.get(entry.path, 0)
                if left := (entry.items() or [entry])[times:]:
                    asked = {0: "is never asked", 1: "is asked only once"}.get(times, f"is asked only {times} times")
                    message = f"this is never used: in this scenario, {quote(name)} {asked}"
                    yield left[0].error("unused-outcome", message, self._fix_for(name))

    def _fix_for(self, name: str) -> str:
        label = name.partition("[")[2].removesuffix("]")
        if label and label not in self.labels and any(self.labels):
            names = first_few(list(dict.fromkeys(self.labels)), 3)
            return f"the items are named {names}; an object is named by its value under the partition_key"
        return "remove it, or script the outcomes that lead to it"


class _PlayedItems(NamedTuple):
    """What a node whose items stand alone keeps for its next round."""

    basis: tuple[int, ...]
    standing: dict[str, Outcome]


class _ScriptedRun:
    """The `Run` of every step of one scenario. `bound` has its verifiers by name, bound as for a live run."""

    def __init__(self, plan: Plan, bound: dict[str, Verifier], scenario: YamlValue) -> None:
        self.machine = Machine(plan)
        self.script = _Script(scenario)
        self.path: list[str] = []
        self._bound = bound
        self._scenario = scenario
        self._scripted: _ScriptedOutcome | None = None  # That of the step in hand.
        self._unread: dict[tuple[str | int, ...], YamlValue] = {}  # Outputs that no condition has looked at.
        self._work = ScriptedWork(plan)
        self._outputs: dict[str, _ScriptedOutcome | None] = {}  # By path, what its node last answered.
        self._results: dict[str, list[Outcome]] = {}  # Each verifier's, as a node.
        self._findings: tuple[Outcome, ...] = ()  # Those of the step in hand.
        self._item: str | None = None  # The item in hand.
        self._failures = 0
        self._writes = 0  # Stands for the digest of that item's work.
        self._items: dict[str, _PlayedItems] = {}

    def play(self) -> None:
        run_to_end(self.machine, self._enter, self._work.digest)
        while (end := ending(self.machine)).status is RunStatus.ESCALATED and end.step:
            if not (answer := self.script.next(self._scenario["answers"][end.step], repeat=False)):
                return
            self.machine.answer(end.step, answer.word == "approve", "")
            run_to_end(self.machine, self._enter, self._work.digest)

    def unused(self) -> list[Finding]:
        message, fix = "no edge's condition reads this output", "remove it; `result` says whether the node passes"
        return [*self.script.unused(), *(at.error("unused-outcome", message, fix) for at in self._unread.values())]

    def _enter(self, start: Start) -> "_ScriptedRun":
        self.path.append(start.step.name)
        self._scripted, self._findings = None, start.findings
        return self

    def gate(self, gate: Gate) -> Outcome | None:
        objection = _objection(self.script.next(self._scenario["gates"][self.path[-1]][gate.type]), gate.type)
        return objection and self._fresh(objection)

    def dispatch(self, node: Node) -> Outcome:
        if stop := missing_input(node, self._work.exists):
            return stop
        entry, verifier = self._entry("nodes", node.name), node.verifier.name if node.verifier else ""
        scripted = self._scripted = self.script.next(entry if entry.present else self._entry("verifiers", verifier))
        outcome = self._fresh(scripted.outcome(verifier)) if scripted else SUCCEEDED._replace(source=verifier)
        if scripted and scripted.at["output"].present:
            self._unread[scripted.at.path] = scripted.at["output"]
        if not is_trouble(outcome):
            changes = not scripted or scripted.changes
            self._writes += changes
            self._outputs |= {output.path: scripted for output in node.outputs}
            if not node.items_stand_alone:
                self._work.write(node, changes)
        role = self.machine.slots[node.name].step.role
        if role is Role.ROLLBACK and not outcome.stops:
            self._work.undo_edits()
        if role is Role.FINISH and not outcome.stops:
            return at_finish(self._work.changed())
        if verifier:  # A check of one item is none of the whole artifact.
            digest = "" if node.partition_key else self._work.digest()
            self._results.setdefault(verifier, []).append(outcome._replace(digest=digest))
        return as_advice(node, outcome)

    def _entry(self, section: str, name: str) -> YamlValue:
        own = self._scenario[section][f"{name}[{self._item}]"]
        return own if self._item is not None and own.present else self._scenario[section][name]

    def _fresh(self, outcome: Outcome) -> Outcome:
        """Each scripted failure counts as a new one, so only unchanged work trips the circuit breaker."""
        self._failures += 1
        return outcome._replace(reason=f"{outcome.reason} {self._failures}", detail=outcome.reason)

    def branch(self, outcome: Outcome, *conditions: Condition) -> Outcome:
        values = _parameters(self._scenario, self.machine.plan, conditions)
        if all(condition.parameter for condition in conditions):
            return apply_conditions(_ScriptedOutcome(self._scenario), outcome, conditions, values)
        if self._scripted and self._unread.pop(self._scripted.at.path, None):
            return apply_conditions(self._scripted, outcome, conditions, values)
        if outcome.stops:
            return outcome
        name = self.path[-1]
        message = f"an edge's condition reads the output of {quote(name)}, and this scenario gives none"
        fix = f"under nodes, write `{name}: {{output: ...}}`, or a list with an output for each round"
        raise FindingsError([Finding(self._scenario.key_span, "missing-output", message, fix)])

    def each(self, node: Node, body: StepFunction) -> Outcome:
        labels = self._labels(node)
        if labels is None:
            return missing_list(node)
        if node.items_stand_alone:
            return self._each_alone(node, body, labels)
        if labels:
            return body(self)
        self._work.write(node._replace(edits=False), False)
        return node_outcome(node, {})

    def _labels(self, node: Node) -> list[str] | None:
        """The node's items: one if the scenario does not list them, and None if nothing could hold a list."""
        plan, key = self.machine.plan, node.partition_key or ""
        if name := parameter_named(key):
            given = _parameters(self._scenario, plan, ()).get(name)
            return [item_label(name, value) for value in given] if isinstance(given, list) else [""]
        own = {output.path for output in node.outputs}
        paths = [path for path in (*(each.path for each in node.inputs), plan.plan_path) if path not in own]
        for scripted in filter(None, map(self._outputs.get, paths)):
            for values in lists_in(scripted.at["output"].raw, key):
                self._unread.pop(scripted.at.path, None)
                return [item_label(key, value) for value in values]
        return [""] if any(map(self._work.exists, paths)) else None

    def _each_alone(self, node: Node, body: StepFunction, labels: list[str]) -> Outcome:
        basis = () if node.edits else self._work.versions_by(self.machine.plan.upstream([node.name]) - {node.name})
        earlier = self._items.get(node.name)
        standing = earlier.standing if earlier and self._findings and earlier.basis == basis else {}
        outcomes, written, edited = {}, False, False
        self.script.labels += labels
        for label in labels:
            self._item, self._writes = label, 0
            outcomes[label] = standing.get(label) or run_rounds(node, lambda *_: self._item_round(node, body))
            written |= self._writes > 0
            edited |= self._writes > 0 and not outcomes[label].stops
        self._item = None
        outcome = node_outcome(node, outcomes)
        if not is_trouble(outcome):
            self._work.write(node._replace(edits=node.edits and edited), written)
            kept = {label: each for label, each in outcomes.items() if not (outcome.stops and each.stops)}
            self._items[node.name] = _PlayedItems(basis, kept)
        return outcome

    def _item_round(self, node: Node, body: StepFunction) -> Outcome:
        outcome = body(self)
        for verifier in node.item_verifiers:
            if not outcome.stops and (scripted := self.script.next(self._entry("verifiers", verifier.name))):
                checked = item_verdict([(self._bound[verifier.name], self._fresh(scripted.outcome(verifier.name)))])
                outcome = checked if checked.stops else outcome
        return outcome._replace(digest=str(self._writes))

    def race(self, node: Node, body: StepFunction, *verifiers: Verifier) -> Outcome:
        return body(self)

    def collect(self, contract: Contract) -> Outcome | None:
        scripted = _objection(self.script.next(self._scenario["nodes"][ACCEPT]))
        return self._fresh(scripted) if scripted else self._work.shortfall()

    def scan_for_secrets(self) -> Outcome | None:
        return None

    def verify(self, verifier: Verifier) -> Outcome:
        name, results = verifier.name, self._results.get(verifier.name, [])
        if reused := reusable(results, self._work.digest()):
            return reused
        entry, earlier = self._scenario["verifiers"][name], results[-1] if results else None
        if scripted := self.script.next(entry):
            return self._fresh(scripted.outcome(name))
        return earlier if earlier and not earlier.stops and not entry.present else SUCCEEDED._replace(source=name)

    def conclude(self, *results: Outcome) -> Outcome:
        chain = [self._bound[verifier.name] for verifier in self.machine.plan.contract.verifiers]
        return conclude(list(zip(chain, results, strict=True)))

    def check_plan(self, outcome: Outcome) -> Outcome:
        return outcome


def _parameters(scenario: YamlValue, plan: Plan, conditions: Sequence[Condition]) -> dict[str, Any]:
    """The scenario's values and the defaults. Any other parameter may be left out, unless a condition reads it."""
    values = {name: schema["default"] for name, schema in plan.parameters.items() if "default" in schema}
    values |= scenario["parameters"].raw or {}
    for name in plan.parameters:
        reads = (each.parameter == name or filled(each.match, {name: None}) != each.match for each in conditions)
        if name not in values and any(reads):
            message = f"an edge's condition reads the parameter {quote(name)}, and this scenario gives none"
            fix = f"write `parameters: {{{name}: ...}}`"
            raise FindingsError([Finding(scenario.key_span, "missing-parameter", message, fix)])
    return values


def _objection(scripted: _ScriptedOutcome | None, source: str = "") -> Outcome | None:
    return scripted.outcome(source) if scripted and scripted.outcome().result is not Result.PASS else None


def _load(source: str) -> Plan:
    """Load freshly compiled source, so that a stale run.py is never what passes."""
    with tempfile.TemporaryDirectory() as scratch:
        module = Path(scratch, MODULE)
        module.write_bytes(source.encode())
        return load_plan(module)


def _scenarios(folder: Path, findings: list[Finding]) -> list[YamlValue]:
    scenarios: list[YamlValue] = []
    for file in sorted(file for pattern in ("tests/[!.]*.yaml", "tests/[!.]*.yml") for file in folder.glob(pattern)):
        try:
            scenarios += RecipeFile(file.name, file, load_checked(file, "scenario")).root.entries().values()
        except FindingsError as error:
            findings += (each._replace(replacement=None) for each in error.findings)  # No --fix reads these files.
    return scenarios


def _play(scenario: YamlValue, lowered: Lowered, plan: Plan, bound: dict[str, Verifier]) -> ScenarioResult:
    title, expect = str(scenario.path[0]), scenario["expect"]
    if unknown := list(_unknown_names(scenario, lowered)):
        return ScenarioResult(title, unknown)
    run = _ScriptedRun(plan, bound, scenario)
    try:
        run.play()
    except FindingsError as error:
        return ScenarioResult(title, error.findings)
    machine, path = run.machine, run.path
    findings = [*_mismatches(expect, path, ending(machine)), *run.unused()]
    return ScenarioResult(title, findings, expect["path"].data, path, frozenset(machine.taken_edges))


def _no_scenarios(workflow: Path) -> Finding:
    fix = "write tests/scenarios.yaml, starting with `all goes well: {expect: {verdict: PROVEN}}`"
    return Finding(Span(workflow), "no-scenarios", "the recipe has no scenarios", fix, Severity.WARNING)
