"""The specification's samples, changed only where they leave a blank, take effect through the command line."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from mini_ork.memory.semantic import Memory, Origin
from mini_ork.resources import ROOT
from mini_ork.state.db import Store
from support.projects import chain, node
from support.shipped import APPROVE, PLAN, edits, unit_tests
from support.specification import arguments, exported, filled, page, samples

ELLIPSIS = r"^    \.\.\.$"
SCRIPTED = {"kind": "scripted", "script": "replies.json"}


def extended(project, code, nodes, edges=(), **keys):
    """The recipe draws no finding, so the compiler has understood the registration too."""
    folder = project.recipe(nodes, edges, **keys)
    (folder / "register.py").write_text(code)
    checked = project.cli("validate", folder, "--strict")
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_no_sample_is_left_out():
    registrations = set(re.findall(r"^(register_\w+)\(", page("extending"), re.M))
    assert set(samples()) == registrations
    assert {f"test_{name}" for name in registrations} <= set(globals())


@pytest.mark.parametrize(("sound", "verdict", "reason"), [(True, "PROVEN", "succeeded"), (False, "REFUTED", "failed")])
def test_register_node_handler(project, sound, verdict, reason):
    code = samples()["register_node_handler"]
    (missing,) = re.findall(r"= (\w+)\(", code)
    helper = f"def {missing}(plan, out):\n    out.write_text(plan.read_text())\n    return {sound}\n"
    nodes = [node("planner"), node("own", *arguments(code))]
    extended(project, helper + code, nodes, chain("planner", "own"))
    project.script({"planner": [PLAN]})
    ran = project.run()
    assert (ran.verdict, ran.nodes["own"]["finish_reason"]) == (verdict, reason)
    assert json.loads(ran.text(re.search(r'/ "(.+)"', code)[1])) == PLAN["reply"]


def test_register_implementer_submode(project):
    code = samples()["register_implementer_submode"]
    recipe, name, results, script = arguments(code)
    text = f"""\
        import os, pathlib
        pathlib.Path("app.txt").write_text("fixed")
        pathlib.Path(os.environ["MINI_ORK_RUN_DIR"], {results!r}).write_text("[1]")
    """
    keys = {"name": recipe, "files": {script: text}, "verifiers": {"check": "grep -q fixed app.txt"}}
    extended(project, code, [node(name, "implementer")], **keys)
    ran = project.run(recipe=recipe)
    assert (ran.verdict, ran.text(results)) == ("PROVEN", "[1]")


def test_register_policy(project):
    code = samples()["register_policy"]
    strong, cheap = re.findall(r'return "(\w+)"', code)
    extended(project, code, [node("planner"), node("researcher")], chain("planner", "researcher"))
    project.script({"planner": [PLAN]})
    refused = project.cli("run", "job", "-m", "Go", env=exported("POLICY"))
    assert refused.returncode == 2 and strong in refused.stderr
    project.write(".mini-ork/config/providers.yaml", {"providers": dict.fromkeys(("main", strong, cheap), SCRIPTED)})
    assert project.run(env=exported("POLICY")).verdict == "PROVEN"
    assert project.sql("SELECT step, lane FROM costs ORDER BY id") == [("planner", strong), ("researcher", cheap)]


@pytest.mark.parametrize(("line", "verdict"), [('echo > "$MINI_ORK_RUN_DIR/a.md"', "PROVEN"), ("true", "REFUTED")])
def test_register_gate_evaluator(project, line, verdict):
    code = samples()["register_gate_evaluator"]
    writer = node("write", "command", run=line, outputs=[{"name": "a", "path": "a.md"}])
    gate = {"type": arguments(code)[0], "when": "after" if verdict == "PROVEN" else "before"}
    extended(project, code, [{**writer, "gates": [gate]}])
    assert project.run().verdict == verdict
    assert project.sql("SELECT result FROM gate_results") == [("pass" if verdict == "PROVEN" else "fail",)]


def test_register_provider_kind(project):
    transport = "        transport=lambda request, spec: DispatchResult(text=cfg['word']),"
    code = filled(samples()["register_provider_kind"], r"^ +#.*\.\.\.$", transport)
    extended(project, f"from mini_ork.dispatch.providers import DispatchResult\n{code}", [node("a_lens", "researcher")])
    project.lane({"kind": arguments(code)[0], "word": "hello", "price": {"input": 0, "output": 0}})
    ran = project.run()
    assert (ran.verdict, ran.text("lens-a.md").strip()) == ("PROVEN", "hello")


@pytest.mark.parametrize("listed", [True, False])
def test_register_dispatch_backend(project, listed):
    answer = f"(text=spec.name + ' ' + request.node, cost_usd={None if listed else 0})"
    code = filled(samples()["register_dispatch_backend"], r"\(\.\.\.\)", answer)
    code = filled(code, ELLIPSIS, "    from mini_ork.dispatch.providers import DispatchResult")
    (lane,) = arguments(code)
    nodes = [node(name, "researcher", model_lane=lane) for name in ("a_lens", "b_lens")]
    extended(project, code, nodes, chain("a_lens", "b_lens"))
    if listed:
        project.script({})
        project.write(".mini-ork/config/providers.yaml", {"providers": {lane: SCRIPTED}})
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    assert ran.text("lens-b.md").strip() == f"{lane} b_lens"


def test_register_subcommand(project):
    code = filled(samples()["register_subcommand"], ELLIPSIS, "    print(*rest, root)")
    extended(project, code, [node("researcher")])
    done = project.cli(*arguments(code), "a", "--b")
    assert (done.returncode, done.stdout) == (0, f"a --b {ROOT}\n")
    assert project.cli(*arguments(code), env={"MINI_ORK_ROOT": str(project.path)}).stdout == f"{project.path}\n"


def test_register_embedder_provider(project):
    code = samples()["register_embedder_provider"]
    module, name = re.search(r"^ +from (\S+) import (\w+)", code, re.M).groups()
    extended(project, code, [node("researcher")])
    project.script({})
    assert project.run().verdict == "PROVEN"  # Without the package, which only the factory imports.
    text = f"class {name}:\n    def embed(self, texts):\n        return [[1, 0] for _ in texts]\n"
    project.write(f"recipes/job/{module.replace('.', '/')}.py", text)
    with Store(project.home / "state.db") as store:
        Memory(store).remember("notes", "The timezone is dropped", Origin("run-1", "fixer", "small"))
    search = ("memory", "search", "clock", "--json")
    assert json.loads(project.cli(*search).stdout) == []
    assert len(json.loads(project.cli(*search, env=exported("PROVIDER")).stdout)) == 1


def test_the_commands_for_a_recipe_without_code(project):
    project.recipe([node("researcher")])
    project.script({})
    project.write("kickoff.md", "Look into it")
    lines = re.findall(r"^mini-ork ((?:validate|run)\b.*)", page("extending"), re.M)
    for line in lines:
        assert project.cli(*shlex.split(line.replace("<name>", "job"), comments=True)).returncode == 0
    assert (len(lines), project.sql("SELECT verdict FROM task_runs")) == (2, [("PROVEN",)])


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
def test_the_sqlite3_lines(project):
    lines = re.findall(r"^sqlite3 .*", page("engine-map"), re.M)
    project.recipe([node("researcher")])
    project.script({})
    ran = project.run()
    tables, rows = (subprocess.check_output(shlex.split(line), cwd=project.path, text=True) for line in lines)
    assert {"task_runs", "traces", "gate_results", "attempts", "costs", "lessons", "benchmarks"} <= set(tables.split())
    assert rows == f"{ran.run_id}|accepted|PROVEN\n"


def test_the_example_contract_proves_a_fix(project):
    contract = re.search(r"^task_class: .*?^  \S[^\n]*\.\n\n(?=[A-Z])", page("artifact-contracts"), re.M | re.S)[0]
    shutil.copytree(ROOT / "recipes/code-fix", project.path / "recipes/job")
    project.write("recipes/job/artifact_contract.yaml", contract)
    project.write("calc.py", "def double(n):\n    return n + 2\n")
    project.write("test_calc.py", unit_tests("from calc import double", two="double(2), 4", five="double(5), 10"))
    relation = {"name": "odd", "function": "calc:double", "inputs": [[3]], "holds": "f(-x) == -f(x)"}
    project.write(".mini-ork/config/project.yaml", {"test": "python3 -m unittest", "relations": [relation]})
    project.git("add", "calc.py", "test_calc.py")
    fix = edits({"calc.py": "def double(n):\n    return n * 2\n"})
    project.script({"planner": [PLAN], "implementer": fix, "reviewer": [APPROVE]})
    ran = project.run(kickoff="Doubling is wrong")
    assert ran.verdict == "PROVEN", ran
    assert list(ran.results) == re.findall(r"/(\w+)\.py", contract)
    assert set(ran.results.values()) == {"pass"}
