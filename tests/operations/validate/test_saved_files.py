"""However a workflow is saved, the same plan gives the same module."""

import re

import pytest

from mini_ork.compiler.pipeline import analyse, compile_recipe
from support.projects import node

CLEAN = """\
task_class: job
version: "1.0"
nodes:
  - {name: a, type: researcher, prompt_ref: prompts/any.md, env: {A: café, B: b}}
  - {name: b, type: researcher, prompt_ref: prompts/any.md}
edges:
  - {from: a, to: b}
"""
MERGED = """\
x-common: &common
  prompt_ref: 'prompts/any.md'  # shared
  type: researcher
edges:
- to: &second b
  from: &first a
  edge_type: depends_on
nodes:
- <<: *common
  env: {B: b, A: "caf\\xe9"}
  name: *first
- {<<: *common, name: *second, gates: ~}
version: 1.0
task_class: job
"""


def module_of(project, text, name):
    folder = project.recipe([node("a", "researcher")], name=f"{name}/job")
    (folder / "workflow.yaml").write_bytes(text.encode())
    return re.sub(r"  # \S+:\d+$|[0-9a-f]{32}", "", compile_recipe(folder, None), flags=re.MULTILINE)


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + CLEAN.replace("\n", "\r\n"), f"# é\n---\n{CLEAN}...\n", CLEAN.replace("\n", "  \n\n").strip(), MERGED],
    ids=["windows", "markers", "spaces", "merged"],
)
def test_the_module_is_the_same(project, text):
    assert module_of(project, text, "é and spaces") == module_of(project, CLEAN, "clean")


def test_too_many_nodes_are_refused_at_the_first_one_over(project):
    folder = project.recipe([], files={"workflow.yaml": "task_class: job\nnodes:\n" + "- name: a\n" * 500_000})
    (finding,) = analyse(folder, None).findings
    assert (finding.rule, finding.span.line) == ("too-large", 50_003)


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        (f"```yaml\n{CLEAN}```\n", "code fence", 1),
        (CLEAN.replace("task_class: ", "task_class:\xa0"), "no-break space", 1),
        (CLEAN.replace("version: ", "version:\xa0"), "no-break space", 2),
    ],
)
def test_the_leavings_of_a_paste_are_named(project, text, cause, line):
    (finding,) = analyse(project.recipe([], files={"workflow.yaml": text}), None).findings
    assert (cause in finding.message, finding.span.line) == (True, line)
