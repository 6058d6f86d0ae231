"""Steps that run side by side: how many at once, and when each is recorded."""

import sys
import threading
import time

import pytest

from mini_ork.config.kickoff import Kickoff
from mini_ork.operations.run import plan_for
from mini_ork.runtime import Options, execute
from support.projects import edge, node, wait_for

REGISTER = """\
import sys
from mini_ork.cli.execute_handlers import register_node_handler

def work(nd):
    sys.modules[MODULE].WORK(nd.node_id)
    return 0, "succeeded"

register_node_handler("work", work)
""".replace("MODULE", repr(__name__))


@pytest.fixture
def run(project, monkeypatch):
    def run(names, work, edges=(), **options):
        monkeypatch.setattr(sys.modules[__name__], "WORK", work, raising=False)
        recipe = project.recipe([node(name, "work") for name in names], edges, files={"register.py": REGISTER})
        options = Options(cwd=project.path, recipe_dir=recipe, **options)
        return execute(plan_for(recipe, project.home), Kickoff("go", "go"), options)

    return run


def names(count):
    return [f"n{index}" for index in range(count)]


def test_blocking_steps_fill_every_job_and_no_more(run):
    together, inside, counts = threading.Barrier(4, timeout=30), set(), []

    def work(name):
        inside.add(name)
        counts.append(len(inside))
        together.wait()
        inside.remove(name)

    assert run(names(40), work, jobs=4).verdict == "PROVEN"
    assert (len(counts), max(counts)) == (40, 4)


def test_a_step_is_committed_before_the_one_that_follows_it_starts(project, run):
    recorded = {}

    def work(name):
        if name.endswith("-next"):
            recorded[name] = project.sql("SELECT result FROM attempts WHERE step = ?", name.removesuffix("-next"))

    edges = [edge(name, f"{name}-next") for name in names(30)]
    assert run([end for each in edges for end in (each["from"], each["to"])], work, edges).verdict == "PROVEN"
    assert list(recorded.values()) == [[("pass",)]] * 30


def test_a_quick_step_is_recorded_while_its_thread_is_blocked_in_another(project, run):
    def work(name):
        if name == "slow":
            wait_for(lambda: project.sql("SELECT 1 FROM attempts WHERE step = 'quick' AND result = 'pass'"))

    assert run(["quick", "slow"], work).verdict == "PROVEN"


def test_a_slow_listener_keeps_no_finished_step_out_of_the_journal(project, run):
    listening = threading.Event()

    def work(name):
        if name != "n0":
            assert listening.wait(30)

    def listener(event):
        if (event.kind, event.step) == ("finish", "n0"):
            listening.set()
            wait_for(lambda: len(project.sql("SELECT DISTINCT step FROM journal")) == 5)

    assert run(names(5), work, listener=listener).verdict == "PROVEN"


def test_threads_do_not_pile_up_behind_a_slow_listener(run):
    before, counts = threading.active_count(), []

    def listener(_):
        time.sleep(0.001)
        counts.append(threading.active_count() - before)

    assert run(names(200), lambda _: time.sleep(0.001), jobs=4, listener=listener).verdict == "PROVEN"
    assert max(counts) < 20
