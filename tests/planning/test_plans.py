import json

import pytest

from mini_ork.planning.form import Form
from mini_ork.planning.validation import complaints, read_plan
from support.delivering import commit
from support.projects import Ran, chain, node

PLAN = {"objective": "Mend it", "steps": [{"id": "a", "description": "Edit"}]}
CYCLE = {"objective": "o", "steps": [{"id": "a", "depends_on": ["b"]}, {"id": "b", "depends_on": ["a"]}]}
MEND = {"files": {"app.txt": "fixed\n"}}


def job(project, plan, work=(MEND,), **more):
    project.recipe([node("planner"), node("implementer")], chain("planner", "implementer"), **more)
    project.script({"planner": [{"reply": plan}], "implementer": list(work)})


def asked(ran):
    return len(list(ran.dir.glob("evidence/planner/*/prompt*.md")))


@pytest.mark.parametrize(
    "reply",
    [
        'Sure {ok}:\n```json\n{"objective": "a // b,]", // why\n "steps": ["s",],}\n```',
        "{'Goal': 'a // b,]', 'steps': 's'}",
        '<think>{"objective": "no"}</think>{"plan": {"objective": "a // b,]", "steps": ["s"]}}',
        "objective: a // b,]\nsteps:\n  - s\n",
    ],
)
def test_a_reply_with_one_reading_is_mended(reply):
    assert read_plan(reply, Form()) == {"objective": "a // b,]", "steps": ["s"]}


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (json.dumps(PLAN)[:-2], "one whole JSON object"),
        (f"{json.dumps(PLAN)} or {json.dumps(CYCLE)}", "one whole JSON object"),
        (json.dumps(CYCLE), "a -> b -> a"),
        ('{"objective": "o", "steps": [{"id": 1, "deps": 2}]}', 'no step has the id "2"'),
        ('{"objective": "\\ud800", "steps": [{"id": 1}, {"id": "1"}]}', "two steps"),
        ('{"objective": "o"}', "steps"),
    ],
)
def test_nothing_is_guessed(reply, fault):
    assert fault in " ".join(complaints(read_plan(reply, Form()), Form()))


def test_a_poor_plan_is_asked_for_once_more_and_loses_no_run(project):
    job(project, {**CYCLE, "checks": [{"run": "false"}]})
    ran = project.run()
    assert (ran.verdict, ran.nodes["planner"]["finish_reason"], asked(ran)) == ("PROVEN", "poor_plan", 2)
    assert "wait for each other" in ran.text("evidence/planner/1/prompt-2.md")


def test_a_form_of_the_recipes_own_is_kept_as_written(project):
    own = {"goal": "g", "lenses": ["x"], "risks": "few"}
    job(project, own, files={"prompts/any.md": 'Give "goal" and "lenses".'})
    ran = project.run()
    assert (ran.verdict, asked(ran), json.loads(ran.text("plan.json"))) == ("PROVEN", 1, own)


def test_a_partitioned_node_follows_the_dependencies_and_needs_them_sound(project):
    each = node("each", "command", run="echo $MINI_ORK_ITEM >> log", edits=True)
    each |= {"dispatch_mode": "partitioned", "partition_key": "id"}
    project.recipe([node("planner"), each], chain("planner", "each"), {"check": 'test "$(xargs < log)" = "b a"'})
    project.script({"planner": [{"reply": CYCLE}]})
    stopped = project.run()
    assert (stopped.verdict, stopped.cause["reason"]) == ("UNVERIFIED", "unusable_plan")
    project.script({"planner": [{"reply": {**CYCLE, "steps": [CYCLE["steps"][0], {"id": "b"}]}}]})
    assert project.resume(stopped).verdict == "PROVEN"


def test_a_check_fails_the_work_and_its_words_reach_the_next_round(project):
    checks = [{"run": 'test -n "$MINI_ORK_SANDBOX" && test -s "$MINI_ORK_PLAN_PATH" && echo x > app.txt'}]
    job(project, {**PLAN, "checks": [*checks, {"command": "grep -q fixed app.txt"}]}, [{"files": {"b": "1"}}, MEND])
    ran = project.run()
    assert (ran.verdict, ran.attempts["implementer"]) == ("PROVEN", 2)
    assert "grep -q fixed" in ran.text("evidence/implementer/2/prompt.md").partition("from plan checks")[2]
    assert [note.split(":")[0] for note in ran.notes] == ["plan check 1 passed", "plan check 2 passed"]


SLIP = {**PLAN, "checks": [{"run": "grep -q Fixed app.txt"}]}


@pytest.mark.parametrize(("retries", "rounds"), [(5, 2), (0, 1)])
def test_a_wrong_check_waits_for_a_person_who_can_set_it_aside_for_good(project, retries, rounds):
    work = [{"files": {"app.txt": f"fixed {n}\n"}} for n in range(3)]
    job(project, SLIP, work, workflow={"max_self_correction_iterations": retries})
    ran = project.run()
    assert (ran.ending, ran.attempts["implementer"]) == ((4, "blocked", None), rounds)
    assert project.resume(ran).inbox == [1] and "grep -q Fixed" in project.cli("inbox", "show", 1).stdout
    project.cli("inbox", "approve", 1)
    ran = project.resume(ran)
    assert (ran.verdict, ran.attempts["implementer"]) == ("PROVEN", rounds) and "set it aside" in ran.notes[0]
    commit(project, other="moved on\n")
    merged = project.cli("publish", ran.run_id, "--merge")
    assert merged.returncode == 0 and "checked on" in merged.stderr, merged


def test_a_check_that_a_person_upholds_fails_the_work(project):
    job(project, SLIP, workflow={"max_self_correction_iterations": 0})
    ran = project.run()
    project.cli("inbox", "reject", 1, "--note", "The capital matters")
    ran = project.resume(ran)
    assert ran.verdict == "REFUTED" and "The capital matters" in ran.cause["detail"]


def test_a_check_does_not_end_a_run_whose_next_round_the_breaker_would_refuse(project):
    nodes = [node("planner"), node("implementer"), node("reviewer")]
    project.recipe(nodes, chain("planner", "implementer", "reviewer"))
    reviews = [{"reply": {"verdict": verdict}} for verdict in ("fail", "pass")]
    project.script({"planner": [{"reply": SLIP}], "implementer": [MEND], "reviewer": reviews})
    ran = project.run()
    assert (ran.status, ran.attempts["implementer"], ran.cause["no_progress"]) == ("blocked", 2, None)


@pytest.mark.parametrize(("verifiers", "verdict"), [({}, "VACUOUS"), ({"check": "false"}, "REFUTED")])
def test_a_check_never_makes_a_pass(project, verifiers, verdict):
    job(project, {**PLAN, "checks": [{"run": "true"}], "success_verifiers": []}, verifiers=verifiers)
    assert project.run().verdict == verdict


def test_checks_that_cannot_run_refute_nothing(project):
    lines = ["no-such-tool", "make sure that it works", "python3 -m nowhere", "grep x gone.txt", "echo (", "sh no.sh"]
    job(project, {**PLAN, "checks": ["false", *({"run": line} for line in lines)]})
    ran = project.run()
    assert ran.verdict == "PROVEN" and ["does not count" in note for note in ran.notes] == [True] * 7


def test_no_check_runs_without_a_sandbox(project, tmp_path):
    job(project, {**PLAN, "checks": [{"run": f"touch {tmp_path}/ran"}]})
    assert "no sandbox" in project.run("--sandbox", "none").notes[0] and not (tmp_path / "ran").exists()


def test_plan_then_edit_then_run_and_resume(project):
    nodes = [node("aside", "researcher"), node("planner"), node("implementer")]
    project.recipe(nodes, chain("planner", "implementer"))
    project.script({"planner": [{"reply": PLAN}], "implementer": [{"error": "auth"}]})
    planned = Ran(project.cli("plan", "job", "-m", "Mend the app", "-o", "p.json", "--json"))
    assert (planned.code, planned.attempts) == (0, {"aside": 0, "planner": 1, "implementer": 0})
    assert len(project.git("worktree", "list").splitlines()) == 1
    hint = json.loads(project.cli("recover", planned.run_id, "--json").stdout)
    assert (hint["status"], hint["apply"]) == ("planned", ["--resume", planned.run_id])
    assert project.sql("SELECT 1 FROM lane_trials") == []
    assert "exists" in project.cli("plan", "job", "-m", "Again", "-o", "p.json").stderr

    file = project.write("p.json", {**planned.plan, "objective": "By hand"})
    stopped = Ran(project.cli("run", "--plan", file, "--json"))
    file.unlink()
    project.script({"planner": [{"error": "auth"}], "implementer": [MEND]})
    ran = project.resume(stopped, "--from", "planner")
    assert (stopped.verdict, ran.verdict, asked(ran), ran.text("kickoff.md")) == (
        "UNVERIFIED",
        "PROVEN",
        0,
        "Mend the app",
    )
    assert "By hand" in ran.text("evidence/implementer/2/prompt.md")
    assert project.resume(planned).verdict == "PROVEN"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"objective": "o",\n "steps": [{"id": "a", "depends_on": ["z"]}]}', "p.json:2:39: error[unknown-step]"),
        ('{"objective": "o",\n\t"steps": ["s"],\n "chekcs": []}', "p.json:3:2: error[unknown-key]"),
        ('{"objective": "o",\n "steps": 3}', "p.json:2:11"),
        ('{"objective": "o"\n "steps": []}', "p.json:"),
        ("[]", "p.json:1:1"),
    ],
)
def test_a_bad_plan_file_is_refused_at_its_place(project, text, said):
    job(project, PLAN)
    (project.path / "p.json").write_text(text)
    refused = project.cli("run", "job", "-m", "Mend", "--plan", "p.json")
    assert refused.returncode == 2 and said in refused.stderr and not (project.home / "state.db").exists()


def test_a_check_finds_the_projects_own_programs(project):
    program = "node_modules/.bin/own-check"
    setup = f"mkdir -p node_modules/.bin && printf '#!/bin/sh\\nexit 0\\n' > {program} && chmod +x {program}"
    project.write(".git/info/exclude", "node_modules\n")
    project.write(".mini-ork/config/project.yaml", {"setup": setup})
    job(project, {**PLAN, "checks": [{"run": "own-check"}]})
    assert project.run().verdict == "PROVEN"
    assert project.sql("SELECT 1 FROM gate_results WHERE detail = 'plan check 1 passed: own-check'")
