"""Handed-in tests run on both sides of a change to `half`, which rounds odd numbers up on the head."""

import shutil
from contextlib import contextmanager

import pytest

from mini_ork.analysis.change import Change
from mini_ork.certify import trial
from mini_ork.certify.trial import Claim, try_tests
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import Project, Task
from mini_ork.verify.checks.coverage import changed_line_coverage
from mini_ork.verify.runners.suite import Suite
from mini_ork.verify.subject import Subject
from support.deltas import PYTEST, UNITTEST, module
from support.repos import make_repo
from support.sites import patched, sites_for

TASK = "Round odd numbers up."
# The project calls the changed function while it loads, which must not count as a test reaching it.
BASE = {"calc.py": "def half(n):\n    return n // 2\n\n\nONE = half(2)\n"}
HEAD = {"calc.py": BASE["calc.py"].replace("n //", "(n + 1) //")}
PLAIN_BASE, PLAIN_HEAD = ({"calc.py": each["calc.py"].partition("\n\n")[0] + "\n"} for each in (BASE, HEAD))


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def bug(path, content, quote=TASK):
    return trial.TestFile(path, content, Claim.BUG, quote)


def neighbour(path, content):
    return trial.TestFile(path, content, Claim.NEIGHBOUR, TASK)


def python(**bodies):
    return module("import os, calc", **bodies)


@contextmanager
def subject_of(tmp_path, base, head, command):
    project = Project(test=(Task(".", command),))
    with sites_for(make_repo(tmp_path / "repo", base), project) as sites:
        change = Change(sites.workspace.repository, sites.workspace.base_tree, patched(sites, head))
        yield Subject(change, sites, project, Kickoff("", ""))


def findings(tmp_path, *files, base=PLAIN_BASE, head=PLAIN_HEAD, command=UNITTEST):
    """By the last word of the test's id, or by the path of a file that is dropped whole."""
    with subject_of(tmp_path, base, head, command) as subject:
        results = try_tests(subject, files, TASK)
    words = [each.test.replace(":", " ").replace(".", " ").split() or [each.file] for each in results]
    return {name[-1].removeprefix("test_"): str(each.finding) for name, each in zip(words, results, strict=True)}


@pytest.fixture
def starts(monkeypatch):
    made, run = [], Suite.run

    def counting(suite, site, selection, *rest, **options):
        made.append(selection)
        return run(suite, site, selection, *rest, **options)

    monkeypatch.setattr(Suite, "run", counting)
    return made


@pytest.mark.parametrize("command", [UNITTEST, pytest.param(PYTEST, marks=pytest.mark.heavy)])
def test_two_sound_files_take_three_starts(tmp_path, starts, command):
    bugs = bug("test_b.py", python(odd="assert calc.half(3) == 2"))
    others = neighbour("test_n.py", python(even="assert calc.half(4) == 2", idle="assert True"))
    found = findings(tmp_path, bugs, others, command=command)
    assert found == {"odd": "relation", "even": "differential", "idle": "unrelated"}
    assert len(starts) == 3


def test_only_a_failure_that_calls_the_project_is_a_counter_example(tmp_path):
    tests = python(
        crash="os._exit(3)",
        false="assert False",
        invented="calc.half(1); calc.third(3)",
        more="assert calc.half(3) == 9",
        skipped="self.skipTest('no')",
    )
    invented_quote = bug("test_q.py", python(quote="assert calc.half(3) == 9"), "Return nine for three.")
    found = findings(tmp_path, bug("test_b.py", tests), invented_quote, base=BASE, head=HEAD)
    dropped = dict.fromkeys(["crash", "false", "invented", "skipped"], "dropped")
    assert found == {"more": "incomplete", "quote": "ungrounded", **dropped}


def test_a_regression_survives_its_own_litter_and_a_broken_file_but_not_flakiness(tmp_path):
    count = f"with open({str(tmp_path / 'count')!r} + str(calc.half(3)), 'a') as file: file.write('x'); n = file.tell()"
    tests = python(
        littering="open('left', 'x').close(); assert calc.half(3) == 1",
        wavering=f"{count}\n        assert calc.half(3) == 1 or n == 3",
    )
    found = findings(tmp_path, neighbour("test_n.py", tests), neighbour("test_x.py", "import no_such_module\n"))
    assert found == {"littering": "regression", "wavering": "dropped", "x.py": "dropped"}


def test_a_bug_test_may_import_a_name_that_the_change_adds(tmp_path):
    head = {"calc.py": PLAIN_BASE["calc.py"] + "def third(n):\n    return n // 3\n"}
    file = bug("test_b.py", module("from calc import third", new="assert third(3) == 1"))
    assert findings(tmp_path, file, head=head) == {"new": "relation"}


@pytest.mark.heavy
def test_a_hang_on_the_base_is_red_for_that_test_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "_PATIENCE", 1.0)
    monkeypatch.setattr(trial, "_SLOWER", 3)
    tests = python(hanging="while calc.half(3) == 1: __import__('time').sleep(1)", later="assert calc.half(4) == 2")
    assert findings(tmp_path, bug("test_b.py", tests)) == {"hanging": "relation", "later": "dropped"}


@needs("node")
def test_node(tmp_path):
    def tests(**bodies):
        opening = (
            "const { test } = require('node:test'), { equal } = require('assert'), { half } = require('./calc');\n"
        )
        return opening + "".join(f"test('{name}', () => {{ {body} }});\n" for name, body in bodies.items())

    code = "exports.half = function (n) {{\n  return Math.{}(n / 2);\n}};\n"
    found = findings(
        tmp_path,
        bug("b.test.js", tests(odd="equal(half(3), 2)", more="equal(half(3), 9)", false="equal(1, 2)")),
        neighbour("n.test.js", tests(even="equal(half(4), 2)", idle="")),
        base={"calc.js": code.format("floor")},
        head={"calc.js": code.format("ceil")},
        command="node --test",
    )
    expected = {"odd": "relation", "more": "incomplete", "false": "dropped"}
    assert found == expected | {"even": "differential", "idle": "unrelated"}


@pytest.mark.heavy
@needs("go")
def test_go_panics_subtests_and_a_file_that_does_not_compile(tmp_path):
    def tests(**bodies):
        functions = "".join(f"func {name}(t *testing.T) {{ {body} }}\n" for name, body in bodies.items())
        return f'package calc\nimport "testing"\n{functions}'

    def case(name, n, half):
        return f't.Run("{name}", func(t *testing.T) {{ if Half({n}) != {half} {{ t.Fail() }} }});'

    code = "package calc\nfunc Half(n int) int {{\n\treturn {} / 2\n}}\n"
    panics = 'if Half(3) != 2 { panic("no") }'
    found = findings(
        tmp_path,
        bug("b_test.go", tests(TestPanic=panics, TestMixed=case("up", 3, 2) + case("down", 5, 2))),
        neighbour("n_test.go", tests(TestEven="Half(2)", TestIdle="", TestAlso="Half(4)")),
        bug("x_test.go", tests(TestInvented="Third(3)")),
        base={"go.mod": "module calc\n", "calc.go": code.format("n")},
        head={"calc.go": code.format("(n + 1)")},
        command="go test ./...",
    )
    assert found == {
        **dict.fromkeys(["TestPanic", "TestMixed/up"], "relation"),
        **dict.fromkeys(["TestEven", "TestAlso"], "differential"),
        **dict.fromkeys(["TestMixed/down", "x_test.go"], "dropped"),
        "TestIdle": "unrelated",
    }


@pytest.mark.heavy
@needs("cargo")
def test_rust(tmp_path):
    code = "pub fn half(n: i32) -> i32 {{\n    {} / 2\n}}\n"
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
    found = findings(
        tmp_path,
        bug("tests/b.rs", "#[test] fn odd() { assert_eq!(calc::half(3), 2) }"),
        neighbour("tests/n.rs", "#[test] fn even() { calc::half(4); }\n#[test] fn idle() {}"),
        base={"Cargo.toml": manifest, "src/lib.rs": code.format("n")},
        head={"src/lib.rs": code.format("(n + 1)")},
        command="cargo test --offline",
    )
    assert found == {"odd": "relation", "even": "differential", "idle": "unrelated"}


@pytest.mark.parametrize(("own", "runs"), [("calc.half(3)", 1), ("pass", 2)])
def test_coverage_runs_the_whole_suite_only_for_lines_that_the_changed_tests_miss(tmp_path, starts, own, runs):
    base = PLAIN_BASE | {"test_old.py": python(old="calc.half(4)")}
    with subject_of(tmp_path, base, PLAIN_HEAD | {"test_new.py": python(new=own)}, UNITTEST) as subject:
        assert changed_line_coverage(subject) == {"calc.py": ({2}, set())}
    assert len(starts) == runs
