"""The folders of a home. Run history is for its owner alone, and stays out of git."""

from pathlib import Path

IGNORED = """\
# State and secrets stay on this machine. Configuration, recipes and verifiers are for committing.
/*
!/config/
!/recipes/
!/verifiers/
"""


def private_folder(home: Path, name: str) -> Path:
    home.mkdir(parents=True, exist_ok=True)
    if not (ignore := home / ".gitignore").exists():
        ignore.write_text(IGNORED, encoding="utf-8")
    (home / name).mkdir(mode=0o700, exist_ok=True)
    return home / name
