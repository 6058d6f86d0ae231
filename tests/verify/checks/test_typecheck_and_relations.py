import json
import shutil

import pytest

from mini_ork.config.project import Project, Task
from support.repos import make_repo, write_files
from support.verifying import judge

OLD = "x: int = 'old'\n"
GREP = Project(typecheck=(Task(".", '! grep -Hn "= \'" *.py'),))


@pytest.mark.parametrize("project", [GREP, pytest.param(Project(), marks=pytest.mark.heavy)], ids=["own", "mypy"])
@pytest.mark.parametrize(
    ("patch", "result"),
    [
        ({"a.py": "\n\n" + OLD}, "pass"),
        ({"a.py": None, "b.py": OLD}, "pass"),
        ({"a.py": OLD + "y: int = 'new'\n"}, "fail"),
    ],
)
def test_only_new_errors_count(tmp_path, project, patch, result):
    repo = make_repo(tmp_path, {"a.py": OLD, "pyproject.toml": "[tool.mypy]\n"})
    answer = judge(repo, patch, "typecheck", project)
    assert answer.outcome.result == result, answer.stderr


def test_a_checker_that_cannot_start_is_unverified(tmp_path):
    project = Project(typecheck=(Task(".", "no-such-checker"),))
    outcome = judge(make_repo(tmp_path, {"a.py": ""}), {"a.py": OLD}, "typecheck", project).outcome
    assert outcome.result == "unverified" and "Install the checker" in outcome.detail


@pytest.mark.heavy
def test_an_old_error_that_mypy_would_wrap_elsewhere_is_not_new(tmp_path):
    files = {f"{'a' * length}.py": OLD for length in range(1, 13)}
    repo = make_repo(tmp_path, {**files, "pyproject.toml": "[tool.mypy]\npretty = true\n"})
    answer = judge(repo, dict.fromkeys(files, "\n" * 100 + OLD), "typecheck")
    assert answer.outcome.result == "pass", answer.outcome.detail


@pytest.mark.heavy
def test_a_mypy_that_gives_up_passes_nothing(tmp_path):
    repo = make_repo(tmp_path, {"a.py": "", "b/run.py": "", "c/run.py": "", "pyproject.toml": "[tool.mypy]\n"})
    outcome = judge(repo, {"a.py": OLD}, "typecheck", Project(typecheck=(Task(".", "mypy ."),))).outcome
    assert outcome.result == "unverified" and "Duplicate module" in outcome.detail and "`exclude`" in outcome.detail


@pytest.mark.heavy
@pytest.mark.parametrize(
    "loosened",
    [
        {"pyproject.toml": "[project]\nname = 'new'\n[tool.mypy]\nignore_errors = true\n"},
        {"pyproject.toml": "[tool]\nmypy.ignore_errors = true\n"},
        {"mypy.ini": "[mypy]\nignore_errors = True\n"},
        {"a.py": "# mypy: ignore-errors\n" + OLD},
    ],
    ids=["section", "dotted key", "new file", "comment"],
)
def test_loosening_mypy_passes_nothing(tmp_path, loosened):
    repo = make_repo(tmp_path, {"a.py": "", "pyproject.toml": "[tool.mypy]\n"})
    answer = judge(repo, {"a.py": OLD, **loosened}, "typecheck")
    assert answer.outcome.result == "fail" and "Under the base's settings" in answer.outcome.detail
    assert answer.report["places"][0]["file"] == "a.py"


def test_the_checking_script_is_the_bases(tmp_path):
    repo = make_repo(tmp_path, {"a.py": "", "check.sh": GREP.typecheck[0].command})
    project, off = Project(typecheck=(Task(".", "sh check.sh"),)), {"check.sh": "true"}
    assert judge(repo, {**off, "a.py": OLD}, "typecheck", project).outcome.result == "fail"
    assert judge(repo, {**off, "a.py": "x = 1\n"}, "typecheck", project).outcome.result == "pass"


def test_a_clean_head_is_checked_once(tmp_path):
    answer = judge(make_repo(tmp_path, {"a.py": OLD}), {"a.py": "x = 1\n"}, "typecheck", GREP)
    assert (answer.outcome.result, answer.stderr.count("$ ! grep")) == ("pass", 1)


@pytest.mark.heavy
def test_a_checker_that_looks_at_no_file_is_no_pass(tmp_path):
    repo = make_repo(tmp_path, {"a.py": "", "pyproject.toml": "[tool.mypy]\nexclude = ['.']\n"})
    outcome = judge(repo, {"a.py": OLD}, "typecheck").outcome
    assert outcome.result == "unverified" and "checked no file" in outcome.detail


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("tsc"), reason="needs TypeScript")
@pytest.mark.parametrize("root", [{"files": []}, {"files": ["own.ts"]}], ids=["only references", "files too"])
def test_referenced_projects_are_checked(tmp_path, root):
    options = {"compilerOptions": {"composite": True, "types": [], "lib": ["es5"], "skipLibCheck": True}}
    settings = {"tsconfig.json": {**options, **root, "references": [{"path": "./app"}]}, "app/tsconfig.json": options}
    files = {name: json.dumps(content) for name, content in settings.items()}
    repo = make_repo(tmp_path, {**files, "own.ts": "", "app/a.ts": ""})
    assert judge(repo, {"own.ts": "\n", "app/a.ts": "let a: number = 1"}, "typecheck").outcome.result == "pass"
    project = Project(typecheck=(Task(".", "tsc --noEmit"),))
    assert judge(repo, {"app/a.ts": "let a: number = ''"}, "typecheck", project).outcome.result == "fail"


def test_verify_needs_no_checker_that_was_only_detected(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.py": "", "pyrightconfig.json": "{}", "a.rs": "", "Cargo.toml": ""})
    write_files(tmp_path, {"bin/pyright": "#!/bin/sh\nexit 127\n"})
    (tmp_path / "bin/pyright").chmod(0o755)
    how = {"path": [tmp_path / "bin"], "check": "mini_ork.verify.checks.typecheck:check_available"}
    assert "`pyright` is not installed" in judge(repo, {"a.py": OLD}, "typecheck", **how).report["notes"][0]
    assert judge(repo, {"a.py": "def (\n"}, "typecheck", **how).outcome.result == "fail"
    answer = judge(repo, {"a.rs": "fn a() {}\n"}, "typecheck", **how)
    assert "left to the test suite" in answer.report["notes"][0] and "cargo" not in answer.stderr


def test_syntax_check_says_what_it_is(tmp_path):
    repo = make_repo(tmp_path, {"a.py": "", "broken.py": "def (\n"})
    assert "syntax check only" in judge(repo, {"broken.py": "\ndef (\n"}, "typecheck").report["notes"][0]
    outcome = judge(repo, {"a.py": "def (\n"}, "typecheck").outcome
    assert (outcome.result, "SyntaxError" in outcome.detail) == ("fail", True)


def test_a_folder_is_parsed_in_one_process_and_a_fault_among_many_is_named(tmp_path):
    repo, files = make_repo(tmp_path, {"a.py": ""}), {f"lib/-m {number}.py": "x = 1\n" for number in range(6)}
    answer = judge(repo, files, "typecheck")
    assert (answer.outcome.result, answer.stderr.count("$ python3")) == ("pass", 1)
    outcome = judge(repo, {**files, "lib/-m 4.py": "def (\n"}, "typecheck").outcome
    assert (outcome.result, "-m 4.py" in outcome.detail, "-m 3.py" in outcome.detail) == ("fail", True, False)


SWAP = {"function": "calc:add", "inputs": [[1, 1], [1, 2]], "holds": "f(*args) == f(*reversed(args))"}


@pytest.mark.parametrize(
    ("relation", "source", "result"),
    [
        (SWAP, "add = lambda a, b: a + b", "pass"),
        (SWAP, "add = lambda a, b: a // b", "fail"),
        (SWAP, "import os; os._exit(0)", "fail"),
        ({**SWAP, "function": "calc:typo"}, "", "unverified"),
        ({**SWAP, "holds": "g(x)"}, "add = max", "unverified"),
        ({"command": "grep -q max calc.py"}, "add = max", "pass"),
        ({"command": "grep -q max calc.py"}, "add = min", "fail"),
    ],
)
def test_relations(tmp_path, relation, source, result):
    repo = make_repo(tmp_path, {"calc.py": "add = lambda a, b: a - b"})
    answer = judge(repo, {"calc.py": source}, "metamorphic", relations=({"name": "r", **relation},))
    assert answer.outcome.result == result, answer.outcome.detail


@pytest.mark.parametrize(("file", "result"), [("b.ts", "fail"), ("b.js", "pass"), ("test/b.ts", "pass")])
def test_a_detected_checker_that_the_base_fails_is_held_only_to_typed_source(tmp_path, file, result):
    checker = "! grep -rn --include=*.ts --include=*.js wrong ."
    package = json.dumps({"scripts": {"typecheck": checker}})
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    repo = make_repo(tmp_path, {"package.json": package, "a.ts": "wrong\n"})
    assert judge(repo, {file: "wrong\n"}, "typecheck").outcome.result == result
