"""Writing a file so that a reader, or a crash, finds the old content or the new and never a part."""

import os
from contextlib import suppress
from pathlib import Path


def write_atomically(file: Path, content: str | bytes, *, mode: int | None = None, dir_fd: int | None = None) -> None:
    """A link in the file's place is replaced, not written through. Text is encoded as file names are.

    Without `mode`, a file that exists keeps its permissions. With `dir_fd`, `file` is relative to that open folder.
    """
    draft = file.with_name(f".draft-{os.urandom(6).hex()}")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode or 0o666, dir_fd=dir_fd)
        with os.fdopen(descriptor, "wb") as stream:
            if mode is None:
                with suppress(FileNotFoundError):
                    os.fchmod(descriptor, os.stat(file, dir_fd=dir_fd).st_mode)
            stream.write(os.fsencode(content))
        os.replace(draft, file, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=dir_fd)
