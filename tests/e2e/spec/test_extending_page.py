"""The examples of docs/extending.md."""

import inspect
import pkgutil
import re

import pytest

from mini_ork.resources import ROOT
from support.projects import edge, node

DOCS = ROOT / "docs"
PORT = {"from_output": "text", "to_input": "text"}
WRITER = node("write", "researcher", outputs=[{"name": "text", "path": "text.md"}])


def example(registration):
    blocks = re.findall(r"^```python\n(.*?)^```$", (DOCS / "extending.md").read_text(encoding="utf-8"), re.M | re.S)
    (code,) = [block for block in blocks if f"\n{registration}(" in block]
    return code


def extended(project, registration, nodes, edges=(), **keys):
    project.recipe(nodes, edges, files={"register.py": example(registration)}, **keys)


def test_the_table_gives_every_seam_as_it_is():
    rows = re.findall(r"`(register_\w+)\((.*)\)` \| `(\S+)`", (DOCS / "extending.md").read_text(encoding="utf-8"))
    for name, shown, module in rows:
        function = pkgutil.resolve_name(f"mini_ork.{module}:{name}")
        assert list(inspect.signature(function).parameters) == [each.split("=")[0] for each in shown.split(", ")]
    source = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "mini_ork").rglob("*.py"))
    assert {row[0] for row in rows} == set(re.findall(r"^def (register_(?!command)\w+)", source, re.M))


def test_a_node_type_sends_work_back_and_a_policy_moves_it(project):
    limit = node("word_limit", inputs={"text": {}}, **{"x-words": 2})
    edges = [edge("write", "word_limit", **PORT), edge("word_limit", "write", "retries")]
    code = example("register_node_handler") + example("register_policy")
    project.recipe([WRITER, limit], edges, files={"register.py": code})
    project.script({"write": ["one two three", "one two"]})
    lanes = {name: {"kind": "scripted", "script": "replies.json"} for name in ("main", "strong")}
    project.write(".mini-ork/config/providers.yaml", {"providers": lanes})
    ran = project.run(env={"MO_ROUTING_POLICY": "strong_on_revision"})
    assert (ran.verdict, ran.nodes["word_limit"]["finish_reason"]) == ("PROVEN", "short_enough")
    assert project.sql("SELECT lane FROM costs ORDER BY id") == [("main",), ("strong",)]


def test_a_script_as_implementer(project):
    project.write("recipes/job/rename.sh", 'mv app.txt new.txt; echo [] > "$MINI_ORK_RUN_DIR/renamed.json"')
    extended(project, "register_implementer_submode", [node("rename", "implementer")], verifiers={"a": "cat new.txt"})
    assert project.run().verdict == "PROVEN"


@pytest.mark.parametrize(("text", "verdict"), [("## Sources", "PROVEN"), ("## Summary", "UNVERIFIED")])
def test_a_completion_contract(project, text, verdict):
    extended(project, "register_completion_contract", [node("a_lens", "researcher")])
    project.write(".mini-ork/config/agent.sh", f'echo "{text}" > "$MINI_ORK_RUN_DIR/lens-a.md"; exit 1')
    project.lane({"kind": "executable", "script": "agent.sh"})
    assert project.run().verdict == verdict


def test_a_dispatch_backend_and_a_subcommand(project):
    extended(project, "register_dispatch_backend", [{**WRITER, "model_lane": "canned"}])
    assert project.run().text("text.md").strip() == "Nothing to report from write."
    extended(project, "register_subcommand", [WRITER])
    assert [project.cli("tally", verdict).stdout for verdict in ("PROVEN", "REFUTED")] == ["1\n", "0\n"]


def test_a_provider_kind_and_a_transform(project):
    extended(project, "register_provider_kind", [WRITER])
    project.lane({"kind": "greeter", "greeting": "Hello. ", "price": {"input": 0, "output": 0}})
    assert project.run().text("text.md").startswith("Hello. ")
    loud = node("transform", transform="shout", inputs={"text": {}}, outputs=[{"name": "loud", "path": "loud.md"}])
    extended(project, "register_transform", [WRITER, loud], [edge("write", "transform", **PORT)])
    project.script({})
    assert project.run().text("loud.md").strip() == "DONE"


def test_a_gate(project):
    gates = [{"type": "few_files", "condition": "1"}]
    edges = [edge("implementer", "implementer", "retries")]
    extended(project, "register_gate_evaluator", [node("implementer", gates=gates)], edges)
    project.script({"implementer": [{"files": {"a": "1", "b": "2"}}, {"files": {"b": False}}]})
    ran = project.run()
    assert (ran.verdict, ran.attempts["implementer"]) == ("PROVEN", 2)
