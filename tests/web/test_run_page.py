"""A run's page says why it ended and what its agents do, and the form that starts one knows its recipe."""

import json

import jsonschema
from playwright.sync_api import expect

from mini_ork.config.schema import load_schema
from support.browsing import new_tab, sign_in, visit
from support.model_server import ModelServer, call
from support.projects import Project, chain, edge, node
from support.serving import serve
from support.shipped import tools, unit_tests

TASK = "clamp must keep a value between 0 and 10"


def lane(server):
    return {"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"input": 1, "output": 1}}


def open_run(tab, served, run_id):
    jsonschema.validate(served.page("run", run=run_id), load_schema("pages"))
    visit(tab, served, f"runs/{run_id}")
    expect(tab.locator("main header").first).to_contain_text(run_id)


def test_the_failing_round_leads_and_a_veto_is_prose(project, served, tab):
    nodes = [node("implementer"), node("check", "verifier"), node("reviewer")]
    retries = [edge(each, "implementer", "retries", max_rounds=1) for each in ("check", "reviewer")]
    check = "grep -q fixed app.txt || { echo still wrong; echo; echo noise; exit 1; }"
    project.recipe(nodes, [*chain("implementer", "check", "reviewer"), *retries], {"check": check})
    veto = {"verdict": "request_changes", "findings": [{"file": "app.txt", "problem": "<b>Too</b> short"}]}
    work = [{"reply": "Done.", "files": {"app.txt": text}} for text in ("no\n", "fixed\n", "fixed!\n")]
    project.script({"implementer": work, "reviewer": [{"reply": veto}]})
    open_run(tab, served, project.run().run_id)
    expect(tab.locator("#cause")).to_contain_text("Stopped at reviewer in round")
    expect(tab.locator("#cause li")).to_have_text("File: app.txtProblem: <b>Too</b> short")
    earlier = tab.get_by_label("Earlier rounds").locator("summary", has_text="check, round 1")
    expect(earlier).to_contain_text("still wrong")
    expect(tab.get_by_label("Outcome").get_by_text("noise")).to_be_hidden()
    tab.locator('[data-node="reviewer"]').click()
    expect(tab.locator("#panel .veto").first).to_contain_text("Problem: <b>Too</b> short")

    open_run(tab, served, project.run("--budget=0").run_id)
    expect(tab.get_by_label("Inbox item 1")).to_contain_text("USD for the run")
    assert "higher --budget" not in tab.locator("main").inner_text()


def test_items_left_out_and_nothing_to_do_are_told(project, served, tab):
    keys = {"item_verifiers": ["verifiers/own.sh"], "on_item_failure": "keep_others", "partition_key": "id"}
    listing = node("list", "command", run="""echo '{"id": ["a", "b"]}'""")
    work = node("work", "implementer", dispatch_mode="partitioned", **keys)
    own = {"verifiers/own.sh": '[ "$MINI_ORK_ITEM" = a ] || { echo "b is bad"; exit 1; }\n'}
    project.recipe([listing, work], [edge("list", "work", "supplies_context_to")], files=own)
    project.script({f"work[{each}]": [{"reply": "ok", "files": {each: "x\n"}}] for each in "ab"})
    open_run(tab, served, project.run().run_id)
    expect(tab.get_by_label("Left out")).to_contain_text("b is bad")

    scan = node("scan", "command", run="echo {}", outputs=[{"name": "found", "kind": "json", "path": "found.json"}])
    empty = edge("scan", "idle", condition={"pointer": "", "match": {"const": {}}})
    project.recipe(
        [scan, node("implementer"), node("idle", "finish")], [edge("scan", "implementer"), empty], name="idle"
    )
    open_run(tab, served, project.run(recipe="idle").run_id)
    expect(tab.get_by_label("Outcome")).to_contain_text("nothing to do")
    expect(tab.get_by_label("Verdict")).to_have_count(0)


def test_verify_and_certify_show_their_tests(tmp_path, browser):
    def checks(**cases):
        return unit_tests("from limits import clamp", **cases)

    def judge(*args):
        return json.loads(project.cli(*args, "--json", env=tools()).stdout)

    files = {"limits.py": "def clamp(x):\n    return x\n", "test_limits.py": checks(big="clamp(50), 50")}
    project = Project(tmp_path / "limits", files)
    project.write("limits.py", "def clamp(x):\n    return min(x, 10)\n")
    with serve(project) as served, new_tab(browser) as tab:
        sign_in(tab, served)
        open_run(tab, served, judge("verify")["run_id"])
        expect(tab.get_by_label("Turned red")).to_contain_text("test_big")

        project.write("test_limits.py", checks(big="clamp(50), 10"))
        asked = judge("verify")
        served.post(f"inbox/{asked['inbox'][0]}/approve")
        open_run(tab, served, asked["run_id"])
        sides = tab.get_by_label("Outcome").get_by_label("Changed expectations").locator(".sides pre")
        expect(sides).to_contain_text(["clamp(50), 50", "clamp(50), 10"])

        project.write("limits.py", "def clamp(x):\n    return 10 if x == 11 else x\n")
        project.write("test_limits.py", checks(big="clamp(50), 50", high="clamp(11), 10"))
        project.git("commit", "-am", TASK)
        low = {"path": "test_low.py", "content": checks(low="clamp(-1), 0"), "kind": "bug", "rests_on": TASK}
        with ModelServer(call("hand_in", files=[low]), "Done.") as model:
            project.lane(lane(model))
            open_run(tab, served, judge("certify", "HEAD~1..HEAD")["run_id"])
        expect(tab.get_by_label("Turned green")).to_contain_text("test_high")
        expect(tab.get_by_label("Counter-examples").locator("pre")).to_contain_text(["clamp(-1), 0", "-1 != 0"])
        expect(tab.get_by_label("Certificate")).to_contain_text("REFUTED")


def test_a_form_starts_a_run_whose_agent_is_watched_and_steered(project, served, tab):
    parameters = {
        "tries": {"type": "integer", "description": "How often to try."},
        "mood": {"type": "string", "enum": ["calm", "bold"], "default": "calm", "description": "How to go."},
        "skip": {"type": "array", "default": [], "description": "What to leave."},
    }
    project.recipe([node("implementer")], workflow={"parameters": parameters}, task_class={"description": "Tries it."})
    wait = call("run", command=f"until [ -e '{project.signal('go')}' ]; do sleep 0.05; done")
    with ModelServer(call("write", path="app.txt", content="fixed\n"), wait, "Done.") as model:
        project.lane(lane(model))
        tab.expected.append("Failed to load resource")
        tab.keyboard.press("n")
        dialog = tab.locator("dialog")
        dialog.locator("[name=recipe]").select_option("job")
        expect(dialog.get_by_text("Tries it.")).to_be_visible()
        dialog.get_by_label("mood").select_option("bold")
        dialog.get_by_label("skip").fill("[a, b]")
        for kickoff, tries, words in [("---\nscope: [\n---\nGo", "3", "of the kickoff"), ("", "many", "be integer")]:
            dialog.locator("[name=kickoff]").fill(kickoff)
            dialog.get_by_label("tries").fill(tries)
            tab.keyboard.press("Enter")
            expect(dialog.get_by_role("alert")).to_contain_text(words)
            assert not any(raw in dialog.get_by_role("alert").inner_text() for raw in ("--set", "stdin"))
        dialog.get_by_label("tries").fill("3")
        tab.keyboard.press("Enter")
        expect(tab.get_by_label("Parameters").locator("dd")).to_have_text(["3", "bold", '["a","b"]'])

        calls = tab.get_by_label("Activity").locator("li")
        expect(calls).to_contain_text(["running", "app.txt"])
        tab.get_by_label("Steer").fill("Mind the <b>docs</b>")
        tab.get_by_role("button", name="Steer").click()
        expect(calls.first).to_contain_text("Mind the <b>docs</b>")
        expect(tab.get_by_label("Steer")).to_have_value("")
        project.signal("go").touch()
        expect(tab.get_by_label("Outcome")).to_contain_text("passed its verifiers")
        assert "Mind the <b>docs</b>" in json.dumps(model.requests[-1].body)
    run_id = served.page("runs")["runs"][0]["run_id"]
    assert "has ended" in served.post(f"runs/{run_id}/steer", 400, note="Too late")["error"]


def test_commands_read_as_code_and_a_run_with_no_plan_or_attempt_has_a_page(project, served, tab):
    check = "echo 'Run `make`, not ``this`` or ` that'; exit 1"
    project.recipe([node("implementer"), node("check", "verifier")], chain("implementer", "check"), {"check": check})
    project.script({"implementer": [{"reply": "Done.", "files": {"app.txt": "fixed\n"}}]})
    open_run(tab, served, project.run().run_id)
    expect(tab.locator("#cause")).to_contain_text("Run make, not ``this`` or ` that")

    project.sql("DELETE FROM attempts")
    project.sql("UPDATE task_runs SET pin = 'lost', status = 'interrupted', verdict = NULL, result = NULL")
    tab.reload()
    expect(tab.get_by_role("alert")).to_be_visible()
    expect(tab.get_by_label("Verdict")).to_be_visible()
    expect(tab.get_by_label("Graph")).to_have_count(0)
