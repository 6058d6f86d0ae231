import subprocess
import sys
from pathlib import Path

import pytest

from mini_ork import resources
from mini_ork.config.findings import FindingsError
from mini_ork.config.kickoff import parse_kickoff
from mini_ork.config.project import Grants, Project, Task, load_project
from mini_ork.config.verifiers import find_shared_verifier, find_verifier
from mini_ork.workflow.plan import Verifier

KICKOFF = Path("kickoff.md")


def write(folder, name, text=""):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)
    return folder


def only_finding(call, *arguments):
    with pytest.raises(FindingsError) as caught:
        call(*arguments)
    (finding,) = caught.value.findings
    return finding


def test_project(tmp_path):
    text = "setup: make\ntest: {./web/: npm test, .: pytest}\nenv: [CI]\nsandbox: {ports: [5432]}\n"
    assert load_project(write(tmp_path, "config/project.yaml", text)) == Project(
        setup=(Task(".", "make"),),
        test=(Task("web", "npm test"), Task(".", "pytest")),
        env=("CI",),
        sandbox=Grants(ports=(5432,)),
    )


def test_a_project_file_of_comments_sets_nothing(tmp_path):
    assert load_project(write(tmp_path, "config/project.yaml", "# test: pytest\n")) == Project()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("test: {../other: pytest}", "../other"),
        ("copy: [/absolute]", "/absolute"),
        ("env: [A=1]", "A=1"),
        ("relations: [{name: r, function: 'm:f', inputs: [[1]]}]", '"holds"'),
        ("relations: [{name: r, comand: c}]", '"command"'),
    ],
)
def test_project_mistakes(tmp_path, text, words):
    assert words in only_finding(load_project, write(tmp_path, "config/project.yaml", text)).message


def test_without_yaml_no_yaml_library_is_imported(tmp_path):
    program = (
        "import sys, pathlib; from mini_ork.config import kickoff, project, verifiers\n"
        "project.load_project(pathlib.Path()); kickoff.parse_kickoff('Fix it', pathlib.Path())\n"
        "assert not {'ruamel.yaml', 'jsonschema_rs'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("start", ["", "\ufeff", "\r\n"])
def test_front_matter(start):
    kickoff = parse_kickoff(start + "---\r\nscope: src/**\r\ntest_command: make\r\n--- \r\nFix\r\n---\r\n", KICKOFF)
    assert kickoff[1:5] == ("Fix\n---\n", ("src/**",), "make", ())


@pytest.mark.parametrize("text", ["Fix it", "---\nFix it\n", "---\nNote: a rule, not settings\n---\nFix it\n"])
def test_plain_markdown_is_all_body(text):
    assert parse_kickoff(text, KICKOFF)[:3] == (text, text, ())


@pytest.mark.parametrize(
    ("text", "rule", "line"),
    [
        ("---\n\nscop: [a]\n---\nFix", "unknown-key", 3),
        ("---\nScope: [a]\n---\nFix", "unknown-key", 2),
        ("---\nscope: [a]\nFix", "unclosed-front-matter", 1),
        ("<!-- template -->\n---\nscope: [a]\n---\nFix", "misplaced-front-matter", 3),
        ("# Fix\r\n\r\n---\r\ntitle: x\r\nscope: [a]\r\n---\r\n", "misplaced-front-matter", 5),
        ('+++\nscope = ["a"]\n+++\nFix', "misplaced-front-matter", 2),
        ("scope: [a]\n---\nFix", "misplaced-front-matter", 1),
        ("    ---\n    scope: [a]\n    ---\nFix", "misplaced-front-matter", 2),
        ("---\n# settings\nscope: [a]\nFix", "misplaced-front-matter", 3),
        ("---\nx-a: 1\n---\n---\nscope: [a]\n---\nFix", "misplaced-front-matter", 5),
        ("---\nscope: *.py\n---\nFix", "unknown-alias", 2),
    ],
)
def test_a_broken_scope_is_never_ignored(text, rule, line):
    finding = only_finding(parse_kickoff, text, KICKOFF)
    assert (finding.rule, finding.span.line) == (rule, line)


@pytest.mark.parametrize("text", ["scope: mend its lookup", "Parse this:\n```\n---\nscope: [a]\n---\n```\n"])
def test_words_about_a_scope_are_no_front_matter(text):
    assert parse_kickoff(text, KICKOFF).body == text


@pytest.mark.parametrize("ref", ["lint", "lint.sh", "verifiers/lint.sh", "./verifiers/lint.sh", "verifiers/lint.yaml"])
def test_a_verifier_is_found_by_path_or_stem(tmp_path, ref):
    assert find_verifier(ref, tmp_path) is None
    write(tmp_path, "verifiers/lint.sh")
    assert find_verifier("lint", tmp_path) == Verifier("lint", "verifiers/lint.sh")
    write(tmp_path, "verifiers/lint.yaml", "pass_codes: [0, 5]\nx-mine: 1")
    expected = Verifier("lint", "verifiers/lint.sh", local=True, pass_codes=(0, 5), settings={"x-mine": 1})
    assert find_verifier(ref, tmp_path) == expected


def test_a_contract_alone_needs_a_command(tmp_path):
    assert find_verifier("a", write(tmp_path, "verifiers/a.yaml", "command: make")).command == "make"
    write(tmp_path, "verifiers/b.yaml", "kind: behavioral")
    assert "nothing to run" in only_finding(find_verifier, "b", tmp_path).message


def test_the_home_comes_before_the_shipped_verifiers(tmp_path, monkeypatch):
    shipped, home = write(tmp_path / "shipped", "a.py"), tmp_path / "home"
    monkeypatch.setattr(resources, "VERIFIERS", shipped)
    assert find_shared_verifier("a", home) == (Verifier("a", "a.py"), shipped)
    assert find_shared_verifier("a", write(home, "verifiers/a")) == (Verifier("a", "verifiers/a"), home)
    assert find_shared_verifier("b" * 500, None) is None
