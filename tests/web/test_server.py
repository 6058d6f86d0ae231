"""The command, and the actions of a page."""

import os
import signal
import subprocess
import sys
import time
import zipfile

import httpx
import pytest

from support import delivering
from support.inspecting import FIXED, fixing, look, patch, refusal
from support.projects import CHECKOUT, edge, node, wait_for
from support.serving import serve


def status(project, run_id):
    return project.sql("SELECT status FROM task_runs WHERE id = ?", run_id)[0][0]


def test_a_busy_port_is_named_and_ctrl_c_ends_open_streams(project):
    with serve(project) as server, server.events() as changes:
        assert f"port {server.port} is in use" in refusal(project, "serve", "--port", server.port)
        began = time.monotonic()
        assert server.stop() == 0 and time.monotonic() - began < 3
        assert list(changes) == [] and len(server.log.splitlines()) == 1


def test_without_the_extra_it_says_what_to_install(project):
    hook = project.write("hide/sitecustomize.py", "import sys\nsys.modules['uvicorn'] = None\n")
    done = project.cli("serve", "--port=0", env={"PYTHONPATH": str(hook.parent)})
    assert done.returncode == 2 and ".[web]" in done.stderr


def test_open_gives_the_browser_a_link_that_works_once(project):
    seen = project.path / "seen"
    browser = project.write("browser", f"#!{sys.executable}\nimport sys\nopen({str(seen)!r}, 'w').write(sys.argv[1])\n")
    browser.chmod(0o755)
    with serve(project, "--open", env={"BROWSER": str(browser)}) as server:
        link = wait_for(lambda: seen.exists() and seen.read_text())
        assert server.token not in link and server.http.get("/open/guess").status_code == 403
        assert httpx.get(link, trust_env=False).headers["location"] == server.address
        assert httpx.get(link, trust_env=False).status_code == 403


def test_a_run_is_stopped_and_resumed_and_outlives_the_server(project):
    project.recipe([node("wait", "command", run="sleep 2")])
    with serve(project) as server:
        run_id = server.start()
        wait_for(lambda: project.sql("SELECT 1 FROM attempts"))
        server.post(f"runs/{run_id}/stop")
        wait_for(lambda: status(project, run_id) == "interrupted")
        server.post(f"runs/{run_id}/resume")
        os.killpg(server.process.pid, signal.SIGINT)
        assert server.process.wait(10) == 0
    assert wait_for(lambda: status(project, run_id) != "running") and status(project, run_id) == "accepted"


def test_answers_reach_the_run_and_resume_it(project):
    nodes = [node("implementer"), node("publisher")]
    project.recipe(nodes, [edge("implementer", "publisher", "human_decision_gate")], {"check": FIXED})
    project.script({"implementer": [patch("fixed"), patch("fixed well")]})
    with serve(project) as server:
        run_id = server.start(kickoff="--help is wrong")
        wait_for(lambda: status(project, run_id) == "blocked")
        assert "needs a note" in server.post("inbox/1/reject", 400)["error"]
        server.post("inbox/1/reject", note="say it well")
        wait_for(lambda: project.sql("SELECT 1 FROM inbox WHERE id = 2") and status(project, run_id) == "blocked")
        assert "say it well" in server.http.get(f"/api/runs/{run_id}/files/evidence/implementer/2/prompt.md").text
        assert "final" in server.post("inbox/1/approve", 400)["error"]
        assert server.post("inbox/2/approve")["resumed"]
        wait_for(lambda: status(project, run_id) == "published")
        assert server.page("run", run=run_id)["page"] == "run"


def test_a_refused_start_or_resume_gives_the_reason(project):
    fixing(project, [patch("fixed")], workflow={"review_after_nodes": ["implementer"]})
    project.recipe([node("implementer")], [edge("implementer", "nobody")], name="bad")
    ran = project.run()
    for name in ("providers", "agents"):
        (project.home / f"config/{name}.yaml").write_text("[")
    with serve(project) as server:
        assert "nobody" in server.post("runs", 400, recipe="bad", kickoff="Fix")["error"]
        assert ".yaml" in server.post(f"runs/{ran.run_id}/resume", 400)["error"]
        told = server.post("inbox/1/approve", 400)["error"]
        assert "is approved, but" in told and ".yaml" in told
        for name in ("providers", "agents"):
            (project.home / f"config/{name}.yaml").unlink()
        assert "lane" in str(server.post("runs", 400, recipe="job", kickoff="Fix"))


def test_a_merge_waits_for_approval_then_delivers(project):
    delivering.prepare(project, task_class={"risk_class": "high"})
    run_id = delivering.proven(project).run_id
    with serve(project) as server:
        assert server.post(f"runs/{run_id}/merge", 409)["inbox"] == [1]
        assert not server.post("inbox/1/approve")["resumed"]
        assert "is now on" in server.post(f"runs/{run_id}/merge")["message"]
    assert (project.path / "app.txt").read_text().startswith("fixed")


def test_a_conflict_changes_nothing_and_discarding_work_needs_force(project):
    delivering.prepare(project, publisher=False)
    run_id = delivering.proven(project).run_id
    delivering.commit(project, **{"app.txt": "mine\n"})
    before = delivering.checkout(project)
    with serve(project) as server:
        told = server.post(f"runs/{run_id}/merge", 400)
        assert "app.txt" in told["error"] and told["fix"] and delivering.checkout(project) == before
        assert server.post(f"runs/{run_id}/discard", 409)["losses"]
        server.post(f"runs/{run_id}/discard", 400, force="no")
        assert server.post(f"runs/{run_id}/discard", force=True)["run_id"] == run_id
        server.post(f"runs/{run_id}/discard", 404)
    assert look(project, "status") == []


@pytest.mark.heavy
def test_the_wheel_holds_every_static_file(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, CHECKOUT], check=True)
    static = [path for path in (CHECKOUT / "mini_ork/web/static").rglob("*") if path.is_file()]
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert static and {str(path.relative_to(CHECKOUT)) for path in static} <= set(wheel.namelist())
