"""One defect at a time, planted in random valid recipes, is one finding on the line where it was planted."""

import random

import pytest

from support.compiling import check, edge, findings_of, node

WORDS = ["survey", "outline", "compose", "polish", "measure", "translate", "résumé", "benchmark"]
GRANTED = {"run": "true", "sandbox": {"network": True}, "dispatch_mode": "serial"}
FILLER = {".md": "Say {more}.\n", ".py": "x = 1\n", ".sh": 'test -n "$(pwd)"\n'}


def valid_recipe(rng):
    names = rng.sample(WORDS, rng.randint(3, len(WORDS)))
    nodes = [
        node(name, prompt_ref=f"prompts/{name}.md", outputs=[{"name": "text", "path": f"{name}.md"}]) for name in names
    ]
    edges = [edge(rng.choice(names[:index]), names[index]) for index in range(1, len(names))]
    edges.append(edge(names[-1], "check"))
    nodes.append(check())
    files = [*(f"prompts/{name}.md" for name in names), "verifiers/check.py", "verifiers/words.sh"]
    return {
        "nodes": rng.sample(nodes, len(nodes)),
        "edges": rng.sample(edges, len(edges)),
        "contract": {"success_verifiers": ["check", "words"], "outputs": [f"{names[-1]}.md"]},
        "task_class": {},
        "files": {name: FILLER[name[-3:]] * rng.randint(1, 9) for name in files},
    }


def in_node(**keys):
    def plant(recipe, rng):
        index = rng.choice([index for index, spec in enumerate(recipe["nodes"]) if spec["name"] != "check"])
        recipe["nodes"][index] |= keys
        return "workflow.yaml", 3 + index

    return plant


def in_edge(**keys):
    def plant(recipe, rng):
        index = rng.randrange(len(recipe["edges"]))
        recipe["edges"][index] |= keys
        return "workflow.yaml", 4 + len(recipe["nodes"]) + index

    return plant


def new_edge(make):
    def plant(recipe, rng):
        recipe["edges"].append(make(rng.choice(recipe["edges"])))
        return "workflow.yaml", 3 + len(recipe["nodes"]) + len(recipe["edges"])

    return plant


def skipped_writer(recipe, rng):
    recipe["nodes"] += [node("scan"), node("write", outputs=[{"name": "text", "path": "report.md"}])]
    recipe["contract"]["source_artifact"] = "report.md"
    return new_edge(lambda _: edge("scan", "write", condition={"match": {"minItems": 1}}))(recipe, rng)


def new_node(make):
    def plant(recipe, rng):
        other = rng.choice([spec for spec in recipe["nodes"] if spec["name"] != "check"])
        recipe["nodes"].append(make(other))
        return "workflow.yaml", 2 + len(recipe["nodes"])

    return plant


def in_file(suffix, line):
    def plant(recipe, rng):
        name = rng.choice([name for name in recipe["files"] if name.endswith(suffix)])
        lines = recipe["files"][name].splitlines()
        lines.insert(index := rng.randint(0, len(lines)), line)
        recipe["files"][name] = "\n".join(lines) + "\n"
        return name.rpartition("/")[2], index + 1

    return plant


def setting(part, file, line, **keys):
    def plant(recipe, rng):
        recipe[part] |= keys
        return file, line

    return plant


def in_contract(line, **keys):
    return setting("contract", "artifact_contract.yaml", line, **keys)


def in_class(line, **keys):
    return setting("task_class", "task_class.yaml", line, **keys)


def with_parameter(**schema):
    def plant(recipe, rng):
        recipe["workflow"] = {"parameters": {"depth": {"description": "How far to go.", **schema}}}
        recipe["files"][rng.choice([name for name in recipe["files"] if name.endswith(".md")])] += (
            "{{parameters.depth}}"
        )
        return "workflow.yaml", 4 + len(recipe["nodes"]) + len(recipe["edges"])

    return plant


REPORT = {
    "type": "object",
    "properties": {"size": {"enum": ["small", "large"]}, "score": {"type": "number", "maximum": 10}},
    "required": ["size", "score"],
    "additionalProperties": False,
}


def typed(recipe, rng, schema=REPORT):
    """Add a node with a typed output, and an edge from it as the last."""
    recipe["nodes"].append(node("triage", outputs=[{"name": "report", "path": "triage.json", "schema": schema}]))
    recipe["edges"].append(edge("triage", rng.choice(recipe["edges"])["from"], "supplies_context_to"))
    return "workflow.yaml", 2 + len(recipe["nodes"])


def typed_condition(pointer, **match):
    def plant(recipe, rng):
        typed(recipe, rng)
        recipe["edges"][-1]["condition"] = {"pointer": pointer, "match": match}
        return "workflow.yaml", 3 + len(recipe["nodes"]) + len(recipe["edges"])

    return plant


def partitioned_by_text(recipe, rng):
    typed(recipe, rng)
    recipe["nodes"].append(node("split", dispatch_mode="partitioned", partition_key="size"))
    recipe["edges"].append(edge("triage", "split", "supplies_context_to"))
    return "workflow.yaml", 2 + len(recipe["nodes"])


def partitioned_by_a_near_miss(recipe, rng):
    typed(recipe, rng, {"type": "object", "properties": {"modules": {"type": "array", "items": {"type": "string"}}}})
    recipe["nodes"] += [node("notes"), node("split", dispatch_mode="partitioned", partition_key="module")]
    recipe["edges"] += [edge(name, "split", "supplies_context_to") for name in ("triage", "notes")]
    return "workflow.yaml", 2 + len(recipe["nodes"])


def scripted_wrongly(recipe, rng):
    typed(recipe, rng)
    recipe["files"]["tests/all.yaml"] = "one:\n  nodes:\n    triage: {output: {size: small, score: 11}}\n"
    return "all.yaml", 3


def never_used(recipe, rng):
    recipe["workflow"] = {"parameters": {"depth": {"description": "How far to go."}}}
    return "workflow.yaml", 4 + len(recipe["nodes"]) + len(recipe["edges"])


def child_given(parameters, **keys):
    def plant(recipe, rng):
        names = {"description": "Whom to ask.", "type": "array", "items": {"type": "string"}}
        recipe["workflow"] = {"parameters": {"names": names}}
        recipe["files"]["verifiers/words.sh"] += 'echo "$MINI_ORK_PARAM_NAMES"\n'
        recipe["files"]["../inner/task_class.yaml"] = "name: inner\n"
        recipe["files"]["../inner/workflow.yaml"] = "parameters: {depth: {type: integer, description: How far.}}\n"
        return in_node(type="subgraph", recipe="inner", parameters=parameters, **keys)(recipe, rng)

    return plant


BY_NAME = {"dispatch_mode": "partitioned", "partition_key": "{{parameters.names}}"}
DEFECTS = [
    ("bad-schema", lambda recipe, rng: typed(recipe, rng, {"type": "objekt"})),
    ("bad-schema", lambda recipe, rng: typed(recipe, rng, {"type": ["string", None]})),
    ("bad-schema", lambda recipe, rng: typed(recipe, rng, {"properties": {"rows": {"max_items": 3}}})),
    ("bad-schema", typed_condition("/score", maximun=5, minimum=2)),
    ("unknown-placeholder", in_file(".md", "Mend {{item.path}}")),
    ("unknown-placeholder", in_file(".md", "For {{parameter.audience}}")),
    ("missing-script", in_node(type="command", run='python3 "$MINI_ORK_RECIPE_DIR/scna.py"')),
    ("unknown-pointer", typed_condition("/size/kind", const="large")),
    ("constant-condition", typed_condition("/score", minimum=50)),
    ("constant-condition", typed_condition("/score", minItems=1)),
    ("unhandled-value", typed_condition("/size", const="large")),
    ("not-a-list", partitioned_by_text),
    ("not-a-list", partitioned_by_a_near_miss),
    ("bad-scripted-output", scripted_wrongly),
    ("unknown-parameter", in_file(".md", "For {{parameters.audience}}")),
    ("unknown-parameter", in_edge(condition={"parameter": "deep", "match": {"const": True}})),
    ("unused-parameter", never_used),
    ("missing-parameter", child_given({})),
    ("wrong-parameter", child_given({"depth": "{{parameters.names}}"})),
    ("wrong-parameter", child_given({"depth": "{{item}}"}, **BY_NAME)),
    ("wrong-parameter", child_given({"depth": "{{item}}"})),
    ("unknown-key", in_node(human_approval=True)),
    ("unknown-key", in_node(review_after_nodes=["check"])),
    ("unknown-key", in_edge(human_decision_gate=True)),
    ("unknown-key", in_class(2, review_after_nodes=["check"])),
    ("wrong-type", in_node(timeout_minutes="soon")),
    ("bad-value", in_edge(edge_type="depend_on")),
    ("unknown-type", in_node(type="reseacher")),
    ("bad-dispatch-mode", in_node(dispatch_mode="serial", on_item_failure="keep_others")),
    ("bad-dispatch-mode", in_node(dispatch_mode="partitioned", partition_key="id", item_verifiers=["challenge"])),
    ("unknown-gate", in_node(gates=["budgte_gate"])),
    ("unknown-transform", in_node(type="transform", transform="tidy")),
    ("missing-prompt", in_node(prompt_ref="prompts/gone.md")),
    ("missing-recipe", in_node(type="subgraph", recipe="gone")),
    ("path-escape", in_node(prompt_ref="../up.md")),
    ("unbound-port", in_node(inputs={"notes": {}})),
    ("shell-syntax", in_node(type="command", run="make &&")),
    ("literal-key", in_node(env={"API_TOKEN": "a1b2" * 6})),
    ("bad-glob", in_node(gates=[{"type": "scope_gate", "condition": "docs/** src/[a"}])),
    ("unknown-node", in_edge(to="nobody")),
    ("unknown-node", in_edge(**{"from": "nobody"})),
    ("unknown-port", in_edge(from_output="txet")),
    ("unknown-port", in_edge(to_input="notes")),
    ("bad-condition", in_edge(condition="fail")),
    ("duplicate-edge", new_edge(dict)),
    ("cycle", new_edge(lambda drawn: edge(drawn["to"], drawn["to"]))),
    ("unbounded-loop", new_edge(lambda drawn: edge(drawn["to"], drawn["from"], recursive=True))),
    ("dead-edge", new_edge(lambda drawn: edge(drawn["to"], drawn["from"], "retries", max_rounds=0))),
    ("duplicate-node", new_node(dict)),
    ("isolated-node", new_node(lambda other: node("alone"))),
    ("bad-finish", new_node(lambda other: node("idle", "finish", dispatch_mode="serial"))),
    ("bad-grant", in_node(sandbox={"network": True})),
    ("unsafe-grant", new_node(lambda other: node("get", "command", **GRANTED))),
    ("no-artifact-route", skipped_writer),
    ("unreachable-node", new_node(lambda other: node("undo", "rollback"))),
    ("output-collision", new_node(lambda other: other | {"name": "twin", "dispatch_mode": "serial"})),
    ("unknown-placeholder", in_file(".md", "About {{KICKOFF_CONTNET}}")),
    ("unknown-placeholder", in_file(".md", "For {{AUDIENCE}}")),
    ("unknown-variable", in_file(".sh", 'cat "$MINI_ORK_NODE_INPUT_DIR/notes"')),
    ("unknown-variable", in_file(".py", 'os.environ["MINI_ORK_RUNDIR"]')),
    ("python-syntax", in_file(".py", "return 1")),
    ("shell-syntax", in_file(".sh", "fi")),
    ("class-mismatch", in_class(1, name="smaple")),
    ("bad-regex", in_class(2, matches={"regex": ["fix (bug"]})),
    ("missing-verifier", in_contract(6, success_verifiers=["check", "gone"])),
    ("never-proven", in_contract(4, success_verifiers=[])),
    ("unwritten-output", in_contract(8, outputs=["nothing.csv"])),
    ("bad-parameter", with_parameter(type="strng")),
    ("bad-parameter", with_parameter(type="integer", default="three")),
    ("unknown-rollback", in_contract(3, failure_policy="rollback")),
]


@pytest.mark.parametrize(("rule", "plant"), DEFECTS, ids=[rule for rule, _ in DEFECTS])
def test_a_planted_defect_is_found_on_its_line(tmp_path, rule, plant):
    for seed in range(4):
        rng, folder = random.Random(f"{rule} {seed}"), tmp_path / str(seed)
        recipe = valid_recipe(rng)
        assert findings_of(folder, **recipe) == []
        place = plant(recipe, rng)
        found = [(found.rule, found.span.file.name, found.span.line) for found in findings_of(folder, **recipe)]
        assert found == [(rule, *place)], recipe
