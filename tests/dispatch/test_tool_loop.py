"""HTTP lanes at work, through the command line."""

import json
import sys
from itertools import pairwise

import pytest

from support.model_server import ModelServer, Reply, call
from support.projects import Project, Ran, chain, node, wait_for

both_kinds = pytest.mark.parametrize("kind", ["openai-chat", "anthropic"])
FIX = call("edit", path="app.txt", old="broken", new="fixed")
QUICK = {"max_attempts": 2, "initial_interval": 0.01}


@pytest.fixture
def serve(project):
    with ModelServer() as server:

        def serve(*replies, kind="openai-chat", on=project, **settings):
            server.replies = list(replies)
            on.lane(
                {"kind": kind, "base_url": server.url, "model": "m", "price": {"input": 1, "output": 1}, **settings}
            )
            return server

        yield serve


def fixing(project, *others, **keys):
    nodes = [*others, node("implementer", **keys)]
    project.recipe(nodes, chain(*(each["name"] for each in nodes)), {"check": "grep -q fixed app.txt"})


def batch(*replies):
    return Reply(calls=tuple(each.calls[0] for each in replies))


@both_kinds
def test_an_implementer_looks_edits_and_runs(project, serve, kind):
    looks = batch(call("list"), call("search", pattern="bro.en", glob="*.txt"), call("read", path="app.txt"))
    changes = batch(
        FIX, call("write", path="new/a.txt", content="hi\n"), call("run", command="cat app.txt new/*; exit 3")
    )
    server = serve(looks, changes, "Done.\n\napp.txt\n```\nonly a quotation\n```", kind=kind)
    fixing(project)
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    results = server.requests[-1].results
    assert "app.txt" in results[0]
    assert results[1:3] == ["app.txt\n1:broken", "1\tbroken"]
    assert results[-1] == "fixed\nhi\n\nExit code 3."
    assert "+hi" in ran.text("artifact.patch")
    assert ran.cost_usd == pytest.approx(3 * 120 / 1e6)
    assert "## Call: edit" in ran.text("evidence/implementer/1/transcript-main.md")
    assert (project.path / "app.txt").read_text() == "broken\n"


def test_mistakes_go_back_to_the_model(project, serve):
    mistakes = [("read", "{not json"), ("read", {}), ("read", {"path": 3}), ("read", "[]"), ("fly", {})]
    mistakes += [("search", {"pattern": "("}), ("edit", {"path": "app.txt", "old": "absent", "new": ""})]
    mistakes += [
        ("write", {"path": path, "content": "x"}) for path in ("../out", ".git/config", ".env", "a\0", "app.txt/b")
    ]
    server = serve(Reply(calls=tuple(mistakes)), FIX, "Done.")
    fixing(project)
    assert project.run().verdict == "PROVEN"
    assert [text[:6] for text in server.requests[1].results] == ["Error:"] * len(mistakes)


def test_a_reader_sees_no_secret_in_the_real_checkout(tmp_path, serve):
    project = Project(tmp_path / "own", {"app.txt": "plain\n", ".gitignore": "local.cfg\n", "sub/.env": "PLANTED\n"})
    (tmp_path / "outside.txt").write_text("PLANTED\n")
    (project.path / "link.txt").symlink_to(tmp_path / "outside.txt")
    hidden = ["local.cfg", ".env", ".git/planted", ".mini-ork/planted"]
    for name in hidden:
        project.write(name, "PLANTED\n")
    reads = [call("read", path=name) for name in (*hidden, "sub/.env", "link.txt", "../outside.txt")]
    server = serve(batch(*reads, call("search", pattern="PLANTE."), call("list"), FIX), "Nothing.", on=project)
    project.recipe([node("researcher")])
    assert project.run().verdict == "PROVEN"
    last = server.requests[-1]
    assert last.tools == ["read", "list", "search"]
    assert "PLANTED" not in json.dumps(last.body)
    assert "app.txt" in last.results[-2]
    assert (project.path / "app.txt").read_text() == "plain\n"


def test_a_node_that_does_not_edit_writes_only_its_outputs(project, serve):
    tries = batch(FIX, call("run", command="echo spoilt > app.txt"), call("write", path="notes.md", content="mine"))
    server = serve(tries, "The reply.", FIX, "Done.")
    tools = {"native": ["EDIT", "write", "Bash"]}
    fixing(project, node("researcher", tools=tools, outputs=[{"name": "notes", "path": "notes.md"}]))
    ran = project.run()
    assert (ran.verdict, ran.text("notes.md")) == ("PROVEN", "mine"), ran
    assert server.requests[0].tools == ["edit", "write", "run"]
    assert server.requests[1].results[0].startswith("Error: you may not change")
    assert "spoilt" not in ran.text("artifact.patch")


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_a_command_cannot_change_the_real_checkout(project, serve, sandbox):
    serve(call("run", command="echo spoilt > app.txt"), "Done.")
    project.recipe([node("researcher", tools={"native": ["Bash"]})])
    assert project.run("--sandbox", sandbox).verdict == "PROVEN"
    assert (project.path / "app.txt").read_text() == "broken\n"


def test_commands_import_the_checkouts_code_and_get_no_key(tmp_path, serve):
    project = Project(tmp_path / "own", {"app.txt": "fixed\n", "src/lib.py": "VALUE = 1\n"})
    line = f"{sys.executable} -c 'import lib; print(lib.VALUE)'; echo key=${{LANE_KEY:-none}}; seq 100000"
    edit = call("edit", path="src/lib.py", old="1", new="22")
    server = serve(batch(edit, call("run", command=line)), "Done.", on=project, api_key_env="LANE_KEY")
    fixing(project)
    assert project.run(env={"LANE_KEY": "test-key-0123456789"}).verdict == "PROVEN"
    output = server.requests[-1].results[-1]
    assert output.startswith("22\nkey=none\n")
    assert output.endswith("100000\n\nExit code 0.")
    assert len(output) < 4_200


def test_a_killed_run_repeats_no_turn_and_no_edit(project, serve):
    server = serve(call("run", command="echo fixed >> app.txt"), Reply("wait", stop="hang"), "Done.")
    fixing(project)
    with project.spawn("run", "job", "--message=Fix the app") as process:
        wait_for(lambda: len(server.requests) == 2)
        process.kill()
    ran = Ran(project.cli("run", "--resume", project.sql("SELECT id FROM task_runs")[0][0], "--json"))
    assert ran.verdict == "PROVEN", ran
    assert [each.body for each in server.requests[2:]] == [server.requests[1].body]
    assert ran.text("artifact.patch").count("+fixed") == 1


@both_kinds
def test_the_turn_limit_asks_once_for_an_answer(project, serve, kind):
    server = serve(FIX, call("list"), "Done.", kind=kind, max_turns=2)
    fixing(project)
    assert project.run().verdict == "PROVEN"
    assert ["none" in str(each.body.get("tool_choice")) for each in server.requests] == [False, False, True]


@pytest.mark.parametrize("last", [call("list"), Reply(" ")])
def test_running_out_of_turns_is_named_and_more_turns_go_on(project, serve, last):
    serve(FIX, call("list"), last, max_turns=2)
    fixing(project, retry=QUICK)
    ran = project.run()
    assert (ran.verdict, ran.cause["reason"]) == ("UNVERIFIED", "provider_max_turns"), ran
    assert "max_turns: 2" in ran.cause["detail"]
    assert "max_turns" in json.loads(project.cli("recover", ran.run_id, "--json").stdout)["advice"]
    server = serve(call("read", path="app.txt"), "Done.", max_turns=5)
    server.requests.clear()
    assert project.resume(ran).verdict == "PROVEN"
    assert server.requests[-1].results[2:] == ["1\tfixed"]


def test_silence_with_turns_to_spare_is_an_empty_reply(project, serve):
    serve(FIX, Reply(" "))
    fixing(project, retry=QUICK)
    assert project.run().cause["reason"] == "provider_empty"


def test_a_review_in_prose_is_asked_for_again_under_the_schema(project, serve):
    server = serve(
        "Notes.", call("read", path="app.txt"), "Looks wrong.", '{"verdict": "request_changes", "findings": ["no"]}'
    )
    project.recipe(
        [node("researcher"), node("reviewer")],
        chain("researcher", "reviewer"),
        contract={"source_artifact": "context-researcher.json"},
    )
    assert project.run().verdict == "REFUTED"
    assert ["response_format" in each.body for each in server.requests[1:4]] == [False, False, True]


@pytest.mark.parametrize("window", [{"context_tokens": 8000}, {}])
def test_old_output_makes_room(tmp_path, serve, window):
    project = Project(tmp_path / "own", {"app.txt": "broken\n", "long.lock": ("x" * 99 + "\n") * 30})
    script, refused = iter([*[call("read", path="long.lock")] * 16, FIX, Reply("Done.")]), []

    def model(request):
        if (tokens := len(json.dumps(request.body)) // 3) > 8000:
            refused.append(tokens)
            return Reply("This model's maximum context length is 8000 tokens", status=400)
        return next(script)._replace(tokens=(tokens, 20, 0))

    server = serve(model, on=project, **window)
    fixing(project)
    assert project.run().verdict == "PROVEN"
    assert len(refused) == (0 if window else 1)
    sent = [each.body["messages"] for each in server.requests]
    assert 1 <= sum(later[: len(earlier)] != earlier for earlier, later in pairwise(sent)) <= 4


@pytest.mark.parametrize("tools", [True, False])
def test_a_model_that_calls_no_tool_edits_in_its_reply(project, serve, tools):
    server = serve("app.txt\n```\nfixed\n```", tools=tools)
    fixing(project)
    assert project.run().verdict == "PROVEN"
    prompt = server.requests[0].prompt
    assert ("broken" in prompt, "SEARCH" in prompt) == (not tools, not tools)
    assert bool(server.requests[0].tools) == tools


@pytest.mark.parametrize("tools", [True, False])
def test_a_lane_that_makes_no_edit_gets_no_verdict(project, serve, tools):
    server = serve("I would rather not.", tools=tools)
    fixing(project)
    ran = project.run()
    assert (ran.verdict, "`tools: false`" in ran.cause["detail"]) == ("UNVERIFIED", True), ran
    server.replies = ["app.txt\n```\nfixed\n```"]
    assert project.resume(ran).verdict == "PROVEN"


@both_kinds
def test_a_turn_that_broke_off_is_charged_for_what_it_wrote(project, serve, kind):
    serve(Reply("word " * 1400, stop="cut"), kind=kind, price={"input": 0, "output": 100})
    fixing(project, retry={"max_attempts": 1})
    assert project.run().cost_usd == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize(
    ("message", "advice"), [("m does not support tools", "`tools: false`"), ("prompt is too long", "context window")]
)
def test_a_refusal_names_its_cure(project, serve, message, advice):
    server = serve(Reply(message, status=400))
    fixing(project)
    ran = project.run()
    assert (ran.verdict, advice in ran.cause["detail"]) == ("UNVERIFIED", True), ran
    assert message in ran.cause["detail"]
    server.replies = ["app.txt\n```\nfixed\n```"]
    assert project.resume(ran).verdict == "PROVEN"


FAULTS = {
    "rate_limit": Reply("slow down", status=429, headers=(("Retry-After", "0"),)),
    "server": Reply("oops", status=500),
    "cut_off": Reply("half of it", stop="cut"),
    "malformed": Reply(events=("{not json",)),
}


@both_kinds
def test_passing_faults_are_survived(project, serve, kind):
    serve(*FAULTS.values(), FIX, *FAULTS.values(), "Done.", kind=kind)
    fixing(project, retry={**QUICK, "max_attempts": 5})
    assert project.run().verdict == "PROVEN"


@pytest.mark.parametrize("fault", [*FAULTS, "timeout"])
def test_a_lasting_fault_leaves_a_run_that_resumes(project, serve, fault):
    server = serve(FIX, FAULTS.get(fault, Reply("wait", stop="hang")), kind="anthropic")
    fixing(project, retry=QUICK, timeout_minutes=0.06 if fault == "timeout" else 1)
    ran = project.run()
    assert ran.ending == (3, "unverified", "UNVERIFIED")
    assert fault in ran.cause["reason"]
    server.replies = ["Done."]
    assert project.resume(ran).verdict == "PROVEN"
