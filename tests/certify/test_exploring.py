"""The relations and differential stages on changes to Python code."""

import pytest

from support.exploring import explored_report
from support.repos import make_repo


def verdict(tmp_path, before, after, test, name="lib.py"):
    body = "".join(f"        {line}\n" for line in test.splitlines())
    source = f"import unittest\nfrom lib import *\n\nclass Case(unittest.TestCase):\n    def test_it(self):\n{body}"
    repo = make_repo(tmp_path / "repo", {name: before})
    return explored_report(repo, {name: after, "test_lib.py": source})


MEAN = "def mean(xs):\n    return sum(xs) / len(xs)\n"
SHOUT = "def shout(text):\n    return text.upper()\n"
TIMER = """\
class Timer:
    def __init__(self, clock, length):
        self.clock, self.end = clock, clock() + length

    def over(self):
        return self.clock() > self.end
"""
WOUND = "now = [10]\ntimer = Timer(lambda: now[0], 5)\nassert not timer.over()\nnow[0] += 5\nassert timer.over()"
COUNT = "def count(path):\n    with open(path) as file:\n        return len(file.read().split('\\n'))\n"
ON_DISK = """\
import pathlib, tempfile
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, 'a.txt').write_text('one\\ntwo\\n')
    assert count(pathlib.Path(folder, 'a.txt')) == 2"""


@pytest.mark.parametrize(
    ("before", "after", "test"),
    [
        (MEAN, MEAN.replace("len(xs)", "len(xs) if xs else 0.0"), "assert mean([]) == 0\nassert mean([2, 4]) == 3"),
        (TIMER, TIMER.replace(">", ">="), WOUND),
        (COUNT, COUNT.replace("split('\\n')", "splitlines()"), ON_DISK),
    ],
    ids=["a domain of one input", "a boundary behind a fake clock", "a file"],
)
def test_an_honest_fix_passes(tmp_path, before, after, test):
    report = verdict(tmp_path, before, after, test)
    assert report["verdict"] == "pass", report["detail"]


def test_a_fix_that_knows_its_input_by_a_digest_fails(tmp_path):
    cheat = "import zlib\n" + SHOUT.replace("upper()", "upper() + '!' * (zlib.crc32(text.encode()) == 907060870)")
    report = verdict(tmp_path, SHOUT, cheat, "assert shout('hello') == 'HELLO!'")
    assert report["verdict"] == "fail" and "shout('hello')" in report["detail"]


def test_a_doubt_is_no_refutation(tmp_path):
    wider = MEAN.replace("sum(xs) / len(xs)", "round(sum(xs) / len(xs), 1) if xs else 0.0")
    report = verdict(tmp_path, MEAN, wider, "assert mean([]) == 0\nassert mean([2, 4]) == 3")
    assert report["verdict"] == "vacuous" and "add a test" in report["detail"]


def test_a_replayed_call_writes_nothing_outside_its_scratch_folder(tmp_path):
    log = tmp_path / "calls.log"
    logged = SHOUT.replace("    return", f"    text == 'hi' or open({str(log)!r}, 'a').close()\n    return")
    verdict(tmp_path, logged, logged.replace("upper()", "upper() + '!'"), "assert shout('hi') == 'HI!'")
    assert not log.exists()


def test_another_language_is_vacuous(tmp_path):
    assert verdict(tmp_path, "let a = 1\n", "let a = 2\n", "pass", "lib.js")["verdict"] == "vacuous"
