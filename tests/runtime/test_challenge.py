"""The challenge in a run: its lane, counter-examples in later rounds, and disputes."""

import json

import pytest

from mini_ork import resources
from mini_ork.context import RunContext
from mini_ork.runtime.options import Options
from mini_ork.runtime.preflight import Bindings
from mini_ork.runtime.recipe_modules import load_plan
from support.delivering import description
from support.lanes import configure
from support.model_server import ModelServer, Reply, call
from support.projects import Project, Ran, chain, node, wait_for

TASK = "clamp must keep a value between 0 and 10"
BUGGY, HALF, RIGHT = (f"def clamp(x):\n    return {body}\n" for body in ("x", "min(x, 10)", "max(0, min(x, 10))"))
APPROVE = '{"verdict": "approve", "findings": []}'
LOW = "test_low.py"


def unit_test(given, wanted):
    head = "import unittest\n\nimport limits\n\n\nclass Case(unittest.TestCase):\n"
    return f"{head}    def test_it(self):\n        self.assertEqual(limits.clamp({given}), {wanted})\n"


def hand_in(*files):
    given = [{"path": path, "content": text, "kind": kind, "rests_on": TASK} for path, text, kind in files]
    return call("hand_in", files=given)


def write(path, content):
    return call("write", path=path, content=content)


NEIGHBOUR = ("test_five.py", unit_test(5, 5), "neighbour")
OBJECTS = [hand_in((LOW, unit_test(-1, 0), "bug"), ("test_big.py", unit_test(50, 10), "bug"), NEIGHBOUR), "Done."]
CONTENT = [hand_in(("test_far.py", unit_test(99, 10), "bug"), NEIGHBOUR)]
HIGH = write("test_high.py", unit_test(11, 10))
FIRST_TRY = [HIGH, write("limits.py", HALF), "Done."]
REMOVE = call("run", command=f"rm {LOW}")
DISPUTES = [REMOVE, f"**DISPUTE** `{LOW}`: negative values never occur."]


class Team:
    """A project whose implementer, reviewer and challenger each have a server."""

    def __init__(self, project, worker, critic):
        self.project, self.worker, self.critic = project, worker, critic
        self.challenges, self.reviews = [], []
        critic.replies = [self._criticise]

    def _criticise(self, request):
        if "hand_in" in request.tools:
            return self.challenges.pop(0)
        self.reviews.append(json.dumps(request.body))
        return APPROVE

    def arguments(self, recipe="code-fix", header=""):
        return "run", recipe, self.project.write("../kickoff.md", f"{header}# Clamp\n\n{TASK}.\n"), "--json"

    def run(self, work, challenges, *given):
        self.worker.replies, self.challenges = work, list(challenges)
        return Ran(self.project.cli(*self.arguments(*given)))

    def changed(self, ran):
        return self.project.git("diff", "--name-only", "HEAD", result_of(ran)["branch"]).split()

    def answer(self, word, ran, *more):
        return Ran(self.project.cli("inbox", word, *ran.inbox, *more, "--resume", "--json"))


def lane(server, **settings):
    return {"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"input": 1, "output": 1}, **settings}


def result_of(ran):
    return json.loads(ran.text("verdict.json"))


@pytest.fixture
def team(tmp_path):
    project = Project(tmp_path / "limits", {"limits.py": BUGGY, "test_limits.py": unit_test(3, 3)})
    plan = json.dumps({"objective": "Clamp", "steps": ["Edit limits.py"], "verifier_contract": {"checks": []}})
    with ModelServer() as worker, ModelServer() as critic, ModelServer(plan) as planner:
        providers = {"idle": lane(planner), "a": lane(worker), "b": lane(critic), "c": lane(planner)}
        agents = {"default_lane": "a", "lanes": {"planner": "c", "reviewer": "b"}}
        configure(project.path, providers={"providers": providers}, agents=agents)
        yield Team(project, worker, critic)


def test_a_counter_example_joins_the_patch_and_is_mended(team):
    ran = team.run([*FIRST_TRY, write("limits.py", RIGHT), "Done."], OBJECTS + CONTENT)
    assert (ran.verdict, ran.attempts["challenge"]) == ("PROVEN", 2), ran
    told = team.worker.requests[3]
    assert "+        self.assertEqual(limits.clamp(-1), 0)" in told.prompt and "DISPUTE" in told.prompt
    assert any(each["role"] == "assistant" for each in told.body["messages"])
    result = result_of(ran)
    assert team.changed(ran) == ["limits.py", "test_high.py", LOW]
    assert result["challenge"]["lane"] == "b"
    assert {each["finding"] for each in result["challenge"]["findings"]} == {"relation", "differential"}
    assert r"- test\_far.Case.test\_it: red without the change" in description(team.project, ran)
    assert f"Mended: {LOW}" in " ".join(team.project.cli("show", ran.run_id).stdout.split())


def test_the_engine_keeps_its_own_copy_and_asks_no_model_until_it_passes(team):
    ran = team.run([*FIRST_TRY, write(LOW, unit_test(-1, -1)), "Done.", REMOVE, "Done."], OBJECTS)
    assert (ran.verdict, ran.cause["reason"], ran.attempts["challenge"]) == ("REFUTED", "counter_example", 3), ran


def test_an_approved_dispute_dismisses_it(team):
    ran = team.run([*FIRST_TRY, *DISPUTES], OBJECTS)
    assert (ran.code, ran.cause["reason"]) == (4, "disputed"), ran
    assert LOW not in team.reviews[-1]
    shown = " ".join(team.project.cli("inbox", "show", *ran.inbox).stdout.split())
    assert all(each in shown for each in ("negative values never occur", TASK, "-1 != 0", "class Case")), shown
    done = team.answer("approve", ran)
    assert done.verdict == "PROVEN", done
    assert f"Dismissed by a person: {LOW}" in result_of(done)["challenge"]["summary"]


def test_a_rejected_dispute_sends_the_same_work_back(team):
    ran = team.run([*FIRST_TRY, *DISPUTES, write("limits.py", RIGHT), "Done."], OBJECTS + CONTENT)
    done = team.answer("reject", ran, "--note", "They do occur.")
    assert (done.verdict, done.attempts["implementer"]) == ("PROVEN", 3), done
    assert "They do occur." in team.worker.requests[5].prompt and LOW in team.changed(done)


def test_a_resume_does_not_bring_back_a_disputed_file(team):
    team.worker.replies, team.challenges = [*FIRST_TRY, REMOVE, Reply("wait", stop="hang"), DISPUTES[1]], list(OBJECTS)
    with team.project.spawn(*team.arguments()) as process:
        wait_for(lambda: len(team.worker.requests) == 5)
        process.kill()
    assert team.project.resume("last").cause["reason"] == "disputed"


def test_a_file_outside_the_scope_is_quoted_and_still_binds(team):
    header = "---\nscope: [limits.py, test_high.py]\n---\n"
    ran = team.run([*FIRST_TRY, write("limits.py", RIGHT), "Done."], OBJECTS + CONTENT, "code-fix", header)
    assert (ran.verdict, ran.attempts["implementer"]) == ("PROVEN", 2), ran
    assert "clamp(-1)" in team.worker.requests[3].prompt and LOW not in team.changed(ran)


def test_it_joins_locked_tests_through_delivery(team):
    work = [HIGH, "Done.", write("limits.py", HALF), "Done.", write("limits.py", RIGHT), "Done."]
    ran, project = team.run(work, OBJECTS + CONTENT, "feature"), team.project
    assert ran.verdict == "PROVEN", ran
    project.git("add", project.write("later.txt", "A newer base.\n"))
    project.git("commit", "-qm", "Move on")
    merged = project.cli("publish", ran.run_id, "--merge")
    assert merged.returncode == 0 and (project.path / LOW).exists(), merged


def test_the_same_answer_and_patch_do_not_trip_the_breaker(team):
    again = DISPUTES[1]
    ran = team.run([*FIRST_TRY[:2], again, REMOVE, again, write("limits.py", RIGHT), "Done."], OBJECTS + CONTENT)
    assert team.answer("reject", ran, "--note", "No.").verdict == "PROVEN"


def test_with_no_tools_the_result_says_that_the_work_was_not_challenged(project):
    nodes = [node("implementer"), node("challenge", "verifier", verifier_ref="challenge"), node("check", "verifier")]
    project.recipe(nodes, chain("implementer", "challenge", "check"), {"check": "true"})
    project.script({"implementer": [{"reply": "Done.", "files": {"app.txt": "fixed"}}]})
    ran = project.run()
    assert (ran.verdict, result_of(ran)["challenge"]["lane"]) == ("PROVEN", None), ran
    assert "not challenged" in project.cli("show", ran.run_id).stdout


@pytest.mark.parametrize(
    ("agents", "named", "chosen"),
    [
        ({"default_lane": "a"}, None, ["a"]),
        ({"default_lane": "a", "lanes": {"planner": "c", "reviewer": "b"}}, None, ["b"]),
        ({"default_lane": "a", "lanes": {"reviewer": "plain", "x": "unpriced", "y": "keyless", "z": "c"}}, None, ["c"]),
        ({"default_lane": "a", "lanes": {"reviewer": "b", "challenger": "a"}}, None, ["a"]),
        ({"default_lane": "a", "lanes": {"challenger": "b"}}, "c", ["c"]),
        ({"lanes": {"planner": "plain", "worker": "plain", "reviewer": "plain"}}, None, []),
    ],
)
def test_the_lane(tmp_path, agents, named, chosen):
    usual = {"kind": "openai-chat", "base_url": "http://127.0.0.1:1/v1", "model": "m"}
    priced = {**usual, "price": {"input": 1, "output": 1}}
    odd = {"plain": {**priced, "tools": False}, "unpriced": usual, "keyless": {**priced, "api_key_env": "NO_SUCH_KEY"}}
    home = configure(tmp_path, providers={"providers": {**dict.fromkeys("abc", priced), **odd}}, agents=agents)
    recipe = resources.RECIPES / "code-fix"
    bindings = Bindings(
        load_plan(recipe / "run.py"),
        recipe,
        RunContext(resources.ROOT, home, home / "state.db"),
        None,
        Options(),
        "code-fix",
    )
    assert [spec.name for spec in bindings.challengers(named)] == chosen


def test_the_nodes_model_lane_is_asked(team):
    nodes = [node("implementer"), node("doubt", "verifier", verifier_ref="challenge", model_lane="c")]
    contract = {"expected_artifact": "patch", "success_verifiers": ["test"]}
    team.project.recipe(nodes, chain("implementer", "doubt"), {}, contract=contract)
    ran = team.run(FIRST_TRY, [], "job")
    assert (ran.verdict, result_of(ran)["challenge"]["lane"]) == ("PROVEN", "c"), ran
