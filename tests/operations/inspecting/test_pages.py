"""Every page against its schema, on real runs, and the board in a pipe and on a terminal."""

import json
import os
import pty
import shutil
import signal
import sqlite3
import time
from contextlib import chdir, closing

import jsonschema
import pytest
from rich.cells import cell_len

from mini_ork.config.schema import load_schema
from mini_ork.errors import MiniOrkError
from mini_ork.ide_pages import PAGES, page
from mini_ork.ide_pages import runs as run_pages
from mini_ork.operations.inspecting.graph import _pinned_graph
from mini_ork.state.costs import Charge, record_charge, totals
from mini_ork.state.db import MIGRATIONS, Store, open_to_read
from mini_ork.state.runs import RunRow, create_run, find_run
from support.inspecting import fixing, look, patch, refusal
from support.projects import chain, edge, node, wait_for

LISTS = [name for name in PAGES if name not in ("run", "node", "diff", "changes", "lines", "documents")]
RETRY = [edge("check", "implementer", "retries", max_rounds=2)]


def closed(schema):
    """The schema allows later keys; today's pages may hold none that it does not describe."""
    if not isinstance(schema, dict):
        return schema
    return {key: closed(each) for key, each in schema.items()} | (
        {"unevaluatedProperties": False} if "required" in schema else {}
    )


def strict_validator():
    schema = load_schema("pages")
    jsonschema.Draft202012Validator.check_schema(schema)
    parts = {name: closed(each) for name, each in schema["$defs"].items()}
    for name in PAGES:
        parts[f"{name}_page"]["properties"] |= schema["properties"]
    parts["run_page"]["properties"]["levels"] = schema["$defs"]["run_page"]["properties"]["levels"]
    return jsonschema.Draft202012Validator({**schema, "$defs": parts})


VALIDATOR = strict_validator()


def read(project, name, /, **parameters):
    with chdir(project.path), open_to_read(project.home / "state.db") as store:
        data = page(name, store, project.home, **parameters)
    VALIDATOR.validate(data)
    assert json.loads(json.dumps(data, ensure_ascii=False, allow_nan=False).encode()) == data
    return data


def every_page(project):
    """The last run's page, after all the others have been checked."""
    run = read(project, "run", run="last")
    for name in ("board", "runs", "inbox", "costs", "lessons"):
        read(project, name)
    read(project, "diff", run="last")
    for file in read(project, "changes", run="last")["files"][:1]:
        assert read(project, "lines", run="last", file=file["number"])["path"] == file["path"]
    for each in run["graph"]["nodes"]:
        assert read(project, "node", run="last", node=each["name"])["node"]["state"] == each["state"]
    return run


def states(run):
    return {each["name"]: each["state"] for each in run["graph"]["nodes"]}


def test_an_empty_home_has_every_page_and_stays_empty(project):
    assert all(read(project, name)["page"] == name for name in LISTS)
    assert "No runs yet" in project.cli("board").stdout
    assert not project.home.exists()


def test_a_run_that_was_fixed_in_its_second_round(project):
    fixing(project, [patch("not yet", cost_usd=0.25), patch("fixed", cost_usd=0.5)], edges=RETRY)
    project.run()
    run = every_page(project)
    layers = {each["name"]: each["layer"] for each in run["graph"]["nodes"]}
    assert layers == {"implementer": 0, "check": 1, "accept": 2, "publisher": 3, "rollback": layers["rollback"]}
    assert {("check", "implementer", "retry"), ("check", "rollback", "escalate")} <= {
        (each["source"], each["target"], each["kind"]) for each in run["graph"]["edges"]
    }
    assert [(each["node"], each["state"]) for each in run["timeline"]][1] == ("check", "failed")
    assert (states(run)["rollback"], run["actions"], run["problems"]) == ("skipped", ["merge", "discard"], [])
    assert "+fixed" in read(project, "diff", run="last")["patch"]["text"]
    assert [(each["name"], each["cost_usd"]) for each in read(project, "costs")["by_recipe"]] == [("job", 0.75)]
    assert read(project, "lessons")["lessons"][0]["node"] == "implementer"
    assert look(project, "board")["spend"]["today_usd"] == 0.75
    assert json.loads(project.cli("board", "page", "run", "run=last").stdout)["graph"] == run["graph"]
    assert project.cli("publish", "last", "--merge").returncode == 0
    assert read(project, "run", run="last")["actions"] == ["discard"]


ENDINGS = {
    "accepted": lambda p: (p.script({}), p.recipe([node("researcher")], verifiers={"check": "echo fine"})),
    "failed": lambda p: (p.script({}), p.recipe([node("researcher")], verifiers={"check": "echo no; exit 1"})),
    "rolled_back": lambda p: fixing(p, [patch("wrong")]),
    "escalated": lambda p: fixing(p, [patch("wrong")], policy="escalate"),
    "blocked": lambda p: fixing(p, [patch("fixed")], implementer={"gates": ["human_gate"]}),
    "unverified": lambda p: fixing(p, [patch("fixed")], check="no-such-program"),
    "vacuous": lambda p: fixing(p, [patch("fixed")], check="""echo '{"verdict": "vacuous"}'"""),
}


@pytest.mark.parametrize("status", ENDINGS)
def test_each_ending_has_its_pages(project, status):
    ENDINGS[status](project)
    ran = project.run()
    run, waits = every_page(project), status in ("blocked", "escalated")
    assert (run["run"]["status"], run["run"]["verdict"], run["problems"]) == (status, ran.verdict, [])
    assert "accept" in states(run)
    assert ("resume" in run["actions"], "merge" in run["actions"]) == (status != "accepted", False)
    assert len(run["inbox"]) == len(read(project, "board")["active"]) == waits


def test_a_resumed_run_is_shown_live_and_then_as_killed(project, tmp_path):
    began, go = tmp_path / "began", tmp_path / "go"
    check = f"test -e {go} || exec no-such-program; echo fine"
    slow = node("slow", "command", run=f"touch {began}; while test -e {go}; do sleep 0.1; done")
    project.recipe([node("check", "verifier"), slow], chain("check", "slow"), {"check": check})
    ran = project.run("--sandbox", "none")
    assert ran.status == "unverified"
    go.touch()
    with project.spawn("run", "--resume", ran.run_id) as process:
        try:
            wait_for(began.exists)
            run, board = every_page(project), project.cli("board").stdout
        finally:
            process.kill()
            go.unlink()
    assert states(run) == {"check": "succeeded", "slow": "running", "accept": "pending"}
    assert (run["actions"], run["cause"], run["verifiers"][0]["result"]) == (["stop"], None, "pass")
    assert "Active" in board and "pending: accept" in board
    shutil.rmtree(project.home / "locks")
    run = every_page(project)
    assert (states(run)["slow"], run["actions"]) == ("interrupted", ["resume", "discard"])
    assert [len(read(project, "runs", status=each)["runs"]) for each in ("running", "interrupted")] == [0, 1]
    assert not (project.home / "locks").exists()


def test_no_page_runs_a_recipes_code_and_damage_is_named(project, tmp_path):
    touch = f"open({str(mark := tmp_path / 'ran')!r}, 'w').close()\n"
    recipe = fixing(project, [patch("fixed")], files={"register.py": touch})
    project.run()
    mark.unlink()
    assert read(project, "recipes", recipe="job")["recipe"]["module"]["text"].startswith("# Generated")
    shutil.rmtree(recipe)
    assert every_page(project)["graph"]["edges"]
    next(project.home.glob("plans/*/run.py")).write_text(touch)
    _pinned_graph.cache_clear()
    for folder in ("runs", "records"):
        shutil.rmtree(project.home / folder)
    project.sql("UPDATE task_runs SET result = '{'")
    shutil.rmtree(project.path / ".git")
    run = every_page(project)
    assert list(states(run)) == ["implementer", "check", "accept", "publisher"]
    assert len(run["problems"]) == 2
    assert "damaged" in read(project, "node", run="last", node="implementer")["problems"][-1]
    assert not mark.exists()


def test_a_childs_page_offers_no_action(project):
    project.script({})
    project.recipe([node("researcher")], verifiers={"check": "echo fine"}, name="inner")
    project.recipe([node("part", "subgraph", recipe="inner")], verifiers={"check": "echo fine"})
    project.run()
    run = every_page(project)
    child = read(project, "run", run=run["children"][0]["run_id"])
    assert (run["problems"], child["problems"], child["actions"]) == ([], [], [])
    assert states(child) == {"researcher": "succeeded", "accept": "succeeded"}


def test_long_replies_and_diffs_are_cut(project):
    fixing(project, [patch("fixed\n" + "a line of the file\n" * 40_000, reply="a line of the reply\n" * 10_000)])
    project.run()
    diff = read(project, "diff", run="last")["patch"]
    assert diff["cut"] and len(diff["text"]) <= run_pages.DIFF_CHARACTERS < diff["size"]
    files = read(project, "node", run="last", node="implementer")["rounds"][0]["files"]
    reply = next(each for each in files if each["cut"])
    assert len(reply["text"]) <= run_pages.FILE_CHARACTERS < reply["size"] and reply["text"].endswith("reply\n")


def test_a_broken_recipe_has_findings_and_an_edit_is_seen_at_once(project):
    project.recipe([node("researcher")], [edge("researcher", "nowhere")])
    recipe = read(project, "recipes", recipe="job")["recipe"]
    assert (recipe["graph"], recipe["module"]) == (None, None)
    assert ("workflow.yaml", "unknown-node") in {(each["file"], each["rule"]) for each in recipe["findings"]}
    project.recipe([node("researcher")], task_class={"description": "Mended"})
    recipe = read(project, "recipes", recipe="job")["recipe"]
    assert recipe["graph"] and recipe["description"] == "Mended"


def test_the_queue_holds_epics_and_automations(project):
    with Store(project.home / "state.db") as store:
        texts = dict.fromkeys(("recipe", "project_dir", "choices", "kickoff"), "x") | {"created_at": 1}
        store.insert("epics", {**texts, "title": "First", "recipe_dir": "x", "priority": 0})
        when = {"cron": "0 3 * * *", "zone": "UTC", "due_at": 2}
        store.insert("automations", {**texts, **when, "name": "nightly", "search_path": ""})
    queue = read(project, "queue")
    assert (queue["epics"][0]["title"], queue["automations"][0]["name"]) == ("First", "nightly")


@pytest.mark.parametrize(
    ("name", "parameters", "words"),
    [
        ("rnus", {}, "no page"),
        ("run", {}, "needs the parameter"),
        ("run", {"run": "x\udcff"}, "no run"),
        ("runs", {"store": "1"}, "no parameter"),
        ("runs", {"limit": "-1"}, "cannot be"),
        ("runs", {"limit": "9" * 5000}, "cannot be"),
        ("runs", {"status": "fine"}, "cannot be"),
        ("inbox", {"before": "x"}, "cannot be"),
        ("recipes", {"recipe": "../recipes/code-fix"}, "no recipe"),
    ],
)
def test_bad_parameters_are_refused(project, name, parameters, words):
    with pytest.raises(MiniOrkError, match=words):
        read(project, name, **parameters)


def add_runs(project, *names, title="A title"):
    with Store(project.home / "state.db") as store:
        for name in names:
            now = time.time()
            create_run(store, RunRow(name, "job", "job", title, "", "", "pin", "", "{}", name, now, now, "failed"))


def charge(run, cost):
    return Charge(run, run, "work", 1, 0, "implementer", "main", "model", None, 10, 5, 2, 1, cost, False, 1.0)


def test_runs_are_paged_and_found_by_either_end(project):
    add_runs(project, "a-111111", "b-221111", "c-333333")
    first = read(project, "runs", limit="2")
    rest = read(project, "runs", limit=2, before=first["next"])
    assert ([each["run_id"][0] for each in first["runs"] + rest["runs"]], rest["next"]) == (["c", "b", "a"], None)
    with Store(project.home / "state.db") as store:
        assert [find_run(store, name).id[0] for name in ("21111", "3", "a-", "3333")] == ["b", "c", "a", "c"]
        with pytest.raises(MiniOrkError, match="several"):
            find_run(store, "1111")
    assert "KEY=VALUE" in refusal(project, "board", "page", "run", "last")


def test_the_roll_up_holds_an_older_ledger_and_new_calls(project):
    project.home.mkdir()
    with closing(sqlite3.connect(project.home / "state.db")) as db:
        db.executescript("".join(each.read_text() for each in MIGRATIONS[:5]) + "PRAGMA user_version = 5;")
        for at in (time.time() - 5 * 86400, time.time()):
            db.execute(f"INSERT INTO costs VALUES (NULL{', ?' * 17})", (*charge("a", 0.5), at))
        db.commit()
    with Store(project.home / "state.db") as store:
        record_charge(store, charge("b", 0.25))
        record_charge(store, charge("b", None))
        assert totals(store, "lane", 30) == [("main", 4, 0, 1, 0, 52, 20, 1.25, 4.0)]
        assert totals(store, "lane", 2) == [("main", 3, 0, 1, 0, 39, 15, 0.75, 3.0)]
    _, row, total = project.cli("cost", "-n", "1").stdout.splitlines()
    assert row.startswith("b ") and "earlier runs" in total and "$1.25" in total


def test_the_board_fits_and_a_title_cannot_steer_the_terminal(project):
    add_runs(project, "one", title="\x1b[2J\x07\r\n\u202e" + "漢字" * 60)
    lines = project.cli("board", env={"COLUMNS": "50"}).stdout.splitlines()
    assert all(line.isprintable() and cell_len(line) <= 50 for line in lines)
    assert "漢" in lines[-1] and lines[-1].endswith("...")


def test_watching_follows_a_new_home_and_gives_the_terminal_back(project):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    seen = bytearray()

    def shown(text):
        try:
            seen.extend(os.read(ours, 1 << 16))
        except BlockingIOError:
            return text in seen

    with project.spawn("board", "--watch", stdout=theirs, env={**os.environ, "LINES": "8"}) as process:
        try:
            wait_for(lambda: shown(b"No runs yet"))
            add_runs(project, *(f"run-{number}" for number in range(9)))
            wait_for(lambda: shown(b"6 more lines"))
        finally:
            process.send_signal(signal.SIGINT)
        wait_for(lambda: shown(b"\x1b[?1049l"))
    assert process.returncode == 130 and b"run-8" in seen
    os.close(ours)
    os.close(theirs)
