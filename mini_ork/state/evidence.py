"""The run directory as evidence: only what the engine recorded counts.

state.db holds each file's digest and author, and the home a copy of its bytes, both out of a run's reach.
"""

import errno
import hashlib
import threading
import time
from pathlib import Path
from typing import NamedTuple

from mini_ork.errors import DiskFull, MiniOrkError
from mini_ork.folders import Folder
from mini_ork.state.db import Store, marks
from mini_ork.workflow.plan import ACCEPT

ENGINE = ""
SET_ASIDE = "evidence/displaced/"


class FileRecord(NamedTuple):
    digest: str
    size: int
    author: str


class EvidenceChanged(MiniOrkError):
    reason = "evidence_changed"

    def __init__(self, paths: list[str]) -> None:
        super().__init__(
            f"changed by someone other than its author: {', '.join(paths)}",
            "resume the run, which puts back what was recorded",
        )


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def copies_folder(home: Path, run_id: str) -> Path:
    return home / "records" / run_id


def forget_files(store: Store, run_id: str, paths: list[str]) -> None:
    store.execute(f"DELETE FROM files WHERE run_id = ? AND path IN ({marks(paths)})", [run_id, *paths])


def _write(folder: Folder, name: str, content: bytes) -> None:
    try:
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # It may have been deleted under the run.
        folder.write(name, content)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise DiskFull(folder.path) from error
        raise


class Evidence:
    """The recorded files of one run."""

    def __init__(self, store: Store, home: Path, run_id: str) -> None:
        self._store = store
        self._run_id = run_id
        self.folder = Folder(home / "runs" / run_id)
        self._copies = Folder(copies_folder(home, run_id))
        self._lock = threading.Lock()
        rows = store.execute("SELECT path, digest, size, author FROM files WHERE run_id = ?", [run_id])
        self._records = {path: FileRecord(*record) for path, *record in rows}

    def records(self) -> dict[str, FileRecord]:
        with self._lock:
            return dict(self._records)

    def record_of(self, path: str) -> FileRecord | None:
        return self._records.get(path)

    def write(self, path: str, data: bytes | str, author: str = ENGINE) -> None:
        content = self._cleaned(data.encode(errors="replace") if isinstance(data, str) else data)
        self._record(path, content, author)
        _write(self.folder, path, content)

    def adopt(self, path: str, author: str) -> None:
        """Record a file that its author wrote in the run directory itself."""
        if (content := self.folder.read(path)) is None:
            return
        if self._cleaned(content) == content:
            self._record(path, content, author)
        else:
            self.write(path, content, author)

    def drop(self, path: str) -> None:
        self._store.execute("DELETE FROM files WHERE run_id = ? AND path = ?", (self._run_id, path))
        with self._lock:
            self._records.pop(path, None)
        self.folder.remove(path)

    def read(self, path: str) -> bytes | None:
        """None if nothing was recorded there, whatever lies there now."""
        if (record := self.record_of(path)) is None:
            return None
        if (content := self.copy_of(record.digest)) is not None:
            return content
        fix = f"make it again: `mini-ork run --resume {self._run_id} --from {record.author or ACCEPT}`"
        raise MiniOrkError(f"{self.folder.path / path} is damaged, and so is its copy", fix)

    def copy_of(self, digest: str) -> bytes | None:
        """The bytes of that digest, from their copy or else from the run directory. None if both are damaged."""
        if (content := self._copies.read(digest)) is not None and digest_of(content) == digest:
            return content
        found = (self.folder.read(path) for path, record in self.records().items() if record.digest == digest)
        return next((each for each in found if each is not None and digest_of(each) == digest), None)

    def lost(self, path: str) -> bool:
        return (record := self.record_of(path)) is not None and self.copy_of(record.digest) is None

    def set_aside(self, path: str, content: bytes) -> str:
        """Keep bytes that are about to be overwritten, and say where."""
        self.write(aside := f"{SET_ASIDE}{time.time_ns()}/{path}", content)
        return aside

    def text(self, path: str) -> str | None:
        content = self.read(path)
        return None if content is None else content.decode("utf-8-sig", errors="replace")

    def intact(self, path: str) -> bool:
        content, record = self.folder.read(path), self.record_of(path)
        return content is not None and record is not None and digest_of(content) == record.digest

    def changed(self) -> list[str]:
        return [path for path in self.records() if not self.intact(path)]

    def require_intact(self, paths: list[str] | None = None) -> None:
        if changed := self.changed() if paths is None else [path for path in paths if not self.intact(path)]:
            raise EvidenceChanged(changed)

    def put_back(self, path: str) -> None:
        _write(self.folder, path, self.read(path) or b"")

    def _cleaned(self, content: bytes) -> bytes:
        return self._store.clean(content) if self._store.clean else content

    def _record(self, path: str, content: bytes, author: str) -> None:
        record = FileRecord(digest_of(content), len(content), author)
        if self.record_of(path) == record:
            return
        _write(self._copies, record.digest, content)
        self._store.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", (self._run_id, path, *record))
        with self._lock:
            self._records[path] = record
