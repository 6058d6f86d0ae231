"""`explain` through the command line."""

import json
import re

from support.projects import CHECKOUT, chain, edge, node


def test_the_example_in_the_manual_is_real_output(project):
    page = (CHECKOUT / "docs/guide/writing-recipes.md").read_text()
    command, shown = re.search(r"```console\n\$ mini-ork (.*?)\n(.*?)```", page, re.DOTALL).groups()
    assert project.cli(*command.split()).stdout == shown


def test_json_has_layers_typed_edges_and_what_the_graph_cannot_bound(project):
    nodes = [
        node("planner"),
        node("each", "researcher", dispatch_mode="partitioned", partition_key="parts"),
        node("implementer", dispatch_mode="speculative", copies=3),
        node("check", "verifier"),
        node("rollback"),
    ]
    edges = [*chain("planner", "each", "implementer", "check"), edge("check", "rollback", "escalates_to")]
    project.recipe(nodes, edges, workflow={"review_after_nodes": ["planner"]})
    told = json.loads(project.cli("explain", "job", "--format", "json").stdout)
    nodes = {each["name"]: each for each in told["nodes"]}
    assert [each["layer"] for each in nodes.values()] == [0, 1, 2, 3, 4, 5]
    assert nodes["planner"]["gates_after"] == ["human_gate (after planner)"]
    assert nodes["each"]["uncounted"] == "1 dispatch for each item of parts"
    assert told["max_dispatches"] == 1 + 3 * 3
    assert {
        (each["target"], each["type"], each["max_rounds"]) for each in told["edges"] if each["source"] == "check"
    } == {
        ("accept", "forward", None),
        ("implementer", "retry", 2),
        ("rollback", "escalate", None),
    }
    assert "at most 10, plus those marked +" in project.cli("explain", "job").stdout


def test_items_that_stand_alone_show_their_rounds_and_fate(project):
    each = node("each", "researcher", dispatch_mode="partitioned", partition_key="parts", on_item_failure="keep_others")
    project.recipe([node("planner"), each], chain("planner", "each"))
    shown = "Each item\n  each  if it fails, try again (at most 2 rounds); then leave it out and keep the others"
    assert shown in project.cli("explain", "job").stdout


def test_a_name_stays_text_in_mermaid(project):
    name = 'end"] --> x["<b>`é`%%#1;'
    project.recipe([node(name, "researcher", outputs=[{"name": "notes", "path": "notes.md"}])])
    lines = project.cli("explain", "job", "--format", "mermaid").stdout.splitlines()
    label = re.fullmatch(r' +n0\["((?:[a-z0-9 ()-]|#\d+;)*)"\]', lines[1])[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) == f"{name} (researcher)"


def test_a_recipe_with_errors_gets_its_findings(project):
    project.recipe([node("researcher")], [edge("researcher", "nobody")])
    done = project.cli("explain", "job")
    assert (done.returncode, done.stdout) == (2, "")
    assert "unknown-node" in done.stderr
