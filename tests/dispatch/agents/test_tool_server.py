"""The tools that the engine carries out for an agent CLI."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from mini_ork.dispatch.agents.tools import TOKEN_VARIABLE, Toolbox, serve_tools
from support.lanes import request_in
from support.projects import wait_for


def serve_commands(request, commands):
    return serve_tools(Toolbox(request._replace(edits=True, commands=commands), request.workspace / ".mini-ork"))


def call(url, token, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "run", "arguments": arguments}}
    return httpx.post(url, json=message, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=20)


def test_only_listed_commands_run_and_arguments_stay_text(tmp_path):
    with serve_commands(request_in(tmp_path), ("echo",)) as (url, env):
        ran = call(url, env[TOKEN_VARIABLE], command="echo", arguments=["; touch a", "$(touch b)"])
        other = call(url, env[TOKEN_VARIABLE], command="touch c")
        stranger = call(url, "wrong", command="echo")
    assert ran.json()["result"]["content"][0]["text"] == "exit code 0\n; touch a $(touch b)\n"
    assert "bad arguments" in other.text
    assert stranger.status_code == 403
    assert not list(tmp_path.iterdir())


def test_a_command_ends_with_its_agent(tmp_path):
    line = "echo $$ > new; mv new pid; exec sleep 60"
    with ThreadPoolExecutor() as pool, serve_commands(request_in(tmp_path), (line,)) as (url, env):
        pool.submit(call, url, env[TOKEN_VARIABLE], command=line)
        wait_for((tmp_path / "pid").exists)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_the_run_directory_can_be_read_but_not_written_or_left(tmp_path):
    workspace, run_dir = tmp_path / "workspace", tmp_path / "run"
    for folder in (workspace, run_dir):
        folder.mkdir()
    (tmp_path / "secret").write_text("private")
    (run_dir / "plan.json").write_text("the plan")
    (run_dir / "link").symlink_to(tmp_path / "secret")
    request = request_in(workspace, run_dir=run_dir, edits=True, outputs=(run_dir / "plan.json",))
    toolbox = Toolbox(request, tmp_path / ".mini-ork", files=True)
    assert "Error" in toolbox.call("write", {"path": f"{run_dir}/plan.json", "content": "changed"})
    assert toolbox.call("list", {"glob": f"{run_dir}/*.json"}) == f"{run_dir}/plan.json"
    assert toolbox.call("read", {"path": f"{run_dir}/plan.json"}) == "1\tthe plan"
    for name in ("link", "../secret"):
        assert toolbox.call("read", {"path": f"{run_dir}/{name}"}).startswith("Error")
