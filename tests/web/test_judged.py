"""The inbox shows the very work that it asks about, and says what an answer led to."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from support.browsing import chromium, new_tab, sign_in, visit
from support.projects import chain, edge, node, wait_for
from support.serving import serve

REPORT = """# Findings

The cache is **stale**, see `load()` and [the notes](https://example.org/notes).

1. Clear it
2. Measure again

| case | ms |
|---|---|
| cold | 40 |

<img src=x onerror="window.ran=1"> ![chart](https://example.org/chart.png)
"""


def answer(item, verb, note):
    item.get_by_label("Note").fill(note)
    item.get_by_role("button", name=verb, exact=True).click()


def test_a_document_and_a_patch_are_shown_as_they_were_when_asked(project):
    project.recipe([node("report", "researcher")], workflow={"review_after_nodes": ["report"]}, name="write")
    edges = [*chain("implementer", "check"), edge("check", "implementer", "retries", max_rounds=1)]
    project.recipe([node("implementer"), node("check", "verifier")], edges, workflow={"review_after_nodes": ["check"]})
    turns = [{"reply": "Done.", "files": {"app.txt": f"{text}\n"}} for text in ("first", "second")]
    project.script({"report": [REPORT], "implementer": turns})
    written = project.run(recipe="write")
    project.run()
    project.cli("inbox", "reject", 2, "--note=Again", "--resume")

    with serve(project) as served, chromium() as browser, new_tab(browser) as tab:
        sign_in(tab, served)
        visit(tab, served, "inbox?all=true")
        report, first, second = (tab.get_by_label(f"Inbox item {number}") for number in (1, 2, 3))
        expect(report.get_by_role("heading", name="Findings")).to_be_visible()
        expect(report.get_by_role("cell", name="cold")).to_be_visible()
        expect(report.locator(".markdown")).to_contain_text("<img src=x")
        assert report.locator("img").count() == 0
        expect(second.locator(".line.added code")).to_have_text("+second")
        first.get_by_text("The work as it was when asked").click()
        expect(first.locator(".line.added code")).to_have_text("+first")

        expect(second).to_contain_text("the run ends REFUTED")
        answer(second, "Reject", "Still wrong")
        expect(tab.locator(".toast")).to_contain_text("REFUTED")
        answer(report, "Approve", "")
        expect(tab.locator(".toast")).to_contain_text("Approved.")

        visit(tab, served, f"runs/{written.run_id}?tab=changes")
        expect(tab.locator(".question")).to_have_count(0)
        expect(tab.get_by_role("heading", name="Findings")).to_be_visible()
        expect(tab.get_by_text("No changes")).to_have_count(0)


def test_two_answers_at_once_both_take_effect(project):
    nodes = [node(name, "researcher", dispatch_mode="parallel") for name in ("left", "right")]
    edges = [edge("left", "implementer"), edge("right", "implementer")]
    project.recipe([*nodes, node("implementer")], edges, workflow={"review_after_nodes": ["left", "right"]})
    project.script({"implementer": [{"reply": "Done.", "files": {"app.txt": "fixed\n"}}]})
    project.run()
    with serve(project) as served, ThreadPoolExecutor() as pool:
        list(pool.map(served.post, ["inbox/1/approve", "inbox/2/approve"]))
        wait_for(lambda: project.sql("SELECT verdict FROM task_runs") == [("PROVEN",)])
    assert project.sql("SELECT status FROM inbox") == [("approved",), ("approved",)]
