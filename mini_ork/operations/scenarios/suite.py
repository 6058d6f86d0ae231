"""Run every scenario of a recipe. Nothing of the recipe's runs but its module, and nothing is kept."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.lower import Lowered
from mini_ork.compiler.part import Part, Source
from mini_ork.compiler.pipeline import analyse, emit
from mini_ork.config.findings import Finding, FindingsError, Severity, Span
from mini_ork.config.schema import load_checked
from mini_ork.operations.scenarios.checks import mismatches, unknown_names, untaken_edges
from mini_ork.operations.scenarios.playing import Performance
from mini_ork.runtime.modules import load_plan
from mini_ork.verify.registry import bind
from mini_ork.workflow.ending import ending
from mini_ork.workflow.machine import Crossing
from mini_ork.workflow.plan import MODULE, Plan, Verifier


class Played(NamedTuple):
    title: str
    findings: list[Finding]
    expected: list[str] | None = None
    path: list[str] | None = None  # None when it could not be played.
    crossed: frozenset[Crossing] = frozenset()


class Report(NamedTuple):
    recipe: Path
    played: list[Played]
    findings: list[Finding]  # Those of the scenarios too.
    edges: tuple[int, int] | None = None  # Taken and drawn. Known only when every scenario passes.


def run_scenarios(folder: Path, home: Path) -> Report:
    analysis = analyse(folder, home)
    if (lowered := analysis.lowered) is None:
        return Report(folder, [], analysis.findings)
    findings: list[Finding] = []
    plan = _load(emit(analysis))
    chain = [bind(verifier, folder, home).contract for verifier in plan.contract.verifiers]
    played = [_play(scenario, lowered, plan, chain) for scenario in _scenarios(folder, findings)]
    findings += [finding for each in played for finding in each.findings]
    if findings or not played:
        return Report(folder, played, findings or [_no_scenarios(analysis.recipe.files.workflow.source.file)])
    untaken = list(untaken_edges(analysis.recipe, lowered, {edge for each in played for edge in each.crossed}))
    drawn = len(analysis.recipe.edges)
    return Report(folder, played, untaken, (drawn - len(untaken), drawn))


def _load(source: str) -> Plan:
    """What the YAML compiles to now, so that a stale run.py is never what passes."""
    with tempfile.TemporaryDirectory() as scratch:
        module = Path(scratch, MODULE)
        module.write_bytes(source.encode())
        return load_plan(module)


def _scenarios(folder: Path, findings: list[Finding]) -> list[Part]:
    scenarios: list[Part] = []
    for file in sorted(file for pattern in ("tests/[!.]*.yaml", "tests/[!.]*.yml") for file in folder.glob(pattern)):
        try:
            scenarios += Source(file.name, file, load_checked(file, "scenario")).root.entries().values()
        except FindingsError as error:
            findings += (each._replace(replacement=None) for each in error.findings)  # No --fix reads these files.
    return scenarios


def _play(scenario: Part, lowered: Lowered, plan: Plan, chain: list[Verifier]) -> Played:
    title, expect = str(scenario.path[0]), scenario["expect"]
    if unknown := list(unknown_names(scenario, lowered)):
        return Played(title, unknown)
    performance = Performance(plan, chain, scenario)
    try:
        performance.play()
    except FindingsError as error:
        return Played(title, error.findings)
    machine, path = performance.machine, performance.path
    findings = [*mismatches(expect, path, ending(machine)), *performance.unused()]
    return Played(title, findings, expect["path"].data, path, frozenset(machine.crossed))


def _no_scenarios(workflow: Path) -> Finding:
    fix = "write tests/scenarios.yaml, starting with `all goes well: {expect: {verdict: PROVEN}}`"
    return Finding(Span(workflow), "no-scenarios", "the recipe has no scenarios", fix, Severity.WARNING)
