import json
import os
from pathlib import Path

import jsonschema
import pytest

from mini_ork.config.finding_formats import render_github
from mini_ork.config.findings import Finding, Severity, Span, unsilenced
from support.projects import node


@pytest.fixture
def sarif(project):
    project.recipe([node("a", "researcher", skills=["x"], **{"{odd}": 1})], name="é job")
    done = project.cli("validate", ".", "--format=sarif", cwd=project.path / "recipes")
    assert done.returncode == 1
    return json.loads(done.stdout)


def test_sarif_names_files_from_the_root_of_the_repository(sarif):
    (run,) = sarif["runs"]
    (error,) = [result for result in run["results"] if result["level"] == "error"]
    place = error["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "recipes/%C3%A9%20job/workflow.yaml"
    assert place["region"]["endColumn"] - place["region"]["startColumn"] == len('"{odd}"')
    assert error["message"]["text"].startswith('unknown key "{{odd}}"\nFix: ')
    assert {"id": error["ruleId"]} in run["tool"]["driver"]["rules"]


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="SARIF_SCHEMA names a copy of the OASIS schema")
def test_sarif_fits_the_official_schema(sarif):
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_bytes())
    jsonschema.validate(sarif, schema, format_checker=jsonschema.FormatChecker())


def test_an_annotation_is_one_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finding = Finding(Span(tmp_path / "a,b:%\n.yaml", 2, 3, 2, 5), "rule", "100%\n::error::x", "mend")
    assert render_github([finding]) == (
        "::error file=a%2Cb%3A%25%0A.yaml,line=2,col=3,endColumn=5,title=mini-ork rule::100%25\\n::error::x%0AFix: mend"
    )


@pytest.mark.parametrize(
    ("line", "severity", "left"),
    [
        ("a: b  # mini-ork: ignore[rule]", "warning", 0),
        ("a: b  # mini-ork: ignore[other, rule] why", "warning", 0),
        ("{{X}} <!-- mini-ork: ignore[rule] -->", "warning", 0),
        ("a: b  # mini-ork: ignore[rules]", "warning", 1),
        ("a: b\n# mini-ork: ignore[rule]", "warning", 1),
        ("a: b  # mini-ork: ignore[rule]", "error", 1),
    ],
)
def test_a_comment_silences_a_named_warning_on_its_line(tmp_path, line, severity, left):
    (file := tmp_path / "f").write_text(line)
    assert len(unsilenced([Finding(Span(file), "rule", "m", "f", Severity(severity))])) == left


def test_every_command_honours_the_comment(project):
    file = project.recipe([node("a", "researcher", skills=["x"])]) / "workflow.yaml"
    (warning,) = json.loads(project.cli("validate", "--format=json").stdout)["findings"]
    lines = file.read_text().split("\n")
    lines[warning["line"] - 1] += f" # mini-ork: ignore[{warning['rule']}]"
    file.write_text("\n".join(lines))
    assert project.cli("validate", "--strict").returncode == 0
    assert "0 warnings" in project.cli("compile").stderr
    (file.parent / "prompts/any.md").unlink()
    refusal = project.cli("run", "job", "-m", "x").stderr
    assert ("error[" in refusal, "warning[" in refusal) == (True, False)


@pytest.mark.parametrize(("paths", "code"), [([], 1), ([".mini-ork/config/project.yaml"], 1), (["job"], 0)])
def test_the_configuration_is_checked_with_the_project_or_by_path(project, paths, code):
    project.recipe([node("a", "researcher")])
    project.write(".mini-ork/config/project.yaml", "tset: pytest\n")
    assert project.cli("validate", *paths).returncode == code
