"""What a verdict costs beside one plain run of the suite, and what it is on real fixes. Nothing is cached.

Usage: python tests/benchmarks/bench_judge.py [--code-fix] [--planted] [--only TEXT] [CASES.json]

Without a file it measures two generated projects. CASES.json lists real fixes in prepared checkouts, each with "repo",
"base", "head", "message" and "plain" (the shell line that runs the suite), and for --planted a commit "planted" that
adds a regression to the fix. The checkouts must be clean: each case is checked out in its own, which is then put back.
"""

import argparse
import ctypes
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

from harness import Cost, Table, tool

PLAN = {"objective": "Fix it.", "steps": [{"id": "fix", "description": "Fix it."}], "files": [], "risks": []}
ENDINGS = {0: "PROVEN", 1: "REFUTED", 4: "asks"}
COUNTING = """\
def note(word):
    with open({log!r}, "a") as log:
        log.write(word + "\\n")
def pytest_configure():
    note("start")
def pytest_runtest_call():
    note("test")
"""
SPIN = """\
import time
def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
"""
_SUBREAPER = 36


def run(argv, cwd, env=None):
    """The process and its cost. This process adopts orphans, so that sandboxed commands count too."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    wall = time.perf_counter() - began
    with suppress(ChildProcessError):
        while os.wait():
            pass
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return done, Cost(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, 0)


def git(repo, *args):
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@localhost")
    return subprocess.run(["git", "-C", repo, *identity, *args], check=True, capture_output=True, text=True).stdout


@contextmanager
def checked_out(repo, commit):
    branch = git(repo, "branch", "--show-current").strip()
    git(repo, "checkout", "-q", "--detach", commit)
    try:
        yield
    finally:
        git(repo, "checkout", "-qf", branch)


def judge(case, head, code_fix, settings=None):
    """The ending, the result and the cost of `verify`, or of code-fix with a model that writes the commit's files."""
    repo, base = case["repo"], case["base"]
    with tempfile.TemporaryDirectory() as folder, checked_out(repo, base if code_fix else head):
        (config := Path(folder, "home/config")).mkdir(parents=True)
        places = {"MINI_ORK_HOME": str(config.parent), "XDG_STATE_HOME": f"{folder}/state"}
        files = {"project.yaml": settings or {}}
        words = ["verify", "--base", base, "--head", head]
        if code_fix:
            paths = git(repo, "diff", "--name-only", "--diff-filter=d", "--no-renames", base, head).splitlines()
            patch = {"reply": "Fixed.", "files": {path: git(repo, "show", f"{head}:{path}") for path in paths}}
            review = {"reply": {"verdict": "approve", "findings": []}}
            replies = {"planner": [{"reply": PLAN}], "implementer": [patch], "reviewer": [review], "*": "Nothing."}
            files["replies.json"] = {"replies": replies}
            files["providers.yaml"] = {"providers": {"script": {"kind": "scripted", "script": "replies.json"}}}
            files["agents.yaml"] = {"default_lane": "script"}
            words = ["run", "code-fix", "-m", case["message"]]
        for name, content in files.items():
            (config / name).write_text(json.dumps(content))
        done, cost = run([tool("mini-ork"), *words, "--json"], repo, {**os.environ, **places})
        result = json.loads(done.stdout or "{}")
        if code_fix and result:
            run([tool("mini-ork"), "discard", "last", "--yes"], repo, {**os.environ, **places})
    cause = result.get("cause") or {"detail": done.stderr if done.returncode else ""}
    crashed = not result or cause.get("reason") == "internal_error"
    return "CRASH" if crashed else ENDINGS.get(done.returncode, result["verdict"]), cause.get("detail", ""), cost


def generated(folder, seconds, conftest=""):
    """A project of 1,000 tests in 50 files that take `seconds` together, and a fix that adds one more."""
    files = {"pyproject.toml": "[tool.pytest.ini_options]\n", ".gitignore": "__pycache__\n", "conftest.py": conftest}
    for part in range(50):
        files[f"part{part}.py"] = "def fee(total):\n    return 0 if total > 50 else 5\n"
        body = f"():\n    spin({seconds / 1000})\n    assert fee(10) == 5\n"
        tests = "".join(f"def test_{number}{body}" for number in range(20))
        files[f"tests/test_part{part}.py"] = f"from part{part} import fee\n{SPIN}{tests}"
    edge = "def test_edge():\n    assert fee(50) == 0\n"
    fix = {"part7.py": files["part7.py"].replace(">", ">="), "tests/test_part7.py": files["tests/test_part7.py"] + edge}
    (folder / "tests").mkdir(parents=True)
    git(folder, "init", "-qb", "main")
    for texts in (files, fix):
        for name, text in texts.items():
            (folder / name).write_text(text)
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", "Work")
    base, head = git(folder, "rev-parse", "HEAD^", "HEAD").split()
    return {"repo": folder, "base": base, "head": head, "message": "An order of exactly 50 is charged a fee"}


def measure_generated(code_fix):
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    table, folder = Table(theirs="a plain run"), Path(tempfile.mkdtemp()).resolve()
    (log := folder / "counts/log").parent.mkdir()
    case = generated(folder / "counted", 0, COUNTING.format(log=str(log)))
    ending, detail, _ = judge(case, case["head"], code_fix, {"sandbox": {"write": [str(log.parent)]}})
    assert ending == "PROVEN", detail
    counts = Counter(log.read_text().split())
    table.limit("1,000 tests in 50 files: executions", counts["test"], "tests", 1301)
    table.limit("1,000 tests in 50 files: the runner", counts["start"], "starts", 7)
    case = generated(folder / "slow", 19)
    plain = run(["python3", "-m", "pytest"], case["repo"])[1]
    ending, detail, cost = judge(case, case["head"], code_fix)
    assert ending == "PROVEN", detail
    table.ratio("a suite of 20 s", cost, plain, 1.3)
    shutil.rmtree(folder)
    table.finish()


def measure_real(cases, code_fix, planted, timed):
    print("| repository | commit | ending | CPU, s | over a plain run | cause |\n" + "|---" * 6 + "|")
    endings, ratios = Counter(), []
    for case in cases:
        head = case["planted" if planted else "head"]
        ending, detail, cost = judge(case, head, code_fix)
        if timed:
            with checked_out(case["repo"], head):
                ratios.append(cost.cpu / run(["bash", "-c", case["plain"]], case["repo"])[1].cpu)
        endings["leaves old tests alone" if case.get("leaves_old_tests", True) else "changes old tests", ending] += 1
        cells = [Path(case["repo"]).name, head[:12], ending, f"{cost.cpu:.1f}", f"{ratios[-1]:.1f}" if timed else ""]
        print(f"| {' | '.join(cells)} | {' '.join(detail.split())[:200]} |", flush=True)
    print("", *(f"{kind}: {ending} {count}" for (kind, ending), count in sorted(endings.items())), sep="\n")
    if ratios:
        print(f"median CPU over a plain run: {median(ratios):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="?", type=Path)
    parser.add_argument("--code-fix", action="store_true", help="through `run code-fix` instead of `verify`")
    parser.add_argument("--planted", action="store_true", help="judge the commits with a regression")
    parser.add_argument("--untimed", action="store_true", help="make no plain run to compare with")
    parser.add_argument("--only", action="append", help="the cases whose repository or commit holds this text")
    given = parser.parse_args()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SUBREAPER, 1, 0, 0, 0)
    if not given.cases:
        measure_generated(given.code_fix)
    cases = json.loads(given.cases.read_text())
    chosen = [case for case in cases if any(text in case["repo"] + case["head"] for text in given.only or [""])]
    measure_real(chosen, given.code_fix, given.planted, not given.untimed)


if __name__ == "__main__":
    main()
