"""How the time and memory of `compile` grow with the number of nodes."""

import tempfile
from pathlib import Path

from harness import Command, Table, side_by_side, tool


def write_recipe(folder, size):
    """Every node has two parents, so the graph is both deep and full of joins. Every tenth is a check with a loop."""
    nodes, edges = [], []
    for index in range(size):
        if index % 10 == 9:
            nodes.append(f"name: n{index}, type: verifier, verifier_ref: verifiers/check.sh")
            edges.append(f"from: n{index}, to: n{index - 1}, edge_type: retries")
        else:
            nodes.append(f"name: n{index}, type: researcher, prompt_ref: prompts/work.md")
        edges += [f"from: n{parent}, to: n{index}" for parent in (index - 1, index - 7) if parent >= 0]
    nodes, edges = ("".join(f"  - {{ {item} }}\n" for item in items) for items in (nodes, edges))
    files = {
        "task_class.yaml": "name: large\n",
        "workflow.yaml": f"task_class: large\nnodes:\n{nodes}edges:\n{edges}",
        "artifact_contract.yaml": "task_class: large\nexpected_artifact: composite\nfailure_policy: escalate\n"
        "success_verifiers: [verifiers/check.sh]\n",
        "prompts/work.md": "Do your part.\n",
        "verifiers/check.sh": "test -s $ARTIFACT_PATH\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Command([tool("mini-ork"), "compile", folder])


def main():
    table = Table()
    with tempfile.TemporaryDirectory() as scratch:
        small, large = side_by_side(*(write_recipe(Path(scratch, str(size)), size) for size in (500, 5000)), rounds=3)
    table.ratio("`compile`, 5,000 nodes against 500", large, small, 12)
    table.limit("`compile`, 5,000 nodes, peak memory", large.mib, "MiB", 300)
    table.finish()


if __name__ == "__main__":
    main()
