"""What `validate` looks at: recipes, and the configuration in the home."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mini_ork.compiler.home import check_home
from mini_ork.compiler.pipeline import analyse
from mini_ork.config.findings import Finding
from mini_ork.operations.recipes import discover


class Selection(NamedTuple):
    recipes: list[Path]
    home: Path
    config: bool

    def check(self) -> list[Finding]:
        findings = [finding for folder in self.recipes for finding in analyse(folder, self.home).findings]
        return findings + check_home(self.home) if self.config else findings


def select(paths: Sequence[str], home: Path, *, allow_empty: bool = False) -> Selection:
    config = (home / "config").resolve()
    if not paths:
        return Selection(discover((), home, allow_empty=allow_empty or config.is_dir()), home, config.is_dir())
    others = [path for path in paths if not (Path(path).resolve().is_relative_to(config) and config.is_dir())]
    return Selection(discover(others, home) if others else [], home, len(others) < len(paths))
