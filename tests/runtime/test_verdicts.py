"""From a recipe to its verdict, through the command line."""

import json
import stat

import pytest

from support.projects import chain, edge, node

FIXED = "grep -q fixed app.txt || { echo still broken; exit 1; }"
APPROVE = {"reply": {"verdict": "approve"}}
VETO = {"reply": {"verdict": "request_changes", "findings": ["name it better"]}}


def patch(text, **more):
    return {"reply": "edited", "files": {"app.txt": f"{text}\n"}, **more}


def fix_recipe(project, check=FIXED, more_edges=(), **keys):
    nodes = [node("implementer"), node("check", "verifier"), node("reviewer"), node("publisher"), node("rollback")]
    edges = [*chain("implementer", "check", "reviewer", "publisher"), *more_edges]
    edges += [edge(name, "rollback", "escalates_to") for name in ("check", "reviewer")]
    keys["contract"] = {"expected_artifact": "patch", **keys.get("contract", {})}
    return project.recipe(nodes, edges, {"check": check}, **keys)


def test_a_revise_round_ends_in_one_commit_of_the_verified_tree(project):
    fix_recipe(project, check=f"echo litter > litter.txt; {FIXED}")
    project.script(
        {"implementer": [patch("wrong", cost_usd=0.25), patch("fixed", cost_usd=0.5)], "reviewer": [APPROVE]}
    )
    head = project.git("rev-parse", "HEAD")
    ran = project.run()
    assert ran.ending == (0, "published", "PROVEN")
    assert ran.attempts == {"implementer": 2, "check": 2, "reviewer": 1, "publisher": 1, "rollback": 0}
    assert ran.cost_usd == 0.75
    assert project.git("diff", "--name-only", head, ran.branch) == "app.txt"
    assert project.git("show", f"{ran.branch}:app.txt") == "fixed"
    assert project.git("rev-parse", f"{ran.branch}~1", "HEAD").split() == [head, head]
    assert (project.path / "app.txt").read_text() == "broken\n"
    assert "still broken" in ran.text("evidence/implementer/2/prompt.md")
    assert "+fixed" in ran.text("evidence/reviewer/1/prompt.md")
    assert json.loads(ran.text("verdict.json"))["verifiers"] == ran.verifiers
    assert "+fixed" in (project.home / "artifacts" / ran.run_id / "job/artifact.patch").read_text()
    assert project.sql("SELECT id, status, verdict FROM task_runs") == [(ran.run_id, "published", "PROVEN")]
    assert not (ran.dir / "evidence/accept/1/check.stdout").exists(), "the node's result on the same artifact is reused"
    assert not list(project.worktrees.iterdir())


def test_history_is_for_its_owner_and_stays_out_of_git(project):
    project.recipe([node("researcher")])
    project.script({})
    project.run()
    for name in ("state.db", "runs", "records", "plans"):
        assert not stat.S_IMODE((project.home / name).stat().st_mode) & 0o077
    untracked = project.git("status", "--porcelain", "--untracked-files=all", ".mini-ork").splitlines()
    assert all("/config/" in line for line in untracked)


def test_spent_rounds_roll_back_and_save_the_work(project):
    fix_recipe(project)
    project.script({"implementer": [patch("one"), patch("two"), patch("three"), patch("fixed")]})
    ran = project.run()
    assert ran.ending == (1, "rolled_back", "REFUTED")
    assert (ran.attempts["implementer"], ran.branch, ran.results) == (3, None, {"check": "fail"})
    assert project.git("branch", "--list", "mini-ork/*") == ""
    project.git("apply", str(ran.dir / "salvage.patch"))
    assert (project.path / "app.txt").read_text() == "three\n"


def test_a_round_that_changes_nothing_leaves_no_round(project):
    fix_recipe(project, more_edges=[edge("check", "implementer", "retries", max_rounds=9)])
    project.script({"implementer": [patch("wrong")]})
    assert project.run().attempts["implementer"] == 2


@pytest.mark.parametrize(
    ("policy", "ending"), [("rollback", (1, "rolled_back", "REFUTED")), ("escalate", (4, "escalated", "REFUTED"))]
)
def test_the_other_policies_spend_no_round(project, policy, ending):
    fix_recipe(project, contract={"failure_policy": policy, "rollback_policy": "rollback"})
    project.script({"implementer": [patch("wrong"), patch("fixed")]})
    ran = project.run()
    assert (ran.ending, ran.attempts["implementer"]) == (ending, 1)
    assert project.sql("SELECT kind, status FROM inbox") == [("escalation", "open")] * (policy == "escalate")


def test_a_reviewer_can_veto_and_cannot_prove(project):
    fix_recipe(project, """echo '{"verdict": "vacuous"}'""", [edge("reviewer", "implementer", "retries")])
    project.script({"implementer": [patch("a"), patch("b")], "reviewer": [VETO, APPROVE]})
    ran = project.run()
    assert (ran.ending, ran.branch) == ((3, "vacuous", "VACUOUS"), None)
    assert "name it better" in ran.text("evidence/implementer/2/prompt.md")
    assert "allow_vacuous" in ran.cause["detail"]


@pytest.mark.parametrize(
    ("check", "review", "reason"),
    [
        ("no-such-linter", APPROVE, "check"),
        (FIXED, "Looks fine to me!", "reviewer"),
        (FIXED, {"error": "auth"}, "reviewer"),
    ],
)
def test_trouble_keeps_the_work_and_spends_no_round(project, check, review, reason):
    fix_recipe(project, check=check)
    project.script({"implementer": [patch("fixed")], "reviewer": [review]})
    ran = project.run()
    assert (ran.ending, ran.cause["step"]) == ((3, "unverified", "UNVERIFIED"), reason)
    assert (ran.attempts["implementer"], ran.attempts["rollback"]) == (1, 0)
    assert (project.worktrees / ran.run_id / "main/app.txt").read_text() == "fixed\n"


def test_a_resume_pays_only_for_what_is_missing_and_keeps_to_its_recipe(project):
    recipe = fix_recipe(project)
    project.script({"implementer": [patch("fixed", cost_usd=1)], "reviewer": ["unreadable"]})
    ran = project.run()
    project.script({"implementer": [patch("sabotage", cost_usd=1)], "reviewer": [APPROVE]})
    (recipe / "prompts/any.md").write_text("A later prompt.")
    (recipe / "workflow.yaml").write_text("nonsense")
    again = project.resume(ran)
    assert (again.ending, again.cost_usd) == ((0, "published", "PROVEN"), 1)
    assert "Do your part" in again.text("evidence/reviewer/1/prompt.md")
    assert project.resume(ran).commit == again.commit


def test_the_chain_stops_at_its_first_failure(project):
    verifiers = {"first": "true", "second": "exit 1", "third": 'touch "$MINI_ORK_RUN_DIR/ran"'}
    project.recipe([node("researcher")], verifiers=verifiers, workflow={"max_self_correction_iterations": 0})
    project.script({})
    ran = project.run()
    assert ran.ending == (1, "failed", "REFUTED")
    assert list(ran.results.items()) == [("first", "pass"), ("second", "fail"), ("third", "skipped")]
    assert not (ran.dir / "ran").exists()


def test_an_edit_after_the_verifier_node_is_verified_again(project):
    nodes = [
        node("implementer"),
        node("check", "verifier"),
        node("spoil", "command", run="echo bad > app.txt", edits=True),
    ]
    project.recipe([*nodes, node("publisher")], chain("implementer", "check", "spoil", "publisher"), {"check": FIXED})
    project.script({"implementer": [patch("fixed")]})
    ran = project.run()
    assert (ran.verdict, ran.branch) == ("REFUTED", None)


def test_the_scope_gate_sends_a_stray_edit_back(project):
    fix_recipe(project, task_class={"default_gates": ["scope_gate"]})
    stray = {"reply": "edited", "files": {"app.txt": "fixed\n", "secret/other.txt": "x"}}
    project.script({"implementer": [stray, {"files": {"secret/other.txt": False}}], "reviewer": [APPROVE]})
    ran = project.run(kickoff="---\nscope: ['app.*']\n---\nFix it")
    assert ran.verdict == "PROVEN"
    assert "secret/other.txt" in ran.text("evidence/implementer/2/prompt.md")
    assert project.sql("SELECT result FROM gate_results ORDER BY id") == [("fail",), ("pass",)]


def test_the_budget_gate_blocks_before_the_next_call(project):
    fix_recipe(project, task_class={"default_gates": ["budget_gate"], "budget_cap_usd": 1})
    project.script({"implementer": [patch("fixed", cost_usd=1.5)], "reviewer": [APPROVE]})
    ran = project.run()
    assert (ran.ending, ran.cause["blame"]) == ((4, "blocked", None), "budget")
    assert project.sql("SELECT step FROM costs") == [("implementer",)]
    assert project.sql("SELECT kind FROM inbox WHERE status = 'open'") == [("budget",)]


def test_uncommitted_changes_are_the_base_and_are_named(project):
    fix_recipe(project, check=f"grep -q mine notes.txt && {FIXED}")
    project.script({"implementer": [patch("fixed")], "reviewer": [APPROVE]})
    project.write("notes.txt", "mine\n")
    project.git("add", "notes.txt")
    ran = project.run()
    assert ran.verdict == "PROVEN"
    assert "took your uncommitted changes to notes.txt" in ran.stderr
    assert project.git("diff", "--name-only", f"{ran.branch}~1", ran.branch) == "app.txt"


def test_setup_runs_once_and_its_files_are_there_for_the_verifiers(project):
    project.write(".gitignore", "tools/\n")
    project.git("add", ".gitignore")
    project.write(".mini-ork/config/project.yaml", {"setup": "mkdir tools && echo x >> tools/count"})
    fix_recipe(project, check=f'test "$(cat tools/count)" = x && {FIXED}')
    project.script({"implementer": [patch("wrong"), patch("fixed")], "reviewer": [APPROVE]})
    assert project.run().verdict == "PROVEN"


def test_a_reviewer_of_a_commands_edits_keeps_its_veto(project):
    nodes = [node("format", "command", run="echo fixed > app.txt", edits=True), node("reviewer"), node("publisher")]
    project.recipe(nodes, chain("format", "reviewer", "publisher"), contract={"expected_artifact": "patch"})
    project.script({"reviewer": [VETO]})
    assert project.run(cwd=project.path / "recipes").ending == (1, "failed", "REFUTED")


def test_no_round_goes_to_a_node_that_a_condition_skipped(project):
    skip = edge("researcher", "implementer", condition={"pointer": "/go", "match": {"const": True}})
    project.recipe([node("researcher"), node("implementer")], [skip], {"check": FIXED})
    project.script({"researcher": [{"reply": {"go": False}}], "implementer": [patch("fixed")]})
    ran = project.run()
    assert (ran.verdict, ran.attempts["implementer"]) == ("REFUTED", 0)
