"""Questions for a person, and what their answers do."""

from concurrent.futures import ThreadPoolExecutor

from mini_ork.errors import MiniOrkError
from mini_ork.operations.inbox import answer_question
from mini_ork.state.db import Store
from support.inspecting import FIXED, fixing, look, patch, refusal
from support.projects import chain, edge, node


def test_an_escalation_buys_a_round_with_the_note_or_rolls_back(project):
    fixing(project, [patch("one"), patch("two")], "escalate")
    ran = project.run()
    shown = project.cli("inbox", "show", 1).stdout
    assert "one more round" in shown and f"mini-ork diff {ran.run_id}" in shown and "still broken" in shown
    assert "inbox show 1" in refusal(project, "recover", "--apply")
    assert look(project, "inbox", "approve", 1, "--note", "try harder", "--resume", code=4)["status"] == "escalated"
    assert "try harder" in ran.text("evidence/implementer/2/prompt.md")
    assert "final" in refusal(project, "inbox", "reject", 1, "--note", "no")
    (item,) = look(project, "inbox")
    assert "needs a note" in refusal(project, "inbox", "reject", item["id"], "--note", " ")
    assert look(project, "inbox", "reject", item["id"], "--note", "no", "--resume", code=1)["status"] == "rolled_back"


def test_a_rejection_at_a_human_edge_reaches_the_next_round(project):
    nodes = [node("implementer"), node("publisher")]
    project.recipe(nodes, [edge("implementer", "publisher", "human_decision_gate")], {"check": FIXED})
    project.script({"implementer": [patch("fixed"), patch("fixed well")]})
    ran = project.run()
    assert ran.status == "blocked"
    assert look(project, "inbox", "reject", 1, "--note", "say it well")["status"] == "rejected"
    assert project.resume(ran).status == "blocked"
    assert "say it well" in ran.text("evidence/implementer/2/prompt.md")
    assert look(project, "inbox", "approve", 2, "--resume")["status"] == "published"


def test_an_approval_lapses_when_the_work_changes(project):
    fixing(project, [patch("wrong"), patch("fixed")], workflow={"review_after_nodes": ["implementer"]})
    project.run()
    assert look(project, "inbox", "approve", 1, "--resume", code=4)["branch"] is None
    second, first = look(project, "inbox", "--all")
    assert (first["status"], second["status"]) == ("approved", "open") and first["digest"] != second["digest"]
    assert look(project, "inbox", "approve", 2, "--resume")["status"] == "published"


def test_parallel_questions_each_take_one_answer(project):
    nodes = [node(name, "command", run="true", gates=[{"type": "unheard_of", "when": "before"}]) for name in "ab"]
    project.recipe(nodes)
    ran = project.run()
    assert sorted((each["step"], each["kind"]) for each in look(project, "inbox")) == [("a", "gate"), ("b", "gate")]

    def approve(note):
        with Store(project.home / "state.db") as store:
            try:
                return answer_question(store, ran.inbox[0], approve=True, note=note).note
            except MiniOrkError:
                return None

    with ThreadPoolExecutor() as pool:
        (winner,) = filter(None, pool.map(approve, "abcdef"))
    assert project.sql("SELECT note FROM inbox WHERE status = 'approved'") == [(winner,)]
    assert project.resume(ran).inbox == ran.inbox[1:]
    assert look(project, "inbox", "approve", ran.inbox[1], "--resume")["verdict"] == "PROVEN"


def test_a_budget_stop_is_lifted_by_approval_or_superseded_by_a_higher_cap(project):
    project.recipe([node(name, "researcher") for name in "abc"], chain(*"abc"))
    project.script({"*": [{"reply": "done", "cost_usd": 1}]})
    project.run("--budget", 1)
    assert look(project, "inbox", "approve", 1, "--resume", code=4)["cost_usd"] == 2
    assert look(project, "recover")["command"].endswith("--budget 4.00")
    assert look(project, "recover", "--apply")["verdict"] == "PROVEN"
    assert "superseded" in refusal(project, "inbox", "approve", 2)


def test_a_refused_budget_is_not_raised_by_recover(project):
    project.recipe([node(name, "researcher") for name in "ab"], chain(*"ab"))
    project.script({"*": [{"reply": "done", "cost_usd": 1}]})
    project.run("--budget", 1)
    assert look(project, "inbox", "reject", 1, "--note", "enough", "--resume", code=4)["cost_usd"] == 1
    assert "refused" in refusal(project, "recover", "--apply")


def test_a_rejected_review_sends_its_note_round_the_loop(project):
    fixing(project, [patch("fixed"), patch("fixed well")], workflow={"review_after_nodes": ["implementer"]})
    ran = project.run()
    assert look(project, "inbox", "reject", 1, "--note", "say it well", "--resume", code=4)["inbox"] == [2]
    assert "say it well" in ran.text("evidence/implementer/2/prompt.md")
