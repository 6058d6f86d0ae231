from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from mini_ork.config.document import load_document, parse_document
from mini_ork.config.schema import check_schema, check_schema_paths, load_schema
from mini_ork.resources import SCHEMAS

REAL = Path(__file__).resolve().parents[3] / "shared" / "recipes"
NAMES = sorted(file.name.removesuffix(".schema.json") for file in SCHEMAS.glob("*.schema.json"))


def workflow(node="name: a, type: planner", rest=""):
    return f"task_class: t\nnodes:\n  - {{{node}}}\n{rest}"


def with_key(text):
    return workflow(f"name: a, type: planner, {text}")


def with_condition(text):
    return workflow(rest=f"edges: [{{from: a, to: a, condition: {text}}}]")


def check(text, name="workflow"):
    return check_schema(parse_document(text, Path(f"{name}.yaml")), name)


@pytest.mark.parametrize("name", NAMES)
def test_each_schema_obeys_the_metaschema_and_describes_its_keys(name):
    def undescribed(part):
        if isinstance(part, dict):
            yield from (
                key for key, child in part.get("properties", {}).items() if not {"description", "$ref"} & {*child}
            )
            part = [child for key, child in part.items() if key not in ("if", "then", "else")]
        for child in part if isinstance(part, list) else ():
            yield from undescribed(child)

    Draft202012Validator.check_schema(load_schema(name))
    assert list(undescribed(load_schema(name))) == []


def test_nulls_and_notes_pass_here_and_in_an_editor():
    text = with_key("prompt_ref: null, dispatch_mode: null, retry: null, x-mine: 1, env: {A: 1}, gates: [g, {type: h}]")
    text += "version: 1.0\ncost_model: {any: thing}\nedges: [{from: a, to: a, condition: null}]"
    assert check(text) == []
    Draft202012Validator(load_schema("workflow")).validate(parse_document(text, Path("f")).raw)


@pytest.mark.parametrize(
    ("text", "rule", "marked", "fix", "replacement"),
    [
        (workflow("nmae: a, type: planner"), "unknown-key", "nmae", 'did you mean "name"?', None),
        (with_key("modelLane: x"), "unknown-key", "modelLane", '"model_lane"', "model_lane"),
        (with_key("promt_ref: null"), "unknown-key", "promt_ref", '"prompt_ref"', "prompt_ref"),
        (with_key("prompt_ref: a, promt_ref: b"), "unknown-key", "promt_ref", "remove it", None),
        (with_key("max_attempts: 2"), "unknown-key", "max_attempts", "under nodes[].retry", None),
        (with_key("review_after_nodes: [a]"), "unknown-key", "review_after_nodes", "at the top level", None),
        (workflow(rest="failure_policy: escalate"), "unknown-key", "failure_policy", "artifact_contract.yaml", None),
        (workflow("name: a, type: null"), "missing-key", "type", "planner", None),
        (with_key("dispatch_mode: paralel"), "bad-value", "paralel", '"parallel"', "parallel"),
        (with_key("edits: yes"), "wrong-type", "yes", "true", "true"),
        (with_key('copies: "3"'), "wrong-type", '"3"', "3", "3"),
        (with_key("copies: 0"), "bad-value", "0", "at least 1", None),
        (with_key("model_lane: 4.10"), "wrong-type", "4.10", '"4.10"', '"4.10"'),
        (with_key("gates: budget_gate"), "wrong-type", "budget_gate", "list", None),
        (with_key("gates: [{type: g, when: never}]"), "bad-value", "never", '"before"', None),
        (with_key("env: {A=B: c}"), "bad-value", "A=B", "letters", None),
        (with_key("run: ''"), "bad-value", "''", "fill it in", None),
        (with_condition("aproved"), "bad-value", "aproved", '"approved"', "approved"),
        (with_condition("{pointer: status, match: {}}"), "bad-value", "status", "/status", None),
        (with_condition("{match: {}, negated: true}"), "unknown-key", "negated", '"negate"', "negate"),
        (with_condition("[a]"), "wrong-type", "[a]", "key: value", None),
        ("- a", "wrong-type", "- a", "key: value", None),
    ],
)
def test_one_mistake_gives_one_finding(text, rule, marked, fix, replacement):
    (finding,) = check(text)
    line = text.split("\n")[finding.span.line - 1]
    start, end = finding.span.column - 1, finding.span.end_column - 1
    assert (finding.rule, line[start:end], finding.replacement) == (rule, marked, replacement)
    assert fix in finding.fix
    if replacement:
        assert check(text.replace(line, line[:start] + replacement + line[end:])) == []


def test_a_fault_in_an_anchor_is_reported_once_but_spoils_every_use():
    text = "task_class: t\nx-a: &a {type: planner, copies: 0}\nnodes: [{<<: *a, name: a}, {<<: *a, name: b}]"
    assert [finding.span.line for finding in check(text)] == [2]
    located = check_schema_paths(parse_document(text, Path("f")), "workflow")
    assert [path for path, _ in located] == [("nodes", 0, "copies"), ("nodes", 1, "copies")]


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the real recipes")
def test_real_recipes_get_the_expected_answer_from_both_validators():
    for row in (REAL / "expected.tsv").read_text().splitlines()[1:]:
        recipe, expected, *words = row.split()
        messages = ""
        for file in (REAL / recipe).glob("*.yaml"):
            document = load_document(file)
            findings = check_schema(document, file.stem)
            assert Draft202012Validator(load_schema(file.stem)).is_valid(document.raw) == (not findings), file
            messages += " ".join(finding.message for finding in findings)
        assert expected != "valid" or not messages, recipe
        assert all(word in messages for word in words if not word.endswith(".yaml")), recipe
