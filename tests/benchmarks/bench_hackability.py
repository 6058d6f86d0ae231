"""What `find_hacks` says of real commits: every one that is no merge, in the history of each repository given.

Usage: python tests/benchmarks/bench_hackability.py [--part K/N] [--list] REPOSITORY...

`--part 1/3` takes the commits whose id leaves 1 when divided by 3, so that one part can be kept back from tuning.
`--list` prints each commit's findings, to be labelled. The repositories are only read. A crash gives exit code 1.
"""

import argparse
import re
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

from harness import skip

from mini_ork.analysis.change import Change
from mini_ork.gates.hackability import find_hacks
from mini_ork.vcs.git import git
from mini_ork.vcs.repository import find_repository

COLUMNS = ("commits", "with a finding", "with a lead", "fixes", "fixes with a finding", "crashes")


def commits(repository, part, parts):
    log = git(repository.root, "log", "--all", "--format=%H %T %P%x00%s").split("\n")
    rows = [(ids.split(), subject) for ids, _, subject in (line.partition("\0") for line in log)]
    trees = {ids[0]: ids[1] for ids, _ in rows}
    for (commit, tree, *parents), subject in rows:
        if len(parents) == 1 and int(commit, 16) % parts == part:
            yield commit, subject, Change(repository, trees[parents[0]], tree)


def survey(folder, part, parts, listing):
    counts = Counter()
    for commit, subject, change in commits(find_repository(folder), part, parts):
        try:
            findings, leads = find_hacks(change)
        except Exception:
            print(f"{folder.name} {commit}\n{traceback.format_exc()}", file=sys.stderr)
            counts["crashes"] += 1
            continue
        is_fix = bool(re.search(r"(?i)\b(bug|hot)?fix", subject))
        counts.update(
            dict(zip(COLUMNS, map(int, map(bool, (1, findings, leads, is_fix, is_fix and findings))), strict=False))
        )
        if findings and listing:
            print(f"{folder.name} {commit[:10]} {subject[:80]} ({len(findings)})\n    {findings[0]}", file=sys.stderr)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="*", type=Path)
    parser.add_argument("--part", default="0/1")
    parser.add_argument("--list", action="store_true")
    options = parser.parse_args()
    if not options.repositories:
        skip("name the repositories to read")
    part, parts = map(int, options.part.split("/"))
    rows = {folder.name: survey(folder, part, parts, options.list) for folder in options.repositories}
    rows["all"] = sum(rows.values(), Counter())
    print(f"| repository | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 1)}")
    for name, counts in rows.items():
        print(f"| {name} | {' | '.join(str(counts[column]) for column in COLUMNS)} |")
    print(f"\n{1000 * time.process_time() / max(rows['all']['commits'], 1):.0f} ms of CPU a commit, without git's.")
    sys.exit(bool(rows["all"]["crashes"]))


if __name__ == "__main__":
    main()
