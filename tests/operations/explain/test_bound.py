"""The worst case against the real machine, driven to start each step as often as it can."""

import random
from collections import Counter
from copy import deepcopy

import pytest

from mini_ork.compiler.pipeline import analyse
from mini_ork.operations.explain import explain_recipe
from mini_ork.workflow.machine import Machine, State
from mini_ork.workflow.outcome import SUCCEEDED, Outcome, Result, failed
from mini_ork.workflow.plan import MODEL_TYPES
from support.compiling import chain, check, edge, node, write_recipe

CONDITION = {"pointer": "/go", "match": {"const": True}}


def random_recipe(folder, rng):
    names = [f"n{number}" for number in range(rng.randint(2, 7))]
    standby = ["s0", "s1", "s2"][: rng.randint(0, 3)]
    kinds = ["researcher", "researcher", "implementer", "reviewer", "verifier"]
    nodes = [check(name) if (kind := rng.choice(kinds)) == "verifier" else node(name, kind) for name in names + standby]
    edges, everyone = [], names + standby
    for index, name in enumerate(names[1:], 1):
        edges += [edge(parent, name) for parent in rng.sample(names[:index], rng.randint(1, min(index, 2)))]
    for index, name in enumerate(standby):
        edges.append(edge(rng.choice(names + standby[:index]), name, rng.choice(["escalates_to"] * 2 + ["retries"])))
        if rng.random() < 0.5:
            edges.append(edge(name, rng.choice(everyone), recursive=rng.random() < 0.5))
    for _ in range(rng.randint(0, 4)):
        tested = {"condition": CONDITION} if rng.random() < 0.2 else {}
        kind, keys = rng.choice(
            [("retries", {"max_rounds": rng.randint(1, 3), **tested})] * 2
            + [("escalates_to", {})] * 2
            + [("depends_on", {"recursive": True, **tested})]
        )
        edges.append(edge(rng.choice(everyone), rng.choice(everyone), kind, **keys))
    contract = {"failure_policy": rng.choice(["request_changes", "request_changes", "escalate"])}
    return write_recipe(folder, nodes, edges, {"recursion": {"max_iterations": 2}}, contract)


def most_starts_at_random(lowered, rng):
    machine, flying, starts = Machine(lowered.plan), [], Counter()
    odds = {name: rng.choice([0, 0, 0.3, 0.6, 1]) for name in machine.slots}
    jobs, digests = rng.choice([1, 8]), rng.choice([[""], ["", "a", "b"]])
    while True:
        while len(flying) < jobs and (name := machine.next()):
            flying.append(machine.start(name).step.name)
            starts[name] += 1
        if flying:
            name = flying.pop(rng.randrange(len(flying)))
            matched = tuple(each.name for each in lowered.bodies[name].conditions if rng.random() < 0.6)
            result = Result.FAIL if rng.random() < odds[name] else Result.PASS
            source, revisable = rng.choice(["", "check"]), rng.random() < 0.1
            machine.finish(
                name, Outcome(result, source=source, revisable=revisable, matched=matched, digest=rng.choice(digests))
            )
        elif asking := [slot.name for slot in machine.stopped.values() if slot.state is State.ASKING]:
            machine.answer(asking[0], False, "")
        else:
            return starts


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(3, 40))], ids=str
)
def test_no_step_starts_more_often_than_the_bound(tmp_path, seed):
    rng, valid = random.Random(seed), 0
    for number in range(100):
        folder = random_recipe(tmp_path / str(number), rng)
        if lowered := analyse(folder, None).lowered:
            valid += 1
            bound = Counter({each.name: each.max_starts for each in explain_recipe(folder, None).nodes})
            for _ in range(60):
                assert not most_starts_at_random(lowered, rng) - bound, (folder / "workflow.yaml").read_text()
    assert valid > 25


def true_worst(machine):
    """Every way that the steps can pass or fail."""
    if not (name := machine.next()):
        return 0
    step, rest = machine.start(name).step, []
    for outcome in (SUCCEEDED, failed("no")._replace(source="check")):
        branch = deepcopy(machine, {id(each): each for each in (machine.plan, *machine.plan.steps)})
        branch.finish(name, outcome)
        rest.append(true_worst(branch))
    return max(rest) + bool(step.node and step.node.type in MODEL_TYPES)


PLAN, WORK, REVIEW = node("plan", "planner"), node("work", "implementer"), node("review", "reviewer")
ORDINARY = {
    "the policy's own loop": (7, [PLAN, WORK, check(), REVIEW], chain("plan", "work", "check", "review")),
    "loops of two lengths share their rounds": (
        10,
        [WORK, check(), REVIEW],
        [*chain("work", "check", "review"), edge("check", "work", "retries", max_rounds=4)],
    ),
    "an early loop does not redo what waits": (
        9,
        [PLAN, REVIEW, WORK, check()],
        [*chain("plan", "review", "work", "check"), edge("review", "plan", "retries")],
    ),
    "an escalation": (
        4,
        [WORK, check(), node("why", "reflector")],
        [edge("work", "check"), edge("check", "work", "retries"), edge("check", "why", "escalates_to")],
    ),
    "a fan-out": (
        5,
        [node("a"), node("b"), node("synth", "reviewer")],
        [edge("a", "synth"), edge("b", "synth")],
    ),
    "recursion": (
        10,
        [PLAN, WORK, node("judge", "reflector")],
        [*chain("plan", "work", "judge"), edge("judge", "plan", recursive=True)],
    ),
}


@pytest.mark.parametrize(("expected", "nodes", "edges"), ORDINARY.values(), ids=ORDINARY)
def test_the_bound_is_reached_on_ordinary_recipes(tmp_path, expected, nodes, edges):
    folder = write_recipe(tmp_path, nodes, edges, {"recursion": {"max_iterations": 1}})
    worst = true_worst(Machine(analyse(folder, None).lowered.plan))
    assert explain_recipe(folder, None).max_dispatches == worst == expected
