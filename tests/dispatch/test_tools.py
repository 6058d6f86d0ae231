"""What the tools show a model, and what they keep from it."""

import json
import re

import pytest

from mini_ork.dispatch.providers import DispatchRequest
from mini_ork.dispatch.tools.toolset import FileEditor, FileReader, ToolError
from support.model_server import ModelServer, Reply, call
from support.projects import chain, node

LONG = "".join(f"def step_{n}(value):\n" + f"    value = value * {n} + offset\n" * 9 for n in range(100))


@pytest.fixture
def tools(tmp_path):
    (tmp_path / "long.py").write_text(LONG)
    (tmp_path / "short.py").write_text("import os\n\n\ndef total(items):\n    count = len(items)\n    return count\n")
    reader = FileReader(tmp_path, tmp_path / "home")
    return reader, FileEditor(reader, DispatchRequest("", "n", "implementer", tmp_path, tmp_path / "run", edits=True))


@pytest.fixture
def server(project):
    with ModelServer() as server:
        project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"input": 1, "output": 1}})
        yield server


def test_a_long_file_gives_its_outline_and_any_range(tools):
    outline = tools[1].read("long.py")
    assert outline.startswith("1\tdef step_0(value):\n") and outline.endswith("\n991 def step_99")
    assert len(outline) < 3000
    assert tools[1].read("long.py", 991, 1) == "991\tdef step_99(value):"
    assert tools[1].read("long.py", 11).endswith("[The file has 1000 lines: read on with `start` and `lines`.]")


def test_a_search_gives_context_and_leaves_no_file_out_for_a_noisy_one(tools):
    assert tools[0].search("count", context=1) == (
        "short.py\n4-def total(items):\n5:    count = len(items)\n6:    return count"
    )
    assert "\n3-\n4-def" in tools[0].search("count")
    many = tools[0].search("value|count")
    assert "long.py (1000 matches)" in many and "6:    return count" in many and len(many) < 4200


def test_a_long_list_counts_its_folders(tools):
    (folder := tools[0].root / "data/deep").mkdir(parents=True)
    for number in range(400):
        (folder / f"{number}.txt").touch()
    assert tools[0].list() == "data/deep/ (400 files)\nlong.py\nshort.py"


def test_an_edit_shows_its_place_or_the_nearest_match(tools):
    for old in ("def total(things):\n  count = len(items)", "count = len(item)\n"):
        with pytest.raises(ToolError, match=r"nearest match:\n(.*\n)*5\t    count = len\(items\)"):
            tools[1].edit("short.py", old, "")
    with pytest.raises(ToolError, match=r"2 times in short.py \(lines 5, 6\)"):
        tools[1].edit("short.py", "count", "n")
    assert tools[1].edit("short.py", "len(", "sum(").endswith("\n5\t    count = sum(items)\n6\t    return count")


def test_a_reviewer_runs_commands_and_changes_nothing(project, server):
    spoil = call("run", command='cat app.txt; echo spoilt | tee app.txt a.log "$MINI_ORK_RUN_DIR/artifact.patch"')
    fix = call("edit", path="app.txt", old="broken", new="fixed")
    server.replies = [
        fix,
        "Done.",
        spoil,
        call("run", command="cat app.txt a.log"),
        '{"verdict": "approve", "findings": []}',
    ]
    project.write(".git/info/exclude", "*.log\n")
    nodes = [node("implementer"), node("reviewer")]
    project.recipe(nodes, chain("implementer", "reviewer"), {"check": "grep -q fixed app.txt"})
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    assert server.requests[3].results[0].startswith("fixed\n")
    assert "spoilt" not in server.requests[4].results[1]
    assert "spoilt" not in ran.text("artifact.patch")


def test_tools_and_commands_reach_named_outputs_and_no_system_only_one(project, server):
    def model(request):
        if request.results:
            return Reply("Done.")
        folder = re.search(r"Look in (\S+)", request.prompt)[1]
        calls = [call("read", path=f"{folder}/{name}") for name in ("open.txt", "key.txt", "x/../key.txt")]
        calls += [call("read", path="key.txt"), call("search", pattern="OWL.|HID.EN", glob=folder)]
        calls += [call("run", command=f"cd {folder}; cat open.txt key.txt; grep -r HID.EN .; echo mine > notes.md")]
        return Reply(calls=tuple(each.calls[0] for each in calls))

    server.replies = [model]
    outputs = [{"name": "open", "path": "open.txt"}, {"name": "key", "path": "key.txt", "visibility": "system_only"}]
    line = 'cd "$MINI_ORK_RUN_DIR"; echo OWLS > open.txt; echo hidden | tr a-z A-Z | tee key.txt'
    notes = [{"name": "notes", "path": "notes.md"}]
    study = node("researcher", prompt_ref="look.md", tools={"native": ["Read", "Grep", "Bash"]}, outputs=notes)
    files = {"look.md": "Look in ${MINI_ORK_RUN_DIR} now.\n"}
    project.recipe([node("command", run=line, outputs=outputs), study], chain("command", "researcher"), files=files)
    ran = project.run()
    results = server.requests[-1].results
    assert ["OWLS" in text for text in results] == [True, False, False, False, True, True], results
    assert "HIDDEN" not in json.dumps(server.requests[-1].body)
    assert (ran.verdict, ran.text("notes.md")) == ("PROVEN", "mine\n")


def test_a_glob_may_have_alternatives_in_braces(tmp_path):
    for name in ("a.js", "b.ts", "c.py"):
        (tmp_path / name).write_text("found\n")
    assert FileReader(tmp_path, tmp_path / "home").list("*.{js,ts}").split() == ["a.js", "b.ts"]
