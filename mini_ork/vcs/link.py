"""What makes a checkout a linked worktree, for the people and agents who run git in it. The engine reads none of it.

The entry is written as gitrepository-layout(5) describes it, and renamed into place. `git worktree add` builds it in
steps, and a half-made one, left by a kill or seen by another run, makes git fail in the whole repository.
"""

import os
from pathlib import Path
from typing import NamedTuple

from mini_ork.vcs.files import delete


class Link(NamedTuple):
    common_dir: Path
    name: str

    @property
    def entry(self) -> Path:
        return self.common_dir / "worktrees" / self.name

    @property
    def _draft(self) -> Path:
        return self.common_dir / f"{self.name}.draft"

    def repair(self, checkout: Path, head: str, index: bytes) -> None:
        """Leave `checkout` detached at `head` with that index, whatever was committed, staged or deleted there."""
        pointer = checkout / ".git"
        if not _reads(pointer, content := os.fsencode(f"gitdir: {self.entry}\n")):
            delete(pointer)
            pointer.write_bytes(content)
        lines = {"gitdir": pointer, "commondir": "../..", "HEAD": head}
        files = {name: os.fsencode(f"{line}\n") for name, line in lines.items()} | {"index": index}
        intact = all(_reads(self.entry / name, content) for name, content in files.items())
        if not intact or {file.name for file in self.entry.iterdir()} != files.keys():
            self._install(files)

    def remove(self) -> None:
        delete(self._draft)
        if os.path.lexists(self.entry):
            delete(self.entry.rename(self._draft))

    def _install(self, files: dict[str, bytes]) -> None:
        self.remove()
        self._draft.mkdir()
        for name, content in files.items():
            (self._draft / name).write_bytes(content)
        self.entry.parent.mkdir(exist_ok=True)
        self._draft.rename(self.entry)


def find_links(common_dir: Path, prefix: str) -> list[Link]:
    paths = (*common_dir.glob("worktrees/*"), *common_dir.glob("*.draft"))
    return [Link(common_dir, path.name.removesuffix(".draft")) for path in paths if path.name.startswith(prefix)]


def _reads(file: Path, content: bytes) -> bool:
    return file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content
