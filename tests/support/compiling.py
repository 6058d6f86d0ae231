"""Write small recipes, compile them, and walk their modules on the real state machine."""

import json
import runpy
from collections import Counter
from itertools import pairwise

from mini_ork.compiler.pipeline import analyse, compile_recipe
from mini_ork.workflow.machine import Machine
from mini_ork.workflow.outcome import SUCCEEDED, failed


def node(name, kind="researcher", **keys):
    return {"name": name, "type": kind, **keys}


def check(name="check", **keys):
    return node(name, "verifier", **{"verifier_ref": "verifiers/check.py", **keys})


def edge(source, target, kind="depends_on", **keys):
    return {"from": source, "to": target, "edge_type": kind, **keys}


def chain(*names):
    return [edge(source, target) for source, target in pairwise(names)]


def _yaml(data):
    """A line for each key and for each item of a list, so that tests can count lines."""
    lines = []
    for key, value in data.items():
        if isinstance(value, list) and value:
            lines += [f"{key}:", *(f"  - {json.dumps(item, ensure_ascii=False)}" for item in value)]
        else:
            lines.append(f"{key}: {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(lines) + "\n"


def write_recipe(folder, nodes, edges=(), workflow=(), contract=(), task_class=(), files=()):
    usual = {"expected_artifact": "prose", "failure_policy": "request_changes", "success_verifiers": ["check"]}
    texts = {
        "task_class.yaml": _yaml({"name": "sample", **dict(task_class)}),
        "workflow.yaml": _yaml({"task_class": "sample", "nodes": nodes, "edges": list(edges), **dict(workflow)}),
        "artifact_contract.yaml": _yaml({"task_class": "sample", **usual, **dict(contract)}),
        "verifiers/check.py": "print('checked')\n",
        **dict(files),
    }
    for name, text in texts.items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    return folder


def findings_of(folder, *args, **keys):
    return analyse(write_recipe(folder, *args, **keys), None).findings


def load_plan(folder):
    (folder / "run.py").write_text(compile_recipe(folder, None), encoding="utf-8")
    return runpy.run_path(str(folder / "run.py"))["PLAN"]


def plan_of(folder, *args, **keys):
    return load_plan(write_recipe(folder, *args, **keys))


def steps_of(folder, *args, **keys):
    return {step.name: step for step in plan_of(folder, *args, **keys).steps}


class ScriptedRun:
    """Notes each call. `failing` says how many times a call fails before it passes."""

    def __init__(self, failing=(), holds=False):
        self.calls = []
        self.failing = Counter(dict(failing))
        self.holds = holds

    def _answer(self, call, source=""):
        self.calls.append(call)
        self.failing[call] -= 1
        return (failed("scripted") if self.failing[call] >= 0 else SUCCEEDED)._replace(source=source)

    def gate(self, gate):
        outcome = self._answer(f"{gate.type} {gate.condition}".strip())
        return outcome if outcome.stops else None

    def dispatch(self, node):
        return self._answer(node.name)

    def branch(self, outcome, *conditions):
        return outcome._replace(matched=tuple(condition.name for condition in conditions if self.holds))

    def each(self, node, body):
        return body(self)

    def race(self, node, body, *verifiers):
        self.calls.append("race " + " ".join(verifier.name for verifier in verifiers))
        return body(self)

    def collect(self, contract):
        return None

    def scan_for_secrets(self):
        return None

    def verify(self, verifier):
        return self._answer(f"verify {verifier.name}", verifier.name)

    def conclude(self, *results):
        return self._answer("accept")

    def check_plan(self, outcome):
        return outcome


def walk(plan, failing=(), holds=False):
    machine, run = Machine(plan), ScriptedRun(failing, holds)
    while name := machine.next():
        machine.finish(name, machine.start(name).step.function(run))
    return run.calls
