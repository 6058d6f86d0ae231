"""Check that state.db is whole."""

from pathlib import Path

from mini_ork.errors import MiniOrkError
from mini_ork.operations.doctor.diagnosis import Diagnosis, Status, failure
from mini_ork.state.db import MEND, Store
from mini_ork.wording import first_few


def check_database(home: Path, path: Path) -> Diagnosis:
    if not path.exists():
        return Diagnosis("database", Status.OK, f"the first run will create {path}")
    try:
        damage = _damage(home, path)
    except MiniOrkError as error:
        return failure("database", error)
    if damage:
        return Diagnosis("database", Status.FAILED, f"{path} is damaged: {damage}", MEND)
    return Diagnosis("database", Status.OK, f"{path} is whole")


def _damage(home: Path, path: Path) -> str | None:
    if not path.stat().st_size and any(home.glob("runs/*")):  # SQLite would take it for a new database.
        return "it is empty, though there have been runs"
    with Store(path) as store, Store(path, in_memory=True) as fresh:
        report: str = store.execute("PRAGMA integrity_check(1)")[0][0]
        if report != "ok":
            return " ".join(report.split())
        missing = sorted(_names(fresh) - _names(store))
    return f"it lacks {first_few(missing, 5)}" if missing else None


def _names(store: Store) -> set[str]:
    return {name for (name,) in store.execute("SELECT name FROM sqlite_master")}
