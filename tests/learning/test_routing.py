"""Routing that learns, through the command line and in a small simulation."""

import json

import pytest

from mini_ork.learning.advantage import WINDOW, standings, write_back
from mini_ork.state.db import Store
from mini_ork.state.runs import find_run
from support.projects import edge, node
from support.simulation import BAD, GOOD, Simulation, cheap_share, cost_of_proven, success

FIXES = {"files": {"app.txt": "fixed\n"}, "reply": "done"}
BOTCHES = {"files": {"app.txt": "worse\n"}, "reply": "done"}
DOWN = {"error": "auth"}
CHOOSE = {"choose": ["big", "small"]}


def set_up(project, big=FIXES, small=FIXES, role=CHOOSE, check="grep -q fixed app.txt", **keys):
    nodes = [node("work", "implementer", model_lane="worker", **keys), node("check", "verifier")]
    edges = [edge("work", "check"), edge("check", "work", "retries", max_rounds=1)]
    project.recipe(nodes, edges, {"check": check})
    providers = {name: {"kind": "scripted", "script": f"{name}.json"} for name in ("big", "small")}
    providers["small"]["capabilities"] = ["vision"]
    for name, turn, cost in (("big", big, 1.0), ("small", small, 0.1)):
        project.write(f".mini-ork/config/{name}.json", {"replies": {"*": [{**turn, "cost_usd": cost}]}})
    project.write(".mini-ork/config/providers.yaml", {"providers": providers})
    agents = {"lanes": {"worker": role}, "frontier_lane": "big", "cheap_lane": "small"}
    project.write(".mini-ork/config/agents.yaml", agents)


def routes(project, *args):
    return json.loads(project.cli("routes", "--json", *args).stdout)


def trials(project):
    return project.sql("SELECT lane, round, success FROM lane_trials ORDER BY turn, round, lane")


def test_later_runs_move_to_the_cheap_lane_and_routes_says_why(project):
    set_up(project)
    runs = [project.run() for _ in range(3)]
    assert [(ran.verdict, ran.cost_usd) for ran in runs] == [("PROVEN", 1), ("PROVEN", 0.1), ("PROVEN", 0.1)]
    reasons = [routes(project, ran.run_id)["choices"][0]["reason"].split()[0] for ran in runs]
    assert reasons == ["no", "exploring,", "best"]
    assert project.cli("discard", runs[0].run_id, "--yes").returncode == 0
    report = routes(project)
    assert [(x["lane"], x["trials"], x["advantage"] > 0) for x in report["standings"]] == [
        ("small", 2, True),
        ("big", 1, False),
    ]
    assert [(x["round"], x["lane"]) for x in report["now"]] == [(1, "small"), (2, "big")]
    assert "small 100% of 2 at $0.1" in project.cli("routes").stdout
    assert project.sql("SELECT count(*) FROM route_choices") == [(2,)]


def test_a_refuted_round_counts_against_its_lane_in_a_proven_run_and_only_once(project):
    set_up(project, small=BOTCHES)
    ran = project.run(env={"MO_ROUTING_POLICY": "trace_governed"})
    with Store(project.home / "state.db") as store:
        write_back(store, find_run(store, ran.run_id))
    assert (ran.verdict, trials(project)) == ("PROVEN", [("small", 1, 0), ("big", 2, 1)])
    assert "refuted" in project.cli("routes", "last").stdout


@pytest.mark.parametrize(("failure", "blamed"), [("auth", []), ("length", [("big", 1, 0)])])
def test_credit_goes_to_the_lane_that_answered_and_an_outage_to_nobody(project, failure, blamed):
    set_up(project, big={"error": failure})
    assert (project.run().verdict, trials(project)) == ("PROVEN", [*blamed, ("small", 1, 1)])
    choice = routes(project, "last")["choices"][0]
    assert (choice["lane"], choice["answered"]) == ("big", ["small"])


def test_an_unverified_run_teaches_nothing_and_its_resume_keeps_the_choice(project):
    set_up(project, DOWN, DOWN)
    stopped = project.run()
    assert (stopped.verdict, trials(project)) == ("UNVERIFIED", [])
    set_up(project)
    project.run()
    assert routes(project)["now"][0]["lane"] == "small"
    assert project.resume(stopped).verdict == "PROVEN"
    assert trials(project) == [("big", 1, 1)] * 2


def test_a_vacuous_run_teaches_nothing(project):
    set_up(project, check="""echo '{"verdict": "vacuous"}'""")
    assert (project.run().verdict, trials(project)) == ("VACUOUS", [])


def test_a_fallback_chain_is_never_explored(project):
    set_up(project, role=["big", "small"])
    assert [project.run().cost_usd for _ in range(2)] == [1, 1]


def test_a_resting_or_unable_lane_is_passed_over(project):
    set_up(project, requires_capabilities=["vision"])
    assert project.run().cost_usd == 0.1
    assert "big lacks a capability" in project.cli("routes", "last").stdout
    set_up(project)
    project.sql("INSERT INTO lane_health VALUES ('big', 3, 'down', unixepoch())")
    assert project.run().cost_usd == 0.1
    assert "big is resting" in project.cli("routes", "last").stdout


@pytest.mark.parametrize(("policy", "later"), [("learning_governed", "small"), ("trace_governed", "big")])
def test_a_lane_that_may_be_chosen_later_is_checked_before_the_first_node(project, policy, later):
    set_up(project)
    (project.home / "config" / f"{later}.json").unlink()
    done = project.cli("run", "job", "-m", "go", env={"MO_ROUTING_POLICY": policy})
    assert (done.returncode, f"{later}.json" in done.stderr, (project.home / "runs").exists()) == (2, True, False)


def test_routes_in_a_new_project_creates_nothing(project):
    assert routes(project) == {"policy": "learning_governed", "standings": [], "now": []}
    assert not (project.home / "state.db").exists()


def test_the_simulated_router_halves_the_cost_and_follows_a_lane_that_turns_bad(tmp_path):
    with Simulation(tmp_path / "a", "frontier_only", 1) as world:
        frontier = world.play(100, GOOD)
    with Simulation(tmp_path / "b", "learning_governed", 1) as world:
        good, bad = world.play(100, GOOD), world.play(WINDOW - 90, BAD)
        assert (
            world.store.execute("SELECT count(DISTINCT run_id) FROM lane_trials WHERE step = 'planner'")[0][0] == WINDOW
        )
        assert next(x.lane for x in standings(world.store) if x.node_type == "implementer") == "frontier"
    assert cost_of_proven(good) <= cost_of_proven(frontier) / 2
    assert round(100 * (success(frontier) - success(good))) <= 2
    assert cheap_share(bad[50:]) <= 0.2


def test_the_simulated_router_stays_with_the_frontier_where_no_cheap_lane_will_do(tmp_path):
    with Simulation(tmp_path, "learning_governed", 1) as world:
        assert cheap_share(world.play(80, BAD)) <= 0.2
