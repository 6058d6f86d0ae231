"""register.py and the seams that it may use."""

import json
import os
import threading

import pytest

from mini_ork.cli.execute_handlers import NodeDispatch
from mini_ork.context import RunContext, apply_env_overrides, getenv, scoped_environ
from mini_ork.operations.run import plan_for
from mini_ork.runtime import Options, execute
from support.projects import chain, node

IMPORTS = """\
import json, os, time
from mini_ork.cli.execute_handlers import register_node_handler
from mini_ork.cli.main import register_subcommand
from mini_ork.gates.gate_registry import register_gate_evaluator
"""


def extended(project, code, nodes, edges=(), **keys):
    return project.recipe(nodes, edges, files={"register.py": IMPORTS + code}, **keys)


def test_a_handler_gets_a_prepared_dispatch_in_either_phase(project):
    code = """
def probe(nd):
    seen = [nd.prompt, nd.extra, nd.recipe, nd.task_class, os.environ["MINI_ORK_RUN_ID"]]
    (nd.run_dir / f"{nd.node_id}.json").write_text(json.dumps(seen))
    print("noise")
    return 0, __import__("neighbour").WORD
register_node_handler("late", probe)
register_node_handler("soon", probe, phase="early")
"""
    nodes = [node(name, prompt_ref="prompts/any.md", **{"x-limit": 3}) for name in ("soon", "late")]
    extended(project, code, nodes, chain("soon", "late"))
    project.write("recipes/job/neighbour.py", "WORD = 'probed'")
    ran = project.run()
    assert (ran.verdict, ran.nodes["late"]["finish_reason"]) == ("PROVEN", "probed")
    assert json.loads(ran.text("soon.json")) == ["", {"x-limit": 3}, "job", "job", ran.run_id]
    assert "Fix the app" in json.loads(ran.text("late.json"))[0]


@pytest.mark.parametrize(
    ("body", "verdict", "reason"),
    [
        ("(1, 'totals_differ')", "REFUTED", "totals_differ"),
        ("(1, 'unverified')", "UNVERIFIED", "unverified"),
        ("1 / 0", "UNVERIFIED", "handler_error"),
        ("None", "UNVERIFIED", "bad_handler"),
        ("time.sleep(60)", "UNVERIFIED", "timeout"),
    ],
)
def test_a_handler_can_replace_a_core_type_and_its_answer_is_read(project, body, verdict, reason):
    extended(
        project, f"register_node_handler('researcher', lambda nd: {body})", [node("researcher", timeout_minutes=0.01)]
    )
    ran = project.run()
    assert (ran.verdict, ran.nodes["researcher"]["finish_reason"]) == (verdict, reason)


def test_a_handler_that_returns_after_its_step_went_on_changes_nothing(project):
    code = """
import threading
went_on, returning = threading.Event(), threading.Event()

def late(nd):
    went_on.wait(60)
    returning.set()
    return 1, "too_late"

def after(nd):
    went_on.set()
    returning.wait(60)
    time.sleep(0.3)
    return 0, "succeeded"

register_node_handler("eval", late)
register_node_handler("researcher", after)
"""
    extended(project, code, [node("eval", timeout_minutes=0.001), node("researcher")], chain("eval", "researcher"))
    nodes = project.run().nodes
    seen = [(nodes[name]["finish_reason"], nodes[name]["attempts"]) for name in ("eval", "researcher")]
    assert seen == [("advisory", 1), ("succeeded", 1)]


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ("'pass' if os.path.exists(json.loads(context)['path']) and condition == 'x' else 'fail'", "accepted"),
        ("'fail'", "failed"),
        ("'defer'", "blocked"),
        ("True", "blocked"),
        ("1 / 0", "blocked"),
    ],
)
def test_only_a_gates_plain_pass_lets_work_through(project, answer, status):
    code = f"register_gate_evaluator('mine', lambda condition, context, db, root: {answer})"
    extended(project, code, [node("researcher", gates=[{"type": "mine", "condition": "x"}])])
    project.script({})
    ran = project.run()
    assert (ran.status, len(ran.inbox)) == (status, status == "blocked")


def test_an_unregistered_gate_defers(project):
    project.recipe([node("researcher", gates=["nobody_knows"])])
    project.script({})
    assert project.run().ending == (4, "blocked", None)


def test_a_recipe_can_bring_a_subcommand(project):
    extended(project, "register_subcommand('greet', lambda rest, root: print(rest) or 7)", [node("researcher")])
    done = project.cli("greet", "a", "--b")
    assert (done.returncode, done.stdout) == (7, "['a', '--b']\n")
    assert 'did you mean "validate"' in project.cli("valdiate").stderr


def test_an_error_in_register_py_stops_the_run_before_it_starts(project):
    extended(project, "import no_such_module", [node("researcher")])
    done = project.cli("run", "job", "-m", "go")
    assert done.returncode == 2
    assert "register.py:5: ModuleNotFoundError" in done.stderr
    assert "mini_ork/runtime" not in done.stderr
    assert not (project.home / "state.db").exists()


def test_a_dispatch_can_be_built_from_a_run_dir_alone(tmp_path):
    assert NodeDispatch(run_dir=tmp_path).plan_path == tmp_path / "plan.json"


def test_scopes_nest_and_end(tmp_path):
    with scoped_environ({"MINI_ORK_HOME": str(tmp_path), "MINI_ORK_RUN_ID": "one"}):
        with scoped_environ({"MINI_ORK_RUN_ID": None}):
            apply_env_overrides({"MO_INNER": "1"})
            assert (RunContext.from_env().run_id, getenv("MO_INNER")) == (None, "1")
        context = RunContext.from_env()
        assert (os.environ["MINI_ORK_RUN_ID"], context.run_dir) == ("one", tmp_path / "runs/one")
    assert getenv("MINI_ORK_RUN_ID") is getenv("MO_INNER") is None
    assert RunContext.from_env(context.as_env()) == context


def test_two_runs_in_one_process_do_not_see_each_others_variables(project):
    code = """
import threading
from mini_ork.context import RunContext, apply_env_overrides, getenv
both = threading.Barrier(2, timeout=30)
def meet(nd):
    apply_env_overrides({"MINE": nd.run_id})
    both.wait()
    return int(not RunContext.from_env().run_id == getenv("MINE") == nd.run_id), "met"
register_node_handler("meet", meet)
"""
    recipe = extended(project, code, [node("meet")])
    plan, kickoff, results = plan_for(recipe, project.home), project.write("kickoff.md", "Meet"), []
    options = Options(cwd=project.path, recipe_dir=recipe)
    other = threading.Thread(target=lambda: results.append(execute(plan, kickoff, options)))
    other.start()
    results.append(execute(plan, kickoff, options))
    other.join()
    assert [result.verdict for result in results] == ["PROVEN", "PROVEN"]
    assert "MINE" not in os.environ


@pytest.mark.parametrize(("writes", "verdict"), [("units.json", "PROVEN"), ("other.json", "REFUTED")])
def test_a_submode_runs_its_script_in_place_of_a_model(project, writes, verdict):
    code = """
from mini_ork.cli.execute_handlers import register_implementer_submode
register_implementer_submode(recipe="job", node_id="implementer", results_artifact="units.json", script="units.sh")
"""
    project.write("recipes/job/units.sh", f'echo fixed > app.txt; echo [] > "$MINI_ORK_RUN_DIR/{writes}"')
    extended(project, code, [node("implementer")], verifiers={"check": "grep -q fixed app.txt"})
    assert project.run().verdict == verdict


@pytest.mark.parametrize(
    ("text", "strict", "verdict"),
    [("THE END", False, "PROVEN"), ("half of", False, "UNVERIFIED"), ("THE END", True, "UNVERIFIED")],
)
def test_complete_outputs_save_a_node_whose_transport_failed(project, text, strict, verdict):
    code = """
from mini_ork.execute_compat import register_completion_contract
def ended(path, since_mtime):
    return None if "END" in path.read_text() and path.stat().st_mtime >= since_mtime else "it has no ending"
register_completion_contract("lens-*.md", ended)
"""
    extended(project, code, [node("long_lens", "researcher", strict_handshake=strict)])
    project.write(".mini-ork/config/agent.sh", f'echo {text} > "$MINI_ORK_RUN_DIR/lens-long.md"; exit 1')
    project.lane({"kind": "executable", "script": "agent.sh"})
    assert project.run().verdict == verdict
