"""`mini_ork.api`, called from a process whose own folder is another one."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mini_ork import api
from support.model_server import ModelServer, Reply
from support.projects import CHECKOUT, Project, chain, node
from support.repos import write_files


def writing(project, word):
    nodes = [node("command", run=f'echo {word} "$MINI_ORK_PARAM_TAIL" > app.txt', edits=True), node("publisher")]
    project.recipe(
        nodes,
        chain("command", "publisher"),
        {"check": f"grep -q {word} app.txt"},
        workflow={"parameters": {"tail": {"type": "string", "default": "", "description": "More words."}}},
        contract={"expected_artifact": "patch"},
    )
    return project


def test_threads_run_and_publish_each_projects_own_recipe_and_print_nothing(tmp_path, capfd):
    projects = {word: writing(Project(tmp_path / word), word) for word in ("one", "two")}
    before = os.getcwd(), dict(os.environ)  # noqa: PTH109

    def work(word):
        events, cwd = [], projects[word].path
        result = api.run("job", parameters={"tail": "$(x)"}, cwd=str(cwd), on_event=events.append)
        assert result.verdict == api.Verdict.PROVEN, result
        assert [each.step for each in events if each.kind == "finish"] == ["command", "accept", "publisher"]
        return api.publish(result.id, "merge", cwd=cwd).status

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, projects)) == [api.DeliveryStatus.DELIVERED] * 2
    assert [each.git("show", "HEAD:app.txt") for each in projects.values()] == ["one $(x)", "two $(x)"]
    assert (os.getcwd(), dict(os.environ)) == before  # noqa: PTH109
    assert tuple(capfd.readouterr()) == ("", "")


def test_relative_paths_start_at_cwd_and_a_faulty_callback_changes_no_verdict(project, caplog):
    writing(project, "one").write("task.md", "Write one\n")
    result = api.run("recipes/job", kickoff="task.md", cwd=project.path, on_event=lambda _: 1 / 0)
    assert (result.verdict, project.git("log", "-1", "--format=%s", result.branch)) == ("PROVEN", "Write one")
    assert "ZeroDivisionError" in caplog.text


def test_a_stopped_run_resumes(project):
    go, stop = project.signal("go"), threading.Event()
    project.recipe([node("command", run=f"until [ -e {go} ]; do sleep 0.05; done; echo went")])
    result = api.run("job", message="Go", cwd=project.path, stop=stop, on_event=lambda e: e.step and stop.set())
    assert result.status == api.RunStatus.INTERRUPTED
    go.touch()
    assert api.resume(result.id, cwd=project.path).verdict == "PROVEN"


def test_verify_and_certify_judge_the_working_tree(tmp_path, capfd):
    exchange = json.loads((CHECKOUT / "tests/certify/exchanges/chunks.json").read_text())
    project = Project(tmp_path / "project", exchange["base"])
    assert api.verify(cwd=project.path).verdict == "VACUOUS"
    write_files(project.path, exchange["head"])
    replies = [Reply(each.get("text", ""), calls=tuple(each.get("calls", ()))) for each in exchange["replies"]]
    with ModelServer(*replies) as server:
        project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"input": 0, "output": 0}})
        result = api.certify(issue=exchange["task"], cwd=project.path)
    assert (result.verdict, len(server.requests)) == ("PROVEN", len(replies)), result.cause
    assert tuple(capfd.readouterr()) == ("", "")


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"recipe": "jbo"}, api.MiniOrkError, "no recipe is named"),
        ({"parameters": {"tail": 1}}, api.MiniOrkError, "tail"),
        ({"message": "a", "kickoff": "b"}, api.MiniOrkError, "twice"),
        ({"kickoff": "gone.md"}, api.MiniOrkError, "gone.md"),
        ({"budget": float("nan")}, api.MiniOrkError, "budget"),
        ({"sandbox": "off"}, api.MiniOrkError, "no sandbox"),
        ({"cwd": "no-such-folder"}, api.MiniOrkError, "does not exist"),
        ({"budgte": 1}, TypeError, "budgte"),
    ],
)
def test_bad_input_raises_before_anything_runs(project, keywords, error, words):
    with pytest.raises(error, match=words):
        api.run(**{"recipe": "job", "cwd": writing(project, "one").path, **keywords})
    assert not (project.home / "runs").exists()


@pytest.mark.heavy
def test_the_manuals_examples_type_check_and_a_wrong_call_does_not(tmp_path):
    example = (CHECKOUT / "docs/reference/python.md").read_text().split("```python\n")[1].partition("```")[0]
    (tmp_path / "user.py").write_text(f'{example}\napi.verify(sandbox="off")\n')
    mypy = [sys.executable, "-m", "mypy", "--strict", "user.py"]
    done = subprocess.run(mypy, cwd=tmp_path, capture_output=True, text=True)
    [error] = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert '"sandbox"' in error
