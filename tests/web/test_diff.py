"""Reading a run's change in the browser, and commenting on it."""

from playwright.sync_api import expect

from support.browsing import visit
from support.projects import chain, node, wait_for


def test_every_file_is_listed_and_a_large_one_is_fetched_when_opened(project, served, tab):
    work = (
        "rm app.txt; ln -s big app.txt; seq 100000 > big; printf '\\0' > blob;"
        " for i in $(seq 100 599); do echo $i > é$i; done;"
        r""" printf '\r\ndef f():\r\n    return "<b>"  # a\rb' > code.py"""
    )
    project.recipe([node("work", "command", run=work, edits=True)])
    visit(tab, served, f"runs/{project.run().run_id}?tab=changes")
    link, big, blob, code = (tab.locator(".diff").nth(index) for index in range(4))
    expect(link.locator(".added code, .removed code")).to_have_text(["-broken", "+big"])
    expect(blob.locator("summary")).to_contain_text("new file, binary")
    assert code.locator(".added code").all_text_contents() == ["+", "+def f():", '+    return "<b>"  # a\rb']
    expect(code.locator(".syntax-keyword")).to_have_text(["def"])

    expect(big.locator(".change")).to_contain_text("+100000")
    expect(big.locator(".line")).to_have_count(0)
    big.locator("summary").click()
    big.get_by_text("Show 99,001 more lines").click()
    expect(big.locator(".added")).to_have_count(1999)
    expect(big.locator(".added").last.locator(".number, code")).to_have_text(["", "1999", "+1999"])

    tab.get_by_text("Show 4 more files").click()
    expect(tab.locator(".diff")).to_have_count(504)
    expect(tab.locator(".diff").last.locator("summary code, .added code")).to_have_text(["é599", "+599"])


def test_a_comment_sends_a_run_back_and_once_it_is_delivered_starts_a_follow_up(project, served, tab):
    nodes = [node("implementer"), node("check", "verifier"), node("publisher")]
    project.recipe(nodes, chain("implementer", "check", "publisher"), {"check": "echo all is well"})
    turns = [{"reply": "Done.", "files": {"app.txt": text}} for text in ("one\ntwo\n", "one\nthree\n")]
    project.script({"implementer": turns})
    ran = project.run()

    def comment(text, verb):
        visit(tab, served, f"runs/{ran.run_id}?tab=changes")
        tab.get_by_label("Comment on removed line 1 of app.txt").focus()
        for key in ("ArrowDown", "ArrowDown", "Enter"):
            tab.keyboard.press(key)
        tab.get_by_label("What should change?").fill(text)
        tab.locator("dialog").get_by_role("button", name=verb).click()
        expect(tab.locator("dialog")).to_be_hidden()

    comment("Say three", "Send")
    expect(tab.locator(".added code")).to_have_text(["+one", "+three"])
    wait_for(lambda: project.sql("SELECT status FROM task_runs") == [("published",)])
    prompt = ran.text("evidence/implementer/2/prompt.md")
    assert "Say three" in prompt and "app.txt, line 2" in prompt and "\ntwo\n" in prompt

    wait_for(lambda: project.cli("publish", ran.run_id, "--merge").returncode == 0)
    stale = served.post(f"runs/{ran.run_id}/comment", 409, comment="More", follow_up="send_back")
    assert "has changed" in stale["error"]
    tab.reload()
    comment("--say two", "Start a follow-up")
    expect(tab.locator("h1")).to_have_text("--say two")
    expect(tab.locator("main header").first.get_by_role("link")).to_have_attribute("href", f"#/runs/{ran.run_id}")
    expect(tab.locator(".removed code")).to_have_text(["-three"])
    [(kickoff, options)] = project.sql("SELECT kickoff, options FROM task_runs WHERE id != ?", ran.run_id)
    assert "app.txt, line 2" in kickoff and f'"revises": "{ran.run_id}"' in options
    wait_for(lambda: project.sql("SELECT status FROM task_runs") == [("published",)] * 2)


def test_a_rename_follows_up_a_proven_run_and_leaves_its_proof_alone(project, served):
    nodes, edges = [node("implementer"), node("publisher")], chain("implementer", "publisher")
    project.recipe(nodes, edges)
    project.recipe(nodes, edges, {"preserve": "echo all is well"}, name="tidy")
    project.script({"implementer": [{"reply": "Done.", "files": {"app.txt": "fixed\n"}}]})
    ran = project.run()
    started = served.post(f"runs/{ran.run_id}/comment", comment="Rename it", same_behaviour=True)["run_id"]
    assert project.sql("SELECT recipe FROM task_runs WHERE id = ?", started) == [("tidy",)]
    wait_for(lambda: not project.sql("SELECT id FROM task_runs WHERE status = 'running'"))
    assert project.sql("SELECT verdict, commit_id FROM task_runs WHERE id = ?", ran.run_id) == [("PROVEN", ran.commit)]
