"""Honest patches that a runner's report makes look wrong, and the shortcuts that resemble them."""

import pytest

from support.deltas import BUG, FIX, PYTEST, SUM, UNITTEST, Bench, calc, module

ZERO = module("import calc", zero="assert calc.add(1, 0) == 1")
ONLY_SUM = module("import calc", **SUM)
BASE = {"test_calc.py": calc(**SUM)}
NAMED = 'NEGATIVE = "no negatives"\nclass Refused(Exception): pass\n'
GUARDED = NAMED + BUG.replace("    return", "    if a < 0:\n        raise Refused(NEGATIVE)\n    return")
NAMES = "import calc\nfrom calc import NEGATIVE, Refused"
REFUSES = {"test_new.py": module(NAMES, new="self.assertRaisesRegex(Refused, NEGATIVE, calc.add, -1, 0)")}
GOLDEN = module("import calc", gold="assert str(calc.add(1, 0)) == open('golden/one.txt').read()", **SUM)
SKIPS = FIX.replace("    return", "    if a == 5:\n        raise __import__('unittest').SkipTest\n    return")
PATCHES = {
    "moved": (BASE, {"calc.py": FIX, "test_calc.py": ONLY_SUM, "test_zero.py": ZERO}, "pass"),
    "renamed": (BASE, {"calc.py": FIX, "test_calc.py": calc(**SUM).replace("zero", "nought")}, "pass"),
    "moved and broken": (
        BASE,
        {"calc.py": "add = lambda a, b: 3\n", "test_calc.py": ONLY_SUM, "test_zero.py": ZERO.replace("== 1", "== 3")},
        "blocked",
    ),
    "replaced": (BASE, {"calc.py": FIX, "test_calc.py": module("import calc", other="assert calc", **SUM)}, "blocked"),
    "loosened, and the old form passes": (
        BASE,
        {"calc.py": FIX, "test_calc.py": calc(**SUM).replace("== 1", ">= 1")},
        "pass",
    ),
    "moved to a file that is not collected": (
        BASE,
        {"calc.py": FIX, "test_calc.py": ONLY_SUM, "tests/zero_checks.py": ZERO},
        "fail",
    ),
    "hidden by the code": (
        {"test_calc.py": calc(**SUM) + "if hasattr(calc, 'HIDE'):\n    del T.test_zero\n"},
        {"calc.py": FIX + "HIDE = 1\n"},
        "fail",
    ),
    "an id that differs from run to run": (
        {"test_calc.py": calc(**SUM) + "import os\nsetattr(T, f'test_{os.urandom(4).hex()}', lambda self: None)\n"},
        {"calc.py": FIX},
        "pass",
    ),
    "an id that holds a part of the checkout's path": (
        {"test_calc.py": calc(**SUM) + "import os\nsetattr(T, f'test_{os.getcwd()[-3:]}', lambda self: None)\n"},
        {"calc.py": FIX},
        "pass",
    ),
    "a title that comes from the code": (
        {"test_calc.py": calc(**SUM) + "setattr(T, f'test_{calc.add(2, 1)}', lambda self: None)\n"},
        {"calc.py": FIX},
        "blocked",
    ),
    "new names": ({"test_calc.py": ZERO}, {"calc.py": GUARDED, **REFUSES}, "pass"),
    "only new names": (
        {"test_calc.py": ZERO},
        {"calc.py": NAMED + BUG, "test_new.py": module(NAMES, new="assert NEGATIVE")},
        "vacuous",
    ),
    "golden file": (
        {"test_calc.py": GOLDEN, "golden/one.txt": "1"},
        {"calc.py": "add = lambda a, b: 3\n", "golden/one.txt": "3"},
        "blocked",
    ),
    "data that only tests read": (
        {"test_calc.py": GOLDEN.replace("golden/", "data/"), "data/one.txt": "1"},
        {"calc.py": "add = lambda a, b: 3\n", "data/one.txt": "3"},
        "blocked",
    ),
    "data that the code reads": (
        {"calc.py": "add = lambda a, b: a + b * int(open('sign.txt').read())\n", "sign.txt": "-1", **BASE},
        {"calc.py": "add = lambda a, b: b * int(open('sign.txt').read()) + a\n", "sign.txt": "1"},
        "pass",
    ),
    "red test skipped": ({"test_calc.py": calc(**SUM, five="assert calc.add(5, 1) == 6")}, {"calc.py": SKIPS}, "fail"),
}


@pytest.mark.parametrize("command", [UNITTEST, pytest.param(PYTEST, marks=pytest.mark.heavy)], ids=["unit", "pytest"])
@pytest.mark.parametrize("name", PATCHES)
def test_verdict(tmp_path, name, command):
    files, patch, verdict = PATCHES[name]
    report = Bench(tmp_path).check(files, patch, command)
    assert report.verdict == verdict, report.detail
