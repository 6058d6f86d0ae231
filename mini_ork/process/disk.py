"""What work in a folder needs: the folder, and room on its disk. A failure without them says nothing of the work."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mini_ork.errors import NO_SPACE, DiskFull, FolderLost

LEAST_BYTES = 1024 * 1024
SUSPECT_BYTES = 1024**3  # A program that ran out of room often deletes what it wrote, and so frees some.


def require_room(folders: Iterable[Path], said: str = "") -> None:
    """`said` is the output of the work. Alone it proves nothing: a test may be about full disks."""
    least = SUSPECT_BYTES if NO_SPACE.lower() in said.lower() else LEAST_BYTES
    for folder in folders:
        with suppress(OSError):
            disk = os.statvfs(folder)
            free = (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize
            if (disk.f_blocks and free < least) or (disk.f_files and not disk.f_favail):  # Some disks count neither.
                raise DiskFull(folder)


def require_footing(folder: Path) -> None:
    if not folder.is_dir():
        raise FolderLost(folder)
    require_room([folder])


@contextmanager
def standing(folder: Path) -> Iterator[None]:
    """Raises if the folder is deleted meanwhile, even if it is made anew: while it is open, none can take its inode."""
    with ExitStack() as cleanup:
        held = None
        with suppress(OSError):  # Whoever enters it says why that fails.
            cleanup.callback(os.close, held := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        yield
        if held is not None and not (folder.is_dir() and os.path.samestat(os.fstat(held), folder.stat())):
            raise FolderLost(folder)
