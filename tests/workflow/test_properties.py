"""Random recipes through the real compiler, and their modules on the real machine, with random failures and timing."""

import random
from collections import Counter

import pytest

from mini_ork.compiler.pipeline import analyse, emit
from mini_ork.config.findings import has_errors
from mini_ork.workflow.dry_run import DryRun
from mini_ork.workflow.ending import ending
from mini_ork.workflow.machine import Machine, State
from mini_ork.workflow.outcome import Outcome, Result
from mini_ork.workflow.plan import ACCEPT, Role
from support.projects import edge, node

CONDITION = {"pointer": "/go", "match": {"const": True}}
ANSWERS = [Result.PASS] * 16 + [Result.FAIL] * 3 + [Result.UNVERIFIED, Result.BLOCKED]


def random_recipe(project, rng):
    names = [f"n{number}" for number in range(rng.randint(2, 9))]
    types = {name: rng.choice(["researcher", "implementer", "reviewer", "verifier"]) for name in names}
    nodes = [node(name, types[name], dispatch_mode=rng.choice(["serial", "parallel", "parallel"])) for name in names]
    nodes += [node("publisher"), node("rollback"), node("mender", "reflector")]
    edges = [edge(names[-1], "publisher"), edge(rng.choice(names), "mender", "escalates_to")]
    for index, name in enumerate(names[1:], 1):
        parents = rng.sample(names[:index], rng.randint(1, min(index, 3)))
        for parent in parents:
            conditional = types[parent] == "researcher" and rng.random() < 0.3
            edges.append(edge(parent, name, **({"condition": CONDITION} if conditional else {})))
        if rng.random() < 0.5:
            edges.append(edge(name, rng.choice([names[0], *parents]), "retries", max_rounds=rng.randint(1, 3)))
        if rng.random() < 0.3:
            edges.append(edge(name, rng.choice(["rollback", "rollback", *names[index + 1 :]]), "escalates_to"))
    if rng.random() < 0.6:
        edges.append(edge("mender", names[0], recursive=True))
    verifiers = {name: "true" for name in names if types[name] == "verifier"} | {"last": "true"}
    contract = {
        "failure_policy": rng.choice(["request_changes", "escalate", "rollback"]),
        "rollback_policy": "rollback",
    }
    workflow = {"recursion": {"max_iterations": 2}}
    return project.recipe(nodes, edges, verifiers, contract=contract, workflow=workflow), edges


class Dice(DryRun):
    def __init__(self, start, rng):
        super().__init__(start)
        self.rng = rng

    def dispatch(self, node):
        return Outcome(self.rng.choice(ANSWERS))

    def verify(self, verifier):
        result = self.rng.choice([*ANSWERS, Result.VACUOUS])
        return Outcome(result, source=verifier.name, revisable=result is Result.VACUOUS)

    def conclude(self, *results):
        return next((each for each in results if each.result is not Result.PASS), results[0])

    def branch(self, outcome, *conditions):
        return outcome._replace(matched=tuple(each.name for each in conditions if self.rng.random() < 0.6))


def drive(plan, edges, rng):
    machine, flying, started = Machine(plan), [], Counter()
    parents = {
        name: [e["from"] for e in edges if e["to"] == name and e["edge_type"] == "depends_on" and "recursive" not in e]
        for name in machine.slots
    }
    called = {e["to"] for e in edges if e["edge_type"] == "escalates_to"}
    accepted = False
    for _ in range(2000):
        while len(flying) < 3 and (name := machine.next()):
            slot = machine.slots[name]
            again = slot.reenter
            states = {machine.slots[parent].state for parent in parents[name]}
            assert name in called or states <= {State.SUCCEEDED, State.SKIPPED}, "it started before its parents"
            assert not any(each.step.exclusive for each in flying)
            assert not (slot.step.exclusive and flying)
            assert not (slot.step.serial and any(each.step.serial for each in flying))
            assert accepted or slot.step.role is not Role.PUBLISH, "published without acceptance"
            accepted &= slot.step.role in (Role.PUBLISH, Role.ROLLBACK)
            flying.append(machine.start(name))
            started[name, sum(machine._spent.values())] += not again and name not in called
        if flying:
            start = flying.pop(rng.randrange(len(flying)))
            outcome = start.step.function(Dice(start, rng))
            if start.step.name == ACCEPT:
                accepted = outcome.result is Result.PASS
            machine.finish(start.step.name, outcome)
        elif ending(machine).status in ("unverified", "blocked"):
            machine.resume()
        elif ending(machine).status == "escalated":
            machine.answer(ending(machine).step, False, "no")
        else:
            return machine, started
    raise AssertionError("the run did not end")


@pytest.mark.parametrize("seed", range(4))
def test_every_run_ends_in_order_and_publishes_only_what_was_accepted(project, seed):
    rng, endings = random.Random(seed), Counter()
    for _ in range(40):
        folder, edges = random_recipe(project, rng)
        if has_errors((analysis := analyse(folder, None)).findings):
            continue
        module = {"__file__": "run.py", "__name__": "run"}
        exec(emit(analysis), module)
        for _ in range(25):
            machine, started = drive(module["PLAN"], edges, rng)
            end = ending(machine)
            endings[end.status] += 1
            if not any(e["edge_type"] == "escalates_to" and e["to"].startswith("n") for e in edges):
                assert max(started.values()) == 1, "a node started twice in a round"
            if end.verdict == "PROVEN":
                assert {slot.state for slot in machine.slots.values()} <= {
                    State.SUCCEEDED,
                    State.SKIPPED,
                    State.DORMANT,
                }
            else:
                assert end.cause, "a run that was not accepted says why"
    assert sum(endings.values()) > 500
    assert {"published", "failed", "rolled_back", "vacuous"} <= set(endings)
