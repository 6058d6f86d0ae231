"""The tool through which an agent runs the project's commands."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from mini_ork.dispatch.agents.command_tool import TOKEN_VARIABLE, serve_commands
from support.lanes import request_in
from support.projects import wait_for


def call(url, token, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "run", "arguments": arguments}}
    return httpx.post(url, json=message, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=20)


def test_only_listed_commands_run_and_arguments_stay_text(tmp_path):
    with serve_commands(request_in(tmp_path), ("echo",)) as (url, env):
        ran = call(url, env[TOKEN_VARIABLE], command="echo", arguments=["; touch a", "$(touch b)"])
        other = call(url, env[TOKEN_VARIABLE], command="touch c")
        stranger = call(url, "wrong", command="echo")
    assert ran.json()["result"]["content"][0]["text"] == "exit code 0\n; touch a $(touch b)\n"
    assert "Not run" in other.text
    assert stranger.status_code == 403
    assert not list(tmp_path.iterdir())


def test_a_command_ends_with_its_agent(tmp_path):
    line = "echo $$ > new; mv new pid; exec sleep 60"
    with ThreadPoolExecutor() as pool, serve_commands(request_in(tmp_path), (line,)) as (url, env):
        pool.submit(call, url, env[TOKEN_VARIABLE], command=line)
        wait_for((tmp_path / "pid").exists)
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
