"""The folders of a home. Run history is for its owner alone, and stays out of git."""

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
