"""What the server refuses."""

import os

import httpx
import psutil
import pytest

from support.inspecting import fixing, patch
from support.projects import Project
from support.serving import serve

MARKUP = "<html><script>document.title = 'run'</script></html>"


@pytest.fixture
def site(tmp_path):
    project = Project(tmp_path / "project")
    fixing(project, [patch("fixed")])
    with serve(project) as server:
        yield project, server


def test_it_wants_the_token_its_own_host_and_its_own_origin(site):
    project, server = site
    assert [each.laddr.ip for each in psutil.Process(server.process.pid).net_connections()] == ["127.0.0.1"]
    calls = [("GET", path) for path in ("pages/runs", "events", "runs/x/files/y", "unknown")]
    calls += [("POST", path) for path in ("runs", "runs/x/stop", "runs/x/merge", "runs/x/discard", "inbox/1/approve")]
    wrong = [({"Authorization": value}, 401) for value in ("", "Bearer", f"Bearer {server.token[:-1]}", b"Bearer \xff")]
    wrong += [({"Host": value}, 403) for value in (f"site.invalid:{server.port}", "127.0.0.1", "localhost:1")]
    wrong += [({"Origin": value}, 403) for value in ("null", "http://site.invalid", "http://127.0.0.1:1")]
    for method, path in calls:
        for headers, status in wrong:
            response = server.http.request(method, f"/api/{path}", headers=headers)
            assert (response.status_code, set(response.json())) == (status, {"error", "fix"}), (path, headers)
    assert httpx.get(f"{server.url}/api/pages/runs?token={server.token}", trust_env=False).status_code == 401
    own = {"Host": f"localhost:{server.port}", "Origin": f"http://localhost:{server.port}"}
    assert server.http.get("/api/pages/runs", headers=own).status_code == 200
    assert server.stop() == 0
    assert server.token not in server.log and not (project.home / "state.db").exists()


def test_the_page_needs_no_token_and_allows_no_inline_script(site):
    _, server = site
    page = httpx.get(server.url, trust_env=False)
    policy = page.headers["content-security-policy"]
    assert page.status_code == 200 and "script-src 'self';" in policy and "unsafe" not in policy
    assert server.token not in page.text and "set-cookie" not in page.headers
    assert server.http.get("/", headers={"Host": "site.invalid"}).status_code == 403
    assert server.http.get("/static/%2e%2e/app.py").status_code == 404


def test_only_plain_files_of_the_run_are_served_and_only_as_text(site):
    project, server = site
    ran, outside = project.run(), project.write("private/note.txt", "not the run's")
    for name in ("page.html", "image.svg", "é b.js"):
        (ran.dir / name).write_text(MARKUP)
        response = server.http.get(f"/api/runs/{ran.run_id}/files/{name}")
        assert (response.text, response.headers["content-type"]) == (MARKUP, "text/plain; charset=utf-8")
        assert response.headers["x-content-type-options"] == "nosniff"
        assert "sandbox" in response.headers["content-security-policy"]
    (ran.dir / "link").symlink_to(outside)
    (ran.dir / "folder").symlink_to(outside.parent)
    os.mkfifo(ran.dir / "pipe")
    names = ("link", "folder/note.txt", "pipe", "evidence", "", "%2e%2e/%2e%2e/state.db", outside, "a%00", "n" * 5000)
    for path in [*(f"{ran.run_id}/files/{name}" for name in names), "%2e%2e/files/state.db", "last/files/page.html"]:
        assert server.http.get(f"/api/runs/{path}").status_code == 404, path
    os.truncate(ran.dir / "page.html", 17 * 2**20)
    assert "16 MiB" in server.http.get(f"/api/runs/{ran.run_id}/files/page.html").json()["error"]


def test_bad_input_gets_a_message_and_starts_nothing(site):
    project, server = site
    for name in ("recipes/job", str(project.path / "recipes/job"), "../recipes/job", "--help", ""):
        assert "no recipe" in server.post("runs", 404, recipe=name, kickoff="Fix")["error"]
    assert server.http.get("/api/pages/recipes", params={"recipe": "recipes/job"}).status_code == 400
    for kickoff in (" ", None, 3, ["x"], "a\0"):
        assert "kickoff" in server.post("runs", 400, recipe="job", kickoff=kickoff)["error"]
    for body in (b"{", b"[]", b"\xff", b"[" * 100_000):
        assert "JSON" in server.http.post("/api/runs", content=body).json()["error"]
    for body in (b" " * (2**20 + 1), iter([b" " * 2**19] * 3)):
        assert server.http.post("/api/runs", content=body).status_code == 413
    for query in ("nothing", "run", "runs?limit=x", "runs?limit=-1", "runs?home=x", "runs?other=1", "run?run=%00"):
        assert server.http.get(f"/api/pages/{query}").status_code == (404 if "run=" in query else 400), query
    assert "no inbox item" in server.post(f"inbox/{10**30}/approve", 400)["error"]
    assert not (project.home / "runs").exists() and "Traceback" not in server.log
