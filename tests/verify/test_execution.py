import sys
import venv

import pytest

from mini_ork.config.project import Project
from mini_ork.errors import MiniOrkError
from mini_ork.process.command import base_environment
from mini_ork.verify.execution import ScriptContext, bind, run_verifier
from mini_ork.workflow.plan import Verifier
from support.repos import make_repo, write_files
from support.verifying import judge


def run(folder, verifier):
    subject = ScriptContext(folder, folder, base_environment(), folder, Project())
    return run_verifier(bind(verifier, folder, folder), subject).outcome


@pytest.mark.parametrize(
    ("files", "result"),
    [
        ({"v.py": "print('{\"pass\": false}')"}, "fail"),
        ({"v.sh": "echo '{\"pass\": false}' >&2"}, "pass"),
        ({"v": "not executable"}, "unverified"),
        ({"v.yaml": "command: exit 3\npass_codes: [3]"}, "pass"),
        ({"v.yaml": "command: no-such-linter"}, "unverified"),
        ({"v.yaml": "command: sleep 30\ntimeout_seconds: 0.2"}, "unverified"),
        ({"v.yaml": "kind: llm_judge\nrubric: Clear."}, "unverified"),
    ],
)
def test_entries_of_the_home(tmp_path, files, result):
    write_files(tmp_path / "verifiers", files)
    outcome = run(tmp_path, Verifier("v"))
    assert (outcome.result, outcome.source) == (result, "v")


def test_only_a_script_without_a_contract_inherits_allow_vacuous(tmp_path):
    write_files(tmp_path, {"verifiers/metamorphic.py": ""})
    own = Verifier("metamorphic", "verifiers/metamorphic.py")
    assert bind(own, tmp_path, tmp_path).contract.allow_vacuous
    assert bind(Verifier("metamorphic"), tmp_path, tmp_path).contract.allow_vacuous
    assert not bind(own._replace(local=True), tmp_path, tmp_path).contract.allow_vacuous
    assert not bind(own, tmp_path, tmp_path).shipped


def test_unknown_verifier(tmp_path):
    with pytest.raises(MiniOrkError, match="nothing"):
        bind(Verifier("nothing"), tmp_path, tmp_path)


@pytest.mark.parametrize("name", ["test", "typecheck", "metamorphic"])
def test_shipped_verifiers_need_no_import_path_and_ignore_the_patch(tmp_path, monkeypatch, name):
    venv.create(tmp_path / "bare", symlinks=True)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bare/bin/python"))
    repo = make_repo(tmp_path / "repo", {"a.txt": ""})
    answer = judge(repo, dict.fromkeys(["mini_ork/__init__.py", "json.py"], "raise SystemExit(0)"), name)
    assert answer.report["verdict"] == ("pass" if name == "typecheck" else "vacuous")
