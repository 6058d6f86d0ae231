"""`mini-ork test`, through the command line."""

import json

import pytest

from mini_ork import resources
from mini_ork.config.recipes import recipes_in
from support.projects import chain, edge, node

NODES = [node("implementer"), node("check", "verifier"), node("publisher")]
EDGES = chain("implementer", "check", "publisher")


def play(project, scenarios, *args):
    project.write("recipes/job/tests/all.yaml", scenarios)
    return project.cli("test", *args)


def faults(project, scenarios):
    done = play(project, scenarios, "--format=github")
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("recipe", recipes_in(resources.RECIPES), ids=lambda path: path.name)
def test_shipped_recipes_cover_every_edge(project, recipe):
    done = project.cli("test", recipe, "--strict")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "edges taken" in done.stdout


def test_an_untaken_edge_is_located_and_nothing_runs_or_is_written(project):
    mark = f"touch {project.path}/ran"
    files = {"register.py": f"open({str(project.path / 'ran')!r}, 'w')\n"}
    project.recipe(NODES, [*EDGES, edge("check", "implementer", "retries")], {"check": mark}, files=files)
    project.write("recipes/job/tests/all.yaml", "fine: {expect: {verdict: PROVEN}}")
    before = set(project.path.rglob("*"))
    done = project.cli("test")
    assert done.returncode == 0 and "2 of 3 edges taken" in done.stdout
    assert "workflow.yaml:" in done.stdout and 'retries edge from "check" to "implementer"' in done.stdout
    assert project.cli("test", "--strict").returncode == 1
    assert set(project.path.rglob("*")) == before


def test_a_mismatch_shows_both_paths(project):
    project.recipe(NODES, EDGES)
    done = play(project, "x: {nodes: {check: [fail]}, expect: {path: [implementer, check, accept], verdict: REFUTED}}")
    assert done.returncode == 1
    assert "expected: [implementer, check, accept]" in done.stdout
    assert "actual:   [implementer, check, implementer, check, accept, publisher]" in done.stdout
    assert "step 3 should be accept, but is implementer" in done.stdout
    assert "expected the verdict REFUTED, but it is PROVEN" in done.stdout


def test_each_mistake_in_a_scenario_is_a_finding_on_its_line(project):
    project.recipe(NODES, EDGES)
    mistakes = {
        "nodes: {chekc: fail}": "unknown-node",
        "verifiers: {other: fail}": "unknown-verifier",
        "gates: {check: {scope_gate: fail}}": "unknown-gate",
        "nodes: {check: [pass, fail]}": "unused-outcome",
        "answers: {check: approve}": "unused-outcome",
        "nodes: {check: {output: {a: 1}}}": "unused-outcome",
    }
    text = "".join(f"s{n}: {{{each}, expect: {{verdict: PROVEN}}}}\n" for n, each in enumerate(mistakes))
    for line, (found, rule) in enumerate(zip(faults(project, text), mistakes.values(), strict=True), 1):
        assert f"line={line}," in found and rule in found


@pytest.mark.parametrize("text", ["x: {nodes: {check: [fial]}, expect: {verdict: PROVEN}}", "x:", "x: {}", "- a", ""])
def test_a_malformed_file_is_a_finding(project, text):
    project.recipe(NODES, EDGES)
    assert "all.yaml" in faults(project, text)[0]


def test_conditions_read_the_scripted_output(project):
    def when(match):
        return {"condition": {"pointer": "/owner", "match": match}}

    nodes = [node("triage", "planner"), node("ask", "researcher"), node("write", "researcher"), NODES[1]]
    edges = [edge("triage", "ask", **when({"type": "null"})), edge("triage", "write", **when({"type": "string"}))]
    project.recipe(nodes, [*edges, edge("ask", "check"), edge("write", "check")])
    first = "a: {nodes: {triage: {output: {owner: null}}}, expect: {path: [triage, ask, check, accept]}}\n"
    second = "b: {nodes: {triage: {output: {owner: me}}}, expect: {path: [triage, write, check, accept]}}\n"
    assert "2 of 4 edges taken" in play(project, first).stdout
    assert play(project, first + second, "--strict").returncode == 0
    assert "missing-output" in faults(project, "c: {expect: {verdict: PROVEN}}")[0]


def test_people_gates_and_vacuous_results(project):
    contract, gates = {"failure_policy": "escalate"}, {"default_gates": ["human_gate"]}
    project.recipe(NODES, EDGES, {"check": "true", "metamorphic": "true"}, contract=contract, task_class=gates)
    scenarios = {
        "silence": {"nodes": {"check": "fail"}, "expect": {"status": "escalated"}},
        "yes": {"nodes": {"check": ["fail"]}, "answers": {"check": "approve"}, "expect": {"verdict": "PROVEN"}},
        "once": {"nodes": {"check": "fail"}, "answers": {"check": "approve"}, "expect": {"status": "escalated"}},
        "no": {"nodes": {"check": "fail"}, "answers": {"check": ["approve", "reject"]}, "expect": {"status": "failed"}},
        "gate": {"gates": {"accept": {"human_gate": "blocked"}}, "expect": {"status": "blocked", "verdict": "none"}},
        "excused": {"verifiers": {"metamorphic": "vacuous"}, "expect": {"verdict": "PROVEN"}},
        "unexcused": {"verifiers": {"check": "vacuous"}, "expect": {"verdict": "VACUOUS"}},
    }
    done = play(project, json.dumps(scenarios))
    assert "7 of 7 scenarios passed" in done.stderr, done.stdout


def test_a_recipe_without_scenarios_fails_only_strictly(project):
    project.recipe(NODES, EDGES)
    done = project.cli("test")
    assert done.returncode == 0 and "no-scenarios" in done.stdout
    assert project.cli("test", "--strict").returncode == 1


def test_a_node_that_changes_nothing_is_refuted_and_gets_no_endless_rounds(project):
    project.recipe(NODES, EDGES, contract={"expected_artifact": "patch"})
    twice = ["implementer", "check", "accept"] * 2
    scenario = {"nodes": {"implementer": {"changes": False}}, "expect": {"verdict": "REFUTED", "path": twice}}
    done = play(project, {"idle": scenario})
    assert done.returncode == 0, done.stdout
