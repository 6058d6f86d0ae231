"""What a newcomer types, saves and reads in the first hour."""

import pytest

from support.inspecting import fixing, look, patch, refusal


@pytest.mark.parametrize("words", [["code-fix"], ["code-fix", "the list drops an item " * 20]])
def test_a_task_given_without_m_is_told_of_it(project, words):
    assert 'with -m "What to do"' in refusal(project, "run", *words)


@pytest.mark.parametrize("name", ["project", "agents", "providers"])
def test_a_configuration_saved_as_yml_stops_a_run(project, name):
    fixing(project, [patch("fixed")])
    (project.home / f"config/{name}.yaml").unlink(missing_ok=True)
    project.write(f".mini-ork/config/{name}.yml", "{}\n")
    assert f"rename it to {name}.yaml" in refusal(project, "run", "code-fix", "-m", "Fix it")


def test_a_run_that_nothing_befell_is_told_as_such(project):
    fixing(project, [patch("fixed")])
    ran = project.run()
    assert "resume" not in [event["kind"] for event in look(project, "logs")]
    assert f".mini-ork/artifacts/{ran.run_id}" in project.cli("show").stdout
    project.write("other.txt", "The branch moves.\n")
    project.git("add", "other.txt")
    project.git("commit", "-m", "Move on")
    merged = project.cli("publish", "last", "--merge")
    assert merged.returncode == 0 and "so it is checked" in merged.stderr and "lost" not in merged.stderr
