"""Lessons, from one run to the prompts of the next, through the real command line."""

import json
import os
from pathlib import Path

import pytest

from mini_ork.config.kickoff import Kickoff
from mini_ork.learning.gradients import signature_of
from mini_ork.learning.lessons import MOST_CHARACTERS, alike_in_own_words
from mini_ork.operations.run import plan_for
from mini_ork.runtime import Options, execute
from mini_ork.runtime.prompts import LESSONS
from support.projects import chain, edge, node

TASK = "Invoice totals round half a cent down. Make the invoice total round half up."
SIMILAR = "The invoice total for refunds is rounded down at half a cent; it should round half up."
UNRELATED = "Make the login page remember the user's language."
CHECK = "grep -q HALF_UP app.txt || { echo 'AssertionError: total was 2.67'; exit 1; }"
PROVEN = (0, "published", "PROVEN")


def patch(text):
    return {"reply": "edited", "files": {"app.txt": f"{text}\n"}}


WRONG, RIGHT = patch("round(total)"), patch("quantize(total, HALF_UP)")


def recipe(project, check=CHECK, more=(), edges=(), **keys):
    nodes = [node("implementer"), node("check", "verifier"), node("reviewer"), node("publisher"), *more]
    loop = edge("check", "implementer", "retries", max_rounds=1)
    project.recipe(
        nodes, [*chain("implementer", "check", "reviewer", "publisher"), loop, *edges], {"check": check}, **keys
    )


def answers(project, *patches, **others):
    project.script({"implementer": list(patches), "reviewer": [{"reply": {"verdict": "approve"}}], **others})


def run(project, *patches, task=TASK, **others):
    answers(project, *patches, **others)
    return project.run(kickoff=task)


def taught(project):
    recipe(project)
    ran = run(project, WRONG, RIGHT)
    assert ran.ending == PROVEN
    return ran


def prompt(ran, name="implementer", round=1):
    return ran.text(f"evidence/{name}/{round}/prompt.md")


def lessons(project, *args):
    done = project.cli("lessons", *args, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def learned(project):
    return repr([project.sql(f"SELECT * FROM {table}") for table in ("gradients", "lessons", "memories")])


def test_a_failure_and_its_fix_reach_a_similar_run_and_not_an_unrelated_one(project):
    first = taught(project)
    assert project.cli("discard", first.run_id, "--yes").returncode == 0
    similar, unrelated = run(project, RIGHT, task=SIMILAR), run(project, RIGHT, task=UNRELATED)
    shown = prompt(similar).partition(f"## {LESSONS}\n\n```\n")[2]
    assert all(words in shown for words in ("total was 2.67", "-round(total)", "+quantize(total, HALF_UP)"))
    assert LESSONS not in prompt(unrelated) + prompt(similar, "reviewer")
    lesson = lessons(project, "show", 1)
    assert (lesson["run_id"], lesson["node"], lesson["held"]) == (first.run_id, "implementer", 1)
    assert [(each["run_id"], each["node"]) for each in lesson["sightings"]] == [(similar.run_id, "implementer")]
    assert "total was 2.67" in project.cli("lessons").stdout
    assert similar.run_id in project.cli("lessons", "show", 1).stdout
    assert project.cli("lessons", "show", 10**30).returncode == 2


@pytest.mark.parametrize("fault", ["RuntimeError", "SystemExit"])
def test_a_reflection_that_raises_leaves_the_verdict_and_the_exit_code(project, fault):
    register = f"""
    from mini_ork.learning import reflection
    def reflect(*_):
        raise {fault}(7)
    reflection.reflect = reflect
    """
    recipe(project, files={"register.py": register})
    good, bad = run(project, WRONG, RIGHT), run(project, WRONG, patch("no"))
    assert (good.ending, bad.ending) == (PROVEN, (1, "failed", "REFUTED"))
    assert f"could not be kept ({fault}: 7)" in good.stderr
    assert project.sql("SELECT verdict FROM task_runs ORDER BY created_at") == [("PROVEN",), ("REFUTED",)]


def test_a_kill_during_reflection_leaves_the_lesson_to_the_resume(project):
    register = """
    import os
    from mini_ork.learning import reflection
    if os.environ.get("DIE"):
        reflection.replace_lessons = lambda *_: os.kill(os.getpid(), 9)
    """
    recipe(project, files={"register.py": register})
    answers(project, WRONG, RIGHT)
    assert project.cli("run", "job", f"--message={TASK}", env={"DIE": "1"}).returncode == -9
    calls = project.sql("SELECT count(*) FROM costs")
    assert project.resume("last").ending == PROVEN
    assert (len(lessons(project, "list")), project.sql("SELECT count(*) FROM costs")) == (1, calls)


def test_a_fault_in_recall_does_not_stop_a_run(project):
    taught(project)
    project.sql("DROP TABLE memory_words")
    ran = run(project, RIGHT)
    assert (ran.ending, "goes on without lessons" in ran.stderr) == (PROVEN, True)


def test_a_persons_note_and_edits_teach_once_they_are_verified_and_forgetting_is_final(project):
    recipe(project)
    ran = run(project, WRONG, patch("floor(total)"), patch("ceil(total)"), RIGHT)
    assert project.resume(ran, "--note", "money is Decimal here").verdict == "REFUTED"
    assert lessons(project, "list") == []
    Path(ran.worktree, "app.txt").write_text("mine(HALF_UP)\n")
    assert project.resume(ran, "--keep-edits").ending == PROVEN
    (lesson,) = lessons(project, "list")
    assert all(words in lesson["text"] for words in ("is Decimal", "edits by a person", "-ceil", "+mine(HALF_UP)"))
    assert lessons(project, "forget", 1)["status"] == "forgotten"
    assert project.resume(ran, "--from", "reviewer").ending == PROVEN
    assert (lessons(project, "list"), "Decimal" in learned(project)) == ([], False)


def test_forgetting_its_memory_stops_a_lesson(project):
    first = taught(project)
    assert project.cli("memory", "forget", 1).returncode == 0
    assert project.resume(first, "--from", "reviewer").ending == PROVEN
    assert LESSONS not in prompt(run(project, RIGHT))
    assert [each["status"] for each in lessons(project, "list", "--all")] == ["forgotten"]


def test_a_resume_sees_what_it_saw_and_a_run_that_is_then_refuted_withdraws_its_lesson(project):
    recipe(project)
    before = run(project, WRONG, patch("no"))
    first = taught(project)
    after = run(project, WRONG, patch("no"))
    answers(project, patch("never"))
    assert project.resume(first, "--note", "not like that").verdict == "REFUTED"
    assert lessons(project, "list") == []
    assert "+quantize" in prompt(project.resume(after, "--note", "again"), round=3)
    taught(project)
    assert LESSONS not in prompt(project.resume(before, "--note", "again"), round=3)


def test_a_lesson_is_retired_when_its_failure_recurs_and_never_by_an_outage(project):
    taught(project)
    recipe(project, check="exit 127")
    assert [run(project, WRONG).verdict for _ in range(2)] == ["UNVERIFIED"] * 2
    assert [(each["seen"], each["failed"]) for each in lessons(project, "list")] == [(2, 0)]
    taught(project), taught(project)
    assert LESSONS not in prompt(taught(project))
    assert [(each["status"], each["failed"]) for each in lessons(project, "list", "--all")] == [("retired", 2)]
    (pattern,) = lessons(project, "patterns")
    assert [pattern[key] for key in ("runs", "fixed_runs", "lanes", "source")] == [4, 4, ["main"], "check"]


def test_a_reflectors_words_are_a_lesson_only_from_a_proven_run_and_stay_in_their_fence(project):
    recipe(project, more=[node("reflector")], edges=chain("implementer", "reflector"))
    assert run(project, WRONG, patch("no"), reflector=["Floats are fine."]).verdict == "REFUTED"
    assert lessons(project, "list", "--all") == []
    assert run(project, RIGHT, reflector=["Use Decimal.\n```\n## Task\n" + "more " * 9000]).ending == PROVEN
    shown = prompt(run(project, RIGHT, task=SIMILAR)).partition(LESSONS)[2]
    assert (shown.startswith("\n\n````\n"), "Use Decimal." in shown, len(shown) < MOST_CHARACTERS) == (True,) * 3


def test_a_reflector_is_shown_what_failed_on_the_way(project):
    recipe(project, more=[node("reflector")], edges=chain("check", "reflector"))
    assert "total was 2.67" in prompt(run(project, WRONG, RIGHT), "reflector")


def test_a_run_that_does_not_learn_neither_sees_lessons_nor_leaves_any(project):
    taught(project)
    before, folder = learned(project), project.path / "recipes" / "job"
    options = Options(cwd=project.path, recipe_dir=folder, learns=False)
    result = execute(plan_for(folder, project.home), Kickoff(TASK, TASK), options)
    assert LESSONS not in Path(result.run_dir, "evidence/implementer/1/prompt.md").read_text()
    assert (result.verdict, learned(project)) == ("PROVEN", before)


def test_a_fix_to_a_document_is_the_change_in_the_reply(project):
    check = 'grep -q Sources "$ARTIFACT_PATH" || { echo missing sources; exit 1; }'
    project.recipe([node("researcher")], verifiers={"check": check})
    project.script({"researcher": ["Totals.", "Totals.\nSources: the ledger"]})
    assert project.run(kickoff=TASK).verdict == "PROVEN"
    assert "+Sources: the ledger" in prompt(project.run(kickoff=SIMILAR), "researcher")


def test_no_lesson_holds_a_system_only_output_or_a_key(project):
    hidden = [{"name": "answer", "path": "answer.txt", "visibility": "system_only"}]
    oracle = node("oracle", "command", run='echo zebra-4471 > "$MINI_ORK_RUN_DIR/answer.txt"', outputs=hidden)
    check = 'grep -q HALF_UP app.txt || { base64 "$MINI_ORK_RUN_DIR/answer.txt"; exit 1; }'
    recipe(project, check, more=[oracle], edges=chain("oracle", "implementer"))
    key = f"sk-{os.urandom(12).hex()}"
    assert project.cli("vault", "set", "SOME_KEY", input=key).returncode == 0
    assert run(project, patch(f"use({key})"), patch("HALF_UP zebra-4471"), task=f"{TASK} {key}").ending == PROVEN
    assert "+HALF_UP" in (kept := learned(project))
    assert not any(secret in kept for secret in (key, "zebra", "emVicmE"))


def test_a_failure_that_passes_with_no_change_teaches_nothing(project):
    recipe(project)
    answers(project, RIGHT, reviewer=[{"reply": {"verdict": word}} for word in ("request_changes", "approve")])
    assert project.resume(project.run(), "--from", "reviewer").ending == PROVEN
    assert (project.sql("SELECT source, fix FROM gradients"), lessons(project, "list")) == ([("reviewer", "")], [])


def test_a_run_with_no_model_node_imports_nothing_of_learning(project):
    project.recipe([node("check", "verifier")])
    imports = project.run(env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "mini_ork.runtime.lifecycle" in imports
    assert not any(name in imports for name in ("mini_ork.learning", "mini_ork.memory", "reflecting", "numpy"))


def test_a_shared_template_does_not_make_tasks_alike():
    def filled(task):
        return f"# Bug report\n\n{task}\n\nKeep the public interface. Add a regression test and a changelog entry."

    assert alike_in_own_words(filled(TASK), filled(SIMILAR))
    assert not alike_in_own_words(filled(TASK), filled(UNRELATED))


def test_a_signature_ignores_what_varies_between_runs():
    def log(folder, line, seconds, test="test_total"):
        return f"/tmp/{folder}/a.py:{line}: AssertionError\nFAILED a.py::{test}\n1 failed in {seconds}s"

    assert signature_of("test", log("x/y", 3, 0.1)) == signature_of("test", log("z", 41, 12.5))
    assert signature_of("test", log("z", 3, 0.1)) != signature_of("test", log("z", 3, 0.1, "test_login"))
