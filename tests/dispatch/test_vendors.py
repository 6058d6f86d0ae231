"""The lanes that `init` writes, each against a loopback server that enforces its vendor's rules."""

import json
import re

import pytest

from mini_ork.dispatch.lanes import load_lanes
from mini_ork.operations import init
from mini_ork.operations.lane_trial import try_lane
from mini_ork.process.command import run_process
from mini_ork.state.db import Store
from support.projects import Ran, chain, node, wait_for
from support.vendors import CACHED, KEY, RECEIVED, SENT, VENDORS, Turn, VendorServer

each_vendor = pytest.mark.parametrize("lane", init.VENDORS, ids=lambda lane: lane.name)
READ = ("read", {"path": "app.txt"})
RUN = {
    "mend the app": [
        Turn("I will look.", (READ, ("list", {}))),
        Turn("", (("run", {"command": "echo fixed >> app.txt"}),)),
        Turn("", (("write", {"path": "new.txt", "content": "new\n"}),)),
        Turn("Done."),
    ],
    "judge the change": [Turn("", (READ,)), Turn("It looks right."), Turn('{"verdict": "approve", "findings": []}')],
}


def point_at(server, lane, project, monkeypatch):
    monkeypatch.setenv(lane.settings["api_key_env"], KEY)
    project.lane({**lane.settings, "base_url": server.base_url, "price": {"input": 1, "output": 1}})


@each_vendor
def test_a_run_that_is_stopped_in_mid_call_resumes_within_the_rules(project, monkeypatch, lane):
    retry = {"max_attempts": 2, "initial_interval": 0.01}
    nodes = [node("implementer", prompt_ref="mend.md", retry=retry), node("reviewer", prompt_ref="judge.md")]
    prompts = {"mend.md": "Please mend the app.", "judge.md": "Please judge the change."}
    project.recipe(nodes, chain("implementer", "reviewer"), {"check": "grep -q fixed app.txt"}, files=prompts)
    with VendorServer(VENDORS[lane.name], RUN, hiccup_at="mend1", hang_at="mend2") as server:
        point_at(server, lane, project, monkeypatch)
        with project.spawn("run", "job", "--message=Fix it") as process:
            wait_for(lambda: "mend2" in server.asked or process.poll() is not None)
            assert (server.broken_rules, process.poll()) == ([], None), process.stderr.read()
            assert project.cli("stop", "last").returncode == 0
            assert server.hung_up.wait(10)
        ran = Ran(project.cli("run", "--resume", "last", "--json"))
    assert (server.broken_rules, ran.verdict) == ([], "PROVEN"), ran
    assert server.asked == ["mend0", "mend1", "mend1", "mend2", "mend2", "mend3", "judge0", "judge1", "judge2"]
    assert server.requests[3].body == server.requests[4].body
    assert ran.text("artifact.patch").count("+fixed") == 1
    charged = project.sql("SELECT failure IS NULL, input_tokens, cache_read_tokens, output_tokens FROM costs")
    assert len(charged) == 9
    assert [counts for answered, *counts in charged if answered] == [[SENT - CACHED, CACHED, RECEIVED]] * 7


@each_vendor
def test_the_trial_of_doctor_keeps_the_rules(project, monkeypatch, lane):
    def word(request):
        return re.search(r"word[0-9a-f]{6}", json.dumps(request.body))[0]

    turns = [Turn("", (READ,)), Turn(word), Turn(lambda request: json.dumps({"word": word(request)}))]
    with VendorServer(VENDORS[lane.name], {"word.txt": turns}) as server:
        point_at(server, lane, project, monkeypatch)
        with Store(project.home / "state.db") as store:
            trial = try_lane(load_lanes(project.home).named("main")[0], run_process, store)
    assert (server.broken_rules, trial.last.error, trial.used_tool, trial.structured) == ([], "", True, True)
