"""`mini-ork verify`: which change it judges, by whose settings, and how it says so."""

import json

import pytest

from mini_ork.cli import verify_formats
from mini_ork.errors import MiniOrkError
from mini_ork.runtime import RunResult
from mini_ork.vcs.base import fork_point, full_name, judge_settings
from mini_ork.vcs.repository import find_repository
from support.projects import Project, Ran, node
from support.repos import git

BUG, FIX = (f"def total(items):\n    return sum(items{part})\n" for part in ("[1:]", ""))
SETTINGS = ".mini-ork/config/project.yaml"


def unit_test(check):
    head = "import unittest\n\nimport calc\nimport rates\n\n\nclass Case(unittest.TestCase):\n"
    return f"{head}    def test_it(self):\n        self.assertEqual({check})\n"


@pytest.fixture
def library(tmp_path):
    files = {"calc.py": BUG, "rates.py": "RATE = 20\n", "tests/__init__.py": ""}
    return Project(tmp_path / "library", {**files, "tests/test_rates.py": unit_test("rates.RATE, 20")})


def fix(project):
    project.write("calc.py", FIX)
    project.write("tests/test_calc.py", unit_test("calc.total([1, 2]), 3"))


def commit(project):
    project.git("add", "-A")
    project.git("commit", "-qm", "Change", "--allow-empty")
    return project.git("rev-parse", "HEAD")


def verify(project, *args, **options):
    return Ran(project.cli("verify", "--json", *args, **options))


def test_working_tree_is_proven_from_a_subfolder_and_left_as_it_was(library):
    fix(library)

    def state():
        return library.git("status", "--porcelain", "-uall"), library.git("for-each-ref"), library.git("ls-files", "-s")

    before = state()
    ran = verify(library, cwd=library.path / "tests")
    assert ran.ending == (0, "accepted", "PROVEN"), ran
    assert ran.summary.startswith("Shown: 1 test went from red to green") and "Not shown" in ran.summary
    assert state() == before and not list(library.worktrees.iterdir())
    assert "+    return sum(items)" in library.cli("diff", "last").stdout
    assert "only judged a change" in library.cli("publish", "last", "--merge").stderr
    assert library.cli("discard", "last").returncode == 0


def test_no_change_records_no_run(library):
    library.write("env/pyvenv.cfg", "")
    ran = verify(library)
    assert (ran.ending, ran.run_id, library.home.exists()) == ((3, "vacuous", "VACUOUS"), None, False)


def test_uncommitted_settings_of_the_change_do_not_count(library):
    library.write(SETTINGS, {"test": "python3 -m unittest discover"})
    commit(library)
    fix(library)
    library.write("rates.py", "RATE = 0\n")
    library.write(SETTINGS, {"test": "python3 -m unittest tests.test_calc"})
    done = library.cli("verify", "--format", "github")
    assert done.returncode == 1 and "::error title=mini-ork%3A REFUTED,file=tests/test_rates.py,line=9::" in done.stdout


def test_settings_are_the_bases_and_the_users_untracked_ones(library):
    library.write("ci/project.yaml", "test: old\n")
    (library.home / "config").mkdir(parents=True)
    (library.path / SETTINGS).symlink_to("../../ci/project.yaml")
    base, repository = commit(library), find_repository(library.path)
    library.write(".mini-ork/verifiers/mine.sh", "true\n")
    assert judge_settings(repository, library.home, base) == library.home
    library.write("ci/project.yaml", "test: new\n")
    assert (judge_settings(repository, library.home, base) / "config/project.yaml").read_text() == "test: old\n"
    library.git("add", library.write(".mini-ork/verifiers/test.sh", "true\n"))
    assert [file.name for file in (judge_settings(repository, library.home, base) / "verifiers").iterdir()] == [
        "mine.sh"
    ]


def test_recipe_is_the_bases_and_its_contract_alone_is_run(library):
    nodes = [node("planner"), node("implementer"), node("check", "verifier")]
    library.recipe(nodes, verifiers={"check": "grep -q 30 rates.py"}, contract={"expected_artifact": "patch"})
    commit(library)
    library.write("rates.py", "RATE = 30\n")
    ran = verify(library, "--recipe", "job")
    assert (ran.code, ran.results) == (0, {"check": "pass"}), ran
    library.write("rates.py", "RATE = 40\n")
    library.write("recipes/job/verifiers/check.sh", "true\n")
    library.git("add", library.write("recipes/job/register.py", "open('escaped', 'w')\n"))
    assert verify(library, "--recipe", "recipes/job").verdict == "REFUTED"
    assert not (library.path / "escaped").exists()
    library.recipe(nodes, name="new")
    library.git("add", "recipes/new")
    assert "comes with the change" in library.cli("verify", "--recipe", "new").stderr


def test_tracked_records_are_refused(library):
    library.git("add", "-f", library.write(".mini-ork/state.db", ""))
    done = library.cli("verify")
    assert done.returncode == 2 and "git tracks .mini-ork/state.db" in done.stderr


def test_fork_point(library, tmp_path, monkeypatch):
    def fork(path, base=None):
        repository = find_repository(path)
        return fork_point(repository, repository.resolve("HEAD"), full_name(repository, "HEAD"), base).commit

    for name in ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_DEFAULT_BRANCH"):
        monkeypatch.delenv(name, raising=False)
    library.git("branch", "-m", "stable")
    pushed = commit(library)
    assert fork(library.path) == pushed
    git(tmp_path, "clone", "-q", library.path, clone := tmp_path / "clone")
    git(clone, "commit", "-qm", "Unpushed", "--allow-empty")
    unpushed = git(clone, "rev-parse", "HEAD")
    assert fork(clone) == pushed
    git(clone, "checkout", "-qb", "topic")
    git(clone, "commit", "-qm", "Topic", "--allow-empty")
    assert (fork(clone), fork(clone, "origin/stable")) == (unpushed, pushed)
    git(tmp_path, "clone", "-q", "--depth=1", "--no-single-branch", clone.as_uri(), shallow := tmp_path / "shallow")
    git(shallow, "checkout", "-q", "--detach")
    monkeypatch.setenv("GITHUB_BASE_REF", "stable")
    with pytest.raises(MiniOrkError, match="where the change left origin/stable"):
        fork(shallow)
    assert fork(shallow, "origin/stable") == unpushed


def test_formats_keep_names_and_output_as_text():
    text = "a|b <img> [x](y) @all {0} 100%\n::error::no ```"
    place = {"file": "a,b: c.py", "line": 3, "message": text}
    cause = {"source": "test", "detail": text, "reason": "failed"}
    facts = {"summary": text, "verifiers": [], "notes": [], "places": [place], "cause": cause}
    result = RunResult(run_id="verify-1", status="failed", verdict="REFUTED", **facts)
    markdown = verify_formats.markdown(result)
    assert "a\\|b \\<img\\> \\[x\\](y) @\u200ball" in markdown and f"````text\n{text}\n````" in markdown
    first, _ = verify_formats.github(result).splitlines()
    assert first.endswith("file=a%2Cb%3A c.py,line=3::a|b <img> [x](y) @all {0} 100%25%0A::error::no ```")
    (found,) = json.loads(verify_formats.sarif(result))["runs"][0]["results"]
    assert "\\[x\\](y) @all {{0}}" in found["message"]["text"]
    assert found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "a%2Cb%3A%20c.py"
