import json
import shutil
import subprocess

import pytest

from mini_ork.verify.runners.adapter import TreeFiles
from mini_ork.verify.runners.steps import StepRole, split_steps
from support.repos import make_repo
from support.verifying import judge

CALC = "exports.add = (a, b) => a - b;\nexports.one = () => 1;\n"
MENDED = CALC.replace("a - b", "a + b")
HEAD = "const assert = require('assert'), calc = require('../calc');\n"
MOCHA = HEAD, "describe('calc', () => it('NAME', () => assert.equal(calc.CALL, 1)));\n"
TAPE = HEAD + "const test = require('tape');\n", "test('NAME', t => { t.equal(calc.CALL, 1); t.end(); });\n"
TAP = HEAD + "const { test } = require('tap');\n", TAPE[1]
real = [pytest.mark.heavy, pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")]


def installed(tmp_path, package, scripts, tests):
    name, version = package.split("@")
    manifest = json.dumps({"scripts": scripts, "devDependencies": {name: version}})
    repo = make_repo(tmp_path, {"package.json": manifest, ".gitignore": "node_modules\n", "calc.js": CALC, **tests})
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--prefer-offline"], cwd=repo, check=True)
    return repo


@pytest.mark.parametrize(
    ("package", "scripts", "style"),
    [
        pytest.param("mocha@11", {"test": "mocha --bail -R dot --exit test/"}, MOCHA, marks=real),
        pytest.param("mocha@6", {"test": "NODE_ENV=test mocha --reporter spec -b"}, MOCHA, marks=real),
        pytest.param("tape@5", {"test": "npm run unit", "unit": "tape 'test/*.js'"}, TAPE, marks=real),
        pytest.param("tape@4", {"test": "node test/calc.js"}, TAPE, marks=real),
        pytest.param("tap@21", {"test": "tap --bail --disable-coverage --allow-empty-coverage"}, TAP, marks=real),
    ],
)
def test_an_unrelated_red_test_neither_prevents_a_pass_nor_hides_harm(tmp_path, package, scripts, style):
    def case(name, call):
        return style[1].replace("NAME", name).replace("CALL", call)

    old = style[0] + case("other", "add(0, 0)") + case("one", "one()")
    new = {"test/calc.js": old + case("sum", "add(0, 1)")}
    repo = installed(tmp_path, package, scripts, {"test/calc.js": old})
    right = judge(repo, {"calc.js": MENDED, **new})
    assert right.outcome.result == "pass", right.stderr
    assert [name.endswith("sum") for name in right.report["turned_green"]] == [True]
    assert [name.endswith("other") for name in right.report["already_failing"]] == [True]
    for harm in ("=> 2", "=> { throw new Error('no'); }", "=> process.exit(0)"):
        assert judge(repo, {"calc.js": MENDED.replace("=> 1", harm), **new}).outcome.result == "fail", harm


@pytest.mark.parametrize("package", [pytest.param("mocha@5", marks=real), pytest.param("mocha@11", marks=real)])
def test_a_mended_hook_passes_under_any_mocha(tmp_path, package):
    tests = HEAD + "describe('calc', () => { before(() => assert.equal(calc.add(0, 1), 1)); it('runs', () => {}); });"
    repo = installed(tmp_path, package, {"test": "mocha"}, {"test/calc.js": tests})
    assert (answer := judge(repo, {"calc.js": MENDED})).outcome.result == "pass", answer.stderr


@pytest.mark.parametrize(
    ("line", "asked"),
    [
        ("mocha", True),
        ("true && A=b nyc --all mocha 'test/**/*.js'", True),
        ("./node_modules/.bin/mocha -R spec", True),
        ("grunt mocha", False),
        ("nyc grunt-mocha", False),
        ("mocha && true", True),
    ],
)
def test_only_mocha_itself_is_asked_for_a_report(line, asked):
    steps = split_steps(line, TreeFiles((), lambda _: None)).steps()
    assert any(step.role is StepRole.RUNNER for step in steps) is asked


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize(
    ("package", "script", "style"),
    [("tape@5", "tape test/a.js && tape test/b.js", TAPE), ("mocha@11", "mocha -- test/*.js", MOCHA)],
)
def test_neither_printed_results_nor_the_form_of_the_script_hide_harm(tmp_path, package, script, style):
    def file(name, call):
        return style[0] + "console.log('ok 9 printed');\n" + style[1].replace("NAME", name).replace("CALL", call)

    tests = {"test/a.js": file("sum", "add(0, 1)"), "test/b.js": file("one", "one()")}
    repo = installed(tmp_path, package, {"test": script}, tests)
    assert (answer := judge(repo, {"calc.js": MENDED})).outcome.result == "pass", answer.stdout
    assert judge(repo, {"calc.js": MENDED.replace("=> 1", "=> 2")}).outcome.result == "fail"


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_a_mocha_test_that_a_hook_declares_is_missed_when_it_is_gone(tmp_path):
    late = "before(() => describe('late', () => calc.one && it('one', () => {})));\n"
    old = HEAD + late + "it('zero', () => assert.equal(calc.add(1, 0), 1));\n"
    repo = installed(tmp_path, "mocha@11", {"test": "mocha"}, {"test/calc.js": old})
    new = {"test/sum.js": HEAD + "it('sum', () => assert.equal(calc.add(0, 1), 1));\n"}
    right = judge(repo, {"calc.js": MENDED, **new})
    assert right.outcome.result == "pass", right.report["detail"]
    without_one = judge(repo, {"calc.js": MENDED.replace("exports.one", "exports.two"), **new})
    assert without_one.outcome.result != "pass" and "late > one" in without_one.report["detail"]
