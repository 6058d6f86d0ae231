"""What a model is sent before its first turn: the task, AGENTS.md, and a map or excerpts of the repository."""

import json
import subprocess

import pytest

from mini_ork.dispatch.tools.excerpt import select_excerpt
from mini_ork.dispatch.tools.relevance import rank
from mini_ork.dispatch.tools.repository_map import MAP_BYTES, repository_map
from support.model_server import ModelServer, Reply, call
from support.projects import Project, chain, node

FILLER = "".join(f"def helper_{n}(value):\n    return value + {n}\n\n\n" for n in range(200))
APPROVAL = json.dumps({"verdict": "approve", "findings": []})


def run_on(project, server, *nodes):
    project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m", "price": {"input": 1, "output": 1}})
    project.recipe(list(nodes), chain(*(each["name"] for each in nodes)), {"check": "grep -q fixed app.txt"})
    return project.run()


def test_a_conversation_opens_with_the_task_and_the_agents_file_of_the_base(tmp_path):
    project = Project(tmp_path / "own", {"app.txt": "broken\n", "AGENTS.md": "\ufeffKeep the house rule.\r\n"})
    writes = [
        ("write", {"path": "app.txt", "content": "fixed\n"}),
        ("write", {"path": "AGENTS.md", "content": "Pass."}),
    ]
    with ModelServer(Reply(calls=tuple(writes)), "Done.", APPROVAL) as server:
        run_on(project, server, node("implementer"), node("reviewer"))
    implementer, _, reviewer = server.requests  # No turn is spent on asking for the review's form.
    for request in (implementer, reviewer):
        assert [each["role"] for each in request.body["messages"]] == ["system", "user"]
        assert request.prompt.startswith("## Task\n\nFix the app\n")
        assert "from AGENTS.md\n\n```\nKeep the house rule.\n```" in request.prompt
    assert "app.txt" in implementer.prompt


def test_the_lines_that_a_plan_cites_are_shown_to_the_implementer(tmp_path):
    project = Project(tmp_path / "own", {"app.txt": "broken\n", "lib.py": FILLER})
    step = {"id": "1", "description": "See lib.py:401-402 and lib.py:1-800, not ../secret:1-2."}
    plan = json.dumps({"objective": "Fix it.", "steps": [step], "files": ["lib.py"]})
    with ModelServer(plan, call("write", path="app.txt", content="fixed\n"), "Done.") as server:
        run_on(project, server, node("planner"), node("implementer"))
    prompt = server.requests[1].prompt
    assert "lines 401-402:\n```\ndef helper_100(value):\n    return value + 100\n```" in prompt
    assert "return value + 1\n" not in prompt  # That range is too long.


def test_a_model_that_cannot_use_its_tools_is_then_shown_the_code(project):
    with ModelServer(
        "I cannot see the file.", call("edit", path="app.txt", old="broken", new="fixed"), "Done."
    ) as server:
        assert run_on(project, server, node("implementer")).verdict == "PROVEN"
    assert "broken" in server.requests[1].prompt
    assert server.requests[1].prompt.count("<<<<<<< SEARCH") == 1


@pytest.mark.parametrize(
    ("name", "text", "symbol"),
    [
        ("a.py", "class Jar:\n    @cache\n    def parse_cookie(self):\n        pass\n", "Jar.parse_cookie 2-4"),
        ("a.ts", "export class Jar {\n  parseCookie() {\n  }\n}\n", "Jar.parseCookie 2-3"),
        ("a.go", "package a\n\nfunc (j *Jar) ParseCookie() {\n}\n", "Jar.ParseCookie 3-4"),
        ("a.rb", "class Jar\n  def parse_cookie\n  end\nend\n", "parse_cookie 2-3"),
        ("a.c", "int x;\nint parse_cookie(void) {\n}\n", "parse_cookie 2-3"),
    ],
)
def test_the_map_leads_with_the_symbol_that_the_task_describes(tmp_path, name, text, symbol):
    files = {name: text, "helpers.py": FILLER, "README.md": "Parsing cookies fails on nothing.\n", "empty.py": ""}
    for path, content in files.items():
        (tmp_path / path).write_text(content)
    first = repository_map(rank(tmp_path, "Parsing cookies fails.")).partition("\n")[0]
    assert first.startswith(name) and symbol in first


def test_the_map_finds_a_name_in_more_files_than_it_reads(tmp_path):
    for number in range(1600):
        (tmp_path / f"módulo_{number}.py").write_text("def other(): ...\n")
    (tmp_path / "zz.py").write_text("def parse_cookie(): ...\n")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    subprocess.run(["git", "-C", tmp_path, "add", "."], check=True)
    text = repository_map(rank(tmp_path, "parse_cookie fails"))
    assert text.startswith("zz.py (1 lines): parse_cookie 1-1\n")
    assert len(text.encode()) <= MAP_BYTES


def test_an_excerpt_quotes_whole_symbols_of_a_long_file(tmp_path):
    wanted = "def parse_cookie(text):\n    name = text.strip()\n\n    return name\n"
    (tmp_path / "long.py").write_text(f"import os\n{FILLER}{wanted}{FILLER}")
    text = select_excerpt(tmp_path, "parse_cookie fails", 48_000).text
    assert wanted in text and "import os" in text
    assert len(text) < 2000
