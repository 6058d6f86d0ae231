"""A type checker that is missing, or that the recipes' run modules would stop."""

import subprocess
import sys

import pytest

from support.projects import Project, node
from support.repos import make_repo
from support.verifying import judge


def test_a_missing_checker_stops_the_run_before_any_model_is_called(project):
    project.script({"implementer": [{"reply": "done", "files": {"app.txt": "fixed\n"}}]})
    project.recipe([node("implementer")], contract={"expected_artifact": "patch", "success_verifiers": ["typecheck"]})
    project.write(".mini-ork/config/project.yaml", "typecheck: pyrefly check\n")
    ran = project.run()
    assert ran.verdict == "UNVERIFIED" and "needs pyrefly" in ran.cause["detail"], ran
    assert "Install the checker" in ran.cause["detail"] and not any(ran.attempts.values())
    project.write("node_modules/.bin/pyrefly", "#!/bin/sh\n").chmod(0o755)
    assert project.resume(ran).verdict == "PROVEN"


def test_a_checker_that_setup_installs_is_not_missing(project):
    project.script({"implementer": [{"reply": "done", "files": {"app.txt": "fixed\n"}}]})
    project.recipe([node("implementer")], contract={"expected_artifact": "patch", "success_verifiers": ["typecheck"]})
    project.write(".gitignore", "node_modules\n")
    setup = "mkdir -p node_modules/.bin && cp /bin/true node_modules/.bin/pyrefly"
    project.write(".mini-ork/config/project.yaml", {"typecheck": "pyrefly check", "setup": setup})
    assert project.run().verdict == "PROVEN"


@pytest.mark.heavy
@pytest.mark.parametrize(("file", "section"), [("pyproject.toml", "[tool.mypy]"), ("setup.cfg", "[mypy]")])
def test_the_second_recipe_says_what_mends_mypy(tmp_path, file, section):
    project = Project(tmp_path / "p", {file: f"{section}\n", "a.py": ""})
    assert project.cli("new", "lint-fix").stderr == ""
    advice = project.cli("new", "other").stderr
    assert f"In {file}, under {section}" in advice
    (project.path / "recipes/other/run.py").unlink()
    assert advice.strip() in project.cli("compile").stderr
    project.write(file, f"{section}\n{advice.splitlines()[-1].strip()}\n")
    assert project.cli("new", "third").stderr == ""
    assert subprocess.run([sys.executable, "-m", "mypy", "."], cwd=project.path).returncode == 0


@pytest.mark.heavy
def test_the_verifier_checks_types_beside_two_recipes(tmp_path):
    recipes = {f"recipes/{name}/{file}": "" for name in ("a-b", "c") for file in ("run.py", "workflow.yaml")}
    settings = "[tool.mypy]\nexclude = ['old/']\n"
    repo = make_repo(tmp_path, {"a.py": "", "old/a.py": "", "pyproject.toml": settings, **recipes})
    assert judge(repo, {"a.py": "x: int = 1\n"}, "typecheck").outcome.result == "pass"
    assert judge(repo, {"a.py": "x: int = ''\n"}, "typecheck").outcome.result == "fail"


@pytest.mark.heavy
def test_two_modules_of_one_name_leave_the_changed_folder_to_check(tmp_path):
    files = {"src/a.py": "", "docs/b.py": "", "tests/b.py": "", "pyproject.toml": "[tool.mypy]\n"}
    repo = make_repo(tmp_path, files)
    assert judge(repo, {"src/a.py": "x: int = 1\n"}, "typecheck").outcome.result == "pass"
    assert judge(repo, {"src/a.py": "x: int = ''\n"}, "typecheck").outcome.result == "fail"
