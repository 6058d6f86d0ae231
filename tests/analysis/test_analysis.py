import pytest

from mini_ork.analysis import tests as analysis
from mini_ork.analysis.symbols import lacks_new_name, with_new_names
from mini_ork.analysis.syntax import parse
from support.changes import make_change

# A file's path, its opening, one test with NAME and VALUE to fill in, and its end.
FILES = {
    "python": (
        "tests/test_a.py",
        "import a\nclass TestA:\n",
        "    def test_NAME(self):\n        assert a.f() == VALUE\n",
        "",
    ),
    "js": (
        "a.test.js",
        "describe('A', () => {\n",
        "it('test_NAME', () => {\n  expect(f()).toBe(VALUE);\n});\n",
        "});\n",
    ),
    "tsx": ("a.test.tsx", "", "test.each([1])('test_NAME', (n: number) => {\n  expect(<A />).toBe(VALUE)\n})\n", ""),
    "go": ("a_test.go", "package a\n", "func Test_NAME(t *testing.T) {\n\tif f() != VALUE { t.Fail() }\n}\n", ""),
    "rust": (
        "src/lib.rs",
        "#[cfg(test)]\nmod tests {\n",
        "#[test]\nfn test_NAME() {\n  assert_eq!(f(), VALUE);\n}\n",
        "}\n",
    ),
    "java": (
        "src/test/ATest.java",
        "class ATest {\n",
        "@Test\nvoid test_NAME() {\n  assertEquals(VALUE, f());\n}\n",
        "}\n",
    ),
}


def file_of(language, **tests):
    path, start, test, end = FILES[language]
    return {path: start + "".join(test.replace("NAME", k).replace("VALUE", v) for k, v in tests.items()) + end}


def names(*definitions):
    return [each and each.name[5:] for each in definitions]


def test_hunks_belong_to_their_files_whatever_those_hold(tmp_path):
    before = {"a b.txt": "one\n-- x\nthree", "image": b"\0\1", "é.py": "x = 1\r\n", ".gitattributes": "* -diff"}
    after = {"a b.txt": "one\ndiff --git a/x b/x\nthree", "empty": "", "image": b"\0\2", "é.py": None}
    change = make_change(tmp_path, before, after)
    assert {path: change.hunks(path) for path in change.paths} == {
        "a b.txt": [(2, 2, ["-- x"], ["diff --git a/x b/x"])],
        "empty": [],
        "image": [],
        "é.py": [(1, 0, ["x = 1"], [])],
    }
    assert change.changed_lines("a b.txt") == {2}
    assert [change.read(tree, "é.py") for tree in (change.base, change.head)] == [b"x = 1\r\n", None]


def test_what_is_a_test(tmp_path):
    tests = [
        "tests/util.py",
        "pkg/tests/test_a.py",
        "pkg/tests/util.py",
        "spec/a_spec.rb",
        "spec/util.rb",
        "a/test/b.js",
    ]
    sources = ["shop/spec/fees.py", "web/test/client.py", "src/main/java/test/A.java", "api/spec/openapi.yaml"]
    files = dict.fromkeys([*tests, *sources], "")
    assert list(filter(make_change(tmp_path, files, {}).is_test, files)) == tests
    assert list(filter(make_change(tmp_path, files, {}, ["./shop", "*.rb"]).is_test, files)) == [
        *tests[3:5],
        sources[0],
    ]


def test_data_that_only_tests_name_is_a_recorded_result(tmp_path):
    before = {"a.py": "open('rates.json')", "test_a.py": "'rates.json', 'out.txt'", "rates.json": "1", "out.txt": "1"}
    data = {"rates.json": "2", "out.txt": "2"}
    assert make_change(tmp_path, before, {**data, "b.py": ""}).recorded_results == ["out.txt"]
    assert make_change(tmp_path, before, data).recorded_results == []


@pytest.mark.parametrize("language", FILES)
def test_edits_are_told_apart(tmp_path, language):
    before = file_of(language, gone="0", same="1", edited="2", old="3", spaced="[4,4]")
    after = file_of(language, same="1", edited="20", renamed="3", spaced="[4,  4]", new="5")
    if language in ("go", "java"):
        before, after = ({k: v.replace("[", "g(").replace("]", ")") for k, v in s.items()} for s in (before, after))
    edits = analysis.test_edits(make_change(tmp_path, before, after), *before)
    assert names(*edits.unchanged) == ["same", "spaced"]
    assert names(*edits.added) == ["renamed", "new"]
    assert [names(*pair) for pair in edits.changed] == [["edited", "edited"]]
    assert [names(*pair) for pair in edits.removed] == [["gone", None], ["old", "renamed"]]
    assert not edits.shared


@pytest.mark.parametrize(
    ("language", "old", "new", "shared"),
    [
        ("python", "import a\n", "import a, b\nLIMIT = [1]\ndef helper(): a.reset()\n", False),
        ("python", "import a\n", "import a\nclass TestB:\n    def setup_method(self): pass\n", False),
        ("python", "import a\n", "import a\nimport fake as a\n", True),
        ("python", "import a\n", "import a\na.f = None\n", True),
        ("python", "import a\n", "import a\n@fixture(autouse=True)\ndef patch(): pass\n", True),
        ("python", "TestA:\n", "TestA:\n    def run(self): pass\n", True),
        ("js", "describe", "const { b } = require('b');\nconst g = () => b();\ndescribe", False),
        ("js", "it(", "beforeEach(reset);\nit(", True),
        ("js", "describe", "jest.mock('./a');\ndescribe", True),
        ("go", "package a\n", 'package a\nimport "os"\nvar cases = []int{1}\n', False),
        ("go", "package a\n", "package a\nfunc init() {}\n", True),
        ("go", "package a\n", "//go:build never\npackage a\n", True),
        ("rust", "#[cfg", "fn f() {}\n#[cfg", False),
        ("rust", "#[test]", "fn f() {}\n#[test]", True),
        ("java", "class", "import java.util.List;\nclass", False),
        ("java", "@Test", "@Before void reset() {}\n@Test", True),
    ],
)
def test_only_new_names_leave_other_tests_alone(tmp_path, language, old, new, shared):
    [(path, text)] = file_of(language, one="1").items()
    change = make_change(tmp_path, {path: text}, {path: text.replace(old, new)})
    assert analysis.test_edits(change, path).shared == shared


def test_inline_tests_are_exchanged_and_the_code_is_kept():
    rust = "/// ```\n/// f(DOC);\n/// ```\nfn f() { CODE }\n#[cfg(test)]\nmod tests { #[test] fn a() { f(DOC) } }\n"
    python = 'def f():\n    """Caf\xe9.\n\n    >>> f()\n    DOC\n    """\n    return CODE\n'
    for path, text in (("a.rs", rust), ("a.py", python)):
        old, new, mixed = (text.replace("DOC", d).replace("CODE", c).encode("latin-1") for d, c in ("11", "22", "21"))
        assert analysis.with_tests_of(path, old, new) == mixed
        assert analysis.with_tests_of(path, mixed, new) == mixed
    assert b"mod tests" in analysis.with_tests_of("a.rs", b"fn f() {}\n", rust.encode())
    assert analysis.with_tests_of("a.rs", rust.encode(), b"fn f() {}").strip() == b"fn f() { CODE }"
    documented = analysis.with_tests_of("a.py", b"def f():\n    return CODE\n", python.encode())
    assert documented == python.encode()


def test_users_of_a_helper(tmp_path):
    files = {"tests/test_a.py": "import outer", "tests/test_b.py": "", "p/a_test.go": "", "p/b_test.go": ""}
    helpers = {"tests/outer.py": "import inner", "tests/inner.py": "", "tests/conftest.py": "", "testdata/1.txt": ""}
    change = make_change(tmp_path, files | helpers, {"p/a.go": ""})
    users = {path: analysis.users_of(change, change.base, [path], list(files)) for path in (*helpers, "p/a_test.go")}
    assert list(users.values()) == [
        ["tests/test_a.py"],
        ["tests/test_a.py"],
        None,
        None,
        ["p/a_test.go", "p/b_test.go"],
    ]
    assert analysis.likely_tests(change, ["tests/test_b.py", "p/b_test.go"]) == ["p/b_test.go"]


@pytest.mark.parametrize(
    ("path", "old", "new", "lent"),
    [
        (
            "a.py",
            "from m import a\ndef f(): OLD",
            "from m import a, b\nX = b\ndef f(): NEW",
            ["from m import b", "X = b"],
        ),
        ("a.ts", "function f() { OLD }", "export function f() { NEW }\nexport const x = 1", ["export { f }", "x = 1"]),
        ("a.js", "module.exports = { f: OLD }", "function g() {}\nmodule.exports = { f: NEW, g }", ["g() {}", "{ g }"]),
        (
            "a.go",
            "package a\ntype T struct {\n}\nfunc f() { OLD() }\n",
            'package a\nimport ("os"; "NEW")\ntype T struct {\nn int\n}\nfunc f() { NEW.F }\nfunc (T) M() { os.F }\n',
            ['package a\nimport "os"', "n int\n}", "M()"],
        ),
        ("a.rs", "impl T { fn f() { OLD } }", "impl T { fn f() { NEW } fn g() {} }", ["fn g() {}\n}"]),
        ("A.java", "class A { int f() { OLD(); } }", "class A { int f() { NEW(); } A(int n) {} }", ["A(int n) {}\n}"]),
    ],
)
def test_new_names_are_lent_and_nothing_is_replaced(path, old, new, lent):
    result = with_new_names(path, old.encode(), new.encode())
    assert not parse(path, result).has_errors
    assert [text for text in (*lent, "OLD", "NEW") if text.encode() in result] == [*lent, "OLD"]


def test_a_missing_name_is_told_from_a_bug(tmp_path):
    code = "import os\ndef f(a, strict): return a.strip()\ndef g(): pass\ndef _inner(): pass\n"
    after = {"a.py": code, "b.py": "", "test_a.py": "import b, os\nfrom a import f, g\nf(' '.strip(), strict=1)"}
    change = make_change(tmp_path, {"a.py": "def f(a): return a\n"}, after)
    lacking = [
        "cannot import name 'g'",
        "No module named 'b'",
        "unexpected keyword argument 'strict'",
        "undefined: a.g",
    ]
    bugs = ["'int' object has no attribute 'strip'", "name 'os' is not defined", "has no attribute '_inner'"]
    assert [output for output in lacking + bugs if lacks_new_name(change, output)] == lacking


def test_deep_and_broken_code_is_read(tmp_path):
    deep = "(" * 20_000 + "1" + ")" * 20_000
    after = {**file_of("python", one=deep), **file_of("js", one=deep), "b_test.go": b"func \xff {{"}
    change = make_change(tmp_path, {**file_of("python", one="1"), **file_of("js", one="1"), "b_test.go": ""}, after)
    edits = [analysis.test_edits(change, path) for path in after]
    assert [(len(each.changed), each.shared) for each in edits] == [(1, False), (1, False), (0, True)]
