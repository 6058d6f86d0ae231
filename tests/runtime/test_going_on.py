"""Resuming with a note, from a node, with edits by hand, or on a corrected recipe."""

import signal
from pathlib import Path

from support.projects import chain, edge, node, wait_for

FIXED = "grep -q fixed app.txt || { echo still broken; exit 1; }"
APPROVE = {"reply": {"verdict": "approve"}}


def patch(text, **more):
    return {"reply": "edited", "files": {"app.txt": f"{text}\n"}, **more}


def recipe(project, check=FIXED, rounds=1, rollback=True):
    nodes = [node("researcher"), node("implementer", prompt_ref="prompts/fix.md"), node("check", "verifier")]
    nodes += [node("reviewer"), node("publisher"), *[node("rollback")] * rollback]
    edges = chain("researcher", "implementer", "check", "reviewer", "publisher")
    edges += [
        edge("check", "implementer", "retries", max_rounds=rounds),
        *[edge("check", "rollback", "escalates_to")] * rollback,
    ]
    return project.recipe(nodes, edges, {"check": check}, files={"prompts/fix.md": "Fix."})


def refuted(project, *later, **keys):
    recipe(project, **keys)
    first = {"files": {"app.txt": "one\n", "new.txt": "kept\n"}}
    project.script({"implementer": [first, patch("two"), *later], "reviewer": [APPROVE]})
    ran = project.run()
    assert ran.verdict == "REFUTED"
    return ran


def calls(project):
    return dict(project.sql("SELECT step, count(*) FROM costs GROUP BY step"))


def test_a_note_gives_one_more_round_on_the_salvaged_work(project):
    ran = refuted(project, patch("three"), patch("fixed"))
    assert project.resume(ran).ending == ran.ending
    assert project.resume(ran, "--note", "think again").ending == (1, "rolled_back", "REFUTED")
    again = project.resume(ran, "--note", "write the word fixed")
    assert again.ending == (0, "published", "PROVEN")
    assert all(words in again.text("evidence/implementer/4/prompt.md") for words in ("the word fixed", "still broken"))
    assert project.git("show", f"{again.branch}:new.txt") == "kept"
    assert calls(project) == {"researcher": 1, "implementer": 4, "reviewer": 1}


def test_a_vacuous_run_can_go_on(project):
    recipe(project, check="""grep -q fixed app.txt || echo '{"pass": null}'""")
    project.script({"implementer": [patch("one"), patch("fixed")], "reviewer": [APPROVE]})
    assert (ran := project.run()).verdict == "VACUOUS"
    assert project.resume(ran, "--note", "again").verdict == "PROVEN"


def test_edits_by_hand_are_verified_and_reviewed_without_another_implementer_call(project):
    ran = refuted(project)
    asked = project.cli("run", "--resume", ran.run_id, "--keep-edits")
    worktree = project.worktrees / ran.run_id / "main"
    assert (asked.returncode, str(worktree) in asked.stderr) == (2, True)
    assert (worktree / "app.txt").read_text() == "two\n"
    (worktree / "app.txt").write_text("fixed by hand\n")
    again = project.resume(ran, "--keep-edits")
    assert again.verdict == "PROVEN"
    assert project.git("show", f"{again.branch}:app.txt") == "fixed by hand"
    assert calls(project) == {"researcher": 1, "implementer": 2, "reviewer": 1}


def test_edits_by_hand_are_never_dropped_in_silence(project):
    ran = refuted(project, patch("fixed"), rollback=False)
    (Path(ran.worktree) / "mine.txt").write_text("precious\n")
    refused = project.cli("run", "--resume", ran.run_id, "--note", "again")
    assert (refused.returncode, "mine.txt" in refused.stderr, "--keep-edits" in refused.stderr) == (2, True, True)
    again = project.resume(ran, "--note", "again", "--discard-edits")
    assert (again.verdict, "set aside" in again.stderr) == ("PROVEN", True)
    assert ["precious" in file.read_text() for file in ran.dir.glob("evidence/displaced/*/worktree.patch")] == [True]
    assert "mine.txt" not in project.git("ls-tree", again.branch)


def test_from_a_node_undoes_its_edits_and_keeps_what_came_before(project):
    recipe(project)
    first = {"files": {"app.txt": "fixed\n", "first.txt": "x"}}
    project.script({"implementer": [first, patch("fixed again")], "reviewer": [APPROVE]})
    ran = project.run()
    again = project.resume(ran, "--from", "implementer")
    assert project.git("diff", "--name-only", "HEAD", again.branch) == "app.txt"
    assert project.git("rev-list", "--count", f"HEAD..{again.branch}") == "1"
    assert project.resume(ran, "--from", "reviewer").commit == again.commit
    assert calls(project) == {"researcher": 1, "implementer": 2, "reviewer": 3}
    assert 'did you mean "reviewer"' in project.cli("run", "--resume", "last", "--from", "reveiwer").stderr


def test_a_refresh_reuses_exactly_what_is_unchanged(project):
    ran = refuted(project, patch("anew"))
    folder = recipe(project, check="grep -q 'two\\|anew' app.txt")
    (folder / "workflow.yaml").write_text("# Every line has moved.\n" + (folder / "workflow.yaml").read_text())
    again = project.resume(ran, "--refresh")
    assert (again.verdict, calls(project)) == ("PROVEN", {"researcher": 1, "implementer": 2, "reviewer": 1})
    assert project.git("show", f"{again.branch}:app.txt") == "two"
    (folder / "prompts/fix.md").write_text("Fix it better.")
    again = project.resume(ran, "--refresh")
    assert (again.verdict, calls(project)) == ("PROVEN", {"researcher": 1, "implementer": 3, "reviewer": 2})
    assert project.git("diff", "--name-only", "HEAD", again.branch) == "app.txt"
    assert project.resume(ran, "--from", "accept").verdict == "PROVEN"
    assert again.text("evidence/accept/3/check.stdout") == "", "accept ran its chain again"


def test_the_breaker_stops_a_loop_that_repeats_one_failure(project):
    recipe(project, rounds=20)
    project.script({"implementer": [patch(f"try {number}") for number in range(20)]})
    ran = project.run()
    assert (ran.verdict, ran.attempts["implementer"]) == ("REFUTED", 4)
    assert "in the same way" in ran.cause["no_progress"]


def test_the_breaker_stops_a_loop_that_goes_in_circles(project):
    recipe(project, check="cat app.txt; exit 1", rounds=20)
    project.script({"implementer": [patch("a"), patch("b")] * 10})
    assert project.run().attempts["implementer"] == 3


def test_ctrl_c_stops_cleanly_and_one_process_drives_a_run(project):
    recipe(project)
    project.script({"implementer": [patch("fixed")], "reviewer": [{**APPROVE, "seconds": 60}]})
    with project.spawn("run", "job", "-m", "go") as process:
        wait_for(lambda: "start reviewer" in process.stderr.readline())
        assert "another process" in project.cli("run", "--resume", "last").stderr
        process.send_signal(signal.SIGINT)
        assert (process.wait(10), "mini-ork run --resume" in process.stdout.read()) == (130, True)
    assert project.sql("SELECT status FROM task_runs") == [("interrupted",)]
    project.script({"reviewer": [APPROVE]})
    assert (project.resume("last").verdict, calls(project)["implementer"]) == ("PROVEN", 1)
