import json

import pytest

from mini_ork.memory.semantic import Memory, Origin
from mini_ork.state.db import Store
from support.projects import chain, node

REGISTER = """
from mini_ork.memory.semantic import register_embedder_provider

def build():
    from clocks import Clocks
    return Clocks()

register_embedder_provider("clocks", build)
"""
CLOCKS = """
class Clocks:
    def embed(self, texts):
        return [[1, 0] if "zone" in text or "clock" in text else [0, 1] for text in texts]
"""


@pytest.fixture
def filled(project):
    with Store(project.home / "state.db") as store:
        Memory(store).remember("fixes", "The timezone is dropped \x1b[2J", Origin("run-1", "fixer", "small"), {"n": 1})
        Memory(store).remember("notes", "Add a dark theme", Origin("run-2", "writer", None))
    return project


def ask(project, *args, **options):
    done = project.cli("memory", *args, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def ids(entries):
    return [each["id"] for each in entries]


def test_search_list_and_forget(filled):
    (found,) = ask(filled, "search", "dropping", "timezones")
    assert (found["origin"], found["data"]) == ({"run_id": "run-1", "node": "fixer", "model": "small"}, {"n": 1})
    assert ask(filled, "search", "timezone", "--namespace", "notes") == []
    assert ids(ask(filled, "list")) == [2, 1]
    assert ids(ask(filled, "list", "--before", 2)) == ids(ask(filled, "list", "--namespace", "fixes")) == [1]
    table = filled.cli("memory", "search", "timezone").stdout
    assert "run-1" in table and "\x1b" not in table
    assert ids(ask(filled, "forget", 1)) == [1]
    assert filled.cli("memory", "search", "timezone").stdout == "No memory matches.\n"


@pytest.mark.parametrize(
    ("args", "said"), [(("forget", 1, 9), "no memory 9"), (("list", "--namespace", "fixs"), 'did you mean "fixes"')]
)
def test_a_mistake_is_named_and_loses_nothing(filled, args, said):
    done = filled.cli("memory", *args)
    assert done.returncode == 2 and said in done.stderr
    assert filled.sql("SELECT count(*) FROM memories") == [(2,)]


def test_looking_creates_nothing(project):
    assert ask(project, "list") == ask(project, "search", "anything") == []
    assert not project.home.exists()


def test_an_unknown_embedder_stops_a_search_and_a_run_before_it_starts(project):
    project.recipe([node("implementer"), node("check", "verifier")], chain("implementer", "check"))
    project.script({})
    for args in (("memory", "search", "x"), ("run", "job", "--message=Fix it")):
        done = project.cli(*args, env={"MO_EMBED_PROVIDER": "fastembd"})
        assert done.returncode == 2 and 'did you mean "fastembed"' in done.stderr
    assert not list(project.home.glob("runs/*"))


def test_a_recipes_own_embedder_serves_runs_and_searches(filled):
    filled.recipe([node("researcher")], files={"register.py": REGISTER})
    filled.script({})
    env = {"MO_EMBED_PROVIDER": "clocks", "PYTHONPATH": str(filled.write("lib/clocks.py", CLOCKS).parent)}
    assert ask(filled, "search", "clock") == []
    (found,) = ask(filled, "search", "clock", env=env)
    assert (found["id"], found["embedder"]) == (1, "clocks/2")
    assert filled.run(env=env).attempts == {"researcher": 1}
