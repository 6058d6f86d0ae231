"""The language server, through a real client and process. One server answers the whole file."""

import asyncio
import shutil
from contextlib import AsyncExitStack

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from mini_ork import resources
from mini_ork.cli.main import main
from support.editing import editor_in

HEAD = """\
task_class: code_fix
parameters:
  depth: { type: integer, description: How far to look., default: 2 }
nodes:
  - { name: scout, type: researcher, prompt_ref: prompts/planner.md, outputs: [{ name: notes, path: notes.md }] }
  - { name: judge, type: reviewer, prompt_ref: prompts/reviewer.md, inputs: { brief: {} } }
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        yield runner.run, runner.run(stack.enter_async_context(editor_in(tmp_path_factory.mktemp("editor"))))
        runner.run(stack.aclose())


@pytest.fixture
def recipe(tmp_path):
    return shutil.copytree(resources.RECIPES / "code-fix", tmp_path / "my récipes" / "code-fix")


def ask(session, method, file, text, **more):
    run, editor = session

    async def request():
        kind = types.METHOD_TO_TYPES[method][2]
        return await editor.protocol.send_request_async(method, kind(**await editor.point(file, text), **more))

    return run(request())


def rename(session, recipe, old, new, text=None):
    file = recipe / "workflow.yaml"
    text = (text or file.read_text()).replace(f"name: {old}", f"name: ‸{old}", 1)
    return session[1].edited(ask(session, types.TEXT_DOCUMENT_RENAME, file, text, new_name=new))


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_finding_is_placed_and_fixed_after_wide_characters(session, recipe, mark, newline):
    run, editor = session
    file = recipe / "workflow.yaml"
    good = file.read_text().replace("{ from: planner, ", '{ x-note: "🦀é", from: "planner", ')
    good = mark + good.replace("\n", newline)
    bad = good.replace('"planner"', '"planer"').replace("task_class: code_fix", "task_class: code_fox")
    found = run(editor.type(file, bad))
    assert sorted(each.code for each in found) == ["class-mismatch", "unknown-node"]

    async def actions():
        whole = types.Range(types.Position(0, 0), types.Position(99, 0))
        params = types.CodeActionParams(types.TextDocumentIdentifier(file.as_uri()), whole, types.CodeActionContext([]))
        return await editor.text_document_code_action_async(params)

    first, second, both = run(actions())
    assert {first.diagnostics[0].code, second.diagnostics[0].code} == {"class-mismatch", "unknown-node"}
    assert editor.edited(both.edit) == {file: good}
    assert run(editor.type(file, good)) == []


def test_unsaved_files_count_until_they_are_closed(session, recipe):
    run, editor = session
    workflow, prompt = recipe / "workflow.yaml", recipe / "prompts/new.md"
    text = workflow.read_text().replace("prompts/planner.md", "prompts/new.md")
    assert [each.code for each in run(editor.type(workflow, text))] == ["missing-prompt"]
    assert [each.code for each in run(editor.type(prompt, "Do {{THIS}}."))] == ["unknown-placeholder"]
    assert not run(editor.next_findings(workflow)).diagnostics
    assert run(editor.type(prompt, "Do {{THIS}}. <!-- mini-ork: ignore[unknown-placeholder] -->")) == []
    editor.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(prompt.as_uri())))
    assert [each.code for each in run(editor.next_findings(workflow)).diagnostics] == ["missing-prompt"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("workflow.yaml", HEAD + "edges:\n  - { from: sc‸", {"scout", "judge"}),
        ("workflow.yaml", HEAD + 'edges:\n  - { from: scout, to: "‸\n  - { from: a, to: b }', {"scout", "judge"}),
        ("workflow.yaml", HEAD + "edges:\n  - from: scout\n    from_output: ‸\n", {"notes"}),
        ("workflow.yaml", HEAD + "edges:\n  - { to_input: ‸, to: judge }\n", {"brief"}),
        ("workflow.yaml", HEAD + "edges:\n  - from: scout\n    edge‸\n    to: judge\n", {"edge_type: "}),
        ("workflow.yaml", HEAD + "edges:\n  - ‸", {"from: ", "to: "}),
        ("workflow.yaml", HEAD + "edges:\n  - { edge_type: ‸ }", {"retries"}),
        ("workflow.yaml", HEAD + "  - { name: x, prompt_ref: prompts/‸", {"prompts/implementer.md"}),
        ("workflow.yaml", HEAD + '  - { name: x, type: command, run: "ls $MINI_ORK_PARAM_‸', {"DEPTH"}),
        ("workflow.yaml", HEAD + "edges:\n  - { condition: { parameter: ‸", {"depth"}),
        ("workflow.yaml", HEAD + '  - { name: x, partition_key: "{{parameters.‸', {"depth"}),
        ("workflow.yaml", HEAD + "  - { name: x, type: subgraph, recipe: ‸", {"feature"}),
        ("artifact_contract.yaml", "success_verifiers: [‸", {"test", "typecheck"}),
        ("tests/scenarios.yaml", "one:\n  nodes:\n    ‸\n", {"reviewer: "}),
        ("tests/scenarios.yaml", "one:\n  expect: { path: [planner, ‸", {"implementer"}),
    ],
)
def test_half_typed_text_is_completed(session, recipe, name, text, expected):
    items = ask(session, types.TEXT_DOCUMENT_COMPLETION, recipe / name, text)
    assert expected <= {item.text_edit.new_text for item in items}


@pytest.mark.parametrize(
    ("name", "text", "target", "line"),
    [
        ("workflow.yaml", HEAD + "edges: [{ from: scout, to: ju‸dge }]", "workflow.yaml", 5),
        ("workflow.yaml", HEAD + "edges: [{ from: scout, from_output: ‸notes }]", "workflow.yaml", 4),
        ("workflow.yaml", HEAD.replace("reviewer.md", "‸reviewer.md"), "prompts/reviewer.md", 0),
        ("artifact_contract.yaml", "success_verifiers: [verifiers/‸test.py]", "/test.yaml", 0),
        ("prompts/planner.md", "Look {{parameters.de‸pth}} deep.", "workflow.yaml", 2),
    ],
)
def test_a_name_leads_to_its_definition(session, recipe, name, text, target, line):
    (recipe / "workflow.yaml").write_text(HEAD)
    found = ask(session, types.TEXT_DOCUMENT_DEFINITION, recipe / name, text)
    assert found.uri.endswith(target) and found.range.start.line == line


def test_a_child_offers_its_parameters(session, recipe):
    child = shutil.copytree(recipe, recipe.with_name("child"))
    (child / "workflow.yaml").write_text(HEAD.replace("depth", "max-age"))
    text = HEAD + "  - { name: x, type: subgraph, recipe: child, parameters: { ‸"
    items = ask(session, types.TEXT_DOCUMENT_COMPLETION, recipe / "workflow.yaml", text)
    assert [item.text_edit.new_text for item in items] == ["max-age: "]


def test_hover_quotes_the_schema_and_a_parameter(session, recipe):
    hover = ask(session, types.TEXT_DOCUMENT_HOVER, recipe / "workflow.yaml", HEAD + "edges: [{ max_‸rounds: 1 }]")
    assert "rounds" in hover.contents.value and "Default: 2." in hover.contents.value
    hover = ask(session, types.TEXT_DOCUMENT_HOVER, recipe / "prompts/planner.md", "{{parameters.‸depth}}")
    assert hover.contents.value.startswith("How far to look.")


@pytest.mark.parametrize("node", ["reviewer", "test", "rollback"])
def test_a_renamed_recipe_passes_its_scenarios(session, recipe, node, monkeypatch):
    contract = recipe / "artifact_contract.yaml"
    contract.write_text(contract.read_text() + "required_artifacts: [review-reviewer.json]\n")
    for file, text in rename(session, recipe, node, "fresh").items():
        file.write_text(text)
    assert "name: fresh" in (recipe / "workflow.yaml").read_text()
    assert ("review-fresh.json" in contract.read_text()) == (node == "reviewer")
    monkeypatch.chdir(recipe)
    assert main(["test", "--strict", str(recipe)]) == 0


def test_a_rollback_is_renamed_in_the_contract(session, recipe):
    contract = recipe / "artifact_contract.yaml"
    head = "task_class: code_fix\nexpected_artifact: patch\nfailure_policy: rollback\n"
    contract.write_text(head + "rollback_policy: Run rollback.\n")
    assert rename(session, recipe, "rollback", "undo")[contract] == head + "rollback_policy: Run undo.\n"


@pytest.mark.parametrize(
    ("new", "why"), [("planner", "already"), ("accept", "contract"), ("a: b", "quotes"), ("synth", "role")]
)
def test_a_rename_that_would_do_harm_is_refused(session, recipe, new, why):
    with pytest.raises(JsonRpcException, match=why):
        rename(session, recipe, "reviewer", new)


def test_a_rename_waits_for_scenarios_that_parse(session, recipe):
    (recipe / "tests/more.yaml").write_text("one: { nodes: { reviewer")
    with pytest.raises(JsonRpcException, match=r"more\.yaml cannot be read"):
        rename(session, recipe, "reviewer", "critic")
