"""How often the shipped recipes' `matches` choose as a model labelled, and how long that takes.

Each file of classify_cases/ is a set, reported apart.
"""

import os
import tempfile
import time
from collections import Counter
from contextlib import chdir
from pathlib import Path
from statistics import median

from mini_ork.config.document import load_document
from mini_ork.config.kickoff import parse_kickoff
from mini_ork.operations.catalog import classify

CASES = Path(__file__).resolve().with_name("classify_cases")


def report(file, home):
    print(f"## {file.stem}\n")
    cases = load_document(file).data
    counts, seconds = Counter(), []
    for label, text in ((label, text) for label, texts in cases.items() for text in texts):
        began = time.perf_counter()
        chosen = classify(parse_kickoff(text, Path("kickoff.md")), home).chosen
        seconds.append(time.perf_counter() - began)
        result = "declined" if chosen is None else "right" if chosen.recipe == label else "wrong"
        counts[label != "none", result] += 1
        if result == "wrong":
            print(f"{label} taken for {chosen.recipe}: {text.splitlines()[0]}")
    print("\n| kickoffs | right | declined | wrong |\n|---|---|---|---|")
    for fits, name in ((True, "that fit a recipe"), (False, "that fit none")):
        row = [counts[fits, result] for result in ("right", "declined", "wrong")]
        print(f"| {sum(row)} {name} | {' | '.join(map(str, row))} |")
    print(f"\nmedian {median(seconds) * 1000:.1f} ms a kickoff, {os.cpu_count()} cores\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for file in sorted(CASES.glob("*.yaml")):
            report(file, Path(folder, ".mini-ork"))
