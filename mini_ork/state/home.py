"""The folders of a home. Run history is for its owner alone, and stays out of git."""

import os
import re
from pathlib import Path

from mini_ork.state.folder import Folder

IGNORED = """\
# State and secrets stay on this machine. Configuration, recipes and verifiers are for committing.
/*
!/config/
!/recipes/
!/verifiers/
"""


def private_folder(home: Path, name: str) -> Path:
    home.mkdir(parents=True, exist_ok=True)
    if not (home / ".gitignore").exists():  # Whole or not at all: an empty one would stay, and ignore nothing.
        Folder(home.resolve(), 0o666).write(".gitignore", IGNORED.encode())
    (home / name).mkdir(mode=0o700, exist_ok=True)
    return home / name


def storage_root() -> Path:
    """The folder, in the user's state folder, that holds the storage of each of their projects."""
    from platformdirs import user_state_path

    return user_state_path("mini-ork", appauthor=False).resolve() / "projects"


def project_storage(home: Path) -> Path:
    """Where a home's worktrees and installed dependencies go. The name gives the project and a digest of the path."""
    from hashlib import sha256

    real = home.resolve()
    name = re.sub(r"[^A-Za-z0-9]+", "-", real.parent.name if real.name.startswith(".") else real.name).strip("-")
    return storage_root() / f"{name[:32] or 'project'}-{sha256(os.fsencode(real)).hexdigest()[:12]}"
