"""`mini-ork new` and `mini-ork recipes`."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support.projects import Project

TOOLS = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("name", ["lint-fix", "1.0", "Mon café"])
def test_the_starter_is_ready_at_once(project, name):
    assert project.cli("new", name).returncode == 0
    for command in (("validate", "--strict"), ("compile", "--check"), ("test", "--strict")):
        done = project.cli(*command)
        assert done.returncode == 0, done.stdout + done.stderr
    for file in (project.path / "recipes" / name).rglob("*.yaml"):
        schema = re.match(r"# yaml-language-server: \$schema=(\.\./\S+)", file.read_text())[1]
        assert (file.parent / schema).resolve().is_relative_to(project.path) and (file.parent / schema).is_file()


def test_new_overwrites_nothing(project):
    kept = [project.write(path, "mine") for path in ("recipes/a/notes", "recipes/.schemas/workflow.schema.json")]
    for name in ("a", "../b", ".b", "", "b" * 300):
        done = project.cli("new", name)
        assert done.returncode == 2 and "Fix:" in done.stderr
    assert project.cli("new", "b").returncode == 0
    assert [file.read_text() for file in kept] == ["mine", "mine"]


def test_the_starter_proves_a_python_fix(tmp_path):
    test = "from app import two\n\n\ndef test_two():\n    assert two() == 2\n"
    project = Project(tmp_path / "py", {"app.py": "import os\ndef two(): return 2\n", "test_app.py": test})
    project.cli("new", "job")
    edits = ["def two(): return 3\n", "import sys\ndef two(): return 2\n", "def two(): return 2\n"]
    project.script({"fix": [{"reply": "done", "files": {"app.py": text}} for text in edits]})
    ran = project.run(env=TOOLS)
    assert ran.ending == (0, "published", "PROVEN"), ran
    assert ran.attempts["fix"] == 3
    assert "F401" in ran.text("evidence/fix/1/prompt.md")
    assert project.git("show", f"{ran.branch}:app.py") == "def two():\n    return 2"
    assert project.git("diff", "--name-only", "HEAD", ran.branch) == "app.py"


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_the_starter_proves_a_node_fix(tmp_path):
    package = json.dumps({"scripts": {"lint": "! grep -n var app.js", "test": "node app.js"}})
    project = Project(tmp_path / "js", {"package.json": package, "app.js": "var a = 1;\n"})
    project.cli("new", "job")
    project.script({"fix": [{"reply": "done", "files": {"app.js": "const a = 1;\n"}}]})
    ran = project.run()
    assert ran.ending == (0, "published", "PROVEN"), ran


def test_recipes_marks_the_shadowed_and_the_broken(project):
    project.cli("new", "code-fix")
    project.write(".mini-ork/recipes/bad/task_class.yaml", "name: [")
    listed = [each for each in json.loads(project.cli("recipes", "--json").stdout) if each["name"] <= "code-fix"]
    found = [(each["name"], each["origin"], each["shadowed"], bool(each["problem"])) for each in listed]
    assert ("bad", "home", False, True) in found
    assert found[-2:] == [("code-fix", "project", False, False), ("code-fix", "shipped", True, False)]
    text = project.cli("recipes").stdout
    assert "shipped (shadowed)" in text and "broken: task_class.yaml:" in text and "Fix what the linter" in text
