"""Recall among 100,000 memories in one namespace: python tests/benchmarks/bench_recall.py

The texts are seeded: 30 made-up words each, drawn by Zipf's law from 20,000, and a name that no other text has.
Each recall opens the database anew, so only the operating system's cache is warm.
"""

import os
import random
import string
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from statistics import median, quantiles

from harness import Command, Table, side_by_side, tool

from mini_ork.memory.semantic import Memory, Origin
from mini_ork.state.db import Store

MEMORIES, BATCH, QUERIES, TARGET_MS = 100_000, 2_000, 40, 50
rng = random.Random(7)
WORDS = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 9))) for _ in range(20_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(length):
    return " ".join(rng.choices(WORDS, cum_weights=ZIPF, k=length))


def fill(path, texts):
    with Store(path) as store:
        for start in range(0, len(texts), BATCH):
            items = [(text, None) for text in texts[start : start + BATCH]]
            Memory(store).remember_all("all", items, Origin("run", "node", "model"))


def queries(texts):
    """By kind, each with the id that must come first, if one must."""
    ids = rng.sample(range(1, MEMORIES + 1), QUERIES)
    return {
        "5 of the 10 commonest words": [(" ".join(rng.sample(WORDS[:10], 5)), None) for _ in ids],
        "one rare word": [(f"case{id}", id) for id in ids],
        "half of a memory's words": [(" ".join(rng.sample(texts[id - 1].split()[:-1], 15)), id) for id in ids],
        "a kickoff of 300 words": [(prose(300), None) for _ in ids],
    }


def recall(path, query, wanted):
    start = time.perf_counter()
    with Store(path) as store:
        found = Memory(store).recall("all", query, 5)
    return (time.perf_counter() - start) * 1000, bool(found) and wanted in (None, found[0].id)


def main():
    texts = [f"{prose(30)} case{id}" for id in range(1, MEMORIES + 1)]
    with tempfile.TemporaryDirectory() as folder:
        fill(path := Path(folder, ".mini-ork", "state.db"), texts)
        os.sync()
        first, _ = recall(path, prose(10), None)
        table = Table()
        for kind, cases in queries(texts).items():
            start = time.process_time()
            times, right = zip(*(recall(path, *case) for case in cases), strict=True)
            table.limit(f"{kind}, mean CPU", (time.process_time() - start) * 1000 / QUERIES, "ms", TARGET_MS)
            table.limit(f"{kind}, median", median(times), "ms", TARGET_MS)
            table.limit(f"{kind}, 95th percentile", quantiles(times, n=20)[-1], "ms", TARGET_MS)
            table.limit(f"{kind}, missed", right.count(False), "queries", 1)
        (whole,) = side_by_side(Command([tool("mini-ork"), "memory", "search", prose(10)], cwd=folder), rounds=5)
        print(f"\nstate.db: {path.stat().st_size / 2**20:.0f} MiB")
        print(f"A process's first recall, which imports the vector library: {first:.0f} ms")
        print(f"`mini-ork memory search`, the whole process: {whole.wall * 1000:.0f} ms")
    table.finish()


if __name__ == "__main__":
    main()
