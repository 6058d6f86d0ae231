"""From a change to its findings, through a real client and `mini-ork lsp`. Each change adds or mends one mistake."""

import asyncio
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from bench_compile import write_recipe
from harness import CHECKOUT, Table, require

CHANGES = 100


async def time_changes(folder, right, wrong, rule, changes):
    """The median wall time of a change, and the server's mean CPU time, in milliseconds."""
    sys.path.insert(0, str(CHECKOUT / "tests"))
    from support.editing import editor_in

    file = folder / "workflow.yaml"
    good = file.read_text()
    texts, seconds = (good, wrong.join(good.rsplit(right, 1))), []
    async with editor_in(folder) as editor:
        await editor.type(file, texts[1])
        (server,) = psutil.Process().children()
        cpu = sum(server.cpu_times()[:2])
        for index in range(changes):
            began = time.perf_counter()
            findings = await editor.type(file, texts[index % 2])
            seconds.append(time.perf_counter() - began)
            assert (rule in [each.code for each in findings]) == bool(index % 2), findings
        cpu = sum(server.cpu_times()[:2]) - cpu
    return median(seconds[1::2]) * 1000, cpu / changes * 1000


def main():
    require("pygls", extra="lsp")
    table = Table()
    with tempfile.TemporaryDirectory() as scratch:
        small, large = shutil.copytree(CHECKOUT / "recipes/code-fix", Path(scratch, "code-fix")), Path(scratch, "large")
        write_recipe(large, 500)
        for name, folder, target in (("code-fix", small, 10), ("500 nodes", large, 100)):
            for mistake, right, wrong, rule in (
                ("a misspelt node", " to: ", " to: x", "unknown-node"),
                ("an open brace", " }", "", "yaml-syntax"),
            ):
                wall, cpu = asyncio.run(time_changes(folder, right, wrong, rule, CHANGES if target == 10 else 20))
                table.limit(f"{name}, {mistake} (server CPU {cpu:.1f} ms a change)", wall, "ms", target)
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")
    table.finish()


if __name__ == "__main__":
    main()
