"""Rules that read more than a recipe's own YAML: scripts, prompts, child recipes and the home."""

import random
import subprocess

import pytest

from mini_ork.compiler.pipeline import analyse, check_home, compile_recipe
from mini_ork.compiler.scripts import shell_faults
from mini_ork.config.finding_formats import render_json
from mini_ork.config.findings import render_text
from mini_ork.config.recipes import find_child
from support.compiling import check, edge, findings_of, node, write_recipe

KEY = "sk-" + "x7Qp" * 8


def rules(findings):
    return [finding.rule for finding in findings]


def marked(finding):
    span = finding.span
    return span.file.read_text().split("\n")[span.line - 1][span.column - 1 : span.end_column - 1]


def sub(recipe, **keys):
    return node("sub", "subgraph", recipe=recipe, **keys)


def test_no_script_and_no_startup_file_is_run(tmp_path, monkeypatch):
    touch = f"touch {tmp_path}/ran"
    (tmp_path / "startup").write_text(touch)
    monkeypatch.setenv("BASH_ENV", str(tmp_path / "startup"))
    files = {
        "verifiers/check.py": f"open('{tmp_path}/ran', 'w')",
        "verifiers/words.sh": f"set +n\nshopt -s extglob\necho $({touch}) !(a|b)\n",
    }
    nodes, contract = [node("a", "command", run=f"({touch})")], {"success_verifiers": ["check", "words"]}
    assert findings_of(tmp_path, nodes, contract=contract, files=files) == []
    assert not (tmp_path / "ran").exists()


def test_the_shortcut_for_simple_lines_agrees_with_bash():
    rng, parts = (
        random.Random(3),
        ["a", "a", " ", " ", "x=1", "$a", "'", '"', "&&", "|", ";", "\n", "#", "fi", "*", "''"],
    )
    lines = {"".join(rng.choices(parts, k=rng.randint(1, 5))) for _ in range(200)}
    refused = {line for line in lines if subprocess.run(["bash", "-nc", line], capture_output=True).returncode}
    assert set(shell_faults(lines)) == refused


def test_a_verifier_command_is_parsed(tmp_path):
    [finding] = findings_of(tmp_path, [node("a")], files={"verifiers/check.yaml": "kind: behavioral\ncommand: if x\n"})
    assert (finding.rule, marked(finding)) == ("shell-syntax", "if x")


@pytest.mark.parametrize(
    "text", ["{{ KICKOFF_CONTENT }}", "{{kickoff_content}}", "${KICKOFF_CONTENT}", "{{MINI_ORK_RUN_DIR}}"]
)
def test_a_near_miss_of_a_placeholder_is_an_error_with_one_answer(tmp_path, text):
    [finding] = findings_of(tmp_path, [node("a", prompt_ref="a.md")], files={"a.md": f"Hi.\nCafé {text}.\n"})
    assert (finding.severity, marked(finding)) == ("error", text)
    assert finding.replacement == ("${MINI_ORK_RUN_DIR}" if "RUN" in text else "{{KICKOFF_CONTENT}}")


def test_other_braces_are_plain_text(tmp_path):
    text = '{{KICKOFF_CONTENT}} {"at": ${MINI_ORK_RUN_DIR}} ${MINI_ORK_RUN_ID} {{ user }} ${{ github.sha }} {A}'
    assert findings_of(tmp_path, [node("a", prompt_ref="a.md")], files={"a.md": text}) == []


@pytest.mark.parametrize(
    ("name", "written", "replacement"),
    [("review", "reveiw", "review"), ("plan, do", "plan, od", '"plan, do"'), ("lens_3", "lens_4", None)],
)
def test_only_a_sure_misspelling_has_a_replacement(tmp_path, name, written, replacement):
    [finding] = findings_of(tmp_path, [node(name), check()], [edge(written, "check")])
    assert finding.replacement == replacement


@pytest.mark.parametrize("files", [{"a.md": "Write table.csv"}, {"a.md": "", "lib/help.py": "OUT = 'table.csv'"}])
def test_an_output_that_is_mentioned_may_be_written(tmp_path, files):
    assert findings_of(tmp_path, [node("a", prompt_ref="a.md")], contract={"outputs": ["table.csv"]}, files=files) == []


def test_the_module_is_no_mention_of_an_output(tmp_path):
    found = findings_of(tmp_path, [node("a")], contract={"outputs": ["a.csv"]}, files={"run.py": "'a.csv'"})
    assert rules(found) == ["unwritten-output"]


def test_a_contract_of_models_alone_is_never_proven(tmp_path):
    files = {"verifiers/judge.yaml": "kind: llm_judge\nrubric: Clear."}
    found = findings_of(tmp_path, [node("a")], files=files, contract={"success_verifiers": ["judge"]})
    assert rules(found) == ["never-proven"]


def test_a_sibling_outranks_the_home_and_neither_changes_the_module(tmp_path):
    parent, home = write_recipe(tmp_path / "set/parent", [sub("child")]), tmp_path / "home"
    assert rules(analyse(parent, home).findings) == ["missing-recipe"]
    at_home = write_recipe(home / "recipes/child", [node("a")])
    module = compile_recipe(parent, home)
    assert find_child("child", parent, home) == at_home
    sibling = write_recipe(tmp_path / "set/child", [node("b")])
    assert (find_child("child", parent, home), compile_recipe(parent, home)) == (sibling, module)


def test_recipes_that_include_each_other_are_one_finding(tmp_path):
    folders = [write_recipe(tmp_path / name, [sub(child)]) for name, child in ("ab", "bc", "ca", "db")]
    [(finding,)] = {tuple(analyse(folder, None).findings) for folder in folders}
    assert (finding.message.endswith("a -> b -> c -> a"), marked(finding)) == (True, '"b"')


@pytest.mark.parametrize(("edges", "expected"), [([edge("a", "sub")], []), ([], ["missing-kickoff"])])
def test_a_kickoff_from_a_node_must_be_written_first(tmp_path, edges, expected):
    write_recipe(tmp_path / "child", [node("a")])
    nodes = [node("a", outputs=[{"name": "brief", "path": "brief.md"}]), sub("child", kickoff="brief.md")]
    assert rules(findings_of(tmp_path / "parent", nodes, edges)) == expected


@pytest.mark.parametrize(
    ("entry", "secret"),
    [
        (f"api_key_env: {KEY}", KEY),
        (f"api_key: {KEY}, modle: m", KEY),
        (f"api_key_env: {KEY}, model: [", KEY),
        ("api_key_env: open-sesame, modle: m", "open-sesame"),
        ("api_key_env: " + "a1b2" * 8, "a1b2" * 8),
        ("base_url: 'https://me:sesame@example.invalid'", "sesame"),
    ],
)
def test_a_key_in_the_home_is_found_and_never_shown(tmp_path, entry, secret):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/providers.yaml").write_text(f"providers:\n  a: {{kind: executable, script: s, {entry}}}\n")
    findings = check_home(tmp_path)
    assert {"literal-key", "yaml-syntax"} & set(rules(findings))
    assert secret[-8:] not in render_text(findings) + render_json(findings)


def test_a_key_in_a_node_is_never_shown(tmp_path):
    findings = findings_of(tmp_path, [node("a", env={"ANY": KEY}, timeout_minutes=KEY)])
    assert rules(findings) == ["literal-key", "wrong-type"]
    assert KEY[-8:] not in render_text(findings) + render_json(findings)


def test_ordinary_values_are_not_keys(tmp_path):
    env = {
        "CACHE_KEY": "a1b2" * 8,
        "TOKEN": "$CI_TOKEN",
        "MODEL": "sk-learn-2d-small-model",
        "DB": "pg://a:b@localhost/c",
    }
    assert findings_of(tmp_path, [node("a", env=env)]) == []


def test_one_bad_config_file_hides_no_other(tmp_path):
    assert check_home(tmp_path) == []
    (tmp_path / "config").mkdir()
    for name, text in {"agents.yaml": "{", "project.yaml": "tset: make", "providers.yml": ""}.items():
        (tmp_path / "config" / name).write_text(text)
    assert rules(check_home(tmp_path)) == ["yaml-syntax", "unknown-key", "yml-extension"]
