import random
import subprocess
from contextlib import suppress

import psutil
import pytest

from mini_ork.config.kickoff import Kickoff
from mini_ork.operations import background
from mini_ork.operations.epics import add_epic
from mini_ork.runtime.options import Options
from mini_ork.scheduler import Scheduler
from mini_ork.state import epics
from mini_ork.state.db import Store
from support.projects import chain, node, wait_for
from support.queueing import prepare

OWN_FILE = 'sh "$MINI_ORK_RUN_DIR/kickoff.md"'


def fill(project, size):
    """Each epic needs its parents' files, and writes its own."""
    prepare(project)
    nodes = [node("researcher"), node("work", "command", run=OWN_FILE, edits=True), node("publisher")]
    recipe = project.recipe(nodes, chain("researcher", "work", "publisher"))
    project.script({})
    chance = random.Random(size)
    for number in range(1, size + 1):
        earlier = range(max(1, number - 12), number)
        after = chance.sample(earlier, min(len(earlier), chance.randint(0, 3)))
        text = " && ".join([*(f"test -e e{each}" for each in after), f"echo once >> e{number}"])
        add_epic(str(recipe), Kickoff(text, text), after, chance.randint(0, 3), Options(cwd=project.path))


def start(project):
    return project.spawn("scheduler", "--jobs=3", "--until-idle", stdout=subprocess.DEVNULL, stderr=None)


def kill(scheduler, with_runs):
    (process := psutil.Process(scheduler.pid)).suspend()
    for each in [*(process.children(recursive=True) if with_runs else ()), process]:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    scheduler.wait()


@pytest.mark.parametrize("size", [8, pytest.param(200, marks=pytest.mark.heavy)])
def test_killed_three_times_it_runs_each_epic_once_and_in_order(project, size):
    fill(project, size)
    for quarter, with_runs in enumerate((True, False, True), 1):
        scheduler, share = start(project), size * quarter // 4
        wait_for(lambda share=share: project.sql("SELECT count(*) FROM task_runs")[0][0] >= share, 900)
        kill(scheduler, with_runs)
    assert [each.wait(900) for each in (start(project), start(project))] == [0, 0]
    assert project.sql("SELECT status, count(*) FROM task_runs GROUP BY 1") == [("published", size)]
    assert project.sql("SELECT count(*), count(DISTINCT run_id) FROM costs WHERE failure IS NULL") == [(size, size)]
    assert project.sql("SELECT total(deaths) FROM epics")[0][0] > 0
    runs = project.sql(
        "SELECT e.id, r.created_at, updated_at, commit_id FROM epics e JOIN task_runs r ON r.id = run_id"
    )
    began, ended = ({run[0]: run[column] for run in runs} for column in (1, 2))
    assert all(ended[parent] < began[child] for parent, child in project.sql("SELECT parent, child FROM epic_parents"))
    assert [project.git("show", f"{commit}:e{number}") for number, _, _, commit in runs] == ["once"] * size


def test_one_id_spawned_twice_is_one_run(project):
    prepare(project)
    project.write("click.py", "raise SystemExit('the project stood in for a library')\n")
    twins = [background.spawn_run(project.home, project.path, "look", "true", "twin") for _ in range(2)]
    assert background.is_live(project.home, "twin")
    assert sorted(each.wait(60) for each in twins) == [0, 2]
    assert project.sql("SELECT id, verdict FROM task_runs") == [("twin", "PROVEN")]
    assert background.refusal(project.home, "twin") is None


class Endless:
    """A placement whose runs never end."""

    def __init__(self):
        self.live = set()
        self.is_live = self.live.__contains__

    def start(self, start):
        self.live.add(start.run_id)


def steps_of_a_turn(home, size):
    row = dict.fromkeys(("title", "recipe", "recipe_dir", "project_dir", "kickoff"), "x")
    steps = []
    with Store(home / "state.db") as store:
        with store.transaction():
            for number in range(size):
                after = [number] * (number % 2)
                epics.create_epic(store, after, **row, choices="{}", priority=len(after), created_at=0)
        store.connection.set_progress_handler(lambda: steps.append(1), 1)
        Scheduler(store, home, placement := Endless(), 4).turn()
    assert len(placement.live) == 4
    return len(steps)


def test_a_turn_does_no_more_work_on_a_long_queue(tmp_path):
    assert steps_of_a_turn(tmp_path / "long", 5000) < 1.1 * steps_of_a_turn(tmp_path / "short", 10)
