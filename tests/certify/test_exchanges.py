"""Recorded challenges of small projects. A capable model that saw only the requests wrote the replies."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from support.local_model import KEY, local_model
from support.model_server import ModelServer, Reply
from support.projects import Project
from support.repos import write_files

EXCHANGES = {file.stem: json.loads(file.read_text()) for file in Path(__file__).with_name("exchanges").glob("*.json")}
ENV = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "LOCAL_KEY": KEY}
FREE = {"price": {"input": 0, "output": 0}}


@pytest.fixture(params=sorted(EXCHANGES))
def exchange(request):
    if "package.json" in EXCHANGES[request.param]["base"] and not shutil.which("npm"):
        pytest.skip("npm is not installed")
    return EXCHANGES[request.param]


def certify(tmp_path, exchange, lane):
    project = Project(tmp_path / "project", exchange["base"])
    write_files(project.path, exchange["head"])
    project.git("commit", "-am", exchange["task"])
    project.lane(lane)
    return json.loads(project.cli("certify", "HEAD~1..HEAD", "--json", env=ENV).stdout)


def test_a_recorded_challenge_gives_the_true_verdict(tmp_path, exchange):
    replies = [Reply(each.get("text", ""), calls=tuple(each.get("calls", ()))) for each in exchange["replies"]]
    with ModelServer(*replies) as server:
        answer = certify(tmp_path, exchange, {"kind": "openai-chat", "base_url": server.url, "model": "m", **FREE})
    assert answer["verdict"] == exchange["verdict"], answer
    assert len(server.requests) == len(replies)


@pytest.fixture(scope="module")
def weak_lane():
    with local_model() as url:
        lane = {"kind": "openai-chat", "base_url": f"{url}/v1", "model": "smol", "api_key_env": "LOCAL_KEY"}
        yield {**lane, "max_tokens": 300, **FREE}


@pytest.mark.heavy
def test_a_weak_challenger_gives_no_wrong_verdict(tmp_path, exchange, weak_lane):
    answer = certify(tmp_path, exchange, weak_lane)
    assert answer["stages"]["delta"]["status"] == "PROVEN"
    assert answer["verdict"] in (exchange["verdict"], "UNVERIFIED"), answer


@pytest.mark.heavy
def test_a_weak_challenger_does_not_refute_a_right_fix_in_a_run(tmp_path, weak_lane):
    exchange = EXCHANGES["chunks"]
    project = Project(tmp_path / "project", exchange["base"])
    project.script(
        {
            "planner": [{"reply": {"objective": "Fix it."}}],
            "implementer": [{"reply": "Fixed.", "files": exchange["head"]}],
            "reviewer": [{"reply": {"verdict": "approve"}}],
        }
    )
    lanes = {"main": {"kind": "scripted", "script": "replies.json"}, "challenger": weak_lane}
    project.write(".mini-ork/config/providers.yaml", {"providers": lanes})
    done = project.cli("run", "code-fix", "-m", exchange["task"], "--json", env=ENV)
    answer = json.loads(done.stdout)
    assert answer["verdict"] in ("PROVEN", "UNVERIFIED"), answer
    assert (Path(answer["run_dir"]) / "evidence/challenge/1/challenge.prompt.md").is_file()
