"""How well `certify` tells right fixes from wrong ones, and what its challenge costs.

Usage: python tests/benchmarks/bench_challenge.py [--report] [--at-once N] CASES.json FOLDER

Each case has "repo" (a checkout of its own, at the base), "base", "head", "right" (the label), "plain" (the shell line
that runs the suite) and "box". Its model is a mailbox at FOLDER/box, which someone who knows no label answers. Boxes
under one parent folder run N at once. Replies that a box already holds are replayed, and with --at-once 1 and one such
folder at a time, that also times the challenge beside one plain run of the suite.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from harness import MISSED, skip, tool

MAILBOX = Path(__file__).parents[3] / "shared/tools/mailbox_model.py"
ENDINGS = {0: "PROVEN", 1: "REFUTED", 3: "UNVERIFIED", 4: "asks"}


def certify(case, box):
    box.mkdir(parents=True, exist_ok=True)
    replayed = [request.unlink() for request in box.glob("*.request.json")]
    home = tempfile.TemporaryDirectory(prefix="bench-challenge-")
    with home, subprocess.Popen([sys.executable, MAILBOX, "serve", box], stdout=subprocess.PIPE) as server:
        url = server.stdout.readline().decode().strip()
        lane = {"kind": "openai-chat", "base_url": url, "model": "capable", "price": {"input": 0, "output": 0}}
        (config := Path(home.name, "config")).mkdir()
        (config / "providers.yaml").write_text(json.dumps({"providers": {"mailbox": lane}}))
        (config / "agents.yaml").write_text("default_lane: mailbox\n")
        command = [tool("mini-ork"), "certify", "--base", case["base"], "--head", case["head"], "--json"]
        env = {**os.environ, "MINI_ORK_HOME": home.name}
        done = subprocess.run(command, cwd=case["repo"], env=env, capture_output=True, text=True)
        server.kill()
        with closing(sqlite3.connect(Path(home.name, "state.db"))) as db:
            turns, tokens, waited = db.execute(
                "SELECT COUNT(*), TOTAL(input_tokens), TOTAL(seconds) FROM costs"
            ).fetchone()
            ended = [at for (at,) in db.execute("SELECT at FROM verifier_results ORDER BY id")]
    result = {"ending": ENDINGS.get(done.returncode, "crash"), "turns": turns, "tokens": tokens}
    if replayed and turns:  # The challenge is the last verifier.
        began = time.time()
        subprocess.run(case["plain"], shell=True, cwd=case["repo"], capture_output=True)
        result |= {"suite": time.time() - began, "challenge": ended[-1] - ended[-2] - waited}
    result_file(box).write_text(json.dumps({**result, "stdout": done.stdout, "stderr": done.stderr}))
    (box / "DONE").touch()


def result_file(box):
    """Outside the folder that the one who answers is given."""
    return box.parent.parent / f"{box.parent.name}-{box.name}.json"


def report(cases, folder):
    results = [case | json.loads(result_file(folder / case["box"]).read_text()) for case in cases]
    right, wrong = (Counter(each["ending"] for each in results if each["right"] is label) for label in (True, False))
    asked = [each for each in results if each["turns"]]
    caught, let_through = 1 - wrong["PROVEN"] / wrong.total(), (right["PROVEN"] + right["asks"]) / right.total()
    turns, tokens = (median(each[key] for each in asked) for key in ("turns", "tokens"))
    print(f"wrong fixes: {dict(wrong)}; not PROVEN: {caught:.0%} (target 95%)")
    print(f"right fixes: {dict(right)}; PROVEN or asking: {let_through:.0%} (target 90%)")
    print(f"median of {len(asked)} challenges: {turns:g} turns (8), {tokens:,.0f} input tokens (40,000)")
    ratio = 0
    if timed := [each for each in asked if "suite" in each]:
        ratio = median(each["challenge"] / each["suite"] for each in timed)
        seconds, suite = (median(each[key] for each in timed) for key in ("challenge", "suite"))
        print(f"median of {len(timed)} replays: {seconds:.1f} s, a suite {suite:.1f} s, ratio {ratio:.1f} (1)")
    return caught >= 0.95 and let_through >= 0.9 and turns <= 8 and tokens <= 40_000 and ratio <= 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="?", type=Path)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--at-once", type=int, default=4)
    parser.add_argument("--report", action="store_true", help="only sum up an earlier run")
    given = parser.parse_args()
    if not (given.folder and MAILBOX.is_file()):
        skip("it needs a file of labelled fixes, and a model behind the mailbox")
    cases = json.loads(given.cases.read_text())
    with ExitStack() as stack:
        pools = defaultdict(lambda: stack.enter_context(ThreadPoolExecutor(given.at_once)))
        due = [] if given.report else [(case, given.folder / case["box"]) for case in cases]
        for _, box in due:
            box.mkdir(parents=True, exist_ok=True)
        jobs = [pools[box.parent].submit(certify, case, box) for case, box in due]
    for job in jobs:
        job.result()
    sys.exit(0 if report(cases, given.folder) else MISSED)


if __name__ == "__main__":
    main()
