"""The checks across recipes, and their page in the manual."""

import json
import re
import subprocess
import sys

import pytest

from support.projects import CHECKOUT, SHARED, node

PAGE = (CHECKOUT / "docs/reference/rules.md").read_text().partition("\n## garden\n")[2]
RULES = set(re.findall(r"^\| `([a-z-]+)` \| (?:error|warning)", PAGE, re.MULTILINE))


def recipe(project, name, nodes=None, keywords=(), files=None, **contract):
    task_class = {"name": name, "matches": {"keywords": list(keywords)}}
    keys = {"workflow": {"task_class": name}, "contract": {"task_class": name, **contract}, "task_class": task_class}
    return project.recipe(nodes or [node("implementer")], name=name, files=files, **keys)


def garden(project, *args):
    findings = json.loads(project.cli("garden", "--format", "json", *args).stdout)["findings"]
    return [each for each in findings if each["rule"] in RULES]


def test_each_rule_of_the_manual_is_found_at_its_place(project):
    project.script({})
    project.write(".mini-ork/config/agents.yaml", {"lanes": {"implementer": "main"}})
    project.write(".mini-ork/verifiers/spare.sh", "true\n")
    recipe(project, "a", keywords=["Fix  bug"], outputs=["docs/out.md"])
    spare = {"prompts/old.md": "Old.\n", "verifiers/old.sh": "true\n", "verifiers/old.yaml": "kind: deterministic\n"}
    recipe(project, "b", keywords=["fix bug"], outputs=["docs/./out.md"], files=spare)
    recipe(project, "c", [node("implementer", model_lane="big")], files={"prompts/any.md": "word " * 7000})
    recipe(project, "d", [node("lint", "command", run="true")], files={"prompts/any.md": ""})
    (project.path / "recipes/d/prompts/any.md").unlink()
    project.cli("compile", recipe(project, "e"))
    project.write("recipes/gone/run.py", (project.path / "recipes/e/run.py").read_text())
    project.write("recipes/mine/run.py", "print('mine')\n")
    recipe(project, "e", retention_days=3)
    project.recipe([node("implementer")], name="twin"), recipe(project, "job")
    project.run(recipe="job")
    project.sql("UPDATE task_runs SET updated_at = 0, id = 'old'")
    project.write(project.worktrees / "empty/file", "").unlink()
    findings = garden(project)
    places = {(each["rule"], each["file"]) for each in findings if each["rule"] != "undelivered-work"}
    assert places == {
        ("ambiguous-keyword", "recipes/b/task_class.yaml"),
        ("output-collision", "recipes/b/artifact_contract.yaml"),
        ("orphan-prompt", "recipes/b/prompts/old.md"),
        ("orphan-verifier", "recipes/b/verifiers/old.sh"),
        ("orphan-verifier", ".mini-ork/verifiers/spare.sh"),
        ("oversized-prompt", "recipes/c/workflow.yaml"),
        ("unknown-lane", "recipes/c/workflow.yaml"),
        ("no-outputs", "recipes/d/artifact_contract.yaml"),
        ("stale-module", "recipes/e/run.py"),
        ("orphan-module", "recipes/gone/run.py"),
        ("duplicate-task-class", "recipes/twin/task_class.yaml"),
        ("expired-run", ".mini-ork/runs/old"),
        ("abandoned-worktree", f"{project.worktrees}/empty"),
        ("abandoned-worktree", f"{project.worktrees}/{project.sql('SELECT root_id FROM task_runs')[0][0]}"),
    }
    project.write(project.worktrees / "empty/file", "")
    assert {each["rule"] for each in findings + garden(project, "recipes/a")} == RULES
    for each in findings:
        assert f"| `{each['rule']}` | {each['severity']} |" in PAGE
    assert re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1] in project.cli("garden").stdout


def test_files_that_others_use_are_no_orphans_and_no_recipe_code_runs(project):
    project.lane({"kind": "openai-chat", "base_url": "http://127.0.0.1:1/v1", "model": "m", "api_key_env": "UNSET_KEY"})
    files = {
        "register.py": "open('ran', 'w')\nopen('prompts/extra.md')\n",
        "prompts/extra.md": "More.\n",
        "prompts/README.md": "About these.\n",
        "verifiers/check.sh": 'python3 "$(dirname "$0")/inner.py"\n',
        "verifiers/inner.py": "import common\n",
        "verifiers/common.py": "",
    }
    recipe(project, "job", files=files)
    assert garden(project) == []
    assert not list(project.path.rglob("ran"))


def test_a_project_with_nothing_is_clean_and_gains_no_home(project):
    assert project.cli("garden", "--strict", "--prune").returncode == 0
    assert not project.home.exists()


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real recipes")
def test_real_recipes_whose_files_are_all_named_have_no_orphans(project):
    subprocess.run([sys.executable, SHARED / "tools/fill_recipes.py", project.path / "recipes"], check=True)
    project.script({})
    assert {each["rule"] for each in garden(project)} <= {"ambiguous-keyword", "output-collision"}


def test_a_declared_output_that_nothing_writes_fails_garden(project):
    project.script({})
    recipe(project, "job", outputs=["report.csv"])
    done = project.cli("garden", "--format", "json")
    [finding] = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["file"]) == (1, "recipes/job/artifact_contract.yaml")
    assert "report.csv" in finding["message"]
