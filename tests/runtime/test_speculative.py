"""Copies of a node, of which one is kept."""

from support.projects import chain, node, wait_for

FIXED = 'grep -q fixed app.txt || { echo "it says $(cat app.txt)"; exit 1; }'


def attempt(text, **more):
    return {"reply": text, "files": {"app.txt": f"{text}\n", f"{text}.txt": "x"}, "cost_usd": 1, **more}


def race(project, copies):
    nodes = [node("work", "implementer", dispatch_mode="speculative", copies=copies), node("check", "verifier")]
    project.recipe([*nodes, node("publisher")], chain("work", "check", "publisher"), {"check": FIXED})


def test_the_first_to_pass_is_kept_and_the_rest_are_stopped_and_charged(project):
    race(project, 3)
    slow = attempt("slow", seconds=60)
    project.script({"work[1]": attempt("wrong"), "work[2]": attempt("fixed", seconds=0.7), "work[3]": slow})
    ran = project.run()
    assert ran.ending == (0, "published", "PROVEN"), ran
    assert project.git("diff", "--name-only", "HEAD", ran.branch).split() == ["app.txt", "fixed.txt"]
    assert ran.text("implementer-summary.json") == "fixed"
    assert project.sql("SELECT failure FROM costs ORDER BY id") == [(None,), (None,), ("interrupted",)]
    assert ran.cost_usd >= 2


def test_with_no_winner_the_next_round_starts_from_the_best(project):
    nodes = [node("work", "implementer", dispatch_mode="speculative"), node("publisher")]
    edges = [*chain("work", "publisher"), {"from": "work", "to": "work", "edge_type": "retries"}]
    project.recipe(nodes, edges, {"near": "test -f near.txt", "check": FIXED})
    project.script({"work[1]": [attempt("far"), attempt("fixed")], "work[2]": attempt("near")})
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    assert project.git("diff", "--name-only", "HEAD", ran.branch).split() == ["app.txt", "fixed.txt", "near.txt"]
    assert "it says near" in ran.text("evidence/work/2.1/prompt.md")


def test_copies_that_write_are_judged_on_their_own_outputs(project):
    work = node("work", "researcher", dispatch_mode="speculative", outputs=[{"name": "text", "path": "text.md"}])
    project.recipe([work], verifiers={"check": 'grep -q good "$MINI_ORK_RUN_DIR/text.md"'})
    project.script({"work[1]": "bad", "work[2]": {"reply": "good", "seconds": 0.2}})
    ran = project.run()
    assert (ran.verdict, ran.text("text.md")) == ("PROVEN", "good")


def test_a_killed_race_keeps_the_copies_that_had_answered(project):
    race(project, 2)
    project.script({"work[1]": attempt("wrong"), "work[2]": attempt("other", seconds=60)})
    process = project.spawn("run", "job", "-m", "Go")
    wait_for(lambda: list(project.home.glob("runs/*/evidence/work/1.1/check.stdout")))
    process.kill()
    process.communicate()
    project.script({"work[1]": [{"error": "auth"}, attempt("wrong")], "work[2]": attempt("other")})
    ran = project.resume("last")
    assert ran.verdict == "REFUTED", ran
    assert "it says wrong" in ran.cause["detail"]
    assert "it says other" in ran.cause["detail"]
    assert "+wrong" in ran.text("artifact.patch")
    assert project.sql("SELECT count(*) FROM costs WHERE failure IS NULL AND round = 1") == [(2,)]
