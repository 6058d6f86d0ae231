import json
import shutil
import subprocess

import pytest

from support.repos import make_repo
from support.verifying import fingerprint, judge

ESM = "export const add = (a, b) => a OP b;\n"
NODE_CASE = "test('NAME', () => assert.equal(calc.CALL, 3));\n"


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


def javascript(script, head, source=ESM, **package):
    manifest = json.dumps({"type": "module", "scripts": {"test": script}, **package})
    return {"package.json": manifest}, ("calc.js", source), ("calc.test.js", head), NODE_CASE


IMPORTS = "import assert from 'node:assert';\nimport * as calc from './calc.js';\n"
LANGUAGES = {
    "node": javascript("node --test", IMPORTS + "import test from 'node:test';\n"),
    "vitest": javascript("vitest", IMPORTS + "import {test} from 'vitest';\n", devDependencies={"vitest": "2"}),
    "jest": javascript(
        "jest",
        "const assert = require('node:assert'), calc = require('./calc');\n",
        "exports.add = (a, b) => a OP b;\n",
        type="commonjs",
        devDependencies={"jest": "29"},
    ),
    "go": (
        {"go.mod": "module calc\n\ngo 1.20\n"},
        ("calc.go", "package calc\n\nfunc add(a, b int) int { return a OP b }\n"),
        ("calc_test.go", 'package calc\n\nimport "testing"\n'),
        'func Test_NAME(t *testing.T) { if CALL != 3 { t.Fatal("wrong") } }\n',
    ),
    "cargo": (
        {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'},
        ("src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 { a OP b }\n"),
        ("tests/calc.rs", ""),
        "#[test]\nfn NAME() { assert_eq!(calc::CALL, 3); }\n",
    ),
}
TOOLS = {"node": "npm", "vitest": "npm", "jest": "npm", "go": "go", "cargo": "cargo"}


@pytest.mark.heavy
@pytest.mark.parametrize("language", [pytest.param(name, marks=needs(tool)) for name, tool in TOOLS.items()])
def test_results_by_test(tmp_path, language):
    files, (source, code), (tests, head), template = LANGUAGES[language]

    def case(name, call):
        return template.replace("NAME", name).replace("CALL", call)

    old = head + case("zero", "add(3, 0)") + case("other", "add(0, 0)")
    new = old + case("sum", "add(1, 2)")
    files = {**files, ".gitignore": "node_modules\ntarget\n", source: code.replace("OP", "-"), tests: old}
    repo = make_repo(tmp_path, files)
    if "devDependencies" in files.get("package.json", ""):
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--prefer-offline"], cwd=repo, check=True)
    before = fingerprint(repo)

    right = judge(repo, {source: code.replace("OP", "+"), tests: new})
    assert right.outcome.result == "pass", right.stderr
    assert ["sum" in name for name in right.report["turned_green"]] == [True]
    assert ["other" in name for name in right.report["already_failing"]] == [True]
    assert judge(repo, {source: code.replace("OP", "*"), tests: new}).outcome.result == "fail"
    plus = code.replace("OP", "+").replace("add", "plus").replace("package calc", "")
    renamed = judge(repo, {source: files[source] + plus, tests: old + case("sum", "plus(1, 2)")})
    assert renamed.outcome.result == "vacuous", renamed.stderr
    assert fingerprint(repo) == before


@needs("node")
def test_a_node_file_that_only_lacks_a_new_export(tmp_path):
    head = "import test from 'node:test';\nimport {NAME} from './calc.mjs';\ntest('NAME', () => NAME());\n"
    repo = make_repo(tmp_path, {"calc.mjs": ESM.replace("OP", "-"), "a.test.mjs": head.replace("NAME", "add")})
    source = ESM.replace("OP", "+") + "export const plus = add;\n"
    outcome = judge(repo, {"calc.mjs": source, "b.test.mjs": head.replace("NAME", "plus")}).outcome
    assert (outcome.result, "new name" in outcome.detail) == ("vacuous", True)


@pytest.mark.heavy
@needs("npm")
def test_an_npm_workspace_package_resolves_to_the_checkout(tmp_path):
    check = "import test from 'node:test';\nimport assert from 'node:assert';\nimport * as calc from 'calc';\n"
    files = {
        ".gitignore": "node_modules\n",
        "package.json": json.dumps({"workspaces": ["packages/*"], "scripts": {"test": "node --test"}}),
        "packages/calc/package.json": json.dumps({"name": "calc", "version": "1.0.0", "type": "module"}),
        "packages/calc/index.js": ESM.replace("OP", "-"),
        "app.test.mjs": check + NODE_CASE.replace("CALL", "add(1, 2)"),
    }
    repo = make_repo(tmp_path, files)
    subprocess.run(["npm", "install", "--silent", "--offline", "--no-audit"], cwd=repo, check=True)
    answer = judge(repo, {"packages/calc/index.js": ESM.replace("OP", "+")})
    assert answer.report["turned_green"] == ["app.test.mjs > NAME"]
