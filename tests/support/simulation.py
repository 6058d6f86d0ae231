"""code-fix on imaginary lanes. Models and verifiers are dice; the machine, router, ledger and writeback are real."""

import json
import math
import random
import threading
from pathlib import Path
from typing import NamedTuple

from mini_ork.checkpoints.trace import TracedMachine
from mini_ork.compiler.pipeline import compile_recipe
from mini_ork.config.kickoff import parse_kickoff
from mini_ork.context import RunContext
from mini_ork.dispatch.ledger import Caps, Ledger
from mini_ork.learning.advantage import write_back
from mini_ork.runtime.options import Options
from mini_ork.runtime.preflight import Bindings
from mini_ork.runtime.recipe_modules import load_plan
from mini_ork.runtime.start import new_row
from mini_ork.state.costs import Charge, spent
from mini_ork.state.db import Store
from mini_ork.state.runs import create_run, find_run, update_run
from mini_ork.workflow.ending import ending
from mini_ork.workflow.outcome import SUCCEEDED, Verdict, failed

RECIPE = Path(__file__).resolve().parents[2] / "recipes" / "code-fix"
KICKOFF = parse_kickoff("Fix it", Path("kickoff.md"))
FRONTIER_USD = {"planner": 0.2, "implementer": 0.6, "reviewer": 0.2}
PRICE = {"frontier": 1.0, "cheap": 0.1}
FRONTIER_SKILL, GOOD, BAD = 0.9, 0.8, 0.3
HARD_TASKS, HARD, EASY = 0.2, 0.6, 1.1  # A task is as hard in every round, so a second try is no fresh throw.
POOR_PLAN = 0.7
FALSE_VETOES = 0.4  # Of a reviewer's want of skill.


class Played(NamedTuple):
    proven: bool
    cost_usd: float
    first_lane: str  # The implementer's.
    explored: bool


class Simulation:
    """One home. The dice depend on the seed, run, node and round alone, so every policy meets the same tasks."""

    def __init__(self, home, policy, seed):
        (home / "config").mkdir(parents=True)
        (home / "run.py").write_text(compile_recipe(RECIPE, None))
        (home / "config" / "unused.json").write_text(json.dumps({"replies": {"*": ["unused"]}}))
        providers = {name: {"kind": "scripted", "script": "unused.json"} for name in PRICE}
        (home / "config" / "providers.yaml").write_text(json.dumps({"providers": providers}))
        self.home, self.seed, self.runs = home, seed, 0
        self.store = Store(home / "state.db", in_memory=True)
        self.plan = load_plan(home / "run.py")
        self.follow(policy)

    def follow(self, policy):
        lanes = {role: {"choose": list(PRICE)} for role in ("planner", "worker", "reviewer")}
        agents = {"policy": policy, "lanes": lanes, "frontier_lane": "frontier", "cheap_lane": "cheap"}
        (self.home / "config" / "agents.yaml").write_text(json.dumps(agents))
        context = RunContext.from_env({"MINI_ORK_HOME": str(self.home)})
        self.bindings = Bindings(self.plan, RECIPE, context, KICKOFF, Options(), RECIPE.name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.store.close()

    def play(self, runs, cheap_skill, frontier_skill=FRONTIER_SKILL):
        return [_Run(self, {"frontier": frontier_skill, "cheap": cheap_skill}).play() for _ in range(runs)]


class _Run:
    def __init__(self, world, skill):
        world.runs += 1
        self.world, self.skill, self.store, self.id = world, skill, world.store, f"run-{world.runs}"
        row = new_row(world.plan, RECIPE, "", KICKOFF, Options(run_id=self.id))
        create_run(self.store, row)
        self.ledger = Ledger(self.store, world.home, row, Caps(math.inf, math.inf))
        self.ease = HARD if self.dice("task") < HARD_TASKS else EASY
        self.works, self.choices = False, {}

    def dice(self, *throw):
        return random.Random(repr((self.world.seed, self.id, throw))).random()

    def play(self):
        traced = TracedMachine(self.store, self.id, self.world.plan)
        while name := traced.machine.next():
            start = traced.start(name, "")
            traced.finish(start, self.step(start))
        end = ending(traced.machine)
        update_run(self.store, self.id, status=end.status, verdict=end.verdict)
        write_back(self.store, find_run(self.store, self.id))
        explored = any(choice.reason.startswith("exploring") for choice in self.choices.values())
        first = str(self.choices["implementer", 1])
        return Played(end.verdict is Verdict.PROVEN, spent(self.store, self.id), first, explored)

    def step(self, start):
        name = start.step.name
        if name not in FRONTIER_USD:
            return failed("tests_failed") if name == "test" and not self.works else SUCCEEDED
        skill, throw = self.skill[self.call(start)], self.dice(name, start.round)
        if name == "planner" and throw >= skill:
            self.ease *= POOR_PLAN
        elif name == "implementer":
            self.works = throw < skill * self.ease
        elif name == "reviewer" and throw < FALSE_VETOES * (1 - skill):
            return failed("changes_requested")
        return SUCCEEDED

    def call(self, start):
        node, bindings = start.step.node, self.world.bindings
        choice = self.choices[node.name, start.round] = bindings.lane_of(node, start.round, (self.store, self.id))
        spec = bindings.chain(node, choice)[0]
        cost = FRONTIER_USD[node.name] * PRICE[spec.name]
        place = (self.id, self.id, node.name, start.round, start.iteration, node.type)
        charge = Charge(*place, spec.name, spec.model, None, 0, 0, 0, 0, cost, False, 0.0)
        self.ledger.settle(self.ledger.admit(spec, cost, charge, threading.Event()), charge)
        return spec.name


def success(runs):
    return sum(run.proven for run in runs) / len(runs)


def cost_of_proven(runs):
    """What failed runs spent counts too."""
    return sum(run.cost_usd for run in runs) / sum(run.proven for run in runs)


def cheap_share(runs):
    return sum(run.first_lane == "cheap" for run in runs) / len(runs)
