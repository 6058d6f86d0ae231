"""`certify` on real fixes between adjacent PyPI releases. See the verdicts with `pytest -m heavy -s`.

The reproductions are model-written. A release holds more than its fix, and its suite may need tools that are not
installed, so no verdict is demanded of a fix: only what any sound oracle must answer is asserted.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

import pytest

from support.projects import MINI_ORK
from support.repos import git

pytestmark = pytest.mark.heavy
EXIT_CODES = {"PROVEN": 0, "REFUTED": 1, "UNVERIFIED": 3}


class Fix(NamedTuple):
    library: str
    old: str
    new: str
    imports: str
    claim: str


FIXES = [
    Fix("inflection", "0.3.0", "0.3.1", "from inflection import pluralize", 'pluralize("human") == "humans"'),
    Fix("humanize", "4.12.0", "4.12.1", "from humanize import naturalsize", 'naturalsize(512.0) == "512 Bytes"'),
    # Variation selector 16 makes a narrow emoji wide.
    Fix("wcwidth", "0.2.9", "0.2.10", "from wcwidth import wcswidth", r'wcswidth("\u2764\ufe0f") == 2'),
    # A file that no pattern matches gave None.
    Fix(
        "pathspec",
        "0.12.0",
        "0.12.1",
        "from pathspec import PathSpec",
        'PathSpec.from_lines("gitwildmatch", ["*.log"]).match_file("notes.txt") is False',
    ),
    Fix(
        "parse",
        "1.20.1",
        "1.20.2",
        "from parse import parse",
        'parse("id={user-id}", "id=ab7").named == {"user-id": "ab7"}',
    ),
]


class History(NamedTuple):
    fix: Fix
    repo: Path  # A commit for each release, tagged with its version.
    test: Path

    def reproduction_exit(self, version):
        git(self.repo, "checkout", "-q", version)
        env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(self.repo / "src"), str(self.repo)])}
        command = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", self.test]
        return subprocess.run(command, cwd=self.test.parent, env=env, capture_output=True).returncode

    def certify(self, base, head):
        git(self.repo, "checkout", "-q", head)
        command = [*MINI_ORK, "certify", "--base", base, "--head", head, "--test", self.test, "--json"]
        done = subprocess.run(command, cwd=self.repo, capture_output=True, text=True, timeout=900)
        assert done.stdout.startswith("{"), done.stderr
        answer = json.loads(done.stdout)
        print(f"\n{self.fix.library} {base} to {head}: {answer['verdict']}\n    {json.dumps(answer['stages'])[:2000]}")
        assert done.returncode == EXIT_CODES[answer["verdict"]]
        return answer


def fetch(library, version, folder):
    download = ["download", "--no-deps", "--no-binary", library, "--dest", folder, f"{library}=={version}"]
    done = subprocess.run([sys.executable, "-m", "pip", *download], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with tarfile.open(folder / f"{library}-{version}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / f"{library}-{version}"


@pytest.fixture(scope="module", params=FIXES, ids=lambda fix: fix.library)
def history(request, tmp_path_factory):
    fix, folder = request.param, tmp_path_factory.mktemp("releases")
    repo, test = folder / "repository", folder / "test_reported.py"
    git(folder, "init", "-q", "-b", "main", repo)
    for version in (fix.old, fix.new):
        git(repo, "rm", "-rq", "--ignore-unmatch", ".")
        shutil.copytree(fetch(fix.library, version, folder), repo, dirs_exist_ok=True)
        git(repo, "add", "--all", "--force")  # An sdist ships generated modules that its .gitignore names.
        git(repo, "commit", "-qm", f"Release {version}")
        git(repo, "tag", version)
    test.write_text(f"{fix.imports}\n\n\ndef test_reported():\n    assert {fix.claim}\n")
    return History(fix, repo, test)


def test_the_reproduction_is_red_on_the_old_release_and_green_on_the_new(history):
    assert history.reproduction_exit(history.fix.old) == pytest.ExitCode.TESTS_FAILED
    assert history.reproduction_exit(history.fix.new) == pytest.ExitCode.OK


def test_a_real_fix_gets_a_certificate_that_agrees_with_its_verdict(history):
    answer = history.certify(history.fix.old, history.fix.new)
    assert (history.repo / answer["certificate"]).exists()
    assert answer["levels"]["applies"]["status"] != "REFUTED"
    if answer["verdict"] == "PROVEN":
        assert answer["levels"]["target"]["status"] == "PROVEN"


def test_undoing_a_real_fix_is_never_proven(history):
    assert history.certify(history.fix.new, history.fix.old)["verdict"] != "PROVEN"
