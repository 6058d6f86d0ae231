"""Keep the user's test runners from collecting what commands have left in the directory of a run that is at rest.

Run directories lie in the checkout. The runners of Python and Go skip folders whose names start with a dot, but jest,
vitest and `node --test` do not.
"""

import os
import re
from collections.abc import Container
from pathlib import Path

_SUFFIX = ".not-run"
_COLLECTED = re.compile(r"(?is).*(test|spec|bench|__mocks__|vite).*\.[cm]?[jt]sx?")


def disable_stray_tests(run_dir: Path, recorded: Container[str]) -> None:
    """Rename them, apart from the recipe's own outputs, and remove links that lead a runner to other folders."""
    for folder, folders, names in os.walk(run_dir):
        for link in (Path(folder, name) for name in folders):
            if link.is_symlink() and not link.resolve().is_relative_to(run_dir.resolve()):
                link.unlink()
        for file in (Path(folder, name) for name in names):
            path = file.relative_to(run_dir).as_posix()
            if _COLLECTED.fullmatch(path) and path not in recorded:
                file.rename(f"{file}{_SUFFIX}")


def restore_stray_tests(run_dir: Path) -> None:
    """Later steps of a resumed run may need them."""
    for folder, _, names in os.walk(run_dir):
        for name in names:
            if name.endswith(_SUFFIX):
                Path(folder, name).rename(Path(folder, name.removesuffix(_SUFFIX)))
