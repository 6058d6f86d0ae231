"""A recipe's parameters: each way of giving them, and each way of using them."""

import json
import runpy
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from mini_ork.compiler.pipeline import analyse
from mini_ork.config.parameters import Unparsed, check_values
from mini_ork.errors import MiniOrkError
from mini_ork.runtime import Options, execute
from support.projects import Project, Ran, chain, edge, node, wait_for

AWKWARD = '$(touch pasted) `x` "é" {{parameters.depth}} {{KICKOFF_CONTENT}} ${MINI_ORK_RUN_DIR} \\1\nnext'
VALUES = '"$MINI_ORK_PARAM_FROM" "$MINI_ORK_PARAM_DEPTH" "$MINI_ORK_PARAM_IN_FILES"'
SAVE = f'printf "%s|%s|%s" {VALUES} > "$MINI_ORK_RUN_DIR/seen"'


def declared(type, **keys):
    return {"type": type, "description": "What it is for.", **keys}


PARAMETERS = {
    "from": declared("string"),
    "depth": declared("integer", default=2, minimum=1),
    "in-files": declared("array", items={"type": "string"}, default=["a"]),
}


def saving(project, *more, edges=(), parameters=PARAMETERS, **keys):
    save = node("save", "command", run=SAVE, outputs=[{"name": "seen", "path": "seen"}])
    keys = {"workflow": {"parameters": parameters}, "contract": {"source_artifact": "seen"}, **keys}
    return project.recipe([save, *more], edges, **keys)


def run(project, *words):
    return Ran(project.cli("run", *words, "--json"))


@pytest.fixture
def job(tmp_path):
    return Project(tmp_path / "repo")


def test_values_reach_prompts_commands_and_verifiers_as_text(job):
    files = {"prompts/any.md": "<{{parameters.from}}> <{{ parameters.in-files }}>\n"}
    saving(job, node("ask", "researcher"), files=files, verifiers={"check": '[ "$MINI_ORK_PARAM_DEPTH" = 5 ]'})
    job.script({})
    ran = run(job, "job", "--set", f"from={AWKWARD}", "--set", "depth=5", "--set", "in-files=[x, y z]")
    assert ran.verdict == "PROVEN" and ran.parameters == {"from": AWKWARD, "depth": 5, "in-files": ["x", "y z"]}
    assert ran.text("seen") == f'{AWKWARD}|5|["x", "y z"]' and not list(job.path.parent.rglob("pasted"))
    (prompt,) = (file.read_text() for file in ran.dir.rglob("*prompt*.md"))
    assert f'<{AWKWARD}> <["x", "y z"]>' in prompt and "## Task" not in prompt


def test_a_run_without_a_kickoff_is_titled_by_its_recipe_and_values(job):
    saving(job)
    run(job, "job", "--set", "from=here")
    assert "job: from=here depth=2" in job.cli("show", "last").stdout


def test_set_outranks_the_kickoff_and_a_resume_keeps_the_values(job):
    saving(job, verifiers={"check": "false"})
    job.write("task.md", "---\nparameters: {from: kickoff, depth: 7}\n---\n")
    ran = run(job, "job", "task.md", "--set", "from=1.10")
    assert ran.text("seen") == '1.10|7|["a"]'
    refused = job.cli("run", "--resume", ran.run_id, "--from", "save", "--set", "depth=1")
    assert refused.returncode == 2 and "keeps the parameters" in refused.stderr
    changed = {**PARAMETERS, "in-files": declared("array", default=[]), "new": declared("boolean")}
    saving(job, parameters=changed)
    assert '"new" is missing' in job.cli("run", "--resume", ran.run_id, "--refresh").stderr
    again = job.resume(ran, "--refresh", "--set", "new=true")
    assert again.verdict == "PROVEN" and again.parameters == {**ran.parameters, "new": True}


def test_bad_values_are_refused_together_before_anything_runs(job):
    saving(job)
    refused = job.cli("run", "job", "--set", "depth=deep", "--set", "infiles=[]")
    assert refused.returncode == 2 and not (job.home / "state.db").exists()
    for words in ('"from" is missing', 'must be integer, not "deep"', 'did you mean "in-files"?', "What it is for."):
        assert words in refused.stderr


@pytest.mark.parametrize(
    ("schema", "given", "value"),
    [
        ({"type": "string"}, Unparsed('"no"'), '"no"'),
        ({"type": "boolean"}, Unparsed("false"), False),
        ({"enum": [1, "two"]}, Unparsed("1"), 1),
        ({"type": ["integer", "null"]}, Unparsed("null"), None),
        ({"type": "object"}, Unparsed("{a: 1, b: null}"), {"a": 1, "b": None}),
        ({"type": "integer"}, 3.0, 3),
        ({"type": "array"}, (Path("a"),), ["a"]),
    ],
)
def test_a_value_is_read_as_its_type(schema, given, value):
    assert repr(check_values({"x": schema}, {"x": given}, "job")) == repr({"x": value})


@pytest.mark.parametrize("given", ["a\0", "\udcff", float("nan"), {1}, "x" * 100_001, Unparsed("\udcff")], ids=range(6))
def test_a_value_that_cannot_travel_is_refused(given):
    with pytest.raises(MiniOrkError, match="parameter"):
        check_values({"x": {}}, {"x": given}, "job")


def test_names_that_give_one_variable_are_an_error(job):
    folder = saving(job, parameters={**PARAMETERS, "IN_files": declared("string"), "a b": declared("string")})
    messages = [each.message for each in analyse(folder, None).findings if each.rule == "bad-parameter"]
    assert messages == [
        '"in-files" and "IN_files" would both be $MINI_ORK_PARAM_IN_FILES',
        '"a b" cannot name a parameter',
    ]


def test_a_list_parameter_fans_out_to_children_that_get_only_what_the_node_passes(job):
    saving(job, name="child")
    passed = {"from": "{{item.name}}", "depth": "{{item.depth}}", "in-files": ["{{parameters.tag}}"]}
    fan = {"dispatch_mode": "partitioned", "partition_key": "{{parameters.parts}}"}
    parameters = {"parts": declared("array"), "tag": declared("string")}
    job.recipe(
        [node("each", "subgraph", recipe="child", parameters=passed, **fan)], workflow={"parameters": parameters}
    )
    job.write("task.md", '---\nparameters: {tag: "{{item}}"}\n---\n')
    ran = run(job, "job", "task.md", "--set", 'parts=[{name: a, depth: 9}, {name: "{{parameters.tag}}"}]')
    assert ran.verdict == "PROVEN", ran
    seen = {file.read_text() for file in job.home.glob("runs/child-*/seen")}
    assert seen == {'a|9|["{{item}}"]', '{{parameters.tag}}|2|["{{item}}"]'}


def test_conditions_read_parameters_alike_in_runs_and_scenarios(job):
    count = node("count", "command", run='echo \'{"n": 3}\' > "$MINI_ORK_RUN_DIR/n.json"')
    count["outputs"] = [{"name": "n", "path": "n.json"}]
    edges = [
        *chain("save", "count"),
        edge("save", "named", condition={"parameter": "from", "match": {"const": "me"}}),
        edge("count", "enough", condition={"pointer": "/n", "match": {"minimum": "{{parameters.depth}}"}}),
    ]
    saving(job, count, *(node(name, "command", run="true") for name in ("named", "enough")), edges=edges)
    scenarios = {}
    for taken, other, values in (("named", "enough", {"from": "me", "depth": 4}), ("enough", "named", {"from": "x"})):
        ran = run(job, "job", *(f"--set={name}={value}" for name, value in values.items()))
        assert (ran.attempts[taken], ran.attempts[other]) == (1, 0), ran
        path = ["save", "count", taken, "accept"]
        scenarios[taken] = {"parameters": values, "nodes": {"count": {"output": {"n": 3}}}, "expect": {"path": path}}
    job.write("recipes/job/tests/all.yaml", scenarios)
    assert (tested := job.cli("test", "job")).returncode == 0, tested.stdout
    scenarios["named"]["parameters"]["depth"] = 0
    del scenarios["enough"]["parameters"]
    job.write("recipes/job/tests/all.yaml", scenarios)
    output = job.cli("test", "job").stdout
    assert "[bad-parameter]" in output and "[missing-parameter]" in output


@pytest.mark.parametrize("first", ["from", "source"])
def test_the_run_module_has_them_as_a_typed_class(job, first):
    parameters = {first: declared("string", enum=["a", 'b"']), "list": PARAMETERS["in-files"]}
    module = saving(job, node("typing", "command", run="echo $MINI_ORK_PARAM_LIST"), parameters=parameters) / "run.py"
    job.cli("compile", "job")
    made = runpy.run_path(str(module))
    assert made["Parameters"].__required_keys__ == {first}
    assert typing.get_type_hints(made["Parameters"]) == {first: typing.Literal["a", 'b"'], "list": list[str]}
    options = Options(cwd=job.path, dry_run=True, parameters=made["Parameters"]({first: "a"}))
    assert execute(made["PLAN"], options=options).parameters == {first: "a", "list": ["a"]}


def test_they_are_listed_wherever_a_recipe_is_described(job):
    module = saving(job) / "run.py"
    job.cli("compile", "job")

    def python(*words):
        return subprocess.run([sys.executable, module, *words], cwd=job.path, capture_output=True, text=True)

    for text in (python("--help").stdout, job.cli("explain", "job").stdout):
        assert "(integer; default 2) What it is for." in text and text.index("(string;") < text.index("(integer;")
    assert Ran(python("--set", "from=x", "--json")).text("seen") == 'x|2|["a"]'
    listed = {each["name"]: each for each in json.loads(job.cli("recipes", "--json").stdout)}
    assert listed["job"]["parameters"] == PARAMETERS


def test_epics_and_automations_check_them_at_once_and_keep_their_types(job):
    saving(job)
    values = ("--set", "from=12", "--set", "in-files=[é]")
    for command in (("epics", "add", "job"), ("automations", "add", "nightly", "job", "--cron", "0 2 * * *")):
        assert '"from" is missing' in job.cli(*command).stderr
        assert job.cli(*command, *values).returncode == 0
    assert job.cli("scheduler", "--until-idle").returncode == 0
    job.sql("UPDATE automations SET created_at = 0, due_at = 1")
    job.cli("automations", "tick")
    results = wait_for(lambda: len(rows := job.sql("SELECT result FROM task_runs WHERE result NOT NULL")) == 2 and rows)
    assert [json.loads(text)["parameters"] for (text,) in results] == [
        {"from": "12", "depth": 2, "in-files": ["é"]}
    ] * 2
