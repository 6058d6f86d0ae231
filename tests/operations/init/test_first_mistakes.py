"""What a newcomer types, saves and reads in the first hour."""

import json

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


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("# tests 3\n# pass  2\n# fail  1\n", "note"),
        ("  2 passing (4ms)\n  1 pending\n  1 failing\n", "note"),
        ("# tests 3\n# pass  0\n# fail  3\n", "failed"),
    ],
)
def test_doctor_does_not_blame_the_command_for_a_bug_that_tape_or_mocha_finds(project, output, status):
    project.write("output.txt", output)
    project.git("add", "output.txt")
    project.write(".mini-ork/config/project.yaml", "test: cat output.txt && false\n")
    checks = json.loads(project.cli("doctor", "--offline", "--json").stdout)["checks"]
    assert [check["status"] for check in checks if check["name"] == "test"] == [status]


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
