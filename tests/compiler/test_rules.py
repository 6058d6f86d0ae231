import pytest

from support.compiling import chain, check, edge, findings_of, node

A, B, PUBLISH, UNDO = node("a"), node("b"), node("publish", "publisher"), node("undo", "rollback")
PORT = {"inputs": {"in": {"required": True}}}
HANDLER = "from mini_ork.cli.execute_handlers import register_node_handler as add\n"


def out(path, name="out", **keys):
    return {"outputs": [{"name": name, "path": path, **keys}]}


def case(rule, place, nodes, *edges, **keys):
    return pytest.param(rule, place, {"nodes": nodes, "edges": edges, **keys}, id=rule)


ERRORS = [
    case("missing-file", "task_class.yaml:1", [A], files={"task_class.yaml": None}),
    case("yml-extension", "workflow.yml:1", [A], files={"workflow.yaml": None, "workflow.yml": ""}),
    case("class-mismatch", "task_class.yaml:1", [A], task_class={"name": "other"}),
    case("duplicate-node", "workflow.yaml:4", [A, A]),
    case("reserved-name", "workflow.yaml:3", [node("accept")]),
    case("bad-name", "workflow.yaml:3", [node("../a")]),
    case("unknown-node", "workflow.yaml:6", [A, node("b", **PORT)], edge("a", "bb", to_input="in")),
    case("unknown-node", "workflow.yaml:6", [A], workflow={"review_after_nodes": ["b"]}),
    case("cycle", "workflow.yaml:7", [A, B], *chain("a", "b", "a")),
    case("cycle", "workflow.yaml:7", [A, B], edge("a", "b"), edge("a", "b", "retries")),
    case("unbounded-loop", "workflow.yaml:7", [A, B], edge("a", "b"), edge("b", "a", recursive=True)),
    case("bad-edge", "workflow.yaml:6", [A, PUBLISH], edge("a", "publish", "escalates_to")),
    case("bad-edge", "workflow.yaml:6", [A, UNDO], edge("a", "undo", "retries")),
    case("several-publishers", "workflow.yaml:4", [PUBLISH, node("again", "publisher")]),
    case("edit-after-publish", "workflow.yaml:4", [PUBLISH, node("a", "implementer")], edge("publish", "a")),
    case("unknown-type", "workflow.yaml:3", [node("a", "reseacher")]),
    case("unknown-type", "workflow.yaml:3", [node("a", "mine")], files={"register.py": HANDLER + "add('other', id)"}),
    case("unknown-transform", "workflow.yaml:3", [node("a", "transform", transform="nope")]),
    case("python-syntax", "register.py:2", [A], files={"register.py": "\ndef (:"}),
    *(case("missing-key", "workflow.yaml:3", [node("a", kind)]) for kind in ("verifier", "command", "subgraph")),
    case("missing-key", "workflow.yaml:3", [node("a", dispatch_mode="partitioned")]),
    case("bad-dispatch-mode", "workflow.yaml:3", [node("a", "publisher", dispatch_mode="speculative")]),
    case("missing-prompt", "workflow.yaml:3", [node("a", prompt_ref="prompts/a.md")]),
    case("missing-verifier", "artifact_contract.yaml:5", [check()], files={"verifiers/check.py": None}),
    case("duplicate-verifier", "workflow.yaml:3", [check(verifier_ref="x/check.sh")], files={"x/check.sh": ""}),
    case("path-escape", "workflow.yaml:3", [node("a", prompt_ref="../a.md")]),
    case("path-escape", "workflow.yaml:3", [node("a", **out("${MINI_ORK_RUN_DIR}/x/../../y"))]),
    case("path-escape", "artifact_contract.yaml:7", [A], contract={"outputs": ["/etc/motd"]}),
    case("path-variable", "artifact_contract.yaml:6", [A], contract={"artifact_path_template": "out/{user}"}),
    case("reserved-path", "workflow.yaml:3", [node("a", **out("evidence/a.json"))]),
    case("reserved-path", "artifact_contract.yaml:7", [A], contract={"outputs": [".git/hooks/pre-commit"]}),
    case("output-collision", "workflow.yaml:4", [node("a", **out("x")), node("b", **out("./x"))]),
    case("unknown-port", "workflow.yaml:6", [A, node("b", **PORT)], edge("a", "b", to_input="inn")),
    case("unknown-port", "workflow.yaml:6", [A, B], edge("a", "b", from_output="nope")),
    case("unbound-port", "workflow.yaml:3", [node("a", **PORT)]),
    case(
        "port-bound-twice", "workflow.yaml:8", [A, B, node("c", **PORT)], *(edge(n, "c", to_input="in") for n in "ab")
    ),
    case(
        "hidden-output",
        "workflow.yaml:6",
        [node("a", **out("k", visibility="system_only")), B],
        edge("a", "b", from_output="out"),
    ),
    case("bad-condition", "workflow.yaml:6", [A, B], edge("a", "b", condition="fail")),
    *(
        case("bad-condition", "workflow.yaml:3", [node("a", gates=[{"type": gate, "condition": condition}])])
        for gate, condition in [("adequacy_gate", "budget=soon"), ("budget_gate", "$5"), ("budget_gate", "nan")]
    ),
    case("bad-condition", "workflow.yaml:6", [A, B], edge("a", "b", condition={"match": {"type": "strng"}})),
    case("bad-condition", "workflow.yaml:6", [A, B], edge("a", "b", condition={"match": {"$ref": "other.json"}})),
    case("bad-condition", "workflow.yaml:6", [check(), B], edge("check", "b", condition={"match": {}})),
    case("unknown-rollback", "artifact_contract.yaml:3", [A], contract={"failure_policy": "rollback"}),
]
WARNINGS = [
    case("unknown-gate", "workflow.yaml:3", [node("a", gates=["budget_gat"])]),
    case("unknown-type", "workflow.yaml:3", [node("a", "mine")], files={"register.py": HANDLER + "add(NAME, id)"}),
    case("unknown-type", "workflow.yaml:3", [node("a", "mine")], files={"register.py": "import my_plugins"}),
    case("duplicate-edge", "workflow.yaml:7", [A, B], edge("a", "b"), edge("a", "b")),
    case("dead-edge", "workflow.yaml:6", [A, UNDO], edge("a", "undo")),
    case("unreachable-node", "workflow.yaml:4", [A, UNDO]),
    case("unused-key", "workflow.yaml:5", [A], workflow={"recursion": {"max_iterations": 2}}),
    case("unsupported-key", "workflow.yaml:3", [node("a", tools={"mcp": [{"x": 1}]})]),
]


def summary(findings):
    return [(found.severity, found.rule, f"{found.span.file.name}:{found.span.line}") for found in findings]


@pytest.mark.parametrize(("rule", "place", "recipe"), ERRORS)
def test_one_mistake_is_one_error_on_its_line(tmp_path, rule, place, recipe):
    findings = findings_of(tmp_path, **recipe)
    assert summary(findings) == [("error", rule, place)]
    assert findings[0].fix


@pytest.mark.parametrize(("rule", "place", "recipe"), WARNINGS)
def test_one_doubt_is_one_warning_on_its_line(tmp_path, rule, place, recipe):
    assert summary(findings_of(tmp_path, **recipe)) == [("warning", rule, place)]


def test_a_cycle_is_shown_with_its_path(tmp_path):
    [finding] = findings_of(tmp_path, [node(name) for name in "sabc"], chain(*"sabca"))
    assert finding.message.endswith(": a -> b -> c -> a")


def test_a_schema_fault_hides_no_other_finding_and_causes_none(tmp_path):
    nodes = [node("a", "verifier", verifer_ref="check"), node("b", timeout_minutes="soon", prompt_ref="gone.md")]
    findings = findings_of(tmp_path, nodes, [edge("a", "b"), edge("b", "c")], files={"artifact_contract.yaml": "["})
    assert [(found.span.file.name, found.span.line) for found in findings][1:] == [
        ("workflow.yaml", line) for line in (3, 4, 4, 7)
    ]


def test_register_py_is_read_and_never_run(tmp_path):
    source = HANDLER + (
        "add(type='mine', fn=id)\nregister_gate_evaluator('exists', id)\nregister_transform('tidy', id)\n"
        f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    )
    nodes = [node("a", "mine", gates=["exists"]), node("b", "transform", transform="tidy")]
    assert findings_of(tmp_path, nodes, files={"register.py": source}) == []
    assert not (tmp_path / "ran").exists()
