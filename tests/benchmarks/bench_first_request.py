"""The size of each code-fix node's first request, and the time that the map of a large repository takes.

Usage: python tests/benchmarks/bench_first_request.py [--program MINI_ORK] [CHECKOUT ...]

Each checkout is cloned, and its last commit's message is the kickoff for a run on that commit's parent. A loopback
server plays the model. It writes one file, which is all that the run's test looks for, so no dependencies are needed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import CHECKOUT, MISSED, tool

from mini_ork.dispatch.tools.relevance import rank
from mini_ork.dispatch.tools.repository_map import repository_map

sys.path.insert(0, str(CHECKOUT / "tests"))
from support.model_server import ModelServer, call

TARGET = 8000
NODES = ("planner", "implementer", "reviewer")
PLAN = json.dumps({"objective": "Fix it.", "steps": [{"id": "1", "description": "Fix it."}]})
REPLIES = (PLAN, call("write", path="fixed.txt", content="Yes.\n"), "Done.", '{"verdict": "approve", "findings": []}')


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def configure(root, url):
    (config := root / ".mini-ork/config").mkdir(parents=True, exist_ok=True)
    lane = {"kind": "openai-chat", "base_url": url, "model": "m", "price": {"input": 0, "output": 0}}
    (config / "providers.yaml").write_text(json.dumps({"providers": {"m": lane}}))
    (config / "agents.yaml").write_text(json.dumps({"default_lane": "m"}))
    (config / "project.yaml").write_text(json.dumps({"test": "test -f fixed.txt", "lint": "true", "typecheck": "true"}))


def first_requests(program, checkout, root):
    """For each node, the bytes of the request's JSON body, less the kickoff, plan, diff and AGENTS.md in it."""
    git(".", "clone", "-q", checkout, root)
    kickoff = git(root, "log", "-1", "--format=%B").strip()
    git(root, "checkout", "-qB", "benchmark", "HEAD^")
    with ModelServer(*REPLIES) as server:
        configure(root, server.url)
        ran = subprocess.run([program, "run", "code-fix", "-m", kickoff], cwd=root, capture_output=True, text=True)
    bodies = [each.body for each in server.requests if each.body["messages"][-1]["role"] == "user"]
    bodies = [body for body in bodies if '"hand_in"' not in json.dumps(body.get("tools"))]  # Not the challenger's.
    if len(bodies) != len(NODES):
        sys.exit(f"{checkout}: {len(bodies)} conversations, not {len(NODES)}\n{ran.stdout}{ran.stderr}")
    files = [*root.glob("AGENTS.md"), *root.glob(".mini-ork/runs/*/plan.json"), *root.glob(".mini-ork/runs/*/*.patch")]
    given = {json.dumps(text.strip())[1:-1] for text in (kickoff, *(file.read_text() for file in files))}
    sent = [json.dumps(body) for body in bodies]
    return [len(text) - sum(len(each) for each in given if each in text) for text in sent]


def map_seconds(root, files):
    for number in range(files):
        (folder := root / f"lib/d{number // 100}").mkdir(parents=True, exist_ok=True)
        source = "".join(f"def step_{number}_{at}(value):\n    return value + {at}\n\n\n" for at in range(40))
        (folder / f"m{number}.py").write_text(source)
    git(root, "init", "-q")
    names = git(root, "ls-files", "--others")
    subprocess.run(
        ["git", "update-index", "--add", "--info-only", "--stdin"], cwd=root, input=names, text=True, check=True
    )
    began = time.perf_counter()
    text = repository_map(rank(root, f"step_{files - 1}_7 adds the wrong number"))
    seconds = time.perf_counter() - began
    if not text.startswith(f"lib/d{(files - 1) // 100}/m{files - 1}.py"):
        sys.exit(f"the map does not lead with the file that the task means:\n{text}")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkouts", nargs="*", type=Path, default=[CHECKOUT], metavar="CHECKOUT")
    parser.add_argument("--program", type=Path, help="another mini-ork, whose requests alone are measured")
    options = parser.parse_args()
    print(f"| repository | {' | '.join(NODES)} | at most {TARGET:,} bytes |\n|---|--:|--:|--:|---|")
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        for number, checkout in enumerate(map(Path.resolve, options.checkouts)):
            sizes = first_requests(options.program or tool("mini-ork"), checkout, Path(scratch, str(number)))
            met &= (fits := max(sizes) <= TARGET)
            print(f"| {checkout.name} | {' | '.join(f'{size:,}' for size in sizes)} | {'yes' if fits else 'NO'} |")
        for files in () if options.program else (5000, 50_000):
            print(f"\nThe map of {files:,} files: {map_seconds(Path(scratch, f'files-{files}'), files):.1f} s")
    sys.exit(0 if met else MISSED)


if __name__ == "__main__":
    main()
