"""Every command that ends by itself, as a whole process, on a seeded input and on one ten times larger.

Usage: python tests/benchmarks/bench_commands.py [--seed N] [--keep FOLDER] [INPUT ...]
"""

import argparse
import os
import random
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import command_inputs as inputs
from harness import Command, Table, measure, median_cost, tool

from mini_ork.cli.command_table import GROUPS
from support.projects import Project

LINEAR = 12  # Ten times the time, and a fifth for noise.
ROUNDS, PATIENCE = 3, 0.7  # No further round begins once a command has taken so many seconds.
UNTIMED = {"serve", "stop", "worker"}  # They run until stopped, or wait for another process.
CERTIFY = "certify --base HEAD --head fix --test tests/test_leftovers.py"


class Case(NamedTuple):
    words: str
    spends: bool = False  # It uses its input up, so each round gets a new copy.


class Input(NamedTuple):
    build: Callable
    size: int
    unit: str
    cases: list


def spending(*commands):
    return [Case(words, spends=True) for words in commands]


def reading(*commands):
    return [Case(words) for words in commands]


FIXED = [
    *reading("--version", "--help", "completion bash", "vault list", "skill"),
    *spending("new mine", "demo shop"),
]
INPUTS = [
    Input(inputs.nodes, 200, "nodes", [
        *reading("validate recipes/job", "explain job", "test job", "run job -m Look --dry-run"),
        *spending("compile recipes/job", "plan job -m Look"),
    ]),
    Input(inputs.steps, 30, "nodes", reading(
        "show last", "logs last", "logs last --follow", "recover last", "run job -m Look",
    )),
    Input(inputs.planned, 200, "nodes", reading("steer last Hurry")),
    Input(inputs.recipes, 10, "recipes", reading(
        "recipes", "validate recipes", "compile --check recipes", "test", "garden", "classify -m topic1",
        "mcp", "lsp",  # Their input is closed, so this is their start.
    )),
    Input(inputs.runs, 1000, "runs", reading(
        "board", "status", "cost", "inbox", "lessons", "lessons patterns", "routes", "candidates", "garden",
    )),
    Input(inputs.files, 200, "files", [
        *reading("doctor --offline"),
        *spending("init", "run code-fix kickoff.md", CERTIFY, "verify --base HEAD --head fix"),
    ]),
    Input(inputs.certified, 200, "files", [
        *reading("certify --check ../certificate.json"), *spending("hooks install claude"),
    ]),
    Input(inputs.delivered, 1000, "diff lines", spending("revise last -m More")),
    Input(inputs.tests, 100, "tests", spending("run code-fix kickoff.md", CERTIFY)),
    Input(inputs.lines, 200, "diff lines", spending("run code-fix kickoff.md")),
    Input(inputs.changed, 10, "changed files", spending("run code-fix kickoff.md")),
    Input(inputs.proven, 1000, "diff lines", [
        *reading("diff last"), *spending("publish last --merge", "discard last --yes"),
    ]),
    Input(inputs.job, 1, "trials", reading("benchmark job kickoff.md --repeat SIZE")),
    Input(inputs.epics, 500, "epics", [*reading("epics list", "epics add job -m More"), *spending("epics cancel 1")]),
    Input(inputs.epics, 1, "epics", spending("scheduler --until-idle")),
    Input(inputs.automations, 100, "automations", reading("automations list", "automations tick")),
    Input(inputs.memories, 1000, "memories", reading("memory search case7", "memory list")),
]  # fmt: skip


def build(folder, builder, size, seed):
    """The project, with an untouched copy beside it."""
    project = Project(Path(tempfile.mkdtemp(prefix=f"{builder.__name__}-{size}-", dir=folder), "project"))
    builder(project, size, random.Random(seed))
    shutil.copytree(project.path, project.path.with_name("untouched"), symlinks=True)
    return project.path, size


def once(case, folder, size):
    codes = (3,) if case.words.startswith("certify") else (0,)  # Its lane has no tools, so all runs but the challenge.
    cost = measure(Command([tool("mini-ork"), *case.words.replace("SIZE", str(size)).split()], codes, folder))
    if case.spends:
        folder.rename(Path(tempfile.mkdtemp(dir=folder.parent), "spent"))
        shutil.copytree(folder.with_name("untouched"), folder, symlinks=True)
    return cost


def costs(case, *projects):
    """The median in each project. They take turns, so that a busy machine slows all alike."""
    rounds = []
    while len(rounds) < ROUNDS and sum(cost.wall for each in rounds for cost in each) < PATIENCE:
        rounds.append([once(case, *each) for each in projects])
    return [median_cost(samples) for samples in zip(*rounds, strict=True)]


def label(case):
    return f"`{re.sub(r' (-m|--base|--head|--test|--repeat) [^ ]+| kickoff.md| [^ ]+json', '', case.words)}`"


def time_all(chosen, folder, seed):
    table = Table("command", "ten times larger", "small")
    empty = build(folder, inputs.nothing, 0, seed)
    once(FIXED[-1], *empty)  # Uncounted: it leaves the bytecode that an installation would.
    for case in FIXED if not chosen or "nothing" in chosen else []:
        table.alone(label(case), *costs(case, empty))
    for each in INPUTS:
        if not chosen or each.build.__name__ in chosen:
            projects = [build(folder, each.build, size, seed) for size in (each.size * 10, each.size)]
            for case in each.cases:
                table.ratio(f"{label(case)}, {each.size * 10:,} {each.unit}", *costs(case, *projects), LINEAR)
    return table


def forgotten():
    timed = {case.words.split()[0] for cases in (FIXED, *(each.cases for each in INPUTS)) for case in cases}
    return sorted({name for names in GROUPS.values() for name in names} - timed - UNTIMED)


def isolate():
    """No command may reach the user's runs, keys or git settings, or compile the engine anew."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TMPDIR") if name in os.environ}
    kept["PATH"] = f"{tool('mini-ork').parent}{os.pathsep}{kept['PATH']}"  # `hooks install` looks for it there.
    os.environ.clear()
    os.environ.update(kept, GIT_CONFIG_GLOBAL=os.devnull, PYTHON_KEYRING_BACKEND="keyring.backends.null.Keyring")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="only these builders of command_inputs.py")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="build the projects here and leave them")
    options = parser.parse_args()
    if unknown := set(options.inputs) - {"nothing", *(each.build.__name__ for each in INPUTS)}:
        parser.error(f"no such input: {', '.join(sorted(unknown))}")
    isolate()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        (folder := Path(options.keep or scratch).resolve()).mkdir(parents=True, exist_ok=True)
        table = time_all(options.inputs, folder, options.seed)
    if forgotten():
        parser.exit(1, f"Not timed: {', '.join(forgotten())}\n")
    table.finish()


if __name__ == "__main__":
    main()
