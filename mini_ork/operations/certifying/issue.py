"""Have a model write the reproduction. Each try is a run, so lanes, caps, the ledger and redaction apply."""

from __future__ import annotations

import math
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mini_ork import certify as package
from mini_ork.certify.reproduction import Reproduction
from mini_ork.config.kickoff import Kickoff
from mini_ork.dispatch.lanes import load_lanes
from mini_ork.dispatch.ledger import Caps
from mini_ork.operations.running import plan_for
from mini_ork.runtime import Options, execute

if TYPE_CHECKING:
    from mini_ork.operations.certifying.examining import Bench

TRIES = 3
_RECIPE = Path(package.__file__).with_name("reproduce")
_SHOWN = 24_000  # Characters of the base's source.
_BLOCK = re.compile(r"(?ms)^(`{3,})(?:py\w*)?[ \t]*\n(.*?)^\1[ \t]*$")


class Author:
    def __init__(self, bench: Bench, issue: str, options: Options) -> None:
        self.bench, self.issue, self.options = bench, issue, options
        self.runs: list[str] = []
        self.cost: float | None = 0.0

    def write(self) -> tuple[Reproduction, dict[str, Any]]:
        """The last test that was written, and how it did on the base. The model never learns of the head."""
        test, advice = Reproduction("", issue=self.issue), ""
        with tempfile.TemporaryDirectory(prefix="mini-ork-base-") as name:
            sources = self._export(base := Path(name).resolve())
            for _ in range(TRIES):
                reply, trouble = self._ask(f"# Reproduce: {self.issue}\n\n{sources}{advice}", base)
                if trouble:
                    return test, {"stages": {"reproduction": {"status": "UNVERIFIED", "detail": trouble}}}
                test = test._replace(source=max((code for _, code in _BLOCK.findall(reply)), key=len, default=reply))
                stage = (answer := self.bench.examine(test, "reproduction"))["stages"]["reproduction"]
                if stage["status"] == "PROVEN":
                    break
                advice = f"\n\n# Your last test\n\n```python\n{test.source}\n```\n\nIt was refused. {stage['detail']}"
        return test, answer

    def _export(self, folder: Path) -> str:
        """Copy the base's files without its history, which holds the patch. Returns those most like the issue."""
        workspace, change = self.bench.workspace, self.bench.subject.change
        workspace.restore(workspace.base_tree)
        paths = change.files(change.base)
        paths = [path for path in paths if (file := workspace.path / path).is_file() and not file.is_symlink()]
        for path in paths:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(workspace.path / path, folder / path)
        return _excerpts(
            {p: (folder / p).read_text("utf-8", "replace") for p in paths if p.endswith(".py")},
            self.issue,
            change.is_test,
        )

    def _ask(self, task: str, base: Path) -> tuple[str, str]:
        """The reply, or why there is none."""
        assert self.options.home
        budget = max(self._cap() - (self.cost or 0), 0)
        # It does not learn, since a lesson could show it the very patch that it must not see.
        options = self.options._replace(cwd=base, recipe_dir=_RECIPE, budget=budget, learns=False)
        result = execute(plan_for(_RECIPE, self.options.home), Kickoff(task, task), options)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        self.runs.append(result.run_id)
        self.cost = None if self.cost is None or result.cost_usd is None else self.cost + result.cost_usd
        if result.nodes["reproducer"]["status"] != "succeeded":
            return "", f"No test was written: {(result.cause or {}).get('detail', result.status)}"
        return Path(result.run_dir, "reproduction.md").read_text("utf-8", "replace"), ""

    def _cap(self) -> float:
        """All the tries share one run's cap."""
        assert self.options.home
        cap = load_lanes(self.options.home).setting("budget", {}).get("run_usd", Caps().run)
        return self.options.budget if self.options.budget is not None else math.inf if cap == "none" else cap


def _excerpts(files: dict[str, str], issue: str, is_test: Callable[[str], bool]) -> str:
    words = set(re.findall(r"\w{3,}", issue.casefold()))

    def likeness(path: str) -> float:
        names = re.findall(r"(?:def|class) (\w+)", files[path].casefold()) + re.findall(r"\w+", path.casefold())
        return len(words.intersection(names)) + 0.5 * (not is_test(path))

    shown, room = [], _SHOWN
    for path in sorted(files, key=likeness, reverse=True):
        if room > 0 and files[path].strip():
            shown.append(f"## {path}\n\n````python\n{files[path][:room]}\n````")
            room -= len(files[path])
    return "\n\n".join(["# The project's code", *shown])
