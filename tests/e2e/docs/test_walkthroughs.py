"""The pages that a reader follows line by line, run as written. Only the model is scripted."""

import shutil
import subprocess

import pytest

from support.manual import DOCS, fences
from support.projects import Project, node

CODE = "def shipping(total):\n    return 0 if total {} 50 else 5\n"
TESTS = "from shop import shipping\n\n\ndef test_small():\n    assert shipping(10) == 5\n"
PLAN = {"objective": "Ship 50 free.", "steps": [{"id": "fix", "description": "Include the bound."}]}


def shell(project, script):
    done = subprocess.run(["bash", "-euxc", script], cwd=project.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow(project, page):
    return shell(project, "".join(fences(DOCS / page, "sh")))


def test_getting_started(tmp_path):
    project = Project(tmp_path / "shop", {"shop.py": CODE.format(">"), "test_shop.py": TESTS})
    fix = {
        "shop.py": CODE.format(">="),
        "test_shop.py": f"{TESTS}\n\ndef test_fifty():\n    assert shipping(50) == 0\n",
    }
    replies = {"planner": [{"reply": PLAN}], "reviewer": [{"reply": {"verdict": "approve"}}]}
    project.script({**replies, "implementer": [{"reply": "Done.", "files": fix}]})
    assert "+    return 0 if total >= 50 else 5" in follow(project, "guide/getting-started.md")
    assert project.git("show", "HEAD:shop.py") == fix["shop.py"].strip()


def test_first_recipe(tmp_path):
    project = Project(tmp_path / "shop", {"shop.py": f"import os\n{CODE.format('>')}", "test_shop.py": TESTS})
    project.script({"fix": [{"reply": "Done.", "files": {"shop.py": CODE.format(">")}}]})
    follow(project, "guide/writing-recipes.md")
    assert project.sql("SELECT recipe, verdict FROM task_runs") == [("lint-fix", "PROVEN")]


def test_the_example_workflow_takes_the_paths_that_its_page_gives(project):
    for text in fences(DOCS / "reference/workflows.md", "yaml")[:4]:
        project.write(f"recipes/mend/{text.split()[1]}", text)
    shell(project, "mini-ork validate --strict && mini-ork test --strict")


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
def test_a_backup_restores_a_run(project):
    project.recipe([node("implementer"), node("publisher")], [{"from": "implementer", "to": "publisher"}])
    project.script({"implementer": [{"reply": "Done.", "files": {"app.txt": "fixed\n"}}]})
    ran = project.run()
    backup, restore = fences(DOCS / "guide/operating.md", "sh")[:2]
    shell(project, backup)
    shutil.rmtree(project.home)
    for ref in project.git("for-each-ref", "--format=%(refname)", "refs/mini-ork", "refs/heads/mini-ork").split():
        project.git("update-ref", "-d", ref)
    project.git("gc", "--prune=now")
    shell(project, f"{restore}\nmini-ork show last --audit")
    assert project.git("show", f"{ran.branch}:app.txt") == "fixed"
