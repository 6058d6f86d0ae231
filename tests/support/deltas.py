"""The delta gate on two folders, with a small calculator as the project."""

import shutil
import sys

import pytest

from mini_ork.config.project import Task
from mini_ork.verify import delta
from mini_ork.verify.job import Job
from support.repos import write_files

BUG = "def add(a, b):\n    return a - b\n"
FIX = BUG.replace("-", "+")
UNITTEST = f"{sys.executable} -m unittest discover"
PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
RUNNERS = [UNITTEST, pytest.param(PYTEST, marks=pytest.mark.heavy)]


def module(imports="", **bodies):
    tests = "".join(f"    def test_{name}(self):\n        {body}\n" for name, body in bodies.items())
    return f"import unittest\n{imports}\nclass T(unittest.TestCase):\n{tests}"


def calc(**more):
    return module("import calc", zero="assert calc.add(1, 0) == 1", **more)


SUM = {"sum": "self.assertEqual(calc.add(1, 2), 3)"}


class Bench:
    """`tick(name)` counts its calls on each side, so that a test can waver on a schedule."""

    def __init__(self, path):
        self.path, self.packed = path, ""
        self.ticks = (
            "import os\ndef tick(name):\n"
            f"    with open({str(path)!r} + f'/{{name}}.{{os.path.basename(os.getcwd())}}', 'a') as file:\n"
            "        file.write('x')\n        return file.tell()\n"
        )

    def check(self, files, patch, command=UNITTEST, **job):
        for side, texts in (("base", files), ("head", {**files, **patch})):
            shutil.rmtree(self.path / side, ignore_errors=True)
            write_files(self.path / side, {"ticks.py": self.ticks, "calc.py": BUG, **texts})
        places = (self.path / "head", self.path / "base", self.path / "base")
        job = Job(*places, list(patch), [Task(".", command)], baselines=self.packed, **job)
        with pytest.MonkeyPatch.context() as outer:  # Else the suite takes itself for one that a test has started.
            outer.delenv("PYTEST_CURRENT_TEST")
            outer.delenv("PYTEST_VERSION")
            return delta.check(job, lambda packed: setattr(self, "packed", packed))

    def runs(self, name):
        files = (self.path / f"{name}.{side}" for side in ("base", "head"))
        return tuple(len(file.read_text()) if file.exists() else 0 for file in files)
