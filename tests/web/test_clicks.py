"""A click does what the person meant, and nothing else."""

import pytest
from playwright.sync_api import expect

from mini_ork.vcs.storage import worktree_folder
from support.browsing import new_tab, sign_in, visit
from support.projects import chain, edge, node, wait_for

SETTLED = "button.primary:not([data-settling])"


@pytest.fixture
def tab(browser, served):
    with new_tab(browser) as opened:
        opened.expected.append("Failed to load resource")  # Refusals.
        sign_in(opened, served)
        yield opened


def job(project, last="depends_on", check="true", first=()):
    nodes = [*(node(name, "researcher") for name in first), node("implementer"), node("check", "verifier")]
    edges = [*chain(*first, "implementer", "check"), edge("check", "publisher", last)]
    project.recipe([*nodes, node("publisher")], edges, {"check": check})
    turn = {"reply": "Done.", "cost_usd": 0.25}
    project.script({"implementer": [{**turn, "files": {"app.txt": "fixed\n"}}], **{name: [turn] for name in first}})


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def point_at(tab, target):
    target.hover()
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def has_focus_in_page(tab):
    return tab.evaluate("document.querySelector('main').contains(document.activeElement)")


def test_no_card_of_the_inbox_takes_the_place_of_another(project, served, tab):
    job(project, "human_decision_gate")
    project.run()
    visit(tab, served, "inbox")
    first, second = (button(tab.get_by_label(f"Inbox item {number}"), "Approve") for number in (1, 2))
    spot = point_at(tab, first)
    project.run()
    expect(second).to_be_visible()
    assert point_at(tab, first) == spot
    below = second.evaluate("each => each.getBoundingClientRect().top + scrollY")

    tab.mouse.dblclick(*spot, delay=150)
    expect(first).to_have_count(0)
    assert has_focus_in_page(tab)
    tab.keyboard.press("Enter")
    tab.mouse.click(*spot)
    assert second.evaluate("each => each.getBoundingClientRect().top + scrollY") == pytest.approx(below, abs=1)
    assert project.sql("SELECT status FROM inbox ORDER BY id") == [("approved",), ("open",)]


def test_a_button_that_comes_under_the_pointer_is_not_pressed_and_losses_are_those_shown(project, served, tab):
    job(project)
    run_id = project.run().run_id
    visit(tab, served, f"runs/{run_id}")
    dialog, posts = tab.locator("dialog"), []
    tab.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    button(tab, "Discard").dblclick()
    expect(dialog).to_contain_text("is not merged")
    x, y = point_at(tab, button(dialog, "Discard"))
    tab.mouse.down(click_count=2)
    tab.mouse.up(click_count=2)

    tab.mouse.move(x, y + 60)
    dialog.evaluate("each => each.style.translate = '0 60px'")
    tab.mouse.click(x, y + 60)  # Too soon to have seen it.
    expect(dialog.locator(SETTLED)).to_be_visible()
    assert posts == []
    tab.mouse.click(x, y + 60)  # Later, but the pointer was never aimed at it.
    expect(tab.locator(".toast")).to_contain_text("moved under the pointer")
    assert posts == []

    (project.home / "runs" / run_id / "verdict.json").write_text("my notes")
    tab.mouse.click(x, y + 60)
    expect(dialog.get_by_role("alert")).to_contain_text("edited by hand")
    served.post(f"runs/{run_id}/discard", 409, force=True, updated_at=1)
    button(dialog, "Cancel").click()
    expect(button(tab.locator("main"), "Discard")).to_be_focused()
    button(tab.locator("main"), "Discard").click()
    button(dialog, "Discard").click()
    expect(tab.get_by_text("No runs yet")).to_be_visible()


def test_a_merge_goes_to_the_branch_that_it_named_in_full_view(project, served, tab):
    go = project.signal("go")
    job(project, check=f"until [ -e '{go}' ]; do sleep 0.05; done")
    go.touch()
    visit(tab, served, f"runs/{project.run().run_id}")
    go.unlink()
    expect(tab.locator("#status")).to_have_text("not delivered")
    project.git("switch", "-c", "release")
    project.write("other.txt", "new\n")
    project.git("add", "other.txt")
    project.git("commit", "-m", "Move on")
    dialog = tab.locator("dialog")
    button(tab, "Merge").click()
    expect(dialog.locator("h2")).to_contain_text("into release?")
    project.git("switch", "-c", "elsewhere")
    button(dialog, "Merge").click()
    expect(dialog.get_by_role("alert")).to_contain_text("nothing was merged")

    project.git("switch", "release")
    button(dialog, "Merge").click()
    for _ in range(3):
        tab.keyboard.press("Escape")
    expect(dialog.get_by_role("status")).to_have_text("Merging into release…")
    expect(button(dialog, "Cancel")).to_have_count(0)
    go.touch()
    expect(dialog).to_be_hidden()
    expect(tab.locator("#status")).to_have_text("delivered")
    assert has_focus_in_page(tab)
    assert [project.git("show", f"{each}:app.txt") for each in ("release", "elsewhere")] == ["fixed", "broken"]
    tab.reload()
    expect(tab.locator("main header").first).to_contain_text("to release")


@pytest.mark.parametrize("choice", ["Keep", "Discard"])
def test_a_resume_repeats_nothing_and_asks_about_the_cap_and_hand_edits(project, served, tab, choice):
    job(project, first=["survey"])
    run_id = project.run("--budget=0.2").run_id
    worktree = worktree_folder(project.home, run_id) / "main"
    (worktree / "mine.txt").write_text("mine\n")
    visit(tab, served, f"runs/{run_id}")
    dialog = tab.locator("dialog")
    button(tab, "Send back").click()
    expect(dialog).to_contain_text("paid for again")
    tab.keyboard.press("Escape")

    button(tab, "Resume").click()
    expect(dialog.locator("dd")).to_have_text(["0.2 USD for the run", "$0.25"])
    expect(dialog.locator("textarea")).to_have_count(0)
    expect(dialog.locator("legend")).to_contain_text("mine.txt")
    dialog.get_by_label(f"{choice} the edits").check()
    dialog.get_by_label("New cap for the run").fill("0.25")
    tab.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("cannot help")
    dialog.get_by_label("New cap for the run").fill("1")
    tab.keyboard.press("Enter")
    expect(tab.locator("#status")).to_have_text("not delivered")
    assert has_focus_in_page(tab)
    page = served.page("run", run=run_id)
    assert page["run"]["cost_usd"] == 0.5
    assert ("mine.txt" in [each["path"] for each in page["files"]]) == (choice == "Keep")


def test_sending_back_gives_the_note_to_another_round(project, served, tab):
    job(project, check="false")
    run_id = project.run().run_id
    visit(tab, served, f"runs/{run_id}")
    button(tab, "Send back").click()
    expect(button(tab, "Resume")).to_have_count(0)
    tab.locator("dialog").get_by_label("Note").fill("Try the other way")
    tab.keyboard.press("Control+Enter")
    rounds = project.home / "runs" / run_id / "evidence/implementer"
    expect(tab.locator("dialog")).to_be_hidden()
    assert wait_for(lambda: any("Try the other way" in each.read_text() for each in rounds.glob("*/prompt.md")))
