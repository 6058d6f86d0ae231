"""The event stream."""

import time

from mini_ork.locks import lease
from mini_ork.state.db import Store
from mini_ork.state.runs import RunRow, create_run, update_run
from support.inspecting import fixing, patch
from support.projects import node, wait_for
from support.serving import serve


def until(changes, **wanted):
    seen = []
    while not (seen and wanted.items() <= seen[-1].items()):
        seen.append(next(changes))
    return seen


def steps(changes):
    return [change["step"] for change in changes if change["kind"] == "note"]


def note(store, run_id, *names):
    with store.transaction():
        for name in names:
            store.execute(
                "INSERT INTO traces (run_id, kind, step, at) VALUES (?, 'note', ?, ?)", [run_id, name, time.time()]
            )


def add_run(store, run_id, root_id):
    create_run(store, RunRow(run_id, "job", "job", "", "", "", "", "", "{}", root_id, 1.0, 1.0))


def test_it_follows_a_run_of_the_command_line_from_before_there_is_a_database(project):
    fixing(project, [patch("wrong")], "escalate")
    with serve(project) as server, server.events() as changes:
        ran = project.run()
        seen = until(changes, kind="inbox", run_id=ran.run_id)
        told = [(each["kind"], each["step"]) for each in seen if each["kind"] in ("start", "finish")]
        assert told == project.sql("SELECT kind, step FROM traces WHERE kind IN ('start', 'finish') ORDER BY id") != []
        with server.events(run=ran.run_id) as own:
            project.cli("inbox", "approve", 1)
            assert until(own, kind="inbox")[-1]["run_id"] == ran.run_id


def test_it_resumes_with_nothing_lost_even_where_ids_were_used_again(project):
    with Store(project.home / "state.db") as store, serve(project) as server:
        note(store, "kept", "old")
        with server.events(after="nonsense") as changes:
            note(store, "discarded", "a", "b")
            seen = until(changes, step="b")
        assert steps(seen) == ["a", "b"]
        store.execute("DELETE FROM traces WHERE run_id = 'discarded'")
        note(store, "kept", *(missed := [str(number) for number in range(1200)]))
        with server.events(after=seen[-1]["id"]) as changes:
            assert steps(until(changes, step=missed[-1])) == missed


def test_a_stream_of_one_run_has_its_children_and_no_others(project):
    with Store(project.home / "state.db") as store, serve(project) as server, lease(project.home, "root"):
        for run_id, root_id in (("root", "root"), ("child", "root"), ("other", "other")):
            add_run(store, run_id, root_id)
        with server.events(run="root") as changes, server.events() as everything:
            store.execute("INSERT INTO lane_health VALUES ('main', 1, '', 0)")
            assert next(everything)["kind"] == "state"
            note(store, "other", "theirs")
            note(store, "child", "ours")
            assert steps(until(changes, step="ours")) == ["ours"]
            update_run(store, "root", status="accepted")
            assert until(changes, kind="status")[-1]["run_id"] == "root"


def test_it_notices_a_run_whose_process_was_killed(project):
    project.recipe([node("wait", "command", run="sleep 20")])
    with serve(project) as server, project.spawn("run", "job", "--message=Wait") as process:
        ((run_id,),) = wait_for(
            lambda: list(project.home.glob("runs/*")) and project.sql("SELECT run_id FROM attempts")
        )
        with server.events(run=run_id) as changes:
            process.kill()
            assert until(changes, kind="status")[-1]["run_id"] == run_id
        assert "interrupted" in str(server.page("runs"))
