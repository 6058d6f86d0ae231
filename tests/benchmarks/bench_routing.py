"""A seeded simulation of routing, beside `frontier_only`. Usage: bench_routing.py [SEEDS [FIRST_SEED]]"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

from harness import CHECKOUT, Table

sys.path.insert(0, str(CHECKOUT / "tests"))
from support.simulation import BAD, GOOD, Simulation, cheap_share, cost_of_proven, success

MIDDLING = 0.6
RUNS = 200
HALF = RUNS // 2
WORLDS = {"cheap is good enough": (GOOD, GOOD), "no cheap lane is": (BAD, BAD), "cheap turns bad": (GOOD, BAD)}
WORLDS |= {"cheap turns good": (BAD, GOOD), "cheap is middling (no target)": (MIDDLING, MIDDLING)}


def simulate(policy, seed, skills, foresight=False):
    """With foresight, each first round goes to the lane that suits the world, and each revision to the frontier."""
    with tempfile.TemporaryDirectory() as folder, Simulation(Path(folder), policy, seed) as world:
        runs = []
        for skill in skills:
            if foresight:
                world.follow("trace_governed" if skill == GOOD else "frontier_only")
            runs += world.play(HALF, skill)
        return runs


def pooled(homes, start=0, end=RUNS):
    return [run for runs in homes for run in runs[start:end]]


def report(name, ours, frontier, knowing):
    a, b, c = pooled(ours), pooled(frontier), pooled(knowing)
    ratio, gap = cost_of_proven(a) / cost_of_proven(b), 100 * (success(a) - success(b))
    ratios = [cost_of_proven(x) / cost_of_proven(y) for x, y in zip(ours, frontier, strict=True)]
    gaps = [100 * (success(x) - success(y)) for x, y in zip(ours, frontier, strict=True)]
    print(f"{name}\n  a PROVEN run: ${cost_of_proven(a):.2f} against ${cost_of_proven(b):.2f}", end="")
    print(f", ratio {ratio:.2f} (seeds {min(ratios):.2f} to {max(ratios):.2f})")
    print(
        f"  success: {success(a):.1%} against {success(b):.1%}, {gap:+.1f} (seeds {min(gaps):+.1f} to {max(gaps):+.1f})"
    )
    print(f"  price of learning: ${cost_of_proven(a) - cost_of_proven(c):+.2f} a PROVEN run and", end="")
    print(f" {100 * (success(a) - success(c)):+.1f} points; {fmean(run.explored for run in a):.0%} of runs explore")
    for start, end in ((0, 1), (49, 50), (40, 60), (HALF, HALF + 20), (HALF + 20, HALF + 40), (RUNS - 50, RUNS)):
        part = pooled(ours, start, end)
        print(f"  runs {start + 1}-{end}: ${fmean(run.cost_usd for run in part):.2f} a run,", end="")
        print(f" {success(part):.0%} PROVEN, {cheap_share(part):.0%} start cheap", flush=True)
    settled = cheap_share(pooled(ours, RUNS - 50))
    followed = settled >= 0.8 if WORLDS[name][-1] == GOOD else settled <= 0.2
    return MIDDLING in WORLDS[name] or (followed and gap >= -2 and (ratio <= 0.5 or BAD in WORLDS[name]))


def choice_seconds(world):
    node, times = world.plan.steps[1].node, []
    for number in range(100):
        began = time.process_time()
        world.bindings.lane_of(node, 1, (world.store, f"timed-{world.runs}-{number}"))
        times.append(time.process_time() - began)
    return median(times)


def main(count=20, first=300):
    seeds, missed = range(first, first + count), []
    frontier = [simulate("frontier_only", seed, (GOOD, GOOD)) for seed in seeds]
    for name, skills in WORLDS.items():
        ours = [simulate("learning_governed", seed, skills) for seed in seeds]
        knowing = frontier if GOOD not in skills else [simulate("frontier_only", s, skills, True) for s in seeds]
        missed += [] if report(name, ours, frontier, knowing) else [name]
    print(f"Worlds that miss a target: {', '.join(missed) or 'none'}\n")
    with tempfile.TemporaryDirectory() as folder, Simulation(Path(folder), "learning_governed", first) as world:
        world.play(250, GOOD)
        early = choice_seconds(world)
        world.play(1750, GOOD)
        table = Table()
        table.times("100 choices after 2,000 runs, against 250", 100 * choice_seconds(world), 100 * early, 1.5)
    table.met &= not missed
    table.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
