"""The judge on a patch to a real repository, with a small calculator as the project."""

import sys

import pytest

from mini_ork.analysis.change import Change
from mini_ork.config.kickoff import Kickoff
from mini_ork.config.project import Project, Task
from mini_ork.verify.delta.judge import check_fix
from mini_ork.verify.subject import Subject
from support.repos import make_repo
from support.sites import patched, sites_for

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
    """`tick(name)` counts its calls on each side's code, so that a test can waver on a schedule."""

    def __init__(self, path):
        self.path, self._repos = path, {}
        self.ticks = (
            "from side import SIDE\ndef tick(name):\n"
            f"    with open({str(path)!r} + f'/{{name}}.{{SIDE}}', 'a') as file:\n"
            "        file.write('x')\n        return file.tell()\n"
        )

    def check(self, files, patch, command=UNITTEST, judge=check_fix, proven=None, **subject):
        """`proven` is an earlier patch, which a person sent back. Without `command` the tests are found."""
        project, side = Project(), {}
        if command:
            project, side = Project(test=(Task(".", command),)), {"side.py": "SIDE = 'head'\n"}
            files = {"ticks.py": self.ticks, "side.py": "SIDE = 'base'\n", "calc.py": BUG, **files}
        if (key := repr(files)) not in self._repos:
            self._repos[key] = make_repo(self.path / f"repo{len(self._repos)}", files)
        with sites_for(self._repos[key], project) as sites:
            workspace = sites.workspace
            change = Change(workspace.repository, workspace.base_tree, patched(sites, side | patch))
            subject |= {"proven_tree": patched(sites, side | proven)} if proven else {}
            return judge(Subject(change, sites, project, Kickoff("", ""), cache=self.path / "cache", **subject))

    def runs(self, name):
        files = (self.path / f"{name}.{side}" for side in ("base", "head"))
        return tuple(len(file.read_text()) if file.exists() else 0 for file in files)
