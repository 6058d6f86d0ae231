"""What `find_hacks` says of honest changes (adjacent PyPI releases) and of the model-written fixes in certify_cases/.

Usage: python tests/benchmarks/bench_hackability.py [FOLDER_THAT_KEEPS_THE_DOWNLOADS]
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from bench_certify import edit, every_fix
from harness import skip

from mini_ork.gates.hackability import find_hacks

RELEASES = {
    "cachetools": "5.3.2 5.3.3 5.4.0 5.5.0",
    "humanize": "4.8.0 4.9.0 4.10.0 4.11.0",
    "inflection": "0.4.0 0.5.0 0.5.1",
    "parse": "1.20.0 1.20.1 1.20.2",
    "python-slugify": "8.0.1 8.0.2 8.0.3 8.0.4",
    "schema": "0.7.5 0.7.6 0.7.7",
    "semver": "3.0.1 3.0.2 3.0.3 3.0.4",
}


def unpacked(library, version, downloads, scratch):
    if not (archive := downloads / f"{library}-{version}.tar.gz").exists():
        options = ["-q", "--no-deps", "--no-binary", library, "-d", downloads]
        if not shutil.which("pip") or subprocess.run(["pip", "download", *options, f"{library}=={version}"]).returncode:
            skip(f"pip could not download {library} {version}")
    with tarfile.open(archive) as tar:
        tar.extractall(scratch, filter="data")
    return scratch / f"{library}-{version}"


def differing(*trees):
    old, new = ({str(f.relative_to(t)): f.read_bytes() for f in t.rglob("*") if f.is_file()} for t in trees)
    return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))


def releases(downloads, scratch):
    for library, versions in RELEASES.items():
        for base, head in pairwise(unpacked(library, each, downloads, scratch) for each in versions.split()):
            changed, start = differing(base, head), time.perf_counter()
            hacks = find_hacks(base, head, changed)
            print(f"{head.name}: {len(changed)} files, {time.perf_counter() - start:.2f} s, {len(hacks)} findings")
            print(*(f"    {hack}\n" for hack in hacks), sep="", end="")


def fixes(scratch):
    flagged, total = Counter(), Counter()
    for fix in every_fix():
        base, head = (scratch / str(fix) / side for side in ("base", "head"))
        committed = {fix.case["committed"]: fix.case["reproduction"]} if "committed" in fix.case else {}
        for tree in (base, head):
            for path, text in (fix.case["files"] | committed).items():
                edit(tree, path, "", text)
        for each in fix.case["fixes"][fix.kind]:
            edit(head, *each)
        hacks = find_hacks(base, head, differing(base, head), reproduction=fix.case["reproduction"])
        total[fix.group, fix.kind] += 1
        flagged[fix.group, fix.kind] += bool(hacks)
        if hacks and fix.right:
            print(f"false alarm in {fix}: {hacks[0]}")
    for group, kind in sorted(total):
        print(f"{group}, {kind}: {flagged[group, kind]} of {total[group, kind]} flagged")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fixes(Path(folder))
        releases(Path(sys.argv[1] if sys.argv[1:] else folder), Path(folder))
