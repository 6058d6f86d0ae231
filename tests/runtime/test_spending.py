"""The ledger, the caps, routing and fallback."""

import json

import pytest

from mini_ork.dispatch.routing import POLICIES, RoutingContext
from support.projects import chain, node, wait_for

QUICK = {"max_attempts": 3, "initial_interval": 0.01}
REGISTER = """\
import time
from mini_ork.dispatch.providers import *
from mini_ork.dispatch.routing import register_policy

def answer(request, spec):
    time.sleep(spec.options.get("seconds", 0))
    return DispatchResult("text", usage=Usage(1_000_000, 0))

register_provider_kind("mine", lambda name, cfg, **kwargs: ProviderSpec(name=name, transport=answer, options=cfg))
register_dispatch_backend("queue", lambda request, spec: DispatchResult("queued", cost_usd=0.5))
register_policy("slip", lambda ctx: "nowhere")
"""
A_DOLLAR = {"kind": "mine", "price": {"input": 1, "output": 0}}


def researchers(project, count, providers, agents=None, parallel=False, **keys):
    names = [f"r{number}" for number in range(count)]
    nodes = [node(name, "researcher", **keys) for name in names]
    project.recipe(nodes, [] if parallel else chain(*names), files={"register.py": REGISTER})
    project.write(".mini-ork/config/providers.yaml", {"providers": providers})
    project.write(".mini-ork/config/agents.yaml", {"default_lane": next(iter(providers)), **(agents or {})})


def scripted(project, name, reply):
    project.write(f".mini-ork/config/{name}.json", {"replies": {"*": [reply]}})
    return {"kind": "scripted", "script": f"{name}.json"}


def lanes_called(project):
    return [lane for (lane,) in project.sql("SELECT lane FROM costs ORDER BY id")]


def test_a_cap_blocks_counts_earlier_resumes_and_can_be_raised(project):
    researchers(project, 4, {"main": A_DOLLAR}, {"budget": {"run_usd": 1.5}})
    ran = project.run()
    assert (ran.ending, ran.cost_usd, ran.cause["blame"]) == ((4, "blocked", None), 2, "budget")
    assert project.resume(ran).cost_usd == 2
    assert project.resume(ran, "--budget", "3").cost_usd == 3
    assert project.resume(ran, "--budget", "none").verdict == "PROVEN"
    assert project.sql("SELECT count(*) FROM inbox WHERE status = 'open'") == [(0,)]
    report = json.loads(project.cli("cost", "last", "--json").stdout)
    assert (report["cost_usd"], [row["name"] for row in report["rows"]]) == (4, ["r0", "r1", "r2", "r3"])
    assert all("$4.00" in project.cli("cost", "--by", by).stdout for by in ("run", "lane", "day"))


def test_a_question_that_the_run_got_past_is_closed_when_trouble_stops_it_later(project):
    researchers(project, 3, {"main": {"kind": "scripted", "script": "main.json"}}, {"budget": {"run_usd": 0.5}})
    replies = {"*": [{"reply": "text", "cost_usd": 1}], "r2": [{"error": "auth"}]}
    project.write(".mini-ork/config/main.json", {"replies": replies})
    ran = project.run()
    assert project.sql("SELECT step, status FROM inbox") == [("r1", "open")]
    assert project.resume(ran, "--budget", "9").verdict == "UNVERIFIED"
    assert project.sql("SELECT step, status FROM inbox") == [("r1", "superseded")]


def test_the_days_cap_counts_other_runs(project):
    researchers(project, 2, {"main": A_DOLLAR}, {"budget": {"day_usd": 3}})
    assert project.run().verdict == "PROVEN"
    ran = project.run()
    assert (ran.status, ran.cost_usd) == ("blocked", 1)
    assert project.resume(ran, "--daily-budget", "4").verdict == "PROVEN"


def test_calls_in_flight_count_against_the_cap(project):
    lane = {"kind": "mine", "price": {"call": 1}, "seconds": 0.2}
    researchers(project, 6, {"main": lane}, parallel=True)
    ran = project.run("--budget", "2")
    assert (ran.status, ran.cost_usd) == ("blocked", 2)


def test_a_call_lost_with_its_process_is_still_charged(project):
    researchers(project, 1, {"main": {"kind": "mine", "price": {"call": 1}, "seconds": 60}})
    with project.spawn("run", "job", "-m", "go") as process:
        wait_for(lambda: "start r0" in process.stderr.readline())
        wait_for(lambda: project.sql("SELECT * FROM calls_in_flight"))
        process.kill()
    researchers(project, 1, {"main": {"kind": "mine", "price": {"call": 1}}})
    assert project.resume("last").cost_usd == 2
    assert project.sql("SELECT failure FROM costs") == [("interrupted",), (None,)]


def test_an_unpriced_lane_is_refused_unless_the_run_has_no_cap(project):
    researchers(project, 1, {"main": {"kind": "mine", "model": "home-made"}})
    done = project.cli("run", "job", "-m", "go")
    assert (done.returncode, "unknown-price" in done.stderr) == (2, True)
    assert project.cli("run", "job", "-m", "go", "--budget", "none").returncode == 2
    assert project.run("--budget", "none", "--daily-budget", "none").cost_usd is None
    assert "unknown" in project.cli("cost").stdout


def test_a_known_model_needs_no_price(project):
    researchers(project, 1, {"main": {"kind": "mine", "model": "gpt-4o-2024-08-06"}})
    assert project.run().cost_usd == pytest.approx(2.5)


def test_a_subscription_is_capped_by_calls(project):
    researchers(project, 3, {"main": {"kind": "mine", "billing": "subscription", "max_calls": 2}})
    ran = project.run()
    assert (ran.status, ran.cost_usd, len(lanes_called(project))) == ("blocked", 0, 2)
    assert "max_calls" in ran.cause["detail"]


def test_a_lane_takes_no_more_calls_at_once_than_its_limit(project):
    researchers(project, 3, {"main": {**A_DOLLAR, "seconds": 0.15, "max_concurrent": 1}}, parallel=True)
    assert project.run().verdict == "PROVEN"
    calls = project.sql("SELECT at - seconds, at FROM costs ORDER BY at")
    assert all(calls[index][0] >= calls[index - 1][1] for index in (1, 2))


def test_a_dead_lane_falls_back_and_then_rests(project):
    providers = {"dead": scripted(project, "dead", {"error": "server", "cost_usd": 0.25}), "spare": A_DOLLAR}
    researchers(project, 2, providers, {"lanes": {"researcher": ["dead", "spare"]}}, retry=QUICK)
    ran = project.run()
    assert (ran.verdict, ran.cost_usd) == ("PROVEN", 2.75)
    assert lanes_called(project) == ["dead"] * 3 + ["spare"] * 2


def test_only_lanes_with_the_required_capabilities_are_tried(project):
    providers = {"blind": A_DOLLAR, "seeing": {**A_DOLLAR, "capabilities": ["vision"]}}
    researchers(project, 1, providers, {"lanes": {"researcher": ["blind", "seeing"]}}, requires_capabilities=["vision"])
    assert (project.run().verdict, lanes_called(project)) == ("PROVEN", ["seeing"])
    assert "requires vision" in project.cli("run", "job", "-m", "go", "--lane", "blind").stderr


def test_a_policy_routes_to_a_lane_or_to_a_dispatch_backend(project):
    researchers(project, 1, {"main": A_DOLLAR, "big": A_DOLLAR}, {"frontier_lane": "big"})
    project.run(env={"MO_ROUTING_POLICY": "frontier_only"})
    ran = project.run(env={"MO_ROUTING_POLICY": "static_hybrid", "MO_CHEAP_LANE": "queue"})
    assert (lanes_called(project), ran.text("context-r0.json"), ran.cost_usd) == (["big", "queue"], "queued", 0.5)


@pytest.mark.parametrize(
    ("policy", "words"), [("slip", '"nowhere"'), ("cheap_only", "MO_CHEAP_LANE"), ("cheap_onyl", 'mean "cheap_only"')]
)
def test_an_unknown_policy_or_lane_fails_loudly(project, policy, words):
    researchers(project, 1, {"main": A_DOLLAR})
    done = project.cli("run", "job", "-m", "go", env={"MO_ROUTING_POLICY": policy})
    assert (done.returncode, words in done.stderr) == (2, True)


def test_a_policy_is_a_plain_function_of_its_context(monkeypatch):
    monkeypatch.setenv("MO_FRONTIER_LANE", "big")
    assert POLICIES["static_hybrid"](RoutingContext("reviewer", "any", "", "job")) == "big"
