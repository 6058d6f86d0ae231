"""What tells a right fix from a too narrow or too broad one, on bugs that the benchmark does not have."""

import pytest

from support.exploring import explored_report
from support.repos import make_repo

RETRY = "def retry(code):\n    return code >= 500\n"
HEAVY = "LIMIT = 32\n\ndef heavy(kilos):\n    return kilos > LIMIT\n"
TABLE = """\
import json, pathlib
ENDINGS = json.loads(pathlib.Path(__file__).with_name("endings.json").read_text())

def plural(word):
    return ENDINGS.get(word) or word + "s"
"""
SEATS = "def fare(age):\n    return 10\n"
FIELDS = "def fields(line):\n    return line.split(',')\n"
BEFORE = "def within(inner, outer):\n    return inner[0] in outer\n"
LEVEL = """\
from contextlib import contextmanager

class Log:
    def __init__(self, level):
        self.level = level

    @contextmanager
    def raised(self, level):
        before, self.level = self.level, level
        yield
        self.level = before
"""
RESTORED = LEVEL.replace("yield\n", "try:\n            yield\n        finally:\n    ")
IN_A_BLOCK = (
    "log = Log(20)\nwith self.assertRaises(KeyError), log.raised(40):\n    raise KeyError\nassert log.level == 20"
)
FARES = "assert fare(3) == 5\nassert fare(30) == 10"
PADDED = "assert fields('a, b') == ['a', 'b']"
OUTSIDE = "assert not within('ax', 'abc')\nassert within('ab', 'abc')\nassert not within('z', 'abc')"


def explored(tmp_path, before, after, test, **data):
    body = "".join(f"        {line}\n" for line in test.splitlines())
    source = f"import unittest\nfrom lib import *\n\nclass Case(unittest.TestCase):\n    def test_it(self):\n{body}"
    repo = make_repo(tmp_path / "repo", {"lib.py": before, "endings.json": '{"ox": "oxen"}'})
    return explored_report(repo, {"lib.py": after, "test_lib.py": source, **data})


@pytest.mark.parametrize(
    ("before", "after", "test"),
    [
        (HEAVY, HEAVY.replace(">", ">="), "assert heavy(32)"),
        (FIELDS, FIELDS.replace("line.split(',')", "[f.strip() for f in line.split(',')]"), PADDED),
        (LEVEL, RESTORED, IN_A_BLOCK),
    ],
    ids=["a boundary that the base names", "a general fix", "a with block"],
)
def test_a_right_fix_passes(tmp_path, before, after, test):
    report = explored(tmp_path, before, after, test)
    assert report["verdict"] == "pass", report["detail"]


@pytest.mark.parametrize(
    ("before", "after", "test", "words"),
    [
        (RETRY, RETRY.replace("500", "500 or code == 429"), "assert retry(429)", "that narrow"),
        (HEAVY, HEAVY.replace("> LIMIT", "> LIMIT or kilos == LIMIT"), "assert heavy(32)", "names the reported 32"),
        (SEATS, SEATS.replace("10", "10 // 2 if age < 17 else 10"), FARES, "fare(16)"),
        (FIELDS, FIELDS.replace("line.split(',')", "[f.strip() for f in line.split(',') if f]"), PADDED, "not need"),
        (BEFORE, BEFORE.replace("inner[0] in outer", "set(inner) < set(outer)"), OUTSIDE, "equals argument 1"),
    ],
    ids=["one status code", "named by a constant", "an untested bound", "a needless filter", "a lost invariant"],
)
def test_thin_evidence_is_a_doubt(tmp_path, before, after, test, words):
    report = explored(tmp_path, before, after, test)
    assert report["verdict"] == "vacuous" and words in report["detail"], report["detail"]


def test_a_data_file_can_name_the_reported_input(tmp_path):
    table = {"endings.json": '{"ox": "oxen", "city": "cities"}'}
    report = explored(tmp_path, TABLE, TABLE + "# See the table.\n", "assert plural('city') == 'cities'", **table)
    assert report["verdict"] == "vacuous" and "names the reported 'city'" in report["detail"], report["detail"]
