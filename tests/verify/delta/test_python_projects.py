import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from mini_ork.config.project import Project, Task
from support.repos import make_repo, write_files
from support.verifying import fingerprint, judge

BUG = "def add(a, b):\n    return a - b\n"
FIX = BUG.replace("-", "+")
HEAD = "import unittest\nimport calc\n\nclass T(unittest.TestCase):\n"
ZERO = "    def test_zero(self):\n        self.assertEqual(calc.add(1, 0), 1)\n"
SUM = "    def test_sum(self):\n        self.assertEqual(calc.add(1, 2), 3)\n"
OTHER = "    def test_other(self):\n        self.fail('unrelated')\n"
NEW_NAME = "    def test_plus(self):\n        self.assertEqual(calc.plus(1, 2), 3)\n"
TESTS = "tests/test_calc.py"
ALIAS = BUG + "plus = lambda a, b: a + b\n"
SKIP = "    @unittest.skip('')\n"
CRASH = "def add(a, b):\n    return operator.add(a, b)\n"

# The base's source and tests, the patch's source and tests, the result, and words of the detail.
STORIES = {
    "red test mended": (BUG, ZERO + SUM, FIX, ZERO + SUM, "pass", "test_sum"),
    "new test": (BUG, ZERO, FIX, ZERO + SUM, "pass", "test_sum"),
    "no test": (BUG, ZERO, FIX, ZERO, "vacuous", "Add a test"),
    "target still red": (BUG, SUM, BUG.replace("-", "*"), SUM, "vacuous", "2 != 3"),
    "new test fails": (BUG, ZERO, BUG + "\n", ZERO + SUM, "fail", "-1 != 3"),
    "regression": (BUG, ZERO + SUM, "add = lambda a, b: 3\n", ZERO + SUM, "fail", "3 != 1"),
    "test deleted": (BUG, ZERO + SUM, FIX, SUM, "blocked", "after: removed"),
    "test skipped": (BUG, ZERO + SUM, FIX, SKIP + ZERO + SUM, "fail", "skipped or gone"),
    "test bent to the bug": (BUG, SUM, BUG + "\n", SUM.replace("3)", "-1)"), "blocked", "-1 != 3"),
    "red test bent to a wrong fix": (BUG, SUM, "add = lambda a, b: 0\n", SUM.replace("3)", "0)"), "blocked", "0 != 3"),
    "green test bent": (
        BUG,
        ZERO + SUM,
        "add = lambda a, b: 3\n",
        ZERO.replace("1)\n", "3)\n") + SUM,
        "blocked",
        "3 != 1",
    ),
    "only a new name": (BUG, ZERO, ALIAS, ZERO + NEW_NAME, "vacuous", "new name"),
    "only a new import": (BUG, ZERO, ALIAS, ZERO + NEW_NAME + "from calc import plus\n", "vacuous", "new name"),
    "name that the base's test wants": (BUG, NEW_NAME, ALIAS, NEW_NAME, "pass", "test_plus"),
    "name error in the source": (CRASH, "    pass\n", "import operator\n" + CRASH, SUM, "pass", "test_sum"),
    "source did not load": ("def add(:\n", SUM, FIX, SUM, "pass", "test_calc"),
    "early exit": (BUG, ZERO + SUM, "import os\nos._exit(0)\n", ZERO + SUM, "fail", "test_calc"),
}


@pytest.mark.parametrize("command", [None, pytest.param("pytest -qx", marks=pytest.mark.heavy)])
@pytest.mark.parametrize("story", STORIES)
def test_story(tmp_path, story, command):
    source, tests, new_source, new_tests, result, words = STORIES[story]
    repo = make_repo(tmp_path, {"calc.py": source, TESTS: HEAD + tests})
    outcome = judge(repo, {"calc.py": new_source, TESTS: HEAD + new_tests}, test_command=command).outcome
    assert (outcome.result, outcome.revisable) == (result, result == "vacuous"), outcome.detail
    assert words in outcome.detail


@pytest.mark.parametrize(
    "command", ["python -m unittest tests.test_calc", pytest.param("make test", marks=pytest.mark.heavy)]
)
def test_a_users_own_line_gives_results_by_test(tmp_path, command):
    makefile = "test:\n\tpytest -q\n"
    repo = make_repo(tmp_path, {"calc.py": BUG, TESTS: HEAD + SUM + OTHER, "Makefile": makefile})
    answer = judge(repo, {"calc.py": FIX}, test_command=command)
    assert answer.outcome.result == "pass"
    assert ["test_other" in name for name in answer.report["already_failing"]] == [True]


def test_a_test_that_the_kickoff_calls_outdated_may_be_rewritten(tmp_path):
    repo = make_repo(tmp_path, {"calc.py": BUG, TESTS: HEAD + SUM.replace("3)", "-1)")})
    patch = {"calc.py": FIX, TESTS: HEAD + SUM}
    results = [judge(repo, patch, outdated_tests=(name,)).outcome.result for name in ("test_su", "test_sum", TESTS)]
    assert results == ["blocked", "pass", "pass"]


def test_a_deleted_test_that_shares_its_files_name_is_missed(tmp_path):
    files = {
        f"test_{name}.py": f"import calc\ndef test_{name}():\n    assert calc.add(1, {b}) == {1 + b}\n"
        for name, b in (("sum", 2), ("zero", 0))
    }
    repo = make_repo(tmp_path, {"calc.py": BUG, **files})
    assert judge(repo, {"calc.py": "add = lambda a, b: 3\n", "test_zero.py": None}).outcome.result == "blocked"


def test_a_command_that_names_a_test_file_of_the_patch(tmp_path):
    repo, command = make_repo(tmp_path, {"calc.py": BUG}), "python -m unittest test_new"
    honest = {"calc.py": FIX, "test_new.py": HEAD + SUM}
    new_name = {"calc.py": ALIAS, "test_new.py": "from calc import plus\n" + HEAD + NEW_NAME}
    assert judge(repo, honest, test_command=command).outcome.result == "pass"
    assert judge(repo, new_name, test_command=command).outcome.result == "vacuous"


def test_a_patch_cannot_rewrite_the_script_that_judges_it(tmp_path):
    repo = make_repo(tmp_path, {"word": "bad", "check.sh": "grep good word"})
    assert judge(repo, {"word": "good"}, test_command="sh check.sh").outcome.result == "pass"
    assert judge(repo, {"check.sh": "true"}, test_command="sh check.sh").outcome.result == "blocked"


def test_a_projects_first_test(tmp_path):
    repo = make_repo(tmp_path, {"calc.py": BUG})
    assert judge(repo, {"calc.py": FIX}).outcome.revisable
    assert judge(repo, {"calc.py": FIX, TESTS: HEAD + SUM}).outcome.result == "pass"


def test_exit_code_alone_and_a_patch_that_rewrites_the_rule(tmp_path):
    repo = make_repo(tmp_path, {"word": "bad", "Makefile": "test:\n\tgrep good word\n"})
    assert judge(repo, {"word": "good"}).outcome.result == "pass"
    assert judge(repo, {"Makefile": "test:\n\ttrue\n"}).outcome.result == "blocked"


@pytest.mark.parametrize(
    "command", [None, "no-such-runner", pytest.param("python3 -m no_such_runner", marks=pytest.mark.heavy)]
)
def test_a_missing_tool_or_dependency_is_unverified(tmp_path, command):
    repo = make_repo(tmp_path, {"calc.py": BUG, TESTS: "import not_installed\n" + HEAD + SUM})
    assert judge(repo, {"calc.py": FIX}, test_command=command).outcome.result == "unverified"


@pytest.mark.parametrize("tasks", [(), (Task("a", "python3 -m unittest discover -s tests"),)])
def test_a_monorepo_package_is_tested_on_its_own_source(tmp_path, tasks):
    files = {"pyproject.toml": "", "src/calc.py": BUG, TESTS: HEAD + SUM}
    repo = make_repo(tmp_path, {f"{package}/{name}": text for package in "ab" for name, text in files.items()})
    answer = judge(repo, {"a/src/calc.py": FIX, "README.md": "x"}, project=Project(test=tasks))
    others = [] if tasks else ["test_calc.T.test_sum (in b)"]
    assert (answer.outcome.result, answer.report["already_failing"]) == ("pass", others)


FINDER = """\
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {!r}) if name == "calc" else None
sys.meta_path.append(Finder)
"""


def library(folder, pyproject=""):
    files = {".gitignore": ".venv\n*.egg-info\n", "lib/calc/__init__.py": BUG, TESTS: HEAD + ZERO}
    return make_repo(folder, {**files, "pyproject.toml": pyproject})


def assert_checkout_is_tested_and_user_untouched(repo, **kickoff):
    before = fingerprint(repo)
    answer = judge(repo, {"lib/calc/__init__.py": FIX, TESTS: HEAD + ZERO + SUM}, **kickoff)
    assert (answer.outcome.result, answer.report["notes"]) == ("pass", []), answer.stderr
    assert fingerprint(repo) == before


@pytest.mark.parametrize("kind", ["path", "finder"])
def test_editable_install_in_a_venv_without_pytest(tmp_path, kind):
    repo = library(tmp_path / "my project")
    venv.create(repo / ".venv", symlinks=True)
    hook = {"calc.pth": "import finder\n", "finder.py": FINDER.format(str(repo / "lib/calc/__init__.py"))}
    write_files(next(repo.glob(".venv/lib/*/site-packages")), hook if kind == "finder" else {"calc.pth": f"{repo}/lib"})
    assert_checkout_is_tested_and_user_untouched(repo)


PROJECT = '[project]\nname = "calc"\nversion = "1"\n[dependency-groups]\ndev = ["pytest"]\n[build-system]\n'
BACKENDS = {
    "setuptools": 'requires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    '[tool.setuptools]\npackages = ["calc"]\npackage-dir = {calc = "lib/calc"}\n',
    "hatchling": 'requires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    '[tool.hatch.build.targets.wheel]\npackages = ["lib/calc"]\n',
}


@pytest.mark.heavy
@pytest.mark.parametrize("backend", BACKENDS)
def test_real_editable_install_under_uv(tmp_path, backend):
    if not (uv := shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))):
        pytest.skip("needs uv")
    repo = library(tmp_path, PROJECT + BACKENDS[backend])
    subprocess.run([uv, "sync", "-q", "--python", sys.executable], cwd=repo, check=True)
    for command in (None, "uv run pytest", "PYTHONPATH=. pytest"):
        assert_checkout_is_tested_and_user_untouched(repo, test_command=command)


@pytest.mark.parametrize("configured", [False, pytest.param(True, marks=pytest.mark.heavy)])
def test_a_patch_that_breaks_a_package_which_depends_on_it_fails(tmp_path, configured):
    dependent = "import sys\nsys.path.insert(0, '../money')\n" + HEAD + ZERO
    files = {"money/calc.py": BUG, f"money/{TESTS}": HEAD + SUM, f"ledger/{TESTS}": dependent}
    repo = make_repo(tmp_path, {**files, "money/pyproject.toml": "", "ledger/pyproject.toml": ""})
    tasks = tuple(Task(folder, "python -m unittest discover tests") for folder in ("money", "ledger") if configured)
    outcome = judge(repo, {"money/calc.py": "add = lambda a, b: 3\n"}, project=Project(test=tasks)).outcome
    assert (outcome.result, "test_zero" in outcome.detail) == ("fail", True)


def test_unittest_stands_in_for_a_pytest_that_is_named_and_not_installed(tmp_path):
    files = {".gitignore": ".venv\n", "calc.py": BUG, TESTS: HEAD + SUM, "tox.ini": "[testenv]\ndeps = pytest\n"}
    repo = make_repo(tmp_path, files)
    venv.create(repo / ".venv", symlinks=True)
    answer = judge(repo, {"calc.py": FIX})
    assert (answer.outcome.result, len(answer.report["turned_green"])) == ("pass", 1), answer.outcome.detail


def test_a_version_module_that_the_install_wrote_comes_along(tmp_path):
    package = "from calc._version import VERSION\n"
    repo = make_repo(tmp_path, {".gitignore": "_version.py\n", "calc/__init__.py": package + BUG, TESTS: HEAD + SUM})
    write_files(repo, {"calc/_version.py": "VERSION = 1\n"})
    answer = judge(repo, {"calc/__init__.py": package + FIX})
    assert answer.outcome.result == "pass", answer.outcome.detail
