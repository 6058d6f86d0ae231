import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from mini_ork import resources
from mini_ork.compiler.pipeline import compile_recipe
from support.compiling import chain, check, edge, load_plan, node, walk, write_recipe

NAMES = ["class", "run", "Plan", "a-b", "a_b", "A B", "a_b_2", "état", "検査", "9", "l", "float", "contract", "x" * 150]
NASTY = "\"\"\"'''\\ {{ 7 * 7 }} {% raw %}\nimport os\r\x00\u202e é \U0001f600 " * 4


class ModuleSnapshot(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT


def revise_loop(folder):
    nodes = [node("work", "implementer"), check(), node("review", "reviewer"), node("publish", "publisher")]
    failures = [edge("check", "work", "retries"), edge("check", "undo", "escalates_to")]
    return write_recipe(
        folder,
        [*nodes, node("undo", "rollback")],
        [*chain("work", "check", "review", "publish"), *failures],
        contract={"expected_artifact": "patch", "success_verifiers": ["check", "test"]},
        task_class={"default_gates": ["budget_gate", "scope_gate"]},
    )


def fan_out(folder):
    nodes = [
        node("plan", "planner"),
        node("study", dispatch_mode="partitioned", partition_key="topics", gates=["budget_gate"]),
        node("draft", dispatch_mode="speculative", copies=3),
        node("tidy", "command", run="ruff format", edits=True, env={"NO_COLOR": 1}),
    ]
    again = edge("draft", "study", recursive=True, condition={"pointer": "/done", "match": {"const": False}})
    workflow = {"recursion": {"max_iterations": 1, "budget_cap_total_usd": 2.5}, "review_after_nodes": ["study"]}
    edges = [edge("plan", "study", "supplies_context_to"), *chain("study", "draft", "tidy"), again]
    return write_recipe(folder, nodes, edges, workflow, files={"verifiers/check.yaml": "pass_codes: [0, 5]\n"})


def odd_names(folder):
    nodes = [node(name) for name in NAMES[:-1]] + [
        node("cmd", "command", run=shlex.quote(NASTY), **{"x-data": [1e-9, {"k": None}]})
    ]
    files = {"verifiers/class.py": "", "verifiers/run.py": ""}
    return write_recipe(folder, nodes, contract={"success_verifiers": ["class", "run"]}, files=files)


@pytest.mark.parametrize("recipe", [revise_loop, fan_out])
def test_the_module_is_as_reviewed_and_runs_to_acceptance(tmp_path, snapshot, recipe):
    assert compile_recipe(recipe(tmp_path), None) == snapshot(extension_class=ModuleSnapshot)
    assert "accept" in walk(load_plan(tmp_path))


def test_any_name_keeps_its_own_function(tmp_path):
    plan = load_plan(write_recipe(tmp_path, [node(name) for name in NAMES], chain(*NAMES)))
    assert walk(plan)[: len(NAMES)] == NAMES


def test_recipe_text_stays_text(tmp_path):
    plan = load_plan(odd_names(tmp_path))
    assert (plan.steps[-2].node.run, plan.steps[-2].node.extra) == (shlex.quote(NASTY), {"x-data": [1e-9, {"k": None}]})
    assert (tmp_path / "run.py").read_bytes().isascii()


def lint(tmp_path, *command):
    modules = [tmp_path / f"{recipe.__name__}.py" for recipe in (revise_loop, fan_out, odd_names)]
    for module, recipe in zip(modules, (revise_loop, fan_out, odd_names), strict=True):
        text = compile_recipe(recipe(tmp_path / "recipes" / module.stem), None)
        opted_out = "--isolated" in command
        module.write_text(text if opted_out else re.sub(r"(?m)^# (ruff|flake8|mypy): .*\n", "", text))
    done = subprocess.run(
        [sys.executable, "-m", *command, *modules], cwd=resources.ROOT, capture_output=True, text=True
    )
    return "" if done.returncode == 0 else done.stdout + done.stderr


def test_modules_pass_ruff_even_without_opting_out(tmp_path):
    assert lint(tmp_path, "ruff", "check", "--no-cache", "--config", "pyproject.toml") == ""


def test_no_rule_of_a_projects_ruff_finds_fault_with_a_module(tmp_path):
    assert lint(tmp_path, "ruff", "check", "--isolated", "--no-cache", "--select", "ALL") == ""


def test_a_formatter_leaves_modules_alone(tmp_path):
    assert lint(tmp_path, "ruff", "format", "--check", "--isolated", "--no-cache", "--line-length", "60") == ""


@pytest.mark.heavy
def test_modules_pass_mypy(tmp_path):
    options = ["--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={tmp_path / 'cache'}"]
    assert lint(tmp_path, "mypy", *options) == ""


def test_the_bytes_depend_only_on_the_recipe(tmp_path):
    expected = compile_recipe(revise_loop(tmp_path / "one"), None)
    other = shutil.copytree(tmp_path / "one", tmp_path / "é other")
    for file in other.glob("*.yaml"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "home/verifiers").mkdir(parents=True)
    (tmp_path / "home/verifiers/test.yaml").write_text("command: 'true'\n")
    env = {**os.environ, "MINI_ORK_HOME": str(tmp_path / "home"), "PYTHONHASHSEED": "7"}
    subprocess.run([sys.executable, "-m", "mini_ork", "compile", other], env=env, check=True, capture_output=True)
    assert (other / "run.py").read_bytes() == expected.encode()
