"""A changed expectation goes to a person, and a follow-up needs evidence of its own."""

import json
import os
import pty

import pytest

from support.delivering import description
from support.projects import Project, Ran, edge, node


def unit_test(value, name="rate"):
    head = "import unittest\n\nimport rates\n\n\nclass Case(unittest.TestCase):\n"
    return f"{head}    def test_{name}(self):\n        self.assertEqual(rates.{name}(), {value})\n"


def code(**values):
    return "".join(f"def {name}():\n    return {value}\n" for name, value in {"rate": 20, "fee": 1, **values}.items())


RAISED = {"rates.py": code(rate=25), "test_rates.py": unit_test(25)}
FEE = {"rates.py": code(fee=2), "test_fee.py": unit_test(2, "fee")}


@pytest.fixture
def rates(tmp_path):
    project = Project(tmp_path / "rates", {"rates.py": code(), "test_rates.py": unit_test(20)})
    nodes = [node("implementer"), node("test", "verifier", verifier_ref="test")]
    edges = [edge("implementer", "test"), edge("test", "implementer", "retries", max_rounds=1)]
    project.recipe(nodes, edges, {}, contract={"expected_artifact": "patch", "success_verifiers": ["test"]})
    project.git("add", "-A")
    project.git("commit", "-qm", "Add a recipe")
    return project


def rounds(project, *replies):
    project.script({"implementer": [{"reply": reply, "files": files} for reply, files in replies]})


def raise_by_hand(project):
    for name, text in RAISED.items():
        project.write(name, text)


def suite_runs(ran):
    return len(list(ran.dir.glob("evidence/*/*/test.stdout")))


def test_reason_reaches_a_person_whose_approval_holds_through_delivery(rates):
    rounds(rates, ("Done.", RAISED), ("The task asks for 25.", {}))
    ran = rates.run()
    assert (ran.code, ran.attempts["implementer"], ran.cause["no_progress"]) == (4, 2, None), ran
    item = json.loads(rates.cli("inbox", "show", *ran.inbox, "--json").stdout)
    (changed,) = item["expectations"]
    assert "20)" in changed["before"] and "25)" in changed["after"] and "The task asks for 25." in item["summary"]
    assert rates.resume(ran).inbox == ran.inbox
    approved = Ran(rates.cli("inbox", "approve", item["id"], "--resume", "--json"))
    assert (approved.verdict, suite_runs(ran)) == ("PROVEN", 1), approved
    assert all(each in description(rates, ran) for each in ("20)", "25)", f"--outdated-tests={changed['test']}"))
    rates.git("add", rates.write("later.txt", "A newer base.\n"))
    rates.git("commit", "-qm", "Move on")
    merged = rates.cli("publish", ran.run_id, "--merge")
    assert merged.returncode == 0 and (rates.path / "rates.py").read_text() == RAISED["rates.py"], merged


def test_rejection_fails_with_the_note_and_the_query_cost_no_round(rates):
    rounds(rates, ("Done.", RAISED), ("Done.", {}), ("Restored.", {**FEE, "test_rates.py": unit_test(20)}))
    ran = rates.run()
    done = Ran(rates.cli("inbox", "reject", *ran.inbox, "--note", "The rate stays.", "--resume", "--json"))
    assert (done.verdict, done.attempts["implementer"]) == ("PROVEN", 3), done
    assert any("The rate stays." in file.read_text() for file in ran.dir.glob("evidence/implementer/3/*"))


def test_naming_the_test_answers_ahead(rates):
    rounds(rates, ("Done.", RAISED))
    ran = rates.run("--outdated-tests", "test_rate")
    assert (ran.verdict, ran.attempts["implementer"]) == ("PROVEN", 1), ran


def test_verify_keeps_one_question_and_an_answer_holds_for_that_change_alone(rates):
    raise_by_hand(rates)
    first, second = (Ran(rates.cli("verify", "--json")) for _ in range(2))
    assert (first.code, second.code) == (4, 4), first
    assert [item["id"] for item in json.loads(rates.cli("inbox", "--json").stdout)] == second.inbox
    rates.cli("inbox", "approve", *second.inbox)
    assert rates.cli("verify").returncode == 0
    rates.write("rates.py", code(rate=25, fee=9))
    assert rates.cli("verify").returncode == 4


def test_verify_asks_about_a_deleted_test(rates):
    for name, text in FEE.items():
        rates.write(name, text)
    (rates.path / "test_rates.py").unlink()
    done = rates.cli("verify", "--format", "markdown")
    assert done.returncode == 4 and "The test is removed." in done.stdout, done


@pytest.mark.parametrize(("typed", "exit_code"), [("yes\n", 0), ("no\nKeep 20.\n", 1), ("\n", 4)])
def test_verify_asks_at_a_terminal(rates, typed, exit_code):
    raise_by_hand(rates)
    ours, theirs = pty.openpty()
    with rates.spawn("verify", stdin=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with pytest.raises(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
    assert process.returncode == exit_code and b"rates.rate(), 25)" in shown, shown


def test_follow_up_is_not_proven_by_the_earlier_test_however_often_it_is_sent_back(rates):
    heeded = {"rates.py": code(fee=2, tax=3), "test_tax.py": unit_test(3, "tax")}
    rates.git("add", rates.write("rates.py", code(tax=0)))
    rates.git("commit", "-qm", "Add a tax")
    proven = {**FEE, "rates.py": code(fee=2, tax=0)}
    ignored = ("Done.", {"rates.py": "# Handled.\n" + proven["rates.py"]})
    rounds(rates, ("Done.", proven), ignored, ignored, ignored, ("Done.", heeded))
    ran = rates.run()
    assert ran.verdict == "PROVEN", ran
    notes = ("The tax is 3.", "It is still 0.", "Please.")
    assert [rates.resume(ran, "--note", note).verdict for note in notes] == ["VACUOUS", "VACUOUS", "PROVEN"]
