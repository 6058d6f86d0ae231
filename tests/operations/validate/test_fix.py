import pytest

from mini_ork.config.findings import Finding, Span
from mini_ork.operations.autofix import fix_all
from support.projects import node

FAULTY = """\
\ufefftask_clas: job  # 日本語 😀
description: "é\u2028 😀"

nodes:
  - { description: "😀 é", name: a, "typ": 'reseacher',   prompt_ref: prompts/any.md }  # keep
  - name: b
    type: &kind "Researcher"
    timeout_minutes: "5"
    prompt_ref: prompts/any.md
edges: [{ from: a, to: b }]"""
MENDED = {"task_clas:": "task_class:", '"typ"': '"type"', "reseacher": "researcher", "Res": "res", '"5"': "5"}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_only_the_faults_change(project, newline):
    file = project.recipe([node("a", "researcher")]) / "workflow.yaml"
    text = FAULTY.replace("\n", newline)
    file.write_bytes(text.encode())
    file.chmod(0o640)
    done = project.cli("validate", "--fix")
    for old, new in MENDED.items():
        text = text.replace(old, new)
    assert (done.returncode, file.read_bytes().decode()) == (0, text), done.stdout
    assert "recipes/job/workflow.yaml:1:1: fixed[unknown-key]: task_clas -> task_class" in done.stderr
    assert file.stat().st_mode & 0o777 == 0o640
    assert "fixed" not in project.cli("validate", "--fix").stderr


def test_nothing_changes_unasked(project):
    file = project.recipe([node("a", "reseacher")]) / "workflow.yaml"
    before = file.read_bytes()
    assert "--fix` can correct 1" in project.cli("validate").stderr
    assert file.read_bytes() == before


def replacing(file, *pairs):
    """A check that wants each `old` on the file's first line to be `new`."""

    def check():
        text = file.read_text()
        found = [(text.index(old) + 1, old, new) for old, new in pairs if old in text]
        return [Finding(Span(file, 1, at, 1, at + len(old)), "r", "m", "f", replacement=new) for at, old, new in found]

    return check


@pytest.mark.parametrize("harmful", [("nme", "name"), ("two", "x, y"), ("two", "'open")])
def test_a_fix_that_would_spoil_the_file_is_left_out(tmp_path, harmful):
    file = tmp_path / "f.yaml"
    file.write_text("{name: one, nme: two}")
    assert len(fix_all(replacing(file, ("one", "1"), harmful), print)) == 1
    assert file.read_text() == "{name: 1, nme: two}"


@pytest.mark.parametrize("other", [("two", "one"), ("one", "three")])
def test_fixes_that_disagree_come_to_an_end(tmp_path, other):
    file = tmp_path / "f.yaml"
    file.write_text("a: one")
    assert fix_all(replacing(file, ("one", "two"), other), print)


def test_a_link_stays_a_link(tmp_path):
    real, link = tmp_path / "real.md", tmp_path / "link.md"
    real.write_text("{{KICKOF}}")
    link.symlink_to(real)
    assert fix_all(replacing(link, ("KICKOF}", "KICKOFF_CONTENT}")), print) == []
    assert (link.is_symlink(), real.read_text()) == (True, "{{KICKOFF_CONTENT}}")
