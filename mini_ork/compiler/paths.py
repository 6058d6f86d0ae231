"""Paths as recipes spell them: relative, with `/`, and the same on every system."""

import os
import posixpath
import re
from pathlib import Path

RUN_DIR = "${MINI_ORK_RUN_DIR}/"
_UNPORTABLE = re.compile(r"^(/|~|[A-Za-z]:)|[\\\x00-\x1f\ud800-\udfff]")


def normal(path: str) -> str:
    return posixpath.normpath(path.removeprefix(RUN_DIR))


def stays_inside(path: str) -> bool:
    """Whether a path names something below the folder that it is relative to."""
    clean = posixpath.normpath(path)
    return not _UNPORTABLE.search(path) and clean.partition("/")[0] not in (".", "..")


def is_plain(path: str) -> bool:
    """It stays inside and has no variable. Any other path has a finding of its own, and is not looked for."""
    return stays_inside(path) and "${" not in path


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for a name that is too long.
