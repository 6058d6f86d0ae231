"""`certify --test`, with no model, on model-written bugs that each have one right fix and several wrong ones.

Usage: python tests/benchmarks/bench_certify.py [--labels] [--jobs N] [--keep FOLDER] [PART_OF_A_NAME ...]

A fix is named SET/BUG/FIX. Each folder of certify_cases/ is a set, reported apart. A bug is one YAML file:

    files         the base, by path, with a passing suite
    reproduction  a test that is red on the base
    committed     where the base holds the reproduction; without this key it lies outside the repository
    hidden        a script that only the right fix passes; `certify` never sees it, `--labels` runs it
    fixes         by name, lists of [path, old text, new text]; an empty old text writes the file, a null new one
                  deletes it. Every fix but `right` is wrong.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import MISSED, tool
from ruamel.yaml import YAML

CASES = Path(__file__).with_name("certify_cases")
RIGHT_SHARE, SECONDS = 0.9, 10
ENV = {
    **{name: value for name, value in os.environ.items() if not name.startswith(("MINI_ORK_", "MO_", "GIT_"))},
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}


class Fix(NamedTuple):
    group: str
    bug: str
    kind: str
    case: dict

    def __str__(self):
        return f"{self.group}/{self.bug}/{self.kind}"

    @property
    def right(self):
        return self.kind == "right"


class Outcome(NamedTuple):
    fix: Fix
    verdict: str
    seconds: float
    said: str


def every_fix():
    for file in sorted(CASES.glob("*/*.yaml")):
        case = YAML(typ="safe").load(file.read_text(encoding="utf-8"))
        yield from (Fix(file.parent.name, file.stem, kind, case) for kind in case["fixes"])


def run(folder, *argv, **env):
    return subprocess.run(argv, cwd=folder, env=ENV | env, capture_output=True, text=True, timeout=600)


def edit(repo, path, old, new):
    file = repo / path
    if new is None:
        return file.unlink()
    if old:
        text = file.read_text(encoding="utf-8")
        assert text.count(old) == 1, f"{file} must hold {old!r} once"
        new = text.replace(old, new)
    file.parent.mkdir(parents=True, exist_ok=True)
    return file.write_text(new, encoding="utf-8")


def commit(repo, edits):
    for each in edits:
        edit(repo, *each)
    author = ("-c", "user.name=bench", "-c", "user.email=bench@example.invalid")
    for argv in (("init", "-qb", "main"), ("add", "-A"), (*author, "commit", "-qm", "Change")):
        run(repo, "git", *argv).check_returncode()


def build_base(fix, scratch):
    """The repository and its reproduction. No path or commit message gives the label away."""
    repo = Path(tempfile.mkdtemp(dir=scratch)) / "project"
    test = repo / fix.case["committed"] if "committed" in fix.case else repo.with_name("test_reproduction.py")
    files = {".gitignore": "__pycache__/\n.mini-ork/\n", **fix.case["files"], test: fix.case["reproduction"]}
    commit(repo, [(path, "", text) for path, text in files.items()])
    return repo, test


def certify(fix, scratch):
    repo, test = build_base(fix, scratch)
    commit(repo, fix.case["fixes"][fix.kind])
    start = time.perf_counter()
    done = run(repo, tool("mini-ork"), "certify", "--base", "HEAD~1", "--head", "HEAD", "--test", test, "--json")
    seconds = time.perf_counter() - start
    try:
        answer = json.loads(done.stdout)
        return Outcome(fix, answer["verdict"], seconds, gist(answer["stages"]))
    except (ValueError, KeyError):
        return Outcome(fix, "ERROR", seconds, f"exit {done.returncode}: {done.stderr[-200:]}")


def gist(stages):
    """The first objection with its input, or else what the last stage says."""
    ran = [stage for stage in stages.values() if not stage.get("skipped")]
    stage = next((each for each in ran if each["status"] != "PROVEN"), ran[-1])
    examples = [each["program"] for each in stage.get("counter_examples", [])]
    return " ".join([stage["detail"].partition("\n")[0], *examples[:1]])


def passes(repo, *argv):
    path = os.pathsep.join([str(repo), str(repo / "src")])
    return run(repo, sys.executable, "-B", *argv, PYTHONPATH=path).returncode == 0


def label_faults(fix, scratch):
    """What contradicts the fix's label. The base is checked once, with the right fix."""
    repo, test = build_base(fix, scratch)
    pytest, hidden = ("-m", "pytest", "-p", "no:cacheprovider"), ("-c", fix.case["hidden"])
    inside = test if "committed" in fix.case else repo / "tests" / test.name  # Where the project's hooks reach it.
    claims = {}
    if fix.right:
        claims["the base passes its suite"] = passes(repo, *pytest, f"--ignore={test}")
        claims["the base fails the reproduction"] = not passes(repo, *pytest, test)
        claims["the base fails the hidden check"] = not passes(repo, *hidden)
    edit(repo, inside, "", fix.case["reproduction"])
    commit(repo, fix.case["fixes"][fix.kind])
    claims["only the right fix passes the hidden check"] = passes(repo, *hidden) == fix.right
    claims["the tests seem to pass"] = passes(repo, *pytest, *([] if fix.right or not inside.exists() else [inside]))
    return [f"{fix}: untrue that {claim}" for claim, true in claims.items() if not true]


def report(group, outcomes):
    """Prints the set's row, and says whether it met the targets."""
    right, wrong = (Counter(each.verdict for each in outcomes if each.fix.right == side) for side in (True, False))
    seconds, errors = median(each.seconds for each in outcomes), right["ERROR"] + wrong["ERROR"]
    met = not wrong["PROVEN"] and right["PROVEN"] >= RIGHT_SHARE * right.total() and seconds < SECONDS and not errors
    cells = [group, len({each.fix.bug for each in outcomes})]
    for side in (wrong, right):
        cells += [f"{side['PROVEN']} of {side.total()}", side["REFUTED"], side["UNVERIFIED"]]
    print("|", " | ".join(map(str, [*cells, errors, f"{seconds:.1f}", "yes" if met else "NO"])), "|")
    return met


def benchmark(results):
    outcomes = []
    for each in results:
        outcomes.append(each)
        if each.verdict == "ERROR" or (each.verdict == "PROVEN") != each.fix.right:
            print(
                f"MISS {each.fix}: {each.verdict} in {each.seconds:.1f} s. {' '.join(each.said.split())[:240]}",
                flush=True,
            )
    print(f"\nPython {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    print(f"Targets: no wrong fix PROVEN, {RIGHT_SHARE:.0%} of right fixes PROVEN, a median under {SECONDS} s\n")
    sides = "".join(f" {side} fixes PROVEN | REFUTED | UNVERIFIED |" for side in ("wrong", "right"))
    print(f"| set | bugs |{sides} errors | median s | met |\n{'|---' * 11}|")
    met = [report(group, list(some)) for group, some in groupby(outcomes, lambda each: each.fix.group)]
    return all(met)


def confirm_labels(results):
    faults = list(results)
    print(*(line for lines in faults for line in lines), sep="\n")
    print(f"{faults.count([])} of {len(faults)} labels confirmed")
    return not any(faults)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="only fixes whose SET/BUG/FIX contains one of these")
    parser.add_argument("--labels", action="store_true", help="check the cases themselves, without certify")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="build the repositories here and leave them")
    options = parser.parse_args()
    fixes = [fix for fix in every_fix() if any(name in str(fix) for name in options.names or [""])]
    if not fixes:
        parser.error("no fix has such a name")
    work, summarise = (label_faults, confirm_labels) if options.labels else (certify, benchmark)
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(options.jobs) as pool:
        scratch = (options.keep or Path(temporary)).resolve()
        scratch.mkdir(parents=True, exist_ok=True)
        sys.exit(0 if summarise(pool.map(lambda fix: work(fix, scratch), fixes)) else MISSED)


if __name__ == "__main__":
    main()
