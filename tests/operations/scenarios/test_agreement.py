"""`mini-ork test` and a live run agree on random recipes.

One table of behaviour drives both: commands and a scripted lane act it out, and a scenario states it.
"""

import json
import random
import shlex

import pytest

from mini_ork.compiler.pipeline import analyse
from mini_ork.config.kickoff import stored_kickoff
from mini_ork.operations.run import run_recipe
from mini_ork.operations.scenarios import run_scenarios
from mini_ork.runtime.options import Options
from support.projects import Project, edge, node

ROUNDS = 24  # More than any of these recipes can reach.
KINDS = [
    "implementer",
    "implementer",
    "command",
    "editor",
    "researcher",
    "reviewer",
    "eval",
    "verifier",
    "items",
    "items",
]
SCHEMA = {"type": "object", "properties": {"go": {"type": "boolean"}, "id": {"type": "array"}}, "required": ["go"]}
ANSWERS = {
    "pass": "true",
    "fail": '{ echo "wrong $RANDOM$RANDOM"; exit 1; }',
    "vacuous": "echo '{\"pass\": null}'",
    "unverified": 'echo \'{"verdict": "unverified"}\'',
}


class Case:
    """A random recipe, with what its nodes do live and the scenario that says the same."""

    def __init__(self, rng):
        self.rng = rng
        self.nodes, self.edges, self.replies, self.files = [], [], {}, {}
        self.lists = []  # The nodes whose JSON has `go` and `id`.
        self.parameters = {"deep": rng.random() < 0.5, "names": rng.sample("abc", rng.randint(0, 2))}
        verdict = rng.choice(["pass"] * 5 + ["fail", "vacuous", "unverified"])
        self.check = ANSWERS[verdict]
        self.scenario = {"nodes": {}, "verifiers": {"check": verdict}, "parameters": self.parameters}
        for index in range(rng.randint(2, 5)):
            self.add(f"n{index}", rng.choice(KINDS) if index else "command")
        self.contract = {
            "expected_artifact": rng.choice(["patch", "patch", "composite"]),
            "failure_policy": rng.choice(["request_changes", "request_changes", "escalate"]),
        }
        declared = [output["path"] for each in self.nodes for output in each.get("outputs", ())]
        if rng.random() < 0.3:
            self.contract["outputs"] = [rng.choice(declared)]
        last = self.nodes[-1]["name"]
        if rng.random() < 0.3:
            self.nodes.append(node("undo", "rollback"))
            self.edges.append(edge(last, "undo", "escalates_to"))
        if rng.random() < 0.25:
            self.nodes.append(node("stop", "finish"))
            source, pointer = rng.choice([(rng.choice(self.lists), "/go"), (last, None)])
            self.edges.append(edge(source, "stop", condition=self.condition(pointer)))
        self.nodes.append(node("publisher"))
        self.edges.append(edge(last, "publisher"))

    def condition(self, pointer=None):
        subject = {"pointer": pointer} if pointer else {"parameter": "deep"}
        return {**subject, "match": {"const": self.rng.random() < 0.5}}

    def add(self, name, kind):
        rng, earlier = self.rng, [each["name"] for each in self.nodes]
        lists = list(self.lists)
        spec = getattr(self, kind)(name) if hasattr(self, kind) else self.model(name, kind)
        self.nodes.append({**spec, "dispatch_mode": spec.get("dispatch_mode", "serial")})
        if not earlier:
            return
        source = rng.choice(earlier)
        tests = [self.condition(), *[self.condition("/go")] * 3 * (source in lists)]
        self.edges.append(edge(source, name, **{"condition": rng.choice(tests)} if rng.random() < 0.5 else {}))
        if (other := rng.choice(lists)) != source and rng.random() < 0.4:
            self.nodes[-1]["inputs"] = {"data": {"required": True}}
            self.edges.append(edge(other, name, from_output="data", to_input="data"))
        elif spec.get("partition_key") == "id":
            self.edges.append(edge(other, name, "supplies_context_to"))
        if rng.random() < 0.35:
            self.edges.append(edge(name, rng.choice([*earlier, name]), "retries", max_rounds=rng.randint(1, 2)))

    def results(self, *bad):
        return [self.rng.choice(["pass", "pass", *bad]) for _ in range(2)] + ["pass"] * (ROUNDS - 2)

    @staticmethod
    def by_round(lines):
        cases = "".join(f"{number}) {line};; " for number, line in enumerate(lines[:2], 1))
        return f"case $MINI_ORK_ROUND in {cases}*) {lines[2]};; esac"

    def command(self, name):
        output = {"go": self.rng.random() < 0.5, "id": self.rng.sample("abc", self.rng.randint(0, 2))}
        results = self.results("fail") if self.lists else ["pass"] * ROUNDS
        self.lists.append(name)
        self.scenario["nodes"][name] = [{"result": each, "output": output} for each in results]
        text = shlex.quote(json.dumps(output)[:-1] + ', "round": ') + '"$MINI_ORK_ROUND}"'
        line = f"echo {text} > $MINI_ORK_RUN_DIR/{name}.json; {self.by_round([ANSWERS[each] for each in results])}"
        typed = {"schema": SCHEMA} if self.rng.random() < 0.5 else {}
        return node(
            name, "command", run=line, outputs=[{"name": "data", "path": f"{name}.json", "kind": "json", **typed}]
        )

    def editor(self, name):
        changes, results = self.rng.random() < 0.6, self.results("fail")
        self.scenario["nodes"][name] = [{"result": each, "changes": changes} for each in results]
        edit = f"echo $MINI_ORK_ROUND > {name}.txt; " if changes else ""
        return node(name, "command", edits=True, run=edit + self.by_round([ANSWERS[each] for each in results]))

    def verifier(self, name):
        results = self.results("fail", "fail", "vacuous", "unverified")
        self.scenario["nodes"][name] = results
        self.files[f"verifiers/{name}.sh"] = self.by_round([ANSWERS[each] for each in results]) + "\n"
        return node(name, "verifier")

    def items(self, name):
        key = self.rng.choice(["id", "{{parameters.names}}"])
        spec = node(name, "command", edits=True, dispatch_mode="partitioned", partition_key=key)
        spec["run"] = f'echo $MINI_ORK_ROUND > "{name}-$MINI_ORK_ITEM.txt"'
        if self.rng.random() < 0.25:
            return spec
        bad = self.rng.choice("abc")
        self.scenario["verifiers"][f"{name}[{bad}]"] = "fail"
        self.files[f"verifiers/{name}.sh"] = f'test "$MINI_ORK_ITEM" != {bad} || {ANSWERS["fail"]}\n'
        keeps = {"on_item_failure": "keep_others"} if self.rng.random() < 0.6 else {}
        return {**spec, "item_verifiers": [f"verifiers/{name}.sh"], **keeps}

    def model(self, name, kind):
        changes = self.rng.random() < 0.75
        results = self.results(*{"reviewer": ["fail"], "eval": ["unverified"]}.get(kind, []))
        self.scenario["nodes"][name] = [{"result": each, "changes": changes} for each in results]
        self.replies[name] = turns = []
        for number, result in enumerate(results):
            turn = {"reply": f"Draft {number if changes else ''}"}
            if kind == "reviewer":
                verdict = "approve" if result == "pass" else "request_changes"
                turn = {"reply": {"verdict": verdict, "findings": [f"Point {number}"]}}
            elif result == "unverified":
                turn = {"error": "error"}
            elif kind == "implementer" and changes:
                turn["files"] = {f"{name}.txt": f"{number}\n"}
            turns.append(turn)
        return node(name, kind)

    def write(self, project):
        parameters = {
            "deep": {"type": "boolean", "description": "Go further."},
            "names": {"type": "array", "items": {"type": "string"}, "description": "The items."},
        }
        keys = {"files": self.files, "contract": self.contract, "workflow": {"parameters": parameters}}
        return project.recipe(self.nodes, self.edges, {"check": self.check}, **keys)


def compare(tmp_path, seed):
    rng, project = random.Random(seed), Project(tmp_path / "project")
    while True:
        case = Case(rng)
        if analyse(recipe := case.write(project), project.home).lowered:
            break
    project.script(case.replies)
    options = Options(cwd=project.path, parameters=case.parameters, sandbox="none")
    live = run_recipe(str(recipe), stored_kickoff("Do the job.", project.path / "kickoff.md"), options)
    expect = {"status": str(live.status), "verdict": str(live.verdict or "none")}
    project.write("recipes/job/tests/all.yaml", {"as it went live": {**case.scenario, "expect": expect}})
    report = run_scenarios(recipe, project.home)
    about = f"{recipe}: {live.cause}"
    assert [each.message for each in report.findings if each.rule not in ("unused-outcome", "untaken-edge")] == [], (
        about
    )
    rounds = {name: report.played[0].path.count(name) for name in live.nodes}
    assert rounds == {name: each["attempts"] for name, each in live.nodes.items()}, about


@pytest.mark.parametrize("seed", range(12))
def test_a_scenario_ends_as_the_live_run_does(tmp_path, seed):
    compare(tmp_path, seed)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(12, 300))
def test_many_more_scenarios_end_as_the_live_run_does(tmp_path, seed):
    compare(tmp_path, seed)
