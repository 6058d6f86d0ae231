"""Splitting a test command into steps, running them, and finding the command."""

import json

import pytest

from mini_ork.config.project import Task
from mini_ork.verify.runners.adapter import TreeFiles
from mini_ork.verify.runners.discovery import find_tests
from mini_ork.verify.runners.results import Kind, Status
from mini_ork.verify.runners.steps import split_steps
from support.running import running, statuses

UNITTEST = "python3 -m unittest"
GREEN = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n"
REPORT = (
    '<testsuite tests="{}"><testcase classname="A" name="one"/><testcase name="two"><failure/></testcase></testsuite>'
)


def files_of(texts):
    return TreeFiles(texts, lambda path: texts[path].encode())


def package(**scripts):
    return json.dumps({"name": "shop", "scripts": scripts})


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ruff check . && A='x && y' uv run --with ruff pytest 2>&1", "LINTER RUNNER"),
        ("cd api && coverage run -m pytest && coverage report --fail-under=90", "SHELL RUNNER THRESHOLD"),
        ("tsc && npx tsc -p . --noEmit && make test # && pytest", "OTHER LINTER OTHER"),
        ("./serve &\nsleep 1; (cd api && pytest) &&\n  mypy .\n", "SHELL SHELL RUNNER LINTER"),
        ("mypy . && pytest || true", "OTHER"),
        ("if [ -d api ]; then mypy . && pytest; fi", "OTHER"),
        ("set -e\n./build\npytest", "OTHER"),
        ("npm test", "LINTER OTHER"),
        ("npm test --ignore-scripts", "OTHER"),
        ("pnpm loop", "OTHER"),
        ("npm test --workspaces", "OTHER"),
    ],
)
def test_steps_and_their_roles(line, expected):
    scripts = package(pretest="npm run -s lint", lint="eslint .", test="./run", posttest="npx aud", loop="yarn loop")
    steps = split_steps(line, files_of({"package.json": scripts})).steps()
    assert " ".join(step.role.name for step in steps) == expected


def test_scripts_run_in_their_folder_with_their_variables(tmp_path):
    scripts = package(pretest="cd .. && export LEAK=1", test="npm run say -- 'a b'", say="./say $npm_package_name")
    files = {"web/package.json": scripts.replace("./say", "sh say"), "web/say": 'echo "$1|$2|$LEAK|$GIVEN"'}
    with running(tmp_path, files, "export GIVEN=1 && npm --prefix web test") as run:
        assert run().output == "shop|a b||1\n"
        assert run.suite.scripts == {"web/say"}


def test_options_that_the_command_exports_still_hold(tmp_path):
    files = {"test_a.py": "def test_a(): pass\ndef test_slow(): assert 0\n"}
    with running(tmp_path, files, "export PYTEST_ADDOPTS='-k \"not slow\"' && python3 -m pytest") as run:
        assert statuses(run()) == {"test_a.py::test_a": "passed"}


def test_linters_and_thresholds_run_only_for_the_whole(tmp_path):
    files = {"test_a.py": GREEN, "mypy": "exit(3)", "coverage": "exit(2)"}
    with running(tmp_path, files, f"python3 mypy && {UNITTEST} && python3 coverage report") as run:
        whole = run()
        lint, threshold = whole.tests["python3 mypy"], whole.tests["python3 coverage report"]
        assert [test.status for test in whole.tests.values()] == ["passed", "failed", "passed", "failed"]
        assert (lint.kind, threshold.kind, whole.code) == (Kind.LINT, Kind.STEP, 3)
        assert not run(files=["test_a.py"]).with_status(Status.FAILED)
        assert [test.status for test in run(tests=[lint]).tests.values()] == ["failed", "not run", "not run"]
        assert run(tests=[threshold]).ran_whole


def test_a_failed_build_is_a_load_error_and_a_failed_runner_stops_nothing(tmp_path):
    files = {"test_a.py": GREEN.replace("pass", "self.fail()"), "run": UNITTEST}
    with running(tmp_path, files, f"test -e built && sh run && {UNITTEST}") as run:
        assert [error.file for error in run().load_errors] == ["."]
        (run.site.path / "built").touch()
        assert statuses(run()) == {"test_a.T.test_a": "failed", "test_a.T.test_a [no. 2]": "failed"}


def test_a_missing_tool_and_a_silent_command_are_told_apart(tmp_path):
    with running(tmp_path, {"a": ""}, "test -e found || absent-runner; test -e found && sleep 30") as run:
        assert run().missing_tool == "" and run().code == 1
        (run.site.path / "found").touch()
        assert run(silence=0.2).timed_out
    with running(tmp_path / "other", {"a": ""}, "absent-runner") as run:
        assert run().missing_tool


@pytest.mark.parametrize(
    ("command", "expected", "problem"),
    [
        ("cp two out/new.xml", {"A::one": "passed", "two": "failed"}, ""),
        ("cp three out/new.xml", {"A::one": "passed", "two": "failed"}, "counts 3"),
        ("head -c 40 two > out/new.xml", {}, "well-formed"),
        ("true", {}, "no JUnit report"),
    ],
)
def test_only_reports_that_the_command_wrote_count(tmp_path, command, expected, problem):
    files = {"two": REPORT.format(2), "three": REPORT.format(3), "out/old.xml": REPORT.format(2).replace("A", "Old")}
    with running(tmp_path, files, command, junit="**/out/*.xml") as run:
        result = run(tests=())
    assert statuses(result) == expected and result.ran_whole
    assert problem in result.problem and bool(problem) == bool(result.problem)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"tests/test_a.py": GREEN}, Task(".", "python3 -m unittest discover -s tests")),
        (
            {"test_a.py": GREEN, "test_b.py": "from test_a import T\nclass U(T): pass"},
            Task(".", "python3 -m unittest discover"),
        ),
        ({"api/setup.py": "", "api/test_a.py": "def test_a(): pass"}, Task("api", "python3 -m pytest")),
        ({"site/manage.py": "import django", "site/shop/tests.py": ""}, Task("site", "python3 manage.py test")),
        ({"runtests.py": "import django", "tests/tests.py": ""}, Task(".", "python3 runtests.py")),
        ({"package.json": package(test="./run"), "a.js": ""}, Task(".", "npm test")),
        ({"Makefile": "test: all\n", "a.c": ""}, Task(".", "make test")),
    ],
)
def test_the_nearest_package_gives_the_command(texts, expected):
    assert find_tests(files_of(texts), list(texts)[-1:], lambda path: path.startswith("tests/")) == [expected]


def test_a_known_build_runs_once_in_a_checkout(tmp_path):
    with running(tmp_path, {"test_a.py": GREEN}, f"mkdir dist && {UNITTEST}") as run:  # A second mkdir would fail.
        assert statuses(run()) == statuses(run(files=["test_a.py"])) == {"test_a.T.test_a": "passed"}
