"""Tests that need git-ignored data files, and do not say so."""

import json

import pytest

from mini_ork.verify.delta.hindered_tests import ignored_data
from support.projects import Project, node

CALC = "def add(a, b):\n    return a - b\ndef size(text):\n    return len(text)\n"
MENDED = CALC.replace("a - b", "a + b")
HARMFUL = MENDED.replace("len(text)", "0")
TESTS = """\
import glob, unittest
from calc import add, size
WORDS = "".join(open(name).read() for name in glob.glob("locale/*/*.mo"))
class T(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(1, 2), 3)
    def test_zero(self):
        self.assertEqual(add(0, 0), 0)
    DECORATOR
    def test_words(self):
        self.assertEqual(size(WORDS), 14, WORDS.upper())
"""
SKIPS = "@unittest.skipUnless(WORDS, 'generate them first')"


def translated(tmp_path, decorator, code):
    sources = {f"locale/{language}/app.po": "" for language in ("de", "fr")}
    tests = TESTS.replace("DECORATOR", decorator)
    project = Project(tmp_path / "p", {"calc.py": CALC, "test_calc.py": tests, ".gitignore": "*.mo\n", **sources})
    for source in sources:
        project.write(source.replace(".po", ".mo"), "bonjour")
    project.script({"implementer": [{"reply": "done", "files": {"calc.py": code}}]})
    project.recipe([node("implementer")], contract={"expected_artifact": "patch", "success_verifiers": ["test"]})
    return project


@pytest.mark.parametrize("decorator", [SKIPS, pytest.param("", marks=pytest.mark.heavy)])
def test_harm_that_missing_data_would_hide_is_not_proven(tmp_path, decorator):
    project = translated(tmp_path, decorator, HARMFUL)
    ran = project.run()
    assert ran.verdict == "UNVERIFIED", ran
    assert "test_words" in ran.cause["detail"] and 'copy: ["locale/**/*.mo"]' in ran.cause["detail"]
    assert not [file for file in project.home.rglob("*") if file.is_file() and b"bonjour" in file.read_bytes().lower()]
    project.write(".mini-ork/config/project.yaml", 'copy: ["locale/**/*.mo"]\n')
    assert project.run().verdict == "REFUTED"


def test_a_test_that_is_skipped_for_another_reason_stops_nothing(tmp_path):
    assert translated(tmp_path, "@unittest.skip('some day')", MENDED).run().verdict == "PROVEN"


def test_doctor_names_the_files_and_init_lists_them(tmp_path):
    project = translated(tmp_path, SKIPS, MENDED)

    def diagnosis():
        checks = json.loads(project.cli("doctor", "--offline", "--json").stdout)["checks"]
        return next(check for check in checks if check["name"] == "test")

    assert (found := diagnosis())["status"] == "failed" and "locale/**/*.mo" in found["fix"]
    project.cli("init")
    assert "passes 2" in diagnosis()["detail"]


def test_only_plain_small_data_inside_tracked_folders_is_lent(tmp_path):
    project = Project(tmp_path / "p", {"src/a.py": ""})
    project.write(".git/info/exclude", "*\n")
    kept = [".env", "tls.pem", "credentials.json", "api_key.txt", "local.yaml", "b.py", "c.so", "x.log", "dist/t.json"]
    kept += ["__pycache__/a.pyc", "node_modules/p/a.json", "data/.aws/config", "p.egg-info/PKG-INFO"]
    for name in (*(f"src/{name}" for name in (*kept, "table.bin", "data/rows.csv")), "top.json", "out/top.json"):
        project.write(name, "x")
    project.write("src/large.bin", "x" * 2**21)
    (project.path / "src/link.txt").symlink_to(".env")
    assert ignored_data(project.path) == ["src/data/rows.csv", "src/table.bin"]
    assert ignored_data(project.path, ["src/data"]) == ["src/table.bin"]
