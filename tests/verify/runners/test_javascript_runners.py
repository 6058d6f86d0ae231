"""Each JavaScript runner, run for real through a suite."""

import json
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from mini_ork.analysis.change import Change
from mini_ork.config.project import Task
from mini_ork.vcs.repository import find_repository
from mini_ork.verify.runners.adapter import TreeFiles
from mini_ork.verify.runners.discovery import find_tests
from mini_ork.verify.runners.results import Kind, Selection, Status
from mini_ork.verify.runners.steps import StepRole, split_steps
from mini_ork.verify.runners.suite import Suite
from support.repos import make_repo
from support.sites import patched, sites_for

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js and npm")

NODE = "const {test, describe, it, before, after} = require('node:test');\n"
TAPE = "const test = require('tape');\n"
THROW = "throw new Error('on purpose')"
COMMON = f"""
it('twice', () => {{}}); it('twice', () => {{ {THROW} }}); it.skip('skipped', () => {{}});
describe('unready', () => {{ BEFORE(() => {{ {THROW} }}); it('due', () => {{}}); it.skip('idle', () => {{}}); }});
describe('untidy', () => {{ AFTER(() => {{ {THROW} }}); it(__filename, () => {{}}); }});
let tries = 0;
describe('flaky', function () {{ RETRY it('retried', OPTIONS () => {{ if (!tries++) {THROW}; }}); }});
"""
STYLES = {
    "mocha": {"BEFORE": "before", "AFTER": "after", "RETRY": "this.retries(1);", "OPTIONS": ""},
    "jest": {"BEFORE": "beforeAll", "AFTER": "afterAll", "RETRY": "jest.retryTimes(1);", "OPTIONS": ""},
    "vitest": {"BEFORE": "beforeAll", "AFTER": "afterAll", "RETRY": "", "OPTIONS": "{retry: 1},"},
}


class Package:
    def __init__(self, folder, stack, files, script, packages):
        needed = dict(package.split("@") for package in packages)
        manifest = json.dumps({"scripts": {"test": script}, "devDependencies": needed})
        repo = make_repo(folder, {"package.json": manifest, ".gitignore": "node_modules\npackage-lock.json\n", **files})
        if needed:
            subprocess.run(["npm", "install", "--silent", "--no-audit", "--prefer-offline"], cwd=repo, check=True)
        self.sites = stack.enter_context(sites_for(repo, confined=True))
        self.tree = self.sites.workspace.base_tree
        self.suite = Suite(Task(".", "npm test"), Change(find_repository(repo), self.tree, self.tree))

    def run(self, *selection, patch=None):
        with self.sites.at(patched(self.sites, patch) if patch else self.tree) as site:
            return self.suite.run(site, Selection(*selection), 120)


@pytest.fixture
def package(tmp_path):
    with ExitStack() as stack:
        yield lambda files, script, *packages: Package(tmp_path, stack, files, script, packages)


def statuses(result):
    return {t.id: " ".join(t.attempts) for t in result.tests.values() if t.kind is Kind.TEST}


def errors(result):
    return {test.id for test in result.load_errors}


def test_node_accounts_for_every_test_and_every_failure_beside_them(package):
    files = {
        "test/a.js": f"""{NODE}
            test('parent', async t => {{ await t.test('child', () => {{}}); {THROW} }});
            test('later', {{todo: true}}, () => {{ {THROW} }});
            describe('untidy', () => {{ after(() => {{ {THROW} }}); it('in', () => {{}}); }});
            test('leaks', () => {{ setTimeout(() => Promise.reject(new Error('late')), 20); }});""",
        "test/exit.js": NODE + "test('one', () => {}); test('exits', () => process.exit(0)); test('never', () => {});",
        "test/import.mjs": "import test from 'node:test'; import {absent} from 'node:fs';",
        "test/throws.js": f"{NODE}test('declared', () => {{}}); {THROW};",
        "test/plain.js": "require('node:assert').ok(true);",
    }
    result = package(files, "node --test --test-reporter=dot").run()

    assert statuses(result) == {
        "test/a.js > parent": "failed",
        "test/a.js > parent > child": "passed",
        "test/a.js > later": "skipped",
        "test/a.js > untidy > in": "passed",
        "test/a.js > leaks": "passed",
        "test/exit.js > one": "passed",
        "test/exit.js > exits": "lost",
        "test/exit.js > never": "lost",
        "test/plain.js": "passed",
    }
    whole = {f"test/{name} (as a whole)" for name in ("exit.js", "import.mjs", "throws.js")}
    assert errors(result) == {"test/a.js > untidy (outside the tests)", "test/a.js (outside the tests)", *whole}
    assert "absent" in result.tests["test/import.mjs (as a whole)"].output
    assert "on purpose" in result.tests["test/throws.js (as a whole)"].output
    assert not result.problem


def test_a_test_that_node_leaves_out_did_not_pass(package):
    source = NODE + "test('other', () => {}); test.only('focus', () => {}); describe('s', () => it('in', () => {}));"
    result = package({"a.test.js": source}, "node --test --test-only").run()
    assert [test.name for test in result.with_status(Status.PASSED) if test.kind is Kind.TEST] == ["focus"]
    assert not result.with_status(Status.FAILED, Status.LOST)


@pytest.mark.parametrize("script", ["NODE_OPTIONS=--no-warnings node --test test/*.js", "sh run.sh"])
def test_a_glob_is_narrowed_and_never_widened(package, script):
    test = NODE + "test('runs', () => {});"
    files = {"test/a.js": test, "test/b.js": test, "other/c.test.js": test, "run.sh": "node --test test/*.js"}
    result = package(files, script).run(["test/a.js", "other/c.test.js"])
    assert statuses(result) == {"test/a.js > runs": "passed"} and not result.ran_whole


def test_a_script_names_the_files_that_it_imports_and_not_those_that_its_tests_start(package):
    files = {
        "test/index.js": NODE + "require('./a.js');",
        "test/a.js": NODE + "test('starts', () => { require('child_process').spawnSync('node', ['fixture.js']); });",
        "fixture.js": f"{NODE}test('fixture', () => {{ {THROW} }});",
    }
    project = package(files, "node test/index.js")
    listed = project.run((), ())
    assert statuses(listed) == {"test/a.js > starts": "passed"} and listed.ran_whole
    broken = project.run(patch={"test/a.js": "require('./absent');"})
    assert broken.status_of(listed.tests["test/a.js > starts"]) is Status.FAILED


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("needed", "script"),
    [
        ("mocha@5", "mocha --bail 'test/*.js'"),
        ("mocha@10", "mocha --bail -R dot --exit test/"),
        ("mocha@12", "mocha --parallel --jobs 2"),
        ("jest@27", "jest --bail 1 --watchAll -u test/"),
        ("jest@30", "jest --coverage test/"),
        ("vitest@1", "vitest --globals --bail 1 test/"),
        ("vitest@4", "vitest watch --globals --reporter=dot test/"),
    ],
)
def test_a_runner_runs_whole_selects_files_and_lists(package, needed, script):
    source = COMMON
    for word, text in STYLES[needed.partition("@")[0]].items():
        source = source.replace(word, text)
    green = "it('one (1)', () => {}); it('two', () => {});"
    files = {"test/a.test.js": source, "test/b.test.js": f"describe('open', () => {{ {THROW} }});"}
    project = package({**files, "test/c.test.js": green, "other/d.test.js": green}, script, needed)
    whole = project.run()
    others = {"test/c.test.js > one (1)": "passed", "test/c.test.js > two": "passed"}
    assert statuses(whole) == {
        "test/a.test.js > twice": "passed",
        "test/a.test.js > twice [no. 2]": "failed",
        "test/a.test.js > skipped": "skipped",
        "test/a.test.js > unready > due": "failed",
        "test/a.test.js > unready > idle": "skipped",
        "test/a.test.js > untidy > test/a.test.js": "passed",
        "test/a.test.js > flaky > retried": "failed passed",
        **others,
    }, whole.output
    assert "on purpose" in whole.tests["test/b.test.js (as a whole)"].output and not whole.problem
    assert any(not error.file for error in whole.load_errors)

    part = project.run(["test/c.test.js", "other/d.test.js"])
    ran = {name: status for name, status in statuses(part).items() if status not in ("not run", "skipped")}
    assert ran == others and not (part.code or part.problem or part.ran_whole), part.output

    listed = statuses(project.run((), [whole.tests["test/c.test.js > one (1)"]]))
    assert listed.keys() == statuses(whole).keys()
    assert [listed[name] for name in others] == ["passed", "not run"]

    exited = project.run(["test/c.test.js"], patch={"test/c.test.js": green.replace("{}", "process.exit(0)", 1)})
    assert exited.status_of(whole.tests["test/c.test.js > one (1)"]).is_red
    focused = project.run(["test/c.test.js"], patch={"test/c.test.js": green.replace("it(", "it.only(", 1)})
    assert focused.status_of(whole.tests["test/c.test.js > two"]) is not Status.PASSED


@pytest.mark.heavy
@pytest.mark.parametrize(("needed", "script"), [("jest@30", "jest -u"), ("vitest@4", "vitest --globals -u")])
def test_a_snapshot_that_was_never_written_fails(package, needed, script):
    project = package({"a.test.js": "it('same', () => { expect(1).toMatchSnapshot(); });"}, script, needed)
    assert statuses(project.run()) == {"a.test.js > same": "failed"}


@pytest.mark.heavy
def test_vitest_reports_type_tests_and_unhandled_rejections(package):
    files = {
        "tsconfig.json": json.dumps({"compilerOptions": {"strict": True, "skipLibCheck": True, "module": "preserve"}}),
        "a.test-d.ts": "import {test} from 'vitest';\ntest('ok', () => {});\ntest('bad', () => { let n: 1 = 2; });",
        "b.test.js": "import {test} from 'vitest';\n"
        "test('leaks', async () => { Promise.reject(new Error('late')); await new Promise(r => setTimeout(r, 20)); });",
    }
    project = package(files, "vitest --typecheck", "vitest@4", "typescript@5")
    types = {"a.test-d.ts > [types] > ok": "passed", "a.test-d.ts > [types] > bad": "failed"}
    whole = project.run()
    assert statuses(whole) == {**types, "b.test.js > leaks": "passed"}, whole.output
    assert errors(whole) == {"b.test.js > unhandled error (outside the tests)"}
    assert statuses(project.run(["a.test-d.ts"])) == types
    listed = project.run((), ())
    assert statuses(listed) == dict.fromkeys(statuses(whole), "not run") and not listed.code


@pytest.mark.heavy
@pytest.mark.parametrize(("needed", "script"), [("tape@4", "node test/a.js"), ("tape@5", "tape 'test/*.js' | cat")])
def test_tape_counts_each_failed_assertion_and_each_test_that_it_never_reached(package, needed, script):
    source = f"""{TAPE}
        test('wrong', t => {{ t.equal(1, 2); t.equal(1, 3); t.test('sub', s => {{ s.ok(1); s.end(); }}); t.end(); }});
        test('skipped', {{skip: true}}, t => {{}});
        test('later', t => {{ t.ok(0, 'soon', {{skip: true}}); t.end(); }});
        test('throws', t => {{ {THROW} }});
        test('never', t => t.end());"""
    project = package({"test/a.js": source}, script, needed)
    result = project.run()
    assert {name.removeprefix("test/a.js > "): status for name, status in statuses(result).items()} == {
        "wrong": "failed",
        "wrong > sub": "passed",
        "skipped": "skipped",
        "later": "skipped",
        "throws": "failed",
        "never": "lost",
    }
    assert "actual: 1" in result.tests["test/a.js > wrong > failure 2 (outside the tests)"].output
    broken = project.run(patch={"test/a.js": TAPE + "require('./absent');"})
    assert broken.status_of(result.tests["test/a.js > wrong > sub"]) is Status.FAILED


@pytest.mark.heavy
@pytest.mark.parametrize(("needed", "wrapper"), [("c8@10", "c8 --100"), ("nyc@17", "nyc --check-coverage --lines 100")])
def test_only_a_whole_run_is_held_to_a_coverage_threshold(package, needed, wrapper):
    files = {
        "calc.js": "exports.unused = () => {\n  return 1;\n};",
        "test/a.js": "require('../calc'); it('a', () => {});",
    }
    project = package(files, f"{wrapper} mocha", "mocha@10", needed)
    assert [test.kind for test in project.run().with_status(Status.FAILED)] == [Kind.STEP]
    part = project.run(["test/a.js"])
    assert statuses(part) == {"test/a.js > a": "passed"} and part.code == 0


def files_of(texts):
    return TreeFiles(texts, lambda path: texts[path].encode())


@pytest.mark.parametrize(
    ("script", "roles"),
    [
        ("run-s lint test:*", "LINTER RUNNER RUNNER"),
        ("npm-run-all --parallel test:**", "RUNNER RUNNER RUNNER"),
        ("run-p --race lint test:a", "OTHER"),
        ("node --run lint && node --run test:a", "LINTER RUNNER"),
        ("cross-env A=b nyc --all mocha 'test/**/*.js'", "RUNNER"),
        ("node --experimental-vm-modules node_modules/jest/bin/jest.js", "RUNNER"),
        ("c8 borp && tsx --test a.ts && react-scripts test", "RUNNER RUNNER RUNNER"),
        ("node build.js && grunt mocha", "OTHER OTHER"),
    ],
)
def test_the_steps_of_a_script(script, roles):
    scripts = {"test": script, "lint": "eslint .", "test:a": "jest", "test:b": "tape a.js", "test:b:c": "vitest"}
    steps = split_steps("npm test", files_of({"package.json": json.dumps({"scripts": scripts})})).steps()
    assert [step.role for step in steps] == [StepRole[role] for role in roles.split()]


@pytest.mark.parametrize(
    ("needed", "source", "commands"),
    [({}, NODE, ["node --test"]), ({"vitest": "4"}, "", ["vitest run"]), ({}, "", [])],
)
def test_a_package_without_a_script_gets_its_runners_command(needed, source, commands):
    files = files_of({"package.json": json.dumps({"devDependencies": needed}), "a.test.js": source})
    assert [task.command for task in find_tests(files, ["a.js"], lambda _: False)] == commands
