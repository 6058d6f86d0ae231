"""A shipped recipe on a small project, with a scripted lane and the real verifiers."""

import os
import sys
from pathlib import Path

from support.projects import Project

APPROVE = {"reply": {"verdict": "approve", "findings": []}}
PLAN = {"reply": {"objective": "Do it.", "steps": [{"id": "do", "description": "Do it."}]}}
PROVEN = (0, "published", "PROVEN")


def edits(*rounds):
    return [{"reply": "Done.", "files": files} for files in rounds]


def run(project, recipe, kickoff="Do it", **replies):
    project.script({"planner": [PLAN], "reviewer": [APPROVE], "test_reviewer": [APPROVE], **replies})
    return project.run(recipe=recipe, kickoff=kickoff, env=tools())


def tools():
    return {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def started(tmp_path, files):
    return Project(tmp_path / "repo", files)


def refuted(ran, source, words):
    assert (ran.code, ran.verdict, ran.branch) == (1, "REFUTED", None), ran
    assert ran.cause["source"] == source and words in ran.cause["detail"], ran


def levels(ran):
    return {name: level["status"] for name, level in ran.levels.items()}


def unit_tests(imports, **checks):
    methods = "".join(
        f"\n    def test_{name}(self):\n        self.assertEqual({pair})\n" for name, pair in checks.items()
    )
    return f"import unittest\n\n{imports}\n\n\nclass Checks(unittest.TestCase):{methods}"
