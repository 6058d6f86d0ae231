import json
import socket

import pytest

from support.model_server import ModelServer, Reply, call
from support.projects import Project, node

TESTS = "def test_good():\n    open('litter', 'w').close()\n\ndef test_old():\n    assert False\n"


def doctor(project, *words, **options):
    done = project.cli("doctor", "--json", *words, **options)
    report = json.loads(done.stdout or "null")
    assert report and done.returncode == int(not report["ok"]), done.stderr
    return {check["name"]: check for check in report["checks"]}


def capable(request):
    if not request.results:
        return call("read", path="word.txt")
    return json.dumps({"word": request.results[0]}) if "response_format" in request.body else request.results[0]


def test_a_healthy_project_passes_and_nothing_is_left(tmp_path):
    project = Project(tmp_path / "repo", {"test_app.py": TESTS, ".gitignore": "made\n"})
    (scratch := tmp_path / "tmp").mkdir()

    def traces():
        files = project.git("status", "-s", "--ignored", "--", ".", ":!.mini-ork/state.db*")
        return project.git("for-each-ref"), project.git("worktree", "list"), files

    with ModelServer(capable) as server:
        project.cli("init", "--base-url", server.url, "--model", "m")
        project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"call": 0.25}})
        project.write(".mini-ork/config/project.yaml", {"setup": "touch made", "typecheck": "test -f made"})
        before = traces()
        checks = doctor(project, env={"TMPDIR": str(scratch)})
    statuses = {name: check["status"] for name, check in checks.items()}
    assert statuses == dict.fromkeys(
        ["config", "database", "git", "sandbox", "lane main", "setup", "typecheck"], "ok"
    ) | {"test": "note"}
    assert "test_old" in checks["test"]["detail"]
    assert (len(server.requests), traces(), list(scratch.iterdir())) == (3, before, [])
    cost = json.loads(project.cli("cost", "--json").stdout)
    assert (cost["cost_usd"], [(row["name"], row["calls"]) for row in cost["rows"]]) == (0.75, [("doctor", 3)])


def test_a_lane_that_cannot_do_what_a_run_needs_is_told_apart(project):
    def answer(request):
        match request.body["model"]:
            case "refuses-tools" | "needs-no-tools" if request.tools:
                return Reply("This model does not support tools.", status=400)
            case "refuses-results" if request.results:
                return Reply("Invalid history.", status=400)
            case "ignores-tools" | "needs-no-tools":
                return '{"word": "a guess"}'
            case "ignores-schema" if request.results:
                return request.results[0]
        return capable(request)

    expected = {
        "refuses-tools": ("failed", "`tools: false`"),
        "refuses-results": ("failed", "the turn after a tool call"),
        "ignores-tools": ("note", "`tools: false`"),
        "ignores-schema": ("note", "JSON"),
        "needs-no-tools": ("ok", "with a structured reply"),
    }
    with ModelServer(answer) as server:
        lane = {"kind": "openai-chat", "base_url": server.url, "price": {"call": 0}}
        lanes = {name: {**lane, "model": name, "tools": name != "needs-no-tools"} for name in expected}
        project.write(".mini-ork/config/providers.yaml", {"providers": lanes})
        checks = doctor(project)
    for name, (status, words) in expected.items():
        check = checks[f"lane {name}"]
        assert check["status"] == status and words in check["detail"] + check["fix"], check
    assert project.sql("SELECT count(*), count(failure) FROM costs") == [(len(server.requests), 2)]


@pytest.mark.parametrize(("word", "status"), [("$(cat word.txt)", "ok"), ("a guess", "note")])
def test_an_agent_with_its_own_tools_must_read_the_file(project, word, status):
    project.write(".mini-ork/config/agent.sh", f'#!/bin/sh\necho "{{\\"word\\": \\"{word}\\"}}"\n').chmod(0o755)
    project.lane({"kind": "executable", "script": "agent.sh"})
    assert doctor(project)["lane main"]["status"] == status


def test_each_fault_of_a_lane_has_its_fix(project):
    with ModelServer(Reply("planted-key is wrong", status=401)) as server:
        lane = {"kind": "openai-chat", "base_url": server.url, "model": "m"}
        priced = {**lane, "price": {"call": 0}}
        lanes = {
            "unpriced": lane,
            "keyless": {**priced, "api_key_env": "ABSENT"},
            "wrong": {**priced, "api_key_env": "KEY"},
        }
        project.write(".mini-ork/config/providers.yaml", {"providers": lanes})
        project.write(".mini-ork/config/agents.yaml", {"default_lane": "wrnog"})
        assert doctor(project, "--offline", env={"KEY": "planted-key"})["lane wrong"]["status"] == "ok"
        assert server.requests == []
        checks = doctor(project, env={"KEY": "planted-key"})
    fixes = {"lane unpriced": "price", "lane keyless": "ABSENT", "lane wrong": "vault set KEY", "agents": '"wrong"'}
    assert all(checks[name]["status"] == "failed" and fix in checks[name]["fix"] for name, fix in fixes.items()), checks
    assert "planted-key" not in json.dumps(checks)


def test_tests_that_the_sandbox_stops_name_the_grant(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        test = f"import socket\n\ndef test_db():\n    socket.create_connection(('127.0.0.1', {port})).close()\n"
        project = Project(tmp_path / "repo", {"test_db.py": test})
        project.script({})
        stopped = doctor(project)["test"]
        assert stopped["status"] == "failed"
        assert str(port) in stopped["fix"]
        project.write(".mini-ork/config/project.yaml", {"sandbox": {"ports": [port]}})
        assert doctor(project)["test"]["status"] == "ok"


def test_broken_commands_fail(project):
    assert "mini-ork init" in doctor(project)["config"]["fix"]
    project.script({})
    assert doctor(project)["test"]["status"] == "failed"
    project.write(".mini-ork/config/project.yaml", {"test": "python3 -m pytest"})
    assert "finds no test" in doctor(project)["test"]["detail"]
    project.write(".mini-ork/config/project.yaml", {"test": "no-such-runner", "typecheck": "no-such-checker"})
    checks = doctor(project)
    assert [checks[key]["status"] for key in ("test", "typecheck")] == ["failed", "failed"]
    project.write(".mini-ork/config/project.yaml", {"setup": "echo no luck >&2; exit 3"})
    assert "no luck" in doctor(project)["setup"]["detail"]


def test_no_tests_is_a_failure_only_where_there_is_code(project):
    def status():
        project.git("add", "-A")
        checks = json.loads(project.cli("doctor", "--offline", "--json").stdout)["checks"]
        return next(check["status"] for check in checks if check["name"] == "test")

    project.recipe([node("check", "verifier")])
    project.script({})
    assert status() == "note"
    project.write("app.py", "")
    assert status() == "failed"
