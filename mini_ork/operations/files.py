"""Writes a file in the user's project."""

import os
from pathlib import Path


def replace_file(file: Path, content: bytes) -> None:
    """All or nothing, so that nobody reads half a file. One that exists keeps its permissions."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        with draft.open("wb") as stream:
            if file.exists():
                draft.chmod(file.stat().st_mode)
            stream.write(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
