"""The page as a person uses it, against the real server and real runs."""

import re
from itertools import combinations

import pytest
from playwright.sync_api import expect

from support.browsing import new_tab, visit, wide_recipe
from support.projects import chain, edge, node

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>bold</b>'
REFUSED = "Failed to load resource"


def job(project, last="depends_on", check="echo all is well", **turn):
    nodes = [node("implementer"), node("check", "verifier"), node("publisher")]
    project.recipe(nodes, [*chain("implementer", "check"), edge("check", "publisher", last)], {"check": check})
    project.script({"implementer": [{"reply": "Done.", "files": {"app.txt": "fixed\n"}, "cost_usd": 0.25, **turn}]})


def until(file):
    return f"until [ -e '{file}' ]; do sleep 0.05; done; echo all is well"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def expect_state(tab, name, state):
    expect(tab.locator(f'[data-node="{name}"]')).to_have_attribute("data-state", state)


def test_a_run_is_started_followed_approved_and_merged(project, tab):
    job(project, "human_decision_gate", until(project.signal("go")))
    button(tab, "Start a run").click()
    tab.get_by_label("Recipe").select_option("job")
    tab.get_by_label("Kickoff").fill("Fix the app")
    button(tab, "Start").click()
    expect_state(tab, "check", "running")
    expect_state(tab, "publisher", "pending")

    tab.locator('[data-node="implementer"]').click()
    prompt = tab.locator("#panel details", has_text="Do your part.")
    prompt.locator("summary").click()
    project.signal("go").touch()
    expect_state(tab, "publisher", "waiting")
    expect(prompt.locator("pre")).to_be_visible()
    expect(prompt.locator("summary")).to_be_focused()
    expect(tab).to_have_title(re.compile(r"^\(1\) Fix the app"))

    item = tab.get_by_label("Inbox item 1")
    expect(item.locator(".line.added code")).to_have_text("+fixed")
    item.get_by_label("Note").fill("Looks right")
    button(item, "Approve").click()
    expect(tab.locator("#status")).to_have_text("not delivered")
    assert project.sql("SELECT status, note FROM inbox") == [("approved", "Looks right")]

    tab.get_by_label("Verdict").locator("summary").click()
    expect(tab.get_by_label("Verdict").locator("pre")).to_have_text("all is well")
    expect(tab.locator(".line.added code")).to_have_text("+fixed")
    button(tab, "Merge").click()
    assert project.git("show", "HEAD:app.txt") == "broken"
    button(tab.locator("dialog"), "Merge").click()
    expect(tab.locator("dialog")).to_be_hidden()
    assert project.git("show", "HEAD:app.txt") == "fixed"


def test_markup_stays_text(project, served, tab):
    job(project, check="cat app.txt", reply=MARKUP, files={"app.txt": MARKUP, "<b>.txt": "x\n"})
    ran = project.run(kickoff=MARKUP)
    visit(tab, served, f"runs/{ran.run_id}?node=implementer")
    expect(tab.locator("#panel details[open] pre")).to_have_text(MARKUP)
    tab.get_by_label("Verdict").locator("summary").click()
    expect(tab.get_by_label("Verdict").locator("pre")).to_have_text(MARKUP)
    expect(tab.locator(".line.added code")).to_have_text(["+x", f"+{MARKUP}"])
    expect(tab.locator("h1")).to_contain_text("<img")
    assert tab.locator("main :is(img, script, b)").count() == 0
    assert tab.evaluate("window.ran") is None


def test_the_stream_resumes_after_a_drop_and_a_half_typed_note_survives(project, served, tab):
    job(project, "human_decision_gate")
    project.run()
    tab.keyboard.press("2")
    note = tab.get_by_label("Inbox item 1").get_by_label("Note")
    note.press_sequentially("half a")

    tab.expected.append(REFUSED)
    tab.route("**/api/**", lambda route: route.abort())
    tab.evaluate("window.stop()")
    expect(tab.get_by_role("alert")).to_contain_text("connection is lost")
    project.run(kickoff="While nobody listened")
    with tab.expect_response("**/api/events") as resumed:
        tab.unroute("**/api/**")
    assert resumed.value.request.headers["last-event-id"]
    expect(tab.get_by_label("Inbox item 2")).to_contain_text("While nobody listened")
    expect(tab.get_by_role("alert")).to_have_count(0)

    tab.keyboard.type(" thought")
    expect(note).to_have_value("half a thought")
    tab.reload()
    button(tab.get_by_label("Inbox item 1"), "Reject").click()
    expect(tab.get_by_label("Inbox item 1")).to_have_count(0)
    assert project.sql("SELECT status, note FROM inbox WHERE id = 1") == [("rejected", "half a thought")]


def test_a_missing_or_wrong_token_says_what_to_do(browser, served):
    with new_tab(browser) as tab:
        tab.expected.append("401")
        tab.goto(served.url)
        expect(tab.locator("h1")).to_have_text("This page needs its token")
        tab.goto(f"{served.url}/#token=wrong")
        expect(tab.locator("h1")).to_have_text("This server does not know your token")
        assert "token" not in tab.url
        tab.get_by_label("Address or token").fill(served.address)
        tab.keyboard.press("Enter")
        expect(tab.get_by_text("No runs yet")).to_be_visible()
        assert tab.context.cookies() == []
        for key, words in {"2": "Nothing waits", "4": "No model calls", "5": "No lessons", "6": "No epics"}.items():
            tab.keyboard.press(key)
            expect(tab.get_by_role("heading", name=words)).to_be_visible()


def test_a_graph_of_37_nodes_has_no_overlap_and_no_crossing_in_its_flow(project, served, tab):
    wide_recipe(project)
    visit(tab, served, "recipes/wide")
    expect(tab.locator(".node")).to_have_count(37)
    expect(tab.get_by_label("Generated module")).to_contain_text("from mini_ork.runtime import")
    boxes = tab.eval_on_selector_all(".node .box", "all => all.map(each => each.getBoundingClientRect().toJSON())")
    assert min(box["width"] for box in boxes) > 110
    assert not any(a["top"] == b["top"] and abs(a["left"] - b["left"]) < a["width"] for a, b in combinations(boxes, 2))
    ends = (
        "all => all.map(path => [0, path.getTotalLength()].map(at => path.getPointAtLength(at)).map(p => [p.x, p.y]))"
    )
    lines = tab.eval_on_selector_all(".graph .edge.forward", ends)
    assert len(lines) > 40
    assert not any(a[1] == c[1] and (a[0] - c[0]) * (b[0] - d[0]) < -1 for (a, b), (c, d) in combinations(lines, 2))
    dashes = "all => [...new Set(all.map(each => getComputedStyle(each).strokeDasharray))]"
    assert len(tab.eval_on_selector_all(".graph .edge", dashes)) == 3


def test_a_run_is_stopped_resumed_and_discarded_by_keyboard(project, served, tab):
    def press(*keys):
        for key in keys:
            tab.keyboard.press(key)

    def tab_to(name):
        expect(target := button(tab, name).last).to_be_visible()
        for _ in range(40):
            if target.evaluate("each => each === document.activeElement"):
                return press("Enter")
            press("Tab")
        pytest.fail(f"Tab never reaches {name}")

    job(project, check=until(project.signal("go")))
    served.start()
    expect(tab.get_by_role("link", name="Fix the app")).to_be_visible()
    press("j", "Enter")
    expect_state(tab, "check", "running")
    press("j", "Enter")
    expect(tab.get_by_label("Node implementer")).to_be_focused()
    tab_to("Stop")
    expect(tab.locator("#status")).to_have_text("interrupted")
    project.signal("go").touch()
    tab_to("Resume")
    expect(tab.locator("dialog")).to_be_visible()
    tab_to("Resume")
    expect(tab.locator("#status")).to_have_text("not delivered")
    expect(tab.locator("dialog")).to_be_hidden()

    tab.expected.append("404")  # The page may ask for the run once more as it goes.
    tab_to("Discard")
    expect(tab.locator("dialog")).to_contain_text("This would lose work")
    assert project.sql("SELECT count(*) FROM task_runs") == [(1,)]
    tab_to("Discard")
    expect(tab.get_by_text("No runs yet")).to_be_visible()


def test_findings_costs_and_the_queue_show_their_data_and_a_refused_start_keeps_its_kickoff(project, served, tab):
    job(project)
    project.run()
    project.cli("epics", "add", "job", "-m", "Add the export")
    project.cli("automations", "add", "nightly", "job", "app.txt", "--cron", "30 2 * * *")
    visit(tab, served, "costs")
    expect(tab.get_by_label("By recipe")).to_contain_text("$0.25 · 1 call")
    expect(tab.locator(".column").last).to_have_attribute("title", re.compile(r"\$0\.25"))
    visit(tab, served, "queue")
    expect(tab.get_by_label("Epics")).to_contain_text("Add the export")
    expect(tab.get_by_label("Automations")).to_contain_text("30 2 * * *")

    project.recipe([node("implementer")], chain("implementer", "nobody"), name="broken")
    visit(tab, served, "recipes/broken")
    expect(tab.get_by_label("Findings")).to_contain_text("error[unknown-node]")
    tab.expected.append(REFUSED)
    tab.keyboard.press("n")
    tab.locator("dialog [name=recipe]").select_option("broken")
    tab.get_by_label("Kickoff").fill("A long thought")
    tab.keyboard.press("Control+Enter")
    expect(tab.locator("dialog").get_by_role("alert")).to_contain_text("nobody")
    expect(tab.get_by_label("Kickoff")).to_have_value("A long thought")


def test_a_run_that_a_cap_stopped_is_resumed_with_a_higher_one(project, served, tab):
    job(project, "human_decision_gate")
    visit(tab, served, f"runs/{project.run('--budget=0').run_id}")
    expect(tab.locator(".node:has(.approval)")).to_have_attribute("data-node", "publisher")
    tab.expected.append(REFUSED)
    button(tab, "Resume").click()
    tab.get_by_label("New cap for the run").fill("lots")
    tab.keyboard.press("Enter")
    expect(tab.locator("dialog").get_by_role("alert")).to_contain_text("is not a cap")
    tab.get_by_label("New cap for the run").fill("$2.50")
    tab.keyboard.press("Enter")
    expect_state(tab, "publisher", "waiting")
    visit(tab, served, "recipes/job")
    expect(tab.get_by_label("Generated module")).to_be_visible()
    expect(tab.locator(".node:has(.approval)")).to_have_attribute("data-node", "publisher")


def test_a_merge_that_needs_approval_shows_its_question(project, served, tab):
    job(project)
    project.recipe([node("implementer")], task_class={"risk_class": "high"})
    visit(tab, served, f"runs/{project.run().run_id}")
    tab.expected.append(REFUSED)
    for then in ("Approve", None):
        button(tab.locator("main"), "Merge").click()
        button(tab.locator("dialog"), "Merge").click()
        expect(tab.locator("dialog")).to_be_hidden()
        if then:
            assert project.git("show", "HEAD:app.txt") == "broken"
            button(tab.get_by_label("Inbox item 1"), then).click()
            expect(tab.get_by_label("Inbox item 1")).to_have_count(0)
    assert project.git("show", "HEAD:app.txt") == "fixed"
