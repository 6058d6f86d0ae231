"""Outputs with a schema, through the command line."""

import json

import pytest

from support.model_server import ModelServer
from support.projects import chain, edge, node

ONCE = {"max_self_correction_iterations": 0}
SCHEMA = {
    "type": "object",
    "properties": {
        "size": {"enum": ["big", "small"]},
        "id": {"type": "array", "items": {"type": "string"}, "maxItems": 3},
    },
    "required": ["size", "id"],
}
GOOD, BAD = '{"size": "big", "id": ["a", "b"]}', '{"size": "huge", "id": []}'


def typed(name, kind, schema=SCHEMA, **keys):
    return node(name, kind, outputs=[{"name": "out", "path": f"{name}.json", "schema": schema}], **keys)


@pytest.mark.parametrize("kind", ["researcher", "planner"])
@pytest.mark.parametrize(("second", "verdict"), [(GOOD, "PROVEN"), (BAD, "REFUTED")])
def test_a_model_is_asked_for_the_shape_and_corrected_once(project, kind, second, verdict):
    with ModelServer(BAD, f"```json\n{second}\n```") as server:
        price = {"input": 1, "output": 1}
        project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m", "price": price, "tools": False})
        project.recipe([typed("triage", kind)], workflow=ONCE)
        ran = project.run()
    assert ran.verdict == verdict, ran
    first, again = server.requests
    sent = first.body["response_format"]["json_schema"]["schema"]
    assert (sent["additionalProperties"], "maxItems" in json.dumps(sent)) == (False, False)
    assert '"maxItems": 3' in first.prompt
    assert 'at /size: "huge" is not one of' in again.prompt


def test_a_reviewer_with_a_schema_is_corrected_and_can_veto(project):
    schema = {"properties": {"verdict": {"type": "string"}, "risk": {"type": "integer"}}, "required": ["risk"]}
    nodes = [node("researcher"), typed("judge", "reviewer", schema)]
    with ModelServer("Notes.", '{"verdict": "reject"}', '{"verdict": "reject", "risk": 3}') as server:
        price = {"input": 1, "output": 1}
        project.lane({"kind": "openai-chat", "base_url": server.url, "model": "m", "price": price, "tools": False})
        project.recipe(nodes, chain("researcher", "judge"), workflow=ONCE)
        ran = project.run()
    assert (ran.cause["reason"], json.loads(ran.text("judge.json"))["risk"]) == ("changes_requested", 3)


@pytest.mark.parametrize("text", [BAD, "no JSON", '{"size": "big", "id": [], "n": NaN}'])
def test_a_command_is_checked(project, text):
    project.recipe([typed("list", "command", run=f"echo '{text}'")], workflow=ONCE)
    ran = project.run()
    assert (ran.verdict, ran.cause["reason"]) == ("REFUTED", "malformed_output")


def test_a_handler_is_checked(project):
    register = (
        "from mini_ork.cli.execute_handlers import register_node_handler\n"
        "def make(nd):\n    nd.outputs['out'].write_text('[]')\n    return 0, 'done'\n"
        "register_node_handler('maker', make)\n"
    )
    project.recipe([typed("make", "maker")], workflow=ONCE, files={"register.py": register})
    assert 'is not of type "object"' in project.run().cause["detail"]


def test_each_item_is_checked_and_max_items_bounds_the_worst_case(project):
    work = typed("work", "researcher", {"type": "integer"}, dispatch_mode="partitioned", partition_key="id")
    nodes = [typed("list", "command", run=f"echo '{GOOD}'"), work]
    recipe = project.recipe(nodes, [edge("list", "work", "supplies_context_to")], workflow=ONCE)
    project.script({"work[a]": "1", "work[b]": "1.5"})
    detail = project.run().cause["detail"]
    assert ("item 1" in detail, "item 2" in detail, "schema" in detail) == (False, True, True)
    assert json.loads(project.cli("explain", recipe, "--format=json").stdout)["max_dispatches"] == 3


def test_a_scenario_may_not_script_what_a_run_would_refuse(project):
    condition = {"pointer": "/id", "match": {"minItems": 1}}
    scenario = "one:\n  nodes: {triage: {output: {size: bigg, id: [a]}}}\n  expect: {verdict: PROVEN}\n"
    nodes, edges = (
        [typed("triage", "researcher"), node("researcher")],
        [edge("triage", "researcher", condition=condition)],
    )
    ran = project.cli("test", project.recipe(nodes, edges, files={"tests/all.yaml": scenario}))
    assert ran.returncode == 1
    assert "all.yaml:2:35: error[bad-scripted-output]" in ran.stdout
    assert 'did you mean "big"?' in ran.stdout
