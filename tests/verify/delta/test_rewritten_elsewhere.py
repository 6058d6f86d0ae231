"""A test that the patch rewrites is excused neither by another package's pass nor by a name that only resembles it."""

import pytest

from mini_ork.verify.delta.findings import is_named
from mini_ork.verify.runners import results
from support.deltas import BUG, FIX, SUM, Bench, module

IMPORT = "import sys\nsys.path.insert(0, '../money')\nimport calc"
WRITTEN = module(IMPORT, zero="assert calc.add(1, 0) == 1")
FILES = {
    "money/pyproject.toml": "",
    "money/calc.py": BUG,
    "money/test_calc.py": module("import calc", **SUM),
    "ledger/pyproject.toml": "",
}
RECORDED = {
    "ledger/test_books.py": module(IMPORT, zero="assert str(calc.add(1, 0)) == open('golden/one.txt').read().strip()"),
    "ledger/golden/one.txt": "1",
}
WRONG = "add = lambda a, b: 3\n"


@pytest.mark.parametrize(
    ("ledger", "code", "rewrite", "verdict"),
    [
        (
            {"ledger/test_books.py": WRITTEN},
            WRONG,
            {"ledger/test_books.py": WRITTEN.replace("== 1", "== 3")},
            "blocked",
        ),
        (RECORDED, WRONG, {"ledger/golden/one.txt": "3"}, "blocked"),
        (RECORDED, FIX, {"ledger/golden/one.txt": "1\n"}, "pass"),
    ],
    ids=["assertion", "recorded result", "same result"],
)
def test_one_package_does_not_hide_another(tmp_path, ledger, code, rewrite, verdict):
    report = Bench(tmp_path).check(FILES | ledger, {"money/calc.py": code, **rewrite}, command=None)
    assert (report.verdict, "test_zero" in report.detail) == (verdict, verdict == "blocked"), report.detail


@pytest.mark.parametrize(
    ("outdated", "meant", "other"),
    [
        ("tests/test_a.py::T::test_x", "test_a.T.test_x", "test_a.T.test_xy"),
        ("tests/test_a.py", "tests.test_a::test_x", "tests.test_ab::test_x"),
        ("tests/legacy/", "tests.legacy.test_a::test_x", "tests.test_b::test_y[1]"),
        ("tests/test_a.py::test_url[a/b]", "tests.test_a::test_url[a/b]", "tests.test_c::test_name[b]"),
        ("GET /users works", "api > GET /users works", "api > POST /users works"),
        ("/users works", "api > /users works", "api > /orders works"),
        ("test_größe", "tests.test_a::test_größe", "tests.test_a::test_grüße"),
    ],
)
def test_an_outdated_name_excuses_only_its_own_tests(outdated, meant, other):
    assert is_named(results.Test(meant, "", "", ()), [outdated])
    assert not is_named(results.Test(other, "", "", ()), [outdated])


def test_an_outdated_file_does_not_excuse_its_namesake_in_another_folder():
    listed = ["tests/old/test_a.py::T::test_x"]
    assert is_named(results.Test("test_a.T.test_x", "tests/old/test_a.py", "test_x", ()), listed)
    assert not is_named(results.Test("test_a.T.test_x", "tests/new/test_a.py", "test_x", ()), listed)


def test_a_dotted_module_names_the_tests_of_its_file():
    test = results.Test("tests/test_a.py::T::test_x", "tests/test_a.py", "test_x", ())
    assert is_named(test, ["tests.test_a.T::test_x"])
