"""The recipes that write a report and edit nothing."""

import json

import pytest

from mini_ork.dispatch.tools.workspace_files import is_private
from support.model_server import ModelServer
from support.projects import CHECKOUT
from support.shipped import refuted, run, started

ACCEPTED = (0, "accepted", "PROVEN")


def review(*places):
    return "# Review\n\n## Findings\n\n" + "".join(f"### major: Wrong\n\nSee {each}.\n\n" for each in places)


@pytest.fixture
def branch(tmp_path):
    project = started(tmp_path, {"app.py": "a = 1\n", "old.py": "x = 1\ny = 2\n", "same.py": "s = 1\n"})
    project.git("branch", "-M", "main")
    project.git("switch", "-c", "topic")
    project.git("rm", "old.py")
    project.git("commit", "-m", "Remove old.py")
    project.write("app.py", "a = 1\nb = 2\n")
    project.write("new file.py", "n = 1\n")
    return project


def test_a_review_covers_commits_edits_and_new_files(branch):
    branch.write(".env", "TOKEN=private\n")
    ran = run(branch, "code-review", synthesis=[review("`app.py:2`", "old.py:1-2", "`new file.py:1`")])
    assert ran.ending == ACCEPTED, ran
    diff = ran.text("change.diff")
    assert all(line in diff for line in ("+b = 2", "-y = 2", "+n = 1")) and "private" not in diff
    assert ".mini-ork" not in diff


def test_a_committed_configuration_is_not_reviewed_as_deleted(branch):
    branch.write(".mini-ork/config/project.yaml", "test: make test\n")
    branch.git("add", "--force", ".mini-ork/config/project.yaml")
    branch.git("commit", "-m", "Configure")
    ran = run(branch, "code-review", "Review\nBase: HEAD\n", synthesis=[review("`app.py:2`")])
    assert ran.ending == ACCEPTED and ".mini-ork" not in ran.text("change.diff"), ran


def test_new_secrets_stay_out_of_the_diff_without_a_sandbox_too(branch):
    names = "deploy/.env.local .env a.env TLS.PEM a.key a.p12 a.pfx a.tfstate id_rsa ID_DSA id_ecdsa id_ed25519 .envrc"
    names += " .netrc .npmrc .pypirc .pgpass .git-credentials .ssh/config .aws/.env.sample .gnupg/a .env.example key.py"
    for name in names.split():
        branch.write(name, "TOKEN=private\n" if is_private(name) else "TOKEN=\n")
    branch.script({"synthesis": [review("`app.py:2`")]})
    ran = branch.run("--sandbox", "none", recipe="code-review")
    assert ran.ending == ACCEPTED and "private" not in ran.text("change.diff"), ran
    assert ran.text("change.diff").count("+TOKEN=") == 2


@pytest.mark.heavy
def test_the_lanes_that_init_writes_are_enough_and_each_lens_is_shown_the_diff(branch):
    prompts = []

    def answer(request):
        prompts.append(json.dumps(request.body["messages"]))
        return review("`app.py:2`") if "Merge the three reports" in prompts[-1] else "Nothing is amiss."

    with ModelServer(answer) as server:
        assert branch.cli("init", "--base-url", server.url, "--model", "scripted").returncode == 0
        ran = branch.run(recipe="code-review")
    assert ran.ending == ACCEPTED and len(prompts) == 4 and all("+b = 2" in each for each in prompts), ran
    assert prompts[-1].count("Nothing is amiss.") == 3


def test_a_review_that_cites_what_is_not_there_is_refuted(branch):
    text = review("`app.py:3`", "ghost.py:1", "`same.py:1`", "nothing", "`old.py:1`")
    ran = run(branch, "code-review", "Review\nBase: HEAD\n", synthesis=[text])
    for words in ("app.py has 2 lines", "ghost.py is not a file", "old.py is not", "cites no `path:line`"):
        refuted(ran, "citations", words)


@pytest.mark.parametrize(("kickoff", "words"), [("Review", "no change"), ("Base: --output=x", "names no branch")])
def test_no_model_is_asked_without_a_diff(project, kickoff, words):
    ran = run(project, "code-review", kickoff)
    assert ran.verdict == "UNVERIFIED" and words in ran.cause["detail"] and not ran.attempts["synthesis"], ran


NOTES = {"notes/load.md": "The queue held\r\nsteady at 200 jobs a second. It\u2019s never lost a job.\n"}
ANSWER = """\
# Is it fast enough?

## Answer

Yes, and "it's never lost a job".[^1]

## Open questions

- Nothing says what it costs.

[^1]: `notes/load.md` "The queue held steady at 200"
"""


def test_a_synthesis_with_true_quotes_is_proven(tmp_path):
    ran = run(started(tmp_path, NOTES), "research-synthesis", synthesis=[ANSWER])
    assert ran.ending == ACCEPTED and ran.text("synthesis.md") == ANSWER, ran


def test_invented_sources_quotes_and_bare_claims_are_refuted(tmp_path):
    text = ANSWER.replace('at 200"', 'at 20"').replace("never lost", "seldom lost")
    text += '\n## More\n\n- It is cheap.\n- It is safe.[^2][^3][^9]\n\n[^2]: `notes/safe.md` "it is very safe"\n'
    text += '[^3]: `ask.md` "Is it very safe"\n'
    project = started(tmp_path, {**NOTES, "ask.md": "Is it very safe\n"})
    ran = run(project, "research-synthesis", "Is it very safe", synthesis=[text])
    for words in ("does not say", "seldom lost", "no source: - It is cheap", "safe.md is not", "ask.md is not", "[^9]"):
        refuted(ran, "sources", words)


KICKOFF = (CHECKOUT / "recipes/invoice-audit/kickoff.md").read_text()
AUDIT = """\
| invoice | kind | amount | what to do |
|---|---|---|---|
| INV-105 | no_order | 480.00 | Hold. |
| INV-101 | `duplicate` | 170.00 | Pay once. |
| INV-102 | price | 120.00 | Ask. |
| INV-104 | quantity | 35.50 | Ask. |
| INV-103 | arithmetic | 18.00 | Ask. |

Total in question: **823.50**
"""


def test_the_sample_invoices_are_audited(project):
    ran = run(project, "invoice-audit", KICKOFF, report=[AUDIT])
    assert ran.ending == ACCEPTED and json.loads(ran.text("invoice-check.json"))["invoices_checked"] == 7, ran


def test_an_audit_that_shifts_the_blame_is_refuted(project):
    ran = run(project, "invoice-audit", KICKOFF, report=[AUDIT.replace("INV-105", "INV-106").replace("823", "800")])
    for words in ("lacks this row: INV-105", "did not find this: INV-106", "823.50"):
        refuted(ran, "reconciled", words)


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "words"), [("in.csv", "in.csv, line 2"), ("../in.csv", "outside the project")])
def test_unusable_invoices_get_a_message(project, name, words):
    project.write("in.csv", "\ufeffInvoice,vendor,order,quantity,unit_price,total\r\nA,B,C,1,4,25,4.25\r\n")
    ran = run(project, "invoice-audit", KICKOFF.replace("sample:invoices.csv", name))
    assert ran.verdict == "UNVERIFIED" and words in ran.cause["detail"], ran
