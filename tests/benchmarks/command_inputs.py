"""Projects for bench_commands.py. Each builder takes a new project, a size and a seeded generator."""

import shutil
import string
import sys
import time

import yaml
from bench_pages import fill
from harness import CHECKOUT

sys.path.insert(0, str(CHECKOUT / "tests"))

from mini_ork.learning.advantage import WINDOW
from mini_ork.memory.semantic import Memory, Origin
from mini_ork.state.automations import AutomationRow
from mini_ork.state.db import Store
from mini_ork.state.epics import create_epic
from support.projects import chain, edge, node

DEMO = CHECKOUT / "recipes/code-fix/demo"


def word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=7))


def prose(rng, length):
    return " ".join(word(rng) for _ in range(length))


def commit(project):
    project.write(".gitignore", ".mini-ork/\n__pycache__/\n")
    project.git("config", "user.name", "User")
    project.git("config", "user.email", "user@example.invalid")
    project.git("add", "-A")
    project.git("commit", "-qm", "Change")


def do(project, *words, code=0):
    done = project.cli(*words)
    assert done.returncode == code, done.stdout + done.stderr


def nothing(project, size, rng):
    commit(project)


def nodes(project, size, rng):
    """A planner, then a random graph in which each node has up to three parents and every tenth is a check."""
    members, edges = [node("n0", "planner")], []
    for index in range(1, size):
        name, checks = f"n{index}", index % 10 == 9
        check = node(name, "verifier", verifier_ref="verifiers/check.sh")
        members.append(check if checks else node(name, "researcher"))
        parents = {index - 1 if checks else 0, *rng.choices(range(max(0, index - 20), index), k=2)}
        edges += [edge(f"n{parent}", name) for parent in sorted(parents)]
        edges += [edge(name, f"n{index - 1}", "retries")] * checks
    project.recipe(members, edges, files={"tests/all.yaml": {"all pass": {"expect": {"verdict": "PROVEN"}}}})
    project.script({"n0": [{"reply": {"objective": "Look", "steps": [{"id": "look", "description": "Look."}]}}]})
    commit(project)


def planned(project, size, rng):
    """A run of that graph that stopped after its planner."""
    nodes(project, size, rng)
    do(project, "plan", "job", "-m", "Look")


def steps(project, size, rng):
    """A chain of nodes, and a run of it that failed at the last."""
    names = [f"n{index}" for index in range(size)]
    last = node(names[-1], "command", run='! grep stop "$MINI_ORK_RUN_DIR/kickoff.md"')
    project.recipe([*(node(name, "researcher") for name in names[:-1]), last], chain(*names))
    project.script({})
    commit(project)
    do(project, "run", "job", "-m", "stop", code=1)


def recipes(project, size, rng):
    for number in range(size):
        folder = project.path / f"recipes/r{number}"
        shutil.copytree(DEMO.parent, folder, ignore=shutil.ignore_patterns("demo", "run.py"))
        for file in folder.glob("*.yaml"):
            file.write_text(file.read_text().replace("code_fix", f"class_{number}"))
        described = yaml.safe_load((folder / "task_class.yaml").read_text())
        described["matches"] = {"keywords": [f"topic{number}", *prose(rng, 8).split()]}
        (folder / "task_class.yaml").write_text(yaml.safe_dump(described))
    project.script({})
    do(project, "compile", "recipes")
    commit(project)


def runs(project, size, rng):
    fill(project, size)
    project.sql(
        """INSERT INTO lane_trials SELECT 'job', 'implementer', rowid, id, 'implementer', 1, 'lane-' || rowid % 6,
        '["worker", [], false]', rowid % 3 > 0, 0.01 FROM task_runs LIMIT ?""",
        WINDOW,  # The engine keeps no more.
    )
    project.sql(
        """INSERT INTO gradients SELECT id, recipe, 'implementer', 'check', rowid % 50, 'It failed', '', '', '', 0,
        'main', created_at FROM task_runs"""
    )


def bug(project, changes=None):
    """The demo's bug. The scripted model fixes it in one round, and so does the branch `fix`."""
    shutil.copytree(DEMO / "project", project.path, dirs_exist_ok=True)
    replies = yaml.safe_load((DEMO / "config/replies.yaml").read_text())["replies"]
    first, second = (turn["files"] for turn in replies["implementer"])
    fix = {**first, **second, **(changes or {})}
    project.script({**replies, "implementer": [{"reply": "It rounds up now.", "files": fix}]})
    commit(project)
    project.git("switch", "-qc", "fix")
    for name, text in fix.items():
        project.write(name, text)
    commit(project)
    project.git("switch", "-q", "-")


def files(project, size, rng):
    for number in range(size):
        project.write(f"lib/d{number // 50}/m{number}.py", f'{word(rng).upper()} = "{prose(rng, 5)}"\n' * 20)
    bug(project)


def certified(project, size, rng):
    """A certificate of the fix lies beside the project."""
    files(project, size, rng)
    do(project, "certify", "--base", "HEAD", "--head", "fix", code=3)
    shutil.copy(next(project.home.glob("certificates/*/certificate.json")), project.path.parent)


def tests(project, size, rng):
    for first in range(0, size, 50):
        text = "import unittest\n\nfrom shipping import boxes_needed\n\n\nclass Full(unittest.TestCase):\n"
        for number in range(first, first + 50):
            boxes, each = rng.randint(1, 99), rng.randint(1, 99)
            text += f"    def test_{number}(self):\n"
            text += f"        self.assertEqual(boxes_needed({boxes * each}, {each}), {boxes})\n\n"
        project.write(f"tests/test_full_{first}.py", text)
    bug(project)


def lines(project, size, rng):
    """The fix also changes one line in each function of a long module."""
    function = "def {}(x):\n    if not x:\n        return 0\n    return {}\n\n\n".format
    names = [word(rng) + str(number) for number in range(size // 2)]
    project.write("rates.py", "".join(function(name, "x + x") for name in names))
    bug(project, {"rates.py": "".join(function(name, "x * 2") for name in names)})


def changed(project, size, rng):
    """The fix also renames a variable in this many modules."""
    module = "def double_{0}({1}):\n    return {1} * 2\n".format
    names = {f"lib/d{number % 3}/m{number}.py": word(rng) for number in range(size)}
    for path, name in names.items():
        project.write(path, module(name, "x"))
    bug(project, {path: module(name, "number") for path, name in names.items()})


def proven(project, size, rng):
    """A run that added this many lines, twenty to a file."""
    added = {f"notes/{number}.txt": "".join(f"{prose(rng, 6)}\n" for _ in range(20)) for number in range(size // 20)}
    project.recipe([node("implementer"), node("publisher")], chain("implementer", "publisher"))
    project.script({"implementer": [{"reply": "Written.", "files": added}]})
    commit(project)
    do(project, "run", "job", "-m", "Write the notes")


def delivered(project, size, rng):
    """That run is merged, and the next one adds a line."""
    proven(project, size, rng)
    do(project, "publish", "last", "--merge")
    project.script({"implementer": [{"reply": "Written.", "files": {"more.txt": "More.\n"}}]})


def job(project, size, rng):
    project.recipe([node("work", "command", run="true")])
    project.write("kickoff.md", f"# {prose(rng, 5)}\n")
    commit(project)


def epics(project, size, rng):
    """Each waits for up to two earlier ones."""
    job(project, 0, rng)
    with Store(project.home / "state.db") as store:
        for number in range(1, size + 1):
            after = sorted(set(rng.choices(range(1, number), k=2))) if number > 1 else []
            what = {"title": word(rng), "kickoff": prose(rng, 30), "recipe": "job", "choices": "{}"}
            where = {"recipe_dir": str(project.path / "recipes/job"), "project_dir": str(project.path)}
            create_epic(store, after, **what, **where, priority=rng.randrange(5), created_at=time.time())


def automations(project, size, rng):
    """None is due, so a tick starts nothing."""
    job(project, 0, rng)
    now, fields = time.time(), AutomationRow._fields
    with Store(project.home / "state.db") as store, store.transaction():
        for number in range(size):
            cron = f"{rng.randrange(60)} {rng.randrange(24)} 29 2 *"
            row = AutomationRow(f"a{number}", cron, "UTC", "job", prose(rng, 30), "..", "{}", "", now + 86400, now)
            store.execute(f"INSERT INTO automations ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})", row)


def memories(project, size, rng):
    words = [word(rng) for _ in range(2000)]
    items = [(f"{' '.join(rng.choices(words, k=30))} case{number}", None) for number in range(size)]
    with Store(project.home / "state.db") as store:
        Memory(store).remember_all("all", items, Origin("run", "node", "model"))
