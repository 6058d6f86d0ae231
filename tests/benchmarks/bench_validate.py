"""`validate` and `compile --check` against check-jsonschema, which checks the same files against our schemas.

Usage: python tests/benchmarks/bench_validate.py [FOLDER_OF_RECIPES]
"""

import json
import sys
from pathlib import Path

from harness import CHECKOUT, SHARED, Command, Table, require, side_by_side, tool

FILES = ("task_class", "workflow", "artifact_contract")
# The peer takes one schema a call. The three calls share a process, so that it too starts Python only once.
PEER = """
import json, sys
from check_jsonschema import main
import _ruamel_yaml  # Without its C parser, the peer would be an easy one.
sys.exit(max([main(call, standalone_mode=False) or 0 for call in json.loads(sys.argv[1])]))
"""


def peer(recipes, codes):
    require("check_jsonschema", "_ruamel_yaml")
    calls = [
        ["--schemafile", str(CHECKOUT / f"schemas/{name}.schema.json"), *files]
        for name in FILES
        if (files := [str(file) for recipe in recipes if (file := recipe / f"{name}.yaml").exists()])
    ]
    return Command([sys.executable, "-c", PEER, json.dumps(calls)], codes)


def main():
    table, ours, one = Table(), tool("mini-ork"), CHECKOUT / "recipes/code-fix"
    validate, check, theirs = side_by_side(
        Command([ours, "validate", one]), Command([ours, "compile", "--check", one]), peer([one], (0,))
    )
    table.ratio("`validate`, one recipe", validate, theirs, 0.5)
    table.ratio("`compile --check`, one recipe", check, theirs, 0.8)
    folder = Path(sys.argv[1]).resolve() if sys.argv[1:] else SHARED / "recipes"
    if recipes := [file.parent for file in sorted(folder.glob("*/workflow.yaml"))]:
        validate, theirs = side_by_side(Command([ours, "validate", folder], (0, 1)), peer(recipes, (0, 1)))
        table.ratio(f"`validate`, {len(recipes)} recipes", validate, theirs, 0.35)
    else:
        print(f"\nNo collection was timed: {folder} holds no recipes.")
    table.finish()


if __name__ == "__main__":
    main()
