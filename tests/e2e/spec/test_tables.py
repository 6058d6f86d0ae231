"""The rows of the specification's tables: variables, modules, seams, policies and the contract's fields."""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest

from mini_ork.dispatch.routing import DEFAULT_POLICY, POLICIES
from mini_ork.resources import ROOT
from support.projects import edge, node
from support.specification import page

KINDS = {"prose": "a.md", "plan": "a.json", "image": "a.png", "data": "a.csv", "composite": "a.md"}


def writer(path, text="hello"):
    line = f'printf "{text}" > "$MINI_ORK_RUN_DIR/{path}"'
    return node("write", "command", run=line, outputs=[{"name": "out", "path": path}])


def test_every_module_that_is_named_exists():
    text = page("engine-map")
    paths = {path.rstrip(",") for path in re.findall(r"\bmini_ork/\S*", text)}
    assert [path for path in paths if not list(ROOT.glob(path.rstrip("/")))] == []
    names = set(re.findall(r"\bmini_ork(?:\.\w+)+", text))
    assert len(paths) > 15 and len([pkgutil.resolve_name(name) for name in names]) > 25


def test_every_seam_takes_the_parameters_that_are_shown():
    text = page("engine-map") + page("extending")
    homes = {name: module for module, name in re.findall(r"(mini_ork[\w.]+)\.(register_\w+)", text)}
    homes |= {name: module for module, name in re.findall(r"from (\S+) import .*(register_\w+)", text)}
    shown = re.findall(r"[ .](register_\w+)\(([\w, =]+)\)", text)
    assert len(shown) > 15
    for name, parameters in shown:
        signature = inspect.signature(pkgutil.resolve_name(f"{homes[name]}:{name}"))
        words = re.findall(r"\w+", parameters)
        signature.bind(*words)
        if f"{name}(\n" not in text:  # Else a sample spells the keywords, and a row only abbreviates them.
            signature.bind(**dict.fromkeys(words))


def test_every_built_in_policy_exists():
    sentence = re.search(r"Built-in policies(.*)", page("extending"))[1]
    assert set(re.findall(r"\w+_\w+", sentence)) == set(POLICIES) & set(re.findall(r"\w+", sentence))
    assert f"{DEFAULT_POLICY} (" in sentence


@pytest.mark.parametrize("moved", [False, True])
def test_a_verifier_is_given_every_variable(project, tmp_path, moved):
    names = re.findall(r"^MINI_ORK_(\w+) ", page("engine-map"), re.M)
    check = "\n".join(f'echo "{name}=$MINI_ORK_{name}"' for name in names)
    project.recipe([writer("a.md")], verifiers={"check": check}, name="the-job")
    home = tmp_path / "elsewhere" if moved else project.home
    places = {"ROOT": ROOT, "HOME": home, "DB": tmp_path / "other.db" if moved else home / "state.db"}
    ran = project.run(recipe="the-job", env={f"MINI_ORK_{key}": str(path) for key, path in places.items() if moved})
    seen = dict(re.findall(r"^([A-Z_]+)=(.*)$", ran.text(ran.verifiers[0]["evidence"]), re.M))
    run = {"RUN_ID": ran.run_id, "RUN_DIR": home / "runs" / ran.run_id, "RECIPE": "the-job", "TASK_CLASS": "job"}
    assert seen == {name: str(value) for name, value in (places | run).items()}
    assert places["DB"].is_file() and project.home.exists() != moved


@pytest.mark.parametrize(("kind", "path"), KINDS.items())
def test_each_kind_of_artifact_is_checked_and_kept_byte_for_byte(project, kind, path):
    text, content = (r"\211PNG\r\n\0", b"\x89PNG\r\n\0") if kind == "image" else ("[1]", b"[1]")
    contract = {"expected_artifact": kind, "source_artifact": path}
    check = f'test "$ARTIFACT_PATH" = "$MINI_ORK_RUN_DIR/{path}"'
    project.recipe([writer(path, text)], verifiers={"check": check}, contract=contract)
    ran = project.run()
    assert ran.verdict == "PROVEN", ran
    assert (project.home / "artifacts" / ran.run_id / "job" / path).read_bytes() == content


def test_the_optional_fields_of_a_contract(project):
    outputs = [{"path": "${MINI_ORK_RUN_DIR}/a.md", "mime": "text/markdown", "description": "The text."}]
    contract = {"outputs": [*outputs, {"path": "b.md", "required": False}], "description": "A job.", "tags": ["x"]}
    contract |= {"artifact_path_template": "kept/{task_class}/{timestamp}/{run_id}", "retention_days": 0}
    project.recipe([writer("a.md")], verifiers={"a": "test ! -e b.md"}, contract={**contract, "max_size_bytes": 5})
    ran = project.run()
    (kept,) = project.path.glob(f"kept/job/2*/{ran.run_id}/a.md")
    assert kept.read_text() == "hello"


@pytest.mark.parametrize(
    ("policy", "ending", "rounds"),
    [("request_changes", (1, "failed"), 3), ("escalate", (4, "escalated"), 1), ("rollback", (1, "rolled_back"), 1)],
)
def test_the_first_failure_stops_the_chain_and_takes_the_policy(project, policy, ending, rounds):
    contract = {"expected_artifact": "patch", "failure_policy": policy}
    nodes, edges = [node("implementer")], []
    if policy == "rollback":
        nodes += [node("other", "rollback"), node("undo", "rollback")]
        edges = [edge("implementer", "other", "escalates_to")]
    keys = {"contract": contract, "workflow": {"rollback_strategy": "undo"} if edges else {}}
    project.recipe(nodes, edges, {"first": 'cat "$ARTIFACT_PATH"; false', "second": "true"}, **keys)
    project.script({"implementer": [{"files": {"app.txt": f"try {n}\n"}} for n in range(3)]})
    ran = project.run()
    assert (ran.ending[:2], ran.results) == (ending, {"first": "fail", "second": "skipped"})
    assert (ran.attempts["implementer"], len(ran.inbox)) == (rounds, policy == "escalate")
    if edges:
        assert (ran.attempts["undo"], ran.attempts["other"]) == (1, 0) and "+try 0" in ran.text("salvage.patch")


@pytest.mark.parametrize("command", ["validate", "garden"])
def test_what_a_contract_lacks_is_a_static_finding(project, command):
    required = re.findall(r"^(\w+) yes ", page("artifact-contracts"), re.M)
    project.recipe([writer("a.md")], contract={"outputs": ["nobody.md"], "success_verifiers": ["absent"]})
    project.write(project.recipe([writer("a.md")], name="bare") / "artifact_contract.yaml", "tags: []")
    done = project.cli(command, "--format", "json")
    said = {"job": "", "bare": ""}
    for finding in json.loads(done.stdout)["findings"]:
        if (recipe := Path(finding["file"]).parent.name) in said:
            said[recipe] += finding["message"]
    assert done.returncode == 1 and "nobody.md" in said["job"] and "absent" in said["job"]
    assert len(required) == 3 and all(name in said["bare"] for name in required)
