"""Open state.db, bring it up to date, and share one connection among a run's threads."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from mini_ork.errors import MiniOrkError
from mini_ork.locks import locked
from mini_ork.state.relocation import follow_move
from mini_ork.state.search import searchable

MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
BUSY_SECONDS = 120
# Python holds a byte that is not UTF-8, as in a file's name, as a lone surrogate, which SQLite's text cannot hold.
# Each is stored as a private-use character from U+10F000 on, and read back as it was.
_TO_STORED = dict(zip(range(0xD800, 0xE000), range(0x10F000, 0x10F800), strict=True))
_FROM_STORED = {stored: surrogate for surrogate, stored in _TO_STORED.items()}
_STORED_LEAD = 0xF4  # The first byte of each in UTF-8.
MEND = "put back a copy of it, or move it and its -wal file aside to start a new history"


class StorageError(MiniOrkError):
    reason = "storage"

    def __init__(self, path: Path, error: sqlite3.Error) -> None:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            fix = "free some space on its disk"
        elif code.startswith("SQLITE_CORRUPT"):
            fix = MEND
        else:
            fix = "check that it is a mini-ork database that you may write"
        super().__init__(f"cannot use {path}: {error}", fix)


class Store:
    """A connection to state.db. Only the modules of this package send SQL through it."""

    def __init__(self, path: Path, *, in_memory: bool = False) -> None:
        self.path = path
        self.clean: Callable[[Any], Any] | None = None  # Redacts each text on its way in.
        self._lock = threading.RLock()
        if not in_memory and not path.exists():
            _create(path)
        try:
            self.connection = sqlite3.connect(
                ":memory:" if in_memory else path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        except sqlite3.DatabaseError as error:
            raise StorageError(path, error) from error
        self.connection.text_factory = _from_stored
        self.connection.row_factory = sqlite3.Row
        self.connection.create_function("searchable", 1, lambda data: searchable(_from_stored(data)))
        try:
            self.execute("PRAGMA synchronous = NORMAL")
            self._migrate(nullcontext() if in_memory else locked(_migration_lock(path)))
            if not in_memory:
                follow_move(self)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self.connection.close()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]:
        parameters = [self._to_stored(value) if isinstance(value, str) else value for value in parameters]
        with self._lock:
            try:
                return self.connection.execute(sql, parameters).fetchall()
            except (sqlite3.IntegrityError, sqlite3.ProgrammingError):  # Neither is the file's fault.
                raise
            except sqlite3.DatabaseError as error:
                raise StorageError(self.path, error) from error

    def one(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Row | None:
        return next(iter(self.execute(sql, parameters)), None)

    def insert(self, table: str, row: dict[str, Any], *, verb: str = "INSERT") -> int:
        """`table` and the row's keys are the engine's own words; only values come from outside."""
        with self._lock:
            self.execute(f"{verb} INTO {table} ({', '.join(row)}) VALUES ({marks(row)})", list(row.values()))
            return int(self.execute("SELECT last_insert_rowid()")[0][0])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. It takes the write lock at once, so it waits its turn and never fails half-way as busy."""
        with self._lock:
            if self.connection.in_transaction:
                yield
                return
            self.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.execute("COMMIT")
            finally:
                self.connection.rollback()

    def data_version(self) -> int:
        """A number that changes whenever another connection commits. It reads no table."""
        return int(self.execute("PRAGMA data_version")[0][0])

    def damage(self) -> str | None:
        """The first fault that SQLite's own check finds."""
        report: str = self.execute("PRAGMA integrity_check(1)")[0][0]
        return None if report == "ok" else " ".join(report.split())

    def schema_names(self) -> set[str]:
        return {name for (name,) in self.execute("SELECT name FROM sqlite_master")}

    def _to_stored(self, text: str) -> str:
        if self.clean:
            text = self.clean(text)
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.translate(_TO_STORED)
        return text

    def _version(self) -> int:
        version = int(self.execute("PRAGMA user_version")[0][0])
        if version > len(MIGRATIONS):
            raise MiniOrkError(f"{self.path} was written by a newer mini-ork (format {version})", "upgrade mini-ork")
        return version

    def _migrate(self, alone: AbstractContextManager[object]) -> None:
        if self._version() == len(MIGRATIONS):
            return
        with alone:
            if not self.execute("PRAGMA page_count")[0][0]:
                # An empty file has nothing to roll back, so the switch to WAL needs no journal, nor its three syncs.
                self.execute("PRAGMA journal_mode = MEMORY")
            self.execute("PRAGMA journal_mode = WAL")
            script = "\n".join(file.read_text(encoding="utf-8") for file in MIGRATIONS[self._version() :])
            try:
                self.connection.executescript(
                    f"BEGIN IMMEDIATE;\n{script}\nPRAGMA user_version = {len(MIGRATIONS)};\nCOMMIT;"
                )
            except sqlite3.DatabaseError as error:
                raise StorageError(self.path, error) from error


def open_to_read(path: Path) -> Store:
    """Open the database without creating it: where there is none, an empty one in memory."""
    return Store(path) if path.exists() else Store(path, in_memory=True)


def marks(values: Iterable[Any]) -> str:
    return ", ".join("?" for _ in values)


def _from_stored(data: bytes) -> str:
    text = data.decode(errors="replace")
    return text.translate(_FROM_STORED) if _STORED_LEAD in data else text


def _migration_lock(path: Path) -> Path:
    return path.with_name(path.name + ".lock")


def _create(path: Path) -> None:
    """For the owner alone. SQLite gives its journal files the same mode."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(_migration_lock(path)):
        if not path.exists():  # Never an existing file: closing any descriptor of it drops this process's locks.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
